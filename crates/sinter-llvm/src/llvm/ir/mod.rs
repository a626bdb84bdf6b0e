//! Handles to the parts of a module, for code that edits it.
//!
//! A method that needs some kind of value panics on any other. What the types can't see is a
//! handle that outlives the erasing of its value, so the few methods that erase say so.

mod builder;
mod function;
mod guards;
mod instruction;
mod speculation;
mod surgery;
mod training;
mod types;
mod value;
mod variable;

use std::marker::PhantomData;

use llvm_sys::prelude::*;

pub use builder::Builder;
pub use llvm_sys::{LLVMIntPredicate as Predicate, LLVMLinkage as Linkage, LLVMOpcode as Opcode};
pub use speculation::Scalar;

/// Calls LLVM with handles whose kinds the method has checked.
macro_rules! llvm {
    ($call:expr) => {
        // SAFETY: a handle is live while its module is, unless it was erased.
        unsafe { $call }
    };
}
use llvm;

macro_rules! handle {
    ($name:ident, $raw:ty) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name<'m>(pub(in crate::llvm) $raw, PhantomData<&'m ()>);

        impl $name<'_> {
            pub(in crate::llvm) fn maybe(raw: $raw) -> Option<Self> {
                (!raw.is_null()).then_some(Self(raw, PhantomData))
            }

            pub(in crate::llvm) fn of(raw: $raw) -> Self {
                Self::maybe(raw).expect("LLVM has a result for this")
            }
        }
    };
}

handle!(Value, LLVMValueRef);
handle!(Block, LLVMBasicBlockRef);
handle!(Type, LLVMTypeRef);
// The module as a whole, which also makes types, constants and metadata.
handle!(Ir, LLVMModuleRef);

impl<'m> super::Module<'m> {
    pub fn ir(&self) -> Ir<'m> {
        Ir::of(self.raw)
    }
}
