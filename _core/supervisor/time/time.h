/* Virtual time as programs see it: clocks, sleeps and timers. */
/* clang-format off */
#pragma once

#include "processes/processes.h"

/* clock.c */
#define UPTIME_AT_START (1000 * SECOND)
extern Time clock_epoch; /* the wall clock at virtual time 0 */
bool clock_is_virtual(clockid_t clock);
Time clock_to_virtual(Thread *t, clockid_t clock, Time reading);
Time clock_after_step(const Node *node, Time deadline);
void clock_shift(Node *node, Time step);
Handler on_clock_gettime, on_gettimeofday, on_time, on_times, on_sleep, on_sched_yield;

/* vdso.c */
extern bool clock_readings_take_time; /* a microsecond each, so that no two are equal */
void vdso_install(Process *p);
Address vdso_polls_left(Process *p);
Address vdso_cycle_allowance(Process *p);
void vdso_tell_time(Process *p);
Time vdso_take_reading(Process *p);
void vdso_catch_up(Thread *t);

/* cycles.c */
CycleAllowance cycles_allow(Process *p);
bool cycles_take_fault(Thread *t);
void loader_prepare(Thread *t, Address base);

/* timers.c */
void timers_start(void);
int timer_peek_setting(Thread *t, clockid_t clock, Time *when, Time *interval);
Handler on_alarm, on_itimer, on_timer_create, on_timer_call;
