//! Functions and their blocks.

use llvm_sys::LLVMAttributeFunctionIndex as OF_FUNCTION;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Block, Linkage, Value, llvm};
use crate::llvm::module::chain;

unsafe extern "C" {
    fn sinter_clone_function(function: LLVMValueRef, is_draft: bool) -> LLVMValueRef;
    fn sinter_remove_unreachable_blocks(function: LLVMValueRef);
}

pub(super) fn attribute_kind(name: &str) -> u32 {
    llvm!(LLVMGetEnumAttributeKindForName(
        name.as_ptr().cast(),
        name.len()
    ))
}

impl<'m> Value<'m> {
    fn function(self) -> LLVMValueRef {
        self.to(LLVMIsAFunction)
    }

    pub fn is_declaration(self) -> bool {
        llvm!(LLVMIsDeclaration(self.to(LLVMIsAGlobalValue))) != 0
    }

    pub fn linkage(self) -> Linkage {
        llvm!(LLVMGetLinkage(self.to(LLVMIsAGlobalValue)))
    }

    pub fn parameters(self) -> Vec<Self> {
        let all = llvm!(chain(LLVMGetFirstParam(self.function()), LLVMGetNextParam));
        all.map(Self::of).collect()
    }

    pub fn blocks(self) -> Vec<Block<'m>> {
        let first = llvm!(LLVMGetFirstBasicBlock(self.function()));
        llvm!(chain(first, LLVMGetNextBasicBlock))
            .map(Block::of)
            .collect()
    }

    pub fn append_block(self) -> Block<'m> {
        let (context, function) = (self.context(), self.function());
        Block::of(llvm!(LLVMAppendBasicBlockInContext(
            context,
            function,
            c"".as_ptr()
        )))
    }

    /// An internal copy with debug info of its own.
    pub fn clone_function(self) -> Self {
        assert!(!self.is_declaration());
        Self::of(llvm!(sinter_clone_function(self.function(), false)))
    }

    /// A copy that shares its debug info, and so must be erased before LLVM sees the module.
    pub fn draft(self) -> Self {
        assert!(!self.is_declaration());
        Self::of(llvm!(sinter_clone_function(self.function(), true)))
    }

    /// Ends all handles to the function and its parts.
    pub fn erase_function(self) {
        assert!(self.users().is_empty());
        llvm!(LLVMDeleteFunction(self.function()));
    }

    /// Ends the handles to those blocks and their instructions, and to phis that lose a value.
    pub fn erase_unreachable_blocks(self) {
        llvm!(sinter_remove_unreachable_blocks(self.function()));
    }

    /// Whether a function or a call has an attribute such as `noinline`.
    pub fn has_attribute(self, name: &str) -> bool {
        !self.enum_attribute(name).is_null()
    }

    /// Whether a function has a string attribute.
    pub fn is_marked(self, name: &str) -> bool {
        let (start, length) = (name.as_ptr().cast(), name.len() as u32);
        !llvm!(LLVMGetStringAttributeAtIndex(
            self.function(),
            OF_FUNCTION,
            start,
            length
        ))
        .is_null()
    }

    pub(super) fn enum_attribute(self, name: &str) -> LLVMAttributeRef {
        let kind = attribute_kind(name);
        match self.is_call() {
            true => llvm!(LLVMGetCallSiteEnumAttribute(self.0, OF_FUNCTION, kind)),
            false => llvm!(LLVMGetEnumAttributeAtIndex(
                self.function(),
                OF_FUNCTION,
                kind
            )),
        }
    }

    /// Of a function or a call. A name that LLVM doesn't know becomes a string attribute.
    pub fn add_attribute(self, name: &str) {
        let (context, start, length) = (self.context(), name.as_ptr().cast(), name.len() as u32);
        let attribute = match attribute_kind(name) {
            0 => llvm!(LLVMCreateStringAttribute(context, start, length, start, 0)),
            kind => llvm!(LLVMCreateEnumAttribute(context, kind, 0)),
        };
        self.attach(attribute);
    }

    pub(super) fn attach(self, attribute: LLVMAttributeRef) {
        match self.is_call() {
            true => llvm!(LLVMAddCallSiteAttribute(self.0, OF_FUNCTION, attribute)),
            false => llvm!(LLVMAddAttributeAtIndex(
                self.function(),
                OF_FUNCTION,
                attribute
            )),
        }
    }

    /// Of a function or a call.
    pub fn remove_attribute(self, name: &str) {
        let kind = attribute_kind(name);
        match self.is_call() {
            true => llvm!(LLVMRemoveCallSiteEnumAttribute(self.0, OF_FUNCTION, kind)),
            false => llvm!(LLVMRemoveEnumAttributeAtIndex(
                self.function(),
                OF_FUNCTION,
                kind
            )),
        }
    }
}

impl<'m> Block<'m> {
    pub fn function(self) -> Value<'m> {
        Value::of(llvm!(LLVMGetBasicBlockParent(self.0)))
    }

    pub fn instructions(self) -> Vec<Value<'m>> {
        let all = llvm!(chain(
            LLVMGetFirstInstruction(self.0),
            LLVMGetNextInstruction
        ));
        all.map(Value::of).collect()
    }

    pub fn terminator(self) -> Value<'m> {
        Value::of(llvm!(LLVMGetBasicBlockTerminator(self.0)))
    }
}
