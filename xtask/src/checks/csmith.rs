//! Links many random programs with Sinter, and compares each with its `-O0` build.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use sinter_testkit::csmith::Case;
use std::ffi::OsString;

use crate::inputs::{Inputs, Location};
use crate::sinter::{Choice, Sinter};
use crate::{files, setup};

/// The options of `cargo xtask csmith`.
#[derive(clap::Args)]
pub struct Options {
    /// How many programs to check. Trivial ones, and those that don't end at -O0, are not counted
    #[arg(default_value_t = 1000)]
    count: usize,
    /// The seed to start from
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only generates and compiles the programs
    #[arg(long)]
    prepare: bool,
    #[command(flatten)]
    sinter: Choice,
    #[command(flatten)]
    location: Location,
    /// More arguments for clang's link
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// Checks the programs.
pub fn run(options: &Options) -> Result<()> {
    setup::for_csmith()?;
    let cases = prepare(options)?;
    if options.prepare {
        return Ok(());
    }
    let linker = Sinter::get(&options.sinter)?.ld();
    let failures = cases
        .par_iter()
        .filter_map(|case| case.check(&linker, &options.arguments).err())
        .inspect(|error| println!("{error:#}\n"))
        .count();
    let count = cases.len();
    println!(
        "{} of {count} programs print what their -O0 builds do",
        count - failures
    );
    ensure!(failures == 0, "{failures} of the programs failed");
    Ok(())
}

fn prepare(options: &Options) -> Result<Vec<Case>> {
    let folder = Inputs::open(&options.location)?.dir.join("csmith");
    let mut cases = Vec::new();
    let mut next = options.seed;
    while cases.len() < options.count {
        let seeds = next..next + (options.count - cases.len()) as u64;
        next = seeds.end;
        let batch = seeds.into_par_iter().map(|seed| {
            let dir = files::once(folder.join(seed.to_string()), |dir| {
                Case::generate(seed, dir)
            })?;
            Ok(Case::open(seed, &dir))
        });
        cases.extend(batch.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    }
    Ok(cases)
}
