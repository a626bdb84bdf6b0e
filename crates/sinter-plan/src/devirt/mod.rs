//! Chooses the direct calls that stand for indirect ones.
//!
//! Each call gets an outlook from the analyses, and `choose` turns that into tests.
//! Only a proof removes the indirect call. A guess, however it was made, stands behind a test that
//! makes it true.

mod anchor;
mod bodies;
mod choose;
mod flow;
mod guess;
mod hierarchy;
mod layout;
mod mangling;
mod outlook;
mod ration;
mod refusal;
mod site;
mod tags;
mod writes;

pub(crate) use hierarchy::is_vtable;
pub use refusal::Refusal;

use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::rewrites::Rewrites;
use crate::table::PerSymbol;
use anchor::Anchors;
use bodies::Bodies;
use flow::Flow;
use guess::{Fits, Guesser};
use hashbrown::HashMap;
use hierarchy::Hierarchy;
use outlook::{Certainty, Outlook};
use rayon::prelude::*;
use sinter_job::rewrite::{Dispatch, Technique};
use sinter_link::Id;
use site::Site;
use std::collections::BTreeMap;
use writes::Writers;

/// With these a program can bring in code that the link never saw.
const LOADERS: [&[u8]; 8] = [
    b"dlopen",
    b"dlmopen",
    b"mmap",
    b"mmap64",
    b"mprotect",
    b"pkey_mprotect",
    b"shmat",
    b"syscall",
];

/// The strongest technique that is allowed.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    #[default]
    Guarded,
    Patch,
}

/// What other code there can be, beside the bitcode.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum World {
    #[default]
    Open,
    /// The C and C++ libraries, and whatever is loaded later, of which the runtime hears first.
    Watched,
    /// The C and C++ libraries, in a static executable.
    Sealed,
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub mode: Mode,
    /// Use no other technique.
    pub only: Option<Technique>,
    pub world: World,
    /// The linker gives no two functions one address, if a Job asks it not to. Equal machine code
    /// can come from IR that assumes different things.
    pub functions_are_distinct: bool,
    pub tables_are_distinct: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            only: None,
            world: World::default(),
            functions_are_distinct: true,
            tables_are_distinct: true,
        }
    }
}

/// What a profile saw at an indirect site, in one context. The most frequent come first.
#[derive(Debug, Default, Clone)]
pub struct Seen {
    pub site: u32,
    /// All of them, to wherever they went.
    pub calls: u64,
    pub targets: Vec<(Id, u64)>,
    /// A variable, an offset into it, and a count.
    pub vtables: Vec<(Id, u64, u64)>,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct Stats {
    pub indirect_sites: usize,
    pub techniques: BTreeMap<Technique, usize>,
}

#[derive(Debug)]
pub(crate) struct Devirtualizer<'a> {
    options: Options,
    world: World,
    bodies: Bodies<'a>,
    hierarchy: Hierarchy<'a>,
    writers: Writers,
    flow: Flow,
    functions: HashMap<Id, Calls>,
}

/// The indirect calls of one function, and for each what is known without a profile.
#[derive(Debug)]
struct Calls {
    sites: Vec<Site>,
    outlooks: Vec<Option<Outlook>>,
    choices: Vec<Result<Dispatch<Id>, Refusal>>,
}

impl<'a> Devirtualizer<'a> {
    /// Examines every indirect call, in parallel.
    pub fn new(analysis: &'a Analysis<'a>, stand_ins: &'a PerSymbol<Id>, options: Options) -> Self {
        let bodies = Bodies::new(analysis, stand_ins);
        let mut this = Self {
            options,
            world: settle_world(analysis, options.world),
            hierarchy: Hierarchy::default(),
            writers: Writers::new(&bodies),
            flow: Flow::new(&bodies),
            bodies,
            functions: HashMap::new(),
        };
        // Pointers are taken to be eight bytes.
        let triple = analysis.program.triple();
        if options.mode == Mode::Off || triple.ends_with(b"32") {
            return this;
        }
        this.hierarchy = Hierarchy::new(&this.bodies);
        let fits = Fits::default();
        let functions: Vec<(Id, Calls)> = (analysis.liveness.symbols.par_iter())
            .filter(|&&id| {
                analysis.facts[id].calls_indirectly
                    && !analysis.facts[id].traits.forbids_optimization()
            })
            .filter_map(|&id| Some((id, this.examine(id, &fits)?)))
            .collect();
        this.functions.extend(functions);
        this
    }

    fn examine(&self, function: Id, fits: &Fits) -> Option<Calls> {
        let body = self.bodies.get(function)?;
        let sites = site::find(&self.bodies, body);
        let guesser = Guesser::new(&self.bodies, &self.hierarchy, fits, body, &sites);
        let outlooks: Vec<_> = sites
            .iter()
            .map(|site| self.outlook(body, site, &guesser))
            .collect();
        // Where the compiler had a profile, LLVM guards the calls itself.
        let is_profiled = self.bodies.program.flag(b"ProfileSummary").is_some();
        let anchors = self.anchors(body, &sites);
        let choose = |(site, outlook): (&Site, &Option<Outlook>)| {
            let objection = match site.is_cold {
                true => Some(Refusal::Cold),
                false => is_profiled.then_some(Refusal::CompilerProfile),
            };
            let outlook = outlook.as_ref().ok_or(Refusal::NoCandidate)?;
            self.choose(&anchors, site, outlook, objection)
        };
        let choices = sites.iter().zip(&outlooks).map(choose).collect();
        Some(Calls {
            sites,
            outlooks,
            choices,
        })
    }

    fn anchors<'s>(&'s self, body: &'s bodies::Body, sites: &'s [Site]) -> Anchors<'s> {
        Anchors {
            bodies: &self.bodies,
            writers: &self.writers,
            body,
            sites,
        }
    }

    /// `seen` is `None` if no profile tells of the function. Otherwise it lists, in order, the
    /// indirect sites that are hot in this copy of it, and the others are not worth any code.
    pub fn dispatches(
        &self,
        function: Id,
        seen: Option<&[Seen]>,
        fuel: &mut Fuel,
    ) -> Vec<Dispatch<Id>> {
        let (Some(calls), Some(body)) = (self.functions.get(&function), self.bodies.get(function))
        else {
            return Vec::new();
        };
        let anchors = self.anchors(body, &calls.sites);
        let guided = |seen: &[Seen], site: &Site, outlook: &Option<Outlook>| {
            let hot = seen.binary_search_by_key(&site.number, |it| it.site).ok();
            let is_settled =
                |it: &&Outlook| it.certainty != Certainty::Guess && it.targets.len() == 1;
            let settled = outlook.as_ref().filter(is_settled);
            let objection = hot.is_none().then_some(Refusal::Profile);
            (settled.and_then(|outlook| self.choose(&anchors, site, outlook, objection).ok()))
                .or_else(|| self.choose_seen(&anchors, site, &seen[hot?]))
        };
        let mut dispatches: Vec<Dispatch<Id>> = match seen {
            None => calls.choices.iter().flatten().cloned().collect(),
            Some(seen) => (calls.sites.iter().zip(&calls.outlooks))
                .filter_map(|(site, outlook)| guided(seen, site, outlook))
                .collect(),
        };
        dispatches.retain(|dispatch| {
            self.options
                .only
                .is_none_or(|only| dispatch.technique() == only)
                && fuel.allows(Decision::Devirtualize, function)
        });
        dispatches
    }

    /// By function and site, why each call that gets no dispatch without a profile gets none.
    pub fn refusals(&self) -> HashMap<(Id, u32), Refusal> {
        let all = self.functions.iter().flat_map(|(&function, calls)| {
            (calls.sites.iter().zip(&calls.choices)).filter_map(move |(site, choice)| {
                Some(((function, site.number), *choice.as_ref().err()?))
            })
        });
        all.collect()
    }

    pub fn site_count(&self) -> usize {
        self.functions.values().map(|calls| calls.sites.len()).sum()
    }
}

impl Stats {
    /// Counts each function's own body, and none of the copies that are inlined.
    pub(crate) fn new(rewrites: &Rewrites) -> Self {
        let mut techniques = BTreeMap::from(Technique::ALL.map(|technique| (technique, 0)));
        for dispatch in rewrites.frames.values().flat_map(|frame| &frame.dispatches) {
            *techniques.entry(dispatch.technique()).or_default() += 1;
        }
        Self {
            indirect_sites: rewrites.indirect_sites,
            techniques,
        }
    }
}

/// What the inputs show of the world, less what the bitcode itself puts in doubt.
fn settle_world(analysis: &Analysis<'_>, world: World) -> World {
    let mut names = analysis
        .liveness
        .symbols
        .iter()
        .map(|&id| analysis.program.symbol(id).name());
    match world {
        World::Sealed if names.any(|name| LOADERS.contains(&name)) => World::Open,
        // Changing the protection of code would switch off the checks of its branch targets.
        World::Watched if analysis.has_flag(b"branch-target-enforcement") => World::Open,
        other => other,
    }
}
