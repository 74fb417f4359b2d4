/* The files of Unix sockets. The kernel knows such a socket by its path in the store, and the run by its own. */
#include "fs/layer.h"

#include <sys/un.h>

enum { LONGEST_PATH = sizeof((struct sockaddr_un){0}.sun_path) - 1 };

typedef struct {
    char *real, *given;
    File *file;
} Binding;
static ARRAY(Binding) bindings;

/* Shortens a path in the store to fit a socket's address, if need be by going through a descriptor of ours. */
static bool shorten(char path[PATH_MAX]) {
    static int store = -1;
    if (strlen(path) <= LONGEST_PATH) return true;
    if (!starts_with(path, store_folder())) return false;
    if (store < 0) store = open(store_folder(), O_PATH | O_CLOEXEC);
    char name[32];
    snprintf(name, sizeof name, "%s", strrchr(path, '/') + 1);
    return sprintf(path, "/proc/%d/fd/%d/%s", getpid(), store, name);
}

/* Makes the thread's bind, and returns its result. */
long socket_file_bind(Thread *t, const char *path) {
    Found found;
    Creation creation;
    char real[PATH_MAX];
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    long error = walk(t, AT_FDCWD, path, NAME_ONLY | CREATING, &found);
    if (!error && found.slash && !found.file) return -ENOENT;
    if (error || (error = creation_begin(t, &found, false, &creation))) return error == -EEXIST ? -EADDRINUSE : error;
    bool is_as_given = found.entry->home != ORIGINAL && !found.diverted;
    if (!shorten(strcpy(real, is_as_given ? path : creation.path))) return -ENAMETOOLONG;
    memcpy(address.sun_path, real, strlen(real));
    Args args = {{t->call.args[0], scratch(t, 2, &address, sizeof address), sizeof address}};
    if ((error = call_perform_as(t, SYS_bind, args))) {
        if (found.entry->home == ORIGINAL) store_check_error((int)-error);
        return error;
    }
    File *file = creation_end(t->process->tree, &found, &creation);
    APPEND(bindings, (Binding){duplicate(real), duplicate(path), file});
    return 0;
}

/* Finds the path by which the kernel reaches the socket, and whether the run bound it. Returns 0 or an error. */
int socket_file_find(Thread *t, const char *path, char real[PATH_MAX], bool *is_ours) {
    Found found;
    int error = walk(t, AT_FDCWD, path, FOLLOW, &found);
    if (error || !found.file) return error ? error : -ENOENT;
    /* Nobody listens on the run's copy of a real socket. */
    if (!S_ISSOCK(found.file->status.st_mode) || (found.file->home == PRIVATE && found.file->origin))
        return -ECONNREFUSED;
    *is_ours = false;
    for (size_t i = 0; i < bindings.count; i++) *is_ours |= bindings.items[i].file == found.file;
    if (!found.diverted && (*is_ours || *path == '/')) return strcpy(real, path), 0;
    return found_backing(&found, real) && shorten(real) ? 0 : -ENAMETOOLONG;
}

bool socket_files_exist(void) { return bindings.count; }

/* The path that the run gave for the socket which the kernel knows by this one, or NULL. */
const char *socket_file_name(const char *real) {
    for (size_t i = bindings.count; i--;)
        if (!strcmp(bindings.items[i].real, real)) return bindings.items[i].given;
    return NULL;
}
