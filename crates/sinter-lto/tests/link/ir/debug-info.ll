; llvm: 15-22
; Every kind of debug info node, with a different value in each field. From LLVM 19 on, the calls
; to llvm.dbg functions become debug records.
@variable = global i32 0, !dbg !30, !dbg !31
@folded = internal global i32 0, !dbg !34

declare void @llvm.dbg.declare(metadata, metadata, metadata)
declare void @llvm.dbg.value(metadata, metadata, metadata)
declare void @llvm.dbg.label(metadata)
declare !dbg !41 void @described_callee()

define i32 @debugged(i32 %a, i32 %b) !dbg !40 {
  %slot = alloca i32
  call void @llvm.dbg.declare(metadata ptr %slot, metadata !50, metadata !DIExpression()), !dbg !60
  call void @llvm.dbg.value(metadata i32 %a, metadata !51, metadata !DIExpression(DW_OP_plus_uconst, 18446744073709551615, DW_OP_stack_value)), !dbg !60
  call void @llvm.dbg.value(metadata i32 %late, metadata !51, metadata !DIExpression()), !dbg !60
  call void @llvm.dbg.value(metadata i16 77, metadata !51, metadata !DIExpression(DW_OP_LLVM_fragment, 0, 16)), !dbg !60
  call void @llvm.dbg.value(metadata ptr @variable, metadata !51, metadata !DIExpression(DW_OP_deref)), !dbg !60
  call void @llvm.dbg.value(metadata i32 undef, metadata !51, metadata !DIExpression()), !dbg !60
  call void @llvm.dbg.value(metadata !{}, metadata !51, metadata !DIExpression()), !dbg !60
  call void @llvm.dbg.value(metadata !DIArgList(i32 %a, i32 5, i32 %late), metadata !51, metadata !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_LLVM_arg, 2, DW_OP_plus, DW_OP_stack_value)), !dbg !60
  call void @llvm.dbg.value(metadata !DIArgList(ptr @variable), metadata !51, metadata !DIExpression(DW_OP_LLVM_arg, 0)), !dbg !60
  %sum = add i32 %a, %b, !dbg !61
  %same = add i32 %sum, 1, !dbg !61
  %none = add i32 %same, 2
  %again = add i32 %none, 3, !dbg !61
  call void @described_callee(), !dbg !62, !heapallocsite !13
  call void @llvm.dbg.label(metadata !52), !dbg !60
  call void @llvm.dbg.value(metadata i32 %sum, metadata !53, metadata !DIExpression()), !dbg !62
  br label %loop, !dbg !64
loop:
  %late = add i32 %again, 4, !dbg !DILocation(line: 4294967295, column: 65535, scope: !43, isImplicitCode: true)
  br i1 undef, label %loop, label %done, !llvm.loop !65
done:
  ret i32 %late, !dbg !60
}

!llvm.module.flags = !{!0, !1}
!llvm.dbg.cu = !{!2}
!more_types = !{!20, !21, !22, !23, !24, !25, !26, !27}

!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{i32 7, !"Dwarf Version", i32 5}
!2 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus_14, file: !3, producer: "producer", isOptimized: true, flags: "-flag", runtimeVersion: 2, splitDebugFilename: "a.dwo", emissionKind: FullDebug, enums: !{!12}, retainedTypes: !{!13, !41}, globals: !{!30, !31, !34, !36}, imports: !{!70, !71}, macros: !{!72, !73}, dwoId: 18446744073709551615, splitDebugInlining: false, debugInfoForProfiling: true, nameTableKind: GNU, rangesBaseAddress: true, sysroot: "/root", sdk: "sdk")
!3 = !DIFile(filename: "a.cc", directory: "/src", checksumkind: CSK_MD5, checksum: "000102030405060708090a0b0c0d0e0f", source: "int x;\0A")
!4 = !DIFile(filename: "a.h", directory: "/include", source: "//")
!5 = !DINamespace(name: "space", scope: !6, exportSymbols: true)
!6 = !DIModule(scope: !3, name: "Module", configMacros: "-DX", includePath: "/path", apinotes: "notes", file: !4, line: 3, isDecl: true)
!7 = !{!{!"btf_decl_tag", !"tag"}}
!10 = !DIBasicType(name: "int", size: 32, align: 16, encoding: DW_ATE_signed, flags: DIFlagBigEndian)
!11 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !13, size: 64, dwarfAddressSpace: 1, annotations: !7)
!12 = !DICompositeType(tag: DW_TAG_enumeration_type, name: "E", file: !4, line: 5, baseType: !10, size: 32, flags: DIFlagEnumClass, elements: !{!DIEnumerator(name: "low", value: -5), !DIEnumerator(name: "high", value: 340282366920938463463374607431768211455, isUnsigned: true)}, identifier: "_ZTS1E")
!13 = distinct !DICompositeType(tag: DW_TAG_class_type, name: "C", scope: !5, file: !4, line: 7, size: 128, align: 64, offset: 8, flags: DIFlagTypePassByReference, elements: !{!14, !15, !16}, runtimeLang: DW_LANG_ObjC, vtableHolder: !13, templateParams: !17, identifier: "_ZTS1C", annotations: !7)
!14 = !DIDerivedType(tag: DW_TAG_member, name: "next", scope: !13, file: !4, line: 8, baseType: !11, size: 3, align: 8, offset: 64, flags: DIFlagBitField, extraData: i64 64)
!15 = !DIDerivedType(tag: DW_TAG_member, name: "shared", scope: !13, baseType: !10, flags: DIFlagStaticMember)
!16 = !DISubprogram(name: "method", linkageName: "_ZN1C6methodEv", scope: !13, file: !4, line: 9, type: !18, scopeLine: 10, containingType: !13, virtualIndex: 3, thisAdjustment: -8, flags: DIFlagPrototyped, spFlags: DISPFlagVirtual, thrownTypes: !{!12})
!17 = !{!DITemplateTypeParameter(name: "T", type: !10, defaulted: true), !DITemplateValueParameter(name: "P", type: !11, value: ptr @variable), !DITemplateValueParameter(tag: DW_TAG_GNU_template_template_param, name: "TT", value: !"vector"), !DITemplateValueParameter(tag: DW_TAG_GNU_template_parameter_pack, name: "Pack", value: !{})}
!18 = !DISubroutineType(flags: DIFlagLValueReference, cc: DW_CC_LLVM_Win64, types: !{null, !11})
!20 = !DICompositeType(tag: DW_TAG_array_type, baseType: !10, elements: !{!DISubrange(count: 4, lowerBound: -1), !DISubrange(lowerBound: !32, upperBound: !DIExpression(DW_OP_constu, 9), stride: !33), !DIGenericSubrange(count: !32, lowerBound: !DIExpression(DW_OP_constu, 1), stride: !DIExpression(DW_OP_constu, 2))}, dataLocation: !DIExpression(DW_OP_push_object_address), associated: !32, allocated: !33, rank: 3)
!21 = !DIStringType(name: "text", stringLength: !32, stringLengthExpression: !DIExpression(DW_OP_constu, 3), stringLocationExpression: !DIExpression(DW_OP_deref), size: 8, align: 16, encoding: DW_ATE_UTF)
!22 = !DICompositeType(tag: DW_TAG_variant_part, scope: !13, elements: !{}, discriminator: !14)
!23 = !DIObjCProperty(name: "property", file: !4, line: 11, setter: "access", getter: "access", attributes: 7, type: !10)
!24 = !GenericDINode(tag: DW_TAG_entry_point, header: "header", operands: {!10, null, !"text"})
!25 = !DICommonBlock(scope: !5, declaration: !32, name: "block", file: !3, line: 12)
!26 = !DIDerivedType(tag: DW_TAG_ptr_to_member_type, baseType: !10, extraData: !13)
!27 = !DICompositeType(tag: DW_TAG_structure_type, name: "Declared", flags: DIFlagFwdDecl, identifier: "_ZTS8Declared")
!30 = !DIGlobalVariableExpression(var: !32, expr: !DIExpression())
!31 = !DIGlobalVariableExpression(var: !33, expr: !DIExpression(DW_OP_plus_uconst, 2))
!32 = distinct !DIGlobalVariable(name: "shared", linkageName: "variable", scope: !2, file: !3, line: 13, type: !10, isLocal: false, isDefinition: true, declaration: !15, templateParams: !17, align: 64, annotations: !7)
!33 = distinct !DIGlobalVariable(name: "second", scope: !5, type: !10, isLocal: true, isDefinition: true)
!34 = !DIGlobalVariableExpression(var: !35, expr: !DIExpression())
!35 = distinct !DIGlobalVariable(name: "folded", scope: !40, type: !10, isLocal: true, isDefinition: true)
!36 = !DIGlobalVariableExpression(var: !35, expr: !DIExpression(DW_OP_constu, 42, DW_OP_stack_value))
!40 = distinct !DISubprogram(name: "method", linkageName: "debugged", scope: !13, file: !3, line: 20, type: !18, scopeLine: 21, flags: DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !2, templateParams: !17, declaration: !16, retainedNodes: !{!50, !51, !52}, annotations: !7, targetFuncName: "target")
!41 = !DISubprogram(name: "described_callee", scope: !3, file: !3, type: !18, spFlags: DISPFlagOptimized)
!42 = distinct !DILexicalBlock(scope: !40, file: !3, line: 22, column: 23)
!43 = !DILexicalBlockFile(scope: !42, file: !4, discriminator: 24)
!44 = distinct !DISubprogram(name: "inlined", scope: !3, file: !3, type: !18, spFlags: DISPFlagDefinition | DISPFlagLocalToUnit, unit: !2, retainedNodes: !{!53})
!50 = !DILocalVariable(name: "a", arg: 1, scope: !40, file: !3, line: 25, type: !10, flags: DIFlagArtificial, align: 32, annotations: !7)
!51 = !DILocalVariable(name: "b", scope: !42, type: !10)
!52 = !DILabel(scope: !40, name: "label", file: !3, line: 26)
!53 = !DILocalVariable(name: "c", scope: !44, type: !10)
!60 = !DILocation(line: 27, column: 28, scope: !40)
!61 = !DILocation(line: 29, scope: !42)
!62 = !DILocation(line: 30, column: 1, scope: !44, inlinedAt: !63)
!63 = distinct !DILocation(line: 31, column: 2, scope: !43)
!64 = !DILocation(line: 0, scope: !40)
!65 = distinct !{!65, !60, !61}
!70 = !DIImportedEntity(tag: DW_TAG_imported_module, name: "alias", scope: !2, entity: !5, file: !3, line: 32, elements: !{!71})
!71 = !DIImportedEntity(tag: DW_TAG_imported_declaration, scope: !5, entity: !41)
!72 = !DIMacro(type: DW_MACINFO_define, line: 33, name: "M", value: "1")
!73 = !DIMacroFile(line: 34, file: !4, nodes: !{!72})
