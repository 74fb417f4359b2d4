/* The gate of fs/shortcut.c, in x86-64 machine code. */
#include "arch/arch.h"

enum { JUMP_SIZE = 5, SYSCALL_SIZE = 2 };
static_assert(CHANGING_FLAGS == 0x243 && AT_FDCWD == -100 && SYS_openat == 257, "as in the gate");

const bool has_gates = true;

/* The arguments are the folder in edi, the path in rsi and the flags in edx. The gate changes only what
 * a system call may: rax, rcx, r11 and the condition codes. Each copy has its two exits filled in. */
/* clang-format off */
__asm__(".pushsection .rodata\n"
        ".set mark, -100 ^ " VALUE_OF(SHORTCUT_FOLDER) "\n"
        "gate_start:\n"
        "    .skip 5\n"                                                 /* the program's own instruction */
        "    cmp $257, %rax;  jne 6f\n"
        "    cmp $-100, %edi;  jne gate_stop\n"
        "    test $0x243, %edx;  jnz gate_stop\n"
        "    lea gate_folders(%rip), %r11\n"
        "1:  mov %rsi, %rcx;  cmpb $0, (%r11);  je gate_stop\n"         /* for each folder: */
        "2:  mov (%r11), %al;  inc %r11;  test %al, %al;  jz 4f\n"      /* does the path begin with it? */
        "    cmp %al, (%rcx);  lea 1(%rcx), %rcx;  je 2b\n"
        "3:  inc %r11;  cmpb $0, -1(%r11);  jne 3b;  jmp 1b\n"          /* no: on to the next */
        "4:  cmpb $0, (%rcx);  je 5f\n"                                 /* yes: has the rest two dots? */
        "    cmpw $0x2e2e, (%rcx);  lea 1(%rcx), %rcx;  jne 4b;  jmp gate_stop\n"
        "5:  mov $257, %eax;  xor $mark, %rdi;  syscall;  xor $mark, %rdi\n"
        "    .byte 0xe9, 0, 0, 0, 0\n"                                  /* exit past the program's `syscall` */
        "gate_stop:\n"
        "    mov $257, %eax\n"
        "6:  .byte 0xe9, 0, 0, 0, 0\n"                                  /* exit to the program's `syscall` */
        "gate_folders:\n"
        "    .asciz " VALUE_OF(GATE_FOLDERS) "\n"
        "gate_end:\n"
        ".popsection");
/* clang-format on */
#pragma GCC visibility push(hidden)
extern const char gate_start[], gate_stop[], gate_folders[], gate_end[];
#pragma GCC visibility pop

static size_t offset_of(const char *label) { return (Address)label - (Address)gate_start; }

size_t gate_stop_at(void) { return offset_of(gate_stop); }
size_t gate_folders_at(void) { return offset_of(gate_folders); }

/* Writes a jump that will lie at `from`. Returns false if `to` is out of its reach. */
static bool write_jump(char code[JUMP_SIZE], Address from, Address to) {
    int64_t distance = (int64_t)(to - from - JUMP_SIZE);
    code[0] = (char)0xe9;
    memcpy(code + 1, &(int32_t){(int32_t)distance}, sizeof(int32_t));
    return distance == (int32_t)distance;
}

/* Whether these eight bytes end with `mov $257, %eax; syscall` or `mov $-100, %edi; syscall`, as the GNU
 * C library's calls do. A prefix in the first byte would make it a move to another register. */
static bool can_be_diverted(const char *code) {
    return (!memcmp(code + 1, "\xb8\x01\x01\x00\x00\x0f\x05", 7) ||
            !memcmp(code + 1, "\xbf\x9c\xff\xff\xff\x0f\x05", 7)) &&
           (code[0] & 0xf0) != 0x40;
}

size_t gate_build(char gate[GATE_ROOM], Address place, uint64_t *word, Address after_call) {
    const size_t size = offset_of(gate_end), past = offset_of(gate_stop) - JUMP_SIZE,
                 back = offset_of(gate_folders) - JUMP_SIZE;
    Address site = after_call - SYSCALL_SIZE - JUMP_SIZE;
    char *code = (char *)word;
    assert(size <= GATE_ROOM);
    if (!can_be_diverted(code)) return 0;
    memcpy(gate, gate_start, size);
    memcpy(gate, code + 1, JUMP_SIZE);
    bool reaches = write_jump(gate + past, place + past, after_call) &&
                   write_jump(gate + back, place + back, site + JUMP_SIZE) && write_jump(code + 1, site, place);
    return reaches ? size : 0;
}
