/* poll, select and epoll_wait on virtual time. If a descriptor is ready, the call runs in the kernel, and returns at
 * once. Otherwise the thread is parked until one is ready, a signal comes, or the virtual timeout expires. */
#include "io/io.h"

#include <sys/time.h>

/* The call's descriptors that are not ready. We hold a copy of each (see borrow.c) while we examine the rest. */
typedef struct {
    Borrowed file;
    short events;
} Polled;
static ARRAY(Polled) polled;

static void drop_polled(void) {
    while (polled.count) close(polled.items[--polled.count].file.fd);
}

/* Returns whether this descriptor would make the call return. If it has no event at all, it is added to `polled`.
 * `counted` has the events that end the call: all of them for poll, but select ignores a hang-up or an error in some of
 * its three sets. A bad descriptor counts as ready, so that the kernel reports it. */
static bool poll_one(Thread *t, int fd, short events, short counted) {
    Borrowed file;
    if (!borrow(t, fd, &file)) return true;
    short found = descriptor_poll(&file, events);
    if (found) close(file.fd);
    else APPEND(polled, (Polled){file, events});
    return found & counted;
}

static HandlerResult wait_for_any(Thread *t, Address mask) {
    Wait wait = {.restart = ERESTARTNOHAND, .mask = mask};
    for (size_t i = 0; i < polled.count; i++) descriptor_watch(t, &polled.items[i].file, polled.items[i].events, &wait);
    if (!wait.what) wait.what = t->call.deadline == NEVER ? "a signal" : "the end of a sleep";
    polled.count = 0;
    return park(t, wait);
}

typedef enum { MILLISECONDS, TIMESPEC, TIMEVAL } Unit;

static int set_deadline(Thread *t, uint64_t argument, Unit unit) {
    Time timeout = NEVER;
    int error = 0;
    if (t->call.timed) return 0;
    if (unit == MILLISECONDS && (int)argument >= 0) timeout = (int)argument * MILLISECOND;
    if (unit != MILLISECONDS && argument)
        error = (unit == TIMEVAL ? peek_timeval : peek_timespec)(t, argument, &timeout);
    if (!error) call_set_deadline(t, time_add(virtual_now, timeout));
    return error;
}

/* select and ppoll write the unused time back to their timeout argument. This does so once the call has ended. */
static HandlerResult tell_remaining(Thread *t, int timeout_arg, Unit unit, HandlerResult handled) {
    Address to = t->call.args[timeout_arg];
    struct timespec exact = to_timespec(call_remaining(t));
    struct timeval rough = to_timeval(call_remaining(t));
    if (handled == GO && unit != MILLISECONDS && to)
        poke(t->process, to, unit == TIMEVAL ? (void *)&rough : (void *)&exact, sizeof exact);
    return handled;
}

/* Runs a call that has a ready descriptor. If its timeout is a struct, the kernel would subtract real time from that,
 * so the call is made with a zero timeout, and we store the remaining virtual time ourselves. */
static HandlerResult run_ready(Thread *t, int timeout_arg, Unit unit) {
    drop_polled();
    Args args = call_args(t);
    if (unit == MILLISECONDS || !args.at[timeout_arg]) return GO;
    args.at[timeout_arg] = scratch(t, 0, &(struct timespec){0}, sizeof(struct timespec));
    return tell_remaining(t, timeout_arg, unit, call_return(t, call_perform_as(t, t->call.number, args)));
}

/* Whether the call times out now. `mask` points to the signal mask of a call such as ppoll, or is 0. A pending signal
 * that this mask unblocks takes precedence, even over a timeout of zero. */
static bool times_out(Thread *t, Address mask) {
    t->wait = (Wait){.mask = mask};
    if ((mask && signal_ends_wait(t)) || !call_expired(t)) return false;
    drop_polled();
    return true;
}

/* Speed: whether the wait has just been ended by its timeout, so that the descriptors need no second look. One that
 * became ready later in this instant is left for the next call. */
static bool has_just_timed_out(const Thread *t) {
    return t->call.waited && t->has_timed_out && t->call.deadline == virtual_now && !t->wait.mask;
}

/* Speed: an event loop polls with a timeout of 0 between its callbacks. That cannot block, so the first few such calls
 * at each instant pass through a gate (see processes/gates.c). Later ones stop, so that spin.c sees a busy wait. */
static void divert_instant_polls(Thread *t) {
    Address count = vdso_polls_left(t->process);
    gate_install(t, POLL_GATE, &count, sizeof count);
}

/* poll and ppoll. */
HandlerResult on_poll(Thread *t) {
    static struct pollfd *list;
    const uint64_t *args = t->call.args;
    Unit unit = t->call.number == SYS_poll ? MILLISECONDS : TIMESPEC;
    Address mask = unit == TIMESPEC ? args[3] : 0;
    size_t count = (unsigned)args[1], size = count * sizeof *list;
    if (unit == MILLISECONDS && has_just_timed_out(t)) return call_return(t, 0);
    if (t->call.number == SYS_poll && !(int)args[2]) divert_instant_polls(t);
    /* A bad timeout, or more descriptors than Linux normally lets a process have, is left for the kernel to refuse. */
    if (count > 1 << 20 || set_deadline(t, args[2], unit)) return GO;
    if (!peek(t->process, args[0], list = resize(list, size), size)) return GO;
    for (size_t i = 0; i < count; i++) {
        if (list[i].fd >= 0 && poll_one(t, list[i].fd, list[i].events, ~0)) return run_ready(t, 2, unit);
        list[i].revents = 0;
    }
    poke(t->process, args[0], list, size);
    return tell_remaining(t, 2, unit, times_out(t, mask) ? call_return(t, 0) : wait_for_any(t, mask));
}

/* select and pselect6. */
HandlerResult on_select(Thread *t) {
    enum { MOST = 65536, BITS = 64 };
    static const short asked[] = {POLLIN, POLLOUT, POLLPRI};
    static const short counted[] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};
    static uint64_t set[MOST / BITS];
    const uint64_t *args = t->call.args;
    Unit unit = t->call.number == SYS_select ? TIMEVAL : TIMESPEC;
    Address mask = 0;
    int count = MIN((int)args[0], MOST);
    if (count < 0 || set_deadline(t, args[4], unit)) return GO;
    /* The last argument of pselect6 points to a struct that begins with the address of the signal mask. */
    if (unit == TIMESPEC && args[5] && !peek(t->process, args[5], &mask, sizeof mask)) return GO;
    size_t size = (count + BITS - 1) / BITS * sizeof *set;
    /* Arguments 1 to 3 are the sets for reading, writing and exceptions, and argument 4 is the timeout. */
    for (int kind = 0; kind < 3; kind++) {
        if (!args[1 + kind]) continue;
        if (!peek(t->process, args[1 + kind], set, size)) return run_ready(t, 4, unit);
        for (int fd = 0; fd < count; fd++)
            if (set[fd / BITS] >> fd % BITS & 1 && poll_one(t, fd, asked[kind], counted[kind]))
                return run_ready(t, 4, unit);
    }
    if (!times_out(t, mask)) return tell_remaining(t, 4, unit, wait_for_any(t, mask));
    memset(set, 0, size);
    for (int kind = 0; kind < 3; kind++)
        if (args[1 + kind]) poke(t->process, args[1 + kind], set, size);
    return tell_remaining(t, 4, unit, call_return(t, 0));
}

/* epoll_wait, epoll_pwait and epoll_pwait2. An epoll is itself readable while it has events. */
HandlerResult on_epoll_wait(Thread *t) {
    const uint64_t *args = t->call.args;
    /* If the kernel lacks epoll_pwait2, the program must get ENOSYS at once, and not after a wait. */
    if (t->call.number == NR_epoll_pwait2 && syscall(NR_epoll_pwait2, -1, 0, 0, 0, 0, 0) && errno == ENOSYS) return GO;
    if (has_just_timed_out(t)) return call_return(t, 0);
    if (t->call.number == SYS_epoll_wait && !(int)args[3]) divert_instant_polls(t);
    Address mask = t->call.number == SYS_epoll_wait ? 0 : args[4];
    /* Invalid arguments, such as a `maxevents` below 1 or a descriptor of another kind, are left for the kernel to
     * refuse. */
    if ((int)args[2] <= 0 || set_deadline(t, args[3], t->call.number == NR_epoll_pwait2 ? TIMESPEC : MILLISECONDS))
        return GO;
    Borrowed epoll;
    bool is_kept = descriptor_find_epoll(t, (int)args[0], &epoll);
    if (!is_kept && !borrow(t, (int)args[0], &epoll)) return GO;
    bool returns = !descriptor_is_event(&epoll) || descriptor_poll(&epoll, POLLIN);
    if (returns || times_out(t, mask)) {
        if (!is_kept) close(epoll.fd);
        return returns ? GO : call_return(t, 0);
    }
    Wait wait = {.restart = ERESTARTNOHAND, .mask = mask};
    descriptor_watch_epoll(t, &epoll, &wait);
    return park(t, wait);
}
