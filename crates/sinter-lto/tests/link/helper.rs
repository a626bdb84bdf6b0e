//! What goes through the LLVM helper: text, the verifier, and old or mixed versions.

use sinter_compare::Options;
use sinter_testkit::Run;

use crate::support::{CALLEE, CALLER, Folder, assert_has, assert_same_module};

#[test]
fn text_in_and_out() {
    let folder = Folder::with_two_modules();
    folder.assert_like_llvm_link("a.ll b.bc");
    let expected = folder.tool("llvm-link", "-S a.ll b.ll").run();
    assert_same_module(
        &expected,
        &folder.link("-S a.ll b.ll").run(),
        Options::STRICT,
    );

    let output = folder.link("-d a.bc b.bc").run_output();
    assert!(sinter_bitcode::is_bitcode(&output.stdout));
    assert_same_module(
        &expected,
        &String::from_utf8_lossy(&output.stderr),
        Options::STRICT,
    );
}

#[test]
fn bad_text_is_reported_with_its_line() {
    let folder = Folder::new();
    folder.write("bad.ll", "\n\n@x = globul i32 0\n");
    folder.assert_refused("bad.ll", &["bad.ll:3:", "not bitcode"]);
}

#[test]
fn the_verifier_runs_on_request() {
    let folder = Folder::with_two_modules();
    folder.link("--verify a.bc b.bc").run();
    folder.write(
        "bad.ll",
        "define i32 @f() {\n%a = add i32 %b, 1\n%b = add i32 1, 1\nret i32 %a\n}",
    );
    folder.tool("llvm-as", "--disable-verify bad.ll").run();
    folder.assert_refused("--verify a.bc bad.bc", &["broken", "does not dominate"]);
}

#[test]
fn old_and_mixed_versions_are_upgraded_with_one_line() {
    let folder = Folder::new();
    folder.write("a.ll", CALLER);
    folder.write("b.ll", CALLEE);
    for (first, second) in [(14, 14), (22, 14), (15, 19), (16, 22)] {
        folder.tool_of(first, "llvm-as", "a.ll").run();
        folder.tool_of(second, "llvm-as", "b.ll").run();
        folder.assert_like_llvm_link("a.bc b.bc");
        let log = String::from_utf8(folder.link("a.bc b.bc").run_output().stderr).unwrap();
        assert_eq!(log.lines().count(), 1, "{log}");
        assert_has(&log, &["upgrading", "LLVM 22"]);
    }
}

#[test]
fn a_program_from_three_compilers_runs() {
    let folder = Folder::new();
    let files = crate::compilers::write_cxx_program(&folder);
    for (major, file) in [14, 19, 22].into_iter().zip(files) {
        let arguments = format!("-O1 -g -emit-llvm -c {file}.cc");
        folder.tool_of(major, "clang++", &arguments).run();
    }
    folder.assert_like_llvm_link(&files.map(|file| format!("{file}.bc")).join(" "));
    crate::compilers::assert_cxx_program_runs(&folder);
}

#[test]
fn install_links_makes_the_name_that_clang_looks_for() {
    let folder = Folder::new();
    folder
        .command(crate::support::SINTER, "install-links .")
        .run();
    let target = folder.path("ld.sinter").canonicalize().unwrap();
    assert!(target.ends_with("sinter-ld"), "{target:?}");
}
