//! Finds the earliest load of an object's vtable pointer that a call's tests can use.
//!
//! Tests of one load are the same test to LLVM, which merges them and moves them out of loops. The
//! earliest place is the function's entry, for an object that existed before it.
//!
//! A test that fails is harmless, since the fallback loads the pointer afresh. One that holds must
//! still hold at the call. So the question is: if the object has this vtable at the anchor, can
//! anything on the way to the call replace it? The virtual calls on that very object are then known
//! too, whether or not they have guards of their own.

use super::bodies::{Bodies, Body};
use super::hierarchy::is_trap;
use super::site::{Site, Slot};
use super::tags::Tag;
use super::writes::{Writers, Writes};
use crate::attributes;
use crate::code::Value;
use hashbrown::HashSet;
use sinter_bitcode::codes::{attribute, inst};
use sinter_job::rewrite::Anchor;
use sinter_link::Id;

/// The most instructions between an anchor and its call.
const BUDGET: u32 = 300;
/// How many calls before and after this one are looked at.
const NEIGHBOURS: usize = 16;

pub struct Anchors<'s> {
    pub bodies: &'s Bodies<'s>,
    pub writers: &'s Writers,
    pub body: &'s Body,
    pub sites: &'s [Site],
}

/// A call's own load of the vtable pointer, and the vtables that its tests look for.
#[derive(Clone, Copy)]
struct Question<'q> {
    load: u32,
    object: Value,
    tables: &'q [(Id, u64)],
    /// The test holds for other vtables too, so these are the object's only where a call names
    /// this class.
    class: Option<Id>,
}

#[derive(Clone, Copy)]
enum Start {
    Entry,
    /// The one edge by which this header's loop is entered.
    Edge(u32, u32),
    Load(u32),
}

impl Anchors<'_> {
    pub fn choose(&self, site: &Site, tables: &[(Id, u64)], class: Option<Id>) -> Anchor {
        let question = self.table_load(site).map(|(load, object)| Question {
            load,
            object,
            tables,
            class,
        });
        let earlier = question.and_then(|question| {
            (self.at_entry(site, question))
                .or_else(|| self.before_loop(question))
                .or_else(|| self.at_earlier_site(site, question))
        });
        earlier.unwrap_or(Anchor::Own)
    }

    fn table_load(&self, site: &Site) -> Option<(u32, Value)> {
        self.body.load(site.slot?.table)
    }

    /// The other calls nearby that load their table from this address, each with that load.
    fn fellows(&self, site: &Site, object: Value) -> impl Iterator<Item = (&Site, u32)> {
        let own = self.sites.partition_point(|other| other.at < site.at);
        let near = self.sites[own.saturating_sub(NEIGHBOURS)..]
            .iter()
            .take(2 * NEIGHBOURS);
        let own = self.table_load(site).map(|it| it.0);
        near.filter_map(move |other| {
            let (load, address) = self.table_load(other)?;
            (address == object && Some(load) != own).then_some((other, load))
        })
    }

    fn at_entry(&self, site: &Site, question: Question<'_>) -> Option<Anchor> {
        let is_repeated = self
            .body
            .graph
            .loop_depth(self.body.instruction(question.load).block)
            > 0
            || self
                .fellows(site, question.object)
                .any(|it| self.body.precedes(it.1, question.load));
        (is_repeated && self.preexists(question.object) && self.lasts(Start::Entry, question))
            .then_some(Anchor::Entry)
    }

    /// Whether the caller promises that there is an object at this address.
    fn preexists(&self, object: Value) -> bool {
        let program = self.bodies.program;
        let list = program.symbol(self.body.id).attributes;
        let sizes = attributes::holders(program.store(), list, attribute::DEREFERENCEABLE);
        let is_it = |position: u32| {
            sizes
                .iter()
                .any(|it| it.0 == u64::from(position) + 1 && it.1 >= 8)
        };
        matches!(object, Value::Argument(position) if is_it(position))
    }

    fn before_loop(&self, question: Question<'_>) -> Option<Anchor> {
        let (code, graph) = (&self.body.code, &self.body.graph);
        let headers: Vec<u32> = graph
            .loops(self.body.instruction(question.load).block)
            .take(3)
            .collect();
        headers.into_iter().rev().find_map(|header| {
            let ways = graph.predecessors[header as usize].iter();
            let mut ways_in = ways.filter(|way| !graph.dominates(header, way.0));
            let &(from, edge) = ways_in.next().filter(|_| ways_in.next().is_none())?;
            let source = &code.blocks[from as usize];
            let is_known = match question.object {
                Value::Instruction(at) => self.body.precedes(at, source.instructions.end - 1),
                Value::Argument(_) => true,
                _ => false,
            };
            let is_hoistable = is_known
                && code.terminator(from).code == inst::BRANCH
                && self.loads_at_once(header, question.object)
                && self.lasts(Start::Edge(header, edge), question);
            is_hoistable.then_some(Anchor::Loop(from, edge - source.edges.start))
        })
    }

    /// Whether a block loads a word from this address before it could leave the function.
    fn loads_at_once(&self, block: u32, object: Value) -> bool {
        let all = self.body.code.blocks[block as usize].instructions.clone();
        let mut first = all
            .take(BUDGET as usize)
            .take_while(|&at| !self.body.instruction(at).is_call());
        first.any(|at| {
            let is_word = |ty| self.bodies.layout().is_word(ty);
            self.body.load(Value::Instruction(at)) == Some((at, object))
                && self.body.instruction(at).ty.is_some_and(is_word)
        })
    }

    fn at_earlier_site(&self, site: &Site, question: Question<'_>) -> Option<Anchor> {
        let (earlier, _) = self.fellows(site, question.object).find(|&(_, load)| {
            self.body.precedes(load, question.load) && self.lasts(Start::Load(load), question)
        })?;
        Some(Anchor::Site(earlier.number, earlier.slot?.steps))
    }

    /// Walks back from the call's own load along every path, as far as the start.
    fn lasts(&self, start: Start, question: Question<'_>) -> bool {
        let (program, code) = (self.bodies.program, &self.body.code);
        let is_typed = Tag::of(program, self.body, question.load)
            .is_some_and(|it| it.is_vtable_pointer(program));
        let allowed = if is_typed {
            Writes::Data
        } else {
            Writes::Nothing
        };
        let (mut budget, mut seen) = (BUDGET, HashSet::new());
        let mut pending = vec![(self.body.instruction(question.load).block, question.load)];
        'paths: while let Some((block, end)) = pending.pop() {
            for at in (code.blocks[block as usize].instructions.start..end).rev() {
                if matches!(start, Start::Load(load) if load == at) {
                    continue 'paths;
                } else if budget == 0 || self.writes(at, start, question) > allowed {
                    return false;
                }
                budget -= 1;
            }
            for &(from, edge) in &self.body.graph.predecessors[block as usize] {
                if !matches!(start, Start::Edge(_, own) if own == edge) && seen.insert(from) {
                    pending.push((from, code.blocks[from as usize].instructions.end));
                }
            }
        }
        true
    }

    fn writes(&self, at: u32, start: Start, question: Question<'_>) -> Writes {
        let site = self.sites.binary_search_by_key(&at, |site| site.at).ok();
        let on_same_object = site.map(|index| &self.sites[index]).filter(|site| {
            self.table_load(site).is_some_and(|(load, object)| {
                object == question.object
                    && match start {
                        Start::Entry => true,
                        Start::Edge(header, _) => self
                            .body
                            .graph
                            .dominates(header, self.body.instruction(load).block),
                        Start::Load(first) => first == load || self.body.precedes(first, load),
                    }
            })
        });
        let is_known = |slot: &Slot| question.class.is_none() || slot.class == question.class;
        let Some(slot) = on_same_object.and_then(|site| site.slot).filter(is_known) else {
            return self.writers.instruction(self.bodies, self.body, at);
        };
        let of_table = |&(table, offset): &(Id, u64)| {
            let target = self
                .bodies
                .initial_function(table, slot.offset.wrapping_add(offset as i64));
            match target {
                Some(id) if is_trap(self.bodies, id) => Writes::Nothing,
                Some(id) => self.writers.function(self.bodies, id),
                None => Writes::Anything,
            }
        };
        question
            .tables
            .iter()
            .map(of_table)
            .max()
            .unwrap_or(Writes::Anything)
    }
}
