/* TCP as programs can observe it on Linux: opening, flow control, closing and resets. timers.c has the timers.
 *
 * A packet stands for all that its sender has sent so far, so one that gets through makes up for those that were
 * lost, as fast retransmission does. There is no congestion control, and no limit on bandwidth.
 */
#include "net/network.h"

/* A real send buffer grows to about this on a fast link, and a receive buffer grows as long as it is read. */
enum { SEND_BUFFER = 2560 * 1024, FIRST_RECEIVE_BUFFER = 128 * 1024, LARGEST_RECEIVE_BUFFER = 6 * 1024 * 1024 };
enum { SEGMENT = 64 * 1024 }; /* about the size of a segment on loopback */
#define TIME_WAIT (60 * SECOND)

End *end_peer(const End *end) { return &end->flow->ends[!end->side]; }

size_t tcp_unread(const End *end) { return end->received - end_peer(end)->out.read; }

static size_t send_buffer(const End *end) { return end->tuning.send_buffer ? end->tuning.send_buffer : SEND_BUFFER; }

/* The bytes that take room in the send buffer: those not yet acknowledged, and those that the client holds. */
static size_t queued(const End *end) {
    return end->out.written - MIN(end->acknowledged, end->out.written) + end->relayed;
}

size_t tcp_room(const End *end) { return send_buffer(end) - MIN(queued(end), send_buffer(end)); }

/* Makes the program's descriptor show what a call would find. */
void tcp_show(Socket *socket, const Borrowed *near) {
    const End *end = socket->end;
    Readiness state = {.has_input = socket->arrivals.first, .has_room = !socket->listens};
    if (end) {
        state.has_input = tcp_unread(end);
        /* As on Linux, a socket shows as writable only while a third of its buffer is free. */
        state.has_room = socket->stops_writing || (end->state == OPEN && queued(end) <= send_buffer(end) / 3 * 2);
    }
    state.is_at_end = socket->stops_reading || socket->saw_fin;
    state.is_hung_up = socket->is_over || (state.is_at_end && socket->stops_writing);
    state.has_error = socket->error;
    readiness_show(socket, state, near);
}

static void show(End *end) {
    if (end->socket) tcp_show(end->socket, NULL);
}

/* The position in the peer's stream up to which this end has room. A window that was offered never shrinks. */
static uint64_t window_end(const End *end) {
    size_t buffer = end->tuning.receive_buffer ? (size_t)end->tuning.receive_buffer : end->receive_buffer;
    return MAX(end_peer(end)->out.read + buffer, end->window_offered);
}

static void send_new(End *end, PacketKind kind, size_t new_bytes) {
    end->window_offered = window_end(end);
    Packet packet = {kind, end->sent, end->received + end->got_fin, end->window_offered, NULL};
    flow_send(end->flow, end->side, packet, new_bytes);
}

void tcp_send(End *end, PacketKind kind) { send_new(end, kind, 0); }

/* Sends what the peer's window has room for. */
void tcp_transmit(End *end) {
    uint64_t limit = MIN(end->out.written, end->window_end), size = limit - MIN(end->sent, limit);
    if (limit == end->out.written) limit += end->has_fin;
    if (end->state == OPEN && limit > end->sent && !tcp_is_in_recovery(end)) {
        end->sent = limit;
        send_new(end, DATA, size);
    }
    tcp_timer_update(end);
}

/* Notes that the program has read `size` bytes. The peer is told of the new room once there is enough. */
void tcp_note_read(End *end, size_t size) {
    end_peer(end)->out.read += size;
    /* A read of half the buffer doubles it. The room is announced if the peer knows of less than half of the window,
     * and would gain half of the window or a whole segment. */
    if (size >= end->receive_buffer / 2) end->receive_buffer = MIN(2 * end->receive_buffer, LARGEST_RECEIVE_BUFFER);
    uint64_t window = window_end(end) - end_peer(end)->out.read, gain = window_end(end) - end->window_offered;
    bool is_narrow = end->window_offered - end->received < window / 2;
    if (end->state == OPEN && !end->got_fin && is_narrow && gain >= MIN(window / 2, SEGMENT)) tcp_send(end, ACK);
}

static void hold_port(End *end, Port *port) {
    end->port = port;
    end->holds_port_loosely = end->tuning.reuses_address || end->tuning.reuses_port;
    port->connections[end->holds_port_loosely]++;
}

/* Detaches the socket from its end, once that is closed and has nothing left to read. */
void tcp_let_go(Socket *socket) {
    End *end = socket->end;
    if (!end || end->state != CLOSED || tcp_unread(end)) return;
    socket->end = NULL, end->socket = NULL;
}

/* Ends the connection at this end, without telling the peer. The program gets the error, unless it is 0. */
void tcp_fail(End *end, int error) {
    if (end->state == CLOSED) return;
    tcp_timers_catch_up(end->flow);
    end->state = CLOSED;
    if (end->port) end->port->connections[end->holds_port_loosely]--;
    tcp_timer_update(end);
    tcp_timer_update(end_peer(end));
    Socket *socket = end->socket;
    if (!socket) return;
    socket->error = error;
    socket->is_over = true;
    port_unbind(socket);
    tcp_show(socket, NULL);
    tcp_let_go(socket);
}

/* Like `tcp_fail`, with a reset for the peer. */
void tcp_abort(End *end, int error) {
    if (end->state == OPEN) tcp_send(end, RESET);
    tcp_fail(end, error);
}

void tcp_take_reset(End *end) {
    bool is_close_wait = end->got_fin && !(end->socket && end->socket->stops_writing);
    tcp_fail(end, end->state == CONNECTING ? ECONNREFUSED : is_close_wait ? EPIPE : ECONNRESET);
}

/* Frees a connection that nothing refers to any more. */
void tcp_collect(Flow *flow) {
    End *ends = flow->ends;
    if (!ends || flow->packets) return;
    for (int side = 0; side < 2; side++)
        if (ends[side].socket || (ends[side].state != CLOSED && ends[side].state != UNBORN)) return;
    free(ends[0].out.ring);
    free(ends[1].out.ring);
    processes_free_later(ends);
    flow->ends = NULL;
    flow_remove(flow);
}

static Socket *listener_for(const Flow *flow) {
    bool is_lenient = nodes_share_loopback(flow->nodes[0], flow->nodes[1]);
    return port_receiver(flow->nodes[1], SOCK_STREAM, flow->places[0], flow->places[1], is_lenient);
}

/* A listener with a full queue ignores a SYN. But here one thread can connect many times before the listener has
 * had a turn, so the SYN is offered again a moment later, for as long as the listener keeps accepting. */
static void syn_arrives(End *end, Packet packet) {
    Flow *flow = end->flow;
    if (end->state == OPEN) return tcp_send(end, ACK);
    Socket *listener = flow->refused_until > virtual_now ? NULL : listener_for(flow);
    if (!listener || end->state == CLOSED) return tcp_send(end, RESET);
    if (listener->waiting > listener->backlog) {
        /* `accepts_seen` is the listener's count at the last offer, plus 1 so that 0 can mean no offer yet. */
        if (end->accepts_seen != listener->accepted + 1) flow_deliver_later(flow, 1, packet, virtual_now + MICROSECOND);
        end->accepts_seen = listener->accepted + 1;
        return;
    }
    end->state = ACCEPTING;
    end->tuning = listener->tuning;
    end->window_end = packet.window_end;
    tcp_send(end, SYN_ACK);
    tcp_timer_update(end);
    if (!end->port) hold_port(end, listener->port);
}

/* Queues the connection for accept, at the last packet of the handshake. Returns false if the listener has gone. */
static bool join_queue(End *end) {
    Flow *flow = end->flow;
    Socket *listener = listener_for(flow);
    if (!listener) return false;
    Socket *socket = end->socket = socket_add(listener->node, listener->family, SOCK_STREAM);
    options_inherit(socket, listener);
    socket->local = flow->places[1], socket->remote = flow->places[0];
    socket->end = end;
    socket->is_connected = true;
    end->state = OPEN;
    tcp_timer_note_progress(end);
    LIST_APPEND(listener->arrivals, socket, arrival);
    listener->waiting++;
    readiness_announce(listener);
    return true;
}

static void take_acknowledgement(End *end, Packet packet) {
    bool has_progress = packet.received > end->acknowledged || packet.window_end > end->window_end;
    end->window_end = MAX(end->window_end, packet.window_end);
    /* A wider window alone restarts the timer only if nothing is waiting to be acknowledged. */
    if (has_progress && (packet.received > end->acknowledged || end->sent == end->acknowledged))
        tcp_timer_note_progress(end);
    end->acknowledged = MAX(end->acknowledged, packet.received);
}

/* Accepts a packet's data. Returns false if nobody will ever read it, so that the connection has been reset. */
static bool take_data(End *end, Packet packet) {
    Socket *socket = end->socket;
    uint64_t written = end_peer(end)->out.written, reach = MIN(packet.sent, written);
    if (end->is_copy) {
        end->received = end_peer(end)->out.read = reach;
        tcp_finish_sending(end);
    } else if (reach > end->received) {
        if (!socket || (socket->stops_reading && socket->stops_writing)) return tcp_abort(end, ECONNRESET), false;
        end->received = reach;
        readiness_announce(socket);
    }
    if (packet.sent > written && !end->got_fin) {
        end->got_fin = true;
        if (socket) socket->saw_fin = true;
    }
    return true;
}

static void arrive(Flow *flow, int side, Packet packet) {
    End *end = &flow->ends[side];
    if (packet.kind == RESET) return end->state == UNBORN ? (void)0 : tcp_take_reset(end);
    if (packet.kind == SYN) return syn_arrives(end, packet);
    if (end->state == CLOSED && end->closed_cleanly) return packet.kind == ACK ? (void)0 : tcp_send(end, ACK);
    if (end->state == CLOSED || end->state == UNBORN || (end->state == ACCEPTING && !join_queue(end))) {
        tcp_send(end, RESET);
        return end->state == ACCEPTING ? tcp_fail(end, 0) : (void)0;
    }
    if (end->state == CONNECTING) end->state = OPEN, tcp_timer_note_progress(end);
    end->last_heard = virtual_now;
    end->unanswered = 0;
    take_acknowledgement(end, packet);
    if (packet.kind == DATA && !take_data(end, packet)) return;
    if (packet.kind != ACK) tcp_send(end, ACK);
    if (end->got_fin && end->has_fin && end->acknowledged > end->out.written) {
        end->closed_cleanly = true;
        if (end->closed_first) end->port->held_until[end->holds_port_loosely] = time_add(virtual_now, TIME_WAIT);
        return tcp_fail(end, 0);
    }
    tcp_transmit(end);
    show(end);
}

static End *open_connection(Node *from, Node *to, Place source, Place target) {
    Flow *flow = flow_open(SOCK_STREAM, from, to, source, target, arrive);
    End *ends = flow->ends = allocate(2 * sizeof *ends);
    for (int side = 0; side < 2; side++)
        ends[side] =
            (End){.flow = flow, .side = side, .receive_buffer = FIRST_RECEIVE_BUFFER, .last_heard = virtual_now};
    ends->tuning = default_tuning;
    ends->state = CONNECTING;
    return ends;
}

/* Begins the handshake. The socket is bound, and has its `remote` address, which is on that node. */
void tcp_connect(Socket *socket, Node *node) {
    End *end = socket->end = open_connection(socket->node, node, socket->local, socket->remote);
    end->socket = socket;
    end->tuning = socket->tuning;
    hold_port(end, socket->port);
    port_unbind(socket);
    flow_announce(end->flow);
    tcp_send(end, SYN);
    tcp_timer_update(end);
}

/* Sends the bytes to the flow's server on a new connection, which is closed once an answer begins to come. */
void tcp_send_copy(const Flow *original, const char *data, size_t size) {
    End *end = open_connection(original->nodes[0], original->nodes[1], original->places[0], original->places[1]);
    end->is_copy = true;
    hold_port(end, original->ends[0].port);
    stream_append(&end->out, data, size);
    tcp_send(end, SYN);
    tcp_timer_update(end);
}

/* Notes that no more bytes will join `out`. */
void tcp_finish_sending(End *end) {
    if (end->has_fin) return;
    end->has_fin = true;
    end->closed_first = !end->got_fin;
    tcp_transmit(end);
}

/* Resets the connections that were never accepted. */
void tcp_stop_listening(Socket *listener) {
    for (Socket *socket; (socket = listener->arrivals.first);) {
        End *end = socket->end;
        LIST_REMOVE(listener->arrivals, socket, arrival);
        if (end) end->socket = NULL, tcp_abort(end, 0), tcp_collect(end->flow);
        socket_remove(socket);
    }
    listener->listens = false;
    listener->waiting = 0;
}

/* Handles the close of the program's last descriptor. Unread data, or a linger of 0, makes that a reset. */
void tcp_close(Socket *socket) {
    End *end = socket->end;
    tcp_stop_listening(socket);
    if (!end) return;
    bool resets = tcp_unread(end) || (socket->tuning.linger.l_onoff && !socket->tuning.linger.l_linger);
    end->socket = NULL;
    end->is_orphan = true;
    if (end->state != OPEN) tcp_fail(end, 0);
    else if (resets && end->relayed) end->owes_reset = true;
    else if (resets) tcp_abort(end, 0);
    else if (!socket->stops_writing) relay_take(end, NULL, 0);
    tcp_collect(end->flow);
}
