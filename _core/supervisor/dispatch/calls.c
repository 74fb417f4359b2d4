/* Which system calls stop a thread, and who handles each. The seccomp filter is made from this table.
 * A call that is not listed runs for real, unseen. */
#include "dispatch/dispatch.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { PASSES_DATA_IN = _IOW(0, 0, char) & ~_IOR(0, 0, char) }; /* set in an ioctl's number if it passes data in */
/* A bit that is set in the numbers of the ioctls for network interfaces. */
enum { MAY_BE_FOR_INTERFACES = 0x8000 };

typedef struct {
    Handler *handler;
    const char *name;
    bool only_when_watching; /* the call stops only if files are watched (fs/watch.c) or tapes are recorded */
    Condition condition;
} Entry;

/* Fails the call with ENOSYS. Programs then fall back, as they do on an older kernel. */
static HandlerResult on_absent(Thread *t) { return call_return(t, -ENOSYS); }

static HandlerResult on_any_ioctl(Thread *t) {
    uint64_t request = t->call.args[1];
    if (request & PASSES_DATA_IN) return on_ioctl(t);
    if (request & MAY_BE_FOR_INTERFACES) return (uint32_t)request >> 8 == SIOCGIFCONF >> 8 ? on_interface(t) : GO;
    return on_socket_count(t);
}

static Handler on_unsupported, on_mount;

/* A call that is left to the kernel, and stops only so that call.c or tracee.c learns of it. */
static HandlerResult on_noticed(Thread *t) {
    (void)t;
    return GO;
}

#define CALL(call, function, ...) [SYS_##call] = {.handler = function, .name = #call, __VA_ARGS__}
#define NEW_CALL(call, function, ...) [NR_##call] = {.handler = function, .name = #call, __VA_ARGS__}
#define WHEN_WATCHING .only_when_watching = true
#define ONLY(...) .condition = {__VA_ARGS__}
/* The call stops unless code that we put into the program has made it, with the mark in its last argument. */
#define UNLESS_OURS ONLY(UNLESS_EQUAL, 5, {CALL_MARK})

/* Newer than some headers. */
enum { OFD_SETLKW = 38, CLONE_FILE = 0x40049409, CLONE_FILE_RANGE = 0x4020940d };

/* clang-format off */
static const Entry table[] = {
    /* Time */
    CALL(clock_gettime, on_clock_gettime), CALL(gettimeofday, on_gettimeofday), CALL(time, on_time),
    CALL(times, on_times), CALL(nanosleep, on_sleep), CALL(clock_nanosleep, on_sleep),
    CALL(sched_yield, on_sched_yield), CALL(restart_syscall, on_noticed),
    CALL(alarm, on_alarm), CALL(setitimer, on_itimer), CALL(getitimer, on_itimer),
    CALL(timer_create, on_timer_create), CALL(timer_settime, on_timer_call), CALL(timer_gettime, on_timer_call),
    CALL(timer_getoverrun, on_timer_call), CALL(timer_delete, on_timer_call),
    CALL(timerfd_create, on_timerfd_create), CALL(timerfd_settime, on_timerfd_call),
    CALL(timerfd_gettime, on_timerfd_call),
    CALL(settimeofday, on_unsupported), CALL(clock_settime, on_unsupported),

    /* Processes and threads */
    CALL(clone, on_clone), NEW_CALL(clone3, on_clone), CALL(fork, on_clone), CALL(vfork, on_clone),
    CALL(execve, on_exec), CALL(execveat, on_exec), CALL(exit, on_exit_thread), CALL(exit_group, on_noticed),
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
    CALL(read, on_read, UNLESS_OURS), CALL(readv, on_read), CALL(preadv2, on_read), CALL(recvfrom, on_read),
    CALL(recvmsg, on_read), CALL(recvmmsg, on_read),
    CALL(pread64, on_read, WHEN_WATCHING), CALL(preadv, on_read, WHEN_WATCHING),
    CALL(write, on_write), CALL(writev, on_write), CALL(pwrite64, on_write), CALL(pwritev, on_write),
    CALL(pwritev2, on_write), CALL(sendto, on_write), CALL(sendmsg, on_write, UNLESS_OURS),
    CALL(sendmmsg, on_write),
    CALL(sendfile, on_copy), CALL(splice, on_copy), CALL(tee, on_copy), CALL(vmsplice, on_copy),
    CALL(copy_file_range, on_copy),
    CALL(poll, on_poll, UNLESS_OURS), CALL(ppoll, on_poll), CALL(select, on_select), CALL(pselect6, on_select),
    CALL(epoll_wait, on_epoll_wait, UNLESS_OURS), CALL(epoll_pwait, on_epoll_wait),
    NEW_CALL(epoll_pwait2, on_epoll_wait),
    CALL(io_setup, on_absent), NEW_CALL(io_uring_setup, on_absent),

    /* Locks and queues */
    CALL(flock, on_flock),
    CALL(fcntl, on_lock, ONLY(IF_ONE_OF, 1, {F_SETLKW, OFD_SETLKW, OFD_SETLKW})),
    CALL(semop, on_ipc_wait), CALL(semtimedop, on_ipc_wait), CALL(msgsnd, on_ipc_wait), CALL(msgrcv, on_ipc_wait),
    CALL(mq_timedsend, on_ipc_wait), CALL(mq_timedreceive, on_ipc_wait), CALL(mq_notify, on_unsupported),

    /* Sockets */
    CALL(socket, on_socket, UNLESS_OURS), CALL(bind, on_bind), CALL(listen, on_listen), CALL(connect, on_connect),
    CALL(accept, on_accept), CALL(accept4, on_accept), CALL(getsockname, on_socket_name),
    CALL(getpeername, on_socket_name), CALL(setsockopt, on_setsockopt),
    CALL(getsockopt, on_getsockopt), CALL(shutdown, on_shutdown),

    /* Paths */
    CALL(newfstatat, on_path, UNLESS_OURS), CALL(statx, on_path), CALL(fstat, on_path, UNLESS_OURS),
    CALL(getcwd, on_getcwd),
    CALL(stat, on_path), CALL(lstat, on_path), CALL(access, on_path), CALL(faccessat, on_path),
    NEW_CALL(faccessat2, on_path), CALL(open, on_path), CALL(creat, on_path),
    CALL(openat, on_path, ONLY(UNLESS_EQUAL, 0, {SHORTCUT_FOLDER})),
    NEW_CALL(openat2, on_absent), CALL(truncate, on_path),
    CALL(mkdir, on_path), CALL(mkdirat, on_path), CALL(mknod, on_path), CALL(mknodat, on_path),
    CALL(symlink, on_path), CALL(symlinkat, on_path), CALL(link, on_path), CALL(linkat, on_path),
    CALL(rename, on_path), CALL(renameat, on_path), CALL(renameat2, on_path),
    CALL(unlink, on_path), CALL(unlinkat, on_path), CALL(rmdir, on_path),
    CALL(utime, on_path), CALL(utimes, on_path), CALL(futimesat, on_path), CALL(utimensat, on_path),
    CALL(chdir, on_path), CALL(fchdir, on_path),
    CALL(chmod, on_path), CALL(fchmodat, on_path), NEW_CALL(fchmodat2, on_path),
    CALL(chown, on_path), CALL(lchown, on_path), CALL(fchownat, on_path),
    CALL(fchmod, on_path), CALL(fchown, on_path), CALL(readlink, on_path), CALL(readlinkat, on_path),
    CALL(getxattr, on_path), CALL(lgetxattr, on_path), CALL(listxattr, on_path), CALL(llistxattr, on_path),
    CALL(setxattr, on_path), CALL(lsetxattr, on_path), CALL(fsetxattr, on_path), CALL(removexattr, on_path),
    CALL(lremovexattr, on_path), CALL(fremovexattr, on_path), CALL(statfs, on_path),
    CALL(inotify_add_watch, on_path),

    /* The other ways to change or see a file */
    CALL(ftruncate, on_resize), CALL(fallocate, on_resize), CALL(fsync, on_sync), CALL(fdatasync, on_sync),
    CALL(getdents, on_list_folder), CALL(getdents64, on_list_folder),
    CALL(mmap, on_mmap, ONLY(UNLESS_ANY_BIT, 3, {MAP_ANONYMOUS | MAP_PRIVATE})),
    CALL(ioctl, on_any_ioctl, ONLY(IF_ANY_BIT_OR_ONE_OF, 1, {PASSES_DATA_IN | MAY_BE_FOR_INTERFACES, FIONREAD, TIOCOUTQ})),
    CALL(sync, on_sync_all), CALL(syncfs, on_sync_all),
    CALL(setrlimit, on_core_limit, ONLY(IF_ONE_OF, 0, {RLIMIT_CORE, RLIMIT_CORE, RLIMIT_CORE})),
    CALL(prlimit64, on_core_limit, ONLY(IF_ONE_OF, 1, {RLIMIT_CORE, RLIMIT_CORE, RLIMIT_CORE})),
    CALL(setuid, on_set_user), CALL(setreuid, on_set_user), CALL(setresuid, on_set_user), CALL(setfsuid, on_set_user),
    CALL(setgid, on_set_user), CALL(setregid, on_set_user), CALL(setresgid, on_set_user), CALL(setfsgid, on_set_user),
    CALL(setgroups, on_set_user),

    /* These would take files out of the layer's reach */
    CALL(mount, on_mount), CALL(umount2, on_mount), CALL(chroot, on_mount), CALL(pivot_root, on_mount),
    CALL(setns, on_mount), CALL(swapon, on_mount), CALL(swapoff, on_mount), CALL(acct, on_mount),
    CALL(name_to_handle_at, on_absent), CALL(open_by_handle_at, on_absent), CALL(fanotify_init, on_absent),
    CALL(quotactl, on_absent), NEW_CALL(open_tree, on_absent), NEW_CALL(move_mount, on_absent),
    NEW_CALL(fsopen, on_absent), NEW_CALL(fspick, on_absent), NEW_CALL(mount_setattr, on_absent),
    NEW_CALL(quotactl_fd, on_absent),

    NEW_CALL(stub_asks, on_stub_asks, ONLY(IF_ONE_OF, 5, {CALL_MARK, CALL_MARK, CALL_MARK})),
};
/* clang-format on */

const char *calls_name(long number) {
    return (size_t)number < COUNT(table) && table[number].name ? table[number].name : "unknown";
}

static HandlerResult on_unsupported(Thread *t) {
    event_refused(t, REFUSED_CALL, calls_name(t->call.number));
    return call_return(t, -EPERM);
}

static HandlerResult on_mount(Thread *t) {
    t->call.disk_only = true;
    if (layer_is_off()) return GO;
    event_refused(t, REFUSED_WRITE, calls_name(t->call.number));
    return call_return(t, -EPERM);
}

static HandlerResult run(Thread *t, Handler *handler) {
    spoilers_check(t, handler);
    return t->process->startup ? startup_dispatch(t, handler) : handler(t);
}

/* For a thread that has stopped at a call: accounts for the next stat that fs/cache.c had answered before that, and
 * leaves it in `t->call`. Returns false if there is none. */
bool calls_take_hit(Thread *t) {
    if (!cache_has_hit()) return false;
    t->call = (Call){.number = SYS_newfstatat, .disk_only = true};
    run(t, on_cache_hit);
    return true;
}

HandlerResult calls_dispatch(Thread *t) {
    unsigned long number = t->call.number;
    shortcut_forget_file();
    if (!startup_is_skipped(t->process)) reopen_copied_files(t);
    /* A call with no handler stops only if the program has a seccomp filter of its own that asks for a tracer. */
    Handler *handler = number < COUNT(table) && table[number].handler ? table[number].handler : on_absent;
    /* Speed: the commonest calls have nothing to do with sockets, and a thread closes none while it waits. */
    if (handler != on_path && handler != on_list_folder && !t->call.waited) sockets_notice_closes();
    return run(t, handler);
}

/* When the filter must stop this call, or NULL for never. */
const Condition *calls_condition(size_t number) {
    bool sees_all = watching() || tapes_are_on();
    /* When files are watched (fs/watch.c) or taped, private mappings stop too. Those of the dynamic loader, which
     * passes MAP_DENYWRITE, do not. */
    static const Condition watched_mmap = {UNLESS_ANY_BIT, 3, {MAP_ANONYMOUS | MAP_DENYWRITE}};
    if (number == SYS_mmap && sees_all) return &watched_mmap;
    bool stops = number < COUNT(table) && table[number].handler && (sees_all || !table[number].only_when_watching);
    return stops ? &table[number].condition : NULL;
}
