/* Gives a process tree its own sequence of process ids, if the client asks. Its ids then do not depend on how many
 * processes other trees have started, or on whether those trees were replayed. All other trees share one sequence,
 * which begins at 2.
 *
 * The kernel hands out the ids of our PID namespace in order, from the counter ns_last_pid, which we set before each
 * fork or clone. Setting it needs a capability that the supervisor must drop (see isolate.c). Capabilities are per
 * thread, so a helper thread keeps it, and does nothing else. Where the counter cannot be set, all trees share the
 * kernel's sequence. */
#include "processes/processes.h"

#include <sched.h>

enum { MOST_PIDS = 1 << 22 };        /* on any Linux */
enum { FIRST_AFTER_WRAPPING = 300 }; /* as in the kernel */

static int counter = -1; /* the kernel's file ns_last_pid */
/* Two pipes to the helper thread. It reads the counter's new value as text, and answers with a byte once it has set
 * it. */
static int requests[2], answers[2];
static pid_t limit; /* the ids that we hand out are below this; 0 if the counter cannot be set */
/* The next id of the shared sequence, and the id that the kernel would hand out next. */
static pid_t next_shared = 2, next_of_kernel = 2;
/* A bitmap of the ids used so far. None is reused until all have been, since programs build file names from them. */
static unsigned char given[MOST_PIDS / CHAR_BIT];

typedef char Digits[16];

/* The helper thread. It is made by a bare clone, without thread-local storage of its own, so it makes only raw system
 * calls. */
static int serve_requests(void *unused) {
    Digits text;
    for (long size; (size = syscall(SYS_read, requests[0], text, sizeof text)) > 0;) {
        syscall(SYS_pwrite64, counter, text, size, 0);
        syscall(SYS_write, answers[1], "", 1);
    }
    return unused != NULL;
}

static bool set_counter_ourselves(pid_t last) {
    Digits text;
    return pwrite(counter, text, snprintf(text, sizeof text, "%d", last), 0) > 0;
}

/* Starts the helper thread, with all signals blocked. `id` is the highest id, so that the thread uses up none that a
 * program would get. */
static bool start_thread(pid_t id) {
    static _Alignas(16) char stack[65536];
    if (!set_counter_ourselves(id - 1)) return false;
    sigset_t all, usual;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual);
    int as_thread = CLONE_VM | CLONE_FILES | CLONE_THREAD | CLONE_SIGHAND;
    bool has_started = clone(serve_requests, stack + sizeof stack, as_thread, NULL) > 0;
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return set_counter_ourselves(next_of_kernel - 1) && has_started;
}

/* Sets up the counter and the helper thread. Call it in the first process of a new PID namespace, before that process
 * drops its capabilities. */
void pids_start(void) {
    Bytes most = read_file("/proc/sys/kernel/pid_max");
    pid_t last = MIN(atoi(most.data), MOST_PIDS) - 1;
    free(most.data);
    counter = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
    if (counter < 0 || last <= FIRST_AFTER_WRAPPING || pipe2(requests, O_CLOEXEC) || pipe2(answers, O_CLOEXEC)) return;
    if (start_thread(last)) limit = last;
}

static pid_t *sequence_of(Tree *tree) { return tree->next_pid ? &tree->next_pid : &next_shared; }

static pid_t first_unused(pid_t from) {
    for (int round = 0; round < 2; round++, from = FIRST_AFTER_WRAPPING)
        for (pid_t pid = from; pid < limit; pid++)
            if (!(given[pid / CHAR_BIT] >> pid % CHAR_BIT & 1)) return pid;
    memset(given, 0, sizeof given); /* the kernel itself passes over the ids that are still in use */
    return FIRST_AFTER_WRAPPING;
}

/* Makes the next process or thread get the next id of this tree. */
void pids_prepare(Tree *tree) {
    pid_t next = limit ? first_unused(*sequence_of(tree)) : next_of_kernel;
    if (next == next_of_kernel) return;
    Digits text;
    if (write(requests[1], text, snprintf(text, sizeof text, "%d", next - 1)) < 0) fatal("cannot set a process id");
    while (read(answers[0], text, 1) < 0 && errno == EINTR) {
    }
    next_of_kernel = next;
}

/* Called when the kernel has given out an id. */
void pids_note_taken(Tree *tree, pid_t pid) {
    given[pid / CHAR_BIT] |= 1 << pid % CHAR_BIT;
    next_of_kernel = *sequence_of(tree) = pid + 1;
}

/* Handles fork, vfork and clone by choosing the child's id. A separate ptrace event then reports the child. */
HandlerResult on_clone(Thread *t) {
    /* The call is not on files, but the flag also keeps it out of the digest: see run/digest.c. */
    t->call.disk_only = true;
    pids_prepare(t->process->tree);
    return GO;
}
