.weak __sinter_zeros
.hidden __sinter_zeros, __sinter_setup, __sinter_trap

.pushsection .tdata.__sinter_local, "awT", %progbits
.globl __sinter_local
.hidden __sinter_local
.type __sinter_local, %object
.size __sinter_local, 32
.balign 8
__sinter_local:
    .quad __sinter_zeros, 0, 0, __sinter_zeros
.popsection
