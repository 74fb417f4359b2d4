/* Who a thread is, and what it may do with a file. The layer makes the checks that the kernel would.
 *
 * Only under root can a process change its user, as servers do. Until one tries, all have our user.
 */
#include "fs/layer.h"

typedef struct {
    uid_t id;
    ARRAY(gid_t) groups;
} User;

static uint64_t changes; /* counts attempts to change a user or a group */

/* setuid and its like. */
HandlerResult on_set_user(Thread *t) {
    t->call.disk_only = true;
    if (geteuid()) return GO;
    changes++;
    cache_turn_off();
    return GO;
}

/* Reads a process's user and groups. The last numbers on the Uid and Gid lines are those that count for files. */
static void read_user(User *user, const char *process) {
    Bytes status = read_file("/proc/%s/status", process);
    char *ids = strstr(status.data, "\nUid:"), *groups = strstr(status.data, "\nGroups:");
    gid_t group = getegid();
    user->id = geteuid();
    user->groups.count = 0;
    if (ids) sscanf(ids, "\nUid: %*u %*u %*u %u\nGid: %*u %*u %*u %u", &user->id, &group);
    APPEND(user->groups, group);
    if (groups) groups += strlen("\nGroups:");
    for (int length; groups && sscanf(groups, "%*[ \t]%u%n", &group, &length) == 1; groups += length)
        APPEND(user->groups, group);
    free(status.data);
}

/* The thread's user, or with NULL the supervisor's. */
static const User *user_of(Thread *t) {
    static User ours, theirs;
    static uint64_t thread, known_changes;
    if (!ours.groups.count) read_user(&ours, "self");
    if (!t || !changes) return &ours;
    if (thread != t->serial || known_changes != changes) {
        char name[16];
        sprintf(name, "%d", t->tid);
        read_user(&theirs, name);
        thread = t->serial, known_changes = changes;
    }
    return &theirs;
}

uid_t user_id(Thread *t) { return user_of(t)->id; }

bool user_is_ours(Thread *t) { return user_id(t) == user_id(NULL); }

bool user_owns(Thread *t, const File *file) { return !user_id(t) || user_id(t) == file->status.st_uid; }

static bool mode_allows(const User *user, const struct stat *status, int access) {
    if (!user->id) return !(access & X_OK) || S_ISDIR(status->st_mode) || status->st_mode & 0111;
    /* Selects the mode's bits: 6 for the owner, 3 the group, 0 others. */
    int shift = user->id == status->st_uid ? 6 : 0;
    for (size_t i = 0; !shift && i < user->groups.count; i++)
        if (user->groups.items[i] == status->st_gid) shift = 3;
    return (int)(status->st_mode >> shift & access) == access;
}

/* Returns 0, or the error that access(2) would give. For a real file we ask the kernel if we can, since it knows of
 * access control lists and read-only mounts too. */
int user_may(Thread *t, File *file, int access) {
    char path[PATH_MAX];
    if (!access || file->target) return 0;
    if (file->home != PRIVATE && !file->granted && file->entry && user_is_ours(t) && file_backing(file, path))
        return faccessat(AT_FDCWD, path, access, 0) ? -errno : 0;
    return mode_allows(user_of(t), &file->status, access) ? 0 : -EACCES;
}
