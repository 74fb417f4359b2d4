/* How processes speak to the client: through a stub that runs in place of an intercepted command, such as
 * sbatch, or on a channel. */
/* clang-format off */
#pragma once

#include "io/io.h"

/* commands.c */
typedef void PathOfLink(const char *link, char path[PATH_MAX]); /* for a command's working directory */
void commands_configure(const char *stub, char **intercepted, char **refused, PathOfLink *path_of_link);
const char *commands_stub(void);
void commands_restrict(int64_t tree, char **relayed, char **permitted);
typedef struct { const char *intercepted, *refused; } CommandNames; /* at most one is set */
CommandNames command_at_exec(Process *p, const char *path, const char *target, bool exists);
bool command_is_refused(const char *path);
bool command_seems_installed(const char *path);
void command_begin(Process *p, const char *name);
int64_t command_id(Process *p);
int command_stream(int64_t id, int number);
void command_read_input(int64_t id);
void command_catch(int64_t id, Signals signals);
bool command_takes_signal(Process *p, int number);
void command_write(int64_t id, int fd, const char *data, size_t size);
void command_exit(int64_t id, int code);
Handler on_stub_asks;

/* channel.c. The handlers leave any other descriptor to the kernel. */
void channels_start(void);
void channel_post(int64_t id, int mailbox, const char *data, size_t size, int signal);
Handler channel_read, channel_write;
