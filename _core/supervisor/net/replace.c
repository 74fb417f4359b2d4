/* Puts a new socket under a number that the program already has. That is how a simulated socket becomes a real one,
 * when it turns out to lead out of the run, and how one whose connection has failed is made ready for another. */
#include "net/network.h"

#include <dirent.h>
#include <sys/epoll.h>

typedef struct {
    int epoll;
    struct epoll_event event;
} Interest;
typedef ARRAY(Interest) Interests;

/* The epolls that watch this descriptor. Some event loops watch a socket before they connect it, and an epoll would
 * not follow its number to the new socket. */
static Interests interests_in(Thread *t, int fd) {
    Interests interests = {0};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd", t->tid);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!link_target(path, "/proc/%d/fd/%s", t->tid, entry->d_name) || strcmp(path, "anon_inode:[eventpoll]"))
            continue;
        Bytes info = read_file("/proc/%d/fdinfo/%s", t->tid, entry->d_name);
        for (char *line = info.data; (line = strstr(line, "\ntfd:")); line++) {
            int watched;
            unsigned events;
            unsigned long data;
            if (sscanf(line, "\ntfd: %d events: %x data: %lx", &watched, &events, &data) == 3 && watched == fd)
                APPEND(interests, (Interest){atoi(entry->d_name), {events, {.u64 = data}}});
        }
        free(info.data);
    }
    if (folder) closedir(folder);
    return interests;
}

/* Replaces the descriptor by a new socket. Returns 0, with that borrowed in `file`; or an error, with nothing
 * changed. */
int descriptor_replace(Thread *t, Borrowed *file, int family, int type) {
    int fd = file->number;
    Borrowed replacement;
    long made = call_perform_as(t, SYS_socket, (Args){{family, type | (descriptor_blocks(file) ? 0 : SOCK_NONBLOCK)}});
    if (made < 0) return (int)made;
    Interests interests = interests_in(t, fd);
    bool closes_on_exec = call_perform_as(t, SYS_fcntl, (Args){{fd, F_GETFD}}) & FD_CLOEXEC;
    call_perform_as(t, SYS_dup3, (Args){{made, fd, closes_on_exec ? O_CLOEXEC : 0}});
    call_perform_as(t, SYS_close, (Args){{made}});
    for (size_t i = 0; i < interests.count; i++) {
        Address event = scratch(t, 0, &interests.items[i].event, sizeof(struct epoll_event));
        call_perform_as(t, SYS_epoll_ctl, (Args){{interests.items[i].epoll, EPOLL_CTL_ADD, fd, event}});
    }
    free(interests.items);
    if (!borrow(t, fd, &replacement)) return -ESRCH;
    close(file->fd);
    *file = replacement;
    return 0;
}

/* Replaces a simulated socket by a real one, which has the same options and is not bound. Returns 0 or an error. */
int socket_go_outside(Thread *t, Socket *socket, Borrowed *file) {
    int error = descriptor_replace(t, file, socket->family, socket->type);
    if (!error) options_apply(socket, file, true);
    return error;
}
