/* The client's requests about tapes. chaos/_runtime/replay/ has the other half of each. */
#include "run/run.h"

static void take_step(Bytes *reply) {
    Tree tree = {.id = take_number()};
    tree.node = node_named(take_text());
    TapeStep step = {.kind = take_number()};
    for (size_t i = 0; i < COUNT(step.numbers); i++) step.numbers[i] = take_number();
    step.path = take_text();
    step.source = take_text();
    step.data = take_bytes(&step.size);
    put_number(reply, -replay_step(&tree, &step));
}

static void look(Bytes *reply) {
    for (int64_t count = take_number(); count; count--) {
        StepKind kind = take_number();
        Signature signature = replay_look(kind, take_text());
        put_number(reply, (int64_t)signature.exact);
        put_number(reply, (int64_t)signature.rough);
    }
}

/* For each stream of a pending command: whether it is a regular file, whether it appends, and its path. */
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
    case TAPE_LOOK:
        look(&reply);
        break;
    case TAPE_STARTUPS:
        put_number(&reply, startup_counts.skipped);
        put_number(&reply, startup_counts.diverged);
        break;
    case TAPE_STEP:
        take_step(&reply);
    }
    wire_send(&reply);
}
