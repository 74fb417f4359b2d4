/* Keeps the clock from jumping past data that TCP is still to deliver.
 *
 * Loopback delivers at once, until a reader falls behind. Then the kernel may drop a segment or keep
 * its window shut, and only a real timer repairs that. So after heavy traffic we check, before a jump, for
 * a connection that has data at one end and none to read at the other, and wait for it in real time.
 */
#include "net/net.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

/* In bytes, against buffers of 400 kB. A segment takes up more of a buffer than its data. */
enum { HEAVY = 100000, BEHIND = 50000, SEGMENT_OVERHEAD = 500 };
#define LONGEST_WAIT (10 * SECOND)

static size_t sent;     /* since the last check */
static bool backlogged; /* at the last check */
static bool has_read;   /* since the last check */

void backlog_note_reading(void) { has_read = true; }

void backlog_note_sending(const Borrowed *socket, size_t size) {
    int queued = 0;
    if (socket_option(socket, SO_PROTOCOL) != IPPROTO_TCP || ioctl(socket->fd, SIOCOUTQ, &queued)) return;
    sent += size + SEGMENT_OVERHEAD;
    /* How much a full buffer takes depends on when acknowledgements came, so the run may not repeat. */
    counts.interventions += queued > BEHIND || size > 2 * HEAVY;
}

/* One end of a connection between two of the run's sockets. */
typedef struct {
    unsigned port, peer, unsent, unread;
} End;

static bool is_stalled(void) {
    ARRAY(End) ends = {0};
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        Bytes table = read_file("/proc/net/tcp%s", ipv6 ? "6" : "");
        for (char *rest = table.data, *line, host[33]; (line = strsep(&rest, "\n"));) {
            End end;
            if (sscanf(line, " %*d: %32[0-9A-F]:%x %*[0-9A-F]:%x %*x %x:%x", host, &end.port, &end.peer, &end.unsent,
                       &end.unread) == 5 &&
                address_is_own((uint32_t)strtoul(host + strlen(host) - 8, NULL, 16)))
                APPEND(ends, end);
        }
        free(table.data);
    }
    bool stalled = backlogged = false;
    for (size_t i = 0; i < ends.count; i++) {
        const End *end = &ends.items[i];
        backlogged |= end->unsent > BEHIND / 10 || end->unread > BEHIND / 10;
        for (size_t j = 0; end->unsent && j < ends.count; j++)
            stalled |= ends.items[j].port == end->peer && ends.items[j].peer == end->port && !ends.items[j].unread;
    }
    free(ends.items);
    backlogged |= stalled;
    return stalled;
}

/* Returns whether waiting has woken a thread. */
bool backlog_settle(void) {
    if (sent < HEAVY && !(backlogged && (has_read || sent))) return false;
    sent = has_read = 0;
    for (Time end = real_clock(CLOCK_MONOTONIC) + LONGEST_WAIT; is_stalled() && real_clock(CLOCK_MONOTONIC) < end;) {
        if (!descriptors_collect(5 * MILLISECOND)) continue;
        counts.interventions++;
        return has_read = true;
    }
    return descriptors_collect(0);
}
