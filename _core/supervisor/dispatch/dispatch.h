/* Sends each stopped call to its handler. The handlers here are those that involve several folders. */
/* clang-format off */
#pragma once

#include "net/net.h"

/* When a call must stop. Speed: the filter lets harmless uses of a frequent call pass, by the low word of one
 * argument. */
typedef struct {
    enum { ALWAYS, IF_ONE_OF, IF_ANY_BIT_OR_ONE_OF, UNLESS_ANY_BIT, UNLESS_EQUAL } test;
    int arg;
    uint32_t values[3]; /* for IF_ANY_BIT_OR_ONE_OF, the first has the bits */
} Condition;

/* filter.c */
void filter_build(void);
void filter_install(void);

/* interfaces.c */
Handler on_interface;

/* calls.c */
const Condition *calls_condition(size_t number);
const char *calls_name(long number);
HandlerResult calls_dispatch(Thread *t);

/* transfers.c */
Handler on_read, on_write, on_copy;

/* spoilers.c */
void spoilers_check(Thread *t, Handler *handler);

/* exec.c */
Handler on_exec;
