.set .Lsinter_membarrier, 324

# Ends with a jump, since the C library looks at who called it.
.macro sinter_loader name, number, path
    sinter_hook \name
    .cfi_startproc
    push %rdi
    push %rsi
    push %rdx
    .cfi_adjust_cfa_offset 24
    mov \path, %rsi
    mov $\number, %edi
    call __sinter_before_load
    pop %rdx
    pop %rsi
    pop %rdi
    .cfi_adjust_cfa_offset -24
    test %rax, %rax
    jz 1f
    jmp *%rax
1:  ret
    .cfi_endproc
.endm

.pushsection .text.__sinter_patch, "ax", %progbits
sinter_loader dlopen, 0, %rdi
sinter_loader dlmopen, 1, %rsi
.popsection
