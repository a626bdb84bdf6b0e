//! The part of a search that goes back from a load to the stores that it may read.

use super::{Load, MOST_SOURCES, Place, Search};
use crate::code::{Value, parameters};
use crate::devirt::bodies::{Body, Pointer};
use crate::devirt::hierarchy::is_vtable;
use crate::devirt::layout::WORD;
use crate::devirt::writes::Writes;
use sinter_bitcode::codes::{inst, predicate};
use sinter_link::Id;

/// How far a load may be from the branch that tests it.
const MOST_BETWEEN: u32 = 10;

impl Search<'_> {
    /// Walks back through one block, looking for the store that the next load reads.
    pub(super) fn walk(&mut self, body: &Body, mut place: Place) -> Option<()> {
        let block = body.instruction(place.at).block;
        for at in (body.code.blocks[block as usize].instructions.start..place.at).rev() {
            if place.start.base == Value::Instruction(at) {
                return self.at_definition(body, place, at);
            }
            // In doubt, the stores that could still be met are too few to be worth the walk.
            match place.start.base {
                _ if !place.is_in_doubt => {}
                Value::Symbol(id) => return self.at_variable(place, id),
                Value::Argument(_) if place.callers.is_empty() => return self.at_entry(place),
                Value::Instruction(at) if body.instruction(at).code == inst::LOAD => {
                    return self.at_definition(body, place, at);
                }
                _ => {}
            }
            self.budget = self.budget.checked_sub(1)?;
            let (own, values) = (body.instruction(at), body.values(at));
            place.at = at;
            if own.code == inst::STORE
                && self.bodies.pointer(&body.code, values[0]) == place.start
                && place.member.is_none()
            {
                // The loads that are left come after this store too, and may read it as well.
                let rest = place.with_loaded(self.bodies.pointer(&body.code, values[1]));
                return self.push(rest.moved_to(body.id, at + 1));
            } else if own.is_call() && self.enter_constructor(body, &place).is_some() {
                return Some(());
            }
            place.is_in_doubt = place.is_in_doubt || self.may_overwrite(body, at, &place);
        }
        if block == 0 {
            return self.at_entry(place);
        }
        let mut ways = body.graph.predecessors[block as usize].iter();
        ways.try_for_each(|&way| self.cross(body, place.clone(), way))
    }

    /// Goes back along an edge, to just before the terminator that it leaves from.
    pub(super) fn cross(
        &mut self,
        body: &Body,
        place: Place,
        (from, edge): (u32, u32),
    ) -> Option<()> {
        let block = &body.code.blocks[from as usize];
        let (at, successor) = (block.instructions.end - 1, edge - block.edges.start);
        let place = place.moved_to(body.id, at);
        if let Some(narrowed) = self.narrow(body, &place, successor) {
            return self.push(narrowed);
        } else if place.start.base == Value::Instruction(at) {
            return self.at_definition(body, place, at);
        } else if place.loads.is_empty() {
            return self.push(place);
        }
        // A constructor that has thrown has not finished.
        let has_returned = body.instruction(at).code == inst::INVOKE && successor == 0;
        if has_returned && self.enter_constructor(body, &place).is_some() {
            return Some(());
        }
        let doubt = self.may_overwrite(body, at, &place);
        self.push(place.doubted(doubt))
    }

    /// The search, if the branch at `place.at` goes this way only where the next load gives a
    /// constant. That is how a `dynamic_cast` to a final class or a hand-made guard looks.
    fn narrow(&self, body: &Body, place: &Place, successor: u32) -> Option<Place> {
        let (bodies, branch) = (self.bodies, body.instruction(place.at));
        (branch.code == inst::BRANCH && place.member.is_none()).then_some(())?;
        place.loads.last()?;
        let test = body.definition(*body.values(place.at).first()?, inst::COMPARE)?;
        let wanted = if successor == 0 {
            predicate::EQUAL
        } else {
            predicate::NOT_EQUAL
        };
        (body.code.operator(body.instruction(test))? == wanted).then_some(())?;
        let (load, address) = body.load(body.values(test)[0])?;
        let constant = bodies.pointer(&body.code, body.values(test)[1]);
        let is_same = matches!(constant.base, Value::Symbol(_))
            && bodies.pointer(&body.code, address) == place.start
            && body.instruction(load).block == branch.block
            && place.at - load < MOST_BETWEEN
            && (load..place.at)
                .all(|at| self.writers.instruction(bodies, body, at) == Writes::Nothing);
        is_same.then(|| place.with_loaded(constant))
    }

    /// Goes into the call at `place.at`, if that gets the object and may store a table in it.
    fn enter_constructor(&mut self, body: &Body, place: &Place) -> Option<()> {
        let bodies = self.bodies;
        let callee = bodies.callee(&body.code, body.instruction(place.at))?;
        place.member.is_none().then_some(())?;
        let arguments = (0..).zip(&body.values(place.at)[1..]);
        let mut passed =
            arguments.map(|(position, &value)| (position, bodies.pointer(&body.code, value)));
        let (position, object) = passed
            .find(|(_, it)| it.base == place.start.base && it.offset <= place.start.offset)?;
        let parameters = parameters(bodies.program, callee).count();
        ((position as usize) < parameters && self.stores_tables(callee, 1)).then_some(())?;
        let base = Pointer {
            base: Value::Argument(position),
            offset: object.offset.wrapping_neg(),
        };
        // If this fails halfway, the caller's walk covers the returns that are missing, in doubt.
        self.enter(body, place, |_, _| Some(base))
    }

    fn stores_tables(&self, function: Id, depth: u32) -> bool {
        let facts = &self.bodies.analysis.facts;
        facts[function]
            .edges
            .iter()
            .take(4 * MOST_SOURCES)
            .any(|edge| {
                let names_code = || {
                    facts[edge.target]
                        .edges
                        .iter()
                        .take(MOST_SOURCES)
                        .any(|it| self.bodies.program.body(it.target).is_some())
                };
                match edge.calls {
                    0 => {
                        is_vtable(self.bodies.program, edge.target)
                            || self.bodies.is_table(edge.target) && names_code()
                    }
                    _ => depth > 0 && self.stores_tables(edge.target, depth - 1),
                }
            })
    }

    /// Whether an instruction might change what any of the search's loads gives.
    fn may_overwrite(&self, body: &Body, at: u32, place: &Place) -> bool {
        let program = self.bodies.program;
        let is_vtable_pointer =
            |load: &Load| load.tag.is_some_and(|tag| tag.is_vtable_pointer(program));
        let writes = self.writers.instruction(self.bodies, body, at);
        let is_spared = |load: &Load| writes == Writes::Data && is_vtable_pointer(load);
        let Some((next, later)) = place
            .loads
            .split_last()
            .filter(|_| writes > Writes::Nothing)
        else {
            return false;
        };
        !later.iter().all(is_spared) || !(is_spared(next) || self.stores_elsewhere(body, at, place))
    }

    fn stores_elsewhere(&self, body: &Body, at: u32, place: &Place) -> bool {
        if body.instruction(at).code != inst::STORE || place.member.is_some() {
            return false;
        }
        let (bodies, values) = (self.bodies, body.values(at));
        let (stored, sought) = (bodies.pointer(&body.code, values[0]), place.start);
        if stored.base == sought.base {
            let size = match bodies.pointer(&body.code, values[1]).base {
                Value::Symbol(_) => Some(WORD),
                _ => bodies
                    .type_of(body, values[1])
                    .and_then(|ty| Some(bodies.layout().extent(ty)?.0)),
            };
            let distance = sought.offset.wrapping_sub(stored.offset);
            return distance <= -WORD || size.is_some_and(|size| distance >= size);
        }
        let is_frame = |value| body.definition(value, inst::ALLOCA).is_some();
        let is_variable = |value| matches!(value, Value::Symbol(id) if bodies.is_exact(id));
        let is_object = |value| is_frame(value) || is_variable(value);
        is_object(stored.base) && is_object(sought.base)
            || is_frame(stored.base) && matches!(sought.base, Value::Argument(_))
    }
}
