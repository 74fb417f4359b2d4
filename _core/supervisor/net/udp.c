/* UDP. The datagrams between two ports are one flow, as they are to a firewall. */
#include "net/network.h"

/* Linux's default receive buffer, and about what it charges for a datagram besides its bytes. */
enum { RECEIVE_BUFFER = 212992, OVERHEAD = 832 };

typedef struct Known {
    Flow *flow;
    struct Known *next;
} Known;
static Known *known[4096]; /* a hash table, keyed by the sum of the two ports */

void udp_show(Socket *socket, const Borrowed *near) {
    bool has_input = socket->datagrams.first || socket->error;
    readiness_show(socket, (Readiness){.has_input = has_input, .has_room = true, .is_at_end = socket->stops_reading},
                   near);
}

void udp_drop_first(Socket *socket) {
    Datagram *datagram = socket->datagrams.first;
    LIST_REMOVE(socket->datagrams, datagram, link);
    socket->datagram_bytes -= datagram->size + OVERHEAD;
    free(datagram);
}

/* A datagram that nobody takes comes back as "port unreachable", which only a connected socket hears of. */
static void arrive(Flow *flow, int side, Packet packet) {
    Datagram *datagram = packet.datagram;
    bool is_lenient = nodes_share_loopback(flow->nodes[0], flow->nodes[1]);
    Socket *socket = port_receiver(flow->nodes[side], SOCK_DGRAM, flow->places[!side], flow->places[side], is_lenient);
    if (packet.kind == UNREACHABLE) {
        if (!socket || !socket->is_connected) return;
        socket->error = ECONNREFUSED;
    } else if (!socket || flow->refused_until > virtual_now) {
        free(datagram);
        return flow_send(flow, side, (Packet){.kind = UNREACHABLE}, 0);
    } else if (socket->datagram_bytes >=
               (socket->tuning.receive_buffer ? (size_t)socket->tuning.receive_buffer : RECEIVE_BUFFER)) {
        return free(datagram);
    } else {
        LIST_APPEND(socket->datagrams, datagram, link);
        socket->datagram_bytes += datagram->size + OVERHEAD;
    }
    readiness_announce(socket);
}

static bool is_at(const Flow *flow, int side, const Node *node, Place place) {
    return flow->nodes[side] == node && flow->places[side].port == place.port &&
           hosts_equal(flow->places[side].host, place.host);
}

/* Sends the datagram, and takes ownership of it. Its `to` is on that node. */
void udp_send(Socket *socket, Node *node, Datagram *datagram) {
    Packet packet = {.kind = DATAGRAM, .datagram = datagram};
    Known **bucket = &known[(datagram->from.port + datagram->to.port) % COUNT(known)];
    for (Known *one = *bucket; one; one = one->next)
        for (int side = 0; side < 2; side++)
            if (is_at(one->flow, side, socket->node, datagram->from) && is_at(one->flow, !side, node, datagram->to))
                return flow_send(one->flow, side, packet, datagram->size);
    Known *one = allocate(sizeof *one);
    *one = (Known){flow_open(SOCK_DGRAM, socket->node, node, datagram->from, datagram->to, arrive), *bucket};
    *bucket = one;
    flow_announce(one->flow);
    flow_send(one->flow, 0, packet, datagram->size);
}
