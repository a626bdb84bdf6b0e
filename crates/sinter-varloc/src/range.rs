//! The solver's output.

use smallvec::SmallVec;

use crate::{CellId, FrameId, Part, VariableId};

/// A position in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point(u32);

impl Point {
    /// The instruction's first byte.
    #[inline]
    pub fn before(instruction: u32) -> Point {
        Point(instruction * 2)
    }

    /// A call's last byte, where a debugger looks for the caller's variables while the callee runs.
    #[inline]
    pub fn during(call: u32) -> Point {
        Point(call * 2 + 1)
    }

    #[inline]
    pub fn instruction(self) -> u32 {
        self.0 / 2
    }

    #[inline]
    pub fn is_during(self) -> bool {
        self.0 % 2 == 1
    }
}

/// Where an operand of an expression is. `moved` is how far the frame's register has moved from
/// the value that offsets are counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Constant(u32),
    Register(Part),
    Slot {
        part: Part,
        moved: i32,
    },
    Frame {
        frame: FrameId,
        moved: i32,
    },
    /// The low bytes of what the register held when the function was entered.
    Entry {
        cell: CellId,
        bytes: u16,
    },
}

pub type Places = SmallVec<[Place; 1]>;

/// From `start` up to `end`, the variable is the expression over these places.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub variable: VariableId,
    pub start: Point,
    pub end: Point,
    pub expression: u32,
    pub places: Places,
}
