/* The descriptor of a simulated socket. It lets the kernel do what it is good at: dup, fork, poll and epoll.
 *
 * The program holds the near end of a pair of Unix sockets, and we hold the far end. No data goes through it.
 *
 *   readable       the near end has a byte from us
 *   not writable   its buffer is plugged, with bytes that we wrote to it while we had it borrowed
 *   end of input   we have shut the far end down
 *   hung up        we have closed the far end. We keep one unread byte there, since closing with unread data also
 *                  raises POLLERR. For a clean hang-up, we read that byte first
 *
 * The far end tells us when the program has closed its last descriptor.
 */
#include "net/network.h"

#include <sys/epoll.h>
#include <sys/un.h>

/* Writing PLUG bytes makes the near end unwritable: the kernel doubles SEND_BUFFER, and polls a socket as writable only
 * while under a quarter of that is in use. */
enum { PLUG = 4096, SEND_BUFFER = 8192 };

static LIST(Socket) by_inode[4096];
#define BUCKET(inode) by_inode[(inode) % COUNT(by_inode)]

/* `hub` is the listener through which pairs are made. `closes` is an epoll of the far ends, of which `attached` are
 * open. */
static int hub = -1, closes = -1, attached;
static struct sockaddr_un hub_name = {.sun_family = AF_UNIX};
static void (*when_closed)(Socket *socket);
static char bytes[2 * PLUG];

void readiness_start(void (*on_close)(Socket *socket)) { when_closed = on_close; }

/* Opens the listener through which pairs are made. It is unlinked, and reached only by our descriptor in /proc, so
 * nothing else can connect to it. */
static void open_hub(void) {
    int folder = open(store_folder(), O_PATH | O_CLOEXEC);
    snprintf(hub_name.sun_path, sizeof hub_name.sun_path, "/proc/self/fd/%d/network", folder);
    hub = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    closes = epoll_create1(EPOLL_CLOEXEC);
    if (bind(hub, (struct sockaddr *)&hub_name, sizeof hub_name) || listen(hub, 1))
        fatal("cannot make a socket in %s: %s", store_folder(), strerror(errno));
    int handle = open(hub_name.sun_path, O_PATH | O_CLOEXEC);
    unlink(hub_name.sun_path);
    close(folder);
    snprintf(hub_name.sun_path, sizeof hub_name.sun_path, "/proc/self/fd/%d", handle);
}

static bool put(int fd, size_t size) { return send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0; }

static ssize_t take(int fd, size_t size) { return recv(fd, bytes, size, MSG_DONTWAIT); }

/* Connects `near`, a new Unix stream socket of the program's, to a far end of ours. */
void readiness_attach(Socket *socket, const Borrowed *near) {
    if (hub < 0) open_hub();
    if (connect(near->fd, (struct sockaddr *)&hub_name, sizeof hub_name) ||
        (socket->far = accept4(hub, NULL, NULL, SOCK_CLOEXEC)) < 0 ||
        epoll_ctl(closes, EPOLL_CTL_ADD, socket->far, &(struct epoll_event){.data.ptr = socket}))
        fatal("cannot make a descriptor for a socket: %s", strerror(errno));
    setsockopt(near->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
    put(near->fd, 1);
    attached++;
    socket->inode = near->stat.st_ino;
    socket->is_readable = socket->is_plugged = socket->shows_end = false;
    LIST_PREPEND(BUCKET(socket->inode), socket, bucket);
}

/* Closes the far end. A child that we have just forked may still hold it, so closing alone would not remove it from
 * epoll. */
static void close_far(Socket *socket) {
    if (socket->far < 0) return;
    epoll_ctl(closes, EPOLL_CTL_DEL, socket->far, NULL);
    close(socket->far);
    socket->far = -1;
    attached--;
}

void readiness_forget(Socket *socket) {
    close_far(socket);
    if (socket->inode) LIST_REMOVE(BUCKET(socket->inode), socket, bucket);
    socket->inode = 0;
}

/* The simulated socket behind a descriptor, or NULL if it is anything else. */
Socket *socket_of(const Borrowed *file) {
    Socket *socket;
    if (!S_ISSOCK(file->stat.st_mode)) return NULL;
    LIST_EACH(socket, BUCKET(file->stat.st_ino), bucket)
        if (socket->inode == file->stat.st_ino) break;
    return socket;
}

bool socket_is_simulated(const Borrowed *file) { return socket_of(file); }

/* Signals new input. An edge-triggered epoll must hear of it although the socket was readable before. */
void readiness_announce(Socket *socket) {
    if (socket->far >= 0 && !socket->shows_end) socket->is_readable |= put(socket->far, 1);
}

/* Makes the descriptor show this state. Only the program's own calls can use up input or room, so only those need
 * `near`. */
void readiness_show(Socket *socket, Readiness state, const Borrowed *near) {
    if (socket->far < 0) return;
    if (state.is_hung_up) {
        if (!state.has_error) take(socket->far, sizeof bytes);
        return close_far(socket);
    }
    if (state.has_input && !socket->is_readable) readiness_announce(socket);
    if (!state.has_input && socket->is_readable && near) socket->is_readable = take(near->fd, sizeof bytes) < 0;
    if (state.is_at_end && !socket->shows_end) socket->shows_end = !shutdown(socket->far, SHUT_WR);
    if (state.has_room && socket->is_plugged) socket->is_plugged = take(socket->far, 1 + PLUG) < 0;
    if (!state.has_room && !socket->is_plugged && near) socket->is_plugged = put(near->fd, PLUG) && put(near->fd, 1);
}

/* Deals with the sockets whose last descriptor has been closed, and says whether there were any. */
bool sockets_notice_closes(void) {
    struct epoll_event events[64];
    bool any = false;
    for (int count; attached && (count = epoll_wait(closes, events, COUNT(events), 0)) > 0; any = true) {
        for (int i = 0; i < count; i++) readiness_forget(events[i].data.ptr);
        for (int i = 0; i < count; i++) when_closed(events[i].data.ptr);
        flows_deliver();
    }
    return any;
}
