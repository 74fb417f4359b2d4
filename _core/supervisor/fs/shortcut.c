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
enum { STATS_BEFORE_SHARING = 48 };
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

/* Installs a gate that uses the process's `SharedMemory`. Returns whether it did. */
static bool install_with_memory(Thread *t, GateKind kind) {
    Address memory = t->process->page + SHARED_AT;
    return !is_closed && gate_install(t, kind, &memory, sizeof memory);
}

/* What the gates must know of a file, to answer fstat. It matches no file if the run has touched this one. */
static ExpectedFile expectation(const File *file) {
    const struct stat *s = &file->status;
    bool is_untouched = (file->home == ORIGINAL || file->home == WRITABLE) && !file->changed && !file->dated;
    if (!is_untouched || file->granted) return (ExpectedFile){0};
    return (ExpectedFile){.device = s->st_dev, .real = file->real_date, .shown = {s->st_atim, s->st_mtim, s->st_ctim}};
}

/* Called at an fstat that has stopped, and may install a gate for later ones. An fstat stops only because the run must
 * see other dates than the real ones: see dates.c. The gate makes that substitution for one real date at a time. Even
 * in a short program, that is worthwhile for the dozen files of a locale, which share a date. */
void shortcut_note_status(Thread *t, File *file) {
    Process *p = t->process;
    ExpectedFile expected = expectation(file);
    const char *path = file->entry ? file_path(file) : "";
    bool is_locale = starts_with(path, "/usr/lib/locale/") && strstr(path, "/LC_");
    if (t->call.number == SYS_statx || !expected.device || !(p->shares_memory || is_locale)) return;
    expected.shown[2] = expected.shown[1]; /* the files' other dates may differ */
    if (install_with_memory(t, STATUS_GATE) && !p->shares_memory)
        poke(p, p->page + SHARED_AT, &expected, sizeof expected);
}

/* Called at a stat of a path that has stopped. A process that makes many is given our shared memory, and with that the
 * cache of cache.c and the gates below. */
void shortcut_note_stat(Thread *t) {
    Process *p = t->process;
    if (!has_gates || is_closed || p->stats == STATS_BEFORE_SHARING || ++p->stats < STATS_BEFORE_SHARING) return;
    install_with_memory(t, STATUS_GATE);
    page_share(t);
}

/* Called at an open for reading. Until the next stop, the gates answer fstat for this file, and let reads of it pass.
 * Those tell us no more than the open does, unless the client follows the file. */
void shortcut_expect_file(Thread *t, File *file) {
    ExpectedFile expected = expectation(file);
    if (!t->process->shares_memory || !expected.device) return;
    if (S_ISREG(file->status.st_mode) && !watch_follows(file)) {
        expected.inode = file->status.st_ino;
        expected.old_header = bytecode_header(t, false), expected.new_header = bytecode_header(t, true);
    }
    shared_memory->expected = expected;
    status_note_shown(t, file, "");
}

/* Called before each call that has stopped. */
void shortcut_forget_file(void) {
    if (shared_memory) shared_memory->expected = (ExpectedFile){0};
}

/* Called as a thread takes a turn. A file is expected only of the thread that has opened it. */
void shortcut_note_turn(const Thread *t) {
    static uint64_t last;
    if (t->serial != last) shortcut_forget_file();
    last = t->serial;
}

/* Called at a getdents that has stopped. The last one of each listing only learns that there is no more. */
void shortcut_note_listing(Thread *t) {
    if (t->process->shares_memory) gate_install(t, LIST_GATE, "", 0);
}

/* Called at a read that has stopped. `file` is NULL if it is no file of the layer. A monitor reads views (see views.c)
 * many times a second. They can neither block nor change, so such a process gets the gate too. */
void shortcut_note_read(Thread *t, const File *file) {
    const Process *p = t->process;
    if (t->call.number == SYS_read && (file ? p->shares_memory : p->views_opened >= VIEWS_OF_A_MONITOR))
        install_with_memory(t, READ_GATE);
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
