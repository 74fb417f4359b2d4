/* The memory that we map into every program. It holds our vDSO and its clock, the code that mailbox.c and gates.c
 * run there, and scratch space for the arguments of calls that we make on the program's behalf. */
#include "processes/processes.h"

#include <sys/mman.h>

/* The size of the code that sends us a descriptor: see arch/arch.h. */
static size_t sender_size(void) { return (Address)sender_end - (Address)sender_start; }

/* Our page for a tree's first process before its first exec. That process is a fork of the supervisor, so it inherits
 * this mapping at the same address. */
Address page_before_exec(void) {
    static char *page;
    if (page) return (Address)page;
    page = mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) fatal("cannot map executable memory: %s", strerror(errno));
    memcpy(page + SENDER_AT, sender_start, sender_size());
    __builtin___clear_cache(page + SENDER_AT, page + SENDER_AT + SENDER_SIZE);
    return (Address)page;
}

/* Maps our page, at an exec stop: the new program calls mmap, from code that briefly replaces its first eight bytes.
 * Returns false if the kernel keeps its memory from us, as it does if we may not read the program's file. */
bool page_map(Thread *t) {
    Args args = {{0, MAPPED_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0}};
    Registers regs = t->regs;
    Address start = registers_pc(&regs);
    uint64_t original = 0;
    Signals mask = tracee_mask(t);
    tracee_set_mask(t, ~SIGNAL_BIT(SIGTRAP));
    trace(t, PTRACE_PEEKTEXT, start, (uint64_t)&original);
    if (trace(t, PTRACE_POKETEXT, start, registers_first_call(&regs, SYS_mmap, args)) && errno != ESRCH) return false;
    registers_write(t->tid, &regs);
    bool stop_held_off = false;
    for (int status; (status = tracee_resume_and_wait(t, PTRACE_CONT)) >> 8 != SIGTRAP;) {
        if (status == TRACEE_DIED) return true;
        stop_held_off |= status >> 8 == SIGSTOP;
    }
    long page = registers_read_result(t->tid);
    if (page < 0 && page != -ESRCH) fatal("cannot map the clock into a new program: %s", strerror(-(int)page));
    t->process->page = page;
    trace(t, PTRACE_POKETEXT, start, original);
    registers_end_call(&t->regs, -1, registers_call_args(&t->regs), 0);
    registers_write(t->tid, &t->regs);
    tracee_set_mask(t, mask);
    if (stop_held_off) kill(t->process->pid, SIGSTOP);
    poke_code(t->process, page + SENDER_AT, sender_start, sender_size());
    return true;
}

SharedMemory *shared_memory;

/* Replaces the end of the process's page by memory that it shares with us and with other processes, so that we can
 * tell its gates much without a system call. The thread must be stopped in a call. Returns whether that succeeded. */
bool page_share(Thread *t) {
    static char path[32];
    if (!shared_memory) {
        int fd = memfd_create("chaos-sim", MFD_CLOEXEC);
        if (fd < 0 || ftruncate(fd, sizeof *shared_memory)) fatal("cannot make shared memory: %s", strerror(errno));
        shared_memory = mmap(NULL, sizeof *shared_memory, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (shared_memory == MAP_FAILED) fatal("cannot map shared memory: %s", strerror(errno));
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    }
    Address place = t->process->page + SHARED_AT;
    long fd = call_perform_as(t, SYS_openat, (Args){{AT_FDCWD, scratch(t, 0, path, sizeof path), O_RDWR}});
    if (fd < 0) return t->process->shares_memory = false;
    Args args = {{place, sizeof *shared_memory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0}};
    t->process->shares_memory = (Address)call_perform_as(t, SYS_mmap, args) == place;
    call_perform_as(t, SYS_close, (Args){{fd}});
    return t->process->shares_memory;
}

Address page_restorer(const Process *p) {
    return p->page + SENDER_AT + ((Address)restorer_start - (Address)sender_start);
}

/* Copies data into a scratch slot of the process, for a call that we make on its behalf, and returns the address. The
 * data lasts until another thread of the process runs. */
Address scratch(Thread *t, int slot, const void *data, size_t size) {
    assert(slot <= BORROWING_SLOT && size <= SCRATCH_SLOT_SIZE);
    Address place = t->process->page + SCRATCH_AT + slot * SCRATCH_SLOT_SIZE;
    poke(t->process, place, data, size);
    return place;
}
