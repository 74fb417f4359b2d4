/* The calls that name a file, by a path or a descriptor: finds the file, and hands the call on. */
#include "fs/layer.h"

#include <sys/inotify.h>

/* How a call names its file. */
typedef enum {
    BY_PATH,      /* by a path in the argument `first` */
    AT_FOLDER,    /* by a folder's descriptor in `first`, and a path after it */
    BY_DESCRIPTOR /* by a descriptor in `first` */
} Naming;

/* The form of a call's arguments, which are counted from 0. */
typedef struct {
    PathHandler *handler;
    Naming naming;
    int how;   /* for `walk`, unless the flags say otherwise */
    int flags; /* the argument that has the flags, or 0 */
    int first;
    int second; /* like `first`, for the new name of a rename or a link; or 0 */
} Form;

enum { NEW_NAME = NAME_ONLY | CREATING };

/* clang-format off */
static const Form forms[] = {
#define FORM(number, ...) [number] = {.handler = __VA_ARGS__}
    FORM(SYS_openat, path_open, AT_FOLDER, FOLLOW, .flags = 2), FORM(SYS_truncate, path_truncate, BY_PATH, FOLLOW),
    FORM(SYS_newfstatat, path_stat, AT_FOLDER, FOLLOW, .flags = 3), FORM(SYS_fstat, path_stat, BY_DESCRIPTOR),
    FORM(SYS_statx, path_statx, AT_FOLDER, FOLLOW, .flags = 2),
    FORM(SYS_faccessat, path_access, AT_FOLDER, FOLLOW), FORM(NR_faccessat2, path_access, AT_FOLDER, FOLLOW, .flags = 3),
    FORM(SYS_readlinkat, path_readlink, AT_FOLDER), FORM(SYS_chdir, path_chdir, BY_PATH, FOLLOW),
    FORM(SYS_fchdir, path_chdir, BY_DESCRIPTOR),
    FORM(SYS_statfs, path_pass, BY_PATH, FOLLOW), FORM(SYS_inotify_add_watch, path_notify, BY_PATH, FOLLOW, .first = 1),

    FORM(SYS_mkdirat, path_make_folder, AT_FOLDER, NEW_NAME), FORM(SYS_mknodat, path_make_node, AT_FOLDER, NEW_NAME),
    FORM(SYS_symlinkat, path_make_symlink, AT_FOLDER, NEW_NAME, .first = 1),
    FORM(SYS_unlinkat, path_unlink, AT_FOLDER, NAME_ONLY, .flags = 2),
    FORM(SYS_renameat, path_rename, AT_FOLDER, NAME_ONLY, .second = 2),
    FORM(SYS_renameat2, path_rename, AT_FOLDER, NAME_ONLY, .flags = 4, .second = 2),
    FORM(SYS_linkat, path_link, AT_FOLDER, .flags = 4, .second = 2),

    FORM(SYS_utimensat, path_touch, AT_FOLDER, FOLLOW, .flags = 3),
    FORM(SYS_fchmod, path_chmod, BY_DESCRIPTOR), FORM(SYS_fchmodat, path_chmod, AT_FOLDER, FOLLOW),
    FORM(NR_fchmodat2, path_chmod, AT_FOLDER, FOLLOW, .flags = 3),
    FORM(SYS_fchown, path_chown, BY_DESCRIPTOR), FORM(SYS_fchownat, path_chown, AT_FOLDER, FOLLOW, .flags = 4),
    FORM(SYS_getxattr, path_pass, BY_PATH, FOLLOW), FORM(SYS_lgetxattr, path_pass, BY_PATH),
    FORM(SYS_listxattr, path_pass, BY_PATH, FOLLOW), FORM(SYS_llistxattr, path_pass, BY_PATH),
    FORM(SYS_setxattr, path_change_attribute, BY_PATH, FOLLOW), FORM(SYS_lsetxattr, path_change_attribute, BY_PATH),
    FORM(SYS_fsetxattr, path_change_attribute, BY_DESCRIPTOR),
    FORM(SYS_removexattr, path_change_attribute, BY_PATH, FOLLOW),
    FORM(SYS_lremovexattr, path_change_attribute, BY_PATH), FORM(SYS_fremovexattr, path_change_attribute, BY_DESCRIPTOR),

    /* The older forms */
    FORM(SYS_open, path_open, BY_PATH, FOLLOW, .flags = 1), FORM(SYS_creat, path_open, BY_PATH, FOLLOW),
    FORM(SYS_stat, path_stat, BY_PATH, FOLLOW), FORM(SYS_lstat, path_stat, BY_PATH),
    FORM(SYS_access, path_access, BY_PATH, FOLLOW), FORM(SYS_readlink, path_readlink, BY_PATH),
    FORM(SYS_mkdir, path_make_folder, BY_PATH, NEW_NAME), FORM(SYS_mknod, path_make_node, BY_PATH, NEW_NAME),
    FORM(SYS_symlink, path_make_symlink, BY_PATH, NEW_NAME, .first = 1),
    FORM(SYS_unlink, path_unlink, BY_PATH, NAME_ONLY), FORM(SYS_rmdir, path_remove_folder, BY_PATH, NAME_ONLY),
    FORM(SYS_rename, path_rename, BY_PATH, NAME_ONLY, .second = 1), FORM(SYS_link, path_link, BY_PATH, .second = 1),
    FORM(SYS_utime, path_touch, BY_PATH, FOLLOW), FORM(SYS_utimes, path_touch, BY_PATH, FOLLOW),
    FORM(SYS_futimesat, path_touch, AT_FOLDER, FOLLOW), FORM(SYS_chmod, path_chmod, BY_PATH, FOLLOW),
    FORM(SYS_chown, path_chown, BY_PATH, FOLLOW), FORM(SYS_lchown, path_chown, BY_PATH),
};
/* clang-format on */

/* Reads a path from the process. Returns 0 or an error. A call whose path we cannot read is never let through. */
int path_peek(Thread *t, Address from, char path[PATH_MAX]) {
    if (peek_path(t->process, from, path)) return 0;
    return peek(t->process, from, path, PATH_MAX) ? -ENAMETOOLONG : -EFAULT;
}

/* Makes the call with this path in place of its own. */
long path_perform_at(Thread *t, PathCall *call, const char *path) {
    call->args.at[call->path_arg] = scratch(t, 0, path, strlen(path) + 1);
    return call_perform_as(t, t->call.number, call->args);
}

/* Makes the call on what backs the file that was found. */
long path_perform(Thread *t, PathCall *call) {
    char path[PATH_MAX];
    if (call->path_arg < 0)
        return reopen_descriptor(t, call->fd) ? call_perform(t) : change_refuse(t, file_path(call->found.file));
    return found_backing(&call->found, path) ? path_perform_at(t, call, path) : -ENAMETOOLONG;
}

/* Lets the call run with this path in place of its own. It is for a call whose result we need not see. */
HandlerResult path_pass_at(Thread *t, PathCall *call, const char *path) {
    call->args.at[call->path_arg] = scratch(t, 0, path, strlen(path) + 1);
    if (call_redirect(t, call->path_arg, call->args.at[call->path_arg])) return GO;
    return call_return(t, call_perform_as(t, t->call.number, call->args));
}

/* Lets a call that changes nothing run on what backs the file that was found. */
HandlerResult path_pass(Thread *t, PathCall *call) {
    char path[PATH_MAX];
    if (!call->found.file) return call_return(t, -ENOENT);
    if (!call->found.diverted) return GO;
    if (call->path_arg < 0 || !found_backing(&call->found, path)) return call_return(t, path_perform(t, call));
    return path_pass_at(t, call, path);
}

/* Whether it is a call like stat or access. */
static bool only_looks(const Form *form) {
    return form->handler == path_stat || form->handler == path_statx || form->handler == path_access;
}

/* Whether the call, which `on_path` is about to handle, is a stat, an access, a readlink or an open for reading. */
bool path_call_only_reads(const Thread *t) {
    const Form *form = &forms[t->call.number];
    if (form->handler == path_open) return form->flags && !(t->call.args[form->flags] & CHANGING_FLAGS);
    return only_looks(form) || form->handler == path_readlink;
}

static int how_to_walk(Thread *t, const Form *form, const char *path, int flags) {
    if (form->handler == path_open) {
        bool ends_in_slash = *path && path[strlen(path) - 1] == '/';
        bool follows = !(flags & O_NOFOLLOW) && !(flags & O_CREAT && (flags & O_EXCL || ends_in_slash));
        return (follows ? FOLLOW : 0) | (flags & O_CREAT ? NEW_NAME : 0);
    }
    if (form->handler == path_link) return flags & AT_SYMLINK_FOLLOW ? FOLLOW : 0;
    if (form->handler == path_notify) return t->call.args[2] & IN_DONT_FOLLOW ? 0 : FOLLOW;
    return form->how == FOLLOW && flags & AT_SYMLINK_NOFOLLOW ? 0 : form->how;
}

static bool takes_empty_path(const Form *form, int flags) {
    if (form->handler == path_readlink) return form->naming == AT_FOLDER;
    return form->handler != path_open && form->handler != path_unlink && flags & AT_EMPTY_PATH;
}

/* Resolves the call's first path, or its descriptor, into `call->found`. Returns 0 or an error. */
static int find_first(Thread *t, const Form *form, PathCall *call) {
    call->fd = form->naming == BY_PATH ? AT_FDCWD : (int)call->args.at[form->first];
    call->path_arg = form->first + (form->naming == AT_FOLDER);
    call->rest = t->call.args + call->path_arg + 1;
    *call->path = 0;
    Address given = call->args.at[call->path_arg];
    bool may_lack_path = takes_empty_path(form, call->flags) || (form->handler == path_touch && call->fd != AT_FDCWD);
    if (form->naming == BY_DESCRIPTOR && call->fd < 0) return -EBADF;
    if (form->naming != BY_DESCRIPTOR && (given || !may_lack_path)) {
        int error = path_peek(t, given, call->path);
        if (error || (!*call->path && !takes_empty_path(form, call->flags))) return error ? error : -ENOENT;
    }
    if (!*call->path && call->fd != AT_FDCWD) call->path_arg = -1;
    if (*call->path && (only_looks(form) || form->handler == path_open)) spin_note_lookup(t, call->path);
    if (only_looks(form) && command_seems_installed(call->path)) {
        call->found = (Found){.file = layer_command_stub(), .diverted = true};
        return 0;
    }
    int error = walk(t, call->fd, call->path, how_to_walk(t, form, call->path, call->flags), &call->found);
    const File *file = call->found.file;
    /* Tools choose their scheduler by the commands that they find, so they must not find a refused one. */
    bool is_program = !error && file && S_ISREG(file->status.st_mode) && file->status.st_mode & S_IXUSR;
    return is_program && only_looks(form) && command_is_refused(call->path) ? -ENOENT : error;
}

/* Resolves the new name of a rename or link into `call->second`. Returns 0 or an error. */
static int find_second(Thread *t, const Form *form, PathCall *call) {
    char path[PATH_MAX];
    call->second_arg = form->second + (form->naming == AT_FOLDER);
    int folder = form->naming == AT_FOLDER ? (int)call->args.at[form->second] : AT_FDCWD;
    int error = path_peek(t, call->args.at[call->second_arg], path);
    return error ? error : *path ? walk(t, folder, path, NEW_NAME, &call->second) : -ENOENT;
}

HandlerResult on_path(Thread *t) {
    const Form *form = &forms[t->call.number];
    PathCall call;
    call.args = call_args(t);
    call.second = (Found){0};
    call.flags_arg = form->flags;
    call.flags = form->flags                  ? (int)call.args.at[form->flags]
                 : form->handler == path_open ? O_CREAT | O_WRONLY | O_TRUNC
                                              : 0;
    if (form->handler == path_open && call.flags & O_PATH) call.flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
    t->call.disk_only = true;
    int error = find_first(t, form, &call);
    if (!error && form->handler == path_link && !call.found.file) error = -ENOENT;
    if (!error && form->second) error = find_second(t, form, &call);
    if (error) return call_return(t, error);
    HandlerResult result = form->handler(t, &call);
    if (form->handler == path_touch || form->handler == path_chmod || form->handler == path_chown)
        tape_note_setting(t, call.found.file, form->handler == path_touch ? STEP_DATES : STEP_MODE);
    return result;
}
