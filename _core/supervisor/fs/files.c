/* Every way to read or write the contents of a regular file. The disk takes no virtual time, so these
 * calls keep their turn. They come here to be stamped, and to be shown to the client's watch. */
#include "fs/fs.h"

#include <sys/mman.h>

static bool name_of(const Borrowed *file, char name[PATH_MAX]) {
    return S_ISREG(file->stat.st_mode) && watch_name_of_fd(file->fd, name);
}

bool file_is_watched(const Borrowed *file) {
    char name[PATH_MAX];
    return name_of(file, name);
}

/* Where a read or write begins. */
static int64_t offset_of(Thread *t, const Borrowed *file, bool writes) {
    long number = t->call.number;
    if (writes && descriptor_flags(file) & O_APPEND) return file->stat.st_size;
    bool given = number != SYS_read && number != SYS_readv && number != SYS_write && number != SYS_writev;
    return given && (int64_t)t->call.args[3] >= 0 ? (int64_t)t->call.args[3] : descriptor_offset(file);
}

static int64_t available(const Borrowed *file, int64_t offset, size_t wanted) {
    return (int64_t)MIN(wanted, (size_t)MAX(file->stat.st_size - offset, 0));
}

/* Closes the borrowed descriptor, as do `file_write` and `file_resize`. */
HandlerResult file_read(Thread *t, const Borrowed *file) {
    char name[PATH_MAX];
    HandlerResult handled = GO;
    t->call.disk_only = true;
    if (name_of(file, name)) {
        Operation read = {.op = FILE_READ, .name = name, .offset = offset_of(t, file, false)};
        read.size = available(file, read.offset, transfer_size(t));
        if (watch_permits(t, read, &handled)) watch_log(t->process->tree, FILE_READ, name, read.size);
    }
    close(file->fd);
    return handled;
}

/* How much of a write the client lets through. */
static size_t permitted(Thread *t, size_t size) {
    const Answer *answer = &t->call.answers[FILE_WRITE];
    return answer->kind == ANSWER_SHORTEN || answer->kind == ANSWER_SHORTEN_SILENTLY ? MIN((size_t)answer->value, size)
                                                                                     : size;
}

static bool is_silent(Thread *t) { return t->call.answers[FILE_WRITE].kind == ANSWER_SHORTEN_SILENTLY; }

/* `name` is NULL for a file that is not watched. The caller's own files keep the real time. */
static void note_written(Thread *t, const Borrowed *file, const char *name, int64_t size) {
    if (!descriptor_is_outside(file)) stamp_file(file->fd, false);
    if (name) watch_log(t->process->tree, FILE_WRITE, name, size);
}

HandlerResult file_write(Thread *t, const Borrowed *file) {
    char name[PATH_MAX];
    HandlerResult handled = GO;
    Args args = call_args(t);
    bool watched = name_of(file, name);
    size_t size = watched ? transfer_size(t) : 0;
    t->call.disk_only = true;
    if (!size ||
        watch_permits(t, (Operation){FILE_WRITE, name, NULL, offset_of(t, file, true), (int64_t)size}, &handled)) {
        if (size) transfer_narrow(t, &args, 0, permitted(t, size));
        long result = call_perform_as(t, t->call.number, args);
        if (result > 0) note_written(t, file, watched ? name : NULL, result);
        handled = call_return(t, result >= 0 && is_silent(t) ? (long)size : result);
    }
    close(file->fd);
    return handled;
}

/* The position that a copy uses for one file: in the program's memory, or else the descriptor's own. */
static int64_t position(Thread *t, const Borrowed *file, Address given) {
    int64_t offset = 0;
    if (!given) return descriptor_offset(file);
    peek(t->process, given, &offset, sizeof offset);
    return offset;
}

/* sendfile or copy_file_range from one file to another: a read, and then a write. */
HandlerResult file_copy(Thread *t, const Borrowed *from, const Borrowed *to) {
    char source[PATH_MAX], target[PATH_MAX];
    HandlerResult handled;
    Args args = call_args(t);
    bool sends = t->call.number == SYS_sendfile, reads = name_of(from, source), writes = name_of(to, target);
    uint64_t *length = &args.at[sends ? 3 : 4];
    Address given = args.at[sends ? 2 : 1];
    t->call.disk_only = true;
    if (!sends && t->call.number != SYS_copy_file_range) return GO;
    int64_t offset = position(t, from, given), size = available(from, offset, *length);
    if (reads && !watch_permits(t, (Operation){FILE_READ, source, NULL, offset, size}, &handled)) return handled;
    /* The files of /proc have contents but no size. The program falls back on read and write. */
    if (writes && !from->stat.st_size) return call_return(t, -EINVAL);
    if (writes && size) {
        Operation write = {FILE_WRITE, target, NULL, position(t, to, sends ? 0 : args.at[3]), size};
        if (!watch_permits(t, write, &handled)) return handled;
        *length = permitted(t, size);
    }
    long result = call_perform_as(t, t->call.number, args);
    if (result > 0) note_written(t, to, writes ? target : NULL, result);
    if (result > 0 && reads) watch_log(t->process->tree, FILE_READ, source, result);
    if (result < 0 || !is_silent(t)) return call_return(t, result);
    offset += size;
    if (given) poke(t->process, given, &offset, sizeof offset);
    else call_perform_as(t, SYS_lseek, (Args){{args.at[sends], offset, SEEK_SET}});
    return call_return(t, size);
}

/* truncate, ftruncate and fallocate. Growing a file is a write of the new part. */
HandlerResult file_resize(Thread *t, const Borrowed *file, Args args) {
    char name[PATH_MAX];
    HandlerResult handled;
    bool watched = name_of(file, name), allocates = t->call.number == SYS_fallocate;
    int64_t end = (int64_t)(allocates ? args.at[2] + args.at[3] : args.at[1]), old = file->stat.st_size;
    int64_t growth = end > old ? end - old : 0;
    t->call.disk_only = true;
    if (!watched || !growth || watch_permits(t, (Operation){FILE_WRITE, name, NULL, old, growth}, &handled)) {
        /* These calls cannot report a part, so a shortened one does nothing. */
        bool whole = permitted(t, growth) == (size_t)growth;
        long result = whole ? call_perform_as(t, t->call.number, args) : is_silent(t) ? 0 : -ENOSPC;
        if (whole && !result) note_written(t, file, watched ? name : NULL, growth);
        handled = call_return(t, result);
    }
    close(file->fd);
    return handled;
}

HandlerResult on_resize(Thread *t) {
    Borrowed file;
    return borrow(t, (int)t->call.args[0], &file) ? file_resize(t, &file, call_args(t)) : GO;
}

/* Mapping a file counts as one read of it, or as one write if stores would reach it. Of a shortened
 * write, the rest is mapped as a private copy, so what is stored there is lost. */
HandlerResult on_mmap(Thread *t) {
    const uint64_t *args = t->call.args;
    char name[PATH_MAX];
    Borrowed file;
    HandlerResult handled;
    t->call.disk_only = true;
    if (!borrow(t, (int)args[4], &file)) return GO;
    bool watched = name_of(&file, name), writes = args[2] & PROT_WRITE && args[3] & MAP_SHARED;
    close(file.fd);
    if (!watched) return GO;
    Operation operation = {writes ? FILE_WRITE : FILE_READ, name, NULL, (int64_t)args[5], (int64_t)args[1]};
    if (!watch_permits(t, operation, &handled)) return handled;
    size_t kept = permitted(t, args[1]);
    watch_log(t->process->tree, operation.op, name, (int64_t)kept);
    if (kept == args[1]) return GO;
    if (!is_silent(t)) return call_return(t, -ENOSPC);
    kept -= kept % PAGE_SIZE;
    long start = call_perform(t);
    Args rest = {{start + kept, args[1] - kept, args[2], MAP_PRIVATE | MAP_FIXED, args[4], args[5] + kept}};
    if (start > 0) call_perform_as(t, SYS_mmap, rest);
    return call_return(t, start);
}

/* A copy by reference would be neither stamped nor watched. Programs fall back on a plain copy. */
HandlerResult on_clone_file(Thread *t) {
    t->call.disk_only = true;
    return call_return(t, -EOPNOTSUPP);
}
