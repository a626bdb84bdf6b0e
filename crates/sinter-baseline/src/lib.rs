//! Turns one function's bitcode straight into x86-64 code, for the first tier of `sinter run`.
//!
//! The compiler that wrote the bitcode has optimized it already. So this only has to keep values in
//! registers and use the processor's addressing, which it does in a small part of the time that
//! LLVM needs for worse code. Whatever it isn't sure of is [`Unsupported`], and is left to LLVM.
//!
//! | Phase | Job |
//! |---|---|
//! | `lower` | Breaks values into scalars, and instructions into the `ops` that the processor has |
//! | `allocate` | Drops unused operations, and gives each scalar one register or stack slot |
//! | `emit` | Writes the code, and the tables for unwinding it |

mod allocate;
mod attributes;
mod emit;
pub mod loops;
mod lower;
mod ops;
mod types;

use std::borrow::Cow;

use sinter_link::{Id, Program};
use sinter_plan::code::{Code, Graph};
use sinter_profile::training::{Estimate, Probe};

/// What a function has that only LLVM can compile. Invalid code is among that.
#[derive(Debug)]
pub struct Unsupported(pub Cow<'static, str>);

type Result<T> = std::result::Result<T, Unsupported>;

fn unsupported<T>(what: &'static str) -> Result<T> {
    Err(Unsupported(what.into()))
}

fn require(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        unsupported(otherwise)
    }
}

/// Unwraps what valid code always has.
fn valid<T>(found: Option<T>) -> Result<T> {
    found.ok_or(Unsupported(Cow::Borrowed("invalid code")))
}

/// How code comes to a symbol. All but the first have the number of a slot that holds the address.
#[derive(Clone, Copy, Debug)]
pub enum Symbol {
    Stub(u32),
    /// Within 2 GB of the code.
    Near(u32),
    Far(u32),
    /// The slot holds its offset from the thread pointer.
    ThreadLocal(u32),
}

pub trait Names {
    fn symbol(&self, id: Id) -> Option<Symbol>;
    /// A function of the C library or of the compiler's runtime.
    fn library(&self, name: &[u8]) -> Option<Symbol>;
}

/// An address that only the loader knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Stub(u32),
    Slot(u32),
    /// The address that a slot holds.
    Content(u32),
    /// A probe's word.
    Counter(u32),
    /// The word that holds a loop's continuation, or zero, by its place in [`Compiled::exits`].
    Exit(u32),
    /// A half word that is not zero while probes are to be logged.
    BurstRoom,
    /// The routine that logs a probe. It gets the slot in `eax`, an indirect call's target in `rcx`
    /// and its vtable in `xmm15`, and keeps all other registers.
    Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Four bytes, counted from their own end.
    Relative,
    /// The same, in a call or jump that can be patched in one store.
    Branch,
    /// Eight bytes.
    Absolute,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub at: u32,
    pub field: Field,
    pub target: Target,
    pub addend: i32,
}

/// A loop whose header can call a continuation, with a record of values.
#[derive(Clone, Debug)]
pub struct Exit {
    pub header: u32,
    /// The [number](loops::Loop::values) of each value, and its offset in the record.
    pub fields: Vec<(u32, u32)>,
}

/// Code and then its tables, which must be loaded at a multiple of 16.
#[derive(Debug)]
pub struct Compiled {
    pub bytes: Vec<u8>,
    pub code_size: usize,
    /// From here on the bytes are an `.eh_frame` section.
    pub frames: usize,
    /// Where in the bytes the function's own entry of that is.
    pub description: usize,
    pub relocations: Vec<Relocation>,
    pub exits: Vec<Exit>,
}

/// A direct call that is replaced by its callee, which has one block and no stack variable.
#[derive(Clone, Debug)]
pub struct Inlined<'c> {
    pub site: u32,
    pub callee: Id,
    pub code: &'c Code,
    /// All of the callee's own calls.
    pub inlined: Vec<Inlined<'c>>,
}

/// A function, and what to add to it.
pub struct Request<'r> {
    pub function: Id,
    pub code: &'r Code,
    pub graph: &'r Graph,
    pub estimate: &'r Estimate,
    /// Each with its slot.
    pub probes: &'r [(u32, Probe)],
    pub loops: &'r [loops::Loop],
    /// In the order of their sites.
    pub inlined: &'r [Inlined<'r>],
}

/// One thread keeps it for many functions of a program.
pub struct Compiler<'p> {
    program: &'p Program<'p>,
    names: &'p dyn Names,
    types: types::Types<'p>,
    attributes: attributes::Lists<'p>,
}

impl<'p> Compiler<'p> {
    pub fn new(program: &'p Program<'p>, names: &'p dyn Names) -> Self {
        Self {
            program,
            names,
            types: types::Types::new(program.store()),
            attributes: attributes::Lists::new(program.store()),
        }
    }

    pub fn compile(&mut self, request: &Request<'_>) -> Result<Compiled> {
        let (function, exits) = lower::lower(self, request)?;
        let allocation = allocate::allocate(&function, request.graph)?;
        emit::emit(&function, &allocation, exits)
    }
}
