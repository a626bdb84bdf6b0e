/* What the shared assembly needs to know of this architecture. */
.ifndef .Lsinter_protections

/* Branch targets and the guarded stack. */
.set .Lsinter_protections_kind, 0xc0000000
.set .Lsinter_protections, 5

.macro sinter_landing
    bti c
.endm

.macro sinter_go target
    b \target
.endm

.endif
