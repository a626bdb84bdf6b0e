//! The steps from a linked program to its end, and the answers to its requests.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Condvar, Mutex, Once, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use sinter_link::Program;
use sinter_llvm::jit::QuickCompiler;
use sinter_plan::lists;
use sinter_profile::training::Map;

use crate::engine::{self, ENGINE, Engine, Function, Settings, State};
use crate::faults::IS_WORKER;
use crate::first::CERTAIN;
use crate::generate::Generator;
use crate::image::{self, Image};
use crate::layout::{self, *};
use crate::loader::Loader;
use crate::observers::{self, Observers};
use crate::profile::{Probes, Snapshot};
use crate::shared::{self, Segment};
use crate::stats::{Stats, milliseconds};
use crate::symbols::{self, Symbols};
use crate::tiny::Tiny;
use crate::trust;

const MOST_WORKERS: usize = 4;
/// How the names in the GNU C++ library start.
const CXX_PREFIXES: [&str; 6] = [
    "_Z",
    "__cxa_",
    "__gxx_",
    "__dynamic_cast",
    "__once_proxy",
    "__atomic_flag_",
];

/// What lld makes the image of.
pub struct Objects {
    pub data: Vec<u8>,
    pub stubs: Vec<u8>,
    /// Weak references that should bring in members of archives all the same.
    pub wanted: Vec<Vec<u8>>,
    /// The program may load libraries, or look up its own symbols.
    pub exports_all: bool,
    /// It may need the C++ library.
    pub may_be_cxx: bool,
    pub exports: &'static [&'static str],
}

/// What a run leaves behind.
pub struct Report {
    pub stats: Stats,
    /// The id of a map, the map and a run, as a training build writes them.
    pub training: Option<(u64, Vec<u8>, Vec<u8>)>,
}

/// What the server needs of the executable that it is in.
pub trait Host: Sync {
    /// Comes once: before the program ends if it does so by `exit`, and else just after.
    fn report(&self, report: Report) -> Result<()>;

    /// A shared library to load in place of a file, if that is bitcode.
    fn compile_library(&self, path: &Path) -> Result<Option<PathBuf>>;

    /// No process is left of the program.
    fn end(&self);
}

/// A process can have only one.
#[derive(Clone, Copy)]
pub struct Server(&'static Engine);

impl Server {
    pub fn new(program: &'static Program<'static>, settings: Settings) -> Result<Self> {
        let linked = milliseconds(settings.started.elapsed());
        symbols::check_target(program)?;
        let symbols = &*Box::leak(Box::new(Symbols::new(
            program,
            settings.has_native_objects,
        )?));
        let has_main = symbols
            .find(b"main")
            .is_some_and(|id| symbols.stub_behind(id).is_some());
        ensure!(
            has_main || settings.has_native_objects,
            "no input defines the function main"
        );
        let share = |size| Segment::new(size).context("cannot get System V shared memory");
        let (arena, stubs) = (share(END)?, share(image::stubs_size(symbols))?);
        let mut state = State {
            functions: symbols
                .functions
                .iter()
                .map(|_| Function::default())
                .collect(),
            is_traced: observers::is_traced(settings.process),
            is_trusting: trust::is_possible(symbols, settings.has_native_objects),
            ..State::default()
        };
        state.stats.functions = symbols.functions.iter().flatten().count();
        state.stats.start_ms.insert("link", linked);
        // A debugger can set breakpoints in shared code only if the program could write it.
        let writable = if state.is_traced { libc::PROT_WRITE } else { 0 };
        (arena.half(PROTECTION)).store(
            (libc::PROT_READ | libc::PROT_EXEC | writable) as u32,
            Ordering::Relaxed,
        );
        if settings.saves_profile || settings.saves_stats {
            (arena.half(REPORTING_PROCESS)).store(settings.process, Ordering::Relaxed);
        }
        // A saved profile must count every call.
        let tiny = (settings.optimizes && !settings.saves_profile).then(|| Tiny::new(symbols));
        Ok(Self(ENGINE.get_or_init(|| Engine {
            symbols,
            settings,
            arena,
            stubs,
            probes: Probes::new(symbols, arena, tiny),
            samples: Mutex::default(),
            has_spare_cpu: processors() > 1,
            advisor: OnceLock::new(),
            state: Mutex::new(state),
            compiled: Condvar::new(),
            has_work: Condvar::new(),
        })))
    }

    fn lap(self, step: &'static str) {
        let time = milliseconds(self.0.settings.started.elapsed());
        self.0.state().stats.start_ms.insert(step, time);
    }

    /// Afterwards the workers start on what will run first.
    pub fn objects(self) -> Result<Objects> {
        let (engine, symbols) = (self.0, self.0.symbols);
        let numbers = [
            ("ARENA_ID", engine.arena.id as usize),
            ("STUBS_ID", engine.stubs.id as usize),
            ("STUBS_SIZE", engine.stubs.bytes.len()),
            ("SLOT_COUNT", symbols.slots.len()),
        ];
        let numbers = numbers
            .map(|(name, value)| format!(".set .L{name}, {value}\n"))
            .concat();
        let loads = symbols.imports("dlopen") || symbols.imports("dlmopen");
        let has_hooks = loads || engine.state().is_trusting;
        let hooks = if has_hooks {
            include_str!("image/hooks.s")
        } else {
            ""
        };
        let runtime = layout::for_assembler() + &numbers + include_str!("image/runtime.s") + hooks;
        let data = || -> Result<Vec<u8>> {
            (QuickCompiler::compile_data(&image::data_module(symbols, &runtime)?))
                .map_err(|it| anyhow!(it))
        };
        let (data, stubs) = rayon::join(data, || image::stubs_object(symbols));
        // Each costs lld a search, and the system's static libraries have no C++ in them.
        let is_wanted = |&id: &_| {
            symbols.is_import(id)
                && symbols.entry(id).reach == symbols::Reach::Exported
                && (engine.settings.has_native_objects || !symbols.name(id).starts_with(b"_Z"))
        };
        let is_cxx = |id| {
            let starts = |start: &str| symbols.name(id).starts_with(start.as_bytes());
            symbols.is_import(id) && CXX_PREFIXES.into_iter().any(starts)
        };
        let objects = Objects {
            data: data?,
            stubs: stubs?,
            wanted: symbols
                .live()
                .filter(is_wanted)
                .map(|id| symbols.name(id).to_vec())
                .collect(),
            exports_all: loads || symbols.imports("dlsym") || symbols.imports("dlvsym"),
            may_be_cxx: engine.settings.has_native_objects || symbols.live().any(is_cxx),
            exports: if has_hooks { &trust::HOOKS } else { &[] },
        };
        self.lap("objects");
        self.start_workers()?;
        Ok(objects)
    }

    fn start_workers(self) -> Result<()> {
        let (engine, symbols) = (self.0, self.0.symbols);
        let program = symbols.program;
        let mut first: Vec<_> = symbols.find(b"main").into_iter().collect();
        for list in symbols.find(b"llvm.global_ctors").into_iter() {
            let elements = lists::constructors(program, list).map(|(element, _)| element);
            first.splice(..0, elements.flat_map(|it| program.store().values_in(it)));
        }
        let mut state = engine.state();
        for &id in first
            .iter()
            .rev()
            .filter(|&&id| program.as_symbol(id).is_some())
        {
            symbols
                .stub_behind(id)
                .inspect(|&stub| state.guess(stub, CERTAIN));
        }
        drop(state);
        let least = if engine.settings.stress.is_some() {
            3
        } else {
            1
        };
        (0..(processors() - 1).clamp(least, MOST_WORKERS))
            .try_for_each(|_| engine.start_worker())
            .context("cannot start a thread")
    }

    /// Says which function of which file needs a symbol.
    pub fn describe_user(self, name: &[u8]) -> Option<String> {
        self.0.symbols.describe_user(name)
    }

    /// Completes the image that lld has written, and starts the threads that serve its program.
    pub fn serve(self, image: &Path, host: &'static dyn Host) -> Result<()> {
        let engine = self.0;
        let image = Image::adopt(image).context("cannot use the file that lld wrote")?;
        let size = engine.stubs.bytes.len();
        (engine.stubs).write(0, &image::initial_stubs(size, image.trap - image.stubs));
        let perf_map = engine
            .settings
            .writes_perf_map
            .then(|| observers::create_perf_map(engine.settings.process));
        let observers = Observers::new(engine.arena, perf_map.transpose()?);
        self.lap("image");
        let (started, has_started) = std::sync::mpsc::channel();
        engine::spawn(move || {
            engine.arena.hold_lifeline(LIFELINE);
            let attach = || self.attach(image, observers).map(|()| _ = started.send(()));
            let Err(error) = self.answer_requests(attach, host);
            engine.fail(&format!("{error:#}"));
        })?;
        Ok(engine::spawn(move || {
            let process = format!("/proc/{}/exe", engine.settings.process);
            let is_alive = || std::fs::read_link(&process).is_ok();
            let has_started = || has_started.recv_timeout(Duration::from_millis(50));
            if std::iter::repeat_with(has_started)
                .find(|it| *it != Err(RecvTimeoutError::Timeout) || !is_alive())
                == Some(Ok(()))
            {
                engine.monitor();
                let _ = self.finish(host);
            }
            host.end();
        })?)
    }

    fn attach(self, image: Image, observers: Observers) -> Result<()> {
        let engine = self.0;
        let loader = Loader::new(engine.symbols, image, engine.arena, engine.stubs, observers)?;
        let mut state = engine.state();
        state.loader = Some(loader);
        state.is_trusting =
            state.is_trusting && trust::has_only_system_libraries(engine.settings.process);
        for (stub, quick) in std::mem::take(&mut state.waiting) {
            engine.install(&mut state, stub, quick);
        }
        drop(state);
        self.lap("program");
        if let Some(profile) = &engine.settings.profile {
            engine::spawn(|| {
                IS_WORKER.set(true);
                engine.warm_up(profile)
            })?;
        }
        Ok(())
    }

    fn answer_requests(
        self,
        attach: impl FnOnce() -> Result<()>,
        host: &dyn Host,
    ) -> Result<Infallible> {
        let (engine, mailbox) = (self.0, self.0.arena.half(MAILBOX));
        let (mut compiler, mut attach) = (Generator::new(engine.symbols), Some(attach));
        loop {
            match shared::wait_for(mailbox) as usize {
                ATTACH => attach.take().context("the program started twice")?()?,
                FINISH => self.finish(host)?,
                LOADED => engine.end_trust(&mut engine.state()),
                note @ FIRST_NOTE..FIRST_STUB => {
                    engine.before_load(note - FIRST_NOTE, |path| host.compile_library(path))
                }
                request => {
                    let stub = request
                        .checked_sub(FIRST_STUB)
                        .filter(|&it| it < engine.stubs.bytes.len() / STUB_SIZE - 1);
                    engine.demand(
                        &mut compiler,
                        stub.context("the program has overwritten its stubs")? as u32,
                    )?;
                }
            }
            mailbox.store(0, Ordering::Release);
            shared::wake_all(mailbox);
        }
    }

    fn finish(self, host: &dyn Host) -> Result<()> {
        static ONCE: Once = Once::new();
        let mut result = Ok(());
        ONCE.call_once(|| result = host.report(self.report()));
        result
    }

    fn report(self) -> Report {
        let engine = self.0;
        let mut stats = engine.state().stats.clone();
        stats.end_ms = milliseconds(engine.settings.started.elapsed());
        stats.sampled_probes = engine
            .samples
            .lock()
            .expect("a panic ends the server")
            .events;
        let training = engine.settings.saves_profile.then(|| {
            let snapshot = Snapshot::for_saving(engine);
            let map = snapshot.map.to_bytes();
            (Map::id(&map), snapshot.run(Map::id(&map)), map)
        });
        let training = training.map(|(id, run, map)| (id, map, run));
        Report { stats, training }
    }
}

fn processors() -> usize {
    static COUNT: OnceLock<usize> = OnceLock::new();
    *COUNT.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}
