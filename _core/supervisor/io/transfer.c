/* What the reads and writes of all descriptors share: their buffers, and waiting until they can go on. */
#include "io/io.h"

#include <sys/time.h>

/* The buffers of the current call. */
static struct {
    struct iovec items[IOV_MAX];
    size_t count;
} buffers;

/* Whether the call takes a struct msghdr. */
static bool has_message(long number) { return number == SYS_sendmsg || number == SYS_recvmsg; }

static bool has_vector(long number) {
    return number == SYS_readv || number == SYS_writev || number == SYS_preadv || number == SYS_pwritev ||
           number == SYS_preadv2 || number == SYS_pwritev2;
}

/* The MSG_ flags of the call, if it has any. */
int transfer_flags(Thread *t) {
    long number = t->call.number;
    if (has_message(number)) return (int)t->call.args[2];
    bool fourth = number == SYS_sendto || number == SYS_recvfrom || number == SYS_sendmmsg || number == SYS_recvmmsg;
    return fourth ? (int)t->call.args[3] : 0;
}

/* Loads an array of the program's buffers, or none if it is invalid. They are valid until the next call of a
 * function here. */
const struct iovec *transfer_vector(Thread *t, Address vector, size_t length, size_t *count) {
    bool is_good = length <= IOV_MAX && peek(t->process, vector, buffers.items, length * sizeof(struct iovec));
    *count = buffers.count = is_good ? length : 0;
    return buffers.items;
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
    transfer_vector(t, vector, count, &count);
    for (size_t i = 0; i < count; i++) size += buffers.items[i].iov_len;
    return size;
}

/* The call's buffers in the program's memory. They are valid until the next call of a function here. */
const struct iovec *transfer_buffers(Thread *t, size_t *count) {
    transfer_size(t);
    *count = buffers.count;
    return buffers.items;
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

/* Lets the call run as it was made. */
HandlerResult transfer_pass(const Borrowed *file) {
    close(file->fd);
    return GO;
}

/* Ends the call with the bytes done so far, or else with this result. */
HandlerResult transfer_finish(Thread *t, const Borrowed *file, long result) {
    close(file->fd);
    return call_return(t, t->call.done ? (long)t->call.done : result);
}

/* Parks until the descriptor is ready, or until a socket's own timeout. */
HandlerResult transfer_wait(Thread *t, const Borrowed *file, short events, const char *what) {
    struct timeval timeout = {0};
    if (S_ISSOCK(file->stat.st_mode) && !t->call.timed)
        getsockopt(file->fd, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
                   &(socklen_t){sizeof timeout});
    if (timerisset(&timeout))
        call_set_deadline(
            t, time_add(virtual_now, from_timespec((struct timespec){timeout.tv_sec, timeout.tv_usec * 1000})));
    if (call_expired(t)) return transfer_finish(t, file, -EAGAIN);
    Wait wait = {0};
    descriptor_watch(t, file, events, &wait);
    if (what) wait.what = what;
    return park(t, wait);
}

/* Parks after a try that would block. The descriptor may look ready all the same: a datagram socket does, whatever
 * the state of its receiver. */
static HandlerResult wait_after_try(Thread *t, const Borrowed *file, short events) {
    if (!descriptor_poll(file, events)) return transfer_wait(t, file, events, NULL);
    close(file->fd);
    return park(t, (Wait){.what = "the other end of a pipe or socket", .retry = true});
}

/* A blocking write, and a read with MSG_WAITALL, return only when all is done. That may take many
 * tries, between which the other end runs. */
HandlerResult transfer_all(Thread *t, const Borrowed *file, Args args, short events) {
    size_t size = transfer_size(t);
    if (t->call.done) transfer_narrow(t, &args, t->call.done, size - t->call.done);
    long result = call_try_as(t, t->call.number, args);
    if (result > 0) t->call.done += result;
    bool in_parts = t->call.number != SYS_sendmmsg &&
                    (!S_ISSOCK(file->stat.st_mode) || socket_option(file, SO_TYPE) == SOCK_STREAM);
    if (!would_block(result) && (result <= 0 || t->call.done >= size || !in_parts))
        return transfer_finish(t, file, result);
    if (result > 0 && descriptor_poll(file, events)) return transfer_all(t, file, call_args(t), events);
    return wait_after_try(t, file, events);
}
