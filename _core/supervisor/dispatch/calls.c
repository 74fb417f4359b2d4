/* Which system calls stop a thread, and who handles each. The seccomp filter is made from this table.
 * A call that is not listed runs for real, unseen. */
#include "dispatch/dispatch.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* Speed: the filter lets the harmless uses of a busy call pass. It looks at one argument's low word. */
typedef struct {
    enum { ALWAYS, IF_ONE_OF, UNLESS_ANY_BIT, UNLESS_EQUAL } test;
    int arg;
    uint32_t values[3];
} Condition;

typedef struct {
    Handler *handler;
    const char *name;
    bool only_when_watching;
    Condition condition;
} Entry;

/* Programs have another way, which they take on an older kernel. */
static HandlerResult on_absent(Thread *t) { return call_return(t, -ENOSYS); }

static Handler on_unsupported;

/* One that we did not ask for belongs to the kernel. */
static HandlerResult on_restart(Thread *t) {
    (void)t;
    return GO;
}

#define CALL(call, function, ...) [SYS_##call] = {.handler = function, .name = #call, __VA_ARGS__}
#define NEW_CALL(call, function) [NR_##call] = {.handler = function, .name = #call}
#define WHEN_WATCHING .only_when_watching = true
#define ONLY(...) .condition = {__VA_ARGS__}

/* clang-format off */
static const Entry table[] = {
    /* Time */
    CALL(clock_gettime, on_clock_gettime), CALL(gettimeofday, on_gettimeofday), CALL(time, on_time),
    CALL(times, on_times), CALL(nanosleep, on_sleep), CALL(clock_nanosleep, on_sleep),
    CALL(sched_yield, on_sched_yield), CALL(restart_syscall, on_restart),
    CALL(alarm, on_alarm), CALL(setitimer, on_itimer), CALL(getitimer, on_itimer),
    CALL(timer_create, on_timer_create), CALL(timer_settime, on_timer_call), CALL(timer_gettime, on_timer_call),
    CALL(timer_getoverrun, on_timer_call), CALL(timer_delete, on_timer_call),
    CALL(timerfd_create, on_timerfd_create), CALL(timerfd_settime, on_timerfd_call),
    CALL(timerfd_gettime, on_timerfd_call),
    CALL(settimeofday, on_unsupported), CALL(clock_settime, on_unsupported),

    /* Processes and threads. Births are reported by ptrace. */
    CALL(execve, on_exec), CALL(execveat, on_exec), CALL(exit, on_exit_thread),
    CALL(wait4, on_wait), CALL(waitid, on_wait),
    CALL(futex, on_futex), NEW_CALL(futex_waitv, on_absent), CALL(ptrace, on_unsupported),
    CALL(sched_getaffinity, on_get_affinity), CALL(sched_setaffinity, on_set_affinity),
    CALL(prctl, on_prctl, ONLY(IF_ONE_OF, 0, {PR_SET_DUMPABLE, PR_SET_TSC, PRCTL_GET_AUXV})),
    CALL(getrandom, on_getrandom), CALL(uname, on_uname),

    /* Signals */
    CALL(kill, on_kill), CALL(rt_sigqueueinfo, on_kill), CALL(tkill, on_kill_thread),
    CALL(tgkill, on_kill_thread), CALL(rt_tgsigqueueinfo, on_kill_thread),
    NEW_CALL(pidfd_send_signal, on_kill_pidfd), CALL(pause, on_pause), CALL(rt_sigsuspend, on_pause),
    CALL(rt_sigtimedwait, on_sigtimedwait), CALL(signalfd, on_signalfd), CALL(signalfd4, on_signalfd),

    /* Descriptors */
    CALL(read, on_read), CALL(readv, on_read), CALL(preadv2, on_read), CALL(recvfrom, on_read),
    CALL(recvmsg, on_read), CALL(recvmmsg, on_read),
    CALL(pread64, on_read, WHEN_WATCHING), CALL(preadv, on_read, WHEN_WATCHING),
    CALL(write, on_write), CALL(writev, on_write), CALL(pwrite64, on_write), CALL(pwritev, on_write),
    CALL(pwritev2, on_write), CALL(sendto, on_write), CALL(sendmsg, on_write), CALL(sendmmsg, on_write),
    CALL(sendfile, on_copy), CALL(splice, on_copy), CALL(tee, on_copy), CALL(vmsplice, on_copy),
    CALL(copy_file_range, on_copy),
    CALL(poll, on_poll), CALL(ppoll, on_poll), CALL(select, on_select), CALL(pselect6, on_select),
    CALL(epoll_wait, on_epoll_wait), CALL(epoll_pwait, on_epoll_wait), NEW_CALL(epoll_pwait2, on_epoll_wait),
    CALL(io_setup, on_absent), NEW_CALL(io_uring_setup, on_absent),

    /* Locks and queues */
    CALL(flock, on_lock),
    CALL(fcntl, on_lock, ONLY(IF_ONE_OF, 1, {F_SETLKW, F_OFD_SETLKW, F_OFD_SETLKW})),
    CALL(semop, on_ipc_wait), CALL(semtimedop, on_ipc_wait), CALL(msgsnd, on_ipc_wait), CALL(msgrcv, on_ipc_wait),
    CALL(mq_timedsend, on_ipc_wait), CALL(mq_timedreceive, on_ipc_wait), CALL(mq_notify, on_unsupported),

    /* Sockets */
    CALL(socket, on_socket), CALL(bind, on_bind), CALL(listen, on_listen), CALL(connect, on_connect),
    CALL(accept, on_accept), CALL(accept4, on_accept), CALL(getsockname, on_socket_name),
    CALL(getpeername, on_socket_name), CALL(setsockopt, on_setsockopt),

    /* Paths. With AT_EMPTY_PATH, these two are the C library's fstat. */
    CALL(newfstatat, on_path, ONLY(UNLESS_ANY_BIT, 3, {AT_EMPTY_PATH})),
    CALL(statx, on_path, ONLY(UNLESS_ANY_BIT, 2, {AT_EMPTY_PATH})),
    CALL(stat, on_path), CALL(lstat, on_path), CALL(access, on_path), CALL(faccessat, on_path),
    NEW_CALL(faccessat2, on_path), CALL(open, on_path), CALL(creat, on_path),
    CALL(openat, on_path, ONLY(UNLESS_EQUAL, 0, {SHORTCUT_FOLDER})),
    NEW_CALL(openat2, on_absent), CALL(truncate, on_path),
    CALL(mkdir, on_path), CALL(mkdirat, on_path), CALL(mknod, on_path), CALL(mknodat, on_path),
    CALL(symlink, on_path), CALL(symlinkat, on_path), CALL(link, on_path), CALL(linkat, on_path),
    CALL(rename, on_path), CALL(renameat, on_path), CALL(renameat2, on_path),
    CALL(unlink, on_path), CALL(unlinkat, on_path), CALL(rmdir, on_path),
    CALL(utime, on_path), CALL(utimes, on_path), CALL(futimesat, on_path), CALL(utimensat, on_path),
    CALL(chdir, on_path), CALL(chmod, on_path), CALL(fchmodat, on_path), NEW_CALL(fchmodat2, on_path),
    CALL(chown, on_path), CALL(lchown, on_path), CALL(fchownat, on_path),
    CALL(readlink, on_path, WHEN_WATCHING), CALL(readlinkat, on_path, WHEN_WATCHING),
    CALL(getxattr, on_path, WHEN_WATCHING), CALL(lgetxattr, on_path, WHEN_WATCHING),
    CALL(listxattr, on_path, WHEN_WATCHING), CALL(llistxattr, on_path, WHEN_WATCHING),
    CALL(statfs, on_path, WHEN_WATCHING),

    /* The other ways to change or see a file */
    CALL(ftruncate, on_resize), CALL(fallocate, on_resize),
    CALL(getdents, on_list_folder, WHEN_WATCHING), CALL(getdents64, on_list_folder, WHEN_WATCHING),
    CALL(mmap, on_mmap, WHEN_WATCHING, ONLY(UNLESS_ANY_BIT, 3, {MAP_ANONYMOUS | MAP_DENYWRITE})),
    CALL(ioctl, on_clone_file, ONLY(IF_ONE_OF, 1, {FICLONE, FICLONERANGE, FICLONERANGE})),

    NEW_CALL(stub_asks, on_stub_asks),
};
/* clang-format on */

const char *calls_name(long number) {
    return (size_t)number < COUNT(table) && table[number].name ? table[number].name : "unknown";
}

static HandlerResult on_unsupported(Thread *t) {
    event_refused(t, REFUSED_CALL, calls_name(t->call.number));
    return call_return(t, -EPERM);
}

HandlerResult calls_dispatch(Thread *t) {
    unsigned long number = t->call.number;
    /* No handler: the program has a seccomp filter of its own, which asks for a tracer. */
    return number < COUNT(table) && table[number].handler ? table[number].handler(t) : on_absent(t);
}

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
        if (condition->test == IF_ONE_OF)
            for (int i = 0; i < 3; i++) emit(BPF_JMP | BPF_JEQ | BPF_K, condition->values[i], 3 - i, 0);
        else emit(BPF_JMP | (condition->test == UNLESS_EQUAL ? BPF_JEQ : BPF_JSET) | BPF_K, condition->values[0], 0, 1);
        finish(SECCOMP_RET_ALLOW);
    }
    finish(SECCOMP_RET_TRACE);
    program.items[start].jf = program.count - start - 1;
}

/* Which calls are in it depends on whether files are watched. */
void calls_build_filter(void) {
    load(offsetof(struct seccomp_data, arch));
    emit(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0);
    finish(SECCOMP_RET_TRAP); /* the 32-bit interface, whose numbers mean other things: see turn.c */
    load(offsetof(struct seccomp_data, nr));
    for (uint32_t number = 0; number < COUNT(table); number++)
        if (table[number].handler && (watching() || !table[number].only_when_watching))
            emit_entry(number, &table[number].condition);
    emit(BPF_JMP | BPF_JGT | BPF_K, NR_LAST_KNOWN, 0, 1);
    finish(SECCOMP_RET_ERRNO | ENOSYS);
    finish(SECCOMP_RET_ALLOW);
}

/* Runs in a tree's first process. All its descendants inherit the filter. */
void calls_install_filter(void) {
    struct sock_fprog filter = {program.count, program.items};
    /* Speed: without SPEC_ALLOW, some kernels turn on costly defences that are meant for sandboxes. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter))
        _exit(errno);
}
