//! What each cell holds at one point, indexed by value, and which variables care.

use index_vec::{IndexVec, index_vec};

use crate::binding::{Slice, Term};
use crate::machine::{Content, Machine, Value};
use crate::{CellId, Function, VariableId};

const END: u32 = u32::MAX;

/// The heads of a value's two linked lists.
#[derive(Clone, Copy)]
struct Heads {
    cell: u32,
    watch: u32,
}

/// It is stale, and dropped when next met, once the variable has another generation.
#[derive(Clone, Copy)]
struct Watch {
    variable: VariableId,
    generation: u32,
    next: u32,
}

pub struct Holders {
    /// The content, and the next cell with the same value.
    cells: IndexVec<CellId, (Content, u32)>,
    heads: IndexVec<Value, Heads>,
    watches: Vec<Watch>,
    free_watch: u32,
    generations: IndexVec<VariableId, u32>,
    disturbed: Vec<VariableId>,
    is_disturbed: IndexVec<VariableId, bool>,
}

impl Holders {
    pub fn new(function: &Function, machine: &Machine) -> Holders {
        let empty = Heads {
            cell: END,
            watch: END,
        };
        Holders {
            cells: index_vec![(Content::UNKNOWN, END); function.cells.len()],
            heads: index_vec![empty; machine.value_count()],
            watches: Vec::with_capacity(function.assignments.len()),
            free_watch: END,
            generations: index_vec![0; function.variables.len()],
            disturbed: Vec::with_capacity(function.variables.len()),
            is_disturbed: index_vec![false; function.variables.len()],
        }
    }

    pub fn content(&self, cell: CellId) -> Content {
        self.cells[cell].0
    }

    /// The cells that hold the slice.
    pub fn of(&self, slice: Slice) -> impl Iterator<Item = CellId> {
        let link = |raw| (raw != END).then(|| CellId::from_raw(raw));
        let first = link(self.heads[slice.value].cell);
        std::iter::successors(first, move |&cell| link(self.cells[cell].1))
            .filter(move |&cell| slice.is_in(self.content(cell)))
    }

    #[inline(always)]
    pub fn write(&mut self, cell: CellId, content: Content) {
        let (old, next) = self.cells[cell];
        if old == content {
            return;
        }
        if old != Content::UNKNOWN {
            let mut link = &mut self.heads[old.value()].cell;
            while *link != cell.raw() {
                let next = *link as usize;
                link = &mut self.cells[next].1;
            }
            *link = next;
            self.disturb_watchers(old.value());
        }
        self.cells[cell].0 = content;
        if content != Content::UNKNOWN {
            let head = &mut self.heads[content.value()].cell;
            self.cells[cell].1 = std::mem::replace(head, cell.raw());
            self.disturb_watchers(content.value());
        }
    }

    /// Disturbs the variable now, and from now on whenever one of these terms moves.
    pub fn watch(&mut self, variable: VariableId, terms: &[Term]) {
        self.disturb(variable);
        self.generations[variable] += 1;
        for term in terms {
            let Term::Slice(slice) = term else { continue };
            let head = &mut self.heads[slice.value].watch;
            let watch = Watch {
                variable,
                generation: self.generations[variable],
                next: *head,
            };
            if let Some(free) = self.watches.get_mut(self.free_watch as usize) {
                *head = self.free_watch;
                self.free_watch = std::mem::replace(free, watch).next;
            } else {
                *head = self.watches.len() as u32;
                self.watches.push(watch);
            }
        }
    }

    pub fn disturb(&mut self, variable: VariableId) {
        if !std::mem::replace(&mut self.is_disturbed[variable], true) {
            self.disturbed.push(variable);
        }
    }

    #[inline]
    pub fn next_disturbed(&mut self) -> Option<VariableId> {
        let variable = self.disturbed.pop()?;
        self.is_disturbed[variable] = false;
        Some(variable)
    }

    #[inline]
    fn disturb_watchers(&mut self, value: Value) {
        if self.heads[value].watch != END {
            self.disturb_list(value);
        }
    }

    fn disturb_list(&mut self, value: Value) {
        let mut at = std::mem::replace(&mut self.heads[value].watch, END);
        while let Some(&watch) = self.watches.get(at as usize) {
            let list = if watch.generation == self.generations[watch.variable] {
                self.disturb(watch.variable);
                &mut self.heads[value].watch
            } else {
                &mut self.free_watch
            };
            self.watches[at as usize].next = std::mem::replace(list, at);
            at = watch.next;
        }
    }
}
