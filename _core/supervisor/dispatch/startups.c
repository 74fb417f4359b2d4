/* Speed: skips the start-up of a program, such as Python's imports, if the baseline has been through the same.
 *
 * A start-up lasts from an exec for as long as the process only reads files, the clock and its random bytes, and
 * changes nothing but its own memory. The baseline notices every other call, and saves an image of the process just
 * before the first. In a later run, a process that starts in the same state, and would get the same answer to every
 * look at a file, stays stopped. Its calls are only counted, in its turns as if it made them, so that the schedule
 * and the clock go as they would have. Then the image is restored.
 */
#include "dispatch/dispatch.h"

#include <dirent.h>
#include <linux/futex.h>
#include <sys/statvfs.h>

/* A start-up with fewer calls is not worth saving, and one with more is cut short. LARGEST_FILE limits all images. */
enum { FEWEST_CALLS = 1000, MOST_CALLS = 1 << 18 };
static const int64_t LARGEST_FILE = (int64_t)4 << 30;

/* Each field of a `Process` and its `Thread` that a start-up changes. A new such field must be added here. */
/* clang-format off */
#define CARRIED(X) \
    X(p->draws) X(p->cpu_clock) X(p->cycles) X(p->clock_told) \
    X(p->system_opens) X(p->has_tried_status_gate) X(p->status_gate) \
    X(t->idle_polls) X(t->spun) X(t->cycle_readings) X(t->last_path) X(t->same_path)
/* clang-format on */
#define ONE(field) +1
typedef struct {
    uint64_t values[0 CARRIED(ONE)];
} Carried;

typedef struct {
    Time when;
    int number, idle_polls; /* the second as the call left it */
    bool disk_only;
} PastCall;

/* The client's file is a series of these. Each is followed by an image, a footprint and the calls. */
typedef struct {
    /* Hashes of the state in which the start-up began: see `hash_moment` and `hash_identity`. */
    uint64_t moment, identity;
    Time ended;
    Carried carried;
    size_t image_size, footprint_size, calls_size;
} Header;

typedef struct Startup {
    enum { JUST_EXECED, RECORDING, SKIPPING } stage;
    Header header;
    int64_t count; /* of the calls so far */
    Time clock_shift;
    /* While it is recorded */
    uint64_t holdings; /* `hash_holdings` at its beginning */
    Footprint *footprint;
    Settings settings;
    ARRAY(PastCall) calls;
    bool may_have_paused;
    /* While it is skipped */
    Slice image, uses, uses_left, calls_left;
} Startup;

static FILE *out;          /* in the baseline */
static int64_t least_free; /* the bytes that it must leave on its disk, which other runs may be filling too */
static Slice saved;        /* in a later run: all of the file */
StartupCounts startup_counts;

static void forget(Process *p) {
    Startup *startup = p->startup;
    if (!startup) return;
    footprint_follow(NULL, 0);
    if (startup->footprint) free(startup->footprint->uses.data);
    free(startup->footprint);
    free(startup->settings.items);
    free(startup->calls.items);
    free(startup);
    p->startup = NULL;
}

static void begin(Process *p) {
    forget(p);
    p->startup = allocate(sizeof(Startup));
}

static int64_t free_bytes(int file) {
    struct statvfs disk;
    return fstatvfs(file, &disk) ? 0 : (int64_t)(disk.f_bavail * disk.f_frsize);
}

/* `file` is a descriptor, or -1. A run that makes tapes fills it, and any other uses it. */
void startups_configure(int file) {
    struct stat status;
    if (file < 0 || fstat(file, &status) || !ARCH_VECTOR_REGISTERS || !isolation.private_pids ||
        !isolation.fixed_addresses)
        return;
    if (tapes_are_on()) {
        /* The images may take an eighth of the space that is free now. */
        least_free = free_bytes(file) / 8 * 7;
        out = fdopen(file, "w");
    } else if (status.st_size) {
        void *data = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, file, 0);
        if (data != MAP_FAILED) saved = (Slice){data, status.st_size};
    }
    if (!out && !saved.size) return;
    hook_add(PROCESS_EXECED, begin);
    hook_add(PROCESS_EXITED, forget);
}

bool startups_are_recorded(void) { return out; }

/* The state in which a start-up begins */

static uint64_t hash_file(Process *p, const char *name) {
    Bytes text = read_file("/proc/%d/%s", p->pid, name);
    uint64_t hash = text.size;
    for (const char *word = text.data; word < text.data + text.size; word += strlen(word) + 1)
        hash = mix(hash, hash_text(word));
    free(text.data);
    return hash;
}

static uint64_t hash_lines(Process *p, const char *name, const char *const *labels) {
    Bytes text = read_file("/proc/%d/%s", p->pid, name);
    uint64_t hash = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        for (const char *const *label = labels; *label; label++)
            if (starts_with(line, *label)) hash = mix(hash, hash_text(line));
    free(text.data);
    return hash;
}

/* A pipe or a socket is known only by its kind. */
static uint64_t hash_link(Process *p, const char *name) {
    char link[PATH_MAX], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/%s", p->pid, name);
    layer_path_of_link(link, path);
    if (*path != '/') *strchrnul(path, '[') = 0;
    return hash_text(path);
}

/* Its descriptors and limits. Calls that are not noticed can change these, so a start-up must leave them as it found
 * them. */
static uint64_t hash_holdings(Process *p) {
    char name[NAME_MAX + 32];
    uint64_t hash = hash_file(p, "limits");
    snprintf(name, sizeof name, "/proc/%d/fd", p->pid);
    DIR *folder = opendir(name);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (*entry->d_name == '.') continue;
        snprintf(name, sizeof name, "fd/%s", entry->d_name);
        hash = mix(mix(hash, hash_text(name)), hash_link(p, name));
        snprintf(name, sizeof name, "fdinfo/%s", entry->d_name);
        hash = mix(hash, hash_lines(p, name, (const char *[]){"pos", "flags", "lock", NULL}));
    }
    if (folder) closedir(folder);
    return hash;
}

/* Speed: this tells most processes apart, and needs no look at /proc. */
static uint64_t hash_moment(Thread *t) {
    Process *p = t->process;
    uint64_t hash = mix(mix(p->pid, p->random), mix(virtual_now, hash_text(p->tree->node->name)));
#define MIX(field) hash = mix(hash, field);
    CARRIED(MIX)
    return mix(hash, clock_epoch + p->tree->node->clock_shift);
}

static uint64_t hash_identity(Process *p, uint64_t holdings) {
    static const char *const labels[] = {"Name",   "Umask",  "PPid",   "Uid", "Gid",   "Groups",  "NS", "SigPnd",
                                         "ShdPnd", "SigBlk", "SigIgn", "Cap", "NoNew", "Seccomp", NULL};
    uint64_t hash = mix(holdings, hash_lines(p, "status", labels));
    hash = mix(hash, mix(hash_file(p, "cmdline"), hash_file(p, "environ")));
    return mix(hash, mix(hash_link(p, "exe"), hash_link(p, "cwd")));
}

/* Recording */

static void begin_recording(Thread *t, Startup *startup) {
    startup->stage = RECORDING;
    startup->holdings = hash_holdings(t->process);
    startup->header = (Header){.moment = hash_moment(t), .identity = hash_identity(t->process, startup->holdings)};
    startup->footprint = allocate(sizeof(Footprint));
}

static bool write_down(Thread *t, const Registers *regs, Startup *startup) {
    Process *p = t->process;
    Header *header = &startup->header;
    uint64_t *value = header->carried.values;
#define SAVE(field) *value++ = field;
    CARRIED(SAVE)
    header->ended = virtual_now;
    off_t start = ftello(out);
    footprint_follow(startup->footprint, startup->count);
    bool is_saved =
        !fseeko(out, sizeof *header, SEEK_CUR) && image_save(t, regs, &startup->settings, footprint_note_mapping, out);
    footprint_follow(NULL, 0);
    if (!is_saved) return false;
    header->image_size = ftello(out) - start - sizeof *header;
    header->footprint_size = startup->footprint->uses.size;
    header->calls_size = startup->calls.count * sizeof(PastCall);
    return fwrite(startup->footprint->uses.data, header->footprint_size, 1, out) &&
           fwrite(startup->calls.items, header->calls_size, 1, out) && !fflush(out) &&
           pwrite(fileno(out), header, sizeof *header, start) == sizeof *header;
}

static bool has_room_for(Process *p) {
    Bytes text = read_file("/proc/%d/statm", p->pid);
    long pages = 0;
    sscanf(text.data, "%*d %ld", &pages);
    free(text.data);
    int64_t size = pages * SMALLEST_PAGE;
    return ftello(out) + size <= LARGEST_FILE && free_bytes(fileno(out)) - size >= least_free;
}

/* Only a pause for spinning lets time pass in a start-up that can be skipped. */
static bool is_on_time(const Startup *startup) {
    return !startup->count || startup->may_have_paused || startup->calls.items[startup->count - 1].when == virtual_now;
}

/* Saves the start-up so far, if it can be. The thread is stopped before a call. */
static void save(Thread *t, const Registers *regs) {
    Process *p = t->process;
    Startup *startup = p->startup;
    off_t start = ftello(out);
    bool is_worth_it = startup->count >= FEWEST_CALLS && has_room_for(p);
    /* The process must be no MPI rank, and have the descriptors and limits that it began with. A half-written image is
     * removed, and after an error on the disk no more are saved. */
    if (is_worth_it && is_on_time(startup) && !p->rank && hash_holdings(p) == startup->holdings &&
        !write_down(t, regs, startup)) {
        fseeko(out, start, SEEK_SET);
        if (ftruncate(fileno(out), start) || ferror(out)) least_free = INT64_MAX;
    }
}

/* Whether the call has no effect outside the process. A read has none only if it is of a file on disk, which
 * `record_call` checks afterwards. A private futex wake finds nobody, since the process has one thread. */
static bool is_inward(Thread *t, Handler *handler) {
    const uint64_t *args = t->call.args;
    if (handler == on_path) return path_call_only_reads(t);
    if (handler == on_futex) return args[1] == FUTEX_WAKE_PRIVATE;
    return handler == on_read || handler == on_list_folder || handler == on_getcwd || handler == on_mmap ||
           handler == on_clock_gettime || handler == on_gettimeofday || handler == on_time || handler == on_getrandom ||
           handler == on_uname || handler == on_get_affinity;
}

static HandlerResult record_call(Thread *t, Handler *handler) {
    Process *p = t->process;
    Startup *startup = p->startup;
    if (!is_inward(t, handler) || startup->count == MOST_CALLS) {
        save(t, &t->regs);
        forget(p);
        return handler(t);
    }
    footprint_follow(startup->footprint, startup->count);
    HandlerResult result = handler(t);
    footprint_follow(NULL, 0);
    if (t->state == DEAD) return result;
    bool has_read_stream = handler == on_read && !t->call.disk_only;
    if (result == WAIT || has_read_stream || startup->footprint->is_spoilt || !is_on_time(startup)) {
        forget(p);
        return result;
    }
    APPEND(startup->calls, (PastCall){virtual_now, (int)t->call.number, t->idle_polls, t->call.disk_only});
    startup->count++;
    startup->may_have_paused = spin_is_due(t);
    return result;
}

/* At a stop for a call that only the baseline's filter stops. The run is to go on as if there had been none. */
void startup_notice_call(Thread *t) {
    Startup *startup = t->process->startup;
    Registers regs;
    if (!startup || startup->stage != RECORDING || !registers_read(t->tid, &regs)) return;
    long number = registers_call_number(&regs);
    if (image_note_setting(t, number, registers_call_args(&regs), &startup->settings)) return;
    save(t, &regs);
    if (number != SYS_epoll_create1) forget(t->process); /* Python makes one just to try it, and closes it */
}

void startup_notice_signal(Thread *t) { forget(t->process); }

/* Skipping */

/* Takes the last image that was saved of this start-up, which goes furthest. */
static bool begin_skipping(Thread *t, Startup *startup) {
    Process *p = t->process;
    uint64_t moment = hash_moment(t);
    Header header;
    for (Slice rest = saved; rest.size >= sizeof header;) {
        memcpy(&header, slice_take(&rest, sizeof header).data, sizeof header);
        if (!header.image_size) break; /* the baseline could not write this one */
        Slice parts = slice_take(&rest, header.image_size + header.footprint_size + header.calls_size);
        if (header.moment != moment) continue;
        *startup = (Startup){.stage = SKIPPING, .header = header, .clock_shift = p->tree->node->clock_shift};
        startup->image = slice_take(&parts, header.image_size);
        startup->uses = startup->uses_left = slice_take(&parts, header.footprint_size);
        startup->calls_left = parts;
    }
    return startup->stage == SKIPPING && startup->header.identity == hash_identity(p, hash_holdings(p)) &&
           footprint_holds(startup->uses);
}

static HandlerResult skip_call(Thread *t, Startup *startup) {
    PastCall past;
    memcpy(&past, slice_take(&startup->calls_left, sizeof past).data, sizeof past);
    t->call = (Call){.number = past.number, .open = true, .disk_only = past.disk_only};
    t->idle_polls = past.idle_polls;
    footprint_repeat_reads(&startup->uses_left, t->process->tree, startup->count++);
    startup_counts.diverged += past.when != virtual_now;
    return GO;
}

bool startup_is_skipped(const Process *p) { return p->startup && p->startup->stage == SKIPPING; }

/* Comes before the thread would run on. Returns true if it must not, and is instead taken to be at its next call. */
bool startup_skips_ahead(Thread *t) {
    Process *p = t->process;
    Startup *startup = p->startup;
    if (!startup_is_skipped(p)) return false;
    if (startup->calls_left.size) {
        counts.calls++;
        return t->call.open = true;
    }
    startup_counts.skipped++;
    startup_counts.diverged += startup->header.ended != virtual_now || signals_pending(t) ||
                               startup->clock_shift != p->tree->node->clock_shift || !footprint_holds(startup->uses);
    call_begin(t);
    image_restore(t, startup->image.data);
    if (t->state == DEAD) return true;
    const uint64_t *value = startup->header.carried.values;
#define LOAD(field) field = *value++;
    CARRIED(LOAD)
    forget(p);
    return false;
}

/* Runs the handler for a process that has a `startup`, unless the call is skipped. */
HandlerResult startup_dispatch(Thread *t, Handler *handler) {
    Startup *startup = t->process->startup;
    if (startup->stage == JUST_EXECED) {
        if (out && !t->process->command) begin_recording(t, startup);
        else if (!begin_skipping(t, startup)) return forget(t->process), handler(t);
    }
    return startup->stage == RECORDING ? record_call(t, handler) : skip_call(t, startup);
}
