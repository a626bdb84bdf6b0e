.weak __start_sinter_patch_sites, __stop_sinter_patch_sites
.hidden __start_sinter_patch_sites, __stop_sinter_patch_sites
.hidden __sinter_patch_start, __sinter_visit, __sinter_revoke
.hidden __sinter_before_load, __sinter_before_constructors

.pushsection .data.rel.ro.__sinter_patch_links, "aw", %progbits
.globl __sinter_patch_links
.hidden __sinter_patch_links
.balign 8
__sinter_patch_links:
    .quad __start_sinter_patch_sites, __stop_sinter_patch_sites, .Lsinter_membarrier
    .quad .Lown_dlopen, .Lown_dlmopen, .Lown___gmon_start__
.popsection

/* The program's own definition wins, and then no site is made idle. */
.macro sinter_hook name
    .weak \name
    .type \name, %function
\name:
.Lown_\name:
    sinter_landing
.endm

.pushsection .text.__sinter_patch, "ax", %progbits
sinter_entry __sinter_enter_patch_start, __sinter_patch_start
sinter_entry __sinter_enter_visit, __sinter_visit
sinter_entry __sinter_enter_revoke, __sinter_revoke
sinter_hook __gmon_start__
    sinter_go __sinter_before_constructors
.popsection

.pushsection .preinit_array, "aw", %preinit_array
.balign 8
    .quad __sinter_enter_patch_start
.popsection

sinter_mark_protections
