/* Our vDSO, and the clock that it reads.
 *
 * Programs read the time through the vDSO, a tiny shared library that the kernel gives them, without a
 * system call that we could stop. Ours takes its place, so a reading still costs a few nanoseconds. The
 * memory is private to the process, and we write the time into it before the process runs.
 */
#include "time/time.h"

#include <elf.h>
#include <sys/time.h>

/* After so many readings of one time, the vDSO makes the real call, which spin.c counts. */
enum { READINGS_A_CALL = 256 };

/* The offsets are repeated in the assembly below. */
typedef struct {
    struct timespec wall;      /* 0 */
    struct timespec monotonic; /* 16 */
    struct timeval wall_us;    /* 32 */
    int64_t readings_left;     /* 48 */
} Clock;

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

enum { CODE_AT = 1024 };
static_assert(sizeof(Library) <= CODE_AT && sizeof(Clock) <= CLOCK_SIZE, "the parts must not overlap");

/* This code is copied to CODE_AT, and finds the clock relative to itself. Bit n of the two masks
 * stands for clock n: those that we keep, and among them those that tell the date. */
__asm__(".pushsection .rodata\n"
        "code_start:\n"
        ".set clock, code_start + 4096 - 1024\n"
        "code_clock_gettime:\n"
        "    cmp $11, %edi;  ja 2f\n"
        "    mov $0xbf3, %eax;  bt %edi, %eax;  jnc 2f\n"
        "    lea clock(%rip), %rcx\n"
        "    decq 48(%rcx);  js 2f\n"
        "    mov $0x921, %eax;  bt %edi, %eax;  jc 1f\n"
        "    add $16, %rcx\n"
        "1:  mov (%rcx), %rax;  mov %rax, (%rsi)\n"
        "    mov 8(%rcx), %rax;  mov %rax, 8(%rsi)\n"
        "    xor %eax, %eax;  ret\n"
        "2:  mov $228, %eax;  syscall;  ret\n"
        "code_gettimeofday:\n"
        "    lea clock(%rip), %rcx\n"
        "    decq 48(%rcx);  js 3f\n"
        "    test %rsi, %rsi;  jz 1f\n"
        "    movq $0, (%rsi)\n"
        "1:  test %rdi, %rdi;  jz 2f\n"
        "    mov 32(%rcx), %rax;  mov %rax, (%rdi)\n"
        "    mov 40(%rcx), %rax;  mov %rax, 8(%rdi)\n"
        "2:  xor %eax, %eax;  ret\n"
        "3:  mov $96, %eax;  syscall;  ret\n"
        "code_time:\n"
        "    lea clock(%rip), %rcx\n"
        "    decq 48(%rcx);  js 2f\n"
        "    mov (%rcx), %rax\n"
        "    test %rdi, %rdi;  jz 1f\n"
        "    mov %rax, (%rdi)\n"
        "1:  ret\n"
        "2:  mov $201, %eax;  syscall;  ret\n"
        "code_end:\n"
        ".popsection");
#pragma GCC visibility push(hidden)
extern const char code_start[], code_clock_gettime[], code_gettimeofday[], code_time[], code_end[];
#pragma GCC visibility pop

static void describe_library(Library *library) {
    static const struct {
        const char *name, *code;
    } functions[] = {{"__vdso_clock_gettime", code_clock_gettime},
                     {"__vdso_gettimeofday", code_gettimeofday},
                     {"__vdso_time", code_time}};
    /* The library's own name, and the version that programs ask for, each with its ELF hash. */
    static const struct {
        const char *name;
        uint32_t hash;
    } versions[] = {{"linux-vdso.so.1", 0xdeebfa1}, {"LINUX_2.6", 0x3ae75f6}};
    *library =
        (Library){.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                             .e_type = ET_DYN,
                             .e_machine = EM_X86_64,
                             .e_version = EV_CURRENT,
                             .e_phoff = offsetof(Library, segments),
                             .e_ehsize = sizeof(Elf64_Ehdr),
                             .e_phentsize = sizeof(Elf64_Phdr),
                             .e_phnum = 2},
                  .segments = {{.p_type = PT_LOAD,
                                .p_flags = PF_R | PF_X,
                                .p_filesz = VDSO_SIZE,
                                .p_memsz = VDSO_SIZE,
                                .p_align = PAGE_SIZE},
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
                                                         .vd_hash = versions[i].hash,
                                                         .vd_aux = sizeof(Elf64_Verdef),
                                                         .vd_next = i ? 0 : sizeof library->versions[0]};
        library->versions[i].name.vda_name = name - library->names;
        name = stpcpy(name, versions[i].name) + 1;
    }
    for (size_t i = 0; i < COUNT(functions); i++) {
        library->symbols[i + 1] = (Elf64_Sym){.st_name = name - library->names,
                                              .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                              .st_shndx = 1,
                                              .st_value = CODE_AT + ((Address)functions[i].code - (Address)code_start)};
        name = stpcpy(name, functions[i].name) + 1;
    }
}

void vdso_install(Process *p) {
    static union {
        Library library;
        char bytes[VDSO_SIZE];
    } image;
    if (!image.library.header.e_type) {
        describe_library(&image.library);
        memcpy(image.bytes + CODE_AT, code_start, (Address)code_end - (Address)code_start);
    }
    p->clock_told = -1;
    poke(p, p->page + VDSO_AT, &image, sizeof image);
}

/* Brings the process's clock up to date. With `always`, it gets new readings even at the same time. */
void vdso_tell_time(Process *p, bool always) {
    if (p->clock_told == virtual_now && !always) return;
    p->clock_told = virtual_now;
    Time wall = time_add(clock_epoch, virtual_now);
    Clock clock = {to_timespec(wall), to_timespec(time_add(UPTIME_AT_START, virtual_now)), to_timeval(wall),
                   READINGS_A_CALL};
    poke(p, p->page + CLOCK_AT, &clock, sizeof clock);
}
