/* Gets a descriptor without pidfd_getfd: the thread runs code of ours (`sender_start` in arch/arch.h), which sends it
 * to us with SCM_RIGHTS. */
#include "io/io.h"

#include <sys/resource.h>
#include <sys/un.h>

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

/* Makes the thread send the descriptor to the mailbox. Returns 0 or an error. */
static long make_thread_send(Thread *t, int fd) {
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

/* Sending takes one more descriptor, so this raises the limit meanwhile for a process that has used all of its own. */
static long make_thread_send_beyond_limit(Thread *t, int fd) {
    struct rlimit limit;
    pid_t pid = t->process->pid;
    if (prlimit(pid, RLIMIT_NOFILE, NULL, &limit)) return -errno;
    prlimit(pid, RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}, NULL);
    long error = make_thread_send(t, fd);
    prlimit(pid, RLIMIT_NOFILE, &limit, NULL);
    return error;
}

/* Reads the mailbox up to the descriptor that came from this process, and returns it. Others are dropped, since
 * anyone can send to it. */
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

/* Returns our duplicate of a descriptor that the process has, or -1 if the thread has died. */
int mailbox_fetch(Thread *t, int fd) {
    if (mailbox < 0) open_mailbox();
    long error = make_thread_send(t, fd);
    if (error == -EMFILE) error = make_thread_send_beyond_limit(t, fd);
    int copy = receive_from(t->process->pid);
    if (copy < 0 && error != -ESRCH)
        fatal("process %d cannot send us its descriptor %d: %s", t->process->pid, fd,
              error == -ECONNREFUSED ? "it has a network namespace of its own" : strerror(error ? -error : EMFILE));
    return copy;
}
