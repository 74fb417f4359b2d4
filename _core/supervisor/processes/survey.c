/* Takes a survey, which is a fingerprint of a stopped, single-threaded process: the list of its memory regions, a hash
 * of each page that it has written, and one hash of all those and its registers. Two processes with the same overall
 * hash have the same memory and registers. image.c saves the difference between two surveys of one process, and
 * dispatch/startups.c uses both to skip imports. */
#include "processes/processes.h"

#include <elf.h>

enum { CHUNK_PAGES = 256 };      /* how many pages are read at a time */
enum { RED_ZONE = 128 };         /* the bytes below the stack pointer that a function may use */
enum { GET_RSEQ_AREA = 0x420f }; /* PTRACE_GET_RSEQ_CONFIGURATION, which old headers lack */
enum { RSEQ_AREA_SIZE = 32 };
static const uint64_t LARGEST_WRITTEN_REGION = (uint64_t)1 << 34; /* 16 GiB; a larger one makes the survey fail */

typedef struct {
    Address start, end;
} Range;

/* The ranges of memory that are hashed as zeros, since they differ between runs and mean nothing to the program: the
 * supervisor's scratch slots (page.c), the area for restartable sequences, where the kernel keeps the number of the
 * thread's processor, and the stack below the red zone. IGNORED_RANGES is their count. */
enum { OUR_SCRATCH_SPACE, RSEQ_AREA, UNUSED_STACK, IGNORED_RANGES };

/* Hashes one page. Speed: four running hashes ("lanes") take the words in turn, so the processor can overlap them. Each
 * step is reversible, so a change to one word always changes the result. A page of zeros gives 0. */
static uint64_t hash_page(const uint64_t *words) {
    uint64_t lanes[4] = {0};
    for (size_t at = 0; at < SMALLEST_PAGE / sizeof *words; at += COUNT(lanes))
        for (size_t i = 0; i < COUNT(lanes); i++) {
            uint64_t product = (lanes[i] ^ words[at + i]) * 0x9e3779b97f4a7c15; /* any odd number with mixed bits */
            lanes[i] = product ^ product >> 32;
        }
    return lanes[0] | lanes[1] | lanes[2] | lanes[3] ? mix(mix(mix(lanes[0], lanes[1]), lanes[2]), lanes[3]) : 0;
}

/* Whether the page is private to the process, in memory or in swap, and not a page of a mapped file. The top three bits
 * of its entry in /proc/PID/pagemap say so. */
static bool is_private_copy(uint64_t pagemap_entry) {
    enum { IN_A_FILE = 1, SWAPPED = 2, PRESENT = 4 };
    uint64_t bits = pagemap_entry >> 61;
    return bits & (PRESENT | SWAPPED) && !(bits & IN_A_FILE);
}

/* Hashes these pages into the survey. There are at most CHUNK_PAGES, and `is_private_copy` holds for each. */
static bool add_pages(Process *p, Range pages, bool is_anonymous, const Range *ignored, Survey *survey) {
    static uint64_t contents[CHUNK_PAGES * SMALLEST_PAGE / sizeof(uint64_t)];
    if (!peek(p, pages.start, contents, pages.end - pages.start)) return false;
    for (int i = 0; i < IGNORED_RANGES; i++) {
        Address start = MAX(ignored[i].start, pages.start), end = MIN(ignored[i].end, pages.end);
        if (start < end) memset((char *)contents + (start - pages.start), 0, end - start);
    }
    if (!is_anonymous) processor_number_clear(contents, pages.end - pages.start);
    for (Address at = pages.start; at < pages.end; at += SMALLEST_PAGE) {
        uint64_t hash = hash_page(contents + (at - pages.start) / sizeof *contents);
        APPEND(survey->pages, (WrittenPage){at, hash});
        /* An anonymous page of zeros reads the same as one that was never touched. */
        if (hash || !is_anonymous) survey->hash = mix(mix(survey->hash, at), hash);
    }
    return true;
}

/* Hashes each run of private pages in the region, which it finds in `pagemap`, the open /proc/PID/pagemap. */
static bool add_written_pages(Process *p, int pagemap, const Region *region, const Range *ignored, Survey *survey) {
    uint64_t entries[CHUNK_PAGES];
    if (region->end - region->start > LARGEST_WRITTEN_REGION) return false;
    for (Address at = region->start; at < region->end; at += CHUNK_PAGES * SMALLEST_PAGE) {
        size_t count = MIN(CHUNK_PAGES, (region->end - at) / SMALLEST_PAGE), size = count * sizeof *entries;
        if (pread(pagemap, entries, size, (off_t)(at / SMALLEST_PAGE * sizeof *entries)) != (ssize_t)size) return false;
        for (size_t first = 0, end; first < count; first = end + 1) {
            for (end = first; end < count && is_private_copy(entries[end]);) end++;
            Range pages = {at + first * SMALLEST_PAGE, at + end * SMALLEST_PAGE};
            if (end > first && !add_pages(p, pages, !*region->path, ignored, survey)) return false;
        }
    }
    return true;
}

/* Whether the two map the same thing in the same way, at any address that both cover. */
bool regions_are_alike(const Region *a, const Region *b) {
    return a->access == b->access && a->flags == b->flags && !strcmp(a->path, b->path) &&
           (!*a->path || a->start - a->offset == b->start - b->offset);
}

/* Adds a region, or merges it into the previous one if the two are adjacent and alike. The kernel merges such
 * neighbours or not according to the calls that made them, which must not affect the hash. Returns false if the heap
 * consists of regions that are not alike, since brk could not restore that. */
static bool add_region(Region region, Survey *survey) {
    Region *last = survey->regions.count ? &survey->regions.items[survey->regions.count - 1] : NULL;
    bool follows = last && last->kind == region.kind;
    if (follows && last->end == region.start && regions_are_alike(last, &region)) {
        last->end = region.end;
        return true;
    }
    APPEND(survey->regions, region);
    return !(follows && region.kind == REGION_HEAP);
}

/* Parses a region in /proc/PID/smaps: `line` is its first line, and `details` the rest. Returns false if the region is
 * of a sort that an image cannot hold. */
static bool parse_region(const char *line, const char *details, Region *region) {
    char mode[5];
    int name_at = 0;
    if (sscanf(line, "%lx-%lx %4s %lx %*s %*s %n", &region->start, &region->end, mode, &region->offset, &name_at) != 4)
        return false;
    const char *name = line + name_at, *flags = strstr(details, "VmFlags:");
    bool is_shared = mode[3] == 's';
    region->path = *name == '[' ? "" : name;
    region->kind = *name != '['               ? REGION_MAPPED
                   : !strcmp(name, "[heap]")  ? REGION_HEAP
                   : !strcmp(name, "[stack]") ? REGION_STACK
                                              : REGION_KERNELS_OWN;
    region->access =
        (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) | (mode[2] == 'x' ? PROT_EXEC : 0);
    region->flags = (is_shared ? MAP_SHARED : MAP_PRIVATE) | (*region->path ? 0 : MAP_ANONYMOUS);
    bool forks_oddly = strstr(flags, " wf") || strstr(flags, " dc"); /* MADV_WIPEONFORK and MADV_DONTFORK */
    bool is_named_by_program = starts_with(name, "[anon");
    /* An image cannot restore a name given with PR_SET_VMA, special behaviour at a fork, or shared writable memory. */
    return !is_named_by_program &&
           (region->kind == REGION_KERNELS_OWN || !(forks_oddly || (is_shared && region->access & PROT_WRITE)));
}

static long field_of(const char *details, const char *label) {
    const char *field = strstr(details, label);
    return field ? atol(field + strlen(label)) : 0;
}

static bool survey_memory(Thread *t, Address stack_pointer, bool (*may_map)(const char *path), int pagemap,
                          Survey *survey) {
    Process *p = t->process;
    uint64_t rseq[3] = {0}; /* the kernel's struct ptrace_rseq_configuration, which begins with the area's address */
    trace(t, GET_RSEQ_AREA, sizeof rseq, (uint64_t)rseq);
    Range ignored[IGNORED_RANGES] = {[OUR_SCRATCH_SPACE] = {p->page + SCRATCH_AT, p->page + GATES_AT},
                                     [RSEQ_AREA] = {rseq[0], rseq[0] + RSEQ_AREA_SIZE}};
    /* Each region's entry in smaps ends with its VmFlags line. */
    for (char *details = survey->text, *end; *details; details = end + 1) {
        if (!(end = strstr(details, "VmFlags:")) || !(end = strchr(end, '\n'))) return false;
        *end = 0;
        Region region;
        const char *line = strsep(&details, "\n");
        /* The memory that we share with the process only decides which of its calls stop. */
        if (details && p->shares_memory && strtoul(line, NULL, 16) == p->page + SHARED_AT) continue;
        if (!details || !parse_region(line, details, &region) || !add_region(region, survey)) return false;
        if (*region.path && !may_map(region.path)) return false;
        if (region.kind == REGION_STACK && stack_pointer < region.end)
            ignored[UNUSED_STACK] = (Range){region.start, stack_pointer - RED_ZONE};
        /* smaps counts written pages under Anonymous or Swap, even in a private mapping of a file. */
        bool is_written = field_of(details, "\nAnonymous:") || field_of(details, "\nSwap:");
        if (is_written && region.kind != REGION_KERNELS_OWN && !add_written_pages(p, pagemap, &region, ignored, survey))
            return false;
    }
    return true;
}

static uint64_t hash_words(uint64_t hash, const uint64_t *words, size_t size) {
    for (size_t i = 0; i < size / sizeof *words; i++) hash = mix(hash, words[i]);
    return hash;
}

/* Surveys a thread that is stopped with these registers. `may_map` is called for each mapped file, and may reject it.
 * Returns false if the process cannot be saved in an image. Either way, the survey must be freed. */
bool survey_take(Thread *t, const Registers *regs, bool (*may_map)(const char *path), Survey *survey) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/pagemap", t->process->pid);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    *survey = (Survey){.text = read_file("/proc/%d/smaps", t->process->pid).data};
    bool is_whole = pagemap >= 0 && survey_memory(t, registers_sp(regs), may_map, pagemap, survey);
    if (pagemap >= 0) close(pagemap);
    for (size_t i = 0; i < survey->regions.count; i++) {
        const Region *region = &survey->regions.items[i];
        uint64_t words[] = {region->start,  region->end,   *region->path ? region->offset : 0,
                            region->access, region->flags, hash_text(region->path)};
        survey->hash = hash_words(survey->hash, words, sizeof words);
    }
    uint64_t registers[128];                             /* room for either set */
    static const int sets[] = {NT_PRSTATUS, NT_PRFPREG}; /* the general registers, and those for floating point */
    for (size_t i = 0; i < COUNT(sets); i++) {
        struct iovec set = {registers, sizeof registers};
        if (trace(t, PTRACE_GETREGSET, sets[i], (uint64_t)&set)) return false;
        survey->hash = hash_words(survey->hash, registers, set.iov_len);
    }
    return is_whole && survey->regions.count;
}

void survey_free(Survey *survey) {
    free(survey->text);
    free(survey->regions.items);
    free(survey->pages.items);
    *survey = (Survey){0};
}
