; llvm: 15-22
; Attributes of every shape: bare, with a number, with a type, and strings.
%argument = type { i64, i64, i8 }
%only_in_attributes = type { float, i16 }

declare token @llvm.call.preallocated.setup(i32 immarg)
declare ptr @llvm.call.preallocated.arg(token, i32 immarg)

define void @typed(ptr sret(%argument) align 8 %a, ptr byval(%only_in_attributes) %b, ptr byref([3 x %argument]) %c, ptr inalloca(i24) %d) {
  ret void
}

define void @prepared(ptr preallocated(%argument) %a) {
  %token = call token @llvm.call.preallocated.setup(i32 1)
  %slot = call ptr @llvm.call.preallocated.arg(token %token, i32 0) preallocated(%argument)
  call void @prepared(ptr preallocated(%argument) %slot) [ "preallocated"(token %token) ]
  ret void
}

define noalias nonnull noundef dereferenceable(8) align 16 ptr @parameters(i8 signext %a, i8 zeroext inreg %b, ptr nest %c, ptr nocapture nofree readonly %d, ptr writeonly dereferenceable_or_null(4294967296) %e, ptr readnone returned %f, ptr swiftself %g, ptr swiftasync %h, ptr swifterror %i, i32 alignstack(8) "key"="value" "bare" %j) {
  ret ptr %f
}

define ptr @allocate(i64 %count, i64 %size, i64 allocalign %align, ptr allocptr %old) allockind("realloc,aligned") allocsize(0, 1) "alloc-family"="mine" {
  %again = call noalias ptr @allocate(i64 noundef 1, i64 %size, i64 8, ptr nonnull %old) builtin nomerge "site"
  ret ptr %again
}

define void @first_set() alwaysinline cold convergent disable_sanitizer_instrumentation fn_ret_thunk_extern inlinehint minsize mustprogress nobuiltin noduplicate nofree noimplicitfloat nonlazybind norecurse noredzone nosync nocf_check noprofile nounwind optsize readnone speculatable ssp willreturn {
  ret void
}

define void @second_set() unnamed_addr hot jumptable noinline optnone noreturn nosanitize_bounds nosanitize_coverage null_pointer_is_valid optforfuzzing returns_twice safestack shadowcallstack sspreq strictfp sanitize_address sanitize_thread sanitize_memory sanitize_hwaddress sanitize_memtag speculative_load_hardening presplitcoroutine {
  unreachable
}

define void @third_set() naked sspstrong uwtable(sync) alignstack(16) vscale_range(1, 16) "target-features"="+a,-b" "odd \FF"="\01\22" "empty"="" {
  unreachable
}
