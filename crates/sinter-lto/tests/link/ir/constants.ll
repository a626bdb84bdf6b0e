; llvm: 15-22
; Every type and every constant that all versions have.
%packed = type <{ i8, i64 }>
%empty = type {}
%hidden = type opaque
%"odd name\01\FF" = type { %packed, [0 x %empty] }
%0 = type { i7, i9 }

@base = global [4 x i64] [i64 1, i64 -1, i64 9223372036854775807, i64 -9223372036854775808]
@truth = global [2 x i1] [i1 true, i1 false]
@wide = global { i65, i128, i1000 } { i65 -1, i128 18446744073709551616, i1000 -12345678901234567890123456789 }
@reals = global { half, bfloat, float, double, x86_fp80, fp128, ppc_fp128 } { half 0xH3C00, bfloat 0xR3F80, float 0x7FF4000000000000, double -0.0, x86_fp80 0xK4000C000000000000001, fp128 0xL00000000000000014000000000000000, ppc_fp128 0xM3FF00000000000000000000000000001 }
@data = global { [2 x i16], [2 x i32], [2 x half], [2 x float], [2 x double], <2 x i8>, <2 x double> } { [2 x i16] [i16 -1, i16 2], [2 x i32] [i32 3, i32 -4], [2 x half] [half 1.0, half 2.0], [2 x float] [float 1.0, float -2.0], [2 x double] [double 3.0, double 4.0], <2 x i8> <i8 1, i8 2>, <2 x double> <double 1.0, double 2.0> }
@six_bits = constant [7 x i8] c"az_.Z9\00"
@seven_bits = constant [6 x i8] c"a b~!\00"
@eight_bits = constant [4 x i8] c"\FF\80\01\00"
@unterminated = constant [4 x i8] c"a\00\FFb"
@nothing = global { %packed, ptr, i32, i32, [3 x i8], %empty, ptr addrspace(7) } { %packed zeroinitializer, ptr null, i32 undef, i32 poison, [3 x i8] undef, %empty zeroinitializer, ptr addrspace(7) null }
@named = global %"odd name\01\FF" { %packed <{ i8 1, i64 2 }>, [0 x %empty] zeroinitializer }
@numbered = global %0 { i7 1, i9 2 }
@huge = global [1099511627776 x i8] zeroinitializer
@incomplete = external global %hidden
@pointers = global <2 x ptr> <ptr @incomplete, ptr @pointers>
@expressions = global { ptr, ptr, i32, i64, i64, ptr, ptr addrspace(3), double, <2 x ptr> } {
  ptr getelementptr inbounds ([4 x i64], ptr @base, i64 0, i64 2),
  ptr getelementptr (%packed, ptr @base, i32 9, i32 1),
  i32 trunc (i64 sub (i64 ptrtoint (ptr @base to i64), i64 ptrtoint (ptr @expressions to i64)) to i32),
  i64 add nuw nsw (i64 ptrtoint (ptr @wide to i64), i64 3),
  i64 xor (i64 ptrtoint (ptr @wide to i64), i64 5),
  ptr inttoptr (i64 4096 to ptr),
  ptr addrspace(3) addrspacecast (ptr @base to ptr addrspace(3)),
  double bitcast (i64 ptrtoint (ptr @base to i64) to double),
  <2 x ptr> getelementptr (i8, <2 x ptr> <ptr @base, ptr @wide>, <2 x i64> <i64 1, i64 2>) }

declare token @llvm.coro.id(i32, ptr, ptr, ptr)
declare token @llvm.coro.save(ptr)
declare i8 @llvm.coro.suspend(token, i1)
declare x86_amx @llvm.x86.tilezero.internal(i16, i16)

define void @vector_expressions(ptr %p) {
  store i32 extractelement (<2 x i32> bitcast (i64 ptrtoint (ptr @base to i64) to <2 x i32>), i8 1), ptr %p
  store <2 x i32> insertelement (<2 x i32> <i32 1, i32 2>, i32 7, i64 ptrtoint (ptr @base to i64)), ptr %p
  store <vscale x 2 x ptr> shufflevector (<vscale x 2 x ptr> insertelement (<vscale x 2 x ptr> poison, ptr @base, i32 0), <vscale x 2 x ptr> poison, <vscale x 2 x i32> zeroinitializer), ptr %p
  store <vscale x 4 x ptr> shufflevector (<vscale x 2 x ptr> insertelement (<vscale x 2 x ptr> poison, ptr @wide, i32 0), <vscale x 2 x ptr> poison, <vscale x 4 x i32> zeroinitializer), ptr %p
  store { ptr, [2 x i8] } { ptr getelementptr (i8, ptr @truth, i64 1), [2 x i8] c"hi" }, ptr %p
  store ptr dso_local_equivalent @vector_expressions, ptr %p
  store ptr no_cfi @vector_expressions, ptr %p
  %suspended = call i8 @llvm.coro.suspend(token none, i1 false)
  %tile = call x86_amx @llvm.x86.tilezero.internal(i16 1, i16 4)
  ret void
}

@special = global [2 x ptr] [ptr dso_local_equivalent @vector_expressions, ptr no_cfi @vector_expressions]
