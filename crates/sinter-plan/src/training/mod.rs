//! Plans a training build: which functions get probes, where those go, and the map of them.

mod estimate;

pub use estimate::estimate;

use crate::code::Code;
use crate::matching::{self, Matched};
use crate::plan::Analysis;
use crate::rewrites::Rewrites;
use crate::table::PerSymbol;
use crate::{Error, Partition, Result};
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use sinter_bitcode::codes::attribute::{NAKED, NO_PROFILE, PRESPLIT_COROUTINE};
use sinter_bitcode::schema::global::{Kind, Linkage};
use sinter_job::rewrite::{self, Name, Setup};
use sinter_link::Id;
use sinter_profile::training::protocol::SLOT_LIMIT;
use sinter_profile::training::{Instrumented, Map, Placement};

#[derive(Debug, Clone)]
pub struct TrainingOptions {
    /// Where runs are written.
    pub folder: Vec<u8>,
    pub is_library: bool,
}

#[derive(Debug)]
pub struct Training {
    pub stats: TrainingStats,
    is_library: bool,
    /// The numbers in the map of the functions and variables whose addresses a call may show.
    addressed: HashMap<Id, u32>,
    setup: Setup,
}

#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct TrainingStats {
    pub probed_functions: usize,
    pub probes: usize,
    pub edges: usize,
}

impl Training {
    /// Adds the probes to `rewrites`. An earlier profile helps to keep them out of hot code.
    pub fn plan(
        analysis: &Analysis<'_>,
        stand_ins: &PerSymbol<Id>,
        earlier: Option<&Matched>,
        options: &TrainingOptions,
        rewrites: &mut Rewrites,
    ) -> Result<Self> {
        let Analysis {
            program, liveness, ..
        } = analysis;
        let functions = choose_functions(analysis)?;
        let numbers: HashMap<Id, u32> = functions.iter().copied().zip(0..).collect();
        let instrument = |&id: &Id| {
            let code = Code::read(program, id).ok_or_else(|| {
                let name = program.symbol(id).name().escape_ascii();
                let module = program.module(program.symbol(id).origin.module);
                Error::in_file(module.name, format_args!("the body of {name} is invalid"))
            })?;
            let counts = earlier.and_then(|matched| matched.counts(id));
            let described = matching::describe(analysis, id, &code);
            let callee = |site| {
                let named = stand_ins[code.callee(program, code.site(site))?];
                let symbol = program.symbol(named);
                let target = symbol.operands[0].filter(|_| symbol.head.kind == Kind::Alias);
                numbers.get(&target.unwrap_or(named)).copied()
            };
            let instrumented = Instrumented {
                placement: Placement::default(),
                callees: (0..code.sites.len() as u32).map(callee).collect(),
                name: described.name,
                key: described.key,
                shape: described.shape,
                file: described.file,
            };
            Ok((instrumented, estimate(program, &code, counts)))
        };
        let instrumented: Vec<Result<_>> = functions.par_iter().map(instrument).collect();
        let (instrumented, estimates): (_, Vec<_>) =
            instrumented.into_iter().collect::<Result<_>>()?;
        let live = liveness.symbols.iter().copied();
        let vtables: Vec<Id> = live.filter(|&id| may_be_vtable(analysis, id)).collect();
        let mut map = Map {
            functions: instrumented,
            variables: (vtables.iter().map(|&id| matching::name(program, id))).collect(),
        };

        map.place(&estimates, &enclosed(analysis, &map, &numbers));

        let first_slots = map.first_slots().ok_or_else(|| {
            Error::new(format_args!(
                "a training build can have at most {SLOT_LIMIT} counters"
            ))
        })?;
        for ((&id, function), &first) in functions.iter().zip(&map.functions).zip(&first_slots) {
            rewrites.frames.entry(id).or_default().probes =
                function.placement.slots(first).collect();
        }
        let escaping = numbers.into_iter().filter(|&(id, _)| liveness.escapes[id]);
        let sum = |size: fn(&Instrumented) -> usize| map.functions.iter().map(size).sum();
        Ok(Self {
            stats: TrainingStats {
                probed_functions: functions.len(),
                probes: sum(|function| function.placement.probes.len()),
                edges: sum(|function| function.shape.edges().count()),
            },
            is_library: options.is_library,
            addressed: escaping.chain(vtables.into_iter().zip(0..)).collect(),
            setup: setup(&map, first_slots[functions.len()], options),
        })
    }

    /// A Job's part. It adds the symbols that it names to `named`.
    pub fn slice(
        &self,
        analysis: &Analysis<'_>,
        partition: &Partition,
        copies: &[Id],
        named: &mut Vec<Id>,
    ) -> rewrite::Training {
        let mut name = |id: Id| {
            named.push(id);
            Name(named.len() as u32 - 1)
        };
        let mut seen: HashSet<Id> = partition.own.iter().chain(copies).copied().collect();
        let users = partition.own.iter().chain(copies);
        let edges = users.flat_map(|&id| &analysis.facts[id].edges);
        let probed = edges.map(|edge| edge.target).filter(|&id| {
            let head = analysis.program.symbol(id).head;
            head.kind != Kind::Variable && head.provides_symbol() && seen.insert(id)
        });
        let numbered = |&id: &Id| Some((id, *self.addressed.get(&id)?));
        rewrite::Training {
            is_library: self.is_library,
            probed: probed.map(&mut name).collect(),
            addresses: (partition.own.iter().filter_map(numbered))
                .map(|(id, number)| (name(id), number))
                .collect(),
            setup: (partition.number == 0).then(|| self.setup.clone()),
        }
    }
}

/// Probes need thread-local storage, which the C library sets up only after resolvers have run.
fn choose_functions(analysis: &Analysis<'_>) -> Result<Vec<Id>> {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let live = || liveness.symbols.iter().copied();
    let is_ifunc = |&id: &Id| program.symbol(id).head.kind == Kind::IFunc;
    let resolvers = live().filter(is_ifunc).flat_map(|id| &facts[id].edges);
    let mut pending: Vec<Id> = resolvers.map(|edge| edge.target).collect();
    let mut run_early = HashSet::new();
    while let Some(id) = pending.pop() {
        let is_alias = program.symbol(id).head.kind == Kind::Alias;
        let calls = facts[id]
            .edges
            .iter()
            .filter(|edge| edge.calls > 0 || is_alias);
        if run_early.insert(id) {
            pending.extend(calls.map(|edge| edge.target));
        }
    }
    let is_function = |&id: &Id| {
        let head = program.symbol(id).head;
        head.kind == Kind::Function && head.provides_symbol()
    };
    if (live().filter(is_function)).any(|id| program.symbol(id).name() == b"__libc_start_main") {
        return Err(Error::new(
            "a training build can't have the C library as bitcode",
        ));
    }
    let takes_probes = |&id: &Id| {
        !facts[id]
            .traits
            .has_any(&[NAKED, NO_PROFILE, PRESPLIT_COROUTINE])
            && !run_early.contains(&id)
    };
    Ok(live().filter(is_function).filter(takes_probes).collect())
}

/// Whether each function of the map is only ever called from the sites that the map lists for it.
fn enclosed(analysis: &Analysis<'_>, map: &Map, numbers: &HashMap<Id, u32>) -> Vec<bool> {
    let mut unlisted = vec![0i64; map.functions.len()];
    for edge in (analysis.liveness.symbols.iter()).flat_map(|&id| &analysis.facts[id].edges) {
        (numbers.get(&edge.target).iter())
            .for_each(|&&it| unlisted[it as usize] += i64::from(edge.calls));
    }
    let callees = map
        .functions
        .iter()
        .flat_map(|it| it.callees.iter().flatten());
    callees.for_each(|&number| unlisted[number as usize] -= 1);
    let mut is_enclosed = vec![false; map.functions.len()];
    for (&id, &number) in numbers {
        is_enclosed[number as usize] =
            !analysis.liveness.escapes[id] && unlisted[number as usize] == 0;
    }
    is_enclosed
}

fn may_be_vtable(analysis: &Analysis<'_>, id: Id) -> bool {
    let head = analysis.program.symbol(id).head;
    let mut members = analysis.facts[id].edges.iter();
    head.kind == Kind::Variable
        && head.constant
        && head.provides_symbol()
        && head.thread_local == 0
        && head.linkage != Linkage::Appending
        && members.any(|edge| analysis.program.symbol(edge.target).head.kind != Kind::Variable)
}

/// See [`sinter_profile::training::protocol::Training`].
fn setup(map: &Map, slots: u32, options: &TrainingOptions) -> Setup {
    let map = map.to_bytes();
    let parts: [&[u8]; 7] = [
        &Map::id(&map).to_le_bytes(),
        &(map.len() as u64).to_le_bytes(),
        &slots.to_le_bytes(),
        &u32::from(options.is_library).to_le_bytes(),
        &options.folder,
        &[0],
        &map,
    ];
    Setup {
        slots,
        bytes: parts.concat(),
    }
}
