/* Speed: gates, through which a program makes some harmless system calls without a stop.
 *
 * A seccomp filter can neither read a path nor count. So at a place in a program that makes such calls, we turn the
 * instruction before its `syscall` into a jump to a gate, a piece of machine code in our page. The gate tests the
 * call. It makes a harmless one itself, with a mark that the filter lets pass, and sends any other back to be stopped.
 *
 * The machine code is in arch/. fs/shortcut.c and io/poll.c say which calls are harmless.
 */
#include "processes/processes.h"

/* A free slot for a gate, or 0. It is read from the process's memory, which another process may share. */
static Address free_place(Process *p) {
    char gates[GATES_SIZE];
    if (!peek(p, p->page + GATES_AT, gates, sizeof gates)) return 0;
    for (size_t at = 0; at < sizeof gates; at += GATE_ROOM)
        if (!gates[at]) return p->page + GATES_AT + at;
    return 0;
}

/* Puts a gate in front of the call that the thread is stopped in. Returns the address of the gate's copy of `data`,
 * or 0 if there is no room, or if the program's code is of no form that can be diverted. */
Address gate_install(Thread *t, GateKind kind, const void *data, size_t data_size) {
    Address after = registers_pc(&t->regs), place = has_gates ? free_place(t->process) : 0;
    uint64_t code;
    char gate[GATE_ROOM];
    if (!place || !peek(t->process, after - sizeof code, &code, sizeof code)) return 0;
    size_t size = gate_build(kind, gate, place, &code, after);
    if (!size) return 0;
    assert(size + data_size <= GATE_ROOM);
    memcpy(gate + size, data, data_size);
    bool is_built =
        poke(t->process, place, gate, size + data_size) && !trace(t, PTRACE_POKETEXT, after - sizeof code, code);
    return is_built ? place + size : 0;
}

/* Makes all the gates of the process for opens and for fstat send every call on to be stopped. */
void gates_close_for_files(Process *p) {
    for (size_t at = 0; at < GATES_SIZE; at += GATE_ROOM) poke(p, p->page + GATES_AT + at + gate_switch_at(), "", 1);
}

/* A bad pointer makes a gate fault, where the kernel would return EFAULT. If that is what this SIGSEGV
 * is, sends the call on to the kernel. */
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
