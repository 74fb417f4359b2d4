/* Waits for the client's requests, and notices when it has gone. */
#include "client/client.h"

#define NR_pidfd_open 434

/* The client's socket, and its process: a forked copy of the client may keep the socket open. */
static struct pollfd client[2];

void client_connect(int fd) {
    fcntl(client[0].fd = fd, F_SETFD, FD_CLOEXEC);
    wire_open(fd);
    client[1] = (struct pollfd){.fd = (int)syscall(NR_pidfd_open, getppid(), 0), .events = POLLIN};
}

bool client_is_gone(void) {
    client[0].events = POLLRDHUP;
    return poll(client, COUNT(client), 0) > 0;
}

bool client_await_request(void) {
    client[0].events = POLLIN;
    while (poll(client, COUNT(client), -1) < 0)
        if (errno != EINTR) return false;
    return !client[1].revents && wire_receive();
}
