/* Sending signals, and getting them to parked threads.
 *
 * The kernel keeps the pending signals and runs the handlers. But a thread in a ptrace stop does not
 * wake for a signal. So after anything that may have sent one, we look at what is pending and wake the
 * thread that the kernel would have chosen.
 */
#include "processes/processes.h"

/* Reads the signals in the thread's own queue, or with `shared` in its process's. Returns false if the thread is being
 * killed. */
static bool queued(Thread *t, bool shared, Signals *signals) {
    siginfo_t infos[16];
    struct {
        uint64_t offset;
        uint32_t flags;
        int32_t count;
    } range = {0, shared, COUNT(infos)};
    *signals = 0;
    for (long count = COUNT(infos); count == COUNT(infos); range.offset += count) {
        if ((count = trace(t, PTRACE_PEEKSIGINFO, (uint64_t)&range, (uint64_t)infos)) < 0) return false;
        for (long i = 0; i < count; i++) *signals |= SIGNAL_BIT(infos[i].si_signo);
    }
    return true;
}

Signals signals_pending(Thread *t) {
    Signals own, shared;
    queued(t, false, &own);
    queued(t, true, &shared);
    return own | shared;
}

/* The set of signals on the line with this label, in the text of /proc/PID/status. */
static Signals listed(const Bytes *status, const char *label) {
    const char *line = strstr(status->data, label);
    return line ? strtoull(line + strlen(label), NULL, 16) : 0;
}

/* Which of `signals` would end the thread's wait. */
static Signals ending_wait(Thread *t, Signals signals) {
    const Wait *wait = &t->wait;
    if (!signals || wait->ended_by == NO_SIGNAL) return 0;
    Signals mask;
    if (!wait->mask || !peek(t->process, wait->mask, &mask, sizeof mask)) mask = tracee_mask(t);
    signals &= ~mask | wait->accepts | SIGNAL_BIT(SIGSTOP);
    if (!signals || wait->ended_by == ANY_SIGNAL) return signals;
    Bytes status = read_file("/proc/%d/status", t->tid);
    Signals caught = listed(&status, "\nSigCgt:"), ignored = listed(&status, "\nSigIgn:");
    free(status.data);
    Signals harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT);
    Signals stops = SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    if (wait->ended_by == FATAL_SIGNAL) return signals & ~(caught | ignored | harmless | stops);
    return signals & (caught | ~(ignored | harmless));
}

bool signal_ends_wait(Thread *t) { return ending_wait(t, signals_pending(t)); }

/* Wakes the thread if it would take one of these signals, and returns those that it would. */
static Signals offer(Thread *t, Signals signals) {
    Signals taken;
    if (t->state == PARKED) {
        taken = ending_wait(t, signals);
    } else {
        /* It may have been woken from a wait with a mask of its own, which the handler of its call will apply when it
         * runs again. */
        taken = signals & ~tracee_mask(t);
        if (t->call.open && t->call.waited) taken |= ending_wait(t, signals);
    }
    t->signalled |= taken != 0;
    if (taken) wake(t);
    return taken;
}

/* Ends a group stop, for SIGCONT. */
static void let_continue(Process *p) {
    p->stopped = false;
    Thread *t;
    LIST_EACH(t, p->threads, sibling) {
        if (t->halted) wake(t);
        t->halted = false;
    }
}

/* Notes that a thread has taken part in a group stop. The parent is told once all have, so the others are woken. */
void signals_note_stop(Thread *t) {
    Process *p = t->process;
    Thread *other;
    p->stopped = t->halted = true;
    LIST_EACH(other, p->threads, sibling)
        if (!other->halted && other->state == PARKED && other->wait.ended_by < FATAL_SIGNAL) wake(other);
    process_tell_parent(p);
}

/* Acts on the signals sent to a process as a whole. Like the kernel, it prefers the leader. */
void signals_check(Process *p) {
    Signals signals;
    if (p->dead || tracee_is_executing(p)) return;
    if (!queued(p->leader, true, &signals) || signals & SIGNAL_BIT(SIGKILL)) {
        process_reap(p);
        return;
    }
    if (p->stopped && signals & SIGNAL_BIT(SIGCONT)) let_continue(p);
    hooks_run(PROCESS_SIGNALLED, p);
    Thread *t;
    LIST_EACH(t, p->threads, sibling) {
        Signals taken = signals ? offer(t, signals) : 0;
        if (taken && !p->receiver) p->receiver = t;
        signals &= ~taken;
    }
}

/* Acts on the signals sent to one thread. */
void signals_check_thread(Thread *t) {
    Signals signals;
    if (t->state == DEAD) return;
    if (!queued(t, false, &signals)) {
        process_reap(t->process);
        return;
    }
    if (t->process->stopped && signals & SIGNAL_BIT(SIGCONT)) let_continue(t->process);
    hooks_run(PROCESS_SIGNALLED, t->process);
    offer(t, signals);
}

void signals_check_all(bool foreground_only) {
    ARRAY(Process *) all = {0}; /* a copy, since checking may reap */
    Process *p;
    LIST_EACH(p, all_processes, link)
        if (p->tree->foreground || !foreground_only) APPEND(all, p);
    for (size_t i = 0; i < all.count; i++) signals_check(all.items[i]);
    free(all.items);
}

/* Whether a process that we do not follow is the zombie of one that we did. */
static bool is_our_zombie(pid_t pid) {
    Bytes status = read_file("/proc/%d/status", pid);
    const char *line = strstr(status.data, "\nPPid:");
    bool ours = line && strstr(status.data, "\nState:\tZ") && process_find(atoi(line + strlen("\nPPid:")));
    free(status.data);
    return ours;
}

/* The result of signalling a process that is not a live one of the run. The signal is never sent. */
static long refuse_outsider(pid_t pid) {
    return is_our_zombie(pid) ? 0 : kill(pid, 0) && errno == ESRCH ? -ESRCH : -EPERM;
}

/* Acts on a signal that was just sent. If it continues a stopped child, the parent is told. */
static void after_signal(Process *p, int number) {
    signals_check(p);
    if (number == SIGCONT && !p->dead) process_tell_parent(p);
}

/* Signals a group, or with -1 the sender's node. The kernel would also reach processes outside the
 * run: a foreground tree shares its group with the caller. */
static long signal_many(Thread *t, pid_t target, int number) {
    pid_t group = target ? -target : getpgid(t->process->pid);
    ARRAY(Process *) targets = {0};
    Process *p;
    LIST_EACH(p, all_processes, link)
        if (target == -1 ? p != t->process && p->tree->node == t->process->tree->node : getpgid(p->pid) == group)
            APPEND(targets, p);
    long result = targets.count ? 0 : -ESRCH;
    for (size_t i = 0; i < targets.count; i++)
        if (kill(targets.items[i]->pid, number)) result = -errno;
    for (size_t i = 0; i < targets.count; i++) after_signal(targets.items[i], number);
    free(targets.items);
    return result;
}

/* Sends a signal from inside a PID namespace that the run has made. The ids there differ from those that we know, but
 * can name only the run's processes. So the kernel finds the receiver, and we then check every thread in such a
 * namespace for pending signals. */
static HandlerResult signal_in_namespace(Thread *t, int number) {
    ARRAY(Thread *) threads = {0}; /* a copy, since checking may reap */
    long result = call_perform(t);
    Process *p;
    Thread *other;
    LIST_EACH(p, all_processes, link)
        if (p->pid_namespace)
            LIST_EACH(other, p->threads, sibling) APPEND(threads, other);
    for (size_t i = 0; i < threads.count; i++) {
        other = threads.items[i];
        if (other == other->process->leader) after_signal(other->process, number);
        signals_check_thread(other);
    }
    free(threads.items);
    return call_return(t, result);
}

/* kill and rt_sigqueueinfo. */
HandlerResult on_kill(Thread *t) {
    pid_t target = (pid_t)t->call.args[0];
    int number = (int)t->call.args[1];
    if (!number) {
        spin_note_idle_poll(t);
        return GO;
    }
    if (target && t->process->pid_namespace) return signal_in_namespace(t, number);
    if (target <= 0) return t->call.number == SYS_kill ? call_return(t, signal_many(t, target, number)) : GO;
    Process *p = process_find(target);
    if (!p) return call_return(t, refuse_outsider(target));
    long result = call_perform(t);
    after_signal(p, number);
    return call_return(t, result);
}

/* tkill, tgkill and rt_tgsigqueueinfo. */
HandlerResult on_kill_thread(Thread *t) {
    int place = t->call.number != SYS_tkill; /* the index of the argument that has the thread's id */
    if (t->process->pid_namespace) return signal_in_namespace(t, (int)t->call.args[place + 1]);
    pid_t tid = (pid_t)t->call.args[place];
    Thread *target = thread_find(tid);
    if (!target) return tid > 0 ? call_return(t, refuse_outsider(tid)) : GO;
    long result = call_perform(t);
    signals_check_thread(target);
    return call_return(t, result);
}

HandlerResult on_kill_pidfd(Thread *t) {
    Bytes info = read_file("/proc/%d/fdinfo/%d", t->tid, (int)t->call.args[0]);
    const char *line = strstr(info.data, "\nPid:");
    pid_t pid = line ? atoi(line + strlen("\nPid:")) : 0;
    free(info.data);
    int number = (int)t->call.args[1];
    if (number && pid > 0 && !process_find(pid)) return call_return(t, refuse_outsider(pid));
    long result = call_perform(t);
    signals_check_all(false);
    if (number == SIGCONT && process_find(pid)) process_tell_parent(process_find(pid));
    return call_return(t, result);
}

/* pause and rt_sigsuspend. */
HandlerResult on_pause(Thread *t) {
    Address mask = t->call.number == SYS_pause ? 0 : t->call.args[0];
    return park(t, (Wait){.what = "a signal", .restart = ERESTARTNOHAND, .mask = mask});
}

HandlerResult on_sigtimedwait(Thread *t) {
    Signals wanted;
    Time timeout = NEVER;
    if (!peek(t->process, t->call.args[0], &wanted, sizeof wanted)) return GO;
    int error = t->call.args[2] ? peek_timespec(t, t->call.args[2], &timeout) : 0;
    if (error) return call_return(t, error);
    call_set_deadline(t, time_add(virtual_now, timeout));
    wanted &= ~SIGNAL_BIT(SIGSTOP);
    if (signals_pending(t) & wanted) return GO;
    if (call_expired(t)) return call_return(t, -EAGAIN);
    return park(t, (Wait){.what = "a signal", .restart = ERESTARTNOHAND, .accepts = wanted});
}
