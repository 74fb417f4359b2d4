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

/* The stack holds argc, the arguments, a zero, the environment, a zero, and the auxiliary vector. */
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
    vdso_install(t->process);
    edit_auxiliary_vector(t);
}

/* Follows links, so that a command is known under any name. `target` is empty unless the path is a link
 * to a file. */
static void resolve(const char *path, char target[PATH_MAX]) {
    int fd = readlink(path, target, 1) < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
    *target = 0;
    if (fd < 0) return;
    link_target(target, "/proc/self/fd/%d", fd);
    close(fd);
}

/* A search along PATH tries the same command in many folders, and is reported once. */
static HandlerResult refuse(Thread *t, const char *command) {
    if (t->process->refused != hash_text(command)) event_refused(t, REFUSED_COMMAND, command);
    t->process->refused = hash_text(command);
    return call_return(t, -ENOENT);
}

HandlerResult on_exec(Thread *t) {
    Process *p = t->process;
    Args args = call_args(t);
    long number = t->call.number;
    bool at = number == SYS_execveat;
    char path[PATH_MAX], from_here[PATH_MAX], target[PATH_MAX];
    const char *command = NULL;
    if (peek_path(p, args.at[at], path) && path_from_here(t, at ? (int)args.at[0] : AT_FDCWD, path, from_here)) {
        resolve(from_here, target);
        CommandNames names = command_at_exec(p, path, target, !access(from_here, X_OK));
        if (names.refused) return refuse(t, names.refused);
        command = names.intercepted;
        if (!command && hidden_path(t, from_here, true)) return call_return(t, -ENOENT);
        if (!command) path_redirect(t, path, 0, &args.at[at]);
    }
    if (command) {
        const char *stub = commands_stub();
        args = (Args){{scratch(t, 0, stub, strlen(stub) + 1), args.at[at + 1], args.at[at + 2]}};
        number = SYS_execve;
    }
    p->in_exec = true;
    long result = call_perform_as(t, number, args);
    p->in_exec = false;
    if (result) {
        t->call.disk_only = true; /* a search along PATH */
        return call_return(t, result);
    }
    t->call.open = false;
    process_execed(t);
    if (command) command_begin(p, command);
    prepare_program(t);
    return GO;
}
