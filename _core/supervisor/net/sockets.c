/* The calls that make, name, connect and close simulated sockets. Any other socket goes to real.c. */
#include "net/network.h"

#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

enum { LONGEST_QUEUE = 4096 }; /* net.core.somaxconn */
enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

void socket_show(Socket *socket, const Borrowed *near) {
    if (socket->type == SOCK_STREAM) tcp_show(socket, near);
    else udp_show(socket, near);
}

/* Lets the call's packets travel, and brings the descriptor up to date. */
static void settle(Socket *socket, const Borrowed *near) {
    flows_deliver();
    socket_show(socket, near);
    End *end = socket->end;
    tcp_let_go(socket);
    if (end) tcp_collect(end->flow);
}

/* Ends a call on a simulated socket with this result. This and `socket_wait` close the borrowed descriptor. */
HandlerResult socket_finish(Thread *t, Socket *socket, const Borrowed *near, long result) {
    settle(socket, near);
    if (result == -EAGAIN || result == -ECONNREFUSED) spin_note_idle_poll(t);
    return transfer_finish(t, near, result);
}

/* Describes a wait, for `Wait.what`. A wait may outlast its socket, so each text is interned and never freed. */
static const char *describe_wait(const Socket *socket, short events) {
    static ARRAY(char *) texts;
    char text[256];
    const End *end = socket->end;
    if (!end) return socket->listens ? "a connection" : "a datagram";
    const char *what = end->state == CONNECTING ? "a connection to"
                       : events == POLLIN       ? "data from"
                                                : "room to send to";
    int length = snprintf(text, sizeof text, "%s %.200s", what, end->flow->nodes[!end->side]->name);
    /* The server's port is named unless it is an ephemeral one. */
    if (!end->side && end->flow->places[1].port < FIRST_PORT) sprintf(text + length, ":%d", end->flow->places[1].port);
    for (size_t i = texts.count; i--;)
        if (!strcmp(texts.items[i], text)) return texts.items[i];
    APPEND(texts, duplicate(text));
    return texts.items[texts.count - 1];
}

HandlerResult socket_wait(Thread *t, Socket *socket, const Borrowed *near, short events) {
    settle(socket, near);
    return transfer_wait(t, near, events, describe_wait(socket, events));
}

void socket_closed(Socket *socket) {
    if (socket->type == SOCK_STREAM) tcp_close(socket);
    socket_remove(socket);
}

/* Gives the program a new descriptor for the socket. Returns its number, or an error. */
static long give_descriptor(Thread *t, Socket *socket, int flags) {
    Borrowed near;
    long fd = call_perform_as(t, SYS_socket, (Args){{AF_UNIX, SOCK_STREAM | flags}});
    if (fd < 0 || !borrow(t, (int)fd, &near)) return fd < 0 ? fd : -ESRCH;
    readiness_attach(socket, &near);
    options_apply(socket, &near, false);
    socket_show(socket, &near);
    close(near.fd);
    return fd;
}

HandlerResult on_socket(Thread *t) {
    int family = (int)t->call.args[0], flags = (int)t->call.args[1] & SOCKET_FLAGS, type = (int)t->call.args[1] ^ flags;
    int protocol = (int)t->call.args[2];
    /* This would list the kernel's sockets. Without it, `ss` reads /proc, which has ours. */
    if (family == AF_NETLINK && protocol == NETLINK_INET_DIAG) return call_return(t, -EPROTONOSUPPORT);
    if (family == AF_UNIX || family == AF_NETLINK) return GO;
    /* Other families and protocols have ways out of the run that we do not check. */
    if (family != AF_INET && family != AF_INET6) return call_return(t, -EAFNOSUPPORT);
    if ((type != SOCK_STREAM && type != SOCK_DGRAM) ||
        (protocol && protocol != (type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP)))
        return call_return(t, -EPROTONOSUPPORT);
    Socket *socket = socket_add(t->process->tree->node, family, type);
    socket->maker = t->process->pid;
    long fd = give_descriptor(t, socket, flags);
    if (fd < 0) socket_remove(socket);
    return call_return(t, fd);
}

typedef HandlerResult SocketHandler(Thread *t, Socket *socket, Borrowed *near);

/* Hands the call to the handler for a simulated socket, or for a real one. If `real` is NULL, the kernel takes it. */
static HandlerResult dispatch(Thread *t, SocketHandler *simulated, HandlerResult (*real)(Thread *, const Borrowed *)) {
    Borrowed file;
    if (!borrow(t, (int)t->call.args[0], &file)) return GO;
    Socket *socket = socket_of(&file);
    return socket ? simulated(t, socket, &file) : real ? real(t, &file) : transfer_pass(&file);
}

static int check_family(const Socket *socket, const Endpoint *endpoint) {
    bool takes_ipv4 = socket->type == SOCK_DGRAM && endpoint->as.ss_family == AF_INET;
    if (endpoint->as.ss_family != socket->family && !takes_ipv4)
        return endpoint->size < place_endpoint(socket->local, socket->family).size ? -EINVAL : -EAFNOSUPPORT;
    return endpoint_is_internet(endpoint) ? 0 : -EINVAL;
}

/* Tells the client of a service's port, since a service is ready when its node takes connections or datagrams. */
static void announce_port(const Socket *socket) {
    if (!socket->node->is_service) return;
    Bytes *event = event_add(EVENT_LISTENING);
    put_text(event, socket->node->name);
    put_number(event, socket->local.port);
}

static HandlerResult bind_simulated(Thread *t, Socket *socket, Borrowed *near) {
    Endpoint asked;
    int error =
        endpoint_peek(t, t->call.args[1], (socklen_t)t->call.args[2], &asked) ? check_family(socket, &asked) : -EINVAL;
    if (!error && (socket->port || socket->end || socket->is_connected)) error = -EINVAL;
    if (!error && socket->tuning.ipv6_only && host_is_ipv4(endpoint_place(&asked).host)) error = -EINVAL;
    if (!error) error = port_bind(socket, endpoint_place(&asked));
    if (!error) socket->asked = endpoint_place(&asked);
    if (!error && socket->type == SOCK_DGRAM) announce_port(socket);
    return socket_finish(t, socket, near, error);
}

HandlerResult on_bind(Thread *t) { return dispatch(t, bind_simulated, real_bind); }

static HandlerResult listen_simulated(Thread *t, Socket *socket, Borrowed *near) {
    int error = socket->type != SOCK_STREAM ? -EOPNOTSUPP : socket->end || socket->is_over ? -EINVAL : 0;
    if (!error && !socket->port) error = port_bind(socket, (Place){socket->local.host, 0});
    if (!error && port_is_contested(socket)) error = -EADDRINUSE;
    if (error) return socket_finish(t, socket, near, error);
    socket->backlog = (int)MIN((unsigned)t->call.args[1], LONGEST_QUEUE);
    if (!socket->listens) announce_port(socket);
    socket->listens = true;
    return socket_finish(t, socket, near, 0);
}

HandlerResult on_listen(Thread *t) { return dispatch(t, listen_simulated, real_listen); }

/* Applies the rules of the network to a destination, and binds the socket if it is not bound. Returns TO_THE_RUN,
 * with the place, the node that has it and the sender's address; or TO_OUTSIDE; or an error. */
int socket_aim(Thread *t, Socket *socket, const Endpoint *endpoint, Place *to, Host *source, Node **node) {
    int route = check_family(socket, endpoint);
    if (route) return route;
    *to = endpoint_place(endpoint);
    if (socket->tuning.ipv6_only && host_is_ipv4(to->host)) return -ENETUNREACH;
    route = port_route(socket, to, source, node);
    if (route < 0 || route == TO_OUTSIDE) return route;
    bool sends_nothing = t->call.number == SYS_connect && socket->type == SOCK_DGRAM;
    int error = route == TO_THE_RUN ? 0 : address_refuse(t, endpoint, route, sends_nothing);
    if (route == FORBIDDEN) return error;
    return !socket->port && port_bind(socket, (Place){socket->local.host, 0}) ? -EADDRNOTAVAIL : TO_THE_RUN;
}

/* Resets a socket whose connection has failed or ended, so that it can be used again. Returns 0 or an error. */
static int renew(Thread *t, Socket *socket, Borrowed *near) {
    int error = descriptor_replace(t, near, AF_UNIX, SOCK_STREAM);
    if (error) return error;
    readiness_forget(socket);
    readiness_attach(socket, near);
    options_apply(socket, near, false);
    socket->local = (Place){socket->asked.host, 0};
    socket->is_over = socket->saw_fin = socket->stops_reading = socket->stops_writing = false;
    socket->error = 0;
    return socket->asked.port ? port_bind(socket, socket->asked) : 0;
}

/* What becomes of a connect once the handshake has begun. */
static HandlerResult follow_handshake(Thread *t, Socket *socket, Borrowed *near, bool has_begun_now) {
    bool blocks = descriptor_blocks(near);
    flows_deliver();
    if (has_begun_now && !blocks) {
        if (socket->is_over) spin_note_idle_poll(t);
        return socket_finish(t, socket, near, -EINPROGRESS);
    }
    if (socket->end && socket->end->state == CONNECTING) {
        if (blocks && !call_expired(t)) return socket_wait(t, socket, near, POLLOUT);
        return socket_finish(t, socket, near, blocks ? -EINPROGRESS : -EALREADY);
    }
    socket->is_connecting = false;
    socket->is_connected = !socket->is_over;
    int error = socket->is_connected ? 0 : socket->error ? socket_take_error(socket, near) : -ECONNABORTED;
    return socket_finish(t, socket, near, error);
}

/* connect with AF_UNSPEC. */
static void disconnect(Socket *socket) {
    if (socket->end) tcp_abort(socket->end, ECONNRESET);
    if (socket->listens) tcp_stop_listening(socket);
    socket->is_connected = socket->is_connecting = false;
    socket->remote = (Place){0};
    if (socket->type == SOCK_DGRAM && !socket->asked.port) port_unbind(socket);
    if (socket->type == SOCK_DGRAM) socket->local = socket->asked;
}

static HandlerResult connect_simulated(Thread *t, Socket *socket, Borrowed *near) {
    Endpoint endpoint;
    Place to;
    Host source;
    Node *node;
    if (!endpoint_peek(t, t->call.args[1], (socklen_t)t->call.args[2], &endpoint))
        return socket_finish(t, socket, near, -EINVAL);
    if (endpoint.as.ss_family == AF_UNSPEC) return disconnect(socket), socket_finish(t, socket, near, 0);
    if (socket->is_connecting) return follow_handshake(t, socket, near, false);
    if (socket->type == SOCK_STREAM && (socket->is_connected || socket->listens || socket->end))
        return socket_finish(t, socket, near, -EISCONN);
    int route = socket->is_over ? renew(t, socket, near) : 0;
    if (!route) route = socket_aim(t, socket, &endpoint, &to, &source, &node);
    if (route == TO_OUTSIDE && !(route = socket_go_outside(t, socket, near))) return real_connect(t, near);
    if (route) return socket_finish(t, socket, near, route);
    socket->local.host = source, socket->remote = to;
    if (socket->type == SOCK_DGRAM) return socket->is_connected = true, socket_finish(t, socket, near, 0);
    socket->is_connecting = true;
    tcp_connect(socket, node);
    return follow_handshake(t, socket, near, true);
}

HandlerResult on_connect(Thread *t) { return dispatch(t, connect_simulated, real_connect); }

/* Notes whether the process has accepted a connection from itself. `allow_readings` in time/vdso.c needs to know. */
static void note_both_ends(Process *p, const Socket *accepted) {
    const Socket *peer = accepted->end ? end_peer(accepted->end)->socket : NULL;
    if (!peer || peer->maker != p->pid) return;
    p->has_both_ends = true;
    p->clock_told = -1;
}

static HandlerResult accept_simulated(Thread *t, Socket *listener, Borrowed *near) {
    const uint64_t *args = t->call.args;
    int flags = t->call.number == SYS_accept4 ? (int)args[3] : 0;
    Socket *socket = listener->arrivals.first;
    if (listener->type != SOCK_STREAM) return socket_finish(t, listener, near, -EOPNOTSUPP);
    if (!listener->listens || flags & ~SOCKET_FLAGS) return socket_finish(t, listener, near, -EINVAL);
    if (!socket)
        return descriptor_blocks(near) ? socket_wait(t, listener, near, POLLIN)
                                       : socket_finish(t, listener, near, -EAGAIN);
    long fd = give_descriptor(t, socket, flags);
    if (fd >= 0) {
        Endpoint peer = place_endpoint(socket->remote, socket->family);
        LIST_REMOVE(listener->arrivals, socket, arrival);
        listener->waiting--, listener->accepted++;
        note_both_ends(t->process, socket);
        if (args[1]) endpoint_give(t, &peer, args[1], args[2]);
    }
    return socket_finish(t, listener, near, fd);
}

HandlerResult on_accept(Thread *t) { return dispatch(t, accept_simulated, real_accept); }

static HandlerResult shut_down_simulated(Thread *t, Socket *socket, Borrowed *near) {
    int how = (int)t->call.args[1];
    End *end = socket->end;
    if (how < SHUT_RD || how > SHUT_RDWR) return socket_finish(t, socket, near, -EINVAL);
    if (socket->listens && how != SHUT_WR) { /* this wakes a thread that waits in accept */
        tcp_stop_listening(socket);
        port_unbind(socket);
        socket->is_over = true;
        return socket_finish(t, socket, near, 0);
    }
    if (end && end->state == CONNECTING) return disconnect(socket), socket_finish(t, socket, near, 0);
    bool is_open = socket->type == SOCK_DGRAM ? socket->is_connected : end && end->state == OPEN;
    if (!is_open && socket->type == SOCK_STREAM) return socket_finish(t, socket, near, socket->listens ? 0 : -ENOTCONN);
    if (how != SHUT_RD && !socket->stops_writing && end) relay_take(end, NULL, 0);
    socket->stops_reading |= how != SHUT_WR;
    socket->stops_writing |= how != SHUT_RD;
    return socket_finish(t, socket, near, is_open ? 0 : -ENOTCONN);
}

HandlerResult on_shutdown(Thread *t) { return dispatch(t, shut_down_simulated, NULL); }

static HandlerResult name_simulated(Thread *t, Socket *socket, Borrowed *near) {
    bool of_peer = t->call.number == SYS_getpeername;
    bool has_peer = socket->type == SOCK_DGRAM ? socket->is_connected : socket->end && socket->end->state == OPEN;
    Endpoint name = place_endpoint(of_peer ? socket->remote : socket->local, socket->family);
    int error = of_peer && !has_peer ? -ENOTCONN : endpoint_give(t, &name, t->call.args[1], t->call.args[2]);
    return transfer_finish(t, near, error);
}

/* getsockname and getpeername. */
HandlerResult on_socket_name(Thread *t) { return dispatch(t, name_simulated, real_name); }

static HandlerResult count_simulated(Thread *t, Socket *socket, Borrowed *near) {
    const End *end = socket->end;
    size_t unread = end ? tcp_unread(end) : socket->datagrams.first ? socket->datagrams.first->size : 0;
    size_t unsent = end ? end->out.written - MIN(end->acknowledged, end->out.written) : 0;
    int count = (int)((unsigned)t->call.args[1] == FIONREAD ? unread : unsent);
    if (socket->listens) return transfer_finish(t, near, -EINVAL);
    return transfer_finish(t, near, poke(t->process, t->call.args[2], &count, sizeof count) ? 0 : -EFAULT);
}

/* The ioctls FIONREAD and SIOCOUTQ. */
HandlerResult on_socket_count(Thread *t) { return dispatch(t, count_simulated, NULL); }
