/* The nodes: their addresses, and pausing one of them or one of its processes. */
#include "processes/processes.h"

/* Nodes are numbered from 127.1.0.1 on, without addresses that end in 0 or 255. So each block of 256 has 254 nodes. */
enum { FIRST_ADDRESS = 0x7f010000, NODES_A_BLOCK = 254 };

Nodes all_nodes;

/* Finds the node, or adds it. */
Node *node_named(const char *name) {
    for (size_t i = 0; i < all_nodes.count; i++)
        if (!strcmp(all_nodes.items[i]->name, name)) return all_nodes.items[i];
    Node *node = allocate(sizeof *node);
    node->name = duplicate(name);
    node->address = FIRST_ADDRESS + all_nodes.count / NODES_A_BLOCK * 256 + all_nodes.count % NODES_A_BLOCK + 1;
    APPEND(all_nodes, node);
    return node;
}

/* The node with that address, or NULL. */
Node *node_at(uint32_t address) {
    size_t index = (size_t)(address - FIRST_ADDRESS) / 256 * NODES_A_BLOCK + (address & 255) - 1;
    return index < all_nodes.count && all_nodes.items[index]->address == address ? all_nodes.items[index] : NULL;
}

static const char paused[] = "the end of a pause";

/* Parks the thread if it is paused. A pause is not a SIGSTOP, which a parent would learn of: the threads just get no
 * turn. */
bool thread_hold_if_paused(Thread *t) {
    if (!t->process->pauses && !t->process->tree->node->pauses) return false;
    park_between_calls(t, (Wait){.what = paused}, NEVER);
    t->signalled = true; /* this wait does not notice signals, so check afterwards */
    return true;
}

/* `change` is 1 for a pause that begins, and -1 for one that ends. */
void process_pause(Process *p, int change) {
    Thread *t;
    p->pauses = MAX(p->pauses + change, 0);
    LIST_EACH(t, p->threads, sibling)
        if (t->state == PARKED && t->wait.what == paused) wake(t);
}

void node_pause(Node *node, int change) {
    Process *p;
    node->pauses = MAX(node->pauses + change, 0);
    LIST_EACH(p, node->processes, on_node) process_pause(p, 0);
}
