/* The real processes of a run: nodes, trees, creation and exit, signals, and the means by which a handler
 * reads a stopped thread's memory and makes or ends its call. */
/* clang-format off */
#pragma once

#include "scheduling/scheduling.h"

/* A simulated machine. It lasts until the run ends. */
typedef struct {
    char *name;
    uint32_t address;        /* in 127.0.0.0/8 */
    LIST(Process) processes; /* oldest first, linked by `on_node` */
    /* This node runs a service, and is not part of the cluster: see `nodes_share_loopback` in net/ports.c. */
    bool is_service;
    /* Its files are on a network file system, which loses less to a power cut: see fs/unsynced.c. */
    bool has_network_files;
    bool sees_hidden_files;  /* see fs/hidden.c */
    bool is_off;             /* it has lost power */
    int pauses;              /* how many faults keep it from running */
    Time clock_shift;        /* how far its wall clock is ahead of the run's */
    Time clock_step;         /* the latest change to `clock_shift` */
} Node;

/* A first process and all its descendants, wherever they are re-parented. */
typedef struct {
    int64_t id;
    Node *node;
    Process *first; /* NULL once it has ended */
    int processes;
    pid_t next_pid;  /* in its own sequence of process ids; 0 if it has none: see pids.c */
    bool foreground; /* shares the caller's terminal, so signals may come from outside */
} Tree;

struct Process {
    pid_t pid;
    Tree *tree;
    Process *parent; /* NULL for a first process and for an orphan */
    LIST(Process) children;
    Thread *leader;
    LIST(Thread) threads; /* oldest first, so the leader comes first */
    int thread_count;
    int pidfd;             /* -1 until io/borrow.c first needs it */
    ino_t pid_namespace;   /* 0 for the run's own, which the supervisor shares */
    /* It is process 1 of a PID namespace that the run has made, so its end kills the others there. */
    bool is_init;
    Time born;

    Address page;     /* the memory that we have mapped into it: see page.c */
    Address loader;   /* where its dynamic loader is, or 0 */
    uint64_t copies_seen; /* the count of copied files when it last reopened its descriptors: see fs/reopen.c */
    int system_opens; /* how often it has stopped to open a system library or the like: see fs/shortcut.c */
    int stats;          /* how many stats of a path it has made, up to a limit: likewise */
    bool shares_memory; /* it has our `shared_memory` */
    Address gate_sites[GATE_KINDS]; /* the call that was last to get a gate of each kind */
    int views_opened;           /* how often it has opened a view: see fs/shortcut.c */
    int waits_in_vain;          /* its waits while it had no child */
    Address child_gate;         /* the byte that closes its gate for those, or 0: see children.c */
    bool has_both_ends;         /* it may hold both ends of a TCP connection, having accepted one from itself */
    Time clock_told;  /* the virtual time at which its vDSO's clock was last set, or -1 to set it anew */
    uint64_t random;  /* the key of its random bytes */
    uint64_t draws;   /* how many random words it has been given */
    uint64_t forks;   /* how many children it has made; the count keys each child's random bytes */
    Time cpu_clock;   /* what its CPU-time clocks show */
    uint64_t cycles;  /* added to its readings of the cycle counter, so that no two are equal */

    Thread *receiver;        /* the thread chosen to take a pending signal, which runs before its siblings */
    Thread *vfork_parent;    /* waits until this process calls exec or ends */
    bool stopped;            /* by SIGSTOP or its like, until SIGCONT */
    int pauses;              /* how many faults keep it from running */
    bool in_exec;            /* it is in an exec, which kills its other threads without ending the process */
    bool had_children;
    int zombies;             /* its children that have ended, and that it has not waited for */
    bool unusual_children;   /* it may have children that `children` and `zombies` do not describe */
    bool dead;
    int status;              /* as wait gives it, once it is dead */
    struct Command *command; /* set if it stands in for an intercepted command */
    struct Channel *channel; /* set once it has spoken to the client */
    struct Rank *rank;       /* set once it is known to use MPI */
    /* For recording or skipping its start-up, such as Python's imports: see dispatch/startups.c. */
    struct Startup *startup;
    uint64_t refused;        /* a hash of the name of the last command that it was forbidden to exec */

    LINK(Process) sibling, on_node, link;
};

/* The handler of a system call. calls.c in dispatch/ says which call has which. */
typedef enum {
    GO,  /* the thread goes on: into the call as it was made, or past it if it was given a result */
    WAIT /* the thread is parked, and the handler runs again when it wakes */
} HandlerResult;
typedef HandlerResult Handler(Thread *t);

/* The kernel's own results for an interrupted call. On the way back to the program it turns them into
 * EINTR or starts the call again, according to the signal handler that ran. */
enum {
    ERESTARTSYS = 512,          /* again, unless a handler without SA_RESTART ran */
    ERESTARTNOINTR = 513,       /* always again */
    ERESTARTNOHAND = 514,       /* again, unless a handler ran */
    ERESTART_RESTARTBLOCK = 516 /* the same, but through restart_syscall, which keeps the deadline */
};

/* hooks.c: how higher folders learn what happens to any process. */
typedef enum {
    PROCESS_EXECED,
    PROCESS_EXITED,    /* it still has its tree and its children, but no threads */
    PROCESS_SIGNALLED, /* its pending signals may have changed */
    CLOCK_SHIFTED,     /* its node's wall clock has jumped by `clock_step` */
    THREAD_EXITED,     /* one of its threads has gone, and it lives on */
    HOOK_KINDS
} HookKind;
void hook_add(HookKind kind, void (*hook)(Process *p));
void hooks_run(HookKind kind, Process *p);

/* process.c */
typedef LIST(Process) Processes;
extern Processes all_processes; /* oldest first, linked by `link` */
Thread *thread_find(pid_t tid);
pid_t thread_own_id(Thread *t);
Process *process_find(pid_t pid);
Process *process_add(pid_t pid, Tree *tree, Process *parent);
void process_cloned(Thread *t, int event);
void process_execed(Thread *t);
void process_note_death(Thread *t, int status);
void process_reap(Process *p);
void process_tell_parent(Process *p);
void processes_free_later(void *memory);
void processes_free_dead(void);
extern void (*after_shut_down)(void);
_Noreturn void shut_down(int code);
Handler on_exit_thread;

/* pids.c */
void pids_start(void);
void pids_prepare(Tree *tree);
void pids_note_taken(Tree *tree, pid_t pid);
Handler on_clone;

/* children.c */
void children_close_gate(Process *p, Process *child);
Handler on_wait;

/* nodes.c */
typedef ARRAY(Node *) Nodes;
extern Nodes all_nodes;
Node *node_named(const char *name);
Node *node_at(uint32_t address);
void node_pause(Node *node, int change);
void process_pause(Process *p, int change);
bool thread_hold_if_paused(Thread *t);

/* trees.c */
void tree_signal(int64_t id, int number, bool everyone);
void tree_lost(Process *p);
void event_refused(Thread *t, Refusal kind, const char *what);

/* tracee.c */
bool peek(Process *p, Address from, void *to, size_t size);
bool poke(Process *p, Address to, const void *from, size_t size);
bool poke_code(Process *p, Address to, const void *from, size_t size);
bool peek_path(Process *p, Address from, char to[PATH_MAX]);
int peek_timespec(Thread *t, Address from, Time *time);
int peek_timeval(Thread *t, Address from, Time *time);
long trace(Thread *t, int request, uint64_t address, uint64_t data);
Signals tracee_mask(Thread *t);
void tracee_set_mask(Thread *t, Signals mask);
enum { TRACEE_DIED = -1, TRACEE_TICK = -2 };
int tracee_wait(Thread *t);
bool tracee_is_executing(Process *p);
int tracee_resume_and_wait(Thread *t, int request);
bool tracee_wait_for_new(pid_t tid);

/* call.c */
void call_begin(Thread *t);
void call_read_all_registers(Thread *t);
void call_release(Thread *t);
Args call_args(Thread *t);
long call_perform_as(Thread *t, long number, Args args);
long call_perform(Thread *t);
long call_try_as(Thread *t, long number, Args args);
bool would_block(long result);
bool call_redirect(Thread *t, int arg, uint64_t value);
void call_rewind(Thread *t);
long call_detour(Thread *t, Address code, long number, Args args);
HandlerResult call_return(Thread *t, long result);
HandlerResult park(Thread *t, Wait wait);
void call_set_deadline(Thread *t, Time deadline);
bool call_expired(Thread *t);
Time call_remaining(Thread *t);

/* page.c. The second enum is the layout of the memory that we map into each program, in bytes. SENDER is the code that
 * sends us a descriptor (io/mailbox.c), and GATES is the code through which a program makes some frequent calls without
 * a stop (gates.c), as CYCLE_GATES is for readings of the cycle counter (time/cycles.c). The vDSO's clock is on another
 * page than the code, since writing near running code is slow.
 * SHARED is a `SharedMemory` for the gates, which is the process's own until `page_share`.
 * Handlers may use the scratch slots below SCRATCH_SLOTS, and BORROWING_SLOT is kept for io/mailbox.c. */
enum { SCRATCH_SLOTS = 3, BORROWING_SLOT = SCRATCH_SLOTS, SCRATCH_SLOT_SIZE = 16384 };
enum {
    VDSO_AT = 0, VDSO_SIZE = 1280,
    CYCLE_GATES_AT = 1280, CYCLE_GATES_SIZE = 512,
    SENDER_AT = 1792, SENDER_SIZE = 256,
    CLOCK_AT = 4096, CLOCK_SIZE = 128,
    SCRATCH_AT = CLOCK_AT + CLOCK_SIZE,
    GATES_AT = CLOCK_AT + SMALLEST_PAGE + (BORROWING_SLOT + 1) * SCRATCH_SLOT_SIZE, GATES_SIZE = 16 * GATE_ROOM,
    SHARED_AT = GATES_AT + GATES_SIZE,
    MAPPED_SIZE = SHARED_AT + sizeof(SharedMemory)
};
extern SharedMemory *shared_memory; /* NULL until a process shares it */
bool page_share(Thread *t);
bool page_map(Thread *t);
Address page_before_exec(void);
Address page_restorer(const Process *p);
Address scratch(Thread *t, int slot, const void *data, size_t size);

/* survey.c */
typedef struct {
    enum { REGION_MAPPED, REGION_HEAP, REGION_STACK, REGION_KERNELS_OWN } kind;
    Address start, end;
    uint64_t offset;
    int access, flags; /* as mmap takes them */
    const char *path;  /* of its file, or "" */
} Region;
typedef struct { Address at; uint64_t hash; } WrittenPage;
typedef struct {
    ARRAY(Region) regions; /* this and the next are in the order of addresses */
    ARRAY(WrittenPage) pages;
    uint64_t hash; /* of all the memory, and the registers */
    char *text;    /* holds the regions' paths */
} Survey;
bool survey_take(Thread *t, const Registers *regs, bool (*may_map)(const char *path), Survey *survey);
void survey_free(Survey *survey);
bool regions_are_alike(const Region *a, const Region *b);

/* gates.c */
Address gate_install(Thread *t, GateKind kind, const void *data, size_t data_size);
Address gate_free_place(Process *p, size_t from, size_t size, size_t room);
bool gate_connect(Process *p, Address short_instruction, Address gate);
void gates_close(Process *p);
bool gates_take_fault(Thread *t);

/* image.c. A Setting is a call that registered something with the kernel, and is repeated on restoring an image. For
 * rt_sigaction, `action` is a copy of the struct that the call passed. */
typedef struct { long number; Args args; uint64_t action[4]; /* of a signal */ } Setting;
typedef ARRAY(Setting) Settings;
bool image_note_setting(Thread *t, long number, Args args, Settings *settings);
bool image_save(Thread *t, const Registers *regs, const Settings *settings, const Survey *before, const Survey *after, FILE *out);
bool image_restore(Thread *t, const char *image);

/* signals.c */
Signals signals_pending(Thread *t);
bool signal_ends_wait(Thread *t);
void signals_check(Process *p);
void signals_check_thread(Thread *t);
void signals_check_all(bool foreground_only);
void signals_note_stop(Thread *t);
Handler on_kill, on_kill_thread, on_kill_pidfd, on_pause, on_sigtimedwait;

/* identity.c */
extern bool random_is_real; /* and not drawn from the seed */
uint64_t random_word(Process *p);
bool random_fill(Process *p, Address to, size_t size);
Handler on_getrandom, on_uname, on_prctl;

/* isolate.c */
typedef struct {
    bool private_pids, private_network, fixed_addresses;
    pid_t outer_pid; /* our id outside any namespace, which no parallel run shares */
} Isolation;
extern Isolation isolation;
void isolate(bool namespaces, bool own_network);

/* cpu.c */
void cpu_start(void);
void cpu_follow(Thread *t);
void cpu_rebalance(void);
Handler on_get_affinity, on_set_affinity;
