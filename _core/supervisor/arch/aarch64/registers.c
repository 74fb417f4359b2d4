/* How 64-bit Arm passes a system call's number, arguments and result.
 *
 * The first argument and the result share x0. The program puts the number in x8, but the kernel acts on a copy of it,
 * which ptrace exposes as a separate register set. To restart a call, the kernel uses a saved copy of x0, which we
 * cannot change. */
#include "arch/arch.h"

#include <elf.h>

enum { SVC_SIZE = 4, SYSTEM_CALL_SET = 0x404 /* NT_ARM_SYSTEM_CALL */ };

bool registers_read(pid_t tid, Registers *regs) {
    struct iovec set = {&regs->user, sizeof regs->user};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &set)) return false;
    regs->is_32_bit = set.iov_len != sizeof regs->user;
    regs->call = (int)regs->user.regs[8];
    return true;
}

void registers_read_call(pid_t tid, Registers *regs) { registers_read(tid, regs); }

/* Registers are never partial here, so this and `registers_redirect_call` are not called. */
void registers_skip_call(pid_t tid, long result) { (void)tid, (void)result; }

bool registers_write(pid_t tid, const Registers *regs) {
    return !ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){(void *)&regs->user, sizeof regs->user}) &&
           !ptrace(PTRACE_SETREGSET, tid, SYSTEM_CALL_SET, &(struct iovec){(void *)&regs->call, sizeof regs->call});
}

Address registers_pc(const Registers *regs) { return regs->user.pc; }
void registers_set_pc(Registers *regs, Address pc) { regs->user.pc = pc; }
Address registers_sp(const Registers *regs) { return regs->user.sp; }
long registers_call_number(const Registers *regs) { return regs->call; }

Args registers_call_args(const Registers *regs) {
    Args args;
    memcpy(args.at, regs->user.regs, sizeof args.at);
    return args;
}

long registers_read_result(pid_t tid) {
    Registers regs;
    return registers_read(tid, &regs) ? (long)regs.user.regs[0] : -ESRCH;
}

void registers_change_call(Registers *regs, long number, Args args) {
    regs->call = (int)number;
    memcpy(regs->user.regs, args.at, sizeof args.at);
}

void registers_end_call(Registers *regs, long number, Args args, long result) {
    registers_change_call(regs, number, args);
    regs->user.regs[0] = result;
}

bool registers_redirect_call(pid_t tid, const Registers *regs, int arg, uint64_t value, Address restorer) {
    (void)tid, (void)regs, (void)arg, (void)value, (void)restorer;
    return false;
}

Address registers_call_address(const Registers *regs) { return regs->user.pc - SVC_SIZE; }

void registers_call_at(Registers *regs, Address at, long number, Args args) {
    registers_change_call(regs, -1, args);
    regs->user.regs[8] = number;
    regs->user.pc = at;
}

/* Returns the machine code for `svc #0; brk #0`. The first argument must be 0, since the exec will still write its own
 * result, 0, to x0. */
uint64_t registers_first_call(Registers *regs, long number, Args args) {
    assert(!args.at[0]);
    registers_call_at(regs, regs->user.pc, number, args);
    return 0xd4200000d4000001;
}

/* Does nothing on Arm, where no instruction tells the C library which processor it is running on. */
void processor_number_clear(void *data, size_t size) { (void)data, (void)size; }
