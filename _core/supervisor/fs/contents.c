/* Every way to read or write the contents of a regular file. The disk takes no virtual time, so a thread keeps its
 * turn through these calls. They come here to be dated and recorded, and to be shown to the client's watch. */
#include "fs/layer.h"

#include <sys/mman.h>

/* The file behind a descriptor, or NULL if it is not in the run's tree, such as the caller's own standard output. */
static File *file_of(const Borrowed *borrowed) {
    return S_ISREG(borrowed->stat.st_mode) && !descriptor_is_outside(borrowed) ? file_with(&borrowed->stat) : NULL;
}

bool file_is_watched(const Borrowed *borrowed) { return watch_follows(file_of(borrowed)); }

/* Where a read or write begins. */
static int64_t offset_of(Thread *t, const Borrowed *borrowed) {
    long number = t->call.number;
    bool given = number != SYS_read && number != SYS_readv && number != SYS_write && number != SYS_writev;
    return given && (int64_t)t->call.args[3] >= 0 ? (int64_t)t->call.args[3] : descriptor_offset(borrowed);
}

/* How many of the `wanted` bytes the file has from this offset on. */
static int64_t available(const Borrowed *borrowed, int64_t offset, size_t wanted) {
    return (int64_t)MIN(wanted, (size_t)MAX(borrowed->stat.st_size - offset, 0));
}

/* Handles a read. Speed: unless the file is watched, the record notes only that it was read, and not the offset or
 * size. */
HandlerResult file_read(Thread *t, const Borrowed *borrowed) {
    File *file = file_of(borrowed);
    HandlerResult result = GO;
    bool is_permitted = true;
    t->call.disk_only = true;
    if (file) {
        int64_t offset = watch_follows(file) ? offset_of(t, borrowed) : 0;
        int64_t size = watch_follows(file) ? available(borrowed, offset, transfer_size(t)) : 0;
        is_permitted = watch_permits(t, FILE_READ, file->entry, offset, size, &result);
        if (is_permitted) record(t->process->tree, EFFECT_READ, file, offset, size, NULL);
    }
    if (file && is_permitted) bytecode_read(t, file, borrowed, &result);
    shortcut_note_read(t, file);
    close(borrowed->fd);
    return result;
}

/* How much of a write the client lets through. */
static size_t permitted(Thread *t, size_t size) {
    const Answer *answer = &t->call.answers[FILE_WRITE];
    bool is_shortened = answer->kind == ANSWER_SHORTEN || answer->kind == ANSWER_SHORTEN_SILENTLY;
    return is_shortened ? MIN((size_t)answer->value, size) : size;
}

/* Whether the client has shortened the write, but the program is to be told that all was written. */
static bool is_silent(Thread *t) { return t->call.answers[FILE_WRITE].kind == ANSWER_SHORTEN_SILENTLY; }

/* Notes what came of a call that was to store `wanted` bytes. */
static void note_written(Thread *t, File *file, FileEffect effect, int64_t offset, size_t wanted, long result) {
    if (file->home == PRIVATE && result < 0) store_check_error((int)-result);
    if (file->home == PRIVATE && result >= 0 && (size_t)result < wanted) store_check_room();
    if (result <= 0) return;
    dates_note_written(file);
    record(t->process->tree, effect, file, offset, result, NULL);
}

/* Notes what a splice from a pipe has written. */
void file_note_spliced(Thread *t, const Borrowed *borrowed, long result) {
    File *file = file_of(borrowed);
    if (file) note_written(t, file, EFFECT_WRITE, MAX(descriptor_offset(borrowed) - result, 0), 0, result);
}

static bool is_synchronous(Thread *t, int flags) {
    enum { SYNCING_FLAGS = 6 }; /* RWF_DSYNC and RWF_SYNC */
    return flags & O_DSYNC || (t->call.number == SYS_pwritev2 && t->call.args[5] & SYNCING_FLAGS);
}

HandlerResult file_write(Thread *t, const Borrowed *borrowed) {
    File *file = file_of(borrowed);
    size_t size = file ? transfer_size(t) : 0;
    HandlerResult result = GO;
    t->call.disk_only = true;
    if (size) {
        int flags = descriptor_flags(borrowed);
        bool appends = flags & O_APPEND;
        int64_t offset = appends ? borrowed->stat.st_size : offset_of(t, borrowed);
        if (watch_permits(t, FILE_WRITE, file->entry, offset, (int64_t)size, &result)) {
            Args args = call_args(t);
            transfer_narrow(t, &args, 0, permitted(t, size));
            unsynced_note_write(t->process->tree->node, file, offset, permitted(t, size), borrowed->stat.st_size);
            long written = call_perform_as(t, t->call.number, args);
            note_written(t, file, appends ? EFFECT_APPEND : EFFECT_WRITE, offset, permitted(t, size), written);
            if (written > 0 && is_synchronous(t, flags)) record(t->process->tree, EFFECT_SYNC, file, 0, 0, NULL);
            result = call_return(t, written >= 0 && is_silent(t) ? (long)size : written);
        }
    }
    close(borrowed->fd);
    return result;
}

/* The position that a copy uses for one file: in the program's memory, or else the descriptor's own. */
static int64_t position(Thread *t, const Borrowed *borrowed, Address given) {
    int64_t offset = 0;
    if (!given) return descriptor_offset(borrowed);
    peek(t->process, given, &offset, sizeof offset);
    return offset;
}

/* sendfile or copy_file_range from one file to another: a read, and then a write. */
HandlerResult file_copy(Thread *t, const Borrowed *from, const Borrowed *to) {
    File *source = file_of(from), *target = file_of(to);
    HandlerResult result;
    Args args = call_args(t);
    bool sends = t->call.number == SYS_sendfile;
    uint64_t *length = &args.at[sends ? 3 : 4];
    Address given = args.at[sends ? 2 : 1];
    t->call.disk_only = true;
    if (!sends && t->call.number != SYS_copy_file_range) return GO;
    int64_t offset = position(t, from, given), size = available(from, offset, *length);
    int64_t target_offset = position(t, to, sends ? 0 : args.at[3]);
    if (source && !watch_permits(t, FILE_READ, source->entry, offset, size, &result)) return result;
    /* The files of /proc have contents but no size. On EINVAL the program falls back on read and write. */
    if (watch_follows(target) && !from->stat.st_size) return call_return(t, -EINVAL);
    if (watch_follows(target) && size) {
        if (!watch_permits(t, FILE_WRITE, target->entry, target_offset, size, &result)) return result;
        *length = permitted(t, size);
    }
    if (target)
        unsynced_note_write(t->process->tree->node, target, target_offset, MIN(*length, (size_t)size),
                            to->stat.st_size);
    long copied = call_perform_as(t, t->call.number, args);
    if (target) note_written(t, target, EFFECT_WRITE, target_offset, permitted(t, size), copied);
    if (source && copied > 0) record(t->process->tree, EFFECT_READ, source, offset, copied, NULL);
    if (copied < 0 || !is_silent(t)) return call_return(t, copied);
    /* A silently shortened copy claims the whole size, so the position in the source must move on by that much. */
    offset += size;
    if (given) poke(t->process, given, &offset, sizeof offset);
    else call_perform_as(t, SYS_lseek, (Args){{args.at[sends], offset, SEEK_SET}});
    return call_return(t, size);
}

/* truncate, ftruncate and fallocate. To the client's watch, growing a file is a write of the new part. */
HandlerResult file_resize(Thread *t, File *file, int64_t old_size, Args args) {
    HandlerResult result;
    bool allocates = t->call.number == SYS_fallocate;
    int64_t end = (int64_t)(allocates ? args.at[2] + args.at[3] : args.at[1]);
    int64_t growth = end > old_size ? end - old_size : 0;
    if (growth && !watch_permits(t, FILE_WRITE, file->entry, old_size, growth, &result)) return result;
    /* These calls cannot report partial success, so a shortened one does nothing. */
    if (permitted(t, growth) < (size_t)growth) return call_return(t, is_silent(t) ? 0 : -ENOSPC);
    long error = call_perform_as(t, t->call.number, args);
    if (file->home == PRIVATE) store_check_error((int)-error);
    if (error) return call_return(t, error);
    dates_note_written(file);
    record(t->process->tree, EFFECT_TRUNCATE, file, allocates ? MAX(end, old_size) : end, growth, NULL);
    return call_return(t, 0);
}

HandlerResult on_resize(Thread *t) {
    struct stat actual;
    t->call.disk_only = true;
    File *file = file_of_descriptor(t, (int)t->call.args[0], &actual);
    return file && S_ISREG(actual.st_mode) ? file_resize(t, file, actual.st_size, call_args(t)) : GO;
}

/* Mapping a file counts as one read of it, or as one write if stores would reach it. For a shortened write, the rest
 * is mapped as a private copy, so what is stored there is lost. */
HandlerResult on_mmap(Thread *t) {
    const uint64_t *args = t->call.args;
    struct stat actual;
    HandlerResult result;
    t->call.disk_only = true;
    File *file = args[3] & MAP_ANONYMOUS ? NULL : file_of_descriptor(t, (int)args[4], &actual);
    if (!file || !S_ISREG(actual.st_mode)) return GO;
    bool writes = args[2] & PROT_WRITE && args[3] & MAP_SHARED && file->home != ORIGINAL;
    int64_t offset = (int64_t)args[5];
    if (!watch_permits(t, writes ? FILE_WRITE : FILE_READ, file->entry, offset, (int64_t)args[1], &result))
        return result;
    size_t kept = permitted(t, args[1]);
    if (writes) dates_note_mapped(file);
    record(t->process->tree, writes ? EFFECT_WRITE : EFFECT_READ, file, offset, (int64_t)kept, NULL);
    if (kept == args[1]) return GO;
    if (!is_silent(t)) return call_return(t, -ENOSPC);
    kept -= kept % getpagesize();
    long start = call_perform(t);
    Args rest = {{start + kept, args[1] - kept, args[2], MAP_PRIVATE | MAP_FIXED, args[4], args[5] + kept}};
    if (start > 0) call_perform_as(t, SYS_mmap, rest);
    return call_return(t, start);
}

/* fsync and fdatasync. The store does not outlast the run, so nothing there needs to reach the disk. */
HandlerResult on_sync(Thread *t) {
    struct stat actual;
    HandlerResult result;
    t->call.disk_only = true;
    File *file = file_of_descriptor(t, (int)t->call.args[0], &actual);
    if (!file || file->home == KERNEL || !(S_ISREG(actual.st_mode) || S_ISDIR(actual.st_mode))) return GO;
    if (!watch_permits(t, FILE_SYNC, file->entry, 0, actual.st_size, &result)) return result;
    record(t->process->tree, EFFECT_SYNC, file, 0, 0, NULL);
    return file->home == WRITABLE ? GO : call_return(t, 0);
}
