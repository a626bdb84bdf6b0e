; llvm: 16-22
; Assignment tracking: empty distinct nodes tie stores to the records that describe them.
declare void @llvm.dbg.assign(metadata, metadata, metadata, metadata, metadata, metadata)

define void @assigns(i32 %a) !dbg !4 {
  %slot = alloca i32, !DIAssignID !7
  call void @llvm.dbg.assign(metadata i1 undef, metadata !5, metadata !DIExpression(), metadata !7, metadata ptr %slot, metadata !DIExpression()), !dbg !6
  store i32 %a, ptr %slot, !DIAssignID !8
  call void @llvm.dbg.assign(metadata i32 %a, metadata !5, metadata !DIExpression(), metadata !8, metadata ptr %slot, metadata !DIExpression(DW_OP_plus_uconst, 0)), !dbg !6
  ret void
}

!llvm.module.flags = !{!0, !1}
!llvm.dbg.cu = !{!2}

!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{i32 7, !"debug-info-assignment-tracking", i1 true}
!2 = distinct !DICompileUnit(language: DW_LANG_C11, file: !3, emissionKind: FullDebug)
!3 = !DIFile(filename: "assigns.c", directory: "/")
!4 = distinct !DISubprogram(name: "assigns", file: !3, type: !DISubroutineType(types: !{null}), spFlags: DISPFlagDefinition, unit: !2)
!5 = !DILocalVariable(name: "slot", scope: !4, type: !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed))
!6 = !DILocation(line: 1, scope: !4)
!7 = distinct !DIAssignID()
!8 = distinct !DIAssignID()
