/* Receiving, sending and accepting on sockets. */
#include "net/net.h"

/* The call will not block. Only a datagram comes with an address, which may need translating. */
static HandlerResult read_now(Thread *t, const Borrowed *socket) {
    long number = t->call.number;
    if (!addresses_are_translated() || socket_option(socket, SO_TYPE) == SOCK_STREAM) return transfer_pass(socket);
    if (number == SYS_recvfrom) return transfer_finish(t, socket, socket_perform_naming(t, 4, false));
    return number == SYS_recvmsg ? transfer_finish(t, socket, socket_perform_recvmsg(t)) : transfer_pass(socket);
}

/* Whether a read returns at once, with nothing or an error, though the socket is not ready. */
static bool read_cannot_block(Thread *t, const Borrowed *socket) {
    long number = t->call.number;
    if (!descriptor_blocks(socket) || socket_option(socket, SO_ACCEPTCONN) == 1) return true;
    if (number != SYS_recvfrom && number != SYS_recvmsg && number != SYS_recvmmsg) return !transfer_size(t);
    return transfer_flags(t) & (MSG_DONTWAIT | MSG_ERRQUEUE | MSG_OOB);
}

HandlerResult socket_read(Thread *t, const Borrowed *socket) {
    int flags = transfer_flags(t);
    bool ready = descriptor_poll(socket, POLLIN), many = t->call.number == SYS_recvmmsg;
    socket_hurry(socket);
    if (ready && !many && !(flags & MSG_WAITALL)) return read_now(t, socket);
    if (read_cannot_block(t, socket)) {
        if (!ready) spin_note_idle_poll(t);
        return read_now(t, socket);
    }
    if (!ready) return transfer_wait(t, socket, POLLIN, NULL);
    if (many || flags & MSG_PEEK) return transfer_finish(t, socket, call_try_as(t, t->call.number, call_args(t)));
    return socket_option(socket, SO_TYPE) == SOCK_STREAM ? transfer_all(t, socket, call_args(t), POLLIN)
                                                         : read_now(t, socket);
}

HandlerResult socket_write(Thread *t, const Borrowed *socket) {
    Args args = call_args(t);
    int error = socket_check_destination(t, socket, &args);
    if (error) return transfer_finish(t, socket, error);
    backlog_note_sending(socket, t->call.number == SYS_sendmmsg ? 0 : transfer_size(t));
    /* A slow reader outside holds up the whole run, in real time, and the clock with it. */
    if (!descriptor_is_outside(socket) && descriptor_blocks(socket) && !(transfer_flags(t) & MSG_DONTWAIT))
        return transfer_all(t, socket, args, POLLOUT);
    bool changed = memcmp(args.at, t->call.args, sizeof args.at);
    return changed ? transfer_finish(t, socket, call_perform_as(t, t->call.number, args)) : transfer_pass(socket);
}

HandlerResult on_accept(Thread *t) {
    Borrowed file;
    if (!borrow(t, (int)t->call.args[0], &file)) return GO;
    if (socket_option(&file, SO_ACCEPTCONN) != 1) return transfer_pass(&file);
    if (descriptor_poll(&file, POLLIN)) return transfer_finish(t, &file, socket_perform_naming(t, 1, false));
    if (descriptor_blocks(&file)) return transfer_wait(t, &file, POLLIN, "a connection");
    spin_note_idle_poll(t);
    return transfer_pass(&file);
}
