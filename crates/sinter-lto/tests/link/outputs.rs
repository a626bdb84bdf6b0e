//! However the write goes, nothing is lost.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use sinter_testkit::Run;

use crate::support::{Folder, assert_has};

/// Its `big.bc` is large enough to be mapped, and to exceed the file size limit set below.
fn folder_with_a_big_module() -> Folder {
    let folder = Folder::with_two_modules();
    let bytes = "\\FE".repeat(200_000);
    folder.assemble(
        "big",
        &format!("@big = constant [200000 x i8] c\"{bytes}\""),
    );
    folder
}

#[test]
fn the_output_may_be_an_input() {
    let folder = folder_with_a_big_module();
    let expected = folder.link("big.bc a.bc").run_output().stdout;
    folder.link("big.bc a.bc -o big.bc").run();
    assert_eq!(folder.read("big.bc"), expected);
}

#[test]
fn running_out_of_room_keeps_the_older_output() {
    let folder = folder_with_a_big_module();
    folder.write("out/older.bc", "older");
    let script = "trap '' XFSZ; ulimit -f 64; exec $0 link big.bc -o out/older.bc";
    assert_has(
        &folder.shell(script).fails(),
        &["cannot write out/older.bc"],
    );
    assert_eq!(folder.read("out/older.bc"), b"older");
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 1);

    assert_has(
        &folder.link("a.bc -o /dev/full").fails(),
        &["/dev/full", "No space"],
    );
    assert_has(
        &folder.shell("$0 link a.bc >/dev/full").fails(),
        &["No space"],
    );
}

#[test]
fn a_kill_during_the_write_keeps_the_older_output() {
    let folder = folder_with_a_big_module();
    folder.write("older.bc", "older");
    // The kernel kills the process at the write that crosses the limit.
    let script = "ulimit -c 0; ulimit -f 64; exec $0 link big.bc -o older.bc";
    assert!(folder.shell(script).status().unwrap().signal().is_some());
    assert_eq!(folder.read("older.bc"), b"older");
}

#[test]
fn devices_pipes_and_descriptors_are_written_in_place() {
    let folder = Folder::with_two_modules();
    let expected = folder.link("a.bc b.bc").run_output().stdout;
    folder.link("a.bc b.bc -o /dev/null").run();
    assert!(!fs::metadata("/dev/null").unwrap().is_file());
    for script in [
        "$0 link a.bc b.bc -o /dev/stdout",
        "mkfifo pipe; cat pipe & $0 link a.bc b.bc -o pipe; wait; test -p pipe",
        "exec 3>file 4<file; rm file; $0 link a.bc b.bc -o /dev/fd/3; cat <&4",
        "cat b.bc | $0 link a.bc /dev/stdin",
    ] {
        assert_eq!(
            folder.shell(script).run_output().stdout,
            expected,
            "{script}"
        );
    }
}

#[test]
fn an_impossible_output_is_named() {
    let folder = Folder::with_two_modules();
    assert_has(
        &folder.link("a.bc -o no/out.bc").fails(),
        &["no/out.bc", "No such file"],
    );
    assert_has(
        &folder.link("a.bc -o .").fails(),
        &["cannot write .", "directory"],
    );
}
