/* Replays the file steps of a tape (see tape.c) in another run. It hashes the present answer to each recorded lookup,
 * for the client to compare, and repeats each recorded change on behalf of the tree that was not started. */
#include "fs/layer.h"

/* The hash is cached for a private file, unless it has been mapped for writing and so may change unseen. */
static uint64_t hash_contents(File *file) {
    static uint64_t words[8192];
    char path[PATH_MAX];
    if (file->contents_hash && file->home == PRIVATE && !file->mapped.tv_sec) return file->contents_hash;
    int fd = file_backing(file, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    uint64_t hash = 1;
    for (ssize_t size; fd >= 0 && (size = read(fd, words, sizeof words)) > 0; hash = mix(hash, size)) {
        /* Pad the last word with zeros. */
        memset((char *)words + size, 0, -(size_t)size % sizeof *words);
        for (size_t i = 0; i * sizeof *words < (size_t)size; i++) hash = mix(hash, words[i]);
    }
    if (fd >= 0) close(fd);
    return file->contents_hash = hash;
}

static uint64_t hash_names(File *folder) {
    uint64_t hash = 1;
    for (size_t i = 0, count = folder_list(folder) ? 0 : folder->by_name.count; i < count; i++)
        if (entry_is_present(folder->by_name.items[i])) hash = mix(hash, hash_text(folder->by_name.items[i]->name));
    return hash;
}

static uint64_t hash_dates(const struct stat *status) {
    uint64_t changes = mix(from_timespec(status->st_mtim), from_timespec(status->st_ctim));
    return mix(mix(changes, from_timespec(status->st_atim)), status->st_nlink);
}

/* Hashes the answer to a lookup of this name. What need not repeat between runs is left out: inode numbers, and the
 * dates of a real folder such as /tmp, until the run changes it. */
Signature replay_signature(StepKind kind, Entry *entry) {
    File *file = entry ? entry->file : NULL;
    /* For a missing file, the exact hash tells a name that the run has changed from one that never existed. */
    if (!file) return (Signature){entry && entry->changed, 0};
    mode_t mode = file->status.st_mode;
    uint64_t rough = mix(mode, file->target ? hash_text(file->target) : 0), rest = 0;
    if (kind == STEP_STATUS) {
        const struct stat *status = file_status(file, NULL);
        rough = mix(rough, S_ISREG(mode) ? status->st_size : 0);
        bool is_real_folder = S_ISDIR(mode) && file->home == ORIGINAL && !file->dated;
        rest = is_real_folder ? 0 : hash_dates(status);
    } else if (kind == STEP_CONTENTS && S_ISREG(mode)) {
        /* Speed: a file that the run has not changed is identified by its inode and date, without being read. */
        bool is_as_found = file->home != PRIVATE && !file->changed;
        rough =
            mix(rough, is_as_found ? mix(file->status.st_ino, from_timespec(file->real_date)) : hash_contents(file));
    } else if (kind == STEP_LISTING && S_ISDIR(mode)) {
        rough = mix(rough, hash_names(file));
    }
    return (Signature){mix(rough, rest), rough};
}

/* Whether the answer to the lookup concerns a file that the node cannot see yet. */
static bool meets_hidden(StepKind kind, const File *file, const Node *node) {
    for (size_t i = 0; kind == STEP_LISTING && i < file->entries.count; i++)
        if (file->entries.items[i]->file && hidden_from(node, file->entries.items[i]->file)) return true;
    return hidden_from(node, file);
}

/* Repeats a lookup on this node. An answer that a hidden file would change there matches no recorded one. */
Signature replay_look(StepKind kind, const char *path, const Node *node) {
    Found found;
    Entry *entry = walk(NULL, AT_FDCWD, path, 0, &found) ? NULL : found.entry ? found.entry : found.file->entry;
    if (entry && entry->file && meets_hidden(kind, entry->file, node)) return (Signature){UINT64_MAX, UINT64_MAX};
    return replay_signature(kind, entry);
}

static int create(Tree *tree, const Found *found, mode_t mode, const char *target) {
    Creation creation;
    int error = creation_begin(NULL, found, S_ISREG(mode), &creation);
    if (error) return error;
    const char *path = creation.path;
    bool fails = S_ISLNK(mode)
                     ? symlink(NO_TARGET, path)
                     : (S_ISDIR(mode) ? mkdir(path, 0) : mknod(path, S_IFREG, 0)) || chmod(path, mode & ALLPERMS);
    if (fails) return -errno;
    File *file = creation_end(tree, found, &creation);
    if (S_ISLNK(mode)) file->target = duplicate(target), file->status.st_size = (off_t)strlen(target);
    return 0;
}

/* Repeats a write, an append or a truncation. For a truncation, `offset` is the new size, and the old contents need not
 * be copied if that is 0. */
static int change_contents(Tree *tree, const Found *found, const TapeStep *step) {
    char path[PATH_MAX];
    FileEffect effect = step->numbers[0];
    int64_t offset = step->numbers[1], size = step->numbers[2];
    int error = change_begin(NULL, found, effect != EFFECT_TRUNCATE || offset);
    if (error || !found_backing(found, path)) return error ? error : -ENAMETOOLONG;
    if (effect == EFFECT_APPEND) offset = found_status(found)->st_size, size = (int64_t)step->size;
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return -errno;
    bool is_done = effect == EFFECT_TRUNCATE ? !ftruncate(fd, offset) : pwrite(fd, step->data, size, offset) == size;
    close(fd);
    if (!is_done) return -EIO;
    dates_note_written(found->file);
    record(tree, effect, found->file, offset, size, NULL);
    return 0;
}

/* Repeats a rename or a hard link. */
static int give_name(Tree *tree, const Found *to, const TapeStep *step) {
    Found from;
    int error = walk(NULL, AT_FDCWD, step->source, 0, &from);
    if (error || !from.file || !from.entry) return error ? error : -ENOENT;
    /* The second number says whether the taped rename replaced a file: see `tape_note_effect`. */
    return to->file && !step->numbers[1] ? -EEXIST : name_repeat(tree, step->numbers[0], from.entry, to->entry);
}

static int set_mode(const Found *found, mode_t mode) {
    char path[PATH_MAX];
    File *file = found->file;
    if (file->status.st_mode != mode) {
        int error = change_begin(NULL, found, true);
        if (error || !found_backing(found, path) || chmod(path, mode & ALLPERMS)) return -EPERM;
        file->status.st_mode = mode;
    }
    dates_note_status_changed(file);
    return 0;
}

/* Takes one step. Returns 0, or an error if the state of the files does not allow it. */
int replay_step(Tree *tree, const TapeStep *step) {
    Found found;
    const int64_t *numbers = step->numbers;
    int error = walk(NULL, AT_FDCWD, step->path, 0, &found);
    if (step->kind == STEP_NEEDED_FOLDER) return error || !found.file ? -ENOENT : 0;
    if (error || !found.entry) return error ? error : -EINVAL;
    /* Setting a mode or dates is treated like a write in the checks below. A replay may only read at a path where
     * changes would be real, such as a writable path or /proc. */
    FileEffect effect = step->kind == STEP_EFFECT ? numbers[0] : EFFECT_WRITE;
    if (found.entry->home != ORIGINAL && effect != EFFECT_READ) return -EPERM;
    if (effect == EFFECT_CREATE) return create(tree, &found, numbers[1], step->source);
    if (effect == EFFECT_RENAME || effect == EFFECT_LINK) return give_name(tree, &found, step);
    if (!found.file) return -ENOENT;
    if (step->kind == STEP_MODE) return set_mode(&found, numbers[0]);
    if (step->kind == STEP_DATES)
        return dates_set(NULL, &found, (struct timespec[]){to_timespec(numbers[1]), to_timespec(numbers[2])});
    if (effect == EFFECT_REMOVE) return name_repeat(tree, effect, found.entry, NULL);
    if (effect != EFFECT_READ && effect != EFFECT_SYNC)
        return S_ISREG(found.file->status.st_mode) ? change_contents(tree, &found, step) : -EINVAL;
    record(tree, effect, found.file, numbers[1], numbers[2], NULL);
    return 0;
}
