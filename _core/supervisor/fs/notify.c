/* inotify on a folder of the layer.
 *
 * The kernel sees none of our changes to such a folder. So the watch is put on a stand-in in the store, which
 * has an entry for each of the folder's, and we repeat every change there. A regular file's entry is a hard link
 * to it, through which it is opened, so that the kernel reports writes and closes by itself.
 */
#include "fs/layer.h"

static void stand_in_of(const File *folder, char path[PATH_MAX]) { store_path(folder->id, ".watched", path); }

/* The entry's stand-in. Returns false if nobody watches its folder. */
bool notify_path(const Entry *entry, char path[PATH_MAX]) {
    if (!entry || !entry->folder->notifies) return false;
    stand_in_of(entry->folder, path);
    size_t length = strlen(path);
    return (size_t)snprintf(path + length, PATH_MAX - length, "/%s", entry->name) < PATH_MAX - length;
}

/* Call it before an original is copied: its empty stand-in becomes the copy. */
void notify_claim(const File *file, const char *copy) {
    char path[PATH_MAX];
    if (file_has_name(file) && notify_path(file->entry, path) && link(path, copy)) store_check_error(errno);
}

static int make_stand_in(const File *file, const char *path) {
    char stored[PATH_MAX];
    store_path(file->id, "", stored);
    if (S_ISDIR(file->status.st_mode)) return mkdir(path, 0700);
    if (!S_ISREG(file->status.st_mode) || !file->stored) return mknod(path, S_IFREG | 0600, 0);
    /* A new file was created at its stand-in's path, so for that the link goes the other way, into the store. */
    return link(stored, path) && link(path, stored);
}

void notify_added(const Entry *entry) {
    char path[PATH_MAX];
    if (notify_path(entry, path) && make_stand_in(entry->file, path)) store_check_error(errno);
}

void notify_removed(const Entry *entry) {
    char path[PATH_MAX];
    if (entry->file->notifies) stand_in_of(entry->file, path), rmdir(path);
    if (notify_path(entry, path)) remove(path);
}

/* Repeats a rename among the stand-ins, before the tree changes. If only one side is watched, a stand-in moves from
 * or to the store. */
void notify_moved(const Entry *from, const Entry *to, bool exchanges) {
    char source[PATH_MAX], target[PATH_MAX], aside[PATH_MAX];
    bool leaves = notify_path(from, source), arrives = notify_path(to, target);
    store_path(0, ".moved", aside);
    if (leaves && arrives) {
        syscall(SYS_renameat2, AT_FDCWD, source, AT_FDCWD, target, exchanges ? RENAME_EXCHANGE : 0);
        return;
    }
    if (leaves && !rename(source, aside)) remove(aside);
    const File *coming = arrives ? from->file : leaves && exchanges ? to->file : NULL;
    if (coming && !make_stand_in(coming, aside)) rename(aside, arrives ? target : source);
}

/* inotify_add_watch. A watch on a file is a watch on its copy, since that is where it would change. */
HandlerResult path_notify(Thread *t, PathCall *call) {
    File *file = call->found.file;
    char path[PATH_MAX];
    if (!file || file_is_real(file)) return path_pass(t, call);
    int error = user_may(t, file, R_OK);
    if (error) return call_return(t, error);
    if (!S_ISDIR(file->status.st_mode)) {
        if (file->home == ORIGINAL && S_ISREG(file->status.st_mode) && !user_may(t, file, W_OK))
            change_begin(t, &call->found, true);
        return call_return(t, path_perform(t, call));
    }
    stand_in_of(file, path);
    if (!file->notifies) {
        if (mkdir(path, 0700) || chmod(path, 0777)) store_check_error(errno);
        file->notifies = !folder_list(file);
        for (size_t i = 0; i < file->entries.count; i++) {
            Entry *entry = file->entries.items[i];
            if (!entry_look_up(entry, true) && entry->file) notify_added(entry);
        }
    }
    return call_return(t, path_perform_at(t, call, path));
}
