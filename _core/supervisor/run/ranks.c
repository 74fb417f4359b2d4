/* Lets MPI ranks take turns. They wait by reading shared memory in a loop, and many never make a call meanwhile.
 *
 * Each round of such a loop enters a progress function. A breakpoint there counts as a poll that found nothing, so
 * spin.c pauses the rank at the same point in every run. Its pauses grow only while no message reaches it. A loop
 * that calls nothing is found at a tick of watchdog.c's real-time timer, and then gets a breakpoint of its own. A
 * useful call is any system call but a poll that found nothing.
 */
#include "run/run.h"

#include <elf.h>

/* Libraries by the start of their names, and the function in each that a waiting rank keeps entering. The
 * exception is OPEN_MPI_START, which Open MPI enters once, just before it looks for the other ranks. */
enum { MPI_ITSELF, OPEN_MPI_START };
static const struct {
    const char *library, *function;
} KNOWN[] = {[MPI_ITSELF] = {"libmpi", NULL},
             [OPEN_MPI_START] = {"libopen-pal", "opal_init"},
             {"libopen-pal", "opal_progress"},
             {"libucp", "ucp_worker_progress"},
             {"libfabric", NULL}};

/* MOST_LOOPS is how many busy-wait loops of one rank can get a breakpoint. */
enum { MOST_LOOPS = 8, LONGEST_LOOP = 200 /* instructions */ };

typedef struct {
    Address start, end;
} Range;

typedef struct {
    Address at;
    uint64_t code; /* the word there, as the library's file has it */
} Breakpoint;

typedef struct Rank {
    Breakpoint breakpoints[COUNT(KNOWN) + MOST_LOOPS]; /* one for each function, and then for loops */
    size_t loops;
    bool has_mpi;                         /* a launcher has only some of the other libraries */
    ARRAY(Range) code, shared;            /* the libraries' code, and the memory that others can write */
    uint64_t useful_calls, progress_seen; /* the second is the value of `progress` at the last check */
    uint64_t seen;                        /* a hash of `useful_calls` and the shared memory, at the last check */
} Rank;

static uint64_t progress; /* a progress counter for all ranks: their useful calls, and the ends of their long waits */

static void forget(Process *p) {
    if (!p->rank) return;
    free(p->rank->code.items);
    free(p->rank->shared.items);
    free(p->rank);
    p->rank = NULL;
}

void ranks_start(void) {
    hook_add(PROCESS_EXECED, forget);
    hook_add(PROCESS_EXITED, forget);
}

static bool read_at(int fd, void *to, size_t size, uint64_t offset) {
    return pread(fd, to, size, (off_t)offset) == (ssize_t)size;
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t number, Elf64_Shdr *section) {
    return number < header->e_shnum &&
           read_at(fd, section, sizeof *section, header->e_shoff + number * sizeof *section);
}

/* Where in a library's file a function that it exports begins, or 0. */
static uint64_t function_offset(int fd, const char *name) {
    Elf64_Ehdr header;
    Elf64_Shdr symbols = {0}, names, code;
    if (!read_at(fd, &header, sizeof header, 0)) return 0;
    for (size_t i = 0; symbols.sh_type != SHT_DYNSYM; i++)
        if (!read_section(fd, &header, i, &symbols)) return 0;
    if (!read_section(fd, &header, symbols.sh_link, &names)) return 0;
    Elf64_Sym symbol;
    char text[64];
    size_t size = strlen(name) + 1;
    for (size_t at = 0; at < symbols.sh_size && read_at(fd, &symbol, sizeof symbol, symbols.sh_offset + at);
         at += sizeof symbol)
        if (symbol.st_shndx && read_at(fd, text, size, names.sh_offset + symbol.st_name) && !memcmp(text, name, size))
            return read_section(fd, &header, symbol.st_shndx, &code) ? symbol.st_value - code.sh_addr + code.sh_offset
                                                                     : 0;
    return 0;
}

/* Plants a breakpoint at a function. `range` is the library's code in memory, which begins at that offset of its
 * file. */
static Breakpoint plant(Thread *t, const char *path, const char *function, Range range, uint64_t offset) {
    Breakpoint breakpoint = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return breakpoint;
    uint64_t found = function_offset(fd, function);
    if (found && found - offset < range.end - range.start && read_at(fd, &breakpoint.code, sizeof(uint64_t), found)) {
        breakpoint.at = range.start + found - offset;
        trace(t, PTRACE_POKETEXT, breakpoint.at, with_breakpoint(breakpoint.code));
    }
    close(fd);
    return breakpoint;
}

/* Reads the process's mappings. It counts as a rank once they hold one of the known libraries. */
static void survey(Thread *t) {
    Process *p = t->process;
    Rank rank = p->rank ? *p->rank : (Rank){0};
    rank.code.count = rank.shared.count = 0;
    Bytes maps = read_file("/proc/%d/maps", p->pid);
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        Range range = {strtoull(line, &line, 16), 0};
        char *path = strchr(line, '/');
        if (!path) continue;
        range.end = strtoull(line + 1, &line, 16);
        if (starts_with(line, " rw-s")) APPEND(rank.shared, range);
        for (size_t i = 0; starts_with(line, " r-xp") && i < COUNT(KNOWN); i++) {
            if (!starts_with(strrchr(path, '/') + 1, KNOWN[i].library)) continue;
            APPEND(rank.code, range);
            rank.has_mpi |= i == MPI_ITSELF;
            /* In the line, the offset in the file follows the five characters of " r-xp". */
            if (KNOWN[i].function && !rank.breakpoints[i].at)
                rank.breakpoints[i] = plant(t, path, KNOWN[i].function, range, strtoull(line + 5, NULL, 16));
        }
    }
    free(maps.data);
    if (!p->rank) p->rank = allocate(sizeof rank);
    *p->rank = rank;
    if (!rank.code.count) forget(p);
}

/* Called at the start of a call. MPI_Init asks for the host's name, and later maps the memory that it will wait on. */
void rank_see_call(Thread *t) {
    const uint64_t *args = t->call.args;
    if (t->call.number == SYS_uname || (t->call.number == SYS_mmap && args[3] & MAP_SHARED && args[2] & PROT_WRITE))
        survey(t);
}

void rank_note_useful_call(Thread *t) {
    if (t->process->rank) t->process->rank->useful_calls++, progress++;
}

static const Breakpoint *breakpoint_at(Process *p, Address at) {
    for (size_t i = 0; p->rank && i < COUNT(p->rank->breakpoints); i++)
        if (p->rank->breakpoints[i].at == at) return &p->rank->breakpoints[i];
    return NULL;
}

/* Open MPI speaks only PMIx. If its launcher offers just PMI, each rank would give up, or go on as a world of one. */
static void require_pmix(Thread *t) {
    Bytes env = read_file("/proc/%d/environ", t->process->pid);
    bool has_pmix = false, has_peers = false;
    for (const char *entry = env.data; entry < env.data + env.size; entry += strlen(entry) + 1) {
        has_pmix |= starts_with(entry, "PMIX_RANK=");
        has_peers |= starts_with(entry, "PMI_SIZE=") && strcmp(entry, "PMI_SIZE=1");
    }
    free(env.data);
    if (has_peers && !has_pmix) event_refused(t, REFUSED_RANK, "Open MPI");
}

/* If this SIGTRAP came from one of our breakpoints, steps over it. `status` is then any other stop that came first. */
bool rank_takes_trap(Thread *t, int *status) {
    Registers regs;
    if (!registers_read(t->tid, &regs)) return false;
    if (!t->process->rank) survey(t); /* the child of a fork has its parent's breakpoints */
    const Breakpoint *breakpoint = breakpoint_at(t->process, registers_pc(&regs) - PAST_BREAKPOINT);
    if (!breakpoint) return false;
    if (breakpoint == &t->process->rank->breakpoints[OPEN_MPI_START] && t->process->rank->has_mpi) require_pmix(t);
    Breakpoint planted = *breakpoint; /* a copy, since the process may die meanwhile */
    registers_set_pc(&regs, planted.at);
    registers_write(t->tid, &regs);
    trace(t, PTRACE_POKETEXT, planted.at, planted.code);
    int stop = tracee_resume_and_wait(t, PTRACE_SINGLESTEP);
    trace(t, PTRACE_POKETEXT, planted.at, with_breakpoint(planted.code));
    *status = stop == TRACEE_DIED || stop >> 8 == SIGTRAP ? 0 : stop;
    counts.calls++;
    spin_note_idle_poll(t);
    return true;
}

static bool is_in_library(const Rank *rank, Address at) {
    for (size_t i = 0; i < rank->code.count; i++)
        if (at >= rank->code.items[i].start && at < rank->code.items[i].end) return true;
    return false;
}

/* Steps the thread until its registers are as they were. Returns the first address of that loop, or 0.
 * `status` is any other stop that came first. */
static Address endless_loop(Thread *t, int *status) {
    Address first = UINT64_MAX;
    Registers regs, seen = {0};
    for (int steps = 0; steps < LONGEST_LOOP; steps++) {
        int stop = tracee_resume_and_wait(t, PTRACE_SINGLESTEP);
        if (stop >> 8 != SIGTRAP || !registers_read(t->tid, &regs)) {
            *status = stop == TRACEE_DIED ? 0 : stop;
            return 0;
        }
        if (breakpoint_at(t->process, registers_pc(&regs))) return 0;
        if (registers_are_alike(&regs, &seen)) return first;
        if (!steps) seen = regs; /* stepping itself changes some flags */
        first = MIN(first, registers_pc(&regs));
    }
    return 0;
}

/* Called for a thread that a tick has stopped. Only a busy-wait keeps it that long in MPI's own code, so it is due a
 * pause. If its loop can never end by itself, where it was stopped makes no difference, and the run repeats. */
void rank_see_tick(Thread *t, int *status) {
    Registers regs;
    Rank *rank = t->process->rank;
    if (!rank || !registers_read(t->tid, &regs) || !is_in_library(rank, registers_pc(&regs))) return;
    Address loop = breakpoint_at(t->process, registers_pc(&regs)) ? 0 : endless_loop(t, status);
    if (t->state == DEAD) return;
    spin_make_due(t);
    if (!loop || rank->loops == MOST_LOOPS) {
        counts.interventions++;
        return;
    }
    Breakpoint *breakpoint = &rank->breakpoints[COUNT(KNOWN) + rank->loops++];
    breakpoint->at = loop;
    trace(t, PTRACE_PEEKTEXT, loop, (uint64_t)&breakpoint->code);
    trace(t, PTRACE_POKETEXT, loop, with_breakpoint(breakpoint->code));
    for (int steps = 0; steps < LONGEST_LOOP && registers_read(t->tid, &regs) && registers_pc(&regs) != loop; steps++)
        tracee_resume_and_wait(t, PTRACE_SINGLESTEP); /* so that it goes on from the same place in every run */
}

/* Mixes a page of the process's memory into `hash`. A page of zeros leaves it unchanged. */
static uint64_t hash_of_page(Process *p, Address at, uint64_t hash) {
    uint64_t words[SMALLEST_PAGE / sizeof(uint64_t)], sum = 0;
    if (!peek(p, at, words, sizeof words)) return hash;
    /* Each word has its own odd weight, so that changing or moving one changes the sum. */
    for (size_t i = 0; i < COUNT(words); i++) sum += words[i] * (2 * i + 1);
    return sum ? mix(hash, sum) : hash;
}

/* Hashes the shared memory. Speed: it reads only the pages that the process has touched. */
static uint64_t hash_of_shared(Process *p) {
    const uint64_t PRESENT_OR_SWAPPED = (uint64_t)3 << 62;
    uint64_t hash = 0, pages[512];
    size_t size = (size_t)getpagesize();
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/pagemap", p->pid);
    int map = open(path, O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < p->rank->shared.count; i++) {
        Range range = p->rank->shared.items[i];
        for (Address at = range.start; at < range.end; at += SMALLEST_PAGE) {
            size_t place = (at - range.start) / size % COUNT(pages);
            if (!place && !read_at(map, pages, sizeof pages, at / size * sizeof *pages))
                memset(pages, 0xff, sizeof pages);
            if (pages[place] & PRESENT_OR_SWAPPED) hash = hash_of_page(p, at, hash);
        }
    }
    if (map >= 0) close(map);
    return hash;
}

/* Pauses a rank that is spinning, and says whether it did. Now and then it checks whether the rank has made progress.
 * Otherwise a rank that exchanges many messages, with a short spin for each, would seem to be in one long wait, and its
 * pauses would keep growing. */
bool rank_pause(Thread *t) {
    enum { PAUSES_A_LOOK = 32 };
    Rank *rank = t->process->rank;
    if (!spin_is_due(t)) return false;
    /* A wait of over 200 microseconds is checked every PAUSES_A_LOOK pauses. One of over 10 ms is also checked whenever
     * any rank has made progress. If the shared memory or the rank's count of useful calls has changed, the pauses
     * start small again. */
    bool is_long = t->spun > 10 * MILLISECOND;
    if ((is_long && rank->progress_seen != progress) ||
        (t->spun > 200 * MICROSECOND && ++t->pauses % PAUSES_A_LOOK == 0)) {
        if (!is_long) survey(t);
        if (!(rank = t->process->rank)) return false;
        uint64_t seen = mix(hash_of_shared(t->process), rank->useful_calls);
        if (seen != rank->seen) t->spun = 0, progress += is_long;
        rank->seen = seen;
        rank->progress_seen = progress;
    }
    /* The pause is a 16th of the wait so far. Once that is over a second, the pause grows more slowly. */
    spin_pause_for(t, MICROSECOND + MIN(t->spun / 16, SECOND + t->spun / 256), "a message from another MPI rank");
    return true;
}
