/* Small programs that print what system calls do. test_calls.py runs each natively and under the
 * supervisor, and compares the output. Time goes in units: short ones natively, and hours when supervised. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long unit_ms;
static struct timespec started;

static inline struct timespec units(long n) { return (struct timespec){n * unit_ms / 1000, n * unit_ms % 1000 * 1000000}; }
static inline struct timeval units_us(long n) { return (struct timeval){units(n).tv_sec, units(n).tv_nsec / 1000}; }
static inline long in_units(long seconds, long ns) { return (seconds * 1000 + ns / 1000000 + unit_ms / 2) / unit_ms; }

static inline struct timespec from_now(clockid_t clock, long n) {
    struct timespec time, delay = units(n);
    clock_gettime(clock, &time);
    time.tv_nsec += delay.tv_nsec;
    return (struct timespec){time.tv_sec + delay.tv_sec + time.tv_nsec / 1000000000, time.tv_nsec % 1000000000};
}

static inline void nap(long n) {
    struct timespec time = units(n);
    while (nanosleep(&time, &time)) {}
}

/* Prints the time, an expression, and its value or errno. */
#define SHOW(expression) show(#expression, (long)(expression))
static inline long show(const char *text, long value) {
    int error = errno;
    struct timespec now = from_now(CLOCK_MONOTONIC, 0);
    dprintf(1, "%ld: %s = %ld %s\n", in_units(now.tv_sec - started.tv_sec, now.tv_nsec - started.tv_nsec), text, value,
            value == -1 ? strerror(error) : "");
    return value;
}

/* Runs statements in a child process, or in a thread (a nested function that uses only statics). */
#define CHILD(...) ({ pid_t pid_ = fork(); if (!pid_) { __VA_ARGS__; _exit(0); } pid_; })
#define THREAD(...) ({ void *body_(void *unused) { __VA_ARGS__; return unused; } \
                       pthread_t thread_; pthread_create(&thread_, NULL, body_, NULL); thread_; })

static inline int status_of(pid_t pid, int options) {
    int status = -2;
    return waitpid(pid, &status, options) < 0 ? -1 : status;
}

static inline void note(int number) { SHOW(number); }

static inline void catch(int number, int flags) {
    sigaction(number, &(struct sigaction){.sa_handler = note, .sa_flags = flags}, NULL);
}

static inline void signal_after(long n, int number) {
    pid_t parent = getpid();
    CHILD(nap(n); kill(parent, number); nap(20));
}

static inline sigset_t *only(int number) {
    static sigset_t set;
    sigemptyset(&set);
    if (number) sigaddset(&set, number);
    return &set;
}

#define CASE(name)                                                                   \
    static void case_##name(void);                                                   \
    __attribute__((constructor)) static void offer_##name(int argc, char **argv) {   \
        if (argc == 3 && !strcmp(argv[1], #name)) chosen = case_##name;              \
    }                                                                                \
    static void case_##name(void)
static void (*chosen)(void);

int main(int argc, char **argv) {
    if (!chosen) return argc;
    unit_ms = atol(argv[2]);
    clock_gettime(CLOCK_MONOTONIC, &started);
    chosen();
    return 0;
}
