/* Speed: lets a program open the system's libraries and locales, and fstat some files, without a stop.
 *
 * Such opens are half of the stops of a short program, and paths.c has nothing to do about them. So they pass through
 * a gate: see processes/gates.c. The mark of such an open is SHORTCUT_FOLDER in place of AT_FDCWD. The kernel ignores
 * it, since the path is absolute.
 */
#include "fs/layer.h"

/* The folders whose files are safe to open unseen. A program's own folder may well be elsewhere in /usr, and hold a
 * FIFO. */
static const char safe_folders[] = "/usr/lib/\0/usr/lib64/\0/usr/share/\0/lib/\0/lib64/\0/etc/localtime\0";

enum { MOST_TRIES = 32 }; /* after this many stopped opens, a process gets no more gates for them */

/* The same test that the gate makes. */
static bool is_harmless(const char *path, int flags) {
    for (const char *folder = safe_folders; *folder; folder += strlen(folder) + 1)
        if (starts_with(path, folder)) return !(flags & CHANGING_FLAGS) && !strstr(path, "..");
    return false;
}

static bool is_closed;

/* Whether the run has changed a file that a gate could lead to, so that no gate for files is used any more. */
bool shortcut_is_closed(void) { return is_closed; }

/* Called at an open that has stopped. It may build a gate there. */
void shortcut_note_open(Thread *t, const char *path, int flags) {
    if (is_closed || t->call.number != SYS_openat || !is_harmless(path, flags)) return;
    /* A gate costs as much as a stop, so skip the first open: it is often the loader's only one, for the C library. */
    int *count = &t->process->system_opens;
    if (*count < MOST_TRIES && ++*count > 1) gate_install(t, OPEN_GATE, safe_folders, sizeof safe_folders);
}

/* What the gate for fstat must know of a file. It is all zeroes, and matches no file, if the run has touched it. */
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
    if (is_closed || t->call.number == SYS_statx || p->has_tried_status_gate || p->known_status) return;
    if (!known.device) return;
    if (file != t->bytecode && !(starts_with(file->origin, "/usr/lib/locale/") && strstr(file->origin, "/LC_"))) return;
    p->has_tried_status_gate = true;
    p->known_status = gate_install(t, STATUS_GATE, &known, sizeof known);
}

/* Makes the process's gate answer fstat for this file from now on; or, with NULL, for none. */
void shortcut_expect_status(Process *p, const File *file) {
    KnownStatus known = status_of(file);
    if (p->known_status) poke(p, p->known_status, &known, sizeof known);
}

/* Notes that the layer now differs from the real tree at this path. If a gate could lead there, all gates for files
 * are closed. That includes /etc, to which the libraries' links lead. */
void shortcut_note_change(const char *path) {
    bool matters = starts_with(path, "/etc/");
    for (const char *folder = safe_folders; *folder; folder += strlen(folder) + 1)
        matters |= starts_with(path, folder) || (path[1] && starts_with(folder, path) && folder[strlen(path)] == '/');
    if (!matters || is_closed) return;
    is_closed = true;
    Process *p;
    LIST_EACH(p, all_processes, link) gates_close_for_files(p);
}
