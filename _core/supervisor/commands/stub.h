/* What the supervisor (commands.c) and the stub for intercepted commands (stub.c) agree on. */
#pragma once

enum { ORDER_READ, ORDER_WRITE, ORDER_EXIT };

/* Filled in by the call NR_stub_asks(order, result of the last read). */
typedef struct {
    long kind;
    long number; /* the descriptor, or the exit code */
    long size;
    char data[65536];
} Order;
