/* Files that a program finds with contents of ours: the list of hosts, and the statistics in /proc.
 *
 * Monitors such as psutil read these statistics all the time. The real values would disagree with the virtual clock,
 * and would make each run differ from the last. Ours show a quiet machine.
 */
#include "fs/layer.h"

#include <ctype.h>
#include <elf.h>
#include <sys/mman.h>

static Bytes hosts;
static File *hosts_file;
void (*views_show_sockets)(Bytes *out, Node *node, const char *name);

void views_set_hosts(const char *text, size_t size) {
    hosts.size = 0;
    bytes_add(&hosts, text, size);
}

static long ticks(Time time) { return time / (SECOND / sysconf(_SC_CLK_TCK)); }

/* A view writes a file's contents. `p` is the process that the file is about, or else the reader's. `real` is the
 * real contents, which the view may modify. */
typedef void View(Bytes *out, Process *p, Bytes real);
#define VIEW(name) static void name(Bytes *out, __attribute__((unused)) Process *p, __attribute__((unused)) Bytes real)
#define EACH(piece, text, separators) for (char *rest = text, *piece; (piece = strtok_r(rest, separators, &rest));)

/* The first line for a name wins, so the nodes come before the client's text. */
VIEW(show_hosts) {
    bytes_print(out, "127.0.0.1 localhost\n");
    for (size_t i = 0; i < all_nodes.count; i++) {
        const Node *node = all_nodes.items[i];
        bytes_print(out, "127.%u.%u.%u %s\n", node->address >> 16 & 255, node->address >> 8 & 255, node->address & 255,
                    node->name);
    }
    bytes_add(out, hosts.data, hosts.size);
}

VIEW(show_tcp) { views_show_sockets(out, p->tree->node, "tcp"); }
VIEW(show_tcp6) { views_show_sockets(out, p->tree->node, "tcp6"); }
VIEW(show_udp) { views_show_sockets(out, p->tree->node, "udp"); }
VIEW(show_udp6) { views_show_sockets(out, p->tree->node, "udp6"); }
VIEW(show_hostname) { bytes_print(out, "%s\n", p->tree->node->name); }
VIEW(show_load) { bytes_print(out, "0.00 0.00 0.00 1/1 1\n"); }

VIEW(show_uptime) {
    long hundredths = (UPTIME_AT_START + virtual_now) / (SECOND / 100);
    bytes_print(out, "%ld.%02ld 0.00\n", hundredths / 100, hundredths % 100);
}

VIEW(show_uuid) {
    uint64_t a = random_word(p), b = random_word(p);
    bytes_print(out, "%08lx-%04lx-4%03lx-a%03lx-%012lx\n", a >> 32, a >> 16 & 0xffff, a & 0xfff, b >> 52,
                b & 0xffffffffffff);
}

VIEW(show_processors) {
    EACH(line, real.data, "\n") {
        /* The line "cpu" is the sum of the lines "cpu0" onwards, and has two spaces after its name. All the time is
         * idle. */
        long processors = line[3] == ' ' ? sysconf(_SC_NPROCESSORS_ONLN) : 1;
        if (starts_with(line, "cpu"))
            bytes_print(out, "%.*s 0 0 0 %ld 0 0 0 0 0 0\n", (int)strcspn(line, " ") + (line[3] == ' '), line,
                        processors * ticks(UPTIME_AT_START + virtual_now));
    }
    bytes_print(out, "intr 0\nctxt 0\nbtime %ld\nprocesses 1\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n",
                (clock_epoch + p->tree->node->clock_shift - UPTIME_AT_START) / SECOND);
}

/* The sizes are the machine's, and seven eighths of its memory are free. */
VIEW(show_memory) {
    long total = 0;
    EACH(line, real.data, "\n") {
        int label = (int)strcspn(line, ":") + 1;
        if (starts_with(line, "MemTotal:")) total = atol(line + label);
        bool is_free = starts_with(line, "MemFree:") || starts_with(line, "MemAvailable:");
        if (strstr(line, "Total:") || starts_with(line, "Huge") || starts_with(line, "CommitLimit:"))
            bytes_print(out, "%s\n", line);
        else bytes_print(out, "%.*s %ld kB\n", label, line, is_free ? total / 8 * 7 : 0);
    }
}

/* Keeps the names, and makes every number after a line's name 0. */
VIEW(show_no_traffic) {
    EACH(line, real.data, "\n") {
        bool named = false;
        char *words = line;
        for (char *word; (word = strtok_r(words, " ", &words)); named |= !isdigit((unsigned char)*word))
            bytes_print(out, "%s ", named && isdigit((unsigned char)*word) ? "0" : word);
        out->data[out->size - 1] = '\n';
    }
}

/* Resident memory depends a little on the machine's caches, so it is rounded up to a multiple of 4096 pages (16
 * MiB). */
static long rounded_pages(const char *pages) { return (atol(pages) + 4095) / 4096 * 4096; }

VIEW(show_process_memory) {
    long size = 0;
    char resident[32] = "0";
    sscanf(real.data, "%ld %31s", &size, resident);
    bytes_print(out, "%ld %ld 0 0 0 %ld 0\n", size, rounded_pages(resident), rounded_pages(resident));
}

/* /proc/PID/stat, with fields numbered as in proc(5). The state is ours, since really every process but the reader
 * is in a tracing stop. */
VIEW(show_process) {
    enum { STATE = 3, FAULTS = 10, USER_TIME = 14, CHILDRENS_TIME = 17, START = 22, RESIDENT = 24, PROCESSOR = 39 };
    char *name_end = strrchr(real.data, ')');
    if (!name_end) return;
    bytes_add(out, real.data, name_end + 1 - real.data);
    int number = STATE;
    EACH(field, name_end + 1, " \n") {
        if (number == STATE) bytes_print(out, " %c", p->stopped ? 'T' : p->leader->state == PARKED ? 'S' : 'R');
        else if (number == USER_TIME) bytes_print(out, " %ld", ticks(p->cpu_clock));
        else if (number == START) bytes_print(out, " %ld", ticks(UPTIME_AT_START + p->born));
        else if (number == RESIDENT) bytes_print(out, " %ld", rounded_pages(field));
        else if ((number >= FAULTS && number <= CHILDRENS_TIME) || number == PROCESSOR) bytes_add(out, " 0", 2);
        else bytes_add(out, " ", 1), bytes_add(out, field, strlen(field));
        number++;
    }
    bytes_print(out, "\n");
}

/* Some language runtimes look for the vDSO here, and not on their stack. */
VIEW(show_auxiliary_vector) {
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= real.size; at += sizeof entry) {
        memcpy(&entry, real.data + at, sizeof entry);
        if (entry.a_type == AT_SYSINFO_EHDR) entry.a_un.a_val = p->page;
        bytes_add(out, &entry, sizeof entry);
    }
}

/* A name without a leading slash is a file in the folder of one of our processes. */
static const struct {
    const char *name;
    View *show;
} views[] = {
    {"/etc/hosts", show_hosts},
    {"/proc/sys/kernel/hostname", show_hostname},
    {"/proc/sys/kernel/random/uuid", show_uuid},
    {"/proc/uptime", show_uptime},
    {"/proc/loadavg", show_load},
    {"/proc/stat", show_processors},
    {"/proc/meminfo", show_memory},
    {"/proc/vmstat", show_no_traffic},
    {"/proc/diskstats", show_no_traffic},
    {"net/dev", show_no_traffic},
    {"net/tcp", show_tcp},
    {"net/tcp6", show_tcp6},
    {"net/udp", show_udp},
    {"net/udp6", show_udp6},
    {"stat", show_process},
    {"statm", show_process_memory},
    {"auxv", show_auxiliary_vector},
};

void views_start(void) {
    Found found;
    if (!walk_to_file("/etc/hosts", &found)) hosts_file = found.file;
}

/* Returns a descriptor of a file in memory with this text, which stays ours. Speed: a monitor that reads one of them
 * many times a second mostly gets the same text, so recent files are kept. */
static int file_with_text(Bytes text, const char *name) {
    static struct {
        Bytes text;
        int fd;
    } recent[64];
    __auto_type slot = &recent[(text.size ? hash_text(text.data) : 0) % COUNT(recent)];
    if (slot->fd && slot->text.size == text.size && (!text.size || !memcmp(slot->text.data, text.data, text.size))) {
        free(text.data);
        return slot->fd;
    }
    if (slot->fd) close(slot->fd);
    free(slot->text.data);
    slot->text = text;
    slot->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (slot->fd < 0 || (text.size && write(slot->fd, text.data, text.size) < 0))
        fatal("cannot make a view of %s: %s", name, strerror(errno));
    fcntl(slot->fd, F_ADD_SEALS, VIEW_SEALS);
    return slot->fd;
}

/* The real contents of a file that has a view. Speed: recent ones are kept open, since the kernel writes them anew for
 * each read from their start. */
static Bytes real_text(const File *file, const char *path) {
    static struct {
        const File *file;
        int fd;
    } recent[64];
    __auto_type slot = &recent[file->id % COUNT(recent)];
    Bytes text = read_whole(slot->file == file ? slot->fd : -1);
    if (text.size) return text;
    free(text.data);
    if (slot->file) close(slot->fd);
    slot->file = file;
    return read_whole(slot->fd = open(path, O_RDONLY | O_CLOEXEC));
}

/* Returns a descriptor, which the caller must not close, of the view that stands in for this file; or -1. */
int view_open(Thread *t, File *file) {
    Process *p = t->process;
    /* Only the kernel's files have views, and /etc/hosts until the run changes it. */
    if (file == hosts_file ? file->changed : file->home != KERNEL || !file->entry) return -1;
    const char *path = file == hosts_file ? "/etc/hosts" : file_path(file), *name = path;
    if (starts_with(path, "/proc/") && isdigit((unsigned char)path[6])) {
        char *end;
        p = process_find((pid_t)strtol(path + 6, &end, 10));
        if (!p || *end != '/') return -1;
        name = end + 1;
    }
    /* These depend on the rest of the run, so a start-up that reads them cannot be skipped. */
    if (file == hosts_file || starts_with(name, "net/")) footprint_spoil();
    for (size_t i = 0; i < COUNT(views); i++) {
        if (strcmp(name, views[i].name)) continue;
        /* An open auxv goes on showing the program that ran when it was opened. */
        Bytes out = {0}, real = strcmp(name, "auxv") ? real_text(file, path) : read_file("%s", path);
        views[i].show(&out, p, real);
        free(real.data);
        return file_with_text(out, name);
    }
    return -1;
}
