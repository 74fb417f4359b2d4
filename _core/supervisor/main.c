/* Starts the supervisor, and serves its client until that has gone.
 *
 * The client, in Python, passes the number of a socket as the only argument.
 */
#include "run/run.h"

/* Sends a fatal error to the client, which raises it in place of the reply that it waits for, and exits. */
static void report_and_shut_down(const char *text) {
    Bytes message = {0};
    put_number(&message, -1);
    put_text(&message, text);
    wire_send(&message);
    shut_down(1);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("This program is part of chaos-sim, which starts it by itself.\n", stderr);
        return 2;
    }
    /* Closed standard streams would be handed out again as ordinary descriptors. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return 1;
    client_connect(atoi(argv[1]));
    fatal_handler = report_and_shut_down;
    watchdog_start();
    while (client_await_request()) request_serve();
    shut_down(0);
}
