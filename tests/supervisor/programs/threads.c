#include "cases.h"

#include <linux/futex.h>
#include <mqueue.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/sem.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static long futex(int *word, int operation, int value, long second_value, int *second, int third) {
    return syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, second_value, second, third);
}

CASE(conditions_and_joins) {
    pthread_t other = THREAD(nap(2); pthread_cond_broadcast(&condition); nap(2));
    struct timespec end = from_now(CLOCK_REALTIME, 1);
    pthread_mutex_lock(&mutex);
    SHOW(pthread_cond_timedwait(&condition, &mutex, &end));
    SHOW(pthread_cond_wait(&condition, &mutex));
    end = from_now(CLOCK_REALTIME, 1);
    SHOW(pthread_timedjoin_np(other, NULL, &end));
    SHOW(pthread_join(other, NULL));
}

CASE(bare_futexes) {
    static int first, second;
    struct timespec time = units(1);
    SHOW(futex(&first, FUTEX_WAIT, 1, 0, NULL, 0));
    SHOW(futex(&first, FUTEX_WAIT, 0, (long)&time, NULL, 0));
    for (int i = 0; i < 3; i++) THREAD(futex(&first, FUTEX_WAIT_BITSET, 0, 0, NULL, 2));
    nap(1);
    SHOW(futex(&first, FUTEX_WAKE_BITSET, 9, 0, NULL, 1));
    SHOW(futex(&first, FUTEX_CMP_REQUEUE, 1, 1, &second, 5));
    SHOW(futex(&first, FUTEX_CMP_REQUEUE, 1, 1, &second, 0));
    SHOW(futex(&first, FUTEX_WAKE_OP, 9, 9, &second, FUTEX_OP(FUTEX_OP_ADD, 4, FUTEX_OP_CMP_EQ, 0)));
    SHOW(second);
    SHOW(futex(&first, FUTEX_WAKE, 9, 0, NULL, 0));
}

CASE(priority_inheritance) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutex, &kind);
    THREAD(pthread_mutex_lock(&mutex); nap(3); pthread_mutex_unlock(&mutex));
    nap(1);
    struct timespec end = from_now(CLOCK_REALTIME, 1);
    SHOW(pthread_mutex_timedlock(&mutex, &end));
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(pthread_mutex_unlock(&mutex));
    SHOW(pthread_mutex_trylock(&mutex));
}

CASE(a_robust_lock_outlives_its_process) {
    pthread_mutex_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(shared, &kind);
    CHILD(pthread_mutex_lock(shared); nap(2));
    nap(1);
    SHOW(pthread_mutex_lock(shared));
}

CASE(semaphores_at_different_addresses) {
    int fd = memfd_create("semaphores", 0);
    ftruncate(fd, 8192);
    char *here = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    sem_t *there = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 4096);
    sem_init((sem_t *)here, 1, 0);
    sem_init(there, 1, 0);
    CHILD(sem_wait((sem_t *)here));
    CHILD(nap(2); sem_post(there));
    nap(1);
    SHOW(sem_wait((sem_t *)(here + 4096)));
}

CASE(the_first_thread_exits_early) {
    static pthread_t first;
    static int ends[2];
    SHOW(status_of(CHILD(first = pthread_self(); pipe(ends);
                         THREAD(SHOW(pthread_join(first, NULL)); SHOW(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, unit_ms)));
                         nap(1); syscall(SYS_exit, 0)), 0));
}

CASE(exec_from_a_second_thread) {
    SHOW(status_of(CHILD(THREAD(pause()); THREAD(nap(1); execlp("sh", "sh", "-c", "exit 7", NULL)); pause()), 0));
    SHOW(status_of(CHILD(THREAD(pause()); nap(1); execlp("sh", "sh", "-c", "exit 8", NULL)), 0));
    SHOW(status_of(CHILD(THREAD(nap(1); exit(9)); pause()), 0));
}

CASE(vfork_and_spawn) {
    pid_t child = vfork();
    if (!child) {
        nap(1);
        _exit(3);
    }
    SHOW(status_of(child, 0));
    SHOW(posix_spawn(&child, "/nowhere", NULL, NULL, (char *[]){"x", NULL}, NULL));
    SHOW(system("exit 4"));
}

CASE(cancelling_a_thread) {
    void *result;
    pthread_t other = THREAD(nap(99));
    nap(1);
    pthread_cancel(other);
    pthread_join(other, &result);
    SHOW(result == PTHREAD_CANCELED);
}

CASE(yielding) {
    static volatile int done;
    THREAD(usleep(2000); done = 1);
    while (!done) sched_yield();
    SHOW(done);
}

CASE(locks_on_files) {
    struct flock whole = {.l_type = F_WRLCK};
    CHILD(int fd = creat("a", 0600); flock(fd, LOCK_EX); fcntl(creat("b", 0600), F_SETLKW, &whole); nap(2); close(fd); nap(1));
    nap(1);
    SHOW(flock(creat("a", 0600), LOCK_EX | LOCK_NB));
    SHOW(flock(creat("a", 0600), LOCK_EX));
    SHOW(fcntl(creat("b", 0600), F_SETLKW, &whole));
}

CASE(system_v_semaphores) {
    int id = semget(IPC_PRIVATE, 1, 0600);
    struct timespec time = units(1);
    CHILD(nap(2); semop(id, &(struct sembuf){0, 1, 0}, 1));
    SHOW(semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &time));
    SHOW(semop(id, &(struct sembuf){0, -1, 0}, 1));
    semctl(id, 0, IPC_RMID);
}

CASE(message_queues) {
    char name[64], text[8192];
    sprintf(name, "/chaos-sim-test-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, NULL);
    mq_unlink(name);
    struct timespec end = from_now(CLOCK_REALTIME, 1);
    CHILD(nap(2); mq_send(queue, "abc", 3, 0));
    SHOW(mq_timedreceive(queue, text, sizeof text, NULL, &end));
    SHOW(mq_receive(queue, text, sizeof text, NULL));
}
