/* Sends each read, write and copy to the handler for its kind of descriptor, in fs/, net/, io/ or commands/. */
#include "dispatch/dispatch.h"

HandlerResult on_read(Thread *t) {
    Borrowed file;
    if (!borrow(t, (int)t->call.args[0], &file)) return channel_read(t);
    if (descriptor_is_on_disk(&file)) return file_read(t, &file);
    return S_ISSOCK(file.stat.st_mode) ? socket_read(t, &file) : stream_read(t, &file);
}

HandlerResult on_write(Thread *t) {
    Borrowed file;
    if (!borrow(t, (int)t->call.args[0], &file)) return channel_write(t);
    if (descriptor_is_on_disk(&file)) return file_write(t, &file);
    return S_ISSOCK(file.stat.st_mode) ? socket_write(t, &file) : stream_write(t, &file);
}

static HandlerResult copy_between(Thread *t, const Borrowed *from, const Borrowed *to, bool may_block) {
    bool lacks_input = !descriptor_poll(from, POLLIN);
    if (descriptor_is_on_disk(from) && descriptor_is_on_disk(to)) return file_copy(t, from, to);
    /* On EINVAL, programs fall back on read and write, whose handlers deal with watched files, /dev/urandom and
     * terminals. */
    if (file_is_watched(from) || file_is_watched(to) || stream_is_random(from) || isatty(to->fd))
        return call_return(t, -EINVAL);
    if (socket_is_simulated(to) && descriptor_is_on_disk(from) && t->call.number == SYS_sendfile)
        return socket_send_file(t, from, to);
    if (socket_is_simulated(from) || socket_is_simulated(to)) return call_return(t, -EINVAL);
    if (!lacks_input && descriptor_is_outside(to)) return GO;
    if (lacks_input || !descriptor_poll(to, POLLOUT)) {
        const Borrowed *slow = lacks_input ? from : to;
        if (!may_block || !descriptor_blocks(slow)) return call_return(t, -EAGAIN);
        Borrowed copy = *slow;
        copy.fd = fcntl(slow->fd, F_DUPFD_CLOEXEC, 0);
        return transfer_wait(t, &copy, lacks_input ? POLLIN : POLLOUT, NULL);
    }
    /* A copy from or to a file gives up at once when a ptrace interrupt is pending, so `call_try_as` would not work.
     * Use O_NONBLOCK instead. */
    int mode = descriptor_flags(to), shared = borrow_duplicate(t, to->number);
    fcntl(shared, F_SETFL, mode | O_NONBLOCK);
    long result = call_perform(t);
    fcntl(shared, F_SETFL, mode);
    close(shared);
    if (descriptor_is_on_disk(to)) file_note_spliced(t, to, result);
    if (result != -EAGAIN || !may_block || mode & O_NONBLOCK) return call_return(t, result);
    return park(t, (Wait){.what = "the other end of a pipe or socket", .retry = true});
}

/* sendfile, splice, tee, copy_file_range and vmsplice. */
HandlerResult on_copy(Thread *t) {
    const uint64_t *args = t->call.args;
    long number = t->call.number;
    Borrowed from, to;
    if (number == SYS_vmsplice) {
        long result = call_try_as(t, number, call_args(t));
        return would_block(result) ? park(t, (Wait){.what = "the other end of a pipe", .retry = true})
                                   : call_return(t, result);
    }
    if (!borrow(t, (int)args[number == SYS_sendfile], &from)) return GO;
    if (!borrow(t, (int)args[number == SYS_sendfile ? 0 : number == SYS_tee ? 1 : 2], &to)) return transfer_pass(&from);
    uint64_t flags = number == SYS_splice ? args[5] : number == SYS_tee ? args[3] : 0;
    bool invalid = number == SYS_copy_file_range && !(descriptor_is_on_disk(&from) && descriptor_is_on_disk(&to));
    HandlerResult handled = invalid ? GO : copy_between(t, &from, &to, !(flags & SPLICE_F_NONBLOCK));
    close(from.fd);
    close(to.fd);
    return handled;
}
