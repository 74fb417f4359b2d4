/* Opening a FIFO, which waits for the other end.
 *
 * In the kernel the two ends meet because a waiting reader already counts as a reader. A parked thread
 * does not, so we hold the FIFO open in its place.
 */
#include "fs/layer.h"

static void close_reader(void *reader) { close((int)(intptr_t)reader); }

/* Whether a writer has come: there is data, or it has hung up already, or a peek finds EAGAIN and not the end of the
 * file. tee peeks without taking anything. */
static bool writer_has_come(int reader) {
    int sink[2];
    if (poll(&(struct pollfd){reader, POLLIN, 0}, 1, 0) > 0) return true;
    if (pipe2(sink, O_CLOEXEC)) return false;
    ssize_t found;
    while ((found = tee(reader, sink[1], 1, SPLICE_F_NONBLOCK)) < 0 && errno == EINTR) {
    }
    close(sink[0]);
    close(sink[1]);
    return found != 0;
}

/* Opens a FIFO. `path` is the FIFO as we reach it, and `args` are those to perform the open with. */
HandlerResult fifo_open(Thread *t, const char *path, int flags, Args args) {
    bool reads = (flags & O_ACCMODE) == O_RDONLY;
    t->call.disk_only = false;
    int reader = reads && !t->call.state ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (reader >= 0) t->call.state = (void *)(intptr_t)reader, t->call.release = close_reader;
    if (t->call.state && !writer_has_come((int)(intptr_t)t->call.state))
        return park(t, (Wait){.what = "a writer to open a FIFO", .retry = true});
    /* For a writer this finds out whether there is a reader. For a reader it stands in for a writer
     * that may have gone again. */
    int writer = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (writer < 0 && errno == ENXIO) return park(t, (Wait){.what = "a reader to open a FIFO", .retry = true});
    long result = call_try_as(t, t->call.number, args);
    if (writer >= 0) close(writer);
    return would_block(result) ? park(t, (Wait){.what = "the other end of a FIFO", .retry = true})
                               : call_return(t, result);
}
