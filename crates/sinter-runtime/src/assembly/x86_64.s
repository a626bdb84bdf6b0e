/* What the shared assembly needs to know of this architecture. */
.ifndef .Lsinter_protections

/* Branch tracking and the shadow stack. */
.set .Lsinter_protections_kind, 0xc0000002
.set .Lsinter_protections, 3

.macro sinter_landing
    endbr64
.endm

.macro sinter_go target
    jmp \target
.endm

.endif
