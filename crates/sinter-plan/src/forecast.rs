//! Guesses how often each part of the program runs, where there is no profile.
//!
//! Each body says how often its calls run for one call of it. Those numbers are multiplied along
//! the call graph, in which an indirect call is shared among its likely targets. Recursion would
//! grow without end, so counts level off at a ceiling. They are good for nothing but ranking.

use crate::code::{Code, Graph, Runs, TURNS};
use crate::devirt::{Devirtualizer, is_vtable};
use crate::guided::Evidence;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::HashMap;
use sinter_link::Id;
use sinter_profile::{Callee, Counts, Function, Profile};

/// How many levels of calls are followed.
const ROUNDS: u32 = 30;
const CEILING: f64 = 1e9;
/// The calls that any function is taken to get, so that chains longer than `ROUNDS` rank too.
const FLOOR: f64 = 1.0 / 64.0;
/// Counts are whole numbers in a profile.
const SCALE: f64 = 1024.0;
/// A function with a smaller share of all blocks is left out of the profile.
const LEAST_SHARE: f64 = 3e-5;

#[derive(Debug)]
pub struct Forecast {
    entries: PerSymbol<f64>,
    outlines: PerSymbol<Outline>,
}

/// What one call of a function does.
#[derive(Debug, Default)]
struct Outline {
    edges: Vec<f32>,
    sites: Vec<f32>,
    calls: Vec<Call>,
}

#[derive(Debug)]
struct Call {
    /// The site, if it is indirect.
    site: Option<u32>,
    /// A function, or for a call through a pointer of which nothing is known, its type.
    target: Result<Id, Id>,
    runs: f32,
}

/// A forecast in the form that inlining reads.
pub struct Imagined {
    profile: Profile,
    functions: Vec<Id>,
    total: f64,
}

impl Outline {
    fn read(
        analysis: &Analysis<'_>,
        stand_ins: &PerSymbol<Id>,
        devirtualizer: &Devirtualizer<'_>,
        function: Id,
    ) -> Option<Self> {
        let program = analysis.program;
        let code = Code::read(program, function)?;
        let graph = Graph::new(&code);
        let Runs {
            mut blocks,
            mut edges,
        } = Runs::guess(program, &code, &graph);
        // Nested loops seldom all turn often. And each exit of a loop was taken to be its only one.
        for (block, runs) in (0..).zip(&mut blocks) {
            let most = if graph.loop_depth(block) > 0 {
                TURNS
            } else {
                1.0
            };
            if *runs > most {
                let own = code.blocks[block as usize].edges.clone();
                own.for_each(|edge| edges[edge as usize] *= most / *runs);
                *runs = most;
            }
        }
        let mut outline = Self {
            edges: edges.into_iter().map(|runs| runs as f32).collect(),
            ..Self::default()
        };
        for site in 0..code.sites.len() as u32 {
            let call = code.site(site);
            let runs = blocks[call.block as usize] as f32;
            let mut add = |site, target, runs| outline.calls.push(Call { site, target, runs });
            match code.callee(program, call) {
                Some(callee) => add(None, Ok(stand_ins[callee]), runs),
                None => match devirtualizer.likely_targets(function, site) {
                    Some(targets) => {
                        targets.for_each(|(id, share)| add(Some(site), Ok(id), runs * share));
                    }
                    None => call.ty.into_iter().for_each(|ty| add(None, Err(ty), runs)),
                },
            }
            outline.sites.push(runs);
        }
        Some(outline)
    }

    fn blocks(&self) -> f64 {
        1.0 + self.edges.iter().copied().map(f64::from).sum::<f64>()
    }
}

impl Forecast {
    pub fn new(
        analysis: &Analysis<'_>,
        stand_ins: &PerSymbol<Id>,
        devirtualizer: &Devirtualizer<'_>,
    ) -> Self {
        let (program, live) = (analysis.program, &analysis.liveness.symbols);
        let outlines = PerSymbol::compute(program, |id| {
            let is_live = live.binary_search_by_key(&id.index(), |it| it.index());
            (is_live.ok())
                .and_then(|_| Outline::read(analysis, stand_ins, devirtualizer, id))
                .unwrap_or_default()
        });
        let entries = propagate(analysis, &outlines);
        Self { entries, outlines }
    }

    pub fn site_runs(&self, function: Id, site: u32) -> f64 {
        self.entries[function] * f64::from(self.outlines[function].sites[site as usize])
    }

    pub fn imagine(&self, analysis: &Analysis<'_>) -> Imagined {
        let blocks = |id: Id| self.entries[id] * self.outlines[id].blocks();
        let has_body = |&id: &Id| analysis.program.body(id).is_some();
        let mut functions = analysis.liveness.symbols.clone();
        functions.retain(has_body);
        // Shares are of a round total, which few edits change.
        let total: f64 = functions.iter().map(|&id| blocks(id)).sum();
        let total = (total as u64).next_power_of_two() as f64;
        functions.retain(|&id| blocks(id) >= total * LEAST_SHARE);

        let records: HashMap<Id, u32> = functions.iter().copied().zip(0..).collect();
        let describe = |&id: &Id| {
            let count = |runs: f32| (self.entries[id] * f64::from(runs) * SCALE) as u64;
            let outline = &self.outlines[id];
            let mut counts = Counts {
                entries: count(1.0),
                edges: (0..)
                    .zip(outline.edges.iter().copied().map(count))
                    .collect(),
                ..Counts::default()
            };
            for call in &outline.calls {
                if let (Some(site), Ok(target)) = (call.site, call.target) {
                    let callee = Callee {
                        function: records.get(&target).copied(),
                        vtable: None,
                    };
                    let callees = counts.calls.entry(site).or_default();
                    *callees.entry(callee).or_default() += count(call.runs);
                }
            }
            Function {
                counts: Some(counts),
                ..Function::default()
            }
        };
        Imagined {
            profile: Profile {
                functions: functions.iter().map(describe).collect(),
                ..Profile::default()
            },
            functions,
            total: total * SCALE,
        }
    }
}

impl Imagined {
    pub fn evidence(&self) -> Evidence<'_> {
        Evidence::imagined(&self.profile, &self.functions, self.total)
    }
}

/// How often each function is called. Sums are taken in input order, so they are always the same.
fn propagate(analysis: &Analysis<'_>, outlines: &PerSymbol<Outline>) -> PerSymbol<f64> {
    let (program, live) = (analysis.program, &analysis.liveness.symbols);
    let mut is_called = PerSymbol::filled(program, false);
    let mut is_pointed_to = PerSymbol::filled(program, false);
    for &id in live {
        (outlines[id].calls.iter().flat_map(|call| call.target))
            .for_each(|target| is_called[target] = true);
        if !is_vtable(program, id) {
            (analysis.facts[id].edges.iter()).for_each(|it| is_pointed_to[it.target] |= it.escapes);
        }
    }
    let mut by_type: HashMap<Id, Vec<Id>> = HashMap::new();
    for &id in live.iter().filter(|&&id| is_pointed_to[id]) {
        by_type.entry(program.symbol(id).ty).or_default().push(id);
    }
    let from_outside = PerSymbol::compute(program, |id| match analysis.liveness.escapes[id] {
        _ if analysis.standings[id].is_root => 1.0,
        // A library calls it back, perhaps in a loop.
        true if !is_called[id] => TURNS,
        _ => FLOOR,
    });

    let mut entries = from_outside.clone();
    for _ in 0..ROUNDS {
        let mut next = from_outside.clone();
        let mut blind: HashMap<Id, f64> = HashMap::new();
        for &id in live {
            for call in outlines[id].calls.iter().filter(|it| it.target != Ok(id)) {
                *match call.target {
                    Ok(callee) => &mut next[callee],
                    Err(ty) => blind.entry(ty).or_default(),
                } += entries[id] * f64::from(call.runs);
            }
        }
        // A function has one type, so the order of the types doesn't matter.
        for (ty, runs) in blind {
            let callees = by_type.get(&ty).map_or(&[][..], Vec::as_slice);
            (callees.iter()).for_each(|&id| next[id] += runs / callees.len() as f64);
        }
        (next.values_mut().iter_mut()).for_each(|calls| *calls /= 1.0 + *calls / CEILING);
        entries = next;
    }
    entries
}
