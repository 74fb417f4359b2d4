/* Starts programs: swaps in the stub for intercepted commands, and gives each new program our
 * clock and seeded random bytes before its first instruction. */
#include "dispatch/dispatch.h"

#include <elf.h>
#include <sys/wait.h>

/* Reads the words of a new stack, a page at a time. */
typedef struct {
    Process *process;
    Address next, loaded;
    uint64_t words[SMALLEST_PAGE / sizeof(uint64_t)];
} Stack;

static uint64_t next_word(Stack *stack) {
    Address at = stack->next, page = at - at % SMALLEST_PAGE;
    if (page != stack->loaded && !peek(stack->process, page, stack->words, SMALLEST_PAGE)) return 0;
    stack->loaded = page;
    stack->next += sizeof(uint64_t);
    return stack->words[(at - page) / sizeof(uint64_t)];
}

/* Points the new program at our vDSO, seeds the 16 bytes of AT_RANDOM, and prepares its loader. The stack holds argc,
 * the arguments, a zero, the environment, a zero, and the auxiliary vector. */
static void edit_auxiliary_vector(Thread *t) {
    Process *p = t->process;
    Stack stack = {.process = p, .next = registers_sp(&t->regs) + sizeof(uint64_t)};
    for (int lists = 0; lists < 2; lists++)
        while (next_word(&stack)) {
        }
    for (uint64_t kind; (kind = next_word(&stack)) != AT_NULL;) {
        Address place = stack.next;
        uint64_t value = next_word(&stack);
        if (kind == AT_SYSINFO_EHDR) poke(p, place, &p->page, sizeof p->page);
        if (kind == AT_BASE) loader_prepare(t, value);
        if (kind == AT_RANDOM) random_fill(p, value, 16);
    }
}

static void prepare_program(Thread *t) {
    registers_read(t->tid, &t->regs);
    if (t->regs.is_32_bit || !page_map(t)) {
        event_refused(t, REFUSED_CALL,
                      t->regs.is_32_bit ? "a 32-bit program" : "a program that you may run but not read");
        kill(t->process->pid, SIGKILL);
        process_reap(t->process);
        return;
    }
    if (t->process->command) return; /* speed: the stub has no loader, and reads no clock or random bytes */
    vdso_install(t->process);
    edit_auxiliary_vector(t);
}

/* Refuses the exec of a command. A search along PATH tries it in many folders, and is reported once. */
static HandlerResult refuse(Thread *t, const char *command) {
    if (t->process->refused != hash_text(command)) event_refused(t, REFUSED_COMMAND, command);
    t->process->refused = hash_text(command);
    return call_return(t, -ENOENT);
}

HandlerResult on_exec(Thread *t) {
    Process *p = t->process;
    bool at = t->call.number == SYS_execveat;
    const uint64_t *args = t->call.args + at;
    int folder = at ? (int)t->call.args[0] : AT_FDCWD, flags = at ? (int)args[3] : 0;
    char path[PATH_MAX];
    if (!peek_path(p, args[0], path)) return call_return(t, -EFAULT);
    Program program = program_find(t, folder, path, flags);
    CommandNames names = command_at_exec(p, path, program.target, program.can_run);
    if (names.refused) return refuse(t, names.refused);
    const char *command = names.intercepted, *stub = commands_stub();
    p->in_exec = true;
    long result =
        command ? call_perform_as(t, SYS_execve, (Args){{scratch(t, 0, stub, strlen(stub) + 1), args[1], args[2]}})
                : program_start(t, folder, path, flags);
    p->in_exec = false;
    if (result) {
        t->call.disk_only = true; /* probably part of a search along PATH */
        return call_return(t, result);
    }
    t->call.open = false;
    process_execed(t);
    if (command) command_begin(p, command);
    prepare_program(t);
    return GO;
}
