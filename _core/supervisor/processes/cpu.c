/* Speed: keeps the supervisor and the running thread on one processor.
 *
 * They take turns, so a second processor gains nothing, and waking one at every stop costs more than
 * the stop. Since the kernel cannot then move the run away from a busy processor, we do that here.
 */
#include "processes/processes.h"

#include <sched.h>

static cpu_set_t allowed; /* the processors that the supervisor could use when it started */
static int current = -1;  /* the processor that the run is pinned to, or -1 if it is not pinned */

static void pin(pid_t tid) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(current, &one);
    sched_setaffinity(tid, sizeof one, &one);
}

static struct sigaction on_real_fault;

/* Our handler of SIGSEGV. It allows reads of the cycle counter, and puts back the earlier handler. */
static void untrap_cycle_counter(int number) {
    cycle_counter_trap(false);
    sigaction(number, &on_real_fault, NULL);
}

/* Traps our own reads of the cycle counter. Speed: the run's threads have theirs trapped, and if our setting differed,
 * every switch between them and us would write a control register, which makes a stop a fifth slower in a virtual
 * machine. When our C library does read the counter, the fault removes the trap until the next rebalancing. Any other
 * fault then simply happens again. */
static void trap_cycle_counter(void) {
    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = untrap_cycle_counter}, &before);
    if (before.sa_handler != untrap_cycle_counter) on_real_fault = before;
    cycle_counter_trap(true);
}

void cpu_start(void) {
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return; /* too many processors for a cpu_set_t */
    current = sched_getcpu();
    if (current >= 0) pin(0);
    trap_cycle_counter();
}

/* Pins the thread to the supervisor's processor, unless it is there already. */
void cpu_follow(Thread *t) {
    if (current >= 0 && t->cpu != current) pin(t->tid);
    t->cpu = current;
}

/* Moves to a processor that has been mostly idle since the last check. It checks at most every 200 ms. Two runs that
 * share a processor would both move, so each moves only half of the time. */
void cpu_rebalance(void) {
    static unsigned long long idle_before[CPU_SETSIZE];
    static Time looked;
    Time now = real_clock(CLOCK_MONOTONIC), passed = now - looked;
    if (current < 0 || passed < 200 * MILLISECOND) return;
    trap_cycle_counter();
    Bytes table = read_file("/proc/stat");
    uint64_t chance = mix(now, 0), candidates = 0;
    int choice = current;
    bool has_room = false;
    for (char *line = table.data; (line = strstr(line, "\ncpu")); line++) {
        unsigned cpu;
        unsigned long long idle;
        if (sscanf(line, "\ncpu%u %*u %*u %*u %llu", &cpu, &idle) != 2 || cpu >= CPU_SETSIZE) continue;
        bool mostly_idle = looked && (Time)(idle - idle_before[cpu]) * (SECOND / sysconf(_SC_CLK_TCK)) > passed / 2;
        idle_before[cpu] = idle;
        if (!mostly_idle || !CPU_ISSET(cpu, &allowed)) continue;
        has_room |= (int)cpu == current;
        /* This gives each idle processor the same chance. */
        if (mix(chance, cpu) % ++candidates == 0) choice = cpu;
    }
    free(table.data);
    looked = now;
    if (has_room || choice == current || chance % 2) return;
    current = choice;
    pin(0);
}

/* Programs size their pools by this, so they are told of every processor that the caller may use. */
HandlerResult on_get_affinity(Thread *t) {
    long size = call_perform(t);
    if (size > 0 && current >= 0) poke(t->process, t->call.args[2], &allowed, MIN((size_t)size, sizeof allowed));
    return call_return(t, size);
}

/* The call seems to succeed, but the thread stays pinned to our processor. */
HandlerResult on_set_affinity(Thread *t) { return call_return(t, 0); }
