/* The dates of files as the run sees them. Tools such as make and Snakemake compare them.
 *
 * They are kept in our memory. What the run changes gets the virtual time. What was there before has its
 * real date moved back, by a rule that keeps the order and does not depend on today's date. On disk, files
 * at writable paths get the real time, so that they look right after the run too.
 */
#include "fs/layer.h"

#define YEAR (365 * 86400 * SECOND)
#define YEAR_1980 (315532800 * SECOND) /* the first year that a zip archive can hold */
#define YEAR_2020 (1577836800 * SECOND)

static Time shift, latest;

/* Real dates go back by `shift`. Those that are still after `latest` are squeezed in before the run's start. */
void dates_configure(Time real_shift, Time latest_date) { shift = real_shift, latest = latest_date; }

/* Maps a date in the span of `length` that begins at `from` to the same fraction of a span of `new_length`. */
static Time scaled(Time date, Time from, Time length, Time new_length) {
    return from + (Time)((__int128)(date - from) * new_length / length);
}

/* The date that the run sees for a real date. */
static struct timespec moved_back(struct timespec real) {
    if (real.tv_sec < 0) return real;
    Time date = from_timespec(real), fixed = MAX(MIN(YEAR_1980, YEAR_2020 - shift - YEAR), 0);
    /* Dates from 2020 on go back by the whole shift. Those up to `fixed`, which is 1980 unless the shift is large,
     * stay. Those between are compressed, so that none goes back further than archives and programs can handle. */
    if (date >= YEAR_2020) date -= shift;
    else if (date > fixed) date = scaled(date, fixed, YEAR_2020 - fixed, MAX(YEAR_2020 - shift - fixed, 0));
    return to_timespec(date > latest ? scaled(date, latest, NEVER - latest, clock_epoch - 1 - latest) : date);
}

/* Sets the file's dates from the real ones. The access time is not used, since each run changes it. */
void dates_take_real(File *file, const struct stat *actual) {
    file->real_date = actual->st_mtim;
    file->status.st_atim = file->status.st_mtim = moved_back(actual->st_mtim);
    file->status.st_ctim = moved_back(actual->st_ctim);
}

static struct timespec wall_clock(void) { return to_timespec(time_add(clock_epoch, virtual_now)); }

static bool set_on_disk(const File *file, struct timespec read, struct timespec written) {
    char path[PATH_MAX];
    return (file->stored || (file->home == WRITABLE && file_has_name(file))) && file_backing(file, path) &&
           !utimensat(AT_FDCWD, path, (struct timespec[]){read, written}, AT_SYMLINK_NOFOLLOW);
}

/* Gives a file at a writable path the exact real time. The kernel's own stamps advance only every few milliseconds,
 * in which a virtual day may pass. */
static void stamp_on_disk(File *file) {
    if (file->home != WRITABLE) return;
    file->real_date = to_timespec(real_clock(CLOCK_REALTIME));
    set_on_disk(file, (struct timespec){.tv_nsec = UTIME_OMIT}, file->real_date);
}

void dates_note_status_changed(File *file) {
    cache_evict(file->cached);
    file->status.st_ctim = wall_clock();
    file->dated = file->home != KERNEL;
}

void dates_note_written(File *file) {
    dates_note_status_changed(file);
    file->status.st_mtim = wall_clock();
    file->changed = true;
    stamp_on_disk(file);
}

void dates_note_made(File *file) {
    dates_note_written(file);
    file->status.st_atim = wall_clock();
}

/* Notes a writable mapping. A store to it makes no call, but the kernel then dates the copy. So the copy's date is
 * set to 0, and a change from that reveals a store. */
void dates_note_mapped(File *file) {
    if (file->home != PRIVATE) return dates_note_written(file);
    file_status(file, NULL);
    file->mapped = set_on_disk(file, (struct timespec){0}, (struct timespec){0}) ? wall_clock() : (struct timespec){0};
    file->changed = true;
}

/* If a store through a mapping has changed the file (see `dates_note_mapped`), dates it at the time of the mapping. */
void dates_check_mapped(File *file, const struct stat *actual) {
    if (file->mapped.tv_sec && actual->st_mtim.tv_sec &&
        from_timespec(file->status.st_mtim) < from_timespec(file->mapped))
        file->status.st_ctim = file->status.st_mtim = file->mapped;
}

/* Each change at one instant adds a nanosecond to a folder's date. Python, for one, lists a folder again only
 * when its date has changed, and would not find a module that has just been written. */
void dates_note_entries_changed(File *folder) {
    static Time last;
    last = MAX(last + 1, virtual_now);
    dates_note_status_changed(folder);
    folder->status.st_mtim = to_timespec(time_add(clock_epoch, last));
    stamp_on_disk(folder);
}

/* The dates shown most recently, since `cp -p` and its like give one file the date that they have just read of
 * another. */
static struct {
    struct timespec shown, real;
} lately_shown[16];

void dates_note_shown(const File *file) {
    static size_t count;
    if (file->home == KERNEL || !file->real_date.tv_sec) return;
    size_t place = count++ % COUNT(lately_shown);
    lately_shown[place].shown = file->status.st_mtim;
    lately_shown[place].real = file->real_date;
}

/* What a date that the run gives stands for on the real clock. */
static struct timespec as_real(struct timespec date) {
    struct timespec found = {0};
    for (size_t i = 0; i < COUNT(lately_shown); i++)
        if (!memcmp(&lately_shown[i].shown, &date, sizeof date) &&
            from_timespec(lately_shown[i].real) > from_timespec(found))
            found = lately_shown[i].real;
    if (found.tv_sec) return found;
    bool is_of_the_run = date.tv_sec >= clock_epoch / SECOND && date.tv_sec <= wall_clock().tv_sec;
    return is_of_the_run ? to_timespec(real_clock(CLOCK_REALTIME)) : date;
}

/* Sets a file's dates, as utimensat does. The contents need no copy for this. */
int dates_set(Thread *t, const Found *found, const struct timespec given[2]) {
    File *file = found->file;
    struct timespec *dates[] = {&file->status.st_atim, &file->status.st_mtim}, real[2];
    for (int i = 0; i < 2; i++)
        if (given[i].tv_nsec != UTIME_NOW && given[i].tv_nsec != UTIME_OMIT && (uint64_t)given[i].tv_nsec >= SECOND)
            return -EINVAL;
    if (given[0].tv_nsec == UTIME_OMIT && given[1].tv_nsec == UTIME_OMIT) return 0;
    bool is_now = given[0].tv_nsec == UTIME_NOW && given[1].tv_nsec == UTIME_NOW;
    int error = user_owns(t, file) ? 0 : is_now ? user_may(t, file, W_OK) : -EPERM;
    if (error || file->home == KERNEL) return error;
    if (file->mapped.tv_sec) dates_note_mapped(file);
    for (int i = 0; i < 2; i++) {
        bool is_given = given[i].tv_nsec != UTIME_NOW && given[i].tv_nsec != UTIME_OMIT;
        real[i] = is_given ? as_real(given[i]) : given[i];
        if (given[i].tv_nsec != UTIME_OMIT) *dates[i] = is_given ? given[i] : wall_clock();
    }
    dates_note_status_changed(file);
    file->changed = true;
    if (file->home != WRITABLE || !file_has_name(file)) return 0;
    if (!set_on_disk(file, real[0], real[1])) return -errno;
    if (given[1].tv_nsec == UTIME_NOW) stamp_on_disk(file);
    else if (given[1].tv_nsec != UTIME_OMIT) file->real_date = real[1];
    return 0;
}
