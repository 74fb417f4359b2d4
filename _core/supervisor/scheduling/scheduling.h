/* Threads, what each waits for, and which runs next. Nothing here touches a real process.
 *
 * One thread of the whole run executes at a time. Every other one is held in a ptrace stop, so none
 * sleeps in the kernel, and "all are blocked" is a fact in these structures and never a guess.
 */
/* clang-format off */
#pragma once

#include "arch/arch.h"
#include "client/client.h"

typedef struct Thread Thread;
typedef struct Process Process;

/* A set of signals as the kernel stores it: signal n is bit n - 1. */
typedef uint64_t Signals;
#define SIGNAL_BIT(number) ((Signals)1 << ((number) - 1))

/* Something that happens at a virtual time, unless it is cancelled. All zeroes is "not set". */
typedef struct {
    Time when;
    uint64_t order; /* breaks ties: first set, first fired */
    size_t place;   /* in the heap, from 1 */
    void (*fire)(void *owner);
    void *owner;
} Deadline;

/* The client's answer about one operation on a file. */
typedef struct { AnswerKind kind; int64_t value; } Answer;

/* The system call that a thread is stopped in. Its handler runs again each time the thread wakes, so
 * whatever must survive a wait is kept here. */
typedef struct {
    long number;
    uint64_t args[6]; /* as the program gave them */
    bool open;        /* its handler has not finished with it */
    bool performed;   /* the thread is stopped after the call, and not before it */
    bool is_redirected; /* it must run before any other thread does: see `call_redirect` */
    bool waited; /* the thread has been parked in this call at least once */
    bool woken;       /* by a futex wake */
    bool disk_only;   /* mostly a call on files: run/digest.c leaves it out, and run/turn.c counts it separately */
    bool timed;       /* `deadline` has been worked out */
    Time deadline;
    bool by_date;     /* the deadline is a wall-clock time, so it moves when that clock is shifted */
    size_t done;      /* bytes transferred so far */
    Answer answers[FILE_OPS]; /* the client's answers about this call, by FileOp: see fs/watch.c */
    void *state;                  /* anything else that the handler keeps */
    void (*release)(void *state); /* frees that when the call ends or the thread dies */
} Call;

/* Which signals end a wait. */
typedef enum {
    ANY_SIGNAL,    /* even an ignored one, after which the kernel silently restarts the call */
    ACTING_SIGNAL, /* only one that runs a handler, stops or kills; for a call that cannot be restarted */
    FATAL_SIGNAL,
    NO_SIGNAL
} EndedBy;

/* Why a thread is parked. */
typedef struct {
    const char *what;          /* for people: completes "waits for ..." */
    void (*cancel)(Thread *t); /* takes the thread out of whatever would wake it, however the wait ends */
    EndedBy ended_by;
    int restart;               /* the call's result if a signal ends it; by default ERESTARTSYS */
    Address mask;              /* where the process keeps the signal mask that the call puts in force, or 0 */
    Signals accepts;           /* blocked signals that end the wait all the same: sigwait */
    bool child;                /* wake it when a child ends, stops or continues */
    bool retry;                /* nothing announces its end: try again whenever something else has run */
    bool is_question;          /* it waits for the client's answer, which must not change the order of threads */
    bool outside;              /* its end comes from outside the run, in real time */
} Wait;

/* A thread's place among the waiters of a futex. */
typedef struct {
    bool shared;
    Address address;
    uint32_t expected, bits;
    uint64_t file, offset; /* which memory a shared futex is in; looked up when first needed */
    bool located;
    LINK(Thread) link;
} FutexWait;

struct Thread {
    pid_t tid;
    uint64_t serial; /* the order of creation, which unlike `tid` is the same in every run */
    Process *process;
    enum { RUNNABLE, RUNNING, PARKED, DEAD } state;
    size_t place;    /* in the run queue, while RUNNABLE */
    int cpu;         /* the processor that it is pinned to */

    Registers regs;   /* at the start of its latest call; see `registers_read_call` */
    Call call;
    Call interrupted; /* a timed call that a signal interrupted, for restart_syscall to resume */
    int deliver;      /* the signal to pass on when it resumes */

    Wait wait;
    Time parked_at;
    bool has_timed_out; /* its last wait was ended by its deadline */
    Time awake_since; /* the end of its last wait that let time pass; a pause for spinning does not count */
    Deadline deadline;
    FutexWait futex;
    ARRAY(int) watched; /* borrowed descriptors that it waits on */
    void (*drop_epoll)(Thread *t); /* set while `watched` has only the epoll of a past wait: see io/descriptors.c */
    uint64_t tried_at;  /* the value of `progress` in waits.c when a `retry` wait began */

    bool signalled; /* a signal may be pending for it */
    bool halted;    /* it has taken part in its process's stop by SIGSTOP or its like */
    bool exiting;   /* it has called exit, so its death does not mean that its process is dying */
    bool retired;   /* a leader that has called exit before the others: see process.c */
    bool is_late;   /* a tick has come since it was resumed, so SIGKILL may have ended it unannounced */
    bool yields;    /* it gives up its turn after this call */

    int idle_polls;     /* calls that found nothing, since it last waited or paused */
    Time spun;          /* virtual time paused for spinning, since it last waited */
    unsigned pauses;    /* counts its pauses as a waiting MPI rank: see run/ranks.c */
    int cycle_readings; /* readings of the cycle counter since its last call, other than sched_yield */
    uint64_t last_path; /* a hash of the last path that it looked up: see spin.c */
    struct File *source, *bytecode; /* the .py and .pyc files of an import under way: see fs/bytecode.c */
    int same_path;      /* how many look-ups in a row had the hash `last_path` */

    LINK(Thread) sibling, retrying, bucket;
};

/* Totals for the run: system calls that stopped, jumps of the clock, and interventions. An intervention is a moment at
 * which real time decided something, so that the run may not repeat. */
typedef struct { uint64_t calls, jumps, interventions; } Counts;
extern Counts counts;

/* queue.c */
extern uint64_t run_seed;
void schedule_add(Thread *t);
void schedule_remove(Thread *t);
void schedule_next(Thread *t);
Thread *schedule_chosen(void);
bool schedule_is_empty(void);
Thread *schedule_draw(uint64_t turn);

/* waits.c */
void wait_begin(Thread *t, Time until);
void park_between_calls(Thread *t, Wait wait, Time until);
void wake(Thread *t);
void wake_at_deadline(void *t);
void wake_first(Thread *t);
void unpark(Thread *t);
void waits_note_progress(void);
bool waits_retry(void);
bool waits_on_outside(void);

/* deadlines.c */
void deadline_set(Deadline *deadline, Time when, void (*fire)(void *), void *owner);
void deadline_cancel(Deadline *deadline);
Time deadlines_next(void);
void deadlines_fire(void);

/* spin.c */
void spin_note_idle_poll(Thread *t);
void spin_note_lookup(Thread *t, const char *path);
int spin_lookups_before_pause(const Thread *t);
uint64_t spin_cycles(Thread *t);
bool spin_is_due(const Thread *t);
void spin_make_due(Thread *t);
void spin_pause_for(Thread *t, Time step, const char *what);
bool spin_pause(Thread *t);
Time spin_creep(void);
