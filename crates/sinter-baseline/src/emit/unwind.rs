//! The tables with which debuggers and exceptions find their way through a function's frame.

use std::ops::Range;

use hashbrown::HashMap;

use super::assembler::{Assembler, Label};
use crate::Field;
use crate::ops::{Clause, Function, RBX, Register};

/// DWARF's instructions for frames. Those with `LOW` take an operand in their low bits.
const ADVANCE_LOW: u8 = 0x40;
const ADVANCE_FAR: u8 = 0x04;
const SAVED_LOW: u8 = 0x80;
const REMEMBER: u8 = 0x0a;
const RESTORE: u8 = 0x0b;
const FRAME_IS: u8 = 0x0c;
/// DWARF's numbers for the registers whose encodings are other ones.
const RBP: u8 = 6;
const RSP: u8 = 7;
const RETURN_ADDRESS: u8 = 16;
/// Formats of pointers.
const ABSOLUTE: u8 = 0x00;
const OFFSET: u8 = 0x03;
const RELATIVE: u8 = 0x1b;
const OMITTED: u8 = 0xff;
/// Places in the frame are counted in words, downwards.
const MINUS_EIGHT: u8 = 0x78;

/// A signed number of any length, which also reads as an unsigned one if it isn't negative.
fn push_number(bytes: &mut Vec<u8>, mut number: i64) {
    while !(-64..64).contains(&number) {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8 & 0x7f);
}

#[derive(Default)]
pub struct Unwinding {
    instructions: Vec<u8>,
    position: u32,
    /// In the order of the code: calls, where their exceptions land, and the blocks of their pads.
    catches: Vec<(Range<u32>, Label, u32)>,
}

impl Unwinding {
    fn at(&mut self, position: u32, instructions: &[u8]) {
        match position - std::mem::replace(&mut self.position, position) {
            step @ ..64 => self.instructions.push(ADVANCE_LOW | step as u8),
            step => self
                .instructions
                .extend([ADVANCE_FAR].into_iter().chain(step.to_le_bytes())),
        }
        self.instructions.extend(instructions);
    }

    pub fn pushed_frame_pointer(&mut self, position: u32) {
        self.at(position, &[FRAME_IS, RSP, 16, SAVED_LOW | RBP, 2]);
    }

    pub fn set_frame_pointer(&mut self, position: u32) {
        self.at(position, &[FRAME_IS, RBP, 16]);
    }

    /// The places are relative to the frame pointer.
    pub fn saved(&mut self, position: u32, registers: impl Iterator<Item = (Register, i32)>) {
        for (register, place) in registers {
            debug_assert!(register == RBX || register >= 8);
            self.at(position, &[SAVED_LOW | register, (2 - place / 8) as u8]);
        }
    }

    pub fn without_frame(&mut self, range: Range<u32>) {
        self.at(range.start, &[REMEMBER, FRAME_IS, RSP, 8]);
        self.at(range.end, &[RESTORE]);
    }

    pub fn catch(&mut self, call: Range<u32>, landing: Label, pad: u32) {
        self.catches.push((call, landing, pad));
    }

    /// Returns where `.eh_frame` starts, and where the function's entry in it does.
    pub fn write(self, code: &mut Assembler, function: &Function, size: u32) -> [usize; 2] {
        let handlers = function
            .personality
            .map(|_| self.write_handlers(code, function, size));
        let relative = |code: &mut Assembler, to: u32| {
            code.raw(&to.wrapping_sub(code.position()).to_le_bytes());
        };
        code.align(8);
        let common = entry(code, |code| {
            let augmentation: &[u8] = if handlers.is_some() {
                b"zRLP\0"
            } else {
                b"zR\0"
            };
            code.raw(
                &[
                    &[0, 0, 0, 0, 1],
                    augmentation,
                    &[1, MINUS_EIGHT, RETURN_ADDRESS],
                ]
                .concat(),
            );
            match function.personality {
                Some(routine) => {
                    code.raw(&[11, RELATIVE, RELATIVE, ABSOLUTE]);
                    code.relocate(Field::Absolute, routine, 0);
                }
                None => code.raw(&[1, RELATIVE]),
            }
            code.raw(&[FRAME_IS, RSP, 8, SAVED_LOW | RETURN_ADDRESS, 1]);
        });
        let own = entry(code, |code| {
            code.raw(&(code.position() - common as u32).to_le_bytes());
            relative(code, 0);
            code.raw(&size.to_le_bytes());
            code.raw(&[handlers.map_or(0, |_| 4)]);
            handlers.inspect(|&start| relative(code, start));
            code.raw(&self.instructions);
        });
        code.raw(&[0; 4]);
        [common, own]
    }

    /// Writes what the personality routine reads, and returns where that starts.
    fn write_handlers(&self, code: &mut Assembler, function: &Function, size: u32) -> u32 {
        let (mut sites, mut actions, mut done) = (Vec::new(), Vec::new(), 0);
        let mut first_actions: HashMap<u32, usize> = HashMap::new();
        let mut site = |range: Range<u32>, landing: u32, action: usize| {
            sites.extend(
                [range.start, range.len() as u32, landing]
                    .map(u32::to_le_bytes)
                    .as_flattened(),
            );
            push_number(&mut sites, action as i64);
        };
        // An exception from a call that isn't listed would end the program.
        for (call, landing, pad) in &self.catches {
            let clauses = &function.blocks[*pad as usize].clauses;
            let action = first_actions
                .entry(*pad)
                .or_insert_with(|| push_actions(&mut actions, clauses));
            site(std::mem::replace(&mut done, call.end)..call.start, 0, 0);
            site(call.clone(), code.place_of(*landing).unwrap_or(0), *action);
        }
        site(done..size, 0, 0);

        let mut tables = vec![OFFSET];
        push_number(&mut tables, sites.len() as i64);
        tables.extend(sites.into_iter().chain(actions));
        let (start, mut head) = (code.position(), vec![OMITTED, ABSOLUTE]);
        push_number(
            &mut head,
            (tables.len() + 8 * function.caught_types.len()) as i64,
        );
        code.raw(&[head, tables].concat());
        for &ty in function.caught_types.iter().rev() {
            match ty {
                Some(ty) => code.relocate(Field::Absolute, ty, 0),
                None => code.raw(&[0; 8]),
            }
        }
        // The list of no types, for `AllowNone`.
        code.raw(&[0]);
        start
    }
}

/// Returns the offset of the first one plus one, or zero if there is none.
fn push_actions(actions: &mut Vec<u8>, clauses: &[Clause]) -> usize {
    let first = clauses.first().map_or(0, |_| actions.len() + 1);
    for (count, clause) in (1..).zip(clauses) {
        let filter = match *clause {
            Clause::Catch(number) => number.into(),
            Clause::AllowNone => -1,
            Clause::Cleanup => 0,
        };
        push_number(actions, filter);
        actions.push((count < clauses.len()).into());
    }
    first
}

/// Writes one entry of `.eh_frame` after its length, and returns where that starts.
fn entry(code: &mut Assembler, write: impl FnOnce(&mut Assembler)) -> usize {
    let start = code.bytes.len();
    code.raw(&[0; 4]);
    write(code);
    code.align(8);
    let length = (code.bytes.len() - start - 4) as u32;
    code.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
    start
}
