/* Carries out the client's requests. chaos/_runtime/supervisor/ has the other half of each.
 *
 * A reply starts with a number that is not negative; `fatal` sends -1. Requests that cannot fail and
 * ask for nothing have no reply, which saves a round trip.
 */
#include "run/run.h"

#include <sys/prctl.h>

static void configure(void) {
    run_seed = take_number();
    clock_epoch = take_number();
    cpu_slice = take_number();
    clock_readings_take_time = take_number();
    bool namespaces = take_number();
    random_is_real = take_number();
    const char *stub = take_text();
    char **commands = take_texts(), **refused = take_texts(), **allowed = take_texts();
    LayerSettings layer;
    layer.temporary = take_text();
    layer.own_folder = take_text();
    layer.folder = take_text();
    layer.writable = take_texts();
    bool sees_all = take_number();
    char **visible = take_texts();
    layer.visible = sees_all ? NULL : visible;
    layer.date_shift = take_number();
    layer.latest_date = take_number();
    WatchSettings watch = {.asked_ops = (int)take_number()};
    watch.asks_from = take_number();
    watch.asks_until = take_number();
    watch.logs = take_number();
    tapes_configure(take_number());
    int startups = (int)take_number();
    bool may_lose_power = take_number();
    char **always_synced = take_texts();
    unsynced_configure(may_lose_power, always_synced);
    free(always_synced);
    NetworkSettings network = {.allowed = allowed};
    network.asks = take_number();
    network.records = take_number();

    isolate(namespaces, !allowed[0]);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* orphans are ours to reap, at a moment that we choose */
    digest_start();
    spawn_start();
    timers_start();
    eventfds_start();
    futexes_start();
    descriptors_start();
    channels_start();
    ranks_start();
    commands_configure(stub, commands, refused, layer_path_of_link);
    layer_configure(&layer);
    network_configure(&network);
    watch_configure(layer.folder, watch);
    startups_configure(startups);
    filter_build();
    cpu_start();
    free(commands);
    free(refused);
    free(allowed);
    free(layer.writable);
    free(visible);
    Bytes reply = {0};
    put_number(&reply, 0);
    put_number(&reply, isolation.private_pids);
    put_number(&reply, isolation.fixed_addresses);
    put_number(&reply, borrowing_is_fast());
    wire_send(&reply);
}

static void set_hosts(void) {
    size_t size;
    const char *text = take_bytes(&size);
    views_set_hosts(text, size);
}

static void spawn(void) {
    Spawn spawn = {0};
    spawn.id = take_number();
    spawn.key = take_number();
    spawn.first_pid = (pid_t)take_number();
    spawn.foreground = take_number();
    spawn.node = take_text();
    spawn.cwd = take_text();
    spawn.argv = take_texts();
    spawn.env = take_texts();
    for (int fd = 0; fd < 3; fd++) {
        spawn.streams[fd].kind = take_number();
        spawn.streams[fd].path = take_text();
        spawn.streams[fd].command = take_number();
    }
    spawn.umask = (int)take_number();
    for (int64_t left = take_number(); left; left--) {
        int resource = (int)take_number();
        APPEND(spawn.limits, ((SoftLimit){resource, (uint64_t)take_number()}));
    }
    const char *culprit = "";
    Bytes reply = {0};
    put_number(&reply, tree_spawn(&spawn, &culprit));
    put_text(&reply, culprit);
    wire_send(&reply);
    free(spawn.argv);
    free(spawn.env);
    free(spawn.limits.items);
}

static void run(void) {
    Limits limits;
    limits.until = take_number();
    limits.stop_when_idle = take_number();
    limits.calls = take_number();
    limits.real_time = take_number();
    if (!events_waiting()) loop_run(limits);
    event_send_next();
}

static void read_input(void) { command_read_input(take_number()); }

static void catch_signals(void) {
    int64_t id = take_number();
    command_catch(id, take_number());
}

static void print(void) {
    int64_t id = take_number();
    for (int fd = 2; fd >= 1; fd--) { /* stderr first, as from a real program, which buffers only stdout */
        size_t size;
        const char *data = take_bytes(&size);
        command_write(id, fd, data, size);
    }
}

static void end_command(void) {
    int64_t id = take_number();
    command_exit(id, (int)take_number());
}

static void restrict_tree(void) {
    int64_t tree = take_number();
    char **relayed = take_texts(), **permitted = take_texts();
    commands_restrict(tree, relayed, permitted);
    free(relayed);
    free(permitted);
}

static void post(void) {
    int64_t channel = take_number();
    int mailbox = (int)take_number(), signal = (int)take_number();
    size_t size;
    const char *data = take_bytes(&size);
    channel_post(channel, mailbox, data, size, signal);
}

static void send_signal(void) {
    int64_t tree = take_number();
    int number = (int)take_number();
    tree_signal(tree, number, take_number());
}

static void answer(void) {
    int64_t id = take_number();
    Answer answer;
    answer.kind = take_number();
    answer.value = take_number();
    watch_answer(id, answer);
}

static void hide(void) {
    const char *path = take_text(), *node = take_text();
    layer_hide(path, node, take_number());
}

/* Begins a reply with the 0 that means success. */
static Bytes begin_reply(void) {
    Bytes reply = {0};
    put_number(&reply, 0);
    return reply;
}

/* Sends the reply. If `result` is a negated errno, that errno is sent in its place. */
static void end_reply(Bytes *reply, int result) {
    if (result) reply->size = 0, put_number(reply, -result);
    wire_send(reply);
}

static void describe_file(void) {
    const char *path = take_text();
    Bytes reply = begin_reply();
    end_reply(&reply, layer_describe(path, take_number(), &reply));
}

static void list_folder(void) {
    Bytes reply = begin_reply();
    end_reply(&reply, layer_list(take_text(), &reply));
}

static void write_file(void) {
    const char *path = take_text();
    int flags = (int)take_number(), mode = (int)take_number();
    size_t size;
    const char *data = take_bytes(&size);
    Bytes reply = begin_reply();
    end_reply(&reply, layer_write(path, flags, mode, data, size));
}

static void make_folder(void) {
    Bytes reply = begin_reply();
    end_reply(&reply, layer_make_folder(take_text()));
}

static void remove_all(void) {
    Bytes reply = begin_reply();
    end_reply(&reply, layer_remove_all(take_text()));
}

static void reply_with(void (*fill)(Bytes *)) {
    Bytes reply = begin_reply();
    fill(&reply);
    wire_send(&reply);
}

static void put_stats(Bytes *reply) {
    put_number(reply, digest_value());
    put_number(reply, counts.calls);
    put_number(reply, counts.jumps);
    put_number(reply, counts.interventions);
    put_number(reply, real_clock(CLOCK_PROCESS_CPUTIME_ID));
    put_number(reply, isolation.private_pids);
    addresses_list_unreachable(reply);
}

/* Lists every process, and what each of its threads waits for. */
static void put_waits(Bytes *message) {
    Process *p;
    LIST_EACH(p, all_processes, link) {
        Bytes line = read_file("/proc/%d/cmdline", p->pid);
        put_number(message, p->tree->id);
        put_number(message, p->pid);
        put_number(message, command_id(p));
        put_bytes(message, line.data, line.size);
        free(line.data);
        put_number(message, process_cpu_time(p));
        put_number(message, p->children.first != NULL);
        put_number(message, p->thread_count);
        Thread *t;
        LIST_EACH(t, p->threads, sibling) {
            put_text(message, t->state == PARKED ? t->wait.what : "nothing: it is running");
            put_number(message, t->deadline.place ? t->deadline.when : NEVER);
            put_number(message, t->awake_since);
        }
    }
}

static void put_record(Bytes *reply) {
    bool whole = take_number();
    record_list(reply, whole, take_number());
}

static void send_record(void) { reply_with(put_record); }
static void power(void) { reply_with(put_power_switch); }
static void inputs(void) { reply_with(record_list_inputs); }
static void changes(void) { reply_with(tree_list_changes); }
static void waits(void) { reply_with(put_waits); }
static void flows(void) { reply_with(flows_list); }
static void traffic(void) { reply_with(flows_list_traffic); }
static void stats(void) { reply_with(put_stats); }

void request_serve(void) {
    static void (*const servers[])(void) = {
        [REQUEST_CONFIGURE] = configure,
        [REQUEST_HOSTS] = set_hosts,
        [REQUEST_NODE] = serve_node,
        [REQUEST_SPAWN] = spawn,
        [REQUEST_RUN] = run,
        [REQUEST_READ_INPUT] = read_input,
        [REQUEST_PRINT] = print,
        [REQUEST_EXIT] = end_command,
        [REQUEST_CATCH] = catch_signals,
        [REQUEST_RESTRICT] = restrict_tree,
        [REQUEST_POST] = post,
        [REQUEST_SIGNAL] = send_signal,
        [REQUEST_ANSWER] = answer,
        [REQUEST_HIDE] = hide,
        [REQUEST_DESCRIBE_FILE] = describe_file,
        [REQUEST_LIST_FOLDER] = list_folder,
        [REQUEST_WRITE_FILE] = write_file,
        [REQUEST_MAKE_FOLDER] = make_folder,
        [REQUEST_REMOVE_ALL] = remove_all,
        [REQUEST_RECORD] = send_record,
        [REQUEST_INPUTS] = inputs,
        [REQUEST_CHANGES] = changes,
        [REQUEST_TAPE] = tapes_serve,
        [REQUEST_POWER] = power,
        [REQUEST_PAUSE_NODE] = serve_pause_node,
        [REQUEST_SHIFT_CLOCK] = serve_shift_clock,
        [REQUEST_PAUSE_PROCESS] = serve_pause_process,
        [REQUEST_KILL_PROCESS] = serve_kill_process,
        [REQUEST_CHANGE_FLOW] = serve_change_flow,
        [REQUEST_RELAY] = serve_relay,
        [REQUEST_HEAL] = serve_heal,
        [REQUEST_FLOWS] = flows,
        [REQUEST_TRAFFIC] = traffic,
        [REQUEST_WAITS] = waits,
        [REQUEST_STATS] = stats,
    };
    uint64_t kind = take_number();
    if (kind >= COUNT(servers)) fatal("request %lu is unknown", kind);
    servers[kind]();
}
