/* Speed: a cache of the answers to stat, which programs read without a ptrace stop.
 *
 * Python's imports and loops that wait for a file ask about the same paths again and again. The cache is in memory that
 * such programs share with us (see processes/page.c), and the gate for stat looks absolute paths up in it. It logs each
 * hit, and at the thread's next stop we account for those as for calls that have stopped. Only one thread runs at a
 * time, so nothing can have changed by then, and whether a call hits makes no difference to the run. */
#include "fs/layer.h"

/* What we know of the answer in the slot with the same index. */
typedef struct CacheSlot {
    char *path;
    int how;                  /* for `walk` */
    struct CacheSlot **owner; /* the field `cached` of the file, or of the entry that names nothing */
} CacheSlot;

static CacheSlot slots[CACHE_SLOTS];
static ARRAY(CacheSlot *) used; /* since the cache was last emptied */
static bool is_off;

/* The thread that may have hits, its tree, and the place in the log before the first hit that is not accounted for. */
static struct {
    uint64_t thread;
    int64_t tree, place;
} reader;

/* Call it with the field `cached` of a file whose status changes, or of an entry that comes to name a file. */
void cache_evict(CacheSlot *slot) {
    if (!slot || !slot->owner) return;
    shared_memory->cache[slot - slots].key = 0;
    *slot->owner = NULL;
    slot->owner = NULL;
}

/* For a change that may affect any path, such as one to a folder or a link on the way. */
void cache_empty(void) {
    while (used.count) {
        CacheSlot *slot = used.items[--used.count];
        cache_evict(slot);
        free(slot->path);
        slot->path = NULL;
    }
}

/* For a run in which an answer may depend on who asks, or when. */
void cache_turn_off(void) {
    cache_empty();
    is_off = true;
}

/* Keeps what a stat of the call's path, with these flags, would give now. That must be nothing, or a file of which we
 * see every change: an original, or a folder. */
void cache_add(Thread *t, const PathCall *call, int flags) {
    const Found *found = &call->found;
    Entry *entry = found->entry;
    File *file = found->file;
    if (is_off || !t->process->shares_memory || *call->path != '/' || !entry || found->is_volatile) return;
    if (file != entry->file || (file && file->home != ORIGINAL && !S_ISDIR(file->status.st_mode))) return;
    uint64_t key = cache_key(call->path, flags);
    CacheSlot *slot = &slots[key % CACHE_SLOTS], **owner = file ? &file->cached : &entry->cached;
    cache_evict(slot);
    cache_evict(*owner);
    if (!slot->path) APPEND(used, slot);
    free(slot->path);
    *(*owner = slot) = (CacheSlot){duplicate(call->path), flags & AT_SYMLINK_NOFOLLOW ? 0 : FOLLOW, owner};
    shared_memory->cache[slot - slots] =
        (CachedStatus){key, file ? 0 : -ENOENT, file ? file->status : (struct stat){0}};
}

/* Call it before a thread is resumed. It gets so few hits that none of them can make it due for a pause. An MPI rank,
 * or a program whose readings of the clock take time, may have to wait at any call, and so gets none. */
void cache_allow_hits(Thread *t) {
    if (!shared_memory) return;
    /* The last stop was not at a call, and may have been in the middle of a hit. */
    if (reader.thread == t->serial) return;
    if (reader.thread && shared_memory->hits_left != reader.place) tape_spoil(reader.tree);
    bool may_hit = t->process->shares_memory && !t->process->rank && !clock_readings_take_time;
    shared_memory->hits_left = reader.place = may_hit ? MIN(spin_lookups_before_pause(t), MOST_HITS) : 0;
    reader.thread = t->serial, reader.tree = t->process->tree->id;
}

/* At a stop for a call: whether the thread has had a hit that `on_cache_hit` has yet to account for. */
bool cache_has_hit(void) {
    if (reader.thread && reader.place > MAX(shared_memory->hits_left, 0)) return true;
    reader.thread = 0;
    return false;
}

/* Does all that `on_path` would have done for the next hit, but for giving the answer. */
HandlerResult on_cache_hit(Thread *t) {
    const CacheSlot *slot = &slots[shared_memory->hits[reader.place--] % CACHE_SLOTS];
    Found found;
    if (!slot->path) return GO; /* the program has written over the log */
    spin_note_lookup(t, slot->path);
    if (!walk(t, AT_FDCWD, slot->path, slot->how, &found) && found.file) status_note_shown(t, found.file, slot->path);
    return GO;
}
