//! Turns a sampled stack into calls between the program's functions as the inputs have them.
//!
//! What the compiler inlined is part of the input's function. What the link inlined is a call in
//! the input, just as a real frame is. A stack may also lack functions: those that made a tail call
//! or had no frame yet, and without debug info all that were inlined. A short search finds them.

use super::body::{Body, SpotId, is_named};
use crate::names::file_name;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use sinter_bitcode::schema::global::Kind;
use sinter_link::Id;
use sinter_profile::{Name, Place, Samples};
use std::sync::Arc;

/// How many functions in a row a stack may lack, and in how many functions they are looked for.
const MOST_MISSING: usize = 3;
const MOST_SEARCHED: usize = 100;

/// An index into [`Locator::calls`].
pub type CallId = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub caller: Id,
    /// It was made at one of these.
    pub sites: Vec<u32>,
    /// `None` for code outside the bitcode.
    pub callee: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Point {
    pub function: Id,
    pub spot: Option<SpotId>,
    /// The sample has a source line, but the function has nothing there.
    pub is_astray: bool,
}

/// A stack in the program's terms.
#[derive(Default)]
pub struct Path {
    /// Where the sample was taken, if that is in the program.
    pub end: Option<Point>,
    /// From the outermost. `None` stands for a call that was not found.
    pub calls: Vec<Option<CallId>>,
}

pub struct Locator<'l> {
    analysis: &'l Analysis<'l>,
    stand_ins: &'l PerSymbol<Id>,
    samples: &'l Samples,
    /// By name of the samples, the functions that it may mean.
    meanings: Vec<Vec<Id>>,
    address_taken: HashSet<Id>,
    bodies: HashMap<Id, Option<Arc<Body>>>,
    pub calls: Vec<Call>,
    call_ids: HashMap<Call, CallId>,
    frames: HashMap<(u32, Id), Arc<Path>>,
    /// By function and indirect site, the targets that an earlier look at the stacks found.
    targets: HashMap<(Id, u32), Vec<Id>>,
    routes: HashMap<(Point, Option<Id>), Vec<Option<CallId>>>,
}

/// The function with a body that a call of `symbol` reaches.
pub fn definition(analysis: &Analysis<'_>, stand_ins: &PerSymbol<Id>, symbol: Id) -> Option<Id> {
    let program = analysis.program;
    let named = program.symbol(symbol);
    let target = named.operands[0]
        .filter(|&it| named.head.kind == Kind::Alias && program.as_symbol(it).is_some());
    Some(stand_ins[target.unwrap_or(symbol)]).filter(|&id| program.body(id).is_some())
}

fn meanings(analysis: &Analysis<'_>, stand_ins: &PerSymbol<Id>, names: &[Name]) -> Vec<Vec<Id>> {
    let program = analysis.program;
    let mut by_name = HashMap::<&[u8], Vec<Id>>::new();
    for id in program.symbol_ids() {
        if definition(analysis, stand_ins, id).is_some() {
            by_name
                .entry(program.symbol(id).name())
                .or_default()
                .push(id);
        }
    }
    let meaning = |name: &Name| {
        // The link appends parts such as `.llvm.123` or `.cold`.
        let mut stems = std::iter::successors(Some(&name.symbol[..]), |symbol| {
            Some(&symbol[..symbol.iter().rposition(|&letter| letter == b'.')?])
        });
        let mut symbols = stems
            .find_map(|stem| by_name.get(stem))
            .cloned()
            .unwrap_or_default();
        let is_in_unit =
            |id: &Id| file_name(program, program.symbol(*id).origin.module) == name.unit;
        if symbols.iter().any(is_in_unit) {
            symbols.retain(is_in_unit);
        }
        let mut seen = HashSet::new();
        let functions = symbols
            .into_iter()
            .filter_map(|id| definition(analysis, stand_ins, id));
        functions.filter(|&id| seen.insert(id)).collect()
    };
    names.iter().map(meaning).collect()
}

impl<'l> Locator<'l> {
    pub fn new(
        analysis: &'l Analysis<'l>,
        stand_ins: &'l PerSymbol<Id>,
        samples: &'l Samples,
    ) -> Self {
        let meanings = meanings(analysis, stand_ins, &samples.names);
        let named: HashSet<Id> = meanings.iter().flatten().copied().collect();
        let bodies = Vec::from_iter(named)
            .into_par_iter()
            .map(|id| (id, Body::read(analysis, id)));
        let bodies = bodies.collect::<Vec<_>>().into_iter();
        let live = analysis.liveness.symbols.iter();
        let exported = live
            .clone()
            .copied()
            .filter(|&id| analysis.standings[id].is_root);
        let edges = live.flat_map(|&id| &analysis.facts[id].edges);
        let escaping = edges.filter(|edge| edge.escapes).map(|edge| edge.target);
        Self {
            analysis,
            stand_ins,
            samples,
            meanings,
            address_taken: escaping.chain(exported).collect(),
            bodies: bodies.map(|(id, body)| (id, body.map(Arc::new))).collect(),
            calls: Vec::new(),
            call_ids: HashMap::new(),
            frames: HashMap::new(),
            targets: HashMap::new(),
            routes: HashMap::new(),
        }
    }

    /// Looks at all stacks once. A function that is called indirectly and makes a tail call is on
    /// few of them, and can be filled into the others only when those have been seen.
    pub fn learn_targets(&mut self) {
        for stack in self.samples.stacks.keys() {
            self.path(stack);
        }
        let mut targets = HashMap::<_, Vec<Id>>::new();
        for call in &self.calls {
            let code = &self.known_body(call.caller).code;
            if let [site] = call.sites[..]
                && code.is_indirect(code.site(site))
            {
                targets
                    .entry((call.caller, site))
                    .or_default()
                    .extend(call.callee);
            }
        }
        self.targets = targets;
        self.routes.retain(|_, route| route[..] != [None]);
        self.frames.clear();
    }

    /// `stack` lists frames from the innermost.
    pub fn path(&mut self, stack: &[u32]) -> Path {
        let mut path = Path::default();
        for &frame in stack.iter().rev() {
            let outermost = self.samples.frames[frame as usize].first();
            let function = outermost.and_then(|place| self.choose(place, path.end));
            self.descend(&mut path, function);
            if let Some(function) = function {
                let inner = self.frame(frame, function);
                path.calls.extend(&inner.calls);
                path.end = inner.end;
            }
        }
        path
    }

    /// Adds the calls that lead from the end of a path to `callee`.
    fn descend(&mut self, path: &mut Path, callee: Option<Id>) {
        let Some(from) = path.end.take() else {
            return path.calls.push(None);
        };
        if !self.routes.contains_key(&(from, callee)) {
            let route = match self.search(from, callee) {
                Some(calls) => calls
                    .into_iter()
                    .map(|call| Some(self.intern(call)))
                    .collect(),
                None => vec![None],
            };
            self.routes.insert((from, callee), route);
        }
        path.calls.extend(&self.routes[&(from, callee)]);
    }

    fn intern(&mut self, call: Call) -> CallId {
        *self.call_ids.entry(call).or_insert_with_key(|call| {
            self.calls.push(call.clone());
            self.calls.len() as CallId - 1
        })
    }

    fn body(&mut self, function: Id) -> Option<Arc<Body>> {
        let read = || Body::read(self.analysis, function).map(Arc::new);
        self.bodies.entry(function).or_insert_with(read).clone()
    }

    /// The body of a function that is on some path.
    pub fn known_body(&self, function: Id) -> &Body {
        let body = self.bodies[&function].as_ref();
        body.expect("a path leads only through bodies that were read")
    }

    fn name(&self, place: &Place) -> &'l [u8] {
        &self.samples.names[place.name as usize].symbol
    }

    /// Of several `static` functions with one name, the caller tells which is meant.
    fn choose(&self, place: &Place, caller: Option<Point>) -> Option<Id> {
        match &self.meanings[place.name as usize][..] {
            &[only] => Some(only),
            several => {
                let edges = &self.analysis.facts[caller?.function].edges;
                several
                    .iter()
                    .copied()
                    .find(|&id| edges.iter().any(|edge| edge.target == id))
            }
        }
    }

    /// The function that the link inlined at a point. Line tables give only its short name.
    fn inlined_at(&self, point: Point, body: &Body, place: &Place) -> Option<Id> {
        let Analysis { program, facts, .. } = self.analysis;
        let sites = &body.spots[point.spot? as usize].sites;
        let mut callees = sites.iter().filter_map(|&site| self.callee(body, site));
        callees.find(|&id| {
            facts[id]
                .subprogram
                .is_some_and(|it| is_named(program, it, self.name(place)))
        })
    }

    fn callee(&self, body: &Body, site: u32) -> Option<Id> {
        let symbol = body
            .code
            .callee(self.analysis.program, body.code.site(site))?;
        definition(self.analysis, self.stand_ins, symbol)
    }

    /// The path from a frame's own function to the innermost that is inlined in it.
    fn frame(&mut self, frame: u32, own: Id) -> Arc<Path> {
        if let Some(known) = self.frames.get(&(frame, own)) {
            return known.clone();
        }
        let mut places = &self.samples.frames[frame as usize][..];
        let (mut path, mut next) = (Path::default(), Some(own));
        while let Some((function, body)) = next.and_then(|id| Some((id, self.body(id)?))) {
            let (taken, spot) = body.follow(self.analysis.program, places, |it| self.name(it));
            let is_astray = spot.is_none() && places[taken - 1].line != 0;
            let point = Point {
                function,
                spot,
                is_astray,
            };
            path.end = Some(point);
            places = &places[taken..];
            // Without a spot, what is inlined there may well be this function's own code.
            let Some(place) = places.first().filter(|_| spot.is_some()) else {
                break;
            };
            next = self
                .inlined_at(point, &body, place)
                .or_else(|| self.choose(place, path.end));
            self.descend(&mut path, next);
        }
        self.frames
            .entry((frame, own))
            .or_insert(Arc::new(path))
            .clone()
    }

    /// The fewest calls that lead from a point to a function, from the outermost.
    fn search(&mut self, from: Point, callee: Option<Id>) -> Option<Vec<Call>> {
        let mut level = vec![(from.function, from.spot, Vec::new())];
        let mut searched: HashSet<Id> = HashSet::from([from.function]);
        for _ in 0..=MOST_MISSING {
            let (mut deeper, mut indirect) = (Vec::new(), None);
            for (caller, spot, route) in level {
                let Some(body) = self.body(caller) else {
                    continue;
                };
                let sites = match spot {
                    Some(spot) => body.spots[spot as usize].sites.clone(),
                    None => (0..body.code.sites.len() as u32).collect(),
                };
                let through = |callee, fits: &dyn Fn(u32) -> bool| {
                    let sites: Vec<u32> =
                        sites.iter().copied().filter(|&site| fits(site)).collect();
                    (!sites.is_empty()).then(|| {
                        [
                            &route[..],
                            &[Call {
                                caller,
                                sites,
                                callee,
                            }],
                        ]
                        .concat()
                    })
                };
                let direct = |callee| through(callee, &|site| self.callee(&body, site) == callee);
                let Some(goal) = callee else {
                    return direct(None).filter(|_| spot.is_some());
                };
                if let Some(found) = direct(callee) {
                    return Some(found);
                }
                if indirect.is_none() && self.address_taken.contains(&goal) {
                    let ty = Some(self.analysis.program.symbol(goal).ty);
                    let call = |site| body.code.site(site);
                    indirect = through(callee, &|site| {
                        body.code.is_indirect(call(site)) && call(site).ty == ty
                    });
                }
                let leads_to = |site: u32| {
                    let seen = self.targets.get(&(caller, site)).into_iter().flatten();
                    seen.copied().chain(self.callee(&body, site))
                };
                for next in sites.iter().flat_map(|&site| leads_to(site)) {
                    if searched.len() < MOST_SEARCHED && searched.insert(next) {
                        let route =
                            through(Some(next), &|site| leads_to(site).any(|it| it == next));
                        deeper.extend(route.map(|route| (next, None, route)));
                    }
                }
            }
            if indirect.is_some() {
                return indirect;
            }
            level = deeper;
        }
        None
    }
}
