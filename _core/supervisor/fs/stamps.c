/* Gives changed files the virtual time, since tools like make and Snakemake compare their times.
 * Only a file's owner may set them, and nobody can set the time of a change of status (ctime). */
#include "fs/fs.h"

static struct timespec wall_clock(void) { return to_timespec(time_add(clock_epoch, virtual_now)); }

void stamp_file(int fd, bool created) {
    struct timespec times[] = {created ? wall_clock() : (struct timespec){.tv_nsec = UTIME_OMIT}, wall_clock()};
    char path[64];
    if (!futimens(fd, times) || errno != EBADF) return;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd); /* it was opened with O_PATH */
    utimensat(AT_FDCWD, path, times, 0);
}

void stamp_path(const char *path) {
    utimensat(AT_FDCWD, path, (struct timespec[]){wall_clock(), wall_clock()}, AT_SYMLINK_NOFOLLOW);
}

/* Each change at one instant adds a nanosecond to a folder's time. Python, for one, lists a folder
 * again only when its time has changed, and would not find a module that has just been written. */
void stamp_parent(const char *path) {
    static Time latest;
    char folder[PATH_MAX];
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    while (length > 1 && path[length - 1] != '/') length--;
    snprintf(folder, sizeof folder, "%.*s", (int)length, path);
    latest = MAX(latest + 1, virtual_now);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, to_timespec(time_add(clock_epoch, latest))};
    utimensat(AT_FDCWD, folder, times, 0);
}

/* Performs utime, utimes, futimesat or utimensat, with "now" spelled out. */
long stamp_touch(Thread *t, Args args) {
    long number = t->call.number;
    bool at = number == SYS_futimesat || number == SYS_utimensat;
    struct timespec times[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};
    Address given = args.at[1 + at];
    if (given && (number != SYS_utimensat || !peek(t->process, given, times, sizeof times)))
        return call_perform_as(t, number, args);
    for (int i = 0; i < 2; i++)
        if (times[i].tv_nsec == UTIME_NOW) times[i] = wall_clock();
    Args spelled = {{at ? args.at[0] : (uint64_t)AT_FDCWD, args.at[at], scratch(t, 1, times, sizeof times),
                     number == SYS_utimensat ? args.at[3] : 0}};
    long result = call_perform_as(t, SYS_utimensat, spelled);
    return result == -EPERM ? call_perform_as(t, number, args) : result;
}
