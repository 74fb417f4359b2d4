/* Passes over the process ids that replayed trees had in the baseline, so that the real processes get theirs too.
 *
 * The kernel hands out the ids of our namespace in order. Setting the next one takes a privilege, so we use them up.
 */
#include "processes/processes.h"

#include <sched.h>
#include <sys/wait.h>

enum { MOST_PIDS = 1 << 22 }; /* on any Linux */

static unsigned char is_reserved[MOST_PIDS / CHAR_BIT + 1];
static pid_t latest;

static int do_nothing(void *unused) { return unused != NULL; }

/* Called when the kernel has given out an id. */
void pids_note_taken(pid_t pid) {
    static _Alignas(16) char stack[65536];
    for (latest = pid++; latest > 0 && is_reserved[pid / CHAR_BIT] >> pid % CHAR_BIT & 1; pid = latest + 1) {
        is_reserved[pid / CHAR_BIT] ^= 1 << pid % CHAR_BIT;
        latest = clone(do_nothing, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES, NULL);
        while (latest > 0 && waitpid(latest, NULL, __WALL) < 0 && errno == EINTR) {
        }
    }
}

void pids_reserve(pid_t pid) {
    if (!isolation.private_pids || pid <= latest || pid >= MOST_PIDS) return;
    is_reserved[pid / CHAR_BIT] |= 1 << pid % CHAR_BIT;
    pids_note_taken(latest);
}
