/* Trees, and what the client is told about them. */
#include "processes/processes.h"

#include <sys/wait.h>

/* Signals a tree's first process, or all of them. All get the signal before any acts on it. */
void tree_signal(int64_t id, int number, bool everyone) {
    ARRAY(Process *) targets = {0};
    Process *p;
    LIST_EACH(p, all_processes, link)
        if (p->tree->id == id && (everyone || p == p->tree->first)) APPEND(targets, p);
    for (size_t i = 0; i < targets.count; i++) kill(targets.items[i]->pid, number);
    for (size_t i = 0; i < targets.count; i++) signals_check(targets.items[i]);
    free(targets.items);
}

/* Takes an ended process out of its tree. The client is told if it was the tree's first process, or its last. */
void tree_lost(Process *p) {
    Tree *tree = p->tree;
    if (p == tree->first) {
        tree->first = NULL;
        Bytes *event = event_add(EVENT_EXITED);
        put_number(event, tree->id);
        put_number(event, WIFEXITED(p->status) ? WEXITSTATUS(p->status) : -WTERMSIG(p->status));
    }
    if (--tree->processes) return;
    put_number(event_add(EVENT_EMPTIED), tree->id);
    processes_free_later(tree);
}

/* Reports a call that cannot be kept on virtual time, or an address or command that the run is not allowed to use. */
void event_refused(Thread *t, Refusal kind, const char *what) {
    Bytes line = read_file("/proc/%d/cmdline", t->process->pid);
    Bytes *event = event_add(EVENT_REFUSED);
    put_number(event, t->process->tree->id);
    put_number(event, kind);
    put_text(event, what);
    put_bytes(event, line.data, line.size);
    free(line.data);
}
