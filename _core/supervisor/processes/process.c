/* The creation and exit of threads and processes.
 *
 * The kernel tells a parent of its child's death only after we, the tracer, have reaped it. We reap at
 * once and in a fixed order, so that no death races with anything else.
 */
#include "processes/processes.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

Processes all_processes;
void (*after_shut_down)(void);

static LIST(Thread) by_tid[1024];
#define BUCKET(tid) by_tid[(unsigned)(tid) % COUNT(by_tid)]

/* Dead threads and processes are freed between turns, since a handler may still hold a pointer to one. */
static ARRAY(void *) to_free;

void processes_free_later(void *memory) { APPEND(to_free, memory); }

Thread *thread_find(pid_t tid) {
    Thread *t;
    LIST_EACH(t, BUCKET(tid), bucket)
        if (t->tid == tid) break;
    return t;
}

/* The id that the thread knows itself by. In a PID namespace that the run has made, it is not `tid`. */
pid_t thread_own_id(Thread *t) {
    if (!t->process->pid_namespace) return t->tid;
    Bytes status = read_file("/proc/%d/status", t->tid);
    char *ids = strstr(status.data, "\nNSpid:");
    if (ids) *strchrnul(ids + 1, '\n') = 0;
    pid_t id = ids ? atoi(strrchr(ids, '\t')) : t->tid;
    free(status.data);
    return id;
}

Process *process_find(pid_t pid) {
    Thread *t = thread_find(pid);
    return t ? t->process : NULL;
}

static void index_thread(Thread *t, pid_t tid) {
    t->tid = tid;
    LIST_PREPEND(BUCKET(tid), t, bucket);
}

static Thread *thread_add(Process *p, pid_t tid) {
    static uint64_t created;
    Thread *t = allocate(sizeof *t);
    t->serial = ++created;
    t->process = p;
    t->cpu = -1;
    index_thread(t, tid);
    pids_note_taken(p->tree, tid);
    LIST_APPEND(p->threads, t, sibling);
    p->thread_count++;
    schedule_add(t);
    return t;
}

Process *process_add(pid_t pid, Tree *tree, Process *parent) {
    Process *p = allocate(sizeof *p);
    p->pid = pid;
    p->tree = tree;
    p->pidfd = -1;
    p->born = virtual_now;
    p->clock_told = -1;
    LIST_APPEND(tree->node->processes, p, on_node);
    LIST_APPEND(all_processes, p, link);
    if ((p->parent = parent)) {
        LIST_PREPEND(parent->children, p, sibling);
        parent->had_children = true;
    }
    tree->processes++;
    p->leader = thread_add(p, pid);
    return p;
}

/* The id of the process's PID namespace, or 0 for the supervisor's own. */
static ino_t pid_namespace_of(pid_t pid) {
    static struct stat ours;
    struct stat theirs;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    if ((!ours.st_ino && stat("/proc/self/ns/pid", &ours)) || stat(path, &theirs)) return 0;
    return theirs.st_ino == ours.st_ino ? 0 : theirs.st_ino;
}

/* Handles the stop that reports a fork, vfork or clone. */
void process_cloned(Thread *t, int event) {
    Process *p = t->process;
    unsigned long tid = 0;
    if (trace(t, PTRACE_GETEVENTMSG, 0, (uint64_t)&tid) || !tracee_wait_for_new((pid_t)tid)) {
        p->unusual_children = true;
        return;
    }
    registers_read(t->tid, &t->regs);
    long number = registers_call_number(&t->regs);
    uint64_t first = registers_call_args(&t->regs).at[0], flags = number == SYS_clone ? first : 0;
    if (number == NR_clone3) peek(p, first, &flags, sizeof flags);
    if (flags & CLONE_THREAD) {
        thread_add(p, (pid_t)tid)->cpu = t->cpu;
        return;
    }
    Process *child = process_add((pid_t)tid, p->tree, flags & CLONE_PARENT ? p->parent : p);
    child->leader->cpu = t->cpu;
    child->pid_namespace = pid_namespace_of(child->pid);
    child->is_init = child->pid_namespace != p->pid_namespace;
    child->page = p->page;
    child->clock_told = p->clock_told;
    child->cycles = p->cycles;
    child->loader = p->loader;
    child->stats = p->stats;
    child->shares_memory = p->shares_memory;
    child->has_both_ends = p->has_both_ends;
    children_close_gate(p, child);
    child->random = mix(p->random, ~++p->forks);
    /* ptrace reports a clone if the child's end sends no SIGCHLD. A plain wait does not see such a child. */
    if (event == PTRACE_EVENT_CLONE && child->parent) child->parent->unusual_children = true;
    if (event == PTRACE_EVENT_VFORK) {
        child->vfork_parent = t;
        park_between_calls(t, (Wait){.what = "a new child process to start its program"}, NEVER);
    }
}

static void release_vfork_parent(Process *p) {
    if (p->vfork_parent) wake(p->vfork_parent);
    p->vfork_parent = NULL;
}

static void thread_remove(Thread *t) {
    Process *p = t->process, *child;
    if (t->state == PARKED) unpark(t);
    if (t->state == RUNNABLE) schedule_remove(t);
    if (t->drop_epoll) t->drop_epoll(t);
    call_release(t);
    t->state = DEAD;
    LIST_REMOVE(BUCKET(t->tid), t, bucket);
    LIST_REMOVE(p->threads, t, sibling);
    p->thread_count--;
    if (p->receiver == t) p->receiver = NULL;
    if (!t->exiting)
        LIST_EACH(child, all_processes, link)
            if (child->vfork_parent == t) child->vfork_parent = NULL;
    processes_free_later(t);
    waits_note_progress();
}

/* Handles a successful exec, which leaves only the calling thread, under the leader's id. */
void process_execed(Thread *t) {
    Process *p = t->process;
    if (t != p->leader) {
        thread_remove(p->leader);
        LIST_REMOVE(BUCKET(t->tid), t, bucket);
        index_thread(t, p->pid);
        p->leader = t;
    }
    assert(p->thread_count == 1);
    p->system_opens = 0;
    p->shares_memory = false;
    p->child_gate = p->views_opened = p->stats = p->waits_in_vain = 0;
    memset(p->gate_sites, 0, sizeof p->gate_sites);
    t->interrupted.open = false;
    hooks_run(PROCESS_EXECED, p);
    release_vfork_parent(p);
}

/* Wakes the parent's threads that are in a wait for a child, and delivers its pending SIGCHLD. */
static void tell(Process *parent) {
    Thread *t;
    LIST_EACH(t, parent->threads, sibling)
        if (t->state == PARKED && t->wait.child) wake(t);
    signals_check(parent);
}

/* Wakes every waiting parent, since an orphan may have been adopted by any subreaper. */
static void tell_everyone(void) {
    ARRAY(Process *) all = {0};
    Process *p;
    LIST_EACH(p, all_processes, link) APPEND(all, p);
    for (size_t i = 0; i < all.count; i++)
        if (!all.items[i]->dead) tell(all.items[i]);
    free(all.items);
}

void process_tell_parent(Process *p) {
    if (p->parent && !p->parent->dead) tell(p->parent);
    else if (!p->parent && p != p->tree->first) tell_everyone();
}

/* Reaps the zombies whose parent has died, which are handed to us. It stops at the first that we still track. */
static void reap_orphaned_zombies(void) {
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) || !info.si_pid || thread_find(info.si_pid)) return;
        waitpid(info.si_pid, NULL, __WALL | WNOHANG);
    }
}

static void process_remove(Process *p, int status) {
    bool orphan = !p->parent && p != p->tree->first, left_orphans = p->children.first;
    p->dead = true;
    p->status = status;
    release_vfork_parent(p);
    while (p->thread_count) thread_remove(p->threads.first);
    LIST_REMOVE(all_processes, p, link);
    LIST_REMOVE(p->tree->node->processes, p, on_node);
    hooks_run(PROCESS_EXITED, p);
    if (p->parent) LIST_REMOVE(p->parent->children, p, sibling);
    /* A parent that ignores SIGCHLD gets no zombie. */
    if (p->parent && (!kill(p->pid, 0) || errno == EPERM)) p->parent->zombies++;
    if (left_orphans || p->zombies || p->unusual_children) /* any ancestor may adopt its children */
        for (Process *above = p->parent; above; above = above->parent) above->unusual_children = true;
    for (Process *child; (child = p->children.first); child->parent = NULL) LIST_REMOVE(p->children, child, sibling);
    if (p->pidfd >= 0) close(p->pidfd);
    tree_lost(p);
    processes_free_later(p);
    if (p->had_children) reap_orphaned_zombies();
    /* Orphans may get SIGHUP, or the signal that they asked for at their parent's death. */
    if (orphan || left_orphans) tell_everyone();
    else if (p->parent) tell(p->parent);
}

static int wait_for_death(pid_t tid) {
    int status = 0;
    for (;;) {
        pid_t found = waitpid(tid, &status, __WALL);
        if (found > 0 ? !WIFSTOPPED(status) : errno != EINTR) return status;
        if (found < 0 && client_is_gone()) shut_down(0);
    }
}

/* Reaps whichever thread ends next. It is for the end of a PID namespace's init, which kills the other processes there
 * and is reported only after their deaths. */
static void reap_any(void) {
    int status;
    pid_t tid = waitpid(-1, &status, __WALL);
    if (tid < 0 && errno != EINTR) fatal("lost the first process of a PID namespace: %s", strerror(errno));
    if (tid < 0 && client_is_gone()) shut_down(0);
    if (tid > 0 && !WIFSTOPPED(status) && thread_find(tid)) process_note_death(thread_find(tid), status);
}

/* Waits for the end of a process that is known to be dying. The leader is reported last. */
void process_reap(Process *p) {
    while (p->is_init && !p->dead) reap_any();
    if (p->dead) return;
    Thread *t;
    LIST_EACH(t, p->threads, sibling)
        if (t != p->leader) wait_for_death(t->tid);
    process_remove(p, wait_for_death(p->pid));
}

/* A thread has been reaped. Unless it called exit, or another called exec, its whole process is dying. */
void process_note_death(Thread *t, int status) {
    Process *p = t->process;
    if (t == p->leader) {
        process_remove(p, status);
        return;
    }
    thread_remove(t);
    if (t->exiting) {
        hooks_run(THREAD_EXITED, p);
        if (p->leader->retired && p->thread_count == 1) wake(p->leader);
    } else if (!p->in_exec) {
        process_reap(p);
    }
}

void processes_free_dead(void) {
    while (to_free.count) free(to_free.items[--to_free.count]);
}

/* Clears the word that the thread's death would clear, and that its joiners wait on. */
static void tell_joiners(Thread *t) {
    Address word = 0, answer = scratch(t, 0, &word, sizeof word);
    if (call_perform_as(t, SYS_prctl, (Args){{PR_GET_TID_ADDRESS, answer}}) == -EINVAL)
        event_refused(t, REFUSED_CALL, "the exit of a first thread before the others, on this kernel");
    peek(t->process, answer, &word, sizeof word);
    if (word && poke(t->process, word, &(uint32_t){0}, sizeof(uint32_t))) hooks_run(THREAD_EXITED, t->process);
}

/* A leader that exits before the other threads would take the process's memory and descriptors out of
 * our reach. So it stays parked until it is the last, and only its joiners are told that it has gone. */
HandlerResult on_exit_thread(Thread *t) {
    Process *p = t->process;
    t->exiting = t != p->leader;
    if (t->exiting || p->thread_count == 1) return GO;
    if (!t->retired) tell_joiners(t);
    t->retired = true;
    return park(t, (Wait){.what = "its other threads to end", .ended_by = NO_SIGNAL});
}

/* Kills and reaps every process, and exits. If the supervisor itself is killed, PTRACE_O_EXITKILL does the killing. */
void shut_down(int code) {
    Process *p;
    LIST_EACH(p, all_processes, link) kill(p->pid, SIGKILL);
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, __WALL);
        if (pid < 0 && errno != EINTR) break;
        if (pid > 0 && WIFSTOPPED(status)) kill(pid, SIGKILL); /* a process that was created just now */
    }
    if (after_shut_down) after_shut_down();
    _exit(code);
}
