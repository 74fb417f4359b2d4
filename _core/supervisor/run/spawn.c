/* Starts a tree's first process under ptrace and the seccomp filter, with the streams that the client asks for. */
#include "run/run.h"

#include <sys/resource.h>
#include <sys/wait.h>

static struct rlimit callers_file_limit;

/* Raises our limit on descriptors to its maximum, since we hold one for every process and every wait. */
void spawn_start(void) {
    getrlimit(RLIMIT_NOFILE, &callers_file_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){callers_file_limit.rlim_max, callers_file_limit.rlim_max});
}

static int open_file(const Stream *stream, Tree *tree) {
    int flags = stream->kind == STREAM_READ     ? O_RDONLY
                : stream->kind == STREAM_APPEND ? O_WRONLY | O_CREAT | O_APPEND
                                                : O_WRONLY | O_CREAT | O_TRUNC;
    int fd = layer_open(tree, stream->path, flags, 0666);
    errno = fd < 0 ? -fd : 0;
    return fd;
}

/* Opens the standard stream with this number, given those `opened` before it. Returns a descriptor, or sets errno. */
static int open_stream(const Spawn *spawn, int number, const int opened[3], Tree *tree) {
    const Stream *stream = &spawn->streams[number];
    int lent = command_stream(stream->command, number);
    struct stat file;
    switch (stream->kind) {
    case STREAM_INHERIT:
        if (!fstat(number, &file)) descriptor_mark_outside(&file);
        return fcntl(number, F_DUPFD_CLOEXEC, 3);
    case STREAM_AS_STDOUT:
        return fcntl(opened[1], F_DUPFD_CLOEXEC, 3);
    case STREAM_BORROW:
        if (lent >= 0) return fcntl(lent, F_DUPFD_CLOEXEC, 3);
        /* fall through */
    case STREAM_NONE:
        return open("/dev/null", O_RDWR | O_CLOEXEC);
    default:
        return open_file(stream, tree);
    }
}

static void close_all_but_streams(void) {
    if (!syscall(NR_close_range, 3, ~0U, 0)) return;
    /* Without close_range, close them one by one. The limit can be huge, so stop at 65536. */
    for (rlim_t fd = 3; fd < MIN(callers_file_limit.rlim_max, 65536); fd++) close((int)fd);
}

/* The kernel would write a core dump into the real folder. */
static void forbid_core_dumps(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_CORE, &limit);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, limit.rlim_max});
}

static void inherit_limits(const Spawn *spawn) {
    if (spawn->umask >= 0) umask((mode_t)spawn->umask);
    for (size_t i = 0; i < spawn->limits.count; i++) {
        SoftLimit wanted = spawn->limits.items[i];
        struct rlimit limit;
        if (!getrlimit(wanted.resource, &limit))
            setrlimit(wanted.resource, &(struct rlimit){MIN(wanted.limit, limit.rlim_max), limit.rlim_max});
    }
}

/* Runs in the new process, and execs the tree's program. A byte arrives on the pipe `traced` once we have attached.
 * Until its first stop, it reports a failure by exiting with the errno. */
static _Noreturn void become(const Spawn *spawn, int folder, const int streams[3], int traced) {
    cycle_counter_trap(false); /* no tracer could emulate a reading yet */
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    if (!spawn->foreground) setsid();
    char byte;
    if (read(traced, &byte, 1) != 1) _exit(EPERM);
    if (fchdir(folder)) _exit(errno);
    for (int fd = 0; fd < 3; fd++) dup2(streams[fd], fd);
    close_all_but_streams();
    setrlimit(RLIMIT_NOFILE, &callers_file_limit);
    inherit_limits(spawn);
    if (!layer_is_off()) forbid_core_dumps();
    cycle_counter_trap(true);
    filter_install();
    syscall(SYS_sched_yield); /* the first stop */
    environ = spawn->env;
    execvp(spawn->argv[0], spawn->argv);
    int error = errno;
    dprintf(STDERR_FILENO, "%s: %s\n", spawn->argv[0], strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

/* Returns the new process, held at its first stop. */
static pid_t start(const Spawn *spawn, int folder, const int streams[3]) {
    int traced[2], status = 0;
    if (pipe2(traced, O_CLOEXEC)) fatal("cannot make a pipe: %s", strerror(errno));
    page_before_exec();
    pid_t pid = fork();
    if (pid < 0) fatal("cannot start a process: %s", strerror(errno));
    if (!pid) {
        close(traced[1]);
        become(spawn, folder, streams, traced[0]);
    }
    long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
                   PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    bool seized = !ptrace(PTRACE_SEIZE, pid, 0, options) && write(traced[1], "", 1) == 1;
    int error = errno;
    close(traced[0]);
    close(traced[1]);
    if (!seized) fatal("ptrace is refused (%s)", strerror(error));
    while (status >> 16 != PTRACE_EVENT_SECCOMP) {
        if (waitpid(pid, &status, __WALL) < 0) continue;
        if (!WIFSTOPPED(status)) fatal("cannot prepare a process: %s", strerror(WEXITSTATUS(status)));
        if (WSTOPSIG(status) == SIGSEGV) fatal("a new process crashed before its program began");
        if (status >> 16 != PTRACE_EVENT_SECCOMP) ptrace(PTRACE_CONT, pid, 0, 0);
    }
    return pid;
}

/* Returns 0; or an errno, and in `culprit` the path that could not be opened. */
int tree_spawn(const Spawn *spawn, const char **culprit) {
    Tree *tree = allocate(sizeof *tree);
    *tree = (Tree){.id = spawn->id, .node = node_named(spawn->node), .foreground = spawn->foreground};
    int folder = layer_open_folder(tree, *culprit = spawn->cwd), streams[3], opened = 0;
    int error = folder < 0 ? -folder : 0;
    while (!error && opened < 3) {
        *culprit = spawn->streams[opened].path;
        streams[opened] = open_stream(spawn, opened, streams, tree);
        if (streams[opened] < 0) error = errno;
        else opened++;
    }
    if (error) {
        free(tree);
    } else {
        tree->next_pid = spawn->first_pid;
        pids_prepare(tree);
        tree->first = process_add(start(spawn, folder, streams), tree, NULL);
        tree->first->page = page_before_exec();
        tree->first->random = mix(run_seed, spawn->key);
    }
    while (opened) close(streams[--opened]);
    if (folder >= 0) close(folder);
    return error;
}
