/* The main loop: gives threads their turns, and moves the clock when none can run. */
#include "run/run.h"

enum { TURNS_BETWEEN_POLLS = 16 }; /* so that busy threads cannot starve one whose input has come */

/* Where the current request's budgets run out: a value of `counts.calls`, and a time on the real monotonic clock. */
static uint64_t last_call;
static Time last_real_time;

bool loop_out_of_calls(void) { return counts.calls >= last_call; }

/* Speed: this clock needs neither a system call nor the cycle counter, whose readings are trapped. */
static Time coarse_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return from_timespec(now);
}

bool loop_out_of_real_time(void) { return last_real_time != NEVER && coarse_clock() >= last_real_time; }

/* Takes the next thread to run out of the run queue. */
static Thread *pick(void) {
    static uint64_t turns; /* counted from this instant, so that earlier or replayed turns do not affect the order */
    static Time instant;
    Thread *t = schedule_chosen();
    if (!t) {
        if (instant != virtual_now) instant = virtual_now, turns = 0;
        if (++turns % TURNS_BETWEEN_POLLS == 0) {
            descriptors_collect(0);
            waits_retry();
        }
        t = schedule_draw(mix(instant, turns));
        Thread *receiver = t->process->receiver;
        if (receiver && receiver->state == RUNNABLE) t = receiver;
        t->process->receiver = NULL;
    }
    schedule_remove(t);
    return t;
}

static void move_clock(Time to) {
    if (to > virtual_now) {
        virtual_now = to;
        counts.jumps++;
    }
    deadlines_fire();
}

/* Lets virtual time pass as real time does, until outside input comes or a tick interrupts. */
static void wait_in_real_time(Time until) {
    Time start = real_clock(CLOCK_MONOTONIC);
    descriptors_collect(until - virtual_now);
    move_clock(MIN(until, time_add(virtual_now, real_clock(CLOCK_MONOTONIC) - start)));
}

/* Takes one step when no thread can run. It may queue an event, which ends `loop_run`. */
static void step_when_blocked(const Limits *limits) {
    sockets_notice_closes();
    if (descriptors_collect(0) || waits_retry() || descriptors_settle() || events_waiting()) return;
    if (watchdog_release_signal()) {
        signals_check_all(true);
        return;
    }
    Time next = deadlines_next();
    if (waits_on_outside() && MIN(next, limits->until) > virtual_now) {
        wait_in_real_time(MIN(next, limits->until));
    } else if (next == NEVER && !waits_on_outside() && (limits->until == NEVER || limits->stop_when_idle)) {
        signals_check_all(false); /* something may have been killed from outside */
        if (schedule_is_empty() && !events_waiting()) event_add(EVENT_IDLE);
    } else if (next <= limits->until) {
        move_clock(next);
    } else {
        move_clock(limits->until);
        event_add(EVENT_REACHED);
    }
}

/* Runs until there is an event for the client. */
void loop_run(Limits limits) {
    limits.until = MAX(limits.until, virtual_now);
    last_call = counts.calls + limits.calls;
    last_real_time = time_add(coarse_clock(), limits.real_time);
    watchdog_enable(true);
    while (!events_waiting()) {
        processes_free_dead();
        watchdog_between_turns();
        if (loop_out_of_calls() || loop_out_of_real_time()) {
            put_number(event_add(EVENT_OUT_OF_BUDGET), !loop_out_of_calls());
        } else if (!schedule_is_empty()) {
            turn_take(pick());
            Time creep = schedule_chosen() ? 0 : spin_creep();
            if (creep) move_clock(MIN(MIN(limits.until, deadlines_next()), virtual_now + creep));
            /* A run that is never blocked must not keep the client from acting at `until`. */
            if (creep && virtual_now == limits.until) event_add(EVENT_REACHED);
        } else {
            step_when_blocked(&limits);
        }
    }
    watchdog_enable(false);
}
