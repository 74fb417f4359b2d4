/* Files: the calls that name, read and write them. */
/* clang-format off */
#pragma once

#include "commands/commands.h"

/* paths.c */
bool path_from_here(Thread *t, int dirfd, const char *path, char result[PATH_MAX]);
void path_redirect(Thread *t, char path[PATH_MAX], int slot, uint64_t *argument);
Handler on_path;

/* shortcut.c */
#define SHORTCUT_FOLDER (-0x5c07c07)
void shortcut_note_open(Thread *t, const char *path, int flags);
bool shortcut_takes_fault(Thread *t);

/* views.c */
void views_set_hosts(const char *text, size_t size);
int view_open(Thread *t, const char *path);

/* stamps.c */
void stamp_file(int fd, bool created);
void stamp_path(const char *path);
void stamp_parent(const char *path);
long stamp_touch(Thread *t, Args args);

/* files.c */
HandlerResult file_read(Thread *t, const Borrowed *file);
HandlerResult file_write(Thread *t, const Borrowed *file);
HandlerResult file_copy(Thread *t, const Borrowed *from, const Borrowed *to);
bool file_is_watched(const Borrowed *file);
HandlerResult file_resize(Thread *t, const Borrowed *file, Args args);
Handler on_resize, on_mmap, on_clone_file;

/* watch.c */
void watch_configure(const char *folder, int asked, bool log);
bool watching(void);
bool watch_name_of_fd(int fd, char name[PATH_MAX]);
bool watch_name_of_path(const char *path, char name[PATH_MAX]);
typedef struct { FileOp op; const char *name, *source; int64_t offset, size; } Operation;
bool watch_permits(Thread *t, Operation operation, HandlerResult *handled);
void watch_log(Tree *tree, FileOp op, const char *name, int64_t size);
void watch_answer(int64_t id, Answer answer);
void watch_list_touches(Bytes *message);

/* hidden.c */
void hidden_set(const char *node, const struct stat *file, Time until);
void hidden_show_folders(const char *node, const char *path);
bool hidden_path(Thread *t, const char *path, bool follow);
Handler on_list_folder;

/* fifo.c */
HandlerResult fifo_open(Thread *t, const char *path, int flags, Args args);
