/* Runs a command with the limits of another kind of host. It only takes rights away from itself.
 *
 *   mock docker COMMAND...   Docker's default seccomp profile and capabilities, as far as they concern us
 *   mock rhel8 COMMAND...    the system calls of Linux 4.18
 */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST_OF_LINUX_5 = 424, CLONE3 = 435, PIDFD_GETFD = 438, FIRST_UNKNOWN_TO_DOCKER = 453 };

static struct sock_filter filter[64];
static unsigned short size;

static void add(int code, unsigned value, int if_true, int if_false) {
    filter[size++] = (struct sock_filter){code, if_true, if_false, value};
}

static void fail_if(int test, unsigned value, int error) {
    add(BPF_JMP | test | BPF_K, value, 0, 1);
    add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error, 0, 0);
}

static void limit_as_docker(void) {
    const int refused[] = {SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_kcmp, PIDFD_GETFD};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) fail_if(BPF_JEQ, refused[i], EPERM);
    fail_if(BPF_JEQ, CLONE3, ENOSYS);
    fail_if(BPF_JGE, FIRST_UNKNOWN_TO_DOCKER, ENOSYS);
    add(BPF_JMP | BPF_JEQ | BPF_K, SYS_personality, 0, 4);
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args), 0, 0);
    add(BPF_JMP | BPF_JEQ | BPF_K, 0xffffffff, 2, 0); /* which only asks */
    fail_if(BPF_JSET, ADDR_NO_RANDOMIZE, EPERM);
    const int dropped[] = {CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_SYS_RESOURCE, CAP_NET_ADMIN, CAP_DAC_READ_SEARCH};
    for (size_t i = 0; i < sizeof dropped / sizeof *dropped; i++) prctl(PR_CAPBSET_DROP, dropped[i], 0, 0, 0);
}

static void limit_as_rhel8(void) {
    enum { GET_SYSCALL_INFO = 0x420e };
    fail_if(BPF_JGE, FIRST_OF_LINUX_5, ENOSYS);
    add(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3);
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args), 0, 0);
    fail_if(BPF_JEQ, GET_SYSCALL_INFO, EIO);
}

int main(int argc, char **argv) {
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    if (argc > 2 && !strcmp(argv[1], "docker")) limit_as_docker();
    else if (argc > 2 && !strcmp(argv[1], "rhel8")) limit_as_rhel8();
    else return fputs("usage: mock docker|rhel8 COMMAND...\n", stderr), 2;
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){size, filter}))
        execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
