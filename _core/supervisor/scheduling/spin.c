/* Lets time pass for programs that busy-wait. It depends only on counts of calls, so it is deterministic.
 *
 * A thread that keeps asking and finding nothing (reading the clock, polling with no timeout, looking
 * for one file) is paused for a step of virtual time now and then. The steps start too small to matter
 * to real work, and grow so that a long wait still ends soon. For loops that we cannot tell from
 * work, the clock creeps once one instant has seen very many calls.
 */
#include "scheduling/scheduling.h"

enum {
    POLLS_A_PAUSE = 8,           /* a thread is paused after this many polls that found nothing */
    LOOKUPS_BEFORE_POLLING = 16, /* after this many look-ups of one path in a row, each counts as a poll */
    CALLS_BEFORE_CREEP = 200000  /* after this many calls without a jump, each adds CREEP_A_CALL to the clock */
};
#define CREEP_A_CALL (50 * MICROSECOND)

void spin_note_idle_poll(Thread *t) { t->idle_polls++; }

void spin_note_lookup(Thread *t, const char *path) {
    uint64_t hash = hash_text(path);
    t->same_path = hash == t->last_path ? MIN(t->same_path + 1, LOOKUPS_BEFORE_POLLING) : 0;
    t->last_path = hash;
    if (t->same_path == LOOKUPS_BEFORE_POLLING) spin_note_idle_poll(t);
}

/* How many more look-ups the thread can make, of any paths, without becoming due for a pause. */
int spin_lookups_before_pause(const Thread *t) {
    return MAX(LOOKUPS_BEFORE_POLLING - 1 - t->same_path, 0) + MAX(POLLS_A_PAUSE - 1 - t->idle_polls, 0);
}

/* How far a reading moves the cycle counter. Pools such as OpenBLAS's spin on it for a hundred million
 * cycles before they sleep, so readings with no call between them take growing steps. */
uint64_t spin_cycles(Thread *t) {
    enum { READINGS_A_DOUBLING = 4, MOST_DOUBLINGS = 20 };
    if (t->cycle_readings < READINGS_A_DOUBLING * MOST_DOUBLINGS) t->cycle_readings++;
    else spin_note_idle_poll(t);
    /* The first readings move it by 32 cycles. */
    return (uint64_t)32 << t->cycle_readings / READINGS_A_DOUBLING;
}

/* Whether the thread has polled in vain often enough to be paused. */
bool spin_is_due(const Thread *t) { return t->idle_polls >= POLLS_A_PAUSE; }

void spin_make_due(Thread *t) { t->idle_polls = POLLS_A_PAUSE; }

void spin_pause_for(Thread *t, Time step, const char *what) {
    t->idle_polls = 0;
    t->spun += step;
    park_between_calls(t, (Wait){.what = what}, virtual_now + step);
}

/* Pauses the thread if it is spinning, and says whether it did. */
bool spin_pause(Thread *t) {
    if (!spin_is_due(t)) return false;
    /* The pause is a 64th of the time spun so far, up to 10 ms. After ten seconds of spinning it grows again, as a
     * thousandth of that time, up to a second. */
    Time early = MIN(MICROSECOND + t->spun / 64, 10 * MILLISECOND), late = MIN(t->spun / 1000, SECOND);
    spin_pause_for(t, MAX(early, late), "nothing: it polls in a loop");
    return true;
}

/* How far the clock should creep after a turn. Creeping does not count as a jump, so it goes on until there is a
 * jump. */
Time spin_creep(void) {
    static uint64_t calls_seen, calls_without_jump;
    static Time expected_by;
    uint64_t calls = counts.calls - calls_seen;
    calls_seen = counts.calls;
    calls_without_jump = virtual_now > expected_by ? 0 : calls_without_jump + calls;
    Time creep = calls_without_jump > CALLS_BEFORE_CREEP ? (Time)calls * CREEP_A_CALL : 0;
    expected_by = virtual_now + creep;
    return creep;
}
