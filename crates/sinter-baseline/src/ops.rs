//! A function as operations that the processor has, on any number of virtual registers.
//!
//! Each register is set once, by an operation or by the moves on the edges into one block. An integer
//! is always zero-extended to 64 bits. Above a `float`'s bits there may be anything.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Target;

pub type Virtual = u32;

/// The general registers in the order of their encodings, and then the 16 of SSE.
pub type Register = u8;

pub const RAX: Register = 0;
pub const RCX: Register = 1;
pub const RDX: Register = 2;
pub const RBX: Register = 3;
pub const RSP: Register = 4;
pub const RBP: Register = 5;
pub const RSI: Register = 6;
pub const RDI: Register = 7;
pub const R11: Register = 11;
pub const XMM0: Register = 16;

pub const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, 8, 9];
pub const FLOAT_ARGUMENTS: u8 = 8;
/// The function keeps them in this order, just below the frame pointer.
pub const CALLEE_SAVED: [Register; 5] = [RBX, 12, 13, 14, 15];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Virtual(Virtual),
    /// For a floating-point number, its bits.
    Number(u64),
    /// An address, relative to the frame pointer.
    Frame(i32),
    /// The address of some bytes of the next call's arguments.
    Outgoing(i32),
    /// An address within reach of the code.
    Near(Target, i32),
}

pub const ZERO: Operand = Operand::Number(0);

/// By its number in the opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

/// By its number in the opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// By the last byte of its opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    Root = 0x51,
    Add = 0x58,
    Multiply = 0x59,
    /// From the operation's width to the other one.
    Resize = 0x5a,
    Subtract = 0x5c,
    Least = 0x5d,
    Divide = 0x5e,
    Greatest = 0x5f,
}

/// A state of the flags, by its number in the opcodes. The lowest bit negates it.
pub mod flags {
    pub const BELOW: u8 = 2;
    pub const NOT_BELOW: u8 = 3;
    pub const EQUAL: u8 = 4;
    pub const UNEQUAL: u8 = 5;
    pub const NOT_ABOVE: u8 = 6;
    pub const ABOVE: u8 = 7;
    pub const UNORDERED: u8 = 10;
    pub const ORDERED: u8 = 11;
    pub const LESS: u8 = 12;
    pub const NOT_LESS: u8 = 13;
    pub const NOT_GREATER: u8 = 14;
    pub const GREATER: u8 = 15;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Integers,
    Floats,
    /// Of the `long double`s at two addresses.
    Extended,
    /// Of the bits that both have, with zero.
    Bits,
}

/// A question about an operation's first two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    pub comparison: Comparison,
    pub flags: u8,
}

/// The rest of an address whose base and index are an operation's first two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Indexing {
    /// The logarithm of the index's factor.
    pub scale: u8,
    pub offset: i32,
}

/// Those that have a number find the rest in a list of [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Also between an integer and a floating-point register.
    Copy,
    Alu(Alu),
    Multiply,
    /// The upper half of a product.
    MultiplyHigh {
        is_signed: bool,
    },
    Divide {
        is_signed: bool,
        is_remainder: bool,
    },
    Shift(Shift),
    /// To the operation's width. An unsigned one also drops the bits above `from`.
    Extend {
        is_signed: bool,
        from: u8,
    },
    LowestBit,
    HighestBit,
    SwapBytes,
    Float(Float),
    /// From 64 signed bits.
    ToFloat,
    /// To 32 or 64 signed bits.
    ToInteger(u8),
    Set(Test),
    /// Gives its third input if the test holds, and else its fourth.
    Select(Test),
    Address(Indexing),
    Load(Indexing),
    ThreadPointer,

    VolatileLoad(Indexing),
    Store(Indexing),
    /// These take a plain address first, and give what was there.
    Exchange,
    FetchAnd(Alu),
    CompareExchange,
    Fence,
    /// An instruction of the x87 on an address: its opcode, and the number that goes on with that.
    X87(u8, u8),
    /// One on the x87's own stack.
    X87Stack([u8; 2]),
    /// Takes a multiple of 16 bytes from the stack.
    Reserve,
    SaveStack,
    RestoreStack,
    Breakpoint,
    Trap,
    /// Gives the arguments that come in registers.
    Enter(u32),
    /// Its first input is the callee.
    Call(u32),
    /// Counts in a slot. Before an indirect call it has the target and the vtable.
    Probe(u32),
    Exit(u32),

    /// These end a block. A jump takes its first edge, and so does a branch whose test holds.
    Jump,
    Branch(Test),
    Switch(u32),
    Return(u32),
    TailCall(u32),
}

impl Kind {
    /// Whether it is needed only for its result.
    pub fn is_pure(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Copy | Alu(_)
                | Multiply
                | MultiplyHigh { .. }
                | Divide { .. }
                | Shift(_)
                | Extend { .. }
                | LowestBit
                | HighestBit
                | SwapBytes
                | Float(_)
                | ToFloat
                | ToInteger(_)
                | Set(_)
                | Select(_)
                | Address(_)
                | Load(_)
                | ThreadPointer
        )
    }

    pub fn changes_rdx(self) -> bool {
        matches!(
            self,
            Self::MultiplyHigh { .. }
                | Self::Divide { .. }
                | Self::Exchange
                | Self::FetchAnd(_)
                | Self::CompareExchange
        )
    }
}

#[derive(Debug)]
pub struct Op {
    pub kind: Kind,
    /// 32 or 64, but in memory also 8 or 16. With a test it is the width of what is tested.
    pub bits: u8,
    pub inputs: Range<u32>,
    pub results: Range<Virtual>,
}

/// Where values cross between two functions.
#[derive(Debug, Default)]
pub struct Transfer {
    pub inputs: SmallVec<[Register; 8]>,
    pub results: SmallVec<[Register; 8]>,
    /// For a variadic callee, how many floating-point registers have arguments.
    pub float_count: Option<u8>,
    /// The callee is the address of a word that holds the real one.
    pub is_through_slot: bool,
    /// The edge that an exception takes.
    pub unwinds_to: Option<u32>,
}

#[derive(Debug)]
pub struct Switch {
    /// Values in rising order, with their edges.
    pub cases: Vec<(u64, u32)>,
    /// The edge of any other value, if there can be one.
    pub otherwise: Option<u32>,
}

/// The record that a continuation gets.
#[derive(Debug, Default)]
pub struct Record {
    /// The offset and the width of each input.
    pub fields: Vec<(i32, u8)>,
    pub size: i32,
}

/// What a landing pad asks of the personality routine, in order.
#[derive(Clone, Copy, Debug)]
pub enum Clause {
    /// By a number from one into [`Function::caught_types`].
    Catch(u32),
    AllowNone,
    Cleanup,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// There are none if it can't run.
    pub ops: Range<u32>,
    pub edges: Range<u32>,
    /// How often it is guessed to run in one call.
    pub weight: f32,
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, Default)]
pub struct Edge {
    pub to: u32,
    pub weight: f32,
    /// They happen at once.
    pub moves: Range<u32>,
    pub probe: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub is_float: bool,
    pub block: u32,
    /// `None` if edges set it.
    pub op: Option<u32>,
}

/// What a function must do to a continuation's result.
#[derive(Clone, Copy, Debug, Default)]
pub enum Widening {
    #[default]
    None,
    Signed(u8),
    Unsigned(u8),
}

#[derive(Debug, Default)]
pub struct Function {
    /// Block by block, in reverse postorder.
    pub ops: Vec<Op>,
    pub inputs: Vec<Operand>,
    pub definitions: Vec<Definition>,
    /// These two are numbered as in the bitcode.
    pub blocks: Vec<Block>,
    pub edges: Vec<Edge>,
    pub moves: Vec<(Virtual, Operand)>,
    pub transfers: Vec<Transfer>,
    pub switches: Vec<Switch>,
    pub records: Vec<Record>,
    /// The bytes below the frame pointer that are taken.
    pub frame_size: i32,
    pub outgoing_size: i32,
    /// Places in the frame: for all registers that may have arguments, for the address of a result
    /// in memory, and for an exception and its type's number.
    pub saved_arguments: Option<i32>,
    pub result_address: Option<i32>,
    pub exception: Option<i32>,
    pub widening: Widening,
    pub personality: Option<Target>,
    /// `None` stands for any.
    pub caught_types: Vec<Option<Target>>,
    /// It calls something like `setjmp`.
    pub is_reentered: bool,
}

pub fn span(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Function {
    pub fn inputs(&self, op: &Op) -> &[Operand] {
        &self.inputs[span(&op.inputs)]
    }

    pub fn moves(&self, edge: &Edge) -> &[(Virtual, Operand)] {
        &self.moves[span(&edge.moves)]
    }

    pub fn transfer(&self, op: &Op) -> Option<&Transfer> {
        match op.kind {
            Kind::Enter(at) | Kind::Call(at) | Kind::Return(at) | Kind::TailCall(at) => {
                Some(&self.transfers[at as usize])
            }
            _ => None,
        }
    }
}
