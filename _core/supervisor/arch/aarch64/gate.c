/* Arm has no gate for fs/shortcut.c, so there every open is a stop. */
#include "arch/arch.h"

const bool has_gates = false;

size_t gate_build(char gate[GATE_ROOM], Address place, uint64_t *code, Address after_call) {
    (void)gate, (void)place, (void)code, (void)after_call;
    return 0;
}

size_t gate_known_at(void) { return 0; }
size_t gate_stop_at(void) { return 0; }
size_t gate_folders_at(void) { return 0; }

size_t gate_build_for_status(char gate[GATE_ROOM], Address place, uint64_t *code, Address after_call,
                             const KnownStatus *known) {
    (void)known;
    return gate_build(gate, place, code, after_call);
}
