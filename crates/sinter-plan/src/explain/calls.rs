//! What the Plan does with each call in a function, and why.

use super::{Explainer, Fate, Obstacle};
use crate::code::{Code, Value};
use crate::facts::Edge;
use crate::guided::{self, Account, Entry, Outcome};
use crate::inlining::{self, Travel};
use crate::{devirt, matching};
use hashbrown::HashMap;
use sinter_job::rewrite::{Evidence, Frame, Technique, Test};
use sinter_link::Id;

/// The targets of an indirect call follow it one level deeper, and so do the calls in a copy that
/// is inlined.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub depth: u8,
    /// In the file of the function whose body holds it, or zero.
    pub line: u32,
    /// The line and column that LLVM has for it, which may be in a function inlined earlier.
    pub place: (u32, u32),
    pub callee: Option<Id>,
    /// In this copy, if a profile tells.
    pub runs: Option<f64>,
    pub handling: Handling,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Handling {
    Devirtualized {
        technique: Technique,
        evidence: Evidence,
        has_fallback: bool,
    },
    /// There is no reason if the planner didn't look at it.
    Indirect(Option<devirt::Refusal>),
    Inlined {
        is_hot_part: bool,
        stays_apart: bool,
        bytes: u32,
        is_forecast: bool,
    },
    Left {
        /// `None` if no profile tells of the caller.
        refusal: Option<guided::Refusal>,
        /// LLVM must not inline it either.
        is_kept: bool,
        sight: Sight,
    },
}

/// Whether LLVM has the callee's body when it compiles the caller, or why not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sight {
    Visible,
    Outside,
    NeverCalled,
    Replaceable,
    /// The call names an alias, or gives the callee another type than its own.
    Disguised,
    Obstacle(Obstacle),
    /// The compiler had the body at this call.
    AlreadyRefused,
    CallerNeverRan,
    CallerUnoptimized,
    /// It is the target of a guard, and too large for that.
    Distant,
    /// It can't leave its Job, or is too many calls away.
    Stays,
}

struct Lister<'l> {
    explainer: &'l Explainer<'l>,
    root: Id,
    host: u32,
    account: Option<&'l Account>,
    calls: Vec<Call>,
}

/// One copy of a body.
struct Copy<'c> {
    function: Id,
    frame: Option<&'c Frame<Id>>,
    /// Its number in the account.
    node: u32,
    depth: u8,
}

impl Explainer<'_> {
    /// In the order of the function's input. One that isn't compiled has none.
    pub fn calls(&self, function: Id) -> Vec<Call> {
        let (Some(host), Fate::Compiled | Fate::Cloned) =
            (self.hosts[function], self.fate(function))
        else {
            return Vec::new();
        };
        let rewrites = &self.plan.improvements.rewrites;
        let mut lister = Lister {
            explainer: self,
            root: function,
            host,
            account: rewrites.accounts.get(&function),
            calls: Vec::new(),
        };
        lister.list(&Copy {
            function,
            frame: rewrites.frames.get(&function),
            node: 0,
            depth: 0,
        });
        lister.calls
    }
}

/// The blocks that can be reached without these edges.
fn copied_blocks(code: &Code, restarts: &[u32]) -> Vec<bool> {
    let (mut is_copied, mut pending) = (vec![false; code.blocks.len()], vec![0]);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut is_copied[block], true) {
            let edges = code.blocks[block].edges.clone();
            let kept = edges.filter(|edge| restarts.binary_search(edge).is_err());
            pending.extend(kept.map(|edge| code.edges[edge as usize] as usize));
        }
    }
    is_copied
}

impl Lister<'_> {
    fn list(&mut self, copy: &Copy<'_>) {
        let (plan, program) = (self.explainer.plan, self.explainer.program);
        let Some(code) = Code::read(program, copy.function) else {
            return;
        };
        let edges = plan.analysis.facts[copy.function].edges.iter();
        let edges: HashMap<Id, &Edge> = edges.map(|edge| (edge.target, edge)).collect();
        let dispatches = copy.frame.iter().flat_map(|frame| &frame.dispatches);
        let dispatches: HashMap<_, _> = dispatches.map(|it| (it.site, it)).collect();
        let weights = copy.frame.and_then(|frame| frame.weights.as_ref());
        let is_forecast = plan.improvements.rewrites.forecast.is_some();
        let is_counted =
            self.account.is_some() && !is_forecast || weights.is_some_and(|it| it.entry == 0);

        let is_copied = copied_blocks(&code, copy.frame.map_or(&[], |frame| &frame.restarts));

        for site in
            (0..code.sites.len() as u32).filter(|&it| is_copied[code.site(it).block as usize])
        {
            let instruction = code.site(site);
            let entries = self.account.map_or(&[][..], |it| it.at(copy.node, site));
            let call = |depth, callee, entry: Option<&Entry>, handling| Call {
                depth,
                line: matching::line(program, instruction).unwrap_or(0),
                place: (instruction.location).map_or((0, 0), |it| (it.line, it.column)),
                callee,
                runs: is_counted.then(|| entry.map_or(0.0, |entry| entry.runs)),
                handling,
            };
            let mut direct = Vec::new();
            if let Some(dispatch) = dispatches.get(&site) {
                let handling = Handling::Devirtualized {
                    technique: dispatch.technique(),
                    evidence: dispatch.evidence,
                    has_fallback: dispatch.targets.iter().all(|it| it.test != Test::Proved),
                };
                self.calls
                    .push(call(copy.depth, None, entries.first(), handling));
                direct.extend(
                    dispatch
                        .targets
                        .iter()
                        .map(|it| (copy.depth + 1, it.function)),
                );
            } else if let Value::Symbol(symbol) = code.values(instruction)[0] {
                direct.push((copy.depth, plan.improvements.stand_ins[symbol]));
            } else {
                let rewrites = &plan.improvements.rewrites;
                let refusal = match weights.is_some() && rewrites.indirect_sites > 0 {
                    true => Some(devirt::Refusal::Profile),
                    false => rewrites.refusals.get(&(copy.function, site)).copied(),
                };
                let handling = Handling::Indirect(refusal);
                self.calls
                    .push(call(copy.depth, None, entries.first(), handling));
            }

            for (depth, callee) in direct {
                let is_target = depth > copy.depth;
                let entry = entries
                    .iter()
                    .find(|it| !is_target || it.callee == Some(callee));
                let refusal = match entry.map(|entry| entry.outcome) {
                    Some(Outcome::Refused(refusal)) => refusal,
                    Some(Outcome::Inlined { node, bytes }) => {
                        let mut inlines = copy.frame.iter().flat_map(|frame| &frame.inlines);
                        let inline = (inlines.find(|it| (it.site, it.callee) == (site, callee)))
                            .expect("an account and its frame come from one tree");
                        let handling = Handling::Inlined {
                            is_hot_part: !inline.frame.restarts.is_empty(),
                            stays_apart: inline.stays_apart,
                            bytes,
                            is_forecast,
                        };
                        self.calls.push(call(depth, Some(callee), entry, handling));
                        self.list(&Copy {
                            function: callee,
                            frame: Some(&inline.frame),
                            node,
                            depth: depth + 1,
                        });
                        continue;
                    }
                    None => guided::Refusal::NeverRan,
                };
                let is_plain = is_target || code.callee(program, instruction).is_some();
                let kept = copy.frame.map_or(&[][..], |frame| &frame.kept_calls);
                let handling = Handling::Left {
                    refusal: is_counted.then_some(refusal),
                    is_kept: kept.binary_search(&site).is_ok(),
                    sight: self.sight(callee, is_plain, edges.get(&callee).copied()),
                };
                self.calls.push(call(depth, Some(callee), entry, handling));
            }
        }
    }

    fn sight(&self, callee: Id, is_plain: bool, edge: Option<&Edge>) -> Sight {
        let Explainer { plan, program, .. } = self.explainer;
        let (analysis, caller) = (&plan.analysis, &plan.analysis.facts[self.root]);
        let is_here = plan.layout.homes[callee] == Some(self.host)
            || plan.partitions()[self.host as usize]
                .copies
                .contains(&callee);
        let has_profile = program.flag(b"ProfileSummary").is_some();
        match self.explainer.fate(callee) {
            Fate::Outside => Sight::Outside,
            Fate::NeverCalled => Sight::NeverCalled,
            _ if analysis.standings[callee].is_replaceable => Sight::Replaceable,
            _ if !is_plain || program.body(callee).is_none() => Sight::Disguised,
            _ if caller.traits.forbids_optimization() => Sight::CallerUnoptimized,
            _ if is_here => Sight::Visible,
            _ if let Some(it) = inlining::obstacle(analysis, callee, has_profile) => {
                Sight::Obstacle(it)
            }
            _ if plan.improvements.travels[callee] == Travel::Never => Sight::Stays,
            _ if edge.is_none_or(|edge| edge.is_distant) => Sight::Distant,
            _ if caller.never_ran => Sight::CallerNeverRan,
            _ if edge.is_some_and(|edge| edge.was_visible) => Sight::AlreadyRefused,
            _ => Sight::Stays,
        }
    }
}
