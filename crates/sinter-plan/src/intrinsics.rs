//! The intrinsics that the planner tells apart.

use sinter_link::{Id, Program};

pub const TYPE_TESTS: [&[u8]; 2] = [b"llvm.type.test", b"llvm.public.type.test"];

/// How the names of those start that only tell the optimizer something.
const HINTS: [&[u8]; 6] = [
    b"llvm.assume",
    b"llvm.dbg.",
    b"llvm.experimental.noalias.",
    b"llvm.invariant.",
    b"llvm.lifetime.",
    b"llvm.pseudoprobe",
];

/// Whether a call of the function leaves no code. If it claims to write, that is only so that it
/// stays in its place.
pub fn is_free(program: &Program<'_>, function: Id) -> bool {
    let symbol = program.symbol(function);
    let name = symbol.name();
    symbol.is_intrinsic()
        && (TYPE_TESTS.contains(&name) || HINTS.iter().any(|hint| name.starts_with(hint)))
}
