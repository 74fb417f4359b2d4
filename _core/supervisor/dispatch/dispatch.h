/* Sends each stopped call to its handler. The handlers here are those that involve several folders. */
/* clang-format off */
#pragma once

#include "net/net.h"

/* When a call must stop. Speed: the filter lets harmless uses of a frequent call pass, by the low word of one
 * argument. */
typedef struct {
    enum { ALWAYS, IF_ONE_OF, IF_ANY_BIT_OR_ONE_OF, UNLESS_ANY_BIT, UNLESS_EQUAL } test;
    int arg;
    /* A test of bits takes its mask from `values[0]`. A "one of" test reads all three, so a shorter list repeats a
     * value. */
    uint32_t values[3];
} Condition;

/* filter.c */
void filter_build(void);
void filter_install(void);
bool filter_only_notices(Thread *t);

/* interfaces.c */
Handler on_interface;

/* calls.c */
const Condition *calls_condition(size_t number);
const char *calls_name(long number);
bool calls_take_hit(Thread *t);
HandlerResult calls_dispatch(Thread *t);

/* transfers.c */
Handler on_read, on_write, on_copy;

/* spoilers.c */
void spoilers_check(Thread *t, Handler *handler);

/* startups.c. A skipped start-up has `diverged` if it did not go as in the baseline, so that the run may be wrong. */
typedef struct { int64_t skipped, diverged; } StartupCounts;
extern StartupCounts startup_counts;
void startups_configure(int file);
bool startups_are_recorded(void);
HandlerResult startup_dispatch(Thread *t, Handler *handler);
void startup_notice_call(Thread *t);
void startup_notice_signal(Thread *t);
bool startup_is_skipped(const Process *p);
bool startup_skips_ahead(Thread *t);

/* exec.c */
Handler on_exec;
