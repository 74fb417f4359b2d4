/* Telling the time, and sleeping. Most readings never come here: see vdso.c. */
#include "time/time.h"

#include <sys/time.h>
#include <sys/times.h>

/* Computing takes no virtual time, but a loop that waits for a CPU-time clock must end. So these
 * clocks move by this much at each reading. */
#define CPU_TIME_A_READING (100 * MICROSECOND)

Time clock_epoch;

static bool tells_date(clockid_t clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_REALTIME_ALARM ||
           clock == CLOCK_TAI;
}

/* Negative ids name the CPU-time clocks of other threads and processes. */
static bool counts_cpu_time(clockid_t clock) {
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

/* Linux has no clock with the id 10. */
bool clock_is_virtual(clockid_t clock) { return !counts_cpu_time(clock) && clock <= CLOCK_TAI && clock != 10; }

/* What the clock showed at virtual time 0, allowing for any shift of the node's wall clock. */
static Time clock_start(Thread *t, clockid_t clock) {
    return tells_date(clock) ? clock_epoch + t->process->tree->node->clock_shift : UPTIME_AT_START;
}

/* The virtual time at which a clock shows this reading, which is a deadline in the thread's call. */
Time clock_to_virtual(Thread *t, clockid_t clock, Time reading) {
    t->call.by_date = tells_date(clock);
    return reading == NEVER ? NEVER : reading - clock_start(t, clock);
}

/* The new virtual time of a deadline that was given as a date, after the latest jump of the node's wall clock. */
Time clock_after_step(const Node *node, Time deadline) {
    return deadline == NEVER ? NEVER : MAX(time_add(deadline, -node->clock_step), virtual_now);
}

/* Sets the node's wall clock forward, or back. As on Linux, waits for a date follow it. */
void clock_shift(Node *node, Time step) {
    Process *p;
    Thread *t;
    node->clock_shift += node->clock_step = step;
    LIST_EACH(p, node->processes, on_node) {
        p->clock_told = -1;
        hooks_run(CLOCK_SHIFTED, p);
        LIST_EACH(t, p->threads, sibling) {
            if (!t->call.open || !t->call.timed || !t->call.by_date) continue;
            t->call.deadline = clock_after_step(node, t->call.deadline);
            if (t->state == PARKED && t->wait.ended_by != NO_SIGNAL)
                deadline_set(&t->deadline, t->call.deadline, wake_at_deadline, t);
        }
    }
}

static Time read_clock(Thread *t, clockid_t clock) {
    spin_note_idle_poll(t);
    return time_add(clock_start(t, clock), vdso_take_reading(t->process));
}

/* Ends the call with `result`, after copying the data to `to` unless that is NULL. */
static HandlerResult give(Thread *t, Address to, const void *data, size_t size, long result) {
    return call_return(t, !to || poke(t->process, to, data, size) ? result : -EFAULT);
}

HandlerResult on_clock_gettime(Thread *t) {
    clockid_t clock = (clockid_t)t->call.args[0];
    if (!t->call.args[1] || !(counts_cpu_time(clock) || clock_is_virtual(clock))) return GO;
    Time reading = counts_cpu_time(clock) ? (t->process->cpu_clock += CPU_TIME_A_READING) : read_clock(t, clock);
    struct timespec time = to_timespec(reading);
    return give(t, t->call.args[1], &time, sizeof time, 0);
}

HandlerResult on_gettimeofday(Thread *t) {
    struct timeval time = to_timeval(read_clock(t, CLOCK_REALTIME));
    if (t->call.args[1]) poke(t->process, t->call.args[1], &(struct timezone){0}, sizeof(struct timezone));
    return give(t, t->call.args[0], &time, sizeof time, 0);
}

HandlerResult on_time(Thread *t) {
    time_t time = read_clock(t, CLOCK_REALTIME) / SECOND;
    return give(t, t->call.args[0], &time, sizeof time, time);
}

HandlerResult on_times(Thread *t) {
    Time tick = SECOND / sysconf(_SC_CLK_TCK);
    struct tms used = {.tms_utime = (t->process->cpu_clock += CPU_TIME_A_READING) / tick};
    return give(t, t->call.args[0], &used, sizeof used, read_clock(t, CLOCK_MONOTONIC) / tick);
}

/* nanosleep and clock_nanosleep. */
HandlerResult on_sleep(Thread *t) {
    const uint64_t *args = t->call.args;
    bool named = t->call.number == SYS_clock_nanosleep, absolute = named && args[1] & TIMER_ABSTIME;
    clockid_t clock = named ? (clockid_t)args[0] : CLOCK_MONOTONIC;
    Address request = args[2 * named], remainder = args[2 * named + 1];
    if (!clock_is_virtual(clock)) {
        if (counts_cpu_time(clock)) event_refused(t, REFUSED_CALL, "clock_nanosleep on a CPU-time clock");
        return call_return(t, -EINVAL);
    }
    if (!t->call.timed) {
        Time time;
        int error = peek_timespec(t, request, &time);
        if (error) return call_return(t, error);
        call_set_deadline(t, absolute ? clock_to_virtual(t, clock, time) : time_add(virtual_now, time));
    }
    if (call_expired(t)) {
        t->yields = !t->call.waited;
        return call_return(t, 0);
    }
    HandlerResult handled = park(t, (Wait){.what = "the end of a sleep", .restart = ERESTARTNOHAND});
    struct timespec left = to_timespec(call_remaining(t));
    if (handled == GO && remainder && !absolute) poke(t->process, remainder, &left, sizeof left);
    return handled;
}

HandlerResult on_sched_yield(Thread *t) {
    spin_note_idle_poll(t);
    t->yields = true;
    return call_return(t, 0);
}
