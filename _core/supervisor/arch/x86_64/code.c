/* The x86-64 machine code that is copied into programs. arch.h says what each part does. */
#include "arch/arch.h"

/* clang-format off */
/* Bit n of a mask stands for the clock with id n: 0xbf3 has the clocks that we simulate, and 0x921 those of them that
 * tell the date. The offsets 8 to 56 lead to the fields of `Clock` in time/vdso.c. Each `syscall` makes the real call
 * that its function stands for. */
__asm__(".pushsection .rodata\n"
        ".globl vdso_start, vdso_end\n"
        "vdso_start:\n"
        ".set clock, vdso_start + " VALUE_OF(VDSO_CLOCK_DISTANCE) "\n"
        "vdso_clock_gettime:\n"
        "    cmp $11, %edi;  ja 2f\n"
        "    mov $0xbf3, %eax;  bt %edi, %eax;  jnc 2f\n"
        "    lea clock(%rip), %rcx\n"
        "    decq 48(%rcx);  js 2f\n"
        "    mov 48(%rcx), %rdx;  imul 56(%rcx), %rdx;  imul $1000, %rdx\n"
        "    mov $0x921, %eax;  bt %edi, %eax;  jc 1f\n"
        "    add $16, %rcx\n"
        "1:  mov (%rcx), %rax;  mov %rax, (%rsi)\n"
        "    mov 8(%rcx), %rax;  sub %rdx, %rax;  mov %rax, 8(%rsi)\n"
        "    xor %eax, %eax;  ret\n"
        "2:  mov $228, %eax;  syscall;  ret\n"
        "vdso_gettimeofday:\n"
        "    lea clock(%rip), %rcx\n"
        "    decq 48(%rcx);  js 3f\n"
        "    test %rsi, %rsi;  jz 1f\n"
        "    movq $0, (%rsi)\n"
        "1:  test %rdi, %rdi;  jz 2f\n"
        "    mov 32(%rcx), %rax;  mov %rax, (%rdi)\n"
        "    mov 48(%rcx), %rdx;  imul 56(%rcx), %rdx\n"
        "    mov 40(%rcx), %rax;  sub %rdx, %rax;  mov %rax, 8(%rdi)\n"
        "2:  xor %eax, %eax;  ret\n"
        "3:  mov $96, %eax;  syscall;  ret\n"
        "vdso_time:\n"
        "    lea clock(%rip), %rcx\n"
        "    decq 48(%rcx);  js 2f\n"
        "    mov (%rcx), %rax\n"
        "    test %rdi, %rdi;  jz 1f\n"
        "    mov %rax, (%rdi)\n"
        "1:  ret\n"
        "2:  mov $201, %eax;  syscall;  ret\n"
        "vdso_end:\n"
        ".popsection");

__asm__(".pushsection .rodata\n"
        ".globl sender_start, restorer_start, sender_end\n"
        "sender_start:\n"
        "    syscall\n"
        "    mov %rax, %rsi;  test %rax, %rax;  js 1f\n"
        "    mov %rax, %rdi;  mov %r10, %rsi;  mov $0x40, %edx\n" /* MSG_DONTWAIT */
        "    mov $46, %eax;  syscall;  mov %rax, %rsi\n"          /* sendmsg */
        "    mov $3, %eax;  syscall\n"                            /* close */
        "1:  mov %r8, %rdi;  mov $148, %eax;  syscall\n"          /* NR_stub_asks */
        /* For each of the first two arguments, 16 bytes. The kernel returns to the ninth, or to the seventh if it
         * restarts the call. r11 has the argument, and rcx the address after the program's own `syscall`. */
        "restorer_start:\n"
        ".irp arg, rdi, rsi\n"
        "1:  sub $2, %rcx;  jmp 2f;  jmp 1b\n"
        "2:  mov %r11, %\\arg;  jmp *%rcx;  .skip 3\n"
        ".endr\n"
        "sender_end:\n"
        ".popsection");
/* clang-format on */
static_assert(NR_stub_asks == 148, "as in the code");

#pragma GCC visibility push(hidden)
extern const char vdso_clock_gettime[], vdso_gettimeofday[], vdso_time[];
#pragma GCC visibility pop

const char vdso_version[] = "LINUX_2.6";
const VdsoFunction vdso_functions[] = {{"__vdso_clock_gettime", vdso_clock_gettime},
                                       {"__vdso_gettimeofday", vdso_gettimeofday},
                                       {"__vdso_time", vdso_time}};
