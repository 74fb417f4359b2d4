/* What every folder of the supervisor uses: memory, containers, hashing, and the virtual time. */
/* clang-format off */
#pragma once

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/list.h"

#undef O_ACCMODE
#define O_ACCMODE 3 /* musl's includes O_PATH */

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* Has the compiler check a function's printf-style format, which is its parameter at `position`, from 1. */
#define PRINTF(position) __attribute__((format(printf, position, position + 1)))

/* A growing array. All zeroes is an empty one. */
#define ARRAY(type) struct { type *items; size_t count, room; }
#define APPEND(array, ...)                                                                  \
    do {                                                                                    \
        if ((array).count == (array).room) {                                                \
            (array).room = 2 * (array).room + 8;                                            \
            (array).items = resize((array).items, (array).room * sizeof *(array).items);    \
        }                                                                                   \
        (array).items[(array).count++] = __VA_ARGS__;                                       \
    } while (0)

/* An address in a supervised process. */
typedef uint64_t Address;

/* util.c */
typedef struct { char *data; size_t size, room; } Bytes;
typedef struct { const char *data; size_t size; } Slice; /* of memory that something else owns */
extern void (*fatal_handler)(const char *message);
_Noreturn void fatal(const char *format, ...) PRINTF(1);
void *allocate(size_t size);
void *resize(void *memory, size_t size);
char *duplicate(const char *text);
void bytes_add(Bytes *bytes, const void *data, size_t size);
void bytes_print(Bytes *bytes, const char *format, ...) PRINTF(2);
Slice slice_take(Slice *from, size_t size);
Bytes read_whole(int fd);
Bytes read_file(const char *format, ...) PRINTF(1);
bool link_target(char target[PATH_MAX], const char *format, ...) PRINTF(2);
bool starts_with(const char *text, const char *start);
uint64_t mix(uint64_t a, uint64_t b);
uint64_t hash_text(const char *text);

/* time.c. A Time is in nanoseconds: since the start of the run, or a duration. */
typedef int64_t Time;
#define NEVER INT64_MAX
#define MICROSECOND ((Time)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
extern Time virtual_now; /* only run/loop.c moves it */
struct timespec to_timespec(Time time);
struct timeval to_timeval(Time time);
Time from_timespec(struct timespec time);
Time time_add(Time a, Time b);
Time real_clock(clockid_t clock);
