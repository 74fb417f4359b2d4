/* Lists a folder: its real entries together with those that the run has made, sorted by name.
 *
 * The position of a listing is kept in the descriptor's offset. It is 0 at the start, 1 after ".", and AFTER_DOTS after
 * "..". Beyond that it identifies the last entry returned, by its index in the folder's `entries`. That array only
 * grows, so a listing stays valid while the folder changes. After the last entry it is END_OF_LISTING. */
#include "fs/layer.h"

#include <dirent.h>

enum { AFTER_DOTS = 2 };

static int read_real_entries(File *folder, const char *path) {
    DIR *real = opendir(path);
    if (!real) return -errno;
    if (!folder->by_name.count) record_input(INPUT_LISTED, path, NULL);
    for (struct dirent *found; (found = readdir(real));) {
        const char *name = found->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || starts_with(name, TEMPORARY_PREFIX)) continue;
        Entry *entry = entry_named(folder, name);
        entry->listed_type = found->d_type;
        entry->listed_inode = found->d_ino;
    }
    closedir(real);
    return 0;
}

static int by_name(const void *a, const void *b) { return strcmp((*(Entry **)a)->name, (*(Entry **)b)->name); }

/* Puts every name that the folder may have into `by_name`. Returns 0 or an error. */
int folder_list(File *folder) {
    char path[PATH_MAX];
    if (!folder->complete) {
        bool is_real = file_is_real(folder);
        if (is_real && !file_backing(folder, path)) return -ENAMETOOLONG;
        int error = read_real_entries(folder, is_real ? path : folder->origin);
        if (error) return error;
        folder->complete = !is_real;
    }
    if (folder->by_name.count == folder->entries.count) return 0;
    while (folder->by_name.count < folder->entries.count) {
        Entry *next = folder->entries.items[folder->by_name.count];
        APPEND(folder->by_name, next);
    }
    qsort(folder->by_name.items, folder->by_name.count, sizeof(Entry *), by_name);
    return 0;
}

/* Whether the entry names a file. Call `folder_list` first. */
bool entry_is_present(Entry *entry) {
    if (entry->home != ORIGINAL && entry_look_up(entry, true)) return false;
    return entry->looked_up ? entry->file != NULL : entry->listed_inode != 0;
}

static size_t first_after(const Entries *sorted, const char *name) {
    size_t low = 0, high = sorted->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(sorted->items[middle]->name, name) <= 0) low = middle + 1;
        else high = middle;
    }
    return low;
}

typedef struct {
    Bytes data;
    size_t room;
    bool is_old_form; /* getdents, which has the type last */
    int64_t position;
} Listing;

/* Adds an entry to the listing. Returns false if there is no room. */
static bool add(Listing *listing, const char *name, ino_t inode, unsigned char type, int64_t position) {
    char record[sizeof(struct dirent64) + 8] = {0};
    const size_t type_at = offsetof(struct dirent64, d_type);
    /* The 2 is for the type and the name's final zero. A record's length is rounded up to a multiple of 8. */
    struct dirent64 head = {inode, position, (type_at + strlen(name) + 2 + 7) / 8 * 8, 0, ""};
    if (listing->data.size + head.d_reclen > listing->room) return false;
    memcpy(record, &head, type_at);
    strcpy(record + type_at + !listing->is_old_form, name);
    record[listing->is_old_form ? head.d_reclen - 1u : type_at] = (char)type;
    bytes_add(&listing->data, record, head.d_reclen);
    listing->position = position;
    return true;
}

/* Fills the listing from its position. Returns false if it stopped for lack of room. */
static bool fill(Thread *t, File *folder, Listing *listing) {
    const File *above = folder->entry->folder ? folder->entry->folder : folder;
    if (listing->position == 0 && !add(listing, ".", folder->status.st_ino, DT_DIR, 1)) return false;
    if (listing->position == 1 && !add(listing, "..", above->status.st_ino, DT_DIR, AFTER_DOTS)) return false;
    /* `given` is 1 plus the index of the last entry returned, or 0 if there is none yet. */
    size_t given = listing->position - AFTER_DOTS;
    if (given > folder->entries.count) return true;
    for (size_t i = given ? first_after(&folder->by_name, folder->entries.items[given - 1]->name) : 0;
         i < folder->by_name.count; i++) {
        Entry *entry = folder->by_name.items[i];
        if (!entry_is_present(entry)) continue;
        const File *file = entry->file;
        if (file && hidden_from(t->process->tree->node, file)) continue;
        if (!add(listing, entry->name, file ? file->status.st_ino : entry->listed_inode,
                 file ? IFTODT(file->status.st_mode) : entry->listed_type, AFTER_DOTS + entry->place + 1))
            return false;
    }
    return true;
}

static HandlerResult list(Thread *t, File *folder, const Borrowed *borrowed) {
    Listing listing = {.room = (unsigned)t->call.args[2], .is_old_form = t->call.number != SYS_getdents64};
    listing.position = descriptor_flags(borrowed) & O_PATH ? -1 : descriptor_offset(borrowed);
    if (listing.position < 0) return GO;
    if (!file_has_name(folder)) return call_return(t, -ENOENT);
    /* A folder that really changes on disk is read again only at the start of a listing. */
    long result = listing.position && file_is_real(folder) ? 0 : folder_list(folder);
    tape_note_listing(t, folder);
    bool is_whole = result || fill(t, folder, &listing);
    if (!result) result = listing.data.size || is_whole ? (long)listing.data.size : -EINVAL;
    if (result > 0 && !poke(t->process, t->call.args[1], listing.data.data, listing.data.size)) result = -EFAULT;
    if (is_whole) listing.position = END_OF_LISTING;
    shortcut_note_listing(t);
    /* Store the new position. If our descriptor shares its offset with the process's, seeking it ourselves saves a
     * ptrace stop. Otherwise the thread has to make the call. */
    if (result > 0 && !borrowed->owner) lseek(borrowed->fd, listing.position, SEEK_SET); /* shared offset */
    else if (result > 0) call_perform_as(t, SYS_lseek, (Args){{borrowed->number, listing.position, SEEK_SET}});
    free(listing.data.data);
    return call_return(t, result);
}

/* getdents and getdents64. */
HandlerResult on_list_folder(Thread *t) {
    int fd = (int)t->call.args[0];
    Borrowed borrowed;
    t->call.disk_only = true;
    if (fd < 0 || !borrow(t, fd, &borrowed)) return GO;
    File *folder = S_ISDIR(borrowed.stat.st_mode) ? file_of_borrowed(t, &borrowed) : NULL;
    HandlerResult result = folder && folder->home != KERNEL ? list(t, folder, &borrowed) : GO;
    close(borrowed.fd);
    return result;
}
