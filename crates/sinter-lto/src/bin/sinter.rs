//! The `sinter` executable, which is `sinter link` when its name is llvm-link's.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HELP: &str = "\
A linker and link-time optimizer for LLVM bitcode.

Usage: sinter COMMAND [ARGUMENTS]

  link FILE... -o OUTPUT  Merge bitcode into one module, as llvm-link does
  profile COMMAND         Show or merge profiles, or import what perf recorded
  run FILE... -- ARGS     Run bitcode, compiling it as it goes
  install-links [DIR]     Make the link ld.sinter, which clang's -fuse-ld=sinter looks for
                          [default: beside this program]

  -h, --help              Print this help; sinter link --help has more
  -V, --version           Print the version
";

fn main() -> ExitCode {
    match run(env::args_os()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // A reader that has seen enough, such as `head`, needs no message.
            let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
            if cause != Some(io::ErrorKind::BrokenPipe) {
                let _ = writeln!(io::stderr(), "sinter: error: {error:#}");
            }
            ExitCode::FAILURE
        }
    }
}

fn run(mut arguments: env::ArgsOs) -> Result<()> {
    if arguments.next().is_some_and(is_llvm_link) {
        return sinter_lto::link::run(arguments);
    }
    let Some(command) = arguments.next() else {
        bail!("no command given\n\n{}", HELP.trim_end());
    };
    match command.to_str() {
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
            [flag] if flag == "-h" || flag == "--help" => print(HELP),
            [dir] if !dir.as_encoded_bytes().starts_with(b"-") => install_links(Some(dir.as_ref())),
            _ => bail!("usage: sinter install-links [DIR]"),
        },
        Some("-h" | "--help" | "help") => print(HELP),
        Some("-V" | "--version") => print(concat!("sinter ", env!("CARGO_PKG_VERSION"), "\n")),
        _ => bail!("unknown command {}; see --help", command.display()),
    }
}

/// Accepts a version after the name and a target before it, as in `wasm32-llvm-link-19`.
fn is_llvm_link(program: OsString) -> bool {
    let name = Path::new(&program).file_name().unwrap_or_default();
    name.to_string_lossy().contains("llvm-link")
}

fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}

#[cfg(feature = "llvm")]
fn install_links(dir: Option<&Path>) -> Result<()> {
    let link = sinter_lto::ld::install_links(dir)?;
    print(&format!("made {}\n", link.display()))
}

#[cfg(not(feature = "llvm"))]
fn install_links(_: Option<&Path>) -> Result<()> {
    bail!("this build has no sinter-ld to link to: install sinter-lto with its default features")
}
