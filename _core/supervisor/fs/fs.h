/* Files: the run's private layer over the real ones, and the record of what it does with them.
 * layer.h explains how the layer works. */
/* clang-format off */
#pragma once

#include "commands/commands.h"

typedef struct File File;

/* layer.c */
typedef struct {
    const char *temporary;      /* a real folder, in which to keep all that the run writes */
    const char *own_folder;     /* a path at which the run finds an empty folder */
    char **writable;            /* the paths that really change, shortest first */
    const char *folder;         /* where the run starts */
    char **visible;             /* the only paths in `folder` that the run sees, or NULL for all */
    Time date_shift, latest_date; /* see dates.c */
} LayerSettings;
void layer_configure(const LayerSettings *settings);
bool layer_is_off(void);

/* service.c: the client's own use of the run's files. Each returns a result or a negated errno. */
int layer_open(Tree *tree, const char *path, int flags, mode_t mode);
int layer_open_folder(Tree *tree, const char *path);
int layer_make_folder(const char *path);
int layer_remove_all(const char *path);
int layer_write(const char *path, int flags, mode_t mode, const char *data, size_t size);
int layer_describe(const char *path, bool follow, Bytes *message);
int layer_list(const char *path, Bytes *message);
void layer_hide(const char *path, const char *node, Time until);
void layer_path_of_link(const char *link, char path[PATH_MAX]);

/* paths.c, status.c, listing.c, open.c and users.c */
Handler on_path, on_getcwd, on_ioctl, on_list_folder, on_flock, on_set_user;
bool path_call_only_reads(const Thread *t);

/* programs.c */
typedef struct {
    const char *target; /* the name of the file that the path leads to, or "" */
    bool can_run;
} Program;
Program program_find(Thread *t, int folder, const char *path, int flags);
long program_start(Thread *t, int folder, const char *path, int flags);

/* sockets.c: the files of Unix sockets. */
long socket_file_bind(Thread *t, const char *path);
int socket_file_find(Thread *t, const char *path, char real[PATH_MAX], bool *is_ours);
bool socket_files_exist(void);
const char *socket_file_name(const char *real);

/* contents.c. The first two close the borrowed descriptor. */
HandlerResult file_read(Thread *t, const Borrowed *file);
HandlerResult file_write(Thread *t, const Borrowed *file);
HandlerResult file_copy(Thread *t, const Borrowed *from, const Borrowed *to);
bool file_is_watched(const Borrowed *file);
void file_note_spliced(Thread *t, const Borrowed *file, long result);
Handler on_resize, on_mmap, on_sync;

/* cache.c */
void cache_allow_hits(Thread *t);
bool cache_has_hit(void);
Handler on_cache_hit;

/* shortcut.c, reopen.c and store.c */
void shortcut_forget_file(void);
void shortcut_note_turn(const Thread *t);
void reopen_copied_files(Thread *t);
const char *store_folder(void);
void store_check_room(void);
Handler on_core_limit;

/* unsynced.c */
void unsynced_configure(bool may_lose_power, char **always_synced);
void unsynced_lose(Node *node, Bytes *harmed);
Handler on_sync_all;

/* tree.c and record.c */
void tree_list_changes(Bytes *message);
void record_list(Bytes *message, bool whole, Time since);
void record_list_inputs(Bytes *message);

/* tape.c and replay.c */
void tapes_configure(bool may_tape);
bool tapes_are_on(void);
int64_t tapes_position(void);
Time tapes_last_call(void);
void tape_begin(int64_t tree);
bool tape_count_call(Thread *t);
void tape_spoil(int64_t tree);
void tape_list(int64_t tree, Bytes *message);
typedef struct {
    StepKind kind;
    int64_t numbers[3]; /* an effect, its offset or mode (see `tape_note_effect`) and size; or a mode and two dates */
    const char *path, *source, *data;
    size_t size;
} TapeStep;
typedef struct { uint64_t exact, rough; } Signature; /* hashes of a look-up's answer; `rough` leaves out dates */
Signature replay_look(StepKind kind, const char *path, const Node *node);
int replay_step(Tree *tree, const TapeStep *step);

/* footprint.c */
typedef struct {
    Bytes uses; /* a series of the `Use` records of footprint.c */
    bool is_spoilt; /* the process has changed a file, or looked at something that cannot be compared */
    int64_t call; /* the number of the start-up's current call */
    uint64_t marks[1 << 13]; /* hashes of recent look-ups, which need not be added again */
} Footprint;
void footprint_follow(Footprint *footprint, int64_t call);
bool footprint_note_mapping(const char *real_path);
bool footprint_holds(Slice uses, const Node *node, Time from, Time until);
void footprint_repeat_reads(Slice *uses, Tree *tree, int64_t call);

/* watch.c */
typedef struct {
    int asked_ops;              /* a bit for each FileOp that the client wants to be asked about, */
    Time asks_from, asks_until; /* and when */
    bool logs;                  /* every read is stopped and recorded, even if nothing is asked about it */
} WatchSettings;
void watch_configure(const char *folder, WatchSettings settings);
bool watching(void);
void watch_answer(int64_t id, Answer answer);

/* views.c */
extern void (*views_show_sockets)(Bytes *out, Node *node, const char *name); /* the network sets it */
void views_set_hosts(const char *text, size_t size);
