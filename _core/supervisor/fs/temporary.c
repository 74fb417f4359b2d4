/* The real folder that holds a run's store. It is removed when the supervisor ends, however its client did.
 *
 * The supervisor keeps a lock on it. So if the supervisor itself is killed outright, the next run can tell that
 * the folder is abandoned, and removes it.
 */
#include "fs/layer.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/file.h>

static char folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
    (void)status, (void)kind, (void)position;
    remove(path);
    return 0;
}

/* Removes a folder and all in it. nftw may keep 16 folders open at a time. */
static void remove_all(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT); }

static void remove_own(void) { remove_all(folder); }

static void remove_abandoned(const char *parent) {
    DIR *listing = opendir(parent);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX];
        struct stat status;
        if (!starts_with(entry->d_name, TEMPORARY_PREFIX)) continue;
        int fd = openat(dirfd(listing), entry->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid() && !flock(fd, LOCK_EX | LOCK_NB) &&
            snprintf(path, sizeof path, "%s/%s", parent, entry->d_name) < PATH_MAX)
            remove_all(path);
        if (fd >= 0) close(fd);
    }
    if (listing) closedir(listing);
}

/* Returns the path of an empty store. Under root, processes that change their user must be able to make files
 * there. So then only its name, which cannot be listed or guessed, keeps other users out. */
const char *temporary_make(const char *parent) {
    static char store[PATH_MAX + 32];
    uint64_t secret;
    remove_abandoned(parent);
    if (syscall(SYS_getrandom, &secret, sizeof secret, 0) < 0) fatal("cannot get random bytes: %s", strerror(errno));
    do { /* another run may remove it as abandoned, before we have the lock */
        snprintf(folder, sizeof folder, "%s/" TEMPORARY_PREFIX "XXXXXX", parent);
        if (!mkdtemp(folder)) fatal("cannot make a folder in %s: %s; TMPDIR can name another", parent, strerror(errno));
        after_shut_down = remove_own;
        int lock = open(folder, O_RDONLY | O_CLOEXEC);
        while (flock(lock, LOCK_EX) && errno == EINTR) {
        }
        sprintf(store, "%s/%016lx", folder, secret);
        errno = 0;
    } while (mkdir(store, 0700) && errno == ENOENT);
    if (errno || (!geteuid() && (chmod(folder, 0711) || chmod(store, 0733))))
        fatal("cannot make a folder in %s: %s; TMPDIR can name another", parent, strerror(errno));
    return store;
}
