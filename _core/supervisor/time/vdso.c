/* Our vDSO, and the clock that it reads.
 *
 * Programs read the time through the vDSO, a tiny shared library that the kernel gives them, without a
 * system call that we could stop. Ours takes its place, so a reading still costs a few nanoseconds. The
 * memory is private to the process, and we write the time into it before the process runs.
 */
#include "time/time.h"

#include <elf.h>
#include <sys/time.h>

/* After this many readings of the clock, the vDSO falls back to the system call, so that scheduling/spin.c can detect a
 * busy wait. The allowance is renewed then, and whenever virtual time moves. */
enum { READINGS_A_CALL = 256 };
/* The corresponding allowance for polls with a timeout of 0, which pass through a gate (see io/poll.c). An event loop
 * makes a handful each time that it wakes. */
enum { UNSEEN_POLLS = 8 };

bool clock_readings_take_time;

/* The clock that the vDSO reads. The offsets in the comments are repeated in each architecture's code.c. The times are
 * those that the last allowed reading will show. The vDSO subtracts `step` for each reading that is still left, so
 * successive readings rise by `step`, which is 1 if `clock_readings_take_time`, and otherwise 0. */
typedef struct {
    struct timespec wall;      /* 0 */
    struct timespec monotonic; /* 16 */
    struct timeval wall_us;    /* 32 */
    int64_t readings_left;     /* 48 */
    int64_t step;              /* 56, in microseconds */
    Time end;                  /* the virtual time one step after the last reading */
    int64_t polls_left;        /* for the poll gate; it is kept here so that one write renews both */
    CycleAllowance cycles;     /* for the gates of cycles.c, likewise */
} Clock;

/* The ELF headers and tables of our vDSO, which its code follows at CODE_AT. */
typedef struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    Elf64_Dyn dynamic[10];
    Elf64_Sym symbols[4];
    uint32_t hash[2 + 1 + 4]; /* the two sizes, one bucket, and a chain through all symbols */
    struct {
        Elf64_Verdef definition;
        Elf64_Verdaux name;
    } versions[2]; /* Go crashes without them */
    Elf64_Versym version_of[4];
    char names[128];
} Library;

enum { CODE_AT = CLOCK_AT - VDSO_CLOCK_DISTANCE - VDSO_AT };
static_assert(sizeof(Library) <= CODE_AT && sizeof(Clock) <= CLOCK_SIZE, "the parts must not overlap");

static uint32_t elf_hash(const char *name) {
    uint32_t hash = 0;
    for (; *name; hash &= 0x0fffffff) {
        hash = (hash << 4) + (unsigned char)*name++;
        hash ^= hash >> 24 & 0xf0;
    }
    return hash;
}

/* Fills in the ELF tables. Symbol 0 is ELF's null symbol, and symbols 1 to 3 are `vdso_functions`. All three have the
 * version with index 2, which is `vdso_version`. The string table has the library's own name at offset 1. */
static void describe_library(Library *library) {
    const char *versions[] = {"linux-vdso.so.1", vdso_version}; /* its own name, and what programs ask for */
    *library =
        (Library){.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                             .e_type = ET_DYN,
                             .e_machine = ARCH_ELF_MACHINE,
                             .e_version = EV_CURRENT,
                             .e_phoff = offsetof(Library, segments),
                             .e_ehsize = sizeof(Elf64_Ehdr),
                             .e_phentsize = sizeof(Elf64_Phdr),
                             .e_phnum = 2},
                  .segments = {{.p_type = PT_LOAD,
                                .p_flags = PF_R | PF_X,
                                .p_filesz = VDSO_SIZE,
                                .p_memsz = VDSO_SIZE,
                                .p_align = SMALLEST_PAGE},
                               {.p_type = PT_DYNAMIC,
                                .p_flags = PF_R,
                                .p_offset = offsetof(Library, dynamic),
                                .p_vaddr = offsetof(Library, dynamic),
                                .p_filesz = sizeof library->dynamic,
                                .p_memsz = sizeof library->dynamic,
                                .p_align = 8}},
                  .dynamic = {{DT_SONAME, {1}},
                              {DT_HASH, {offsetof(Library, hash)}},
                              {DT_STRTAB, {offsetof(Library, names)}},
                              {DT_STRSZ, {sizeof library->names}},
                              {DT_SYMTAB, {offsetof(Library, symbols)}},
                              {DT_SYMENT, {sizeof(Elf64_Sym)}},
                              {DT_VERDEF, {offsetof(Library, versions)}},
                              {DT_VERDEFNUM, {2}},
                              {DT_VERSYM, {offsetof(Library, version_of)}}},
                  .version_of = {0, 2, 2, 2},
                  .hash = {1, 4, 1, 0, 2, 3, 0}};
    char *name = library->names + 1;
    for (int i = 0; i < 2; i++) {
        library->versions[i].definition = (Elf64_Verdef){.vd_version = VER_DEF_CURRENT,
                                                         .vd_flags = i ? 0 : VER_FLG_BASE,
                                                         .vd_ndx = i + 1,
                                                         .vd_cnt = 1,
                                                         .vd_hash = elf_hash(versions[i]),
                                                         .vd_aux = sizeof(Elf64_Verdef),
                                                         .vd_next = i ? 0 : sizeof library->versions[0]};
        library->versions[i].name.vda_name = name - library->names;
        name = stpcpy(name, versions[i]) + 1;
    }
    for (size_t i = 0; i < COUNT(vdso_functions); i++) {
        library->symbols[i + 1] =
            (Elf64_Sym){.st_name = name - library->names,
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                        .st_shndx = 1,
                        .st_value = CODE_AT + ((Address)vdso_functions[i].code - (Address)vdso_start)};
        name = stpcpy(name, vdso_functions[i].name) + 1;
    }
}

void vdso_install(Process *p) {
    static union {
        Library library;
        char bytes[VDSO_SIZE];
    } image;
    if (!image.library.header.e_type) {
        describe_library(&image.library);
        assert(CODE_AT + (Address)vdso_end - (Address)vdso_start <= VDSO_SIZE);
        memcpy(image.bytes + CODE_AT, vdso_start, (Address)vdso_end - (Address)vdso_start);
    }
    p->clock_told = -1;
    poke_code(p, p->page + VDSO_AT, &image, sizeof image);
}

/* The earliest virtual time that the process's next reading may show. */
static Time next_reading(Process *p) {
    Clock clock;
    if (!clock_readings_take_time || !peek(p, p->page + CLOCK_AT, &clock, sizeof clock)) return 0;
    return clock.end - MAX(clock.readings_left, 0) * MICROSECOND;
}

/* Writes the process's `Clock`, with a new allowance of readings that start at the virtual time `from`. The allowance
 * is cut short so that neither the wall clock nor the monotonic one crosses a whole second, since the vDSO's
 * subtraction cannot borrow from the seconds. */
static void allow_readings(Process *p, Time from) {
    Time step = clock_readings_take_time * MICROSECOND, wall = time_add(clock_epoch + p->tree->node->clock_shift, from);
    int64_t count = READINGS_A_CALL;
    if (step) count = MIN(count, (SECOND - 1 - MAX(wall % SECOND, from % SECOND)) / step + 1);
    Time span = (count - 1) * step;
    /* The supervisor learns that a socket was closed only at the next stop. So if the process may hold both ends of a
     * connection, all its polls must stop, or it could close one end and not see that at the other. */
    int64_t polls = p->has_both_ends ? 0 : UNSEEN_POLLS;
    Clock clock = {.wall = to_timespec(time_add(wall, span)),
                   .monotonic = to_timespec(time_add(UPTIME_AT_START + span, from)),
                   .wall_us = to_timeval(time_add(wall, span)),
                   .readings_left = count,
                   .step = clock_readings_take_time,
                   .end = time_add(from, span + step),
                   .polls_left = polls,
                   .cycles = cycles_allow(p)};
    p->clock_told = virtual_now;
    poke(p, p->page + CLOCK_AT, &clock, sizeof clock);
}

/* The address, in the process, of the count of polls that it may still make without a stop. */
Address vdso_polls_left(Process *p) { return p->page + CLOCK_AT + offsetof(Clock, polls_left); }

Address vdso_cycle_allowance(Process *p) { return p->page + CLOCK_AT + offsetof(Clock, cycles); }

/* Brings the process's clock up to date, before it runs. */
void vdso_tell_time(Process *p) {
    if (p->clock_told == virtual_now) return;
    Time next = next_reading(p);
    allow_readings(p, MAX(next, virtual_now));
}

/* Returns the virtual time for a reading that is a system call, and allows the vDSO new ones. */
Time vdso_take_reading(Process *p) {
    Time next = next_reading(p), reading = MAX(next, virtual_now);
    allow_readings(p, time_add(reading, clock_readings_take_time * MICROSECOND));
    return reading;
}

/* Called at the start of a system call. If readings of the clock take time, the process's clock may have run ahead of
 * virtual time. The thread is then parked until virtual time reaches its latest reading. */
void vdso_catch_up(Thread *t) {
    Time latest = next_reading(t->process) - MICROSECOND;
    if (latest <= virtual_now) return;
    t->signalled = true; /* this wait does not notice signals, so check afterwards */
    park_between_calls(t, (Wait){.what = "nothing: it has read the clock"}, latest);
}
