//! What the server's threads share.

use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use sinter_llvm::jit::Exit;
use sinter_plan::Policy;
use sinter_plan::running::Advisor;
use sinter_profile::Profile;

use crate::faults::IS_WORKER;
use crate::first::{Guess, Quick};
use crate::layout::{MAILBOX, MESSAGE, MESSAGE_LENGTH, PAGE};
use crate::loader::{Loaded, Loader};
use crate::monitor::Heat;
use crate::profile::{Probes, Samples};
use crate::second::Task;
use crate::shared::{self, Segment};
use crate::stats::Stats;
use crate::symbols::Symbols;
use crate::trust::Assumptions;

/// A process has one, and a crash has no other way to it.
pub static ENGINE: OnceLock<Engine> = OnceLock::new();

#[derive(Debug)]
pub struct Settings {
    /// The process that will be the program.
    pub process: u32,
    pub started: Instant,
    /// Native objects or archives take part in the link.
    pub has_native_objects: bool,
    pub policy: Policy,
    /// From an earlier run.
    pub profile: Option<Profile>,
    pub saves_profile: bool,
    pub saves_stats: bool,
    pub writes_perf_map: bool,
    /// Without it, all code stays in the first tier.
    pub optimizes: bool,
    /// The seed of the moments at which code is replaced for no reason.
    pub stress: Option<u64>,
}

pub struct Engine {
    pub symbols: &'static Symbols,
    pub settings: Settings,
    pub arena: Segment,
    pub stubs: Segment,
    pub probes: Probes,
    pub samples: Mutex<Samples>,
    /// Whether there is a processor to compile on beside the program's.
    pub has_spare_cpu: bool,
    pub advisor: OnceLock<Advisor>,
    pub state: Mutex<State>,
    /// A function has got its first code.
    pub compiled: Condvar,
    pub has_work: Condvar,
}

#[derive(Default)]
pub struct State {
    /// By stub.
    pub functions: Vec<Function>,
    /// There is one from the moment the program starts.
    pub loader: Option<Loader>,
    /// What was compiled before that.
    pub waiting: Vec<(u32, Quick)>,
    /// The functions that have first-tier code, in the order in which they got it.
    pub loaded: Vec<u32>,
    pub guesses: BinaryHeap<Guess>,
    pub last_demand: Option<Instant>,
    /// What deserves the second tier now. The most deserving comes last.
    pub hot: Vec<u32>,
    /// What stress asks for.
    pub whims: VecDeque<Task>,
    /// How many probes bursts have logged. This is the clock of the second tier, since it stands
    /// still while the program or the monitor does.
    pub sampled: u64,
    /// While a debugger is attached, new code is entered through the trap, which tells it.
    pub is_traced: bool,
    /// The addresses of continuations, by their spare stubs.
    pub spare_stubs: Vec<u64>,
    /// No library can have added a class.
    pub is_trusting: bool,
    pub stats: Stats,
}

#[derive(Debug, Default)]
pub enum First {
    #[default]
    Absent,
    Compiling,
    /// With the loops that it can be left in.
    Ready(Loaded, Vec<Exit>),
    Failed(String),
}

#[derive(Debug, Default)]
pub struct Function {
    pub first: First,
    pub optimized: Option<Loaded>,
    /// The headers whose loops have a continuation, or can't get one.
    pub continued: Vec<u32>,
    /// A worker is optimizing it.
    pub is_busy: bool,
    pub cannot_be_optimized: bool,
    /// The best chance of being called that it has been given, in [`Guess`]'s unit.
    pub chance: u32,
    /// Stubs in the order in which they are likely to be called, each with the chance that it is.
    pub likely_callees: Vec<(u32, f32)>,
    pub heat: Heat,
    pub assumptions: Assumptions,
}

impl Function {
    /// The best code that it has.
    pub fn code(&self) -> Option<&Loaded> {
        match (&self.optimized, &self.first) {
            (Some(code), _) | (None, First::Ready(code, _)) => Some(code),
            _ => None,
        }
    }
}

impl State {
    pub fn function(&mut self, stub: u32) -> &mut Function {
        &mut self.functions[stub as usize]
    }

    pub fn loader(&mut self) -> &mut Loader {
        self.loader.as_mut().expect("the program has started")
    }

    /// Sends a function's calls to its best code. `is_awaited` says that the program is in the trap.
    pub fn publish(&mut self, stub: u32, is_awaited: bool) {
        let entry = self.function(stub).code().map(|code| code.address);
        let entry = entry.filter(|_| is_awaited || !self.is_traced);
        self.loader().set_entry(stub, entry);
    }
}

impl Engine {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the server")
    }

    pub fn start_worker(&'static self) -> std::io::Result<()> {
        spawn(|| {
            IS_WORKER.set(true);
            self.work()
        })
    }

    /// The program prints the message and ends as soon as it needs the server.
    pub fn fail(&self, message: &str) {
        let mut line = format!("sinter: error: {message}").into_bytes();
        line.truncate(PAGE - MESSAGE - 1);
        line.push(b'\n');
        self.arena.write(MESSAGE, &line);
        (self.arena.half(MESSAGE_LENGTH)).store(line.len() as u32, Ordering::Release);
        shared::wake_all(self.arena.half(MAILBOX));
    }
}

/// Starts a thread that has room for LLVM's recursion, and keeps rayon's work to itself.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    let run = move || {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
        let _pool = pool.use_current_thread().build();
        shared::prepare_for_crash();
        work();
    };
    thread.spawn(run).map(drop)
}
