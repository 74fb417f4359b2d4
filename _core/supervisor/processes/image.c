/* Saves and restores an image, which is an incremental snapshot of a single-threaded process; dispatch/startups.c uses
 * it to skip imports. An image holds the changes to the process's memory since an earlier survey (see survey.c), its
 * registers, and its "settings": the calls by which it has since registered something with the kernel, such as a signal
 * handler. It can be restored into any process whose survey has the same hash as that earlier one.
 *
 * Pages are copied back, and not mapped from the image's file, so that anonymous memory stays anonymous for madvise and
 * mremap. */
#include "processes/processes.h"

/* CHUNK_PAGES is the most pages in one record. MOST_VECTOR_BYTES is the room for the vector registers. */
enum { CHUNK_PAGES = 256, MOST_VECTOR_BYTES = 16384 };

/* An image is a series of these. A CALL is a system call that rebuilds the memory map, a SETTING is one that
 * `image_note_setting` kept, PAGES is memory from `start` on, VECTORS is the vector registers, and END has the other
 * registers and the signal mask. Each record is followed by `size` bytes: the path of the file that a CALL to mmap
 * maps, or the contents of PAGES or VECTORS. */
typedef struct {
    enum { CALL, SETTING, PAGES, VECTORS, END } kind;
    size_t size;
    union {
        Setting call;
        Address start;
        struct {
            Registers regs;
            Signals mask;
        } end;
    };
} Record;

/* Goes through two surveys of a process in the order of addresses, and writes how they differ. */
typedef struct {
    Process *process;
    const Survey *before, *after;
    size_t region_before, page_before, page_after; /* cursors into the surveys' arrays of regions and pages */
    FILE *out;
    bool has_failed;
} Writer;

static void put(Writer *writer, Record record, const void *data) {
    writer->has_failed |=
        !fwrite(&record, sizeof record, 1, writer->out) || (record.size && !fwrite(data, record.size, 1, writer->out));
}

static void put_call(Writer *writer, long number, Args args) {
    put(writer, (Record){.kind = CALL, .call = {number, args}}, "");
}

/* The survey's first written page from `start` on, or NULL if there is none before `end`. It advances the cursor
 * `next`. */
static const WrittenPage *page_within(const Survey *survey, size_t *next, Address start, Address end) {
    while (*next < survey->pages.count && survey->pages.items[*next].at < start) ++*next;
    return *next < survey->pages.count && survey->pages.items[*next].at < end ? &survey->pages.items[*next] : NULL;
}

static void put_contents(Writer *writer, Address start, Address end) {
    static char contents[CHUNK_PAGES * SMALLEST_PAGE];
    for (; start < end; start += sizeof contents) {
        Record record = {.kind = PAGES, .size = MIN(sizeof contents, end - start), .start = start};
        writer->has_failed |= !peek(writer->process, start, contents, record.size);
        put(writer, record, contents);
    }
}

/* Writes the pages of this range. `is_kept` says that the range's mapping is the same as in the earlier survey, and
 * then unchanged pages are left out. */
static void put_pages(Writer *writer, Address start, Address end, bool is_kept) {
    /* Adjacent changed pages are collected in this range, and written together. */
    Address changed_from = 0, changed_to = 0;
    for (Address at = start;;) {
        const WrittenPage *now = page_within(writer->after, &writer->page_after, at, end);
        Address next = now ? now->at : end;
        /* Pages that were written in the earlier survey, but are not now, have been discarded by the process. Discard
         * them on restoring too. */
        if (is_kept && page_within(writer->before, &writer->page_before, at, next))
            put_call(writer, SYS_madvise, (Args){{at, next - at, MADV_DONTNEED}});
        if (!now) break;
        at = next + SMALLEST_PAGE;
        const WrittenPage *then = is_kept ? page_within(writer->before, &writer->page_before, next, at) : NULL;
        if (then && then->hash == now->hash) continue;
        if (next != changed_to) put_contents(writer, changed_from, changed_to), changed_from = next;
        changed_to = at;
    }
    put_contents(writer, changed_from, changed_to);
}

/* The earlier survey's first region that overlaps this range, or NULL. */
static const Region *region_before(Writer *writer, Address start, Address end) {
    const Region *regions = writer->before->regions.items;
    size_t count = writer->before->regions.count, *next = &writer->region_before;
    while (*next < count && regions[*next].end <= start) ++*next;
    return start < end && *next < count && regions[*next].start < end ? &regions[*next] : NULL;
}

/* Writes the mmap call that maps this part of the region. */
static void put_mapping(Writer *writer, const Region *region, Address start, Address end) {
    bool has_file = *region->path;
    Args args = {{start, end - start, region->access, region->flags | MAP_FIXED | MAP_NORESERVE, -1,
                  has_file ? region->offset + (start - region->start) : 0}};
    Record record = {.kind = CALL, .size = has_file ? strlen(region->path) + 1 : 0, .call = {SYS_mmap, args}};
    put(writer, record, region->path);
}

/* Writes the records that rebuild one region. Parts that the earlier survey shows mapped in the same way stay in place.
 * The others are mapped anew, except for new parts of the heap, which brk provides. */
static void put_region(Writer *writer, const Region *region) {
    if (region->kind == REGION_STACK) {
        /* sysinfo serves only to store something at the stack's lowest address, which makes the kernel grow the stack
         * that far. */
        put_call(writer, SYS_sysinfo, (Args){{region->start}});
        /* All its written pages are saved: the surveys ignore the unused part of a stack, so two processes with the
         * same hash may differ there. */
        return put_pages(writer, region->start, region->end, false);
    }
    if (region->kind == REGION_HEAP) put_call(writer, SYS_brk, (Args){{region->end}});
    for (Address start = region->start, end; start < region->end; start = end) {
        const Region *old = region_before(writer, start, region->end);
        bool was_mapped = old && old->start <= start, is_kept = was_mapped && regions_are_alike(old, region);
        end = was_mapped ? MIN(old->end, region->end) : old ? old->start : region->end;
        if (!is_kept && (was_mapped || region->kind != REGION_HEAP)) put_mapping(writer, region, start, end);
        put_pages(writer, start, end, is_kept);
    }
}

/* Writes the records that turn the memory of the earlier survey into that of the later one. */
static void put_memory(Writer *writer) {
    Address mapped_to = 0;
    for (size_t i = 0; i < writer->after->regions.count; i++) {
        const Region *region = &writer->after->regions.items[i];
        if (region_before(writer, mapped_to, region->start))
            put_call(writer, SYS_munmap, (Args){{mapped_to, region->start - mapped_to}});
        if (region->kind != REGION_KERNELS_OWN) put_region(writer, region);
        mapped_to = region->end;
    }
}

/* Whether the call only registers something with the kernel that an image can restore, such as a signal handler. If
 * restoring must repeat the call, it is added to `settings`. */
bool image_note_setting(Thread *t, long number, Args args, Settings *settings) {
    Setting setting = {.number = number, .args = args};
    /* For rt_sigaction, keep a copy of the new action, and clear the pointer for the old one, so that repeating the
     * call writes no memory. A call that only queries the action need not be repeated. */
    if (number == SYS_rt_sigaction) {
        setting.args.at[2] = 0;
        if (!args.at[1] || !peek(t->process, args.at[1], setting.action, sizeof setting.action)) return true;
    } else if (number != SYS_set_tid_address && number != SYS_set_robust_list && number != SYS_rseq) {
        return number == SYS_arch_prctl && args.at[0] == SET_THREAD_POINTER; /* saved with the registers */
    }
    APPEND(*settings, setting);
    return true;
}

/* Writes an image to `out`. The thread is stopped before a call, with these registers. `before` is the earlier survey,
 * and `after` one taken now. Returns false if the image cannot be written. */
bool image_save(Thread *t, const Registers *regs, const Settings *settings, const Survey *before, const Survey *after,
                FILE *out) {
    char vectors[MOST_VECTOR_BYTES];
    struct iovec set = {vectors, sizeof vectors};
    if (trace(t, PTRACE_GETREGSET, ARCH_VECTOR_REGISTERS, (uint64_t)&set)) return false;
    Writer writer = {.process = t->process, .before = before, .after = after, .out = out};
    put_memory(&writer);
    for (size_t i = 0; i < settings->count; i++)
        put(&writer, (Record){.kind = SETTING, .call = settings->items[i]}, "");
    put(&writer, (Record){.kind = VECTORS, .size = set.iov_len}, vectors);
    put(&writer, (Record){.kind = END, .end = {*regs, tracee_mask(t)}}, "");
    return !writer.has_failed;
}

/* Makes the call of a CALL record. If that maps a file, `path` names the file. Returns whether it succeeded. */
static bool make_call(Thread *t, Record record, const char *path) {
    enum { MAPPED_DESCRIPTOR = 4 }; /* the index of the descriptor among the arguments of mmap */
    /* brk gives no error. It returns the end of the heap, which is the old one if it has failed. */
    if (record.call.number == SYS_brk)
        return (Address)call_perform_as(t, SYS_brk, record.call.args) == record.call.args.at[0];
    if (!record.size) return call_perform_as(t, record.call.number, record.call.args) >= 0;
    long fd = call_perform_as(t, SYS_openat, (Args){{AT_FDCWD, scratch(t, 0, path, record.size), O_RDONLY}});
    record.call.args.at[MAPPED_DESCRIPTOR] = fd;
    return fd >= 0 && call_perform_as(t, SYS_mmap, record.call.args) >= 0 &&
           !call_perform_as(t, SYS_close, (Args){{fd}});
}

/* The result is ignored, since the program's own call may have failed too. */
static void repeat_setting(Thread *t, Setting setting) {
    if (setting.number == SYS_rt_sigaction) setting.args.at[1] = scratch(t, 0, setting.action, sizeof setting.action);
    call_perform_as(t, setting.number, setting.args);
}

/* Restores an image into a thread that is stopped in the call at which the earlier survey was taken. When the thread
 * resumes, it makes the call that the saved thread was about to make. Returns false if the kernel refuses a step, which
 * leaves the process unfit to run. */
bool image_restore(Thread *t, const char *image) {
    Record record;
    for (;; image += record.size) {
        memcpy(&record, image, sizeof record);
        image += sizeof record;
        if (record.kind == END) break;
        if (record.kind == CALL && !make_call(t, record, image)) return false;
        if (record.kind == SETTING) repeat_setting(t, record.call);
        /* The pages may be read-only, so `poke` would not do. */
        if (record.kind == PAGES && !poke_code(t->process, record.start, image, record.size)) return false;
        struct iovec vectors = {(void *)image, record.size};
        if (record.kind == VECTORS && trace(t, PTRACE_SETREGSET, ARCH_VECTOR_REGISTERS, (uint64_t)&vectors))
            return false;
    }
    if (t->process->shares_memory && !page_share(t)) return false; /* a survey leaves that memory out */
    Registers *regs = &record.end.regs;
    registers_call_at(regs, registers_call_address(regs), registers_call_number(regs), registers_call_args(regs));
    if (t->state != DEAD) registers_write(t->tid, regs);
    tracee_set_mask(t, record.end.mask);
    t->call.open = false;
    return true;
}
