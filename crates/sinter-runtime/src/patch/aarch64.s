.set .Lsinter_membarrier, 283

// Ends with a jump, since the C library looks at who called it.
.macro sinter_loader name, number, path
    sinter_hook \name
    .cfi_startproc
    stp x0, x1, [sp, #-32]!
    stp x2, x30, [sp, #16]
    .cfi_adjust_cfa_offset 32
    .cfi_offset x30, -8
    mov x1, \path
    mov x0, #\number
    bl __sinter_before_load
    mov x16, x0
    ldp x2, x30, [sp, #16]
    ldp x0, x1, [sp], #32
    .cfi_adjust_cfa_offset -32
    .cfi_restore x30
    cbz x16, 1f
    br x16
1:  mov x0, #0
    ret
    .cfi_endproc
.endm

.pushsection .text.__sinter_patch, "ax", %progbits
sinter_loader dlopen, 0, x0
sinter_loader dlmopen, 1, x1
.popsection
