//! `sinter run`: runs bitcode.
//!
//! [`launch`] starts two processes, so that both load LLVM at once: lld, which waits for its
//! arguments, and the helper, which goes on in [`serve`]. That links the bitcode and has lld make an
//! executable of its data. The launcher then becomes that executable, and the helper stays beside it.

mod arguments;
mod inputs;
#[allow(unsafe_code)]
mod launch;
mod libraries;
mod native;
mod serve;

pub use launch::launch;
pub use serve::serve;
