/* The program that runs in place of an intercepted command. It is an executable of its own.
 *
 * It reads, prints and exits as the supervisor tells it to. Being a real process that makes ordinary
 * calls, it blocks on full pipes, closes its descriptors and dies of signals as the real command would.
 * It uses no C library, so it starts in microseconds and LD_PRELOAD does not reach it.
 */
#include "commands/stub.h"

#include <errno.h>
#include <poll.h>

#include "arch/numbers.h"

static Order order;

static long call(long number, long a, long b, long c) { return marked_call(number, a, b, c, 0); }

/* Reads or writes once. The caller of the command may have left the descriptor non-blocking. */
static long transfer(long number, short ready, long from, long size) {
    for (;;) {
        long result = call(number, order.number, (long)(order.data + from), size);
        if (result != -EAGAIN) return result;
        struct pollfd descriptor = {.fd = (int)order.number, .events = ready};
        call(SYS_ppoll, (long)&descriptor, 1, 0);
    }
}

ARCH_ENTRY_POINT _Noreturn void _start(void) {
    long received = 0;
    for (;;) {
        if (marked_call(NR_stub_asks, (long)&order, received, 0, CALL_MARK) < 0) call(SYS_exit_group, 127, 0, 0);
        if (order.kind == ORDER_EXIT) call(SYS_exit_group, order.number, 0, 0);
        if (order.kind == ORDER_READ) received = transfer(SYS_read, POLLIN, 0, sizeof order.data);
        for (long done = 0, step = 1; order.kind == ORDER_WRITE && done < order.size && step > 0; done += step)
            step = transfer(SYS_write, POLLOUT, done, order.size - done);
    }
}
