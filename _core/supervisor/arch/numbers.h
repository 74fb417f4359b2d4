/* Numbers of system calls that old C libraries do not name, and of our own. It needs no C library to link. */
#pragma once

#include <sys/syscall.h>

#if defined(__x86_64__)
#include "arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "arch/aarch64/machine.h"
#endif

/* From Linux 5.1 on, a new call has the same number on every architecture. */
enum {
    NR_pidfd_send_signal = 424,
    NR_io_uring_setup = 425,
    NR_open_tree = 428,
    NR_move_mount = 429,
    NR_fsopen = 430,
    NR_fspick = 433,
    NR_pidfd_open = 434,
    NR_clone3 = 435,
    NR_close_range = 436,
    NR_openat2 = 437,
    NR_pidfd_getfd = 438,
    NR_faccessat2 = 439,
    NR_epoll_pwait2 = 441,
    NR_mount_setattr = 442,
    NR_quotactl_fd = 443,
    NR_futex_waitv = 449,
    NR_fchmodat2 = 452,
    /* The last call that this code has been checked against. Later ones fail with ENOSYS, as on an
     * older kernel, since one of them might wait or tell the time. */
    NR_LAST_KNOWN = 453
};

/* Our own code inside a program puts this in a call's sixth argument, so that the filter can recognise the call. */
#define CALL_MARK 0x5c0a75e1

/* With CALL_MARK, this call asks the supervisor for orders. It has to be a real and harmless call: a container's
 * filter fails an unknown number before ours can stop it. */
enum { NR_stub_asks = SYS_sched_rr_get_interval };

enum { PRCTL_GET_AUXV = 0x41555856, SET_THREAD_POINTER = 0x1002 /* ARCH_SET_FS */ };
