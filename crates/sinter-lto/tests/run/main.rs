//! Runs the programs in `programs/` with `sinter run`, and compares them with their native builds.
//!
//! No test depends on how fast anything is. A program that needs new code waits until it sees
//! that it is called from a new address.

mod classes;
mod errors;
mod generated;
mod inputs;
mod native;
mod tiers;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use sinter_testkit::{Run, llvm};
use tempfile::TempDir;

/// A folder in which commands run.
struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    /// A source file that is not in the folder is taken from `programs/`.
    fn tool(&self, name: &str, words: &str) -> Command {
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/run/programs");
        let word = |word: &str| {
            Some(programs.join(word))
                .filter(|it| it.is_file())
                .unwrap_or(word.into())
        };
        let mut command = llvm(name);
        command
            .current_dir(&self.0)
            .args(words.split_whitespace().map(word));
        command
    }

    fn clang(&self, words: &str) {
        let driver = if words.contains(".cpp") {
            "clang++"
        } else {
            "clang"
        };
        self.tool(driver, words).args(["-O2", "-w"]).run();
    }

    fn sinter(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sinter"));
        command.current_dir(&self.0).args(words.split_whitespace());
        command
    }

    fn run(&self, words: &str) -> Command {
        self.sinter(&format!("run {words}"))
    }

    /// Links `main.o` in the usual way, and runs that.
    fn native(&self, arguments: &str) -> Output {
        self.tool(
            "clang++",
            "main.o -fuse-ld=lld -Wl,--lto-O0 -rdynamic -o native",
        )
        .run();
        let mut native = Command::new(self.0.path().join("native"));
        native
            .current_dir(&self.0)
            .args(arguments.split_whitespace())
            .output()
            .unwrap()
    }

    /// What `--sinter-stats=stats.json` wrote.
    fn stats(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("stats.json")).unwrap()).unwrap()
    }

    /// The events of one tier for the functions whose names hold `name`.
    fn events(&self, name: &str, tier: &str) -> Vec<Value> {
        let mut events = self.stats()["events"].as_array().unwrap().clone();
        let failed: Vec<_> = events
            .iter()
            .filter(|it| it.get("error").is_some())
            .collect();
        assert!(failed.is_empty(), "{failed:?}");
        events.retain(|it| it["tier"] == tier && it["function"].as_str().unwrap().contains(name));
        events
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
