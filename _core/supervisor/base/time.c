/* The virtual time, and arithmetic on times. */
#include "base/base.h"

#include <sys/time.h>

Time virtual_now;

struct timespec to_timespec(Time time) { return (struct timespec){time / SECOND, time % SECOND}; }

struct timeval to_timeval(Time time) { return (struct timeval){time / SECOND, time % SECOND / MICROSECOND}; }

/* Adds two times, saturating at NEVER. */
Time time_add(Time a, Time b) {
    Time sum;
    return __builtin_add_overflow(a, b, &sum) ? NEVER : sum;
}

/* Returns -1 for an invalid time. One that is too large for a Time, at 292 years, is NEVER. */
Time from_timespec(struct timespec time) {
    if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= SECOND) return -1;
    return time.tv_sec >= NEVER / SECOND ? NEVER : time.tv_sec * SECOND + time.tv_nsec;
}

/* Asks the kernel directly, since the vDSO uses rdtsc, which we may have turned off: see processes/cpu.c. */
Time real_clock(clockid_t clock) {
    struct timespec time = {0};
    syscall(SYS_clock_gettime, clock, &time);
    return from_timespec(time);
}
