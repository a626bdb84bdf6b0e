//! The comparison as a command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use lexopt::prelude::*;
use sinter_compare::{Options, Report, compare_files};

const USAGE: &str = "\
usage: sinter-compare [--llvm-dis PROGRAM] [--strict] EXPECTED ACTUAL

Compares two bitcode files, or their llvm-dis text if a name ends in .ll.
Exits with 0 if they are equal, 1 if they differ and 2 on an error.

  --llvm-dis PROGRAM  the disassembler [default: llvm-dis-22]
  --strict            also compare the names of struct types, and allow ACTUAL no
                      extra linkonce definitions or other declarations of members";

fn main() -> ExitCode {
    match run() {
        Ok(report) => {
            println!("{report}");
            ExitCode::from(u8::from(!report.is_equal()))
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<Report> {
    let mut llvm_dis = PathBuf::from("llvm-dis-22");
    let mut options = Options::default();
    let mut files = Vec::new();
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("llvm-dis") => llvm_dis = parser.value()?.into(),
            Long("strict") => options = Options::STRICT,
            Value(file) => files.push(PathBuf::from(file)),
            _ => bail!(USAGE),
        }
    }
    let [expected, actual] = &files[..] else {
        bail!(USAGE);
    };
    compare_files(&llvm_dis, expected, actual, options)
}
