/* Everything that depends on the processor. Each architecture has a folder that implements this header. */
/* clang-format off */
#pragma once

#include "base/base.h"
#include "arch/numbers.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/user.h>

/* The headers of musl or of glibc 2.17 lack these. */
#ifndef PTRACE_O_EXITKILL
#define PTRACE_O_EXITKILL 0x100000
#endif
#ifndef PTRACE_EVENT_SECCOMP
#define PTRACE_EVENT_SECCOMP 7
#endif
#ifndef PTRACE_EVENT_STOP
#define PTRACE_EVENT_STOP 128
#endif
#ifndef RENAME_EXCHANGE
#define RENAME_NOREPLACE 1
#define RENAME_EXCHANGE 2
#endif
#ifndef ALLPERMS
#define ALLPERMS 07777
#endif
#ifndef F_ADD_SEALS
#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#endif
#ifndef MFD_CLOEXEC
#define MFD_CLOEXEC 1U
#define MFD_ALLOW_SEALING 2U
#define memfd_create(name, flags) (int)syscall(SYS_memfd_create, name, flags)
#endif

/* Every page size is a multiple of this. */
enum { SMALLEST_PAGE = 4096 };

/* The arguments of a system call. */
typedef struct { uint64_t at[6]; } Args;

/* registers.c. Only arch/ looks inside `user` and `call`. The thread must be in a ptrace stop. */
typedef struct { struct user_regs_struct user; int call; bool is_32_bit, is_partial; } Registers;
bool registers_read(pid_t tid, Registers *regs);
/* Speed: at a seccomp stop, this may read only the call, its arguments and the program counter. It then sets
 * `is_partial`, and the result must not be written back. */
void registers_read_call(pid_t tid, Registers *regs);
void registers_skip_call(pid_t tid, long result); /* only while the registers are partial */
/* Likewise, has the call made with one argument changed. The thread then passes through `restorer_start`, at
 * `restorer`, which changes it back. Returns false if that cannot be done. */
bool registers_redirect_call(pid_t tid, const Registers *regs, int arg, uint64_t value, Address restorer);
bool registers_write(pid_t tid, const Registers *regs);
Address registers_pc(const Registers *regs);
void registers_set_pc(Registers *regs, Address pc);
Address registers_sp(const Registers *regs);

static inline bool registers_are_alike(const Registers *a, const Registers *b) { return !memcmp(&a->user, &b->user, sizeof a->user); }

/* At a stop before a call or inside one: which call it is. */
long registers_call_number(const Registers *regs);
Args registers_call_args(const Registers *regs);
/* At a stop after a call: its result, or -ESRCH if the thread has died. */
long registers_read_result(pid_t tid);

/* Each of these edits the registers as they were at the start of a call. */
void registers_change_call(Registers *regs, long number, Args args);              /* to make this call instead */
void registers_end_call(Registers *regs, long number, Args args, long result);    /* number -1 skips the call */
void registers_call_at(Registers *regs, Address at, long number, Args args);      /* to jump there and make a call */
Address registers_call_address(const Registers *regs);
/* At an exec stop: returns eight bytes of code which, at the program counter, make this call and trap. */
uint64_t registers_first_call(Registers *regs, long number, Args args);

/* Clears the number of the processor, wherever the C library may have noted it in this copy of a program's data. */
void processor_number_clear(void *data, size_t size);

/* A word of code with a breakpoint at its start. The program counter stops PAST_BREAKPOINT bytes after that. */
static inline uint64_t with_breakpoint(uint64_t code) { return (code & ~(uint64_t)BREAKPOINT_MASK) | BREAKPOINT; }

/* code.c: machine code that is copied into programs. */
#pragma GCC visibility push(hidden)
/* The functions of our vDSO. They find the `Clock` of vdso.c this many bytes after `vdso_start`. */
#define VDSO_CLOCK_DISTANCE 3072
typedef struct { const char *name, *code; } VdsoFunction;
extern const VdsoFunction vdso_functions[3];
extern const char vdso_version[], vdso_start[], vdso_end[];
/* Code that sends us a descriptor, for io/mailbox.c. Enter it with the call socket(family, type, protocol, message,
 * first, CALL_MARK), where `first` is the first argument of the thread's own call. It sends the message from that
 * socket, closes the socket, and stops in NR_stub_asks(first, result). The result is that of sendmsg, or of socket if
 * that failed. */
extern const char sender_start[], sender_end[];
/* See `registers_redirect_call`. It lies at the end of the sender's code, and is copied with it. */
extern const char restorer_start[];
#pragma GCC visibility pop

/* cycles.c: the processor's cycle counter, where reading it can be made to raise SIGSEGV. */
void cycle_counter_trap(bool on);
size_t cycle_counter_read_size(const unsigned char code[3]); /* 0 if this is another instruction */
void cycle_counter_give(Registers *regs, size_t size, uint64_t cycles);
uint64_t cycle_counter_remove_read(uint64_t code); /* replaces a read at the start of these bytes by a no-op */
/* A gate for a read counts `left` down and gives `last - left`. When none is left, it makes a read that traps. */
typedef struct { int64_t left; uint64_t last; } CycleAllowance;
enum { CYCLE_GATE_ROOM = 64 };
/* Fills in a gate that will lie at `place`, for the read at `read`. Returns false if the two are too far apart. */
bool cycle_gate_build(char gate[CYCLE_GATE_ROOM], Address place, Address read, Address allowance);

/* gate.c: the machine code of the gates, which processes/gates.c explains. The data follows the code. */
typedef enum {
    OPEN_GATE,   /* openat, to read a file in one of some folders. The data is their paths, and then an empty one */
    STATUS_GATE, /* fstat of the expected file, or stat of a cached path. The data points to the `SharedMemory` */
    READ_GATE,   /* read, of the expected file, or of one in memory that has all of VIEW_SEALS. The data is the same */
    LIST_GATE,   /* getdents64, of a folder whose offset is END_OF_LISTING. It has no data */
    CHILD_GATE,  /* wait4. It has no data */
    POLL_GATE,   /* poll or epoll_wait with a timeout of 0. The data points to the count of calls that may pass */
    GATE_KINDS
} GateKind;
/* The file that a program has just opened: see fs/shortcut.c. It is all zeroes if there is none. */
typedef struct {
    uint64_t device;
    struct timespec real, shown[3]; /* fstat of any file on the device with the real date shows these as its dates */
    uint64_t inode;                 /* reads of this one pass, unless it is 0 */
    uint64_t old_header, new_header; /* if a read gives the first at offset 4, the second replaces it: see fs/bytecode.c */
} ExpectedFile;
/* The cache of fs/cache.c. The gate for stat counts `hits_left` down, after logging each hit's key at that index. */
enum { CACHE_SLOTS = 8192, MOST_HITS = 19 };
typedef struct { uint64_t key; int64_t result; struct stat status; } CachedStatus;
typedef struct {
    ExpectedFile expected;
    int64_t hits_left;
    uint64_t hits[MOST_HITS + 1];
    CachedStatus cache[CACHE_SLOTS]; /* a key's remainder is its index */
} SharedMemory;
uint64_t cache_key(const char *path, int flags); /* as the gate computes it */
/* An arbitrary number that is no descriptor. A gate passes it in place of AT_FDCWD, and the filter lets that pass. */
#define SHORTCUT_FOLDER (-0x5c07c07)
enum { SHORT_INSTRUCTION_SIZE = 2, GATE_ROOM = 512, CHANGING_FLAGS = O_ACCMODE | O_CREAT | O_TRUNC };
extern const bool has_gates;
#define END_OF_LISTING 0x7ffffff0
#define VIEW_SEALS 15 /* F_SEAL_SEAL, _SHRINK, _GROW and _WRITE: the file can never change */
/* `code` is the eight bytes before `after_call`. If a gate at `place` can stand in for the instruction before the call,
 * fills in that gate's code and returns its size; otherwise 0. If the instruction has room for a jump, `code` gets it.
 * If not, `*short_one` is set to its address. */
size_t gate_build(GateKind kind, char gate[GATE_ROOM], Address place, uint64_t *code, Address after_call,
                  Address *short_one);
/* `page` is a copy of the page that holds an instruction of two bytes. Edits it to jump to `gate`, or returns false. */
bool short_instruction_divert(char *page, Address instruction, Address gate);
size_t gate_stop_at(void);   /* the offset of a gate's exit to the normal, stopped call */
size_t gate_switch_at(void); /* the offset of a byte that closes a gate, other than for polls or listings, if it is zero */

#define TEXT(value) #value
#define VALUE_OF(macro) TEXT(macro)
