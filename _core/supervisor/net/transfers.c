/* Sending and receiving on simulated sockets: copies between a program's buffers and ours. */
#include "net/network.h"

/* One message of a call: its buffers, and the address that it names or asks for. */
typedef struct {
    const struct iovec *buffers;
    size_t count, size;
    Address header; /* of its msghdr, if it has one */
    Address name, name_size_at;
    socklen_t name_size;
} Message;

static bool has_many(Thread *t) { return t->call.number == SYS_sendmmsg || t->call.number == SYS_recvmmsg; }

/* Loads the call's next message. `done` counts finished messages for sendmmsg and recvmmsg, and otherwise bytes. */
static bool load(Thread *t, Message *message) {
    const uint64_t *args = t->call.args;
    long number = t->call.number;
    struct msghdr header;
    *message = (Message){0};
    if (number == SYS_sendto || number == SYS_recvfrom)
        *message = (Message){.name = args[4], .name_size = (socklen_t)args[5], .name_size_at = args[5]};
    if (has_many(t) || number == SYS_sendmsg || number == SYS_recvmsg) {
        Address at = args[1] + (has_many(t) ? t->call.done * sizeof(struct mmsghdr) : 0);
        if (!peek(t->process, at, &header, sizeof header)) return false;
        *message = (Message){.header = at,
                             .name = (Address)header.msg_name,
                             .name_size = header.msg_namelen,
                             .name_size_at = at + offsetof(struct msghdr, msg_namelen)};
        message->buffers = transfer_vector(t, (Address)header.msg_iov, header.msg_iovlen, &message->count);
    } else {
        message->buffers = transfer_buffers(t, &message->count);
    }
    for (size_t i = 0; i < message->count; i++) message->size += message->buffers[i].iov_len;
    return true;
}

/* Copies between our parts and the message, from its byte `from` on. Returns the size, or an error. */
static long copy(Thread *t, const Message *message, size_t from, const struct iovec *ours, int parts, bool to_program) {
    static struct iovec theirs[IOV_MAX];
    size_t count = 0;
    for (size_t i = 0; i < message->count; i++) {
        struct iovec buffer = message->buffers[i];
        size_t skipped = MIN(from, buffer.iov_len);
        from -= skipped;
        if (skipped < buffer.iov_len)
            theirs[count++] = (struct iovec){(void *)((Address)buffer.iov_base + skipped), buffer.iov_len - skipped};
    }
    ssize_t size = (to_program ? process_vm_writev : process_vm_readv)(t->process->pid, ours, parts, theirs, count, 0);
    return size < 0 ? -EFAULT : size;
}

static bool blocks(Thread *t, const Borrowed *near) {
    return !(transfer_flags(t) & MSG_DONTWAIT) && descriptor_blocks(near);
}

/* Tells the program who sent a message, and that there is no control data. */
static void describe(Thread *t, const Message *message, const Endpoint *sender, int flags) {
    if (message->name && message->name_size_at) endpoint_give(t, sender, message->name, message->name_size_at);
    if (!message->header) return;
    poke(t->process, message->header + offsetof(struct msghdr, msg_controllen), &(size_t){0}, sizeof(size_t));
    poke(t->process, message->header + offsetof(struct msghdr, msg_flags), &flags, sizeof flags);
}

/* Each of the next four functions tries once, from the message's byte `from` on. It returns a size, or an error. */

static long read_stream(Thread *t, Socket *socket, const Borrowed *near, const Message *message, size_t from) {
    End *end = socket->end;
    struct iovec parts[2];
    int flags = transfer_flags(t);
    size_t size = end ? MIN(tcp_unread(end), message->size - from) : 0;
    if (socket->listens || !(end || socket->is_over)) return -ENOTCONN;
    if (size) {
        const ByteStream *stream = &end_peer(end)->out;
        long taken = flags & MSG_TRUNC
                         ? (long)size
                         : copy(t, message, from, parts, stream_parts(stream, stream->read, size, parts), true);
        if (taken > 0 && !(flags & MSG_PEEK)) tcp_note_read(end, taken);
        describe(t, message, &(Endpoint){0}, 0);
        return taken;
    }
    if (socket->error && !socket->saw_fin && !from) return socket_take_error(socket, near);
    if (!socket->saw_fin && !socket->stops_reading && !socket->is_over && message->size) return -EAGAIN;
    describe(t, message, &(Endpoint){0}, 0);
    return 0;
}

static long read_datagram(Thread *t, Socket *socket, const Borrowed *near, const Message *message) {
    Datagram *datagram = socket->datagrams.first;
    int flags = transfer_flags(t);
    if (socket->error) return socket_take_error(socket, near);
    if (!datagram) return socket->stops_reading && blocks(t, near) ? 0 : -EAGAIN;
    size_t whole = datagram->size;
    long size = copy(t, message, 0, &(struct iovec){datagram->data, MIN(whole, message->size)}, 1, true);
    Endpoint sender = place_endpoint(datagram->from, socket->family);
    describe(t, message, &sender, whole > message->size ? MSG_TRUNC : 0);
    if (!(flags & MSG_PEEK)) udp_drop_first(socket);
    return size >= 0 && flags & MSG_TRUNC ? (long)whole : size;
}

/* Returns 0 if the socket can take bytes, now or later, and otherwise an error. */
static int check_writable(Thread *t, Socket *socket, const Borrowed *near) {
    const End *end = socket->end;
    int error = socket_take_error(socket, near);
    if (!error && (!end || end->state == CLOSED || socket->stops_writing)) error = -EPIPE;
    if (error == -EPIPE && !(transfer_flags(t) & MSG_NOSIGNAL)) syscall(SYS_tgkill, t->process->pid, t->tid, SIGPIPE);
    return error ? error : end->state == CONNECTING || !tcp_room(end) ? -EAGAIN : 0;
}

/* Where the next bytes that the program writes go: into the stream, or to the client. */
static int reserve(End *end, size_t size, struct iovec parts[2]) {
    static Bytes relayed;
    if (!end->relays) return stream_reserve(&end->out, size, parts);
    if (relayed.room < size) relayed.data = resize(relayed.data, relayed.room = size);
    parts[0] = (struct iovec){relayed.data, size};
    return 1;
}

/* Sends the `size` bytes that were copied to where `reserve` said. Returns `size`, which may be an error. */
static long commit(End *end, const struct iovec parts[2], long size) {
    if (size > 0 && end->relays) relay_take(end, parts[0].iov_base, size);
    else if (size > 0 && !end->has_fin) end->out.written += size, tcp_transmit(end);
    return size;
}

static long write_stream(Thread *t, Socket *socket, const Borrowed *near, const Message *message, size_t from) {
    struct iovec parts[2];
    bool is_broken = socket->is_over || socket->stops_writing;
    /* A pending error is kept for the next call. */
    int error = from && is_broken ? -EPIPE : check_writable(t, socket, near);
    if (error || !message->size) return error == -EAGAIN && !message->size ? 0 : error;
    End *end = socket->end;
    int count = reserve(end, MIN(message->size - from, tcp_room(end)), parts);
    return commit(end, parts, copy(t, message, from, parts, count, false));
}

enum { LEADS_OUTSIDE = -1000 }; /* a result that is not an errno */

static long write_datagram(Thread *t, Socket *socket, const Borrowed *near, const Message *message) {
    Endpoint endpoint = place_endpoint(socket->remote, socket->family);
    Datagram head = {.size = message->size};
    Node *node;
    if (!message->name && !socket->is_connected) return -EDESTADDRREQ;
    if (message->name && !endpoint_peek(t, message->name, MIN(message->name_size, sizeof endpoint.as), &endpoint))
        return -EINVAL;
    if (endpoint.as.ss_family == AF_UNSPEC) endpoint.as.ss_family = socket->family;
    int route = socket_aim(t, socket, &endpoint, &head.to, &head.from.host, &node);
    if (route) return route == TO_OUTSIDE ? LEADS_OUTSIDE : route;
    if (!head.to.port) return -EINVAL;
    if (message->size > LARGEST_DATAGRAM) return -EMSGSIZE;
    if (socket->error || socket->stops_writing) return socket->error ? socket_take_error(socket, near) : -EPIPE;
    Datagram *datagram = resize(NULL, sizeof head + head.size);
    head.from.port = socket->local.port;
    *datagram = head;
    long size = copy(t, message, 0, &(struct iovec){datagram->data, head.size}, 1, false);
    if (size == (long)head.size) udp_send(socket, node, datagram);
    else free(datagram);
    return size == (long)head.size ? size : -EFAULT;
}

static long try_once(Thread *t, Socket *socket, const Borrowed *near, const Message *message, short events) {
    size_t from = has_many(t) ? 0 : t->call.done;
    if (socket->type == SOCK_DGRAM)
        return (events == POLLIN ? read_datagram : write_datagram)(t, socket, near, message);
    return (events == POLLIN ? read_stream : write_stream)(t, socket, near, message, from);
}

/* Counts what a try has done. Returns whether the call wants more. */
static bool advance(Thread *t, const Socket *socket, const Message *message, long size, short events) {
    int flags = transfer_flags(t);
    if (has_many(t)) {
        poke(t->process, message->header + offsetof(struct mmsghdr, msg_len), &(unsigned){size}, sizeof(unsigned));
        return ++t->call.done < (unsigned)t->call.args[2] &&
               (socket->type == SOCK_DGRAM || size == (long)message->size);
    }
    t->call.done += size;
    bool wants_all = events == POLLOUT || (flags & MSG_WAITALL && !(flags & MSG_PEEK));
    return socket->type == SOCK_STREAM && wants_all && size && t->call.done < message->size;
}

/* TCP Fast Open. Within the run it is turned off, as it may be on any host, and programs then connect first. */
static HandlerResult open_fast(Thread *t, Socket *socket, Borrowed *near, const Message *message) {
    Endpoint endpoint;
    Place to;
    Host source;
    Node *node;
    if (!endpoint_peek(t, message->name, message->name_size, &endpoint)) return socket_finish(t, socket, near, -EINVAL);
    int route = socket_aim(t, socket, &endpoint, &to, &source, &node);
    if (route == TO_OUTSIDE && !(route = socket_go_outside(t, socket, near))) return real_write(t, near);
    return socket_finish(t, socket, near, route ? route : -EOPNOTSUPP);
}

static HandlerResult transfer(Thread *t, Socket *socket, Borrowed near, short events) {
    Message message;
    long result;
    int flags = transfer_flags(t);
    if (flags & MSG_OOB) return socket_finish(t, socket, &near, events == POLLIN ? -EINVAL : -EOPNOTSUPP);
    if (flags & MSG_ERRQUEUE && events == POLLIN) return socket_finish(t, socket, &near, -EAGAIN);
    if (flags & MSG_FASTOPEN && socket->type == SOCK_STREAM && events == POLLOUT && !socket->end && load(t, &message))
        return open_fast(t, socket, &near, &message);
    do {
        flows_deliver();
        result = load(t, &message) ? try_once(t, socket, &near, &message, events) : -EFAULT;
    } while (result >= 0 && advance(t, socket, &message, result, events));
    if (result == LEADS_OUTSIDE && !t->call.done && !(result = socket_go_outside(t, socket, &near)))
        return real_write(t, &near);
    /* With MSG_WAITFORONE or a timeout, recvmmsg waits for no more once it has a message. */
    bool has_enough = t->call.done && t->call.number == SYS_recvmmsg && (flags & MSG_WAITFORONE || t->call.args[4]);
    if (result == -EAGAIN && !has_enough && blocks(t, &near)) return socket_wait(t, socket, &near, events);
    return socket_finish(t, socket, &near, t->call.done ? 0 : result);
}

HandlerResult socket_read(Thread *t, const Borrowed *file) {
    Socket *socket = socket_of(file);
    return socket ? transfer(t, socket, *file, POLLIN) : real_read(t, file);
}

HandlerResult socket_write(Thread *t, const Borrowed *file) {
    Socket *socket = socket_of(file);
    if (socket && (t->call.number == SYS_pwrite64 || t->call.number == SYS_pwritev))
        return transfer_finish(t, file, -ESPIPE);
    return socket ? transfer(t, socket, *file, POLLOUT) : real_write(t, file);
}

/* One try of a sendfile, from the program's own opening of the file. */
static long send_part(Thread *t, End *end, int file, size_t size) {
    struct iovec parts[2];
    Address offset_at = t->call.args[2];
    int64_t offset;
    if (offset_at && !peek(t->process, offset_at, &offset, sizeof offset)) return -EFAULT;
    int count = reserve(end, MIN(size, tcp_room(end)), parts);
    long taken = offset_at ? preadv(file, parts, count, offset) : readv(file, parts, count);
    if (taken < 0) return -errno;
    if (offset_at) poke(t->process, offset_at, &(int64_t){offset + taken}, sizeof offset);
    return commit(end, parts, taken);
}

/* sendfile, from a file on disk to a simulated socket. */
HandlerResult socket_send_file(Thread *t, const Borrowed *from, const Borrowed *to) {
    Socket *socket = socket_of(to);
    Borrowed near = *to;
    size_t size = t->call.args[3];
    if (socket->type != SOCK_STREAM) return call_return(t, -EINVAL);
    int file = borrow_duplicate(t, from->number);
    long result = 0;
    while (t->call.done < size && !(t->call.done && socket->is_over) && !(result = check_writable(t, socket, &near)) &&
           (result = send_part(t, socket->end, file, MIN(size - t->call.done, (size_t)from->stat.st_size))) > 0) {
        t->call.done += result;
        flows_deliver();
    }
    close(file);
    near.fd = fcntl(to->fd, F_DUPFD_CLOEXEC, 0);
    return result == -EAGAIN && descriptor_blocks(&near) ? socket_wait(t, socket, &near, POLLOUT)
                                                         : socket_finish(t, socket, &near, result);
}
