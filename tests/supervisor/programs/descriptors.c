#include "cases.h"

#include <arpa/inet.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/un.h>

enum { LARGE = 3000000 };
static int ends[2];
static char data[LARGE];

static void fill(void) {
    for (int i = 0; i < LARGE; i++) data[i] = 'a' + i % 23;
}

/* Reads to the end, and returns how many bytes came in the order of `fill`. */
static long drain(int fd) {
    char chunk[50000];
    long right = 0;
    for (long size, total = 0; (size = read(fd, chunk, sizeof chunk)) > 0; total += size)
        for (long i = 0; i < size; i++) right += chunk[i] == 'a' + (total + i) % 23;
    return right;
}

static struct sockaddr_in address;
#define ADDRESS (struct sockaddr *)&address, sizeof address

static int bound(int type) {
    int fd = socket(AF_INET, type, 0);
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    bind(fd, ADDRESS);
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return fd;
}

static void tcp_pair(void) {
    int listener = bound(SOCK_STREAM);
    listen(listener, 1);
    connect(ends[1] = socket(AF_INET, SOCK_STREAM, 0), ADDRESS);
    ends[0] = accept(listener, NULL, NULL);
}

static void write_much(void) {
    struct iovec parts[] = {{data, 70001}, {data, 0}, {data + 70001, LARGE - 70001}};
    pid_t reader = CHILD(close(ends[1]); nap(1); long right = drain(ends[0]); nap(1); SHOW(right));
    SHOW(writev(ends[1], parts, 3));
    close(ends[1]);
    status_of(reader, 0);
}

CASE(large_writes_are_whole) {
    fill();
    pipe(ends);
    write_much();
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    write_much();
}

CASE(large_tcp_transfers_take_no_time) {
    fill();
    tcp_pair();
    CHILD(nap(1); send(ends[1], data, 10, MSG_MORE); sendmsg(ends[1], &(struct msghdr){.msg_iov = &(struct iovec){data, LARGE - 10}, .msg_iovlen = 1}, 0));
    SHOW(recv(ends[0], data, LARGE, MSG_WAITALL));
}

CASE(a_large_write_is_cut_short_only_by_a_handler) {
    pipe(ends);
    catch(SIGUSR1, SA_RESTART);
    signal_after(1, SIGWINCH);
    signal_after(2, SIGUSR1);
    SHOW(write(ends[1], data, LARGE));
}

CASE(a_reader_that_leaves) {
    pipe(ends);
    CHILD(nap(1));
    close(ends[0]);
    signal(SIGPIPE, SIG_IGN);
    SHOW(write(ends[1], data, LARGE));
    SHOW(write(ends[1], data, 1));
    SHOW(status_of(CHILD(signal(SIGPIPE, SIG_DFL); write(ends[1], data, 9999)), 0));
}

CASE(calls_that_do_not_block) {
    pipe(ends);
    SHOW(read(ends[0], data, 0));
    SHOW(read(ends[1], data, 1));
    SHOW(read(99, data, 1));
    SHOW(write(ends[0], data, 1));
    SHOW(accept(ends[0], NULL, NULL));
    SHOW(recv(ends[0], data, 1, 0));
    SHOW(epoll_wait(ends[0], &(struct epoll_event){0}, 1, -1));
    int listener = bound(SOCK_STREAM);
    listen(listener, 1);
    SHOW(read(listener, data, 1));
    pipe2(ends, O_NONBLOCK);
    SHOW(read(ends[0], data, 1));
    SHOW(write(ends[1], data, LARGE));
    SHOW(write(ends[1], data, 1));
}

CASE(poll_and_select) {
    pipe(ends);
    CHILD(nap(3); write(ends[1], "x", 1); nap(1));
    close(ends[1]);
    struct pollfd list[] = {{-1, POLLIN, 7}, {ends[0], POLLIN, 7}};
    struct timeval time = units_us(1);
    fd_set set;
    SHOW(poll(list, 2, unit_ms) + list[0].revents + list[1].revents);
    FD_ZERO(&set);
    FD_SET(ends[0], &set);
    SHOW(select(ends[0] + 1, &set, NULL, NULL, &time) + FD_ISSET(ends[0], &set));
    FD_SET(ends[0], &set);
    time = units_us(5);
    SHOW(select(ends[0] + 1, &set, NULL, NULL, &time) + FD_ISSET(ends[0], &set));
    SHOW(in_units(time.tv_sec, time.tv_usec * 1000));
    time = units_us(2);
    SHOW(select(ends[0] + 1, NULL, NULL, &set, &time)); /* the hang-up does not count */
    SHOW(poll(list, 2, -1) + 100 * list[1].revents);
    list[0].fd = 40;
    SHOW(poll(list, 1, -1) + 100 * list[0].revents);
    FD_SET(40, &set);
    SHOW(select(41, &set, NULL, NULL, NULL));
}

CASE(edge_triggered_epoll) {
    static int counter;
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    epoll_ctl(epoll, EPOLL_CTL_ADD, counter = eventfd(0, 0), &event);
    THREAD(nap(1); eventfd_write(counter, 1); nap(2); eventfd_write(counter, 1));
    SHOW(epoll_wait(epoll, &event, 1, -1));
    SHOW(epoll_wait(epoll, &event, 1, unit_ms));
    SHOW(epoll_wait(epoll, &event, 1, -1));
}

/* After the first, some of these pass through a gate of io/poll.c. */
CASE(epoll_without_a_timeout) {
    int epoll = epoll_create1(0), counter = eventfd(0, 0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    epoll_ctl(epoll, EPOLL_CTL_ADD, counter, &event);
    for (int i = 0; i < 3; i++) SHOW(epoll_wait(epoll, &event, 1, 0));
    nap(1);
    eventfd_write(counter, 1);
    SHOW(epoll_wait(epoll, &event, 1, 0));
    SHOW(epoll_wait(epoll, &event, 1, 0));
    SHOW(epoll_wait(counter, &event, 1, 0));
    SHOW(epoll_wait(epoll, &event, 1, unit_ms));
    CHILD(usleep(1000); eventfd_write(counter, 1));
    while (!epoll_wait(epoll, &event, 1, 0)) {}
    SHOW(event.events);
}

/* The supervisor keeps a copy of the epoll of a thread's last wait: see io/descriptors.c. */
CASE(epolls_that_replace_each_other) {
    int counter = eventfd(0, EFD_NONBLOCK), outer = epoll_create1(0), inner = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(inner, EPOLL_CTL_ADD, counter, &event);
    epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event);
    for (int i = 0; i < 2; i++) SHOW(epoll_wait(inner, &event, 1, unit_ms));
    eventfd_write(counter, 1);
    nap(1); /* an event of the last epoll does not end another kind of wait */
    SHOW(epoll_wait(inner, &event, 1, unit_ms));
    eventfd_read(counter, &(eventfd_t){0});
    SHOW(epoll_wait(inner, &event, 1, unit_ms));
    close(inner);
    eventfd_write(counter, 1);
    SHOW(epoll_wait(outer, &event, 1, unit_ms)); /* a closed epoll has left it */
    close(outer);
    SHOW(epoll_create1(0) == outer);
    epoll_ctl(outer, EPOLL_CTL_ADD, counter, &(struct epoll_event){.events = EPOLLIN});
    SHOW(epoll_wait(outer, &event, 1, unit_ms));
}

/* After some, the reads of /proc pass through a gate of fs/shortcut.c, and the others must not. */
CASE(reads_of_a_monitor) {
    int ends[2], good = 0;
    char text[1024];
    pipe(ends);
    for (int threads = 0; threads < 2; threads++) { /* the C library has other code for a program with threads */
        for (int i = 0; i < 50; i++) {
            int file = open("/proc/self/stat", O_RDONLY);
            good += read(file, text, sizeof text) > 0 && atoi(text) == getpid() && !read(file, text, 1) && !close(file);
        }
        SHOW(good);
        SHOW(read(open("/proc/self/stat", O_RDONLY), (char *)8, 1));
        SHOW(read(99, text, 1));
        CHILD(nap(2); write(ends[1], "ab", 2));
        SHOW(read(ends[0], text, sizeof text));
        pthread_join(THREAD(), NULL);
    }
}

/* A call on a file that the run has made is given another path, which must not stay in the register. */
CASE(arguments_outlast_a_call) {
#ifdef __x86_64__
    const char *const name = "made";
    close(creat(name, 0600));
    for (int at = 0; at < 2; at++) {
        long result = at ? SYS_openat : SYS_open, first = at ? AT_FDCWD : (long)name, second = at ? (long)name : 0;
        __asm__ volatile("syscall" : "+a"(result), "+D"(first), "+S"(second) : "d"(0) : "rcx", "r11", "memory");
        SHOW(result > 0 && first == (at ? AT_FDCWD : (long)name) && second == (at ? (long)name : 0));
    }
#endif
    SHOW(0);
}

CASE(poll_without_a_timeout) {
    struct pollfd counter = {eventfd(0, 0), POLLIN}, closed = {40, POLLIN};
    for (int i = 0; i < 3; i++) SHOW(poll(&counter, 1, 0));
    nap(1);
    SHOW(poll(&closed, 1, 0) + 100 * closed.revents);
    SHOW(poll((struct pollfd *)8, 1, 0));
    SHOW(poll(&counter, 1, unit_ms));
    CHILD(usleep(1000); eventfd_write(counter.fd, 1));
    while (!poll(&counter, 1, 0)) {}
    SHOW(counter.revents);
}

CASE(epoll_without_a_timeout_sees_a_close_at_once) {
    int epoll = epoll_create1(0), listener = bound(SOCK_STREAM), client = socket(AF_INET, SOCK_STREAM, 0);
    struct epoll_event event = {.events = EPOLLIN};
    listen(listener, 1);
    connect(client, ADDRESS);
    epoll_ctl(epoll, EPOLL_CTL_ADD, accept(listener, NULL, NULL), &event);
    SHOW(epoll_wait(epoll, &event, 1, 0));
    nap(1);
    close(client);
    SHOW(epoll_wait(epoll, &event, 1, 0));
}

CASE(inotify) {
    int fd = inotify_init();
    inotify_add_watch(fd, ".", IN_CREATE);
    CHILD(nap(1); creat("new", 0600));
    SHOW(read(fd, data, 1000));
}

CASE(fifos) {
    mkfifo("fifo", 0600);
    CHILD(nap(1); write(open("fifo", O_WRONLY), "ab", 2));
    int fd = SHOW(open("fifo", O_RDONLY));
    nap(1);
    SHOW(drain(fd));
    close(fd);
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
    CHILD(nap(1); long right = drain(open("fifo", O_RDONLY)); SHOW(right));
    fd = SHOW(open("fifo", O_WRONLY));
    write(fd, "abc", 3);
    close(fd);
    nap(1);
    catch(SIGUSR1, 0);
    signal_after(1, SIGUSR1);
    SHOW(open("fifo", O_RDONLY));
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
}

CASE(copies_through_pipes_and_sockets) {
    fill();
    int file = open("file", O_RDWR | O_CREAT, 0600), copy = open("copy", O_RDWR | O_CREAT, 0600);
    pwrite(file, data, LARGE, 0);
    pipe(ends);
    CHILD(nap(1); while (sendfile(ends[1], file, NULL, LARGE) > 0) {});
    close(ends[1]);
    while (splice(ends[0], NULL, copy, NULL, LARGE, 0) > 0) {}
    lseek(copy, 0, SEEK_SET);
    tcp_pair();
    CHILD(nap(1); while (sendfile(ends[1], copy, NULL, LARGE) > 0) {});
    close(ends[1]);
    SHOW(drain(ends[0]));
}

CASE(a_terminal) {
    struct termios raw;
    fill();
    openpty(&ends[0], &ends[1], NULL, NULL, NULL);
    tcgetattr(ends[1], &raw);
    cfmakeraw(&raw);
    tcsetattr(ends[1], TCSANOW, &raw);
    CHILD(nap(1); write(ends[1], data, 200000); nap(1));
    close(ends[1]);
    SHOW(drain(ends[0]));
}

CASE(connections) {
    struct sockaddr_in peer, own;
    socklen_t size = sizeof peer;
    int listener = bound(SOCK_STREAM), client = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval timeout = units_us(1);
    SHOW(ntohl(address.sin_addr.s_addr));
    SHOW(connect(socket(AF_INET, SOCK_STREAM, 0), ADDRESS));
    listen(listener, 1);
    SHOW(bind(socket(AF_INET, SOCK_STREAM, 0), ADDRESS));
    CHILD(nap(1); connect(client, ADDRESS));
    int served = SHOW(accept(listener, (struct sockaddr *)&peer, &size));
    getsockname(client, (struct sockaddr *)&own, &size);
    SHOW(ntohl(peer.sin_addr.s_addr));
    SHOW(!memcmp(&peer, &own, size));
    getpeername(client, (struct sockaddr *)&peer, &size);
    SHOW(!memcmp(&peer, &address, size));
    setsockopt(served, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    SHOW(read(served, data, 1));
}

CASE(ipv4_in_ipv6) {
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    char text[64];
    listen(bound(SOCK_STREAM), 1);
    six.sin6_port = address.sin_port;
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
    int client = socket(AF_INET6, SOCK_STREAM, 0);
    SHOW(connect(client, (struct sockaddr *)&six, sizeof six));
    getpeername(client, (struct sockaddr *)&six, &(socklen_t){sizeof six});
    dprintf(1, "%s\n", inet_ntop(AF_INET6, &six.sin6_addr, text, sizeof text));
}

CASE(datagrams) {
    struct sockaddr_in from;
    int server = bound(SOCK_DGRAM), client = socket(AF_INET, SOCK_DGRAM, 0);
    struct msghdr message = {&from, sizeof from, &(struct iovec){data, 99}, 1, NULL, 0, 0};
    CHILD(nap(1); sendto(client, "abc", 3, 0, ADDRESS));
    SHOW(recvmsg(server, &message, 0));
    SHOW(ntohl(from.sin_addr.s_addr));
    SHOW(sendmsg(server, &message, 0));
    SHOW(recvfrom(client, data, 999, 0, (struct sockaddr *)&from, &(socklen_t){sizeof from}));
    SHOW(!memcmp(&from, &address, sizeof from));
}

CASE(unix_sockets) {
    struct sockaddr_un names[] = {{AF_UNIX, "socket"}, {AF_UNIX, ""}}, seen;
    sprintf(names[1].sun_path + 1, "chaos-sim-test-%09d", getpid());
    for (int i = 0; i < 2; i++) {
        socklen_t size = sizeof seen;
        int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
        SHOW(connect(client, (struct sockaddr *)&names[i], 30));
        SHOW(bind(listener, (struct sockaddr *)&names[i], 30) + listen(listener, 1));
        getsockname(listener, (struct sockaddr *)&seen, &size);
        SHOW(size);
        CHILD(nap(1); connect(client, (struct sockaddr *)&seen, size));
        SHOW(accept(listener, NULL, NULL));
    }
}

/* After the first few, these pass through the gate of shortcut.c. */
CASE(opens_of_the_systems_files) {
    char folder[4000], path[4096];
    for (int i = 0; i < 4; i++) SHOW(close(open("/usr/lib/.", O_RDONLY)));
    SHOW(open("/usr/share/no such file", O_RDONLY));
    SHOW(open("/usr/lib/.", O_WRONLY));
    SHOW(open("", O_RDONLY));
    SHOW(open((char *)8, O_RDONLY));
    char *edge = (char *)mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
    munmap(edge, 4096);
    SHOW(open(memcpy(edge - 10, "/usr/lib/x", 10), O_RDONLY));
    mkfifo("fifo", 0600);
    CHILD(nap(1); open("fifo", O_WRONLY));
    sprintf(path, "/usr/lib/../..%s/fifo", getcwd(folder, sizeof folder));
    SHOW(open(path, O_RDONLY) > 0);
}
