//! A class arrives in the middle of a loop that was optimized without it.

use serde_json::Value;
use sinter_testkit::Run;

use crate::{Scene, assert_has};

fn scene() -> Scene {
    let scene = Scene::new();
    scene.clang("-flto -fwhole-program-vtables -c classes.cpp -o main.o");
    scene.clang("-shared -fPIC -fno-rtti -fuse-ld=lld plugin.cpp -o plugin.so");
    scene.clang("-flto -fPIC -c plugin.cpp -o plugin.bc");
    scene
}

/// The calls that went on as they were, and the sites that were patched.
fn repair(scene: &Scene, function: &str) -> (u64, u64) {
    let events = scene.events(function, "discarded");
    let [event] = &events[..] else {
        panic!("{:#}", scene.stats());
    };
    assert_eq!(event["reason"], "library-loaded");
    let count = |field| event.get(field).and_then(Value::as_u64).unwrap_or(0);
    (count("preexisting_calls"), count("patch_sites"))
}

#[test]
fn a_preexisting_receiver_needs_no_patch() {
    let scene = scene();
    for plugin in ["./plugin.so", "./plugin.bc"] {
        let said = scene
            .run(&format!("main.o --sinter-stats=stats.json -- old {plugin}"))
            .run();
        assert_eq!(said, "constructor 4\nnew object 4\nrunning loop 3\n");
        assert!(matches!(repair(&scene, "same_receiver"), (1.., 0)));
    }
}

#[test]
fn a_new_receiver_is_patched_for() {
    let scene = scene();
    for plugin in ["./plugin.so", "./plugin.bc"] {
        let said = scene
            .run(&format!("main.o --sinter-stats=stats.json -- new {plugin}"))
            .run();
        assert_eq!(said, "constructor 4\nlast call 4\n");
        assert!(matches!(repair(&scene, "changing_receiver"), (0, 1..)));
    }
}

#[test]
fn a_receiver_that_is_replaced_in_place_is_patched_for() {
    let scene = scene();
    let said = scene
        .run("main.o --sinter-stats=stats.json -- replaced ./plugin.so")
        .run();
    assert_eq!(said, "constructor 4\nlast call 4\n");
    assert!(matches!(repair(&scene, "replaced_receiver"), (0, 1..)));
}

#[test]
fn a_library_that_is_there_from_the_start_leaves_guards() {
    let scene = scene();
    let said = scene
        .run("main.o --load=plugin.so --sinter-stats=stats.json -- new ./plugin.so")
        .run();
    assert_eq!(said, "constructor 4\nlast call 4\n");
    let events = scene.events("changing_receiver", "continuation");
    assert_eq!(
        (
            &events[0]["devirtualized_calls"],
            events[0].get("patch_sites")
        ),
        (&1.into(), None)
    );
}

#[test]
fn dlerror_says_why_bitcode_cannot_be_loaded() {
    let scene = scene();
    scene.clang("-flto -fPIC -c plugin.cpp -o foreign.bc --target=aarch64-linux-gnu");
    assert_has(
        &scene.run("main.o -- new ./foreign.bc").fails(),
        &["foreign.bc", "its target is aarch64"],
    );
}
