/* Serves the Python client's requests to record and replay tapes (see fs/tape.c and fs/replay.c). The requests come
 * from chaos/_runtime/replay/. The `take_*` functions of client/ read the request's next field. */
#include "run/run.h"

/* Replays a list of steps on behalf of a tree that has no processes. For a lookup it replies with the two hashes of the
 * present answer, and for a change with 0 or an errno. It stops at the first change that fails. */
static void take_steps(Bytes *reply) {
    Tree tree = {.id = take_number()};
    tree.node = node_named(take_text());
    for (int64_t count = take_number(), error = 0; count && !error; count--) {
        TapeStep step = {.kind = take_number()};
        step.path = take_text();
        if (step.kind <= STEP_LISTING) {
            Signature signature = replay_look(step.kind, step.path, tree.node);
            put_number(reply, (int64_t)signature.exact);
            put_number(reply, (int64_t)signature.rough);
            continue;
        }
        for (size_t i = 0; i < COUNT(step.numbers); i++) step.numbers[i] = take_number();
        step.source = take_text();
        step.data = take_bytes(&step.size);
        put_number(reply, error = -replay_step(&tree, &step));
    }
}

/* Describes the stdin, stdout and stderr of an intercepted command that awaits its reply. For each: whether it is a
 * regular file, whether it is open for appending, and its path. */
static void describe_streams(Bytes *reply) {
    int64_t command = take_number();
    for (int number = 0; number < 3; number++) {
        char link[64], path[PATH_MAX] = "";
        struct stat status = {0};
        int fd = command_stream(command, number);
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (fd >= 0 && !fstat(fd, &status)) layer_path_of_link(link, path);
        put_number(reply, S_ISREG(status.st_mode));
        put_number(reply, fd >= 0 && fcntl(fd, F_GETFL) & O_APPEND);
        put_text(reply, path);
    }
}

/* Serves one request. Every reply begins with the position of the latest taped step and the time of the latest real
 * system call, which is all that TAPE_POSITION asks for. */
void tapes_serve(void) {
    Bytes reply = {0};
    put_number(&reply, tapes_position());
    put_number(&reply, tapes_last_call());
    switch ((TapeRequest)take_number()) {
    case TAPE_BEGIN:
        tape_begin(take_number());
        break;
    case TAPE_POSITION:
        break;
    case TAPE_STREAMS:
        describe_streams(&reply);
        break;
    case TAPE_LIST:
        tape_list(take_number(), &reply);
        break;
    case TAPE_STARTUPS:
        put_number(&reply, startup_counts.skipped);
        put_number(&reply, startup_counts.diverged);
        break;
    case TAPE_STEPS:
        take_steps(&reply);
    }
    wire_send(&reply);
}
