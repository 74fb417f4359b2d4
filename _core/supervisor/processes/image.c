/* An image of a process that has one thread: its memory, its registers, and what it has registered with the kernel.
 * It can be restored into a new process that runs the same program at the same addresses.
 *
 * Only the pages that the process has written are saved. They are copied back, and not mapped from the image's
 * file, so that anonymous memory stays anonymous for madvise and mremap.
 */
#include "processes/processes.h"

enum { CHUNK_PAGES = 256, MOST_VECTOR_BYTES = 16384 };
static const uint64_t LARGEST_WRITTEN_REGION = (uint64_t)1 << 34;

/* An image is a series of these. Each is followed by `size` bytes. */
typedef struct {
    enum { MAPPING, HEAP, STACK, KERNELS_OWN, PAGES, SETTING, VECTORS, END } kind;
    size_t size;
    union {
        struct {
            Address start, end;
            uint64_t offset;
            int access, flags;
        } region; /* and its file's path, or the contents of the pages */
        Setting setting;
        struct {
            Registers regs;
            Signals mask;
        } end;
    };
} Record;

static bool put(FILE *out, Record record, const void *data) {
    return fwrite(&record, sizeof record, 1, out) && (!record.size || fwrite(data, record.size, 1, out));
}

/* Whether the page is the process's own, in memory or in swap, and not a file's. The entry's top three bits say so. */
static bool is_private_copy(uint64_t pagemap_entry) {
    enum { IN_A_FILE = 1, SWAPPED = 2, PRESENT = 4 };
    uint64_t bits = pagemap_entry >> 61;
    return bits & (PRESENT | SWAPPED) && !(bits & IN_A_FILE);
}

static bool save_pages(Process *p, int pagemap, Record whole, FILE *out) {
    static char contents[CHUNK_PAGES * SMALLEST_PAGE];
    uint64_t entries[CHUNK_PAGES];
    if (whole.region.end - whole.region.start > LARGEST_WRITTEN_REGION) return false;
    for (Address at = whole.region.start; at < whole.region.end; at += sizeof contents) {
        size_t count = MIN(CHUNK_PAGES, (whole.region.end - at) / SMALLEST_PAGE), size = count * sizeof *entries;
        if (pread(pagemap, entries, size, (off_t)(at / SMALLEST_PAGE * sizeof *entries)) != (ssize_t)size) return false;
        for (size_t first = 0, end; first < count; first = end + 1) {
            for (end = first; end < count && is_private_copy(entries[end]);) end++;
            Record pages = {.kind = PAGES, .size = (end - first) * SMALLEST_PAGE, .region = whole.region};
            pages.region.start = at + first * SMALLEST_PAGE;
            if (pages.size && !(peek(p, pages.region.start, contents, pages.size) && put(out, pages, contents)))
                return false;
        }
    }
    return true;
}

static long field_of(const char *details, const char *label) {
    const char *field = strstr(details, label);
    return field ? atol(field + strlen(label)) : 0;
}

/* `text` is one region's lines of smaps. */
static bool save_region(Process *p, int pagemap, char *text, bool (*may_map)(const char *path), FILE *out) {
    Record record = {.kind = MAPPING};
    char mode[5], *details = text, *line = strsep(&details, "\n");
    int name_at = 0;
    if (sscanf(line, "%lx-%lx %4s %lx %*s %*s %n", &record.region.start, &record.region.end, mode,
               &record.region.offset, &name_at) != 4 ||
        !details)
        return false;
    const char *name = line + name_at, *flags = strstr(details, "VmFlags:");
    bool is_shared = mode[3] == 's';
    record.region.access =
        (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) | (mode[2] == 'x' ? PROT_EXEC : 0);
    record.region.flags = (is_shared ? MAP_SHARED : MAP_PRIVATE) | (*name ? 0 : MAP_ANONYMOUS);
    if (*name == '[') record.kind = !strcmp(name, "[heap]") ? HEAP : !strcmp(name, "[stack]") ? STACK : KERNELS_OWN;
    if (record.kind == KERNELS_OWN) return put(out, record, "");
    bool forks_oddly = strstr(flags, " wf") || strstr(flags, " dc"); /* MADV_WIPEONFORK and MADV_DONTFORK */
    if (forks_oddly || (is_shared && mode[1] == 'w') || (*name == '/' && !may_map(name))) return false;
    record.size = strlen(name) + 1;
    bool is_written = field_of(details, "\nAnonymous:") || field_of(details, "\nSwap:");
    return put(out, record, name) && (!is_written || save_pages(p, pagemap, record, out));
}

static bool save_memory(Process *p, bool (*may_map)(const char *path), FILE *out) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/pagemap", p->pid);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    Bytes regions = read_file("/proc/%d/smaps", p->pid);
    bool is_saved = pagemap >= 0 && regions.size;
    for (char *text = regions.data, *end; is_saved && *text; text = end + 1) {
        if (!(is_saved = (end = strstr(text, "VmFlags:")) && (end = strchr(end, '\n')))) break;
        *end = 0;
        is_saved = save_region(p, pagemap, text, may_map, out);
    }
    if (pagemap >= 0) close(pagemap);
    free(regions.data);
    return is_saved;
}

/* Whether the call registers something that an image must register again. If so, it is added to `settings`. */
bool image_note_setting(Thread *t, long number, Args args, Settings *settings) {
    Setting setting = {.number = number, .args = args};
    /* When the call is repeated, it must not store the old action. One that sets no action needs no repeating. */
    if (number == SYS_rt_sigaction) {
        setting.args.at[2] = 0;
        if (!args.at[1] || !peek(t->process, args.at[1], setting.action, sizeof setting.action)) return true;
    } else if (number != SYS_set_tid_address && number != SYS_set_robust_list && number != SYS_rseq) {
        return number == SYS_arch_prctl && args.at[0] == SET_THREAD_POINTER; /* which is among the registers */
    }
    APPEND(*settings, setting);
    return true;
}

/* The thread is stopped before a call, with these registers. `may_map` is asked about each file that it has mapped.
 * Returns false if the process cannot be restored, or the image cannot be written. */
bool image_save(Thread *t, const Registers *regs, const Settings *settings, bool (*may_map)(const char *path),
                FILE *out) {
    char vectors[MOST_VECTOR_BYTES];
    struct iovec set = {vectors, sizeof vectors};
    if (trace(t, PTRACE_GETREGSET, ARCH_VECTOR_REGISTERS, (uint64_t)&set) || !save_memory(t->process, may_map, out))
        return false;
    for (size_t i = 0; i < settings->count; i++)
        if (!put(out, (Record){.kind = SETTING, .setting = settings->items[i]}, "")) return false;
    return put(out, (Record){.kind = VECTORS, .size = set.iov_len}, vectors) &&
           put(out, (Record){.kind = END, .end = {*regs, tracee_mask(t)}}, "");
}

static long must_perform(Thread *t, long number, Args args) {
    long result = call_perform_as(t, number, args);
    if (result < 0 && t->state != DEAD) fatal("cannot restore a process: call %ld: %s", number, strerror(-(int)result));
    return result;
}

static void map_region(Thread *t, const Record *record, const char *path) {
    long fd = *path ? must_perform(t, SYS_openat, (Args){{AT_FDCWD, scratch(t, 0, path, record->size), O_RDONLY}}) : -1;
    Address start = record->region.start;
    int flags = record->region.flags | MAP_FIXED | MAP_NORESERVE;
    must_perform(t, SYS_mmap,
                 (Args){{start, record->region.end - start, record->region.access, flags, fd, record->region.offset}});
    if (*path) must_perform(t, SYS_close, (Args){{fd}});
}

/* `mapped_to` is the end of the region before. */
static void restore_region(Thread *t, const Record *record, const char *path, Address mapped_to) {
    Address start = record->region.start;
    if (record->kind == STACK) must_perform(t, SYS_sysinfo, (Args){{start}}); /* a store there makes it grow */
    else if (mapped_to && mapped_to < start) call_perform_as(t, SYS_munmap, (Args){{mapped_to, start - mapped_to}});
    if (record->kind == HEAP) must_perform(t, SYS_brk, (Args){{record->region.end}});
    if (record->kind == MAPPING) map_region(t, record, path);
}

static void repeat_setting(Thread *t, Setting setting) {
    if (setting.number == SYS_rt_sigaction) setting.args.at[1] = scratch(t, 0, setting.action, sizeof setting.action);
    call_perform_as(t, setting.number, setting.args);
}

/* The thread is stopped in its program's first call. When it resumes, it makes the call before which it was saved. */
void image_restore(Thread *t, const char *image) {
    Record record;
    for (Address mapped_to = 0;; image += record.size) {
        memcpy(&record, image, sizeof record);
        image += sizeof record;
        if (record.kind == END) break;
        if (record.kind == SETTING) {
            repeat_setting(t, record.setting);
        } else if (record.kind == VECTORS) {
            trace(t, PTRACE_SETREGSET, ARCH_VECTOR_REGISTERS, (uint64_t)&(struct iovec){(void *)image, record.size});
        } else if (record.kind == PAGES) {
            poke_code(t->process, record.region.start, image, record.size); /* they may be read-only */
        } else {
            restore_region(t, &record, image, mapped_to);
            mapped_to = record.region.end;
        }
    }
    Registers *regs = &record.end.regs;
    registers_call_at(regs, registers_call_address(regs), registers_call_number(regs), registers_call_args(regs));
    if (t->state != DEAD) registers_write(t->tid, regs);
    tracee_set_mask(t, record.end.mask);
    t->call.open = false;
}
