/* Waiting for descriptors: we borrow them from parked threads, and watch them all with one epoll. */
#include "io/io.h"

#include <sys/epoll.h>
#include <sys/sysmacros.h>

static int epoll = -1;
static size_t watched_in_all;
static dev_t device_of_events; /* the device that stat gives for epolls, eventfds and their like */

/* Pipes, terminals and sockets whose other end is outside the run. */
typedef struct {
    dev_t device;
    ino_t inode;
} Identity;
static ARRAY(Identity) outside;
static bool outside_can_be_polled; /* false if all are regular files or /dev/null, which no epoll accepts */

/* Whether the kernel may still be moving data that no thread can see yet. */
static bool unsettled;

void descriptors_start(void) {
    struct stat event;
    epoll = epoll_create1(EPOLL_CLOEXEC);
    if (fstat(epoll, &event)) fatal("cannot make an epoll: %s", strerror(errno));
    device_of_events = event.st_dev;
}

static bool is_outside(dev_t device, ino_t inode) {
    for (size_t i = outside.count; i--;)
        if (outside.items[i].device == device && outside.items[i].inode == inode) return true;
    return false;
}

void descriptor_mark_outside(const struct stat *file) {
    if (is_outside(file->st_dev, file->st_ino)) return;
    APPEND(outside, (Identity){file->st_dev, file->st_ino});
    /* Device 1, 3 is /dev/null. */
    outside_can_be_polled |= !S_ISREG(file->st_mode) && !(S_ISCHR(file->st_mode) && file->st_rdev == makedev(1, 3));
    /* A terminal can also be opened as /dev/tty, which has an inode of its own. */
    struct stat terminal;
    int fd = S_ISCHR(file->st_mode) ? open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0) return; /* we have no controlling terminal */
    if (!fstat(fd, &terminal)) descriptor_mark_outside(&terminal);
    close(fd);
}

bool descriptor_is_outside(const Borrowed *file) { return is_outside(file->stat.st_dev, file->stat.st_ino); }

/* An eventfd, epoll, pidfd or their like. These have no type, though some kernels call them regular. */
bool descriptor_is_event(const Borrowed *file) {
    return !(file->stat.st_mode & S_IFMT) || file->stat.st_dev == device_of_events;
}

bool descriptor_is_on_disk(const Borrowed *file) {
    mode_t mode = file->stat.st_mode;
    return (S_ISREG(mode) && !descriptor_is_event(file)) || S_ISDIR(mode) || S_ISBLK(mode);
}

static unsigned long hex_after(const char *text, const char *label) {
    const char *field = strstr(text, label);
    return field ? strtoul(field + strlen(label), NULL, 16) : 0;
}

/* For an epoll: whether any of the descriptors in it is outside. */
static bool contains_outside(const Borrowed *file) {
    if (!outside_can_be_polled || !descriptor_is_event(file)) return false;
    Bytes info = read_file("/proc/self/fdinfo/%d", file->fd);
    bool found = false;
    for (char *line = info.data; !found && (line = strstr(line, "\ntfd:")); line++) {
        /* This is the kernel's own form of a device's number, with the minor number in the low 20 bits. */
        unsigned device = hex_after(line, "sdev:");
        found = hex_after(line, "events:") & (EPOLLIN | EPOLLOUT) &&
                is_outside(makedev(device >> 20, device & 0xfffff), hex_after(line, "ino:"));
    }
    free(info.data);
    return found;
}

short descriptor_poll(const Borrowed *file, short events) {
    struct pollfd question = {file->fd, events, 0};
    while (poll(&question, 1, 0) < 0 && errno == EINTR) {
    }
    return question.revents;
}

bool descriptor_blocks(const Borrowed *file) { return !(descriptor_flags(file) & O_NONBLOCK); }

/* An integer socket option, or -1 if the descriptor is not a socket. */
int socket_option(const Borrowed *socket, int option) {
    int value = -1;
    getsockopt(socket->fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* What a thread waits for, in the words of `Wait.what`. */
static const char *describe(const Borrowed *file, short events) {
    bool input = !(events & POLLOUT);
    if (descriptor_is_outside(file)) return input ? "input from outside the run" : "a reader outside the run";
    if (S_ISFIFO(file->stat.st_mode)) return input ? "input from a pipe" : "room in a pipe";
    if (S_ISSOCK(file->stat.st_mode)) return input ? "input from a socket" : "room in a socket";
    return S_ISCHR(file->stat.st_mode) ? "a terminal" : "an event";
}

static void unwatch(Thread *t) {
    for (; t->watched.count; watched_in_all--) {
        int fd = t->watched.items[--t->watched.count];
        epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
        close(fd);
    }
    free(t->watched.items);
    memset(&t->watched, 0, sizeof t->watched);
    t->drop_epoll = NULL;
}

static void add_to_wait(const Borrowed *file, short events, Wait *wait) {
    const char *what = describe(file, events);
    wait->what = !wait->what || wait->what == what ? what : "one of several pipes, sockets or events";
    wait->outside |= events & (POLLIN | POLLOUT) && (descriptor_is_outside(file) || contains_outside(file));
}

/* Arranges for the thread to wake when the descriptor is ready, and adds that to the wait which it is about to park
 * with. The descriptor is closed when the thread wakes. */
void descriptor_watch(Thread *t, const Borrowed *file, short events, Wait *wait) {
    if (t->drop_epoll) unwatch(t);
    add_to_wait(file, events, wait);
    struct epoll_event event = {.events = (unsigned short)events, .data.ptr = t};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, file->fd, &event)) {
        /* A regular file cannot be watched, and never changes. Epolls cannot be nested without end. */
        wait->retry |= errno != EPERM;
        close(file->fd);
        return;
    }
    APPEND(t->watched, file->fd);
    wait->cancel = unwatch;
    watched_in_all++;
}

/* Speed: an event loop waits on one epoll again and again, so that stays borrowed and watched when the thread wakes.
 * This is the `cancel` of such a wait. */
static void keep_epoll(Thread *t) { t->drop_epoll = unwatch; }

/* Finds our copy of the thread's descriptor `number`, if that is the epoll of its last wait. The caller must not close
 * it. If it is not, the process's other copies are dropped too, since one may keep an epoll that it has closed alive
 * inside this one. */
bool descriptor_find_epoll(Thread *t, int number, Borrowed *file) {
    enum { SAME_FILE = 0 /* KCMP_FILE */ };
    static pid_t we;
    if (!we) we = getpid();
    if (t->drop_epoll && !syscall(SYS_kcmp, we, t->tid, SAME_FILE, t->watched.items[0], number)) {
        *file = (Borrowed){.fd = t->watched.items[0], .stat.st_dev = device_of_events, .number = number};
        return true;
    }
    Thread *other;
    LIST_EACH(other, t->process->threads, sibling)
        if (other->drop_epoll) unwatch(other);
    return false;
}

/* Like `descriptor_watch`, for a wait on one epoll alone. It may be from `descriptor_find_epoll`. */
void descriptor_watch_epoll(Thread *t, const Borrowed *file, Wait *wait) {
    if (t->drop_epoll) add_to_wait(file, POLLIN, wait);
    else descriptor_watch(t, file, POLLIN, wait);
    t->drop_epoll = NULL;
    if (t->watched.count) wait->cancel = keep_epoll;
}

static int by_serial(const void *a, const void *b) {
    const Thread *first = ((const struct epoll_event *)a)->data.ptr,
                 *second = ((const struct epoll_event *)b)->data.ptr;
    return (first->serial > second->serial) - (first->serial < second->serial);
}

/* Wakes the threads whose descriptors are ready, in a fixed order. Returns whether there were any. It waits for one for
 * up to `real_wait` of real time, and at most a second. */
bool descriptors_collect(Time real_wait) {
    static struct epoll_event *ready;
    static size_t room;
    if (!watched_in_all && !real_wait) return false;
    if (room <= watched_in_all) ready = resize(ready, (room = 2 * watched_in_all + 1) * sizeof *ready);
    int milliseconds = (int)((MIN(real_wait, SECOND) + MILLISECOND - 1) / MILLISECOND);
    int count = epoll_wait(epoll, ready, (int)room, milliseconds);
    if (count <= 0) return false;
    qsort(ready, count, sizeof *ready, by_serial);
    bool any = false;
    for (int i = 0; i < count; i++) {
        Thread *t = ready[i].data.ptr;
        if (t->drop_epoll) unwatch(t); /* it no longer waits for that */
        else wake(t), any = true;
    }
    return any;
}

/* Notes a write whose data the kernel passes on in the background: see `descriptors_settle`. */
void descriptors_unsettle(void) { unsettled = true; }

/* Before the clock jumps: gives the kernel a moment for data that it passes on in the background, as
 * it does for pseudo-terminals. Returns whether that woke a thread. */
bool descriptors_settle(void) {
    if (!unsettled || !watched_in_all) return unsettled = false;
    Time end = real_clock(CLOCK_MONOTONIC) + 10 * MILLISECOND;
    for (Time now; (now = real_clock(CLOCK_MONOTONIC)) < end;)
        if (descriptors_collect(end - now)) return true;
    return unsettled = false;
}
