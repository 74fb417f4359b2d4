/* Builds and installs the seccomp filter, which stops a thread at the system calls that calls.c lists. */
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

/* While a baseline records start-ups (see startups.c), calls that normally pass the filter stop too, with the action
 * NOTICE, so that the recorder sees the first one that has a side effect.
 *
 * The calls in `never_noticed` are exempt, because startups.c accounts for their effects anyway: it saves the process's
 * memory, and checks its descriptors and limits. The last line lists the calls made by the code that we inject into a
 * process (gates, and the sender of descriptors). When the program itself makes those, the conditions in calls.c apply
 * as usual. */
enum { NOTICE = SECCOMP_RET_TRACE | 1 };
/* clang-format off */
static const long never_noticed[] = {
    SYS_close, SYS_lseek, SYS_fcntl, SYS_ioctl, SYS_dup, SYS_fadvise64, SYS_prlimit64, SYS_getrlimit,
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mbind, SYS_rt_sigprocmask, SYS_sysinfo,
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_clock_getres,
    SYS_openat, SYS_newfstatat, SYS_fstat, SYS_read, SYS_socket, SYS_sendmsg, NR_stub_asks,
};
/* clang-format on */

/* The filter's action for a call that no handler needs to see. The number -1 stands for any unlisted call. */
static uint32_t unless_stopped(long number) {
    for (size_t i = 0; i < COUNT(never_noticed); i++)
        if (never_noticed[i] == number) return SECCOMP_RET_ALLOW;
    return startups_are_recorded() ? NOTICE : SECCOMP_RET_ALLOW;
}

/* At a seccomp stop: whether the action was NOTICE, so that the call needs no handler. */
bool filter_only_notices(Thread *t) {
    unsigned long data = 0;
    if (startups_are_recorded()) trace(t, PTRACE_GETEVENTMSG, 0, (uint64_t)&data);
    return data == (NOTICE & SECCOMP_RET_DATA);
}

/* Emits the instructions that decide whether one system call stops. Every other call jumps over them. */
static void emit_entry(uint32_t number, const Condition *condition) {
    size_t start = program.count;
    emit(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 0);
    if (condition->test != ALWAYS) {
        load(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * condition->arg);
        /* Each test that matches jumps to the final SECCOMP_RET_TRACE, over the remaining tests and the action that
         * lets the call pass. There are three `values`, and IF_ANY_BIT_OR_ONE_OF uses the first as a bit mask. */
        if (condition->test == IF_ONE_OF || condition->test == IF_ANY_BIT_OR_ONE_OF)
            for (int i = 0; i < 3; i++)
                emit(BPF_JMP | (i || condition->test == IF_ONE_OF ? BPF_JEQ : BPF_JSET) | BPF_K, condition->values[i],
                     3 - i, 0);
        else emit(BPF_JMP | (condition->test == UNLESS_EQUAL ? BPF_JEQ : BPF_JSET) | BPF_K, condition->values[0], 0, 1);
        finish(unless_stopped(number));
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
    /* A call that is newer than any we know fails, as it would on an older kernel. */
    emit(BPF_JMP | BPF_JGT | BPF_K, NR_LAST_KNOWN, 0, 1);
    finish(SECCOMP_RET_ERRNO | ENOSYS);
    for (size_t i = 0; startups_are_recorded() && i < COUNT(never_noticed); i++) {
        emit(BPF_JMP | BPF_JEQ | BPF_K, never_noticed[i], 0, 1);
        finish(SECCOMP_RET_ALLOW);
    }
    finish(unless_stopped(-1));
}

/* Runs in a tree's first process. All its descendants inherit the filter. */
void filter_install(void) {
    struct sock_fprog filter = {program.count, program.items};
    /* Speed: without SPEC_ALLOW, some kernels turn on a costly Spectre mitigation for any process with a filter. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, SET_MODE_FILTER, SPEC_ALLOW, &filter))
        _exit(errno);
}
