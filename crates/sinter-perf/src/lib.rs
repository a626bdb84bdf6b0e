//! Turns what `perf record` wrote into the call stacks of a profile. It reads no bitcode.
//!
//! The recording is replayed once, which gives stacks of addresses in files. Each distinct address
//! is then looked up in its file's symbols and debug info.

mod binary;
mod files;
mod layout;
mod mappings;
mod replay;
mod source;
mod unwind;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use sinter_profile::{Samples, SamplesBuilder};

use files::Files;
use mappings::Address;
use replay::Replay;

#[derive(Debug)]
pub struct Import {
    pub samples: Samples,
    /// How many samples the recording has.
    pub recorded: u64,
    /// The files whose code the stacks name, with the samples that were taken in each.
    pub files: Vec<(PathBuf, u64)>,
    /// What is missing, and how to get it.
    pub warnings: Vec<String>,
}

/// Imports the samples of the `chosen` executables and libraries, which are recognized by their
/// build IDs. If there are none, it takes all that Sinter linked, from where they were recorded.
pub fn import(recording: &[u8], chosen: &[PathBuf]) -> Result<Import> {
    layout::check(recording)?;
    let mut files = Files::new(chosen)?;
    let replay = replay::replay(recording, &mut files)?;
    files.ensure_chosen_ran()?;

    let mut builder = SamplesBuilder::default();
    let mut warnings = files.warnings();
    let frames = describe(&replay, &files, &mut builder, &mut warnings)?;
    for (stack, &ticks) in &replay.stacks {
        let outside = stack.starts_outside.then(|| builder.frame(Vec::new()));
        let inside = stack.addresses.iter().map(|address| frames[address]);
        builder.stack(outside.into_iter().chain(inside).collect(), ticks);
    }
    let samples = builder.finish();
    if samples.names.is_empty() {
        let mut message = format!(
            "no sample is in known code that Sinter linked{}",
            files.busiest()
        );
        message.extend(warnings.iter().map(|warning| format!("\n{warning}")));
        bail!(message);
    }
    warnings.extend(replay.warnings());
    let imported = files
        .all()
        .filter_map(|file| Some((file.imported()?.path.clone(), file.ticks)));
    Ok(Import {
        samples,
        recorded: replay.samples,
        files: imported.collect(),
        warnings,
    })
}

/// The frame of each address that is on a stack.
fn describe(
    replay: &Replay,
    files: &Files,
    builder: &mut SamplesBuilder,
    warnings: &mut Vec<String>,
) -> Result<HashMap<Address, u32>> {
    // For each address, the samples that were taken at it.
    let mut ticks = BTreeMap::<Address, u64>::new();
    for (stack, &count) in &replay.stacks {
        for (depth, &address) in stack.addresses.iter().enumerate() {
            let is_leaf = depth == 0 && !stack.starts_outside;
            *ticks.entry(address).or_default() += if is_leaf { count } else { 0 };
        }
    }
    let ticks = Vec::from_iter(ticks);
    let mut frames = HashMap::new();
    for own in ticks.chunk_by(|left, right| left.0.file == right.0.file) {
        let binary = files
            .get(own[0].0.file)
            .imported()
            .expect("stacks hold only imported files");
        let name = binary.path.display();
        let offsets = own.iter().map(|(address, _)| address.offset);
        let found = source::look_up(binary, offsets, builder);
        let found =
            found.with_context(|| format!("cannot read the symbols and debug info of {name}"))?;
        let (mut all, mut named, mut located) = (0, 0, 0);
        for (&(address, ticks), places) in own.iter().zip(found) {
            all += ticks;
            named += if places.is_empty() { 0 } else { ticks };
            located += if places.iter().any(|place| place.line != 0) {
                ticks
            } else {
                0
            };
            frames.insert(address, builder.frame(places));
        }
        if named * 2 < all {
            warnings.push(format!(
                "{name}: most samples have no symbol; name the file as it was before it was stripped"
            ));
        } else if located * 2 < all {
            warnings.push(format!(
                "{name}: most samples have no source line, so only calls are learned, and not \
                 branches; compile with -g, and without -gsplit-dwarf"
            ));
        }
    }
    Ok(frames)
}
