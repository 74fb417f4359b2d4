/* How x86-64 passes a system call's number, arguments and result. */
#include "arch/arch.h"

enum { SYSCALL_INSTRUCTION_SIZE = 2, CODE_SEGMENT_64_BIT = 0x33 };

bool registers_read(pid_t tid, Registers *regs) { return !ptrace(PTRACE_GETREGS, tid, 0, regs); }
bool registers_write(pid_t tid, const Registers *regs) { return !ptrace(PTRACE_SETREGS, tid, 0, regs); }
Address registers_pc(const Registers *regs) { return regs->rip; }
Address registers_sp(const Registers *regs) { return regs->rsp; }
bool registers_are_64_bit(const Registers *regs) { return regs->cs == CODE_SEGMENT_64_BIT; }
long registers_call_number(const Registers *regs) { return (long)regs->orig_rax; }

Args registers_call_args(const Registers *regs) {
    return (Args){{regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9}};
}

long registers_read_result(pid_t tid) {
    long result = -ESRCH;
    syscall(SYS_ptrace, PTRACE_PEEKUSER, tid, offsetof(Registers, rax), &result);
    return result;
}

void registers_end_call(Registers *regs, long number, Args args, long result) {
    regs->orig_rax = number;
    regs->rax = result;
    regs->rdi = args.at[0], regs->rsi = args.at[1], regs->rdx = args.at[2];
    regs->r10 = args.at[3], regs->r8 = args.at[4], regs->r9 = args.at[5];
}

void registers_change_call(Registers *regs, long number, Args args) { registers_end_call(regs, number, args, -ENOSYS); }

void registers_repeat_call(Registers *regs, long number, Args args) {
    registers_end_call(regs, -1, args, number);
    regs->rip -= SYSCALL_INSTRUCTION_SIZE;
}

/* The exec is still to put its result in rax, so the code is `mov $number, %eax; syscall; int3`. */
uint64_t registers_first_call(Registers *regs, long number, Args args) {
    registers_end_call(regs, -1, args, 0);
    return 0xcc050f00000000b8 | (uint64_t)number << 8;
}
