/* A channel between any process of the run and the client, on which drivers speak. guest/channel.py is the
 * process's end.
 *
 * It is a range of descriptors that no real file can have, so it needs no file, socket or library. What is
 * written to one becomes an event. A read waits for what the client has posted to that descriptor's mailbox.
 */
#include "commands/commands.h"

/* PMI is the protocol by which MPI ranks find each other. Mailbox n is the descriptor FIRST_FD + n. `FIRST_FD` in
 * guest/channel.py and `PMI_FD` in chaos/_schedulers/processes.py must agree with these. */
enum { PMI_MAILBOX = 3, FIRST_FD = 1 << 30, LONGEST_MESSAGE = 1 << 30 };

/* The data posted to one descriptor of a channel. It exists only while it holds something. */
typedef struct Mailbox {
    int number;
    Bytes data;
    size_t taken;
    LINK(struct Mailbox) link;
} Mailbox;

/* A process's channel, which exists from its first message on. */
typedef struct Channel {
    int64_t id;
    Process *process;
    LIST(struct Mailbox) mailboxes;
    LINK(struct Channel) link;
} Channel;

static LIST(struct Channel) channels;

/* The mailbox that a thread's read or write names; negative if it names a real descriptor. */
static int mailbox_named(Thread *t) {
    int fd = (int)t->call.args[0];
    return (t->call.number == SYS_read || t->call.number == SYS_write) && fd >= FIRST_FD ? fd - FIRST_FD : -1;
}

static Mailbox *find_mailbox(Channel *channel, int number) {
    Mailbox *mailbox;
    LIST_EACH(mailbox, channel->mailboxes, link)
        if (mailbox->number == number) break;
    return mailbox;
}

static void drop_mailbox(Channel *channel, Mailbox *mailbox) {
    LIST_REMOVE(channel->mailboxes, mailbox, link);
    free(mailbox->data.data);
    free(mailbox);
}

static void close_channel(Process *p) {
    Channel *channel = p->channel;
    if (!channel) return;
    put_number(event_add(EVENT_CHANNEL_CLOSED), channel->id);
    while (channel->mailboxes.first) drop_mailbox(channel, channel->mailboxes.first);
    LIST_REMOVE(channels, channel, link);
    free(channel);
    p->channel = NULL;
}

void channels_start(void) {
    hook_add(PROCESS_EXECED, close_channel);
    hook_add(PROCESS_EXITED, close_channel);
}

static Channel *channel_of(Process *p) {
    static int64_t count;
    if (!p->channel) {
        Channel *channel = p->channel = allocate(sizeof *channel);
        channel->id = ++count;
        channel->process = p;
        LIST_PREPEND(channels, channel, link);
    }
    return p->channel;
}

/* Sends a write as an event. Consecutive writes to one mailbox make one event, which saves round trips. */
static void tell_client(Channel *channel, int number, const char *data, size_t size) {
    enum { ID = 3, TREE, MAILBOX, SIZE }; /* indices of its numbers, after the length, the kind and the time */
    Bytes *event = event_unsent(EVENT_MESSAGE);
    int64_t *numbers = event ? (int64_t *)event->data : NULL;
    if (numbers && numbers[ID] == channel->id && numbers[MAILBOX] == number) {
        numbers[SIZE] += (int64_t)size;
        event->size--; /* drop the zero that ends the data */
        bytes_add(event, data, size);
        bytes_add(event, "", 1);
        return;
    }
    event = event_add(EVENT_MESSAGE);
    put_number(event, channel->id);
    put_number(event, channel->process->tree->id);
    put_number(event, number);
    put_bytes(event, data, size);
}

HandlerResult channel_write(Thread *t) {
    int number = mailbox_named(t);
    size_t size = t->call.args[2];
    if (number < 0) return GO;
    if (size > LONGEST_MESSAGE) return call_return(t, -EMSGSIZE);
    char *data = allocate(size + 1);
    bool readable = peek(t->process, t->call.args[1], data, size);
    if (readable) tell_client(channel_of(t->process), number, data, size);
    free(data);
    return call_return(t, readable ? (long)size : -EFAULT);
}

HandlerResult channel_read(Thread *t) {
    int number = mailbox_named(t);
    if (number < 0) return GO;
    Channel *channel = channel_of(t->process);
    Mailbox *mailbox = find_mailbox(channel, number);
    const char *what = number == PMI_MAILBOX ? "the other MPI ranks to start" : "an operation of chaos.program";
    if (!mailbox) return park(t, (Wait){.what = what});
    size_t size = MIN(mailbox->data.size - mailbox->taken, t->call.args[2]);
    if (!poke(t->process, t->call.args[1], mailbox->data.data + mailbox->taken, size)) return call_return(t, -EFAULT);
    if ((mailbox->taken += size) == mailbox->data.size) drop_mailbox(channel, mailbox);
    return call_return(t, (long)size);
}

static void deliver(Channel *channel, int number, const char *data, size_t size) {
    Mailbox *mailbox = find_mailbox(channel, number);
    if (!mailbox) {
        mailbox = allocate(sizeof *mailbox);
        mailbox->number = number;
        LIST_PREPEND(channel->mailboxes, mailbox, link);
    }
    bytes_add(&mailbox->data, data, size);
    Thread *t;
    LIST_EACH(t, channel->process->threads, sibling)
        if (t->call.open && mailbox_named(t) == number) wake(t);
}

/* Posts data to a mailbox. A signal other than 0 goes to the process's main thread. A closed channel is ignored. */
void channel_post(int64_t id, int number, const char *data, size_t size, int signal) {
    Channel *channel;
    LIST_EACH(channel, channels, link)
        if (channel->id == id) break;
    if (!channel) return;
    Process *p = channel->process;
    if (size) deliver(channel, number, data, size);
    if (signal && !syscall(SYS_tgkill, p->pid, p->pid, signal)) signals_check_thread(p->leader);
}
