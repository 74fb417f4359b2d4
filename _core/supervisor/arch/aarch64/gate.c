/* Stubs for 64-bit Arm, where gates (see processes/gates.c) are not implemented. So there, every system call that the
 * seccomp filter lists causes a ptrace stop. */
#include "arch/arch.h"

const bool has_gates = false;

size_t gate_build(GateKind kind, char gate[GATE_ROOM], Address place, uint64_t *code, Address after_call,
                  Address *short_one) {
    (void)kind, (void)gate, (void)place, (void)code, (void)after_call, (void)short_one;
    return 0;
}

uint64_t cache_key(const char *path, int flags) { return mix(hash_text(path), flags); }

size_t gate_stop_at(void) { return 0; }
size_t gate_switch_at(void) { return 0; }

bool short_instruction_divert(char *page, Address instruction, Address gate) {
    (void)page, (void)instruction, (void)gate;
    return false;
}
