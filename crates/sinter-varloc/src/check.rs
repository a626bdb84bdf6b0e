//! Confirms ranges by running the function along many paths.
//!
//! The checker shares nothing with the solver but the input's types. It has no merges and no
//! fixed point: each executed definition makes new tokens, copies move them, and an assignment
//! remembers them. At each instruction, every claimed place must hold its variable's tokens.
//! The paths take every reachable edge, and then go on at random. They are a sample, not a proof.

use std::collections::{HashMap, VecDeque};
use std::fmt;

use index_vec::{IndexVec, index_vec};

use crate::{
    Assignment, BlockId, Cell, CellId, FrameChange, FrameId, Function, Label, Operand, Part, Place,
    Point, Range, Step, Substitution, VariableId,
};

/// A range that is wrong on some path.
#[derive(Debug)]
pub struct Fault {
    pub range: Range,
    pub point: Point,
    pub path: Vec<BlockId>,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Fault { range, point, path } = self;
        let recent = &path[path.len().saturating_sub(20)..];
        write!(
            out,
            "{range:?} is wrong at {point:?}, after blocks {recent:?}"
        )
    }
}

impl std::error::Error for Fault {}

/// How many blocks a path goes on for after the edge that it was chosen for.
const WANDER: usize = 60;
/// How many times the claims in one block are looked at.
const VISITS: u32 = 48;

/// A token for byte 0, for byte 1, for bytes 2 and 3, for bytes 4 to 7, and so on.
type Tokens = [u64; 8];

fn lane(byte: u16) -> usize {
    byte.checked_ilog2()
        .map_or(0, |log| (log as usize + 1).min(7))
}

/// Some bytes of what a cell held once.
#[derive(Clone, Copy)]
struct Sample {
    tokens: Tokens,
    offset: u16,
    bytes: u16,
}

impl Sample {
    fn narrowed(self, offset: u16, bytes: u16) -> Sample {
        Sample {
            offset: self.offset + offset,
            bytes: bytes.min(self.bytes.saturating_sub(offset)),
            ..self
        }
    }

    fn equals(self, other: Sample) -> bool {
        (self.offset, self.bytes) == (other.offset, other.bytes)
            && self.bytes > 0
            && (lane(self.offset)..=lane(self.offset + self.bytes - 1))
                .all(|lane| self.tokens[lane] == other.tokens[lane])
    }
}

/// An assignment that ran, and what its cell operands held or how often its labels had been named.
#[derive(Clone)]
struct Assigned<'a> {
    assignment: &'a Assignment,
    block: BlockId,
    step: usize,
    operands: Vec<(Option<Sample>, usize)>,
}

/// The state along one path.
#[derive(Default)]
struct Run<'a> {
    path: Vec<BlockId>,
    clock: u64,
    cells: HashMap<CellId, Tokens>,
    moved: IndexVec<FrameId, Option<i32>>,
    named: HashMap<Label, Vec<Sample>>,
    variables: HashMap<VariableId, Assigned<'a>>,
}

impl Run<'_> {
    fn on_entry(cell: CellId) -> Tokens {
        [u64::MAX - cell.raw() as u64; 8]
    }

    fn tokens(&self, cell: CellId) -> Tokens {
        self.cells
            .get(&cell)
            .copied()
            .unwrap_or(Run::on_entry(cell))
    }

    fn sample(
        &self,
        Part {
            cell,
            offset,
            bytes,
        }: Part,
    ) -> Sample {
        let tokens = self.tokens(cell);
        Sample {
            tokens,
            offset,
            bytes,
        }
    }

    /// Gives `to` the first `bytes` of `from`, and new tokens after them.
    fn write(&mut self, to: CellId, from: CellId, bytes: u16) {
        self.clock += 1;
        let mut tokens = self.tokens(from);
        tokens[lane(bytes)..].fill(self.clock);
        self.cells.insert(to, tokens);
    }
}

struct Checker<'a> {
    function: &'a Function,
    successors: IndexVec<BlockId, Vec<BlockId>>,
    claims: IndexVec<BlockId, Vec<&'a Range>>,
    fragments: HashMap<u32, Vec<VariableId>>,
    substitutions: HashMap<Label, Substitution>,
    name_steps: HashMap<Label, Vec<(BlockId, usize)>>,
    /// Which blocks can be reached without passing each block, as far as that was asked.
    avoiding: HashMap<BlockId, IndexVec<BlockId, Option<BlockId>>>,
    visits: IndexVec<BlockId, u32>,
    confirmed: u64,
}

/// Returns how many times a range was confirmed at a point.
pub fn check(function: &Function, ranges: &[Range], seed: u64) -> Result<u64, Box<Fault>> {
    let mut checker = Checker::new(function, ranges);
    let mut random = fastrand::Rng::with_seed(seed);
    let parents = checker.search(None);
    let mut taken: HashMap<(BlockId, BlockId), u32> = HashMap::new();
    // The first path starts at the entry, for a function that has no edges.
    let entry = BlockId::new(0);
    for edge in std::iter::once(None).chain(function.edges.iter().map(Some)) {
        let mut path = vec![entry];
        if let Some(&(from, to)) = edge {
            if parents[from].is_none() || taken.get(&(from, to)).is_some_and(|&times| times > 1) {
                continue;
            }
            let up = |&block: &BlockId| parents[block].filter(|_| block != entry);
            path = std::iter::successors(Some(from), up).collect();
            path.reverse();
            path.push(to);
        }
        let mut left = WANDER;
        while left > 0 {
            let from = path[path.len() - 1];
            let mut choose = || random.choice(&checker.successors[from]).copied();
            let (Some(one), Some(other)) = (choose(), choose()) else {
                break;
            };
            let to = std::cmp::min_by_key(one, other, |&to| taken.get(&(from, to)).copied());
            // A new edge costs nothing, so that a long function needs few paths.
            left -= usize::from(taken.insert((from, to), 2).is_some());
            path.push(to);
        }
        checker.walk(&path)?;
    }
    Ok(checker.confirmed)
}

impl<'a> Checker<'a> {
    fn new(function: &'a Function, ranges: &'a [Range]) -> Self {
        let blocks = function.blocks.len();
        let mut checker = Checker {
            function,
            successors: index_vec![Vec::new(); blocks],
            claims: index_vec![Vec::new(); blocks],
            fragments: HashMap::new(),
            substitutions: HashMap::from_iter(function.substitutions.iter().map(|s| (s.from, *s))),
            name_steps: HashMap::new(),
            avoiding: HashMap::new(),
            visits: index_vec![0; blocks],
            confirmed: 0,
        };
        for &(from, to) in &function.edges {
            checker.successors[from].push(to);
        }
        let blocks = function.instruction_blocks();
        for range in ranges {
            let end = range.end.instruction() + u32::from(range.end.is_during());
            let [first, last] = [range.start.instruction(), end - 1].map(|at| blocks[at as usize]);
            for block in (first..=last).map(BlockId::from_raw) {
                checker.claims[block].push(range);
            }
        }
        for (id, variable) in function.variables.iter_enumerated() {
            checker
                .fragments
                .entry(variable.source)
                .or_default()
                .push(id);
        }
        for block in function.blocks.indices() {
            for (index, step) in function.steps_of(block) {
                if let Step::Name(name) = step {
                    let steps = checker.name_steps.entry(function.names[name].label);
                    steps.or_default().push((block, index));
                }
            }
        }
        checker
    }

    /// For each block that a path from the entry reaches without passing `avoided`, the one before.
    fn search(&self, avoided: Option<BlockId>) -> IndexVec<BlockId, Option<BlockId>> {
        let mut parents = index_vec![None; self.successors.len()];
        let mut queue = VecDeque::from([(BlockId::new(0), BlockId::new(0))]);
        while let Some((from, block)) = queue.pop_front() {
            if Some(block) != avoided && parents[block].is_none() {
                parents[block] = Some(from);
                queue.extend(self.successors[block].iter().map(|&next| (block, next)));
            }
        }
        parents
    }

    fn walk(&mut self, path: &[BlockId]) -> Result<(), Box<Fault>> {
        let function = self.function;
        let mut run = Run {
            moved: function.frames.clone(),
            ..Run::default()
        };
        for &block in path {
            run.path.push(block);
            self.visits[block] += 1;
            let mut next = function.blocks[block].instructions.start;
            for (index, step) in function.steps_of(block) {
                match step {
                    Step::Instruction => {
                        self.confirm(&run, block, Point::before(next))?;
                        next += 1;
                    }
                    Step::Define(cell) | Step::Clobber(cell) => run.write(cell, cell, 0),
                    Step::Copy { to, from, bytes } => run.write(to, from, bytes),
                    Step::Call(call) => {
                        for &(cell, kept) in &function.calls[call] {
                            run.write(cell, cell, kept);
                        }
                        self.confirm(&run, block, Point::during(next - 1))?;
                    }
                    Step::Frame(frame, FrameChange::Establish) => run.moved[frame] = Some(0),
                    Step::Frame(frame, FrameChange::Lose) => run.moved[frame] = None,
                    Step::Frame(frame, FrameChange::Move(by)) => {
                        run.moved[frame] = run.moved[frame].map(|moved| moved + by);
                    }
                    Step::Name(name) => {
                        let name = function.names[name];
                        let sample = run.sample(name.part);
                        run.named.entry(name.label).or_default().push(sample);
                    }
                    Step::Assign(id) => {
                        self.assign(&mut run, &function.assignments[id], block, index)
                    }
                }
            }
        }
        Ok(())
    }

    fn assign(&self, run: &mut Run<'a>, assignment: &'a Assignment, block: BlockId, step: usize) {
        let variables = &self.function.variables;
        let own = &variables[assignment.variable];
        for other in &self.fragments[&own.source] {
            let bits = &variables[*other].bits;
            if bits.start < own.bits.end && own.bits.start < bits.end {
                run.variables.remove(other);
            }
        }
        let operands = self.function.operands_of(assignment).iter();
        let operands = operands.map(|&operand| match operand {
            Operand::Cell(part) => (Some(run.sample(part)), 0),
            Operand::Reference(label) => (
                None,
                run.named.get(&self.chain(label).0).map_or(0, Vec::len),
            ),
            Operand::Constant(_) | Operand::Frame(_) => (None, 0),
        });
        let assigned = Assigned {
            assignment,
            block,
            step,
            operands: operands.collect(),
        };
        run.variables.insert(assignment.variable, assigned);
    }

    /// The label that the substitutions lead to, and their narrowings, the last first.
    fn chain(&self, mut label: Label) -> (Label, Vec<(u16, u16)>) {
        let mut narrowings = Vec::new();
        for _ in 0..self.substitutions.len() {
            let Some(substitution) = self.substitutions.get(&label) else {
                break;
            };
            narrowings.extend(substitution.narrowed);
            label = substitution.to;
        }
        narrowings.reverse();
        (label, narrowings)
    }

    fn confirm(&mut self, run: &Run, block: BlockId, point: Point) -> Result<(), Box<Fault>> {
        if self.visits[block] > VISITS && !self.visits[block].is_multiple_of(VISITS) {
            return Ok(());
        }
        for index in 0..self.claims[block].len() {
            let range = self.claims[block][index];
            if !(range.start..range.end).contains(&point) {
                continue;
            }
            let is_right = run.variables.get(&range.variable).is_some_and(|assigned| {
                assigned.assignment.expression == range.expression
                    && assigned.operands.len() == range.places.len()
                    && (range.places.iter().enumerate())
                        .all(|(at, &place)| self.holds(run, assigned, at, place))
            });
            if !is_right {
                return Err(Box::new(Fault {
                    range: range.clone(),
                    point,
                    path: run.path.clone(),
                }));
            }
            self.confirmed += 1;
        }
        Ok(())
    }

    fn holds(&mut self, run: &Run, assigned: &Assigned, index: usize, place: Place) -> bool {
        let (function, assignment) = (self.function, assigned.assignment);
        let operand = function.operands_of(assignment)[index];
        let found = match place {
            Place::Constant(constant) => return operand == Operand::Constant(constant),
            Place::Frame { frame, moved } => {
                return operand == Operand::Frame(frame) && run.moved[frame] == Some(moved);
            }
            Place::Register(part) if !matches!(function.cells[part.cell], Cell::Slot(_)) => {
                run.sample(part)
            }
            Place::Slot { part, moved } => match function.cells[part.cell] {
                Cell::Slot(frame) if run.moved[frame] == Some(moved) => run.sample(part),
                _ => return false,
            },
            Place::Entry { cell, bytes }
                if assignment.allows_entry_value && function.cells[cell] == Cell::Argument =>
            {
                let tokens = Run::on_entry(cell);
                Sample {
                    tokens,
                    offset: 0,
                    bytes,
                }
            }
            Place::Register(_) | Place::Entry { .. } => return false,
        };
        let is_found = |sample: Sample| sample.narrowed(0, assignment.bytes).equals(found);
        let (sample, times_named) = assigned.operands[index];
        let Operand::Reference(label) = operand else {
            return sample.is_some_and(is_found);
        };
        let (label, narrowings) = self.chain(label);
        let is_found = |&sample: &Sample| {
            is_found(
                (narrowings.iter()).fold(sample, |sample, &(at, size)| sample.narrowed(at, size)),
            )
        };
        let history = run.named.get(&label).map_or(&[][..], Vec::as_slice);
        let (before, after) = history.split_at(times_named);
        before.last().is_some_and(is_found)
            || after.iter().any(is_found) && self.can_come_first(assigned, label)
    }

    /// Whether some path runs the assignment before the label's only name.
    fn can_come_first(&mut self, assigned: &Assigned, label: Label) -> bool {
        let [(block, step)] = self.name_steps[&label][..] else {
            return false;
        };
        if block == assigned.block {
            return assigned.step < step;
        }
        if !self.avoiding.contains_key(&block) {
            self.avoiding.insert(block, self.search(Some(block)));
        }
        self.avoiding[&block][assigned.block].is_some()
    }
}
