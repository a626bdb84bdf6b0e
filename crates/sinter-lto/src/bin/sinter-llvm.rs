//! The helper executable, the only part of Sinter that loads LLVM.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

// It replaces `malloc` too, for LLVM's sake.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
Sinter starts this helper itself. To run the Job in a crash's reproducer:

    sinter-llvm replay FILE [OBJECT]";

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("sinter-llvm: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[OsString]) -> Result<()> {
    match arguments {
        [command] if command == "serve" => sinter_llvm::serve()?,
        [command, rest @ ..] if command == "run" => sinter_lto::run::serve(rest)?,
        [command] if command == "--help" => println!("{USAGE}"),
        [command] if command == "--version" => {
            println!("sinter-llvm {}", env!("CARGO_PKG_VERSION"))
        }
        [command, file, object @ ..] if command == "replay" && object.len() <= 1 => {
            let output = sinter_llvm::replay(Path::new(file))
                .with_context(|| format!("cannot replay {}", file.display()))?;
            if let [object] = object {
                std::fs::write(object, output.object)
                    .with_context(|| format!("cannot write {}", object.display()))?;
            }
        }
        _ => bail!("unknown command\n\n{USAGE}"),
    }
    Ok(())
}
