/* TCP's timers, with the defaults of Linux 6.5 and later: retransmission, probes of a closed window, keepalive and
 * TCP_USER_TIMEOUT. An end has at most one at a time.
 *
 * A probe that would be answered at once changes nothing, so on a connection without loss or delay (`flow_is_sound`)
 * its timer is not set. An idle run then has no deadline left, and can be seen to be stuck. `tcp_timers_catch_up` works
 * out where such a timer stands.
 */
#include "net/network.h"

#define FIRST_SYN_TIMEOUT SECOND
#define SHORTEST_TIMEOUT (200 * MILLISECOND)
#define LONGEST_TIMEOUT (120 * SECOND)
enum { LINEAR_SYN_TIMEOUTS = 4, SYN_ACK_RETRIES = 5, RETRIES = 15, ORPHAN_RETRIES = 8 };

static void expire(void *owner);

/* After a timeout, nothing new is sent until the lost data has got through. */
bool tcp_is_in_recovery(const End *end) { return end->timer_kind == RETRANSMIT && end->tries; }

static Time doubled(Time timeout) { return MIN(time_add(timeout, timeout), LONGEST_TIMEOUT); }

/* How long that many retries take when the timeout starts at `first`. Linux goes by this time, and not by a count. */
static Time time_for(int retries, Time first) {
    Time total = 0;
    for (int i = 0; i <= retries; i++, first = doubled(first)) total += first;
    return total;
}

static Time user_timeout(const End *end) { return end->tuning.user_timeout_ms * MILLISECOND; }

static int kind_needed(const End *end) {
    if (end->state == CONNECTING || end->state == ACCEPTING) return RETRANSMIT;
    if (end->state != OPEN) return NO_TIMER;
    if (end->sent > end->acknowledged) return RETRANSMIT;
    if (end->sent < end->out.written) return PERSIST;
    return end->tuning.keeps_alive && !end->is_orphan ? KEEPALIVE : NO_TIMER;
}

/* Whether the timer's probe would be answered at once and change nothing, so that the timer need not be set. */
static bool is_uneventful(const End *end) {
    bool is_answered = flow_is_sound(end->flow) && end_peer(end)->state == OPEN && !end->unanswered;
    return is_answered && (end->timer_kind == KEEPALIVE || (end->timer_kind == PERSIST && !user_timeout(end) &&
                                                            end_peer(end)->window_offered == end->window_end));
}

/* Sets the timer that the end's state calls for. One that is running goes on. */
void tcp_timer_update(End *end) {
    int kind = kind_needed(end);
    if (kind != (int)end->timer_kind) {
        end->timer_kind = kind;
        end->tries = end->unanswered = 0;
        end->probed_tail = false;
        end->trying_since = virtual_now;
        end->timeout = end->state == OPEN ? time_add(SHORTEST_TIMEOUT, flow_round_trip(end->flow)) : FIRST_SYN_TIMEOUT;
        end->due = time_add(virtual_now, end->timeout);
    }
    if (kind == KEEPALIVE && !end->unanswered)
        end->due = time_add(end->last_heard, end->tuning.keepalive_idle_s * SECOND);
    Time when = kind == NO_TIMER || is_uneventful(end) ? NEVER : MAX(end->due, virtual_now);
    if (when != (end->timer.place ? end->timer.when : NEVER)) deadline_set(&end->timer, when, expire, end);
}

/* The peer has acknowledged something new, or opened its window, so the timer starts anew at its next update. */
void tcp_timer_note_progress(End *end) { end->timer_kind = NO_TIMER; }

/* Counts the probes that were skipped as sent and answered. Call it before any change to a flow. */
void tcp_timers_catch_up(Flow *flow) {
    for (int side = 0; flow->ends && side < 2; side++) {
        End *end = &flow->ends[side], *peer = end_peer(end);
        if (end->timer.place || end->due > virtual_now || end->timer_kind < PERSIST) continue;
        Time idle = end->tuning.keepalive_idle_s * SECOND;
        if (end->timer_kind == KEEPALIVE) end->last_heard += (virtual_now - end->last_heard) / idle * idle;
        while (end->timer_kind == PERSIST && end->due <= virtual_now) {
            end->last_heard = end->due;
            end->due += end->timeout = doubled(end->timeout);
        }
        peer->last_heard = MAX(peer->last_heard, end->last_heard);
    }
}

/* Schedules the next try: after `timeout`, or when the user's timeout runs out. */
static void try_again_later(End *end) {
    end->due = time_add(virtual_now, end->timeout);
    if (user_timeout(end)) end->due = MIN(end->due, end->trying_since + user_timeout(end));
}

/* Sends the SYN or SYN_ACK again, or returns false to give up. A server gives up after a count of tries. A client does
 * so after the user's timeout, or else the time that its retries should take; and also after a count. The client's
 * first LINEAR_SYN_TIMEOUTS retries do not double the timeout. */
static bool retransmit_syn(End *end) {
    Time waited = virtual_now - end->trying_since;
    int retries = end->tuning.syn_retries;
    if (end->state == ACCEPTING ? end->tries >= SYN_ACK_RETRIES
                                : end->tries && (user_timeout(end) ? waited >= user_timeout(end)
                                                                   : waited >= time_for(retries, FIRST_SYN_TIMEOUT)))
        return false;
    if (end->state == CONNECTING && end->tries >= retries + LINEAR_SYN_TIMEOUTS) return false;
    if (++end->tries > LINEAR_SYN_TIMEOUTS || end->state == ACCEPTING) end->timeout = doubled(end->timeout);
    tcp_send(end, end->state == CONNECTING ? SYN : SYN_ACK);
    if (end->state == CONNECTING) try_again_later(end);
    else end->due = virtual_now + end->timeout;
    return true;
}

/* Retransmits, or returns false to give up. The first try is a tail loss probe, which does not count as a timeout. */
static bool retransmit(End *end) {
    Time allowed = time_for(end->is_orphan ? ORPHAN_RETRIES : RETRIES, SHORTEST_TIMEOUT);
    allowed -= SHORTEST_TIMEOUT; /* one timeout had passed before `trying_since` */
    if (end->tries && virtual_now - end->trying_since >= (user_timeout(end) ? user_timeout(end) : allowed))
        return false;
    tcp_send(end, DATA);
    if (!end->probed_tail) {
        end->probed_tail = true;
        end->due = time_add(virtual_now, end->timeout);
        return true;
    }
    if (!end->tries++) end->trying_since = virtual_now;
    end->timeout = doubled(end->timeout);
    try_again_later(end);
    return true;
}

/* Probes a closed window, or returns false to give up. */
static bool probe_window(End *end) {
    if (!end->tries++) end->trying_since = virtual_now;
    if (user_timeout(end) && virtual_now - end->trying_since >= user_timeout(end)) return false;
    if (end->unanswered++ >= (end->is_orphan ? ORPHAN_RETRIES : RETRIES)) return false;
    tcp_send(end, PROBE);
    end->timeout = doubled(end->timeout);
    try_again_later(end);
    return true;
}

/* Sends a keepalive probe; or gives up, sends a reset and returns false. */
static bool keep_alive(End *end) {
    bool is_dead = user_timeout(end) ? end->unanswered && virtual_now - end->last_heard >= user_timeout(end)
                                     : end->unanswered >= end->tuning.keepalive_probes;
    tcp_send(end, is_dead ? RESET : PROBE);
    end->unanswered++;
    end->due = time_add(virtual_now, end->tuning.keepalive_interval_s * SECOND);
    return !is_dead;
}

static void expire(void *owner) {
    End *end = owner;
    Flow *flow = end->flow;
    bool goes_on = end->timer_kind == KEEPALIVE ? keep_alive(end)
                   : end->timer_kind == PERSIST ? probe_window(end)
                   : end->state == OPEN         ? retransmit(end)
                                                : retransmit_syn(end);
    if (!goes_on) end->timer_kind = NO_TIMER, tcp_fail(end, ETIMEDOUT);
    tcp_timer_update(end);
    tcp_collect(flow);
    flows_deliver();
}
