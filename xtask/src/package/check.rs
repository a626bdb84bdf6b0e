//! Installs Sinter in each way, outside the checkout, and builds the example with the result.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use sinter_testkit::Run;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::deb;
use crate::sinter::{Choice, Sinter};
use crate::{demo, files, setup, tools};

/// The options of `cargo xtask packages`.
#[derive(clap::Args)]
pub struct Options {
    /// What to check [default: all]
    ways: Vec<Way>,
    /// Has Cargo install unoptimized builds, which is quicker
    #[arg(long)]
    debug: bool,
    #[command(flatten)]
    sinter: Choice,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Way {
    /// `cargo install --locked --git`, of the last commit
    Git,
    /// The crates that `cargo package` makes
    Crates,
    /// The Debian package, with its manual pages and completions
    Deb,
}

/// Checks the chosen ways.
pub fn run(options: &Options) -> Result<()> {
    setup::for_packages()?;
    let ways = match &options.ways[..] {
        [] => Way::value_variants(),
        ways => ways,
    };
    for way in ways {
        let dir = tempfile::tempdir()?;
        let (dir, prefix) = (dir.path(), dir.path().join("usr"));
        match way {
            Way::Git => from_git(options, dir)?,
            Way::Crates => from_crates(options, dir)?,
            Way::Deb => from_deb(options, dir)?,
        }
        try_out(&prefix, &dir.join("example"))?;
        println!("{way:?}: the installed Sinter links, merges and runs the example.\n");
    }
    Ok(())
}

/// Cargo, outside the workspace. The same folder and profile let all ways share dependencies.
fn cargo(dir: &Path) -> Result<Command> {
    let mut cargo = tools::cargo_with_llvm()?;
    cargo.current_dir(dir);
    cargo.env("CARGO_TARGET_DIR", files::target()?.join("packages"));
    for profile in ["DEV", "RELEASE"] {
        cargo.env(format!("CARGO_PROFILE_{profile}_DEBUG"), "line-tables-only");
    }
    Ok(cargo)
}

fn install(options: &Options, dir: &Path, source: &[String]) -> Result<()> {
    let mut cargo = cargo(dir)?;
    cargo
        .args(["install", "--locked", "--root", "usr"])
        .args(source);
    tools::show(cargo.args(options.debug.then_some("--debug")))?;
    let mut sinter = Command::new(dir.join("usr/bin/sinter"));
    sinter.arg("install-links").try_run().map(drop)
}

fn from_git(options: &Options, dir: &Path) -> Result<()> {
    let source = format!("--git=file://{}", files::workspace().display());
    install(options, dir, &[source, "sinter-lto".to_owned()])
}

/// The unpacked crates stand in for the registry, which doesn't have them.
fn from_crates(options: &Options, dir: &Path) -> Result<()> {
    let mut package = tools::cargo();
    package.args([
        "package",
        "--workspace",
        "--locked",
        "--allow-dirty",
        "--no-verify",
    ]);
    package.args(["xtask", "sinter-compare", "sinter-testkit"].map(|it| format!("--exclude={it}")));
    tools::show(package.arg("--target-dir").arg(dir))?;
    let mut source = Vec::new();
    for archive in files::with_extension(&dir.join("package"), "crate")? {
        let mut tar = Command::new("tar");
        tar.current_dir(dir)
            .args(["--touch", "-xf"])
            .arg(&archive)
            .try_run()?;
        let folder = archive.with_extension("");
        let folder = files::name(&folder).to_string_lossy();
        let name = folder.trim_end_matches(concat!("-", env!("CARGO_PKG_VERSION")));
        fs::rename(dir.join(&*folder), dir.join(name))?;
        if name != "sinter-lto" {
            source.push(format!("--config=patch.crates-io.{name}.path='{name}'"));
        }
    }
    // This changes the packaged lock file for just those crates.
    let mut fetch = cargo(dir)?;
    tools::show(
        fetch
            .args(["fetch", "--manifest-path=sinter-lto/Cargo.toml"])
            .args(&source),
    )?;
    source.push("--path=sinter-lto".to_owned());
    install(options, dir, &source)?;
    tools::shell(dir, "rm -r sinter-*")?.try_run().map(drop)
}

/// apt says whether it could be installed, and then it is only unpacked.
fn from_deb(options: &Options, dir: &Path) -> Result<()> {
    let package = deb::build(&Sinter::get(&options.sinter)?)?;
    let mut apt = Command::new("apt-get");
    apt.args(["install", "--simulate"])
        .arg(&package)
        .try_run()?;
    let mut dpkg = Command::new("dpkg-deb");
    dpkg.arg("--extract").arg(&package).arg(dir).try_run()?;
    for (script, expected) in [
        ("man -M usr/share/man ld.sinter", "--sinter-stats"),
        ("man -M usr/share/man sinter-link", "--only-needed"),
        (
            "bash -c '. usr/share/bash-completion/completions/sinter
             COMP_WORDS=(sinter link --only) COMP_CWORD=2; _sinter sinter --only link
             echo $COMPREPLY'",
            "--only-needed",
        ),
    ] {
        let printed = tools::shell(dir, script)?.env("LC_ALL", "C").try_run()?;
        ensure!(printed.contains(expected), "`{script}` printed:\n{printed}");
    }
    Ok(())
}

fn try_out(prefix: &Path, dir: &Path) -> Result<()> {
    let folders = [prefix.join("bin"), tools::llvm_dir()?, "/usr/bin".into()];
    let path = env::join_paths(folders)?;
    demo::build_example(dir, &path)?;
    let mut steps = vec![
        "sinter-slurm --version >&2; sinter link *.o -o all.bc; \
        clang++ -flto -fuse-ld=sinter all.bc -o merged; ./merged",
    ];
    steps.extend(cfg!(target_arch = "x86_64").then_some("sinter run all.bc"));
    for step in steps {
        demo::check_output(dir, &tools::shell(dir, step)?.env("PATH", &path).try_run()?)?;
    }
    Ok(())
}
