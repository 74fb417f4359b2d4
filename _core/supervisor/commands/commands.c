/* Intercepted commands: recognises them, tells the client, and relays its orders to stub.c. */
#include "commands/commands.h"

#include <fnmatch.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "commands/stub.h"

typedef struct Output {
    int fd;
    Bytes data;
    size_t sent;
    LINK(struct Output) link;
} Output;

typedef struct Command {
    int64_t id; /* 0 until the client is told of it */
    const char *name;
    Process *process;
    int streams[3]; /* our duplicates of its standard streams, or -1 */
    LIST(struct Output) outputs;
    /* WANTED: the client has asked for its input. READING: the stub has been told to read. */
    enum { UNREAD, WANTED, READING } input_state;
    Bytes input;
    Signals caught; /* the signals that go to the client, and do not reach the process */
    bool answered;  /* the client has given its exit `code` */
    int code;
    LINK(struct Command) link;
} Command;

static char *stub;
static PathOfLink *path_of_link;
typedef struct {
    char *text;
    bool has_wildcards;
} Pattern;
typedef ARRAY(Pattern) Names;
static Names intercepted, refused;
static struct {
    int64_t tree;
    Names relayed, permitted;
} restriction = {.tree = -1};
static LIST(struct Command) pending; /* newest first, since the client mostly answers at once */

const char *commands_stub(void) { return stub; }

static void add_names(Names *names, char **texts) {
    for (; *texts; texts++) APPEND(*names, ((Pattern){duplicate(*texts), strpbrk(*texts, "*?[") != NULL}));
}

static const char *last_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

/* The first name or pattern that the path's last name matches, or NULL. */
static const char *among(const Names *names, const char *path) {
    const char *last = last_name(path);
    for (size_t i = 0; *last && i < names->count; i++) {
        const Pattern *one = &names->items[i];
        if (!(one->has_wildcards ? fnmatch(one->text, last, FNM_NOESCAPE) : strcmp(one->text, last))) return one->text;
    }
    return NULL;
}

/* Like `among`, for the path of an exec or else the name of the file that it leads to. */
static const char *either_among(const Names *names, const char *path, const char *target) {
    const char *name = among(names, path);
    return name ? name : among(names, target);
}

/* From now on, that one tree may start only intercepted commands and `permitted` programs. The `relayed`
 * programs are intercepted in it too, where they really exist. */
void commands_restrict(int64_t tree, char **relayed, char **permitted) {
    restriction.tree = tree;
    add_names(&restriction.relayed, relayed);
    add_names(&restriction.permitted, permitted);
}

/* What becomes of an exec. `target` is the name of the file that the path leads to, or empty. */
CommandNames command_at_exec(Process *p, const char *path, const char *target, bool exists) {
    const char *name;
    if ((name = either_among(&intercepted, path, target))) return (CommandNames){.intercepted = name};
    if ((name = either_among(&refused, path, target))) return (CommandNames){.refused = name};
    if (p->tree->id != restriction.tree) return (CommandNames){0};
    if ((name = either_among(&restriction.relayed, path, target)))
        return (CommandNames){.intercepted = exists ? name : NULL};
    return (CommandNames){.refused = either_among(&restriction.permitted, path, target) ? NULL : last_name(path)};
}

bool command_is_refused(const char *path) { return among(&refused, path); }

/* Whether a stat or access of this path should find a command. Shells look before they exec, along whatever PATH they
 * have. So a command seems to be in each of COMMAND_FOLDERS, and in any folder named bin that does not exist. All other
 * folders keep their true contents. */
bool command_seems_installed(const char *path) {
    if (*path != '/' || !among(&intercepted, path)) return false;
    char folder[PATH_MAX];
    int length = (int)(last_name(path) - path) - 1;
    snprintf(folder, sizeof folder, ":%.*s:", length, path);
    if (strstr(COMMAND_FOLDERS, folder)) return true;
    snprintf(folder, sizeof folder, "%.*s", length, path);
    return length >= 4 && !strcmp(folder + length - 4, "/bin") && access(folder, F_OK) && errno == ENOENT;
}

void command_begin(Process *p, const char *name) {
    Command *command = p->command = allocate(sizeof *command);
    command->name = name;
    command->process = p;
    LIST_PREPEND(pending, command, link);
}

static void drop_first_output(Command *command) {
    Output *output = command->outputs.first;
    LIST_REMOVE(command->outputs, output, link);
    free(output->data.data);
    free(output);
}

static void end(Process *p) {
    Command *command = p->command;
    if (!command) return;
    if (command->id && !command->answered) {
        Bytes *event = event_add(EVENT_COMMAND_KILLED);
        put_number(event, command->id);
        put_number(event, WIFSIGNALED(p->status) ? WTERMSIG(p->status) : 0);
    }
    while (command->outputs.first) drop_first_output(command);
    for (int fd = 0; command->id && fd < 3; fd++) close(command->streams[fd]);
    LIST_REMOVE(pending, command, link);
    free(command->input.data);
    free(command);
    p->command = NULL;
}

void commands_configure(const char *stub_path, char **intercepted_names, char **refused_names, PathOfLink *finder) {
    path_of_link = finder;
    hook_add(PROCESS_EXITED, end);
    stub = duplicate(stub_path);
    add_names(&intercepted, intercepted_names);
    add_names(&refused, refused_names);
}

static Command *find(int64_t id) {
    Command *command;
    LIST_EACH(command, pending, link)
        if (id && command->id == id) return command->answered ? NULL : command;
    return NULL;
}

/* A pending command's standard stream, to lend to a new tree; or -1. */
int command_stream(int64_t id, int number) {
    Command *command = find(id);
    return command ? command->streams[number] : -1;
}

int64_t command_id(Process *p) { return p->command && !p->command->answered ? p->command->id : 0; }

static void wake_stub(Command *command) {
    Thread *t = command->process->leader;
    if (t->call.open && t->call.number == NR_stub_asks) wake(t);
}

void command_read_input(int64_t id) {
    Command *command = find(id);
    if (!command || command->input_state != UNREAD) return;
    command->input_state = WANTED;
    wake_stub(command);
}

void command_catch(int64_t id, Signals signals) {
    Command *command = find(id);
    if (command) command->caught = signals & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
}

/* Whether the client catches this signal for the command that the process stands in for. If so, the client is told. */
bool command_takes_signal(Process *p, int number) {
    if (!p->command || !(p->command->caught & SIGNAL_BIT(number))) return false;
    if (p->command->answered) return true;
    Bytes *event = event_add(EVENT_COMMAND_SIGNALLED);
    put_number(event, p->command->id);
    put_number(event, number);
    return true;
}

void command_write(int64_t id, int fd, const char *data, size_t size) {
    Command *command = find(id);
    if (!command || !size) return;
    Output *output = allocate(sizeof *output);
    output->fd = fd;
    bytes_add(&output->data, data, size);
    LIST_APPEND(command->outputs, output, link);
    wake_stub(command);
}

void command_exit(int64_t id, int code) {
    Command *command = find(id);
    if (!command) return;
    command->answered = true;
    command->code = code;
    wake_stub(command);
}

/* Adds the process's umask to the event, and the soft limits that people change in job scripts. */
static void put_limits(Bytes *event, pid_t pid) {
    static const int resources[] = {RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_MEMLOCK};
    Bytes status = read_file("/proc/%d/status", pid);
    const char *mask = strstr(status.data, "\nUmask:");
    put_number(event, mask ? strtol(mask + strlen("\nUmask:"), NULL, 8) : -1);
    free(status.data);
    for (size_t i = 0; i < COUNT(resources); i++) {
        struct rlimit limit;
        if (prlimit(pid, resources[i], NULL, &limit)) continue;
        put_number(event, resources[i]);
        put_number(event, (int64_t)limit.rlim_cur);
    }
}

/* Adds where the command's input comes from, for `input_from` in events.py: the path of a file that is still at its
 * start; otherwise, for any other file, or a pipe within the run, "-" if data is waiting and "|" if not; otherwise
 * nothing. */
static void put_input(Bytes *event, Command *command) {
    Borrowed input = {.fd = command->streams[STDIN_FILENO]};
    char link[32], path[PATH_MAX] = "";
    int waiting = 0;
    bool is_known = input.fd >= 0 && !fstat(input.fd, &input.stat), is_file = S_ISREG(input.stat.st_mode);
    bool is_inside = is_known && !descriptor_is_outside(&input);
    if (is_inside && is_file && input.stat.st_nlink && !lseek(input.fd, 0, SEEK_CUR)) {
        sprintf(link, "/proc/%d/fd/0", command->process->pid);
        path_of_link(link, path);
    }
    if (*path != '/' && (is_file || (is_inside && S_ISFIFO(input.stat.st_mode))))
        strcpy(path, !ioctl(input.fd, FIONREAD, &waiting) && waiting ? "-" : "|");
    put_text(event, path);
}

/* Tells the client of a new command, and gives the command its id. */
static void announce(Command *command) {
    static int64_t count;
    pid_t pid = command->process->pid;
    char link[32], cwd[PATH_MAX];
    sprintf(link, "/proc/%d/cwd", pid);
    path_of_link(link, cwd);
    Bytes argv = read_file("/proc/%d/cmdline", pid), env = read_file("/proc/%d/environ", pid);
    Bytes *event = event_add(EVENT_COMMAND);
    put_number(event, command->id = ++count);
    put_number(event, command->process->tree->id);
    put_text(event, command->name);
    put_bytes(event, argv.data, argv.size);
    put_text(event, cwd);
    put_bytes(event, env.data, env.size);
    put_input(event, command);
    put_limits(event, pid);
    free(argv.data);
    free(env.data);
}

/* Takes what the stub has just read. A size of 0, or an error, is the end of its input. */
static void take_input(Command *command, Address data, long size) {
    static char chunk[sizeof(Order)];
    command->input_state = WANTED;
    if (size > 0 && (size_t)size <= sizeof chunk && peek(command->process, data, chunk, size)) {
        bytes_add(&command->input, chunk, size);
        return;
    }
    command->input_state = UNREAD;
    Bytes *event = event_add(EVENT_INPUT);
    put_number(event, command->id);
    put_bytes(event, command->input.data, command->input.size);
    command->input.size = 0;
}

/* Ends the stub's call by filling in its `Order`: see stub.h. */
static HandlerResult order(Thread *t, long kind, long number, long size) {
    long fields[] = {kind, number, size};
    poke(t->process, t->call.args[0], fields, sizeof fields);
    return call_return(t, 0);
}

/* The stub asks what to do next. At its first call, the client is told of the command. */
HandlerResult on_stub_asks(Thread *t) {
    Command *command = t->process->command;
    if (!command) return call_return(t, -ENOSYS);
    Address data = t->call.args[0] + offsetof(Order, data);
    if (!command->id) {
        int streams[3];
        for (int fd = 0; fd < 3; fd++) streams[fd] = borrow_duplicate(t, fd);
        if (t->state == DEAD) {
            for (int fd = 0; fd < 3; fd++) close(streams[fd]);
            return GO;
        }
        memcpy(command->streams, streams, sizeof streams);
        announce(command);
    }
    if (command->input_state == READING) take_input(command, data, (long)t->call.args[1]);
    Output *output = command->outputs.first;
    if (output) {
        int fd = output->fd;
        size_t size = MIN(output->data.size - output->sent, sizeof(Order) - offsetof(Order, data));
        poke(t->process, data, output->data.data + output->sent, size);
        if ((output->sent += size) == output->data.size) drop_first_output(command);
        return order(t, ORDER_WRITE, fd, (long)size);
    }
    if (command->answered) return order(t, ORDER_EXIT, command->code, 0);
    if (command->input_state == UNREAD) return park(t, (Wait){.what = "the answer to this command"});
    command->input_state = READING;
    return order(t, ORDER_READ, STDIN_FILENO, 0);
}
