/* One thread's turn, or time slice: resumes the thread and handles its ptrace stops, one after another, until it has to
 * wait or must let other threads run. */
#include "run/run.h"

#include <linux/audit.h>
#include <sys/wait.h>

enum { FROM_SECCOMP = 1 }; /* SYS_SECCOMP, which old headers lack */
/* A turn ends after this many calls. Those marked `disk_only`, mostly calls on files, have their own higher limit. */
enum { CALLS_A_TURN = 1000, DISK_CALLS_A_TURN = 50000 };
static int calls, disk_calls; /* in this turn, which may span several requests to run */

/* Runs the handler of the thread's call, for the first time or after a wait. */
static void handle_call(Thread *t) {
    bool again = t->call.waited;
    int idle_polls = t->idle_polls;
    HandlerResult handled = calls_dispatch(t);
    if (t->state == DEAD) return;
    /* The call was useful unless its handler counted it as a poll that found nothing. */
    if (t->idle_polls <= idle_polls) rank_note_useful_call(t);
    digest_note_call(t, handled);
    /* Waits marked `retry` are tried again after any progress (see scheduling/waits.c). A handler that ran again only
     * to wait again has made none, and must not wake the others. */
    if (handled == GO || !again || t->call.done) waits_note_progress();
    if (handled == WAIT && !again) t->tried_at++; /* its own progress is no reason to retry */
    if (handled == WAIT) return;
    /* A call that was given no result must still run as it was made, even if the handler has made others. */
    if (t->call.open) call_rewind(t);
    t->call.open = false;
    call_release(t);
}

/* Passes a signal on to the thread when it resumes, unless the supervisor itself caused it or must withhold it. */
static void handle_signal(Thread *t, int number) {
    if (number == SIGSEGV && (cycles_take_fault(t) || gates_take_fault(t))) return;
    if (watchdog_holds_back(t->process, number) || command_takes_signal(t->process, number)) return;
    siginfo_t info;
    if (number == SIGSYS && !trace(t, PTRACE_GETSIGINFO, 0, (uint64_t)&info) && info.si_code == FROM_SECCOMP &&
        info.si_arch != ARCH_AUDIT)
        event_refused(t, REFUSED_CALL, "a 32-bit system call");
    if (number == SIGBUS) store_check_room(); /* a write to a mapped file raises this if the disk is full */
    startup_notice_signal(t);
    t->deliver = number;
}

static void handle_stop(Thread *t, int status) {
    int event = status >> 16, number = WSTOPSIG(status);
    switch (event) {
    case PTRACE_EVENT_SECCOMP:
        for (; calls_take_hit(t); counts.calls++, disk_calls++) digest_note_call(t, GO);
        if (filter_only_notices(t)) return startup_notice_call(t);
        counts.calls++;
        call_begin(t);
        if (t->call.number != SYS_sched_yield) t->cycle_readings = 0;
        rank_see_call(t);
        if (t->call.number != SYS_exit_group) vdso_catch_up(t); /* nobody sees its readings any more */
        break;
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
        process_cloned(t, event);
        break;
    case PTRACE_EVENT_STOP: /* with SIGTRAP, it only reports a PTRACE_INTERRUPT or a SIGCONT */
        if (number != SIGTRAP) signals_note_stop(t);
        break;
    default:
        /* A SIGTRAP may be from one of our breakpoints in an MPI rank (see ranks.c). Stepping over it may produce
         * another stop, which is then left in `status`. */
        if (number != SIGTRAP || !rank_takes_trap(t, &status)) handle_signal(t, number);
        else if (status) handle_stop(t, status);
    }
}

/* Lets the thread run to its next stop, which the watchdog may have to force. */
static Preemption run_to_next_stop(Thread *t) {
    Preemption preemption = KEEP_TURN;
    if (startup_skips_ahead(t)) return preemption;
    vdso_tell_time(t->process);
    cache_allow_hits(t);
    trace(t, PTRACE_CONT, 0, t->deliver);
    int status;
    while ((status = tracee_wait(t)) == TRACEE_TICK) {
        Preemption now = watchdog_while_running(t);
        if (now && !preemption) trace(t, PTRACE_INTERRUPT, 0, 0);
        if (now) preemption = now;
    }
    t->deliver = 0;
    t->call.is_redirected = false;
    if (status == TRACEE_DIED) return preemption;
    handle_stop(t, status);
    /* If our interrupt is what stopped the thread, check whether it is an MPI rank in a busy wait. */
    if (preemption == MAY_BE_SPINNING && status >> 8 == (PTRACE_EVENT_STOP << 8 | SIGTRAP)) {
        int next = 0;
        rank_see_tick(t, &next);
        if (next) handle_stop(t, next);
    }
    return preemption;
}

/* Parks a thread that has used a whole `cpu_slice` without a system call, since it may be busy-waiting for another
 * thread or for the clock. Virtual time advances by that slice, so that such a wait ends as it would in real time. */
static void preempt(Thread *t) {
    counts.interventions++;
    park_between_calls(t, (Wait){.what = "nothing: it computes without making a call"}, virtual_now + cpu_slice);
}

/* Whether another thread of the process has been chosen to take a signal, and can run. */
static bool sibling_has_signal(const Thread *t) {
    const Thread *receiver = t->process->receiver;
    return receiver && receiver != t && receiver->state == RUNNABLE;
}

void turn_take(Thread *t) {
    t->state = RUNNING;
    if (thread_hold_if_paused(t)) return;
    cpu_follow(t);
    shortcut_note_turn(t);
    while (t->state == RUNNING) {
        Process *p = t->process;
        if (t->call.open) {
            /* If it can, a turn ends before a handler runs, and not after. A handler that has found a descriptor
             * ready lets the call go to the kernel, where it would block if another thread took the data first. */
            if (calls >= CALLS_A_TURN || disk_calls >= DISK_CALLS_A_TURN || sibling_has_signal(t)) {
                schedule_add(t);
                break;
            }
            handle_call(t);
            if (t->state != RUNNING) break;
            ++*(t->call.disk_only ? &disk_calls : &calls);
        }
        if (p->rank ? rank_pause(t) : spin_pause(t)) break;
        if (p->stopped && t->halted) {
            bool by_terminal = p->tree->foreground && watchdog_suspended();
            park_between_calls(t, (Wait){.what = "SIGCONT: it is stopped", .outside = by_terminal}, NEVER);
        } else if (!t->call.is_redirected && (t->yields || sibling_has_signal(t))) {
            t->yields = false;
            schedule_add(t);
        } else {
            Preemption preemption = run_to_next_stop(t);
            if (t->state != RUNNING) break;
            if (preemption == OUT_OF_CPU_TIME) {
                preempt(t);
                /* A budget of the client's request has run out. The thread keeps its turn, and goes on at the next
                 * request. */
            } else if (preemption == OUT_OF_REAL_TIME || loop_out_of_calls()) {
                schedule_next(t);
                return;
            }
        }
    }
    /* The turn is over, unless the thread is only waiting for the client's answer about a file operation. */
    if (t->state != PARKED || !t->wait.is_question) calls = disk_calls = 0;
}
