#include "cases.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <sys/times.h>
#ifdef __x86_64__
#include <x86intrin.h>
#else /* the cycle counter stays real */
#define __rdtsc() ({ struct timespec now_ = from_now(CLOCK_MONOTONIC, 0); now_.tv_sec * 1000000000ULL + now_.tv_nsec; })
#define __rdtscp(processor) __rdtsc()
#endif

CASE(sleeps) {
    struct timespec one = units(1), end = from_now(CLOCK_REALTIME, 2);
    SHOW(syscall(SYS_nanosleep, &one, NULL));
    SHOW(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL));
    SHOW(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL));
    SHOW(clock_nanosleep(CLOCK_BOOTTIME, 0, &one, NULL));
    SHOW(nanosleep(&(struct timespec){0, 1000000000}, NULL));
    SHOW(nanosleep(&(struct timespec){-1, 0}, NULL));
    SHOW(syscall(SYS_nanosleep, 8, NULL));
}

CASE(clocks_agree) {
    struct timespec fast, slow;
    struct timeval rough;
    nap(1);
    for (clockid_t clock = 0; clock < 8; clock++) {
        if (clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID) continue;
        SHOW(clock_gettime(clock, &fast) + syscall(SYS_clock_gettime, clock, &slow));
        SHOW(slow.tv_sec - fast.tv_sec);
    }
    clock_gettime(CLOCK_REALTIME, &fast);
    gettimeofday(&rough, NULL);
    SHOW(rough.tv_sec - fast.tv_sec);
#ifdef SYS_time
    SHOW(time(NULL) - syscall(SYS_time, NULL));
#endif
    SHOW(clock_gettime(99, &fast));
    clock_t before = times(NULL);
    unsigned long long cycles = __rdtsc();
    nap(2);
    SHOW(in_units(0, (times(NULL) - before) * 10000000));
    SHOW(__rdtscp(&(unsigned){0}) > cycles);
}

/* Go's run time and musl find these functions for themselves, and insist on their version. */
CASE(the_vdso_has_versions) {
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    SHOW(dlvsym(vdso, "__vdso_clock_gettime", "LINUX_2.6") != NULL);
    SHOW(dlvsym(vdso, "__vdso_clock_gettime", "LINUX_9.9") != NULL);
    SHOW(dlvsym(vdso, "__kernel_clock_gettime", "LINUX_2.6.39") != NULL); /* as Arm names it */
    unsigned long entry[2];
    for (int fd = open("/proc/self/auxv", O_RDONLY); read(fd, entry, sizeof entry) > 0;)
        if (entry[0] == AT_SYSINFO_EHDR) SHOW(entry[1] == getauxval(AT_SYSINFO_EHDR));
}

CASE(the_auxiliary_vector_follows_an_exec) {
    unsigned long entry[2];
    for (int fd = open("/proc/self/auxv", O_RDONLY); read(fd, entry, sizeof entry) > 0;)
        if (entry[0] == AT_RANDOM) SHOW(entry[1] == getauxval(AT_RANDOM));
    if (getenv("AGAIN")) return;
    execle((char *)getauxval(AT_EXECFN), "again", "the_auxiliary_vector_follows_an_exec", "1000", NULL, (char *[]){"AGAIN=1", NULL});
}

CASE(a_signal_ends_a_sleep) {
    struct timespec time = units(5);
    catch(SIGUSR1, SA_RESTART);
    signal_after(2, SIGUSR1);
    SHOW(nanosleep(&time, &time));
    SHOW(in_units(time.tv_sec, time.tv_nsec));
}

CASE(an_ignored_signal_keeps_the_deadline) {
    struct timespec time = units(2);
    struct timeval rough = units_us(2);
    for (int n = 1; n < 8; n += 2) signal_after(n, SIGWINCH);
    SHOW(nanosleep(&time, NULL));
    SHOW(poll(NULL, 0, 2 * unit_ms));
    SHOW(select(0, NULL, NULL, NULL, &rough));
    SHOW(ppoll(NULL, 0, &time, only(0)));
}

CASE(sleeping_for_ever) {
    catch(SIGUSR1, 0);
    signal_after(1, SIGUSR1);
    SHOW(nanosleep(&(struct timespec){INT64_MAX, 0}, NULL));
}

CASE(alarms) {
    struct itimerval timer = {units_us(1), units_us(2)};
    catch(SIGALRM, 0);
    SHOW(alarm(1000000));
    SHOW(alarm(0));
    SHOW(setitimer(ITIMER_REAL, &timer, NULL));
    for (int i = 0; i < 3; i++) SHOW(pause());
    getitimer(ITIMER_REAL, &timer);
    SHOW(in_units(timer.it_value.tv_sec, timer.it_value.tv_usec * 1000));
}

CASE(an_alarm_survives_exec) {
    struct itimerval timer = {{0}, units_us(2)};
    SHOW(status_of(CHILD(setitimer(ITIMER_REAL, &timer, NULL); execlp("sleep", "sleep", "infinity", NULL)), 0));
}

static void tick(union sigval value) { SHOW(value.sival_int); }

CASE(posix_timers) {
    timer_t by_signal, by_thread;
    siginfo_t info;
    struct itimerspec left;
    sigprocmask(SIG_BLOCK, only(SIGUSR1), NULL);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGUSR1, .sigev_value = {7}}, &by_signal);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = tick, .sigev_value = {9}};
    timer_create(CLOCK_REALTIME, &event, &by_thread);
    timer_settime(by_signal, 0, &(struct itimerspec){units(4), units(2)}, NULL);
    timer_settime(by_thread, TIMER_ABSTIME, &(struct itimerspec){{0}, from_now(CLOCK_REALTIME, 1)}, NULL);
    SHOW(sigwaitinfo(only(SIGUSR1), &info));
    SHOW(info.si_code == SI_TIMER && info.si_value.sival_int == 7);
    nap(1);
    timer_gettime(by_signal, &left);
    SHOW(in_units(left.it_value.tv_sec, left.it_value.tv_nsec));
    SHOW(timer_delete(by_signal));
    SHOW(timer_gettime(by_signal, &left));
}

CASE(timerfd) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0), epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    struct itimerspec left;
    uint64_t count;
    timerfd_settime(timer, 0, &(struct itimerspec){units(2), units(1)}, NULL);
    SHOW(read(timer, &count, 8) + count);
    nap(5);
    timerfd_gettime(timer, &left);
    SHOW(in_units(left.it_value.tv_sec, left.it_value.tv_nsec));
    SHOW(read(timer, &count, 4));
    SHOW(read(timer, &count, 8) + count);
    epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event);
    SHOW(epoll_wait(epoll, &event, 1, -1));
    timerfd_settime(timer, 0, &(struct itimerspec){0}, NULL);
    fcntl(timer, F_SETFL, O_NONBLOCK);
    SHOW(read(timer, &count, 8));
}

CASE(spinning_on_the_cycle_counter) {
    for (unsigned long long start = __rdtsc(); __rdtsc() - start < 1 << 24;) {}
    dprintf(1, "done\n");
}

#ifdef __x86_64__
/* Two functions return a reading of the counter, or 0 if that has changed the condition codes. The first runs the long
 * no-op that is next to its reading. The second has only a short one in reach. A third jumps to just after a reading. */
__asm__(".pushsection .text\n"
        ".balign 1024\n"
        "near_padding: mov $0x7fffffff, %ecx;  add $1, %ecx\n"
        "    .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0;  rdtsc\n"
        "after_reading: jno 1f;  jns 1f;  jc 1f\n"
        "    shl $32, %rdx;  or %rdx, %rax;  ret\n"
        "1:  xor %eax, %eax;  ret\n"
        "    .org near_padding + 64;  .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\n"
        "    .org near_padding + 155;  .byte 0x0f, 0x1f, 0x44, 0, 0\n"
        "    .org near_padding + 256\n"
        "far_from_padding: mov $0x7fffffff, %ecx;  add $1, %ecx;  rdtsc;  jmp after_reading\n"
        "past_the_reading: mov $0x7fffffff, %ecx;  add $1, %ecx;  mov $1, %edx;  mov $2, %eax;  jmp after_reading\n"
        "    .org near_padding + 512\n"
        ".popsection");
extern const char near_padding[], far_from_padding[], past_the_reading[];

/* Calls one of those in a copy that lies among the shared libraries, since a gate is out of the program's own reach. */
static unsigned long long call(const char *function) {
    static char *copy;
    if (!copy) {
        copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(memcpy(copy, near_padding, 512), 4096, PROT_READ | PROT_EXEC);
    }
    return ((unsigned long long (*)(void))(copy + (function - near_padding)))();
}
#else
#define call(function) (*#function == 'p' ? 0x100000002 : __rdtsc())
#endif

CASE(code_around_a_reading_of_the_cycle_counter) {
    unsigned long long last = 1, wrong = 0;
    for (int i = 0; i < 200; i++) {
        unsigned long long now = i % 2 ? call(near_padding) : call(far_from_padding);
        wrong += now < last;
        last = now;
        if (i % 50 == 0) usleep(1000);
    }
    SHOW(wrong);
    SHOW(call(past_the_reading) == 0x100000002);
}

/* A reading that stops the thread is a voluntary switch of context. */
CASE(reading_the_cycle_counter_seldom_stops) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    for (int i = 0; i < 500; i++) call(near_padding), call(far_from_padding);
    getrusage(RUSAGE_SELF, &after);
    SHOW(after.ru_nvcsw - before.ru_nvcsw < 200);
}

CASE(waiting_for_cpu_time) {
    while (clock() < CLOCKS_PER_SEC / 200) {}
    dprintf(1, "done\n");
}
