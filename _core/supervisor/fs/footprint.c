/* The footprint of a process's start-up (see dispatch/startups.c) lists its file lookups, or "looks", each with a hash
 * of the answer. Another run may skip the start-up only if every lookup would get the same answer there. The footprint
 * also lists the reads that such a run must add to its log of file uses (record.c). */
#include "fs/layer.h"

/* A footprint is a series of these, each followed by its path. */
typedef struct {
    StepKind kind;              /* a look, or STEP_EFFECT for a read */
    bool is_watched;            /* the file is in the run's folder, where faults may apply: see watch.c */
    uint64_t answer;            /* for a lookup: the `exact` hash of its `Signature` */
    int64_t call, offset, size; /* of a read; `call` is the index of its system call within the start-up */
    size_t path_size;
} Use;

static Footprint *current;

/* Directs later notes to this footprint, as part of the start-up's call number `call`. NULL turns noting off. */
void footprint_follow(Footprint *footprint, int64_t call) {
    if ((current = footprint)) footprint->call = call;
}

static void add(Use use, const Entry *entry) {
    char name[PATH_MAX];
    const char *path = entry_path(entry);
    /* The run's folder itself has the empty name, and counts as watched only when it is listed. */
    use.is_watched = watch_name(entry, name) && (*name || use.kind == STEP_LISTING);
    use.path_size = strlen(path) + 1;
    bytes_add(&current->uses, &use, sizeof use);
    bytes_add(&current->uses, path, use.path_size);
}

/* Marks the current start-up, if any, as one that cannot be skipped. */
void footprint_spoil(void) {
    if (current) current->is_spoilt = true;
}

/* Adds a lookup, unless the cache `marks` shows that the same one was added recently with the same answer. */
void footprint_note_look(StepKind kind, Entry *entry) {
    if (!current) return;
    uint64_t answer = replay_signature(kind, entry).exact, mark = mix(mix((uintptr_t)entry, kind), answer);
    uint64_t *lately = &current->marks[mark % COUNT(current->marks)];
    if (*lately != mark) add((Use){.kind = kind, .answer = answer}, entry);
    *lately = mark;
}

/* Notes a read. Any other effect spoils the footprint, and so does reading a file that has no name or has been mapped
 * for writing. The read itself is kept only if the run has changed the file, or it is in the run's folder. */
void footprint_note_effect(FileEffect effect, File *file, int64_t offset, int64_t size) {
    char name[PATH_MAX];
    if (!current) return;
    if (effect != EFFECT_READ || !file_has_name(file) || file->mapped.tv_sec) return footprint_spoil();
    footprint_note_look(STEP_CONTENTS, file->entry);
    if (file->changed || watch_name(file->entry, name))
        add((Use){.kind = STEP_EFFECT, .call = current->call, .offset = offset, .size = size}, file->entry);
}

/* Notes a file that the process has mapped. Returns whether another run could map it in the same state, which requires
 * a regular file of the real file system that the run has not replaced. */
bool footprint_note_mapping(const char *real_path) {
    Found found;
    if (starts_with(real_path, store_folder()) || walk_to_file(real_path, &found)) return false;
    if (found.diverted || !found.entry || found.file->home != ORIGINAL || !S_ISREG(found.file->status.st_mode))
        return false;
    footprint_note_look(STEP_CONTENTS, found.entry);
    return true;
}

/* Reads the use at the start of `uses`, and returns its path. */
static const char *peek_use(Slice uses, Use *use) {
    memcpy(use, uses.data, sizeof *use);
    return uses.data + sizeof *use;
}

/* Whether the client would be asked about the call that made this use, and might inject a fault there. */
static bool may_be_hit(const Use *use, Time from, Time until) {
    bool reads = use->kind == STEP_EFFECT || use->kind == STEP_CONTENTS;
    return use->is_watched && (watch_asks_during(FILE_OPEN, from, until) || watch_asks_during(FILE_STAT, from, until) ||
                               (reads && watch_asks_during(FILE_READ, from, until)));
}

/* Whether the start-up may be skipped on this node, over that span of time: every lookup would get the same answer now,
 * and no file fault could apply to one. It is also false once the run has changed the system files that shortcut.c
 * opens without a stop, since the footprint has no record of those opens. */
bool footprint_holds(Slice uses, const Node *node, Time from, Time until) {
    Use use;
    for (; uses.size; slice_take(&uses, sizeof use + use.path_size)) {
        const char *path = peek_use(uses, &use);
        if (may_be_hit(&use, from, until)) return false;
        if (use.kind != STEP_EFFECT && replay_look(use.kind, path, node).exact != use.answer) return false;
    }
    return !shortcut_is_closed();
}

/* Logs the reads that the start-up made up to and including its call number `call`, and drops them from `uses`. */
void footprint_repeat_reads(Slice *uses, Tree *tree, int64_t call) {
    Use use;
    for (; uses->size; slice_take(uses, sizeof use + use.path_size)) {
        const char *path = peek_use(*uses, &use);
        if (use.kind != STEP_EFFECT) continue;
        if (use.call > call) return;
        replay_step(tree,
                    &(TapeStep){.kind = STEP_EFFECT, .numbers = {EFFECT_READ, use.offset, use.size}, .path = path});
    }
}
