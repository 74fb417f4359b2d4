/* The constants and the call instruction of 64-bit Arm. */
#pragma once

#define ARCH_AUDIT AUDIT_ARCH_AARCH64
#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_ENTRY_POINT
#define ARCH_SEES_NEW_CODE 0 /* the instruction cache must be told of writes to memory */
/* No single ptrace register set has all that `Registers` lacks, so no image of a process is saved. */
#define ARCH_VECTOR_REGISTERS 0
#define BREAKPOINT 0xd4200000 /* brk #0 */
#define BREAKPOINT_MASK 0xffffffff
#define PAST_BREAKPOINT 0

/* Calls that the headers of glibc 2.17 may lack. */
#ifndef SYS_renameat2
#define SYS_renameat2 276
#endif
#ifndef SYS_seccomp
#define SYS_seccomp 277
#endif
#ifndef SYS_getrandom
#define SYS_getrandom 278
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create 279
#endif
#ifndef SYS_execveat
#define SYS_execveat 281
#endif
#ifndef SYS_copy_file_range
#define SYS_copy_file_range 285
#endif
#ifndef SYS_preadv2
#define SYS_preadv2 286
#endif
#ifndef SYS_pwritev2
#define SYS_pwritev2 287
#endif
#ifndef SYS_statx
#define SYS_statx 291
#endif
#ifndef SYS_rseq
#define SYS_rseq 293
#endif

/* Arm has only the newer forms of these calls. They get numbers above NR_LAST_KNOWN, which never reach a
 * handler, so that the handlers can name them all the same. */
enum {
    SYS_access = 600,
    SYS_alarm,
    SYS_arch_prctl,
    SYS_chmod,
    SYS_chown,
    SYS_creat,
    SYS_epoll_wait,
    SYS_fork,
    SYS_futimesat,
    SYS_getdents,
    SYS_lchown,
    SYS_link,
    SYS_lstat,
    SYS_mkdir,
    SYS_mknod,
    SYS_open,
    SYS_pause,
    SYS_poll,
    SYS_readlink,
    SYS_rename,
    SYS_rmdir,
    SYS_select,
    SYS_signalfd,
    SYS_stat,
    SYS_symlink,
    SYS_time,
    SYS_unlink,
    SYS_utime,
    SYS_utimes,
    SYS_vfork,
};

/* Makes a call without the C library. `mark` (see CALL_MARK) is its sixth argument, and the fourth and fifth are 0. */
static inline long marked_call(long number, long a, long b, long c, long mark) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = 0, x4 __asm__("x4") = 0, x5 __asm__("x5") = mark;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}
