/* Gives the supervisor a handle on one of a process's descriptors. */
#include "io/io.h"

/* Returns a descriptor of ours that shares the process's offset and flags, or -1 if it has no such one. */
int borrow_duplicate(Thread *t, int fd) {
    if (t->state == DEAD) return -1;
    int copy = (int)syscall(NR_pidfd_getfd, t->process->pidfd, fd, 0);
    if (copy < 0 && errno != EBADF && errno != ESRCH)
        fatal("cannot look at descriptor %d of process %d: %s", fd, t->process->pid, strerror(errno));
    return copy;
}

/* Returns false if the process has no such descriptor. */
bool borrow(Thread *t, int fd, Borrowed *borrowed) {
    if ((borrowed->fd = borrow_duplicate(t, fd)) < 0) return false;
    if (fstat(borrowed->fd, &borrowed->stat)) borrowed->stat = (struct stat){.st_mode = S_IFREG};
    return true;
}

/* As F_GETFL gives them. */
int descriptor_flags(const Borrowed *file) { return fcntl(file->fd, F_GETFL); }

int64_t descriptor_offset(const Borrowed *file) { return lseek(file->fd, 0, SEEK_CUR); }
