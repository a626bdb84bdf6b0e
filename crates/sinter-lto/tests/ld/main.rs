//! Links each case in `cases/` with lld and with Sinter, and compares what the results do.
//!
//! A case is one file: comments and directives, then sections that start with `--- NAME`.
//!
//! | Section | Meaning |
//! |---|---|
//! | `prepare` | A script that runs once, to compile |
//! | `link` | A script that runs under lld, and under Sinter with one partition and with many |
//! | `expect` | What `link` must print under each of them |
//! | `sinter` | A script that runs after `link` under Sinter alone, with many partitions |
//! | any other | A file of that name |
//!
//! Scripts are bash, and start with `prelude.sh`. A case is built for x86-64 with full LTO and for
//! AArch64 with ThinLTO, unless a line such as `# builds: x86_64-thin` lists other builds.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use sinter_testkit::{LLVM_MAJOR, Run, llvm_tool, path_with};

const SCRIPTS: [&str; 4] = ["prepare", "link", "expect", "sinter"];

#[derive(Clone)]
struct Case {
    builds: Vec<String>,
    sections: BTreeMap<String, String>,
}

impl Case {
    fn parse(text: &str) -> Self {
        let mut parts = text.split("\n--- ");
        let mut header = parts.next().unwrap().lines();
        let builds = header.find_map(|line| line.strip_prefix("# builds: "));
        let builds = builds.unwrap_or("x86_64-full aarch64-thin");
        let section = |part: &str| {
            let (name, body) = part.split_once('\n').unwrap_or((part, ""));
            (name.to_owned(), format!("{}\n", body.trim_end()))
        };
        Self {
            builds: builds.split(' ').map(String::from).collect(),
            sections: parts.map(section).collect(),
        }
    }

    fn run(&self, build: &str) -> Result<()> {
        let root = tempfile::tempdir()?;
        let root = root.path();
        for folder in ["bin", "tmp", "prepared"] {
            fs::create_dir(root.join(folder))?;
        }
        symlink(env!("CARGO_BIN_EXE_sinter-ld"), root.join("bin/ld.sinter"))?;
        for (name, body) in &self.sections {
            if !SCRIPTS.contains(&name.as_str()) {
                let path = root.join("prepared").join(name);
                fs::create_dir_all(path.with_file_name(""))?;
                fs::write(path, body)?;
            }
        }
        let run = |script: &str, folder: &str| self.run_script(script, root, folder, build);
        let copy_to = |folder: &str| {
            let mut copy = Command::new("cp");
            copy.args(["-a", "prepared", folder])
                .current_dir(root)
                .run();
        };
        run("prepare", "prepared")?;
        match self.sections.get("expect") {
            Some(expected) => {
                for linker in ["lld", "sinter", "split"] {
                    copy_to(linker);
                    let printed = run("link", linker)?;
                    ensure!(
                        printed == *expected,
                        "under {linker}, it printed\n{printed}and not\n{expected}"
                    );
                }
            }
            None => {
                let has = |name: &str| self.sections.contains_key(name);
                ensure!(has("sinter") && !has("link"), "the case expects nothing");
                copy_to("split");
            }
        }
        run("sinter", "split")?;
        let mut find = Command::new("find");
        find.current_dir(root)
            .args([".", "-path", "./tmp/sinter-????????"]);
        let left = find
            .args([
                "-o",
                "-name",
                "*.native.o*",
                "-o",
                "-name",
                "*.dist-file.json",
            ])
            .run();
        ensure!(left.is_empty(), "temporary files were left:\n{left}");
        Ok(())
    }

    /// The folder's name also tells `prelude.sh` which linker to use.
    fn run_script(&self, name: &str, root: &Path, folder: &str, build: &str) -> Result<String> {
        let Some(script) = self.sections.get(name) else {
            return Ok(String::new());
        };
        let (target, lto) = build.split_once('-').context("expected TARGET-LTO")?;
        let llvm = llvm_tool(LLVM_MAJOR, "clang").with_file_name("");
        let ours = Path::new(env!("CARGO_BIN_EXE_sinter-ld")).with_file_name("");
        let file = root.join(format!("{name}.sh"));
        fs::write(&file, [include_str!("prelude.sh"), script].concat())?;
        let mut bash = Command::new("bash");
        bash.arg(file).current_dir(root.join(folder));
        bash.envs([("TARGET", target), ("LTO", lto), ("MODE", folder)]);
        bash.env("PATH", path_with([root.join("bin"), ours, llvm]));
        // Links elsewhere on the machine must not keep these waiting for a worker.
        bash.env("SINTER_SLOT_DIR", root.join("slots"));
        bash.env("TMPDIR", root.join("tmp"));
        bash.env("DOCS", concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"));
        for name in [
            "SINTER_CACHE_DIR",
            "MAKEFLAGS",
            "CARGO_MAKEFLAGS",
            "RUSTFLAGS",
        ] {
            bash.env_remove(name);
        }
        let printed = bash.try_run();
        printed.with_context(|| format!("the script `{name}` failed under {folder}"))
    }
}

fn main() -> ExitCode {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ld/cases");
    let mut trials = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let case = Case::parse(&fs::read_to_string(&path).unwrap());
        for build in case.builds.clone() {
            let name = format!("{}::{build}", path.file_stem().unwrap().display());
            let case = case.clone();
            let run = move || {
                case.run(&build)
                    .map_err(|error| format!("{error:#}").into())
            };
            trials.push(Trial::test(name, run));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
