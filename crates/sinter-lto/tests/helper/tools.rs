use sinter_testkit::llvm_version;

use super::*;

const TEXT: &str = "target datalayout = \"e-m:e\"\ntarget triple = \"x86_64-pc-linux-gnu\"
define i32 @twice(i32 %number) {\n  %sum = add i32 %number, %number\n  ret i32 %sum\n}
define available_externally void @copy() {\n  ret void\n}\n";

#[test]
fn text_survives_a_round_trip() {
    let mut tools = tools();
    let bitcode = tools.assemble("a.ll", TEXT.as_bytes()).unwrap();
    tools.verify("a.bc", &bitcode).unwrap();
    assert!(contains(
        &tools.disassemble("a.bc", &bitcode).unwrap(),
        "%sum = add i32 %number"
    ));
    assert_eq!(
        tools.defined_functions("a.bc", &bitcode).unwrap(),
        ["twice"]
    );
    assert!(contains(
        &tools.symbol_table("a.bc", &bitcode).unwrap().strtab,
        "twice"
    ));
}

#[test]
fn errors_name_the_input_and_leave_the_helper_usable() {
    let mut tools = tools();
    assert_says(
        tools.assemble("a.ll", b"\nnonsense").unwrap_err(),
        "a.ll:2:1",
    );
    let bitcode = tools.assemble("a.ll", TEXT.as_bytes()).unwrap();
    for damaged in [&bitcode[..bitcode.len() / 2], &bitcode[..4], b"junk", b""] {
        assert_says(tools.verify("cut.bc", damaged).unwrap_err(), "cut.bc: ");
        assert_says(tools.upgrade("cut.bc", damaged).unwrap_err(), "cut.bc: ");
        assert_says(
            tools.disassemble("cut.bc", damaged).unwrap_err(),
            "cut.bc: ",
        );
        assert_says(
            tools.symbol_table("cut.bc", damaged).unwrap_err(),
            "cut.bc: ",
        );
        assert_says(
            tools.defined_functions("cut.bc", damaged).unwrap_err(),
            "cut.bc: ",
        );
    }
    tools.verify("a.bc", &bitcode).unwrap();
}

#[test]
fn the_verifier_refuses_invalid_code() {
    let folder = tempfile::tempdir().unwrap();
    let text = "define i32 @f() {\n  %a = add i32 %b, 1\n  %b = add i32 %a, 1\n  ret i32 %b\n}";
    fs::write(folder.path().join("bad.ll"), text).unwrap();
    llvm("llvm-as")
        .current_dir(&folder)
        .args(["--disable-verify", "bad.ll"])
        .run();
    let bitcode = fs::read(folder.path().join("bad.bc")).unwrap();
    assert_says(
        tools().verify("bad.bc", &bitcode).unwrap_err(),
        "does not dominate",
    );
    assert_says(
        tools().assemble("bad.ll", text.as_bytes()).unwrap_err(),
        "does not dominate",
    );
}

#[test]
fn old_bitcode_is_upgraded() {
    let folder = tempfile::tempdir().unwrap();
    let text = "define i8 @f(i8* %p) {\n  %v = load i8, i8* %p\n  ret i8 %v\n}";
    fs::write(folder.path().join("old.ll"), text).unwrap();
    llvm_version(14, "llvm-as")
        .current_dir(&folder)
        .arg("old.ll")
        .run();
    let mut tools = tools();
    let upgraded = tools
        .upgrade("old.bc", &fs::read(folder.path().join("old.bc")).unwrap())
        .unwrap();
    assert_eq!(sinter_bitcode::llvm_major(&upgraded), Some(22));
    assert!(contains(
        &tools.disassemble("new.bc", &upgraded).unwrap(),
        "load i8, ptr %p"
    ));
}

#[test]
fn a_missing_or_foreign_helper_is_explained() {
    assert_says(
        Helper::at("/no/such/helper").unwrap_err(),
        "cargo install sinter-lto",
    );
    let ask = |path| {
        Tools::start(&Helper::at(path).unwrap())
            .unwrap()
            .verify("a", b"")
            .unwrap_err()
    };
    assert_says(ask("/bin/false"), "install LLVM 22");
    assert_says(ask("/bin/echo"), "another release");
}
