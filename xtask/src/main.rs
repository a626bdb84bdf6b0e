//! `cargo xtask`: sets up, demonstrates, tests and measures Sinter. It builds without LLVM.

mod bench;
mod checks;
mod demo;
mod files;
mod inputs;
mod package;
mod setup;
mod sinter;
mod slurm;
mod tools;

use anyhow::Result;
use clap::Parser;
use sinter_testkit::path_with;
use std::ffi::OsString;
use std::process::ExitCode;

/// Sets up, demonstrates, tests and measures Sinter.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Builds a small C++ program with Sinter and runs it.
    Demo,
    /// Installs what the tests need, without running them.
    Setup,
    /// Installs what the tests need, and runs them.
    Test {
        /// Passed on to `cargo test`.
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Measures Sinter against llvm-link and lld.
    Bench(bench::Options),
    /// Builds real projects with Sinter and runs their own test suites.
    Projects(checks::projects::Options),
    /// Compares random multi-file programs, linked by Sinter, with their -O0 builds.
    Csmith(checks::csmith::Options),
    /// Starts a private Slurm cluster, checks links on it, and stops it.
    Slurm(slurm::Options),
    /// Builds the Debian package.
    Deb(sinter::Choice),
    /// Writes manual pages and shell completions.
    Manuals(package::manuals::Options),
    /// Installs Sinter in each way, in a temporary folder, and links with it.
    Packages(package::check::Options),
    /// Runs `demo` and `test` in a fresh Debian 12 that holds only Rust.
    CleanRoot(checks::clean_root::Options),
    /// The distributor of `bench remote`.
    #[command(hide = true)]
    Distribute { list: std::path::PathBuf },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Setup => setup::for_tests().map(drop),
        Task::Test { arguments } => {
            let path = path_with([setup::for_tests()?]);
            let mut cargo = tools::cargo_with_llvm()?;
            cargo.args(["test", "--workspace", "--no-fail-fast"]);
            tools::show(cargo.args(arguments).env("PATH", path))
        }
        Task::Bench(options) => bench::run(&options),
        Task::Projects(options) => checks::projects::run(&options),
        Task::Csmith(options) => checks::csmith::run(&options),
        Task::Slurm(options) => slurm::run(&options),
        Task::Deb(choice) => package::deb::run(&choice),
        Task::Manuals(options) => package::manuals::run(&options),
        Task::Packages(options) => package::check::run(&options),
        Task::CleanRoot(options) => checks::clean_root::run(&options),
        Task::Distribute { list } => bench::distribute(&list),
    }
}
