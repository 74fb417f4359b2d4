/* Making, removing, renaming and linking names, with the checks and errors of Linux, in its order. */
#include "fs/layer.h"

static bool is_folder(const File *file) { return S_ISDIR(file->status.st_mode); }

/* Whether changes to this name go to the real tree, and not to the layer. */
static bool is_real(const Entry *entry) { return entry->home != ORIGINAL; }

/* Returns 0 if the thread may make or remove this name in its folder, and otherwise an error. */
static int may_change_entries(Thread *t, const Entry *entry) {
    if (!file_has_name(entry->folder)) return -ENOENT;
    if (entry->home == KERNEL && !layer_is_off()) {
        bool has_no_names = starts_with(entry_path(entry), "/proc/");
        int error = has_no_names ? -ENOENT : user_may(t, entry->folder, W_OK | X_OK);
        return error ? error : change_refuse(t, entry_path(entry));
    }
    return is_real(entry) ? 0 : user_may(t, entry->folder, W_OK | X_OK);
}

/* Updates the parent's link count. It tells `find` how many subfolders there are, on file systems that keep such a
 * count. */
static void count_folder(File *parent, const File *file, int change) {
    if (is_folder(file) && !file_is_real(parent) && parent->status.st_nlink >= 2) parent->status.st_nlink += change;
}

/* Checks that the name can be made, and says at which path the kernel should make the file. */
int creation_begin(Thread *t, const Found *found, bool is_regular, Creation *creation) {
    if (found->file || !found->entry) return -EEXIST;
    int error = may_change_entries(t, found->entry);
    if (error) return error;
    if (t) unsynced_note_name(t->process->tree->node, found->entry);
    creation->id = file_new_id();
    if (is_real(found->entry)) return entry_real_path(found->entry, creation->path) ? 0 : -ENAMETOOLONG;
    if (!is_regular || !notify_path(found->entry, creation->path)) store_path(creation->id, "", creation->path);
    return 0;
}

/* Gives the new name to the file that the kernel has made. */
File *creation_end(Tree *tree, const Found *found, const Creation *creation) {
    Entry *entry = found->entry;
    struct stat actual;
    if (lstat(creation->path, &actual)) fatal("%s has gone, just after it was made", creation->path);
    File *file = file_adopt(entry, &actual, creation->id);
    entry_set(entry, file);
    count_folder(entry->folder, file, 1);
    notify_added(entry);
    record(tree, EFFECT_CREATE, file, 0, 0, NULL);
    return file;
}

/* Makes a file. Returns it; or NULL, with `result` set to what the handler should return. */
static File *make(Thread *t, PathCall *call, bool may_end_in_slash, HandlerResult *result) {
    Creation creation;
    const Found *found = &call->found;
    long error =
        !found->file && found->slash && !may_end_in_slash ? -ENOENT : creation_begin(t, found, false, &creation);
    /* Only mkdir sets `may_end_in_slash`, so the watch is asked about folders, and not about links or nodes. */
    if (!error && may_end_in_slash && !watch_permits(t, FILE_CREATE, found->entry, 0, 0, result)) return NULL;
    if (!error) error = path_perform_at(t, call, creation.path);
    if (error && found->entry && !is_real(found->entry)) store_check_error((int)-error);
    *result = call_return(t, error);
    return error ? NULL : creation_end(t->process->tree, found, &creation);
}

HandlerResult path_make_folder(Thread *t, PathCall *call) {
    HandlerResult result;
    if (call->found.file && is_folder(call->found.file)) tape_note_needed_folder(t, call->found.file);
    File *folder = make(t, call, true, &result);
    if (folder) hidden_set(t->process->tree->node, folder, t->call.answers[FILE_CREATE].value);
    return result;
}

HandlerResult path_make_node(Thread *t, PathCall *call) {
    HandlerResult result;
    make(t, call, false, &result);
    return result;
}

HandlerResult path_make_symlink(Thread *t, PathCall *call) {
    char target[PATH_MAX];
    HandlerResult result;
    int error = path_peek(t, call->args.at[0], target);
    if (error || !*target) return call_return(t, error ? error : -ENOENT);
    if (call->found.entry && !is_real(call->found.entry)) call->args.at[0] = scratch(t, 1, NO_TARGET, sizeof NO_TARGET);
    File *link = make(t, call, false, &result);
    if (link) link->target = duplicate(target), link->status.st_size = (off_t)strlen(target);
    if (link) tape_note_target(t, link);
    return result;
}

static int may_remove(Thread *t, const Entry *entry, bool as_folder) {
    const File *file = entry->file;
    int error = may_change_entries(t, entry);
    if (error || is_real(entry)) return error;
    if (entry->folder->status.st_mode & S_ISVTX && !user_owns(t, file) && !user_owns(t, entry->folder)) return -EPERM;
    if (as_folder != is_folder(file)) return as_folder ? -ENOTDIR : -EISDIR;
    return as_folder && file->status.st_dev != entry->folder->status.st_dev ? -EBUSY : 0; /* a mount point */
}

static int require_empty(File *folder) {
    int error = folder_list(folder);
    for (size_t i = 0; !error && i < folder->entries.count; i++)
        if (entry_is_present(folder->entries.items[i])) return -ENOTEMPTY;
    return error;
}

/* Removes the name that this entry gives its file. */
static void drop_name(Tree *tree, Entry *entry) {
    File *file = entry->file;
    record(tree, EFFECT_REMOVE, file, 0, 0, NULL);
    if (tree) unsynced_note_name(tree->node, entry);
    count_folder(entry->folder, file, -1);
    file->status.st_nlink = is_folder(file) || !file->status.st_nlink ? 0 : file->status.st_nlink - 1;
    dates_note_status_changed(file);
    if (!file->status.st_nlink && !unsynced_holds(file)) store_drop(file);
}

/* For the client: like `rm -rf` run by root, but it leaves alone whatever is not in the layer. */
void name_remove_all(Entry *entry) {
    File *file = entry->file;
    if (!file || is_real(entry)) return;
    for (size_t i = 0; i < file->entries.count; i++) name_remove_all(file->entries.items[i]);
    notify_removed(entry);
    drop_name(NULL, entry);
    entry_set(entry, NULL);
}

/* Makes the call on the real paths, for a name in the real tree. */
static long perform_really(Thread *t, PathCall *call) {
    char path[PATH_MAX];
    if (call->second.entry) {
        if (!entry_real_path(call->second.entry, path)) return -ENAMETOOLONG;
        call->args.at[call->second_arg] = scratch(t, 1, path, strlen(path) + 1);
    }
    if (!(call->found.entry ? entry_real_path(call->found.entry, path) : found_backing(&call->found, path)))
        return -ENAMETOOLONG;
    return path_perform_at(t, call, path);
}

static HandlerResult remove_name(Thread *t, PathCall *call, bool as_folder) {
    const Found *found = &call->found;
    if (!found->entry)
        return call_return(t, !as_folder ? -EISDIR : found->dots == 1 ? -EINVAL : found->dots ? -ENOTEMPTY : -EBUSY);
    if (!found->file) return call_return(t, -ENOENT);
    if (found->slash && !as_folder) return call_return(t, is_folder(found->file) ? -EISDIR : -ENOTDIR);
    long error = may_remove(t, found->entry, as_folder);
    if (!error && is_real(found->entry)) error = perform_really(t, call);
    else if (!error && as_folder) error = require_empty(found->file);
    if (error) return call_return(t, error);
    notify_removed(found->entry);
    drop_name(t->process->tree, found->entry);
    entry_set(found->entry, NULL);
    return call_return(t, 0);
}

HandlerResult path_unlink(Thread *t, PathCall *call) {
    return call->flags & ~AT_REMOVEDIR ? call_return(t, -EINVAL) : remove_name(t, call, call->flags);
}

HandlerResult path_remove_folder(Thread *t, PathCall *call) { return remove_name(t, call, true); }

/* Whether `inner` is the folder itself, or lies anywhere below it. */
static bool holds(const File *folder, const File *inner) {
    while (inner && inner != folder) inner = inner->entry->folder;
    return inner;
}

/* Whether a file can be renamed or linked to this entry. A writable path counts as a file system of its own. */
static bool can_take(const Entry *to, bool from_real, dev_t from_device) {
    return is_real(to) == from_real && to->folder->status.st_dev == from_device;
}

/* Returns 0 or an error; or 1 if both names are of one file, so that there is nothing to do. */
static int check_rename(Thread *t, const Found *from, const Found *to, int flags) {
    bool exchanges = flags & RENAME_EXCHANGE;
    if (flags & ~(RENAME_EXCHANGE | RENAME_NOREPLACE) || (exchanges && flags & RENAME_NOREPLACE)) return -EINVAL;
    if (!from->entry || !to->entry) return from->entry && flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    if (!can_take(to->entry, is_real(from->entry), from->entry->folder->status.st_dev)) return -EXDEV;
    if (!from->file) return -ENOENT;
    if (to->file && flags & RENAME_NOREPLACE) return -EEXIST;
    if (exchanges && !to->file) return -ENOENT;
    if (exchanges && to->slash && !is_folder(to->file)) return -ENOTDIR;
    if (!is_folder(from->file) && (from->slash || (to->slash && !exchanges))) return -ENOTDIR;
    if (holds(from->file, to->entry->folder)) return -EINVAL;
    if (to->file && holds(to->file, from->entry->folder)) return exchanges ? -EINVAL : -ENOTEMPTY;
    if (from->file == to->file) return 1;
    int error = may_remove(t, from->entry, is_folder(from->file));
    if (!error && to->file) error = may_remove(t, to->entry, is_folder(exchanges ? to->file : from->file));
    else if (!error) error = may_change_entries(t, to->entry);
    if (error || is_real(to->entry)) return error;
    if (from->entry->folder != to->entry->folder) { /* then a folder's entry ".." changes */
        if (is_folder(from->file)) error = user_may(t, from->file, W_OK);
        if (!error && exchanges && is_folder(to->file)) error = user_may(t, to->file, W_OK);
    }
    return error || exchanges || !to->file || !is_folder(to->file) ? error : require_empty(to->file);
}

/* Asks the watch about a rename or a hard link. Both give a finished file a new name, which other nodes may see
 * late. */
static bool may_appear(Thread *t, const PathCall *call, HandlerResult *result) {
    const struct stat *status = found_status(&call->found);
    return !(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) ||
           watch_permits(t, FILE_RENAME, call->second.entry, 0, status->st_size, result);
}

static void add_name(Tree *tree, Entry *entry, File *file, FileEffect effect) {
    const char *source = file_path(file);
    entry_set(entry, file);
    count_folder(entry->folder, file, 1);
    dates_note_status_changed(file);
    record(tree, effect, file, 0, file_status(file, NULL)->st_size, source);
}

/* Like `add_name`, and hides the file from other nodes if the client's answer says so. */
static void give_name(Thread *t, Entry *entry, File *file, FileEffect effect) {
    Time hidden_until = t->call.answers[FILE_RENAME].value;
    add_name(t->process->tree, entry, file, effect);
    if (hidden_until) hidden_set(t->process->tree->node, file, hidden_until);
}

HandlerResult path_rename(Thread *t, PathCall *call) {
    Entry *from = call->found.entry, *to = call->second.entry;
    File *moved = call->found.file, *other = call->second.file;
    HandlerResult result;
    long error = check_rename(t, &call->found, &call->second, call->flags);
    if (error) return call_return(t, MIN(error, 0));
    if (!may_appear(t, call, &result)) return result;
    if (is_real(from) && (error = perform_really(t, call))) return call_return(t, error);
    bool exchanges = call->flags & RENAME_EXCHANGE;
    notify_moved(from, to, exchanges);
    unsynced_note_name(t->process->tree->node, from);
    unsynced_note_name(t->process->tree->node, to);
    if (other && !exchanges) drop_name(t->process->tree, to);
    if (exchanges) count_folder(to->folder, other, -1);
    count_folder(from->folder, moved, -1);
    give_name(t, to, moved, EFFECT_RENAME);
    if (exchanges) give_name(t, from, other, EFFECT_RENAME);
    else entry_set(from, NULL);
    return call_return(t, 0);
}

/* Gives a file that was made with O_TMPFILE its name in the store. The kernel refuses any other nameless file. */
static int store_nameless(const Found *found) {
    char path[PATH_MAX];
    store_path(found->file->id, "", path);
    if (found->file->home != PRIVATE) return -ENOENT;
    if (linkat(AT_FDCWD, found->link, AT_FDCWD, path, AT_SYMLINK_FOLLOW)) return -errno;
    found->file->stored = true;
    return 0;
}

HandlerResult path_link(Thread *t, PathCall *call) {
    File *file = call->found.file;
    Entry *to = call->second.entry;
    HandlerResult result;
    if (call->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) return call_return(t, -EINVAL);
    if (!file) return call_return(t, -ENOENT);
    if (!to || call->second.file) return call_return(t, -EEXIST);
    if (call->second.slash) return call_return(t, -ENOENT);
    if (!file->entry || !can_take(to, file_is_real(file), file->entry->folder ? file->entry->folder->status.st_dev : 0))
        return call_return(t, -EXDEV);
    /* As with the usual setting of fs.protected_hardlinks. */
    if (!user_owns(t, file) && (!S_ISREG(file->status.st_mode) || user_may(t, file, R_OK | W_OK)))
        return call_return(t, -EPERM);
    long error = may_change_entries(t, to);
    if (error || is_folder(file)) return call_return(t, error ? error : -EPERM);
    if (!may_appear(t, call, &result)) return result;
    if (is_real(to)) error = perform_really(t, call);
    else if (!file->status.st_nlink) error = store_nameless(&call->found);
    if (error) return call_return(t, error);
    unsynced_note_name(t->process->tree->node, to);
    file->status.st_nlink++;
    give_name(t, to, file, EFFECT_LINK);
    notify_added(to);
    return call_return(t, 0);
}

/* Removes, renames or links as a tape says. The tape's earlier lookups have made the checks. */
int name_repeat(Tree *tree, FileEffect effect, Entry *from, Entry *to) {
    File *file = from->file;
    if (effect == EFFECT_REMOVE) {
        if (is_folder(file) && require_empty(file)) return -ENOTEMPTY;
        notify_removed(from);
        drop_name(tree, from);
    } else if (effect == EFFECT_RENAME) {
        notify_moved(from, to, false);
        if (to->file) drop_name(tree, to);
        count_folder(from->folder, file, -1);
        add_name(tree, to, file, effect);
    } else {
        file->status.st_nlink++;
        add_name(tree, to, file, effect);
        notify_added(to);
    }
    if (effect != EFFECT_LINK) entry_set(from, NULL);
    return 0;
}
