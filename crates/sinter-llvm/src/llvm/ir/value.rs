//! What any value can be asked.

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Type, Value, llvm};
use crate::llvm::module::chain;

/// One of LLVM's `LLVMIsA` functions.
pub(super) type Kind = unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef;

impl<'m> Value<'m> {
    pub(super) fn is(self, kind: Kind) -> bool {
        !llvm!(kind(self.0)).is_null()
    }

    #[track_caller]
    pub(super) fn to(self, kind: Kind) -> LLVMValueRef {
        assert!(self.is(kind), "a value is not of the expected kind");
        self.0
    }

    pub(super) fn context(self) -> LLVMContextRef {
        llvm!(LLVMGetValueContext(self.0))
    }

    pub fn ty(self) -> Type<'m> {
        Type::of(llvm!(LLVMTypeOf(self.0)))
    }

    pub fn name(self) -> Vec<u8> {
        let mut length = 0;
        let start = llvm!(LLVMGetValueName2(self.0, &mut length));
        match length {
            0 => Vec::new(),
            _ => llvm!(std::slice::from_raw_parts(start.cast::<u8>(), length)).to_vec(),
        }
    }

    pub fn set_name(self, name: &[u8]) {
        llvm!(LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    pub fn is_function(self) -> bool {
        self.is(LLVMIsAFunction)
    }

    pub fn is_instruction(self) -> bool {
        self.is(LLVMIsAInstruction)
    }

    pub fn is_constant(self) -> bool {
        self.is(LLVMIsAConstant)
    }

    /// Once for each use.
    pub fn users(self) -> Vec<Self> {
        let uses = llvm!(chain(LLVMGetFirstUse(self.0), LLVMGetNextUse));
        uses.map(|using| Self::of(llvm!(LLVMGetUser(using))))
            .collect()
    }

    pub fn replace_uses_with(self, other: Self) {
        llvm!(LLVMReplaceAllUsesWith(self.0, other.0));
    }

    pub fn operands(self) -> Vec<Self> {
        let count = llvm!(LLVMGetNumOperands(self.to(LLVMIsAUser))) as u32;
        let operand = |at| Self::of(llvm!(LLVMGetOperand(self.0, at)));
        (0..count).map(operand).collect()
    }

    pub fn set_operand(self, at: usize, value: Self) {
        assert!(at < llvm!(LLVMGetNumOperands(self.to(LLVMIsAInstruction))) as usize);
        llvm!(LLVMSetOperand(self.0, at as u32, value.0));
    }

    fn metadata_kind(self, kind: &str) -> u32 {
        let (start, length) = (kind.as_ptr().cast(), kind.len() as u32);
        llvm!(LLVMGetMDKindIDInContext(self.context(), start, length))
    }

    /// Of an instruction.
    pub fn metadata(self, kind: &str) -> Option<Self> {
        let kind = self.metadata_kind(kind);
        Self::maybe(llvm!(LLVMGetMetadata(self.to(LLVMIsAInstruction), kind)))
    }

    /// Of an instruction, function or variable. `None` removes it.
    pub fn set_metadata(self, kind: &str, node: Option<Self>) {
        let (kind, node) = (
            self.metadata_kind(kind),
            node.map(|node| node.to(LLVMIsAMDNode)),
        );
        match node {
            _ if self.is_instruction() => {
                llvm!(LLVMSetMetadata(self.0, kind, node.unwrap_or_default()))
            }
            Some(node) => {
                let node = llvm!(LLVMValueAsMetadata(node));
                llvm!(LLVMGlobalSetMetadata(
                    self.to(LLVMIsAGlobalObject),
                    kind,
                    node
                ))
            }
            None => llvm!(LLVMGlobalEraseMetadata(self.to(LLVMIsAGlobalObject), kind)),
        }
    }
}
