/* Lets higher folders act when a process execs, exits or gets a signal, without being called by name. */
#include "processes/processes.h"

typedef void Hook(Process *p);
static ARRAY(Hook *) hooks[HOOK_KINDS];

void hook_add(HookKind kind, Hook *hook) { APPEND(hooks[kind], hook); }

/* Runs the hooks of that kind, in the order in which they were added. */
void hooks_run(HookKind kind, Process *p) {
    for (size_t i = 0; i < hooks[kind].count; i++) hooks[kind].items[i](p);
}
