//! What each definition does, read from its records. Nothing here depends on another symbol's body.

mod body;
mod resumes;
mod type_tests;

pub use body::CALL_COST;

use crate::Result;
use crate::attributes::{Effect, Traits};
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use sinter_bitcode::codes::constant;
use sinter_bitcode::schema::Space;
use sinter_link::{Id, Program};

/// All the ways in which one definition uses one symbol.
#[derive(Debug, Clone)]
pub struct Edge {
    pub target: Id,
    /// Direct calls with the target's own type.
    pub calls: u32,
    /// The compiler had a definition of the target when it optimized the user.
    pub was_visible: bool,
    /// It is used other than by calling it, loading from it or as `is_stored` says.
    pub escapes: bool,
    /// The two can't be in different objects, as with the address of a block.
    pub is_tied: bool,
    /// Some call lets an exception from the target through.
    pub may_unwind: bool,
    /// The most that the calls' attributes allow.
    pub effect: Effect,
    /// A plain store goes to its very address.
    pub is_stored: bool,
    /// Only guards and calls that are not to be inlined use it, which need no copy of it.
    pub is_distant: bool,
    /// The Plan inlines it, so the user's Job needs its body.
    pub is_inlined: bool,
}

impl Edge {
    pub fn new(target: Id) -> Self {
        Self {
            target,
            calls: 0,
            was_visible: false,
            escapes: false,
            is_tied: false,
            may_unwind: false,
            effect: Effect::None,
            is_stored: false,
            is_distant: false,
            is_inlined: false,
        }
    }
}

#[derive(Debug, Default)]
pub struct Facts {
    /// In order of first use.
    pub edges: Vec<Edge>,
    pub traits: Traits,
    /// Instructions, or for a variable the operands of its initializer.
    pub size: u32,
    /// The instructions that an inliner would pay for, with calls counting more.
    pub inline_cost: u32,
    /// These leave out what direct calls do.
    pub effect: Effect,
    pub may_unwind: bool,
    /// Some call is not a plain one of a symbol.
    pub calls_indirectly: bool,
    /// So a profile says.
    pub never_ran: bool,
    pub inline_assembly: Vec<Vec<u8>>,
    /// It branches on a type test, as control-flow integrity checks do.
    pub checks_types: bool,
    /// A function's `DISubprogram`.
    pub subprogram: Option<Id>,
}

/// One thread's state while it gathers facts.
struct Gatherer<'p> {
    program: &'p Program<'p>,
    traits: HashMap<Option<Id>, Traits>,
    facts: Facts,
    positions: HashMap<Id, usize>,
    constants_seen: HashSet<Id>,
}

pub fn gather(program: &Program<'_>) -> Result<PerSymbol<Facts>> {
    let ids: Vec<Id> = program.symbol_ids().collect();
    let new = || {
        let gatherer = Gatherer {
            program,
            traits: HashMap::new(),
            facts: Facts::default(),
            positions: HashMap::new(),
            constants_seen: HashSet::new(),
        };
        (gatherer, Vec::new())
    };
    let all: Vec<Result<Facts>> = ids
        .into_par_iter()
        .map_init(new, |(gatherer, operands), id| {
            gatherer.gather(id, operands)
        })
        .collect();
    Ok(PerSymbol::from_vec(
        program,
        all.into_iter().collect::<Result<_>>()?,
    ))
}

impl Gatherer<'_> {
    fn gather(&mut self, id: Id, operands: &mut Vec<u64>) -> Result<Facts> {
        let (symbol, store) = (self.program.symbol(id), self.program.store());
        self.facts.traits = self.traits(symbol.attributes);
        symbol
            .operands
            .into_iter()
            .flatten()
            .for_each(|operand| self.escape(operand));
        // `!associated` names the global whose section this one's goes with.
        for &(kind, node) in &symbol.attachments {
            if let Some(target) = store
                .tuple(node)
                .and_then(|tuple| store.wrapped_value(tuple.reference(0)?))
                && self.program.as_symbol(target).is_some()
                && store.is_named(kind, b"associated")
            {
                self.tie(target);
            }
        }
        if let Some(body) = self.program.body(id) {
            self.facts.size = 0;
            let mut visitor = body::BodyFacts::new(self, body);
            body.walk(operands, &mut visitor)?;
            visitor.finish();
            self.facts.checks_types =
                self.facts.checks_types && !type_tests::are_only_assumed(self.program, id);
        }
        // Clearing a table costs its capacity, which one huge definition would leave to all the rest.
        self.positions.clear();
        self.positions.shrink_to(64);
        self.constants_seen.clear();
        self.constants_seen.shrink_to(64);
        Ok(std::mem::take(&mut self.facts))
    }

    fn traits(&mut self, list: Option<Id>) -> Traits {
        *self
            .traits
            .entry(list)
            .or_insert_with(|| Traits::read(self.program.store(), list))
    }

    fn edge(&mut self, target: Id) -> &mut Edge {
        let edges = &mut self.facts.edges;
        let position = *self.positions.entry(target).or_insert_with(|| {
            edges.push(Edge::new(target));
            edges.len() - 1
        });
        &mut edges[position]
    }

    fn tie(&mut self, target: Id) {
        let edge = self.edge(target);
        (edge.escapes, edge.is_tied) = (true, true);
    }

    /// Notes that anything may happen to the symbols in a value.
    fn escape(&mut self, value: Id) {
        let store = self.program.store();
        let mut pending = Vec::new();
        let mut next = Some(value);
        while let Some(id) = next {
            match store.get(id) {
                None if id == Id::ABSENT => {}
                None => self.edge(id).escapes = true,
                Some(record) if self.constants_seen.insert(id) => {
                    self.facts.size = self
                        .facts
                        .size
                        .saturating_add(record.operands().len() as u32 - 1);
                    if record.is(Space::Value, constant::BLOCK_ADDRESS) {
                        store
                            .values_in(id)
                            .filter(|&function| self.program.as_symbol(function).is_some())
                            .for_each(|function| self.tie(function));
                    }
                    pending.extend(store.values_in(id));
                }
                Some(_) => {}
            }
            next = pending.pop();
        }
    }
}

impl PerSymbol<Facts> {
    /// Forgets the uses of some symbols.
    pub fn unlink(&mut self, is_gone: &PerSymbol<bool>) {
        self.values_mut()
            .par_iter_mut()
            .for_each(|facts| facts.edges.retain(|edge| !is_gone[edge.target]));
    }

    /// Points every edge at the symbol that now stands for its target.
    pub fn retarget(&mut self, stand_ins: &PerSymbol<Id>) {
        self.values_mut()
            .par_iter_mut()
            .flat_map_iter(|facts| &mut facts.edges)
            .for_each(|edge| edge.target = stand_ins[edge.target]);
    }
}
