//! Turns what the linked globals reach into one [`Store`], with each distinct thing stored once.
//!
//! Symbols, types and ODR debug types get their ids first, since cycles pass through them. Then
//! each module is walked on its own thread from what it contributes. A record is known by a
//! 128-bit digest of its contents and of its operands' digests, so the walk needs no shared state
//! until its end, when it looks its digests up in a batch and keeps only the records that are new.

mod casts;
mod map;
mod odr;
mod records;
mod table;
mod types;
mod walk;

pub use map::{LOCAL, ModuleMap};
pub use odr::OdrTypes;
pub use types::has_name;

use crate::error::in_order;
use crate::module::{Module, Origin};
use crate::names::Names;
use crate::resolve::Resolution;
use crate::store::{Chunk, Store};
use crate::{Error, Id, Result};
use rayon::prelude::*;
use std::sync::Mutex;

/// The id of the first symbol.
pub const FIRST_SYMBOL: usize = 2;

pub fn symbol_id(number: u32) -> Id {
    Id::at(FIRST_SYMBOL + number as usize)
}

pub fn too_large() -> Error {
    Error::new(format_args!(
        "the program has more than the limit of {} globals, constants and metadata nodes",
        Id::LIMIT / 2
    ))
}

/// How much of an input global the program uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wanted {
    Nothing,
    Declaration,
    Definition,
}

/// What is settled about one module before it is walked.
#[derive(Debug, Default)]
struct Seeds {
    wanted: Vec<Wanted>,
    types: Vec<u32>,
    globals: Vec<u32>,
    /// For each claim in the order of [`odr::blocks`], its type if it is merged.
    claims: Vec<Option<u32>>,
}

pub fn intern(
    modules: &mut [Module<'_>],
    names: &Names<'_>,
    resolution: &mut Resolution,
    merge_odr: bool,
) -> Result<(Store<'static>, Vec<ModuleMap>, OdrTypes)> {
    let loaded: Vec<bool> = resolution.bindings.iter().map(Option::is_some).collect();
    let classes = types::classify(modules, &loaded)?;
    casts::split_intrinsics(modules, names, &classes, resolution);
    let mut store = Store::new(FIRST_SYMBOL + resolution.symbols.len());
    let type_ids = classes.into_store(modules, &mut store);
    let mut seeds: Vec<Seeds> = type_ids
        .into_iter()
        .map(|types| Seeds {
            types,
            ..Seeds::default()
        })
        .collect();
    casts::bind_globals(modules, resolution, &mut seeds, &mut store);
    mark_wanted(modules, resolution, &mut seeds);
    let odr = OdrTypes::settle(modules, &loaded, &mut seeds, &mut store, merge_odr)?;

    let table = table::Table::new(store.end());
    let scratches: Vec<Mutex<walk::Scratch>> = (0..rayon::current_num_threads())
        .map(|_| Mutex::default())
        .collect();
    let walked = in_order(
        modules
            .par_iter_mut()
            .zip(seeds)
            .enumerate()
            .with_max_len(16)
            .map(|(number, (module, seeds))| {
                if !loaded[number] {
                    return Ok(Default::default());
                }
                let mut scratch = scratches[rayon::current_thread_index().unwrap_or(0)]
                    .lock()
                    .expect("no walk panics");
                let walked = walk::walk(module, number as u32, seeds, &odr, &table, &mut scratch);
                module.release_indexes();
                walked
            }),
    )?;
    let end = table.end();
    drop((table, scratches));
    store.reserve_until(end);
    let (maps, chunks): (Vec<ModuleMap>, Vec<Chunk>) = walked.into_iter().unzip();
    // Where several modules have a record for one id, the first is adopted last and prevails.
    chunks
        .into_iter()
        .rev()
        .for_each(|chunk| store.adopt(chunk));
    Ok((store, maps, odr))
}

fn mark_wanted(modules: &[Module<'_>], resolution: &Resolution, seeds: &mut [Seeds]) {
    for (seeds, module) in seeds.iter_mut().zip(modules) {
        seeds.wanted = vec![Wanted::Nothing; module.globals.len()];
    }
    let mut want = |origin: Origin, defined: bool| {
        let wanted = &mut seeds[origin.module as usize].wanted[origin.index as usize];
        *wanted = (*wanted).max(if defined {
            Wanted::Definition
        } else {
            Wanted::Declaration
        });
    };
    resolution
        .symbols
        .iter()
        .for_each(|symbol| want(symbol.origin, symbol.head.defined));
    resolution
        .parts
        .iter()
        .flat_map(|(_, parts)| parts)
        .for_each(|part| want(part.origin, true));
    resolution
        .must_match
        .iter()
        .flat_map(|&(first, second)| [first, second])
        .for_each(|origin| want(origin, true));
}
