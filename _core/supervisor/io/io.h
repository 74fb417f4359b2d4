/* Waits on virtual time for the kernel's objects: descriptors of any kind, futexes, and locks. */
/* clang-format off */
#pragma once

#include "time/time.h"

/* One of a process's descriptors, as the supervisor holds it. Whoever borrowed it closes `fd`.
 *
 * For a file on disk, `fd` may be only an O_PATH handle. Use it to name the file (fstat, /proc/self/fd,
 * *at calls), and ask `descriptor_flags` and `descriptor_offset` for the rest. */
typedef struct {
    int fd;
    struct stat stat;
    /* If `fd` was reopened through /proc, and so has its own offset and flags: the thread that has the original.
     * Otherwise 0. */
    pid_t owner;
    int number;  /* the descriptor's number in the process */
} Borrowed;

/* borrow.c. The thread must be in a call whose handler is running. */
bool borrowing_is_fast(void);
bool borrow(Thread *t, int fd, Borrowed *borrowed);
int borrow_duplicate(Thread *t, int fd);
int descriptor_flags(const Borrowed *file);
int64_t descriptor_offset(const Borrowed *file);

/* mailbox.c */
int mailbox_fetch(Thread *t, int fd);

/* descriptors.c */
void descriptors_start(void);
void descriptor_mark_outside(const struct stat *stat);
bool descriptor_is_outside(const Borrowed *file);
bool descriptor_is_event(const Borrowed *file);
bool descriptor_is_on_disk(const Borrowed *file);
short descriptor_poll(const Borrowed *file, short events);
bool descriptor_blocks(const Borrowed *file);
int socket_option(const Borrowed *socket, int option);
void descriptor_watch(Thread *t, const Borrowed *file, short events, Wait *wait);
bool descriptor_find_epoll(Thread *t, int number, Borrowed *file);
void descriptor_watch_epoll(Thread *t, const Borrowed *file, Wait *wait);
void descriptors_unsettle(void);
bool descriptors_collect(Time real_wait);
bool descriptors_settle(void);

/* transfer.c. The functions that take a borrowed descriptor close it. */
int transfer_flags(Thread *t);
size_t transfer_size(Thread *t);
const struct iovec *transfer_buffers(Thread *t, size_t *count);
const struct iovec *transfer_vector(Thread *t, Address vector, size_t length, size_t *count);
void transfer_narrow(Thread *t, Args *args, size_t from, size_t size);
HandlerResult transfer_pass(const Borrowed *file);
HandlerResult transfer_finish(Thread *t, const Borrowed *file, long result);
HandlerResult transfer_wait(Thread *t, const Borrowed *file, short events, const char *what);
HandlerResult transfer_all(Thread *t, const Borrowed *file, Args args, short events);

/* streams.c. These close the borrowed descriptor. */
bool stream_is_random(const Borrowed *file);
HandlerResult stream_read(Thread *t, const Borrowed *file);
HandlerResult stream_write(Thread *t, const Borrowed *file);

/* poll.c */
Handler on_poll, on_select, on_epoll_wait;

/* eventfds.c */
void eventfds_start(void);
bool eventfds_read(Thread *t, const Borrowed *file, HandlerResult *handled);
Handler on_timerfd_create, on_timerfd_call, on_signalfd;

/* futex.c */
void futexes_start(void);
Handler on_futex;

/* locks.c */
Handler on_lock, on_ipc_wait;
