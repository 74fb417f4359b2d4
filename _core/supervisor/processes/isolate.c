/* Keeps parallel runs apart, with namespaces where the machine allows them.
 *
 * Namespaces give the same process ids in every run, and an empty network. Without a network namespace, net/unix.c
 * keeps the run's abstract socket names apart with a suffix.
 */
#include "processes/processes.h"

#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>

Isolation isolation;

static bool write_text(const char *path, const char *text) {
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return false;
    bool written = write(fd, text, strlen(text)) >= 0;
    close(fd);
    return written;
}

/* Writes a uid_map or gid_map in which this id stays the same inside the user namespace. */
static bool map_to_itself(const char *path, unsigned id) {
    char line[64];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_text(path, line);
}

static bool bring_loopback_up(void) {
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    bool up = !ioctl(fd, SIOCSIFFLAGS, &request);
    close(fd);
    return up;
}

/* Drops our capabilities. The run's processes open files such as our version of /etc/hosts through our /proc/PID/fd
 * (see fs/open.c), and the kernel would deny that if we had more capabilities than they do. */
static bool drop_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {0};
    return !syscall(SYS_capset, &header, none);
}

/* Waits for the child, and exits with its status, as a shell would report it. */
static _Noreturn void exit_as(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* On success this returns in a child, which is process 1 of the new namespaces. Root does without a
 * user namespace, in which it would lose its rights over other users' files. */
static bool enter_namespaces(bool own_network) {
    unsigned uid = geteuid(), gid = getegid();
    if (unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | (own_network ? CLONE_NEWNET : 0) |
                (uid ? CLONE_NEWUSER : 0)))
        return false;
    if (uid && !(write_text("/proc/self/setgroups", "deny") && map_to_itself("/proc/self/uid_map", uid) &&
                 map_to_itself("/proc/self/gid_map", gid)))
        return false;
    pid_t child = fork();
    if (child < 0) return false;
    if (child > 0) exit_as(child);
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
        return false;
    pids_start();
    return (!own_network || bring_loopback_up()) && (!uid || drop_capabilities()) && !prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Whether namespaces can be made. There is no way back from half-made ones, so a child tries first. */
static bool namespaces_work(bool own_network) {
    pid_t child = fork();
    if (!child) _exit(!enter_namespaces(own_network));
    int status = 1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
}

/* Whether a user namespace would lose some of the user's groups. It maps only one: the others would show as
 * "nogroup", and chgrp to them would fail. */
static bool would_lose_groups(void) {
    gid_t first;
    int count = getgroups(1, &first); /* fails if there are more */
    return geteuid() && count && (count < 0 || first != getegid());
}

/* Whether /proc shows our process ids. It does not under `unshare --pid` without a new /proc. */
static bool proc_is_ours(void) {
    char self[PATH_MAX];
    return link_target(self, "/proc/self") && atoi(self) == getpid();
}

/* Turns off address randomisation for all the programs that we start. Docker's default profile refuses that. */
static bool fix_addresses(void) {
    Bytes setting = read_file("/proc/sys/kernel/randomize_va_space");
    bool never_random = *setting.data == '0';
    free(setting.data);
    /* The argument 0xffffffff only reads the current personality. */
    return personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE) != -1 || never_random;
}

void isolate(bool namespaces, bool own_network) {
    isolation.outer_pid = getpid();
    isolation.fixed_addresses = fix_addresses();
    if (namespaces && !would_lose_groups() && namespaces_work(own_network)) {
        if (!enter_namespaces(own_network)) fatal("cannot enter namespaces: %s", strerror(errno));
        isolation.private_pids = true;
        isolation.private_network = own_network;
    }
    if (!proc_is_ours()) fatal("/proc is not mounted, or belongs to another PID namespace");
}
