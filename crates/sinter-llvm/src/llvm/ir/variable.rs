//! Where a global variable goes in the object.

use std::ffi::CString;

use llvm_sys::core::*;

use super::{Linkage, Value, llvm};

impl Value<'_> {
    /// Whether it is a global variable that this module's object will hold.
    pub fn is_defined_variable(self) -> bool {
        self.is(LLVMIsAGlobalVariable)
            && !self.is_declaration()
            && self.linkage() != Linkage::LLVMAvailableExternallyLinkage
    }

    pub fn set_variable_linkage(self, linkage: Linkage) {
        llvm!(LLVMSetLinkage(self.to(LLVMIsAGlobalVariable), linkage));
    }

    /// The name must hold no zero byte.
    pub fn set_section(self, name: &[u8]) {
        let name = CString::new(name).expect("the planner leaves out such names");
        llvm!(LLVMSetSection(
            self.to(LLVMIsAGlobalVariable),
            name.as_ptr()
        ));
    }

    pub fn raise_alignment(self, bytes: u32) {
        let old = llvm!(LLVMGetAlignment(self.to(LLVMIsAGlobalObject)));
        llvm!(LLVMSetAlignment(self.0, bytes.max(old)));
    }
}
