/* Starting a program that is in the layer, or whose interpreter is.
 *
 * The kernel would give an interpreter the path in the store, and would look for it in the real tree. So for
 * such a script we read the #! line ourselves, and start the interpreter with the arguments that it should get.
 */
#include "fs/layer.h"

#include <sys/mman.h>

enum { LINE_SIZE = 256, MOST_INTERPRETERS = 4 }; /* as in the kernel */

/* What a script's first line says. */
typedef struct {
    char text[LINE_SIZE + 1];
    const char *interpreter, *argument;
} Line;

static int find(Thread *t, int folder, const char *path, int flags, Found *found) {
    if (!*path && !(flags & AT_EMPTY_PATH)) return -ENOENT;
    int error = walk(t, folder, path, flags & AT_SYMLINK_NOFOLLOW ? 0 : FOLLOW, found);
    if (error || !found->file) return error ? error : -ENOENT;
    if (found->file->target) return -ELOOP;
    return S_ISREG(found->file->status.st_mode) ? user_may(t, found->file, X_OK) : -EACCES;
}

Program program_find(Thread *t, int folder, const char *path, int flags) {
    Found found = {0};
    int error = find(t, folder, path, flags, &found);
    bool is_found = (!error || error == -EACCES) && found.file && found.file->entry;
    return (Program){is_found && S_ISREG(found.file->status.st_mode) ? found.file->entry->name : "", !error};
}

/* Parses the file's #! line. Returns false if the file is not a script. */
static bool read_line(const Found *found, Line *line) {
    char path[PATH_MAX];
    if (found->file->is_binary || !found_backing(found, path)) return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, line->text, LINE_SIZE);
    if (fd >= 0) close(fd);
    line->text[MAX(size, 0)] = 0;
    if (!starts_with(line->text, "#!")) {
        found->file->is_binary = found->file->home == ORIGINAL;
        return false;
    }
    char *end = line->text + strcspn(line->text, "\n"), *word = line->text + 2;
    while (end[-1] == ' ' || end[-1] == '\t') end--;
    *end = 0;
    line->interpreter = word += strspn(word, " \t");
    word += strcspn(word, " \t");
    if (*word) *word++ = 0;
    line->argument = word + strspn(word, " \t");
    return *line->interpreter;
}

/* Builds the new argv in the process, and returns its address. It has the words of the #! lines and the script's path,
 * followed by the arguments in the argv at `given`, without the first. */
static Address lay_out_arguments(Thread *t, const Line *lines, int count, const char *script, Address given) {
    Bytes words = {0};
    ARRAY(Address) list = {0};
    /* The last interpreter that was found comes first, each is followed by its argument, and the script comes last. */
    for (int i = 2 * count; i >= 0; i--) {
        const char *word = !i ? script : i % 2 ? lines[i / 2].argument : lines[i / 2 - 1].interpreter;
        if (!*word) continue;
        APPEND(list, words.size);
        bytes_add(&words, word, strlen(word) + 1);
    }
    Address place = scratch(t, 1, words.data, words.size), next = 0;
    for (size_t i = 0; i < list.count; i++) list.items[i] += place;
    for (size_t i = 0; given && peek(t->process, given + i * sizeof next, &next, sizeof next) && next; i++)
        if (i) APPEND(list, next);
    APPEND(list, 0);
    size_t size = list.count * sizeof next;
    if (size <= SCRATCH_SLOT_SIZE) {
        place = scratch(t, 2, list.items, size);
    } else {
        place =
            call_perform_as(t, SYS_mmap, (Args){{0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1}});
        poke(t->process, place, list.items, size);
    }
    free(words.data);
    free(list.items);
    return place;
}

/* Execs the program under that name. A process is named after the last part of its exec path, so we exec a symbolic
 * link that has the name. */
static long start_as(Thread *t, const Found *program, const char *name, Address arguments, Address environment) {
    char backing[PATH_MAX], link[PATH_MAX];
    store_path(0, ".programs", link);
    if (!mkdir(link, 0700)) chmod(link, 0711);
    snprintf(link + strlen(link), sizeof link - strlen(link), "/%s", name);
    if (!found_backing(program, backing)) return -ENAMETOOLONG;
    if (symlink(backing, link)) {
        store_check_error(errno);
        return -errno;
    }
    long result =
        call_perform_as(t, SYS_execve, (Args){{scratch(t, 0, link, strlen(link) + 1), arguments, environment}});
    unlink(link);
    return result;
}

/* Makes the thread's execve or execveat, and returns 0 or an error. */
long program_start(Thread *t, int folder, const char *path, int flags) {
    Line lines[MOST_INTERPRETERS + 1];
    Found found;
    int count = 0, error = find(t, folder, path, flags, &found);
    bool diverted = !error && found.diverted && *path;
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (; !error; count++) {
        record(t->process->tree, EFFECT_READ, found.file, 0, 0, NULL);
        if (!read_line(&found, &lines[count])) break;
        error = count < MOST_INTERPRETERS ? find(t, AT_FDCWD, lines[count].interpreter, 0, &found) : -ELOOP;
        diverted |= found.diverted;
    }
    if (error || !diverted) return error ? error : call_perform(t);
    const uint64_t *args = t->call.args + (t->call.number == SYS_execveat);
    char script[PATH_MAX + 32];
    if (*path == '/' || folder == AT_FDCWD) strcpy(script, path);
    else sprintf(script, "/dev/fd/%d%s%s", folder, *path ? "/" : "", path);
    Address arguments = count ? lay_out_arguments(t, lines, count, script, args[1]) : args[1];
    return start_as(t, &found, *name ? name : "script", arguments, args[2]);
}
