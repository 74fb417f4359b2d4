/* The store: a folder of the run's own, which holds every file that the run has made or changed.
 *
 * An original is copied there before its first change. What cannot be copied, such as a disk or a setting in
 * /proc, cannot be changed either.
 */
#include "fs/layer.h"

#include <linux/fs.h>
#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

static char *folder;

void store_configure(const char *path) { folder = duplicate(path); }

const char *store_folder(void) { return folder; }

/* The path in the store of the file with this id. No file has the id 0, which serves for our own scratch files. */
void store_path(int64_t id, const char *suffix, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%ld%s", folder, id, suffix);
}

/* Ends the run if the error means that the real disk is full. That is not part of the scenario, so the run must not
 * see it. */
void store_check_error(int error) {
    if (error == ENOSPC || error == EDQUOT)
        fatal("the run's files have filled the real disk at %s (%s); set TMPDIR to a place with more room", folder,
              strerror(error));
}

/* Probes whether the real disk is full, after a short write or a fault in a mapped file, which give no reason. */
void store_check_room(void) {
    static const char block[1 << 16];
    char path[PATH_MAX];
    store_path(0, "", path);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), error = 0;
    /* On a full disk the first write may only be short, and then the second gives the error. */
    for (int i = 0; fd >= 0 && !error && i < 2; i++) error = write(fd, block, sizeof block) < 0 ? errno : 0;
    store_check_error(fd < 0 ? errno : error);
    close(fd);
    unlink(path);
}

/* Copies a file's contents. It shares the blocks where the file system can, and otherwise copies all but the holes. */
static bool copy_contents(int from, int to, off_t size) {
    if (!ioctl(to, FICLONE, from)) return true;
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0) return false;
        for (ssize_t sent = 1; at < end && sent;)
            if ((sent = sendfile(to, from, &at, end - at)) < 0 && errno != EINTR) return false;
    }
    return errno == ENXIO && !ftruncate(to, size);
}

/* Copies extended attributes, as far as the store's file system takes them. */
static void copy_attributes(const char *from, const char *to) {
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = llistxattr(from, names, sizeof names);
    for (char *name = names; name < names + length; name += strlen(name) + 1) {
        ssize_t size = lgetxattr(from, name, value, sizeof value);
        if (size >= 0) lsetxattr(to, name, value, size, 0);
    }
}

static bool copy_regular(File *file, const char *path, bool with_contents) {
    notify_claim(file, path);
    int to = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int from = with_contents && to >= 0 ? open(file->origin, O_RDONLY | O_CLOEXEC) : -1;
    bool copied = to >= 0 && (!with_contents || (from >= 0 && copy_contents(from, to, file->status.st_size)));
    int error = errno;
    if (from >= 0) close(from);
    if (to >= 0 && close(to) && copied) return false;
    errno = error;
    return copied;
}

/* Copies an original to the store. A symbolic link there leads nowhere, so that no mistake of ours can send a write
 * through it. */
void store_copy(File *file, bool with_contents) {
    char path[PATH_MAX];
    struct stat copy;
    mode_t mode = file->status.st_mode;
    store_path(file->id, "", path);
    bool made = S_ISREG(mode)   ? copy_regular(file, path, with_contents)
                : S_ISDIR(mode) ? !mkdir(path, 0700)
                : S_ISLNK(mode) ? !symlink(NO_TARGET, path)
                                : !mknod(path, (mode & S_IFMT) | 0600, 0);
    if (!made || lstat(path, &copy)) {
        store_check_error(errno);
        fatal("cannot make a private copy of %s, which the run is about to change: %s", file->origin, strerror(errno));
    }
    copy_attributes(file->origin, path);
    /* If the owner cannot be changed, the copy stays ours. */
    if (!geteuid() && lchown(path, file->status.st_uid, file->status.st_gid)) errno = 0;
    if (!S_ISLNK(mode)) chmod(path, mode & ~S_IFMT);
    cache_evict(file->cached);
    file->home = PRIVATE;
    file->stored = true;
    file->is_binary = false;
    file_identify(file, &copy);
    shortcut_note_change(file->origin);
    if (file->opened && S_ISREG(mode)) reopen_all_later();
}

/* Removes a file that has lost its last name from the store. Open descriptors keep its contents alive. */
void store_drop(File *file) {
    char path[PATH_MAX];
    store_path(file->id, "", path);
    if (file->stored) remove(path);
    file->stored = false;
}

/* Ends the run with an error that names what the call would have changed. */
int change_refuse(Thread *t, const char *path) {
    if (t) event_refused(t, REFUSED_WRITE, path);
    return -EPERM;
}

/* Whether writes to the device do not last: terminals, /dev/null and its like, and accelerators. */
bool device_is_harmless(File *file) {
    unsigned kind = major(file->status.st_rdev), number = minor(file->status.st_rdev);
    if (!S_ISCHR(file->status.st_mode)) return false;
    /* These are /dev/null, zero, full, random and urandom. */
    if (kind == MEM_MAJOR) return number == 3 || number == 5 || (number >= 7 && number <= 9);
    if (kind == TTYAUX_MAJOR) return number != 1; /* all but /dev/console */
    if (kind >= UNIX98_PTY_SLAVE_MAJOR && kind < UNIX98_PTY_SLAVE_MAJOR + UNIX98_PTY_MAJOR_COUNT) return true;
    static const char *const accelerators[] = {"/dev/nvidia", "/dev/dri/",        "/dev/kfd",   "/dev/accel",
                                               "/dev/dxg",    "/dev/infiniband/", "/dev/gdrdrv"};
    for (size_t i = 0; file->entry && i < COUNT(accelerators); i++)
        if (starts_with(file_path(file), accelerators[i])) return true;
    return false;
}

/* Whether the run may change this KERNEL file, since that harms nothing outside: a pipe, a deleted file or the like;
 * one of the caller's own streams; a pseudo-terminal; or a setting of one of the run's processes. */
static bool belongs_to_the_run(File *file) {
    if (!file->entry)
        return !file->status.st_nlink || !S_ISREG(file->status.st_mode) ||
               descriptor_is_outside(&(Borrowed){.stat = file->status});
    const char *path = file_path(file);
    return starts_with(path, "/dev/pts/") ||
           (starts_with(path, "/proc/") && process_find(atoi(path + strlen("/proc/"))));
}

/* Call it before any change to a file's contents or attributes, once the thread's right to that is checked. Returns
 * 0 if the change can now be made at `found_backing`, and otherwise an error. */
int change_begin(Thread *t, const Found *found, bool with_contents) {
    File *file = found->file;
    mode_t mode = file->status.st_mode;
    if (S_ISDIR(mode)) cache_empty(); /* the right to search it may change */
    if (file->home == PRIVATE || file->home == WRITABLE) return 0;
    if (file->home == KERNEL && (layer_is_off() || belongs_to_the_run(file))) return 0;
    if (file->home == KERNEL) return change_refuse(t, file->entry ? file_path(file) : found->link);
    if (S_ISCHR(mode) || S_ISBLK(mode)) return change_refuse(t, file_path(file));
    store_copy(file, with_contents);
    if (t) reopen_copied_files(t);
    return 0;
}

/* setrlimit and prlimit, for the size of a core dump. The kernel would write one into the real folder, so the
 * limit stays at the 0 that each tree starts with. */
HandlerResult on_core_limit(Thread *t) {
    Args args = call_args(t);
    t->call.disk_only = true;
    if (layer_is_off()) return GO;
    args.at[2] = 0;
    return call_return(t, t->call.number == SYS_prlimit64 ? call_perform_as(t, SYS_prlimit64, args) : 0);
}
