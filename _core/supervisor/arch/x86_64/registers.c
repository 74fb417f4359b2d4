/* How x86-64 passes a system call's number, arguments and result. */
#include "arch/arch.h"

#include <cpuid.h>

enum { SYSCALL_INSTRUCTION_SIZE = 2, CODE_SEGMENT_64_BIT = 0x33 };

bool registers_read(pid_t tid, Registers *regs) {
    if (ptrace(PTRACE_GETREGS, tid, 0, &regs->user)) return false;
    regs->is_32_bit = regs->user.cs != CODE_SEGMENT_64_BIT;
    regs->is_partial = false;
    return true;
}

void registers_read_call(pid_t tid, Registers *regs) {
    enum { GET_SYSCALL_INFO = 0x420e }; /* from Linux 5.3 on */
    static bool is_absent;
    struct {
        uint64_t kind, pc, sp, number;
        Args args;
    } info;
    if (is_absent || syscall(SYS_ptrace, GET_SYSCALL_INFO, tid, sizeof info, &info) < 0) {
        is_absent = registers_read(tid, regs) || is_absent;
        return;
    }
    registers_change_call(regs, (long)info.number, info.args);
    regs->user.rip = info.pc;
    regs->is_partial = true;
}

#define SET_ONE(tid, name, value) \
    syscall(SYS_ptrace, PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, name), (uint64_t)(value))

void registers_skip_call(pid_t tid, long result) {
    SET_ONE(tid, orig_rax, -1);
    SET_ONE(tid, rax, result);
}

/* A system call may change r11, so that can carry the argument. `syscall` has put the address after it in rcx. */
bool registers_redirect_call(pid_t tid, const Registers *regs, int arg, uint64_t value, Address restorer) {
    enum { RESTORER_SIZE = 16, RESTORER_ENTRY = 8 }; /* as in code.c */
    if (arg > 1) return false;
    SET_ONE(tid, r11, registers_call_args(regs).at[arg]);
    SET_ONE(tid, rip, restorer + arg * RESTORER_SIZE + RESTORER_ENTRY);
    if (arg) SET_ONE(tid, rsi, value);
    else SET_ONE(tid, rdi, value);
    return true;
}

bool registers_write(pid_t tid, const Registers *regs) { return !ptrace(PTRACE_SETREGS, tid, 0, &regs->user); }
Address registers_pc(const Registers *regs) { return regs->user.rip; }
void registers_set_pc(Registers *regs, Address pc) { regs->user.rip = pc; }
Address registers_sp(const Registers *regs) { return regs->user.rsp; }
long registers_call_number(const Registers *regs) { return (long)regs->user.orig_rax; }

Args registers_call_args(const Registers *regs) {
    return (Args){{regs->user.rdi, regs->user.rsi, regs->user.rdx, regs->user.r10, regs->user.r8, regs->user.r9}};
}

long registers_read_result(pid_t tid) {
    long result = -ESRCH;
    syscall(SYS_ptrace, PTRACE_PEEKUSER, tid, offsetof(struct user_regs_struct, rax), &result);
    return result;
}

void registers_end_call(Registers *regs, long number, Args args, long result) {
    regs->user.orig_rax = number;
    regs->user.rax = result;
    regs->user.rdi = args.at[0], regs->user.rsi = args.at[1], regs->user.rdx = args.at[2];
    regs->user.r10 = args.at[3], regs->user.r8 = args.at[4], regs->user.r9 = args.at[5];
}

/* At the entry to a system call, the kernel keeps -ENOSYS in rax. */
void registers_change_call(Registers *regs, long number, Args args) { registers_end_call(regs, number, args, -ENOSYS); }

Address registers_call_address(const Registers *regs) { return regs->user.rip - SYSCALL_INSTRUCTION_SIZE; }

/* Skips the current call (number -1), and leaves `number` in rax as its result, ready for the `syscall` at `at`. */
void registers_call_at(Registers *regs, Address at, long number, Args args) {
    registers_end_call(regs, -1, args, number);
    regs->user.rip = at;
}

/* Returns the machine code for `mov $number, %eax; syscall; int3`. The code must load the number itself, since the exec
 * will still overwrite rax with its own result. */
uint64_t registers_first_call(Registers *regs, long number, Args args) {
    registers_end_call(regs, -1, args, 0);
    return 0xcc050f00000000b8 | (uint64_t)number << 8;
}

/* glibc caches the result of CPUID leaf 1 as three consecutive words: EAX, EBX and ECX. The top byte of EBX identifies
 * the processor that ran the instruction, and so varies between runs. This finds such copies and clears that byte. */
void processor_number_clear(void *data, size_t size) {
    enum { ALL_BUT_TOP_BYTE = 0xffffff };
    static uint32_t eax, ebx, ecx, edx;
    if (!eax) __cpuid(1, eax, ebx, ecx, edx);
    uint32_t *words = data;
    for (size_t i = 0; i + 2 < size / sizeof *words; i++)
        if (words[i] == eax && words[i + 2] == ecx) words[i + 1] &= ALL_BUT_TOP_BYTE;
}
