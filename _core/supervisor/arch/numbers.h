/* Numbers of system calls that old C libraries do not name, and of our own. */
#pragma once

#include <sys/syscall.h>

enum {
    NR_pidfd_send_signal = 424,
    NR_io_uring_setup = 425,
    NR_pidfd_open = 434,
    NR_clone3 = 435,
    NR_close_range = 436,
    NR_openat2 = 437,
    NR_pidfd_getfd = 438,
    NR_faccessat2 = 439,
    NR_epoll_pwait2 = 441,
    NR_futex_waitv = 449,
    NR_fchmodat2 = 452,
    /* The last call that this code has been checked against. Later ones fail with ENOSYS, as on an
     * older kernel, since one of them might wait or tell the time. */
    NR_LAST_KNOWN = 453,
    /* No kernel has this one. The stand-in for intercepted commands asks for its orders with it. */
    NR_stub_asks = 1000
};

enum { PRCTL_GET_AUXV = 0x41555856 };
