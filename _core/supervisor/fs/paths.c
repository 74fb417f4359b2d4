/* The calls that name a file. A few paths lead elsewhere, some files are hidden, and what is changed
 * gets the virtual time. */
#include "fs/fs.h"

typedef enum {
    USE,  /* changes nothing that we keep */
    LOOK, /* the same, and finds intercepted commands */
    OPEN,
    RESIZE,
    TOUCH,
    MAKE_FOLDER,
    MAKE, /* a node or a symbolic link */
    REMOVE,
    RENAME, /* these two have a second path */
    LINK
} Effect;

/* Where a call has its paths, counting arguments from 1. With `at`, a folder comes before each. */
typedef struct {
    Effect effect;
    int path;
    bool at;
    int second;
    bool no_follow;
} Form;

/* clang-format off */
static const Form forms[] = {
#define FORM(number, ...) [number] = {.effect = __VA_ARGS__}
#define AT .path = 2, .at = true
    FORM(SYS_stat, LOOK, .path = 1), FORM(SYS_lstat, LOOK, .path = 1, .no_follow = true),
    FORM(SYS_newfstatat, LOOK, AT), FORM(SYS_statx, LOOK, AT), FORM(SYS_access, LOOK, .path = 1),
    FORM(SYS_faccessat, LOOK, AT), FORM(NR_faccessat2, LOOK, AT),
    FORM(SYS_open, OPEN, .path = 1), FORM(SYS_openat, OPEN, AT), FORM(SYS_creat, OPEN, .path = 1),
    FORM(SYS_truncate, RESIZE, .path = 1),
    FORM(SYS_utime, TOUCH, .path = 1), FORM(SYS_utimes, TOUCH, .path = 1), FORM(SYS_futimesat, TOUCH, AT),
    FORM(SYS_utimensat, TOUCH, AT),
    FORM(SYS_mkdir, MAKE_FOLDER, .path = 1), FORM(SYS_mkdirat, MAKE_FOLDER, AT), FORM(SYS_mknod, MAKE, .path = 1),
    FORM(SYS_mknodat, MAKE, AT), FORM(SYS_symlink, MAKE, .path = 2), FORM(SYS_symlinkat, MAKE, .path = 3, .at = true),
    FORM(SYS_unlink, REMOVE, .path = 1, .no_follow = true), FORM(SYS_unlinkat, REMOVE, AT, .no_follow = true),
    FORM(SYS_rmdir, REMOVE, .path = 1),
    FORM(SYS_rename, RENAME, .path = 1, .second = 2, .no_follow = true),
    FORM(SYS_renameat, RENAME, AT, .second = 4, .no_follow = true),
    FORM(SYS_renameat2, RENAME, AT, .second = 4, .no_follow = true),
    FORM(SYS_link, LINK, .path = 1, .second = 2), FORM(SYS_linkat, LINK, AT, .second = 4),
    FORM(SYS_chdir, USE, .path = 1), FORM(SYS_chmod, USE, .path = 1), FORM(SYS_fchmodat, USE, AT),
    FORM(NR_fchmodat2, USE, AT), FORM(SYS_chown, USE, .path = 1), FORM(SYS_fchownat, USE, AT),
    FORM(SYS_lchown, USE, .path = 1, .no_follow = true), FORM(SYS_statfs, USE, .path = 1),
    FORM(SYS_readlink, USE, .path = 1, .no_follow = true), FORM(SYS_readlinkat, USE, AT, .no_follow = true),
    FORM(SYS_getxattr, USE, .path = 1), FORM(SYS_lgetxattr, USE, .path = 1, .no_follow = true),
    FORM(SYS_listxattr, USE, .path = 1), FORM(SYS_llistxattr, USE, .path = 1, .no_follow = true),
};
/* clang-format on */

/* Writes a path by which the supervisor reaches what the thread means. Returns false if it is too long. */
bool path_from_here(Thread *t, int dirfd, const char *path, char result[PATH_MAX]) {
    int size;
    if (starts_with(path, "/proc/self/"))
        size = snprintf(result, PATH_MAX, "/proc/%d/%s", t->tid, path + strlen("/proc/self/"));
    else if (starts_with(path, "/dev/fd/"))
        size = snprintf(result, PATH_MAX, "/proc/%d/%s", t->tid, path + strlen("/dev/"));
    else if (!strcmp(path, "/dev/stdin")) size = snprintf(result, PATH_MAX, "/proc/%d/fd/0", t->tid);
    else if (!strcmp(path, "/dev/stdout")) size = snprintf(result, PATH_MAX, "/proc/%d/fd/1", t->tid);
    else if (!strcmp(path, "/dev/stderr")) size = snprintf(result, PATH_MAX, "/proc/%d/fd/2", t->tid);
    else if (*path == '/') size = snprintf(result, PATH_MAX, "%s", path);
    else if (dirfd == AT_FDCWD) size = snprintf(result, PATH_MAX, "/proc/%d/cwd/%s", t->tid, path);
    else size = snprintf(result, PATH_MAX, "/proc/%d/fd/%d%s%s", t->tid, dirfd, *path ? "/" : "", path);
    return size < PATH_MAX;
}

static void replace(Thread *t, char path[PATH_MAX], const char *with, int slot, uint64_t *argument) {
    *argument = scratch(t, slot, strcpy(path, with), strlen(with) + 1);
}

/* Sends a path in /dev/shm to the run's own folder, where there is no namespace to do so. */
void path_redirect(Thread *t, char path[PATH_MAX], int slot, uint64_t *argument) {
    const size_t length = strlen("/dev/shm");
    char moved[PATH_MAX];
    if (!starts_with(path, "/dev/shm") || (path[length] && path[length] != '/')) return;
    const char *folder = isolate_shm_folder();
    if (folder && !starts_with(path, folder) && snprintf(moved, sizeof moved, "%s%s", folder, path + length) < PATH_MAX)
        replace(t, path, moved, slot, argument);
}

/* A call on its way through this file. */
typedef struct {
    Args args;
    char path[PATH_MAX], second[PATH_MAX]; /* as the supervisor reaches them */
} Request;

static bool is_changed(Thread *t, const Request *request) {
    return memcmp(request->args.at, t->call.args, sizeof t->call.args);
}

static long perform(Thread *t, const Request *request) { return call_perform_as(t, t->call.number, request->args); }

static HandlerResult pass(Thread *t, const Request *request) {
    return is_changed(t, request) ? call_return(t, perform(t, request)) : GO;
}

static int open_flags(Thread *t) {
    if (t->call.number == SYS_creat) return O_CREAT | O_WRONLY | O_TRUNC;
    return (int)t->call.args[t->call.number == SYS_openat ? 2 : 1];
}

static bool read_path(Thread *t, const Form *form, int position, Request *request, char result[PATH_MAX]) {
    char path[PATH_MAX];
    uint64_t *argument = &request->args.at[position - 1];
    int slot = position != form->path;
    if (!*argument && form->effect == TOUCH) *path = 0; /* the descriptor itself */
    else if (!peek_path(t->process, *argument, path)) return false;
    if (form->effect == LOOK || form->effect == OPEN) spin_note_lookup(t, path);
    if (form->effect == LOOK && command_seems_installed(path)) replace(t, path, commands_stub(), slot, argument);
    else path_redirect(t, path, slot, argument);
    return path_from_here(t, form->at ? (int)request->args.at[position - 2] : AT_FDCWD, path, result);
}

/* A pipe that is reached through /proc has no name, and opens at once. */
static bool is_named_fifo(const char *path, const struct stat *file) {
    char target[PATH_MAX];
    return S_ISFIFO(file->st_mode) && !(link_target(target, "%s", path) && starts_with(target, "pipe:"));
}

/* A process that has changed its user cannot open our descriptors, and gets the real file. */
static HandlerResult open_view(Thread *t, int view) {
    char path[64];
    Args args = call_args(t);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), view);
    args.at[t->call.number == SYS_openat] = scratch(t, 0, path, strlen(path) + 1);
    long fd = call_perform_as(t, t->call.number, args);
    close(view);
    return fd < 0 ? GO : call_return(t, fd);
}

static HandlerResult open_file(Thread *t, const Request *request) {
    int flags = open_flags(t);
    shortcut_note_open(t, request->path, flags);
    if (flags & (O_PATH | O_DIRECTORY)) return pass(t, request);
    int view = (flags & O_ACCMODE) == O_RDONLY ? view_open(t, request->path) : -1;
    if (view >= 0) return open_view(t, view);
    struct stat before;
    bool exists = !stat(request->path, &before), creates = !exists && flags & O_CREAT;
    if (exists && is_named_fifo(request->path, &before) && !(flags & O_NONBLOCK) && (flags & O_ACCMODE) != O_RDWR)
        return fifo_open(t, request->path, flags, request->args);
    if (!creates && !(exists && S_ISREG(before.st_mode) && flags & O_TRUNC)) return pass(t, request);
    char name[PATH_MAX];
    HandlerResult handled;
    bool watched = watch_name_of_path(request->path, name);
    if (creates && watched && !watch_permits(t, (Operation){.op = FILE_CREATE, .name = name}, &handled)) return handled;
    long fd = perform(t, request);
    Borrowed file;
    if (fd >= 0 && borrow(t, (int)fd, &file)) {
        if (!descriptor_is_outside(&file)) stamp_file(file.fd, creates);
        if (creates) stamp_parent(request->path);
        if (creates) hidden_set(t->process->tree->node->name, &file.stat, t->call.answers[FILE_CREATE].value);
        if (watched) watch_log(t->process->tree, creates ? FILE_CREATE : FILE_WRITE, name, 0);
        close(file.fd);
    }
    return call_return(t, fd);
}

/* A hard link counts as a rename: both give a finished file a new name. */
static HandlerResult give_new_name(Thread *t, const Request *request, bool moves) {
    char name[PATH_MAX], source[PATH_MAX];
    struct stat file;
    HandlerResult handled;
    bool watched = watch_name_of_path(request->second, name) && !(moves ? lstat : stat)(request->path, &file) &&
                   (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode));
    if (watched) {
        if (!watch_name_of_path(request->path, source)) *source = 0;
        Operation operation = {.op = FILE_RENAME, .name = name, .source = source, .size = file.st_size};
        if (!watch_permits(t, operation, &handled)) return handled;
    }
    long result = perform(t, request);
    if (result) return call_return(t, result);
    if (moves) stamp_parent(request->path);
    stamp_parent(request->second);
    if (watched) watch_log(t->process->tree, FILE_RENAME, name, file.st_size);
    if (watched && t->call.answers[FILE_RENAME].value)
        hidden_set(t->process->tree->node->name, &file, t->call.answers[FILE_RENAME].value);
    return call_return(t, 0);
}

static HandlerResult make_folder(Thread *t, const Request *request) {
    char name[PATH_MAX];
    struct stat folder;
    HandlerResult handled;
    bool watched = watch_name_of_path(request->path, name) && lstat(request->path, &folder);
    if (watched && !watch_permits(t, (Operation){.op = FILE_CREATE, .name = name}, &handled)) return handled;
    long result = perform(t, request);
    if (result) return call_return(t, result);
    stamp_path(request->path);
    stamp_parent(request->path);
    if (watched) watch_log(t->process->tree, FILE_CREATE, name, 0);
    if (watched && !stat(request->path, &folder))
        hidden_set(t->process->tree->node->name, &folder, t->call.answers[FILE_CREATE].value);
    return call_return(t, 0);
}

static HandlerResult resize_by_name(Thread *t, const Request *request) {
    Borrowed file = {.fd = open(request->path, O_PATH | O_CLOEXEC)};
    if (file.fd < 0) return pass(t, request);
    fstat(file.fd, &file.stat);
    return file_resize(t, &file, request->args);
}

static bool follows_links(Thread *t, const Form *form) {
    long number = t->call.number;
    uint64_t flags = number == SYS_newfstatat ? t->call.args[3] : number == SYS_statx ? t->call.args[2] : 0;
    return !form->no_follow && !(flags & AT_SYMLINK_NOFOLLOW);
}

HandlerResult on_path(Thread *t) {
    const Form *form = &forms[t->call.number];
    Request request;
    request.args = call_args(t);
    t->call.disk_only = true;
    if (!read_path(t, form, form->path, &request, request.path)) return GO;
    if (form->second && !read_path(t, form, form->second, &request, request.second)) return GO;
    /* As on NFS, an attempt to create a name goes to the server, which knows of hidden files. */
    bool creates =
        form->effect == MAKE_FOLDER || form->effect == MAKE || (form->effect == OPEN && open_flags(t) & O_CREAT);
    if (creates || form->second)
        hidden_show_folders(t->process->tree->node->name, creates ? request.path : request.second);
    if (!creates && hidden_path(t, request.path, follows_links(t, form))) return call_return(t, -ENOENT);
    if (form->effect == LOOK && command_seems_absent(request.path)) return call_return(t, -ENOENT);
    switch (form->effect) {
    case OPEN:
        return open_file(t, &request);
    case RESIZE:
        return resize_by_name(t, &request);
    case TOUCH:
        return call_return(t, stamp_touch(t, request.args));
    case RENAME:
    case LINK:
        return give_new_name(t, &request, form->effect == RENAME);
    case MAKE_FOLDER:
        return make_folder(t, &request);
    case MAKE:
    case REMOVE: {
        long result = perform(t, &request);
        if (!result && form->effect == MAKE) stamp_path(request.path);
        if (!result) stamp_parent(request.path);
        return call_return(t, result);
    }
    default:
        return pass(t, &request);
    }
}
