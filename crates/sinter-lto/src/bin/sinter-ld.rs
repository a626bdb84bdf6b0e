//! The linker that `clang -flto -fuse-ld=sinter` runs in place of `ld.lld`.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    sinter_lto::ld::main(std::env::args_os().skip(1).collect())
}
