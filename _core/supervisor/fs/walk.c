/* Resolves a path, or a descriptor, to a file of the run's tree, by the kernel's rules. */
#include "fs/layer.h"

#include <ctype.h>

enum { MOST_LINKS = 40 }; /* as in the kernel */

/* Whether this is one of a process's magic links in /proc, such as `cwd` or `fd/3`. Those lead straight to an
 * open file, whatever their text says. */
bool is_process_link(const Entry *entry) {
    if (entry->home != KERNEL) return false;
    const char *folder = file_path(entry->folder);
    return starts_with(folder, "/proc/") && isdigit((unsigned char)folder[strlen("/proc/")]);
}

/* Like `file_behind`, once the kernel has filled in `actual`. */
static File *file_described(const char *link, const struct stat *actual) {
    char path[PATH_MAX];
    Found found;
    if (!actual->st_mode || descriptor_is_outside(&(Borrowed){.stat = *actual})) return NULL;
    File *file = file_with(actual);
    if (file || !actual->st_nlink || !(S_ISREG(actual->st_mode) || S_ISDIR(actual->st_mode))) return file;
    /* Its open was not intercepted, or it lies in /proc. */
    if (!link_target(path, "%s", link) || *path != '/' || walk_to_file(path, &found)) return NULL;
    const struct stat *status = &found.file->status;
    bool is_same = status->st_dev == actual->st_dev && status->st_ino == actual->st_ino;
    found.file->opened |= is_same;
    return is_same ? found.file : NULL;
}

/* The file that a link in /proc leads to, and in `actual` what the kernel says of it. NULL for what is in no
 * folder, such as a pipe, and for the caller's own streams. `actual->st_mode` is 0 if the link is dead. */
File *file_behind(const char *link, struct stat *actual) {
    if (stat(link, actual)) actual->st_mode = 0;
    return file_described(link, actual);
}

static void descriptor_link(Thread *t, int fd, char link[64]) {
    if (fd == AT_FDCWD) snprintf(link, 64, "/proc/%d/cwd", t->tid);
    else snprintf(link, 64, "/proc/%d/fd/%d", t->tid, fd);
}

File *file_of_borrowed(Thread *t, const Borrowed *borrowed) {
    char link[64];
    descriptor_link(t, borrowed->number, link);
    return file_described(link, &borrowed->stat);
}

/* Speed: borrowing a descriptor costs less than finding it in /proc. */
File *file_of_descriptor(Thread *t, int fd, struct stat *actual) {
    char link[64];
    Borrowed borrowed;
    if (fd >= 0 && borrowing_is_fast() && borrow(t, fd, &borrowed)) {
        close(borrowed.fd);
        *actual = borrowed.stat;
        return file_of_borrowed(t, &borrowed);
    }
    descriptor_link(t, fd, link);
    return file_behind(link, actual);
}

/* Follows the magic link `found->link`. A pipe or the like gets a temporary `File`, valid for this system call. */
static bool jump(Found *found, File *file, const struct stat *actual) {
    static File nameless[2]; /* a call has two paths at most */
    static int turn;
    found->entry = NULL;
    found->file = file;
    if (!file && actual->st_mode) *(found->file = &nameless[turn ^= 1]) = (File){.home = KERNEL, .status = *actual};
    if (found->file && found->file->home == PRIVATE) found->diverted = true;
    return found->file;
}

static int walk_from(Thread *t, File *folder, const char *path, int how, Found *found);

/* Follows the symbolic link at `found->entry`. Returns 0 or an error. */
static int follow(Thread *t, int how, Found *found) {
    Entry *link = found->entry;
    char target[PATH_MAX];
    if (++found->links > MOST_LINKS) return -ELOOP;
    if (is_process_link(link)) {
        struct stat actual;
        bool fits = snprintf(found->link, sizeof found->link, "%s", entry_path(link)) < (int)sizeof found->link;
        return fits && jump(found, file_behind(found->link, &actual), &actual) ? 0 : -ENOENT;
    }
    const char *path = t && link->home == KERNEL ? entry_path(link) : "";
    if (!strcmp(path, "/proc/self")) sprintf(target, "%d", t->process->pid);
    else if (!strcmp(path, "/proc/thread-self")) sprintf(target, "%d/task/%d", t->process->pid, t->tid);
    else strcpy(target, link->file->target);
    int error = *target ? walk_from(t, link->folder, target, how | FOLLOW, found) : -ENOENT;
    if (!error && found->file) watch_note_link(link, found->file);
    return error;
}

/* Whether the thread's node sees the file. As on NFS, an attempt to create a name goes to the server, which knows of
 * hidden files. */
static bool is_visible(Thread *t, File *file, int how) {
    if (!t || !hidden_from(t->process->tree->node, file)) return true;
    if (how & CREATING && S_ISDIR(file->status.st_mode)) hidden_show(t->process->tree->node, file);
    return how & CREATING;
}

/* Goes from the folder in `found->file` to one of its entries. */
static int step(Thread *t, const char *name, bool is_last, int how, Found *found) {
    File *folder = found->file;
    if (!folder) return -ENOENT;
    if (!S_ISDIR(folder->status.st_mode)) return -ENOTDIR;
    if (!folder->entry) return -ENOENT;
    /* We check the right to search the folder only if it is in the store, or the thread has changed its user. In other
     * cases the kernel checks it, when we look the name up. */
    bool must_check = folder->home == PRIVATE || (folder->home != KERNEL && !user_is_ours(t));
    if (must_check && user_may(t, folder, X_OK)) return -EACCES;
    *found->link = 0;
    found->entry = NULL;
    found->dots = !strcmp(name, ".") ? 1 : !strcmp(name, "..") ? 2 : 0;
    if (found->dots == 2 && folder->entry->folder) {
        found->file = folder->entry->folder;
        found->diverted |= folder->entry->changed || found->file->home == PRIVATE;
    }
    if (found->dots) return 0;
    if (file_is_real(folder) && !file_has_name(folder)) return -ENOENT;
    /* In the run's private folders, ".this-node" stands for the node's name, so that one path leads each node to its
     * own folder. */
    bool is_own_node = t && folder->home == PRIVATE && !strcmp(name, ".this-node");
    Entry *entry = found->entry = entry_named(folder, is_own_node ? t->process->tree->node->name : name);
    found->is_volatile |= is_own_node || entry->home != ORIGINAL;
    int error = entry_look_up(entry, is_last);
    File *file = found->file = !error && entry->file && is_visible(t, entry->file, how) ? entry->file : NULL;
    found->renamed |= entry->changed;
    found->diverted |= entry->changed || (file && file->home == PRIVATE);
    tape_note_name(t, entry);
    if (file && file->entry != entry) file->entry = entry, file->path_moves = 0;
    return error;
}

static int walk_from(Thread *t, File *folder, const char *path, int how, Found *found) {
    found->file = *path == '/' ? tree_root() : folder;
    found->entry = NULL;
    found->dots = 0;
    while (*(path += strspn(path, "/"))) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX) return -ENAMETOOLONG;
        *(char *)mempcpy(name, path, length) = 0;
        path += length;
        bool is_last = !path[strspn(path, "/")];
        int error = step(t, name, is_last && !(how & GOES_ON), how, found);
        bool follows = !is_last || how & FOLLOW || (*path && !(how & NAME_ONLY));
        found->slash = false;
        if (!error && follows && found->file && found->file->target)
            error = follow(t, is_last ? how : how | GOES_ON, found);
        if (error) return error;
        found->slash = is_last && !found->dots && (*path || found->slash);
    }
    return 0;
}

/* Resolves a path. Returns 0 if all but the last name exist, and otherwise an error. `folder` is a descriptor or
 * AT_FDCWD, and an empty path means that descriptor itself. `t` is NULL for the client, whose paths are absolute. */
int walk(Thread *t, int folder, const char *path, int how, Found *found) {
    *found = (Found){0};
    if (*path != '/') {
        if (!t) return -EINVAL;
        struct stat actual;
        descriptor_link(t, folder, found->link);
        if (!jump(found, file_of_descriptor(t, folder, &actual), &actual)) return -EBADF;
        if (!*path) return 0;
    }
    int error = walk_from(t, found->file, path, how, found);
    bool needs_folder = !error && found->slash && found->file && !(how & NAME_ONLY);
    return needs_folder && !S_ISDIR(found->file->status.st_mode) ? -ENOTDIR : error;
}

/* Resolves a path for the client: the file must exist, and links are followed. */
int walk_to_file(const char *path, Found *found) {
    int error = walk(NULL, AT_FDCWD, path, FOLLOW, found);
    return error ? error : found->file ? 0 : -ENOENT;
}

/* Whether the file must be reached through /proc, as an open file may have lost its name. */
static bool needs_link(const Found *found) {
    return *found->link && (file_is_real(found->file) || (found->file->home == PRIVATE && !found->file->stored));
}

/* The path by which the kernel reaches what was found. Returns false if that is too long. */
bool found_backing(const Found *found, char path[PATH_MAX]) {
    if (needs_link(found)) return strcpy(path, found->link);
    return file_backing(found->file, path);
}

const struct stat *found_status(const Found *found) {
    struct stat actual;
    bool is_fresh = file_is_real(found->file) && found->entry; /* the look-up has just read its status */
    if (is_fresh) return &found->file->status;
    return file_status(found->file, needs_link(found) && !stat(found->link, &actual) ? &actual : NULL);
}
