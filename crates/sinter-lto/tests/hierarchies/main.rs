//! Generated class hierarchies, split across a program, a library and a plugin, print under every
//! setting what their `-O0` build prints. `SINTER_SEEDS=N` tries more of them.

mod classes;
mod uses;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::Value;
use sinter_testkit::{Run, llvm};

use classes::{Hierarchy, Home};

/// The flags of each way to compile, and the modes that its objects are linked in.
const SETTINGS: [(&str, &[&str]); 2] = [
    ("-flto", &["off", "guarded", "profile"]),
    (
        "-flto=thin -fwhole-program-vtables -fvisibility=hidden",
        &["guarded", "patch"],
    ),
];

/// How the library and the plugin join the program.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Apart,
    /// With no library but the system's, calls can be patched.
    PluginOnly,
    /// Classes can be closed.
    Static,
}

fn clang(folder: &Path, flags: &str) -> Command {
    let mut clang = llvm("clang++");
    clang.current_dir(folder).args(["-w", "-std=c++17"]);
    clang.args(flags.split_whitespace());
    clang
}

/// Returns how many sites each technique took.
fn check(seed: u64) -> BTreeMap<String, u64> {
    let shape = [Shape::Apart, Shape::PluginOnly, Shape::Static][seed as usize % 3];
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let (folder, hierarchy) = (folder.path(), Hierarchy::generate(&mut rng));
    let (main, helpers) = uses::generate(&hierarchy, &mut rng, shape != Shape::Static);
    let (library, plugin) = (
        hierarchy.source(Home::Library),
        hierarchy.source(Home::Plugin),
    );
    let inside = |text: &str, is_inside| {
        if is_inside {
            text.to_owned()
        } else {
            String::new()
        }
    };
    let others = hierarchy.source(Home::Program)
        + &helpers
        + &inside(&library, shape != Shape::Apart)
        + &inside(&plugin, shape == Shape::Static);
    for (name, text) in [
        ("main", main),
        ("others", others),
        ("library", library),
        ("plugin", plugin),
    ] {
        fs::write(
            folder.join(format!("{name}.cpp")),
            hierarchy.header() + &text,
        )
        .unwrap();
    }
    let shared = |name| format!("-O1 -fuse-ld=lld -fPIC -shared {name}.cpp -o {name}.so");
    let libraries = match shape {
        Shape::Apart => {
            clang(folder, &shared("library")).run();
            "-rdynamic ./library.so"
        }
        Shape::PluginOnly => "-rdynamic",
        Shape::Static => "-static",
    };
    if shape != Shape::Static {
        clang(folder, &shared("plugin")).run();
    }
    let run = || {
        Command::new(folder.join("app"))
            .current_dir(folder)
            .try_run()
    };
    clang(
        folder,
        &format!("-O0 -fuse-ld=lld main.cpp others.cpp {libraries} -o app"),
    )
    .run();
    let expected = run().unwrap();

    let mut counts = BTreeMap::new();
    for (flags, modes) in SETTINGS {
        clang(folder, &format!("-O2 {flags} -c main.cpp others.cpp")).run();
        let try_with = |option: &str| {
            clang(
                folder,
                &format!("-O2 {flags} main.o others.o {libraries} -o app"),
            )
            .arg(concat!("--ld-path=", env!("CARGO_BIN_EXE_sinter-ld")))
            .arg(format!(
                "-Wl,--sinter-verify,--sinter-partition-size=600,--sinter-stats=stats,{option}"
            ))
            .env("SINTER_SLOT_DIR", folder.join("slots"))
            .run();
            let printed = run().unwrap_or_else(|error| format!("{error:#}"));
            assert_eq!(printed, expected, "seed {seed} with {flags} and {option}");
        };
        for &mode in modes {
            match mode {
                "profile" if shape != Shape::Apart => continue,
                "profile" => {
                    try_with("--sinter-profile-generate=profile");
                    try_with("--sinter-profile-use=profile");
                }
                _ => try_with(&format!("--sinter-devirt={mode}")),
            }
            let stats: Value =
                serde_json::from_slice(&fs::read(folder.join("stats")).unwrap()).unwrap();
            for (technique, count) in stats["plan"]["devirtualization"]["techniques"]
                .as_object()
                .unwrap()
            {
                *counts.entry(technique.clone()).or_default() += count.as_u64().unwrap();
            }
        }
    }
    counts
}

#[test]
fn every_setting_prints_what_the_unoptimized_build_does() {
    let seeds = std::env::var("SINTER_SEEDS").map_or(3, |count| count.parse().unwrap());
    let counts: Vec<_> = (0..seeds).map(check).collect();
    for technique in ["flow", "closed-class", "patch", "class-test", "method-test"] {
        let is_used = counts.iter().any(|counts| counts[technique] > 0);
        assert!(is_used, "no seed used {technique}: {counts:?}");
    }
}
