/* What a handler can do with the call that a thread is stopped in.
 *
 * It may return GO untouched, and the call runs as it was made. It may give a result, with
 * `call_return`. Before that it may perform calls in the thread's name, any number of times and with
 * any arguments, and see their results. If the thread dies meanwhile, these give -ESRCH.
 */
#include "supervisor.h"

#include <sys/wait.h>

enum { SYSCALL_INSTRUCTION_SIZE = 2, SYSCALL_STOP = SIGTRAP | 0x80 };

/* Sets the registers to those at the start of the call, but for its number, arguments and result. */
static void set_registers(Thread *t, long number, Args args, long result, int back) {
    struct user_regs_struct regs = t->regs;
    regs.orig_rax = number;
    regs.rax = result;
    regs.rip -= back;
    regs.rdi = args.at[0], regs.rsi = args.at[1], regs.rdx = args.at[2];
    regs.r10 = args.at[3], regs.r8 = args.at[4], regs.r9 = args.at[5];
    trace(t, PTRACE_SETREGS, 0, (uint64_t)&regs);
}

/* At a seccomp stop. */
void call_begin(Thread *t) {
    struct user_regs_struct *regs = &t->regs;
    trace(t, PTRACE_GETREGS, 0, (uint64_t)regs);
    t->call = (Call){.number = (long)regs->orig_rax,
                     .args = {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9},
                     .open = true};
    if (t->call.number == SYS_restart_syscall && t->interrupted.open) {
        t->call = t->interrupted;
        t->call.performed = t->interrupted.open = false;
        set_registers(t, t->call.number, call_args(t), -ENOSYS, 0);
    }
}

Args call_args(Thread *t) {
    Args args;
    memcpy(args.at, t->call.args, sizeof args.at);
    return args;
}

/* Brings a thread that is past its call back to the start of it, by executing the instruction again.
 * Signals are held off meanwhile: a handler would make calls of its own. */
void call_rewind(Thread *t) {
    if (!t->call.performed) return;
    t->call.performed = false;
    Signals mask = tracee_mask(t);
    tracee_set_mask(t, ~(Signals)0);
    set_registers(t, -1, call_args(t), t->call.number, SYSCALL_INSTRUCTION_SIZE);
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

static long perform(Thread *t, long number, Args args, bool interrupted) {
    call_rewind(t);
    if (number != t->call.number || memcmp(args.at, t->call.args, sizeof args.at))
        set_registers(t, number, args, -ENOSYS, 0);
    if (interrupted) trace(t, PTRACE_INTERRUPT, 0, 0);
    int status = tracee_resume_and_wait(t, PTRACE_SYSCALL);
    if (status == TRACEE_DIED) return -ESRCH;
    if (status >> 16 == PTRACE_EVENT_EXEC) return 0; /* exec.c goes on from here */
    if (WSTOPSIG(status) != SYSCALL_STOP) fatal("call %ld stopped with status %#x", number, status);
    t->call.performed = true;
    long result = -ESRCH;
    trace(t, PTRACE_PEEKUSER, offsetof(struct user_regs_struct, rax), (uint64_t)&result);
    return result;
}

/* Performs a call that does not wait for another thread. */
long call_perform_as(Thread *t, long number, Args args) { return perform(t, number, args, false); }

long call_perform(Thread *t) { return perform(t, t->call.number, call_args(t), false); }

/* Performs a call that might wait. With a ptrace interrupt pending, the kernel does what it can at
 * once, and where it would sleep it returns as if a signal had come: see `would_block`. */
long call_try_as(Thread *t, long number, Args args) { return perform(t, number, args, true); }

static bool is_restart(long result) { return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK; }

bool would_block(long result) { return is_restart(result) || result == -EINTR; }

/* Ends the call with this result. If it has not been performed, it is skipped. */
Verdict call_return(Thread *t, long result) {
    if (is_restart(result)) {
        if (!t->call.performed) call_perform_as(t, -1, call_args(t));
        /* Only the kernel's signal path understands this result, and an interrupt forces that path. */
        trace(t, PTRACE_INTERRUPT, 0, 0);
    }
    set_registers(t, t->call.performed ? t->call.number : -1, call_args(t), result, 0);
    t->call.open = false;
    return GO;
}

/* Ends a wait because a signal is due, as the kernel would. The kernel then runs the handler, and
 * chooses between EINTR and a restart. */
Verdict call_interrupt(Thread *t, const Wait *wait) {
    t->signalled = false;
    if (t->call.done) return call_return(t, (long)t->call.done);
    /* sigsuspend puts the call's mask in force, and arranges for the old one to come back afterwards. */
    if (wait->mask) call_try_as(t, SYS_rt_sigsuspend, (Args){{wait->mask, sizeof(Signals)}});
    if (!t->call.timed || t->call.deadline == NEVER)
        return call_return(t, wait->restart ? -wait->restart : -ERESTARTSYS);
    t->interrupted = t->call;
    return call_return(t, -ERESTART_RESTARTBLOCK);
}

/* Only the first deadline counts, so a handler that runs again may work it out again. */
void call_set_deadline(Thread *t, Time deadline) {
    if (!t->call.timed) t->call.deadline = deadline;
    t->call.timed = true;
}

bool call_expired(Thread *t) {
    bool expired = t->call.timed && t->call.deadline <= world.now;
    if (expired && !t->call.waited) spin_note_idle_poll(t);
    return expired;
}

Time call_remaining(Thread *t) { return MAX(t->call.deadline - world.now, 0); }
