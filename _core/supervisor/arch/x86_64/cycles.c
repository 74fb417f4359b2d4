/* The cycle counter of x86-64, which rdtsc and rdtscp read. */
#include "arch/arch.h"

#include <sys/prctl.h>

/* Two-byte instructions, as little-endian words. */
enum { RDTSC = 0x310f, NO_OP = 0x9066 };

/* Makes reading the counter raise SIGSEGV, for the calling thread and all that it starts. */
void cycle_counter_trap(bool on) { prctl(PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE); }

/* The length of the instruction if it is rdtsc (2 bytes) or rdtscp (3), and otherwise 0. */
size_t cycle_counter_read_size(const unsigned char code[3]) {
    return !memcmp(code, "\x0f\x31", 2) ? 2 : !memcmp(code, "\x0f\x01\xf9", 3) ? 3 : 0;
}

/* Emulates that instruction: sets its result, and steps past it. */
void cycle_counter_give(Registers *regs, size_t size, uint64_t cycles) {
    regs->user.rax = (uint32_t)cycles;
    regs->user.rdx = cycles >> 32;
    if (size == 3) regs->user.rcx = 0; /* rdtscp also names the processor */
    regs->user.rip += size;
}

uint64_t cycle_counter_remove_read(uint64_t code) { return (uint16_t)code == RDTSC ? code ^ RDTSC ^ NO_OP : code; }
