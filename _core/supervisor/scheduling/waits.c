/* Parks threads and wakes them.
 *
 * Waking promises nothing: the handler of the thread's call runs again, and looks for itself whether
 * the call can finish, has timed out, or must wait on.
 */
#include "scheduling/scheduling.h"

static LIST(Thread) retrying;
static uint64_t progress; /* counts whatever might have let a `retry` wait end */
static int outside_waits;

void wake_at_deadline(void *thread) {
    Thread *t = thread;
    t->has_timed_out = true;
    wake(t);
}

/* Parks the thread with the wait in `t->wait`. Handlers call `park` instead. */
void wait_begin(Thread *t, Time until) {
    t->state = PARKED;
    t->parked_at = virtual_now;
    t->has_timed_out = false;
    deadline_set(&t->deadline, until, wake_at_deadline, t);
    if (t->wait.retry) LIST_APPEND(retrying, t, retrying);
    t->tried_at = progress;
    outside_waits += t->wait.outside;
    counts.interventions += t->wait.outside;
}

/* Parks a thread for a reason of our own, which the program cannot see. */
void park_between_calls(Thread *t, Wait wait, Time until) {
    t->wait = wait;
    t->wait.ended_by = NO_SIGNAL;
    wait_begin(t, until);
}

/* Takes a parked thread out of everything that could wake it. */
void unpark(Thread *t) {
    assert(t->state == PARKED);
    if (t->wait.ended_by != NO_SIGNAL && virtual_now > t->parked_at) t->awake_since = virtual_now;
    deadline_cancel(&t->deadline);
    if (t->wait.cancel) t->wait.cancel(t);
    if (t->wait.retry) LIST_REMOVE(retrying, t, retrying);
    outside_waits -= t->wait.outside;
}

void wake(Thread *t) {
    if (t->state != PARKED) return;
    unpark(t);
    schedule_add(t);
}

/* Wakes a thread to run before any other. A file operation that is permitted at once then leaves the order of the run
 * as it would be had fs/watch.c not asked the client about it. */
void wake_first(Thread *t) {
    if (t->state != PARKED) return;
    unpark(t);
    schedule_next(t);
}

void waits_note_progress(void) { progress++; }

/* Wakes the `retry` waits that began before the latest progress. Returns whether there were any. */
bool waits_retry(void) {
    bool any = false;
    for (Thread *t; (t = retrying.first) && t->tried_at != progress; any = true) wake(t);
    return any;
}

bool waits_on_outside(void) { return outside_waits > 0; }
