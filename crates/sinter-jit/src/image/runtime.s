# All of Sinter that runs inside the program. It takes no lock, calls no library and leaves errno
# and the vector registers alone, so a stub may trap in a signal handler, in malloc or after fork.
# layout.rs has the offsets.

    .set .LWRITE, 1
    .set .LMPROTECT, 10
    .set .LSHMAT, 30
    .set .LGETPID, 39
    .set .LFUTEX, 202
    .set .LEXIT_GROUP, 231
    .set .LSHM_REMAP, 0x4000
    .set .LSHM_EXEC, 0x8000
    .set .LOWNER_DIED, 0x40000000

    .pushsection .sinter.arena, "aw", @nobits
    .balign 4096
.Larena:
    .zero .LEND

    .section .preinit_array, "aw"
    .balign 8
    .quad .Lattach

# It runs after all other destructors.
    .section .fini_array.0, "aw"
    .balign 8
    .quad .Lfinish

    .data
    .balign 8
    .weak __jit_debug_descriptor
__jit_debug_descriptor:
    .long 1, 1
    .quad 0, 0
.Lannounced:
    .long 0
.Lhas_attached:
    .byte 0

    .section .rodata
    .balign 8
.Lpatience:
    .quad 0, 200000000
.Lserver_gone:
    .ascii "sinter: error: the compiler's process has ended\n"
.Lnot_first:
    .ascii "sinter: error: only the `sinter run` that made this file can start it\n"
.Lmessages_end:

    .section .sinter.trap, "ax"
# A stub that has no code calls this, which waits for the code and runs the stub again.
    .globl sinter.trap
    .hidden sinter.trap
sinter.trap:
    .cfi_startproc
    .cfi_def_cfa_offset 16
    subq $(.LSTUB_CALL + 5), (%rsp)
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r10, r11
    pushq %\register
    .cfi_adjust_cfa_offset 8
    .endr
    call .Lattach
    movq 64(%rsp), %r8
    leaq sinter.stubs(%rip), %rax
    subq %rax, %r8
    shrq $4, %r8
    addl $.LFIRST_STUB, %r8d
    call .Lask
    .irp register, r11, r10, r8, rdi, rsi, rdx, rcx, rax
    popq %\register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
    .cfi_endproc

# Logs a probe that has counted itself. It gets the slot in eax, and an indirect call's target in
# rcx and its vtable in xmm15. It changes no other register.
    .globl sinter.log
    .hidden sinter.log
    .type sinter.log, @function
sinter.log:
    .cfi_startproc
    .irp register, rdi, rsi, rdx, r8
    pushq %\register
    .cfi_adjust_cfa_offset 8
    .endr
    movl %eax, %edi
    movq %rcx, %rsi
    movq %xmm15, %rdx
    call .Llog
    .irp register, r8, rdx, rsi, rdi
    popq %\register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
    .cfi_endproc
    .size sinter.log, . - sinter.log

# The routines from here on change only the registers that the trap saves, and push nothing.
    .cfi_startproc

# Counts the probe whose slot is in edi, and logs it if a burst is following this thread.
    .balign 32
    .globl sinter.probe
    .hidden sinter.probe
    .type sinter.probe, @function
sinter.probe:
    movl %edi, %edi
    leaq .Larena + .LCOUNTERS(%rip), %rax
    incq (%rax, %rdi, 8)
.Llog:
    movl .Larena + .LBURST_ROOM(%rip), %eax
    testl %eax, %eax
    jnz 1f
    ret
1:  movq %fs:0, %rcx
    cmpq $0, .Larena + .LBURST_OWNER(%rip)
    jne 2f
    movq %rcx, .Larena + .LBURST_OWNER(%rip)
2:  cmpq %rcx, .Larena + .LBURST_OWNER(%rip)
    jne .Lreturn
    decl %eax
    leaq (%rax, %rax, 2), %r8
    leaq .Larena + .LBURST_LOG(%rip), %rcx
    movl %edi, (%rcx, %r8, 8)
    movl %esp, 4(%rcx, %r8, 8)
    movq %rsi, 8(%rcx, %r8, 8)
    movq %rdx, 16(%rcx, %r8, 8)
    movl %eax, .Larena + .LBURST_ROOM(%rip)
    ret
    .size sinter.probe, . - sinter.probe

# Maps the shared memory over the arena and the stubs, and tells the server where everything is.
.Lattach:
    btsl $0, .Lhas_attached(%rip)
    jc .Lreturn
    movl $.LARENA_ID, %edi
    leaq .Larena(%rip), %rsi
    movl $.LSHM_REMAP, %edx
    call .Lmap
    lock btsl $0, .Larena + .LIS_ATTACHED(%rip)
    jc .Lrefuse
    movq %rsi, .Larena + .LARENA_ADDRESS(%rip)
    movl $.LSTUBS_ID, %edi
    leaq sinter.stubs(%rip), %rsi
    movl $(.LSHM_REMAP | .LSHM_EXEC), %edx
    call .Lmap
    movq %rsi, %rdi
    movl $.LSTUBS_SIZE, %esi
    movl .Larena + .LPROTECTION(%rip), %edx
    call .Lprotect
    leaq .Larena + .LCODE(%rip), %rdi
    movl $(.LEND - .LCODE), %esi
    call .Lprotect
    leaq .Larena + .LUNWIND_INDEX(%rip), %rdi
    movl $(.LCODE - .LUNWIND_INDEX), %esi
    movl $1, %edx
    call .Lprotect
    call sinter.find_offsets
    leaq sinter.addresses(%rip), %rsi
    leaq .Larena + .LADDRESSES(%rip), %rdi
    movl $.LSLOT_COUNT, %ecx
    rep movsq
    movl $.LATTACH, %r8d
    jmp .Lask

.Lprotect:
    movl $.LMPROTECT, %eax
    jmp 1f
.Lmap:
    movl $.LSHMAT, %eax
1:  syscall
    testq %rax, %rax
    js .Lrefuse
.Lreturn:
    ret

.Lfinish:
    movl .Larena + .LREPORTING_PROCESS(%rip), %edx
    testl %edx, %edx
    jz .Lreturn
    movl $.LGETPID, %eax
    syscall
    cmpl %eax, %edx
    jne .Lreturn
    movl $.LFINISH, %r8d

# Puts the request in r8d into the mailbox, and waits until it is served.
.Lask:
    leaq .Larena + .LMAILBOX(%rip), %rdi
    xorl %eax, %eax
    lock cmpxchgl %r8d, (%rdi)
# Whoever filled the mailbox may not have got this far, if a signal interrupted it.
    movl %eax, %r10d
    movl $.LFUTEX, %eax
    movl $1, %esi
    movl $0x7fffffff, %edx
    syscall
    movl %r10d, %edx
    testl %edx, %edx
    jz 2f
    call .Lwait
    jmp .Lask
2:  movl %r8d, %edx
    call .Lwait
    cmpl (%rdi), %r8d
    je 2b

# Tells a debugger of the code that is new.
.Lannounce:
    movl .Lannounced(%rip), %eax
    cmpl .Larena + .LDEBUG_ENTRY_COUNT(%rip), %eax
    jae .Lreturn
    leal 1(%rax), %ecx
    lock cmpxchgl %ecx, .Lannounced(%rip)
    jnz .Lannounce
    leaq .Larena + .LDEBUG_ENTRIES(%rip), %rcx
    movq %rcx, __jit_debug_descriptor + 16(%rip)
    imulq $.LDEBUG_ENTRY_SIZE, %rax
    addq %rax, %rcx
    movq %rcx, __jit_debug_descriptor + 8(%rip)
    call __jit_debug_register_code
    jmp .Lannounce

    .weak __jit_debug_register_code
    .type __jit_debug_register_code, @function
__jit_debug_register_code:
    ret
    .size __jit_debug_register_code, 1

# Sleeps for a while if the mailbox, at rdi, holds edx. Ends the process if the server has failed.
.Lwait:
    movl $.LFUTEX, %eax
    xorl %esi, %esi
    leaq .Lpatience(%rip), %r10
    syscall
    leaq .Larena + .LMESSAGE(%rip), %rsi
    movl .Larena + .LMESSAGE_LENGTH(%rip), %edx
    testl %edx, %edx
    jnz .Ldie
    testl $.LOWNER_DIED, .Larena + .LLIFELINE(%rip)
    jz .Lreturn
    leaq .Lserver_gone(%rip), %rsi
    movl $(.Lnot_first - .Lserver_gone), %edx
    jmp .Ldie
.Lrefuse:
    leaq .Lnot_first(%rip), %rsi
    movl $(.Lmessages_end - .Lnot_first), %edx
.Ldie:
    movl $.LWRITE, %eax
    movl $2, %edi
    syscall
    movl $.LEXIT_GROUP, %eax
    movl $127, %edi
    syscall
    .cfi_endproc
    .popsection
