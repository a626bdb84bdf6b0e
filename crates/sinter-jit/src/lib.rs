//! Runs a [`Program`](sinter_link::Program), compiling each function when it is first called and
//! again once it is hot.
//!
//! The program is a process of its own, with no LLVM and no thread of ours in it. It starts from an
//! `image` that has its data and a stub for each function. This crate is the *server* beside it,
//! which shares some memory with it, reads its counters there and writes its code there.
//!
//! | Thread | Module | Job |
//! |---|---|---|
//! | Requests | `server` | Compiles what the program is waiting for |
//! | Monitor | `monitor` | Watches the counters, takes bursts of probes, and notices the end |
//! | Workers | `second`, `first` | Optimize what is hot, or compile what may be called soon |

mod engine;
mod faults;
mod first;
mod generate;
mod image;
mod jobs;
mod layout;
mod loader;
mod monitor;
mod observers;
mod profile;
mod second;
mod server;
#[allow(unsafe_code)]
mod shared;
mod stats;
mod symbols;
mod tiny;
mod trust;

pub use engine::Settings;
pub use faults::{initialize, survive};
pub use jobs::compile_library;
pub use server::{Host, Objects, Report, Server};
pub use stats::Stats;
