/* Waiting for a child process to end, stop or continue. */
#include "processes/processes.h"

#include <sys/wait.h>

static const Wait for_child = {.what = "a child process to end", .child = true};

/* Whether this is a wait4 that only the end of a child can satisfy, and `Process.children` and `Process.zombies`
 * describe all of the caller's children. */
static bool is_plain_wait(Thread *t) {
    return t->call.number == SYS_wait4 && !((int)t->call.args[2] & ~WNOHANG) && !t->process->unusual_children;
}

/* Speed: a server may look for ended children at every beat, though it has none. After some such calls, they pass
 * through a gate (see gates.c) until it makes a child. */
static void divert_waits_in_vain(Thread *t) {
    enum { WAITS_BEFORE_GATE = 32 };
    Process *p = t->process;
    if (p->child_gate || p->startup || ++p->waits_in_vain != WAITS_BEFORE_GATE) return;
    Address end = gate_install(t, CHILD_GATE, "", 0);
    p->child_gate = end ? end - 1 : 0;
}

/* Closes that gate in a process that has just made a child, and in the child's copy of it. */
void children_close_gate(Process *p, Process *child) {
    if (p->child_gate) poke(p, p->child_gate, "", 1), poke(child, p->child_gate, "", 1);
    p->child_gate = 0;
}

/* Speed: answers a wait for any child from our own counts, since trying the call costs another stop, or two if it
 * must then wait. That is right as long as no second thread can take the zombie first. */
static HandlerResult wait_without_trying(Thread *t) {
    Process *p = t->process;
    if (p->zombies) {
        p->zombies--;
        return GO;
    }
    if (!p->children.first && t->call.args[2] & WNOHANG) divert_waits_in_vain(t);
    if (!p->children.first) return call_return(t, -ECHILD);
    if (!(t->call.args[2] & WNOHANG)) return park(t, for_child);
    spin_note_idle_poll(t);
    return call_return(t, 0);
}

/* wait4 and waitid. */
HandlerResult on_wait(Thread *t) {
    Process *p = t->process;
    bool by_id = t->call.number == SYS_waitid;
    if (is_plain_wait(t) && (pid_t)t->call.args[0] == -1 && (p->thread_count == 1 || !p->zombies))
        return wait_without_trying(t);
    long result = call_try_as(t, t->call.number, call_args(t));
    if (would_block(result)) return park(t, for_child);
    if (!is_plain_wait(t) || result == -EFAULT) p->unusual_children = true; /* `zombies` may now be wrong */
    else if (result > 0) p->zombies--;
    pid_t found = 0;
    if (by_id && t->call.args[2]) peek(t->process, t->call.args[2] + offsetof(siginfo_t, si_pid), &found, sizeof found);
    if (!result && !found) spin_note_idle_poll(t);
    return call_return(t, result);
}
