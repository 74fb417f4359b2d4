/* The calls on sockets that the kernel serves: Unix and netlink sockets, and those that lead out of the run. */
#include "net/network.h"

static bool is_internet(const Borrowed *file) {
    int family = socket_option(file, SO_DOMAIN);
    return family == AF_INET || family == AF_INET6;
}

static Args with_endpoint(Thread *t, const Endpoint *endpoint) {
    return (Args){{t->call.args[0], scratch(t, 2, &endpoint->as, endpoint->size), endpoint->size}};
}

/* bind. Nothing outside may call in, so a real internet socket can neither be bound nor listen. */
HandlerResult real_bind(Thread *t, const Borrowed *file) {
    Endpoint endpoint;
    char path[PATH_MAX];
    if (is_internet(file)) return transfer_finish(t, file, -EINVAL);
    if (!endpoint_peek(t, t->call.args[1], (socklen_t)t->call.args[2], &endpoint)) return transfer_pass(file);
    if (unix_is_path(&endpoint)) {
        endpoint_format(&endpoint, path);
        return transfer_finish(t, file, socket_file_bind(t, path));
    }
    unix_claim_name(&endpoint);
    return transfer_finish(t, file, call_perform_as(t, SYS_bind, with_endpoint(t, &endpoint)));
}

/* listen. One thread can connect many times before the listener has a turn, so the queue is made long. */
HandlerResult real_listen(Thread *t, const Borrowed *file) {
    if (is_internet(file)) return transfer_finish(t, file, -EINVAL);
    return transfer_finish(t, file, call_perform_as(t, SYS_listen, (Args){{t->call.args[0], INT_MAX}}));
}

static int route_of(Thread *t, const Borrowed *file, Endpoint *to) {
    char text[PATH_MAX];
    /* An IPv4 socket takes AF_UNSPEC in a datagram's address for AF_INET. */
    if (to->as.ss_family == AF_UNSPEC && t->call.number != SYS_connect && socket_option(file, SO_DOMAIN) == AF_INET)
        to->as.ss_family = AF_INET;
    if (!endpoint_is_internet(to)) return unix_route(t, to);
    endpoint_format(to, text);
    Host host = endpoint_place(to).host;
    if (host_node(host)) return TO_NOBODY;
    return address_is_allowed(text, true) ? TO_OUTSIDE : host_is_local(host) ? TO_NOBODY : FORBIDDEN;
}

/* Checks that the run may reach a destination, and changes it into the address that the kernel knows. Returns 0 or an
 * error. */
static int admit(Thread *t, const Borrowed *file, Endpoint *to) {
    Endpoint asked = *to;
    int route = route_of(t, file, to);
    if (route < 0) return route;
    if (route == TO_OUTSIDE) descriptor_mark_outside(&file->stat);
    if (route == TO_OUTSIDE || route == TO_THE_RUN) return 0;
    return address_refuse(t, &asked, route,
                          t->call.number == SYS_connect && socket_option(file, SO_TYPE) == SOCK_DGRAM);
}

HandlerResult real_connect(Thread *t, const Borrowed *file) {
    Endpoint to;
    if (!endpoint_peek(t, t->call.args[1], (socklen_t)t->call.args[2], &to)) return transfer_pass(file);
    long result = admit(t, file, &to);
    if (result == -ECONNREFUSED) spin_note_idle_poll(t);
    if (result) return transfer_finish(t, file, result);
    if (descriptor_is_outside(file)) return transfer_pass(file);
    close(file->fd);
    result = call_try_as(t, SYS_connect, with_endpoint(t, &to));
    return would_block(result) ? park(t, (Wait){.what = "a listener to accept", .retry = true})
                               : call_return(t, result);
}

/* For the calls that send: checks the address that they name, if any, and edits `args` to match.
 * Returns 0, or the result that the call should have without being performed. */
static int check_destination(Thread *t, const Borrowed *file, Args *args) {
    long number = t->call.number;
    struct msghdr message = {0};
    Endpoint to;
    if (number == SYS_sendmmsg) {
        /* Programs fall back on sendmsg, which we translate. */
        for (size_t i = 0; i < MIN((unsigned)args->at[2], IOV_MAX); i++)
            if (peek(t->process, args->at[1] + i * sizeof(struct mmsghdr), &message, sizeof message) &&
                message.msg_name)
                return -ENOSYS;
        return 0;
    }
    if (number == SYS_sendto)
        message = (struct msghdr){.msg_name = (void *)args->at[4], .msg_namelen = (socklen_t)args->at[5]};
    else if (number == SYS_sendmsg) peek(t->process, args->at[1], &message, sizeof message);
    if (!message.msg_name || !endpoint_peek(t, (Address)message.msg_name, MIN(message.msg_namelen, sizeof to.as), &to))
        return 0;
    int error = admit(t, file, &to);
    if (error == -ECONNREFUSED && to.as.ss_family != AF_UNIX && socket_option(file, SO_TYPE) == SOCK_DGRAM)
        return (int)transfer_size(t); /* a datagram to nobody is silently lost */
    if (error) return error;
    message.msg_name = (void *)scratch(t, 2, &to.as, to.size);
    message.msg_namelen = to.size;
    if (number == SYS_sendto) args->at[4] = (Address)message.msg_name, args->at[5] = to.size;
    else args->at[1] = scratch(t, 1, &message, sizeof message);
    return 0;
}

/* Hands over an address that the kernel has left at `from`. */
static void give_name(Thread *t, Address from, socklen_t size, Address to, Address size_at) {
    Endpoint endpoint = {.size = MIN(size, sizeof endpoint.as)};
    peek(t->process, from, &endpoint.as, endpoint.size);
    unix_as_seen(&endpoint);
    endpoint_give(t, &endpoint, to, size_at);
}

/* Performs a call that returns an address, in argument `address_arg`, and its size, in the next. */
static long perform_naming(Thread *t, int address_arg) {
    Args args = call_args(t);
    Endpoint real = {.size = sizeof real.as};
    if (!unix_names_are_translated() || !args.at[address_arg] || !args.at[address_arg + 1]) return call_perform(t);
    Address place = args.at[address_arg] = scratch(t, 2, &real, sizeof real);
    args.at[address_arg + 1] = place + offsetof(Endpoint, size);
    long result = call_perform_as(t, t->call.number, args);
    if (result >= 0 && peek(t->process, place, &real, sizeof real))
        give_name(t, place, real.size, t->call.args[address_arg], t->call.args[address_arg + 1]);
    return result;
}

static long perform_recvmsg(Thread *t) {
    struct msghdr before, after;
    Address at = t->call.args[1], size_at = at + offsetof(struct msghdr, msg_namelen);
    if (!peek(t->process, at, &before, sizeof before)) return -EFAULT;
    long result = call_perform(t);
    if (result >= 0 && before.msg_name && peek(t->process, at, &after, sizeof after) &&
        after.msg_namelen <= before.msg_namelen)
        give_name(t, (Address)after.msg_name, after.msg_namelen, (Address)after.msg_name, size_at);
    return result;
}

/* getsockname and getpeername. */
HandlerResult real_name(Thread *t, const Borrowed *file) {
    return unix_names_are_translated() ? transfer_finish(t, file, perform_naming(t, 1)) : transfer_pass(file);
}

HandlerResult real_accept(Thread *t, const Borrowed *file) {
    if (socket_option(file, SO_ACCEPTCONN) != 1) return transfer_pass(file);
    if (descriptor_poll(file, POLLIN)) return transfer_finish(t, file, perform_naming(t, 1));
    if (descriptor_blocks(file)) return transfer_wait(t, file, POLLIN, "a connection");
    spin_note_idle_poll(t);
    return transfer_pass(file);
}

/* Performs a read that will not block. Only a datagram comes with an address, which may need translating. */
static HandlerResult read_now(Thread *t, const Borrowed *file) {
    long number = t->call.number;
    if (!unix_names_are_translated() || socket_option(file, SO_TYPE) == SOCK_STREAM) return transfer_pass(file);
    if (number == SYS_recvfrom) return transfer_finish(t, file, perform_naming(t, 4));
    return number == SYS_recvmsg ? transfer_finish(t, file, perform_recvmsg(t)) : transfer_pass(file);
}

/* Whether a read returns at once, with nothing or an error, though the socket is not ready. */
static bool read_cannot_block(Thread *t, const Borrowed *file) {
    long number = t->call.number;
    if (!descriptor_blocks(file) || socket_option(file, SO_ACCEPTCONN) == 1) return true;
    if (number != SYS_recvfrom && number != SYS_recvmsg && number != SYS_recvmmsg) return !transfer_size(t);
    return transfer_flags(t) & (MSG_DONTWAIT | MSG_ERRQUEUE | MSG_OOB);
}

HandlerResult real_read(Thread *t, const Borrowed *file) {
    int flags = transfer_flags(t);
    bool ready = descriptor_poll(file, POLLIN), many = t->call.number == SYS_recvmmsg;
    if (ready && !many && !(flags & MSG_WAITALL)) return read_now(t, file);
    if (read_cannot_block(t, file)) {
        if (!ready) spin_note_idle_poll(t);
        return read_now(t, file);
    }
    if (!ready) return transfer_wait(t, file, POLLIN, NULL);
    if (many || flags & MSG_PEEK) return transfer_finish(t, file, call_try_as(t, t->call.number, call_args(t)));
    return socket_option(file, SO_TYPE) == SOCK_STREAM ? transfer_all(t, file, call_args(t), POLLIN)
                                                       : read_now(t, file);
}

HandlerResult real_write(Thread *t, const Borrowed *file) {
    Args args = call_args(t);
    int error = check_destination(t, file, &args);
    if (error) return transfer_finish(t, file, error);
    /* A slow reader outside holds up the whole run, in real time, and the clock with it. */
    if (!descriptor_is_outside(file) && descriptor_blocks(file) && !(transfer_flags(t) & MSG_DONTWAIT))
        return transfer_all(t, file, args, POLLOUT);
    bool changed = memcmp(args.at, t->call.args, sizeof args.at);
    return changed ? transfer_finish(t, file, call_perform_as(t, t->call.number, args)) : transfer_pass(file);
}
