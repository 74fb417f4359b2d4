/* Intercepted commands, such as sbatch. A stub runs in place of each, and the client answers for it. */
/* clang-format off */
#pragma once

#include "io/io.h"

void commands_configure(const char *stub, char **intercepted, char **refused);
const char *commands_stub(void);
const char *command_named(const char *path);
const char *command_refused(const char *path);
bool command_seems_absent(const char *path);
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
