//! A sampled function, with its instructions listed by their place in the source.

use super::fit::Network;
use super::guess;
use crate::code::{Code, Graph, Location};
use crate::debug::subprogram_around;
use crate::plan::Analysis;
use hashbrown::HashMap;
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::tables::debug::{location, subprogram};
use sinter_link::{Id, Program};
use sinter_profile::Place;

/// The compiler's inlining is followed no deeper, since damaged input may have it in a cycle.
const INLINING_DEPTH: usize = 200;
const PROLOGUE_COST: f64 = 3.0;

/// An index into [`Body::spots`].
pub type SpotId = u32;

/// All that has one line and column, in one of the [`Body::copies`].
#[derive(Default)]
pub struct Spot {
    /// Each with the cost of its instructions here.
    pub blocks: Vec<(u32, f64)>,
    pub sites: Vec<u32>,
    /// The copies that the compiler inlined here.
    inlined: Vec<u32>,
}

pub struct Body {
    pub code: Code,
    pub network: Network,
    /// By block.
    pub costs: Vec<f64>,
    /// By edge.
    pub prior: Vec<f64>,
    pub spots: Vec<Spot>,
    /// The subprogram of the function itself, and then of each call that the compiler inlined.
    copies: Vec<Id>,
    /// By copy, line and column.
    spot_ids: HashMap<(u32, u32, u32), SpotId>,
}

/// Whether debug info may call a subprogram so.
pub fn is_named(program: &Program<'_>, subprogram: Id, name: &[u8]) -> bool {
    let text = |at| program.string(program.store().get(subprogram)?.reference(at)?);
    text(subprogram::LINKAGE_NAME) == Some(name) || text(subprogram::NAME) == Some(name)
}

impl Body {
    pub fn read(analysis: &Analysis<'_>, function: Id) -> Option<Self> {
        let program = analysis.program;
        let code = Code::read(program, function)?;
        let graph = Graph::new(&code);
        let edges = code.blocks.iter().map(|block| &block.edges);
        let mut body = Self {
            network: Network {
                order: graph.order.clone(),
                leaving: edges.map(|it| it.start as usize..it.end as usize).collect(),
                targets: code.edges.clone(),
            },
            costs: vec![0.0; code.blocks.len()],
            prior: guess::odds(program, &code, &graph),
            spots: Vec::new(),
            copies: Vec::from_iter(analysis.facts[function].subprogram),
            spot_ids: HashMap::new(),
            code: Code::default(),
        };
        body.add_prologue(program);
        let mut known_copies = HashMap::new();
        for (at, instruction) in (0..).zip(&code.instructions) {
            let (block, cost) = (instruction.block, guess::cost(program, &code, instruction));
            body.costs[block as usize] += cost;
            let Some(place) = instruction
                .location
                .filter(|_| cost > 0.0 && graph.can_run(block))
            else {
                continue;
            };
            let copy = known_copies.entry((place.scope, place.inlined_at));
            if let Some(copy) = *copy.or_insert_with(|| body.add_copy(program, place)) {
                let spot = body.add_spot(copy, place.line, place.column);
                match spot.blocks.last_mut() {
                    Some((last, sum)) if *last == block => *sum += cost,
                    _ => spot.blocks.push((block, cost)),
                }
                spot.sites
                    .extend(code.sites.binary_search(&at).ok().map(|site| site as u32));
            }
        }
        Some(Self { code, ..body })
    }

    /// Code generation gives the prologue the line of the opening brace, and no column.
    fn add_prologue(&mut self, program: &Program<'_>) {
        self.costs[0] += PROLOGUE_COST;
        let own = self.copies.first().and_then(|&it| program.store().get(it));
        if let Some(line) = own.and_then(|it| it.number(subprogram::SCOPE_LINE)) {
            self.add_spot(0, line as u32, 0)
                .blocks
                .push((0, PROLOGUE_COST));
        }
    }

    fn add_spot(&mut self, copy: u32, line: u32, column: u32) -> &mut Spot {
        let id = *self
            .spot_ids
            .entry((copy, line, column))
            .or_insert_with(|| {
                self.spots.push(Spot::default());
                self.spots.len() as SpotId - 1
            });
        &mut self.spots[id as usize]
    }

    /// The copy that a location is in.
    fn add_copy(&mut self, program: &Program<'_>, place: Location) -> Option<u32> {
        let store = program.store();
        let caller = |inner: &Location| {
            let node = store.get_as(inner.inlined_at?, Space::Metadata, metadata::LOCATION)?;
            Some(Location {
                line: node.number(location::LINE)? as u32,
                column: node.number(location::COLUMN)? as u32,
                scope: node.reference(location::SCOPE),
                inlined_at: node.reference(location::INLINED_AT),
            })
        };
        let chain = std::iter::successors(Some(place), caller).take(INLINING_DEPTH);
        let mut copy = self.copies.first().map(|_| 0)?;
        for pair in Vec::from_iter(chain).windows(2).rev() {
            let callee = subprogram_around(store, pair[0].scope?)?;
            let siblings = self
                .add_spot(copy, pair[1].line, pair[1].column)
                .inlined
                .clone();
            copy = match siblings
                .into_iter()
                .find(|&it| self.copies[it as usize] == callee)
            {
                Some(known) => known,
                None => {
                    let new = self.copies.len() as u32;
                    self.copies.push(callee);
                    self.add_spot(copy, pair[1].line, pair[1].column)
                        .inlined
                        .push(new);
                    new
                }
            };
        }
        Some(copy)
    }

    /// Follows `places`, of which the first is in this function, through the calls that the
    /// compiler inlined. Returns how many it took, and the spot of the last of those.
    pub fn follow<'n>(
        &self,
        program: &Program<'_>,
        places: &[Place],
        name: impl Fn(&Place) -> &'n [u8],
    ) -> (usize, Option<SpotId>) {
        let mut copy = 0;
        for (taken, place) in (1..).zip(places) {
            let spot = self.spot(program, copy, place);
            let inner = spot.zip(places.get(taken)).and_then(|(spot, next)| {
                let mut inlined = self.spots[spot as usize].inlined.iter();
                inlined.find(|&&it| is_named(program, self.copies[it as usize], name(next)))
            });
            match inner {
                Some(&inner) => copy = inner,
                None => return (taken, spot),
            }
        }
        (0, None)
    }

    fn spot(&self, program: &Program<'_>, copy: u32, place: &Place) -> Option<SpotId> {
        let subprogram = program.store().get(*self.copies.get(copy as usize)?)?;
        let line = match (place.start, place.line) {
            (_, 0) => 0,
            (0, line) => line,
            (start, line) => {
                (line.wrapping_sub(start)).wrapping_add(subprogram.number(subprogram::LINE)? as u32)
            }
        };
        let column = if line == 0 { 0 } else { place.column };
        self.spot_ids.get(&(copy, line, column)).copied()
    }
}
