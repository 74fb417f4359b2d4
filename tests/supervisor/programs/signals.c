#include "cases.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

static int ends[2];
static char byte;

CASE(a_read_is_interrupted_or_restarted) {
    pipe(ends);
    catch(SIGUSR1, 0);
    catch(SIGUSR2, SA_RESTART);
    signal_after(1, SIGUSR1);
    signal_after(2, SIGUSR2);
    CHILD(nap(3); write(ends[1], "x", 1));
    SHOW(read(ends[0], &byte, 1));
    SHOW(read(ends[0], &byte, 1));
}

CASE(a_wait_is_interrupted_or_restarted) {
    catch(SIGUSR1, 0);
    catch(SIGUSR2, SA_RESTART);
    signal_after(1, SIGUSR1);
    signal_after(2, SIGUSR2);
    pid_t child = CHILD(nap(3); _exit(5));
    SHOW(status_of(child, 0));
    SHOW(status_of(child, WNOHANG));
    SHOW(status_of(child, 0));
    SHOW(status_of(child, 0));
}

CASE(a_wait_prefers_the_child_to_its_signal) {
    catch(SIGCHLD, 0);
    SHOW(status_of(CHILD(nap(1); _exit(1)), 0));
}

CASE(calls_with_a_mask) {
    sigset_t now;
    struct timespec time = units(9);
    catch(SIGUSR1, SA_RESTART);
    sigprocmask(SIG_BLOCK, only(SIGUSR1), NULL);
    for (int n = 1; n <= 5; n++) signal_after(n, SIGUSR1);
    SHOW(sigsuspend(only(0)));
    SHOW(ppoll(NULL, 0, &time, only(0)));
    SHOW(pselect(0, NULL, NULL, NULL, NULL, only(0)));
    SHOW(epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, only(0)));
    nap(2);
    SHOW(ppoll(NULL, 0, &(struct timespec){0}, only(0)));
    sigprocmask(SIG_BLOCK, NULL, &now);
    SHOW(sigismember(&now, SIGUSR1) + 2 * sigismember(&now, SIGUSR2));
}

CASE(a_mask_holds_a_signal_off) {
    struct timespec time = units(2);
    catch(SIGUSR1, 0);
    signal_after(1, SIGUSR1);
    SHOW(ppoll(NULL, 0, &time, only(SIGUSR1)));
}

CASE(sigtimedwait) {
    struct timespec time = units(2);
    sigprocmask(SIG_BLOCK, only(SIGUSR1), NULL);
    signal_after(3, SIGUSR1);
    SHOW(sigtimedwait(only(SIGUSR1), NULL, &time));
    SHOW(sigtimedwait(only(SIGUSR1), NULL, &time));
}

CASE(signalfd) {
    struct signalfd_siginfo info;
    struct epoll_event event = {.events = EPOLLIN};
    sigprocmask(SIG_BLOCK, only(SIGCHLD), NULL);
    int fd = signalfd(-1, only(SIGCHLD), 0), epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    pid_t first = CHILD(nap(1); _exit(3));
    CHILD(nap(2); _exit(4));
    SHOW(read(fd, &info, sizeof info));
    SHOW(info.ssi_status + 10 * (info.ssi_pid == (unsigned)first));
    SHOW(epoll_wait(epoll, &event, 1, -1));
    SHOW(read(fd, &info, sizeof info) + info.ssi_status);
    SHOW(epoll_wait(epoll, &event, 1, unit_ms));
}

static void say_who(int number) { SHOW(number + 100 * (syscall(SYS_gettid) == getpid())); }

CASE(the_first_thread_takes_a_signal_if_it_can) {
    signal(SIGUSR1, say_who);
    pthread_t other = THREAD(nap(1); kill(getpid(), SIGUSR1); nap(3));
    SHOW(pause());
    pthread_sigmask(SIG_BLOCK, only(SIGUSR1), NULL);
    signal_after(1, SIGUSR1);
    nap(2);
    pthread_kill(other, SIGUSR1);
    SHOW(pthread_join(other, NULL));
}

CASE(fatal_signals) {
    int numbers[] = {SIGTERM, SIGKILL, SIGHUP};
    for (int i = 0; i < 3; i++) {
        pid_t child = CHILD(THREAD(pause()); THREAD(nap(99)); pause());
        nap(1);
        kill(child, numbers[i]);
        SHOW(status_of(child, 0));
    }
    SHOW(status_of(CHILD(THREAD(raise(SIGKILL)); pause()), 0));
    SHOW(status_of(CHILD(*(volatile int *)8 = 1), 0) & 0x7f);
}

CASE(a_group_is_killed) {
    pipe(ends);
    pid_t child = CHILD(setpgid(0, 0); CHILD(pause()); CHILD(pause()); pause());
    close(ends[1]);
    nap(1);
    SHOW(kill(-child, SIGKILL));
    SHOW(read(ends[0], &byte, 1));
    SHOW(kill(child, SIGTERM));
    SHOW(status_of(child, 0));
    SHOW(kill(child, SIGTERM));
}

CASE(stop_and_continue) {
    pid_t child = CHILD(THREAD(nap(2); SHOW(2)); nap(5); SHOW(5));
    nap(1);
    kill(child, SIGSTOP);
    SHOW(status_of(child, WUNTRACED));
    nap(2);
    kill(child, SIGCONT);
    status_of(child, WCONTINUED);
    SHOW(status_of(child, 0));
}

CASE(a_stopped_process_holds_a_signal_until_it_continues) {
    pid_t child = CHILD(raise(SIGSTOP); pause());
    SHOW(status_of(child, WUNTRACED));
    catch(SIGUSR1, 0);
    kill(child, SIGTERM);
    nap(1);
    SHOW(status_of(child, WNOHANG));
    kill(child, SIGCONT);
    SHOW(status_of(child, 0));
}

CASE(the_signal_at_a_parents_death) {
    pipe(ends);
    CHILD(CHILD(catch(SIGUSR1, 0); prctl(PR_SET_PDEATHSIG, SIGUSR1); pause()); nap(1));
    CHILD(CHILD(prctl(PR_SET_PDEATHSIG, SIGKILL); pause()); nap(2));
    close(ends[1]);
    SHOW(read(ends[0], &byte, 1));
}

CASE(a_reaper_of_orphans) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    CHILD(CHILD(nap(2); _exit(2)); nap(1); _exit(1));
    for (int i = 0; i < 3; i++) SHOW(status_of(-1, 0));
}

CASE(pidfd) {
    pid_t child = CHILD(pause());
    int fd = syscall(434, child, 0);
    SHOW(poll(&(struct pollfd){fd, POLLIN, 0}, 1, unit_ms));
    SHOW(syscall(424, fd, SIGTERM, NULL, 0));
    SHOW(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1));
    SHOW(status_of(child, 0));
}

CASE(waits_for_any_child) {
    SHOW(wait(NULL));
    CHILD(nap(2));
    pid_t first = CHILD(nap(1));
    SHOW(waitpid(-1, NULL, WNOHANG));
    SHOW(waitpid(first, NULL, 0) == first);
    SHOW(waitpid(-1, NULL, WNOHANG));
    SHOW(wait(NULL) > 0);
    signal(SIGCHLD, SIG_IGN); /* so there are no zombies */
    CHILD(nap(1));
    CHILD(nap(2));
    SHOW(wait(NULL));
    signal(SIGCHLD, SIG_DFL);
    CHILD(nap(1));
    CHILD(nap(3));
    SHOW(waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED));
    SHOW(wait(NULL) > 0);
}

CASE(a_plain_wait_does_not_see_a_clone) {
    if (!syscall(SYS_clone, 0, 0, 0, 0, 0)) nap(1), _exit(0);
    SHOW(wait(NULL));
    SHOW(waitpid(-1, NULL, __WALL) > 0);
}

CASE(a_reaper_adopts_a_zombie) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    CHILD(CHILD(); nap(1));
    for (int i = 0; i < 3; i++) SHOW(wait(NULL) > 0);
}

/* After some, waits in vain pass through a gate of processes/children.c, until there is a child. */
CASE(waits_before_the_first_child) {
    int in_vain = 0;
    for (int i = 0; i < 50; i++) in_vain += waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD;
    SHOW(in_vain);
    SHOW(waitpid(-1, NULL, -1));
    pid_t child = CHILD(CHILD(nap(1)); SHOW(waitpid(-1, NULL, WNOHANG)); wait(NULL));
    nap(2);
    SHOW(waitpid(-1, NULL, WNOHANG) == child);
    SHOW(waitpid(-1, NULL, WNOHANG));
}

/* The kernel reports a first thread's death only after the others', and this one is not announced by a stop. */
CASE(a_process_with_threads_kills_itself) {
    SHOW(status_of(CHILD(THREAD(pause()); nap(1); kill(getpid(), SIGKILL)), 0));
    SHOW(status_of(CHILD(THREAD(pause()); nap(1); raise(SIGTERM)), 0));
    SHOW(status_of(CHILD(THREAD(pause()); nap(1); _exit(3)), 0));
}
