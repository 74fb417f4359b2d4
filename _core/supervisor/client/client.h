/* The connection to the client, which is the Python process that started the supervisor. */
/* clang-format off */
#pragma once

#include "base/base.h"
#include "client/protocol.h"

/* connection.c */
void client_connect(int fd);
bool client_is_gone(void);
bool client_await_request(void);

/* wire.c */
void wire_open(int fd);
bool wire_receive(void);
int64_t take_number(void);
const char *take_bytes(size_t *size);
const char *take_text(void);
char **take_texts(void);
void put_number(Bytes *message, int64_t number);
void put_bytes(Bytes *message, const void *data, size_t size);
void put_text(Bytes *message, const char *text);
void wire_send(Bytes *message);

/* events.c */
Bytes *event_add(EventKind kind);
Bytes *event_unsent(EventKind kind);
bool events_waiting(void);
void event_send_next(void);
