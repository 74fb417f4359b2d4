/* The processor's cycle counter on virtual time. Reading it raises SIGSEGV, and we supply the result.
 *
 * Speed: the GNU loader times itself for LD_DEBUG=statistics, eight times at each start of a program, and
 * each reading would be a stop. We note where the run's first programs are stopped for one, and in all later
 * programs we turn those instructions into no-ops. The loader's statistics are then meaningless. Other code, such as
 * ZeroMQ's, reads the counter at every call. There we put a gate, which gives a few readings without a stop.
 */
#include "time/time.h"

#include <elf.h>

enum { MOST_READINGS = 32, LARGEST_LOADER = 1 << 20 };
/* After this many readings a gate stops the thread, so that scheduling/spin.c can detect a busy wait. The allowance is
 * renewed then, and with that of the clock. */
enum { UNSEEN_READINGS = 16 };

/* A place in a loader that reads the counter. Programs may have different loaders, so the code there is kept too. */
typedef struct {
    Address offset;
    uint64_t code;
} Reading;
static ARRAY(Reading) readings;

static bool is_loaders_code(Process *p, Address offset) {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (!p->loader || offset > LARGEST_LOADER || !peek(p, p->loader, &header, sizeof header)) return false;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (peek(p, p->loader + header.e_phoff + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz)
            return true;
    return false;
}

/* Remembers the loader's instruction at this address, which has read the counter. */
static void note_reading(Process *p, Address at) {
    Reading reading = {.offset = at - p->loader};
    if (readings.count == MOST_READINGS || !peek(p, at, &reading.code, sizeof reading.code) ||
        cycle_counter_remove_read(reading.code) == reading.code)
        return;
    for (size_t i = 0; i < readings.count; i++)
        if (!memcmp(&readings.items[i], &reading, sizeof reading)) return;
    APPEND(readings, reading);
}

/* Removes the known readings from a new program's loader, which is at `base`; that is 0 for a static program. */
void loader_prepare(Thread *t, Address base) {
    t->process->loader = base;
    for (size_t i = 0; base && i < readings.count; i++) {
        Address at = base + readings.items[i].offset;
        uint64_t code;
        if (!trace(t, PTRACE_PEEKTEXT, at, (uint64_t)&code) && code == readings.items[i].code)
            trace(t, PTRACE_POKETEXT, at, cycle_counter_remove_read(code));
    }
}

/* Moves the process's counter by `step`, and returns its value. */
static uint64_t advance(Process *p, uint64_t step) {
    return (uint64_t)UPTIME_AT_START + virtual_now + (p->cycles += step);
}

/* A new allowance for the process's gates, which the caller must write to it. */
CycleAllowance cycles_allow(Process *p) { return (CycleAllowance){UNSEEN_READINGS, advance(p, UNSEEN_READINGS)}; }

/* Diverts later readings by the instruction at `at` to a gate, if there is room for one and a way to it. */
static void install_gate(Process *p, Address at) {
    char gate[CYCLE_GATE_ROOM] = {0};
    if (at - p->page < MAPPED_SIZE) return;
    Address place = gate_free_place(p, CYCLE_GATES_AT, CYCLE_GATES_SIZE, sizeof gate);
    if (place && cycle_gate_build(gate, place, at, vdso_cycle_allowance(p)) && poke(p, place, gate, sizeof gate) &&
        !gate_connect(p, at, place))
        poke(p, place, "", 1);
}

/* If this SIGSEGV came from reading the counter, completes the reading: at 1 GHz, and never the same twice. */
bool cycles_take_fault(Thread *t) {
    Process *p = t->process;
    Registers regs;
    siginfo_t info;
    unsigned char code[3] = {0};
    if (trace(t, PTRACE_GETSIGINFO, 0, (uint64_t)&info) || info.si_code != SI_KERNEL || !registers_read(t->tid, &regs))
        return false;
    Address at = registers_pc(&regs);
    if (!peek(p, at, code, 3)) peek(p, at, code, 2);
    size_t size = cycle_counter_read_size(code);
    if (!size) return false;
    if (is_loaders_code(p, at - p->loader)) note_reading(p, at);
    else if (size == SHORT_INSTRUCTION_SIZE) install_gate(p, at);
    cycle_counter_give(&regs, size, advance(p, spin_cycles(t)));
    CycleAllowance allowance = cycles_allow(p);
    poke(p, vdso_cycle_allowance(p), &allowance, sizeof allowance);
    registers_write(t->tid, &regs);
    return true;
}
