/* Moves a process's descriptors and shared mappings from an original to its copy.
 *
 * A process that opened a file before the run first changed it must see that change. So after such a copy
 * each process, at its next call, opens the copy in place of the original.
 */
#include "fs/layer.h"

#include <dirent.h>
#include <sys/mman.h>

static uint64_t copies; /* how many files were copied while they were open */

void reopen_all_later(void) { copies++; }

static long open_copy(Thread *t, const File *file, int flags) {
    char path[PATH_MAX];
    store_path(file->id, "", path);
    return call_perform_as(t, SYS_openat, (Args){{AT_FDCWD, scratch(t, 0, path, strlen(path) + 1), flags}});
}

/* The file with this real status, if it is an original that has been copied; otherwise NULL. */
static File *copy_of(const struct stat *actual) {
    File *file = file_with(actual);
    bool is_original =
        file && file->origin && file->status.st_ino == actual->st_ino && file->status.st_dev == actual->st_dev;
    return is_original && file->stored && !descriptor_is_outside(&(Borrowed){.stat = *actual}) ? file : NULL;
}

/* Returns whether the descriptor now leads to something other than an original that has a copy. */
bool reopen_descriptor(Thread *t, int fd) {
    struct stat actual;
    File *file = file_of_descriptor(t, fd, &actual) ? copy_of(&actual) : NULL;
    if (!file) return true;
    Bytes info = read_file("/proc/%d/fdinfo/%d", t->tid, fd);
    unsigned long offset, flags;
    bool known = sscanf(info.data, "pos: %lu flags: %lo", &offset, &flags) == 2;
    free(info.data);
    long copy = known ? open_copy(t, file, (int)flags) : -1;
    if (copy < 0) return false;
    if (offset) call_perform_as(t, SYS_lseek, (Args){{copy, offset, SEEK_SET}});
    bool moved = call_perform_as(t, SYS_dup3, (Args){{copy, fd, flags & O_CLOEXEC}}) == fd;
    call_perform_as(t, SYS_close, (Args){{copy}});
    return moved;
}

static void reopen_descriptors(Thread *t) {
    char path[64];
    ARRAY(int) stale = {0};
    sprintf(path, "/proc/%d/fd", t->tid);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat actual;
        if (!fstatat(dirfd(folder), entry->d_name, &actual, 0) && S_ISREG(actual.st_mode) && copy_of(&actual))
            APPEND(stale, atoi(entry->d_name));
    }
    if (folder) closedir(folder);
    for (size_t i = 0; i < stale.count; i++) reopen_descriptor(t, stale.items[i]);
    free(stale.items);
}

/* Maps the copies in place of the originals. These mappings are all read-only, since an original is never opened for
 * writing. */
static void remap_shared_mappings(Thread *t) {
    Bytes maps = read_file("/proc/%d/maps", t->tid);
    for (char *rest = maps.data, *line, mode[5]; (line = strsep(&rest, "\n"));) {
        unsigned long start, end, offset;
        struct stat actual;
        int name = 0;
        if (sscanf(line, "%lx-%lx %4s %lx %*s %*s %n", &start, &end, mode, &offset, &name) != 4 || mode[3] != 's')
            continue;
        File *file = line[name] == '/' && !stat(line + name, &actual) ? copy_of(&actual) : NULL;
        long copy = file ? open_copy(t, file, O_RDONLY) : -1;
        if (copy < 0) continue;
        int access = (mode[0] == 'r' ? PROT_READ : 0) | (mode[2] == 'x' ? PROT_EXEC : 0);
        call_perform_as(t, SYS_mmap, (Args){{start, end - start, access, MAP_SHARED | MAP_FIXED, copy, offset}});
        call_perform_as(t, SYS_close, (Args){{copy}});
    }
    free(maps.data);
}

/* Moves the process to any new copies. It runs before each call. */
void reopen_copied_files(Thread *t) {
    if (t->process->copies_seen == copies) return;
    t->process->copies_seen = copies;
    reopen_descriptors(t);
    remap_shared_mappings(t);
}
