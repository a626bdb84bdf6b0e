; llvm: 19-22
; Types, constants, flags and attributes that LLVM gained after 15 and up to 19.
@signed_data = global i64 0, code_model "large"
@tagged = global i8 0, sanitize_memtag
@vtable = constant { [4 x ptr] } zeroinitializer
@address_point = global ptr getelementptr inbounds inrange(-16, 16) ({ [4 x ptr] }, ptr @vtable, i32 0, i32 0, i32 2)
@no_wrap = global ptr getelementptr nusw nuw (i8, ptr @vtable, i64 8)

%inside = type { i16, i16 }

declare void @image(target("spirv.Image", %inside, float, 1, 0, 4294967295), target("bare"))

define range(i32 -5, 10) i32 @flags(i64 %a, ptr %p, target("spirv.Image", %inside, float, 1, 0, 4294967295) %image, target("bare") %bare) memory(argmem: readwrite, inaccessiblemem: read) {
  %1 = or disjoint i64 %a, 1
  %2 = trunc nuw nsw i64 %1 to i16
  %3 = zext nneg i16 %2 to i32
  %4 = uitofp nneg i32 %3 to float
  %5 = getelementptr nuw i8, ptr %p, i64 %a
  %6 = atomicrmw uinc_wrap ptr %5, i32 1 monotonic
  call void @image(target("spirv.Image", %inside, float, 1, 0, 4294967295) %image, target("bare") %bare)
  call void %p(target("spirv.Event") zeroinitializer) [ "kcfi"(i32 7) ]
  ret i32 %3
}

define void @newer_attributes(i128 range(i128 -170141183460469231731687303715884105728, 18446744073709551617) %a, float nofpclass(nan ninf) %b, ptr writable dead_on_unwind initializes((-8, 0), (4, 12)) %c) nocallback skipprofile optdebug sanitize_numerical_stability coro_only_destroy_when_complete {
  ret void
}
