//! Walks the blocks in the order of their addresses, and turns bindings into ranges.
//!
//! Nothing is done per variable and block. The walk enters a block by applying how its tables
//! differ from the last block's, and looks at a variable only when its binding changes or its value
//! enters or leaves a cell. A variable stays in its place for as long as that is right.

use index_vec::{IndexVec, index_vec};

use crate::binding::{Binding, Bindings, Slice, Term};
use crate::flow::{BlockBindings, Bound};
use crate::frames::{self, Frames};
use crate::graph::Graph;
use crate::holders::Holders;
use crate::machine::{Content, Contents, Machine};
use crate::references::Resolved;
use crate::scopes::Members;
use crate::{
    BlockId, Cell, CellId, FrameId, Function, Part, Place, Places, Point, Range, ScopeId, Step,
    VariableId,
};

#[derive(Clone)]
struct State {
    binding: Binding,
    /// The open range. There is none if it has no places.
    start: Point,
    expression: u32,
    places: Places,
    /// It is among those that depend on a frame.
    is_framed: bool,
}

pub struct Emitter<'a> {
    function: &'a Function,
    members: &'a Members,
    resolved: &'a Resolved,
    frame_starts: IndexVec<BlockId, Option<Frames>>,
    /// Which cells some call spoils.
    is_volatile: IndexVec<CellId, bool>,
    holders: Holders,
    frames: Frames,
    /// Arguments are being pushed, and their call has not come yet.
    is_pushing: bool,
    variables: IndexVec<VariableId, State>,
    /// The variables to look at again when a frame changes.
    framed: Vec<VariableId>,
    /// The tables at the end of the last block.
    last_values: Contents,
    last_scopes: Vec<(ScopeId, BlockBindings)>,
    /// The last block in which each scope had tables.
    seen_in: IndexVec<ScopeId, Option<BlockId>>,
    next_instruction: u32,
    emit: &'a mut dyn FnMut(Range),
}

impl<'a> Emitter<'a> {
    pub fn new(
        function: &'a Function,
        graph: &Graph,
        machine: &Machine,
        members: &'a Members,
        resolved: &'a Resolved,
        emit: &'a mut dyn FnMut(Range),
    ) -> Self {
        let mut is_volatile = index_vec![false; function.cells.len()];
        for &(cell, kept) in function.calls.iter().flatten() {
            is_volatile[cell] |= kept == 0;
        }
        let state = State {
            binding: Binding::NONE,
            start: Point::before(0),
            expression: 0,
            places: Places::new(),
            is_framed: false,
        };
        Emitter {
            function,
            members,
            resolved,
            frame_starts: frames::solve(function, graph),
            is_volatile,
            holders: Holders::new(function, machine),
            frames: Frames::default(),
            is_pushing: false,
            variables: index_vec![state; function.variables.len()],
            framed: Vec::new(),
            last_values: Contents::default(),
            last_scopes: Vec::new(),
            seen_in: index_vec![None; function.scopes.len()],
            next_instruction: 0,
            emit,
        }
    }

    /// Takes the next block, with the tables of the scopes that have code in it, sorted by scope.
    pub fn block(
        &mut self,
        block: BlockId,
        scopes: Vec<(ScopeId, BlockBindings)>,
        machine: &Machine,
        bindings: &Bindings,
    ) {
        let function = self.function;
        let is_gap = scopes.is_empty() && !function.blocks[block].instructions.is_empty();
        if is_gap || function.blocks[block].starts_section {
            self.finish(machine, bindings);
        }
        if scopes.is_empty() {
            self.next_instruction = function.blocks[block].instructions.end;
            return;
        }
        self.enter_scopes(block, scopes, bindings);
        let values = &machine.blocks[block];
        (self.last_values).differences(&values.start, |cell, _, content| {
            self.holders.write(CellId::new(cell), Content(content))
        });
        self.last_values.clone_from(&values.end);
        let frames = self.frame_starts[block].take().unwrap_or_default();
        if std::mem::replace(&mut self.frames, frames) != self.frames {
            self.frame_changed();
        }

        for (index, step) in function.steps_of(block) {
            match step {
                Step::Instruction => {
                    self.settle(Point::before(self.next_instruction), machine, bindings);
                    self.next_instruction += 1;
                }
                Step::Define(cell) => {
                    self.holders
                        .write(cell, Content::whole(machine.defined_at(index)));
                }
                Step::Clobber(cell) => self.holders.write(cell, Content::UNKNOWN),
                Step::Copy { to, from, bytes } => {
                    self.holders
                        .write(to, self.holders.content(from).narrowed(bytes));
                }
                Step::Call(call) => {
                    for &(cell, kept) in &function.calls[call] {
                        self.holders
                            .write(cell, self.holders.content(cell).narrowed(kept));
                    }
                    if std::mem::take(&mut self.is_pushing) {
                        self.frame_changed();
                    }
                    self.settle(Point::during(self.next_instruction - 1), machine, bindings);
                }
                Step::Frame(frame, change) => {
                    let before = self.moved(frame);
                    self.frames.apply(frame, change);
                    self.is_pushing |= self.frames.moved(frame).is_some_and(|moved| moved < 0);
                    if self.moved(frame) != before || self.function.frames.len() > 1 {
                        self.frame_changed();
                    }
                }
                Step::Assign(assignment) => {
                    let variable = function.assignments[assignment].variable;
                    if self.seen_in[function.variables[variable].scope] == Some(block) {
                        for &other in &self.members.overlapping[variable] {
                            self.bind(other, Binding::NONE, bindings);
                        }
                        self.bind(variable, self.resolved.bindings[assignment], bindings);
                    }
                }
                Step::Name(_) => {}
            }
        }
    }

    /// Ends every open range after the last instruction so far.
    pub fn finish(&mut self, machine: &Machine, bindings: &Bindings) {
        for (scope, tables) in std::mem::take(&mut self.last_scopes) {
            self.rebind(scope, &tables.end, &Bound::default(), bindings);
        }
        self.settle(Point::before(self.next_instruction), machine, bindings);
    }

    fn enter_scopes(
        &mut self,
        block: BlockId,
        scopes: Vec<(ScopeId, BlockBindings)>,
        bindings: &Bindings,
    ) {
        let empty = Bound::default();
        let last = std::mem::take(&mut self.last_scopes);
        let mut last = last.iter().peekable();
        for (scope, tables) in &scopes {
            while let Some((left, old)) = last.next_if(|(old, _)| old < scope) {
                self.rebind(*left, &old.end, &empty, bindings);
            }
            let old = last.next_if(|(old, _)| old == scope);
            let old = old.map_or(&empty, |(_, old)| &old.end);
            self.rebind(*scope, old, &tables.start, bindings);
            self.seen_in[*scope] = Some(block);
        }
        for (left, old) in last {
            self.rebind(*left, &old.end, &empty, bindings);
        }
        self.last_scopes = scopes;
    }

    fn rebind(&mut self, scope: ScopeId, old: &Bound, new: &Bound, bindings: &Bindings) {
        old.differences(new, |index, _, binding| {
            let variable = self.members.of_scope[scope][index];
            self.bind(variable, Binding(binding), bindings);
        });
    }

    fn bind(&mut self, variable: VariableId, binding: Binding, bindings: &Bindings) {
        if std::mem::replace(&mut self.variables[variable].binding, binding) != binding {
            self.holders.watch(variable, bindings.get(binding).1);
        }
    }

    /// A range for each push would double the size of some programs' lists. So a frame that has
    /// moved down is used only from the call on, which is where a backtrace looks.
    fn moved(&self, frame: FrameId) -> Option<i32> {
        (self.frames.moved(frame)).filter(|&moved| moved >= 0 || !self.is_pushing)
    }

    fn frame_changed(&mut self) {
        for variable in self.framed.drain(..) {
            self.variables[variable].is_framed = false;
            self.holders.disturb(variable);
        }
    }

    /// Ends and starts ranges at `point`, for the variables that something has happened to.
    #[inline]
    fn settle(&mut self, point: Point, machine: &Machine, bindings: &Bindings) {
        while let Some(variable) = self.holders.next_disturbed() {
            self.relocate(variable, point, machine, bindings);
        }
    }

    #[inline(never)]
    fn relocate(
        &mut self,
        id: VariableId,
        mut point: Point,
        machine: &Machine,
        bindings: &Bindings,
    ) {
        let state = &self.variables[id];
        let (form, terms) = bindings.get(state.binding);
        // Most often the value has only been copied, or has left some other cell.
        if let ([Term::Slice(slice)], [Place::Register(part)]) = (terms, &state.places[..])
            && slice.is_in(self.holders.content(part.cell))
            && (part.offset, part.bytes) == (slice.offset, slice.bytes)
            && state.expression == form.expression
        {
            return;
        }
        let mut is_framed = false;
        let mut place = |index, term| self.place(term, state.places.get(index), &mut is_framed);
        let mut places = match *terms {
            [] => None,
            [term] => place(0, term).map(|place| Places::from_buf([place])),
            _ => (terms.iter().enumerate())
                .map(|(index, &term)| place(index, term))
                .collect(),
        }
        .unwrap_or_default();
        if !places.is_empty() {
            // A place that outlasts a call was right before it too.
            point = Point::before(point.instruction());
        } else if let &[
            Term::Slice(Slice {
                value,
                offset: 0,
                bytes,
                ..
            }),
        ] = terms
            && form.allows_entry_value
            && let Some(cell) = machine.entry_cell(value)
            && self.function.cells[cell] == Cell::Argument
        {
            places.push(Place::Entry { cell, bytes });
        }

        let state = &mut self.variables[id];
        if is_framed && !std::mem::replace(&mut state.is_framed, true) {
            self.framed.push(id);
        }
        if state.places == places && state.expression == form.expression {
            return;
        }
        if state.places.is_empty() {
            (state.start, state.expression, state.places) = (point, form.expression, places);
            return;
        }
        let ended = Range {
            variable: id,
            start: std::mem::replace(&mut state.start, point),
            end: point,
            expression: std::mem::replace(&mut state.expression, form.expression),
            places: std::mem::replace(&mut state.places, places),
        };
        if ended.start < ended.end && self.touches_scope(&ended) {
            (self.emit)(ended);
        }
    }

    /// Prefers the place that the term has, and then the one likely to last longest.
    #[inline]
    fn place(&self, term: Term, current: Option<&Place>, is_framed: &mut bool) -> Option<Place> {
        let slice = match term {
            Term::Constant(constant) => return Some(Place::Constant(constant)),
            Term::Frame(frame) => {
                *is_framed = true;
                let moved = self.moved(frame)?;
                return Some(Place::Frame { frame, moved });
            }
            Term::Slice(slice) => slice,
        };
        let mut best = None;
        for cell in self.holders.of(slice) {
            let Slice { offset, bytes, .. } = slice;
            let part = Part {
                cell,
                offset,
                bytes,
            };
            let (lasting, place) = match self.function.cells[cell] {
                Cell::Slot(frame) => {
                    *is_framed = true;
                    let Some(moved) = self.moved(frame) else {
                        continue;
                    };
                    (1, Place::Slot { part, moved })
                }
                _ if self.is_volatile[cell] => (0, Place::Register(part)),
                _ => (2, Place::Register(part)),
            };
            if current == Some(&place) {
                return Some(place);
            }
            if best.is_none_or(|(most, _)| lasting > most) {
                best = Some((lasting, place));
            }
        }
        best.map(|(_, place)| place)
    }

    fn touches_scope(&self, range: &Range) -> bool {
        let scope = self.function.variables[range.variable].scope;
        let spans = &self.function.scopes[scope].instructions;
        let next = spans.partition_point(|span| Point::before(span.end) <= range.start);
        (spans.get(next)).is_some_and(|span| Point::before(span.start) < range.end)
    }
}
