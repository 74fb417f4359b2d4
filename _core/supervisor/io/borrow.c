/* Gives the supervisor a handle on one of a process's descriptors.
 *
 * pidfd_getfd does that in one call, but Linux before 5.6 lacks it and Docker refuses it. There, files and
 * anonymous pipes are opened again through /proc. Sockets, epolls and terminals cannot be, so they come through
 * mailbox.c, which costs a second stop.
 */
#include "io/io.h"

#include <sys/sysmacros.h>

enum { MEMORY_DEVICES = 1 }; /* the major number of /dev/null, /dev/zero and /dev/urandom */

/* Whether pidfd_getfd is available. */
bool borrowing_is_fast(void) {
    static int works = -1;
    if (works < 0) works = syscall(NR_pidfd_getfd, -1, 0, 0) && errno == EBADF;
    return works;
}

static int take_with_pidfd(Process *p, int fd) {
    if (p->pidfd < 0) p->pidfd = (int)syscall(NR_pidfd_open, p->pid, 0);
    int copy = p->pidfd < 0 ? -1 : (int)syscall(NR_pidfd_getfd, p->pidfd, fd, 0);
    if (copy < 0 && errno != EBADF && errno != ESRCH)
        fatal("cannot look at descriptor %d of process %d: %s", fd, p->pid, strerror(errno));
    return copy;
}

/* Opens the descriptor's link in /proc. */
static int reopen(Thread *t, int fd, int flags) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", t->tid, fd);
    return open(path, flags | O_CLOEXEC);
}

/* Returns a descriptor of ours that shares the process's offset and flags, or -1 if the process has no such
 * descriptor. */
int borrow_duplicate(Thread *t, int fd) {
    if (t->state == DEAD) return -1;
    if (borrowing_is_fast()) return take_with_pidfd(t->process, fd);
    /* If it is closed, the socket that mailbox.c makes in the process might get its number. */
    int exists = reopen(t, fd, O_PATH);
    return exists < 0 || close(exists) ? -1 : mailbox_fetch(t, fd);
}

/* Whether the file, opened again through /proc, polls as ready exactly when the process's descriptor does. That holds
 * for anonymous pipes and for /dev/null and its like. A named FIFO would miss an earlier hang-up. */
static bool opens_alike(const struct stat *file) {
    static struct stat any_pipe;
    int ends[2];
    if (!any_pipe.st_ino && !pipe(ends)) fstat(ends[0], &any_pipe), close(ends[0]), close(ends[1]);
    return file->st_dev == any_pipe.st_dev || (S_ISCHR(file->st_mode) && major(file->st_rdev) == MEMORY_DEVICES);
}

/* Borrows a descriptor. Returns false if the process has no such descriptor. */
bool borrow(Thread *t, int fd, Borrowed *borrowed) {
    if (t->state == DEAD) return false;
    borrowed->owner = borrowing_is_fast() ? 0 : t->tid;
    borrowed->number = fd;
    borrowed->fd = borrowed->owner ? reopen(t, fd, O_PATH) : take_with_pidfd(t->process, fd);
    if (borrowed->fd < 0 && borrowed->owner && errno == EACCES)
        fatal("a process has changed its user, which root can follow only with CAP_SYS_PTRACE; run chaos-sim as that "
              "user, or give Docker --cap-add SYS_PTRACE");
    if (borrowed->fd < 0 && borrowed->owner && errno != ENOENT && errno != ESRCH)
        fatal("cannot look at descriptor %d of process %d: %s", fd, t->process->pid, strerror(errno));
    if (borrowed->fd < 0) return false;
    if (fstat(borrowed->fd, &borrowed->stat)) borrowed->stat = (struct stat){.st_mode = S_IFREG};
    if (!borrowed->owner || descriptor_is_on_disk(borrowed)) return true;
    close(borrowed->fd);
    borrowed->fd = -1;
    if (opens_alike(&borrowed->stat))
        borrowed->fd = reopen(t, fd, (descriptor_flags(borrowed) & (O_ACCMODE | O_PATH)) | O_NONBLOCK);
    if (borrowed->fd >= 0) return true;
    borrowed->owner = 0;
    return (borrowed->fd = mailbox_fetch(t, fd)) >= 0;
}

/* The first two lines of a descriptor's file in /proc/PID/fdinfo. */
typedef struct {
    long long offset;
    unsigned flags;
} Status;

static Status status_of(const Borrowed *file) {
    Status status = {0};
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/fdinfo/%d", file->owner, file->number);
    int info = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(info, text, sizeof text - 1);
    text[MAX(size, 0)] = 0;
    sscanf(text, "pos: %lld flags: %o", &status.offset, &status.flags);
    close(info);
    return status;
}

/* The descriptor's flags, as F_GETFL gives them. */
int descriptor_flags(const Borrowed *file) {
    return file->owner ? (int)status_of(file).flags & ~O_CLOEXEC : fcntl(file->fd, F_GETFL);
}

int64_t descriptor_offset(const Borrowed *file) {
    return file->owner ? status_of(file).offset : lseek(file->fd, 0, SEEK_CUR);
}
