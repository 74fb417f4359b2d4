/* The calls that make, name and connect sockets. addresses.c has the rules that they follow. */
#include "net/net.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* Addresses that failed quietly, for the client's evidence. */
static ARRAY(char *) unreachable;
enum { MOST_UNREACHABLE = 100, BUFFER_SIZE = 200000 };

void sockets_list_unreachable(Bytes *message) {
    for (size_t i = 0; i < unreachable.count; i++) put_text(message, unreachable.items[i]);
}

static void note_unreachable(const char *address) {
    for (size_t i = 0; i < unreachable.count; i++)
        if (!strcmp(address, unreachable.items[i])) return;
    if (unreachable.count < MOST_UNREACHABLE) APPEND(unreachable, duplicate(address));
}

static void set_option(const Borrowed *socket, int level, int option, int value) {
    setsockopt(socket->fd, level, option, &value, sizeof value);
}

/* TCP has timers of its own, which run on real time. These settings keep them out of play: data and
 * acknowledgements go at once, and neither buffers nor windows depend on measured delays. */
static void keep_off_real_time(const Borrowed *socket) {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_SNDBUF, BUFFER_SIZE);
    set_option(socket, SOL_SOCKET, SO_RCVBUF, BUFFER_SIZE);
    setsockopt(socket->fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* Before a read: sends any acknowledgement that the kernel is holding back. */
void socket_hurry(const Borrowed *socket) {
    set_option(socket, IPPROTO_TCP, TCP_QUICKACK, 1);
    backlog_note_reading();
}

HandlerResult on_socket(Thread *t) {
    int family = (int)t->call.args[0], type = (int)t->call.args[1] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    int protocol = (int)t->call.args[2];
    if (family == AF_UNIX || family == AF_NETLINK) return GO;
    /* Other families and protocols have ways out that the guard does not know. */
    if (family != AF_INET && family != AF_INET6) return call_return(t, -EAFNOSUPPORT);
    if (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP)) return GO;
    if (type != SOCK_STREAM || (protocol && protocol != IPPROTO_TCP)) return call_return(t, -EPROTONOSUPPORT);
    long fd = call_perform(t);
    Borrowed socket;
    if (fd >= 0 && borrow(t, (int)fd, &socket)) {
        keep_off_real_time(&socket);
        close(socket.fd);
    }
    return call_return(t, fd);
}

HandlerResult on_setsockopt(Thread *t) {
    int level = (int)t->call.args[1], option = (int)t->call.args[2];
    bool delays = level == IPPROTO_TCP && (option == TCP_NODELAY || option == TCP_CORK || option == TCP_DEFER_ACCEPT);
    return delays ? call_return(t, 0) : GO;
}

static bool peek_endpoint(Thread *t, Address from, socklen_t size, Endpoint *endpoint) {
    *endpoint = (Endpoint){.size = size};
    return size >= sizeof(sa_family_t) && size <= sizeof endpoint->as && peek(t->process, from, &endpoint->as, size);
}

static Args with_endpoint(Thread *t, const Endpoint *endpoint) {
    return (Args){{t->call.args[0], scratch(t, 2, &endpoint->as, endpoint->size), endpoint->size}};
}

HandlerResult on_bind(Thread *t) {
    Endpoint endpoint;
    Borrowed socket;
    if (!peek_endpoint(t, t->call.args[1], (socklen_t)t->call.args[2], &endpoint)) return GO;
    if (!borrow(t, (int)t->call.args[0], &socket)) return GO;
    long result = address_bind(&socket, endpoint);
    close(socket.fd);
    if (result > 0 && address_is_path(&endpoint)) {
        char path[PATH_MAX];
        address_format(&endpoint, path);
        result = socket_file_bind(t, path);
    } else if (result > 0) {
        address_claim_unix(&endpoint);
        result = call_perform_as(t, SYS_bind, with_endpoint(t, &endpoint));
    }
    return call_return(t, result);
}

/* A client that finds the queue full tries again after a real second, so the queue is made long. */
HandlerResult on_listen(Thread *t) {
    Borrowed socket;
    if (!borrow(t, (int)t->call.args[0], &socket)) return GO;
    address_bind_if_unbound(&socket, NULL);
    close(socket.fd);
    return call_return(t, call_perform_as(t, SYS_listen, (Args){{t->call.args[0], INT_MAX}}));
}

/* Applies the rules to a destination, and changes it into the real one. Returns 0 or an error. */
static int admit(Thread *t, const Borrowed *socket, Endpoint *to) {
    char text[PATH_MAX];
    Endpoint asked = *to;
    int route = address_route(t, socket, to);
    if (route < 0) return route;
    if (route == TO_OUTSIDE) descriptor_mark_outside(&socket->stat);
    if (route == TO_OUTSIDE || route == TO_THE_RUN) return 0;
    address_format(&asked, text);
    /* Connecting a datagram socket sends nothing. Programs do it to learn their own address, and the
     * resolver before it asks a name server. Both cope with a machine that has no network. */
    bool only_asks = t->call.number == SYS_connect && socket_option(socket, SO_TYPE) == SOCK_DGRAM;
    if (route == FORBIDDEN && !only_asks) event_refused(t, REFUSED_ADDRESS, text);
    else note_unreachable(text);
    return route == TO_NOBODY || asked.as.ss_family == AF_UNIX ? -ECONNREFUSED : -ENETUNREACH;
}

static HandlerResult connect_to(Thread *t, const Borrowed *socket, Endpoint to) {
    int error = admit(t, socket, &to);
    if (error == -ECONNREFUSED) spin_note_idle_poll(t);
    if (error) return call_return(t, error);
    if (descriptor_is_outside(socket)) return GO;
    if (to.as.ss_family != AF_UNIX) return call_return(t, call_perform_as(t, SYS_connect, with_endpoint(t, &to)));
    long result = call_try_as(t, SYS_connect, with_endpoint(t, &to));
    return would_block(result) ? park(t, (Wait){.what = "a listener to accept", .retry = true})
                               : call_return(t, result);
}

HandlerResult on_connect(Thread *t) {
    Endpoint to;
    Borrowed socket;
    if (!peek_endpoint(t, t->call.args[1], (socklen_t)t->call.args[2], &to)) return GO;
    if (!borrow(t, (int)t->call.args[0], &socket)) return GO;
    HandlerResult handled = connect_to(t, &socket, to);
    close(socket.fd);
    return handled;
}

/* For the calls that send: checks the address that they name, if any, and edits `args` to match.
 * Returns 0, or the result that the call should have without being performed. */
int socket_check_destination(Thread *t, const Borrowed *socket, Args *args) {
    long number = t->call.number;
    struct msghdr message = {0};
    Endpoint to;
    /* MSG_MORE holds data back for a real fifth of a second. In a datagram it means something else. */
    uint64_t *flags = &args->at[number == SYS_sendmsg ? 2 : 3];
    if (number != SYS_sendto && number != SYS_sendmsg && number != SYS_sendmmsg) return 0;
    if (*flags & MSG_MORE && socket_option(socket, SO_TYPE) == SOCK_STREAM) *flags &= ~(uint64_t)MSG_MORE;
    if (number == SYS_sendmmsg) {
        /* Programs fall back on sendmsg, which we translate. */
        for (size_t i = 0; i < MIN((unsigned)args->at[2], IOV_MAX); i++)
            if (peek(t->process, args->at[1] + i * sizeof(struct mmsghdr), &message, sizeof message) &&
                message.msg_name)
                return -ENOSYS;
        return 0;
    }
    if (number == SYS_sendto)
        message = (struct msghdr){.msg_name = (void *)args->at[4], .msg_namelen = (socklen_t)args->at[5]};
    else peek(t->process, args->at[1], &message, sizeof message);
    if (!message.msg_name || !peek_endpoint(t, (Address)message.msg_name, MIN(message.msg_namelen, sizeof to.as), &to))
        return 0;
    int error = admit(t, socket, &to);
    if (error == -ECONNREFUSED && to.as.ss_family != AF_UNIX && socket_option(socket, SO_TYPE) == SOCK_DGRAM)
        return (int)transfer_size(t); /* a datagram to nobody is lost in silence */
    if (error) return error;
    message.msg_name = (void *)scratch(t, 2, &to.as, to.size);
    message.msg_namelen = to.size;
    if (number == SYS_sendto) args->at[4] = (Address)message.msg_name, args->at[5] = to.size;
    else args->at[1] = scratch(t, 1, &message, sizeof message);
    return 0;
}

/* Hands over an address that the kernel has left in scratch space, cut to the room that there is. */
static void give_endpoint(Thread *t, Address from, socklen_t size, bool own, Address to, Address size_at) {
    Endpoint endpoint = {.size = MIN(size, sizeof endpoint.as)};
    socklen_t room = 0;
    peek(t->process, from, &endpoint.as, endpoint.size);
    peek(t->process, size_at, &room, sizeof room);
    address_as_seen(&endpoint, own);
    poke(t->process, to, &endpoint.as, MIN(room, endpoint.size));
    poke(t->process, size_at, &endpoint.size, sizeof endpoint.size);
}

/* Performs a call that returns an address, in argument `address_arg`, and its size, in the next. */
long socket_perform_naming(Thread *t, int address_arg, bool own) {
    Args args = call_args(t);
    Endpoint real = {.size = sizeof real.as};
    if (!addresses_are_translated() || !args.at[address_arg] || !args.at[address_arg + 1]) return call_perform(t);
    Address place = args.at[address_arg] = scratch(t, 2, &real, sizeof real);
    args.at[address_arg + 1] = place + offsetof(Endpoint, size);
    long result = call_perform_as(t, t->call.number, args);
    if (result >= 0 && peek(t->process, place, &real, sizeof real))
        give_endpoint(t, place, real.size, own, t->call.args[address_arg], t->call.args[address_arg + 1]);
    return result;
}

long socket_perform_recvmsg(Thread *t) {
    struct msghdr before, after;
    Address at = t->call.args[1], size_at = at + offsetof(struct msghdr, msg_namelen);
    if (!peek(t->process, at, &before, sizeof before)) return -EFAULT;
    long result = call_perform(t);
    if (result >= 0 && before.msg_name && peek(t->process, at, &after, sizeof after) &&
        after.msg_namelen <= before.msg_namelen)
        give_endpoint(t, (Address)after.msg_name, after.msg_namelen, false, (Address)after.msg_name, size_at);
    return result;
}

/* getsockname and getpeername. A socket bound to every address has a single one once it is connected. */
HandlerResult on_socket_name(Thread *t) {
    Borrowed socket;
    Endpoint peer = {.size = sizeof peer.as};
    if (!addresses_are_translated() || !borrow(t, (int)t->call.args[0], &socket)) return GO;
    bool connected = !getpeername(socket.fd, (struct sockaddr *)&peer.as, &peer.size);
    close(socket.fd);
    return call_return(t, socket_perform_naming(t, 1, !connected));
}
