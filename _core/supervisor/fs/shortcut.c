/* Speed: lets a program open the system's libraries and locales, and make some other calls on files, without a ptrace
 * stop.
 *
 * Such opens cause half of the stops of a short program, and the private layer (paths.c) would let them through
 * unchanged. So they pass through a gate: see processes/gates.c. The gate marks the open for the seccomp filter by
 * passing SHORTCUT_FOLDER in place of AT_FDCWD. The kernel ignores that argument, since the path is absolute. */
#include "fs/layer.h"

/* The folders whose files may be opened without a stop. The rest of /usr is left out, since a program's own folder may
 * be there, and may hold a FIFO, whose open can block. */
static const char safe_folders[] = "/usr/lib/\0/usr/lib64/\0/usr/share/\0/lib/\0/lib64/\0/etc/localtime\0";

enum { MOST_TRIES = 32 }; /* after this many stopped opens, a process gets no more gates for them */
enum { LISTINGS_BEFORE_GATES = 64 };
enum { VIEWS_OF_A_MONITOR = 32 }; /* a process that has opened this many views is taken to be a monitor */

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
    /* Installing a gate costs as much as a stop, so none is installed at a process's first such open. That is the
     * dynamic loader opening the C library, and is often the loader's only open. */
    int *count = &t->process->system_opens;
    if (*count < MOST_TRIES && ++*count > 1) gate_install(t, OPEN_GATE, safe_folders, sizeof safe_folders);
}

/* What the gate for fstat must know of a file. It is all zeroes, and matches no file, if the run has touched it. */
static KnownStatus status_of(const File *file) {
    bool is_untouched = file && (file->home == ORIGINAL || file->home == WRITABLE) && !file->changed && !file->dated;
    return is_untouched ? (KnownStatus){file->status.st_dev, file->real_date, file->status.st_mtim} : (KnownStatus){0};
}

/* Called at an fstat that has stopped, and may install a gate for later ones. An fstat stops only because the run must
 * see other dates than the real ones: see dates.c. The gate makes that substitution for one real date at a time. That
 * is worthwhile for the dozen files of a locale, which share a date, and for Python's .pyc files, each of which gets
 * two fstat calls. */
void shortcut_note_status(Thread *t, File *file) {
    Process *p = t->process;
    KnownStatus known = status_of(file);
    if (is_closed || t->call.number == SYS_statx || p->known_status) return;
    if (!known.device) return;
    const char *path = file->entry ? file_path(file) : "";
    if (file != t->bytecode && !(starts_with(path, "/usr/lib/locale/") && strstr(path, "/LC_"))) return;
    p->known_status = gate_install(t, STATUS_GATE, &known, sizeof known);
}

/* Makes the process's gate answer fstat for this file from now on; or, with NULL, for none. */
void shortcut_expect_status(Process *p, const File *file) {
    KnownStatus known = status_of(file);
    if (p->known_status) poke(p, p->known_status, &known, sizeof known);
}

/* Whether the process lists so many folders that gates pay, and nothing is recorded that would miss the calls. */
static bool lists_often(const Process *p) {
    return p->listings >= LISTINGS_BEFORE_GATES && !p->startup && !tape_is_recorded(p->tree);
}

/* Called at a getdents that has stopped. The last one of each listing only learns that there is no more. */
void shortcut_note_listing(Thread *t) {
    if (lists_often(t->process)) gate_install(t, LIST_GATE, "", 0);
    else t->process->listings += t->process->listings < LISTINGS_BEFORE_GATES;
}

/* Called at the open of a folder, which opendir follows with an fstat. The gate answers that until the next stop. It
 * shows one date three times, and the real owner, so those must be right for the folder. */
void shortcut_expect_folder(Process *p, const File *folder) {
    bool is_plain =
        !folder->granted && !memcmp(&folder->status.st_ctim, &folder->status.st_mtim, sizeof(struct timespec));
    if (!is_plain || !lists_often(p)) return;
    shortcut_expect_status(p, folder);
    p->expects_folder = true;
}

/* Called before each call that has stopped. */
void shortcut_forget_folder(Process *p) {
    if (p->expects_folder) shortcut_expect_status(p, NULL);
    p->expects_folder = false;
}

/* Called at a read that has stopped, of no file of the layer. A monitor reads views (see views.c) many times a second.
 * They can neither block nor change, so such a process gets a gate for them. */
void shortcut_note_read(Thread *t) {
    if (t->process->views_opened >= VIEWS_OF_A_MONITOR && t->call.number == SYS_read) gate_install(t, READ_GATE, "", 0);
}

/* Notes that the run has changed this path in its private layer. A gate would bypass the layer, so all gates for files
 * are disabled if the path is in a safe folder or is a parent of one. The same goes for /etc, since symbolic links
 * among the libraries lead there. */
void shortcut_note_change(const char *path) {
    bool matters = starts_with(path, "/etc/");
    for (const char *folder = safe_folders; *folder; folder += strlen(folder) + 1)
        matters |= starts_with(path, folder) || (path[1] && starts_with(folder, path) && folder[strlen(path)] == '/');
    if (!matters || is_closed) return;
    is_closed = true;
    Process *p;
    LIST_EACH(p, all_processes, link) gates_close(p);
}
