//! Turns the solver's ranges into the DWARF writer's history, one source variable after another.

use sinter_varloc::{Cell, CellId, Place, Range};

use super::expression::{
    AND, ARG, CONSTU, DEREF, DEREF_SIZE, ENTRY_VALUE, Expression, FRAGMENT, SHR, STACK_VALUE,
    operations, push_offset,
};
use super::list::List;
use super::read::{Home, Reader};
use crate::llvm::varloc::{History, Location, Operand};

pub fn write(reader: &Reader, ranges: &[Range], history: &mut History) {
    let function = &reader.function;
    // Each source's ranges as a linked list, in which an index past the end is the end.
    let mut firsts = vec![u32::MAX; reader.sources.len()];
    let mut nexts = vec![u32::MAX; ranges.len()];
    for (index, range) in ranges.iter().enumerate().rev() {
        let first = &mut firsts[function.variables[range.variable].source as usize];
        nexts[index] = std::mem::replace(first, index as u32);
    }
    let mut writer = Writer {
        reader,
        operands: Vec::new(),
        elements: Vec::new(),
    };
    let mut list = List::new(function);
    let (mut events, mut opened) = (Vec::new(), Vec::new());
    // Sources are numbered as they first appear, which is the order in which debuggers list them.
    for (source, mut next) in (0..).zip(firsts) {
        let Some(first) = ranges.get(next as usize) else {
            continue;
        };
        list.begin(function.variables[first.variable].scope);
        while let Some(range) = ranges.get(next as usize) {
            list.add(range);
            next = nexts[next as usize];
        }
        history.begin(source);
        let is_whole = (reader.expressions.get(first.expression).fragment).is_none();
        if is_whole && list.is_throughout() {
            if let Some(location) = writer.location(first) {
                history.throughout(&location);
            }
            continue;
        }
        // At one point, closings come first.
        events.clear();
        for (index, entry) in list.entries.iter().enumerate() {
            events.extend([(entry.start, true, index), (entry.end, false, index)]);
        }
        // Only fragments' ranges interleave.
        if (list.entries.iter()).any(|entry| entry.range.variable != first.variable) {
            events.sort_unstable();
        }
        opened.clear();
        opened.resize(list.entries.len(), None);
        for &(point, opens, index) in &events {
            if opens {
                let location = writer.location(list.entries[index].range);
                opened[index] = location.map(|location| history.open(point, &location));
            } else if let Some(entry) = opened[index] {
                history.close(point, entry);
            }
        }
        if opened.iter().any(Option::is_some) {
            history.end();
        }
    }
}

struct Writer<'a> {
    reader: &'a Reader,
    operands: Vec<Operand>,
    elements: Vec<u64>,
}

impl Writer<'_> {
    /// `None` if no register names the bytes that the range is in.
    fn location(&mut self, range: &Range) -> Option<Location<'_>> {
        let reader = self.reader;
        let expression = reader.expressions.get(range.expression);
        self.operands.clear();
        self.elements.clear();
        for &place in &range.places {
            self.operands.push(self.operand(place)?);
        }
        let mut is_indirect = expression.is_indirect;
        if expression.is_plain() {
            let source = reader.function.variables[range.variable].source;
            let bits = match &expression.fragment {
                Some(bits) => bits.end - bits.start,
                None => reader.sources[source as usize].bits,
            };
            is_indirect = self.plain(range.places[0], bits)?;
        } else {
            self.computed(expression, &range.places)?;
        }
        if let Some(bits) = &expression.fragment {
            self.elements
                .extend([FRAGMENT, bits.start, bits.end - bits.start]);
        }
        Some(Location {
            operands: self.operands[..].into(),
            expression: self.elements[..].into(),
            is_indirect,
            is_list: expression.is_list,
        })
    }

    fn register(&self, cell: CellId, offset: u16, bytes: u16) -> Option<u32> {
        match self.reader.homes[cell] {
            Home::Family(family) => self.reader.registers.holding(family, offset, bytes),
            Home::Object(_) => None,
        }
    }

    fn operand(&self, place: Place) -> Option<Operand> {
        let reader = self.reader;
        Some(Operand::register(match place {
            Place::Constant(number) => return Some(reader.constants[number as usize]),
            Place::Register(part) => self.register(part.cell, part.offset, part.bytes)?,
            Place::Entry { cell, bytes } => self.register(cell, 0, bytes)?,
            Place::Frame { frame, .. } => reader.stack.frames[frame].register,
            Place::Slot { part, .. } => match reader.function.cells[part.cell] {
                Cell::Slot(frame) => reader.stack.frames[frame].register,
                Cell::Register | Cell::Argument => return None,
            },
        }))
    }

    /// Describes a variable of `bits` that is the place itself. Returns whether it is in memory.
    fn plain(&mut self, place: Place, bits: u64) -> Option<bool> {
        // LLVM refers to a value that was extended with zeros by its narrow form.
        let is_extended = |bytes: u16| u64::from(bytes) * 8 < bits && bits <= 64;
        match place {
            Place::Constant(_) | Place::Frame { moved: 0, .. } => {}
            Place::Register(part) if !is_extended(part.bytes) => {}
            Place::Slot { part, moved } if !is_extended(part.bytes) => {
                self.slot_address(part, moved)?;
                return Some(true);
            }
            Place::Entry { bytes, .. } if !is_extended(bytes) => self.push_value(0, place)?,
            Place::Entry { .. } => return None,
            _ => {
                self.push_value(0, place)?;
                self.elements.push(STACK_VALUE);
            }
        }
        Some(false)
    }

    fn computed(&mut self, expression: &Expression, places: &[Place]) -> Option<()> {
        if !expression.is_list {
            self.push_value(0, places[0])?;
        }
        for operation in operations(&expression.body) {
            self.elements.extend(operation);
            if let [ARG, index] = *operation {
                self.push_value(index as usize, *places.get(index as usize)?)?;
            }
        }
        Some(())
    }

    fn slot_address(&mut self, part: sinter_varloc::Part, moved: i32) -> Option<()> {
        let Home::Object(index) = self.reader.homes[part.cell] else {
            return None;
        };
        let offset = self.reader.stack.object(index)?.offset + i64::from(part.offset);
        push_offset(&mut self.elements, offset - i64::from(moved));
        Some(())
    }

    /// Adds what turns the operand with this index into the place's value.
    fn push_value(&mut self, index: usize, place: Place) -> Option<()> {
        match place {
            Place::Constant(_) => {}
            Place::Entry { .. } => self.elements.extend([ENTRY_VALUE, 1]),
            Place::Frame { moved, .. } => push_offset(&mut self.elements, -i64::from(moved)),
            Place::Register(part) => {
                // LLVM would apply a subregister's mask to the operands after it too.
                self.operands[index] = Operand::register(self.register(part.cell, 0, 8)?);
                if part.offset + part.bytes > 8 {
                    return None;
                }
                if part.offset > 0 {
                    self.elements
                        .extend([CONSTU, 8 * u64::from(part.offset), SHR]);
                }
                if part.bytes < 8 {
                    self.elements
                        .extend([CONSTU, (1 << (8 * part.bytes)) - 1, AND]);
                }
            }
            Place::Slot { part, moved } => {
                self.slot_address(part, moved)?;
                match part.bytes {
                    8.. => self.elements.push(DEREF),
                    bytes => self.elements.extend([DEREF_SIZE, bytes.into()]),
                }
            }
        }
        Some(())
    }
}
