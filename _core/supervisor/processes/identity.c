/* Seeded random bytes, the node's host name, and the settings of prctl that would let a process escape us. */
#include "processes/processes.h"

#include <sys/utsname.h>

bool random_is_real;

/* The process's next random word. Each process has its own stream, so that a change in one leaves the others' bytes
 * alone. */
uint64_t random_word(Process *p) {
    static uint64_t real[32];
    static size_t left;
    if (!random_is_real) return mix(p->random, p->draws++);
    if (!left && syscall(SYS_getrandom, real, sizeof real, 0) != sizeof real) fatal("cannot get random bytes");
    left = left ? left : COUNT(real);
    return real[--left];
}

/* Writes random bytes into the process's memory. Returns false if that is not writable. */
bool random_fill(Process *p, Address to, size_t size) {
    uint64_t words[512];
    for (size_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, sizeof words);
        for (size_t i = 0; i * sizeof *words < step; i++) words[i] = random_word(p);
        if (!poke(p, to + done, words, step)) return false;
    }
    return true;
}

HandlerResult on_getrandom(Thread *t) {
    size_t size = MIN(t->call.args[1], (size_t)INT_MAX);
    return call_return(t, random_fill(t->process, t->call.args[0], size) ? (long)size : -EFAULT);
}

HandlerResult on_uname(Thread *t) {
    struct utsname names;
    uname(&names);
    memset(names.nodename, 0, sizeof names.nodename);
    snprintf(names.nodename, sizeof names.nodename, "%s", t->process->tree->node->name);
    return call_return(t, poke(t->process, t->call.args[0], &names, sizeof names) ? 0 : -EFAULT);
}

/* PR_SET_DUMPABLE could deny us access to the process's memory, and PR_SET_TSC could give it the real cycle counter, so
 * both succeed without effect. PR_GET_AUXV would show it the real vDSO, so that fails. The program then reads
 * /proc/self/auxv, where fs/views.c shows it our vDSO. */
HandlerResult on_prctl(Thread *t) { return call_return(t, t->call.args[0] == PRCTL_GET_AUXV ? -EINVAL : 0); }
