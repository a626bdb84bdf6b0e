//! The helper executable, the only part of Sinter that loads LLVM.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use sinter_job::{Helper, remote};
use sinter_lto::cli;

// It replaces `malloc` too, for LLVM's sake.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HELP: &str = "\
Runs LLVM for Sinter, which starts this helper itself.

Usage: sinter-llvm replay FILE [OBJECT]
       sinter-llvm compile BITCODE ORDER -o RESULT

Commands:
  replay      Run the Job in a crash's reproducer, in one process
  compile     Run a Job that a distributor brought to this machine

Options:
  -h, --help  Print this help
  --version   Print the version
";

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    cli::finish("sinter-llvm", run(&arguments))
}

fn run(arguments: &[OsString]) -> Result<()> {
    match arguments {
        [command] if command == "serve" => sinter_llvm::serve()?,
        [command, rest @ ..] if command == "run" => sinter_lto::run::serve(rest)?,
        [flag] if flag == "-h" || flag == "--help" => cli::print(HELP)?,
        [flag] if flag == "--version" => cli::print_version("sinter-llvm")?,
        [command, bitcode, order, flag, result] if command == "compile" && flag == "-o" => {
            let this = Helper::at(std::env::current_exe()?)?;
            remote::compile(&this, bitcode.as_ref(), order.as_ref(), result.as_ref())?;
        }
        [command, file, object @ ..] if command == "replay" && object.len() <= 1 => {
            let output = sinter_llvm::replay(Path::new(file))
                .with_context(|| format!("cannot replay {}", file.display()))?;
            if let [object] = object {
                std::fs::write(object, output.object)
                    .with_context(|| format!("cannot write {}", object.display()))?;
            }
        }
        _ => bail!("expected one of these commands\n\n{}", HELP.trim_end()),
    }
    Ok(())
}
