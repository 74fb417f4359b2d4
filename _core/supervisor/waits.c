/* Parks threads and wakes them, and tells the client what each waits for.
 *
 * Waking promises nothing: the handler of the thread's call runs again, and looks for itself whether
 * the call can finish, has timed out, or must wait on.
 */
#include "supervisor.h"

static TAILQ_HEAD(, Thread) retrying = TAILQ_HEAD_INITIALIZER(retrying);
static uint64_t progress; /* counts whatever might have let a `retry` wait end */
static int outside_waits;

static void wake_at_deadline(void *t) { wake(t); }

static void enter(Thread *t, Time until) {
    t->state = PARKED;
    deadline_set(&t->deadline, until, wake_at_deadline, t);
    if (t->wait.retry) TAILQ_INSERT_TAIL(&retrying, t, retrying);
    t->tried_at = progress;
    outside_waits += t->wait.outside;
    world.interventions += t->wait.outside;
}

/* Parks a thread in its call, until the call's deadline at the latest. If a signal is due, the call is
 * interrupted instead, and the verdict is GO. */
Verdict park(Thread *t, Wait wait) {
    if (t->state == DEAD) return GO;
    t->wait = wait;
    if (t->call.done && wait.ended_by == ANY_SIGNAL) t->wait.ended_by = ACTING_SIGNAL;
    bool must_halt = t->process->stopped && !t->halted && t->wait.ended_by < FATAL_SIGNAL;
    if (must_halt || ((t->signalled || wait.mask) && signal_ends_wait(t))) {
        descriptors_unwatch(t);
        futex_dequeue(t);
        return call_interrupt(t, &wait);
    }
    t->signalled = false;
    if (!t->call.waited) t->spun = t->idle_polls = 0;
    t->call.waited = true;
    enter(t, t->call.timed ? t->call.deadline : NEVER);
    return WAIT;
}

/* Parks a thread for a reason of our own, which the program cannot see. */
void park_between_calls(Thread *t, Wait wait, Time until) {
    t->wait = wait;
    t->wait.ended_by = NO_SIGNAL;
    enter(t, until);
}

/* Takes a parked thread out of everything that could wake it. */
void unpark(Thread *t) {
    assert(t->state == PARKED);
    deadline_cancel(&t->deadline);
    descriptors_unwatch(t);
    futex_dequeue(t);
    if (t->wait.retry) TAILQ_REMOVE(&retrying, t, retrying);
    outside_waits -= t->wait.outside;
}

void wake(Thread *t) {
    if (t->state != PARKED) return;
    unpark(t);
    schedule_add(t);
}

/* Wakes a thread to run before any other. A file operation that is permitted at once then leaves the
 * order of the run as it would be without a watch. */
void wake_first(Thread *t) {
    if (t->state != PARKED) return;
    unpark(t);
    schedule_next(t);
}

void waits_note_progress(void) { progress++; }

/* Wakes the `retry` waits that began before the latest progress. Returns whether there were any. */
bool waits_retry(void) {
    bool any = false;
    for (Thread *t; (t = TAILQ_FIRST(&retrying)) && t->tried_at != progress; any = true) wake(t);
    return any;
}

bool waits_on_outside(void) { return outside_waits > 0; }

void waits_describe(Bytes *message) {
    Process *p;
    TAILQ_FOREACH(p, &world.processes, link) {
        Bytes line = read_file("/proc/%d/cmdline", p->pid);
        put_number(message, p->tree->id);
        put_number(message, p->pid);
        put_number(message, command_id(p));
        put_bytes(message, line.data, line.size);
        free(line.data);
        put_number(message, p->thread_count);
        Thread *t;
        TAILQ_FOREACH(t, &p->threads, sibling) {
            put_text(message, t->state == PARKED ? t->wait.what : "nothing: it is running");
            put_number(message, t->deadline.place ? t->deadline.when : NEVER);
        }
    }
}
