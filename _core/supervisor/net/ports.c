/* Each node's sockets and ports: who may bind what, and whom a packet reaches. */
#include "net/network.h"

Sockets all_sockets;
static Port *ports[65536]; /* by number: a list of the nodes and types that have used it */

Socket *socket_add(Node *node, int family, int type) {
    Socket *socket = allocate(sizeof *socket);
    *socket = (Socket){.node = node, .family = family, .type = type, .tuning = default_tuning, .far = -1};
    socket->local.host = socket->asked.host = family == AF_INET ? host_from_ipv4(INADDR_ANY) : in6addr_any;
    LIST_APPEND(all_sockets, socket, link);
    return socket;
}

void socket_remove(Socket *socket) {
    port_unbind(socket);
    readiness_forget(socket);
    while (socket->datagrams.first) udp_drop_first(socket);
    for (Option *option; (option = socket->options); free(option)) socket->options = option->next;
    LIST_REMOVE(all_sockets, socket, link);
    processes_free_later(socket);
}

/* Returns the pending error, negated, or 0. It is reported only once. */
int socket_take_error(Socket *socket, const Borrowed *near) {
    int error = socket->error;
    socket->error = 0;
    /* Reading SO_ERROR also clears the error that the program's descriptor shows: see readiness.c. */
    if (error) socket_option(near, SO_ERROR);
    return -error;
}

static Port *port_find(const Node *node, int type, int number) {
    Port *port = ports[number];
    while (port && (port->node != node || port->type != type)) port = port->next;
    return port;
}

/* Whether the address that the socket is bound to includes this host. */
static bool covers(const Socket *socket, Host host) {
    Host own = socket->local.host;
    if (!host_is_any(own)) return hosts_equal(own, host);
    return host_is_ipv4(own) ? host_is_ipv4(host) : !host_is_ipv4(host) || !socket->tuning.ipv6_only;
}

static bool may_share(const Socket *socket, const Socket *other) {
    if (!covers(socket, other->local.host) && !covers(other, socket->local.host)) return true;
    if (socket->tuning.reuses_port && other->tuning.reuses_port) return true;
    return socket->tuning.reuses_address && other->tuning.reuses_address && !other->listens;
}

/* Whether another socket, or a connection, keeps this socket from binding the port. */
static bool is_contested(const Socket *socket, const Port *port) {
    const Socket *other;
    LIST_EACH(other, port->sockets, at_port)
        if (other != socket && !may_share(socket, other)) return true;
    bool reuses = socket->tuning.reuses_address || socket->tuning.reuses_port;
    /* Connections keep the port taken, unless both they and this socket allow its reuse. */
    for (int loosely = 0; loosely < 2; loosely++)
        if ((port->connections[loosely] || port->held_until[loosely] > virtual_now) && !(loosely && reuses))
            return true;
    return false;
}

/* Whether another socket listens on the port and will not share it. Sockets may share a port until one listens. */
bool port_is_contested(const Socket *socket) {
    const Socket *other;
    LIST_EACH(other, socket->port->sockets, at_port)
        if (other != socket && other->listens && !may_share(socket, other)) return true;
    return false;
}

/* The next free ephemeral port, or 0. One counter serves the whole run, so that nodes which share a loopback do not
 * collide. */
static int free_number(const Socket *socket) {
    static int next = FIRST_PORT;
    for (int tries = FIRST_PORT; tries <= LAST_PORT; tries++) {
        int number = next;
        const Port *port = port_find(socket->node, socket->type, number);
        next = next == LAST_PORT ? FIRST_PORT : next + 1;
        if (!port || !(port->sockets.first || port->connections[0] || port->connections[1])) return number;
    }
    return 0;
}

/* Binds the socket. Returns 0 or an error. Port 0 stands for any that is free. */
int port_bind(Socket *socket, Place asked) {
    if (!host_is_local(asked.host) && host_node(asked.host) != socket->node) return -EADDRNOTAVAIL;
    int number = asked.port ? asked.port : free_number(socket);
    if (!number) return -EADDRINUSE;
    Port *port = port_find(socket->node, socket->type, number);
    if (!port) {
        port = allocate(sizeof *port);
        *port = (Port){.node = socket->node, .type = socket->type, .number = number, .next = ports[number]};
        ports[number] = port;
    }
    Place before = socket->local;
    socket->local = (Place){asked.host, number};
    if (asked.port && is_contested(socket, port)) return socket->local = before, -EADDRINUSE;
    socket->port = port;
    LIST_APPEND(port->sockets, socket, at_port);
    return 0;
}

void port_unbind(Socket *socket) {
    if (socket->port) LIST_REMOVE(socket->port->sockets, socket, at_port);
    socket->port = NULL;
}

/* Clears a node's ports, since none is in TIME_WAIT after a reboot. */
void ports_clear(Node *node) {
    for (size_t number = 0; number < COUNT(ports); number++)
        for (Port *port = ports[number]; port; port = port->next)
            if (port->node == node) port->held_until[0] = port->held_until[1] = 0;
}

/* A cluster's tools are often set up for a Slurm on one machine, where every node is also 127.0.0.1. So on the
 * login node and the scheduler's nodes, a local address stands for any of them if nothing on its own node has it. */
bool nodes_share_loopback(const Node *a, const Node *b) { return !a->is_service && !b->is_service; }

/* How well a socket suits a packet. The socket with the highest score gets it, and 0 is no match. A connected socket
 * beats one that is bound to the very address, which beats one that is bound to any. With `is_lenient`, for nodes that
 * share a loopback, the hosts need not match: any address of the same family scores 1. */
static int suitability(const Socket *socket, Place from, Place to, bool is_lenient) {
    Host own = socket->local.host;
    if (socket->type == SOCK_STREAM && !socket->listens) return 0;
    if (socket->is_connected &&
        (socket->remote.port != from.port || !(is_lenient || hosts_equal(socket->remote.host, from.host))))
        return 0;
    if (covers(socket, to.host)) return 2 + !host_is_any(own) + 2 * socket->is_connected;
    return is_lenient && host_is_ipv4(own) == host_is_ipv4(to.host);
}

/* The listener or the UDP socket that a packet reaches. Among equals, as with SO_REUSEPORT, a hash of the sender's port
 * chooses. */
Socket *port_receiver(Node *node, int type, Place from, Place to, bool is_lenient) {
    const Port *port = port_find(node, type, to.port);
    Socket *best = NULL, *socket;
    int best_score = 1, equals = 0;
    if (!port) return NULL;
    LIST_EACH(socket, port->sockets, at_port) {
        int score = suitability(socket, from, to, is_lenient);
        if (score > best_score) best_score = score, equals = 0;
        if (score == best_score && mix(from.port, equals) % (equals + 1) == 0) best = socket;
        equals += score == best_score;
    }
    return best;
}

/* The node that takes a packet to a local address: the sender's own if a socket there does, or else one that shares its
 * loopback. NULL if there is none. */
static Node *local_receiver(const Socket *socket, Place from, Place to) {
    Node *own = socket->node, *found = NULL;
    if (port_receiver(own, socket->type, from, to, !own->is_service)) return own;
    for (const Port *port = ports[to.port]; port; port = port->next) /* the oldest comes last, and wins */
        if (nodes_share_loopback(own, port->node) && port_receiver(port->node, socket->type, from, to, true))
            found = port->node;
    return found;
}

/* Finds the node that an address leads to, and the sender's address as that node sees it.
 * Returns a Route, or a negated errno. For TO_NOBODY the node is the sender's own. */
int port_route(Socket *socket, Place *to, Host *source, Node **node) {
    char text[PATH_MAX];
    Host own = socket->local.host,
         loopback = host_is_ipv4(to->host) ? host_from_ipv4(INADDR_LOOPBACK) : in6addr_loopback;
    Endpoint asked = place_endpoint(*to, AF_INET6);
    if (host_is_any(to->host)) to->host = loopback;
    if ((*node = host_node(to->host))) {
        *source = host_is_any(own) ? host_from_ipv4(socket->node->address) : own;
        if (!host_is_ipv4(*source)) return -ENETUNREACH;
        bool is_bound_locally = host_is_local(*source) && *node != socket->node;
        return is_bound_locally && !nodes_share_loopback(socket->node, *node) ? -EINVAL : TO_THE_RUN;
    }
    *source = host_is_any(own) ? loopback : own;
    bool is_local = host_is_local(to->host);
    if (is_local && (*node = local_receiver(socket, (Place){*source, socket->local.port}, *to))) return TO_THE_RUN;
    *node = socket->node;
    endpoint_format(&asked, text);
    return address_is_allowed(text, true) ? TO_OUTSIDE : is_local ? TO_NOBODY : FORBIDDEN;
}
