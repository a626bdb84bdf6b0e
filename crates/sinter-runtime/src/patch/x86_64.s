.weak __start_sinter_patch_sites, __stop_sinter_patch_sites
.hidden __start_sinter_patch_sites, __stop_sinter_patch_sites
.hidden __sinter_patch_start, __sinter_visit, __sinter_revoke
.hidden __sinter_before_load, __sinter_before_constructors

.pushsection .data.rel.ro.__sinter_patch_links, "aw", @progbits
.globl __sinter_patch_links
.hidden __sinter_patch_links
.balign 8
__sinter_patch_links:
    .quad __start_sinter_patch_sites, __stop_sinter_patch_sites, 324
    .quad .Lown_dlopen, .Lown_dlmopen, .Lown___gmon_start__
.popsection

.macro sinter_jump name, function
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    endbr64
    jmp \function
.endm

# The program's own definition wins, and then no site is made idle.
.macro sinter_hook name
    .weak \name
    .type \name, @function
\name:
.Lown_\name:
    endbr64
.endm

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

.pushsection .text.__sinter_patch, "ax", @progbits
sinter_jump __sinter_enter_patch_start, __sinter_patch_start
sinter_jump __sinter_enter_visit, __sinter_visit
sinter_jump __sinter_enter_revoke, __sinter_revoke
sinter_loader dlopen, 0, %rdi
sinter_loader dlmopen, 1, %rsi
sinter_hook __gmon_start__
    jmp __sinter_before_constructors
.popsection

.pushsection .preinit_array, "aw", @preinit_array
.balign 8
    .quad __sinter_enter_patch_start
.popsection

# Without this, the program would lose its marks for branch tracking and the shadow stack.
.pushsection .note.gnu.property, "a", @note
.balign 8
    .long 4, 16, 5
    .asciz "GNU"
    .long 0xc0000002, 4, 3, 0
.popsection
