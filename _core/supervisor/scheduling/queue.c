/* The run queue: the threads that can run, of which the seed picks the next. */
#include "scheduling/scheduling.h"

uint64_t run_seed;
Counts counts;

static ARRAY(Thread *) runnable;
static Thread *chosen; /* runs next, whatever the seed says */

void schedule_add(Thread *t) {
    t->state = RUNNABLE;
    t->place = runnable.count;
    APPEND(runnable, t);
}

void schedule_remove(Thread *t) {
    if (t == chosen) {
        chosen = NULL;
        return;
    }
    assert(t->state == RUNNABLE && runnable.items[t->place] == t);
    Thread *last = runnable.items[t->place] = runnable.items[--runnable.count];
    last->place = t->place;
}

/* Makes the thread run before any other. It is for a turn that a budget or a question to the client has cut short. */
void schedule_next(Thread *t) {
    if (chosen) schedule_add(chosen);
    t->state = RUNNABLE;
    chosen = t;
}

Thread *schedule_chosen(void) { return chosen; }

bool schedule_is_empty(void) { return !chosen && !runnable.count; }

/* The thread that the seed gives this turn to. It stays in the queue. */
Thread *schedule_draw(uint64_t turn) { return runnable.items[mix(run_seed, turn) % runnable.count]; }
