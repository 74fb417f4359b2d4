/* Real time during a run: a periodic tick, which preempts a thread that never makes a call, and the signals
 * that the supervisor itself gets from the terminal. */
#include "run/run.h"

#include <sys/time.h>

enum { TICK_MICROSECONDS = 50000 };

Time cpu_slice;

/* `held_signal` is a Ctrl-C or Ctrl-\ that is being held back (see `watchdog_holds_back`), or 0. `ticks_held` counts
 * the signals that we have had since, that one included. */
static volatile sig_atomic_t ticked, suspended, held_signal, ticks_held;

/* The handler of the timer's SIGALRM, and of every other signal that the supervisor survives. */
static void note_tick(int number, siginfo_t *info, void *context) {
    (void)context;
    if ((number == SIGINT || number == SIGQUIT) && info->si_code == SI_KERNEL) held_signal = number;
    ticks_held = held_signal ? ticks_held + 1 : 0;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) suspended = 1;
    if (number == SIGCONT) suspended = 0;
    ticked = 1;
}

/* Whether the terminal has stopped our group, as with Ctrl-Z. The stop is ended from outside the run. */
bool watchdog_suspended(void) { return suspended; }

/* The terminal's signals reach the whole foreground group. The supervisor survives them, to pass the
 * turn to the processes that got them too, and ends when its client does. */
void watchdog_start(void) {
    static const int numbers[] = {SIGALRM, SIGINT,  SIGQUIT, SIGTERM, SIGHUP,  SIGCONT, SIGWINCH,
                                  SIGPIPE, SIGUSR1, SIGUSR2, SIGTSTP, SIGTTIN, SIGTTOU};
    struct sigaction action = {.sa_sigaction = note_tick,
                               .sa_flags = SA_SIGINFO}; /* no SA_RESTART: it ends our waits */
    for (size_t i = 0; i < COUNT(numbers); i++) sigaction(numbers[i], &action, NULL);
    signal(SIGCHLD, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Starts or stops the tick. The time to the next one carries over, so that many short requests to run are watched like
 * one long one. */
void watchdog_enable(bool on) {
    static struct itimerval kept = {{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}};
    /* A time of 0 would turn the timer off. */
    if (!timerisset(&kept.it_value)) kept.it_value.tv_usec = 1;
    if (on) setitimer(ITIMER_REAL, &kept, NULL);
    else setitimer(ITIMER_REAL, &(struct itimerval){0}, &kept);
    kept.it_interval.tv_usec = TICK_MICROSECONDS;
}

static bool shares_our_terminal(Process *p) { return p->tree->foreground && getpgid(p->pid) == getpgrp(); }

/* Whether this signal must be kept from the process for now. Ctrl-C is held back until all threads are blocked, or for
 * two ticks. In real life it nearly always finds a polling script asleep. Here it would often find the script's child
 * just ending, and then bash ignores it. */
bool watchdog_holds_back(Process *p, int number) { return number == held_signal && shares_our_terminal(p); }

/* Sends the signal that was held back. Returns whether there was one. */
bool watchdog_release_signal(void) {
    int number = held_signal;
    if (!number) return false;
    held_signal = ticks_held = 0;
    Process *p;
    LIST_EACH(p, all_processes, link)
        if (shares_our_terminal(p)) kill(p->pid, number);
    return true;
}

static void on_every_tick(void) {
    /* The signal itself counted as one, so this is two ticks after it. */
    if (ticks_held > 2) watchdog_release_signal();
    if (client_is_gone()) shut_down(0);
    cpu_rebalance();
}

void watchdog_between_turns(void) {
    if (!ticked) return;
    ticked = 0;
    on_every_tick();
    signals_check_all(true);
}

Time process_cpu_time(Process *p) {
    clockid_t clock;
    return clock_getcpuclockid(p->pid, &clock) ? 0 : real_clock(clock);
}

/* Called at each tick that finds a thread running. Its slice is counted in CPU time, so that a loaded
 * machine or a slow disk changes nothing. */
Preemption watchdog_while_running(Thread *t) {
    static uint64_t calls, serial, interventions;
    static Time cpu_at_last_call;
    on_every_tick();
    cpu_follow(t);
    if (loop_out_of_real_time()) return OUT_OF_REAL_TIME;
    if (calls != counts.calls || serial != t->serial || interventions != counts.interventions) {
        calls = counts.calls, serial = t->serial, interventions = counts.interventions;
        cpu_at_last_call = process_cpu_time(t->process);
    }
    Time used = process_cpu_time(t->process) - cpu_at_last_call;
    if (used >= cpu_slice) return OUT_OF_CPU_TIME;
    /* `used` counts from the first tick that found the thread since its last call. An MPI rank that has computed for a
     * quarter of a tick's length since then may be in a busy-wait, which `rank_see_tick` looks into. */
    return t->process->rank && used >= TICK_MICROSECONDS * MICROSECOND / 4 ? MAY_BE_SPINNING : KEEP_TURN;
}
