/* The operations by which a handler runs, replaces, ends or suspends the system call that a thread is stopped in.
 *
 * A handler may simply return GO, and the call then runs as the program made it. Or it may supply the result itself,
 * with `call_return`, or suspend the thread, with `park`. Before that, it may make the thread perform any number of
 * system calls, with any arguments, and see their results. If the thread dies meanwhile, those return -ESRCH. */
#include "processes/processes.h"

#include <sys/wait.h>

enum { SYSCALL_STOP = SIGTRAP | 0x80 };

/* Whether it is known that nothing has changed the thread's registers since its seccomp stop. */
static bool is_as_it_stopped(const Thread *t) { return t->regs.is_partial && t->state != DEAD; }

/* Reads the rest of the thread's registers. It must come before anything changes them. */
void call_read_all_registers(Thread *t) {
    if (is_as_it_stopped(t)) registers_read(t->tid, &t->regs);
}

/* Edits a copy of the registers from the start of the call, and gives it to the thread. */
#define SET_REGISTERS(t, edit, ...)                               \
    do {                                                          \
        call_read_all_registers(t);                               \
        Registers regs = (t)->regs;                               \
        edit(&regs, __VA_ARGS__);                                 \
        if ((t)->state != DEAD) registers_write((t)->tid, &regs); \
    } while (0)

/* Begins a call, at a seccomp stop. */
void call_begin(Thread *t) {
    registers_read_call(t->tid, &t->regs);
    t->call = (Call){.number = registers_call_number(&t->regs), .open = true};
    Args args = registers_call_args(&t->regs);
    memcpy(t->call.args, args.at, sizeof args.at);
    /* The kernel is restarting a timed call that `interrupt` saved, so resume that call with its old deadline. */
    if (t->call.number == SYS_restart_syscall && t->interrupted.open) {
        t->call = t->interrupted;
        t->call.performed = t->interrupted.open = false;
        SET_REGISTERS(t, registers_change_call, t->call.number, call_args(t));
    }
}

/* Frees what the handler has kept in the call. */
void call_release(Thread *t) {
    if (t->call.release) t->call.release(t->call.state);
    t->call.release = NULL;
    t->call.state = NULL;
}

Args call_args(Thread *t) {
    Args args;
    memcpy(args.at, t->call.args, sizeof args.at);
    return args;
}

/* Makes the thread execute a system call at the address `code`, and lets it run until the seccomp filter stops it.
 * Signals are blocked meanwhile, since a signal handler would make calls of its own. */
static void run_from(Thread *t, Address code, long number, Args args) {
    t->call.performed = false;
    Signals mask = tracee_mask(t);
    tracee_set_mask(t, ~(Signals)0);
    SET_REGISTERS(t, registers_call_at, code, number, args);
    bool stop_held_off = false;
    for (int status; (status = tracee_resume_and_wait(t, PTRACE_CONT)) >> 16 != PTRACE_EVENT_SECCOMP;) {
        if (status == TRACEE_DIED) return;
        if (status >> 16 != PTRACE_EVENT_STOP) stop_held_off = true; /* SIGSTOP cannot be blocked */
        else if (WSTOPSIG(status) != SIGTRAP) signals_note_stop(t);
    }
    tracee_set_mask(t, mask);
    if (stop_held_off) syscall(SYS_tgkill, t->process->pid, t->tid, SIGSTOP);
    t->signalled |= stop_held_off;
}

/* Brings a thread that is past its call back to the start of it, by executing the instruction again. */
void call_rewind(Thread *t) {
    if (t->call.performed) run_from(t, registers_call_address(&t->regs), t->call.number, call_args(t));
}

/* Runs code that we have injected at `code`, which starts with the call `number`, until one of its calls stops. The
 * code passes its result as the second argument of that last call, and this returns it. The thread is left at the start
 * of the call that the program made. */
long call_detour(Thread *t, Address code, long number, Args args) {
    Registers last;
    run_from(t, code, number, args);
    if (t->state == DEAD || !registers_read(t->tid, &last)) return -ESRCH;
    SET_REGISTERS(t, registers_change_call, t->call.number, call_args(t));
    return (long)registers_call_args(&last).at[1];
}

/* Makes the thread perform one system call, and returns the result. For `interrupted`, see `call_try_as`. */
static long perform(Thread *t, long number, Args args, bool interrupted) {
    call_read_all_registers(t);
    call_rewind(t);
    if (number != t->call.number || memcmp(args.at, t->call.args, sizeof args.at))
        SET_REGISTERS(t, registers_change_call, number, args);
    if (interrupted) trace(t, PTRACE_INTERRUPT, 0, 0);
    int status = tracee_resume_and_wait(t, PTRACE_SYSCALL);
    if (status == TRACEE_DIED) return -ESRCH;
    if (status >> 16 == PTRACE_EVENT_EXEC) return 0; /* exec.c goes on from here */
    if (WSTOPSIG(status) != SYSCALL_STOP) fatal("call %ld stopped with status %#x", number, status);
    t->call.performed = true;
    return registers_read_result(t->tid);
}

/* Performs a call that does not wait for another thread. */
long call_perform_as(Thread *t, long number, Args args) { return perform(t, number, args, false); }

long call_perform(Thread *t) { return perform(t, t->call.number, call_args(t), false); }

/* Performs a call that might wait. With a ptrace interrupt pending, the kernel does what it can at
 * once, and where it would sleep it returns as if a signal had come: see `would_block`. */
long call_try_as(Thread *t, long number, Args args) { return perform(t, number, args, true); }

/* Speed: lets the call run with one argument changed, without a second stop for its result. If this returns true, the
 * handler must return GO. The thread then gets no pause before the call, since the argument may point to scratch
 * memory. So it returns false if a pause may be due, as it does if the processor has no way to do this. */
bool call_redirect(Thread *t, int arg, uint64_t value) {
    const Process *p = t->process;
    if (!is_as_it_stopped(t) || spin_is_due(t) || p->rank || p->stopped) return false;
    return t->call.is_redirected = registers_redirect_call(t->tid, &t->regs, arg, value, page_restorer(p));
}

static bool is_restart(long result) { return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK; }

bool would_block(long result) { return is_restart(result) || result == -EINTR; }

/* Ends the call with this result. If it has not been performed, it is skipped. */
HandlerResult call_return(Thread *t, long result) {
    if (is_restart(result)) {
        if (!t->call.performed) call_perform_as(t, -1, call_args(t));
        /* The kernel acts on a restart code only while it checks for signals, and a ptrace interrupt makes it check. */
        trace(t, PTRACE_INTERRUPT, 0, 0);
    }
    if (is_as_it_stopped(t)) registers_skip_call(t->tid, result);
    else SET_REGISTERS(t, registers_end_call, t->call.performed ? t->call.number : -1, call_args(t), result);
    t->call.open = false;
    return GO;
}

/* Ends a wait because a signal is due, as the kernel would. The kernel then runs the handler, and
 * chooses between EINTR and a restart. */
static HandlerResult interrupt(Thread *t, const Wait *wait) {
    t->signalled = false;
    /* A call that has already transferred some bytes returns their count. */
    if (t->call.done) return call_return(t, (long)t->call.done);
    /* sigsuspend puts the call's mask in force, and arranges for the old one to come back afterwards. */
    if (wait->mask) call_try_as(t, SYS_rt_sigsuspend, (Args){{wait->mask, sizeof(Signals)}});
    /* A call with a deadline must keep it across a restart, so it is saved for restart_syscall. */
    if (!t->call.timed || t->call.deadline == NEVER)
        return call_return(t, wait->restart ? -wait->restart : -ERESTARTSYS);
    call_release(t);
    t->interrupted = t->call;
    return call_return(t, -ERESTART_RESTARTBLOCK);
}

/* Parks a thread in its call, until the call's deadline at the latest. If a signal is due, the call is
 * interrupted instead, and the result is GO. */
HandlerResult park(Thread *t, Wait wait) {
    t->wait = wait;
    /* A call that has transferred some bytes cannot be restarted, so an ignored signal must not end its wait. */
    if (t->call.done && wait.ended_by == ANY_SIGNAL) t->wait.ended_by = ACTING_SIGNAL;
    /* If its process is being stopped, the thread must leave the call to take part, unless only a fatal signal, or
     * none, can end this wait. */
    bool must_halt = t->process->stopped && !t->halted && t->wait.ended_by < FATAL_SIGNAL;
    if (t->state == DEAD || must_halt || ((t->signalled || wait.mask) && signal_ends_wait(t))) {
        if (wait.cancel) wait.cancel(t);
        return t->state == DEAD ? GO : interrupt(t, &wait);
    }
    t->signalled = false;
    /* A thread that really waits is not busy-waiting, so reset the counters of scheduling/spin.c. */
    if (!t->call.waited && !wait.is_question) t->spun = t->idle_polls = 0;
    t->call.waited = true;
    wait_begin(t, t->call.timed ? t->call.deadline : NEVER);
    return WAIT;
}

/* Sets the call's deadline. Later attempts are ignored, so a handler that runs again after a wait cannot extend it. */
void call_set_deadline(Thread *t, Time deadline) {
    if (!t->call.timed) t->call.deadline = deadline;
    t->call.timed = true;
}

/* Whether the deadline has come. A call that expires without ever waiting counts towards detecting a busy wait. */
bool call_expired(Thread *t) {
    bool expired = t->call.timed && t->call.deadline <= virtual_now;
    if (expired && !t->call.waited) spin_note_idle_poll(t);
    return expired;
}

Time call_remaining(Thread *t) { return MAX(t->call.deadline - virtual_now, 0); }
