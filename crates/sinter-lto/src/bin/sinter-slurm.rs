//! A distributor for LLVM's DTLTO protocol that runs jobs on a Slurm cluster.

use std::process::ExitCode;

use sinter_lto::{cli, slurm};

fn main() -> ExitCode {
    let arguments = std::env::args_os().skip(1).collect();
    cli::finish("sinter-slurm", slurm::run(arguments))
}
