; llvm: 15-22
; Metadata other than debug info: attachments, cycles, distinct nodes, values and arguments.
@described = global i32 0, !type !0, !type !1, !own.kind !2
@outside = external global i32, !absolute_symbol !{i64 0, i64 256}
@follower = global i8 0, !associated !{ptr @described}

declare !own.kind !3 !callback !{!{i64 0, i1 false}} void @calls_back(ptr)
declare i64 @llvm.read_register.i64(metadata)
declare i1 @llvm.type.test(ptr, metadata)
declare void @llvm.experimental.noalias.scope.decl(metadata)
declare double @llvm.experimental.constrained.fadd.f64(double, double, metadata, metadata)

define i32 @annotated(ptr %p) !prof !{!"function_entry_count", i64 9} !second.kind !4 {
  call void @llvm.experimental.noalias.scope.decl(metadata !7)
  br label %loop, !third.kind !{}
loop:
  %a = load i32, ptr @outside, !range !{i32 0, i32 9}, !tbaa !10, !alias.scope !7, !llvm.access.group !5
  store i32 %a, ptr %p, !noalias !7, !llvm.access.group !6, !second.kind !{ptr @annotated, !"only here"}
  call void @calls_back(ptr @annotated), !own.kind !2
  %sp = call i64 @llvm.read_register.i64(metadata !{!"sp"})
  %named = call i1 @llvm.type.test(ptr %p, metadata !"class")
  %unnamed = call i1 @llvm.type.test(ptr %p, metadata !13)
  br i1 %named, label %loop, label %done, !llvm.loop !14, !prof !{!"branch_weights", i32 1, i32 2}
done:
  ret i32 %a
}

define double @constrained(double %a) strictfp {
  %sum = call double @llvm.experimental.constrained.fadd.f64(double %a, double 1.0, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp, !own.kind !{!"also in one function only", i128 -1}
  ret double %sum, !own.kind !5
}

!cycles = !{!3, !4, !15}
!values = !{!2, !17}
!empty = !{}
!odd\20name\FF = !{!5, !6}
!llvm.ident = !{!18}
!llvm.linker.options = !{!19}
!llvm.module.flags = !{!20, !21, !22, !23, !24}

!0 = !{i64 0, !"class"}
!1 = !{i64 8, !13}
!2 = !{null, !"", !"\00\FF", i1 true, double 1.0, ptr getelementptr (i8, ptr @described, i64 1), { i8, ptr } { i8 1, ptr @follower }, [2 x i8] c"ab", i32 undef}
!3 = !{!4, !"one"}
!4 = !{!3, !"two"}
!5 = distinct !{}
!6 = distinct !{}
!7 = !{!8}
!8 = distinct !{!8, !9, !"scope"}
!9 = distinct !{!9}
!10 = !{!11, !11, i64 0}
!11 = !{!"int", !12, i64 0}
!12 = !{!"root"}
!13 = distinct !{}
!14 = distinct !{!14, !{!"llvm.loop.parallel_accesses", !5}}
!15 = distinct !{!16}
!16 = !{!15, !3}
!17 = !{ptr @follower, ptr @annotated}
!18 = !{!"a compiler"}
!19 = !{!"-lm"}
!20 = !{i32 1, !"wchar_size", i32 4}
!21 = !{i32 7, !"largest", i32 2}
!22 = !{i32 5, !"appended", !{!"x", i8 1}}
!23 = !{i32 3, !"requirement", !{!"wchar_size", i32 4}}
!24 = !{i32 6, !"set", !{!"x"}}
