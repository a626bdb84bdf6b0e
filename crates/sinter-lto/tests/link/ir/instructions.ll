; llvm: 15-22
; Every instruction but those of exception handling, with forward references to values.
%pair = type { i32, { i8, [2 x float] } }

@counter = global i32 0
@chosen = global ptr null

declare void @takes_nothing()
declare i32 @takes_more(i32, ...)
declare void @llvm.va_start(ptr)

define i64 @integers(i64 %a, i64 %b) {
  %add = add nuw nsw i64 %a, %b
  %sub = sub nsw i64 %add, -1
  %mul = mul nuw i64 %sub, 9223372036854775807
  %udiv = udiv exact i64 %mul, -9223372036854775808
  %sdiv = sdiv i64 %udiv, %a
  %urem = urem i64 %sdiv, %b
  %srem = srem i64 %urem, 7
  %shl = shl nuw i64 %srem, 1
  %lshr = lshr exact i64 %shl, 2
  %ashr = ashr i64 %lshr, 3
  %and = and i64 %ashr, ptrtoint (ptr @counter to i64)
  %or = or i64 %and, undef
  %xor = xor i64 %or, poison
  %less = icmp slt i64 %xor, 0
  %select = select i1 %less, i64 %a, i64 %xor
  %frozen = freeze i64 %select
  ret i64 %frozen
}

define double @floats(double %a, double %b) {
  %add = fadd fast double %a, %b
  %sub = fsub nnan ninf double %add, 1.5
  %mul = fmul nsz arcp double %sub, %a
  %div = fdiv contract afn double %mul, %b
  %rem = frem reassoc double %div, -0.0
  %neg = fneg nnan double %rem
  %plain = fneg double %neg
  %less = fcmp fast ult double %plain, %a
  %select = select nsz i1 %less, double %a, double %neg
  %call = call nnan double @floats(double %select, double 0x7FF8000000000001)
  ret double %call
}

define ptr addrspace(1) @casts(i64 %a) {
  %1 = trunc i64 %a to i8
  %2 = zext i8 %1 to i16
  %3 = sext i16 %2 to i32
  %4 = uitofp i32 %3 to double
  %5 = fptrunc double %4 to float
  %6 = fpext float %5 to fp128
  %7 = fptosi fp128 %6 to i32
  %8 = sitofp i32 %7 to half
  %9 = fptoui half %8 to i64
  %10 = bitcast i64 %9 to <2 x i32>
  %11 = inttoptr i64 %9 to ptr
  %12 = ptrtoint ptr %11 to i128
  %13 = addrspacecast ptr %11 to ptr addrspace(1)
  ret ptr addrspace(1) %13
}

define %pair @aggregates(%pair %p, <4 x i32> %v, <4 x i1> %mask, <vscale x 2 x i64> %s, i8 %i) {
  %float = extractvalue %pair %p, 1, 1, 0
  %changed = insertvalue %pair %p, float %float, 1, 1, 1
  %element = extractelement <4 x i32> %v, i8 %i
  %inserted = insertelement <4 x i32> %v, i32 %element, i64 3
  %wide = shufflevector <4 x i32> %v, <4 x i32> %inserted, <6 x i32> <i32 0, i32 7, i32 undef, i32 1, i32 2, i32 5>
  %selected = select <4 x i1> %mask, <4 x i32> %v, <4 x i32> zeroinitializer
  %equal = icmp eq <4 x i32> %selected, <i32 1, i32 2, i32 3, i32 4>
  %splat = shufflevector <vscale x 2 x i64> %s, <vscale x 2 x i64> poison, <vscale x 2 x i32> zeroinitializer
  %addresses = getelementptr i32, ptr @counter, <4 x i32> %v
  ret %pair %changed
}

define i32 @memory(ptr %p, i64 %n, ...) {
  %one = alloca %pair, align 16
  %many = alloca i8, i64 %n
  %some = alloca i16, i8 5, align 4294967296
  %arguments = alloca inalloca <{ i32, i8 }>
  %error = alloca swifterror ptr
  %field = getelementptr inbounds %pair, ptr %one, i64 0, i32 1, i32 1, i64 %n
  %loaded = load volatile i32, ptr %p, align 2
  store i32 %loaded, ptr @counter
  store volatile ptr @memory, ptr %field, align 1
  call void @llvm.va_start(ptr %many)
  %next = va_arg ptr %many, i32
  ret i32 %next
}

define void @atomics(ptr %p, i32 %v) {
  %1 = load atomic i32, ptr %p unordered, align 4
  %2 = load atomic volatile i32, ptr @counter syncscope("agent") acquire, align 4
  store atomic i32 %2, ptr %p syncscope("singlethread") release, align 4
  store atomic i32 1, ptr %p syncscope("workgroup") seq_cst, align 8
  fence acq_rel
  fence syncscope("wavefront") seq_cst
  %3 = cmpxchg ptr %p, i32 %v, i32 1 monotonic monotonic
  %4 = cmpxchg weak volatile ptr @chosen, ptr null, ptr @atomics syncscope("agent") acq_rel acquire, align 16
  %5 = atomicrmw xchg ptr %p, i32 %v monotonic
  %6 = atomicrmw volatile umax ptr @counter, i32 4 syncscope("workgroup") seq_cst, align 8
  %7 = atomicrmw fadd ptr %p, float 1.0 release
  ret void
}

define i32 @control(i32 %n, i128 %wide, ptr %target) {
entry:
  switch i32 %n, label %loop [ i32 0, label %large
                               i32 -7, label %jump ]
large:
  switch i128 %wide, label %never [ i128 170141183460469231731687303715884105727, label %jump ]
jump:
  indirectbr ptr %target, [label %never, label %last]
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %f = phi fast float [ 1.0, %entry ], [ %f, %loop ]
  %g = phi ptr [ @counter, %entry ], [ @control, %loop ]
  call void @takes_nothing()
  %next = tail call i32 (i32, ...) @takes_more(i32 %i, double 2.0, ptr %g)
  %done = icmp ugt i32 %next, 9
  br i1 %done, label %last, label %loop
never:
  unreachable
last:
  %result = musttail call i32 @control(i32 %n, i128 1, ptr blockaddress(@control, %last))
  ret i32 %result
}

; Each operand here is defined further down, so its record carries its type too.
define %pair @forward(ptr %f) {
entry:
  br label %definitions
0:
  %1 = add i32 %i, %i
  %2 = fneg float %x
  %3 = zext i32 %i to i64
  %4 = getelementptr %pair, ptr %p, i32 %i
  %5 = select i1 %c, i32 %i, i32 %i
  %6 = extractelement <2 x i32> %v, i32 %i
  %7 = insertelement <2 x i32> %v, i32 %i, i32 %i
  %8 = shufflevector <2 x i32> %v, <2 x i32> %v, <2 x i32> <i32 1, i32 2>
  %9 = icmp ne i32 %i, %i
  %10 = load i32, ptr %p
  store i32 %i, ptr %p
  store atomic i32 %i, ptr %p monotonic, align 4
  %11 = load atomic i32, ptr %p monotonic, align 4
  %12 = cmpxchg ptr %p, i32 %i, i32 %i seq_cst seq_cst
  %13 = atomicrmw add ptr %p, i32 %i seq_cst
  %14 = extractvalue %pair %s, 0
  %15 = insertvalue %pair %s, i32 %i, 0
  %16 = freeze %pair %s
  %17 = notail call fastcc i32 (i32, ...) %p(i32 %i, %pair %s, float %x) [ "later"(%pair %s) ]
  %18 = va_arg ptr %p, i32
  %19 = alloca i8, i32 %i
  br i1 %c, label %cases, label %return
cases:
  switch i32 %i, label %return [ i32 1, label %indirect ]
indirect:
  indirectbr ptr %p, [label %return]
return:
  ret %pair %s
definitions:
  %p = load ptr, ptr %f
  %i = load i32, ptr %f
  %x = load float, ptr %f
  %c = load i1, ptr %f
  %v = load <2 x i32>, ptr %f
  %s = load %pair, ptr %f
  br label %0
}

define i32 @assembly(i32 %a) {
  call void asm sideeffect alignstack inteldialect "nop", "~{memory}"()
  call void asm "", "=*m"(ptr elementtype(%pair) @counter)
  call void asm unwind "", ""()
  %b = callbr i32 asm "", "=r,r,!i,!i"(i32 %a) to label %fall [label %one, label %two]
fall:
  callbr void asm "", "!i"() to label %one [label %two]
one:
  ret i32 1
two:
  ret i32 2
}

define void @bundles(ptr %p) {
  call void @takes_nothing() [ "deopt"(i32 1, ptr @counter), "mine"(), "yours"(ptr %p, %pair zeroinitializer) ]
  call void %p() [ "ptrauth"(i32 0, i64 42) ]
  ret void
}
