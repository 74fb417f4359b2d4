/* The calls by which a tree can interact with others, apart from files and commands. They spoil its tape. */
#include "dispatch/dispatch.h"

#include <netinet/in.h>

/* Whether another tree could be at this address. The path of a Unix socket is left to fs/tape.c, which sees its lookup.
 * For a Unix socket, `sin_port` lies where the path begins. */
static bool leads_out(Thread *t, Address at) {
    struct sockaddr_in address = {0};
    if (!at || !peek(t->process, at, &address, offsetof(struct sockaddr_in, sin_addr))) return false;
    if (address.sin_family == AF_UNIX) return !*(char *)&address.sin_port; /* an abstract name */
    bool is_any_port = t->call.number == SYS_bind && !address.sin_port;
    return (address.sin_family == AF_INET || address.sin_family == AF_INET6) && !is_any_port;
}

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

static bool signals_another_tree(Thread *t, pid_t pid) {
    const Process *p = process_find(abs(pid));
    return pid && (!p || p->tree != t->process->tree);
}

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
    if (handler == on_copy) note_transfer(t, (int)args[t->call.number == SYS_splice ? 2 : 1]);
    if (spoils(t, handler)) tape_spoil(t->process->tree->id);
}
