/* Detects the system calls by which a process tree can interact with other trees, apart from files and intercepted
 * commands: sockets, shared pipes, signals, locks and the like. A replay could not reproduce these, so they "spoil" the
 * tree's tape, which means that it is discarded. fs/tape.c explains tapes. */
#include "dispatch/dispatch.h"

#include <netinet/in.h>

/* Whether the socket address at `at` could connect this tree with another. That holds for an IP address, except in a
 * bind to port 0, and for an abstract Unix address. A Unix socket with a path is left to fs/tape.c, which sees the
 * lookup of that path. */
static bool leads_out(Thread *t, Address at) {
    struct sockaddr_in address = {0};
    if (!at || !peek(t->process, at, &address, offsetof(struct sockaddr_in, sin_addr))) return false;
    /* `sin_port` overlays the start of `sun_path`, whose first byte is zero in an abstract address. */
    if (address.sin_family == AF_UNIX) return !*(char *)&address.sin_port; /* an abstract address */
    bool is_any_port = t->call.number == SYS_bind && !address.sin_port;
    return (address.sin_family == AF_INET || address.sin_family == AF_INET6) && !is_any_port;
}

/* The pointer to the destination address in the `msghdr` at `message`, or 0. */
static Address name_of_message(Thread *t, Address message) {
    Address name = 0;
    peek(t->process, message + offsetof(struct msghdr, msg_name), &name, sizeof name);
    return name;
}

/* Notes the use of a pipe or socket. Two trees that share one, as srun's steps do, spoil both their tapes. */
static void note_transfer(Thread *t, int fd) {
    static struct User {
        ino_t inode;
        int64_t tree;
        struct User *next;
    } *users[4096];
    char link[64];
    struct stat status;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", t->tid, fd);
    if (stat(link, &status) || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) return;
    int64_t tree = t->process->tree->id;
    struct User **place = &users[status.st_ino % COUNT(users)];
    while (*place && (*place)->inode != status.st_ino) place = &(*place)->next;
    if (!*place) *(*place = allocate(sizeof **place)) = (struct User){status.st_ino, tree, NULL};
    if ((*place)->tree != tree) tape_spoil(tree), tape_spoil((*place)->tree);
}

/* `pid` is the argument of kill: 0 means the caller's own process group, and a negative number another group. */
static bool signals_another_tree(Thread *t, pid_t pid) {
    const Process *p = process_find(abs(pid));
    return pid && (!p || p->tree != t->process->tree);
}

/* Whether the call rules out a replay: it may reach another tree, or it does something that a tape cannot record. */
static bool spoils(Thread *t, Handler *handler) {
    const uint64_t *args = t->call.args;
    switch (t->call.number) {
    case SYS_bind:
    case SYS_connect:
        return leads_out(t, args[1]);
    case SYS_sendto:
        return leads_out(t, args[4]);
    case SYS_sendmsg:
    case SYS_sendmmsg:
        return leads_out(t, name_of_message(t, args[1]));
    case SYS_kill:
        return signals_another_tree(t, (pid_t)args[0]);
    case SYS_listen:
    case SYS_inotify_add_watch:
    case SYS_setxattr:
    case SYS_lsetxattr:
    case SYS_fsetxattr:
        return true;
    default:
        return handler == on_flock || handler == on_lock || handler == on_ipc_wait || handler == on_set_user;
    }
}

/* Spoils the tree's tape if this call requires it. It runs before the call's handler. */
void spoilers_check(Thread *t, Handler *handler) {
    if (!tape_count_call(t) || t->call.waited) return;
    const uint64_t *args = t->call.args;
    if (handler == on_read || handler == on_write || handler == on_copy) note_transfer(t, (int)args[0]);
    /* A copy has a second descriptor, which is the third argument of splice, and the second of the other calls. */
    if (handler == on_copy) note_transfer(t, (int)args[t->call.number == SYS_splice ? 2 : 1]);
    if (spoils(t, handler)) tape_spoil(t->process->tree->id);
}
