/* What each file of the supervisor offers the others. Each file's job is stated at its top. */
/* clang-format off */
#ifndef SUPERVISOR_H
#define SUPERVISOR_H

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "model.h"
#include "numbers.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(position) __attribute__((format(printf, position, position + 1)))

/* Adds an item to a growing array, which is any struct with `items`, `count` and `room`. */
#define ARRAY(type) struct { type *items; size_t count, room; }
#define APPEND(array, ...)                                                                  \
    do {                                                                                    \
        if ((array).count == (array).room) {                                                \
            (array).room = 2 * (array).room + 8;                                            \
            (array).items = resize((array).items, (array).room * sizeof *(array).items);    \
        }                                                                                   \
        (array).items[(array).count++] = __VA_ARGS__;                                       \
    } while (0)

/* ---- The process itself, and its client ---- */

/* main.c */
_Noreturn void fatal(const char *format, ...) PRINTF(1);
_Noreturn void shut_down(int code);
bool client_is_gone(void);

/* util.c */
typedef struct { char *data; size_t size, room; } Bytes;
void *allocate(size_t size);
void *resize(void *memory, size_t size);
char *duplicate(const char *text);
void bytes_add(Bytes *bytes, const void *data, size_t size);
Bytes read_file(const char *format, ...) PRINTF(1);
bool link_target(char target[PATH_MAX], const char *format, ...) PRINTF(2);
bool starts_with(const char *text, const char *start);
uint64_t mix(uint64_t a, uint64_t b);
uint64_t hash_text(const char *text);
Time real_clock(clockid_t clock);

/* wire.c */
void wire_open(int fd);
bool wire_receive(void);
int64_t take_number(void);
const char *take_bytes(size_t *size);
const char *take_text(void);
char **take_texts(void);
void put_number(Bytes *message, int64_t number);
void put_bytes(Bytes *message, const void *data, size_t size);
void put_text(Bytes *message, const char *text);
void wire_send(Bytes *message);

/* requests.c */
void request_serve(void);

/* events.c: the client knows these numbers. */
typedef enum {
    EVENT_REACHED, EVENT_IDLE, EVENT_OUT_OF_BUDGET, EVENT_COMMAND, EVENT_INPUT, EVENT_COMMAND_KILLED,
    EVENT_EXITED, EVENT_EMPTIED, EVENT_FILE, EVENT_COMMAND_SIGNALLED, EVENT_REFUSED
} EventKind;
Bytes *event_add(EventKind kind);
bool events_waiting(void);
void event_send_next(void);
typedef enum { REFUSED_CALL, REFUSED_ADDRESS, REFUSED_COMMAND } Refusal;
void event_refused(Thread *t, Refusal kind, const char *what);

/* isolate.c */
void isolate(bool namespaces, bool own_shm, bool own_network);
const char *isolate_shm_folder(void);
void isolate_clean_up(void);

/* cpu.c */
void cpu_start(void);
void cpu_follow(Thread *t);
void cpu_rebalance(void);
Handler on_get_affinity, on_set_affinity;

/* ---- Who runs when ---- */

/* schedule.c */
typedef struct { Time until; bool stop_when_idle; uint64_t calls; Time real_time; } Limits;
void schedule_run(Limits limits);
void schedule_add(Thread *t);
void schedule_remove(Thread *t);
void schedule_next(Thread *t);
bool schedule_out_of_calls(void);
bool schedule_out_of_real_time(void);

/* waits.c */
Verdict park(Thread *t, Wait wait);
void park_between_calls(Thread *t, Wait wait, Time until);
void wake(Thread *t);
void wake_first(Thread *t);
void unpark(Thread *t);
void waits_note_progress(void);
bool waits_retry(void);
bool waits_on_outside(void);
void waits_describe(Bytes *message);

/* deadlines.c */
void deadline_set(Deadline *deadline, Time when, void (*fire)(void *), void *owner);
void deadline_cancel(Deadline *deadline);
Time deadlines_next(void);
void deadlines_fire(void);

/* turn.c */
void turn_take(Thread *t);

/* digest.c */
void digest_start(void);
void digest_note_call(Thread *t, Verdict verdict);

/* spin.c */
void spin_note_idle_poll(Thread *t);
void spin_note_lookup(Thread *t, const char *path);
uint64_t spin_cycles(Thread *t);
bool spin_pause(Thread *t);
Time spin_creep(void);

/* watchdog.c */
typedef enum { KEEP_TURN, OUT_OF_PATIENCE, OUT_OF_REAL_TIME } Preemption;
void watchdog_start(void);
void watchdog_enable(bool on);
bool watchdog_holds_back(Process *p, int number);
bool watchdog_release_signal(void);
bool watchdog_suspended(void);
void watchdog_between_turns(void);
Preemption watchdog_while_running(Thread *t);

/* ---- Threads and processes ---- */

/* tracee.c */
bool peek(Process *p, Address from, void *to, size_t size);
bool poke(Process *p, Address to, const void *from, size_t size);
bool peek_path(Process *p, Address from, char to[PATH_MAX]);
bool borrow(Process *p, int fd, Borrowed *borrowed);
long trace(Thread *t, int request, uint64_t address, uint64_t data);
Signals tracee_mask(Thread *t);
void tracee_set_mask(Thread *t, Signals mask);
enum { TRACEE_DIED = -1, TRACEE_TICK = -2 };
int tracee_wait(Thread *t);
bool tracee_is_executing(Process *p);
int tracee_resume_and_wait(Thread *t, int request);
bool tracee_wait_for_birth(pid_t tid);

/* call.c */
typedef struct { uint64_t at[6]; } Args;
void call_begin(Thread *t);
Args call_args(Thread *t);
long call_perform_as(Thread *t, long number, Args args);
long call_perform(Thread *t);
long call_try_as(Thread *t, long number, Args args);
bool would_block(long result);
void call_rewind(Thread *t);
Verdict call_return(Thread *t, long result);
Verdict call_interrupt(Thread *t, const Wait *wait);
void call_set_deadline(Thread *t, Time deadline);
bool call_expired(Thread *t);
Time call_remaining(Thread *t);

/* calls.c */
void calls_build_filter(void);
void calls_install_filter(void);
const char *calls_name(long number);
Verdict calls_dispatch(Thread *t);

/* process.c */
Thread *thread_find(pid_t tid);
Process *process_find(pid_t pid);
Process *process_add(pid_t pid, Tree *tree, Process *parent);
void process_cloned(Thread *t, int event);
void process_execed(Thread *t);
void process_note_death(Thread *t, int status);
void process_reap(Process *p);
void process_tell_parent(Process *p);
void processes_free_later(void *memory);
void processes_free_dead(void);
Handler on_exit_thread;

/* trees.c */
typedef struct { enum { NO_STREAM, READ_FILE, WRITE_FILE, APPEND_FILE, INHERIT, BORROW, AS_STDOUT } kind;
                 const char *path; int64_t command; } Stream;
typedef struct { int64_t id; uint64_t key; const char *node, *cwd; char **argv, **env; Stream streams[3];
                 bool foreground; } Spawn;
void trees_start(void);
int tree_spawn(const Spawn *spawn, const char **culprit);
void tree_signal(int64_t id, int number, bool everyone);
void tree_lost(Process *p, int status);

/* exec.c */
Handler on_exec;

/* loader.c */
void loader_note_rdtsc(Process *p, Address at);
void loader_prepare(Thread *t, Address base);

/* vdso.c */
enum { SCRATCH_SLOTS = 3, SCRATCH_SLOT_SIZE = 16384, GATES_AT = 2048, GATES_SIZE = 2048 };
size_t vdso_size(void);
Address vdso_own_page(void);
void vdso_install(Process *p, Address page);
void vdso_tell_time(Process *p, bool always);
Address scratch(Thread *t, int slot, const void *data, size_t size);

/* commands.c */
void commands_configure(const char *stub, char **intercepted, char **refused);
const char *commands_stub(void);
const char *command_named(const char *path);
const char *command_refused(const char *path);
bool command_seems_absent(const char *path);
bool command_seems_installed(const char *path);
void command_begin(Process *p, const char *name);
void command_end(Process *p, int status);
Process *command_process(int64_t id);
int64_t command_id(Process *p);
void command_read_input(int64_t id);
void command_catch(int64_t id, Signals signals);
bool command_takes_signal(Process *p, int number);
void command_write(int64_t id, int fd, const char *data, size_t size);
void command_exit(int64_t id, int code);
Handler on_stub_asks;

/* signals.c */
Signals signals_pending(Thread *t);
bool signal_ends_wait(Thread *t);
void signals_check(Process *p);
void signals_check_thread(Thread *t);
void signals_check_all(bool foreground_only);
void signals_note_stop(Thread *t);
Handler on_kill, on_kill_thread, on_kill_pidfd, on_pause, on_sigtimedwait;

/* ---- Time ---- */

/* clock.c */
#define UPTIME_AT_START (1000 * SECOND)
struct timespec to_timespec(Time time);
struct timeval to_timeval(Time time);
Time time_add(Time a, Time b);
Time from_timespec(struct timespec time);
int peek_timespec(Thread *t, Address from, Time *time);
int peek_timeval(Thread *t, Address from, Time *time);
bool clock_is_virtual(clockid_t clock);
Time clock_to_virtual(clockid_t clock, Time reading);
Handler on_clock_gettime, on_gettimeofday, on_time, on_times, on_sleep, on_sched_yield;
bool clock_emulate_rdtsc(Thread *t);

/* timers.c */
void timers_forget(Process *p, bool exec);
int timer_peek_setting(Thread *t, clockid_t clock, Time *when, Time *interval);
Handler on_alarm, on_itimer, on_timer_create, on_timer_call;

/* eventfds.c */
bool eventfds_read(Thread *t, const Borrowed *file, Verdict *verdict);
void eventfds_show_signals(Process *p);
void eventfds_forget(Process *p);
Handler on_timerfd_create, on_timerfd_call, on_signalfd;

/* ---- Waiting ---- */

/* futex.c */
void futex_dequeue(Thread *t);
void futex_recheck_shared(void);
Handler on_futex;

/* descriptors.c */
void descriptors_start(void);
void descriptor_mark_outside(const struct stat *stat);
bool descriptor_is_outside(const Borrowed *file);
bool descriptor_is_event(const Borrowed *file);
short descriptor_poll(const Borrowed *file, short events);
bool descriptor_blocks(const Borrowed *file);
void descriptor_watch(Thread *t, const Borrowed *file, short events, Wait *wait);
void descriptors_unwatch(Thread *t);
void descriptors_unsettle(void);
bool descriptors_collect(Time real_wait);
bool descriptors_settle(void);

/* transfer.c */
size_t transfer_size(Thread *t);
void transfer_narrow(Thread *t, Args *args, size_t from, size_t size);
Handler on_read, on_write, on_accept, on_copy;

/* poll.c */
Handler on_poll, on_select, on_epoll_wait;

/* retry.c */
Handler on_wait, on_lock, on_ipc_wait;

/* fifo.c */
Verdict fifo_open(Thread *t, const char *path, int flags, Args args);
void fifo_forget(Thread *t);

/* ---- The network ---- */

/* addresses.c */
typedef struct { struct sockaddr_storage as; socklen_t size; } Endpoint;
typedef enum { TO_THE_RUN, TO_OUTSIDE, TO_NOBODY, FORBIDDEN } Route;
void addresses_configure(char **allowed);
int address_bind(const Borrowed *socket, Endpoint asked);
void address_claim_unix(Thread *t, Endpoint *endpoint, bool bound);
void address_bind_if_unbound(const Borrowed *socket, const Endpoint *peer);
Route address_route(Thread *t, const Borrowed *socket, Endpoint *to);
void address_as_seen(Endpoint *real, bool own);
bool address_is_own(uint32_t last_word);
void address_format(const Endpoint *endpoint, char text[PATH_MAX]);
int socket_option(const Borrowed *socket, int option);

/* sockets.c */
int socket_check_destination(Thread *t, const Borrowed *socket, Args *args);
long socket_perform_naming(Thread *t, int address_arg, bool own);
long socket_perform_recvmsg(Thread *t);
void socket_hurry(const Borrowed *socket);
void sockets_list_unreachable(Bytes *message);
Handler on_socket, on_bind, on_listen, on_connect, on_socket_name, on_setsockopt;

/* backlog.c */
void backlog_note_reading(void);
void backlog_note_sending(const Borrowed *socket, size_t size);
bool backlog_settle(void);

/* ---- Files ---- */

/* paths.c */
bool path_from_here(Thread *t, int dirfd, const char *path, char result[PATH_MAX]);
void path_redirect(Thread *t, char path[PATH_MAX], int slot, uint64_t *argument);
Handler on_path;

/* shortcut.c */
#define SHORTCUT_FOLDER (-0x5c07c07)
void shortcut_note_open(Thread *t, const char *path, int flags);
bool shortcut_takes_fault(Thread *t);

/* views.c */
void views_set_hosts(const char *text, size_t size);
int view_open(Thread *t, const char *path);

/* stamps.c */
void stamp_file(int fd, bool created);
void stamp_path(const char *path);
void stamp_parent(const char *path);
long stamp_touch(Thread *t, Args args);

/* files.c */
Verdict file_read(Thread *t, const Borrowed *file);
Verdict file_write(Thread *t, const Borrowed *file);
Verdict file_copy(Thread *t, const Borrowed *from, const Borrowed *to);
bool file_is_watched(const Borrowed *file);
Verdict file_resize(Thread *t, const Borrowed *file, Args args);
Handler on_resize, on_mmap, on_clone_file;

/* watch.c */
void watch_configure(const char *folder, int asked, bool log);
bool watching(void);
bool watch_name_of_fd(int fd, char name[PATH_MAX]);
bool watch_name_of_path(const char *path, char name[PATH_MAX]);
typedef struct { FileOp op; const char *name, *source; int64_t offset, size; } Operation;
bool watch_permits(Thread *t, Operation operation, Verdict *verdict);
void watch_log(Tree *tree, FileOp op, const char *name, int64_t size);
void watch_answer(int64_t id, Answer answer);
void watch_list_touches(Bytes *message);

/* hidden.c */
void hidden_set(const char *node, const struct stat *file, Time until);
void hidden_show_folders(const char *node, const char *path);
bool hidden_path(Thread *t, const char *path, bool follow);
Handler on_list_folder;

/* identity.c */
bool random_fill(Process *p, Address to, size_t size);
Handler on_getrandom, on_uname, on_prctl;

#endif
