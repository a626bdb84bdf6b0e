//! Keeps the program running when a compiler crashes or gives up.
//!
//! The thread that it happens to can't go on, so it sleeps for good, and a new worker takes its
//! place. The function stays as it was. The program ends only if it needs code that it can't get.

use std::cell::Cell;

use anyhow::{Result, anyhow};
use sinter_llvm::jit;

use crate::engine::ENGINE;
use crate::second::Task;
use crate::shared;
use crate::symbols::show;

#[derive(Clone, Copy)]
pub enum Work {
    /// With its stub.
    First(u32),
    Second(Task),
}

thread_local! {
    static WORK: Cell<Option<Work>> = const { Cell::new(None) };
    /// The program doesn't wait for this thread.
    pub static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Must come before any other use of LLVM.
pub fn initialize() -> Result<()> {
    shared::handle_crashes(|| survive("the compiler crashed"));
    jit::initialize(on_fatal_error).map_err(|message| anyhow!(message))
}

/// `compile` must take no lock.
pub fn blaming<T>(work: Work, compile: impl FnOnce() -> T) -> T {
    WORK.set(Some(work));
    let result = compile();
    WORK.set(None);
    result
}

fn on_fatal_error(message: String) -> ! {
    survive(&message);
    ENGINE.get().inspect(|engine| engine.fail(&message));
    eprintln!("sinter: error: {message}");
    jit::exit_now(1)
}

/// Returns only if this thread was not compiling a function.
pub fn survive(cause: &str) {
    let (Some(engine), Some(work)) = (ENGINE.get(), WORK.take()) else {
        return;
    };
    match work {
        Work::First(stub) if !IS_WORKER.get() => {
            let name = show(engine.symbols.program.symbol(engine.symbols.function(stub)));
            engine.fail(&format!("cannot compile {name}: {cause}"));
        }
        Work::First(stub) => engine.give_up(&mut engine.state(), stub, cause.to_owned()),
        Work::Second(task) => engine.abandon(task, cause),
    }
    if IS_WORKER.get() {
        let _ = engine.start_worker();
    }
    loop {
        std::thread::park();
    }
}
