//! Makes the sites that the runtime patches.
//!
//! Inline assembly that branches would stop LLVM from merging, hoisting and vectorizing. So while
//! it optimizes, a site is a call of a pure function: is this vtable one that the link knew? A "no"
//! is always safe, and a "yes" stays true for that vtable. The calls that survive become assembly.

use sinter_job::rewrite::PATCH_SECTION;

use crate::llvm::ir::{Builder, Ir, Opcode, Value};

const MARKER: &str = "sinter.is_known_vtable";

/// The jump, and its idle form. On x86-64 that turns it into a `test` whose result nobody reads.
const X86_64: (&str, u32) = (".byte 0xe9\n.long ${0:l} - 1b - 5", 0xa9);
const AARCH64: (&str, u32) = ("b ${0:l}", 0xd503_201f);

pub(super) fn marker(ir: Ir<'_>) -> Value<'_> {
    ir.symbol(MARKER.as_bytes())
        .unwrap_or_else(|| ir.declare_predicate(MARKER))
}

pub fn lower(ir: Ir<'_>) {
    let Some(marker) = ir.symbol(MARKER.as_bytes()) else {
        return;
    };
    let (jump, idle) = if ir.is_x86() { X86_64 } else { AARCH64 };
    let assembly = format!(
        "1: {jump}\n.pushsection {PATCH_SECTION},\"awR?\"\n.balign 4\n\
         .long 1b - .\n.long ${{0:l}} - .\n.long {idle}, 0\n.popsection"
    );
    let constraints = match ir.is_x86() {
        true => "!i,~{memory},~{flags}",
        false => "!i,~{memory}",
    };
    for call in marker.users() {
        let branch = match call.users()[..] {
            [user] if user.opcode() == Some(Opcode::LLVMBr) && has_two_ways(user) => user,
            _ => branch_on(ir, call),
        };
        let ways = branch.successors();
        Builder::before(branch).assembly_branch(&assembly, constraints, ways[0], ways[1]);
        branch.erase();
        call.erase();
    }
    marker.erase_function();
}

fn has_two_ways(branch: Value<'_>) -> bool {
    matches!(branch.successors()[..], [yes, no] if yes != no)
}

/// Makes a new branch the only user of the call. Its other users must all get the same answer.
fn branch_on<'m>(ir: Ir<'m>, call: Value<'m>) -> Value<'m> {
    let (head, rest) = (call.block(), call.split_block());
    let (old_jump, detour) = (head.terminator(), head.function().append_block());
    Builder::at_end(detour).jump(rest);
    let answer = Builder::before(call).phi(call.ty());
    answer.add_incoming(ir.integer(1, 1), head);
    answer.add_incoming(ir.integer(1, 0), detour);
    call.replace_uses_with(answer);
    call.move_before(old_jump);
    let branch = Builder::before(old_jump).branch(call, rest, detour);
    old_jump.erase();
    branch
}
