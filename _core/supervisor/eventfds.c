/* timerfd and signalfd. The program gets an eventfd in place of each, which we make readable.
 *
 * A real timerfd runs on real time. A real signalfd shows the signals of whoever polls it, so we could
 * not poll it for the program. An eventfd works with poll, select and epoll like either.
 */
#include "supervisor.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>

typedef struct Disguise {
    int fd;  /* our duplicate */
    long id; /* the kernel's number for the eventfd */
    Process *owner;
    bool is_timer;
    Signals signals;
    clockid_t clock;
    Time next, interval; /* `next` is the first expiry that has not been read */
    Deadline deadline;
    LIST_ENTRY(Disguise) link;
} Disguise;

static LIST_HEAD(, Disguise) disguises;

static long id_of(int fd) {
    Bytes info = read_file("/proc/self/fdinfo/%d", fd);
    const char *line = strstr(info.data, "eventfd-id:");
    long id = line ? atol(line + strlen("eventfd-id:")) : -1;
    free(info.data);
    return id;
}

static Disguise *find(const Borrowed *file) {
    if (LIST_EMPTY(&disguises) || !descriptor_is_event(file)) return NULL;
    long id = id_of(file->fd);
    Disguise *disguise;
    LIST_FOREACH(disguise, &disguises, link)
        if (disguise->id == id) break;
    return disguise;
}

static Disguise *find_by_number(Thread *t, int fd) {
    Borrowed file;
    if (!borrow(t->process, fd, &file)) return NULL;
    Disguise *disguise = find(&file);
    close(file.fd);
    return disguise;
}

static void set_readable(Disguise *disguise, bool readable) {
    eventfd_t count;
    if (readable == (poll(&(struct pollfd){disguise->fd, POLLIN, 0}, 1, 0) > 0)) return;
    if (readable) eventfd_write(disguise->fd, 1);
    else eventfd_read(disguise->fd, &count);
}

/* The flags of timerfd_create and signalfd4 have the values of eventfd's. */
static long create(Thread *t, uint64_t flags, Disguise model) {
    if (flags & ~(uint64_t)(EFD_CLOEXEC | EFD_NONBLOCK)) return -EINVAL;
    long fd = call_perform_as(t, SYS_eventfd2, (Args){{0, flags}});
    Borrowed file;
    if (fd < 0 || !borrow(t->process, (int)fd, &file)) return fd;
    Disguise *disguise = allocate(sizeof *disguise);
    *disguise = model;
    disguise->fd = file.fd;
    disguise->id = id_of(file.fd);
    disguise->owner = t->process;
    LIST_INSERT_HEAD(&disguises, disguise, link);
    return fd;
}

/* A child may have inherited it, so a daemon's timers pass to one. */
void eventfds_forget(Process *p) {
    for (Disguise *disguise = LIST_FIRST(&disguises), *next; disguise; disguise = next) {
        next = LIST_NEXT(disguise, link);
        if (disguise->owner != p || (disguise->owner = LIST_FIRST(&p->children))) continue;
        deadline_cancel(&disguise->deadline);
        close(disguise->fd);
        LIST_REMOVE(disguise, link);
        free(disguise);
    }
}

static void expire(void *timer) { set_readable(timer, true); }

/* Speed: a timer has no deadline while it is unread. Later expiries are counted at the reading. */
static void arm(Disguise *timer, Time next) {
    timer->next = next;
    set_readable(timer, next <= world.now);
    deadline_set(&timer->deadline, next <= world.now ? NEVER : next, expire, timer);
}

static uint64_t expiries(const Disguise *timer) {
    return timer->next > world.now ? 0 : 1 + (timer->interval ? (world.now - timer->next) / timer->interval : 0);
}

static Time next_after_now(const Disguise *timer) {
    if (timer->next > world.now) return timer->next;
    return timer->interval ? time_add(timer->next, (Time)expiries(timer) * timer->interval) : NEVER;
}

Verdict on_timerfd_create(Thread *t) {
    Disguise model = {.is_timer = true, .clock = (clockid_t)t->call.args[0], .next = NEVER};
    return call_return(t, clock_is_virtual(model.clock) ? create(t, (unsigned)t->call.args[1], model) : -EINVAL);
}

/* timerfd_settime and timerfd_gettime. */
Verdict on_timerfd_call(Thread *t) {
    Disguise *timer = find_by_number(t, (int)t->call.args[0]);
    if (!timer || !timer->is_timer) return GO;
    Time next = next_after_now(timer);
    struct itimerspec before = {to_timespec(timer->interval), to_timespec(next == NEVER ? 0 : next - world.now)};
    bool sets = t->call.number == SYS_timerfd_settime;
    if (sets) {
        Time interval;
        int error = timer_peek_setting(t, timer->clock, &next, &interval);
        if (error) return call_return(t, error);
        timer->interval = interval;
        arm(timer, next);
    }
    Address old = t->call.args[sets ? 3 : 1];
    return call_return(t, !old || poke(t->process, old, &before, sizeof before) ? 0 : -EFAULT);
}

static long read_timer(Thread *t, Disguise *timer) {
    uint64_t count = expiries(timer);
    if (t->call.args[2] < sizeof count) return -EINVAL;
    if (!count) return -EAGAIN;
    arm(timer, next_after_now(timer));
    return poke(t->process, t->call.args[1], &count, sizeof count) ? (long)sizeof count : -EFAULT;
}

void eventfds_show_signals(Process *p) {
    Disguise *disguise;
    LIST_FOREACH(disguise, &disguises, link) {
        if (disguise->is_timer || disguise->owner != p) continue;
        Signals pending = 0;
        Thread *t;
        TAILQ_FOREACH(t, &p->threads, sibling) pending |= signals_pending(t);
        set_readable(disguise, pending & disguise->signals);
    }
}

Verdict on_signalfd(Thread *t) {
    const uint64_t *args = t->call.args;
    Disguise model = {0};
    if (args[2] != sizeof(Signals) || !peek(t->process, args[1], &model.signals, sizeof(Signals))) return GO;
    long fd = (int)args[0];
    if (fd == -1) {
        fd = create(t, t->call.number == SYS_signalfd4 ? (unsigned)args[3] : 0, model);
    } else {
        Disguise *disguise = find_by_number(t, (int)fd);
        if (!disguise || disguise->is_timer) return GO;
        disguise->signals = model.signals;
    }
    eventfds_show_signals(t->process);
    return call_return(t, fd);
}

/* Takes signals with sigtimedwait, and hands them over in signalfd's form. */
static long read_signals(Thread *t, Disguise *disguise) {
    const size_t size = sizeof(struct signalfd_siginfo);
    size_t done = 0;
    if (t->call.args[2] < size) return -EINVAL;
    disguise->owner = t->process;
    for (; done + size <= t->call.args[2] && signals_pending(t) & disguise->signals; done += size) {
        siginfo_t info = {0};
        Args args = {{scratch(t, 0, &disguise->signals, sizeof(Signals)), scratch(t, 1, &info, sizeof info), 0,
                      sizeof(Signals)}};
        if (call_try_as(t, SYS_rt_sigtimedwait, args) < 0 || !peek(t->process, args.at[1], &info, sizeof info)) break;
        struct signalfd_siginfo taken = {
            .ssi_signo = info.si_signo, .ssi_code = info.si_code, .ssi_pid = info.si_pid, .ssi_uid = info.si_uid};
        if (info.si_signo == SIGCHLD) taken.ssi_status = info.si_status;
        else taken.ssi_int = info.si_int, taken.ssi_ptr = (uint64_t)info.si_ptr;
        poke(t->process, t->call.args[1] + done, &taken, size);
    }
    eventfds_show_signals(t->process);
    return done ? (long)done : -EAGAIN;
}

/* Handles a read if it is of one of ours, and then takes over the borrowed descriptor. */
bool eventfds_read(Thread *t, const Borrowed *file, Verdict *verdict) {
    Disguise *disguise = find(file);
    if (!disguise) return false;
    long result = -EINVAL;
    if (t->call.number != SYS_read) event_refused(t, REFUSED_CALL, "readv of a timerfd or signalfd");
    else result = disguise->is_timer ? read_timer(t, disguise) : read_signals(t, disguise);
    if (result != -EAGAIN || t->state == DEAD || !descriptor_blocks(file)) {
        if (result == -EAGAIN) spin_note_idle_poll(t);
        close(file->fd);
        *verdict = call_return(t, result);
    } else if (disguise->is_timer) {
        Wait wait = {0};
        descriptor_watch(t, file, POLLIN, &wait);
        wait.what = "a timer";
        *verdict = park(t, wait);
    } else {
        close(file->fd);
        *verdict = park(t, (Wait){.what = "a signal", .accepts = disguise->signals});
    }
    return true;
}
