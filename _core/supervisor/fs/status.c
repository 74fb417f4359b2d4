/* Reading and changing what is known about a file: its status, mode, owner, dates and attributes. */
#include "fs/layer.h"

#include <sys/sysmacros.h>
#include <linux/fs.h>

/* Notes that the thread has learnt the file's status, by this path, or by a descriptor if that is empty. */
void status_note_shown(Thread *t, File *file, const char *path) {
    dates_note_shown(file);
    tape_note_status(t, file, path);
    if (*path) bytecode_note_stat(t, file);
}

/* Returns the status to show, or NULL if `result` is the outcome. */
static const struct stat *status_to_show(Thread *t, PathCall *call, HandlerResult *result) {
    File *file = call->found.file;
    if (*call->path && !watch_permits(t, FILE_STAT, call->found.entry, 0, 0, result)) return NULL;
    if (!file || file->home == KERNEL) {
        *result = path_pass(t, call);
        return NULL;
    }
    const struct stat *status = found_status(&call->found);
    status_note_shown(t, file, call->path);
    if (!*call->path) shortcut_note_status(t, file);
    return status;
}

/* Ends the call with `result`, after copying the data into the process. */
static HandlerResult give(Thread *t, Address to, const void *data, size_t size, long result) {
    return call_return(t, poke(t->process, to, data, size) ? result : -EFAULT);
}

HandlerResult path_stat(Thread *t, PathCall *call) {
    HandlerResult result;
    if (*call->path) shortcut_note_stat(t);
    /* The older stat and lstat have no gate. Programs that were built for glibc 2.32 or earlier make those. */
    if (t->call.number == SYS_newfstatat) cache_add(t, call, call->flags);
    const struct stat *status = status_to_show(t, call, &result);
    return status ? give(t, call->rest[0], status, sizeof *status, 0) : result;
}

/* The kernel's struct statx, which old C libraries lack. */
typedef struct {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t links, user, group, mode;
    uint64_t inode, size, blocks, known_attributes;
    struct timespec read, born, status_changed, written;
    uint32_t special_major, special_minor, device_major, device_minor;
    uint64_t unused[14];
} ExtendedStatus;
enum { BASIC_FIELDS = 0x7ff }; /* all that stat gives: the date of birth is not among them */

HandlerResult path_statx(Thread *t, PathCall *call) {
    HandlerResult result;
    const struct stat *s = status_to_show(t, call, &result);
    if (!s) return result;
    ExtendedStatus status = {BASIC_FIELDS,
                             s->st_blksize,
                             0,
                             s->st_nlink,
                             s->st_uid,
                             s->st_gid,
                             s->st_mode,
                             s->st_ino,
                             s->st_size,
                             s->st_blocks,
                             0,
                             s->st_atim,
                             {0, 0},
                             s->st_ctim,
                             s->st_mtim,
                             major(s->st_rdev),
                             minor(s->st_rdev),
                             major(s->st_dev),
                             minor(s->st_dev),
                             {0}};
    return give(t, call->rest[2], &status, sizeof status, 0);
}

HandlerResult path_access(Thread *t, PathCall *call) {
    File *file = call->found.file;
    HandlerResult result;
    if (call->rest[0] & ~(uint64_t)(R_OK | W_OK | X_OK) & UINT_MAX) return call_return(t, -EINVAL);
    if (!watch_permits(t, FILE_STAT, call->found.entry, 0, 0, &result)) return result;
    if (file && file_is_real(file)) return path_pass(t, call);
    return call_return(t, file ? user_may(t, file, (int)call->rest[0]) : -ENOENT);
}

HandlerResult path_readlink(Thread *t, PathCall *call) {
    const Found *found = &call->found;
    char text[2 * PATH_MAX];
    struct stat actual;
    int room = (int)call->rest[1];
    if (room <= 0) return call_return(t, -EINVAL);
    if (!found->file || !found->file->target) return call_return(t, found->file && *call->path ? -EINVAL : -ENOENT);
    const char *target = found->file->target;
    if (found->file->home == KERNEL) {
        File *behind = found->entry && is_process_link(found->entry)
                           ? file_behind(strcpy(text, entry_path(found->entry)), &actual)
                           : NULL;
        if (!behind || file_is_real(behind)) return path_pass(t, call);
        snprintf(text, sizeof text, "%s%s", file_path(behind), file_has_name(behind) ? "" : " (deleted)");
        target = text;
    }
    size_t size = MIN(strlen(target), (size_t)room);
    return give(t, call->rest[0], target, size, (long)size);
}

HandlerResult on_getcwd(Thread *t) {
    struct stat actual;
    t->call.disk_only = true;
    File *folder = file_of_descriptor(t, AT_FDCWD, &actual);
    if (!folder || file_is_real(folder)) return GO;
    if (!file_has_name(folder)) return call_return(t, -ENOENT);
    size_t size = strlen(file_path(folder)) + 1;
    return size > t->call.args[1] ? call_return(t, -ERANGE)
                                  : give(t, t->call.args[0], file_path(folder), size, (long)size);
}

/* chdir and fchdir. A folder that is mounted in two places is known by the path that it was last entered by. */
HandlerResult path_chdir(Thread *t, PathCall *call) {
    File *folder = call->found.file;
    if (folder && folder->home == ORIGINAL) file_identify(folder, &folder->status);
    return path_pass(t, call);
}

/* Makes the call on the file's copy, and takes over the mode that it then has. */
static long change(Thread *t, PathCall *call) {
    File *file = call->found.file;
    char path[PATH_MAX];
    struct stat actual;
    long result = change_begin(t, &call->found, true);
    if (!result) result = path_perform(t, call);
    if (result || file->home == KERNEL) return result;
    if (!file->target && found_backing(&call->found, path) && !stat(path, &actual))
        file->status.st_mode = actual.st_mode;
    dates_note_status_changed(file);
    return 0;
}

/* Speed: a change that sets what a file has already needs no copy of the file. */
static HandlerResult leave_as_it_is(Thread *t, const PathCall *call) {
    dates_note_status_changed(call->found.file);
    /* Programs do this between stats of a folder, to make NFS refresh its own cache. */
    if (!call->found.file->target) cache_add(t, call, 0);
    return call_return(t, 0);
}

HandlerResult path_chmod(Thread *t, PathCall *call) {
    File *file = call->found.file;
    if (!file || file->target) return call_return(t, file ? -EOPNOTSUPP : -ENOENT);
    if (!user_owns(t, file)) return call_return(t, -EPERM);
    if (!file_is_real(file) && !((file->status.st_mode ^ call->rest[0]) & ALLPERMS)) return leave_as_it_is(t, call);
    return call_return(t, change(t, call));
}

HandlerResult path_chown(Thread *t, PathCall *call) {
    File *file = call->found.file;
    if (!file) return call_return(t, -ENOENT);
    bool is_empty = (uid_t)call->rest[0] == (uid_t)-1 && (gid_t)call->rest[1] == (gid_t)-1;
    uid_t user = (uid_t)call->rest[0] == (uid_t)-1 ? file->status.st_uid : (uid_t)call->rest[0];
    gid_t group = (gid_t)call->rest[1] == (gid_t)-1 ? file->status.st_gid : (gid_t)call->rest[1];
    if (!is_empty && !user_owns(t, file)) return call_return(t, -EPERM);
    if (!file_is_real(file) && user == file->status.st_uid && group == file->status.st_gid)
        return leave_as_it_is(t, call);
    long result = change(t, call);
    if (!result) file->status.st_uid = user, file->status.st_gid = group;
    return call_return(t, result);
}

/* setxattr, removexattr and their like. */
HandlerResult path_change_attribute(Thread *t, PathCall *call) {
    File *file = call->found.file;
    int error = !file ? -ENOENT : user_owns(t, file) ? 0 : user_may(t, file, W_OK);
    return call_return(t, error ? error : change(t, call));
}

/* utimensat, and the older calls that give whole seconds or microseconds. */
HandlerResult path_touch(Thread *t, PathCall *call) {
    struct timespec dates[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};
    bool has_seconds = t->call.number == SYS_utime;
    if (call->rest[0] && !peek(t->process, call->rest[0], dates, has_seconds ? 2 * sizeof(time_t) : sizeof dates))
        return call_return(t, -EFAULT);
    /* The two whole numbers of utime have been read into the two fields of the first date. */
    if (call->rest[0] && has_seconds) dates[1] = (struct timespec){dates[0].tv_nsec, 0}, dates[0].tv_nsec = 0;
    /* Microseconds become nanoseconds. A number out of range becomes -1, which `dates_set` refuses. */
    for (int i = 0; call->rest[0] && t->call.number != SYS_utimensat && i < 2; i++)
        dates[i].tv_nsec = (uint64_t)dates[i].tv_nsec < 1000000 ? dates[i].tv_nsec * 1000 : -1;
    return call_return(t, call->found.file ? dates_set(t, &call->found, dates) : -ENOENT);
}

/* An ioctl that passes data in may change a file through a descriptor that is only for reading, as chattr does. A
 * reflink (FICLONE) would change a file without our dating or recording that. Both get the answer of a file system that
 * lacks them. */
HandlerResult on_ioctl(Thread *t) {
    struct stat actual;
    unsigned request = (unsigned)t->call.args[1];
    t->call.disk_only = true;
    File *file = file_of_descriptor(t, (int)t->call.args[0], &actual);
    bool is_layered = file && !file_is_real(file) && (S_ISREG(actual.st_mode) || S_ISDIR(actual.st_mode));
    return is_layered || request == FICLONE || request == FICLONERANGE ? call_return(t, -EOPNOTSUPP) : GO;
}
