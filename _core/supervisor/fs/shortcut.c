/* Speed: lets a program open the system's libraries and locales without a stop.
 *
 * Such opens are half of the stops of a short program, and paths.c has nothing to do about them. But a
 * seccomp filter cannot read a path. So at a place in a program that makes one, we turn the
 * instruction before its `syscall` into a jump to a gate in our page. The gate reads the path. It makes
 * a harmless call itself, with a mark that the filter lets pass, and sends any other back to be stopped.
 *
 * The mark is SHORTCUT_FOLDER in place of AT_FDCWD. The kernel ignores it, since the path is absolute.
 * The gate's machine code is in arch/.
 */
#include "fs/layer.h"

/* The same test that the gate makes. */
static bool is_harmless(const char *path, int flags) {
    for (const char *folder = GATE_FOLDERS; *folder; folder += strlen(folder) + 1)
        if (starts_with(path, folder)) return !(flags & CHANGING_FLAGS) && !strstr(path, "..");
    return false;
}

enum { MOST_TRIES = 32 }; /* after this many stopped opens, a process gets no more gates for them */

/* A free slot for a gate, or 0. It is read from the process's memory, which another process may share. */
static Address free_place(Process *p) {
    char gates[GATES_SIZE];
    if (!peek(p, p->page + GATES_AT, gates, sizeof gates)) return 0;
    for (size_t at = 0; at < sizeof gates; at += GATE_ROOM)
        if (!gates[at]) return p->page + GATES_AT + at;
    return 0;
}

/* Builds a gate for an open; or with `known`, for an fstat. Returns its address, or 0. */
static Address build_gate(Thread *t, const KnownStatus *known) {
    Address after = registers_pc(&t->regs), place = free_place(t->process);
    uint64_t code;
    char gate[GATE_ROOM];
    if (!place || !peek(t->process, after - sizeof code, &code, sizeof code)) return 0;
    size_t size =
        known ? gate_build_for_status(gate, place, &code, after, known) : gate_build(gate, place, &code, after);
    bool is_built =
        size && poke(t->process, place, gate, size) && !trace(t, PTRACE_POKETEXT, after - sizeof code, code);
    return is_built ? place : 0;
}

static bool is_closed;

bool shortcut_is_closed(void) { return is_closed; }

/* Called at an open that has stopped. It may build a gate there. */
void shortcut_note_open(Thread *t, const char *path, int flags) {
    if (!has_gates || is_closed || t->call.number != SYS_openat || !is_harmless(path, flags)) return;
    /* A gate costs as much as a stop, so skip the first open: it is often the loader's only one, for the C library. */
    int *count = &t->process->system_opens;
    if (*count < MOST_TRIES && ++*count > 1) build_gate(t, NULL);
}

static KnownStatus status_of(const File *file) {
    bool is_untouched = file && file->home == ORIGINAL && !file->changed && !file->dated;
    return is_untouched ? (KnownStatus){file->status.st_dev, file->real_date, file->status.st_mtim} : (KnownStatus){0};
}

/* Called at an fstat that has stopped. It stops only because the run must see other dates than the real ones: see
 * dates.c. A gate can give the right date without a stop, to files whose real date it knows. That pays for the dozen
 * files of a locale, which were installed together, and for Python's compiled modules, each of which gets two such
 * calls. */
void shortcut_note_status(Thread *t, const File *file) {
    Process *p = t->process;
    KnownStatus known = status_of(file);
    if (!has_gates || is_closed || t->call.number == SYS_statx || p->has_tried_status_gate || p->status_gate) return;
    if (!known.device) return;
    if (file != t->bytecode && !(starts_with(file->origin, "/usr/lib/locale/") && strstr(file->origin, "/LC_"))) return;
    p->has_tried_status_gate = true;
    p->status_gate = build_gate(t, &known);
}

/* Makes the process's gate answer fstat for this file from now on; or, with NULL, for none. */
void shortcut_expect_status(Process *p, const File *file) {
    KnownStatus known = status_of(file);
    if (p->status_gate) poke(p, p->status_gate + gate_known_at(), &known, sizeof known);
}

/* A bad pointer makes the gate fault, where the kernel would return EFAULT. If that is what this SIGSEGV
 * is, sends the call on to the kernel. */
bool shortcut_takes_fault(Thread *t) {
    Registers regs;
    siginfo_t info;
    if (!registers_read(t->tid, &regs)) return false;
    Address offset = registers_pc(&regs) - (t->process->page + GATES_AT);
    /* A code of 0 or less means that a process sent the signal, so it was no fault. */
    if (offset >= GATES_SIZE || trace(t, PTRACE_GETSIGINFO, 0, (uint64_t)&info) || info.si_code <= 0) return false;
    registers_set_pc(&regs, registers_pc(&regs) + gate_stop_at() - offset % GATE_ROOM);
    return registers_write(t->tid, &regs);
}

/* Notes that the layer now differs from the real tree at this path. If a gate could lead there, all gates are
 * closed, by emptying their lists of folders. That includes /etc, to which the libraries' links lead. */
void shortcut_note_change(const char *path) {
    bool matters = starts_with(path, "/etc/");
    for (const char *folder = GATE_FOLDERS; *folder; folder += strlen(folder) + 1)
        matters |= starts_with(path, folder) || (path[1] && starts_with(folder, path) && folder[strlen(path)] == '/');
    if (!matters || is_closed) return;
    is_closed = true;
    Process *p;
    LIST_EACH(p, all_processes, link)
        for (size_t at = 0; at < GATES_SIZE; at += GATE_ROOM)
            poke(p, p->page + GATES_AT + at + gate_folders_at(), "", 1);
}
