/* Files and folders that other nodes cannot see yet, as with a shared file system whose caches lag.
 * Each is known by its inode, so it stays hidden under any name and through any link. */
#include "fs/fs.h"

/* Until that time, the file is seen only by the nodes that have one of these for it. */
typedef struct {
    dev_t device;
    ino_t inode;
    bool is_folder;
    Time until;
    char *node;
} Sight;
static ARRAY(Sight) sights;
static size_t of_folders;

static void add(const struct stat *file, Time until, const char *node) {
    APPEND(sights, (Sight){file->st_dev, file->st_ino, S_ISDIR(file->st_mode), until, duplicate(node)});
    of_folders += S_ISDIR(file->st_mode);
}

static void drop(size_t i) {
    of_folders -= sights.items[i].is_folder;
    free(sights.items[i].node);
    sights.items[i] = sights.items[--sights.count];
}

static bool anything_hidden(void) {
    for (size_t i = sights.count; i--;)
        if (sights.items[i].until <= virtual_now) drop(i);
    return sights.count;
}

static bool is_of(const Sight *sight, const struct stat *file) {
    return sight->device == file->st_dev && sight->inode == file->st_ino;
}

/* Hides a file or folder from all nodes but this one. A past time shows it: inodes are used again. */
void hidden_set(const char *node, const struct stat *file, Time until) {
    for (size_t i = sights.count; i--;)
        if (is_of(&sights.items[i], file)) drop(i);
    if (until > virtual_now) add(file, until, node);
}

/* Returns the time until which the file is hidden from the node, or 0. */
static Time hidden_until(const char *node, const struct stat *file) {
    Time until = 0;
    if (!S_ISREG(file->st_mode) && !S_ISDIR(file->st_mode)) return 0;
    for (size_t i = 0; i < sights.count; i++) {
        if (!is_of(&sights.items[i], file)) continue;
        if (!strcmp(sights.items[i].node, node)) return 0;
        until = sights.items[i].until;
    }
    return until;
}

/* A file outside the watched folder may have been given the inode of a hidden one that was removed. */
static bool is_hidden(Thread *t, int folder, const char *path, bool follow) {
    struct stat file;
    char name[PATH_MAX];
    if (fstatat(folder, path, &file, follow ? 0 : AT_SYMLINK_NOFOLLOW) ||
        !hidden_until(t->process->tree->node->name, &file))
        return false;
    int fd = openat(folder, path, O_PATH | O_CLOEXEC);
    if (fd < 0) return false;
    bool watched = watch_name_of_fd(fd, name);
    close(fd);
    return watched;
}

/* Cuts the last part off a path. Returns false if no folder is left. */
static bool go_up(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) *slash = 0;
    return slash && *path;
}

/* Whether the path, or a folder on the way, is hidden from the thread's node. */
bool hidden_path(Thread *t, const char *path, bool follow) {
    char folder[PATH_MAX];
    if (!anything_hidden()) return false;
    for (strcpy(folder, path); of_folders && go_up(folder);)
        if (is_hidden(t, AT_FDCWD, folder, true)) return true;
    return is_hidden(t, AT_FDCWD, path, follow);
}

/* Shows a node the folders along a path. As on NFS, it learns of them when it tries to create something. */
void hidden_show_folders(const char *node, const char *path) {
    char folder[PATH_MAX];
    if (!anything_hidden() || !of_folders || snprintf(folder, sizeof folder, "%s", path) >= PATH_MAX) return;
    do {
        struct stat file;
        Time until = !stat(folder, &file) && S_ISDIR(file.st_mode) ? hidden_until(node, &file) : 0;
        if (until) add(&file, until, node);
    } while (go_up(folder));
}

/* Removes hidden files from a listing, and returns its new size. Both forms of entry begin alike. */
static size_t filter(Thread *t, int folder, char *entries, size_t size) {
    size_t kept = 0;
    for (size_t at = 0; at < size;) {
        struct {
            uint64_t inode, next;
            uint16_t size;
        } entry;
        const size_t header = 18;
        memcpy(&entry, entries + at, header);
        const char *name = entries + at + header + (t->call.number == SYS_getdents64);
        if (!is_hidden(t, folder, name, false)) {
            memmove(entries + kept, entries + at, entry.size);
            kept += entry.size;
        }
        at += entry.size;
    }
    return kept;
}

/* getdents and getdents64. An empty result would mean the end, so then we read on. */
HandlerResult on_list_folder(Thread *t) {
    Borrowed folder;
    t->call.disk_only = true;
    if (!anything_hidden() || !borrow(t, (int)t->call.args[0], &folder)) return GO;
    long size;
    size_t kept = 0;
    while (!kept && (size = call_perform(t)) > 0) {
        char *entries = resize(NULL, size);
        if (peek(t->process, t->call.args[1], entries, size)) kept = filter(t, folder.fd, entries, size);
        poke(t->process, t->call.args[1], entries, kept);
        free(entries);
    }
    close(folder.fd);
    return call_return(t, kept ? (long)kept : size);
}
