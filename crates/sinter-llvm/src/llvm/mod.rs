//! Owning wrappers around LLVM. All of the crate's `unsafe` is here.

mod context;
mod edit;
mod inliner;
pub mod ir;
pub mod jit;
mod machine;
mod module;
pub mod pages;
pub mod process;
mod shim;
pub mod varloc;

use std::ffi::{CStr, c_char};

pub use context::Context;
pub use inliner::with_inlinings;
pub use machine::Machine;
pub use module::Module;

/// Copies and frees a message that LLVM allocated.
///
/// # Safety
/// `message` is null, or came from LLVM and is not used again.
unsafe fn take_message(message: *mut c_char) -> Vec<u8> {
    if message.is_null() {
        return Vec::new();
    }
    // SAFETY: LLVM's messages are terminated, and the caller gives this one up.
    unsafe {
        let bytes = CStr::from_ptr(message).to_bytes().to_vec();
        llvm_sys::core::LLVMDisposeMessage(message);
        bytes
    }
}

fn printable(message: &[u8]) -> String {
    String::from_utf8_lossy(message.trim_ascii_end()).into_owned()
}
