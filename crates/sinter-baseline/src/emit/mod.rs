//! Writes the machine code: the blocks in the input's order, then what rarely runs, then the tables.

mod assembler;
mod frame;
mod moves;
mod unwind;
mod values;

use crate::allocate::Allocation;
use crate::ops::*;
use crate::{Compiled, Exit, Field, Result, Target, valid};
use assembler::{Assembler, CALL, Label, Location, Memory, Opcode};
use moves::{Moves, SPARE_FLOATS, Source, in_register};

const BREAKPOINT: [u8; 1] = [0xcc];
const TRAP: [u8; 2] = [0x0f, 0x0b];
/// `lock orl $0, -8(%rsp)`
const FENCE: [u8; 6] = [0xf0, 0x83, 0x4c, 0x24, 0xf8, 0];
/// Fewer cases are tested one by one.
const LEAST_TABLE: usize = 4;
/// A table may have this many entries for each case, and more if it has all that can occur.
const MOST_SPARSENESS: [u64; 2] = [16, 256];

/// Code that comes after all blocks. Those with a label go back there.
enum Aside<'a> {
    Edge(u32),
    Log(u32, &'a [Operand], Label),
    Exit(&'a Op, u32, Label),
    /// For a call's operation and the edge that its exceptions take.
    Landing(u32, u32),
}

struct Emitter<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    code: Assembler,
    blocks: Vec<Label>,
    /// The block that will be written after the current one.
    next_block: Option<u32>,
    asides: Vec<(Label, Aside<'a>)>,
    tables: Vec<(Label, Vec<Label>)>,
    unwinding: unwind::Unwinding,
}

pub fn emit(function: &Function, allocation: &Allocation, exits: Vec<Exit>) -> Result<Compiled> {
    let mut code = Assembler::default();
    code.bytes.reserve(8 * function.ops.len() + 256);
    let mut emitter = Emitter {
        function,
        allocation,
        blocks: function.blocks.iter().map(|_| code.label()).collect(),
        code,
        next_block: None,
        asides: Vec::new(),
        tables: Vec::new(),
        unwinding: unwind::Unwinding::default(),
    };
    let all = (0..).zip(&function.blocks);
    let mut blocks = all.filter(|it| !it.1.ops.is_empty()).peekable();
    while let Some((number, block)) = blocks.next() {
        emitter.next_block = blocks.peek().map(|it| it.0);
        emitter.code.bind(emitter.blocks[number as usize]);
        for at in block
            .ops
            .clone()
            .filter(|&at| allocation.is_needed[at as usize])
        {
            emitter.op(at, block);
        }
    }
    emitter.next_block = None;
    while let Some((label, aside)) = emitter.asides.pop() {
        emitter.code.bind(label);
        emitter.aside(aside);
    }
    let mut code = emitter.code;
    let code_size = code.bytes.len();
    code.align(4);
    for (label, entries) in emitter.tables {
        let start = code.position();
        code.bind(label);
        entries.into_iter().for_each(|it| code.distance(it, start));
    }
    let [frames, description] = emitter
        .unwinding
        .write(&mut code, function, code_size as u32);
    valid(code.resolve_labels())?;
    Ok(Compiled {
        bytes: code.bytes,
        code_size,
        frames,
        description,
        relocations: code.relocations,
        exits,
    })
}

impl<'a> Emitter<'a> {
    fn op(&mut self, at: u32, block: &Block) {
        let function = self.function;
        let (op, first_edge) = (&function.ops[at as usize], block.edges.start);
        let inputs = function.inputs(op);
        match op.kind {
            Kind::Enter(transfer) => self.enter(op, &function.transfers[transfer as usize]),
            Kind::Call(transfer) => self.call(at, &function.transfers[transfer as usize]),
            Kind::TailCall(transfer) => self.tail_call(op, &function.transfers[transfer as usize]),
            Kind::Return(transfer) => self.leave(op, &function.transfers[transfer as usize]),
            Kind::X87(opcode, number) => self.x87(opcode, number, self.source(inputs[0])),
            Kind::X87Stack(bytes) => self.code.raw(&bytes),
            Kind::Fence => self.code.raw(&FENCE),
            Kind::Breakpoint => self.code.raw(&BREAKPOINT),
            Kind::Trap => self.code.raw(&TRAP),
            Kind::Probe(slot) => self.probe(slot, inputs),
            Kind::Exit(number) => self.unless_zero(Target::Exit(number), 64, |back| {
                Aside::Exit(op, number, back)
            }),
            Kind::Jump => self.take(first_edge),
            Kind::Branch(test) => {
                self.test(
                    test,
                    op.bits,
                    self.source(inputs[0]),
                    self.source(inputs[1]),
                );
                self.branch(test.flags, [first_edge, first_edge + 1]);
            }
            Kind::Switch(number) => {
                let Switch { cases, otherwise } = &function.switches[number as usize];
                let cases: Vec<_> = cases
                    .iter()
                    .map(|it| (it.0, self.edge_label(it.1)))
                    .collect();
                let otherwise = otherwise.map(|edge| self.edge_label(edge));
                let subject = self.register(self.source(inputs[0]), RAX);
                self.switch(subject, &cases, otherwise);
            }
            _ => {
                let result = op.results.clone().next().and_then(|it| self.location(it));
                if let Some((from, to)) = self.compute(op, result).zip(result) {
                    self.copy(to, in_register(from), RAX);
                }
            }
        }
    }

    fn set_aside(&mut self, aside: Aside<'a>) -> Label {
        let label = self.code.label();
        self.asides.push((label, aside));
        label
    }

    fn unless_zero(&mut self, word: Target, bits: u8, aside: impl FnOnce(Label) -> Aside<'a>) {
        let (word, back) = (Location::Memory(Memory::Near(word, 0)), self.code.label());
        self.code.alu_with(Alu::Compare, bits, word, 0);
        let aside = self.set_aside(aside(back));
        self.code.jump(Some(flags::UNEQUAL), aside);
        self.code.bind(back);
    }

    fn probe(&mut self, slot: u32, values: &'a [Operand]) {
        let counter = Location::Memory(Memory::Near(Target::Counter(slot), 0));
        self.code.op(Opcode::new(64, 0xff), 0, counter);
        self.unless_zero(Target::BurstRoom, 32, |back| Aside::Log(slot, values, back));
    }

    fn aside(&mut self, aside: Aside<'a>) {
        match aside {
            Aside::Edge(edge) => self.take(edge),
            Aside::Landing(call, edge) => {
                self.land(call);
                self.take(edge);
            }
            Aside::Log(slot, values, back) => {
                for (&value, to) in values.iter().zip([RCX, SPARE_FLOATS[1]]) {
                    self.set(to, self.source(value), RAX);
                }
                self.code.number(RAX, slot.into());
                self.code.raw(&[CALL]);
                self.code.relocate(Field::Relative, Target::Log, 0);
                self.code.jump(None, back);
            }
            Aside::Exit(op, number, back) => self.hand_over(op, number, back),
        }
    }

    fn moves_of(&self, edge: &Edge) -> impl Iterator<Item = (Location, Source)> {
        let moves = self.function.moves(edge).iter();
        let moves = moves.filter_map(|&(to, from)| Some((self.location(to)?, self.source(from))));
        moves.filter(|&(to, from)| Source::At(to) != from)
    }

    fn has_code(&self, edge: u32) -> bool {
        let edge = &self.function.edges[edge as usize];
        edge.probe.is_some() || self.moves_of(edge).next().is_some()
    }

    /// Where to jump in order to take an edge.
    fn edge_label(&mut self, edge: u32) -> Label {
        match self.has_code(edge) {
            true => self.set_aside(Aside::Edge(edge)),
            false => self.blocks[self.function.edges[edge as usize].to as usize],
        }
    }

    fn take(&mut self, edge: u32) {
        let edge = &self.function.edges[edge as usize];
        edge.probe.inspect(|&slot| self.probe(slot, &[]));
        self.copy_all(self.moves_of(edge).collect::<Moves>(), RAX);
        if self.next_block != Some(edge.to) {
            self.code.jump(None, self.blocks[edge.to as usize]);
        }
    }

    fn branch(&mut self, flags: u8, edges: [u32; 2]) {
        // How many jumps are guessed to be taken if this edge is the one that follows in line.
        let jumps = |[own, other]: [u32; 2]| {
            let [own_edge, other_edge] = [own, other].map(|it| &self.function.edges[it as usize]);
            own_edge.weight * f32::from(self.next_block != Some(own_edge.to))
                + other_edge.weight * (1.0 + f32::from(self.has_code(other)))
        };
        let [yes, no] = edges;
        let (flags, [own, other]) = match jumps([yes, no]) < jumps([no, yes]) {
            true => (flags ^ 1, [yes, no]),
            false => (flags, [no, yes]),
        };
        let other = self.edge_label(other);
        self.code.jump(Some(flags), other);
        self.take(own);
    }

    fn switch(&mut self, subject: Register, cases: &[(u64, Label)], otherwise: Option<Label>) {
        if cases.len() < LEAST_TABLE {
            let (tested, last) = match (otherwise, cases.split_last()) {
                (None, Some((last, tested))) => (tested, Some(last.1)),
                _ => (cases, otherwise),
            };
            for &(value, label) in tested {
                self.apply(Alu::Compare, 64, subject, Source::Number(value));
                self.code.jump(Some(flags::EQUAL), label);
            }
            last.inspect(|&label| self.code.jump(None, label));
            return;
        }
        let (least, width) = (cases[0].0, cases[cases.len() - 1].0 - cases[0].0);
        let sparseness = width / cases.len() as u64;
        if sparseness >= MOST_SPARSENESS[usize::from(otherwise.is_none())] {
            let ((low, high), above) = (cases.split_at(cases.len() / 2), self.code.label());
            self.apply(Alu::Compare, 64, subject, Source::Number(high[0].0));
            self.code.jump(Some(flags::NOT_BELOW), above);
            self.switch(subject, low, otherwise);
            self.code.bind(above);
            return self.switch(subject, high, otherwise);
        }
        let mut entries = vec![otherwise.unwrap_or(cases[0].1); width as usize + 1];
        (cases.iter()).for_each(|&(value, label)| entries[(value - least) as usize] = label);
        self.set(RAX, in_register(subject), RAX);
        self.apply(Alu::Subtract, 64, RAX, Source::Number(least));
        if let Some(otherwise) = otherwise {
            self.apply(Alu::Compare, 64, RAX, Source::Number(width));
            self.code.jump(Some(flags::ABOVE), otherwise);
        }
        let table = self.code.label();
        self.tables.push((table, entries));
        self.code.address(RCX, Memory::Label(table));
        self.extend(
            RAX,
            Location::Memory(Memory::At(RCX, Some((RAX, 2)), 0)),
            [32, 64],
            true,
        );
        self.code.alu(Alu::Add, 64, RAX, Location::Register(RCX));
        self.code
            .op(Opcode::new(32, 0xff), 4, Location::Register(RAX));
    }
}
