/* The digest of a run: a hash of which thread made which call, and when. Calls that only touch the disk are left
 * out, since their number depends on caches such as Python's compiled files.
 *
 * To find where two runs diverge, name a file in CHAOS_SIM_CALL_LOG. It gets a line for each call.
 */
#include "run/run.h"

static uint64_t digest;
static FILE *call_log;

uint64_t digest_value(void) { return digest; }

void digest_start(void) {
    const char *path = getenv("CHAOS_SIM_CALL_LOG");
    if (path && !(call_log = fopen(path, "we"))) fatal("cannot write to %s: %s", path, strerror(errno));
}

void digest_note_call(Thread *t, HandlerResult handled) {
    if (!t->call.disk_only) digest = mix(mix(mix(digest, t->serial), t->call.number), virtual_now);
    if (!call_log) return;
    fprintf(call_log, "%ld thread %lu %s %s%s\n", virtual_now, t->serial, calls_name(t->call.number),
            handled == WAIT ? t->wait.what : "", t->call.disk_only ? "(disk)" : "");
    fflush(call_log);
}
