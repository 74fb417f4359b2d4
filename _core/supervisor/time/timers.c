/* Timers that send signals: alarm, setitimer and timer_create. They live here, not in the kernel. */
#include "time/time.h"

#include <sys/time.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { ALARM = -1 }; /* the id of the one timer that alarm and setitimer share */

typedef struct Timer {
    Process *process;
    int id;
    clockid_t clock;
    int signal; /* or 0 */
    pid_t tid;  /* or 0 for the whole process */
    union sigval value;
    Time interval;
    bool by_date; /* it was set to a reading of the wall clock */
    int missed;   /* expiries while its last signal was still pending */
    Deadline deadline;
    LINK(struct Timer) link;
} Timer;

static LIST(struct Timer) timers;

static Timer *find(Process *p, int id) {
    Timer *timer;
    LIST_EACH(timer, timers, link)
        if (timer->process == p && timer->id == id) break;
    return timer;
}

static Timer *add(Process *p, int id) {
    Timer *timer = allocate(sizeof *timer);
    *timer = (Timer){.process = p, .id = id, .signal = SIGALRM};
    LIST_PREPEND(timers, timer, link);
    return timer;
}

static void drop(Timer *timer) {
    deadline_cancel(&timer->deadline);
    LIST_REMOVE(timers, timer, link);
    free(timer);
}

/* Drops the process's timers at its exec or exit. The alarm survives an exec. */
static void forget(Process *p) {
    for (Timer *timer = timers.first, *next; timer; timer = next) {
        next = timer->link.next;
        if (timer->process == p && (p->dead || timer->id != ALARM)) drop(timer);
    }
}

static void expire(void *owner);

/* Moves the process's timers that were set to a date, after its node's wall clock has jumped. */
static void follow_clock(Process *p) {
    Timer *timer;
    LIST_EACH(timer, timers, link)
        if (timer->process == p && timer->by_date && timer->deadline.place)
            deadline_set(&timer->deadline, clock_after_step(p->tree->node, timer->deadline.when), expire, timer);
}

void timers_start(void) {
    hook_add(CLOCK_SHIFTED, follow_clock);
    hook_add(PROCESS_EXECED, forget);
    hook_add(PROCESS_EXITED, forget);
}

static void expire(void *owner) {
    Timer *timer = owner;
    Process *p = timer->process;
    Thread *t = timer->tid ? thread_find(timer->tid) : p->leader;
    if (timer->interval) deadline_set(&timer->deadline, time_add(virtual_now, timer->interval), expire, timer);
    if (!timer->signal || !t) return;
    if (timer->id == ALARM) {
        kill(p->pid, SIGALRM);
    } else if (timer->interval && signals_pending(t) & SIGNAL_BIT(timer->signal)) {
        timer->missed += timer->missed < INT_MAX;
    } else {
        siginfo_t info = {.si_signo = timer->signal, .si_code = SI_TIMER};
        info.si_timerid = timer->id;
        info.si_value = timer->value;
        timer->missed = 0;
        if (timer->tid) syscall(SYS_rt_tgsigqueueinfo, p->pid, t->tid, timer->signal, &info);
        else syscall(SYS_rt_sigqueueinfo, p->pid, timer->signal, &info);
    }
    if (timer->tid) signals_check_thread(t);
    else signals_check(p);
}

/* The time until the next expiry. It is at least 1 for a timer that is set, since 0 means that it is not. */
static Time left(const Timer *timer) { return timer->deadline.place ? MAX(timer->deadline.when - virtual_now, 1) : 0; }

static void arm(Timer *timer, Time when, Time interval) {
    timer->interval = interval;
    deadline_set(&timer->deadline, when, expire, timer);
}

static Timer *alarm_of(Process *p) {
    Timer *timer = find(p, ALARM);
    return timer ? timer : add(p, ALARM);
}

HandlerResult on_alarm(Thread *t) {
    Timer *timer = alarm_of(t->process);
    Time before = left(timer), delay = (unsigned)t->call.args[0] * SECOND;
    arm(timer, delay ? time_add(virtual_now, delay) : NEVER, 0);
    /* As on Linux, the time that was left is rounded to the nearest second, but never down to 0. */
    return call_return(t, before ? MAX((before + SECOND / 2) / SECOND, 1) : 0);
}

/* setitimer and getitimer. The timers of CPU time stay real. */
HandlerResult on_itimer(Thread *t) {
    const uint64_t *args = t->call.args;
    if ((int)args[0] != ITIMER_REAL) return GO;
    bool sets = t->call.number == SYS_setitimer;
    Timer *timer = alarm_of(t->process);
    struct itimerval before = {to_timeval(timer->interval), to_timeval(time_add(left(timer), MICROSECOND - 1))};
    Time interval = 0, delay = 0;
    if (sets && args[1]) {
        int error = peek_timeval(t, args[1], &interval);
        if (error || (error = peek_timeval(t, args[1] + sizeof(struct timeval), &delay))) return call_return(t, error);
    }
    if (sets) arm(timer, delay ? time_add(virtual_now, delay) : NEVER, delay ? interval : 0);
    Address old = args[1 + sets];
    return call_return(t, !old || poke(t->process, old, &before, sizeof before) ? 0 : -EFAULT);
}

/* Our id for the thread that the process knows by `id`. */
static pid_t thread_named(Process *p, pid_t id) {
    Thread *t;
    LIST_EACH(t, p->threads, sibling)
        if (thread_own_id(t) == id) return t->tid;
    return 0;
}

/* The kernel checks the arguments and gives the id. Its own timer is never armed. */
HandlerResult on_timer_create(Thread *t) {
    const uint64_t *args = t->call.args;
    if (!clock_is_virtual((clockid_t)args[0])) return GO;
    long result = call_perform(t);
    int id;
    struct sigevent event;
    if (result || !peek(t->process, args[2], &id, sizeof id)) return call_return(t, result);
    Timer *timer = add(t->process, id);
    timer->clock = (clockid_t)args[0];
    timer->value.sival_int = id;
    if (args[1] && peek(t->process, args[1], &event, sizeof event)) {
        timer->signal = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
        timer->tid = event.sigev_notify == SIGEV_THREAD_ID ? thread_named(t->process, event.sigev_notify_thread_id) : 0;
        timer->value = event.sigev_value;
    }
    return call_return(t, 0);
}

/* Reads the arguments that timer_settime and timerfd_settime share. Returns 0 or an error. */
int timer_peek_setting(Thread *t, clockid_t clock, Time *when, Time *interval) {
    const uint64_t *args = t->call.args;
    int error = peek_timespec(t, args[2], interval);
    if (error || (error = peek_timespec(t, args[2] + sizeof(struct timespec), when))) return error;
    if (!*when) *when = NEVER;
    else *when = args[1] & TIMER_ABSTIME ? clock_to_virtual(t, clock, *when) : time_add(virtual_now, *when);
    return 0;
}

/* timer_settime, timer_gettime, timer_getoverrun and timer_delete. */
HandlerResult on_timer_call(Thread *t) {
    const uint64_t *args = t->call.args;
    Timer *timer = (int)args[0] < 0 ? NULL : find(t->process, (int)args[0]);
    if (!timer) return GO;
    if (t->call.number == SYS_timer_getoverrun) return call_return(t, timer->missed);
    if (t->call.number == SYS_timer_delete) {
        drop(timer);
        return GO;
    }
    struct itimerspec before = {to_timespec(timer->interval), to_timespec(left(timer))};
    bool sets = t->call.number == SYS_timer_settime;
    if (sets) {
        Time when, interval;
        int error = timer_peek_setting(t, timer->clock, &when, &interval);
        if (error) return call_return(t, error);
        arm(timer, when, interval);
        timer->by_date = t->call.by_date;
    }
    Address old = args[sets ? 3 : 1];
    return call_return(t, !old || poke(t->process, old, &before, sizeof before) ? 0 : -EFAULT);
}
