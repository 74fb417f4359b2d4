/* The private layer of files: what the files of this folder share with each other.
 *
 * The run's view of the file system is a tree in our memory, filled in from the real one as names are
 * looked up. Making, renaming and removing a name change only that tree. A file whose contents change is
 * first copied to the store, a flat folder of the run's own. Each call that names a file is resolved here,
 * and then either answered by us, or made with the path of what backs that file.
 */
/* clang-format off */
#pragma once

#include "fs/fs.h"

/* Where a file lives, which decides what a change to it does. */
typedef enum {
    ORIGINAL, /* in the real tree, which must stay as it is */
    PRIVATE,  /* in the store */
    WRITABLE, /* in the real tree, at a path that the client lets the run change */
    KERNEL    /* in /proc or its like, where a file is a view of the kernel or a control of it */
} Home;

/* A name in a folder. It is never freed, even while it names nothing. */
typedef struct Entry {
    File *folder; /* NULL for the root */
    File *file;
    Home home;      /* of what the real tree has, or will have, under this name */
    bool looked_up; /* `file` is filled in; until then, only `listed_type` and `listed_inode` are known */
    bool changed;   /* the real tree has something else under this name */
    unsigned char listed_type;
    ino_t listed_inode;
    size_t place; /* its index in the folder's `entries` */
    struct CacheSlot *cached; /* the answer that it names nothing, if cache.c has that */
    struct Entry *next; /* in its bucket of the hash table in tree.c */
    char name[];
} Entry;

typedef ARRAY(Entry *) Entries;

/* A file, folder, link or the like. It may have several names, or none. */
struct File {
    int64_t id; /* also its name in the store */
    Home home;
    struct stat status; /* as the run sees it; `file_status` brings it up to date */
    char *origin;       /* its path in the real tree, if it was found there as an ORIGINAL */
    Entry *entry;       /* the name by which it was last reached */
    char *target;       /* of a symbolic link */

    struct timespec real_date; /* of its last change, on disk; `status` has the date that the run sees */
    struct timespec mapped;    /* when it was last mapped to be written, if ever */
    bool dated;                /* the run has given it dates, which now count in place of the real ones */
    bool changed;              /* the run has made it, or changed its contents, dates or name */
    bool stored;               /* the store has it under its id */
    bool opened;               /* descriptors or mappings of the original may exist */
    bool granted;              /* seems to be the user's own and writable: see `layer_grant` */
    bool is_binary;            /* known not to be a script */

    /* For a folder */
    Entries entries, by_name; /* in the order in which they were first met; and sorted, by `folder_list` */
    bool complete; /* all the real tree's entries have been read */
    bool notifies; /* a process watches it with inotify: see notify.c */

    /* For the client's faults: see watch.c and hidden.c */
    char *watched_as; /* its path within the watched folder, if it is that folder ("") or was reached by a link there */
    enum { UNCHECKED, PLAIN_FOLDER, ENVIRONMENT } use; /* whether it is a virtual or conda environment */
    Time hidden_until;
    ARRAY(Node *) seen_by; /* the nodes that see it before `hidden_until` */

    struct CacheSlot *cached; /* its status, if cache.c has that */
    uint64_t contents_hash; /* cached by replay.c, or 0 */
    struct Unsynced *unsynced; /* see unsynced.c */
    bool is_console;           /* a tree's standard output or error */

    char *path; /* cached by `file_path` */
    uint64_t path_moves; /* the value of `moves` in tree.c when `path` was cached, or 0 if that is stale */
};

/* tree.c */
File *tree_root(void);
Entry *entry_named(File *folder, const char *name);
int entry_look_up(Entry *entry, bool afresh);
bool entry_real_path(const Entry *entry, char path[PATH_MAX]);
void entry_set(Entry *entry, File *file);
File *file_adopt(Entry *entry, const struct stat *actual, int64_t id);
int64_t file_new_id(void);
void file_identify(File *file, const struct stat *actual);
File *file_with(const struct stat *actual);
bool file_is_real(const File *file);
bool file_has_name(const File *file);
const char *file_path(File *file);
const char *entry_path(const Entry *entry);
bool file_backing(const File *file, char path[PATH_MAX]);
const struct stat *file_status(File *file, const struct stat *actual);

/* walk.c */
enum {
    FOLLOW = 1,    /* a symbolic link at the end of the path is followed */
    NAME_ONLY = 2, /* it is not followed, even with a slash after it */
    CREATING = 4,  /* the last name may be about to be made */
    GOES_ON = 8    /* it is the target of a link, and more names follow that link */
};
typedef struct {
    File *file;      /* NULL if the last name names nothing */
    Entry *entry;    /* NULL if the path ends in "." or "..", or is the root or a descriptor */
    int dots;        /* 1 or 2, if it ends in those */
    bool slash;      /* it ends in a slash */
    bool diverted;   /* the kernel would find another file by that path */
    bool renamed;    /* it passes a name that the run has made or changed */
    bool is_volatile; /* it passes a name that can change unseen, or that means another file on each node */
    char link[64];   /* the link in /proc that led to the file, if one did */
    int links;       /* how many symbolic links the walk has followed */
} Found;
int walk(Thread *t, int folder, const char *path, int how, Found *found);
int walk_to_file(const char *path, Found *found);
File *file_behind(const char *link, struct stat *actual);
File *file_of_borrowed(Thread *t, const Borrowed *borrowed);
File *file_of_descriptor(Thread *t, int fd, struct stat *actual);
bool found_backing(const Found *found, char path[PATH_MAX]);
const struct stat *found_status(const Found *found);
bool is_process_link(const Entry *entry);

/* users.c */
uid_t user_id(Thread *t);
bool user_is_ours(Thread *t);
bool user_owns(Thread *t, const File *file);
int user_may(Thread *t, File *file, int access);

/* layer.c */
File *layer_command_stub(void);
void layer_grant(File *file);

/* temporary.c. No listing shows the folders with this prefix. */
#define TEMPORARY_PREFIX "chaos-sim-layer-"
const char *temporary_make(const char *parent);

/* store.c */
/* What each symbolic link in the store leads to: nothing. Its true target is only in `File.target`. */
#define NO_TARGET "nothing/nothing"
void store_configure(const char *folder);
void store_path(int64_t id, const char *suffix, char path[PATH_MAX]);
void store_copy(File *file, bool with_contents);
void store_drop(File *file);
void store_check_error(int error);
int change_begin(Thread *t, const Found *found, bool with_contents);
int change_refuse(Thread *t, const char *path);
bool device_is_harmless(File *file);

/* reopen.c */
void reopen_all_later(void);
bool reopen_descriptor(Thread *t, int fd);

/* dates.c */
void dates_configure(Time shift, Time latest);
void dates_take_real(File *file, const struct stat *actual);
void dates_note_made(File *file);
void dates_note_written(File *file);
void dates_note_mapped(File *file);
void dates_check_mapped(File *file, const struct stat *actual);
void dates_note_entries_changed(File *folder);
void dates_note_status_changed(File *file);
void dates_note_shown(const File *file);
int dates_set(Thread *t, const Found *found, const struct timespec times[2]);

/* paths.c: a call on its way through the layer. */
typedef struct {
    Args args;
    int path_arg;       /* which argument is the path, or -1 if a descriptor gives the file */
    int second_arg, flags_arg; /* which arguments are the new name of a rename or link, and the flags (or 0) */
    int fd;             /* that descriptor, or the folder that the path starts from */
    char path[PATH_MAX];
    const uint64_t *rest; /* the arguments after the path or descriptor */
    int flags;          /* those of an open, or the AT_ flags */
    Found found, second;
} PathCall;
typedef HandlerResult PathHandler(Thread *t, PathCall *call);
int path_peek(Thread *t, Address from, char path[PATH_MAX]);
long path_perform_at(Thread *t, PathCall *call, const char *path);
long path_perform(Thread *t, PathCall *call);
HandlerResult path_pass_at(Thread *t, PathCall *call, const char *path);
PathHandler path_pass;

/* open.c */
PathHandler path_open, path_truncate;

/* names.c */
typedef struct {
    int64_t id;
    char path[PATH_MAX]; /* where the kernel should make the file */
} Creation;
int creation_begin(Thread *t, const Found *found, bool is_regular, Creation *creation);
void name_remove_all(Entry *entry);
int name_repeat(Tree *tree, FileEffect effect, Entry *from, Entry *to);
File *creation_end(Tree *tree, const Found *found, const Creation *creation);
PathHandler path_make_folder, path_make_node, path_make_symlink, path_unlink, path_remove_folder, path_rename,
    path_link;

/* cache.c */
void cache_add(Thread *t, const PathCall *call, int flags);
void cache_evict(struct CacheSlot *slot);
void cache_empty(void);
void cache_turn_off(void);

/* status.c */
void status_note_shown(Thread *t, File *file, const char *path);
PathHandler path_stat, path_statx, path_access, path_readlink, path_chdir, path_chmod, path_chown, path_touch,
    path_change_attribute;

/* contents.c */
HandlerResult file_resize(Thread *t, File *file, int64_t old_size, Args args);

/* listing.c */
int folder_list(File *folder);
bool entry_is_present(Entry *entry);

/* bytecode.c */
void bytecode_note_stat(Thread *t, File *file);
void bytecode_note_open(Thread *t, File *file);
uint64_t bytecode_header(const Thread *t, bool is_shown);
void bytecode_read(Thread *t, File *file, const Borrowed *borrowed, HandlerResult *result);

/* notify.c */
PathHandler path_notify;
bool notify_path(const Entry *entry, char path[PATH_MAX]);
void notify_claim(const File *file, const char *copy);
void notify_added(const Entry *entry);
void notify_removed(const Entry *entry);
void notify_moved(const Entry *from, const Entry *to, bool exchanges);

/* record.c */
void record(Tree *tree, FileEffect effect, File *file, int64_t offset, int64_t size, const char *source);
void record_input(InputKind kind, const char *real_path, const struct stat *found);

/* tape.c and replay.c */
void tape_note_name(Thread *t, Entry *entry);
void tape_note_status(Thread *t, File *file, const char *path);
void tape_note_listing(Thread *t, File *folder);
void tape_note_effect(Tree *tree, FileEffect effect, File *file, int64_t offset, int64_t size, const char *source);
void tape_note_needed_folder(Thread *t, File *folder);
void tape_note_target(Thread *t, const File *link);
void tape_note_setting(Thread *t, File *file, StepKind kind);
Signature replay_signature(StepKind kind, Entry *entry);

/* footprint.c */
void footprint_note_look(StepKind kind, Entry *entry);
void footprint_note_effect(FileEffect effect, File *file, int64_t offset, int64_t size);
void footprint_spoil(void);

/* watch.c */
void watch_note_link(const Entry *link, File *target);
bool watch_name(const Entry *entry, char name[PATH_MAX]);
bool watch_follows(const File *file);
bool watch_asks(FileOp op);
bool watch_asks_during(FileOp op, Time from, Time until);
bool watch_permits(Thread *t, FileOp op, const Entry *entry, int64_t offset, int64_t size, HandlerResult *result);

/* unsynced.c */
void unsynced_note_write(Node *node, File *file, int64_t offset, size_t size, int64_t old_size);
void unsynced_note_name(Node *node, Entry *entry);
void unsynced_note_use(Node *node, FileEffect effect, File *file);
void unsynced_note_opening(Node *node, File *file);
bool unsynced_holds(const File *file);

/* hidden.c */
void hidden_set(Node *node, File *file, Time until);
bool hidden_from(const Node *node, const File *file);
void hidden_show(Node *node, File *file);

/* shortcut.c, views.c and fifo.c */
void shortcut_note_open(Thread *t, const char *path, int flags);
void shortcut_note_status(Thread *t, File *file);
void shortcut_note_stat(Thread *t);
void shortcut_expect_file(Thread *t, File *file);
void shortcut_note_listing(Thread *t);
void shortcut_note_read(Thread *t, const File *file);
void shortcut_note_change(const char *path);
bool shortcut_is_closed(void);
void views_start(void);
int view_open(Thread *t, File *file);
HandlerResult fifo_open(Thread *t, const char *path, int flags, Args args);
