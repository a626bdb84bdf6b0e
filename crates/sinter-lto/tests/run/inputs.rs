//! Archives, libraries, native objects and text.

use sinter_testkit::Run;

use crate::Scene;

const MAIN: &str = "int printf(const char *, ...), twice(int);
    __attribute__((weak)) int base(void) { return 1; }
    int from_program(void) { return 100; }
    int main(void) { printf(\"%d\\n\", twice(base())); }";
const TWICE: &str = "int from_program(void); int twice(int x) { return 2 * x + from_program(); }";

fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("main.c", MAIN);
    scene.write("twice.c", TWICE);
    scene.clang("-flto -c main.c twice.c");
    scene
}

#[test]
fn archive_members_are_loaded_on_demand() {
    let scene = scene();
    scene.write(
        "unused.c",
        "void absent(void); __attribute__((constructor)) void f(void) { absent(); }",
    );
    scene.clang("-flto -c unused.c");
    scene
        .tool("llvm-ar", "rc libtwice.a unused.o twice.o")
        .run();
    scene
        .tool("llvm-ar", "rc all.a unused.o twice.o main.o")
        .run();
    for words in ["main.o libtwice.a", "-L . -ltwice main.o", "all.a"] {
        assert_eq!(
            scene
                .run(&format!(
                    "{words} --sinter-tiers=1 --sinter-stats=stats.json"
                ))
                .run(),
            "102\n"
        );
        assert_eq!(scene.events("twice", "first").len(), 1);
    }
}

#[test]
fn shared_libraries_can_call_the_program() {
    let scene = scene();
    scene.clang("-shared -fPIC -fuse-ld=lld twice.c -o libtwice.so");
    for words in [
        "--load=libtwice.so",
        "--load ./libtwice.so",
        "-L. -l twice",
        "libtwice.so",
    ] {
        assert_eq!(scene.run(&format!("main.o {words}")).run(), "102\n");
    }
}

#[test]
fn a_native_definition_wins_over_a_weak_one() {
    let scene = scene();
    scene.write("base.c", "int base(void) { return 7; }");
    scene.clang("-c base.c");
    assert_eq!(scene.run("main.o twice.o base.o").run(), "114\n");
}

#[test]
fn text_without_a_target_runs() {
    let scene = Scene::new();
    scene.write(
        "main.ll",
        "@x = global i64 42\ndefine i32 @main() {\n%x = load i32, ptr @x\nret i32 %x\n}",
    );
    assert_eq!(scene.run("main.ll").status().unwrap().code(), Some(42));
}

#[test]
fn older_bitcode_runs_with_its_debug_info() {
    let scene = scene();
    for (file, major) in [("main", 16), ("twice", 16), ("twice", 19)] {
        let mut clang = sinter_testkit::llvm_version(major, "clang");
        clang
            .current_dir(&scene.0)
            .args(["-O2", "-g", "-flto", "-c", &format!("{file}.c")])
            .run();
        assert_eq!(scene.run("main.o twice.o").run(), "102\n");
    }
}
