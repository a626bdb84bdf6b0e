//! One function of any size, for the solver of variable locations.

use std::fmt::Write;

/// What to link it with. Other passes are slow on such a function.
pub const LINK_FLAGS: &str =
    "-Wl,--lto-O0,--lto-CGO1,-mllvm,-disable-cgp,-mllvm,-disable-block-placement";

/// The IR of a `main` whose every block assigns five variables. Its first block assigns `lasting`,
/// and so only a solver can say where that is in the others.
pub fn function(blocks: usize) -> String {
    let mut text = "
        target triple = \"x86_64-pc-linux-gnu\"
        @cell = global i32 0
        define i32 @main(i32 %count) !dbg !3 {
          %lasting = load volatile i32, ptr @cell, !dbg !5
          #dbg_value(i32 %lasting, !10, !DIExpression(), !5)
          br label %b0\n"
        .to_owned();
    for block in 0..blocks {
        writeln!(
            text,
            "b{block}: %v{block} = load volatile i32, ptr @cell, !dbg !5"
        )
        .unwrap();
        for variable in 11..16 {
            let addend = if variable == 11 {
                1 + block % 2
            } else {
                variable
            };
            let sum = format!("DW_OP_plus_uconst, {addend}, DW_OP_stack_value");
            writeln!(
                text,
                "#dbg_value(i32 %v{block}, !{variable}, !DIExpression({sum}), !5)"
            )
            .unwrap();
        }
        let (next, far) = (block + 1, (block + 2).min(blocks));
        writeln!(text, "%c{block} = icmp eq i32 %v{block}, {block}, !dbg !5").unwrap();
        writeln!(
            text,
            "br i1 %c{block}, label %b{next}, label %b{far}, !dbg !5"
        )
        .unwrap();
    }
    writeln!(
        text,
        "b{blocks}: store volatile i32 1, ptr @cell, !dbg !5\nret i32 %lasting, !dbg !5 }}"
    )
    .unwrap();
    text += "
        !llvm.dbg.cu = !{!0}
        !llvm.module.flags = !{!2}
        !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug, isOptimized: true)
        !1 = !DIFile(filename: \"huge.c\", directory: \".\")
        !2 = !{i32 2, !\"Debug Info Version\", i32 3}
        !3 = distinct !DISubprogram(name: \"main\", file: !1, line: 1, type: !6, unit: !0, spFlags: DISPFlagDefinition | DISPFlagOptimized)
        !4 = !DIBasicType(name: \"int\", size: 32, encoding: DW_ATE_signed)
        !5 = !DILocation(line: 2, scope: !3)
        !6 = !DISubroutineType(types: !{!4})
        !10 = !DILocalVariable(name: \"lasting\", scope: !3, type: !4)\n";
    for variable in 11..16 {
        writeln!(
            text,
            "!{variable} = !DILocalVariable(name: \"v{variable}\", scope: !3, type: !4)"
        )
        .unwrap();
    }
    text
}
