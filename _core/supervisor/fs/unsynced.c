/* What a node has written but not synced, and what a loss of power makes of it.
 *
 * Every change is made at once, and we keep what is needed to undo it until it is safe. That follows ext4:
 *
 *   contents   are safe once their file is synced, or after 35 seconds. Before that, any of them may be lost.
 *   names      are safe once the node syncs anything, or after 5 seconds. Before that, the latest may be lost. So a
 *              rename can outlast the contents that it was meant to protect.
 *
 * On a node with a network file system, names are safe at once and contents when their file is closed. A file that
 * another node uses is safe from then on, since a shared file system would have fetched it.
 */
#include "fs/layer.h"

#include <dirent.h>
#include <fnmatch.h>

#define CONTENTS_SAFE_AFTER (SYNCED_AFTER_S * SECOND)
#define NAMES_SAFE_AFTER (5 * SECOND)
enum { SECTOR = 512, PAGE = 4096 };

typedef struct {
    Time when;
    int64_t offset, end, old_size;
    char *old; /* what it replaced: the bytes from `offset` up to `end` or `old_size` */
} Write;

typedef struct Unsynced {
    File *file;
    Node *node;
    ARRAY(Write) writes; /* oldest first */
    int name_changes;    /* how many changes in the global `name_changes` could give the file a name back */
    LINK(struct Unsynced) link;
} Unsynced;

typedef struct {
    Time when;
    uint64_t call; /* the changes of one call stand or fall together */
    Node *node;
    Entry *entry;
    File *old;
} NameChange;

static bool keeps_unsynced;
static ARRAY(char *) always_synced;
static LIST(Unsynced) all_unsynced;
static ARRAY(NameChange) name_changes; /* oldest first */

/* `patterns` name files in the watched folder that stand for effects outside the machine, and so are never lost. */
void unsynced_configure(bool may_lose_power, char **patterns) {
    keeps_unsynced = may_lose_power;
    for (; *patterns; patterns++) APPEND(always_synced, duplicate(*patterns));
}

static bool is_always_synced(const Entry *entry) {
    char name[PATH_MAX];
    if (!always_synced.count || !watch_name(entry, name)) return false;
    for (size_t i = 0; i < always_synced.count; i++)
        if (!fnmatch(always_synced.items[i], name, FNM_LEADING_DIR)) return true;
    return false;
}

static Unsynced *unsynced_of(File *file) {
    if (!file->unsynced) {
        file->unsynced = allocate(sizeof(Unsynced));
        file->unsynced->file = file;
        LIST_APPEND(all_unsynced, file->unsynced, link);
    }
    return file->unsynced;
}

/* Whether a file that has lost its last name may get it back. */
bool unsynced_holds(const File *file) { return file->unsynced && file->unsynced->name_changes; }

/* Makes safe the file's writes up to that time. */
static void secure_contents(File *file, Time until) {
    Unsynced *unsynced = file->unsynced;
    size_t count = 0;
    while (unsynced && count < unsynced->writes.count && unsynced->writes.items[count].when <= until)
        free(unsynced->writes.items[count++].old);
    if (!count) return;
    memmove(unsynced->writes.items, unsynced->writes.items + count, (unsynced->writes.count -= count) * sizeof(Write));
}

/* Notes that a change which took a name from this file can no longer be undone. After the last such change, a file
 * without a name is dropped from the store. */
static void let_go(File *file) {
    if (!file || --file->unsynced->name_changes || file->status.st_nlink) return;
    secure_contents(file, NEVER);
    store_drop(file);
}

/* Makes safe all changes of names by this node, and those of any node that are old enough. */
static void secure_names(const Node *node) {
    size_t kept = 0;
    for (size_t i = 0; i < name_changes.count; i++) {
        NameChange change = name_changes.items[i];
        if (change.node == node || change.when <= virtual_now - NAMES_SAFE_AFTER) let_go(change.old);
        else name_changes.items[kept++] = change;
    }
    name_changes.count = kept;
}

/* Keeps what a write is about to replace. Call it before the write. */
void unsynced_note_write(Node *node, File *file, int64_t offset, size_t size, int64_t old_size) {
    char path[PATH_MAX];
    if (!keeps_unsynced || !size || file->home != PRIVATE || !file->stored || file->is_console || file->mapped.tv_sec)
        return;
    if (is_always_synced(file->entry)) return;
    unsynced_note_use(node, EFFECT_WRITE, file);
    secure_contents(file, virtual_now - CONTENTS_SAFE_AFTER);
    Write write = {virtual_now, offset, time_add(offset, (int64_t)MIN(size, INT_MAX)), old_size, NULL};
    if (offset < old_size) {
        size_t replaced = MIN(write.end, old_size) - offset;
        int fd = file_backing(file, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        bool is_saved = pread(fd, write.old = allocate(replaced), replaced, offset) == (ssize_t)replaced;
        close(fd);
        if (!is_saved) return free(write.old), secure_contents(file, NEVER);
    }
    unsynced_of(file)->node = node;
    APPEND(file->unsynced->writes, write);
}

/* Keeps the entry's old file. Call it before the entry is given another file, or none. */
void unsynced_note_name(Node *node, Entry *entry) {
    if (!keeps_unsynced || entry->home != ORIGINAL) return;
    if (name_changes.count && name_changes.items[0].when <= virtual_now - NAMES_SAFE_AFTER) secure_names(NULL);
    for (size_t i = name_changes.count; i--;) /* this change may build on another node's */
        if (i < name_changes.count && name_changes.items[i].node != node &&
            (name_changes.items[i].entry == entry || name_changes.items[i].entry->file == entry->folder))
            secure_names(name_changes.items[i].node);
    if (is_always_synced(entry)) return secure_names(node);
    if (node->has_network_files) return;
    if (entry->file) unsynced_of(entry->file)->name_changes++;
    APPEND(name_changes, (NameChange){virtual_now, counts.calls, node, entry, entry->file});
}

/* Called for each effect that goes into the record. */
void unsynced_note_use(Node *node, FileEffect effect, File *file) {
    Unsynced *unsynced = file->unsynced;
    if (!keeps_unsynced) return;
    if (effect == EFFECT_SYNC) secure_names(node);
    if (effect == EFFECT_CREATE) unsynced_of(file)->node = node;
    if (!unsynced) return;
    bool is_shared = unsynced->node && unsynced->node != node;
    if (is_shared) secure_names(unsynced->node), unsynced->node = NULL;
    if (is_shared || effect == EFFECT_SYNC || effect == EFFECT_TRUNCATE || file->mapped.tv_sec)
        secure_contents(file, NEVER);
}

/* Notes an open for writing. We do not see a close, but such a file has most likely been closed since it was last
 * written. */
void unsynced_note_opening(Node *node, File *file) {
    if (node->has_network_files) secure_contents(file, NEVER);
}

/* sync and syncfs. The real ones would wait for every disk of the machine. */
HandlerResult on_sync_all(Thread *t) {
    Unsynced *unsynced;
    t->call.disk_only = true;
    if (layer_is_off()) return GO;
    secure_names(t->process->tree->node);
    LIST_EACH(unsynced, all_unsynced, link)
        if (unsynced->node == t->process->tree->node) secure_contents(unsynced->file, NEVER);
    return call_return(t, 0);
}

static bool is_open_on(Node *node, const File *file) {
    char path[PATH_MAX];
    struct stat actual;
    bool found = false;
    Process *p;
    LIST_EACH(p, node->processes, on_node) {
        snprintf(path, sizeof path, "/proc/%d/fd", p->pid);
        DIR *folder = opendir(path);
        for (struct dirent *entry; folder && !found && (entry = readdir(folder));)
            found = !fstatat(dirfd(folder), entry->d_name, &actual, 0) && file_with(&actual) == file;
        if (folder) closedir(folder);
    }
    return found;
}

/* Puts back what a write replaced between two offsets. What it added reads as zeroes. */
static void undo_part(int fd, const Write *write, int64_t from, int64_t to) {
    static const char zeroes[PAGE];
    for (int64_t at = MAX(from, write->offset), step; at < MIN(to, write->end); at += step) {
        bool is_added = at >= write->old_size;
        step = MIN(MIN(to, write->end), is_added ? at + PAGE : write->old_size) - at;
        if (pwrite(fd, is_added ? zeroes : write->old + (at - write->offset), step, at) < 0) store_check_error(errno);
    }
}

/* The entry's path within the run's folder, or else its last name. Neither depends on where that folder is. */
static const char *portable_name(const Entry *entry, char name[PATH_MAX]) {
    return watch_name(entry, name) ? name : entry->name;
}

/* Loses unsynced writes. At random, one of these has reached the disk: nothing; the writes up to some sector; each
 * page independently; or everything. Returns false in the last case. */
static bool lose_contents(File *file, uint64_t chance) {
    char path[PATH_MAX];
    const Write *writes = file->unsynced->writes.items;
    /* `chance % 8` picks the case: 0 to 3 for nothing, 4 and 5 for the writes up to a sector, 6 for pages, and 7 for
     * everything. `kept` is the index of the write that is cut, at the offset `cut`, and the file ends there unless it
     * was longer already. In case 6, each page within that size keeps a random number of the earliest writes. */
    size_t count = file->unsynced->writes.count, kept = chance % 8 < 4 ? 0 : mix(chance, 1) % count;
    if (chance % 8 == 7 || !file_backing(file, path)) return false;
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 && !chmod(path, S_IWUSR))
        fd = open(path, O_WRONLY | O_CLOEXEC), chmod(path, file->status.st_mode & ALLPERMS);
    int64_t cut = writes[kept].offset, length = writes[kept].end - cut;
    if (chance % 8 >= 4) cut = MAX(cut, (cut + (int64_t)(mix(chance, 2) % length)) / SECTOR * SECTOR);
    int64_t size = cut > writes[kept].offset ? MAX(writes[kept].old_size, cut) : writes[kept].old_size;
    for (size_t i = count; i--;) {
        if (chance % 8 < 6 && i >= kept) undo_part(fd, &writes[i], i == kept ? cut : 0, size);
        for (int64_t page = writes[i].offset / PAGE; chance % 8 == 6 && page * PAGE < MIN(writes[i].end, size); page++)
            if (i >= mix(chance, 3 + page) % (count + 1))
                undo_part(fd, &writes[i], page * PAGE, MIN((page + 1) * PAGE, size));
    }
    if (ftruncate(fd, size)) store_check_error(errno);
    close(fd);
    record(NULL, EFFECT_TRUNCATE, file, size, 0, NULL);
    return true;
}

/* Updates the link counts of a file and its folder, when the file gains (1) or loses (-1) a name there. */
static void count_name(File *folder, File *file, int change) {
    if (!file) return;
    bool is_folder = S_ISDIR(file->status.st_mode);
    if (is_folder && folder->status.st_nlink >= 2) folder->status.st_nlink += change;
    if (!is_folder) file->status.st_nlink += change;
    else if (change > 0) file->status.st_nlink = MAX(file->status.st_nlink, 2);
}

/* Undoes the node's latest unsynced changes of names. Half of the time, none is lost. */
static void lose_names(Node *node, uint64_t chance, Bytes *harmed) {
    char name[PATH_MAX];
    secure_names(NULL);
    size_t own = 0;
    for (size_t i = 0; i < name_changes.count; i++) own += name_changes.items[i].node == node;
    size_t to_undo = own && chance % 2 ? 1 + mix(chance, 1) % own : 0;
    uint64_t last_call = 0;
    for (size_t i = name_changes.count; i--;) {
        const NameChange *change = &name_changes.items[i];
        Entry *entry = change->entry;
        if (change->node != node) continue;
        if (!to_undo && change->call != last_call) break;
        to_undo -= to_undo > 0, last_call = change->call;
        if (entry->file == change->old) continue;
        put_text(harmed, portable_name(entry, name));
        count_name(entry->folder, entry->file, -1);
        count_name(entry->folder, change->old, 1);
        if (entry->file) record(NULL, EFFECT_REMOVE, entry->file, 0, 0, NULL);
        const char *source = change->old ? file_path(change->old) : NULL;
        bool was_changed = change->old && change->old->changed;
        entry_set(entry, change->old);
        if (change->old) change->old->changed = was_changed, record(NULL, EFFECT_LINK, change->old, 0, 0, source);
    }
    secure_names(node);
}

/* The node loses power. Its processes must still be there, and must not run again. The names of the files that lose
 * something are added to `harmed`. */
void unsynced_lose(Node *node, Bytes *harmed) {
    char path[PATH_MAX];
    uint64_t chance = mix(mix(run_seed, hash_text(node->name)), virtual_now);
    Unsynced *unsynced;
    LIST_EACH(unsynced, all_unsynced, link) {
        File *file = unsynced->file;
        if (unsynced->node != node) continue;
        secure_contents(file, virtual_now - CONTENTS_SAFE_AFTER);
        const char *name = portable_name(file->entry, path);
        bool is_at_risk =
            unsynced->writes.count && file->stored && (!node->has_network_files || is_open_on(node, file));
        if (is_at_risk && lose_contents(file, mix(chance, hash_text(name))) && file_has_name(file))
            put_text(harmed, name);
        secure_contents(file, NEVER);
    }
    lose_names(node, chance, harmed);
}
