/* Speed: gates, through which a program makes some harmless system calls without a ptrace stop.
 *
 * A seccomp filter can neither read a path nor keep a count. So where a program makes such calls, we replace the
 * instruction before its `syscall` with a jump to a gate, a trampoline in the memory that page.c maps into the process.
 * The gate tests the arguments. If the call is harmless, the gate makes it, with a special argument value that the
 * filter lets pass. Otherwise it jumps back to the program's `syscall`, which stops as usual.
 *
 * The machine code is in arch/. fs/shortcut.c, io/poll.c and children.c say which calls are harmless. */
#include "processes/processes.h"

/* The address of a free slot of `room` bytes, in the `size` bytes at the offset `from` of our page; or 0. A slot is
 * free if its first byte is zero. We read that from the process's memory, and keep no count, since another process may
 * share the memory and have added gates. */
Address gate_free_place(Process *p, size_t from, size_t size, size_t room) {
    char gates[GATES_SIZE];
    assert(size <= sizeof gates);
    if (!peek(p, p->page + from, gates, size)) return 0;
    for (size_t at = 0; at < size; at += room)
        if (!gates[at]) return p->page + from + at;
    return 0;
}

/* Makes an instruction that has no room for a jump lead to a gate. Returns false if there is no way to. */
bool gate_connect(Process *p, Address short_instruction, Address gate) {
    char page[SMALLEST_PAGE];
    Address base = short_instruction - short_instruction % SMALLEST_PAGE;
    return peek(p, base, page, sizeof page) && short_instruction_divert(page, short_instruction, gate) &&
           poke_code(p, base, page, sizeof page);
}

/* Puts a gate in front of the call that the thread is stopped in. Returns the address of the gate's copy of `data`,
 * or 0 if there is no room, or if the program's code is of no form that can be diverted. */
Address gate_install(Thread *t, GateKind kind, const void *data, size_t data_size) {
    Address after = registers_pc(&t->regs), *last = &t->process->gate_sites[kind];
    if (!has_gates || after == *last) return 0; /* speed: it has a gate, or cannot have one */
    *last = after;
    Address place = gate_free_place(t->process, GATES_AT, GATES_SIZE, GATE_ROOM);
    uint64_t code;
    char gate[GATE_ROOM];
    if (!place || !peek(t->process, after - sizeof code, &code, sizeof code)) return 0;
    Address short_one = 0;
    size_t size = gate_build(kind, gate, place, &code, after, &short_one);
    if (!size) return 0;
    assert(size + data_size <= GATE_ROOM);
    memcpy(gate + size, data, data_size);
    bool is_built = poke(t->process, place, gate, size + data_size) &&
                    (short_one ? gate_connect(t->process, short_one, place)
                               : !trace(t, PTRACE_POKETEXT, after - sizeof code, code));
    if (!is_built) poke(t->process, place, "", 1);
    return is_built ? place + size : 0;
}

/* Disables all the process's gates except those for polls and listings, so that all those calls stop again. */
void gates_close(Process *p) {
    for (size_t at = 0; at < GATES_SIZE; at += GATE_ROOM) poke(p, p->page + GATES_AT + at + gate_switch_at(), "", 1);
}

/* Handles a SIGSEGV that arose inside a gate, and returns whether it did. A gate faults on a bad pointer for which the
 * kernel would return EFAULT, so the thread is moved to the gate's exit that makes the normal call. */
bool gates_take_fault(Thread *t) {
    Registers regs;
    siginfo_t info;
    if (!registers_read(t->tid, &regs)) return false;
    Address offset = registers_pc(&regs) - (t->process->page + GATES_AT);
    /* A code of 0 or less means that a process sent the signal, so it was no fault. */
    if (offset >= GATES_SIZE || trace(t, PTRACE_GETSIGINFO, 0, (uint64_t)&info) || info.si_code <= 0) return false;
    registers_set_pc(&regs, registers_pc(&regs) + gate_stop_at() - offset % GATE_ROOM);
    return registers_write(t->tid, &regs);
}
