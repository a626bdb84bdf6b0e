//! What tests of vtables and patchable sites are made of.

use std::ffi::CString;
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage};
use llvm_sys::transforms::pass_builder::*;
use llvm_sys::{LLVMAttributeReturnIndex, LLVMUnnamedAddr};

use super::builder::UNNAMED;
use super::function::attribute_kind;
use super::training::inline_assembly;
use super::{Block, Builder, Ir, Value, llvm};
use crate::Result;
use crate::llvm::Machine;

impl<'m> Ir<'m> {
    /// The address that lies some bytes into a variable.
    pub fn inside(self, variable: Value<'m>, offset: u64) -> Value<'m> {
        let (byte, mut offset) = (self.integer_type(8), self.integer(64, offset).0);
        let variable = variable.to(LLVMIsAGlobalValue);
        Value::of(llvm!(LLVMConstGEP2(byte.0, variable, &mut offset, 1)))
    }

    /// Declares a function from a pointer to a truth value, which LLVM may call wherever it likes.
    pub fn declare_predicate(self, name: &str) -> Value<'m> {
        let (context, truth) = (self.context(), self.integer_type(1).0);
        let mut pointer = llvm!(LLVMPointerTypeInContext(context, 0));
        let ty = llvm!(LLVMFunctionType(truth, &mut pointer, 1, 0));
        let function = Value::of(llvm!(LLVMAddFunction(self.0, UNNAMED, ty)));
        function.set_name(name.as_bytes());
        // `memory` with no value is `memory(none)`.
        let attributes = "memory nounwind willreturn speculatable nosync nofree nocallback";
        attributes
            .split(' ')
            .for_each(|it| function.add_attribute(it));
        let defined = llvm!(LLVMCreateEnumAttribute(
            context,
            attribute_kind("noundef"),
            0
        ));
        llvm!(LLVMAddAttributeAtIndex(
            function.0,
            LLVMAttributeReturnIndex,
            defined
        ));
        function
    }
}

impl<'m> Value<'m> {
    /// Keeps LLVM and lld's `--icf=safe` from giving another symbol the same address.
    pub fn make_address_significant(self) {
        let global = self.to(LLVMIsAGlobalValue);
        llvm!(LLVMSetUnnamedAddress(
            global,
            LLVMUnnamedAddr::LLVMNoUnnamedAddr
        ));
    }

    pub fn move_before(self, other: Self) {
        let builder = Builder::before(other);
        builder.locate_like(self);
        llvm!(LLVMInstructionRemoveFromParent(self.instruction()));
        llvm!(LLVMInsertIntoBuilder(builder.0, self.0));
    }

    /// Ends all handles to the function's blocks and instructions.
    pub fn run_passes(self, passes: &str, machine: &Machine) -> Result<()> {
        let passes = CString::new(passes).map_err(|error| error.to_string())?;
        let (function, options) = (
            self.to(LLVMIsAFunction),
            llvm!(LLVMCreatePassBuilderOptions()),
        );
        let error = llvm!(LLVMRunPassesOnFunction(
            function,
            passes.as_ptr(),
            machine.raw,
            options
        ));
        llvm!(LLVMDisposePassBuilderOptions(options));
        if error.is_null() {
            return Ok(());
        }
        let message = llvm!(LLVMGetErrorMessage(error));
        let text = llvm!(std::ffi::CStr::from_ptr(message))
            .to_string_lossy()
            .into_owned();
        llvm!(LLVMDisposeErrorMessage(message));
        Err(text)
    }
}

impl<'m> Builder<'m> {
    pub fn either(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildOr(self.0, left.0, right.0, UNNAMED)))
    }

    /// Ends a block with assembly that either goes on to `next` or jumps to its one label.
    pub fn assembly_branch(
        &self,
        text: &str,
        constraints: &str,
        next: Block<'m>,
        label: Block<'m>,
    ) {
        let void = llvm!(LLVMVoidTypeInContext(next.function().context()));
        let (ty, mut label) = (llvm!(LLVMFunctionType(void, null_mut(), 0, 0)), label.0);
        let assembly = inline_assembly(ty, text, constraints);
        llvm!(LLVMBuildCallBr(
            self.0,
            ty,
            assembly,
            next.0,
            &mut label,
            1,
            null_mut(),
            0,
            null_mut(),
            0,
            UNNAMED
        ));
    }
}
