/* Sets the layer up: which paths are real, what the run sees in its folder, and its own empty folder. */
#include "fs/layer.h"

static File *command_stub;

/* Whether every path is writable, so that the run may also change devices and the kernel's settings. */
bool layer_is_off(void) { return tree_root()->home == WRITABLE; }

/* The stub's executable, which stat and access find in place of an intercepted command. */
File *layer_command_stub(void) { return command_stub; }

/* Makes a file seem the user's own and writable, and with it all that is found inside it. */
void layer_grant(File *file) {
    file->granted = true;
    file->status.st_uid = geteuid();
    file->status.st_mode |= S_IWUSR;
}

/* Sets a path's `Home`. Nothing under the path may have been looked up yet. Returns false if its folder does not
 * exist. */
static bool set_home(const char *path, Home home) {
    Found found;
    if (walk(NULL, AT_FDCWD, path, 0, &found)) return false;
    (found.entry ? found.entry : found.file->entry)->home = home;
    if (!found.file) return true;
    found.file->home = home;
    found.file->origin = duplicate(path);
    return true;
}

/* Puts an empty folder at the path, whatever is there and whoever may write there. */
static void add_own_folder(const char *path) {
    Found found;
    char stored[PATH_MAX];
    struct stat actual;
    int64_t id = file_new_id();
    store_path(id, "", stored);
    if (walk(NULL, AT_FDCWD, path, NAME_ONLY, &found)) fatal("cannot look at the folder that holds %s", path);
    if (mkdir(stored, 0755) || lstat(stored, &actual)) {
        store_check_error(errno);
        fatal("cannot make %s: %s", stored, strerror(errno));
    }
    found.entry->home = ORIGINAL;
    found.entry->changed = true;
    found.entry->file = file_adopt(found.entry, &actual, id);
}

/* Hides all in the folder but these paths, which are relative to it, and the folders that lead to them. */
static void show_only(File *folder, char **paths) {
    ARRAY(File *) partial = {0};
    APPEND(partial, folder);
    for (; *paths; paths++) {
        File *file = folder;
        for (char *rest = *paths, *name; file && (name = strsep(&rest, "/"));) {
            Entry *entry = entry_named(file, name);
            file = entry_look_up(entry, false) ? NULL : entry->file;
            if (file && !S_ISDIR(file->status.st_mode)) break;
            if (file && rest) APPEND(partial, file);
        }
    }
    /* A folder that is `complete` is never looked up in the real tree again, so only the names found above exist. */
    for (size_t i = 0; i < partial.count; i++) partial.items[i]->complete = !file_is_real(partial.items[i]);
    free(partial.items);
}

void layer_configure(const LayerSettings *settings) {
    Found found;
    store_configure(temporary_make(settings->temporary));
    dates_configure(settings->date_shift, settings->latest_date);
    char **writable = settings->writable;
    if (*writable && !strcmp(*writable, "/")) set_home(*writable++, WRITABLE);
    static const char *const of_the_kernel[] = {"/proc", "/sys", "/dev/pts", "/dev/mqueue"};
    for (size_t i = 0; i < COUNT(of_the_kernel); i++) set_home(of_the_kernel[i], KERNEL);
    set_home("/dev/shm", ORIGINAL); /* even with the layer off, parallel runs must not share it */
    for (; *writable; writable++)
        if (!set_home(*writable, WRITABLE)) fatal("the writable path %s is in no folder", *writable);
    add_own_folder(settings->own_folder);
    if (walk_to_file(settings->folder, &found)) fatal("cannot find the run's folder, %s", settings->folder);
    File *folder = found.file;
    /* A scenario may be installed, or shared, where its user cannot write. The run must still be able to. */
    if (folder->home == ORIGINAL && folder->entry->folder &&
        (user_may(NULL, folder, W_OK) || !(folder->status.st_mode & S_IWUSR)))
        layer_grant(folder);
    shortcut_note_change(settings->folder);
    if (settings->visible) show_only(folder, settings->visible);
    if (walk_to_file(commands_stub(), &found)) fatal("cannot find %s", commands_stub());
    command_stub = found.file;
    views_start();
}
