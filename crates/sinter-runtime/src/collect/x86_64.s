# A probe has skipped the red zone and pushed its values, the base and its number, which make
# `size` bytes. Old SSE instructions leave the upper halves of the vector registers alone.
.macro sinter_trampoline name, size
sinter_function \name
    push %rbp
    mov %rsp, %rbp
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
    .endr
    sub $256, %rsp
    and $-16, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, 16*\n(%rsp)
    .endr
    mov %fs:0, %rdi
    add __sinter_local@gottpoff(%rip), %rdi
    lea 16(%rbp), %rsi
    mov 32(%rbp), %rdx
    mov 40(%rbp), %rcx
    lea \size(%rbp), %r8
    call __sinter_trap
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps 16*\n(%rsp), %xmm\n
    .endr
    lea -72(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
    pop %\register
    .endr
    ret $\size
.size \name, . - \name
.endm

.pushsection .text.__sinter_collect, "ax", @progbits
sinter_trampoline __sinter_probe, 144
sinter_trampoline __sinter_probe_values, 160

sinter_function __sinter_find_local
    mov %fs:0, %rax
    add __sinter_local@gottpoff(%rip), %rax
    ret

sinter_function __sinter_syscall
    lea .Lsinter_syscalls(%rip), %rax
    movzwl (%rax,%r9,2), %eax
    mov %rcx, %r10
    xor %r9d, %r9d
    syscall
    ret
.popsection

.pushsection .rodata.__sinter_collect, "a", @progbits
.balign 2
.Lsinter_syscalls:
    .short 9, 11, 39, 186, 234, 318, 257, 3, 1, 258, 264, 263, 269
.popsection
