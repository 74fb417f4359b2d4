/* The client's watch on a folder: asks the client about operations on the files there, so that it can inject faults.
 *
 * A file is watched if it is in that folder, or was reached through a link there. Installed software is not: a
 * virtual or conda environment is left out, though it may lie in the folder.
 */
#include "fs/layer.h"

static File *watched_folder;
static WatchSettings settings;

/* A thread that waits for an answer. */
typedef struct {
    int64_t id;
    pid_t tid;
    FileOp op;
} Question;
static ARRAY(Question) questions;

void watch_configure(const char *path, WatchSettings given) {
    Found found;
    if (walk_to_file(path, &found)) fatal("cannot find the folder %s", path);
    watched_folder = found.file;
    watched_folder->watched_as = "";
    settings = given;
    if (watch_asks_during(FILE_STAT, 0, NEVER)) cache_turn_off();
}

bool watching(void) { return settings.asked_ops || settings.logs; }

/* Whether the client is asked about such operations at any time from `from` to `until`. */
bool watch_asks_during(FileOp op, Time from, Time until) {
    return settings.asked_ops & 1 << op && from <= settings.asks_until && settings.asks_from <= until;
}

bool watch_asks(FileOp op) { return watch_asks_during(op, virtual_now, virtual_now); }

/* Whether the folder holds a file of this name that the run has not made or changed. */
static bool has_original(File *folder, const char *name) {
    Entry *entry = entry_named(folder, name);
    return !entry_look_up(entry, false) && entry->file && !entry->file->changed;
}

static bool is_environment(File *file) {
    if (!S_ISDIR(file->status.st_mode)) return false;
    if (file->use == UNCHECKED)
        file->use = has_original(file, "pyvenv.cfg") || has_original(file, "conda-meta") ? ENVIRONMENT : PLAIN_FOLDER;
    return file->use == ENVIRONMENT;
}

/* Whether the entry is watched, and if so its path within the watched folder. */
bool watch_name(const Entry *entry, char name[PATH_MAX]) {
    if (!entry) return false;
    if (entry->file && entry->file->watched_as) return strcpy(name, entry->file->watched_as);
    File *folder = entry->folder;
    if (!folder || !watch_name(folder->entry, name) || (folder != watched_folder && is_environment(folder)))
        return false;
    size_t length = strlen(name);
    return (size_t)snprintf(name + length, PATH_MAX - length, "%s%s", length ? "/" : "", entry->name) <
           PATH_MAX - length;
}

/* Whether the client wants to know of each read and write of this file, which may be NULL. */
bool watch_follows(const File *file) {
    char name[PATH_MAX];
    return file && watching() && watch_name(file->entry, name);
}

/* Extends the watch to the target of a link that a walk has followed, unless the target contains the watched folder, as
 * the root does, or lies in an environment. */
void watch_note_link(const Entry *link, File *target) {
    char name[PATH_MAX], own[PATH_MAX];
    if (!watched_folder || target->home == KERNEL || !watch_name(link, name) || watch_name(target->entry, own)) return;
    for (const File *above = watched_folder; above; above = above->entry->folder)
        if (above == target) return;
    for (File *above = target; above; above = above->entry->folder)
        if (above != watched_folder && is_environment(above)) return;
    target->watched_as = duplicate(name);
}

/* Returns true if the operation may go on, as the answer in `t->call.answers` says. Otherwise the
 * thread waits for the answer or the call has failed, and the handler must return `result`. */
bool watch_permits(Thread *t, FileOp op, const Entry *entry, int64_t offset, int64_t size, HandlerResult *result) {
    static int64_t count;
    char name[PATH_MAX];
    Answer *answer = &t->call.answers[op];
    if (answer->kind == ANSWER_UNASKED) {
        if (!watch_asks(op) || !watch_name(entry, name) || !*name) return true;
        *answer = (Answer){ANSWER_ASKED, ++count};
        APPEND(questions, (Question){count, t->tid, op});
        Bytes *event = event_add(EVENT_FILE);
        put_number(event, count);
        put_number(event, t->process->tree->id);
        put_number(event, op);
        put_text(event, name);
        put_number(event, offset);
        put_number(event, size);
    }
    if (answer->kind == ANSWER_ASKED)
        *result = park(t, (Wait){.what = "the file system", .ended_by = FATAL_SIGNAL, .is_question = true});
    if (answer->kind == ANSWER_FAIL) *result = call_return(t, -answer->value);
    return answer->kind > ANSWER_ASKED && answer->kind != ANSWER_FAIL;
}

void watch_answer(int64_t id, Answer answer) {
    size_t i = questions.count;
    while (i && questions.items[i - 1].id != id) i--;
    if (!i) return;
    Question question = questions.items[i - 1];
    questions.items[i - 1] = questions.items[--questions.count];
    Thread *t = thread_find(question.tid);
    Answer *slot = t ? &t->call.answers[question.op] : NULL;
    if (!slot || slot->kind != ANSWER_ASKED || slot->value != id) return;
    *slot = answer;
    /* Only a write can be shortened. Any other operation simply goes ahead. */
    if (answer.kind > ANSWER_FAIL && question.op != FILE_WRITE) *slot = (Answer){ANSWER_PROCEED, 0};
    wake_first(t);
}
