# Tells the server of each library before any of its code runs. It follows runtime.s.

    .set .LMEMBARRIER, 324
    .set .LSYNC_CORES, 32
    .set .LREGISTER_TO_SYNC_CORES, 64
    .set .LRTLD_NEXT, -1

    .pushsection .init_array.0, "aw"
    .balign 8
    .quad .Lstart_listening

    .data
.Lis_listening:
    .byte 0

    .text
# The server has seen for itself the libraries that were there at the start.
.Lstart_listening:
    movb $1, .Lis_listening(%rip)
    ret

# A library calls this before its constructors, however it was loaded.
    .weak __gmon_start__
    .type __gmon_start__, @function
__gmon_start__:
    .cfi_startproc
    cmpb $0, .Lis_listening(%rip)
    je .Lreturn
    movl $.LLOADED, %r8d

# Asks as .Lask does. Afterwards no thread goes on with an instruction that has been patched.
.Lask_for_repair:
    call .Lask
    cmpl $0, .Larena + .LIS_REPAIRED(%rip)
    je .Lreturn
    xorl %esi, %esi
    .irp command, .LREGISTER_TO_SYNC_CORES, .LSYNC_CORES
    movl $.LMEMBARRIER, %eax
    movl $\command, %edi
    syscall
    .endr
    ret

# Shows the server the path in rsi, and returns the path to load instead.
.Lnote_path:
    movq %rsi, %rax
    testq %rsi, %rsi
    jz .Lreturn
    pushq %rsi
    .cfi_adjust_cfa_offset 8
    movl $1, %r8d
    lock xaddl %r8d, .Larena + .LNEXT_NOTE(%rip)
    andl $(.LNOTE_COUNT - 1), %r8d
    imulq $.LNOTE_SIZE, %r8, %r9
    leaq .Larena + .LNOTES(%rip), %rax
    addq %rax, %r9
    movl $.LGETPID, %eax
    syscall
    movl %eax, (%r9)
    leaq .LNOTE_PATH(%r9), %rdi
    movl $(.LNOTE_SIZE - .LNOTE_PATH), %ecx
1:  lodsb
    stosb
    testb %al, %al
    loopnz 1b
    addl $.LFIRST_NOTE, %r8d
    call .Lask_for_repair
    popq %rax
    .cfi_adjust_cfa_offset -8
    cmpl $0, (%r9)
    jne .Lreturn
    leaq .LNOTE_PATH(%r9), %rax
    ret
    .cfi_endproc

# It ends with a jump, since the C library looks at who called it.
.macro sinter_loader name, path
    .weak \name
    .type \name, @function
\name:
    .cfi_startproc
    pushq %rdx
    pushq %rsi
    pushq %rdi
    .cfi_adjust_cfa_offset 24
    movq \path(%rsp), %rsi
    call .Lnote_path
    movq %rax, \path(%rsp)
    movq $.LRTLD_NEXT, %rdi
    leaq 1f(%rip), %rsi
    call dlsym@PLT
    popq %rdi
    popq %rsi
    popq %rdx
    .cfi_adjust_cfa_offset -24
    jmpq *%rax
    .cfi_endproc
1:  .asciz "\name"
.endm

    sinter_loader dlopen, 0
    sinter_loader dlmopen, 8
    .popsection
