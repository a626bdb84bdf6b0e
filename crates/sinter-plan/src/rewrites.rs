//! Collects what workers will do to each function, and tells the later phases what that needs.

use crate::PlanOptions;
use crate::devirt::{Devirtualizer, Refusal};
use crate::facts::{Edge, Facts};
use crate::forecast::Forecast;
use crate::fuel::Fuel;
use crate::guided::{self, Evidence};
use crate::liveness::Liveness;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_job::rewrite::{Frame, Name, Summary};
use sinter_link::Id;

/// With fewer guesses than take this much code, a forecast is not worth its time.
const LEAST_GUESSED_BYTES: u64 = 2048;

/// The symbols that frames name are their own stand-ins.
#[derive(Debug, Default)]
pub struct Rewrites {
    pub frames: HashMap<Id, Frame<Id>>,
    /// Every call of these is inlined.
    pub dissolved: HashSet<Id>,
    /// Why each function that ran got its frame.
    pub accounts: HashMap<Id, guided::Account>,
    pub summary: Option<Summary>,
    pub guided: Option<guided::Stats>,
    /// What was inlined without a profile.
    pub forecast: Option<guided::Stats>,
    pub indirect_sites: usize,
    /// By function and site. In a frame with weights, the reason is [`Refusal::Profile`].
    pub refusals: HashMap<(Id, u32), Refusal>,
}

impl Rewrites {
    pub fn choose(
        analysis: &Analysis<'_>,
        stand_ins: &PerSymbol<Id>,
        evidence: Option<&Evidence<'_>>,
        options: &PlanOptions,
        fuel: &mut Fuel,
    ) -> Self {
        let mut rewrites = Self::default();
        if fuel.is_spent() {
            return rewrites;
        }
        let mut devirtualizer = Devirtualizer::new(analysis, stand_ins, options.devirt);
        let forecast = (devirtualizer.guessed_bytes() >= LEAST_GUESSED_BYTES)
            .then(|| Forecast::new(analysis, stand_ins, &devirtualizer));
        if let Some(forecast) = &forecast {
            devirtualizer.ration(forecast, guided::code_bytes(analysis));
        }
        let givens = (analysis, stand_ins, &devirtualizer);
        if let Some(evidence) = evidence {
            rewrites = guided::guide(givens, evidence, options.inlining, fuel);
        } else if let Some(forecast) = forecast.filter(|_| may_follow_guesses(analysis, options)) {
            let (imagined, budget) = (forecast.imagine(analysis), devirtualizer.guessed_bytes());
            rewrites = guided::follow_guesses(givens, &imagined.evidence(), budget, fuel);
        }
        rewrites.indirect_sites = devirtualizer.site_count();
        rewrites.refusals = devirtualizer.refusals();
        for &id in &analysis.liveness.symbols {
            if analysis.facts[id].calls_indirectly && !rewrites.dissolved.contains(&id) {
                rewrites.frames.entry(id).or_insert_with(|| Frame {
                    dispatches: devirtualizer.dispatches(id, None, fuel),
                    ..Frame::default()
                });
            }
        }
        rewrites.frames.retain(|_, frame| !frame.is_empty());
        rewrites
    }

    /// For LLVM's own pipeline, which inlines by the weights itself.
    pub fn weights_only(analysis: &Analysis<'_>, evidence: &Evidence<'_>) -> Self {
        Self {
            frames: guided::weigh(analysis, evidence),
            summary: Some(evidence.summary()),
            ..Self::default()
        }
    }

    fn never_ran(&self, function: Id) -> bool {
        let weights = self
            .frames
            .get(&function)
            .and_then(|frame| frame.weights.as_ref());
        weights.is_some_and(|weights| weights.entry == 0)
    }

    /// Gives each function edges to what its frame names.
    pub fn add_edges(&self, analysis: &mut Analysis<'_>) {
        if self.frames.is_empty() {
            return;
        }
        for (&id, frame) in &self.frames {
            add_edges(&mut analysis.facts[id], frame);
        }
        let grown = self.frames.iter().map(|(&id, frame)| {
            let inlined = frame.all_inlines().into_iter().map(|inline| inline.callee);
            let sizes = inlined.chain([id]).map(|part| analysis.facts[part].size);
            (id, sizes.fold(0, u32::saturating_add))
        });
        for (id, size) in grown.collect::<Vec<_>>() {
            analysis.facts[id].size = size;
        }
        for &id in self.frames.keys() {
            analysis.facts[id].never_ran = self.never_ran(id);
        }
        analysis.liveness = Liveness::find(analysis.program, &analysis.facts, &analysis.standings);
    }

    /// The frames of a Job, and the symbol of each name in them. A copy inlines nothing itself.
    pub fn slice(&self, own: &[Id], copies: &[Id]) -> (Vec<(Name, Frame<Name>)>, Vec<Id>) {
        let (mut symbols, mut names) = (Vec::new(), HashMap::new());
        let mut name = |id: Id| {
            *names.entry(id).or_insert_with(|| {
                symbols.push(id);
                Name(symbols.len() as u32 - 1)
            })
        };
        let with_frame = |&id: &Id| Some((id, self.frames.get(&id)?));
        let mut frames = Vec::new();
        for (id, frame) in own.iter().filter_map(with_frame) {
            frames.push((name(id), frame.map(&mut name)));
        }
        for (id, frame) in copies.iter().filter_map(with_frame) {
            frames.push((name(id), frame.map_shallow(&mut name)));
        }
        (frames, symbols)
    }
}

/// A training build counts the calls as they are, and LLVM inlines by the compiler's own profile.
fn may_follow_guesses(analysis: &Analysis<'_>, options: &PlanOptions) -> bool {
    options.opt_level >= 2
        && options.training.is_none()
        && analysis.program.flag(b"ProfileSummary").is_none()
}

fn add_edges(facts: &mut Facts, frame: &Frame<Id>) {
    let edges = &mut facts.edges;
    let mut positions: HashMap<Id, usize> =
        (edges.iter().map(|edge| edge.target)).zip(0..).collect();
    let mut change = |target: Id, change: fn(&mut Edge)| {
        let position = *positions.entry(target).or_insert_with(|| {
            edges.push(Edge {
                is_distant: true,
                ..Edge::new(target)
            });
            edges.len() - 1
        });
        change(&mut edges[position]);
    };
    let inlines = frame.all_inlines();
    let frames = std::iter::once(frame).chain(inlines.iter().map(|inline| &inline.frame));
    for dispatch in frames.flat_map(|frame| &frame.dispatches) {
        dispatch.map(&mut |id| change(id, |edge| edge.escapes = true));
        for target in dispatch.targets.iter().filter(|target| target.may_inline) {
            // No compiler has had the chance to inline this call.
            change(target.function, |edge| {
                edge.calls = edge.calls.saturating_add(1);
                (edge.was_visible, edge.is_distant) = (false, false);
            });
        }
    }
    for inline in inlines {
        change(inline.callee, |edge| edge.is_inlined = true);
    }
}
