//! A program behaves as its native build does.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use sinter_testkit::Run;

use crate::{Scene, assert_has};

fn compare(source: &str) {
    let scene = Scene::new();
    scene.clang(&format!("-flto -c {source} -o main.o"));
    let native = scene.native("one two");
    assert!(native.stdout.ends_with(b"end\n"), "{native:?}");
    for options in ["", "--sinter-stress=1"] {
        assert_eq!(
            scene
                .run(&format!("main.o {options} -- one two"))
                .output()
                .unwrap(),
            native
        );
    }
}

#[test]
fn c_features() {
    compare("language.c -g");
}

#[test]
fn unoptimized_input() {
    compare("language.c -Xclang -disable-llvm-passes");
}

#[test]
fn cxx_features() {
    compare("language.cpp -std=c++20 -flto=thin");
}

#[test]
fn large_data_tail_calls_and_own_library_functions() {
    compare("corners.c -mcmodel=medium -msse4.1");
    compare("trap.c -ftrap-function=on_trap");
}

#[test]
fn a_loop_in_a_handler_catches_by_the_right_types() {
    compare("handlers.cpp");
}

#[test]
fn own_code_keeps_the_conventions_of_native_code() {
    let scene = Scene::new();
    scene.clang("-flto -c conventions.cpp -DOWN=bitcode -DOTHER=native -DMAIN -o main.o");
    scene.clang("-c conventions.cpp -DOWN=native -DOTHER=bitcode -o other.o");
    let said = scene.run("main.o other.o --sinter-stats=stats.json").run();
    let (own, native) = said.split_at(said.len() / 2);
    assert!(own.starts_with("3 2 36 2.5 1\n1 3\n"), "{said}");
    assert_eq!(own, native);
    let events = scene.events("", "first");
    assert!(
        events.iter().all(|it| it.get("needs_llvm").is_none()),
        "{events:?}"
    );
}

#[test]
fn threads_signals_and_processes() {
    compare("processes.c");
}

#[test]
fn streams_environment_and_signals_are_the_programs_own() {
    let scene = Scene::new();
    scene.clang("-flto -c echo.c -o main.o");
    let mut command = scene.run("main.o -- --help");
    command
        .env("WORD", "found")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(b"typed\n").unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!(line, format!("main.o --help found {} typed\n", child.id()));
    Command::new("kill").arg(child.id().to_string()).run();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
}

#[test]
fn gdb_sees_names_in_both_tiers() {
    let scene = Scene::new();
    scene.clang("-flto -c observed.c -o main.o");
    let mut gdb = Command::new("gdb");
    gdb.current_dir(&scene.0)
        .args(["-batch", "-nx", "-ex", "set breakpoint pending on"]);
    for command in ["break on_arrival", "run", "bt", "continue", "bt"] {
        gdb.args(["-ex", command]);
    }
    let said = gdb
        .args(["--args", env!("CARGO_BIN_EXE_sinter"), "run", "main.o"])
        .run();
    let (first, second) = said.split_once("SIGTRAP").expect(&said);
    assert_has(first, &["in on_arrival ()", "in hot_loop ()", "in main ()"]);
    assert_eq!(second.matches("in hot_loop ()").count(), 3, "{said}");
    assert_has(second, &["in main ()"]);
}

/// Loading it would take a third of the time before a program starts.
#[test]
#[cfg(target_arch = "x86_64")]
fn only_the_helper_loads_llvm() {
    let needs_llvm = |path| {
        sinter_testkit::llvm("llvm-readelf")
            .args(["-d", path])
            .run()
            .contains("libLLVM")
    };
    assert!(needs_llvm(env!("CARGO_BIN_EXE_sinter-llvm")));
    assert!(!needs_llvm(env!("CARGO_BIN_EXE_sinter")));
    assert!(!needs_llvm(env!("CARGO_BIN_EXE_sinter-ld")));
}

#[test]
fn perf_gets_a_map() {
    let scene = Scene::new();
    scene.clang("-flto -c observed.c -o main.o");
    let mut child = scene
        .run("main.o -- quietly")
        .env("PERF_BUILDID_DIR", "none")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert!(child.wait().unwrap().success());
    let path = format!("/tmp/perf-{}.map", child.id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let number = |text: &str| u64::from_str_radix(text, 16).unwrap();
    let name_at = |address| {
        let mut entries = map.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        entries
            .find(|it| (number(it[0])..number(it[0]) + number(it[1])).contains(&address))
            .map(|it| it[2])
    };
    let names: Vec<_> = line.split_whitespace().map(number).map(name_at).collect();
    assert_eq!(names, [Some("hot_loop"); 2], "{line}{map}");
}
