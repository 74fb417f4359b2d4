/* The top of the supervisor: serves the client's requests, starts trees, and runs threads in turn. */
/* clang-format off */
#pragma once

#include "dispatch/dispatch.h"

/* requests.c */
void request_serve(void);

/* tapes.c */
void tapes_serve(void);
/* node_requests.c */
void put_power_switch(Bytes *harmed);
typedef void Server(void);
Server serve_node, serve_pause_node, serve_shift_clock, serve_pause_process, serve_kill_process,
    serve_change_flow, serve_relay, serve_heal;

/* spawn.c */
/* `command` is the id of the command that lends a STREAM_BORROW. */
typedef struct { StreamKind kind; const char *path; int64_t command; } Stream;
typedef struct { int resource; uint64_t limit; } SoftLimit;
typedef struct {
    int64_t id;
    uint64_t key;    /* with the run's seed, it keys the tree's random bytes */
    pid_t first_pid; /* of its own sequence of process ids, or 0 */
    const char *node, *cwd;
    char **argv, **env;
    Stream streams[3];
    bool foreground;
    int umask;                     /* -1 for our own */
    ARRAY(SoftLimit) limits; /* for setrlimit; any limit not listed is inherited from the supervisor */
} Spawn;
void spawn_start(void);
int tree_spawn(const Spawn *spawn, const char **culprit);

/* loop.c */
/* For one request to run. `until` is a virtual time; `calls` and `real_time` are budgets, counted from the request. */
typedef struct { Time until; bool stop_when_idle; uint64_t calls; Time real_time; } Limits;
void loop_run(Limits limits);
bool loop_out_of_calls(void);
bool loop_out_of_real_time(void);

/* turn.c */
void turn_take(Thread *t);

/* ranks.c */
void ranks_start(void);
void rank_see_call(Thread *t);
void rank_note_useful_call(Thread *t);
bool rank_takes_trap(Thread *t, int *status);
void rank_see_tick(Thread *t, int *status);
bool rank_pause(Thread *t);

/* digest.c */
void digest_start(void);
void digest_note_call(Thread *t, HandlerResult handled);
uint64_t digest_value(void);

/* watchdog.c */
typedef enum { KEEP_TURN, MAY_BE_SPINNING, OUT_OF_CPU_TIME, OUT_OF_REAL_TIME } Preemption;
extern Time cpu_slice; /* the CPU time that a thread may use without a call, before it is preempted */
void watchdog_start(void);
void watchdog_enable(bool on);
bool watchdog_holds_back(Process *p, int number);
bool watchdog_release_signal(void);
bool watchdog_suspended(void);
void watchdog_between_turns(void);
Time process_cpu_time(Process *p);
Preemption watchdog_while_running(Thread *t);
