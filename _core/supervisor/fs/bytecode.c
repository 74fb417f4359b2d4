/* Keeps Python's compiled modules valid, although the dates of their sources seem to have moved (see dates.c).
 *
 * A .pyc file holds the date of its source. To import a module, Python looks at the source, opens the .pyc and
 * compares the two. For just that sequence of calls, we move the date that it reads as we moved the source's.
 * Otherwise every run would compile all that it imports.
 */
#include "fs/layer.h"

enum { FLAGS_AT = 4, HEADER_SIZE = 16 };

static const char *name_of(const File *file) { return file->entry ? file->entry->name : ""; }

static bool ends_with(const char *text, const char *end) {
    return strlen(text) > strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

void bytecode_note_stat(Thread *t, File *file) {
    bool has_moved = !file->dated && file->status.st_mtim.tv_sec != file->real_date.tv_sec;
    t->source = has_moved && S_ISREG(file->status.st_mode) && ends_with(name_of(file), ".py") ? file : NULL;
    t->bytecode = NULL;
}

/* Notes whether the opened file is the .pyc of the source just seen: name.py goes with name.cpython-311.pyc. */
void bytecode_note_open(Thread *t, File *file) {
    const char *source = t->source ? name_of(t->source) : NULL, *name = name_of(file);
    bool matches =
        source && !t->bytecode && ends_with(name, ".pyc") && !strncmp(name, source, strlen(source) - strlen("py"));
    t->bytecode = matches ? file : NULL;
    if (!matches) t->source = NULL;
}

/* The eight bytes at FLAGS_AT in the .pyc that the thread has opened, if that is up to date: as they are, or as they
 * are shown. They are its flags and its source's date. If the flags are not 0, it holds a hash and no date. */
uint64_t bytecode_header(const Thread *t, bool is_shown) {
    if (!t->bytecode) return 0;
    return (uint64_t)(is_shown ? t->source->status.st_mtim : t->source->real_date).tv_sec << 32;
}

/* Makes the thread's read. Speed: if we share the descriptor's offset, we read for it, which saves a stop. */
static long read_for(Thread *t, const Borrowed *borrowed) {
    static char data[65536];
    size_t room = t->call.args[2];
    if (borrowed->owner || room > sizeof data) return call_perform(t);
    long size = read(borrowed->fd, data, room);
    return size < 0 ? -errno : poke(t->process, t->call.args[1], data, size) ? size : -EFAULT;
}

/* If this is the read of that .pyc, performs it and moves the date in its header. */
void bytecode_read(Thread *t, File *file, const Borrowed *borrowed, HandlerResult *result) {
    if (t->bytecode != file || t->call.number != SYS_read) return;
    uint64_t header, real = bytecode_header(t, false), shown = bytecode_header(t, true);
    t->source = t->bytecode = NULL;
    Address at = t->call.args[1] + FLAGS_AT;
    long size = read_for(t, borrowed);
    if (size >= HEADER_SIZE && peek(t->process, at, &header, sizeof header) && header == real)
        poke(t->process, at, &shown, sizeof shown);
    *result = call_return(t, size);
}
