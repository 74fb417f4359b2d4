/* Jumps in x86-64 machine code. */
#pragma once
#include "arch/arch.h"

enum { JUMP_SIZE = 5, SHORT_JUMP_SIZE = 2 };

/* Writes a jump that will lie at `from`. Returns false if `to` is out of its reach. */
static inline bool write_jump(char code[JUMP_SIZE], Address from, Address to) {
    int64_t distance = (int64_t)(to - from - JUMP_SIZE);
    code[0] = (char)0xe9;
    memcpy(code + 1, &(int32_t){(int32_t)distance}, sizeof(int32_t));
    return distance == (int32_t)distance;
}
