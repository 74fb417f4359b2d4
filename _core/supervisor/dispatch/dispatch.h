/* Sends each stopped call to its handler. The handlers here are those that involve several folders. */
/* clang-format off */
#pragma once

#include "net/net.h"

/* calls.c */
void calls_build_filter(void);
void calls_install_filter(void);
const char *calls_name(long number);
HandlerResult calls_dispatch(Thread *t);

/* transfers.c */
Handler on_read, on_write, on_copy;

/* exec.c */
Handler on_exec;
