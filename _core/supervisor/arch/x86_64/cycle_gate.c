/* The gate that stands in for rdtsc. */
#include "arch/x86_64/jump.h"

enum { RDTSC_SIZE = 2, MOVABS_OPCODE_SIZE = 2 };

/* clang-format off */
/* Like rdtsc, it changes only rax and rdx. It needs no stack: `seto` and `lahf` keep the condition codes in ax, `add` and
 * `sahf` restore them, and no later instruction changes them. `cycle_gate_build` fills in the address of the
 * `CycleAllowance`, and the jump back that follows this code. */
__asm__(".pushsection .rodata\n"
        "cycle_gate: movabs $0, %rdx\n"
        "    seto %al;  lahf;  decq (%rdx);  js 1f\n"
        "    add $127, %al;  sahf\n"
        "    mov (%rdx), %rax;  not %rax;  mov 8(%rdx), %rdx;  lea 1(%rdx, %rax), %rdx\n" /* last - left */
        "    mov %edx, %eax;  bswap %rdx;  bswap %edx;  jmp 2f\n"                         /* its two halves */
        "1:  add $127, %al;  sahf;  rdtsc\n"
        "2:\n"
        "cycle_gate_end:\n"
        ".popsection");
/* clang-format on */
#pragma GCC visibility push(hidden)
extern const char cycle_gate[], cycle_gate_end[];
#pragma GCC visibility pop

bool cycle_gate_build(char gate[CYCLE_GATE_ROOM], Address place, Address read, Address allowance) {
    size_t size = (Address)cycle_gate_end - (Address)cycle_gate;
    assert(size + JUMP_SIZE <= CYCLE_GATE_ROOM);
    memcpy(gate, cycle_gate, size);
    memcpy(gate + MOVABS_OPCODE_SIZE, &allowance, sizeof allowance);
    return write_jump(gate + size, place + size, read + RDTSC_SIZE);
}
