/* The seccomp filter, which stops a thread at the calls that calls.c lists. */
#include "dispatch/dispatch.h"

#include <elf.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

enum { SET_MODE_FILTER = 1, SPEC_ALLOW = 4 }; /* newer than some headers */

static ARRAY(struct sock_filter) program;

static void emit(int code, uint32_t value, int if_true, int if_false) {
    APPEND(program, (struct sock_filter){code, if_true, if_false, value});
}

static void load(size_t offset) { emit(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0); }
static void finish(uint32_t action) { emit(BPF_RET | BPF_K, action, 0, 0); }

static void emit_entry(uint32_t number, const Condition *condition) {
    size_t start = program.count;
    emit(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 0);
    if (condition->test != ALWAYS) {
        load(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * condition->arg);
        if (condition->test == IF_ONE_OF || condition->test == IF_ANY_BIT_OR_ONE_OF)
            for (int i = 0; i < 3; i++)
                emit(BPF_JMP | (i || condition->test == IF_ONE_OF ? BPF_JEQ : BPF_JSET) | BPF_K, condition->values[i],
                     3 - i, 0);
        else emit(BPF_JMP | (condition->test == UNLESS_EQUAL ? BPF_JEQ : BPF_JSET) | BPF_K, condition->values[0], 0, 1);
        finish(SECCOMP_RET_ALLOW);
    }
    finish(SECCOMP_RET_TRACE);
    program.items[start].jf = program.count - start - 1;
}

void filter_build(void) {
    load(offsetof(struct seccomp_data, arch));
    emit(BPF_JMP | BPF_JEQ | BPF_K, ARCH_AUDIT, 1, 0);
    finish(SECCOMP_RET_TRAP); /* the 32-bit interface, whose numbers mean other things: see turn.c */
    load(offsetof(struct seccomp_data, nr));
    for (uint32_t number = 0; number <= NR_LAST_KNOWN; number++)
        if (calls_condition(number)) emit_entry(number, calls_condition(number));
    emit(BPF_JMP | BPF_JGT | BPF_K, NR_LAST_KNOWN, 0, 1);
    finish(SECCOMP_RET_ERRNO | ENOSYS);
    finish(SECCOMP_RET_ALLOW);
}

/* Runs in a tree's first process. All its descendants inherit the filter. */
void filter_install(void) {
    struct sock_fprog filter = {program.count, program.items};
    /* Speed: without SPEC_ALLOW, some kernels turn on costly defences that are meant for sandboxes. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, SET_MODE_FILTER, SPEC_ALLOW, &filter))
        _exit(errno);
}
