//! Questions about a module, and the ways to write it.

use std::ptr::null_mut;

use llvm_sys::LLVMLinkage;
use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyFunction, LLVMVerifyModule};
use llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Context, printable, take_message};
use crate::Result;

/// It is freed with its context, which lets a worker answer first and tidy up afterwards.
pub struct Module<'a> {
    pub(super) raw: LLVMModuleRef,
    pub(super) context: &'a Context,
}

impl Module<'_> {
    pub fn verify(&self) -> Result<()> {
        const QUIETLY: LLVMVerifierFailureAction =
            LLVMVerifierFailureAction::LLVMReturnStatusAction;
        let mut message = null_mut();
        // SAFETY: the module is live, and the message is ours.
        let (broken, message) = unsafe {
            (
                LLVMVerifyModule(self.raw, QUIETLY, &mut message),
                take_message(message),
            )
        };
        if broken == 0 {
            return Ok(());
        }
        // SAFETY: the function is live, and has the body that the verifier needs.
        let is_broken = |function| unsafe {
            LLVMIsDeclaration(function) == 0 && LLVMVerifyFunction(function, QUIETLY) != 0
        };
        let culprit = self.functions().find(|&(function, _)| is_broken(function));
        let place = culprit.map(|(_, name)| format!("in function '{}': ", printable(name)));
        Err(place.unwrap_or_default() + &printable(&message))
    }

    pub fn to_text(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the text is ours.
        unsafe { take_message(LLVMPrintModuleToString(self.raw)) }
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the buffer is copied before it is freed.
        unsafe {
            let buffer = LLVMWriteBitcodeToMemoryBuffer(self.raw);
            let start = LLVMGetBufferStart(buffer).cast::<u8>();
            let bytes = std::slice::from_raw_parts(start, LLVMGetBufferSize(buffer)).to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            bytes
        }
    }

    /// Declarations too.
    fn functions(&self) -> impl Iterator<Item = (LLVMValueRef, &[u8])> {
        // SAFETY: the module is live, and edits need it unborrowed.
        unsafe {
            chain(LLVMGetFirstFunction(self.raw), LLVMGetNextFunction).map(|function| {
                let mut length = 0;
                let name = LLVMGetValueName2(function, &mut length);
                (function, std::slice::from_raw_parts(name.cast(), length))
            })
        }
    }

    pub fn defined_functions(&self) -> Vec<String> {
        // SAFETY: the functions are live.
        let defined = self.functions().filter(|&(function, _)| unsafe {
            LLVMIsDeclaration(function) == 0
                && LLVMGetLinkage(function) != LLVMLinkage::LLVMAvailableExternallyLinkage
        });
        defined.map(|(_, name)| printable(name)).collect()
    }

    pub fn has_flag(&self, name: &str) -> bool {
        // SAFETY: the module is live, and the name's length is passed with it.
        unsafe { !LLVMGetModuleFlag(self.raw, name.as_ptr().cast(), name.len()).is_null() }
    }

    /// Whether anything uses a function whose name starts so.
    pub fn uses_function(&self, prefix: &str) -> bool {
        // SAFETY: the function is live.
        let is_used = |function| unsafe { !LLVMGetFirstUse(function).is_null() };
        self.functions()
            .any(|(function, name)| name.starts_with(prefix.as_bytes()) && is_used(function))
    }
}

/// Walks one of LLVM's lists.
///
/// # Safety
/// `next` must take the items of the list, which must stay as it is while the iterator lives.
pub(super) unsafe fn chain<T>(
    first: *mut T,
    next: unsafe extern "C" fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    // SAFETY: the caller vouches for the list.
    std::iter::successors(present(first), move |&item| present(unsafe { next(item) }))
}
