/* Opening a file. An original is opened only for reading; to be written, it is first copied to the store. */
#include "fs/layer.h"

#include <sys/file.h>
#include <sys/sendfile.h>

/* The largest original that is copied just so that a shared lock on it is private. */
enum { LARGEST_COPY_TO_LOCK = 1 << 20 };

/* Opens a view (see views.c) for the thread. A process that has changed its user cannot reach our descriptor, so it
 * gets a copy in the store. */
static HandlerResult open_view(Thread *t, PathCall *call, int view) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), view);
    t->process->views_opened++;
    if (user_is_ours(t) && !(call->flags & O_NOFOLLOW)) return path_pass_at(t, call, path);
    long fd = path_perform_at(t, call, path);
    if (fd == -EACCES) {
        store_path(0, ".view", path);
        int copy = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0);
        if (!fchmod(copy, 0444) && sendfile(copy, view, &(off_t){0}, INT_MAX) >= 0) fd = path_perform_at(t, call, path);
        close(copy);
        unlink(path);
    }
    return fd < 0 ? GO : call_return(t, fd);
}

static HandlerResult create(Thread *t, PathCall *call) {
    const Found *found = &call->found;
    Creation creation;
    HandlerResult result;
    long fd = found->slash ? -EISDIR : creation_begin(t, found, true, &creation);
    if (fd) return call_return(t, fd);
    if (!watch_permits(t, FILE_CREATE, found->entry, 0, 0, &result)) return result;
    fd = path_perform_at(t, call, creation.path);
    if (fd < 0 && found->entry->home == ORIGINAL) store_check_error((int)-fd);
    if (fd >= 0)
        hidden_set(t->process->tree->node, creation_end(t->process->tree, found, &creation),
                   t->call.answers[FILE_CREATE].value);
    return call_return(t, fd);
}

/* O_TMPFILE. The file gets an entry named "#", which does not lead to it, only to have a path to show, as on Linux. */
static HandlerResult create_nameless(Thread *t, PathCall *call) {
    File *folder = call->found.file;
    char link[64];
    struct stat actual;
    long fd = folder->home == KERNEL ? -EOPNOTSUPP : user_may(t, folder, W_OK | X_OK);
    if (!fd) fd = folder->home == WRITABLE ? path_perform(t, call) : path_perform_at(t, call, store_folder());
    if (fd < 0 && !file_is_real(folder)) store_check_error((int)-fd);
    snprintf(link, sizeof link, "/proc/%d/fd/%ld", t->tid, fd);
    if (fd >= 0 && !stat(link, &actual)) {
        int64_t id = file_new_id();
        file_adopt(entry_named(folder, "#"), &actual, id)->stored = false;
    }
    return call_return(t, fd);
}

/* Opens a FIFO. The other end of a real one may be outside the run, so the run gets a private copy. */
static HandlerResult open_fifo(Thread *t, PathCall *call) {
    char path[PATH_MAX];
    if (call->found.file->home == ORIGINAL) store_copy(call->found.file, false);
    if (!found_backing(&call->found, path)) return call_return(t, -ENAMETOOLONG);
    if (call->flags & O_NONBLOCK || (call->flags & O_ACCMODE) == O_RDWR) return call_return(t, path_perform(t, call));
    call->args.at[call->path_arg] = scratch(t, 0, path, strlen(path) + 1);
    return fifo_open(t, path, call->flags, call->args);
}

/* Performs the open. In a folder that inotify watches, it goes through the file's stand-in: see notify.c. */
static long open_regular(Thread *t, PathCall *call) {
    char path[PATH_MAX];
    bool has_stand_in = call->found.file->stored && notify_path(call->found.entry, path);
    return has_stand_in ? path_perform_at(t, call, path) : path_perform(t, call);
}

static HandlerResult open_to_write(Thread *t, PathCall *call) {
    File *file = call->found.file;
    bool empties = call->flags & O_TRUNC;
    long fd = change_begin(t, &call->found, !empties);
    unsynced_note_opening(t->process->tree->node, file);
    if (!fd) fd = open_regular(t, call);
    if (fd >= 0 && !empties && (call->flags & O_ACCMODE) == O_RDWR)
        record(t->process->tree, EFFECT_READ, file, 0, 0, NULL);
    if (fd >= 0 && empties && file->home != KERNEL) {
        dates_note_written(file);
        record(t->process->tree, EFFECT_TRUNCATE, file, 0, 0, NULL);
    }
    return call_return(t, fd);
}

static HandlerResult open_to_read(Thread *t, PathCall *call) {
    File *file = call->found.file;
    int view = view_open(t, file);
    if (view >= 0) return open_view(t, call, view);
    if (file->home == KERNEL) return path_pass(t, call);
    file->opened = true;
    bytecode_note_open(t, file);
    shortcut_expect_file(t, file);
    record(t->process->tree, EFFECT_READ, file, 0, 0, NULL);
    /* With O_CREAT, the kernel would make the file anew if something outside had removed it meanwhile. */
    if (file->home == ORIGINAL && call->flags & O_CREAT && call->flags_arg)
        call->args.at[call->flags_arg] &= ~(uint64_t)O_CREAT;
    bool may_have_stand_in = call->found.diverted && call->found.entry && call->found.entry->folder->notifies;
    return may_have_stand_in || call->flags & O_CREAT ? call_return(t, open_regular(t, call)) : path_pass(t, call);
}

HandlerResult path_open(Thread *t, PathCall *call) {
    File *file = call->found.file;
    int flags = call->flags, mode = flags & O_ACCMODE;
    bool writes = mode != O_RDONLY || flags & O_TRUNC, is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    HandlerResult result;
    shortcut_note_open(t, call->path, flags);
    if (flags & O_CREAT && (flags & O_DIRECTORY)) return call_return(t, -EINVAL);
    if (flags & O_CREAT && call->found.slash) return call_return(t, -EISDIR);
    if (!(flags & (O_PATH | O_DIRECTORY)) && !watch_permits(t, FILE_OPEN, call->found.entry, 0, 0, &result))
        return result;
    if (!file) return flags & O_CREAT ? create(t, call) : call_return(t, -ENOENT);
    mode_t type = file->status.st_mode & S_IFMT;
    if (flags & O_CREAT && flags & O_EXCL) return call_return(t, -EEXIST);
    if (flags & O_DIRECTORY && type != S_IFDIR) return call_return(t, -ENOTDIR);
    if (flags & O_PATH) return path_pass(t, call);
    if (type == S_IFLNK) return call_return(t, -ELOOP);
    if (is_nameless) return mode == O_RDONLY ? call_return(t, -EINVAL) : create_nameless(t, call);
    if (type == S_IFDIR) shortcut_expect_file(t, file);
    if (type == S_IFDIR) return writes || flags & O_CREAT ? call_return(t, -EISDIR) : path_pass(t, call);
    if (type == S_IFREG && !writes) return open_to_read(t, call);
    int error = user_may(t, file, (mode == O_WRONLY ? 0 : R_OK) | (writes ? W_OK : 0));
    if (error) return call_return(t, error);
    if (type == S_IFREG) return open_to_write(t, call);
    if (type == S_IFIFO && file->entry) return open_fifo(t, call); /* a pipe has no name, and opens at once */
    bool is_device = (type == S_IFCHR || type == S_IFBLK) && file->entry && file->home != WRITABLE;
    if (writes && is_device && !layer_is_off() && !device_is_harmless(file))
        return call_return(t, change_refuse(t, file_path(file)));
    return path_pass(t, call);
}

HandlerResult path_truncate(Thread *t, PathCall *call) {
    File *file = call->found.file;
    char path[PATH_MAX];
    if ((int64_t)call->rest[0] < 0) return call_return(t, -EINVAL);
    if (!file) return call_return(t, -ENOENT);
    if (!S_ISREG(file->status.st_mode)) return call_return(t, S_ISDIR(file->status.st_mode) ? -EISDIR : -EINVAL);
    int error = user_may(t, file, W_OK);
    if (!error) error = change_begin(t, &call->found, call->rest[0] || watch_asks(FILE_WRITE));
    if (error || !found_backing(&call->found, path)) return call_return(t, error ? error : -ENAMETOOLONG);
    call->args.at[0] = scratch(t, 0, path, strlen(path) + 1);
    return file_resize(t, file, found_status(&call->found)->st_size, call->args);
}

/* flock. On an original it would hold up other runs and the user's own programs, so it is taken on a copy. A
 * shared lock on a large file, as HDF5 takes, is left on the original. */
HandlerResult on_flock(Thread *t) {
    int fd = (int)t->call.args[0];
    struct stat actual;
    File *file = file_of_descriptor(t, fd, &actual);
    if (!file || file_is_real(file) || !(S_ISREG(actual.st_mode) || S_ISDIR(actual.st_mode))) return on_lock(t);
    if (file->home == ORIGINAL && (t->call.args[1] & LOCK_EX || actual.st_size <= LARGEST_COPY_TO_LOCK))
        store_copy(file, true);
    reopen_descriptor(t, fd);
    return on_lock(t);
}
