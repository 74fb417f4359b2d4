/* The gates of fs/shortcut.c, in x86-64 machine code. */
#include "arch/arch.h"

enum { JUMP_SIZE = 5, SYSCALL_SIZE = 2 };
static_assert(CHANGING_FLAGS == 0x243 && AT_FDCWD == -100 && SYS_openat == 257, "as in the gate");
static_assert(SYS_fstat == 5 && offsetof(struct stat, st_atim) == 72 && offsetof(struct stat, st_mtim) == 88,
              "likewise");

const bool has_gates = true;

/* The gate for openat. Its arguments are the folder in edi, the path in rsi and the flags in edx. It changes only
 * what a system call may: rax, rcx, r11 and the condition codes. Each copy has its two exits filled in. */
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
        "4:  cmpb $0, (%rcx);  je 5f\n"                                 /* yes: does the rest hold ".."? */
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

/* The gate for fstat, or newfstatat with an empty path. Its exit to a stop, and the byte that closes the gate, are
 * at the same offsets as in the gate above. The call's number and the two statuses are filled in. */
__asm__(".pushsection .rodata\n"
        "status_start:\n"
        "    .skip 5\n"
        "    cmpb $0, status_is_open(%rip);  je status_stop\n"
        "    cmp $5, %eax;  je 1f\n"
        "    cmp $0x1000, %r10d;  jne status_stop\n"                    /* AT_EMPTY_PATH */
        "    cmpb $0, (%rsi);  jne status_stop\n"
        "1:  lea -128(%rsp), %rsp;  push %r9;  mov status_mark(%rip), %r9\n" /* past the red zone */
        "    syscall\n"
        "    pop %r9;  lea 128(%rsp), %rsp\n"
        "    test %rax, %rax;  jnz status_stop\n"
        "    mov %rsi, %rcx;  cmpb $5, status_stop + 1(%rip);  cmovne %rdx, %rcx;  jmp 2f\n"
        "    .org status_start + (gate_stop - gate_start) - 5\n"
        "status_done:\n"
        "    .byte 0xe9, 0, 0, 0, 0\n"
        "status_stop:\n"
        "    .skip 5\n"
        "    .byte 0xe9, 0, 0, 0, 0\n"
        "status_is_open:\n"
        "    .byte 1\n"
        "2:  mov status_known(%rip), %r11;  cmp %r11, (%rcx);  jne status_stop\n"        /* the device */
        "    mov status_known + 8(%rip), %r11;  cmp %r11, 88(%rcx);  jne status_stop\n"  /* the real date */
        "    mov status_known + 16(%rip), %r11;  cmp %r11, 96(%rcx);  jne status_stop\n"
        "    mov status_known + 24(%rip), %r11;  mov %r11, 72(%rcx);  mov %r11, 88(%rcx);  mov %r11, 104(%rcx)\n"
        "    mov status_known + 32(%rip), %r11;  mov %r11, 80(%rcx);  mov %r11, 96(%rcx);  mov %r11, 112(%rcx)\n"
        "    jmp status_done\n"
        "status_mark:\n"
        "    .skip 8\n"
        "status_known:\n"
        "    .skip 40\n"
        "status_end:\n"
        ".popsection");
/* clang-format on */
#pragma GCC visibility push(hidden)
extern const char gate_start[], gate_stop[], gate_folders[], gate_end[], status_start[], status_mark[], status_end[];
#pragma GCC visibility pop

static size_t offset_of(const char *label) { return (Address)label - (Address)gate_start; }

size_t gate_known_at(void) { return (Address)status_mark - (Address)status_start + sizeof(uint64_t); }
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

/* Joins a gate to the program's call, whose last two instructions are the end of `code`. */
static bool connect_gate(char gate[GATE_ROOM], Address place, char *code, Address after_call) {
    const size_t past = offset_of(gate_stop) - JUMP_SIZE, back = offset_of(gate_folders) - JUMP_SIZE;
    Address site = after_call - SYSCALL_SIZE - JUMP_SIZE;
    memcpy(gate, code + 1, JUMP_SIZE);
    return write_jump(gate + past, place + past, after_call) &&
           write_jump(gate + back, place + back, site + JUMP_SIZE) && write_jump(code + 1, site, place);
}

size_t gate_build(char gate[GATE_ROOM], Address place, uint64_t *word, Address after_call) {
    const size_t size = offset_of(gate_end);
    assert(size <= GATE_ROOM);
    if (!can_be_diverted((char *)word)) return 0;
    memcpy(gate, gate_start, size);
    return connect_gate(gate, place, (char *)word, after_call) ? size : 0;
}

size_t gate_build_for_status(char gate[GATE_ROOM], Address place, uint64_t *word, Address after_call,
                             const KnownStatus *known) {
    const size_t size = (Address)status_end - (Address)status_start,
                 data = (Address)status_mark - (Address)status_start;
    char *code = (char *)word;
    assert(size <= GATE_ROOM && size == data + sizeof(uint64_t) + sizeof *known);
    /* The code must end with `mov $262, %eax; syscall` (newfstatat) or `mov $5, %eax; syscall` (fstat), and have no
     * prefix, as in `can_be_diverted`. */
    bool is_status_call =
        !memcmp(code + 1, "\xb8\x06\x01\x00\x00\x0f\x05", 7) || !memcmp(code + 1, "\xb8\x05\x00\x00\x00\x0f\x05", 7);
    if (!is_status_call || (code[0] & 0xf0) == 0x40) return 0;
    memcpy(gate, status_start, size);
    memcpy(gate + offset_of(gate_stop), code + 1, JUMP_SIZE);
    memcpy(gate + data, &(uint64_t){CALL_MARK}, sizeof(uint64_t));
    memcpy(gate + gate_known_at(), known, sizeof *known);
    return connect_gate(gate, place, code, after_call) ? size : 0;
}
