//! The module's symbols, and the types, constants and metadata that it can make.

use std::ffi::{CStr, c_char};

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Ir, Type, Value, llvm};
use crate::llvm::module::chain;

unsafe extern "C" {
    fn sinter_set_flag(module: LLVMModuleRef, name: *const c_char, node: LLVMValueRef);
    fn sinter_append_flag(module: LLVMModuleRef, name: *const c_char, list: LLVMValueRef);
}

impl<'m> Ir<'m> {
    pub(super) fn context(self) -> LLVMContextRef {
        llvm!(LLVMGetModuleContext(self.0))
    }

    /// A function, variable or alias.
    pub fn symbol(self, name: &[u8]) -> Option<Value<'m>> {
        let (start, length) = (name.as_ptr().cast(), name.len());
        Value::maybe(llvm!(LLVMGetNamedFunctionWithLength(self.0, start, length)))
            .or_else(|| Value::maybe(llvm!(LLVMGetNamedGlobalWithLength(self.0, start, length))))
            .or_else(|| Value::maybe(llvm!(LLVMGetNamedGlobalAlias(self.0, start, length))))
    }

    pub fn functions(self) -> Vec<Value<'m>> {
        let all = llvm!(chain(LLVMGetFirstFunction(self.0), LLVMGetNextFunction));
        all.map(Value::of).collect()
    }

    pub fn integer_type(self, bits: u32) -> Type<'m> {
        Type::of(llvm!(LLVMIntTypeInContext(self.context(), bits)))
    }

    pub fn integer(self, bits: u32, value: u64) -> Value<'m> {
        Value::of(llvm!(LLVMConstInt(self.integer_type(bits).0, value, 0)))
    }

    /// A metadata string.
    pub fn text(self, text: &str) -> Value<'m> {
        let context = self.context();
        let string = llvm!(LLVMMDStringInContext2(
            context,
            text.as_ptr().cast(),
            text.len()
        ));
        Value::of(llvm!(LLVMMetadataAsValue(context, string)))
    }

    /// A metadata tuple of constants, strings and other tuples.
    pub fn node(self, operands: impl IntoIterator<Item = Value<'m>>) -> Value<'m> {
        let wrap = |operand: Value| llvm!(LLVMValueAsMetadata(operand.0));
        let mut all: Vec<LLVMMetadataRef> = operands.into_iter().map(wrap).collect();
        let node = llvm!(LLVMMDNodeInContext2(
            self.context(),
            all.as_mut_ptr(),
            all.len()
        ));
        Value::of(llvm!(LLVMMetadataAsValue(self.context(), node)))
    }

    /// The node for a branch's `prof` metadata. Counts are scaled down to fit it.
    pub fn branch_weights(self, counts: &[u64]) -> Value<'m> {
        let scale = counts.iter().max().unwrap_or(&0) / u64::from(u32::MAX) + 1;
        let weights = counts
            .iter()
            .map(|count| self.integer(32, count.div_ceil(scale)));
        self.node(std::iter::once(self.text("branch_weights")).chain(weights))
    }

    pub fn set_flag(self, name: &CStr, node: Value<'m>) {
        llvm!(sinter_set_flag(
            self.0,
            name.as_ptr(),
            node.to(LLVMIsAMDNode)
        ));
    }

    /// Adds nodes to the list that a module flag holds.
    pub fn append_flag(self, name: &CStr, nodes: Vec<Value<'m>>) {
        llvm!(sinter_append_flag(
            self.0,
            name.as_ptr(),
            self.node(nodes).0
        ));
    }
}

impl<'m> Type<'m> {
    pub fn is_void(self) -> bool {
        llvm!(LLVMGetTypeKind(self.0)) == llvm_sys::LLVMTypeKind::LLVMVoidTypeKind
    }

    pub fn poison(self) -> Value<'m> {
        Value::of(llvm!(LLVMGetPoison(self.0)))
    }
}
