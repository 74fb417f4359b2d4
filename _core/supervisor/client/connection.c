/* Waits for the client's requests, and notices when it has gone. */
#include "client/client.h"

enum { MILLISECONDS_BETWEEN_CHECKS = 100 };

/* A forked copy of the client may keep its socket open, so we also check whether the client's process has ended.
 * `client_stat` is its /proc/PID/stat, kept open: that works on any kernel, and from inside any namespace that we enter
 * later. */
static int connection, client_stat;

void client_connect(int fd) {
    char path[32];
    fcntl(connection = fd, F_SETFD, FD_CLOEXEC);
    wire_open(fd);
    Bytes own = read_file("/proc/self/status"); /* not getppid, whose namespace may differ from /proc's */
    const char *parent = strstr(own.data, "\nPPid:");
    snprintf(path, sizeof path, "/proc/%d/stat", parent ? atoi(parent + strlen("\nPPid:")) : 0);
    client_stat = open(path, O_RDONLY | O_CLOEXEC);
    free(own.data);
}

static bool process_has_ended(void) {
    char line[128] = "";
    if (pread(client_stat, line, sizeof line - 1, 0) < 0) return errno == ESRCH;
    const char *name_end = strrchr(line, ')');
    return name_end && starts_with(name_end, ") Z");
}

bool client_is_gone(void) { return poll(&(struct pollfd){connection, POLLRDHUP, 0}, 1, 0) > 0 || process_has_ended(); }

/* Waits for a request. Returns false if the client has gone. */
bool client_await_request(void) {
    while (poll(&(struct pollfd){connection, POLLIN, 0}, 1, MILLISECONDS_BETWEEN_CHECKS) <= 0)
        if (process_has_ended()) return false;
    return wire_receive();
}
