/* Locks on files, and the kernel's semaphores and message queues. These have no descriptor to watch, so
 * the call is tried, and tried again whenever something else has run. */
#include "io/io.h"

#include <dirent.h>

/* Whether the process holds a lock on the file through a descriptor other than `but`. */
static bool holds_lock(Process *p, const struct stat *file, int but) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", p->pid);
    DIR *folder = opendir(path);
    bool holds = false;
    for (struct dirent *entry; folder && !holds && (entry = readdir(folder));) {
        struct stat other;
        if (fstatat(dirfd(folder), entry->d_name, &other, 0) || other.st_dev != file->st_dev ||
            other.st_ino != file->st_ino || atoi(entry->d_name) == but)
            continue;
        Bytes info = read_file("/proc/%d/fdinfo/%s", p->pid, entry->d_name);
        holds = strstr(info.data, "\nlock:");
        free(info.data);
    }
    if (folder) closedir(folder);
    return holds;
}

/* Whether the lock is held outside the run, like that of a shared cache. It is released in real time, so waiting for
 * it on virtual time would look like a hang. */
static bool is_locked_outside(Thread *t) {
    int fd = (int)t->call.args[0];
    Borrowed file;
    if (!borrow(t, fd, &file)) return false;
    close(file.fd);
    Process *p;
    LIST_EACH(p, all_processes, link)
        if (holds_lock(p, &file.stat, p == t->process ? fd : -1)) return false;
    return true;
}

/* flock, and fcntl with F_SETLKW. */
HandlerResult on_lock(Thread *t) {
    long result = call_try_as(t, t->call.number, call_args(t));
    if (would_block(result) && !t->call.waited && is_locked_outside(t)) {
        counts.interventions++;
        return GO; /* the whole run waits with it, and the clock stands still */
    }
    if (would_block(result)) return park(t, (Wait){.what = "a lock on a file", .retry = true});
    if (result == -EAGAIN) spin_note_idle_poll(t);
    return call_return(t, result);
}

/* System V semaphores and messages, and POSIX message queues. */
HandlerResult on_ipc_wait(Thread *t) {
    long number = t->call.number;
    bool posix = number == SYS_mq_timedsend || number == SYS_mq_timedreceive;
    Args args = call_args(t);
    uint64_t *timeout = posix ? &args.at[4] : number == SYS_semtimedop ? &args.at[3] : NULL;
    if (timeout && *timeout) {
        Time time;
        if (peek_timespec(t, *timeout, &time)) return GO;
        call_set_deadline(t, posix ? clock_to_virtual(t, CLOCK_REALTIME, time) : time_add(virtual_now, time));
        *timeout = 0;
    }
    long result = call_try_as(t, number, args);
    if (!would_block(result)) return call_return(t, result);
    if (call_expired(t)) return call_return(t, posix ? -ETIMEDOUT : -EAGAIN);
    return park(t, (Wait){.what = "a semaphore or a message queue",
                          .retry = true,
                          .restart = posix ? ERESTARTSYS : ERESTARTNOHAND});
}
