/* The client's own use of the run's files: for the streams of new trees, the scheduler's files, and outputs. */
#include "fs/layer.h"

/* Reveals a hidden folder, and those above it, to the node of a tree that is sent there. */
static void show_folders(Tree *tree, File *folder) {
    for (; tree && folder; folder = folder->entry->folder)
        if (hidden_from(tree->node, folder)) hidden_show(tree->node, folder);
}

static int open_at(const char *path, int flags, mode_t mode, bool is_private) {
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK, mode); /* a FIFO must not hold us up */
    if (fd < 0 && is_private) store_check_error(errno);
    if (fd >= 0) fcntl(fd, F_SETFL, flags & O_APPEND);
    return fd < 0 ? -errno : fd;
}

static int open_existing(Tree *tree, const Found *found, int flags) {
    File *file = found->file;
    char path[PATH_MAX];
    bool writes = (flags & O_ACCMODE) != O_RDONLY, is_regular = S_ISREG(file->status.st_mode);
    if (S_ISDIR(file->status.st_mode)) return -EISDIR;
    int error = user_may(NULL, file, writes ? W_OK : R_OK);
    if (!error && (S_ISFIFO(file->status.st_mode) || (writes && !device_is_harmless(file))))
        error = change_begin(NULL, found, !(flags & O_TRUNC));
    if (error || !found_backing(found, path)) return error ? error : -ENAMETOOLONG;
    int fd = open_at(path, flags & ~O_CREAT, 0, file->home == PRIVATE);
    if (fd < 0 || !is_regular) return fd;
    file->opened = true;
    file->is_console |= tree && writes;
    if (flags & O_TRUNC) dates_note_written(file);
    if (flags & O_TRUNC || !writes) record(tree, writes ? EFFECT_TRUNCATE : EFFECT_READ, file, 0, 0, NULL);
    return fd;
}

/* Like open(2). `tree` is the one that will have the descriptor, or NULL. */
int layer_open(Tree *tree, const char *path, int flags, mode_t mode) {
    Found found;
    Creation creation;
    int error = walk(NULL, AT_FDCWD, path, FOLLOW, &found);
    if (error) return error;
    if (found.entry) show_folders(tree, found.entry->folder);
    if (found.file) return open_existing(tree, &found, flags);
    error = flags & O_CREAT ? creation_begin(NULL, &found, true, &creation) : -ENOENT;
    int fd = error ? error : open_at(creation.path, flags, mode, found.entry->home == ORIGINAL);
    if (fd >= 0) creation_end(tree, &found, &creation)->is_console = tree;
    return fd;
}

/* Opens a folder for a tree to start in. */
int layer_open_folder(Tree *tree, const char *path) {
    Found found;
    char backing[PATH_MAX];
    int error = walk_to_file(path, &found);
    if (!error) error = S_ISDIR(found.file->status.st_mode) ? user_may(NULL, found.file, X_OK) : -ENOTDIR;
    if (error || !found_backing(&found, backing)) return error ? error : -ENAMETOOLONG;
    show_folders(tree, found.file);
    if (found.file->home == ORIGINAL) file_identify(found.file, &found.file->status);
    return open_at(backing, O_PATH | O_DIRECTORY, 0, false);
}

int layer_make_folder(const char *path) {
    Found found;
    Creation creation;
    int error = walk(NULL, AT_FDCWD, path, NAME_ONLY, &found);
    if (error || (error = creation_begin(NULL, &found, false, &creation))) return error;
    if (mkdir(creation.path, 0777)) {
        if (found.entry->home == ORIGINAL) store_check_error(errno);
        return -errno;
    }
    creation_end(NULL, &found, &creation);
    return 0;
}

int layer_remove_all(const char *path) {
    Found found;
    int error = walk(NULL, AT_FDCWD, path, NAME_ONLY, &found);
    if (error || !found.file || !found.entry) return error ? error : -ENOENT;
    name_remove_all(found.entry);
    return 0;
}

/* Writes to a file, and makes it if it is missing. `flags` is O_APPEND or O_TRUNC. */
int layer_write(const char *path, int flags, mode_t mode, const char *data, size_t size) {
    struct stat actual;
    int fd = layer_open(NULL, path, O_WRONLY | O_CREAT | flags, mode), error = MIN(fd, 0);
    File *file = fd >= 0 && !fstat(fd, &actual) && S_ISREG(actual.st_mode) ? file_with(&actual) : NULL;
    for (size_t done = 0; file && !error && done < size;) {
        ssize_t written = write(fd, data + done, size - done);
        if (written < 0 && errno != EINTR) error = -errno;
        done += MAX(written, 0);
    }
    if (file && file->home == PRIVATE) store_check_error(-error);
    if (file && size) {
        dates_note_written(file);
        record(NULL, flags & O_APPEND ? EFFECT_APPEND : EFFECT_WRITE, file, actual.st_size, (int64_t)size, NULL);
    }
    if (fd >= 0) close(fd);
    return error;
}

int layer_describe(const char *path, bool follow, Bytes *message) {
    Found found;
    char backing[PATH_MAX];
    int error = walk(NULL, AT_FDCWD, path, follow ? FOLLOW : 0, &found);
    if (error || !found.file) return error ? error : -ENOENT;
    if (!found_backing(&found, backing)) return -ENAMETOOLONG;
    const struct stat *status = found_status(&found);
    bool is_changed = found.file->changed || found.renamed;
    put_text(message, found.file->entry ? file_path(found.file) : path);
    put_text(message, backing);
    put_number(message, status->st_mode);
    put_number(message, status->st_size);
    put_number(message, is_changed);
    put_number(message, found.file->home == ORIGINAL);
    put_text(message, found.file->target ? found.file->target : "");
    return 0;
}

int layer_list(const char *path, Bytes *message) {
    Found found;
    int error = walk_to_file(path, &found);
    if (!error) error = S_ISDIR(found.file->status.st_mode) && found.file->entry ? folder_list(found.file) : -ENOTDIR;
    for (size_t i = 0; !error && i < found.file->by_name.count; i++) {
        Entry *entry = found.file->by_name.items[i];
        if (entry_is_present(entry)) put_text(message, entry->name);
    }
    return error;
}

void layer_hide(const char *path, const char *node, Time until) {
    Found found;
    if (!walk_to_file(path, &found)) hidden_set(node_named(node), found.file, until);
}

/* The run's own path for what a link in /proc leads to, such as a process's working directory. */
void layer_path_of_link(const char *link, char path[PATH_MAX]) {
    struct stat actual;
    File *file = file_behind(link, &actual);
    if (file) snprintf(path, PATH_MAX, "%s", file_path(file));
    else link_target(path, "%s", link);
}
