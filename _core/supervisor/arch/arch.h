/* Everything that depends on the processor. Each architecture has a folder that implements this header. */
/* clang-format off */
#pragma once

#include "base/base.h"
#include "arch/numbers.h"

#include <sys/ptrace.h>
#include <sys/user.h>

/* The arguments of a system call. */
typedef struct { uint64_t at[6]; } Args;

/* registers.c. Only arch/ looks inside `Registers`. The thread must be in a ptrace stop. */
typedef struct user_regs_struct Registers;
bool registers_read(pid_t tid, Registers *regs);
bool registers_write(pid_t tid, const Registers *regs);
Address registers_pc(const Registers *regs);
Address registers_sp(const Registers *regs);
bool registers_are_64_bit(const Registers *regs);

/* At a stop before a call or inside one: which call it is. */
long registers_call_number(const Registers *regs);
Args registers_call_args(const Registers *regs);
/* At a stop after a call: its result, or -ESRCH if the thread has died. */
long registers_read_result(pid_t tid);

/* Each of these edits the registers from the start of a call. */
void registers_change_call(Registers *regs, long number, Args args);              /* to make this call instead */
void registers_end_call(Registers *regs, long number, Args args, long result);    /* -1 skips the call */
void registers_repeat_call(Registers *regs, long number, Args args);              /* once past it, to make it again */
/* At an exec stop: returns eight bytes of code which, at the program counter, make this call and trap. */
uint64_t registers_first_call(Registers *regs, long number, Args args);
