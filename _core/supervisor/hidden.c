/* Files that other nodes cannot see yet, as with a shared file system whose caches lag.
 * A file is known by its inode, so it stays hidden under any name and through any link. */
#include "supervisor.h"

typedef struct {
    dev_t device;
    ino_t inode;
    Time until;
    char *node;
} Hidden;
static ARRAY(Hidden) hidden;

static void drop(size_t i) {
    free(hidden.items[i].node);
    hidden.items[i] = hidden.items[--hidden.count];
}

static bool anything_hidden(void) {
    for (size_t i = hidden.count; i--;)
        if (hidden.items[i].until <= world.now) drop(i);
    return hidden.count;
}

static Hidden *find(dev_t device, ino_t inode) {
    for (size_t i = 0; i < hidden.count; i++)
        if (hidden.items[i].device == device && hidden.items[i].inode == inode) return &hidden.items[i];
    return NULL;
}

/* Hides a file from all nodes but the thread's. A past time shows it: inodes are used again. */
void hidden_set(Thread *t, const struct stat *file, Time until) {
    Hidden *old = find(file->st_dev, file->st_ino);
    if (old) drop(old - hidden.items);
    if (until > world.now)
        APPEND(hidden, (Hidden){file->st_dev, file->st_ino, until, duplicate(t->process->tree->node)});
}

static bool is_hidden(Thread *t, dev_t device, ino_t inode) {
    Hidden *file = find(device, inode);
    return file && strcmp(file->node, t->process->tree->node);
}

bool hidden_path(Thread *t, const char *path, bool follow) {
    struct stat file;
    return anything_hidden() && !(follow ? stat : lstat)(path, &file) && S_ISREG(file.st_mode) &&
           is_hidden(t, file.st_dev, file.st_ino);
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
        struct stat file;
        if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) || !S_ISREG(file.st_mode) ||
            !is_hidden(t, file.st_dev, file.st_ino)) {
            memmove(entries + kept, entries + at, entry.size);
            kept += entry.size;
        }
        at += entry.size;
    }
    return kept;
}

/* getdents and getdents64. An empty result would mean the end, so then we read on. */
Verdict on_list_folder(Thread *t) {
    Borrowed folder;
    t->call.disk_only = true;
    if (!anything_hidden() || !borrow(t->process, (int)t->call.args[0], &folder)) return GO;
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
