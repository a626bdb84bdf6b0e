//! What it takes to run a block's instructions whether or not its branch is taken.

use llvm_sys::LLVMRealPredicate::{LLVMRealOGT, LLVMRealOLT, LLVMRealUGE, LLVMRealULE};
use llvm_sys::LLVMTypeKind::*;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::builder::UNNAMED;
use super::{Block, Builder, Opcode, Type, Value, llvm};

unsafe extern "C" {
    fn sinter_is_speculatable(instruction: LLVMValueRef) -> bool;
    fn sinter_hoist_block(block: LLVMBasicBlockRef, before: LLVMValueRef);
    fn sinter_merge_into_predecessor(block: LLVMBasicBlockRef) -> bool;
    fn sinter_erase_block(block: LLVMBasicBlockRef);
}

/// The kinds of value that one register holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    /// Also a pointer.
    Integer,
    Float {
        bits: u32,
    },
}

impl Type<'_> {
    pub fn scalar(self) -> Option<Scalar> {
        match llvm!(LLVMGetTypeKind(self.0)) {
            LLVMIntegerTypeKind if llvm!(LLVMGetIntTypeWidth(self.0)) <= 64 => {
                Some(Scalar::Integer)
            }
            LLVMPointerTypeKind if self.is_plain_pointer() => Some(Scalar::Integer),
            LLVMFloatTypeKind => Some(Scalar::Float { bits: 32 }),
            LLVMDoubleTypeKind => Some(Scalar::Float { bits: 64 }),
            _ => None,
        }
    }

    pub fn is_plain_pointer(self) -> bool {
        self.0 == llvm!(LLVMPointerTypeInContext(LLVMGetTypeContext(self.0), 0))
    }
}

impl<'m> Value<'m> {
    /// Whether it has no effect, and can't trap, wherever it runs.
    pub fn is_speculatable(self) -> bool {
        llvm!(sinter_is_speculatable(self.instruction()))
    }

    /// Which operand is the address, if this loads or stores one scalar in the ordinary way.
    pub fn plain_address(self, most_alignment: u32) -> Option<usize> {
        let (at, value) = match self.opcode()? {
            Opcode::LLVMLoad => (0, self),
            Opcode::LLVMStore => (1, self.operands()[0]),
            _ => return None,
        };
        let is_plain = llvm!(LLVMGetVolatile(self.0) == 0 && LLVMIsAtomic(self.0) == 0)
            && llvm!(LLVMGetAlignment(self.0)) <= most_alignment
            && self.operands()[at].ty().is_plain_pointer();
        (is_plain && value.ty().scalar().is_some()).then_some(at)
    }

    /// Whether a select on this comparison, between its own operands, is a minimum or a maximum.
    pub fn is_strict_float_order(self) -> bool {
        self.is(LLVMIsAFCmpInst)
            && matches!(
                llvm!(LLVMGetFCmpPredicate(self.0)),
                LLVMRealOGT | LLVMRealOLT | LLVMRealUGE | LLVMRealULE
            )
    }

    /// The integer constants among the operands of a metadata node.
    pub fn numbers(self) -> Vec<u64> {
        let numbers = self
            .node_operands()
            .into_iter()
            .filter(|at| at.is(LLVMIsAConstantInt));
        numbers
            .map(|number| llvm!(LLVMConstIntGetZExtValue(number.0)))
            .collect()
    }

    fn node_operands(self) -> Vec<Self> {
        let count = llvm!(LLVMGetMDNodeNumOperands(self.to(LLVMIsAMDNode)));
        let mut operands = vec![std::ptr::null_mut(); count as usize];
        llvm!(LLVMGetMDNodeOperands(self.0, operands.as_mut_ptr()));
        operands.into_iter().filter_map(Self::maybe).collect()
    }

    /// What a phi gets from a block.
    pub fn incoming_from(self, block: Block<'m>) -> Option<Self> {
        let mut all = 0..llvm!(LLVMCountIncoming(self.to(LLVMIsAPHINode)));
        let at = all.find(|&at| llvm!(LLVMGetIncomingBlock(self.0, at)) == block.0)?;
        Some(Self::of(llvm!(LLVMGetIncomingValue(self.0, at))))
    }

    pub fn set_incoming(self, block: Block<'m>, value: Self) {
        let mut all = 0..llvm!(LLVMCountIncoming(self.to(LLVMIsAPHINode)));
        match all.find(|&at| llvm!(LLVMGetIncomingBlock(self.0, at)) == block.0) {
            Some(at) => self.set_operand(at as usize, value),
            None => self.add_incoming(value, block),
        }
    }
}

impl<'m> Block<'m> {
    pub fn has_address_taken(self) -> bool {
        let users = Value::of(llvm!(LLVMBasicBlockAsValue(self.0))).users();
        users.iter().any(|user| !user.is_instruction())
    }

    /// Whether the assembler may have to compute with the block's address.
    pub fn has_address_in_expression(self) -> bool {
        let addresses = Value::of(llvm!(LLVMBasicBlockAsValue(self.0)))
            .users()
            .into_iter();
        let mut users = addresses
            .filter(|user| user.is_constant())
            .flat_map(Value::users);
        users.any(|user| user.is(LLVMIsAConstantExpr) || user.is(LLVMIsAPtrToIntInst))
    }

    /// Moves all but the terminator. They lose the facts that held only here, and the variables
    /// that they set have no value after them.
    pub fn hoist(self, before: Value<'m>) {
        llvm!(sinter_hoist_block(self.0, before.instruction()));
    }

    /// If it does, that ends the handles to the block, its phis and the jump to it.
    pub fn merge_into_predecessor(self) -> bool {
        llvm!(sinter_merge_into_predecessor(self.0))
    }

    /// Ends the handles to a block that nothing leads to.
    pub fn erase(self) {
        assert!(self.predecessors().is_empty());
        llvm!(sinter_erase_block(self.0));
    }
}

impl<'m> Builder<'m> {
    pub fn choose(&self, condition: Value<'m>, [yes, no]: [Value<'m>; 2]) -> Value<'m> {
        Value::of(llvm!(LLVMBuildSelect(
            self.0,
            condition.0,
            yes.0,
            no.0,
            UNNAMED
        )))
    }

    pub fn same_bits(&self, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildBitCast(self.0, value.0, ty.0, UNNAMED)))
    }

    pub fn stack_slot(&self, ty: Type<'m>, alignment: u32) -> Value<'m> {
        let slot = llvm!(LLVMBuildAlloca(self.0, ty.0, UNNAMED));
        llvm!(LLVMSetAlignment(slot, alignment));
        Value::of(slot)
    }
}
