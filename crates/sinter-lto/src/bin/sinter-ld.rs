//! The linker that `clang -flto -fuse-ld=sinter` runs in place of `ld.lld`.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Huge pages swell the heaps of this process and its workers, and gain them next to no time.
    let _ = nix::sys::prctl::set_thp_disable(true);
    sinter_lto::ld::main(std::env::args_os().skip(1).collect())
}
