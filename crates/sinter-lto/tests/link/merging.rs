//! Cases in which llvm-link is slow, wrong or unhelpful, and `--why-live`.

use std::fmt::Write;

use sinter_testkit::Run;

use crate::support::{CALLER, Folder, assert_has, assert_lacks};

#[test]
fn thousands_of_modules_with_long_lists() {
    const MODULES: usize = 2000;
    const ENTRIES: usize = 20;
    let mut text = String::new();
    for n in 0..ENTRIES {
        writeln!(
            text,
            "@v{n} = internal global i32 {n}\n!{n} = distinct !{{}}"
        )
        .unwrap();
    }
    let list = |prefix: &str| {
        let entries: Vec<_> = (0..ENTRIES).map(|n| format!("{prefix}{n}")).collect();
        entries.join(", ")
    };
    let (used, nodes) = (list("ptr @v"), list("!"));
    let folder = Folder::new();
    folder.assemble(
        "m",
        &format!(
            "{text}@llvm.compiler.used = appending global [{ENTRIES} x ptr] [{used}]
             !long = !{{{nodes}}}"
        ),
    );
    folder.write("files", "m.bc\n".repeat(MODULES));
    // Far fewer descriptors than inputs must do.
    folder
        .shell("ulimit -n 32 && $0 link @files -o all.bc")
        .run();
    let text = folder.text("all.bc");
    let total = MODULES * ENTRIES;
    assert_eq!(text.matches("= internal global").count(), total);
    assert_eq!(text.matches("ptr @v").count(), total);
    assert_eq!(text.matches("= distinct !{}").count(), total);
}

#[test]
fn struct_types_merge_by_name_and_body() {
    let folder = Folder::new();
    folder.assemble(
        "a",
        "%A = type { i32 }\n%Same = type { i8 }\n%Split = type { i16 }\n%Late = type opaque
         @a = global { %A, %Same, %Split } zeroinitializer
         @late = external global %Late
         @user = global ptr @late",
    );
    folder.assemble(
        "b",
        "%B = type { i32 }\n%Same.7 = type { i8 }\n%Split = type { i64 }\n%Late = type { float }
         @b = global { %B, %Same.7, %Split, %Late } zeroinitializer",
    );
    for order in ["a.bc b.bc", "b.bc a.bc"] {
        let text = folder.linked(order);
        assert_has(&text, &["%A = type { i32 }", "%B = type { i32 }"]);
        assert_has(&text, &["= type { i16 }", "= type { i64 }"]);
        assert_has(
            &text,
            &["%Late = type { float }", "external global %Late\n"],
        );
        assert_eq!(text.matches("= type { i8 }").count(), 1, "{text}");
        assert_eq!(text.matches("\n%Split").count(), 2, "{text}");
        assert_lacks(&text, &["type opaque"]);
    }
}

#[test]
fn a_linkonce_definition_is_kept_in_any_order() {
    let folder = Folder::new();
    folder.assemble("a", CALLER);
    folder.assemble(
        "b",
        "define linkonce_odr i32 @b() {\nret i32 42\n}\ndefine linkonce_odr void @c() {\nret void\n}",
    );
    for order in ["a.bc b.bc", "b.bc a.bc"] {
        let text = folder.linked(order);
        assert_has(&text, &["define linkonce_odr i32 @b()"]);
        assert_lacks(&text, &["@c"]);
    }
    // A copy for inlining defines nothing, so it doesn't take the place of the definition.
    let copy = "define available_externally i32 @b() {\nret i32 42\n}\n@user = global ptr @b";
    folder.assemble("copy", copy);
    assert_has(
        &folder.linked("b.bc copy.bc"),
        &["define linkonce_odr i32 @b()"],
    );
}

#[test]
fn appending_variables_join_and_stay_appending() {
    let folder = Folder::new();
    folder.assemble("a", "@list = appending global [2 x i8] c\"a\\00\"");
    folder.assemble("b", "@list = appending global [1 x i8] zeroinitializer");
    folder.assemble("c", "@list = appending global [1 x i16] [i16 1]");
    folder.assert_like("--internalize a.bc b.bc a.bc", "a.bc b.bc a.bc");
    folder.assert_refused("a.bc c.bc", &["list", "a.bc", "c.bc", "element types"]);
}

#[test]
fn what_llvm_used_lists_is_never_internalized() {
    let folder = Folder::with_two_modules();
    folder.assemble(
        "used",
        "$kept = comdat any\n@kept = weak global i8 0, comdat
         @llvm.used = appending global [1 x ptr] [ptr @kept]",
    );
    assert_has(
        &folder.linked("--internalize a.bc used.bc"),
        &["@kept = weak global"],
    );
}

#[test]
fn a_larger_comdat_replaces_an_unused_one_even_if_only_needed() {
    let folder = Folder::new();
    for (name, ty) in [("small", "i8"), ("large", "i64")] {
        folder.assemble(
            name,
            &format!("$v = comdat largest\n@v = weak global {ty} 0, comdat"),
        );
    }
    assert_has(
        &folder.linked("--only-needed small.bc large.bc"),
        &["@v = weak global i64"],
    );
}

#[test]
fn two_strong_definitions() {
    let folder = Folder::new();
    folder.assemble("one", "@twice = global i32 1");
    folder.assemble("two", "@twice = global i32 2");
    folder.assert_refused("one.bc two.bc", &["twice", "one.bc", "two.bc"]);
    folder.assert_refused("one.bc one.bc", &["twice", "one.bc"]);
    let text = folder.linked("--allow-multiple-definition one.bc two.bc one.bc");
    assert_has(&text, &["@twice = global i32 1"]);
    assert_lacks(&text, &["i32 2"]);
}

#[test]
fn lazy_archives_load_members_on_demand() {
    let folder = Folder::new();
    folder.assemble(
        "main",
        "@needed = external global ptr\n@optional = extern_weak global i8
         @main = global [2 x ptr] [ptr @needed, ptr @optional]",
    );
    folder.assemble("indirect", "@indirect = global i8 1\n@beside = global i8 2");
    folder.assemble(
        "needed",
        "@indirect = external global i8\n@needed = global ptr @indirect",
    );
    folder.assemble("clash", "@main = global i8 3\n@unneeded = global i8 4");
    folder.assemble("optional", "@optional = global i8 5");
    let members = "indirect.bc clash.bc needed.bc optional.bc";
    folder.tool("llvm-ar", &format!("rc lib.a {members}")).run();
    folder.assert_refused("main.bc lib.a", &["main", "main.bc", "lib.a(clash.bc)"]);
    for order in ["main.bc lib.a", "lib.a main.bc"] {
        let ours = format!("--lazy-archives {order}");
        folder.assert_like(&ours, "main.bc indirect.bc needed.bc");
    }
}

#[test]
fn conflicting_module_flags_name_both_values_and_files() {
    let folder = Folder::new();
    let summary = |count| format!("!{{!{{!\"TotalCount\", i64 {count}}}}}");
    for (flag, one, two, shown) in [
        (
            "wchar_size",
            "i32 4".to_owned(),
            "i32 2".to_owned(),
            ["4", "2"],
        ),
        (
            "Code Model",
            "i32 1".to_owned(),
            "i32 3".to_owned(),
            ["1", "3"],
        ),
        (
            "target-abi",
            "!\"lp64\"".to_owned(),
            "!\"ilp32\"".to_owned(),
            ["lp64", "ilp32"],
        ),
        ("ProfileSummary", summary(777), summary(888), ["777", "888"]),
    ] {
        for (name, value) in [("one", one), ("two", two)] {
            let text =
                format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"{flag}\", {value}}}");
            folder.assemble(name, &text);
        }
        folder.assert_refused(
            "one.bc two.bc",
            &[flag, shown[0], shown[1], "one.bc", "two.bc"],
        );
    }
}

#[test]
fn different_targets_warn_unless_suppressed() {
    let folder = Folder::new();
    folder.assemble("a", "target triple = \"x86_64-unknown-linux-gnu\"");
    folder.assemble("b", "target triple = \"aarch64-unknown-linux-gnu\"");
    let warning = folder.link("a.bc b.bc").run_output().stderr;
    assert_has(
        &String::from_utf8_lossy(&warning),
        &["warning", "b.bc", "x86_64", "aarch64"],
    );
    assert_eq!(
        folder
            .link("--suppress-warnings a.bc b.bc")
            .run_output()
            .stderr,
        b""
    );
    folder.assert_like_llvm_link("a.bc b.bc");
}

#[test]
fn why_live_prints_the_chain_of_references() {
    let folder = Folder::new();
    folder.assemble("a", CALLER);
    folder.assemble(
        "b",
        "@leaf = internal global i32 1\n@dead = internal global i32 2
         define linkonce_odr i32 @b() {\n%r = load i32, ptr @leaf\nret i32 %r\n}",
    );
    let answer = folder
        .link("a.bc b.bc -o out.bc --why-live=leaf -why-live dead")
        .run();
    let expected =
        "leaf (b.bc)\n  kept by b (b.bc)\n  kept by a (a.bc)\ndead is not in the output\n";
    assert_eq!(answer, expected);

    let output = folder.link("a.bc b.bc --why-live=a").run_output();
    assert_eq!(output.stderr, b"a (a.bc)\n");
    assert_eq!(output.stdout, folder.read("out.bc"));
}
