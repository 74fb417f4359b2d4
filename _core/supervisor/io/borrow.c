/* Gives the supervisor a handle on one of a process's descriptors.
 *
 * pidfd_getfd does that in one call, but Linux before 5.6 lacks it and Docker refuses it. There, files and
 * pipes are opened again through /proc. Sockets, epolls and terminals cannot be, so the thread is made to
 * send them to us, which costs a second stop.
 */
#include "io/io.h"

#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

enum { MEMORY_DEVICES = 1 }; /* the major number of /dev/null, /dev/zero and /dev/urandom */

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

/* The socket that threads send descriptors to. The kernel gives it an abstract name. */
static int mailbox = -1;
static struct sockaddr_un mailbox_name = {.sun_family = AF_UNIX};
static socklen_t mailbox_name_size = sizeof mailbox_name;

static void open_mailbox(void) {
    mailbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (mailbox < 0 || setsockopt(mailbox, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
        bind(mailbox, (struct sockaddr *)&mailbox_name, sizeof(sa_family_t)) ||
        getsockname(mailbox, (struct sockaddr *)&mailbox_name, &mailbox_name_size))
        fatal("cannot make a socket: %s", strerror(errno));
}

/* Has the thread send the descriptor to the mailbox. Returns 0 or an error. */
static long have_sent(Thread *t, int fd) {
    typedef struct {
        struct msghdr header;
        struct sockaddr_un to;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    } Message;
    Address place = scratch(t, BORROWING_SLOT, NULL, 0);
    Message message = {.header = {.msg_name = (void *)(place + offsetof(Message, to)),
                                  .msg_namelen = mailbox_name_size,
                                  .msg_control = (void *)(place + offsetof(Message, control)),
                                  .msg_controllen = sizeof message.control},
                       .to = mailbox_name};
    struct cmsghdr rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(message.control, &rights, sizeof rights);
    memcpy(message.control + CMSG_LEN(0), &fd, sizeof fd);
    poke(t->process, place, &message, sizeof message);
    Args args = {{AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, place, t->call.args[0], CALL_MARK}};
    return call_detour(t, t->process->page + SENDER_AT, SYS_socket, args);
}

/* Sending takes one more descriptor, so a process that has used all of its own is allowed more meanwhile. */
static long have_sent_beyond_limit(Thread *t, int fd) {
    struct rlimit limit;
    pid_t pid = t->process->pid;
    if (prlimit(pid, RLIMIT_NOFILE, NULL, &limit)) return -errno;
    prlimit(pid, RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}, NULL);
    long error = have_sent(t, fd);
    prlimit(pid, RLIMIT_NOFILE, &limit, NULL);
    return error;
}

/* Empties the mailbox, and returns the descriptor that came from this process. Anyone can send to it. */
static int receive_from(pid_t pid) {
    for (;;) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_LEN(sizeof(int))];
        struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
        if (recvmsg(mailbox, &message, MSG_CMSG_CLOEXEC) < 0) return -1;
        struct ucred sender;
        int fd = -1;
        memcpy(&sender, control + CMSG_LEN(0), sizeof sender);
        if (message.msg_controllen == sizeof control) memcpy(&fd, control + sizeof control - sizeof fd, sizeof fd);
        if (sender.pid == pid) return fd;
        if (fd >= 0) close(fd);
    }
}

static int take_by_message(Thread *t, int fd) {
    if (mailbox < 0) open_mailbox();
    long error = have_sent(t, fd);
    if (error == -EMFILE) error = have_sent_beyond_limit(t, fd);
    int copy = receive_from(t->process->pid);
    if (copy < 0 && error != -ESRCH)
        fatal("process %d cannot send us its descriptor %d: %s", t->process->pid, fd,
              error == -ECONNREFUSED ? "it has a network namespace of its own" : strerror(error ? -error : EMFILE));
    return copy;
}

/* Opens the descriptor's link in /proc. */
static int reopen(Thread *t, int fd, int flags) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", t->tid, fd);
    return open(path, flags | O_CLOEXEC);
}

/* Returns a descriptor of ours that shares the process's offset and flags, or -1 if it has no such one. */
int borrow_duplicate(Thread *t, int fd) {
    if (t->state == DEAD) return -1;
    if (borrowing_is_fast()) return take_with_pidfd(t->process, fd);
    int exists = reopen(t, fd, O_PATH); /* or the sender's own socket might get that number */
    return exists < 0 || close(exists) ? -1 : take_by_message(t, fd);
}

/* Whether a new opening is ready exactly when the process's is. A named FIFO's would miss an earlier hang-up. */
static bool opens_alike(const struct stat *file) {
    static struct stat any_pipe;
    int ends[2];
    if (!any_pipe.st_ino && !pipe(ends)) fstat(ends[0], &any_pipe), close(ends[0]), close(ends[1]);
    return file->st_dev == any_pipe.st_dev || (S_ISCHR(file->st_mode) && major(file->st_rdev) == MEMORY_DEVICES);
}

/* Returns false if the process has no such descriptor. */
bool borrow(Thread *t, int fd, Borrowed *borrowed) {
    if (t->state == DEAD) return false;
    borrowed->owner = borrowing_is_fast() ? 0 : t->tid;
    borrowed->number = fd;
    borrowed->fd = borrowed->owner ? reopen(t, fd, O_PATH) : take_with_pidfd(t->process, fd);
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
    return (borrowed->fd = take_by_message(t, fd)) >= 0;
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

/* As F_GETFL gives them. */
int descriptor_flags(const Borrowed *file) {
    return file->owner ? (int)status_of(file).flags & ~O_CLOEXEC : fcntl(file->fd, F_GETFL);
}

int64_t descriptor_offset(const Borrowed *file) {
    return file->owner ? status_of(file).offset : lseek(file->fd, 0, SEEK_CUR);
}
