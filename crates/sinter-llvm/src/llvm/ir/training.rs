//! What instrumenting needs: inline assembly, attributes with values, and tables.

use std::ffi::CString;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout};
use llvm_sys::{LLVMAttributeFunctionIndex as OF_FUNCTION, LLVMInlineAsmDialect, LLVMVisibility};

use super::function::attribute_kind;
use super::{Block, Builder, Ir, Linkage, Type, Value, llvm};

unsafe extern "C" {
    fn sinter_keep(global: LLVMValueRef);
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("it is one of our own names")
}

/// A callee with side effects.
pub(super) fn inline_assembly(ty: LLVMTypeRef, text: &str, constraints: &str) -> LLVMValueRef {
    llvm!(LLVMGetInlineAsm(
        ty,
        text.as_ptr().cast(),
        text.len(),
        constraints.as_ptr().cast(),
        constraints.len(),
        1,
        0,
        LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
        0
    ))
}

impl<'m> Builder<'m> {
    /// Inline assembly with side effects and one output.
    pub fn assembly(
        &self,
        result: Type<'m>,
        text: &str,
        constraints: &str,
        values: &[Value<'m>],
    ) -> Value<'m> {
        let mut types: Vec<LLVMTypeRef> = values.iter().map(|value| value.ty().0).collect();
        let count = values.len() as u32;
        let ty = llvm!(LLVMFunctionType(result.0, types.as_mut_ptr(), count, 0));
        let callee = inline_assembly(ty, text, constraints);
        let values = values.as_ptr().cast_mut().cast();
        Value::of(llvm!(LLVMBuildCall2(
            self.0,
            ty,
            callee,
            values,
            count,
            c"".as_ptr()
        )))
    }

    pub fn add(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildAdd(self.0, left.0, right.0, c"".as_ptr())))
    }

    pub fn phi(&self, ty: Type<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildPhi(self.0, ty.0, c"".as_ptr())))
    }
}

impl Block<'_> {
    /// Once for each edge.
    pub fn predecessors(self) -> Vec<Self> {
        let users = Value::of(llvm!(LLVMBasicBlockAsValue(self.0)))
            .users()
            .into_iter();
        users
            .filter(|user| user.is_instruction())
            .map(Value::block)
            .collect()
    }
}

impl<'m> Value<'m> {
    pub fn add_incoming(self, mut value: Self, mut from: Block<'m>) {
        llvm!(LLVMAddIncoming(
            self.to(LLVMIsAPHINode),
            &mut value.0,
            &mut from.0,
            1
        ));
    }

    /// Of a function or a call.
    pub fn number_attribute(self, name: &str) -> Option<u64> {
        let found = self.enum_attribute(name);
        (!found.is_null()).then(|| llvm!(LLVMGetEnumAttributeValue(found)))
    }

    /// Of a function or a call.
    pub fn set_number_attribute(self, name: &str, number: u64) {
        self.attach(llvm!(LLVMCreateEnumAttribute(
            self.context(),
            attribute_kind(name),
            number
        )));
    }

    /// Of a function. It is empty if there is none.
    pub fn text_attribute(self, name: &str) -> Vec<u8> {
        let (function, start) = (self.to(LLVMIsAFunction), name.as_ptr().cast());
        let found = llvm!(LLVMGetStringAttributeAtIndex(
            function,
            OF_FUNCTION,
            start,
            name.len() as u32
        ));
        let mut length = 0;
        let text =
            (!found.is_null()).then(|| llvm!(LLVMGetStringAttributeValue(found, &mut length)));
        let text = text.filter(|_| length > 0);
        text.map_or(Vec::new(), |text| {
            llvm!(std::slice::from_raw_parts(text.cast(), length as usize)).to_vec()
        })
    }

    pub fn set_call_text_attribute(self, name: &str, text: &str) {
        let [(name, name_length), (text, length)] =
            [name, text].map(|it| (it.as_ptr().cast(), it.len() as u32));
        self.attach(llvm!(LLVMCreateStringAttribute(
            self.context(),
            name,
            name_length,
            text,
            length
        )));
    }
}

impl<'m> Ir<'m> {
    pub fn triple(self) -> String {
        let triple = llvm!(std::ffi::CStr::from_ptr(LLVMGetTarget(self.0)));
        triple.to_string_lossy().into_owned()
    }

    pub fn is_x86(self) -> bool {
        self.triple().starts_with("x86_64")
    }

    /// A function that takes and returns nothing.
    pub fn declare_procedure(self, name: &str) -> Value<'m> {
        self.symbol(name.as_bytes()).unwrap_or_else(|| {
            let void = llvm!(LLVMVoidTypeInContext(self.context()));
            let ty = llvm!(LLVMFunctionType(void, std::ptr::null_mut(), 0, 0));
            Value::of(llvm!(LLVMAddFunction(self.0, c_string(name).as_ptr(), ty)))
        })
    }

    pub fn size_of_variable(self, variable: Value<'m>) -> u64 {
        let ty = llvm!(LLVMGlobalGetValueType(variable.to(LLVMIsAGlobalVariable)));
        llvm!(LLVMABISizeOfType(LLVMGetModuleDataLayout(self.0), ty))
    }

    pub fn structure(self, constants: &[Value<'m>]) -> Value<'m> {
        let mut all: Vec<LLVMValueRef> =
            constants.iter().map(|it| it.to(LLVMIsAConstant)).collect();
        Value::of(llvm!(LLVMConstStructInContext(
            self.context(),
            all.as_mut_ptr(),
            all.len() as u32,
            0
        )))
    }

    pub fn bytes(self, bytes: &[u8]) -> Value<'m> {
        Value::of(llvm!(LLVMConstStringInContext2(
            self.context(),
            bytes.as_ptr().cast(),
            bytes.len(),
            1
        )))
    }

    pub fn zero_bytes(self, count: u64) -> Value<'m> {
        Value::of(llvm!(LLVMConstNull(LLVMArrayType2(
            self.integer_type(8).0,
            count
        ))))
    }

    fn variable(self, name: &str, contents: Value<'m>) -> LLVMValueRef {
        let variable = llvm!(LLVMAddGlobal(
            self.0,
            contents.ty().0,
            c_string(name).as_ptr()
        ));
        llvm!(LLVMSetInitializer(variable, contents.to(LLVMIsAConstant)));
        llvm!(LLVMSetAlignment(variable, 8));
        variable
    }

    pub fn define_hidden(self, name: &str, contents: Value<'m>, is_constant: bool) {
        let variable = self.variable(name, contents);
        llvm!(LLVMSetVisibility(
            variable,
            LLVMVisibility::LLVMHiddenVisibility
        ));
        llvm!(LLVMSetGlobalConstant(variable, is_constant.into()));
    }

    /// Adds to a section something that neither LLVM nor the linker will remove.
    pub fn keep_in_section(self, section: &str, contents: Value<'m>) {
        let variable = self.variable(section, contents);
        llvm!(LLVMSetLinkage(variable, Linkage::LLVMPrivateLinkage));
        llvm!(LLVMSetSection(variable, c_string(section).as_ptr()));
        llvm!(sinter_keep(variable));
    }
}
