/* A node's sockets as /proc/net/tcp and its like list them, for netstat, ss, lsof and psutil. */
#include "net/network.h"

/* The socket's TCP state, as Linux numbers the states. */
int tcp_state_of(const Socket *socket) {
    const End *end = socket->end;
    if (socket->type == SOCK_DGRAM) return socket->is_connected ? TCP_ESTABLISHED : TCP_CLOSE;
    if (!end || end->state == CLOSED) return socket->listens ? TCP_LISTEN : TCP_CLOSE;
    if (end->state == CONNECTING) return TCP_SYN_SENT;
    if (!end->has_fin) return end->got_fin ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
    if (end->got_fin) return end->closed_first ? TCP_CLOSING : TCP_LAST_ACK;
    return end->acknowledged > end->out.written ? TCP_FIN_WAIT2 : TCP_FIN_WAIT1;
}

/* Prints an address and port in hexadecimal. An IPv4 address is the last of the four words. */
static void print_place(Bytes *out, Place place, int family) {
    for (int word = family == AF_INET ? 3 : 0; word < 4; word++) bytes_print(out, "%08X", place.host.s6_addr32[word]);
    bytes_print(out, ":%04X ", place.port);
}

/* Writes one of the node's tables. `name` is "tcp", "tcp6", "udp" or "udp6". */
void tables_show(Bytes *out, Node *node, const char *name) {
    int type = *name == 't' ? SOCK_STREAM : SOCK_DGRAM, family = name[3] ? AF_INET6 : AF_INET, row = 0;
    Socket *socket;
    sockets_notice_closes();
    bytes_print(out,
                "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n");
    LIST_EACH(socket, all_sockets, link) {
        if (socket->node != node || socket->type != type || socket->family != family) continue;
        if (type == SOCK_STREAM ? tcp_state_of(socket) == TCP_CLOSE : !socket->port) continue;
        bytes_print(out, "%4d: ", row++);
        print_place(out, socket->local, family);
        print_place(out, socket->remote, family);
        bytes_print(out, "%02X 00000000:%08zX 00:00000000 00000000 %5u        0 %lu 1 0000000000000000 100 0 0 10 0\n",
                    tcp_state_of(socket), socket->end ? tcp_unread(socket->end) : socket->datagram_bytes, geteuid(),
                    (unsigned long)socket->inode);
    }
}
