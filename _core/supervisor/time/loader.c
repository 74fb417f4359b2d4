/* Speed: keeps the dynamic loader from reading the cycle counter.
 *
 * The GNU loader times itself for LD_DEBUG=statistics, eight times at each start of a program, and each
 * reading would be a stop. We note where the run's first programs are stopped for one, and in all later
 * programs we turn those instructions into no-ops. The loader's statistics are then meaningless.
 */
#include "time/time.h"

#include <elf.h>

enum { RDTSC = 0x310f, NO_OP = 0x9066, INSTRUCTION_BITS = 0xffff, MOST_READINGS = 32, LARGEST_LOADER = 1 << 20 };

/* Programs may have different loaders, so a place is known by the code that is there, too. */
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

void loader_note_rdtsc(Process *p, Address at) {
    Reading reading = {.offset = at - p->loader};
    if (readings.count == MOST_READINGS || !is_loaders_code(p, reading.offset) ||
        !peek(p, at, &reading.code, sizeof reading.code) || (reading.code & INSTRUCTION_BITS) != RDTSC)
        return;
    for (size_t i = 0; i < readings.count; i++)
        if (!memcmp(&readings.items[i], &reading, sizeof reading)) return;
    APPEND(readings, reading);
}

/* At the start of a program. `base` is 0 for a static one. */
void loader_prepare(Thread *t, Address base) {
    t->process->loader = base;
    for (size_t i = 0; base && i < readings.count; i++) {
        Address at = base + readings.items[i].offset;
        uint64_t code;
        if (!trace(t, PTRACE_PEEKTEXT, at, (uint64_t)&code) && code == readings.items[i].code)
            trace(t, PTRACE_POKETEXT, at, code ^ RDTSC ^ NO_OP);
    }
}
