//! The comparison must overlook order and numbering, and nothing else.

use sinter_compare::{Options, Report, compare};

const MODULE: &str = r#"; ModuleID = 'a.bc'
source_filename = "a.c"
target triple = "x86_64-pc-linux-gnu"

module asm "nop"
module asm "ret"

%struct.S = type { i32, %0 }
%0 = type { i8 }

$f = comdat any

@.str = private constant [3 x i8] c"@f;"
@a.1 = internal global i32 0
@a.2 = internal global i32 0
@unused = internal global i32 7
@v = global %struct.S zeroinitializer, align 4
@llvm.used = appending global [2 x ptr] [ptr @v, ptr @a.1], section "llvm.metadata"
@llvm.global_ctors = appending global [2 x ptr] [ptr @f, ptr @g]

; Function Attrs: nounwind
define i32 @f(ptr %0, ptr %1) #0 comdat !dbg !3 {
  %3 = load %0, ptr %0, align 1, !mine !6, !yours !7
  store i32 1, ptr @a.1, align 4
  store i32 2, ptr @a.2, align 4, !yours !7
  br label %4

4:                                                ; preds = %2, %4
  call void @g(ptr @.str) #1
  ret i32 0
}

declare void @g(ptr)

attributes #0 = { nounwind }
attributes #1 = { cold }

!llvm.module.flags = !{!0, !1}
!llvm.dbg.cu = !{!2}

!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = distinct !DICompileUnit(language: DW_LANG_C11, producer: "!1")
!3 = distinct !DISubprogram(name: "f", type: !4, unit: !2)
!4 = !DICompositeType(name: "list", elements: !5)
!5 = !DIDerivedType(name: "next", baseType: !4, size: 64)
!6 = distinct !{}
!7 = distinct !{}
"#;

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(MODULE.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

fn strictly(expected: &str, actual: &str) -> Report {
    compare(expected, actual, Options::STRICT).unwrap()
}

#[test]
fn order_and_numbering_are_ignored() {
    let actual = edited(&[
        ("a.c", "llvm-link"),
        ("%struct.S", "%struct.S.12"),
        ("i32, %0 }\n%0 =", "i32, %1 }\n%1 ="),
        ("load %0", "load %1"),
        ("@a.1", "@a.7.9"),
        ("@.str", "@.str.3"),
        ("!4", "!44"),
        ("#1", "#5"),
        ("!{!0, !1}", "!{!1, !0, !1}"),
        ("[ptr @v, ptr @a.7.9]", "[ptr @a.7.9, ptr @v]"),
        ("!mine !6, !yours !7", "!yours !7, !mine !6"),
        ("   ; preds = %2, %4", "; preds = %4, %2"),
        ("comdat !dbg", "comdat($f) !dbg"),
        ("declare void @g(ptr)\n", ""),
        ("; Function Attrs", "declare void @g(ptr)\n;"),
    ]);
    let report = strictly(MODULE, &actual);
    assert!(report.is_equal(), "{report}");
}

#[test]
fn every_other_edit_is_found_from_both_sides() {
    let edits = [
        ("x86_64", "aarch64"),
        ("module asm \"ret\"\n", ""),
        ("type { i8 }", "type { i16 }"),
        ("%struct.S", "%struct.T"),
        ("comdat any", "comdat largest"),
        (" comdat !dbg", " !dbg"),
        ("c\"@f;\"", "c\"@g;\""),
        ("@unused = internal global i32 7\n", ""),
        ("global i32 7", "global i32 8"),
        ("@unused", "@other"),
        ("@v = global", "@v = weak global"),
        ("@v = global", "@v = internal global"),
        ("[ptr @v, ptr @a.1]", "[ptr @v, ptr @a.2]"),
        ("[ptr @f, ptr @g]", "[ptr @g, ptr @f]"),
        ("ptr %0, align 1", "ptr %1, align 1"),
        ("i32 2, ptr @a.2", "i32 2, ptr @a.1"),
        ("4, !yours !7", "4, !yours !6"),
        ("!mine !6, !yours !7", "!mine !7, !yours !6"),
        ("call void @g", "call void @f"),
        ("declare void @g(ptr)", "declare void @g(ptr) #0"),
        ("declare void", "declare void @h()\ndeclare void"),
        ("{ cold }", "{ hot }"),
        ("!{!0, !1}", "!{!0}"),
        ("i32 4}", "i32 2}"),
        ("!llvm.dbg.cu = !{!2}\n", ""),
        ("producer: \"!1\"", "producer: \"!0\""),
        ("baseType: !4", "baseType: !5"),
        ("size: 64", "size: 32"),
        ("!6 = distinct", "!6 ="),
    ];
    for edit in edits {
        let other = edited(&[edit]);
        assert!(!strictly(MODULE, &other).is_equal(), "{edit:?}");
        assert!(!strictly(&other, MODULE).is_equal(), "{edit:?}");
    }
}

#[test]
fn a_difference_is_shown_with_the_way_to_it() {
    let report = strictly(MODULE, &edited(&[("size: 64", "size: 32")])).to_string();
    for part in [
        "size: 64",
        "size: 32",
        "!DISubprogram",
        "@f: ",
        "1 difference",
    ] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn a_kept_linkonce_definition_is_allowed_by_default() {
    let definition = "define linkonce_odr void @g(ptr %0) {\n  call void @h()\n  ret void\n}\n\
        declare void @h()";
    let actual = edited(&[("declare void @g(ptr)", definition)]);
    let report = compare(MODULE, &actual, Options::default()).unwrap();
    assert!(report.is_equal(), "{report}");
    assert_eq!(report.kept, ["@g"]);
    assert!(!strictly(MODULE, &actual).is_equal());
    let dropped = compare(&actual, MODULE, Options::default()).unwrap();
    assert!(!dropped.is_equal());
    let copy = actual.replace("linkonce_odr", "available_externally");
    assert!(
        compare(&copy, &actual, Options::default())
            .unwrap()
            .is_equal()
    );
    assert!(
        !compare(&actual, &copy, Options::default())
            .unwrap()
            .is_equal()
    );
}

#[test]
fn another_declaration_of_an_odr_member_is_only_counted_by_default() {
    let method = |fields: &str| {
        let node = format!("!6 = !DISubprogram(name: \"m\", {fields})");
        edited(&[
            ("!6 = distinct !{}", &node),
            ("elements: !5", "elements: !5, identifier: \"L\""),
        ])
    };
    let brief = method("linkageName: \"_Zm\", scope: !4");
    let full = method("linkageName: \"_Zm\", scope: !4, scopeLine: 3");
    let counts = |expected: &str, actual: &str| {
        let report = compare(expected, actual, Options::default()).unwrap();
        (report.count, report.in_members)
    };
    assert_eq!(counts(&brief, &full), (0, 1));
    assert_eq!(strictly(&brief, &full).count, 1);
    assert_eq!(counts(&brief, &full.replace("_Zm", "_Zn")), (1, 0));
    let [brief, full] = [brief, full].map(|text| text.replace("identifier:", "header:"));
    assert_eq!(counts(&brief, &full), (1, 0));
}

#[test]
fn a_difference_at_the_end_of_a_long_chain_is_found() {
    let chain = |end: &str| {
        let links = (0..20_000).map(|n| format!("!{n} = !{{!{}}}\n", n + 1));
        format!(
            "!named = !{{!0}}\n{}!20000 = !{{{end}}}\n",
            links.collect::<String>()
        )
    };
    assert!(strictly(&chain("i1 0"), &chain("i1 0")).is_equal());
    assert_eq!(strictly(&chain("i1 0"), &chain("i1 1")).count, 1);
}
