//! What can't run is refused before any of it does.

use sinter_testkit::Run;

use crate::{Scene, assert_has};

/// Its constructor would leave a file.
const STARTS: &str = "int creat(const char *, int); __attribute__((constructor)) static void start(void) { creat(\"started\", 0600); }";

fn refusal(source: &str, flags: &str, words: &str) -> String {
    let scene = Scene::new();
    scene.write("main.c", &format!("{STARTS}\n{source}"));
    scene.clang(&format!("-flto -c main.c {flags}"));
    let message = scene.run(&format!("main.o {words}")).fails();
    assert!(!scene.0.path().join("started").exists());
    message
}

#[test]
fn an_unresolved_symbol_is_named_with_its_user() {
    let source = "void absent(void); extern int gone;
        __attribute__((noinline)) void rare(void) { absent(); }
        int main(int count, char **words) { if (count > 9) rare(); return count > 8 ? gone : 0; }";
    let parts = [
        "unresolved symbol absent, needed by rare in main.o",
        "gone, needed by main",
        "-l or --load",
    ];
    assert_has(&refusal(source, "", ""), &parts);
}

#[test]
fn unreachable_code_may_lack_symbols() {
    let scene = Scene::new();
    scene.write("main.c", "void absent(void); void unused(void) { absent(); } void *table[] = {absent}; int main(void) {}");
    scene.clang("-flto -c main.c");
    scene.run("main.o").run();
}

#[test]
fn main_must_be_defined() {
    assert_has(
        &refusal("", "", ""),
        &["no input defines the function main"],
    );
}

#[test]
fn another_target_is_refused() {
    for target in [
        "aarch64-unknown-linux-gnu",
        "i386-unknown-linux-gnu",
        "x86_64-w64-windows-gnu",
    ] {
        let message = refusal("int main(void) {}", &format!("--target={target}"), "");
        assert_has(&message, &["main.o: its target is", target]);
    }
}

#[test]
fn bad_arguments_are_named() {
    for (words, cause) in [
        ("absent.o", "cannot read absent.o"),
        ("main.c", "main.c: not bitcode"),
        ("main.o", "main.o"),
        ("-labsent", "-labsent"),
        ("--verbose", "option --verbose: unknown"),
        ("--sinter-inline=all", "expected trace, greedy or tiers"),
        ("--sinter-profile-use=main.c", "main.c"),
        ("--sinter-stats=absent/stats.json", "no such folder"),
    ] {
        assert_has(&refusal("int main(void) {}", "", words), &[cause]);
    }
}

#[test]
fn a_function_that_cannot_be_compiled_matters_only_if_it_is_called() {
    let scene = Scene::new();
    scene.write(
        "main.c",
        "__attribute__((noinline)) void odd(void) { __asm__(\"nonsense\"); }
        int main(int count, char **words) { if (count > 1) odd(); }",
    );
    scene.clang("-flto -c main.c");
    scene.run("main.o").run();
    let output = scene.run("main.o -- call").output().unwrap();
    assert_eq!(output.status.code(), Some(127));
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["cannot compile odd", "nonsense"],
    );
}
