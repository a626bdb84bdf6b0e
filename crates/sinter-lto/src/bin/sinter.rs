//! The `sinter` executable, which is `sinter link` when its name is llvm-link's.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use sinter_lto::cli::{self, print};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HELP: &str = "\
A linker and link-time optimizer for LLVM bitcode.

Usage: sinter COMMAND [ARGUMENTS]

To link a program, run sinter install-links once, and then clang -flto -fuse-ld=sinter.
Each command has its own --help, and sinter-ld --sinter-help lists the linker's options.

Commands:
  link           Merge bitcode into one module, as llvm-link does
  run            Run bitcode, compiling it as it goes
  profile        Show or merge profiles, or import what perf recorded
  install-links  Make the link ld.sinter, which clang's -fuse-ld=sinter looks for

Options:
  -h, --help     Print this help
  -V, --version  Print the version
";

const INSTALL_HELP: &str = "\
Makes the link ld.sinter, which clang's -fuse-ld=sinter looks for on PATH.

Usage: sinter install-links [DIR]

The link goes into DIR, or else beside this program.

Options:
  -h, --help  Print this help
";

fn main() -> ExitCode {
    cli::finish("sinter", run(env::args_os()))
}

fn run(arguments: env::ArgsOs) -> Result<()> {
    let mut arguments = arguments.peekable();
    if arguments.next().is_some_and(is_llvm_link) {
        return sinter_lto::link::run(arguments);
    }
    let Some(command) = arguments.next() else {
        bail!("no command given\n\n{}", HELP.trim_end());
    };
    match arguments.next_if(|_| command == "help") {
        Some(topic) => dispatch(topic, vec!["--help".into()].into_iter()),
        None => dispatch(command, arguments),
    }
}

fn dispatch(command: OsString, arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let mut arguments = arguments.peekable();
    let wants_version = arguments.peek().is_some_and(|word| word == "--version");
    match command.to_str() {
        Some("profile" | "run") if wants_version => cli::print_version("sinter"),
        Some("ld") => bail!("the linker is sinter-ld, which clang -flto -fuse-ld=sinter runs"),
        Some("profile") => sinter_lto::profile::run(arguments),
        Some("link") => sinter_lto::link::run(arguments),
        #[cfg(feature = "llvm")]
        Some("run") => sinter_lto::run::launch(arguments.collect()),
        #[cfg(not(feature = "llvm"))]
        Some("run") => bail!(
            "this build has no LLVM to run code with: install sinter-lto with its default features"
        ),
        Some("install-links") => match &arguments.collect::<Vec<_>>()[..] {
            [] => install_links(None),
            [flag] if flag == "-h" || flag == "--help" => print(INSTALL_HELP),
            [dir] if !dir.as_encoded_bytes().starts_with(b"-") => install_links(Some(dir.as_ref())),
            _ => bail!("usage: sinter install-links [DIR]"),
        },
        Some("-h" | "--help" | "help") => print(HELP),
        Some("-V" | "--version") => cli::print_version("sinter"),
        _ if Path::new(&command).is_file() => {
            bail!(
                "expected a command before {}\n\n{}",
                command.display(),
                HELP.trim_end()
            )
        }
        _ => {
            let command = command.to_string_lossy();
            let advice = cli::advice(&command, HELP, "sinter --help");
            bail!("unknown command {command}; {advice}")
        }
    }
}

/// Accepts a version after the name and a target before it, as in `wasm32-llvm-link-19`.
fn is_llvm_link(program: OsString) -> bool {
    let name = Path::new(&program).file_name().unwrap_or_default();
    name.to_string_lossy().contains("llvm-link")
}

#[cfg(feature = "llvm")]
fn install_links(dir: Option<&Path>) -> Result<()> {
    let link = sinter_lto::ld::install_links(dir)?;
    print(&format!("made {}\n", link.display()))?;
    let folder = link.with_file_name(".").canonicalize()?;
    let is_it = |entry: std::path::PathBuf| entry.canonicalize().is_ok_and(|it| it == folder);
    if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(is_it) {
        print(&format!(
            "add {} to PATH, where clang looks for it\n",
            folder.display()
        ))?;
    }
    Ok(())
}

#[cfg(not(feature = "llvm"))]
fn install_links(_: Option<&Path>) -> Result<()> {
    bail!("this build has no sinter-ld to link to: install sinter-lto with its default features")
}
