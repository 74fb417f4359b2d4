/* Reading, writing, accepting and copying, on whatever may block. Regular files go on to files.c. */
#include "supervisor.h"

#include <sys/sysmacros.h>
#include <sys/time.h>

/* The buffers of the current call. */
static struct {
    struct iovec items[IOV_MAX];
    size_t count;
} buffers;

static bool has_message(long number) { return number == SYS_sendmsg || number == SYS_recvmsg; }

static bool has_vector(long number) {
    return number == SYS_readv || number == SYS_writev || number == SYS_preadv || number == SYS_pwritev ||
           number == SYS_preadv2 || number == SYS_pwritev2;
}

static int flags_of(Thread *t) {
    long number = t->call.number;
    if (has_message(number)) return (int)t->call.args[2];
    bool fourth = number == SYS_sendto || number == SYS_recvfrom || number == SYS_sendmmsg || number == SYS_recvmmsg;
    return fourth ? (int)t->call.args[3] : 0;
}

/* Loads `buffers`, and returns their total size. Bad arguments give 0, and are left to the kernel. */
size_t transfer_size(Thread *t) {
    Address vector = t->call.args[1];
    size_t count = t->call.args[2], size = 0;
    struct msghdr message;
    buffers.count = 0;
    if (has_message(t->call.number)) {
        if (!peek(t->process, vector, &message, sizeof message)) return 0;
        vector = (Address)message.msg_iov, count = message.msg_iovlen;
    } else if (!has_vector(t->call.number)) {
        buffers.items[buffers.count++] = (struct iovec){(void *)vector, count};
        return count;
    }
    if (count > IOV_MAX || !peek(t->process, vector, buffers.items, count * sizeof(struct iovec))) return 0;
    for (buffers.count = 0; buffers.count < count; buffers.count++) size += buffers.items[buffers.count].iov_len;
    return size;
}

/* Changes the call's arguments so that it covers `size` of its bytes, starting at `from`. */
void transfer_narrow(Thread *t, Args *args, size_t from, size_t size) {
    if (transfer_size(t) == size && !from) return;
    size_t kept = 0;
    for (size_t i = 0; i < buffers.count; i++) {
        struct iovec buffer = buffers.items[i];
        size_t skipped = MIN(from, buffer.iov_len), taken = MIN(size, buffer.iov_len - skipped);
        from -= skipped, size -= taken;
        if (taken) buffers.items[kept++] = (struct iovec){(void *)((Address)buffer.iov_base + skipped), taken};
    }
    if (!has_message(t->call.number) && !has_vector(t->call.number)) {
        args->at[1] = (Address)buffers.items[0].iov_base;
        args->at[2] = kept ? buffers.items[0].iov_len : 0;
        return;
    }
    Address vector = scratch(t, 0, buffers.items, kept * sizeof(struct iovec));
    if (has_message(t->call.number)) { /* its address and control data have gone with the first part */
        struct msghdr rest = {.msg_iov = (struct iovec *)vector, .msg_iovlen = kept};
        args->at[1] = scratch(t, 1, &rest, sizeof rest);
    } else {
        args->at[1] = vector, args->at[2] = kept;
    }
}

static Verdict let_go(const Borrowed *file) {
    close(file->fd);
    return GO;
}

static Verdict finish(Thread *t, const Borrowed *file, long result) {
    close(file->fd);
    return call_return(t, t->call.done ? (long)t->call.done : result);
}

/* Parks until the descriptor is ready, or until a socket's own timeout. */
static Verdict wait_until_ready(Thread *t, const Borrowed *file, short events, const char *what) {
    struct timeval timeout = {0};
    if (S_ISSOCK(file->stat.st_mode) && !t->call.timed)
        getsockopt(file->fd, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
                   &(socklen_t){sizeof timeout});
    if (timerisset(&timeout))
        call_set_deadline(
            t, time_add(world.now, from_timespec((struct timespec){timeout.tv_sec, timeout.tv_usec * 1000})));
    if (call_expired(t)) return finish(t, file, -EAGAIN);
    Wait wait = {0};
    descriptor_watch(t, file, events, &wait);
    if (what) wait.what = what;
    return park(t, wait);
}

/* After a try that would block. A descriptor may look ready all the same: a datagram socket does,
 * whatever the state of its receiver. */
static Verdict wait_after_try(Thread *t, const Borrowed *file, short events) {
    if (!descriptor_poll(file, events)) return wait_until_ready(t, file, events, NULL);
    close(file->fd);
    return park(t, (Wait){.what = "the other end of a pipe or socket", .retry = true});
}

/* A blocking write, and a read with MSG_WAITALL, return only when all is done. That may take many
 * tries, between which the other end runs. */
static Verdict transfer_all(Thread *t, const Borrowed *file, Args args, short events) {
    size_t size = transfer_size(t);
    if (t->call.done) transfer_narrow(t, &args, t->call.done, size - t->call.done);
    long result = call_try_as(t, t->call.number, args);
    if (result > 0) t->call.done += result;
    bool in_parts = t->call.number != SYS_sendmmsg &&
                    (!S_ISSOCK(file->stat.st_mode) || socket_option(file, SO_TYPE) == SOCK_STREAM);
    if (!would_block(result) && (result <= 0 || t->call.done >= size || !in_parts)) return finish(t, file, result);
    if (result > 0 && descriptor_poll(file, events)) return transfer_all(t, file, call_args(t), events);
    return wait_after_try(t, file, events);
}

static bool is_random_device(const Borrowed *file) {
    return S_ISCHR(file->stat.st_mode) && (file->stat.st_rdev == makedev(1, 8) || file->stat.st_rdev == makedev(1, 9));
}

static long read_random(Thread *t) {
    long done = 0;
    transfer_size(t);
    for (size_t i = 0; i < buffers.count; done += (long)buffers.items[i++].iov_len)
        if (!random_fill(t->process, (Address)buffers.items[i].iov_base, buffers.items[i].iov_len)) return -EFAULT;
    return done;
}

static bool is_on_disk(const Borrowed *file) {
    mode_t mode = file->stat.st_mode;
    return (S_ISREG(mode) && !descriptor_is_event(file)) || S_ISDIR(mode) || S_ISBLK(mode);
}

/* The call will not block. Only a datagram comes with an address, which may need translating. */
static Verdict read_now(Thread *t, const Borrowed *file) {
    long number = t->call.number;
    if (!S_ISSOCK(file->stat.st_mode)) return let_go(file);
    socket_hurry(file);
    if (world.private_network || socket_option(file, SO_TYPE) == SOCK_STREAM) return let_go(file);
    if (number == SYS_recvfrom) return finish(t, file, socket_perform_naming(t, 4, false));
    return number == SYS_recvmsg ? finish(t, file, socket_perform_recvmsg(t)) : let_go(file);
}

/* Whether a read returns at once, with nothing or an error, though the descriptor is not ready. */
static bool read_cannot_block(Thread *t, const Borrowed *file) {
    long number = t->call.number;
    int mode = fcntl(file->fd, F_GETFL);
    bool is_socket = S_ISSOCK(file->stat.st_mode);
    if (mode & O_NONBLOCK || (mode & O_ACCMODE) == O_WRONLY) return true;
    if (is_socket && socket_option(file, SO_ACCEPTCONN) == 1) return true;
    if (number != SYS_recvfrom && number != SYS_recvmsg && number != SYS_recvmmsg) return !transfer_size(t);
    return !is_socket || flags_of(t) & (MSG_DONTWAIT | MSG_ERRQUEUE | MSG_OOB);
}

Verdict on_read(Thread *t) {
    Borrowed file;
    Verdict verdict;
    if (!borrow(t->process, (int)t->call.args[0], &file)) return GO;
    if (is_on_disk(&file)) return file_read(t, &file);
    if (is_random_device(&file)) return finish(t, &file, read_random(t));
    if (eventfds_read(t, &file, &verdict)) return verdict;
    int flags = flags_of(t);
    bool ready = descriptor_poll(&file, POLLIN), many = t->call.number == SYS_recvmmsg;
    if (ready && !many && !(flags & MSG_WAITALL)) return read_now(t, &file);
    if (read_cannot_block(t, &file)) {
        if (!ready) spin_note_idle_poll(t);
        return read_now(t, &file);
    }
    if (S_ISSOCK(file.stat.st_mode)) socket_hurry(&file);
    if (!ready) return wait_until_ready(t, &file, POLLIN, NULL);
    if (many || flags & MSG_PEEK) return finish(t, &file, call_try_as(t, t->call.number, call_args(t)));
    return socket_option(&file, SO_TYPE) == SOCK_STREAM ? transfer_all(t, &file, call_args(t), POLLIN)
                                                        : read_now(t, &file);
}

Verdict on_accept(Thread *t) {
    Borrowed file;
    if (!borrow(t->process, (int)t->call.args[0], &file)) return GO;
    if (socket_option(&file, SO_ACCEPTCONN) != 1) return let_go(&file);
    if (descriptor_poll(&file, POLLIN)) return finish(t, &file, socket_perform_naming(t, 1, false));
    if (descriptor_blocks(&file)) return wait_until_ready(t, &file, POLLIN, "a connection");
    spin_note_idle_poll(t);
    return let_go(&file);
}

/* A terminal refuses to write while an interrupt is pending, so it cannot be tried. It is written to
 * without blocking, by lending it O_NONBLOCK for the length of the call. */
static Verdict write_to_terminal(Thread *t, const Borrowed *file) {
    descriptors_unsettle();
    int mode = fcntl(file->fd, F_GETFL);
    if (mode & O_NONBLOCK) return let_go(file);
    size_t size = transfer_size(t);
    Args args = call_args(t);
    transfer_narrow(t, &args, t->call.done, size - t->call.done);
    fcntl(file->fd, F_SETFL, mode | O_NONBLOCK);
    long result = call_perform_as(t, t->call.number, args);
    fcntl(file->fd, F_SETFL, mode);
    if (result > 0) t->call.done += result;
    if (result != -EAGAIN && (result <= 0 || t->call.done == size)) return finish(t, file, result);
    return wait_until_ready(t, file, POLLOUT, NULL);
}

Verdict on_write(Thread *t) {
    Borrowed file;
    if (!borrow(t->process, (int)t->call.args[0], &file)) return GO;
    if (is_on_disk(&file)) return file_write(t, &file);
    Args args = call_args(t);
    int error = S_ISSOCK(file.stat.st_mode) ? socket_check_destination(t, &file, &args) : 0;
    if (error) return finish(t, &file, error);
    if (S_ISSOCK(file.stat.st_mode)) backlog_note_sending(&file, t->call.number == SYS_sendmmsg ? 0 : transfer_size(t));
    bool changed = memcmp(args.at, t->call.args, sizeof args.at);
    /* A slow reader outside holds up the whole run, in real time, and the clock with it. */
    bool outside = descriptor_is_outside(&file);
    if (S_ISCHR(file.stat.st_mode)) return !outside && isatty(file.fd) ? write_to_terminal(t, &file) : let_go(&file);
    if (outside || !descriptor_blocks(&file) || flags_of(t) & MSG_DONTWAIT)
        return changed ? finish(t, &file, call_perform_as(t, t->call.number, args)) : let_go(&file);
    /* Speed: a small write to a pipe with room needs no second stop. */
    if (!S_ISSOCK(file.stat.st_mode) && !t->call.done && transfer_size(t) <= PIPE_BUF &&
        descriptor_poll(&file, POLLOUT))
        return let_go(&file);
    return transfer_all(t, &file, args, POLLOUT);
}

static Verdict copy_between(Thread *t, const Borrowed *from, const Borrowed *to, bool may_block) {
    bool lacks_input = !descriptor_poll(from, POLLIN);
    if (is_on_disk(from) && is_on_disk(to)) return file_copy(t, from, to);
    /* Programs fall back on read and write, where a watch sees them and a terminal can be served. */
    if (file_is_watched(from) || file_is_watched(to) || is_random_device(from) || isatty(to->fd))
        return call_return(t, -EINVAL);
    if (!lacks_input && descriptor_is_outside(to)) return GO;
    if (lacks_input || !descriptor_poll(to, POLLOUT)) {
        const Borrowed *slow = lacks_input ? from : to;
        if (!may_block || !descriptor_blocks(slow)) return call_return(t, -EAGAIN);
        Borrowed copy = {fcntl(slow->fd, F_DUPFD_CLOEXEC, 0), slow->stat};
        return wait_until_ready(t, &copy, lacks_input ? POLLIN : POLLOUT, NULL);
    }
    /* Copying from or to a file gives up at once when an interrupt is pending, so it cannot be tried. */
    int mode = fcntl(to->fd, F_GETFL);
    fcntl(to->fd, F_SETFL, mode | O_NONBLOCK);
    long result = call_perform(t);
    fcntl(to->fd, F_SETFL, mode);
    if (result > 0 && S_ISSOCK(to->stat.st_mode)) backlog_note_sending(to, result);
    if (result > 0 && is_on_disk(to)) stamp_file(to->fd, false);
    if (result != -EAGAIN || !may_block || mode & O_NONBLOCK) return call_return(t, result);
    return park(t, (Wait){.what = "the other end of a pipe or socket", .retry = true});
}

/* sendfile, splice, tee, copy_file_range and vmsplice. */
Verdict on_copy(Thread *t) {
    const uint64_t *args = t->call.args;
    long number = t->call.number;
    Borrowed from, to;
    if (number == SYS_vmsplice) {
        long result = call_try_as(t, number, call_args(t));
        return would_block(result) ? park(t, (Wait){.what = "the other end of a pipe", .retry = true})
                                   : call_return(t, result);
    }
    if (!borrow(t->process, (int)args[number == SYS_sendfile], &from)) return GO;
    if (!borrow(t->process, (int)args[number == SYS_sendfile ? 0 : number == SYS_tee ? 1 : 2], &to))
        return let_go(&from);
    uint64_t flags = number == SYS_splice ? args[5] : number == SYS_tee ? args[3] : 0;
    bool invalid = number == SYS_copy_file_range && !(is_on_disk(&from) && is_on_disk(&to));
    Verdict verdict = invalid ? GO : copy_between(t, &from, &to, !(flags & SPLICE_F_NONBLOCK));
    close(from.fd);
    close(to.fd);
    return verdict;
}
