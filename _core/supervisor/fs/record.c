/* The record of a run's files: who read, wrote and synced what, and when; and which real files it looked at.
 *
 * From it, chaos/_workflow/judging/ learns what a workflow did, and a campaign's journal learns which real files a
 * result depends on.
 */
#include "fs/layer.h"

typedef struct {
    Time when;
    int64_t tree; /* -1 for the client */
    FileEffect effect;
    File *file;
    const char *path;
    const char *source; /* for a rename or a hard link, the file's earlier path; otherwise empty */
    const char *name;   /* within the watched folder, or NULL */
    int64_t offset, size;
    int64_t further_calls; /* how many later calls were merged into it */
} Event;

static ARRAY(Event) events;
/* Speed: the inputs are thousands, so they are kept as the client takes them, in three columns. */
static struct {
    Bytes paths, kinds, statuses;
} inputs;

static bool continues(const Event *event, FileEffect effect, int64_t offset) {
    if (event->effect != effect) return false;
    return effect == EFFECT_READ ||
           ((effect == EFFECT_WRITE || effect == EFFECT_APPEND) && event->offset + event->size == offset);
}

/* Records an effect. A read or write that continues an earlier one, at the same instant, is merged into it. */
void record(Tree *tree, FileEffect effect, File *file, int64_t offset, int64_t size, const char *source) {
    enum { LOOKS_BACK = 4 }; /* how many recent events to search, since a copy alternates between files */
    int64_t id = tree ? tree->id : -1;
    if (file->home == KERNEL) return;
    tape_note_effect(tree, effect, file, offset, size, source);
    if (tree) unsynced_note_use(tree->node, effect, file);
    for (size_t i = events.count; i && events.count - i < LOOKS_BACK; i--) {
        Event *event = &events.items[i - 1];
        if (event->when != virtual_now || event->tree != id) break;
        if (event->file != file) continue;
        if (!continues(event, effect, offset)) break;
        event->size = time_add(event->size, size);
        event->further_calls++;
        return;
    }
    char name[PATH_MAX];
    const char *watched_as = watch_name(file->entry, name) ? duplicate(name) : NULL;
    APPEND(events,
           (Event){virtual_now, id, effect, file, file_path(file), source ? source : "", watched_as, offset, size, 0});
}

/* Adds the record to a message. Speed: nearly all events are reads of installed software, which are left out unless
 * `whole`. */
void record_list(Bytes *message, bool whole, Time since) {
    size_t first = events.count;
    while (first && events.items[first - 1].when >= since) first--;
    for (size_t i = first; i < events.count; i++) {
        const Event *event = &events.items[i];
        if (!whole && event->effect == EFFECT_READ && !event->file->changed && !event->name) continue;
        put_number(message, event->when);
        put_number(message, event->tree);
        put_number(message, event->effect);
        put_text(message, event->path);
        put_number(message, event->file->id);
        put_number(message, event->offset);
        put_number(message, event->size);
        put_text(message, event->source);
        put_text(message, event->name ? event->name : "");
        put_number(message, event->further_calls + 1);
    }
}

static int64_t in_nanoseconds(struct timespec date) { return (int64_t)((uint64_t)date.tv_sec * SECOND + date.tv_nsec); }

/* `found` is the path's status for INPUT_FOUND, and otherwise NULL. */
void record_input(InputKind kind, const char *real_path, const struct stat *found) {
    const struct stat *s = found ? found : &(struct stat){0};
    int64_t status[] = {s->st_mode, s->st_size, in_nanoseconds(s->st_mtim), in_nanoseconds(s->st_ctim)};
    bytes_add(&inputs.paths, real_path, strlen(real_path) + 1);
    bytes_add(&inputs.kinds, &(char){kind}, 1);
    bytes_add(&inputs.statuses, status, sizeof status);
}

void record_list_inputs(Bytes *message) {
    put_bytes(message, inputs.paths.data, inputs.paths.size);
    put_bytes(message, inputs.kinds.data, inputs.kinds.size);
    put_bytes(message, inputs.statuses.data, inputs.statuses.size);
}
