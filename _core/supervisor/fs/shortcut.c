/* Speed: lets a program open the system's libraries and locales without a stop.
 *
 * Such opens are half of the stops of a short program, and paths.c has nothing to do about them. But a
 * seccomp filter cannot read a path. So at a place in a program that makes one, we turn the
 * instruction before its `syscall` into a jump to a gate in our page. The gate reads the path. It makes
 * a harmless call itself, with a mark that the filter lets pass, and sends any other back to be stopped.
 *
 * The mark is SHORTCUT_FOLDER in place of AT_FDCWD. The kernel ignores it, since the path is absolute.
 */
#include "fs/layer.h"

/* The folders whose files are harmless. A program's own may well be elsewhere in /usr, and hold a FIFO. */
#define FOLDERS "/usr/lib/\0/usr/lib64/\0/usr/share/\0/lib/\0/lib64/\0/etc/localtime\0"

enum { CHANGING_FLAGS = O_ACCMODE | O_CREAT | O_TRUNC };
static_assert(CHANGING_FLAGS == 0x243 && AT_FDCWD == -100 && SYS_openat == 257, "as in the gate");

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
        "    .asciz " VALUE_OF(FOLDERS) "\n"
        "gate_end:\n"
        ".popsection");
/* clang-format on */
#pragma GCC visibility push(hidden)
extern const char gate_start[], gate_stop[], gate_folders[], gate_end[];
#pragma GCC visibility pop

static size_t offset_of(const char *label) { return (Address)label - (Address)gate_start; }

/* The gate's own test. */
static bool is_harmless(const char *path, int flags) {
    for (const char *folder = FOLDERS; *folder; folder += strlen(folder) + 1)
        if (starts_with(path, folder)) return !(flags & CHANGING_FLAGS) && !strstr(path, "..");
    return false;
}

enum { GATE_ROOM = 256, JUMP_SIZE = 5, SYSCALL_SIZE = 2, MOST_TRIES = 32 };

/* Writes a jump that will lie at `from`. Returns false if `to` is out of its reach. */
static bool write_jump(char code[JUMP_SIZE], Address from, Address to) {
    int64_t distance = (int64_t)(to - from - JUMP_SIZE);
    code[0] = (char)0xe9;
    memcpy(code + 1, &(int32_t){(int32_t)distance}, sizeof(int32_t));
    return distance == (int32_t)distance;
}

/* The process's memory says which places are taken, since it may be shared with another's. */
static Address free_place(Process *p) {
    char gates[GATES_SIZE];
    if (!peek(p, p->page + GATES_AT, gates, sizeof gates)) return 0;
    for (size_t at = 0; at < sizeof gates; at += GATE_ROOM)
        if (!gates[at]) return p->page + GATES_AT + at;
    return 0;
}

/* Whether these eight bytes end with `mov $257, %eax; syscall` or `mov $-100, %edi; syscall`, as the GNU
 * C library's calls do. A prefix in the first byte would make it a move to another register. */
static bool can_be_diverted(const char *code) {
    return (!memcmp(code + 1, "\xb8\x01\x01\x00\x00\x0f\x05", 7) ||
            !memcmp(code + 1, "\xbf\x9c\xff\xff\xff\x0f\x05", 7)) &&
           (code[0] & 0xf0) != 0x40;
}

static void build_gate(Thread *t) {
    const size_t size = offset_of(gate_end), past = offset_of(gate_stop) - JUMP_SIZE,
                 back = offset_of(gate_folders) - JUMP_SIZE;
    Address after = registers_pc(&t->regs), site = after - SYSCALL_SIZE - JUMP_SIZE;
    uint64_t word;
    char *code = (char *)&word, gate[GATE_ROOM];
    assert(size <= sizeof gate);
    if (!peek(t->process, site - 1, code, sizeof word) || !can_be_diverted(code)) return;
    Address place = free_place(t->process);
    memcpy(gate, gate_start, size);
    memcpy(gate, code + 1, JUMP_SIZE);
    if (place && write_jump(gate + past, place + past, after) &&
        write_jump(gate + back, place + back, site + JUMP_SIZE) && write_jump(code + 1, site, place) &&
        poke(t->process, place, gate, size))
        trace(t, PTRACE_POKETEXT, site - 1, word);
}

static bool is_closed;

/* At an open that has stopped. */
void shortcut_note_open(Thread *t, const char *path, int flags) {
    if (is_closed || t->call.number != SYS_openat || !is_harmless(path, flags)) return;
    /* A gate costs as much as a stop, and the first open is often the loader's only one: of the C library. */
    int *count = &t->process->system_opens;
    if (*count < MOST_TRIES && ++*count > 1) build_gate(t);
}

/* A bad pointer makes the gate fault, where the kernel would return EFAULT. If that is what this SIGSEGV
 * is, sends the call on to the kernel. */
bool shortcut_takes_fault(Thread *t) {
    struct user_regs_struct regs;
    siginfo_t info;
    if (trace(t, PTRACE_GETREGS, 0, (uint64_t)&regs)) return false;
    Address offset = regs.rip - (t->process->page + GATES_AT);
    if (offset >= GATES_SIZE || trace(t, PTRACE_GETSIGINFO, 0, (uint64_t)&info) || info.si_code <= 0) return false;
    regs.rip += offset_of(gate_stop) - offset % GATE_ROOM;
    return !trace(t, PTRACE_SETREGS, 0, (uint64_t)&regs);
}

/* The layer now differs from the real tree at this path. If a gate could lead there, all gates are closed, by
 * emptying their lists of folders. The libraries' links lead to /etc. */
void shortcut_note_change(const char *path) {
    bool matters = starts_with(path, "/etc/");
    for (const char *folder = FOLDERS; *folder; folder += strlen(folder) + 1)
        matters |= starts_with(path, folder) || (path[1] && starts_with(folder, path) && folder[strlen(path)] == '/');
    if (!matters || is_closed) return;
    is_closed = true;
    Process *p;
    LIST_EACH(p, all_processes, link)
        for (size_t at = 0; at < GATES_SIZE; at += GATE_ROOM)
            poke(p, p->page + GATES_AT + at + offset_of(gate_folders), "", 1);
}
