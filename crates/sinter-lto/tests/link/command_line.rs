//! Spellings of the command line, and the names under which the executable runs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use sinter_testkit::Run;

use crate::support::{Folder, SINTER, assert_has};

#[test]
fn every_spelling_gives_the_same_bytes() {
    let folder = Folder::with_two_modules();
    let expected = folder.link("a.bc b.bc --internalize").run_output().stdout;
    assert_ne!(expected, folder.link("a.bc b.bc").run_output().stdout);
    for spelling in [
        "-internalize a.bc b.bc -o out",
        "-o=out a.bc --internalize=true b.bc",
        "--o out -internalize=1 -only-needed=false -- a.bc b.bc",
        "-o other --o=out -f -v --internalize --threads 3 a.bc b.bc",
        "-o out --internalize --disable-lazy-loading -disable-verify --color=0 a.bc b.bc",
        "-o out --internalize --preserve-bc-uselistorder=false -opaque-pointers a.bc b.bc",
        "-o out --internalize a.bc -",
    ] {
        let input = File::open(folder.path("b.bc")).unwrap();
        folder.link(spelling).stdin(input).run();
        assert_eq!(folder.read("out"), expected, "{spelling}");
        fs::remove_file(folder.path("out")).unwrap();
    }
    assert_eq!(
        folder
            .link("a.bc b.bc --internalize -o -")
            .run_output()
            .stdout,
        expected
    );
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::with_two_modules();
    folder.assert_refused("", &["no input files"]);
    folder.assert_refused("a.bc --frobnicate", &["--frobnicate", "unknown"]);
    folder.assert_refused("a.bc --override", &["--override", "needs a value"]);
    folder.assert_refused(
        "a.bc -only-needed=maybe",
        &["-only-needed", "true or false"],
    );
    folder.assert_refused("a.bc --threads=0", &["--threads", "number"]);
    folder.assert_refused("a.bc -import=b:b.bc", &["--import", "not supported"]);
    folder.assert_refused(
        "a.bc --summary-index x",
        &["--summary-index", "not supported"],
    );
    assert_has(
        &folder.command(SINTER, "lnik").fails(),
        &["unknown command lnik"],
    );
}

#[test]
fn help_and_version() {
    let folder = Folder::new();
    assert_has(
        &folder.command(SINTER, "--help").run(),
        &["link", "install-links"],
    );
    assert_has(
        &folder.link("-help").run(),
        &["--only-needed", "--why-live"],
    );
    for arguments in ["--version", "link -version"] {
        assert_has(
            &folder.command(SINTER, arguments).run(),
            &[env!("CARGO_PKG_VERSION")],
        );
    }
}

#[test]
fn under_the_name_of_llvm_link() {
    let folder = Folder::with_two_modules();
    let expected = folder.link("a.bc b.bc").run_output().stdout;
    for name in ["llvm-link", "llvm-link-19"] {
        symlink(SINTER, folder.path(name)).unwrap();
        let output = folder.command(folder.path(name), "a.bc b.bc").run_output();
        assert_eq!(output.stdout, expected);
    }
}

#[test]
fn response_files_with_odd_paths() {
    let folder = Folder::with_two_modules();
    let expected = folder.link("a.bc b.bc").run_output().stdout;
    folder.write("a folder/it's.bc", folder.read("a.bc"));
    folder.write(OsStr::from_bytes(b"\xff b.bc"), folder.read("b.bc"));
    folder.write(
        "outer",
        "\u{feff}\"a folder/it's.bc\"\r\n@inner\r\n-o 'the result'\r\n",
    );
    folder.write("inner", b"\xff\\ b.bc");
    folder.link("@outer").run();
    assert_eq!(folder.read("the result"), expected);
    folder.assert_refused("a.bc @absent", &["@absent", "No such file"]);
}

#[test]
fn verbose_names_each_input() {
    let folder = Folder::with_two_modules();
    let log = folder.link("-v a.bc b.bc").run_output().stderr;
    assert_has(&String::from_utf8_lossy(&log), &["'a.bc'", "'b.bc'"]);
}

#[test]
fn what_needs_the_helper_says_so() {
    let folder = Folder::with_two_modules();
    folder.tool_of(19, "llvm-as", "b.ll -o old.bc").run();
    let without_helper = |arguments| {
        let mut command = folder.link(arguments);
        command.env("SINTER_LLVM_HELPER", folder.path("absent"));
        command
    };
    without_helper("a.bc b.bc").run();
    for arguments in ["a.bc -S", "a.bc --verify", "a.ll", "a.bc old.bc"] {
        assert_has(
            &without_helper(arguments).fails(),
            &["needs Sinter's LLVM helper"],
        );
    }
}
