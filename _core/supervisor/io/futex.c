/* Futexes, on which all locks, conditions and joins of threads are built. The kernel never sees them.
 *
 * Only one thread runs at a time, so we can read and write a futex's word without atomic instructions.
 */
#include "io/io.h"

#include <linux/futex.h>

/* Waiters in order of arrival. A private futex belongs to one process, and is found by its address. A shared one may
 * have another address in each process, so all of those are in one queue. */
typedef LIST(Thread) Queue;
static Queue private_queues[256], shared_queue;

static Queue *queue_of(Process *p, const FutexWait *futex) {
    return futex->shared ? &shared_queue : &private_queues[mix(p->pid, futex->address) % COUNT(private_queues)];
}

static void enqueue(Thread *t, FutexWait futex) {
    t->futex = futex;
    Queue *queue = queue_of(t->process, &futex);
    LIST_APPEND(*queue, t, futex.link);
}

static void dequeue(Thread *t) {
    Queue *queue = queue_of(t->process, &t->futex);
    LIST_REMOVE(*queue, t, futex.link);
}

/* Finds the file and offset behind an address. `file` stays 0 for memory that is not shared. */
static void locate(Process *p, FutexWait *futex) {
    if (futex->located) return;
    futex->located = true;
    Bytes maps = read_file("/proc/%d/maps", p->pid);
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        unsigned long start, end, offset, major, minor, inode;
        char sharing;
        if (sscanf(line, "%lx-%lx %*3c%c %lx %lx:%lx %lu", &start, &end, &sharing, &offset, &major, &minor, &inode) !=
                7 ||
            futex->address < start || futex->address >= end)
            continue;
        if (sharing == 's') futex->file = mix(mix(major, minor), inode);
        futex->offset = offset + (futex->address - start);
        break;
    }
    free(maps.data);
}

/* Whether the waiter waits on the same word as `futex`, whose address is in the process `p`. */
static bool waits_on(Thread *waiter, Process *p, FutexWait *futex) {
    FutexWait *other = &waiter->futex;
    if (waiter->process == p && other->address == futex->address) return true;
    if (!futex->shared || (other->address - futex->address) % SMALLEST_PAGE) return false;
    locate(waiter->process, other);
    if (!other->file) return false;
    locate(p, futex);
    return futex->file == other->file && futex->offset == other->offset;
}

static void release(Thread *waiter) {
    waiter->call.woken = true;
    wake(waiter);
}

/* Wakes up to `count` waiters, and moves up to `moves` more to another futex. Returns how many in all. */
static long wake_and_move(Process *p, FutexWait futex, int count, int moves, Address to) {
    ARRAY(Thread *) found = {0};
    Queue *queue = queue_of(p, &futex);
    Thread *waiter;
    LIST_EACH(waiter, *queue, futex.link) {
        if ((long)found.count >= (long)count + moves) break;
        if (waiter->futex.bits & futex.bits && waits_on(waiter, p, &futex)) APPEND(found, waiter);
    }
    for (size_t i = 0; i < found.count; i++) {
        waiter = found.items[i];
        /* A waiter in another process has another address for the target, so it is woken instead. */
        if (i < (size_t)count || futex.shared) {
            release(waiter);
        } else {
            dequeue(waiter);
            enqueue(waiter, (FutexWait){.address = to, .bits = waiter->futex.bits});
        }
    }
    free(found.items);
    return (long)found.count;
}

/* As on Linux, a count below 1 still wakes one waiter. */
static long wake_some(Process *p, FutexWait futex, int count) { return wake_and_move(p, futex, MAX(count, 1), 0, 0); }

/* When a thread dies, the kernel clears the word that its joiners wait on, and marks the robust locks
 * that it held. Its wake-up reaches nobody, so we look for the words that have changed. */
static void recheck_shared(Process *p) {
    (void)p;
    for (Thread *waiter = shared_queue.first, *next; waiter; waiter = next) {
        next = waiter->futex.link.next;
        uint32_t word;
        if (peek(waiter->process, waiter->futex.address, &word, sizeof word) && word != waiter->futex.expected)
            release(waiter);
    }
}

void futexes_start(void) {
    hook_add(THREAD_EXITED, recheck_shared);
    hook_add(PROCESS_EXITED, recheck_shared);
}

static int set_deadline(Thread *t, bool absolute, clockid_t clock) {
    Time time;
    if (t->call.timed || !t->call.args[3]) return 0;
    int error = peek_timespec(t, t->call.args[3], &time);
    if (!error) call_set_deadline(t, absolute ? clock_to_virtual(t, clock, time) : time_add(virtual_now, time));
    return error;
}

static HandlerResult block(Thread *t, FutexWait futex, int restart) {
    if (call_expired(t)) return call_return(t, -ETIMEDOUT);
    enqueue(t, futex);
    return park(t, (Wait){.what = "a lock or another thread", .cancel = dequeue, .restart = restart});
}

static HandlerResult wait_while_equal(Thread *t, FutexWait futex) {
    uint32_t word;
    if (t->call.woken) return call_return(t, 0);
    if (t->call.waited && call_expired(t)) return call_return(t, -ETIMEDOUT);
    if (!peek(t->process, futex.address, &word, sizeof word)) return call_return(t, -EFAULT);
    return word == futex.expected ? block(t, futex, ERESTARTSYS) : call_return(t, -EAGAIN);
}

/* A lock with priority inheritance holds its owner's id. Priorities mean nothing here, so unlocking
 * wakes all waiters, and each tries again. */
static HandlerResult lock_inheriting(Thread *t, FutexWait futex, bool only_try) {
    uint32_t word;
    if (!peek(t->process, futex.address, &word, sizeof word)) return call_return(t, -EFAULT);
    pid_t owner = word & FUTEX_TID_MASK;
    if (owner == thread_own_id(t)) return call_return(t, -EDEADLK);
    if (owner && only_try) return call_return(t, -EAGAIN);
    futex.expected = word | FUTEX_WAITERS | (owner ? 0 : thread_own_id(t));
    poke(t->process, futex.address, &futex.expected, sizeof word);
    return owner ? block(t, futex, ERESTARTNOINTR) : call_return(t, 0);
}

static long unlock_inheriting(Thread *t, FutexWait futex) {
    uint32_t word;
    if (!peek(t->process, futex.address, &word, sizeof word)) return -EFAULT;
    if ((pid_t)(word & FUTEX_TID_MASK) != thread_own_id(t)) return -EPERM;
    poke(t->process, futex.address, &(uint32_t){0}, sizeof word);
    wake_some(t->process, futex, INT_MAX);
    return 0;
}

/* FUTEX_WAKE_OP: changes a second word, and wakes its waiters too if its old value passes a test. */
static long wake_with_operation(Thread *t, FutexWait futex) {
    const uint64_t *args = t->call.args;
    /* From the top, the code has 4 bits for the change, 4 for the test, and 12 each for the signed operand and limit.
     * The two arrays are in the order of the FUTEX_OP_ and FUTEX_OP_CMP_ constants. */
    uint32_t code = (uint32_t)args[5], change = code >> 28 & 7, test = code >> 24 & 15;
    int32_t operand = (int32_t)(code << 8) >> 20, limit = (int32_t)(code << 20) >> 20, old;
    if (code >> 28 & FUTEX_OP_OPARG_SHIFT) operand = (int32_t)(1U << (operand & 31));
    if (!peek(t->process, args[4], &old, sizeof old)) return -EFAULT;
    const int32_t changed[] = {operand, (int32_t)((uint32_t)old + operand), old | operand, old & ~operand,
                               old ^ operand};
    const bool passes[] = {old == limit, old != limit, old<limit, old <= limit, old> limit, old >= limit};
    if (change >= COUNT(changed) || test >= COUNT(passes)) return -ENOSYS;
    poke(t->process, args[4], &changed[change], sizeof old);
    long woken = wake_some(t->process, futex, (int)args[2]);
    futex.address = args[4];
    return woken + (passes[test] ? wake_some(t->process, futex, (int)args[3]) : 0);
}

static long requeue(Thread *t, FutexWait futex, bool compare) {
    const uint64_t *args = t->call.args;
    uint32_t word;
    if ((int)args[2] < 0 || (int)args[3] < 0) return -EINVAL;
    if (compare && !peek(t->process, futex.address, &word, sizeof word)) return -EFAULT;
    if (compare && word != (uint32_t)args[5]) return -EAGAIN;
    return wake_and_move(t->process, futex, (int)args[2], (int)args[3], args[4]);
}

enum { LOCK_PI2 = 13 }; /* newer than some headers */

HandlerResult on_futex(Thread *t) {
    const uint64_t *args = t->call.args;
    int operation = (int)args[1] & FUTEX_CMD_MASK, error;
    clockid_t clock = args[1] & FUTEX_CLOCK_REALTIME || operation == FUTEX_LOCK_PI ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    bool has_bits = operation == FUTEX_WAIT_BITSET || operation == FUTEX_WAKE_BITSET;
    FutexWait futex = {.address = args[0],
                       .shared = !(args[1] & FUTEX_PRIVATE_FLAG),
                       .expected = (uint32_t)args[2],
                       .bits = has_bits ? (uint32_t)args[5] : FUTEX_BITSET_MATCH_ANY};
    if (futex.address % sizeof(uint32_t) || !futex.bits) return call_return(t, -EINVAL);
    switch (operation) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        error = set_deadline(t, has_bits, clock);
        return error ? call_return(t, error) : wait_while_equal(t, futex);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return call_return(t, wake_some(t->process, futex, (int)args[2]));
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return call_return(t, requeue(t, futex, operation == FUTEX_CMP_REQUEUE));
    case FUTEX_WAKE_OP:
        return call_return(t, wake_with_operation(t, futex));
    case FUTEX_LOCK_PI:
    case LOCK_PI2:
        error = set_deadline(t, true, clock);
        return error ? call_return(t, error) : lock_inheriting(t, futex, false);
    case FUTEX_TRYLOCK_PI:
        return lock_inheriting(t, futex, true);
    case FUTEX_UNLOCK_PI:
        return call_return(t, unlock_inheriting(t, futex));
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_CMP_REQUEUE_PI:
        event_refused(t, REFUSED_CALL, "futex requeueing with priority inheritance");
    }
    return call_return(t, -ENOSYS);
}
