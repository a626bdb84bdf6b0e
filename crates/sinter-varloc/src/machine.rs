//! Finds which value each cell holds at the start and end of each block.
//!
//! A value is what a cell held on entry, what a step defined, or a merge of different values where
//! paths join. A round takes the blocks in order, and assumes that cycles change nothing but what
//! earlier rounds saw them change. The first round whose assumptions all hold is the answer. This
//! needs no notion of a loop, so irreducible ones are no special case.

use index_vec::{IndexVec, define_index_type, index_vec};

use crate::function::widen;
use crate::graph::{ENTRY, Graph};
use crate::table::Table;
use crate::{BlockId, CellId, Function, NameId, Operand, Step};

define_index_type! {
    pub struct Value = u32;
    MAX_INDEX = (u32::MAX >> WIDTH_BITS) as usize;
}

/// Each cell's [`Content`].
pub type Contents = Table<32>;

const WIDTH_BITS: u32 = 3;
const WHOLE: u32 = (1 << WIDTH_BITS) - 1;

/// A value, and the logarithm of how many of its low bytes a cell has.
#[derive(Clone, Copy, PartialEq)]
pub struct Content(pub u32);

impl Content {
    pub const UNKNOWN: Content = Content(0);

    pub fn whole(value: Value) -> Content {
        Content(value.raw() << WIDTH_BITS | WHOLE)
    }

    pub fn of(table: &Contents, cell: CellId) -> Content {
        Content(table.get(cell.index()))
    }

    pub fn value(self) -> Value {
        Value::from_raw_unchecked(self.0 >> WIDTH_BITS)
    }

    pub fn bytes(self) -> u16 {
        match self.0 & WHOLE {
            _ if self == Content::UNKNOWN => 0,
            WHOLE => u16::MAX,
            width => 1 << width,
        }
    }

    pub fn narrowed(self, bytes: u16) -> Content {
        match bytes.checked_ilog2() {
            None => Content::UNKNOWN,
            Some(_) if bytes == u16::MAX => self,
            Some(width) => Content(self.0 & !WHOLE | (self.0 & WHOLE).min(width).min(WHOLE - 1)),
        }
    }
}

/// What a name found in its cell.
#[derive(Clone, Copy)]
pub struct Named {
    pub content: Content,
    /// The name's own instruction defined it.
    pub is_result: bool,
}

#[derive(Clone, Default)]
pub struct BlockValues {
    pub start: Contents,
    pub end: Contents,
    /// A span of [`Machine::merged`].
    merged: std::ops::Range<u32>,
}

/// How a cell differs between the paths to a block. The greatest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    Value,
    /// One value arrives on all, but on some only this many bytes of it.
    Width(u16),
}

impl Difference {
    fn between(one: Content, other: Content) -> Difference {
        if one.value() == other.value() {
            Difference::Width(one.bytes().min(other.bytes()))
        } else {
            Difference::Value
        }
    }
}

pub struct Machine {
    pub blocks: IndexVec<BlockId, BlockValues>,
    pub named: IndexVec<NameId, Named>,
    /// What each [`Operand::Cell`] found.
    pub read: Vec<Content>,
    /// The cell of each merge.
    merged: Vec<CellId>,
    cells: usize,
    steps: usize,
}

impl Machine {
    pub fn solve(function: &Function, graph: &Graph) -> Machine {
        let unnamed = Named {
            content: Content::UNKNOWN,
            is_result: false,
        };
        let mut machine = Machine {
            blocks: index_vec![BlockValues::default(); function.blocks.len()],
            named: index_vec![unnamed; function.names.len()],
            read: vec![Content::UNKNOWN; function.operands.len()],
            merged: Vec::new(),
            cells: function.cells.len(),
            steps: function.steps.len(),
        };
        let mut on_entry = Contents::new(machine.cells);
        for cell in 0..machine.cells {
            on_entry.set(cell, Content::whole(Value::new(1 + cell)).0);
        }
        let mut carried = index_vec![Vec::new(); function.blocks.len()];
        let mut differences = Differences {
            greatest: index_vec![None; machine.cells],
            cells: Vec::new(),
        };
        loop {
            machine.merged.clear();
            for &block in &graph.order {
                for &(cell, difference) in &carried[block] {
                    differences.add(cell, difference);
                }
                let earlier = graph.earlier(block);
                machine.blocks[block].start = match block {
                    ENTRY => on_entry.clone(),
                    _ => machine.blocks[earlier[0]].end.clone(),
                };
                machine.join(block, earlier, &mut differences);
                machine.run(function, block);
            }
            if !machine.find_carried(graph, &mut carried, &mut differences) {
                return machine;
            }
        }
    }

    pub fn value_count(&self) -> usize {
        1 + self.cells + self.steps + self.merged.len()
    }

    pub fn defined_at(&self, step: usize) -> Value {
        Value::new(1 + self.cells + step)
    }

    /// The cell that held the value when the function was entered.
    pub fn entry_cell(&self, value: Value) -> Option<CellId> {
        (1..=self.cells)
            .contains(&value.index())
            .then(|| CellId::new(value.index() - 1))
    }

    /// The cells in which different values meet at the block's start.
    pub fn merged_cells(&self, block: BlockId) -> &[CellId] {
        &self.merged[widen(&self.blocks[block].merged)]
    }

    /// The cell in which the value arises, if it is a merge at this block's start.
    pub fn merging_cell(&self, block: BlockId, value: Value) -> Option<CellId> {
        let merge = value.index().checked_sub(1 + self.cells + self.steps)?;
        let own = widen(&self.blocks[block].merged);
        own.contains(&merge).then(|| self.merged[merge])
    }

    fn join(&mut self, block: BlockId, earlier: &[BlockId], differences: &mut Differences) {
        for pair in earlier.windows(2) {
            let [one, other] = [0, 1].map(|at| &self.blocks[pair[at]].end);
            one.differences(other, |cell, one, other| {
                let difference = Difference::between(Content(one), Content(other));
                differences.add(CellId::new(cell), difference);
            });
        }
        let first = self.merged.len() as u32;
        for (cell, difference) in differences.drain() {
            let content = match difference {
                Difference::Width(bytes) => {
                    Content::of(&self.blocks[block].start, cell).narrowed(bytes)
                }
                Difference::Value => {
                    self.merged.push(cell);
                    Content::whole(Value::new(self.value_count() - 1))
                }
            };
            self.blocks[block].start.set(cell.index(), content.0);
        }
        self.blocks[block].merged = first..self.merged.len() as u32;
    }

    fn run(&mut self, function: &Function, block: BlockId) {
        let mut table = self.blocks[block].start.clone();
        let mut instruction = function.blocks[block].steps.start as usize;
        for (index, step) in function.steps_of(block) {
            match step {
                Step::Instruction => instruction = index,
                Step::Define(cell) => {
                    table.set(cell.index(), Content::whole(self.defined_at(index)).0);
                }
                Step::Clobber(cell) => table.set(cell.index(), Content::UNKNOWN.0),
                Step::Copy { to, from, bytes } => {
                    table.set(to.index(), Content::of(&table, from).narrowed(bytes).0);
                }
                Step::Call(call) => {
                    for &(cell, kept) in &function.calls[call] {
                        table.set(cell.index(), Content::of(&table, cell).narrowed(kept).0);
                    }
                }
                Step::Name(name) => {
                    let content = Content::of(&table, function.names[name].part.cell);
                    let own = self.defined_at(instruction)..self.defined_at(index);
                    let is_result = own.contains(&content.value());
                    self.named[name] = Named { content, is_result };
                }
                Step::Assign(assignment) => {
                    for at in widen(&function.assignments[assignment].operands) {
                        if let Operand::Cell(part) = function.operands[at] {
                            self.read[at] = Content::of(&table, part.cell);
                        }
                    }
                }
                Step::Frame(..) => {}
            }
        }
        self.blocks[block].end = table;
    }

    /// Notes what cycles change that this round assumed they don't, and says whether there is any.
    fn find_carried(
        &self,
        graph: &Graph,
        carried: &mut IndexVec<BlockId, Vec<(CellId, Difference)>>,
        differences: &mut Differences,
    ) -> bool {
        let mut found = false;
        for &block in &graph.order {
            let start = &self.blocks[block].start;
            let mut previous = start;
            for &latch in graph.later(block) {
                let end = &self.blocks[latch].end;
                previous.differences(end, |cell, _, arriving| {
                    let (cell, arriving) = (CellId::new(cell), Content(arriving));
                    let assumed = Content::of(start, cell);
                    let holds =
                        assumed.value() == arriving.value() && assumed.bytes() <= arriving.bytes();
                    if !holds && self.merging_cell(block, assumed.value()).is_none() {
                        differences.add(cell, Difference::between(assumed, arriving));
                        found = true;
                    }
                });
                previous = end;
            }
            carried[block].extend(differences.drain());
        }
        found
    }
}

/// Each cell's greatest difference, while one block is looked at.
struct Differences {
    greatest: IndexVec<CellId, Option<Difference>>,
    cells: Vec<CellId>,
}

impl Differences {
    fn add(&mut self, cell: CellId, difference: Difference) {
        match &mut self.greatest[cell] {
            Some(known) => *known = difference.min(*known),
            unknown => {
                *unknown = Some(difference);
                self.cells.push(cell);
            }
        }
    }

    /// In the order of their cells.
    fn drain(&mut self) -> impl Iterator<Item = (CellId, Difference)> {
        self.cells.sort_unstable();
        (self.cells.drain(..)).filter_map(|cell| Some((cell, self.greatest[cell].take()?)))
    }
}
