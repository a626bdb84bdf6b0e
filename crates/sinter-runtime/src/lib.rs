//! The code that goes into users' programs.
//!
//! Each feature is a *part*, with a module of the same name. `sinter-lto` compiles parts into native
//! objects, with `cfg(standalone)`. rustc may have no standard library for the other architecture,
//! so that object is made from the host's LLVM IR, with `cfg(foreign)`. Therefore the Rust here is
//! the same for all architectures, and what differs is in a part's `x86_64.s` and `aarch64.s`.

#![no_std]

/// Includes the assembly of a part. It must hide every symbol that the part defines.
#[allow(unused_macros)]
macro_rules! assembly {
    () => {
        #[cfg(all(target_arch = "x86_64", not(foreign)))]
        core::arch::global_asm!(include_str!("x86_64.s"), options(att_syntax, raw));
        #[cfg(all(target_arch = "aarch64", not(foreign)))]
        core::arch::global_asm!(include_str!("aarch64.s"), options(raw));
    };
}

#[cfg(feature = "collect")]
#[allow(unsafe_code)]
pub mod collect;
#[cfg(feature = "patch")]
#[allow(unsafe_code)]
mod patch;
pub mod protocol;
pub mod system_files;
#[cfg(feature = "train")]
#[allow(unsafe_code)]
mod train;

#[cfg(standalone)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
