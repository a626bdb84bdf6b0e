//! The code that goes into users' programs.
//!
//! Each feature is a *part*, with a module of the same name. `sinter-lto` compiles parts into native
//! objects, with `cfg(standalone)`. rustc may have no standard library for the other architecture,
//! so that object is made from the host's LLVM IR, with `cfg(foreign)`. Therefore the Rust here is
//! the same for all architectures, and what differs is in a part's `x86_64.s` and `aarch64.s`.
//! Those follow its `shared.s`, and the macros in `assembly`.

#![no_std]

/// Includes the assembly of a part, which must hide every symbol that the part defines. With
/// `shared`, the part has no files for single architectures.
#[allow(unused_macros)]
macro_rules! assembly {
    () => {
        assembly!(@both [include_str!("x86_64.s")] [include_str!("aarch64.s")]);
    };
    (shared) => {
        assembly!(@both [""] [""]);
    };
    (@both [$x86_64:expr] [$aarch64:expr]) => {
        #[cfg(target_arch = "x86_64")]
        assembly!(@one "../assembly/x86_64.s", $x86_64, att_syntax);
        #[cfg(target_arch = "aarch64")]
        assembly!(@one "../assembly/aarch64.s", $aarch64,);
    };
    (@one $basics:literal, $own:expr, $($syntax:ident)?) => {
        #[cfg(not(foreign))]
        core::arch::global_asm!(
            include_str!($basics),
            include_str!("../assembly/shared.s"),
            include_str!("shared.s"),
            $own,
            options(raw, $($syntax)?)
        );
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
