/* The run's tree of names and files, and how it is filled in from the real one.
 *
 * What was once looked up is not asked for again, so a run sees each real file as it first found it. Only
 * where files really change, at writable paths and in /proc, is the real tree asked each time.
 */
#include "fs/layer.h"

/* The files that the run makes show inode numbers from here on, far above those of real files. */
#define FIRST_PRIVATE_INODE ((ino_t)1 << 48)

/* A file as the kernel knows it: the original, or the copy in the store. */
typedef struct Identity {
    dev_t device;
    ino_t inode;
    File *file;
    struct Identity *next;
} Identity;

/* Two hash tables. Their memory is touched only where it is used. */
enum { BUCKETS = 1 << 15 };
static Entry *entries[BUCKETS];
static Identity *identities[BUCKETS];

static uint64_t moves = 1; /* counts moves of folders, each of which may change the path of any file */

static Identity **identity_of(const struct stat *actual) {
    Identity **place = &identities[mix(actual->st_dev, actual->st_ino) % BUCKETS];
    while (*place && ((*place)->device != actual->st_dev || (*place)->inode != actual->st_ino)) place = &(*place)->next;
    return place;
}

/* Maps this device and inode to the file. Inode numbers are reused, so the latest file to have one keeps it. */
void file_identify(File *file, const struct stat *actual) {
    Identity **place = identity_of(actual);
    if (!*place) *place = allocate(sizeof **place);
    **place = (Identity){actual->st_dev, actual->st_ino, file, (*place)->next};
}

/* The file with this device and inode, or NULL if no path has led to it yet. */
File *file_with(const struct stat *actual) {
    Identity *identity = *identity_of(actual);
    return identity ? identity->file : NULL;
}

int64_t file_new_id(void) {
    static int64_t count;
    return ++count;
}

bool file_is_real(const File *file) { return file->home == WRITABLE || file->home == KERNEL; }

bool file_has_name(const File *file) { return file->entry && file->entry->file == file; }

/* The folder's entry with this name. It is added if need be, but not looked up. */
Entry *entry_named(File *folder, const char *name) {
    Entry **place = &entries[mix(folder->id, hash_text(name)) % BUCKETS], *entry;
    for (entry = *place; entry; entry = entry->next)
        if (entry->folder == folder && !strcmp(entry->name, name)) return entry;
    entry = allocate(sizeof *entry + strlen(name) + 1);
    entry->folder = folder;
    entry->home = file_is_real(folder) ? folder->home : ORIGINAL;
    entry->looked_up = folder->complete;
    entry->place = folder->entries.count;
    entry->next = *place;
    strcpy(entry->name, name);
    APPEND(folder->entries, entry);
    return *place = entry;
}

/* Where the real tree has this name, or would. Returns false if that is too long, or nowhere. */
bool entry_real_path(const Entry *entry, char path[PATH_MAX]) {
    const File *folder = entry->folder;
    if (!folder) return strcpy(path, "/");
    if (file_is_real(folder) ? !entry_real_path(folder->entry, path) : !folder->origin) return false;
    if (!file_is_real(folder)) strcpy(path, folder->origin);
    size_t length = path[1] ? strlen(path) : 0;
    return (size_t)snprintf(path + length, PATH_MAX - length, "/%s", entry->name) < PATH_MAX - length;
}

/* The path by which the kernel reaches the file's contents. */
bool file_backing(const File *file, char path[PATH_MAX]) {
    if (file_is_real(file)) return entry_real_path(file->entry, path);
    if (file->home == PRIVATE) store_path(file->id, "", path);
    else strcpy(path, file->origin);
    return true;
}

static void take_real_status(File *file, const struct stat *actual) {
    struct stat old = file->status;
    file->status = *actual;
    if (file->dated) {
        file->status.st_atim = old.st_atim, file->status.st_mtim = old.st_mtim, file->status.st_ctim = old.st_ctim;
    } else if (file->home != KERNEL) {
        dates_take_real(file, actual);
    }
}

/* What stat should say. `actual` is what the kernel says of the backing file, or NULL to ask it. */
const struct stat *file_status(File *file, const struct stat *actual) {
    struct stat asked;
    char path[PATH_MAX];
    if (file->home == ORIGINAL || (file->home == PRIVATE && file->target)) return &file->status;
    if (!actual && (!file_backing(file, path) || lstat(path, &asked))) return &file->status;
    actual = actual ? actual : &asked;
    if (file_is_real(file)) {
        take_real_status(file, actual);
    } else if (S_ISREG(actual->st_mode)) {
        file->status.st_size = actual->st_size;
        file->status.st_blocks = actual->st_blocks;
        dates_check_mapped(file, actual);
    }
    return &file->status;
}

static File *file_add(Entry *entry, Home home, const struct stat *actual, int64_t id) {
    File *file = allocate(sizeof *file);
    *file = (File){.id = id, .home = home, .entry = entry, .status = *actual};
    if (home != KERNEL) file_identify(file, actual);
    return file;
}

/* The real file that an entry turns out to name. A second hard link gives the same file as the first. */
static File *real_file(Entry *entry, const char *path, const struct stat *actual) {
    File *file = entry->file;
    bool is_same =
        file && file->status.st_ino == actual->st_ino && !((file->status.st_mode ^ actual->st_mode) & S_IFMT);
    if (!is_same) {
        file = actual->st_nlink > 1 && !S_ISDIR(actual->st_mode) ? file_with(actual) : NULL;
        bool is_original = file && file->origin && file->status.st_ino == actual->st_ino;
        if (entry->home == ORIGINAL && is_original) return file;
        if (!file || file->home != entry->home) file = file_add(entry, entry->home, actual, file_new_id());
    }
    take_real_status(file, actual);
    if (entry->home == ORIGINAL) file->origin = duplicate(path);
    if (entry->home == ORIGINAL && entry->folder && entry->folder->granted) layer_grant(file);
    if (S_ISLNK(actual->st_mode)) {
        char target[PATH_MAX];
        link_target(target, "%s", path);
        free(file->target);
        file->target = duplicate(target);
    }
    return file;
}

/* Whether it is a folder, or a link that the kernel never changes, such as /proc/self. */
static bool is_on_the_way(const Entry *entry) {
    return S_ISDIR(entry->file->status.st_mode) ||
           (entry->home == KERNEL && entry->file->target && !is_process_link(entry));
}

/* Fills in `entry->file`, and returns 0 or an error. Folders on the way to a real file are trusted to stay
 * what they were, unless `afresh`. */
int entry_look_up(Entry *entry, bool afresh) {
    bool is_volatile = entry->home != ORIGINAL && (afresh || !entry->file || !is_on_the_way(entry));
    if (entry->looked_up && !is_volatile) return 0;
    char path[PATH_MAX];
    struct stat actual;
    if (!entry_real_path(entry, path)) return -ENAMETOOLONG;
    bool exists = !lstat(path, &actual);
    if (!exists && errno != ENOENT) return -errno;
    if (!entry->looked_up && entry->home != KERNEL)
        record_input(exists ? INPUT_FOUND : INPUT_ABSENT, path, exists ? &actual : NULL);
    entry->looked_up = true;
    entry->file = exists ? real_file(entry, path, &actual) : NULL;
    return 0;
}

File *tree_root(void) {
    static Entry root;
    if (!root.looked_up && entry_look_up(&root, false)) fatal("cannot look at the root folder");
    return root.file;
}

/* Gives a name to a file, or with NULL takes it away. */
void entry_set(Entry *entry, File *file) {
    if (entry->file && (entry->file->target || S_ISDIR(entry->file->status.st_mode))) cache_empty();
    cache_evict(entry->file ? entry->file->cached : entry->cached);
    if (file) cache_evict(file->cached); /* its count of links may change */
    entry->changed = entry->home == ORIGINAL;
    entry->looked_up = true;
    entry->file = file;
    if (entry->changed) shortcut_note_change(entry_path(entry));
    dates_note_entries_changed(entry->folder);
    if (!file) return;
    moves += S_ISDIR(file->status.st_mode) && file->entry != entry;
    file->entry = entry;
    file->path_moves = 0;
    file->changed = true;
}

/* Registers a file that has just been made for this entry, in the store or at a writable path. */
File *file_adopt(Entry *entry, const struct stat *actual, int64_t id) {
    const struct stat *folder = &entry->folder->status;
    File *file = file_add(entry, entry->home == ORIGINAL ? PRIVATE : entry->home, actual, id);
    if (file->home == PRIVATE) {
        static ino_t made;
        file->stored = file->complete = true;
        file->status.st_dev = folder->st_dev;
        file->status.st_ino = FIRST_PRIVATE_INODE + ++made;
        if (S_ISDIR(actual->st_mode)) file->status.st_nlink = 2;
        if (folder->st_mode & S_ISGID) file->status.st_gid = folder->st_gid;
        if (folder->st_mode & S_ISGID && S_ISDIR(actual->st_mode)) file->status.st_mode |= S_ISGID;
    }
    dates_note_made(file);
    return file;
}

/* The entry's path as the run sees it. The result is overwritten by the next call. */
const char *entry_path(const Entry *entry) {
    static Bytes path;
    if (!entry->folder) return "/";
    const char *folder = file_path(entry->folder);
    path.size = 0;
    bytes_add(&path, folder, folder[1] ? strlen(folder) : 0);
    bytes_add(&path, "/", 1);
    bytes_add(&path, entry->name, strlen(entry->name));
    return path.data;
}

/* The file's path as the run sees it. The text is never freed, since the record points to it. */
const char *file_path(File *file) {
    if (file->path_moves == moves) return file->path;
    const char *path = entry_path(file->entry);
    if (!file->path || strcmp(file->path, path)) file->path = duplicate(path);
    file->path_moves = moves;
    return file->path;
}

static bool is_reachable(const File *folder) {
    return !folder || (file_has_name(folder) && is_reachable(folder->entry->folder));
}

/* The paths of all that the run has made, changed or moved, and that is still there. */
void tree_list_changes(Bytes *message) {
    for (size_t i = 0; i < BUCKETS; i++)
        for (Entry *entry = entries[i]; entry; entry = entry->next)
            if (entry->file && entry->file->changed && entry->home == ORIGINAL && is_reachable(entry->folder))
                put_text(message, entry_path(entry));
}
