//! Instructions, and calls in particular.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target_machine::LLVMTargetMachineRef;

use super::{Block, Opcode, Value, llvm};
use crate::llvm::Machine;

unsafe extern "C" {
    fn sinter_inline_call(call: LLVMValueRef, machine: LLVMTargetMachineRef, stack: u64) -> bool;
    fn sinter_guard_call(call: LLVMValueRef, to: LLVMValueRef, odds: LLVMValueRef) -> LLVMValueRef;
    fn sinter_split_block(first: LLVMValueRef) -> LLVMBasicBlockRef;
    fn sinter_split_edge(terminator: LLVMValueRef, successor: u32) -> LLVMBasicBlockRef;
}

impl<'m> Value<'m> {
    pub(super) fn instruction(self) -> LLVMValueRef {
        self.to(LLVMIsAInstruction)
    }

    fn call(self) -> LLVMValueRef {
        assert!(self.is_call());
        self.0
    }

    /// `None` for what is not an instruction.
    pub fn opcode(self) -> Option<Opcode> {
        (self.is_instruction()).then(|| llvm!(LLVMGetInstructionOpcode(self.0)))
    }

    pub fn block(self) -> Block<'m> {
        Block::of(llvm!(LLVMGetInstructionParent(self.instruction())))
    }

    /// Ends all handles to the instruction, which must have no users.
    pub fn erase(self) {
        assert!(self.users().is_empty());
        llvm!(LLVMInstructionEraseFromParent(self.instruction()));
    }

    pub fn successors(self) -> Vec<Block<'m>> {
        let count = llvm!(LLVMGetNumSuccessors(self.to(LLVMIsATerminatorInst)));
        let successor = |at| Block::of(llvm!(LLVMGetSuccessor(self.0, at)));
        (0..count).map(successor).collect()
    }

    /// The old successor's phis stay as they are.
    pub fn set_successor(self, at: usize, block: Block<'m>) {
        assert!(at < llvm!(LLVMGetNumSuccessors(self.to(LLVMIsATerminatorInst))) as usize);
        llvm!(LLVMSetSuccessor(self.0, at as u32, block.0));
    }

    /// Moves this instruction and those after it to a new block.
    pub fn split_block(self) -> Block<'m> {
        Block::of(llvm!(sinter_split_block(self.instruction())))
    }

    /// Puts a new block on an edge of a terminator. Those of `indirectbr` can't have one.
    pub fn split_edge(self, successor: u32) -> Option<Block<'m>> {
        assert!(successor < llvm!(LLVMGetNumSuccessors(self.to(LLVMIsATerminatorInst))));
        Block::maybe(llvm!(sinter_split_edge(self.0, successor)))
    }

    /// A call or an invoke.
    pub fn is_call(self) -> bool {
        self.is(LLVMIsACallInst) || self.is(LLVMIsAInvokeInst)
    }

    pub fn callee(self) -> Self {
        Self::of(llvm!(LLVMGetCalledValue(self.call())))
    }

    /// The new callee must have the call's type.
    pub fn set_callee(self, callee: Self) {
        let last = llvm!(LLVMGetNumOperands(self.call())) - 1;
        self.set_operand(last as usize, callee);
    }

    /// Gives a call the attributes of a function's result and parameters, some of which are ABI.
    pub fn copy_signature_attributes(self, function: Self) {
        for at in 0..=function.parameters().len() as u32 {
            let count = llvm!(LLVMGetAttributeCountAtIndex(function.0, at));
            let mut attributes = vec![std::ptr::null_mut(); count as usize];
            llvm!(LLVMGetAttributesAtIndex(
                function.0,
                at,
                attributes.as_mut_ptr()
            ));
            for attribute in attributes {
                llvm!(LLVMAddCallSiteAttribute(self.call(), at, attribute));
            }
        }
    }

    /// Promises that the callee uses nothing on the caller's stack.
    pub fn allow_tail_call(self) {
        llvm!(LLVMSetTailCall(self.to(LLVMIsACallInst), 1));
    }

    /// Whether the planner counts it as a site.
    pub fn is_site(self) -> bool {
        let is_intrinsic = |callee: Self| {
            callee.is_function() && callee.is_declaration() && callee.name().starts_with(b"llvm.")
        };
        self.is_call() && !self.callee().is(LLVMIsAInlineAsm) && !is_intrinsic(self.callee())
    }

    /// Inlines a direct call if that is legal, which ends all handles to the call.
    pub fn inline(self, machine: &Machine, most_stack_bytes: u64) -> bool {
        llvm!(sinter_inline_call(
            self.call(),
            machine.raw,
            most_stack_bytes
        ))
    }

    /// Makes an indirect call the fallback of a test for `target`, and returns the direct call.
    pub fn guard(self, target: Self, weights: Self) -> Option<Self> {
        let (target, weights) = (target.to(LLVMIsAFunction), weights.to(LLVMIsAMDNode));
        Self::maybe(llvm!(sinter_guard_call(self.call(), target, weights)))
    }
}
