//! Adds instructions.

use std::ffi::c_char;
use std::marker::PhantomData;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Block, Ir, Predicate, Type, Value, llvm};

pub(super) const UNNAMED: *const c_char = c"".as_ptr();

pub struct Builder<'m>(pub(super) LLVMBuilderRef, PhantomData<&'m ()>);

impl<'m> Builder<'m> {
    /// New instructions get the source location of `instruction`.
    pub fn before(instruction: Value<'m>) -> Self {
        let builder = Self::at_end(instruction.block());
        llvm!(LLVMPositionBuilderBefore(builder.0, instruction.0));
        builder.locate_like(instruction);
        builder
    }

    pub fn at_end(block: Block<'m>) -> Self {
        let raw = llvm!(LLVMCreateBuilderInContext(block.function().context()));
        llvm!(LLVMPositionBuilderAtEnd(raw, block.0));
        Self(raw, PhantomData)
    }

    pub fn locate_like(&self, other: Value<'m>) {
        let location = llvm!(llvm_sys::debuginfo::LLVMInstructionGetDebugLoc(
            other.instruction()
        ));
        llvm!(LLVMSetCurrentDebugLocation2(self.0, location));
    }

    /// New instructions belong to a function's source, if it has one, but to no line of it.
    pub fn locate_in(&self, function: Value<'m>) {
        let scope = llvm!(llvm_sys::debuginfo::LLVMGetSubprogram(
            function.to(LLVMIsAFunction)
        ));
        if !scope.is_null() {
            let (context, outer) = (function.context(), std::ptr::null_mut());
            let location = llvm!(llvm_sys::debuginfo::LLVMDIBuilderCreateDebugLocation(
                context, 0, 0, scope, outer
            ));
            llvm!(LLVMSetCurrentDebugLocation2(self.0, location));
        }
    }

    pub fn load(&self, ty: Type<'m>, address: Value<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildLoad2(self.0, ty.0, address.0, UNNAMED)))
    }

    pub fn compare(&self, how: Predicate, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildICmp(self.0, how, left.0, right.0, UNNAMED)))
    }

    /// A call with the function's own type and calling convention.
    pub fn call(&self, function: Value<'m>, arguments: &[Value<'m>]) -> Value<'m> {
        let callee = function.to(LLVMIsAFunction);
        let (ty, count) = (
            llvm!(LLVMGlobalGetValueType(callee)),
            arguments.len() as u32,
        );
        let arguments = arguments.as_ptr().cast_mut().cast();
        let call = llvm!(LLVMBuildCall2(
            self.0, ty, callee, arguments, count, UNNAMED
        ));
        llvm!(LLVMSetInstructionCallConv(
            call,
            LLVMGetFunctionCallConv(callee)
        ));
        Value::of(call)
    }

    pub fn jump(&self, to: Block<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildBr(self.0, to.0)))
    }

    pub fn branch(&self, condition: Value<'m>, yes: Block<'m>, no: Block<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildCondBr(self.0, condition.0, yes.0, no.0)))
    }

    /// Ends the block, and the program if it ever gets here.
    pub fn trap(&self, ir: Ir<'m>) {
        const NAME: &str = "llvm.trap";
        let id = llvm!(LLVMLookupIntrinsicID(NAME.as_ptr().cast(), NAME.len()));
        let trap = llvm!(LLVMGetIntrinsicDeclaration(
            ir.0,
            id,
            std::ptr::null_mut(),
            0
        ));
        self.call(Value::of(trap), &[]);
        llvm!(LLVMBuildUnreachable(self.0));
    }

    /// A value of type `void` returns nothing.
    pub fn ret(&self, value: Value<'m>) -> Value<'m> {
        Value::of(match value.ty().is_void() {
            true => llvm!(LLVMBuildRetVoid(self.0)),
            false => llvm!(LLVMBuildRet(self.0, value.0)),
        })
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.0));
    }
}
