/* Each MPI function, under both its names, as a jump that leaves its arguments where they are.
 *
 * In libmpi_abi.so.1 it leads to the entry point of the standard ABI in libmpi.so.12. With EITHER defined, it leads
 * through a slot that either.c fills on the first call of any function. */

#if defined(__x86_64__)

.macro jump target
    jmp *\target@GOTPCREL(%rip)
.endm

/* No argument is in r11, nor in a register for floating point. */
.macro jump_through slot
    lea \slot(%rip), %r11
    jmp *(%r11)
.endm

.macro fill_and_jump
    .irp register, rdi, rsi, rdx, rcx, r8, r9, r11
    push %\register
    .endr
    call fill_slots
    .irp register, r11, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .endr
    jmp *(%r11)
.endm

#elif defined(__aarch64__)

.macro jump target
    b \target
.endm

.macro jump_through slot
    adrp x16, \slot
    add x16, x16, :lo12:\slot
    ldr x17, [x16]
    br x17
.endm

.macro fill_and_jump
    stp x16, x30, [sp, -80]!
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, x5, [sp, 48]
    stp x6, x7, [sp, 64]
    bl fill_slots
    ldp x6, x7, [sp, 64]
    ldp x4, x5, [sp, 48]
    ldp x2, x3, [sp, 32]
    ldp x0, x1, [sp, 16]
    ldp x16, x30, [sp], 80
    ldr x17, [x16]
    br x17
.endm

#endif

.macro function name
    .text
    .balign 8
    .weak \name
    .globl P\name
    .type \name, %function
    .type P\name, %function
\name:
P\name:
#ifdef EITHER
    jump_through .Lslot_\name
    .section .rodata
.Lname_\name:
    .asciz "P\name"
    .data
.Lslot_\name:
    .quad first_call, .Lname_\name
#else
    jump canele_standard_\name
#endif
.endm

#ifdef EITHER
    .text
first_call:
    fill_and_jump
    .data
    .balign 8
    .globl slots
    .hidden slots
slots:
#endif

#include "functions.h"

#ifdef EITHER
    .quad 0, 0
#endif
