//! Finds the vtables, tables and functions that a value can be, by following it backward.
//!
//! A search starts at one use. It goes from values to their definitions, from a load to the stores
//! before it, into the callees that return a value or construct an object, and out to callers. It
//! fails where it meets something unknown, and ends well where each path has met a constant.
//!
//! The result is a proof only if nothing on any path might have overwritten what was being
//! followed. Otherwise the search goes on in *doubt*, and its result is a good guess.

mod across;
mod memory;

use super::bodies::{Bodies, Body, Pointer};
use super::tags::Tag;
use super::writes::Writers;
use crate::code::Value;
use crate::readonly;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::{constant, inst};
use sinter_bitcode::schema::Space;
use sinter_link::Id;
use std::sync::OnceLock;

/// What one search may spend, in instructions, and what a new place to search from costs.
const BUDGET: u32 = 2500;
const PLACE_COST: u32 = 10;
const MOST_LOADS: usize = 3;
const MOST_CALLS: usize = 4;
/// The most functions that may call one function, or store to one variable or field.
const MOST_SOURCES: usize = 12;

#[derive(Debug, Default)]
pub struct Found {
    /// Symbols and offsets into them.
    pub addresses: Vec<(Id, i64)>,
    pub numbers: Vec<i64>,
    /// The value is always one of the addresses.
    pub is_proved: bool,
}

#[derive(Debug)]
pub struct Flow {
    /// Variables that only plain loads and stores use.
    is_private: PerSymbol<bool>,
    /// The functions that access each field that holds a pointer.
    field_users: OnceLock<HashMap<Tag, Vec<Id>>>,
}

/// What is sought: the word that one gets from `start` by making each load in turn, just before
/// the instruction `at` runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Place {
    function: Id,
    at: u32,
    start: Pointer,
    /// `start` is an aggregate, of which this member is meant.
    member: Option<u64>,
    /// The next load is the last in the list.
    loads: Vec<Load>,
    /// The calls by which the search came into this function.
    callers: Vec<(Id, u32)>,
    is_in_doubt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Load {
    tag: Option<Tag>,
    /// It is added to what was loaded.
    then: i64,
}

struct Search<'s> {
    bodies: &'s Bodies<'s>,
    writers: &'s Writers,
    flow: &'s Flow,
    budget: u32,
    seen: HashSet<Place>,
    pending: Vec<Place>,
    found: Found,
}

impl Flow {
    pub fn new(bodies: &Bodies<'_>) -> Self {
        Self {
            is_private: readonly::candidates(bodies.analysis),
            field_users: OnceLock::new(),
        }
    }

    /// What the instruction `at` may get for one of its values.
    pub fn search(
        &self,
        bodies: &Bodies<'_>,
        writers: &Writers,
        body: &Body,
        at: u32,
        value: Value,
    ) -> Option<Found> {
        let first = Place {
            function: body.id,
            at,
            start: bodies.pointer(&body.code, value),
            member: None,
            loads: Vec::new(),
            callers: Vec::new(),
            is_in_doubt: false,
        };
        let mut search = Search {
            bodies,
            writers,
            flow: self,
            budget: BUDGET,
            seen: HashSet::new(),
            pending: vec![first],
            found: Found {
                is_proved: true,
                ..Found::default()
            },
        };
        while let Some(place) = search.pending.pop() {
            search.budget = search.budget.checked_sub(PLACE_COST)?;
            search.visit(place)?;
        }
        Some(search.found)
    }
}

impl Place {
    /// The same search, where what it started from turns out to be `value`.
    fn with_base(&self, value: Pointer) -> Self {
        let offset = value.offset.wrapping_add(self.start.offset);
        let start = Pointer { offset, ..value };
        Self {
            start,
            ..self.clone()
        }
    }

    /// The rest of the search, where its next load turns out to give `value`.
    fn with_loaded(&self, value: Pointer) -> Self {
        let mut rest = self.clone();
        rest.start.offset = rest.loads.pop().map_or(0, |load| load.then);
        rest.with_base(value)
    }

    fn moved_to(self, function: Id, at: u32) -> Self {
        Self {
            function,
            at,
            ..self
        }
    }

    fn doubted(self, doubt: bool) -> Self {
        Self {
            is_in_doubt: self.is_in_doubt || doubt,
            ..self
        }
    }
}

/// Each step gives `None` if the search fails.
impl Search<'_> {
    fn push(&mut self, place: Place) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        if self.seen.insert(place.clone()) {
            self.pending.push(place);
        }
        Some(())
    }

    fn visit(&mut self, place: Place) -> Option<()> {
        let body = self.bodies.get(place.function)?;
        let is_direct = place.loads.is_empty();
        match place.start.base {
            Value::Symbol(id) if is_direct || self.bodies.is_table(id) => self.at_symbol(place, id),
            Value::Constant(_) | Value::Local(_) => self.at_constant(body, place),
            Value::Absent => None,
            Value::Argument(_) if is_direct => self.at_entry(place),
            Value::Instruction(at) if is_direct => self.at_definition(body, place, at),
            _ => self.walk(body, place),
        }
    }

    fn at_symbol(&mut self, place: Place, id: Id) -> Option<()> {
        let offset = place.start.offset;
        if !place.loads.is_empty() {
            return self.push(place.with_loaded(self.bodies.initial_word(id, offset)?));
        }
        self.found.is_proved &= !place.is_in_doubt;
        let known = &mut self.found.addresses;
        known.extend((!known.contains(&(id, offset))).then_some((id, offset)));
        place.member.is_none().then_some(())
    }

    /// A call through a null pointer should crash as it did, so it keeps its fallback.
    fn at_constant(&mut self, body: &Body, place: Place) -> Option<()> {
        let (program, base) = (self.bodies.program, place.start.base);
        if let Some(number) = body.code.number(program, base) {
            self.found.is_proved = false;
            self.found
                .numbers
                .extend(place.loads.is_empty().then_some(number));
            return Some(());
        }
        let index = usize::try_from(place.member?).ok()?;
        let part = match base {
            Value::Local(at) => {
                let own = Some(&body.code.constants[at as usize]);
                *body
                    .code
                    .values(own.filter(|it| it.code == constant::AGGREGATE)?)
                    .get(index)?
            }
            Value::Constant(id) => {
                let own = program
                    .store()
                    .get_as(id, Space::Value, constant::AGGREGATE)?;
                self.bodies.value_of(own.reference(1 + index)?)
            }
            _ => return None,
        };
        let place = place.with_base(self.bodies.pointer(&body.code, part));
        self.push(Place {
            member: None,
            ..place
        })
    }

    /// The search has come back to the instruction that gives its start.
    fn at_definition(&mut self, body: &Body, place: Place, at: u32) -> Option<()> {
        let (own, values) = (body.instruction(at), body.values(at));
        let place = place.moved_to(body.id, at);
        let bodies = self.bodies;
        let from = |value: Value| place.with_base(bodies.pointer(&body.code, value));
        match (own.code, body.code.operands(own)) {
            (inst::PHI, _) => body.code.incoming(own).try_for_each(|(value, block)| {
                let ways = body.graph.predecessors[own.block as usize].iter();
                self.budget = self.budget.checked_sub(ways.len() as u32 / 8)?;
                let mut ways = ways.filter(|way| way.0 == block);
                ways.try_for_each(|&way| self.cross(body, from(value), way))
            }),
            (inst::SELECT, _) => values[..2]
                .iter()
                .try_for_each(|&value| self.push(from(value))),
            (inst::FREEZE, _) => self.push(from(values[0])),
            (inst::EXTRACT_VALUE, &[_, index]) if place.member.is_none() => self.push(Place {
                member: Some(index),
                ..from(values[0])
            }),
            (inst::INSERT_VALUE, &[_, _, index]) if place.member? != index => {
                self.push(from(values[0]))
            }
            (inst::INSERT_VALUE, [_, _, _]) => self.push(Place {
                member: None,
                ..from(values[1])
            }),
            (inst::LOAD, _)
                if body.code.is_plain_access(own) && bodies.layout().is_word(own.ty?) =>
            {
                let (tag, then) = (Tag::of(bodies.program, body, at), place.start.offset);
                let mut place = Place {
                    start: bodies.pointer(&body.code, values[0]),
                    ..place
                };
                place.loads.push(Load { tag, then });
                (place.loads.len() <= MOST_LOADS).then_some(())?;
                self.push(place)
            }
            (inst::CALL | inst::INVOKE, _) => {
                let entered = self.enter(body, &place, |callee, at| {
                    Some(bodies.pointer(&callee.code, *callee.values(at).first()?))
                });
                entered.or_else(|| self.through_field(&place))
            }
            _ => self.through_field(&place),
        }
    }
}
