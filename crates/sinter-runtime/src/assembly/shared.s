/* Each part's assembly starts with this, and several parts may be in one object. */
.ifndef .Lsinter_has_macros
.set .Lsinter_has_macros, 1

.macro sinter_function name
    .globl \name
    .hidden \name
    .type \name, %function
    .balign 16
\name:
    sinter_landing
.endm

/* A way into a Rust function that starts as indirect branches may require. */
.macro sinter_entry name, function
    sinter_function \name
    sinter_go \function
.endm

/* Once in each object, or the program would lose its marks for these protections. */
.macro sinter_mark_protections
    .pushsection .note.gnu.property, "a", %note
    .balign 8
    .long 4, 16, 5
    .asciz "GNU"
    .long .Lsinter_protections_kind, 4, .Lsinter_protections, 0
    .popsection
.endm

.endif
