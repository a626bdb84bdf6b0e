//! Moves the globals that Jobs have tied into pages. See [`sinter_job::pages`].
//!
//! The pages of each area are one section of one more object, so no option of the linker can part
//! them. In the Jobs' objects, the moved sections are excluded and the references redirected.

mod elf;
mod pack;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result};
use rayon::prelude::*;
use sinter_job::pages::{Area, SHARED};
use sinter_job::{Emit, Output};
use sinter_plan::MergeOptions;

use super::inputs::Inputs;
use super::options::Options;
use super::scratch::Scratch;
use super::stubs;
use elf::Piece;
use pack::{Block, Packer};

pub struct Stats {
    pub merged_globals: usize,
    pub tied_sets: usize,
    pub bytes: u64,
    pub padding_bytes: u64,
}

/// What the planner needs to know, unless this link merges no globals.
pub fn wanted(
    options: &Options,
    inputs: &Inputs,
    script_places_sections: bool,
) -> Option<MergeOptions> {
    let is_aarch64 = |triple: &[u8]| triple.starts_with(b"aarch64-") && !triple.ends_with(b"ilp32");
    // Compact relocations can't be changed in place.
    let has_crel =
        (options.job.llvm_args.iter()).any(|arg| arg.as_encoded_bytes().ends_with(b"-crel"));
    let is_possible = inputs
        .bitcode
        .iter()
        .any(|input| is_aarch64(input.table.triple))
        && options.job.opt_level > 0
        && options.job.emit == Emit::Object
        && !(options.has("relocatable") || script_places_sections || has_crel);
    let exports_all = options.has("shared") || options.is_on("export-dynamic");
    let gc_roots = options.is_on("gc-sections").then(|| {
        let named = options
            .args
            .iter()
            .filter(|arg| matches!(&*arg.name, "entry" | "undefined"));
        let named = named.map(|arg| arg.value.as_encoded_bytes());
        named
            .chain([&b"main"[..], b"_start"])
            .map(<[u8]>::to_vec)
            .collect()
    });
    (is_possible && !options.keeps_globals_apart).then_some(MergeOptions {
        gc_roots,
        exports_all,
    })
}

/// Has lld put the pages first in their sections, where aligning them takes no padding. That is not
/// done in `.data`, which garbage collectors take to start at the C library's `__data_start`.
pub fn lld_words(options: &Options, scratch: &Scratch) -> Result<Vec<OsString>> {
    if options.has("symbol-ordering-file") || options.has("call-graph-ordering-file") {
        return Ok(Vec::new());
    }
    let path = scratch.stub_path(stubs::UNLISTED);
    let names = [Area::ReadOnly, Area::Zeroed].map(elf::base_symbol);
    scratch.write(&path, names.join("\n").as_bytes())?;
    Ok(vec![
        "--no-warn-symbol-ordering".into(),
        "--symbol-ordering-file".into(),
        path.into(),
    ])
}

/// Rewrites the Jobs' objects in the scratch folder. `save` gets each object that changes, and
/// the new one, whose number follows the Jobs'. `None` if nothing was tied.
pub fn gather(
    jobs: &[Output],
    scratch: &Scratch,
    save: impl Fn(usize, &[u8]) -> Result<()> + Sync,
) -> Result<Option<Stats>> {
    let Some(first) = jobs.iter().position(|job| !job.ties.is_empty()) else {
        return Ok(None);
    };
    let read = |job: usize| {
        let path = scratch.object_path(job);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let pieces = (0..jobs.len())
        .into_par_iter()
        .map(|job| elf::pieces(&read(job)?, job));
    let pieces: Vec<Piece> = pieces
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect();
    let (blocks, tied_sets) = lay_out(jobs, &pieces)?;

    let mut moves = vec![Vec::new(); jobs.len()];
    for block in &blocks {
        for &(piece, offset) in &block.offsets {
            moves[pieces[piece].job].push((&pieces[piece], offset));
        }
    }
    let changed = moves
        .par_iter()
        .enumerate()
        .filter(|(_, moves)| !moves.is_empty());
    changed.try_for_each(|(job, moves)| save(job, &elf::redirect(read(job)?, moves)?))?;
    save(
        jobs.len(),
        &elf::write_pages(&blocks, &pieces, &read(first)?)?,
    )?;
    Ok(Some(Stats {
        merged_globals: moves.iter().map(Vec::len).sum(),
        tied_sets,
        bytes: blocks.iter().map(|block| block.size).sum(),
        padding_bytes: blocks.iter().map(|block| block.padding).sum(),
    }))
}

/// Returns also the number of sets.
fn lay_out(jobs: &[Output], pieces: &[Piece]) -> Result<(Vec<Block>, usize)> {
    let owner = |job: usize, section: &[u8]| {
        let is_shared = |area: &Area| {
            section
                .strip_prefix(area.prefix().as_bytes())
                .is_some_and(|rest| rest.starts_with(SHARED.as_bytes()))
        };
        (!Area::ALL.iter().any(is_shared)).then_some(job)
    };
    let key = |(number, piece): (usize, &Piece)| {
        ((owner(piece.job, &piece.name), piece.name.clone()), number)
    };
    let numbers: HashMap<_, usize> = pieces.iter().enumerate().map(key).collect();
    let mut packer = Packer::new(&Vec::from_iter(pieces.iter().map(Piece::shape)));
    for (job, output) in jobs.iter().enumerate() {
        for set in &output.ties {
            let tied = set.iter().map(|tie| {
                let number = numbers.get(&(owner(job, &tie.section), tie.section.clone()));
                let missing = || format!("no Job made the section {}", tie.section.escape_ascii());
                Ok((*number.with_context(missing)?, tie.reach))
            });
            packer.tie(&tied.collect::<Result<Vec<_>>>()?);
        }
    }
    packer
        .pack()
        .context("cannot merge globals; --sinter-global-merge=off avoids this")
}
