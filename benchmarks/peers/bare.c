/* The two headline models as bare loops over a heap: no faults, ledger, checks or placement. See on_c.py. */

#include <stdint.h>
#include <stdlib.h>

typedef struct { double time; int64_t item; } End;
typedef struct { End* ends; int64_t count; } Heap;

static inline void rise(Heap* heap, int64_t hole, End end) {
    for (; hole && end.time < heap->ends[(hole - 1) / 2].time; hole = (hole - 1) / 2)
        heap->ends[hole] = heap->ends[(hole - 1) / 2];
    heap->ends[hole] = end;
}

static inline void push(Heap* heap, End end) { rise(heap, heap->count++, end); }

/* The hole sinks to a leaf first, which needs no branch that could be mispredicted. */
static inline End pop(Heap* heap) {
    End first = heap->ends[0], last = heap->ends[--heap->count];
    int64_t hole = 0;
    for (int64_t child = 1; child < heap->count; hole = child, child = 2 * child + 1) {
        child += heap->ends[child + 1].time < heap->ends[child].time;
        heap->ends[hole] = heap->ends[child];
    }
    rise(heap, hole, last);
    return first;
}

/* First come, first served. The answer is the mean wait and the makespan. */
void queue(int64_t count, int64_t servers, const double* submit, const double* duration, double* answer) {
    Heap running = {malloc(servers * sizeof(End)), 0};
    int64_t arrived = 0, started = 0;
    double now = 0, waited = 0;
    while (started < count || running.count) {
        if (arrived < count && (!running.count || submit[arrived] < running.ends[0].time))
            now = submit[arrived++];
        else
            now = pop(&running).time;
        if (started < arrived && running.count < servers) {
            waited += now - submit[started];
            push(&running, (End){now + duration[started], started});
            started++;
        }
    }
    answer[0] = waited / count, answer[1] = now;
    free(running.ends);
}

/* Tasks start in the order in which they become ready. The answer is the tasks done and the makespan. */
void graph(int64_t count, int64_t workers, const double* duration, const int32_t* child_offsets,
           const int32_t* children, int32_t* missing, int32_t* ready, double* answer) {
    Heap running = {malloc(workers * sizeof(End)), 0};
    int64_t head = 0, tail = 0;
    double now = 0;
    for (int64_t task = 0; task < count; task++)
        if (!missing[task]) ready[tail++] = task;
    while (head < tail || running.count) {
        for (; head < tail && running.count < workers; head++)
            push(&running, (End){now + duration[ready[head]], ready[head]});
        End end = pop(&running);
        now = end.time;
        for (int32_t edge = child_offsets[end.item]; edge < child_offsets[end.item + 1]; edge++) {
            ready[tail] = children[edge];
            tail += --missing[children[edge]] == 0;
        }
    }
    answer[0] = tail, answer[1] = now;
    free(running.ends);
}
