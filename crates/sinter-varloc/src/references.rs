//! Finds the binding that each assignment makes, through substitutions and names.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::binding::{Binding, Form, Slice, Term};
use crate::flow::{Event, Flow};
use crate::function::widen;
use crate::graph::{Graph, Regions};
use crate::machine::Machine;
use crate::{AssignmentId, BlockId, Function, Label, NameId, Operand, Step, Substitution};

/// Where a step is.
#[derive(Clone, Copy)]
pub struct Site {
    pub block: BlockId,
    step: u32,
    /// No instruction of the block comes before it.
    pub is_leading: bool,
}

pub struct Resolved {
    pub sites: IndexVec<AssignmentId, Site>,
    pub bindings: IndexVec<AssignmentId, Binding>,
}

/// An operand that refers to the bytes `offset..offset + bytes` of what a label names.
#[derive(Clone, Copy)]
struct Use {
    operand: usize,
    site: Site,
    offset: u16,
    bytes: u16,
}

impl Use {
    /// `named` is what is known of a name that has `size` bytes.
    fn take(self, named: Slice, size: u16) -> Option<Term> {
        let bytes = self.bytes.min(size.checked_sub(self.offset)?);
        let slice = Slice {
            offset: named.offset + self.offset,
            bytes,
            ..named
        };
        (bytes > 0 && self.offset + bytes <= named.bytes).then_some(Term::Slice(slice))
    }
}

struct Resolver<'a> {
    function: &'a Function,
    graph: &'a Graph,
    machine: &'a Machine,
    name_sites: IndexVec<NameId, Site>,
    terms: Vec<Option<Term>>,
}

pub fn resolve(
    function: &Function,
    graph: &Graph,
    machine: &Machine,
    regions: &mut Regions,
    flow: &mut Flow,
) -> Resolved {
    let (name_sites, sites) = find_sites(function);
    let mut resolver = Resolver {
        function,
        graph,
        machine,
        name_sites,
        terms: vec![None; function.operands.len()],
    };
    let labels = Labels::new(function);
    let mut duplicated = Vec::new();
    for (assignment, &site) in function.assignments.iter().zip(&sites) {
        for operand in widen(&assignment.operands) {
            resolver.terms[operand] = match function.operands[operand] {
                Operand::Constant(constant) => Some(Term::Constant(constant)),
                Operand::Frame(frame) => Some(Term::Frame(frame)),
                Operand::Cell(part) => {
                    let bytes = part.bytes.min(assignment.bytes);
                    Slice::of(machine.read[operand], part.offset, bytes).map(Term::Slice)
                }
                Operand::Reference(label) => {
                    let Some((label, offset, bytes)) = labels.follow(label) else {
                        continue;
                    };
                    let used = Use {
                        operand,
                        site,
                        offset,
                        bytes: bytes.min(assignment.bytes),
                    };
                    match labels.names(label) {
                        [] => None,
                        &[name] => resolver.only_name(name, used),
                        _ => {
                            duplicated.push((label, used));
                            None
                        }
                    }
                }
            };
        }
    }
    duplicated.sort_by_key(|(label, _)| *label);
    for uses in duplicated.chunk_by(|one, other| one.0 == other.0) {
        resolver.several_names(labels.names(uses[0].0), uses, regions, flow);
    }

    let mut counts = index_vec![0u32; function.variables.len()];
    for assignment in &function.assignments {
        counts[assignment.variable] += u32::from(!assignment.operands.is_empty());
    }
    let mut found: Vec<Term> = Vec::new();
    let mut bindings = index_vec![Binding::NONE; sites.len()];
    for (assignment, binding) in function.assignments.iter().zip(&mut bindings) {
        let terms = &resolver.terms[widen(&assignment.operands)];
        if !terms.is_empty() && terms.iter().all(Option::is_some) {
            let form = Form {
                expression: assignment.expression,
                allows_entry_value: assignment.allows_entry_value,
            };
            found.clear();
            found.extend(terms.iter().flatten());
            *binding = match counts[assignment.variable] {
                1 => flow.bindings.add(form, &found),
                _ => flow.bindings.intern(form, &found),
            };
        }
    }
    Resolved { sites, bindings }
}

fn find_sites(function: &Function) -> (IndexVec<NameId, Site>, IndexVec<AssignmentId, Site>) {
    let unknown = Site {
        block: BlockId::new(0),
        step: 0,
        is_leading: false,
    };
    // Each step is written as the next of both kinds, which costs less than a branch on its kind.
    let mut names = vec![unknown; function.names.len() + 1];
    let mut assignments = vec![unknown; function.assignments.len() + 1];
    let (mut name, mut assignment) = (0, 0);
    for block in function.blocks.indices() {
        let mut is_leading = true;
        for (index, step) in function.steps_of(block) {
            let site = Site {
                block,
                step: index as u32,
                is_leading,
            };
            (names[name], assignments[assignment]) = (site, site);
            name += usize::from(matches!(step, Step::Name(_)));
            assignment += usize::from(matches!(step, Step::Assign(_)));
            is_leading &= !matches!(step, Step::Instruction);
        }
    }
    names.pop();
    assignments.pop();
    (names.into(), assignments.into())
}

struct Labels {
    /// In the order of their steps.
    names: FxHashMap<Label, SmallVec<[NameId; 2]>>,
    substitutions: FxHashMap<Label, Substitution>,
}

impl Labels {
    fn new(function: &Function) -> Labels {
        let substitutions = function.substitutions.iter();
        let mut labels = Labels {
            names: FxHashMap::with_capacity_and_hasher(function.names.len(), Default::default()),
            substitutions: substitutions.map(|one| (one.from, *one)).collect(),
        };
        for (id, name) in function.names.iter_enumerated() {
            labels.names.entry(name.label).or_default().push(id);
        }
        labels
    }

    fn names(&self, label: Label) -> &[NameId] {
        self.names.get(&label).map_or(&[], |names| names)
    }

    /// The label at the end of the substitutions, with an offset and a size. `None` for a cycle.
    fn follow(&self, mut label: Label) -> Option<(Label, u16, u16)> {
        let (mut offset, mut bytes) = (0u16, u16::MAX);
        for _ in 0..=self.substitutions.len() {
            let Some(substitution) = self.substitutions.get(&label) else {
                return Some((label, offset, bytes));
            };
            if let Some((outer_offset, outer_bytes)) = substitution.narrowed {
                bytes = bytes.min(outer_bytes.checked_sub(offset)?);
                offset = offset.checked_add(outer_offset)?;
            }
            label = substitution.to;
        }
        None
    }
}

impl Resolver<'_> {
    /// How many of the name's bytes are known.
    fn known_bytes(&self, name: NameId) -> u16 {
        let part = self.function.names[name].part;
        let held = self.machine.named[name].content.bytes();
        part.bytes.min(held.saturating_sub(part.offset))
    }

    fn slice(&self, name: NameId, bytes: u16) -> Option<Slice> {
        let offset = self.function.names[name].part.offset;
        Slice::of(self.machine.named[name].content, offset, bytes)
    }

    fn only_name(&self, name: NameId, used: Use) -> Option<Term> {
        let mut slice = self.slice(name, self.known_bytes(name))?;
        let site = self.name_sites[name];
        slice.is_early = if site.block == used.site.block {
            site.step > used.site.step
        } else {
            !self.graph.dominates(site.block, used.site.block)
        };
        if slice.is_early && !self.machine.named[name].is_result {
            return None;
        }
        used.take(slice, self.function.names[name].part.bytes)
    }

    /// The label is like a variable that each of its names assigns.
    fn several_names(
        &mut self,
        names: &[NameId],
        uses: &[(Label, Use)],
        regions: &mut Regions,
        flow: &mut Flow,
    ) {
        let names = || names.iter().copied();
        let sizes = names().map(|name| self.function.names[name].part.bytes);
        let size = sizes.max().unwrap_or(0);
        let known = names().map(|name| self.known_bytes(name));
        let bytes = known.filter(|&bytes| bytes > 0).min().unwrap_or(0);
        let events = Vec::from_iter(names().map(|name| Event {
            block: self.name_sites[name].block,
            variable: 0,
            binding: self.slice(name, bytes).map_or(Binding::NONE, |slice| {
                flow.bindings.intern(Form::default(), &[Term::Slice(slice)])
            }),
            is_leading: false,
        }));
        let region = regions.between(
            events.iter().map(|event| event.block),
            uses.iter().map(|(_, used)| used.site.block),
        );
        let mut starts = FxHashMap::default();
        starts.extend(
            uses.iter()
                .map(|(_, used)| (used.site.block, Binding::NONE)),
        );
        flow.solve(self.machine, region, 1, &events, |block, tables| {
            if let Some(start) = starts.get_mut(&block) {
                *start = Binding(tables.start.get(0));
            }
        });
        let steps = Vec::from_iter(names().map(|name| self.name_sites[name].step));
        for &(_, used) in uses {
            let before = &events[..steps.partition_point(|&step| step < used.site.step)];
            let binding = match before.last() {
                Some(event) if event.block == used.site.block => event.binding,
                _ => starts[&used.site.block],
            };
            if let &[Term::Slice(slice)] = flow.bindings.get(binding).1 {
                self.terms[used.operand] = used.take(slice, size);
            }
        }
    }
}
