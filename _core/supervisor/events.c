/* What has happened and the client has not yet been told. Each request to run takes one event. */
#include "supervisor.h"

static ARRAY(Bytes) events;
static size_t sent;

/* The caller puts the event's own fields, before any other event is added. */
Bytes *event_add(EventKind kind) {
    APPEND(events, (Bytes){0});
    Bytes *event = &events.items[events.count - 1];
    put_number(event, kind);
    put_number(event, world.now);
    return event;
}

bool events_waiting(void) { return sent < events.count; }

void event_send_next(void) {
    assert(events_waiting());
    wire_send(&events.items[sent++]);
    if (sent == events.count) sent = events.count = 0;
}

/* Reports a call that cannot be kept on virtual time, or an address or command that is out of bounds. */
void event_refused(Thread *t, Refusal kind, const char *what) {
    Bytes line = read_file("/proc/%d/cmdline", t->process->pid);
    Bytes *event = event_add(EVENT_REFUSED);
    put_number(event, t->process->tree->id);
    put_number(event, kind);
    put_text(event, what);
    put_bytes(event, line.data, line.size);
    free(line.data);
}
