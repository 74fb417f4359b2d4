/* timerfd and signalfd. The program gets an eventfd in place of each, which we make readable.
 *
 * A real timerfd runs on real time. A real signalfd shows the signals of whoever polls it, so we could
 * not poll it for the program. An eventfd works with poll, select and epoll like either.
 */
#include "io/io.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>

typedef struct Emulated {
    int fd; /* our duplicate */
    Process *owner;
    bool is_timer;
    Signals signals;
    clockid_t clock;
    bool by_date;        /* it was set to a reading of the wall clock */
    Time next, interval; /* `next` is the first expiry that has not been read */
    Deadline deadline;
    LINK(struct Emulated) link;
} Emulated;

static LIST(struct Emulated) all_emulated;

/* All eventfds share one inode, and old kernels give them no id. So ours are marked through F_SETSIG, a setting that
 * duplicates share and that does nothing for an eventfd. To find which of ours a descriptor is, we briefly set
 * PROBING_MARK on each, and see whether the descriptor shows it. */
enum { MARK = 63, PROBING_MARK = 64 };

static bool is_same(const Emulated *emulated, const Borrowed *file) {
    fcntl(emulated->fd, F_SETSIG, PROBING_MARK);
    bool same = fcntl(file->fd, F_GETSIG) == PROBING_MARK;
    fcntl(emulated->fd, F_SETSIG, MARK);
    return same;
}

static Emulated *find(const Borrowed *file) {
    if (!all_emulated.first || !descriptor_is_event(file) || fcntl(file->fd, F_GETSIG) != MARK) return NULL;
    Emulated *emulated;
    LIST_EACH(emulated, all_emulated, link)
        if (is_same(emulated, file)) break;
    return emulated;
}

static Emulated *find_by_number(Thread *t, int fd) {
    Borrowed file;
    if (!borrow(t, fd, &file)) return NULL;
    Emulated *emulated = find(&file);
    close(file.fd);
    return emulated;
}

static void set_readable(Emulated *emulated, bool readable) {
    eventfd_t count;
    if (readable == (poll(&(struct pollfd){emulated->fd, POLLIN, 0}, 1, 0) > 0)) return;
    if (readable) eventfd_write(emulated->fd, 1);
    else eventfd_read(emulated->fd, &count);
}

/* Makes an eventfd in the process, to emulate what `model` describes. Returns its number, or an error. The flags of
 * timerfd_create and signalfd4 have the values of eventfd's. */
static long create(Thread *t, uint64_t flags, Emulated model) {
    if (flags & ~(uint64_t)(EFD_CLOEXEC | EFD_NONBLOCK)) return -EINVAL;
    long fd = call_perform_as(t, SYS_eventfd2, (Args){{0, flags}});
    Borrowed file;
    if (fd < 0 || !borrow(t, (int)fd, &file)) return fd;
    Emulated *emulated = allocate(sizeof *emulated);
    *emulated = model;
    emulated->fd = file.fd;
    fcntl(file.fd, F_SETSIG, MARK);
    emulated->owner = t->process;
    LIST_PREPEND(all_emulated, emulated, link);
    return fd;
}

/* Drops the emulated descriptors of a process that has ended. A child may have inherited them, as when a daemon forks,
 * so they pass to its first child. */
static void forget(Process *p) {
    for (Emulated *emulated = all_emulated.first, *next; emulated; emulated = next) {
        next = emulated->link.next;
        if (emulated->owner != p || (emulated->owner = p->children.first)) continue;
        deadline_cancel(&emulated->deadline);
        close(emulated->fd);
        LIST_REMOVE(all_emulated, emulated, link);
        free(emulated);
    }
}

static void expire(void *timer) { set_readable(timer, true); }

/* Sets the timer's next expiry. Speed: it has no deadline while it is unread; later expiries are counted at the
 * read. */
static void arm(Emulated *timer, Time next) {
    timer->next = next;
    set_readable(timer, next <= virtual_now);
    deadline_set(&timer->deadline, next <= virtual_now ? NEVER : next, expire, timer);
}

static uint64_t expiries(const Emulated *timer) {
    return timer->next > virtual_now ? 0 : 1 + (timer->interval ? (virtual_now - timer->next) / timer->interval : 0);
}

static Time next_after_now(const Emulated *timer) {
    if (timer->next > virtual_now) return timer->next;
    return timer->interval ? time_add(timer->next, (Time)expiries(timer) * timer->interval) : NEVER;
}

HandlerResult on_timerfd_create(Thread *t) {
    Emulated model = {.is_timer = true, .clock = (clockid_t)t->call.args[0], .next = NEVER};
    return call_return(t, clock_is_virtual(model.clock) ? create(t, (unsigned)t->call.args[1], model) : -EINVAL);
}

/* timerfd_settime and timerfd_gettime. */
HandlerResult on_timerfd_call(Thread *t) {
    Emulated *timer = find_by_number(t, (int)t->call.args[0]);
    if (!timer || !timer->is_timer) return GO;
    Time next = next_after_now(timer);
    struct itimerspec before = {to_timespec(timer->interval), to_timespec(next == NEVER ? 0 : next - virtual_now)};
    bool sets = t->call.number == SYS_timerfd_settime;
    if (sets) {
        Time interval;
        int error = timer_peek_setting(t, timer->clock, &next, &interval);
        if (error) return call_return(t, error);
        timer->interval = interval;
        timer->by_date = t->call.by_date;
        arm(timer, next);
    }
    Address old = t->call.args[sets ? 3 : 1];
    return call_return(t, !old || poke(t->process, old, &before, sizeof before) ? 0 : -EFAULT);
}

static long read_timer(Thread *t, Emulated *timer) {
    uint64_t count = expiries(timer);
    if (t->call.args[2] < sizeof count) return -EINVAL;
    if (!count) return -EAGAIN;
    arm(timer, next_after_now(timer));
    return poke(t->process, t->call.args[1], &count, sizeof count) ? (long)sizeof count : -EFAULT;
}

/* Makes each of the process's signalfds readable exactly if one of its signals is pending. */
static void show_signals(Process *p) {
    Emulated *emulated;
    LIST_EACH(emulated, all_emulated, link) {
        if (emulated->is_timer || emulated->owner != p) continue;
        Signals pending = 0;
        Thread *t;
        LIST_EACH(t, p->threads, sibling) pending |= signals_pending(t);
        set_readable(emulated, pending & emulated->signals);
    }
}

HandlerResult on_signalfd(Thread *t) {
    const uint64_t *args = t->call.args;
    Emulated model = {0};
    if (args[2] != sizeof(Signals) || !peek(t->process, args[1], &model.signals, sizeof(Signals))) return GO;
    long fd = (int)args[0];
    if (fd == -1) {
        fd = create(t, t->call.number == SYS_signalfd4 ? (unsigned)args[3] : 0, model);
    } else {
        Emulated *emulated = find_by_number(t, (int)fd);
        if (!emulated || emulated->is_timer) return GO;
        emulated->signals = model.signals;
    }
    show_signals(t->process);
    return call_return(t, fd);
}

/* Takes signals with sigtimedwait, and hands them over in signalfd's form. */
static long read_signals(Thread *t, Emulated *emulated) {
    const size_t size = sizeof(struct signalfd_siginfo);
    size_t done = 0;
    if (t->call.args[2] < size) return -EINVAL;
    emulated->owner = t->process;
    for (; done + size <= t->call.args[2] && signals_pending(t) & emulated->signals; done += size) {
        siginfo_t info = {0};
        Args args = {{scratch(t, 0, &emulated->signals, sizeof(Signals)), scratch(t, 1, &info, sizeof info), 0,
                      sizeof(Signals)}};
        if (call_try_as(t, SYS_rt_sigtimedwait, args) < 0 || !peek(t->process, args.at[1], &info, sizeof info)) break;
        struct signalfd_siginfo taken = {
            .ssi_signo = info.si_signo, .ssi_code = info.si_code, .ssi_pid = info.si_pid, .ssi_uid = info.si_uid};
        if (info.si_signo == SIGCHLD) taken.ssi_status = info.si_status;
        else taken.ssi_int = info.si_int, taken.ssi_ptr = (uint64_t)info.si_ptr;
        poke(t->process, t->call.args[1] + done, &taken, size);
    }
    show_signals(t->process);
    return done ? (long)done : -EAGAIN;
}

/* Handles the read if the descriptor is one of our timerfds or signalfds, and then takes over the borrowed
 * descriptor. */
bool eventfds_read(Thread *t, const Borrowed *file, HandlerResult *handled) {
    Emulated *emulated = find(file);
    if (!emulated) return false;
    long result = -EINVAL;
    if (t->call.number != SYS_read) event_refused(t, REFUSED_CALL, "readv of a timerfd or signalfd");
    else result = emulated->is_timer ? read_timer(t, emulated) : read_signals(t, emulated);
    if (result != -EAGAIN || t->state == DEAD || !descriptor_blocks(file)) {
        if (result == -EAGAIN) spin_note_idle_poll(t);
        close(file->fd);
        *handled = call_return(t, result);
    } else if (emulated->is_timer) {
        Wait wait = {0};
        descriptor_watch(t, file, POLLIN, &wait);
        wait.what = "a timer";
        *handled = park(t, wait);
    } else {
        close(file->fd);
        *handled = park(t, (Wait){.what = "a signal", .accepts = emulated->signals});
    }
    return true;
}

/* Moves the process's timerfds that were set to a date, after its node's wall clock has jumped. */
static void follow_clock(Process *p) {
    Emulated *timer;
    LIST_EACH(timer, all_emulated, link)
        if (timer->owner == p && timer->by_date && timer->next > virtual_now)
            arm(timer, clock_after_step(p->tree->node, timer->next));
}

void eventfds_start(void) {
    hook_add(CLOCK_SHIFTED, follow_clock);
    hook_add(PROCESS_EXITED, forget);
    hook_add(PROCESS_SIGNALLED, show_signals);
}
