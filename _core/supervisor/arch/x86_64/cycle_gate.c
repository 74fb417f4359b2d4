/* The gate that stands in for rdtsc, and the jumps that lead to it.
 *
 * rdtsc has room only for a short jump, and its neighbours must stay, since other code may jump to them. So the way to
 * the gate leads through the no-ops with which compilers align code. Each no-op that is used becomes a jump over its
 * own bytes, so it still does nothing if the program runs it. The bytes that this skips hold the next jump on the way.
 */
#include "arch/x86_64/jump.h"

enum { SHORT_JUMP_SIZE = 2, RDTSC_SIZE = 2, MOVABS_OPCODE_SIZE = 2 };
enum { ALIGNMENT = 8 }; /* compilers pad up to a multiple of this */
enum { MOST_HOPS = 4 }; /* the short jumps on the way to a gate */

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

/* The size of the no-op at this offset in the page, if it is alignment with room for two short jumps; otherwise 0. */
static int padding_size(const char *page, int at) {
    static const struct {
        int size;
        char code[8];
    } no_ops[] = {{4, "\x0f\x1f\x40"}, {5, "\x0f\x1f\x44"}, {7, "\x0f\x1f\x80"}, {8, "\x0f\x1f\x84"}};
    for (size_t i = 0; i < COUNT(no_ops); i++) {
        int end = at + no_ops[i].size;
        if (end <= SMALLEST_PAGE && end % ALIGNMENT == 0 && !memcmp(page + at, no_ops[i].code, no_ops[i].size))
            return no_ops[i].size;
    }
    return 0;
}

static void write_short_jump(char *page, int from, int to) {
    page[from] = (char)0xeb;
    page[from + 1] = (char)(to - from - SHORT_JUMP_SIZE);
}

/* Leads from the offset `from` to the gate, by exactly this many short jumps and then a long one. The page, which lies
 * at `base`, is edited only if there is such a way. */
static bool lead(char *page, Address base, int from, Address gate, int hops) {
    char jump[JUMP_SIZE];
    /* A no-op's second jump is as far after its start as the end of the jump at `from` is after `from`. */
    for (int at = MAX(from + INT8_MIN, 0); at <= from + INT8_MAX; at++) {
        int size = padding_size(page, at), next = at + SHORT_JUMP_SIZE;
        if (hops > 1 ? !size || !lead(page, base, next, gate, hops - 1)
                     : size < SHORT_JUMP_SIZE + JUMP_SIZE || !write_jump(jump, base + next, gate))
            continue;
        if (hops == 1) memcpy(page + next, jump, sizeof jump);
        write_short_jump(page, at, at + size);
        write_short_jump(page, from, next);
        return true;
    }
    return false;
}

/* The shortest way is found first, and so no way uses a no-op twice. */
bool cycle_gate_connect(char *page, Address read, Address gate) {
    int from = (int)(read % SMALLEST_PAGE);
    if (from + RDTSC_SIZE > SMALLEST_PAGE ||
        cycle_counter_read_size((unsigned char[3]){page[from], page[from + 1]}) != RDTSC_SIZE)
        return false;
    for (int hops = 1; hops <= MOST_HOPS; hops++)
        if (lead(page, read - from, from, gate, hops)) return true;
    return false;
}
