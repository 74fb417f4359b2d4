/* Reads and writes of pipes, terminals, devices and events: whatever is neither on disk nor a socket. */
#include "io/io.h"

#include <sys/sysmacros.h>

/* Whether it is /dev/random or /dev/urandom. */
bool stream_is_random(const Borrowed *file) {
    return S_ISCHR(file->stat.st_mode) && (file->stat.st_rdev == makedev(1, 8) || file->stat.st_rdev == makedev(1, 9));
}

static long read_random(Thread *t) {
    long done = 0;
    size_t count;
    const struct iovec *buffers = transfer_buffers(t, &count);
    for (size_t i = 0; i < count; done += (long)buffers[i++].iov_len)
        if (!random_fill(t->process, (Address)buffers[i].iov_base, buffers[i].iov_len)) return -EFAULT;
    return done;
}

/* Whether a read returns at once, with nothing or an error, though the descriptor is not ready. */
static bool read_cannot_block(Thread *t, const Borrowed *file) {
    long number = t->call.number;
    int mode = descriptor_flags(file);
    if (mode & O_NONBLOCK || (mode & O_ACCMODE) == O_WRONLY) return true;
    return number == SYS_recvfrom || number == SYS_recvmsg || number == SYS_recvmmsg || !transfer_size(t);
}

HandlerResult stream_read(Thread *t, const Borrowed *file) {
    HandlerResult handled;
    if (stream_is_random(file)) return transfer_finish(t, file, read_random(t));
    if (eventfds_read(t, file, &handled)) return handled;
    if (descriptor_poll(file, POLLIN)) return transfer_pass(file);
    if (!read_cannot_block(t, file)) return transfer_wait(t, file, POLLIN, NULL);
    spin_note_idle_poll(t);
    return transfer_pass(file);
}

/* A terminal refuses to write while a ptrace interrupt is pending, so `call_try_as` would not work. It is written to
 * without blocking, by setting O_NONBLOCK on it for the length of the call. */
static HandlerResult write_to_terminal(Thread *t, const Borrowed *file) {
    descriptors_unsettle();
    int mode = fcntl(file->fd, F_GETFL);
    if (mode & O_NONBLOCK) return transfer_pass(file);
    size_t size = transfer_size(t);
    Args args = call_args(t);
    transfer_narrow(t, &args, t->call.done, size - t->call.done);
    fcntl(file->fd, F_SETFL, mode | O_NONBLOCK);
    long result = call_perform_as(t, t->call.number, args);
    fcntl(file->fd, F_SETFL, mode);
    if (result > 0) t->call.done += result;
    if (result != -EAGAIN && (result <= 0 || t->call.done == size)) return transfer_finish(t, file, result);
    return transfer_wait(t, file, POLLOUT, NULL);
}

HandlerResult stream_write(Thread *t, const Borrowed *file) {
    /* A slow reader outside holds up the whole run, in real time, and the clock with it. */
    if (descriptor_is_outside(file)) return transfer_pass(file);
    if (S_ISCHR(file->stat.st_mode)) return isatty(file->fd) ? write_to_terminal(t, file) : transfer_pass(file);
    /* Speed: a small write to a pipe with room needs no second stop. */
    if (!t->call.done && transfer_size(t) <= PIPE_BUF && descriptor_poll(file, POLLOUT)) return transfer_pass(file);
    return descriptor_blocks(file) ? transfer_all(t, file, call_args(t), POLLOUT) : transfer_pass(file);
}
