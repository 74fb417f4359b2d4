/* The run's network: where addresses lead, and the calls on sockets. */
/* clang-format off */
#pragma once

#include "fs/fs.h"

/* addresses.c */
typedef struct { struct sockaddr_storage as; socklen_t size; } Endpoint;
typedef enum { TO_THE_RUN, TO_OUTSIDE, TO_NOBODY, FORBIDDEN } Route;
void addresses_configure(char **allowed);
int address_bind(const Borrowed *socket, Endpoint asked);
bool address_is_path(const Endpoint *endpoint);
void address_claim_unix(Endpoint *endpoint);
void address_bind_if_unbound(const Borrowed *socket, const Endpoint *peer);
int address_route(Thread *t, const Borrowed *socket, Endpoint *to);
bool addresses_are_translated(void);
void address_as_seen(Endpoint *real, bool own);
bool address_is_own(uint32_t last_word);
void address_format(const Endpoint *endpoint, char text[PATH_MAX]);

/* sockets.c */
int socket_check_destination(Thread *t, const Borrowed *socket, Args *args);
long socket_perform_naming(Thread *t, int address_arg, bool own);
long socket_perform_recvmsg(Thread *t);
void socket_hurry(const Borrowed *socket);
void sockets_list_unreachable(Bytes *message);
Handler on_socket, on_bind, on_listen, on_connect, on_socket_name, on_setsockopt;

/* backlog.c */
void backlog_note_reading(void);
void backlog_note_sending(const Borrowed *socket, size_t size);
bool backlog_settle(void);

/* traffic.c. The first two close the borrowed descriptor. */
HandlerResult socket_read(Thread *t, const Borrowed *socket);
HandlerResult socket_write(Thread *t, const Borrowed *socket);
Handler on_accept;
