.weak __sinter_training, __start_sinter_addresses, __stop_sinter_addresses, dladdr, dlopen
.hidden __sinter_training, __start_sinter_addresses, __stop_sinter_addresses
.hidden __sinter_start, __sinter_child, __sinter_signal, __sinter_dump

.pushsection .data.rel.ro.__sinter_links, "aw", %progbits
.globl __sinter_links
.hidden __sinter_links
.balign 8
__sinter_links:
    .quad __sinter_training, __start_sinter_addresses, __stop_sinter_addresses, dladdr, dlopen
.popsection

.pushsection .text.__sinter_train, "ax", %progbits
sinter_entry __sinter_enter_start, __sinter_start
sinter_entry __sinter_enter_child, __sinter_child
sinter_entry __sinter_enter_signal, __sinter_signal
sinter_entry sinter_profile_dump, __sinter_dump
.popsection

.pushsection .init_array.00000, "aw", %init_array
.balign 8
    .quad __sinter_enter_start
.popsection

.pushsection .fini_array.00000, "aw", %fini_array
.balign 8
    .quad sinter_profile_dump
.popsection

sinter_mark_protections
