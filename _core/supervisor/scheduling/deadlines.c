/* Everything that is due at a virtual time, in a binary heap. */
#include "scheduling/scheduling.h"

static ARRAY(Deadline *) heap;

static Deadline **at(size_t place) { return &heap.items[place - 1]; }

static bool before(const Deadline *a, const Deadline *b) {
    return a->when != b->when ? a->when < b->when : a->order < b->order;
}

static void put(Deadline *deadline, size_t place) {
    *at(place) = deadline;
    deadline->place = place;
}

/* Moves a deadline up or down the heap from `place` to where it belongs. */
static void settle(Deadline *deadline, size_t place) {
    for (; place > 1 && before(deadline, *at(place / 2)); place /= 2) put(*at(place / 2), place);
    for (size_t child; (child = 2 * place) <= heap.count; place = child) {
        if (child < heap.count && before(*at(child + 1), *at(child))) child++;
        if (!before(*at(child), deadline)) break;
        put(*at(child), place);
    }
    put(deadline, place);
}

void deadline_cancel(Deadline *deadline) {
    if (!deadline->place) return;
    Deadline *last = heap.items[--heap.count];
    if (last != deadline) settle(last, deadline->place);
    deadline->place = 0;
}

/* Sets or moves a deadline. NEVER cancels it. */
void deadline_set(Deadline *deadline, Time when, void (*fire)(void *), void *owner) {
    static uint64_t order;
    deadline_cancel(deadline);
    *deadline = (Deadline){.when = when, .order = order++, .fire = fire, .owner = owner};
    if (when == NEVER) return;
    APPEND(heap, deadline);
    settle(deadline, heap.count);
}

Time deadlines_next(void) { return heap.count ? (*at(1))->when : NEVER; }

/* Fires all that are due by now. */
void deadlines_fire(void) {
    while (deadlines_next() <= virtual_now) {
        Deadline *due = *at(1);
        deadline_cancel(due);
        due->fire(due->owner);
    }
}
