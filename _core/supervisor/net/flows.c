/* Flows: carries packets between two nodes, loses or delays them as the client says, and records the traffic. */
#include "net/network.h"

enum { MOST_RECORDS = 200000 };

typedef struct {
    Flow *flow;
    int to;
    Packet packet;
    Deadline deadline;
} Delivery;

/* What one side of a flow did at one instant. */
typedef struct {
    Time when;
    TrafficKind kind;
    int64_t flow;
    const Node *from, *to;
    int port;
    size_t size;
} Record;

Flows all_flows;
static LIST(Flow) by_id[4096];
#define BUCKET(id) by_id[(id) % COUNT(by_id)]

static bool asks_client, keeps_records;
static ARRAY(Delivery) due;  /* sent by a handler, to arrive when it has finished */
static ARRAY(Delivery) held; /* packets of flows that await the client's answer; here `to` is the sender's side */
static ARRAY(Record) records;

void flows_configure(bool asks, bool records_traffic) { asks_client = asks, keeps_records = records_traffic; }

static void put_flow(Bytes *message, const Flow *flow) {
    put_number(message, flow->id);
    put_text(message, flow->nodes[0]->name);
    put_text(message, flow->nodes[1]->name);
    put_number(message, flow->places[1].port);
    put_number(message, flow->type == SOCK_STREAM);
}

Flow *flow_open(int type, Node *from, Node *to, Place source, Place target, void (*arrive)(Flow *, int, Packet)) {
    static int64_t count;
    Flow *flow = allocate(sizeof *flow);
    *flow = (Flow){.id = ++count, .type = type, .nodes = {from, to}, .places = {source, target}, .arrive = arrive};
    LIST_APPEND(all_flows, flow, link);
    LIST_PREPEND(BUCKET(flow->id), flow, bucket);
    return flow;
}

/* Tells the client of a new flow, if it asked for that. The flow's packets then wait until it answers. */
void flow_announce(Flow *flow) {
    if ((flow->awaits_client = asks_client)) put_flow(event_add(EVENT_FLOW), flow);
}

Flow *flow_find(int64_t id) {
    Flow *flow;
    LIST_EACH(flow, BUCKET(id), bucket)
        if (flow->id == id) break;
    return flow;
}

void flow_remove(Flow *flow) {
    LIST_REMOVE(all_flows, flow, link);
    LIST_REMOVE(BUCKET(flow->id), flow, bucket);
    processes_free_later(flow);
}

static Time delay_of(const Direction *direction) { return direction->delay_until > virtual_now ? direction->delay : 0; }

Time flow_round_trip(const Flow *flow) {
    return time_add(delay_of(&flow->directions[0]), delay_of(&flow->directions[1]));
}

static bool loses(const Flow *flow, int side) {
    return flow->directions[side].lost_until > virtual_now || flow->nodes[0]->is_off || flow->nodes[1]->is_off;
}

/* Whether a packet and its answer would pass at once. */
bool flow_is_sound(const Flow *flow) {
    return !loses(flow, 0) && !loses(flow, 1) && !flow_round_trip(flow) && !flow->packets;
}

static void record(Flow *flow, int side, TrafficKind kind, size_t size) {
    size_t *place = &flow->directions[side].last_record;
    Record *last = *place ? &records.items[*place - 1] : NULL;
    if (last && last->when == virtual_now && last->kind == kind) {
        last->size += size;
    } else if (keeps_records && records.count < MOST_RECORDS) {
        const Node *from = flow->nodes[side], *to = flow->nodes[!side];
        APPEND(records, (Record){virtual_now, kind, flow->id, from, to, flow->places[1].port, size});
        *place = records.count;
    }
}

static void deliver(Delivery delivery) {
    Flow *flow = delivery.flow;
    flow->packets--;
    if (flow->nodes[delivery.to]->is_off) free(delivery.packet.datagram);
    else flow->arrive(flow, delivery.to, delivery.packet);
    if (flow->ends) tcp_collect(flow);
}

/* Delivers all that has been sent without a delay, and the answers to it. */
void flows_deliver(void) {
    for (size_t i = 0; i < due.count; i++) deliver(due.items[i]);
    due.count = 0;
}

static void deliver_delayed(void *delivery) {
    deliver(*(Delivery *)delivery);
    free(delivery);
    flows_deliver();
}

void flow_deliver_later(Flow *flow, int to, Packet packet, Time when) {
    Delivery *delivery = allocate(sizeof *delivery);
    *delivery = (Delivery){.flow = flow, .to = to, .packet = packet};
    flow->packets++;
    deadline_set(&delivery->deadline, when, deliver_delayed, delivery);
}

/* Sends a packet. `new_bytes` are those that it carries for the first time. */
void flow_send(Flow *flow, int side, Packet packet, size_t new_bytes) {
    Direction *direction = &flow->directions[side];
    if (flow->awaits_client) {
        flow->packets++;
        APPEND(held, (Delivery){.flow = flow, .to = side, .packet = packet});
        return;
    }
    bool is_lost = loses(flow, side);
    if (new_bytes || packet.kind == SYN || packet.kind == RESET) {
        TrafficKind kind = new_bytes ? TRAFFIC_DATA : packet.kind == SYN ? TRAFFIC_CONNECT : TRAFFIC_RESET;
        record(flow, side, is_lost ? TRAFFIC_LOST : kind, new_bytes);
    }
    if (is_lost) return free(packet.datagram);
    direction->last_arrival = MAX(direction->last_arrival, time_add(virtual_now, delay_of(direction)));
    if (direction->last_arrival > virtual_now) return flow_deliver_later(flow, !side, packet, direction->last_arrival);
    flow->packets++;
    APPEND(due, (Delivery){.flow = flow, .to = !side, .packet = packet});
}

/* Sends the packets that were held while the flow awaited the client's answer. */
static void start(Flow *flow) {
    size_t kept = 0;
    flow->awaits_client = false;
    for (size_t i = 0; i < held.count; i++) {
        Delivery one = held.items[i];
        if (one.flow != flow) {
            held.items[kept++] = one;
            continue;
        }
        flow->packets--;
        flow_send(flow, one.to, one.packet, one.packet.datagram ? one.packet.datagram->size : 0);
    }
    held.count = kept;
}

/* Refuses the flow, as a firewall would: both ends are reset at once, and a new connection is refused. */
static void refuse(Flow *flow, Time until) {
    flow->refused_until = MAX(flow->refused_until, until);
    if (!flow->ends || flow->ends[1].state == UNBORN) return;
    for (int side = 0; side < 2; side++) {
        record(flow, side, TRAFFIC_RESET, 0);
        tcp_take_reset(&flow->ends[side]);
    }
}

static void update_timers(Flow *flow) {
    for (int side = 0; flow->ends && side < 2; side++) tcp_timer_update(&flow->ends[side]);
}

/* Applies the client's change to a flow. `directions` has a bit for each side whose packets are meant. */
void flow_change(int64_t id, FlowChange change, int directions, Time until, Time delay) {
    sockets_notice_closes();
    Flow *flow = flow_find(id);
    if (!flow) return;
    tcp_timers_catch_up(flow);
    for (int side = 0; side < 2; side++) {
        Direction *direction = &flow->directions[side];
        if (!(directions & 1 << side)) continue;
        if (change == FLOW_LOSE) direction->lost_until = MAX(direction->lost_until, until);
        if (change == FLOW_DELAY) direction->delay = delay, direction->delay_until = until;
        if (change == FLOW_RELAY && flow->ends) flow->ends[side].relays = true;
    }
    if (change == FLOW_REFUSE) refuse(flow, until);
    if (change == FLOW_START) start(flow);
    update_timers(flow);
    if (flow->ends) tcp_collect(flow);
    flows_deliver();
}

/* Ends every fault, and asks about no more flows. */
void flows_heal(void) {
    Flow *flow;
    asks_client = false;
    LIST_EACH(flow, all_flows, link) {
        flow->refused_until = 0;
        for (int side = 0; side < 2; side++) flow->directions[side].lost_until = flow->directions[side].delay_until = 0;
    }
}

/* Lists the flows that can still carry something, oldest first. */
void flows_list(Bytes *message) {
    Flow *flow;
    sockets_notice_closes();
    LIST_EACH(flow, all_flows, link) {
        const End *ends = flow->ends;
        bool is_held[2] = {true, true};
        for (int side = 0; ends && side < 2; side++)
            is_held[side] = ends[side].state != UNBORN && ends[side].state != CLOSED && !ends[side].is_orphan;
        if (flow->awaits_client || !(is_held[0] || is_held[1])) continue;
        put_flow(message, flow);
        put_number(message, ends ? MAX(ends[0].last_heard, ends[1].last_heard) : 0);
        /* `is_cut` in nodes.py: packets are being lost, or just one end has closed, and not by an exchange of FINs. */
        put_number(message, loses(flow, 0) || loses(flow, 1) ||
                                (ends && ends[0].closed_cleanly == ends[1].closed_cleanly &&
                                 (ends[0].state == CLOSED) != (ends[1].state == CLOSED)));
    }
}

void flows_list_traffic(Bytes *message) {
    for (size_t i = 0; i < records.count; i++) {
        const Record *one = &records.items[i];
        put_number(message, one->when);
        put_number(message, one->kind);
        put_number(message, one->flow);
        put_text(message, one->from->name);
        put_text(message, one->to->name);
        put_number(message, one->port);
        put_number(message, (int64_t)one->size);
    }
}
