//! Makes the addresses of labels mean the same in every compiled version of a function.
//!
//! A program may keep such an address in its data for as long as it runs. So it only ever sees the
//! label's [number](sinter_job::rewrite), plus one, and each version's computed jumps look that up
//! in a table of their own.

use rustc_hash::FxHashSet;

use crate::llvm::ir::{Builder, Ir, Opcode, Value};

/// Changes no block, edge or site.
pub fn number<'m>(ir: Ir<'m>, function: Value<'m>) {
    let blocks = function.blocks();
    for (number, block) in (1..).zip(&blocks) {
        if let Some(address) = block.taken_address() {
            address.replace_uses_with(ir.address(number));
        }
    }
    let mut jumps: Vec<Value> = blocks.iter().map(|block| block.terminator()).collect();
    jumps.retain(|jump| jump.opcode() == Some(Opcode::LLVMIndirectBr));
    if jumps.is_empty() {
        return;
    }
    let targets: FxHashSet<_> = jumps.iter().flat_map(|jump| jump.successors()).collect();
    let mut addresses = vec![ir.address(0)];
    addresses.extend(blocks.iter().map(|block| match targets.contains(block) {
        true => block.address(),
        false => ir.address(0),
    }));
    let (table, pointer) = (ir.pointer_table(&addresses), ir.pointer_type());
    for jump in jumps {
        let builder = Builder::before(jump);
        let number = builder.to_integer(jump.operands()[0], ir.integer_type(64));
        jump.set_operand(
            0,
            builder.load(pointer, builder.element(pointer, table, number)),
        );
    }
}
