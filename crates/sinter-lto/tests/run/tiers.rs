//! Hot code leaves the first tier, and computes the same afterwards.

use sinter_testkit::{Run, llvm_tool};

use crate::{Scene, assert_has};

fn scene(source: &str) -> Scene {
    let scene = Scene::new();
    scene.clang(&format!("-flto -c {source} -o main.o"));
    scene
}

#[test]
fn loops_that_are_entered_once_are_left() {
    leave_loops("", false);
}

#[test]
fn loops_that_llvm_has_compiled_are_left() {
    leave_loops("-fstack-protector-all", true);
}

fn leave_loops(flags: &str, needs_llvm: bool) {
    let scene = scene(&format!("loops.cpp {flags}"));
    assert_eq!(
        scene.run("main.o --sinter-stats=stats.json").run(),
        "7 loops were left\n"
    );
    for name in [
        "nested",
        "interpret",
        "with_stack",
        "after_invoke",
        "throwing",
        "jumping",
        "recursive",
    ] {
        let events = scene.events(name, "continuation");
        assert!(events.iter().any(|it| it["reason"] == "hot-loop"), "{name}");
        let first = &scene.events(name, "first")[0];
        assert_eq!(first.get("needs_llvm").is_some(), needs_llvm, "{first}");
    }
}

fn calls() -> Scene {
    let scene = scene("calls.c");
    scene.clang("-flto -c callees.c");
    scene
}

#[test]
fn each_policy_inlines_hot_calls() {
    let scene = calls();
    for policy in ["trace", "greedy", "tiers"] {
        let words = format!("main.o callees.o --sinter-inline={policy} --sinter-stats=stats.json");
        assert_eq!(scene.run(&words).run(), "right\n");
        let [event, ..] = &scene.events("work", "second")[..] else {
            panic!("{:#}", scene.stats());
        };
        assert_eq!(event["reason"], "hot");
        assert_eq!(event["devirtualized_calls"], 1, "{event}");
        assert!(event["inlined_calls"].as_u64() >= Some(2), "{event}");
        assert!(scene.stats()["sampled_probes"].as_u64() > Some(0));
    }
}

#[test]
fn a_saved_profile_is_exact_and_serves_runs_and_links() {
    let scene = calls();
    scene
        .run("main.o callees.o --sinter-profile-generate=saved -- 300000")
        .run();
    assert_has(
        &scene.sinter("profile show saved --function scale").run(),
        &["3000000"],
    );

    scene
        .run("main.o callees.o --sinter-profile-use=saved --sinter-stats=stats.json -- 0")
        .run();
    assert_eq!(scene.events("work", "second")[0]["reason"], "profile");

    let mut link = std::process::Command::new(llvm_tool(22, "clang"));
    link.current_dir(&scene.0)
        .arg(concat!("--ld-path=", env!("CARGO_BIN_EXE_sinter-ld")));
    link.args([
        "-flto",
        "main.o",
        "callees.o",
        "-Wl,--sinter-profile-use=saved,--sinter-stats=stats.json",
    ])
    .run();
    let share = &scene.stats()["plan"]["profile"];
    assert_eq!(
        (&share["changed_functions"], &share["unknown_functions"]),
        (&0.into(), &0.into())
    );
}

#[test]
fn stress_changes_no_result() {
    let scene = scene("stress.cpp -fwhole-program-vtables");
    let expected = String::from_utf8(scene.native("0").stdout).unwrap();
    for seed in 1..=2 {
        let words = format!("main.o --sinter-stress={seed} --sinter-stats=stats.json -- 12");
        assert_eq!(scene.run(&words).run(), expected);
        assert!(!scene.events("", "discarded").is_empty());
    }
}

#[test]
fn tiny_functions_are_copied_into_their_callers() {
    let scene = Scene::new();
    scene.write(
        "tiny.c",
        "extern int base; int get(void) { return base; } int add(int);
        int twice(int x) { return add(add(x)); }",
    );
    scene.write(
        "more.c",
        "int base = 5; int get(void); int add(int x) { return x + get(); }",
    );
    scene.clang("-flto -c tiny.c more.c accessors.c");
    let said = scene
        .run("accessors.o tiny.o more.o --sinter-stats=stats.json")
        .run();
    assert_eq!(said, "right\n");
    assert!(scene.events("main", "continuation")[0]["inlined_calls"].as_u64() >= Some(5));
    for name in ["get", "add", "twice"] {
        assert!(
            scene
                .events(name, "first")
                .iter()
                .all(|it| it["reason"] == "expected"),
            "{name}"
        );
    }
}

/// LLVM ends the process when it is asked for 64-bit code for this processor.
#[test]
fn a_fatal_error_of_the_optimizer_leaves_the_first_code() {
    let scene = Scene::new();
    scene.write(
        "odd.ll",
        r#"define i32 @twice(i32 %x) noinline "target-cpu"="i386" {
        %y = add i32 %x, 10
        ret i32 %y
    }"#,
    );
    scene.clang("-flto -c accessors.c");
    // Which of the two is optimized first is a matter of timing.
    let failed_first = |_: &u32| {
        let said = scene
            .run("accessors.o odd.ll --sinter-stats=stats.json")
            .run();
        assert_eq!(said, "right\n");
        let stats = scene.stats();
        let mut later = stats["events"]
            .as_array()
            .unwrap()
            .iter()
            .skip_while(|it| it.get("error").is_none());
        later.next().is_some_and(|it| it["function"] == "twice")
            && later.any(|it| it["tier"] == "continuation")
    };
    assert!((0..50).any(|it| failed_first(&it)), "{:#}", scene.stats());
}

#[test]
fn one_tier_optimizes_nothing() {
    let scene = calls();
    scene
        .run("main.o callees.o --sinter-tiers=1 --sinter-stats=stats.json -- 300000")
        .run();
    assert_eq!(
        scene.stats()["totals"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["first"]
    );
}
