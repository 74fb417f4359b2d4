/* Diverts an instruction of two bytes to a gate.
 *
 * It has room only for a short jump, and its neighbours must stay, since other code may jump to them. So the way to
 * the gate leads through the no-ops with which compilers align code. Each no-op that is used becomes a jump over its
 * own bytes, so it still does nothing if the program runs it. The bytes that this skips hold the next jump on the way.
 */
#include "arch/x86_64/jump.h"

enum { ALIGNMENT = 8 }; /* compilers pad up to a multiple of this */
enum { MOST_HOPS = 4 }; /* the short jumps on the way to a gate */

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
bool short_instruction_divert(char *page, Address instruction, Address gate) {
    int from = (int)(instruction % SMALLEST_PAGE);
    for (int hops = 1; hops <= MOST_HOPS && from + SHORT_JUMP_SIZE <= SMALLEST_PAGE; hops++)
        if (lead(page, instruction - from, from, gate, hops)) return true;
    return false;
}
