/* Sets the network up, and connects a node to it or cuts it off. */
#include "net/network.h"

void network_configure(const NetworkSettings *settings) {
    addresses_configure(settings->allowed);
    flows_configure(settings->asks, settings->records);
    readiness_start(socket_closed);
    views_show_sockets = tables_show;
}

/* Switches a node's network on or off. When off, it drops its connections without a reset, and receives no packets. */
void network_set_power(Node *node, bool on) {
    Flow *flow;
    Socket *socket;
    sockets_notice_closes();
    LIST_EACH(flow, all_flows, link) tcp_timers_catch_up(flow);
    node->is_off = !on;
    LIST_EACH(flow, all_flows, link)
        for (int side = 0; flow->ends && side < 2; side++)
            if (!on && flow->nodes[side] == node && flow->ends[side].state != UNBORN)
                tcp_fail(&flow->ends[side], ECONNABORTED);
            else tcp_timer_update(&flow->ends[side]);
    LIST_EACH(socket, all_sockets, link)
        if (!on && socket->node == node) port_unbind(socket);
    if (!on) ports_clear(node);
}
