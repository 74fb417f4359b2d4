/* Records tapes. A tape holds one process tree's file lookups ("looks"), with hashes of their answers, and its changes
 * to files, so that another run can repeat the changes without starting the tree: see replay.c. If the tree interacts
 * with the rest of the run in a way that cannot be replayed, its tape is "spoilt", and is discarded. The functions that
 * note lookups and effects also pass them to footprint.c. */
#include "fs/layer.h"

enum { MOST_BYTES = 256 << 20, MOST_STEPS = 4 << 20 }; /* of all tapes together */
enum { INCIDENTAL = 1 << LOOK_INCIDENTAL, AS_AT_START = 1 << LOOK_AS_AT_START };

/* When a step happened: its place in the order of all steps, and its virtual time. */
typedef struct {
    int64_t position; /* among the steps of all tapes */
    Time when;
} Moment;

/* What `is_search_for_modules` knows of one process that has made a stat of the run's folder by its absolute path. */
typedef struct {
    pid_t pid;
    const File *folder;
    /* How many such stats there were; and the tape's `calls` at the latest of them, and at the latest look that
     * `is_search_for_modules` accepted. */
    int64_t times_shown, shown_at, searched_at;
} Importer;

/* One step of a tape. A look that is repeated with the same answer is one step, with its first and last moments. */
typedef struct Step {
    struct Tape *tape;
    StepKind kind;
    int64_t numbers[3]; /* as `replay_step` takes them; for a look, its signatures and its flags */
    Moment first, last;
    const Entry *entry;
    const char *path, *source;
    const char *folder;       /* for a look: the path that its entry's folder had */
    const Importer *importer; /* for a look that may be part of this process's search for modules */
    Bytes data;
    struct Step *next; /* in its bucket, for a look */
} Step;

typedef struct Tape {
    ARRAY(Step *) steps;
    Time began;    /* on the wall clock */
    int64_t calls; /* how many of the tree's system calls have stopped */
    bool is_spoilt;
    ARRAY(Importer *) importers;
} Tape;

static ARRAY(Tape *) tapes;  /* indexed by the tree's id */
static Step *looks[1 << 16]; /* a hash table of lookups, by tape, kind and entry */
static int64_t position, kept_bytes, kept_steps;
static Time last_call = -1;
static bool is_on;

void tapes_configure(bool may_tape) { is_on = may_tape; }

bool tapes_are_on(void) { return is_on; }

int64_t tapes_position(void) { return position; }

/* The virtual time of the latest system call by a real process, as opposed to a replayed one; or -1. */
Time tapes_last_call(void) { return last_call; }

/* Begins a tape. Call it before the tree starts. */
void tape_begin(int64_t tree) {
    while ((int64_t)tapes.count <= tree) APPEND(tapes, NULL);
    tapes.items[tree] = allocate(sizeof(Tape));
    tapes.items[tree]->began = time_add(clock_epoch, virtual_now);
}

static Tape *tape_of(int64_t tree) {
    Tape *tape = tree >= 0 && tree < (int64_t)tapes.count ? tapes.items[tree] : NULL;
    return tape && !tape->is_spoilt ? tape : NULL;
}

void tape_spoil(int64_t tree) {
    if (tape_of(tree)) tape_of(tree)->is_spoilt = true;
}

/* Counts a call, and returns whether the thread's tree is being taped. */
bool tape_count_call(Thread *t) {
    Tape *tape = tape_of(t->process->tree->id);
    last_call = virtual_now;
    if (!tape) return false;
    tape->calls += !t->call.waited;
    return true;
}

static Step *add(Tape *tape, StepKind kind, const Entry *entry, const char *path) {
    Step *step = allocate(sizeof *step);
    Moment now = {++position, virtual_now};
    *step = (Step){.tape = tape, .kind = kind, .first = now, .last = now, .entry = entry, .path = path};
    APPEND(tape->steps, step);
    tape->is_spoilt |= ++kept_steps > MOST_STEPS;
    return step;
}

/* Whether the look would have had the same answer when the tree started. */
static bool is_as_at_start(const Tape *tape, const Entry *entry) {
    if (!entry->file && !entry->changed) return true;
    return from_timespec((entry->file ? entry->file : entry->folder)->status.st_ctim) < tape->began;
}

static Importer *importer_of(const Tape *tape, const Process *p) {
    for (size_t i = tape->importers.count; i--;)
        if (tape->importers.items[i]->pid == p->pid) return tape->importers.items[i];
    return NULL;
}

/* Whether the lookup looks like Python's search for modules. The run's folder is usually on `sys.path`, so Python stats
 * it at each import, and may then list it and examine its entries. Other jobs' outputs that it sees there do not affect
 * the program. */
static bool is_search_for_modules(const Tape *tape, Importer *importer, StepKind kind, const Entry *entry) {
    enum { CALLS_OF_A_LISTING = 5 };
    if (!importer || !entry->file || kind == STEP_CONTENTS) return false;
    /* A search begins with a listing of the folder just after a stat of it. It goes on with looks at the folder's
     * entries, as long as each comes within two calls of the one before. */
    bool begins = kind == STEP_LISTING && entry->file == importer->folder &&
                  tape->calls - importer->shown_at < CALLS_OF_A_LISTING;
    bool goes_on = entry->folder == importer->folder && tape->calls - importer->searched_at <= 2;
    if (begins || goes_on) importer->searched_at = tape->calls;
    return begins || goes_on;
}

/* A step's last number, which for a look is its flags, once the tree has ended. A process is taken to have been Python
 * if it has made FEWEST_IMPORTS stats of the run's folder, and then its searches for modules are incidental. */
static int64_t final_flags(const Step *step) {
    enum { FEWEST_IMPORTS = 20 };
    return step->numbers[2] | (step->importer && step->importer->times_shown >= FEWEST_IMPORTS ? INCIDENTAL : 0);
}

/* Adds a lookup to the tape, or extends the step of an identical earlier one. */
static void look(Tape *tape, StepKind kind, Entry *entry, int flags, const Importer *importer) {
    Signature now = replay_signature(kind, entry);
    Step **bucket = &looks[mix((uintptr_t)tape + kind, (uintptr_t)entry) % COUNT(looks)], *step = *bucket;
    while (step && (step->tape != tape || step->entry != entry || step->kind != kind)) step = step->next;
    const char *folder = entry->folder ? file_path(entry->folder) : NULL;
    /* A lookup is merged into the previous one of its kind if the path and the answer are the same. But a lookup that
     * matters is never merged into one that may be marked INCIDENTAL, whose answer a replay may ignore. */
    if (step && step->folder == folder && (uint64_t)step->numbers[0] == now.exact &&
        (flags || (!(step->numbers[2] & INCIDENTAL) && (!step->importer || step->importer == importer)))) {
        step->last = (Moment){++position, virtual_now};
        return;
    }
    step = add(tape, kind, entry, duplicate(entry_path(entry)));
    step->numbers[0] = (int64_t)now.exact;
    step->numbers[1] = (int64_t)now.rough;
    step->numbers[2] = flags | (is_as_at_start(tape, entry) ? AS_AT_START : 0);
    step->folder = folder;
    step->importer = importer;
    step->next = *bucket;
    *bucket = step;
}

static void note_look(Thread *t, StepKind kind, Entry *entry, int flags) {
    footprint_note_look(kind, entry);
    Tape *tape = tape_of(t->process->tree->id);
    if (!tape) return;
    Importer *importer = importer_of(tape, t->process);
    look(tape, kind, entry, flags, is_search_for_modules(tape, importer, kind, entry) ? importer : NULL);
}

static void spoil(Thread *t) {
    footprint_spoil();
    tape_spoil(t->process->tree->id);
}

/* The run's process whose folder in /proc this entry is, or NULL. */
static Process *process_shown_by(const Entry *entry) {
    return strcmp(file_path(entry->folder), "/proc") ? NULL : process_find(atoi(entry->name));
}

/* Notes that the resolution of a path has looked up this entry, as its last component or an earlier one. */
void tape_note_name(Thread *t, Entry *entry) {
    if (!is_on || !t) return;
    mode_t mode = entry->file ? entry->file->status.st_mode : 0;
    Process *shown = entry->home == KERNEL ? process_shown_by(entry) : NULL;
    /* A look at another process cannot be compared between runs. It spoils a footprint, and also a tape if that process
     * is in another tree. A socket or a FIFO, through which trees could meet, spoils both. */
    if (shown && shown != t->process) footprint_spoil();
    if (entry->home == KERNEL ? shown && shown->tree != t->process->tree : S_ISSOCK(mode) || S_ISFIFO(mode)) spoil(t);
    else if (entry->home != KERNEL) note_look(t, STEP_NAME, entry, 0);
}

/* Notes a stat. `path` is empty for an fstat, which is marked as incidental, since programs mostly use it only for the
 * file's type or a buffer size. */
void tape_note_status(Thread *t, File *file, const char *path) {
    if (!is_on || file->home == KERNEL || !file_has_name(file)) return;
    note_look(t, STEP_STATUS, file->entry, *path ? 0 : INCIDENTAL);
    Tape *tape = tape_of(t->process->tree->id);
    char name[PATH_MAX];
    /* The rest counts stats of the run's folder itself by its absolute path, for `is_search_for_modules`. */
    if (!tape || *path != '/' || !S_ISDIR(file->status.st_mode) || !watch_name(file->entry, name) || *name) return;
    Importer *importer = importer_of(tape, t->process);
    if (!importer) {
        APPEND(tape->importers, importer = allocate(sizeof *importer));
        *importer = (Importer){.pid = t->process->pid, .folder = file, .searched_at = INT32_MIN};
    }
    importer->times_shown++;
    importer->shown_at = tape->calls;
}

void tape_note_listing(Thread *t, File *folder) {
    if (!is_on || !file_has_name(folder)) return;
    if (folder->home != KERNEL) note_look(t, STEP_LISTING, folder->entry, 0);
    else if (!strcmp(file_path(folder), "/proc")) spoil(t);
}

/* Copies the bytes just written from the file into the step. Returns false if it cannot, or the tapes are full. */
static bool keep_written(Step *step, File *file, int64_t offset, int64_t size) {
    char path[PATH_MAX];
    if ((kept_bytes += size) > MOST_BYTES || !file_backing(file, path)) return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    step->data = (Bytes){allocate(size + 1), size, size + 1};
    bool is_whole = fd >= 0 && pread(fd, step->data.data, size, offset) == size;
    if (fd >= 0) close(fd);
    return is_whole;
}

/* A rename that replaces a file is recorded as a removal first. This drops that removal, and returns whether there
 * was one. */
static bool take_back_removal(Tape *tape, const Entry *entry) {
    const Step *last = tape->steps.count ? tape->steps.items[tape->steps.count - 1] : NULL;
    bool replaces = last && last->kind == STEP_EFFECT && last->numbers[0] == EFFECT_REMOVE && last->entry == entry &&
                    last->first.position == position;
    tape->steps.count -= replaces;
    return replaces;
}

/* Notes a read or a change; `record` in record.c calls it for each. A file with no name is ignored until it is given
 * one, since other trees cannot reach it. */
void tape_note_effect(Tree *tree, FileEffect effect, File *file, int64_t offset, int64_t size, const char *source) {
    if (effect != EFFECT_READ) file->contents_hash = 0;
    footprint_note_effect(effect, file, offset, size);
    Tape *tape = tree ? tape_of(tree->id) : NULL;
    if (!tape || !file_has_name(file)) return;
    mode_t mode = file->status.st_mode;
    bool is_plain = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
    /* A replay cannot repeat the use of a special file or of one that was mapped for writing, a change to the real
     * tree, or a link that gives a nameless file its first name. */
    tape->is_spoilt |= !is_plain || file->mapped.tv_sec || (file->home == WRITABLE && effect != EFFECT_READ) ||
                       (effect == EFFECT_LINK && file->status.st_nlink == 1);
    if (effect == EFFECT_READ) look(tape, STEP_CONTENTS, file->entry, 0, NULL);
    char name[PATH_MAX];
    /* A read gets a step of its own only if the run has changed the file, or it is in the run's folder. */
    if (effect == EFFECT_READ && !file->changed && !watch_name(file->entry, name)) return;
    /* A rename has no offset, so that number says whether it replaced a file. For a creation it holds the mode. */
    if (effect == EFFECT_RENAME) offset = take_back_removal(tape, file->entry);
    Step *step = add(tape, STEP_EFFECT, file->entry, file_path(file));
    memcpy(step->numbers, (int64_t[]){effect, effect == EFFECT_CREATE ? mode : offset, size}, sizeof step->numbers);
    step->source = source;
    if (effect == EFFECT_WRITE || effect == EFFECT_APPEND) tape->is_spoilt |= !keep_written(step, file, offset, size);
}

/* Notes a mkdir that found the folder already made by the run. In a replay this tree may come first, and must then
 * create it. */
void tape_note_needed_folder(Thread *t, File *folder) {
    Tape *tape = tape_of(t->process->tree->id);
    if (tape && folder->home == PRIVATE && file_has_name(folder))
        add(tape, STEP_NEEDED_FOLDER, folder->entry, file_path(folder))->numbers[1] = folder->status.st_mode;
}

/* Adds the target to the step that has just made a symbolic link. */
void tape_note_target(Thread *t, const File *link) {
    Tape *tape = tape_of(t->process->tree->id);
    if (tape) tape->steps.items[tape->steps.count - 1]->source = duplicate(link->target);
}

/* Notes a call that may have set the file's dates, or its mode. */
void tape_note_setting(Thread *t, File *file, StepKind kind) {
    Tape *tape = tape_of(t->process->tree->id);
    if (!tape || !file || file->home == KERNEL || !file_has_name(file)) return;
    const struct stat *status = &file->status;
    /* A call that has set anything has also given the file the present time as its ctime. */
    if (from_timespec(status->st_ctim) != time_add(clock_epoch, virtual_now)) return;
    /* A replay cannot repeat a change to a real file, or a change of owner. */
    tape->is_spoilt |= file->home == WRITABLE || status->st_uid != geteuid();
    int64_t numbers[] = {status->st_mode, from_timespec(status->st_atim), from_timespec(status->st_mtim)};
    memcpy(add(tape, kind, file->entry, file_path(file))->numbers, numbers, sizeof numbers);
}

/* Whether the step is a lookup of installed software, that is, of an unchanged path outside the run's folder. Nearly
 * all steps are, and they are not sent to the client. Instead it checks once, for all tapes, that a run has changed
 * none of those paths: see `_check_software` in chaos/_runtime/replay/player.py. */
static bool is_at_software(const Step *step) {
    char name[PATH_MAX];
    const Entry *entry = step->entry;
    const File *file = entry->file;
    return step->kind <= STEP_LISTING && entry->home == ORIGINAL && !entry->changed && !watch_name(entry, name) &&
           !(file && (file->dated || file->home == PRIVATE)) && !(entry->folder && entry->folder->home == PRIVATE);
}

static void put_step(Bytes *message, const Step *step, Moment moment) {
    put_number(message, moment.position);
    put_number(message, moment.when);
    put_number(message, step->kind);
    put_number(message, step->numbers[0]);
    put_number(message, step->numbers[1]);
    put_number(message, final_flags(step));
    char name[PATH_MAX];
    put_text(message, step->path);
    put_text(message, watch_name(step->entry, name) ? name : "");
    put_text(message, step->source ? step->source : "");
    put_bytes(message, step->data.data ? step->data.data : "", step->data.size);
}

/* Appends the tree's count of calls and its steps to the message; or nothing, if the tape is spoilt. */
void tape_list(int64_t tree, Bytes *message) {
    const Tape *tape = tape_of(tree);
    if (!tape) return;
    put_number(message, tape->calls);
    for (size_t i = 0; i < tape->steps.count; i++) {
        const Step *step = tape->steps.items[i];
        if (is_at_software(step)) continue;
        put_step(message, step, step->first);
        if (step->last.position != step->first.position) put_step(message, step, step->last);
    }
}
