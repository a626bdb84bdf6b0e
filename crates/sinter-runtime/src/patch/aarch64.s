.weak __start_sinter_patch_sites, __stop_sinter_patch_sites
.hidden __start_sinter_patch_sites, __stop_sinter_patch_sites
.hidden __sinter_patch_start, __sinter_visit, __sinter_revoke
.hidden __sinter_before_load, __sinter_before_constructors

.pushsection .data.rel.ro.__sinter_patch_links, "aw", %progbits
.globl __sinter_patch_links
.hidden __sinter_patch_links
.balign 8
__sinter_patch_links:
    .quad __start_sinter_patch_sites, __stop_sinter_patch_sites, 283
    .quad .Lown_dlopen, .Lown_dlmopen, .Lown___gmon_start__
.popsection

.macro sinter_jump name, function
    .globl \name
    .hidden \name
    .type \name, %function
\name:
    bti c
    b \function
.endm

// The program's own definition wins, and then no site is made idle.
.macro sinter_hook name
    .weak \name
    .type \name, %function
\name:
.Lown_\name:
    bti c
.endm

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
.balign 4
sinter_jump __sinter_enter_patch_start, __sinter_patch_start
sinter_jump __sinter_enter_visit, __sinter_visit
sinter_jump __sinter_enter_revoke, __sinter_revoke
sinter_loader dlopen, 0, x0
sinter_loader dlmopen, 1, x1
sinter_hook __gmon_start__
    b __sinter_before_constructors
.popsection

.pushsection .preinit_array, "aw", %preinit_array
.balign 8
    .quad __sinter_enter_patch_start
.popsection

// Without this, the program would lose its marks for branch targets and the guarded stack.
.pushsection .note.gnu.property, "a", %note
.balign 8
    .long 4, 16, 5
    .asciz "GNU"
    .long 0xc0000000, 4, 5, 0
.popsection
