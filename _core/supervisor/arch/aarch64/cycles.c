/* Arm's counter, cntvct_el0, stays real: only Linux 6.12 and later can trap a read of it. */
#include "arch/arch.h"

void cycle_counter_trap(bool on) { (void)on; }

size_t cycle_counter_read_size(const unsigned char code[3]) {
    (void)code;
    return 0;
}

void cycle_counter_give(Registers *regs, size_t size, uint64_t cycles) { (void)regs, (void)size, (void)cycles; }

uint64_t cycle_counter_remove_read(uint64_t code) { return code; }

bool cycle_gate_build(char gate[CYCLE_GATE_ROOM], Address place, Address read, Address allowance) {
    (void)gate, (void)place, (void)read, (void)allowance;
    return false;
}
