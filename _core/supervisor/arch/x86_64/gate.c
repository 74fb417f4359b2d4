/* The gates of processes/gates.c, in x86-64 machine code.
 *
 * A gate changes only what a system call may: rax, rcx, r11 and the condition codes. All gates have one layout:
 *
 *   0           the program's own instruction, which our jump has replaced
 *   5           the tests, and the marked call
 *   DONE_AT     a jump past the program's `syscall`
 *   STOP_AT     an instruction that puts the call's number back in eax, and a jump to the program's `syscall`
 *   SWITCH_AT   a byte that closes the gate if it is zero; then more code, if any, and the gate's data
 */
#include "arch/x86_64/jump.h"

#define DONE_AT 116
enum { SYSCALL_SIZE = 2, STOP_AT = DONE_AT + JUMP_SIZE, SWITCH_AT = STOP_AT + 2 * JUMP_SIZE };
static_assert(CHANGING_FLAGS == 0x243 && AT_FDCWD == -100 && SYS_openat == 257, "as in the gate for openat");
static_assert(SYS_fstat == 5 && SYS_poll == 7 && SYS_read == 0 && SYS_fcntl == 72 && SYS_lseek == 8 && ECHILD == 10,
              "as in the other gates");

const bool has_gates = true;

#define KEY_FACTOR 0x9e3779b97f4a7c15 /* any odd number with mixed bits */

uint64_t cache_key(const char *path, int flags) {
    uint64_t key = ~(uint64_t)(uint32_t)flags << 8; /* not 0, which marks an empty slot, even for an empty path */
    do {
        key = (key ^ (uint8_t)*path) * KEY_FACTOR;
        key = key << 31 | key >> 33;
    } while (*path++);
    return key;
}

/* clang-format off */
/* Gives a name in the machine code to a number that C knows. */
#define NAME(name, number, known_as) \
    static_assert(known_as == number, #name); __asm__(".set " #name ", " #number)
NAME(atime, 72, offsetof(struct stat, st_atim));
NAME(mtime, 88, offsetof(struct stat, st_mtim));
NAME(real, 8, offsetof(SharedMemory, expected.real));
NAME(shown, 24, offsetof(SharedMemory, expected.shown));
NAME(inode, 72, offsetof(SharedMemory, expected.inode));
NAME(old_header, 80, offsetof(SharedMemory, expected.old_header));
NAME(hits_left, 96, offsetof(SharedMemory, hits_left));
NAME(hits, 104, offsetof(SharedMemory, hits));
NAME(cache, 264, offsetof(SharedMemory, cache));
NAME(slots, 8192, CACHE_SLOTS);
NAME(slot_size, 160, sizeof(CachedStatus));

/* Leaves room for the two exits, which `gate_build` fills in. */
#define EXITS(name) "    .org " name "_gate + " VALUE_OF(DONE_AT) "\n" name "_done: .skip 5\n" name "_stop: .skip 10\n"
/* Makes the system call with CALL_MARK as its sixth argument, so that the seccomp filter lets it pass. It first steps
 * over the red zone, the 128 bytes below the stack pointer in which the program may have data. */
#define MARKED_CALL "    lea -128(%rsp), %rsp;  push %r9;  mov $" VALUE_OF(CALL_MARK) ", %r9d\n" \
                    "    syscall\n" \
                    "    pop %r9;  lea 128(%rsp), %rsp\n"

/* The gate for openat, with the folder in edi, the path in rsi and the flags in edx. Its data is a list of safe
 * folders, whose first byte is also the one at SWITCH_AT, so zeroing that empties the list. An xor with `mark` turns
 * AT_FDCWD into SHORTCUT_FOLDER, and back. The static_asserts above name the other numbers. */
__asm__(".pushsection .rodata\n"
        ".set mark, -100 ^ " VALUE_OF(SHORTCUT_FOLDER) "\n"
        "open_gate: .skip 5\n"
        "    cmp $257, %rax;  jne open_stop + 5\n"                      /* another call that takes a folder */
        "    cmp $-100, %edi;  jne open_stop\n"
        "    test $0x243, %edx;  jnz open_stop\n"
        "    lea open_data(%rip), %r11\n"
        "1:  mov %rsi, %rcx;  cmpb $0, (%r11);  je open_stop\n"         /* for each folder: */
        "2:  mov (%r11), %al;  inc %r11;  test %al, %al;  jz 4f\n"      /* does the path begin with it? */
        "    cmp %al, (%rcx);  lea 1(%rcx), %rcx;  je 2b\n"
        "3:  inc %r11;  cmpb $0, -1(%r11);  jne 3b;  jmp 1b\n"          /* no: on to the next */
        "4:  cmpb $0, (%rcx);  je 5f\n"                                 /* yes: does the rest hold ".."? */
        "    cmpw $0x2e2e, (%rcx);  lea 1(%rcx), %rcx;  jne 4b;  jmp open_stop\n"
        "5:  mov $257, %eax;  xor $mark, %rdi;  syscall;  xor $mark, %rdi;  jmp open_done\n"
        EXITS("open")
        "open_data:\n"
        ".popsection");

/* The gate for fstat and newfstatat. For an open file it makes the call, and if the result has the device and mtime of
 * the expected file, it replaces the three dates with those that the run must see. For a path it looks in the cache. */
__asm__(".pushsection .rodata\n"
        "status_gate: .skip 5\n"
        "    cmpb $0, status_is_open(%rip);  je status_stop\n"
        "    mov status_data(%rip), %r11\n"
        "    cmp $5, %eax;  je 1f\n"
        "    cmp $0x1000, %r10d;  jne 3f\n"                             /* AT_EMPTY_PATH */
        "    cmpb $0, (%rsi);  jne status_stop\n"
        "1:  cmpq $0, (%r11);  je status_stop\n"                        /* is a file expected? */
        MARKED_CALL
        "    test %rax, %rax;  jnz status_stop\n"
        /* The result is in the second argument of fstat, and in the third of newfstatat. The call's number is read back
         * from the instruction at STOP_AT. */
        "    mov %rsi, %rcx;  cmpb $5, status_stop + 1(%rip);  cmovne %rdx, %rcx;  jmp 2f\n"
        EXITS("status")
        "status_is_open: .byte 1\n"
        "2:  mov status_data(%rip), %r11\n"
        "    mov (%r11), %rax;  cmp %rax, (%rcx);  jne status_stop\n"
        "    mov real(%r11), %rax;  cmp %rax, mtime(%rcx);  jne status_stop\n"
        "    mov real + 8(%r11), %rax;  cmp %rax, mtime + 8(%rcx);  jne status_stop\n"
        "    .irp at, 0, 8, 16, 24, 32, 40;  mov shown + \\at(%r11), %rax;  mov %rax, atime + \\at(%rcx);  .endr\n"
        "    xor %eax, %eax;  jmp status_done\n"
        "3:  cmpq $0, hits_left(%r11);  jle status_stop\n"
        "    mov %r10d, %r11d;  not %r11;  shl $8, %r11;  mov %rsi, %rcx\n"  /* r11 becomes the key: see `cache_key` */
        "4:  movzbl (%rcx), %eax;  inc %rcx;  xor %rax, %r11;  imul factor(%rip), %r11;  rol $31, %r11\n"
        "    test %eax, %eax;  jnz 4b\n"
        "    mov %r11d, %ecx;  and $slots - 1, %ecx;  imul $slot_size, %ecx\n"
        "    add status_data(%rip), %rcx;  add $cache, %rcx\n"          /* rcx becomes its slot */
        "    cmp %r11, (%rcx);  jne status_stop\n"
        "    cmpq $0, 8(%rcx);  jne 6f\n"                               /* an error has no status to copy */
        "    mov $slot_size - 24, %eax\n"
        "5:  mov 16(%rcx, %rax), %r11;  mov %r11, (%rdx, %rax);  sub $8, %eax;  jns 5b\n"
        "6:  mov status_data(%rip), %r11;  mov hits_left(%r11), %rax;  lea hits(%r11, %rax, 8), %rax\n"
        "    mov (%rcx), %r11;  mov %r11, (%rax)\n"
        "    mov status_data(%rip), %r11;  decq hits_left(%r11)\n"
        "    movq $0, (%r11);  movq $0, inode(%r11)\n"                  /* as after a stop, no file is expected */
        "    mov 8(%rcx), %rax;  jmp status_done\n"
        "factor: .quad " VALUE_OF(KEY_FACTOR) "\n"
        "status_data:\n"
        ".popsection");

/* The gate for poll, with the timeout in edx, and for epoll_wait, with the timeout in r10d. It lets a call with a
 * timeout of 0 pass, as long as the counter that its data points to has not run out. */
__asm__(".pushsection .rodata\n"
        "poll_gate: .skip 5\n"
        "    mov %edx, %ecx;  cmp $7, %eax;  cmovne %r10d, %ecx\n"
        "    test %ecx, %ecx;  jnz poll_stop\n"
        "    mov poll_data(%rip), %r11;  decq (%r11);  js poll_stop\n"
        MARKED_CALL
        "    jmp poll_done\n"
        EXITS("poll")
        "    .skip 1\n"                                                 /* the switch, which this gate ignores */
        "poll_data:\n"
        ".popsection");

/* The gate for read. If a file is expected, it asks fstat whether this is the one. Otherwise it asks fcntl for the
 * file's seals, which only a file in memory has. */
__asm__(".pushsection .rodata\n"
        "read_gate: .skip 5\n"
        "    cmpb $0, read_is_open(%rip);  je read_stop\n"
        "    mov read_data(%rip), %r11;  cmpq $0, inode(%r11);  jne 1f\n"
        "    lea -128(%rsp), %rsp;  push %rsi;  mov $" VALUE_OF(F_GET_SEALS) ", %esi;  mov $72, %eax;  syscall\n"
        "    pop %rsi;  lea 128(%rsp), %rsp\n"
        "    sub $" VALUE_OF(VIEW_SEALS) ", %rax;  jnz read_stop\n"                   /* leaves 0, the number of read */
        MARKED_CALL
        "    jmp read_done\n"
        EXITS("read")
        "read_is_open: .byte 1\n"
        "1:  lea -128 - slot_size(%rsp), %rsp;  push %rsi;  lea 8(%rsp), %rsi;  mov $5, %eax\n"
        MARKED_CALL
        "    mov read_data(%rip), %r11\n"                               /* rax stays 0 if it is the same file */
        "    mov (%r11), %rcx;  xor (%rsi), %rcx;  or %rcx, %rax\n"
        "    mov inode(%r11), %rcx;  xor 8(%rsi), %rcx;  or %rcx, %rax\n"
        "    pop %rsi;  lea 128 + slot_size(%rsp), %rsp;  jnz read_stop\n"
        MARKED_CALL
        "    cmp $16, %rax;  jl read_done\n"
        "    mov read_data(%rip), %r11;  mov old_header(%r11), %rcx;  cmp %rcx, 4(%rsi);  jne read_done\n"
        "    mov old_header + 8(%r11), %rcx;  mov %rcx, 4(%rsi);  jmp read_done\n"
        "read_data:\n"
        ".popsection");

/* The gate for getdents64. It asks lseek for the offset, and at the end of a listing gives 0. */
__asm__(".pushsection .rodata\n"
        "list_gate: .skip 5\n"
        "    lea -128(%rsp), %rsp;  push %rsi;  push %rdx\n"
        "    xor %esi, %esi;  mov $1, %edx;  mov $8, %eax;  syscall\n"                 /* SEEK_CUR */
        "    pop %rdx;  pop %rsi;  lea 128(%rsp), %rsp\n"
        "    sub $" VALUE_OF(END_OF_LISTING) ", %rax;  jnz list_stop;  jmp list_done\n"
        EXITS("list")
        "    .skip 1\n"                                                 /* the switch, which this gate ignores */
        "list_data:\n"
        ".popsection");

/* The gate for wait4. While it is open the process has no child, so a wait with just WNOHANG gives ECHILD. */
__asm__(".pushsection .rodata\n"
        "child_gate: .skip 5\n"
        "    cmpb $0, child_is_open(%rip);  je child_stop\n"
        "    cmp $1, %edx;  jne child_stop\n"
        "    mov $-10, %rax;  jmp child_done\n"
        EXITS("child")
        "child_is_open: .byte 1\n"
        "child_data:\n"
        ".popsection");
/* clang-format on */
#pragma GCC visibility push(hidden)
extern const char open_gate[], open_data[], status_gate[], status_data[], poll_gate[], poll_data[];
extern const char read_gate[], read_data[], list_gate[], list_data[], child_gate[], child_data[];
#pragma GCC visibility pop

size_t gate_stop_at(void) { return STOP_AT; }
size_t gate_switch_at(void) { return SWITCH_AT; }

/* An instruction of five bytes that moves a constant into a register. */
typedef struct __attribute__((packed)) {
    uint8_t opcode;
    int32_t value;
} Move;
enum { TO_EAX = 0xb8, TO_EDI = 0xbf };

/* Each gate's code, and the instructions that the GNU C library has just before the `syscall` of its calls. */
static const struct {
    const char *start, *end;
    Move moves[2];
} gates[] = {
    [OPEN_GATE] = {open_gate, open_data, {{TO_EAX, SYS_openat}, {TO_EDI, AT_FDCWD}}},
    [STATUS_GATE] = {status_gate, status_data, {{TO_EAX, SYS_newfstatat}, {TO_EAX, SYS_fstat}}},
    [READ_GATE] = {read_gate, read_data, {{TO_EAX, SYS_read}, {TO_EAX, SYS_read}}},
    [LIST_GATE] = {list_gate, list_data, {{TO_EAX, SYS_getdents64}, {TO_EAX, SYS_getdents64}}},
    [CHILD_GATE] = {child_gate, child_data, {{TO_EAX, SYS_wait4}, {TO_EAX, SYS_wait4}}},
    [POLL_GATE] = {poll_gate, poll_data, {{TO_EAX, SYS_poll}, {TO_EAX, SYS_epoll_wait}}},
};

/* Whether these eight bytes end with this instruction and a `syscall`. A REX prefix, 0x40 to 0x4f, before the
 * instruction would make it one for another register. */
static bool ends_with_call(const char code[8], const void *instruction, size_t size) {
    const char *call = code + 8 - SYSCALL_SIZE, *start = call - size;
    return !memcmp(start, instruction, size) && !memcmp(call, "\x0f\x05", SYSCALL_SIZE) && (start[-1] & 0xf0) != 0x40;
}

size_t gate_build(GateKind kind, char gate[GATE_ROOM], Address place, uint64_t *word, Address after_call,
                  Address *short_one) {
    const Move *moves = gates[kind].moves;
    char *code = (char *)word;
    Address call = after_call - SYSCALL_SIZE;
    /* Compilers load a 0 by `xor %eax, %eax`. The gate then has the long form of that. */
    if (!moves[0].value && ends_with_call(code, "\x31\xc0", SHORT_INSTRUCTION_SIZE)) {
        *short_one = call - SHORT_INSTRUCTION_SIZE;
        memcpy(code + 1, &moves[0], sizeof(Move));
    } else if (!ends_with_call(code, &moves[0], sizeof(Move)) && !ends_with_call(code, &moves[1], sizeof(Move))) {
        return 0;
    }
    size_t size = (Address)gates[kind].end - (Address)gates[kind].start, back = STOP_AT + sizeof(Move);
    memcpy(gate, gates[kind].start, size);
    memcpy(gate, code + 1, sizeof(Move));
    /* The exit at STOP_AT must reload the call's number. Use the program's own instruction if that loads eax, and
     * otherwise `moves[0]`, which always does. */
    memcpy(gate + STOP_AT, (uint8_t)code[1] == TO_EAX ? (void *)(code + 1) : (void *)&moves[0], sizeof(Move));
    bool is_in_reach = write_jump(gate + DONE_AT, place + DONE_AT, after_call) &&
                       write_jump(gate + back, place + back, call) && write_jump(code + 1, call - JUMP_SIZE, place);
    return is_in_reach ? size : 0;
}
