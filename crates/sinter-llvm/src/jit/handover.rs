//! Lets a running invocation leave the first tier in the middle of a loop.
//!
//! In first-tier code, each loop's header looks at a word in shared memory. Once that holds a
//! *continuation*, the header calls it with a record of the values that are live there, and
//! returns its result. A continuation is the function with a new entry, which loads the
//! values and jumps to the header. Stack variables stay in the first tier's frame.

use rustc_hash::{FxHashMap, FxHashSet};

use sinter_job::rewrite::{Anchor, Frame, Name, Test};

use super::EXITS;
use super::loops::{Exit, Loop};
use crate::llvm::ir::{Builder, Ir, Opcode, Predicate, Type, Value};

/// What a function promises through these is not true of a part of it.
const WHOLE_FUNCTION_ATTRIBUTES: [&str; 4] = ["memory", "speculatable", "allockind", "allocsize"];

fn calls(instruction: Value, intrinsic: &str) -> bool {
    instruction.is_call() && (instruction.callee().name()).starts_with(intrinsic.as_bytes())
}

/// Where a store of a value can stand. For an invoke that is a new block, at the function's end.
fn place_after(value: Value) -> Value {
    if value.opcode() != Some(Opcode::LLVMInvoke) {
        return value.next_place();
    }
    let block = value.split_edge(0).expect("a normal edge can be split");
    block.move_to_end();
    block.terminator()
}

/// Sets the offsets of the exits. Their loops share one record, which is kept up to date.
pub fn add_exits<'m>(ir: Ir<'m>, function: Value<'m>, loops: &mut [(Exit, Loop<'m>)]) {
    if loops.is_empty() {
        return;
    }
    let (mut fields, mut types) = (FxHashMap::default(), Vec::new());
    for &value in loops.iter().flat_map(|it| &it.1.values) {
        fields.entry(value).or_insert_with(|| {
            types.push(value.ty());
            types.len() as u32 - 1
        });
    }
    let (ty, pointer) = (ir.struct_type(&types), ir.pointer_type());
    let start = function.blocks()[0].instructions()[0];
    let record = Builder::before(start).alloca(ty);
    let keep = |builder: &Builder<'m>, value: Value<'m>| {
        builder.store(value, builder.field(ty, record, fields[&value]));
    };
    let (mut kept, mut all_phis) = (FxHashSet::default(), Vec::new());
    for (exit, found) in loops.iter_mut() {
        let mut phis = Vec::new();
        for (field, &value) in exit.fields.iter_mut().zip(&found.values) {
            field.1 = ir.offset_of_field(ty, fields[&value]);
            if found.is_own_phi(value) {
                phis.push(value);
            } else if kept.insert(value) {
                let place = (!value.is_parameter()).then(|| place_after(value));
                keep(&Builder::before(place.unwrap_or(start)), value);
            }
        }
        all_phis.push((found.header, phis));
    }
    let exits = ir.declare_array(EXITS, pointer, loops.len() as u64);
    let continuation_type = function.result_type().taking(&[pointer]);
    for (number, (header, phis)) in (0..).zip(&all_phis) {
        let first = header.instructions()[0];
        let first = match first.opcode() {
            Some(Opcode::LLVMPHI) => first.next_place(),
            _ => first,
        };
        let (rest, exit) = (first.split_block(), function.append_block());
        header.terminator().erase();
        let builder = Builder::at_end(*header);
        let continuation = builder.load(
            pointer,
            builder.element(pointer, exits, ir.integer(64, number)),
        );
        builder.branch(
            builder.compare(Predicate::LLVMIntNE, continuation, ir.address(0)),
            exit,
            rest,
        );
        let builder = Builder::at_end(exit);
        phis.iter().for_each(|&phi| keep(&builder, phi));
        builder.ret(builder.call_as(continuation_type, continuation, &[record]));
    }
}

/// A function on its way to becoming a continuation. Each live value has a stack slot, so that
/// inlining can neither remove it nor look through it.
pub struct Continuation<'m> {
    header: crate::llvm::ir::Block<'m>,
    /// Each phi of the header, and each slot with the type that it holds, by offset in the record.
    phis: Vec<(u32, Value<'m>)>,
    slots: Vec<(u32, Value<'m>, Type<'m>)>,
    /// The blocks that were appended, each with one edge.
    new_blocks: usize,
}

impl<'m> Continuation<'m> {
    pub fn prepare(function: Value<'m>, exit: &Exit, chosen: &Loop<'m>) -> Self {
        let blocks = function.blocks();
        // What only these use is not in the record.
        let instructions = blocks.iter().flat_map(|block| block.instructions());
        let has_bundles = |it: &Value| calls(*it, "llvm.assume") && it.operands().len() > 2;
        instructions.filter(has_bundles).for_each(Value::erase);
        let fields = exit
            .fields
            .iter()
            .map(|it| it.1)
            .zip(chosen.values.iter().copied());
        let (phis, live): (Vec<_>, Vec<_>) = fields.partition(|it| chosen.is_own_phi(it.1));
        let slot = |(offset, value): (u32, Value<'m>)| {
            let slot = Builder::before(blocks[0].instructions()[0]).alloca(value.ty());
            move_to_slot(value, slot);
            (offset, slot, value.ty())
        };
        Self {
            header: chosen.header,
            phis,
            slots: live.into_iter().map(slot).collect(),
            new_blocks: function.blocks().len() - blocks.len(),
        }
    }

    /// Fits the root's frame to a function that has slots, and that doesn't start at its entry.
    pub fn adapt(&self, function: Value<'m>, root: Name, frame: &mut Frame<Name>) {
        restrict(frame, root);
        if let Some(weights) = &mut frame.weights {
            weights.edges.extend(vec![0; self.new_blocks]);
        }
        let instructions = function
            .blocks()
            .into_iter()
            .flat_map(|it| it.instructions());
        let sites: Vec<Value> = instructions.filter(|it| it.is_site()).collect();
        let slots: FxHashSet<Value> = self.slots.iter().map(|it| it.1).collect();
        let source = |it: &Value<'m>| {
            it.is_instruction()
                .then(|| it.operands().first().copied())?
        };
        for dispatch in &mut frame.dispatches {
            let Some(table) = dispatch.table else {
                continue;
            };
            // The way from the table to the callee may now lead through a slot.
            let callee = sites.get(dispatch.site as usize).map(|call| call.callee());
            let mut way = std::iter::successors(callee, source).take(2 + usize::from(table.steps));
            if way.any(|step| slots.contains(&step)) {
                dispatch.table = None;
                let tested = dispatch
                    .targets
                    .iter_mut()
                    .filter(|it| it.test != Test::Proved);
                tested.for_each(|target| target.test = Test::Method);
            }
        }
    }

    /// Returns the continuation, which still has the blocks that it can't reach.
    pub fn finish(self, ir: Ir<'m>, function: Value<'m>) -> Value<'m> {
        let old_start = function.blocks()[0].instructions();
        // Should the loop still depend on one of these, the verifier will say so.
        for parameter in function.parameters() {
            parameter
                .replace_uses_with(Builder::before(old_start[0]).freeze(parameter.ty().poison()));
        }
        let ty = function.result_type().taking(&[ir.pointer_type()]);
        let continuation = function.move_body(Some(ty));
        (WHOLE_FUNCTION_ATTRIBUTES.iter()).for_each(|name| continuation.remove_attribute(name));
        let (entry, record) = (continuation.append_block(), continuation.parameters()[0]);
        entry.move_to_start();
        let builder = Builder::at_end(entry);
        let is_variable =
            |it: &Value| it.opcode() == Some(Opcode::LLVMAlloca) && it.operands()[0].is_constant();
        (old_start.into_iter().filter(is_variable)).for_each(|variable| builder.adopt(variable));
        let load = |offset: u32, ty| {
            let offset = ir.integer(64, offset.into());
            builder.load_unaligned(ty, builder.element(ir.integer_type(8), record, offset))
        };
        for &(field, slot, ty) in &self.slots {
            builder.store(load(field, ty), slot);
        }
        for &(field, phi) in &self.phis {
            phi.add_incoming(load(field, phi.ty()), entry);
        }
        builder.jump(self.header);
        continuation
    }
}

/// The root is no longer its input, so it can't be inlined into itself. And no guard may be hoisted,
/// since that would rebuild the loop that is to be entered.
fn restrict(frame: &mut Frame<Name>, root: Name) {
    let tables = frame.dispatches.iter_mut().flat_map(|it| &mut it.table);
    tables.for_each(|table| table.anchor = Anchor::Own);
    frame.inlines.retain(|inline| inline.callee != root);
    (frame.inlines.iter_mut()).for_each(|inline| restrict(&mut inline.frame, root));
}

fn move_to_slot<'m>(value: Value<'m>, slot: Value<'m>) {
    let place = (!value.is_parameter()).then(|| place_after(value));
    let users: Vec<Value> = value.users();
    if let Some(place) = place {
        Builder::before(place).store(value, slot);
    }
    let mut seen = FxHashSet::default();
    let mut loads: FxHashMap<Value, Value> = FxHashMap::default();
    for user in users.into_iter().filter(|&user| seen.insert(user)) {
        if calls(user, "llvm.lifetime.") {
            user.erase();
            continue;
        }
        let operands = user.operands().into_iter().enumerate();
        for (at, _) in operands.filter(|&(_, operand)| operand == value) {
            let place = match user.opcode() {
                Some(Opcode::LLVMPHI) => user.incoming_block(at).terminator(),
                _ => user,
            };
            let load = || Builder::before(place).load(value.ty(), slot);
            user.set_operand(at, *loads.entry(place).or_insert_with(load));
        }
    }
}
