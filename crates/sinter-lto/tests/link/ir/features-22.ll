; llvm: 22-22
; What LLVM gained after 19.
@deactivation = external global i8
@authenticated_22 = global ptr ptrauth (ptr @address, i32 1, i64 2, ptr null, ptr @deactivation)
@authenticated = global [2 x ptr] [ptr ptrauth (ptr @address, i32 2), ptr ptrauth (ptr @flags_22, i32 0, i64 1234, ptr @authenticated)]
@address = global i64 ptrtoaddr (ptr @deactivation to i64)
@splat = global <4 x i32> splat (i32 7)

declare void @llvm.assume(i1)
declare void @takes_metadata_bundle()

define i64 @flags_22(ptr captures(address, ret: provenance) dead_on_return %p, i8 noext %small, double %d) memory(errnomem: write) nodivergencesource sanitize_type sanitize_realtime sanitize_alloc_token coro_elide_safe nocreateundeforpoison {
  %1 = ptrtoaddr ptr %p to i64
  %2 = icmp samesign ult i64 %1, 4
  %3 = fptrunc nnan double %d to float
  %4 = fpext fast float %3 to double
  %5 = atomicrmw usub_sat ptr %p, i32 1 monotonic
  %6 = atomicrmw fmaximum ptr %p, float %3 monotonic
  store <vscale x 2 x i64> splat (i64 3), ptr %p
  call void @takes_metadata_bundle() [ "mode"(metadata !"nearest", i32 1) ]
  ret i64 %1
}

@dispatched_22 = ifunc void (), ptr @resolver_22

define internal ptr @resolver_22() !dbg !10 {
    #dbg_declare_value(ptr null, !11, !DIExpression(), !12)
    #dbg_label(!13, !12)
  store i8 0, ptr @deactivation, !dbg !DILocation(line: 2, column: 3, scope: !10, atomGroup: 5, atomRank: 2)
  ret ptr @flags_22, !dbg !12
}

!llvm.module.flags = !{!1}
!llvm.dbg.cu = !{!2}
!types_22 = !{!4, !5, !6, !7, !8, !14, !15}

!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = distinct !DICompileUnit(sourceLanguageName: DW_LNAME_Ada, sourceLanguageVersion: 2012, file: !3, emissionKind: FullDebug)
!3 = !DIFile(filename: "a.adb", directory: "/")
!4 = !DIBasicType(name: "small", size: 8, dataSize: 5, encoding: DW_ATE_signed, num_extra_inhabitants: 3)
!5 = !DISubrangeType(name: "range", file: !3, line: 4, scope: !3, baseType: !4, size: 8, align: 8, lowerBound: i64 -7, upperBound: !11, stride: !DIExpression(DW_OP_constu, 2), bias: i32 1)
!6 = !DIFixedPointType(name: "ratio", size: 32, encoding: DW_ATE_signed_fixed, kind: Rational, numerator: 1, denominator: 340282366920938463463374607431768211457)
!7 = !DICompositeType(tag: DW_TAG_array_type, baseType: !4, size: !DIExpression(DW_OP_constu, 64), elements: !{}, bitStride: i32 3)
!8 = !DICompositeType(tag: DW_TAG_enumeration_type, name: "closed", size: 8, enumKind: DW_APPLE_ENUM_KIND_Closed, num_extra_inhabitants: 2, specification: !7)
!10 = distinct !DISubprogram(name: "resolver", file: !3, type: !DISubroutineType(types: !{null}), spFlags: DISPFlagDefinition, unit: !2, keyInstructions: true)
!11 = !DILocalVariable(name: "bound", scope: !10, type: !4)
!12 = !DILocation(line: 1, scope: !10)
!13 = !DILabel(scope: !10, name: "resume", file: !3, line: 1, column: 9, isArtificial: true, coroSuspendIdx: 2)
!14 = !DIDerivedType(tag: DW_TAG_member, name: "moving", baseType: !4, size: !11, offset: !DIExpression(DW_OP_constu, 8))
!15 = !DIDerivedType(tag: DW_TAG_LLVM_ptrauth_type, baseType: !4, ptrAuthKey: 2, ptrAuthIsAddressDiscriminated: true, ptrAuthExtraDiscriminator: 1234)
