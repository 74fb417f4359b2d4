/* The run's network: the calls on sockets, and what the client can do to connections.
 * network.h explains how it works. */
/* clang-format off */
#pragma once

#include "fs/fs.h"

/* setup.c */
typedef struct {
    char **allowed;  /* the outside addresses that may be reached */
    bool asks;       /* each new flow waits for the client's answer */
    bool records;    /* keeps the record of traffic */
} NetworkSettings;
void network_configure(const NetworkSettings *settings);
void network_set_power(Node *node, bool on);

/* addresses.c */
void addresses_list_unreachable(Bytes *message);

/* readiness.c */
bool sockets_notice_closes(void);
bool socket_is_simulated(const Borrowed *file);

/* sockets.c and options.c */
Handler on_socket, on_bind, on_listen, on_connect, on_accept, on_shutdown, on_socket_name, on_socket_count,
    on_setsockopt, on_getsockopt;

/* transfers.c. The first two close the borrowed descriptor. */
HandlerResult socket_read(Thread *t, const Borrowed *file);
HandlerResult socket_write(Thread *t, const Borrowed *file);
HandlerResult socket_send_file(Thread *t, const Borrowed *from, const Borrowed *to);

/* flows.c. A flow that has ended is ignored. */
void flow_change(int64_t id, FlowChange change, int directions, Time until, Time delay);
void flows_heal(void);
void flows_list(Bytes *message);
void flows_list_traffic(Bytes *message);

/* relay.c */
void relay_put(int64_t id, int side, size_t taken, const char *data, size_t size, RelayEnd then);
