; llvm: 15-22
; Every property of variables, functions, aliases and ifuncs.
module asm "# first line"
module asm "# \22second\22 \FF line"

$any = comdat any
$exact = comdat exactmatch
$largest = comdat largest
$all = comdat nodeduplicate
$same = comdat samesize
$"group without a symbol" = comdat any

@any = weak_odr global i32 1, comdat
@exact = linkonce_odr constant i32 2, comdat, align 8
@largest = weak global i32 3, comdat
@all = global i32 4, comdat
@same = linkonce global i32 5, comdat
@member = internal global i32 6, comdat($any)
@grouped = weak global i32 7, comdat($"group without a symbol")
@common = common global [3 x i64] zeroinitializer, align 32
@copy = available_externally constant i8 1
@maybe = extern_weak global i8
@imported = external dllimport global i8
@exported = dllexport global i8 0
@0 = private unnamed_addr constant [3 x i8] c"hi\00"
@1 = internal local_unnamed_addr global ptr @0
@hidden = hidden global i8 0, section "one", partition "part"
@protected = protected global i8 0, section "two\FF"
@near = dso_local addrspace(5) externally_initialized global i8 0
@tls = thread_local global i8 0
@tls_dynamic = thread_local(localdynamic) global i8 0
@tls_initial = external thread_local(initialexec) global i8
@tls_local = internal thread_local(localexec) global i8 0
@unchecked = global i8 0, no_sanitize_address, no_sanitize_hwaddress
@checked = global i8 0, sanitize_address_dyninit
@placed = global i8 0 "bss-section"="zeros"
@"\01odd \22name\22\FF" = global i8 0
@users = global [12 x ptr] [ptr @exact, ptr @same, ptr @copy, ptr @maybe, ptr @imported, ptr @1, ptr @tls_initial, ptr @tls_local, ptr @quiet_alias, ptr @inline, ptr @declared, ptr @quiet_ifunc]
@list = appending global [2 x i16] [i16 1, i16 2]
@llvm.used = appending global [2 x ptr] [ptr @retained, ptr @hidden], section "llvm.metadata"
@llvm.compiler.used = appending global [1 x ptr] [ptr @exported], section "llvm.metadata"
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @constructor, ptr @any }, { i32, ptr, ptr } { i32 1, ptr @decorated, ptr null }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 2, ptr @constructor, ptr null }]
@unreferenced = internal global i8 9
@undeclared = external global i8

@plain_alias = alias i32, ptr @largest
@chained_alias = weak hidden unnamed_addr alias i32, ptr @plain_alias, partition "part"
@quiet_alias = internal alias i64, getelementptr (i8, ptr @hidden, i64 1)
@tls_alias = thread_local(initialexec) alias i8, ptr @tls
@function_alias = dso_local dllexport alias void (), ptr @constructor
@far_alias = alias i8, ptr addrspace(5) @near

@dispatched = ifunc void (i32), ptr @resolver
@quiet_ifunc = internal ifunc void (), ptr @resolver

declare extern_weak hidden coldcc void @declared() unnamed_addr align 4 gc "other"
declare void @never_called()

define internal ptr @resolver() {
  ret ptr @decorated
}

define internal void @constructor() section ".text.startup" comdat($any) {
  ret void
}

define private void @retained() {
  call void @2()
  ret void
}

define private void @2() {
  ret void
}

define available_externally void @inline() {
  call void @dispatched(i32 0)
  ret void
}

define linkonce_odr void @discarded() {
  call void @never_called()
  ret void
}

define protected cc 1023 void @decorated() local_unnamed_addr section "one" partition "other" align 64 gc "shadow-stack" prefix { i32, ptr } { i32 7, ptr @exported } prologue i8 144 personality ptr @declared {
  ret void
}

define void @far_function() addrspace(1) {
  call addrspace(1) void @far_function()
  ret void
}
