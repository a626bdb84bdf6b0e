.macro sinter_thread_offset
    adrp x0, :gottprel:__sinter_local
    ldr x0, [x0, :gottprel_lo12:__sinter_local]
.endm

.macro sinter_registers scalar, vector
    \scalar x0, x1, [sp, #16]
    \scalar x2, x3, [sp, #32]
    \scalar x4, x5, [sp, #48]
    \scalar x6, x7, [sp, #64]
    \scalar x8, x9, [sp, #80]
    \scalar x10, x11, [sp, #96]
    \scalar x12, x13, [sp, #112]
    \scalar x14, x15, [sp, #128]
    \scalar x18, x30, [sp, #144]
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \vector q\n, [sp, #160 + 16 * \n]
    .endr
.endm

// A probe has made a frame of 48 bytes, with its number, the base, its values and x30. It keeps
// nothing in x16, x17, the flags, or the parts of registers that only SVE has.
.pushsection .text.__sinter_collect, "ax", %progbits
sinter_function __sinter_probe_values
    b __sinter_probe
sinter_function __sinter_probe
    sub sp, sp, #672
    sinter_registers stp, str
    sinter_thread_offset
    mrs x1, tpidr_el0
    add x0, x0, x1
    add x1, sp, #672
    ldp x2, x3, [x1, #16]
    mov x4, x1
    bl __sinter_trap
    sinter_registers ldp, ldr
    add sp, sp, #672
    ret
.size __sinter_probe, . - __sinter_probe

sinter_function __sinter_find_local
    sinter_thread_offset
    mrs x1, tpidr_el0
    add x0, x0, x1
    ret

sinter_function __sinter_syscall
    adrp x8, .Lsinter_syscalls
    add x8, x8, :lo12:.Lsinter_syscalls
    ldrh w8, [x8, x5, lsl #1]
    mov x5, #0
    svc #0
    ret
.popsection

.pushsection .rodata.__sinter_collect, "a", %progbits
.balign 2
.Lsinter_syscalls:
    .short 222, 215, 172, 178, 131, 278, 56, 57, 64, 34, 38, 35, 48
.popsection
