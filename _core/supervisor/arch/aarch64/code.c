/* The 64-bit Arm machine code that is copied into programs. arch.h says what each part does. */
#include "arch/arch.h"

/* clang-format off */
/* Bit n of a mask stands for the clock with id n: 0xbf3 has the clocks that we simulate, and 0x921 those of them that
 * tell the date. The offsets 16 to 56 are those of the fields of `Clock` in time/vdso.c. Each `svc` makes the real call
 * that its function stands for. */
__asm__(".pushsection .text\n"
        ".globl vdso_start, vdso_end\n"
        ".balign 4\n"
        "vdso_start:\n"
        ".Lvdso_start:\n"
        "vdso_clock_gettime:\n"
        "    cmp w0, #11;  b.hi 2f\n"
        "    mov w9, #0xbf3;  lsr w9, w9, w0;  tbz w9, #0, 2f\n"
        "    adr x10, .Lvdso_start + " VALUE_OF(VDSO_CLOCK_DISTANCE) "\n"
        "    ldr x9, [x10, #48];  subs x9, x9, #1;  str x9, [x10, #48];  b.mi 2f\n"
        "    ldr x11, [x10, #56];  mul x11, x11, x9;  mov x9, #1000;  mul x11, x11, x9\n"
        "    mov w9, #0x921;  lsr w9, w9, w0;  tbnz w9, #0, 1f\n"
        "    add x10, x10, #16\n"
        "1:  ldp x9, x10, [x10];  sub x10, x10, x11;  stp x9, x10, [x1]\n"
        "    mov x0, #0;  ret\n"
        "2:  mov x8, #113;  svc #0;  ret\n"
        "vdso_gettimeofday:\n"
        "    adr x10, .Lvdso_start + " VALUE_OF(VDSO_CLOCK_DISTANCE) "\n"
        "    ldr x9, [x10, #48];  subs x9, x9, #1;  str x9, [x10, #48];  b.mi 3f\n"
        "    ldr x11, [x10, #56];  mul x11, x11, x9\n"
        "    cbz x1, 1f;  str xzr, [x1]\n"
        "1:  cbz x0, 2f;  ldp x9, x10, [x10, #32];  sub x10, x10, x11;  stp x9, x10, [x0]\n"
        "2:  mov x0, #0;  ret\n"
        "3:  mov x8, #169;  svc #0;  ret\n"
        "vdso_clock_getres:\n"
        "    mov x8, #114;  svc #0;  ret\n"
        "vdso_end:\n"
        ".popsection");

__asm__(".pushsection .text\n"
        ".globl sender_start, restorer_start, sender_end\n"
        ".balign 4\n"
        "sender_start:\n"
        "    svc #0\n"
        "    mov x1, x0;  tbnz x0, #63, 1f\n"
        "    mov x9, x0;  mov x1, x3;  mov x2, #0x40\n" /* MSG_DONTWAIT */
        "    mov x8, #211;  svc #0;  mov x1, x0\n"      /* sendmsg */
        "    mov x0, x9;  mov x8, #57;  svc #0\n"       /* close */
        "1:  mov x0, x4;  mov x8, #127;  svc #0\n"      /* NR_stub_asks */
        "restorer_start:\n"
        "sender_end:\n"
        ".popsection");
/* clang-format on */
static_assert(NR_stub_asks == 127, "as in the code");

#pragma GCC visibility push(hidden)
extern const char vdso_clock_gettime[], vdso_gettimeofday[], vdso_clock_getres[];
#pragma GCC visibility pop

const char vdso_version[] = "LINUX_2.6.39";
const VdsoFunction vdso_functions[] = {{"__kernel_clock_gettime", vdso_clock_gettime},
                                       {"__kernel_gettimeofday", vdso_gettimeofday},
                                       {"__kernel_clock_getres", vdso_clock_getres}};
