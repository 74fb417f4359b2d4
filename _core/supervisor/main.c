/* Starts the supervisor, serves its client, and sees to it that nothing outlives either.
 *
 * The client, chaos/_workflow/supervisor.py, passes the number of a socket as the only argument.
 */
#include "supervisor.h"

#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>

World world = {.processes = TAILQ_HEAD_INITIALIZER(world.processes)};

/* The client's socket, and its process: a forked copy of the client may keep the socket open. */
static struct pollfd client[2];

/* Ends the run with a message, which the client raises in place of the reply that it waits for. */
void fatal(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    Bytes message = {0};
    put_number(&message, -1);
    put_text(&message, text);
    wire_send(&message);
    shut_down(1);
}

/* Should the supervisor itself be killed, PTRACE_O_EXITKILL does the killing. */
void shut_down(int code) {
    Process *p;
    TAILQ_FOREACH(p, &world.processes, link) kill(p->pid, SIGKILL);
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, __WALL);
        if (pid < 0 && errno != EINTR) break;
        if (pid > 0 && WIFSTOPPED(status)) kill(pid, SIGKILL); /* born just now */
    }
    isolate_clean_up();
    _exit(code);
}

bool client_is_gone(void) {
    client[0].events = POLLRDHUP;
    return poll(client, COUNT(client), 0) > 0;
}

static bool await_request(void) {
    client[0].events = POLLIN;
    while (poll(client, COUNT(client), -1) < 0)
        if (errno != EINTR) return false;
    return !client[1].revents && wire_receive();
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("This program is part of chaos-sim, which starts it by itself.\n", stderr);
        return 2;
    }
    client[0].fd = atoi(argv[1]);
    fcntl(client[0].fd, F_SETFD, FD_CLOEXEC);
    wire_open(client[0].fd);
    /* Closed standard streams would be handed out again as ordinary descriptors. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return 1;
    client[1] = (struct pollfd){.fd = (int)syscall(NR_pidfd_open, getppid(), 0), .events = POLLIN};
    int copy = (int)syscall(NR_pidfd_getfd, syscall(NR_pidfd_open, getpid(), 0), 0, 0);
    if (client[1].fd < 0 || copy < 0)
        fatal("pidfd_getfd is refused (%s): it needs Linux 5.6, and in Docker --cap-add SYS_PTRACE", strerror(errno));
    close(copy);
    world.outer_pid = getpid();
    watchdog_start();
    while (await_request()) request_serve();
    shut_down(0);
}
