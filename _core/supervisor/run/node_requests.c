/* The client's requests about nodes, their processes and their network. nodes.py has the other half of each. */
#include "run/run.h"

void serve_node(void) {
    Node *node = node_named(take_text());
    node->is_service = take_number();
    node->has_network_files = take_number();
    node->sees_hidden_files = take_number();
}

/* Switches a node on or off. The client kills its processes next, so none has a chance to react. The names of the files
 * that lose data are added to `harmed`. */
void put_power_switch(Bytes *harmed) {
    Node *node = node_named(take_text());
    bool on = take_number();
    network_set_power(node, on);
    if (!on) unsynced_lose(node, harmed);
}

void serve_pause_node(void) {
    Node *node = node_named(take_text());
    node_pause(node, (int)take_number());
}

void serve_shift_clock(void) {
    Node *node = node_named(take_text());
    clock_shift(node, take_number());
}

void serve_pause_process(void) {
    Process *p = process_find((pid_t)take_number());
    if (p) process_pause(p, (int)take_number());
}

void serve_kill_process(void) {
    Process *p = process_find((pid_t)take_number());
    if (p && !kill(p->pid, SIGKILL)) signals_check(p);
}

void serve_change_flow(void) {
    int64_t id = take_number();
    FlowChange change = take_number();
    int directions = (int)take_number();
    Time until = take_number();
    flow_change(id, change, directions, until, take_number());
}

void serve_relay(void) {
    int64_t id = take_number();
    int side = take_number() != 0;
    size_t taken = take_number(), size;
    RelayEnd then = take_number();
    const char *data = take_bytes(&size);
    relay_put(id, side, taken, data, size, then);
}

/* Ends all that faults are doing to nodes that are up. */
void serve_heal(void) {
    Process *p;
    flows_heal();
    for (size_t i = 0; i < all_nodes.count; i++) {
        Node *node = all_nodes.items[i];
        node_pause(node, -node->pauses);
        clock_shift(node, -node->clock_shift);
    }
    LIST_EACH(p, all_processes, link) process_pause(p, -p->pauses);
}
