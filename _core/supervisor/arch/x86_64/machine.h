/* The constants and the call instruction of x86-64. */
#pragma once

#define ARCH_AUDIT AUDIT_ARCH_X86_64
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_ENTRY_POINT __attribute__((force_align_arg_pointer))
#define ARCH_VECTOR_REGISTERS 0x202 /* NT_X86_XSTATE: all of a thread's state that `Registers` lacks */
#define ARCH_SEES_NEW_CODE 1 /* the instruction cache follows ordinary writes to memory */
#define BREAKPOINT 0xcc /* int3 */
#define BREAKPOINT_MASK 0xff
#define PAST_BREAKPOINT 1

/* Calls that the headers of glibc 2.17 may lack. */
#ifndef SYS_renameat2
#define SYS_renameat2 316
#endif
#ifndef SYS_seccomp
#define SYS_seccomp 317
#endif
#ifndef SYS_getrandom
#define SYS_getrandom 318
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create 319
#endif
#ifndef SYS_execveat
#define SYS_execveat 322
#endif
#ifndef SYS_copy_file_range
#define SYS_copy_file_range 326
#endif
#ifndef SYS_preadv2
#define SYS_preadv2 327
#endif
#ifndef SYS_pwritev2
#define SYS_pwritev2 328
#endif
#ifndef SYS_statx
#define SYS_statx 332
#endif
#ifndef SYS_rseq
#define SYS_rseq 334
#endif

/* Makes a call without the C library. `mark` (see CALL_MARK) is its sixth argument, and the fourth and fifth are 0. */
static inline long marked_call(long number, long a, long b, long c, long mark) {
    register long fourth __asm__("r10") = 0, fifth __asm__("r8") = 0, sixth __asm__("r9") = mark;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}
