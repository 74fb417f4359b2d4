/* Speed: skips the start-up of a program, such as Python's imports, by restoring a snapshot from the baseline.
 *
 * A start-up is a stretch in which a single-threaded process makes only "inward" calls: it reads files, the clock and
 * its random bytes, and changes nothing but its own memory. The first start-up begins at an exec. Imports often write a
 * file or run a program midway, so another may begin after that.
 *
 * The baseline surveys the process's memory when a start-up begins (processes/survey.c), and collects its file lookups
 * in a footprint (fs/footprint.c). Just before the first call that is not inward, it saves a snapshot, or "image", of
 * the process (processes/image.c).
 *
 * In a later run, a process skips a start-up if it reaches the beginning in the same state, and every lookup would get
 * the same answer. It stays stopped while the recorded calls are counted against its turns, so that scheduling and the
 * clock go as if it had made them. Then the image is restored. */
#include "dispatch/dispatch.h"

#include <dirent.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/statvfs.h>

/* For estimating costs: surveying or saving this many pages takes about as long as one stopped system call. */
enum { PAGES_A_CALL = 64 };
/* Except just after an exec, recording begins only after this many inward calls in a row, plus enough to repay the cost
 * of the survey. Most stretches of inward calls end sooner. */
enum { CALLS_BEFORE_BEGINNING = 32 };
/* A start-up is saved only if it has FEWEST_CALLS calls, plus enough to repay the cost of its image. It is ended and
 * saved when it reaches MOST_CALLS. LARGEST_FILE is the limit, in bytes, of the file that holds all the images. */
enum { FEWEST_CALLS = 300, MOST_CALLS = 1 << 18 };
static const int64_t LARGEST_FILE = (int64_t)4 << 30;

/* The fields of a `Process` and its `Thread` that a start-up can change. They are saved and restored with the image, so
 * any new field of this sort must be added here. */
/* clang-format off */
#define CARRIED(X) \
    X(p->draws) X(p->cpu_clock) X(p->cycles) X(p->clock_told) \
    X(p->system_opens) X(p->stats) X(p->shares_memory) \
    X(t->idle_polls) X(t->spun) X(t->cycle_readings) X(t->last_path) X(t->same_path)
/* clang-format on */
#define ONE(field) +1
typedef struct {
    uint64_t values[0 CARRIED(ONE)];
} Carried;

/* One recorded call of a start-up, with what is needed to account for it when it is skipped. */
typedef struct {
    Time when;
    int number, idle_polls; /* the call's number, and the thread's `idle_polls` after it */
    bool disk_only;
} PastCall;

/* The file of start-ups, which the client provides, is a series of these. Each is followed by an image, a footprint and
 * an array of `PastCall`. */
typedef struct {
    /* Hashes of the state in which the start-up began: see `hash_moment` and `hash_identity`. */
    uint64_t moment, identity;
    Time ended;
    Carried carried;
    size_t image_size, footprint_size, calls_size;
} Header;

/* The state of recording or skipping, which each process has from its exec on. */
typedef struct Startup {
    enum { WAITING, RECORDING, SKIPPING } stage;
    int64_t calls_since_exec;
    /* In the baseline, while WAITING: the number of inward calls in a row, and how many are needed before recording
     * begins. That is 0 just after an exec. */
    int64_t inward_calls, calls_to_begin;
    Header header;
    int64_t count;    /* of the start-up's calls so far */
    Time clock_shift; /* of its node, when skipping began */
    /* While it is recorded */
    uint64_t holdings; /* `hash_holdings` at its beginning */
    Survey survey;     /* at its beginning */
    Footprint *footprint;
    Settings settings;
    ARRAY(PastCall) calls;
    bool may_have_paused; /* the last call left the thread due for a pause: see scheduling/spin.c */
    /* While it is skipped. `uses` is the saved footprint, and the last two are what has yet to be replayed. */
    Slice image, uses, uses_left, calls_left;
} Startup;

typedef struct {
    Header header;
    Slice parts; /* all that follows the header */
} Saved;

static FILE *out;          /* the file of start-ups, in the baseline */
static int64_t least_free; /* the bytes to leave free on that file's disk, which other runs may be filling too */
static ARRAY(Saved) saved; /* in a later run */
StartupCounts startup_counts;

/* Ends the start-up that is being recorded or skipped, if any, and returns to the stage WAITING. */
static void finish(Startup *startup) {
    footprint_follow(NULL, 0);
    if (startup->footprint) free(startup->footprint->uses.data);
    free(startup->footprint);
    free(startup->settings.items);
    free(startup->calls.items);
    survey_free(&startup->survey);
    *startup = (Startup){.calls_since_exec = startup->calls_since_exec, .calls_to_begin = CALLS_BEFORE_BEGINNING};
}

static void forget(Process *p) {
    if (p->startup) finish(p->startup);
    free(p->startup);
    p->startup = NULL;
}

/* Starts tracking a process that has just called exec. */
static void follow(Process *p) {
    forget(p);
    p->startup = allocate(sizeof(Startup));
}

static void list_saved(Slice file) {
    for (Header header; file.size >= sizeof header;) {
        memcpy(&header, slice_take(&file, sizeof header).data, sizeof header);
        if (!header.image_size) break; /* the baseline could not write this one */
        APPEND(saved,
               (Saved){header, slice_take(&file, header.image_size + header.footprint_size + header.calls_size)});
    }
}

static int64_t free_bytes(int file) {
    struct statvfs disk;
    return fstatvfs(file, &disk) ? 0 : (int64_t)(disk.f_bavail * disk.f_frsize);
}

/* `file` is the descriptor of the file of start-ups, or -1. A run writes it if it is empty, and otherwise reads it.
 * Nothing is recorded or skipped unless this architecture can save vector registers, and process ids and memory
 * addresses repeat between runs. */
void startups_configure(int file) {
    struct stat status;
    if (file < 0 || fstat(file, &status) || !ARCH_VECTOR_REGISTERS || !isolation.private_pids ||
        !isolation.fixed_addresses)
        return;
    if (!status.st_size) {
        /* The images may take an eighth of the space that is free now. */
        least_free = free_bytes(file) / 8 * 7;
        out = fdopen(file, "w");
    } else {
        void *data = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, file, 0);
        if (data != MAP_FAILED) list_saved((Slice){data, status.st_size});
    }
    if (!out && !saved.count) return;
    hook_add(PROCESS_EXECED, follow);
    hook_add(PROCESS_EXITED, forget);
}

bool startups_are_recorded(void) { return out; }

/* The state in which a start-up begins */

/* Hashes those lines of /proc/PID/`name` that begin with one of the labels. */
static uint64_t hash_lines(Process *p, const char *name, const char *const *labels) {
    Bytes text = read_file("/proc/%d/%s", p->pid, name);
    uint64_t hash = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        for (const char *const *label = labels; *label; label++)
            if (starts_with(line, *label)) hash = mix(hash, hash_text(line));
    free(text.data);
    return hash;
}

/* Hashes the target of the link /proc/PID/`name`. For a pipe or a socket, as in "pipe:[123]", the inode number is left
 * out, since it varies between runs. */
static uint64_t hash_link(Process *p, const char *name) {
    char link[PATH_MAX], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/%s", p->pid, name);
    layer_path_of_link(link, path);
    if (*path != '/') *strchrnul(path, '[') = 0;
    return hash_text(path);
}

/* Hashes the process's open descriptors and resource limits. Calls that the recorder does not see (`never_noticed` in
 * filter.c) can change these, and an image cannot restore them, so a start-up must leave them as it found them. */
static uint64_t hash_holdings(Process *p) {
    char name[NAME_MAX + 32];
    uint64_t hash = hash_lines(p, "limits", (const char *[]){"Max", NULL});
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

/* A cheap hash of the process's state, by which saved start-ups are looked up. It tells most processes apart without
 * reading /proc. `hash_identity` then confirms a match. */
static uint64_t hash_moment(Thread *t) {
    Process *p = t->process;
    uint64_t hash = mix(mix(p->pid, p->random), mix(virtual_now, hash_text(p->tree->node->name)));
#define MIX(field) hash = mix(hash, field);
    CARRIED(MIX)
    return mix(mix(hash, p->startup->calls_since_exec), clock_epoch + p->tree->node->clock_shift);
}

/* A full hash of the process's state: its memory, registers, descriptors and limits, and the attributes that it could
 * ask the kernel for. */
static uint64_t hash_identity(Process *p, uint64_t holdings, const Survey *survey) {
    static const char *const labels[] = {"Name",   "Umask",  "PPid",   "Uid",    "Gid", "Groups", "NS",      "SigPnd",
                                         "ShdPnd", "SigBlk", "SigIgn", "SigCgt", "Cap", "NoNew",  "Seccomp", NULL};
    uint64_t hash = mix(mix(holdings, survey->hash), hash_lines(p, "status", labels));
    return mix(hash, mix(hash_link(p, "exe"), hash_link(p, "cwd")));
}

/* Whether a start-up may begin at this call, which must be the program's first or an open. A start-up must end with the
 * descriptors that it began with, and just before an open the previous file has usually been closed. The process must
 * also have one thread, and not stand in for an intercepted command. */
static bool may_begin(Thread *t) {
    Process *p = t->process;
    bool opens = t->call.number == SYS_openat || t->call.number == SYS_open;
    return (opens || p->startup->calls_since_exec == 1) && !t->call.waited && p->thread_count == 1 && !p->command;
}

/* Recording */

static int64_t resident_pages(Process *p) {
    Bytes text = read_file("/proc/%d/statm", p->pid);
    long pages = 0;
    sscanf(text.data, "%*d %ld", &pages);
    free(text.data);
    return pages;
}

static bool has_room_for(int64_t pages) {
    int64_t size = pages * SMALLEST_PAGE;
    return ftello(out) + size <= LARGEST_FILE && free_bytes(fileno(out)) - size >= least_free;
}

/* Takes a survey, and adds the files that the process has mapped to the start-up's footprint. */
static bool survey_with_footprint(Thread *t, const Registers *regs, Survey *survey) {
    footprint_follow(t->process->startup->footprint, t->process->startup->count);
    bool is_whole = survey_take(t, regs, footprint_note_mapping, survey);
    footprint_follow(NULL, 0);
    return is_whole;
}

static void begin_recording_if_due(Thread *t, Startup *startup) {
    Process *p = t->process;
    /* The threshold is tested twice, so that /proc is read only once the count has passed its last known value. */
    if (startup->inward_calls < startup->calls_to_begin) return;
    int64_t pages = resident_pages(p);
    if (startup->calls_to_begin) startup->calls_to_begin = CALLS_BEFORE_BEGINNING + pages / PAGES_A_CALL;
    if (startup->inward_calls < startup->calls_to_begin) return;
    startup->footprint = allocate(sizeof(Footprint));
    call_read_all_registers(t);
    if (!has_room_for(pages) || !survey_with_footprint(t, &t->regs, &startup->survey)) return finish(startup);
    startup->stage = RECORDING;
    startup->holdings = hash_holdings(p);
    startup->header =
        (Header){.moment = hash_moment(t), .identity = hash_identity(p, startup->holdings, &startup->survey)};
}

/* Appends the start-up to the file, and returns whether that succeeded. The header is written last, so an incomplete
 * entry has a header of zeros. */
static bool write_down(Thread *t, const Registers *regs, Startup *startup) {
    Process *p = t->process;
    Header *header = &startup->header;
    uint64_t *value = header->carried.values;
#define SAVE(field) *value++ = field;
    CARRIED(SAVE)
    header->ended = virtual_now;
    off_t start = ftello(out);
    Survey after;
    bool is_saved = survey_with_footprint(t, regs, &after) && !fseeko(out, sizeof *header, SEEK_CUR) &&
                    image_save(t, regs, &startup->settings, &startup->survey, &after, out);
    survey_free(&after);
    if (!is_saved) return false;
    header->image_size = ftello(out) - start - sizeof *header;
    header->footprint_size = startup->footprint->uses.size;
    header->calls_size = startup->calls.count * sizeof(PastCall);
    return fwrite(startup->footprint->uses.data, header->footprint_size, 1, out) &&
           fwrite(startup->calls.items, header->calls_size, 1, out) && !fflush(out) &&
           pwrite(fileno(out), header, sizeof *header, start) == sizeof *header;
}

/* Whether virtual time has stood still since the start-up's last call, or has moved only because scheduling/spin.c
 * paused the thread. Skipping can reproduce no other delay. */
static bool is_on_time(const Startup *startup) {
    return !startup->count || startup->may_have_paused || startup->calls.items[startup->count - 1].when == virtual_now;
}

/* Saves the start-up so far, if it can be. The thread is stopped before a call. */
static void save(Thread *t, const Registers *regs) {
    Process *p = t->process;
    Startup *startup = p->startup;
    if (!out || startup->count < FEWEST_CALLS) return;
    off_t start = ftello(out);
    int64_t pages = resident_pages(p);
    bool is_worth_it = startup->count >= FEWEST_CALLS + pages / PAGES_A_CALL && has_room_for(pages);
    /* The process must not be an MPI rank, must have no pending signal, and must have the descriptors and limits that
     * it began with. If writing fails, the partial image is removed, and after a disk error no more are saved. */
    if (is_worth_it && is_on_time(startup) && !p->rank && !signals_pending(t) &&
        hash_holdings(p) == startup->holdings && !write_down(t, regs, startup)) {
        fseeko(out, start, SEEK_SET);
        if (ftruncate(fileno(out), start) || ferror(out)) least_free = INT64_MAX;
    }
}

static bool reads_stream(Thread *t) {
    char link[64];
    struct stat status;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", t->tid, (int)t->call.args[0]);
    return stat(link, &status) || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
}

/* Whether the call has no effect outside the process. A read qualifies only if it is from a file on disk, which
 * `record_call` confirms afterwards. A private futex wake has no effect, since the process has only one thread. */
static bool is_inward(Thread *t, Handler *handler) {
    const uint64_t *args = t->call.args;
    if (handler == on_read) return !reads_stream(t);
    if (handler == on_path) return path_call_only_reads(t);
    if (handler == on_futex) return args[1] == FUTEX_WAKE_PRIVATE;
    return handler == on_cache_hit || handler == on_list_folder || handler == on_getcwd || handler == on_mmap ||
           handler == on_clock_gettime || handler == on_gettimeofday || handler == on_time || handler == on_getrandom ||
           handler == on_uname || handler == on_get_affinity;
}

/* Runs the handler and records the call. If the call is not inward, it saves and ends the start-up instead. */
static HandlerResult record_call(Thread *t, Handler *handler) {
    Process *p = t->process;
    Startup *startup = p->startup;
    if ((startup->count >= MOST_CALLS && handler != on_cache_hit) || !is_inward(t, handler)) {
        call_read_all_registers(t);
        save(t, &t->regs);
        finish(startup);
        return handler(t);
    }
    footprint_follow(startup->footprint, startup->count);
    HandlerResult result = handler(t);
    footprint_follow(NULL, 0);
    if (t->state == DEAD) return result;
    bool has_read_stream = handler == on_read && !t->call.disk_only;
    if (result == WAIT || has_read_stream || startup->footprint->is_spoilt || !is_on_time(startup)) {
        finish(startup);
        return result;
    }
    APPEND(startup->calls, (PastCall){virtual_now, (int)t->call.number, t->idle_polls, t->call.disk_only});
    startup->count++;
    startup->may_have_paused = spin_is_due(t);
    return result;
}

/* Called when the baseline's filter stops a call only for the recorder's sake (NOTICE in filter.c). The call ends the
 * start-up, unless an image can restore its effect. The stop must not otherwise affect the run. */
void startup_notice_call(Thread *t) {
    Startup *startup = t->process->startup;
    Registers regs;
    if (!startup || startup->stage != RECORDING || !registers_read(t->tid, &regs)) return;
    long number = registers_call_number(&regs);
    if (image_note_setting(t, number, registers_call_args(&regs), &startup->settings)) return;
    save(t, &regs);
    if (number != SYS_epoll_create1) finish(startup); /* Python creates an epoll as a test, and closes it at once */
}

void startup_notice_signal(Thread *t) {
    if (t->process->startup) finish(t->process->startup);
}

/* Skipping */

/* The saved start-up with this `hash_moment`, or NULL. If there are several, the last is taken, as it skips most. */
static const Saved *saved_at(uint64_t moment) {
    for (size_t i = saved.count; i--;)
        if (saved.items[i].header.moment == moment) return &saved.items[i];
    return NULL;
}

static void begin_skipping_if_saved(Thread *t, Startup *startup) {
    Process *p = t->process;
    const Saved *found = saved_at(hash_moment(t));
    if (!found) return;
    Slice parts = found->parts;
    startup->image = slice_take(&parts, found->header.image_size);
    startup->uses = startup->uses_left = slice_take(&parts, found->header.footprint_size);
    startup->calls_left = parts;
    startup->header = found->header;
    startup->clock_shift = p->tree->node->clock_shift;
    Survey survey;
    call_read_all_registers(t);
    if (survey_take(t, &t->regs, footprint_note_mapping, &survey) &&
        found->header.identity == hash_identity(p, hash_holdings(p), &survey) &&
        footprint_holds(startup->uses, p->tree->node, virtual_now, found->header.ended))
        startup->stage = SKIPPING;
    survey_free(&survey);
}

/* Accounts for the next recorded call as if the thread had made it. */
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

/* Called before the thread is resumed. While recorded calls remain to be skipped, it returns true: the thread stays
 * stopped, and is treated as having reached its next call. After the last of them, it restores the image. */
bool startup_skips_ahead(Thread *t) {
    Process *p = t->process;
    Startup *startup = p->startup;
    if (!startup_is_skipped(p)) return false;
    if (startup->calls_left.size) {
        counts.calls++;
        return t->call.open = true;
    }
    startup_counts.skipped++;
    /* The skip was wrong if the timing differed, a signal came, or the clock or a file changed meanwhile. The client
     * then repeats the run without skipping. */
    startup_counts.diverged += startup->header.ended != virtual_now || signals_pending(t) ||
                               startup->clock_shift != p->tree->node->clock_shift ||
                               !footprint_holds(startup->uses, p->tree->node, virtual_now, virtual_now);
    call_begin(t);
    const uint64_t *value = startup->header.carried.values;
#define LOAD(field) field = *value++;
    CARRIED(LOAD)
    bool is_restored = image_restore(t, startup->image.data);
    if (t->state == DEAD) return true;
    if (!is_restored) startup_counts.diverged++, kill(p->pid, SIGKILL);
    t->source = t->bytecode = NULL; /* the import that fs/bytecode.c was following is over */
    finish(startup);
    return false;
}

/* Whether the call creates a separate process that shares this one's memory and runs concurrently with it. An image
 * cannot capture such a pair. */
static bool shares_memory(Thread *t) {
    uint64_t flags = t->call.number == SYS_clone ? t->call.args[0] : 0;
    if (t->call.number == NR_clone3) peek(t->process, t->call.args[0], &flags, sizeof flags);
    return (flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK)) == CLONE_VM;
}

/* Dispatches a call of a process that has a `startup`. Begins recording or skipping if that is due, and runs the
 * handler unless the call is skipped. */
HandlerResult startup_dispatch(Thread *t, Handler *handler) {
    Startup *startup = t->process->startup;
    if (shares_memory(t)) return forget(t->process), handler(t);
    startup->calls_since_exec += !t->call.waited;
    if (startup->stage == WAITING && may_begin(t)) (out ? begin_recording_if_due : begin_skipping_if_saved)(t, startup);
    if (startup->stage == WAITING) {
        startup->inward_calls =
            out && t->process->thread_count == 1 && is_inward(t, handler) ? startup->inward_calls + 1 : 0;
        return handler(t);
    }
    return startup->stage == RECORDING ? record_call(t, handler) : skip_call(t, startup);
}
