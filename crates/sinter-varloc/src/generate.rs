//! Makes functions for testing the solver.

use fastrand::Rng;
use smallvec::smallvec;

use crate::{
    Assignment, BlockId, CallId, Cell, CellId, FrameChange, FrameId, Function, Label, Operand,
    Part, Scope, ScopeId, Step, Substitution, Variable, VariableId,
};

const FRAME: FrameId = FrameId::from_raw_unchecked(0);
const CALL: CallId = CallId::from_raw_unchecked(0);

/// A small function with every kind of step and operand, and any shape of control flow.
///
/// It has few cells and variables, so that they meet often.
pub fn tangled(seed: u64) -> Function {
    let mut random = Rng::with_seed(seed);
    let blocks = random.usize(1..14);
    let (registers, slots) = (random.usize(2..6), random.usize(..3));
    let mut maker = Maker::new(random, registers, slots);
    maker.label_count = maker.random.u32(1..3 * blocks as u32 + 2);
    let scopes = maker.random.usize(1..5);
    for source in 0..maker.random.u32(1..5) {
        let scope = ScopeId::new(maker.random.usize(..scopes));
        let all = [0..64, 0..32, 32..64, 16..48];
        for bits in all
            .into_iter()
            .take(maker.random.choice([1, 1, 3, 4]).unwrap_or(1))
        {
            maker.function.variables.push(Variable {
                scope,
                source,
                bits,
            });
        }
    }
    for _ in 0..maker.random.u8(..4) {
        let from = Label(maker.random.u32(..maker.label_count), 1);
        let narrowings = [None, None, Some((0, 4)), Some((1, 1))];
        let narrowed = maker.random.choice(narrowings).flatten();
        let to = maker.label();
        if maker
            .function
            .substitutions
            .iter()
            .all(|one| one.from != from)
        {
            maker
                .function
                .substitutions
                .push(Substitution { from, to, narrowed });
        }
    }
    for index in 0..blocks {
        let block = maker.function.start_block(maker.random.u8(..8) == 0);
        for _ in 0..maker.random.u8(..7) {
            maker.anything();
        }
        if index + 1 < blocks && maker.random.u8(..8) > 0 {
            maker.function.edges.push((block, block + 1));
        }
        for _ in 0..maker.random.choice([0, 0, 1, 1, 2]).unwrap_or(0) {
            let target = BlockId::new(maker.random.usize(..blocks));
            maker.function.edges.push((block, target));
        }
    }
    let Maker {
        mut function,
        mut random,
        ..
    } = maker;
    for index in 0..scopes {
        let parent = (index > 0).then(|| ScopeId::new(random.usize(..index)));
        let all = 0..function.instruction_count();
        let outer = parent.map_or(smallvec![all], |parent| {
            function.scopes[parent].instructions.clone()
        });
        let pieces = outer.into_iter().flatten().map(|at| at..at + 1);
        let instructions = pieces
            .filter(|_| index == 0 || random.u8(..3) > 0)
            .collect();
        function.scopes.push(Scope {
            parent,
            instructions,
        });
    }
    function
}

/// A function like those that heavy inlining leaves: a chain of `4 * links` blocks, with diamonds,
/// loops and a shared exit, and `20 * links` assignments.
///
/// Each link has a scope of its own. It also gives the outermost scope a constant and a spilled
/// value that last to the end, so a solver that restates variables in each block is quadratic.
pub fn chain(links: usize) -> Function {
    const REGISTERS: usize = 12;
    let mut maker = Maker::new(Rng::with_seed(1), REGISTERS, links);
    maker.function.frames[FRAME] = Some(0);
    let root = maker.function.scopes.push(Scope::default());
    let exit = BlockId::new(4 * links);
    for link in 0..links {
        let scope = maker.function.scopes.next_idx();
        let first = maker.function.instruction_count();
        let locals = [(); 4].map(|()| maker.variable(scope));
        let [head, left, right, tail] = [0, 1, 2, 3].map(|at| BlockId::new(4 * link + at));
        for block in [head, left, right, tail] {
            maker.function.start_block(false);
            for (at, &local) in locals.iter().enumerate() {
                maker.compute(local, CellId::new((link + at) % REGISTERS));
            }
            if block == head {
                let [constant, spilled, passing, copy] = [(); 4].map(|()| maker.variable(root));
                maker.assign(constant, 0, [Operand::Constant(link as u32)]);
                let (from, to) = (
                    CellId::new((link + 4) % REGISTERS),
                    CellId::new(REGISTERS + link),
                );
                maker.compute(passing, from);
                maker.assign(spilled, 0, [Operand::Cell(whole(from))]);
                maker.assign(copy, 1, [Operand::Cell(whole(from))]);
                maker.instruction(Step::Copy { to, from, bytes: 8 });
            }
            maker.instruction(if block == left {
                Step::Call(CALL)
            } else {
                Step::Clobber(CellId::new(0))
            });
        }
        let edges = [
            (head, left),
            (head, right),
            (left, tail),
            (right, tail),
            (tail, tail + 1),
        ];
        maker.function.edges.extend(edges);
        maker.function.edges.push(if link % 2 == 0 {
            (tail, head)
        } else {
            (right, exit)
        });
        let instructions = smallvec![first..maker.function.instruction_count()];
        let parent = Some(root);
        maker.function.scopes.push(Scope {
            parent,
            instructions,
        });
    }
    maker.function.start_block(false);
    maker.instruction(Step::Frame(FRAME, FrameChange::Lose));
    let all = 0..maker.function.instruction_count();
    maker.function.scopes[root].instructions.push(all);
    maker.function
}

fn whole(cell: CellId) -> Part {
    Part {
        cell,
        offset: 0,
        bytes: 8,
    }
}

struct Maker {
    function: Function,
    random: Rng,
    label_count: u32,
}

impl Maker {
    fn new(mut random: Rng, registers: usize, slots: usize) -> Maker {
        let mut function = Function::default();
        let kinds = [Cell::Argument, Cell::Register].into_iter().cycle();
        function.cells.extend(kinds.take(registers));
        function.cells.extend(vec![Cell::Slot(FRAME); slots]);
        function.frames.push((random.u8(..4) > 0).then_some(0));
        let spoiled = (0..registers / 2).map(|at| (CellId::new(at), 0));
        let halved = (CellId::new(registers - 1), 4);
        function.calls.push(spoiled.chain([halved]).collect());
        Maker {
            function,
            random,
            label_count: 0,
        }
    }

    fn variable(&mut self, scope: ScopeId) -> VariableId {
        let source = self.function.variables.len() as u32;
        let bits = 0..64;
        self.function.variables.push(Variable {
            scope,
            source,
            bits,
        })
    }

    fn instruction(&mut self, effect: Step) {
        self.function.push(Step::Instruction);
        self.function.push(effect);
    }

    fn assign(
        &mut self,
        variable: VariableId,
        expression: u32,
        operands: impl IntoIterator<Item = Operand>,
    ) {
        let operands = self.function.add_operands(operands);
        self.function.assign(Assignment {
            variable,
            expression,
            allows_entry_value: operands.len() == 1,
            operands,
            bytes: if variable.index().is_multiple_of(2) {
                8
            } else {
                4
            },
        });
    }

    /// An instruction whose result the variable refers to.
    fn compute(&mut self, variable: VariableId, cell: CellId) {
        let label = Label(self.function.names.len() as u32, 0);
        self.instruction(Step::Define(cell));
        self.function.name(label, whole(cell));
        self.assign(variable, 0, [Operand::Reference(label)]);
    }

    fn cell(&mut self) -> CellId {
        CellId::new(self.random.usize(..self.function.cells.len()))
    }

    fn label(&mut self) -> Label {
        Label(
            self.random.u32(..self.label_count),
            u32::from(self.random.u8(..6) == 0),
        )
    }

    fn operand(&mut self) -> Operand {
        match self.random.u8(..10) {
            0 => Operand::Constant(self.random.u32(..2)),
            1 => Operand::Frame(FRAME),
            2..6 => Operand::Reference(self.label()),
            _ => Operand::Cell(whole(self.cell())),
        }
    }

    fn anything(&mut self) {
        let (to, from) = (self.cell(), self.cell());
        let variable = VariableId::new(self.random.usize(..self.function.variables.len()));
        let label = Label(self.random.u32(..self.label_count), 0);
        match self.random.u8(..20) {
            0..4 => {
                self.instruction(Step::Define(to));
                self.function.name(label, whole(to));
                if self.random.bool() {
                    self.assign(variable, 0, [Operand::Reference(label)]);
                }
            }
            4..10 => {
                let bytes = self.random.choice([8, 8, 8, 4, 1]).unwrap_or(8);
                self.instruction(Step::Copy { to, from, bytes });
            }
            10 => self.instruction(Step::Call(CALL)),
            11 => self.instruction(Step::Clobber(to)),
            12 => {
                use FrameChange::{Establish, Lose, Move};
                let change = self
                    .random
                    .choice([Establish, Establish, Move(8), Move(-8), Lose]);
                self.instruction(Step::Frame(FRAME, change.unwrap_or(Lose)));
            }
            13 => self.function.name(label, whole(to)),
            _ => {
                let count = self.random.choice([0, 1, 1, 1, 1, 1, 1, 2]).unwrap_or(1);
                let operands = Vec::from_iter((0..count).map(|_| self.operand()));
                let expression = u32::from(self.random.u8(..8) == 0);
                self.assign(variable, expression, operands);
            }
        }
    }
}
