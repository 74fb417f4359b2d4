/* The queue of events for the client. Each request to run takes one event. */
#include "client/client.h"

static ARRAY(Bytes) events;
static size_t sent;

/* Queues an event. The caller must add its fields before any other event is added. */
Bytes *event_add(EventKind kind) {
    APPEND(events, (Bytes){0});
    Bytes *event = &events.items[events.count - 1];
    put_number(event, kind);
    put_number(event, virtual_now);
    return event;
}

/* The event that was added last, if it has not been sent and is of this kind; otherwise NULL. */
Bytes *event_unsent(EventKind kind) {
    Bytes *event = events_waiting() ? &events.items[events.count - 1] : NULL;
    return event && ((int64_t *)event->data)[1] == kind ? event : NULL; /* [0] is the length */
}

bool events_waiting(void) { return sent < events.count; }

void event_send_next(void) {
    assert(events_waiting());
    wire_send(&events.items[sent++]);
    if (sent == events.count) sent = events.count = 0;
}
