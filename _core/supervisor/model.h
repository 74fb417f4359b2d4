/* The supervisor's picture of a run: trees of processes, their threads, and what each waits for.
 *
 * One thread of the whole run executes at a time. Every other one is held in a ptrace stop, so none
 * sleeps in the kernel, and "all are blocked" is a fact in these structures and never a guess.
 * docs/supervisor.md explains the design; supervisor.h lists the files and what each offers.
 */
#ifndef MODEL_H
#define MODEL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/user.h>

/* Nanoseconds of virtual time: since the start of the run, or a length. */
typedef int64_t Time;
#define NEVER INT64_MAX
#define MICROSECOND ((Time)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* An address in a supervised process. */
typedef uint64_t Address;

/* A set of signals as the kernel stores it: signal n is bit n - 1. */
typedef uint64_t Signals;
#define SIGNAL_BIT(number) ((Signals)1 << ((number) - 1))

/* The kernel's own results for an interrupted call. On the way back to the program it turns them into
 * EINTR or starts the call again, according to the handler that ran. */
enum {
    ERESTARTSYS = 512,          /* again, unless a handler without SA_RESTART ran */
    ERESTARTNOINTR = 513,       /* always again */
    ERESTARTNOHAND = 514,       /* again, unless a handler ran */
    ERESTART_RESTARTBLOCK = 516 /* the same, but through restart_syscall, which keeps the deadline */
};

typedef struct Thread Thread;
typedef struct Process Process;

/* Something that happens at a virtual time, unless it is cancelled. All zeroes is "not set". */
typedef struct Deadline {
    Time when;
    uint64_t order; /* breaks ties: first set, first fired */
    size_t place;   /* in the heap, from 1 */
    void (*fire)(void *owner);
    void *owner;
} Deadline;

/* A first process and all its descendants, wherever they are re-parented. */
typedef struct {
    int64_t id;
    char *node;
    Process *first; /* NULL once it has ended */
    int processes;
    bool foreground; /* shares the caller's terminal, so signals may come from outside */
} Tree;

struct Process {
    pid_t pid;
    Tree *tree;
    Process *parent; /* NULL for a first process and for an orphan */
    LIST_HEAD(, Process) children;
    Thread *leader;
    TAILQ_HEAD(, Thread) threads; /* oldest first, so the leader comes first */
    int thread_count;
    int pidfd;
    Time born;

    Address page;     /* our vDSO, clock and scratch space in its memory: see vdso.c */
    Address loader;   /* where its dynamic loader is, or 0 */
    int system_opens; /* its stops for opening the system's files: see shortcut.c */
    Time clock_told;  /* what that clock shows */
    uint64_t random;  /* the key of its random bytes */
    uint64_t draws;   /* how many words of them it has had */
    uint64_t forks;   /* keys the random bytes of its children */
    Time cpu_clock;   /* what its CPU-time clocks show */
    uint64_t cycles;  /* keeps its readings of the cycle counter apart */

    Thread *receiver;     /* chosen for a pending signal, so it runs before its siblings */
    Thread *vfork_parent; /* waits until this process calls exec or ends */
    bool stopped;         /* by SIGSTOP or its like, until SIGCONT */
    bool in_exec;         /* so the death of its other threads is not the death of the process */
    bool had_children;
    int zombies;           /* its children that have ended, and that it has not waited for */
    bool unusual_children; /* it may have some that `children` and `zombies` do not describe */
    bool dead;
    struct Command *command; /* set if it stands in for an intercepted command */
    const char *refused;     /* the command that it was last refused */

    LIST_ENTRY(Process) sibling;
    TAILQ_ENTRY(Process) link;
};

/* The operations on files that can be watched. The client knows these numbers. */
typedef enum { FILE_READ, FILE_WRITE, FILE_CREATE, FILE_RENAME, FILE_OPS } FileOp;

/* The client's answer about one operation on a file. */
typedef struct {
    enum { UNASKED, ASKED, PROCEED, FAIL, SHORTEN, SHORTEN_SILENTLY } kind;
    int64_t value; /* in that order: nothing, the question's id, hidden until, errno, size, size */
} Answer;

/* The system call that a thread is stopped in. Its handler runs again each time the thread wakes, so
 * whatever must survive a wait is kept here. */
typedef struct {
    long number;
    uint64_t args[6]; /* as the program gave them */
    bool open;        /* its handler has not finished with it */
    bool performed;   /* the thread is stopped after the call, and not before it */
    bool waited;
    bool woken;     /* by a futex wake */
    bool disk_only; /* depends on caches, so it is left out of the digest */
    bool timed;     /* `deadline` has been worked out */
    Time deadline;
    size_t done; /* bytes transferred so far */
    Answer answers[FILE_OPS];
} Call;

/* Which signals end a wait. */
typedef enum {
    ANY_SIGNAL,    /* also ignored ones, after which the kernel restarts the call unseen */
    ACTING_SIGNAL, /* those that run a handler or kill: the call cannot be restarted */
    FATAL_SIGNAL,
    NO_SIGNAL
} EndedBy;

/* Why a thread is parked. */
typedef struct {
    const char *what; /* for people: completes "waits for ..." */
    EndedBy ended_by;
    int restart;     /* the call's result if a signal ends it; by default ERESTARTSYS */
    Address mask;    /* of the signal mask that the call puts in force, if any */
    Signals accepts; /* blocked signals that end the wait all the same: sigwait */
    bool child;      /* wake it when a child ends, stops or continues */
    bool retry;      /* nothing announces its end: try again whenever something else has run */
    bool outside;    /* its end comes from outside the run, in real time */
} Wait;

/* A thread's place among the waiters of a futex. */
typedef struct {
    bool queued, shared;
    Address address;
    uint32_t expected, bits;
    uint64_t file, offset; /* which memory a shared futex is in; looked up when first needed */
    bool located;
    TAILQ_ENTRY(Thread) link;
} FutexWait;

struct Thread {
    pid_t tid;
    uint64_t serial; /* the order of birth, which unlike `tid` is the same in every run */
    Process *process;
    enum { RUNNABLE, RUNNING, PARKED, DEAD } state;
    size_t place; /* in the run queue, while RUNNABLE */
    int cpu;      /* that it is pinned to */

    struct user_regs_struct regs; /* at its latest stop */
    Call call;
    Call interrupted; /* what restart_syscall goes on with */
    int deliver;      /* the signal to pass on when it resumes */

    Wait wait;
    Deadline deadline;
    FutexWait futex;
    int *watched; /* borrowed descriptors that it waits on */
    size_t watched_count;
    uint64_t tried_at; /* the count of progress when a `retry` wait began */
    int fifo_reader;   /* our stand-in while it waits to open a FIFO, or -1 */

    bool signalled; /* a signal may be pending for it */
    bool halted;    /* it has taken part in its process's stop */
    bool exiting;   /* it has called exit, so its death is its own */
    bool retired;   /* a leader that has called exit before the others: see process.c */
    bool yields;    /* it gives up its turn after this call */

    int idle_polls;     /* calls that found nothing, since it last waited or paused */
    Time spun;          /* virtual time paused for spinning, since it last waited */
    int cycle_readings; /* since its last call, other than sched_yield */
    uint64_t last_path;
    int same_path; /* how many look-ups in a row had the hash `last_path` */

    TAILQ_ENTRY(Thread) sibling;
    TAILQ_ENTRY(Thread) retrying;
    LIST_ENTRY(Thread) bucket;
};

/* One of a process's descriptors, duplicated into the supervisor. */
typedef struct {
    int fd;
    struct stat stat;
} Borrowed;

/* What a call's handler decides. */
typedef enum {
    GO,  /* the thread goes on: into the call as it was made, or past it if it was given a result */
    WAIT /* the thread is parked, and the handler runs again when it wakes */
} Verdict;
typedef Verdict Handler(Thread *t);

/* What all files share. */
typedef struct {
    Time now;
    int64_t epoch; /* the wall clock at virtual time 0 */
    uint64_t seed;
    Time patience; /* CPU time that a thread may use without a call */
    bool private_pids, private_network;
    pid_t outer_pid;                 /* our id outside any namespace, which no parallel run shares */
    TAILQ_HEAD(, Process) processes; /* oldest first */
    uint64_t digest, calls, jumps, interventions;
} World;

extern World world;

#endif
