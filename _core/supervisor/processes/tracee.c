/* Reaches into a supervised thread: its memory and its ptrace stops.
 *
 * A thread can be killed at any moment. Nothing here fails loudly then: requests to it do nothing, and
 * the next wait finds its death.
 */
#include "processes/processes.h"

#include <sys/wait.h>

/* A new thread whose first stop came before its parent's report of it. */
static pid_t stopped_early;
static Process *executing; /* the process that `tracee_wait` is waiting for, or NULL */

/* Reads the process's memory, and `poke` writes it. Both return whether all the bytes were copied. */
bool peek(Process *p, Address from, void *to, size_t size) {
    struct iovec here = {to, size}, there = {(void *)from, size};
    return !p->dead && process_vm_readv(p->pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool poke(Process *p, Address to, const void *from, size_t size) {
    struct iovec here = {(void *)from, size}, there = {(void *)to, size};
    return !p->dead && process_vm_writev(p->pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* Unlike `poke`, this also brings the processor's cache of instructions up to date, as Arm needs. */
bool poke_code(Process *p, Address to, const void *from, size_t size) {
    char path[32];
    if (ARCH_SEES_NEW_CODE && poke(p, to, from, size)) return true; /* speed; it fails if the memory is read-only */
    snprintf(path, sizeof path, "/proc/%d/mem", p->pid);
    int memory = p->dead ? -1 : open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = memory >= 0 && pwrite(memory, from, size, (off_t)to) == (ssize_t)size;
    if (memory >= 0) close(memory);
    return is_written || poke(p, to, from, size); /* /proc may be read-only */
}

/* Reads a path from the process. It reads at most 512 bytes at a time, and never across the end of a page, because the
 * next page may not be mapped. */
bool peek_path(Process *p, Address from, char to[PATH_MAX]) {
    for (size_t done = 0, step; done < PATH_MAX; done += step) {
        step = MIN(MIN(SMALLEST_PAGE - (from + done) % SMALLEST_PAGE, PATH_MAX - done), 512);
        if (!peek(p, from + done, to + done, step)) return false;
        if (memchr(to + done, 0, step)) return true;
    }
    return false;
}

/* This function and the next return 0, or the error that the call should fail with. */
int peek_timespec(Thread *t, Address from, Time *time) {
    struct timespec given;
    if (!peek(t->process, from, &given, sizeof given)) return -EFAULT;
    return (*time = from_timespec(given)) < 0 ? -EINVAL : 0;
}

int peek_timeval(Thread *t, Address from, Time *time) {
    struct timeval given;
    if (!peek(t->process, from, &given, sizeof given)) return -EFAULT;
    if (given.tv_sec < 0 || given.tv_usec < 0) return -EINVAL;
    struct timespec exact = {time_add(given.tv_sec, given.tv_usec / 1000000), given.tv_usec % 1000000 * 1000};
    *time = from_timespec(exact);
    return 0;
}

/* Makes a ptrace request, unless the thread is dead. */
long trace(Thread *t, int request, uint64_t address, uint64_t data) {
    return t->state == DEAD ? -1 : syscall(SYS_ptrace, request, t->tid, address, data);
}

Signals tracee_mask(Thread *t) {
    Signals mask = 0;
    trace(t, PTRACE_GETSIGMASK, sizeof mask, (uint64_t)&mask);
    return mask;
}

void tracee_set_mask(Thread *t, Signals mask) { trace(t, PTRACE_SETSIGMASK, sizeof mask, (uint64_t)&mask); }

/* Whether the thread's next report may be held up until we have reaped others. A leader's death, and an exec, wait for
 * the other threads; and an init's death for the other processes in its namespace. */
static bool reports_last(const Thread *t) {
    const Process *p = t->process;
    bool may_die = t->deliver || t->call.number == SYS_exit_group || t->is_late;
    return p->is_init || (p->thread_count > 1 && (p->in_exec || (t == p->leader && may_die)));
}

static int next_stop(Thread *t) {
    while (t->state != DEAD) {
        /* Speed: naming the thread spares the kernel a scan of them all. */
        int status;
        pid_t tid = waitpid(reports_last(t) ? -1 : t->tid, &status, __WALL);
        if (tid < 0 && errno == EINTR) return TRACEE_TICK;
        if (tid < 0) fatal("lost thread %d: %s", t->tid, strerror(errno));
        Thread *reported = thread_find(tid);
        if (!WIFSTOPPED(status)) {
            if (reported) process_note_death(reported, status);
        } else if (reported == t || status >> 16 == PTRACE_EVENT_EXEC) {
            return status;
        } else if (!reported) {
            stopped_early = tid;
        }
    }
    return TRACEE_DIED;
}

/* Waits for the next stop of a running thread, and returns its status, TRACEE_DIED or TRACEE_TICK. */
int tracee_wait(Thread *t) {
    executing = t->process;
    int status = next_stop(t);
    executing = NULL;
    t->is_late = status == TRACEE_TICK;
    return status;
}

/* Whether the process is running now. While we wait for its next stop we may handle the death of another process, and
 * must not then make ptrace requests of the running one. */
bool tracee_is_executing(Process *p) { return p == executing; }

/* Resumes the thread and waits through any ticks. It is for short steps in the kernel, which must not be preempted. */
int tracee_resume_and_wait(Thread *t, int request) {
    trace(t, request, 0, 0);
    int status;
    while ((status = tracee_wait(t)) == TRACEE_TICK)
        if (client_is_gone()) shut_down(0);
    return status;
}

/* Waits for a new thread's first stop. Returns false if it has died already. */
bool tracee_wait_for_new(pid_t tid) {
    bool seen = stopped_early == tid;
    stopped_early = 0;
    int status = 0;
    while (!seen && waitpid(tid, &status, __WALL) < 0 && errno == EINTR) {
    }
    return seen || WIFSTOPPED(status);
}
