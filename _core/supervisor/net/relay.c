/* Lets the client read and rewrite a connection's bytes, as it must for faults in HTTP.
 *
 * What a program writes to a relayed connection goes to the client, which puts into the stream whatever is to be
 * sent in its place. Until the client has taken them, bytes count against the sender's buffer.
 */
#include "net/network.h"

/* Passes what the program has written to the client. A size of 0 is the end of its output. */
void relay_take(End *end, const char *data, size_t size) {
    if (!end->relays) return tcp_finish_sending(end);
    Bytes *event = event_add(EVENT_WRITTEN);
    put_number(event, end->flow->id);
    put_number(event, end->side);
    put_bytes(event, size ? data : "", size);
    end->relayed += MAX(size, 1);
}

/* The client has dealt with `taken` bytes of that side's, and sends these on its behalf. */
void relay_put(int64_t id, int side, size_t taken, const char *data, size_t size, RelayEnd then) {
    Flow *flow = flow_find(id);
    if (!flow || !flow->ends) return;
    if (then == RELAY_COPIES) return tcp_send_copy(flow, data, size), flows_deliver();
    End *end = &flow->ends[side];
    end->relayed -= MIN(taken, end->relayed);
    if (then == RELAY_STOPS && !end->relayed) end->relays = false;
    if (!end->has_fin && end->state != CLOSED) stream_append(&end->out, data, size);
    tcp_transmit(end);
    if (end->owes_reset && !end->relayed) tcp_abort(end, 0);
    else if (then == RELAY_CLOSES) tcp_finish_sending(end);
    if (end->socket) tcp_show(end->socket, NULL);
    tcp_collect(flow);
    flows_deliver();
}
