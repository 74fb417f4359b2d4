/* The options of simulated sockets. A real socket of ours, which is never connected, checks and rounds each value
 * and supplies the defaults. Those in `Tuning` have an effect, and the rest are only remembered. */
#include "net/network.h"

enum { LARGEST_VALUE = 256 };
enum { OPTION_ZEROCOPY = 60, OPTION_UDP_SEGMENT = 103, OPTION_UDP_GRO = 104 }; /* newer than some headers */

const Tuning default_tuning = {
    .keepalive_idle_s = 7200, .keepalive_interval_s = 75, .keepalive_probes = 9, .syn_retries = 6};

#define TUNES(level, name, field) {level, name, offsetof(Tuning, field), sizeof default_tuning.field}
static const struct {
    int level, name;
    size_t offset, size;
} tunings[] = {
    TUNES(SOL_SOCKET, SO_REUSEADDR, reuses_address),
    TUNES(SOL_SOCKET, SO_REUSEPORT, reuses_port),
    TUNES(SOL_SOCKET, SO_SNDBUF, send_buffer),
    TUNES(SOL_SOCKET, SO_RCVBUF, receive_buffer),
    TUNES(SOL_SOCKET, SO_KEEPALIVE, keeps_alive),
    TUNES(SOL_SOCKET, SO_LINGER, linger),
    TUNES(IPPROTO_IPV6, IPV6_V6ONLY, ipv6_only),
    TUNES(IPPROTO_TCP, TCP_KEEPIDLE, keepalive_idle_s),
    TUNES(IPPROTO_TCP, TCP_KEEPINTVL, keepalive_interval_s),
    TUNES(IPPROTO_TCP, TCP_KEEPCNT, keepalive_probes),
    TUNES(IPPROTO_TCP, TCP_USER_TIMEOUT, user_timeout_ms),
    TUNES(IPPROTO_TCP, TCP_SYNCNT, syn_retries),
};

static bool is_timeout(int level, int name) {
    return level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO);
}

static Option **find(Socket *socket, int level, int name) {
    Option **place = &socket->options;
    while (*place && ((*place)->level != level || (*place)->name != name)) place = &(*place)->next;
    return place;
}

static void remember(Socket *socket, int level, int name, const void *value, socklen_t size) {
    Option **place = find(socket, level, name), *next = *place ? (*place)->next : NULL;
    *place = resize(*place, sizeof **place + size);
    **place = (Option){level, name, size, next};
    memcpy((*place)->value, value, size);
    for (size_t i = 0; i < COUNT(tunings); i++)
        if (tunings[i].level == level && tunings[i].name == name)
            memcpy((char *)&socket->tuning + tunings[i].offset, value, MIN(size, tunings[i].size));
}

void options_inherit(Socket *socket, const Socket *listener) {
    for (const Option *one = listener->options; one; one = one->next)
        remember(socket, one->level, one->name, one->value, one->size);
}

/* Sets the socket's options on a real socket. The descriptor of a simulated one needs only the timeouts, for
 * `transfer_wait`. */
void options_apply(const Socket *socket, const Borrowed *file, bool is_real) {
    for (const Option *one = socket->options; one; one = one->next)
        if (is_real || is_timeout(one->level, one->name))
            setsockopt(file->fd, one->level, one->name, one->value, one->size);
}

/* The error for an option that promises what the simulated network lacks, or 0. Programs then do without the option. */
static int refusal(int level, int name) {
    if (level == IPPROTO_IP && name >= IP_ADD_MEMBERSHIP && name <= MCAST_MSFILTER) return -ENODEV;
    if (level == IPPROTO_IPV6 &&
        (name == IPV6_JOIN_GROUP || name == IPV6_JOIN_ANYCAST || (name >= MCAST_JOIN_GROUP && name <= MCAST_MSFILTER)))
        return -ENODEV;
    if (level == IPPROTO_UDP && (name == OPTION_UDP_SEGMENT || name == OPTION_UDP_GRO)) return -ENOPROTOOPT;
    return level == SOL_SOCKET && (name == OPTION_ZEROCOPY || name == SO_ATTACH_FILTER) ? -ENOPROTOOPT : 0;
}

/* Opens a real socket of the same sort, on which to try an option. It falls back on IPv4 if there is no IPv6. */
static int open_model(const Socket *simulated) {
    int model = socket(simulated->family, simulated->type | SOCK_CLOEXEC, 0);
    return model < 0 && simulated->family == AF_INET6 ? socket(AF_INET, simulated->type | SOCK_CLOEXEC, 0) : model;
}

static int set_option(Thread *t, Socket *socket, const Borrowed *near) {
    const uint64_t *args = t->call.args;
    int level = (int)args[1], name = (int)args[2], error = refusal(level, name);
    char value[LARGEST_VALUE];
    socklen_t size = MIN((socklen_t)args[4], sizeof value), kept = sizeof value;
    if (error || (int)args[4] < 0) return error ? error : -EINVAL;
    if (!peek(t->process, args[3], value, size)) return -EFAULT;
    if (level == IPPROTO_IPV6 && name == IPV6_V6ONLY && socket->local.port) return -EINVAL;
    int model = open_model(socket);
    error = setsockopt(model, level, name, value, size) ? -errno : 0;
    if (!error && !getsockopt(model, level, name, value, &kept)) size = kept;
    close(model);
    if (error) return error;
    remember(socket, level, name, value, size);
    if (is_timeout(level, name)) options_apply(socket, near, false);
    if (socket->end) {
        tcp_timers_catch_up(socket->end->flow);
        socket->end->tuning = socket->tuning;
        tcp_timer_update(socket->end);
    }
    return 0;
}

HandlerResult on_setsockopt(Thread *t) {
    Borrowed near;
    if (!borrow(t, (int)t->call.args[0], &near)) return GO;
    Socket *socket = socket_of(&near);
    return socket ? socket_finish(t, socket, &near, set_option(t, socket, &near)) : transfer_pass(&near);
}

/* Reads an option. Returns the size of the value, or an error. */
static int read_option(Socket *socket, const Borrowed *near, int level, int name, char value[LARGEST_VALUE],
                       socklen_t size) {
    const Option *set = *find(socket, level, name);
    if (set) return memcpy(value, set->value, set->size), (int)set->size;
    if (level == SOL_SOCKET && (name == SO_ERROR || name == SO_ACCEPTCONN || name == SO_TYPE || name == SO_DOMAIN)) {
        int number = name == SO_ERROR        ? -socket_take_error(socket, near)
                     : name == SO_ACCEPTCONN ? socket->listens
                     : name == SO_TYPE       ? socket->type
                                             : socket->family;
        return memcpy(value, &number, sizeof number), sizeof number;
    }
    int model = open_model(socket), result = getsockopt(model, level, name, value, &size) ? -errno : (int)size;
    close(model);
    if (level == IPPROTO_TCP && name == TCP_INFO && result > 0) *value = (char)tcp_state_of(socket);
    return result;
}

static int get_option(Thread *t, Socket *socket, const Borrowed *near) {
    const uint64_t *args = t->call.args;
    char value[LARGEST_VALUE];
    socklen_t room;
    if (!peek(t->process, args[4], &room, sizeof room)) return -EFAULT;
    if ((int)room < 0) return -EINVAL;
    int size = read_option(socket, near, (int)args[1], (int)args[2], value, MIN(room, sizeof value));
    if (size < 0) return size;
    room = MIN(room, (socklen_t)size);
    return poke(t->process, args[3], value, room) && poke(t->process, args[4], &room, sizeof room) ? 0 : -EFAULT;
}

HandlerResult on_getsockopt(Thread *t) {
    Borrowed near;
    if (!borrow(t, (int)t->call.args[0], &near)) return GO;
    Socket *socket = socket_of(&near);
    return socket ? socket_finish(t, socket, &near, get_option(t, socket, &near)) : transfer_pass(&near);
}
