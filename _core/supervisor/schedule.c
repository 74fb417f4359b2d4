/* Chooses which thread runs next, by seed, and moves the clock when none can. */
#include "supervisor.h"

enum { TURNS_BETWEEN_LOOKS = 16 }; /* so that busy threads cannot starve one whose input has come */

static ARRAY(Thread *) runnable;
static Thread *chosen; /* runs next, whatever the seed says */
static uint64_t turns;
static uint64_t last_call;
static Time last_real_time;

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

/* For a turn that a budget or a question has cut short: it goes on before any other. */
void schedule_next(Thread *t) {
    if (chosen) schedule_add(chosen);
    t->state = RUNNABLE;
    chosen = t;
}

bool schedule_out_of_calls(void) { return world.calls >= last_call; }

bool schedule_out_of_real_time(void) {
    return last_real_time != NEVER && real_clock(CLOCK_MONOTONIC) >= last_real_time;
}

static Thread *pick(void) {
    Thread *t = chosen;
    if (!t) {
        if (++turns % TURNS_BETWEEN_LOOKS == 0) {
            descriptors_collect(0);
            waits_retry();
        }
        t = runnable.items[mix(world.seed, turns) % runnable.count];
        Thread *receiver = t->process->receiver;
        if (receiver && receiver->state == RUNNABLE) t = receiver;
        t->process->receiver = NULL;
    }
    schedule_remove(t);
    return t;
}

static void move_clock(Time to) {
    if (to > world.now) {
        world.now = to;
        world.jumps++;
    }
    deadlines_fire();
}

/* Lets virtual time pass as real time does, until outside input comes or a tick interrupts. */
static void wait_in_real_time(Time until) {
    Time start = real_clock(CLOCK_MONOTONIC);
    descriptors_collect(until - world.now);
    move_clock(MIN(until, time_add(world.now, real_clock(CLOCK_MONOTONIC) - start)));
}

/* Takes one step when no thread can run. It may end the run with an event. */
static void step_when_blocked(const Limits *limits) {
    if (descriptors_collect(0) || waits_retry() || descriptors_settle() || backlog_settle()) return;
    if (watchdog_release_signal()) {
        signals_check_all(true);
        return;
    }
    Time next = deadlines_next();
    if (waits_on_outside() && MIN(next, limits->until) > world.now) {
        wait_in_real_time(MIN(next, limits->until));
    } else if (next == NEVER && !waits_on_outside() && (limits->until == NEVER || limits->stop_when_idle)) {
        signals_check_all(false); /* something may have been killed from outside */
        if (!runnable.count && !events_waiting()) event_add(EVENT_IDLE);
    } else if (next <= limits->until) {
        move_clock(next);
    } else {
        move_clock(limits->until);
        event_add(EVENT_REACHED);
    }
}

/* Runs until there is an event for the client. */
void schedule_run(Limits limits) {
    limits.until = MAX(limits.until, world.now);
    last_call = world.calls + limits.calls;
    last_real_time = time_add(real_clock(CLOCK_MONOTONIC), limits.real_time);
    watchdog_enable(true);
    while (!events_waiting()) {
        processes_free_dead();
        watchdog_between_turns();
        if (schedule_out_of_calls() || schedule_out_of_real_time()) {
            put_number(event_add(EVENT_OUT_OF_BUDGET), !schedule_out_of_calls());
        } else if (chosen || runnable.count) {
            turn_take(pick());
            Time creep = chosen ? 0 : spin_creep();
            if (creep) move_clock(MIN(MIN(limits.until, deadlines_next()), world.now + creep));
            /* A run that is never blocked must not keep the client from acting at `until`. */
            if (creep && world.now == limits.until) event_add(EVENT_REACHED);
        } else {
            step_when_blocked(&limits);
        }
    }
    watchdog_enable(false);
}
