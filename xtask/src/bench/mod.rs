//! Measures Sinter against its peers. docs/benchmarks.md gives the method.

mod calls;
mod devirt;
mod edit;
mod formats;
mod globals;
mod guided;
mod jit;
mod link;
mod locations;
mod measure;
mod merge;
mod page;
mod race;
mod remote;
mod report;
mod sampling;
mod speed;
mod tenfold;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use tempfile::TempDir;

pub use remote::distribute;

use crate::inputs::{Inputs, Location, Program, Variant};
use crate::setup;
use crate::sinter::{Choice, Sinter};

/// The options of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: everything]
    areas: Vec<Area>,
    /// Only these programs, separated by commas [default: depends on the area]
    #[arg(long, short, value_delimiter = ',')]
    programs: Vec<Program>,
    /// How often to run each pair of commands, at least
    #[arg(long, short = 'n', default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// Stops repeating a peer once it has taken this many seconds
    #[arg(long, default_value_t = 60.0, value_name = "SECONDS")]
    peer_budget: f64,
    /// Takes peers' results from their last run where there is one. For tuning, not for reports
    #[arg(long)]
    reuse_peers: bool,
    /// Doesn't check Sinter's outputs. For tuning, not for reports
    #[arg(long)]
    unchecked: bool,
    /// How many seeded edits to relink
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    edits: u64,
    /// Which inlining policies to compare, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "trace,greedy,tiers")]
    policies: Vec<guided::Policy>,
    /// The distributor for the area `remote` [default: one that runs Jobs on this machine]
    #[arg(long, value_name = "PROGRAM")]
    distributor: Option<PathBuf>,
    /// Only fetches and compiles the inputs
    #[arg(long)]
    prepare: bool,
    #[command(flatten)]
    sinter: Choice,
    #[command(flatten)]
    location: Location,
}

#[derive(Clone, Copy, ValueEnum)]
enum Area {
    /// `sinter link` on each program, against llvm-link
    Merge,
    /// `sinter link` on 2 to 80,000 generated modules
    Scaling,
    /// `sinter link` with each flag
    Flags,
    /// `sinter link` on archives, wrappers and embedded bitcode
    Containers,
    /// `sinter link` on the bitcode of older LLVMs
    Versions,
    /// Cold links with `sinter-ld`, against lld's full LTO and ThinLTO
    Link,
    /// Cold links of ThinLTO objects
    Thin,
    /// A one-file link, as in a configure probe
    Probe,
    /// Links through a distributor, against local workers
    Remote,
    /// The run time of the linked programs
    Speed,
    /// The instructions that the linked programs execute
    Counts,
    /// Cached links after one-function edits
    Edit,
    /// Cached links, and builds in another folder, equal fresh links byte for byte
    Identity,
    /// The report: what it adds to a cached link, its size, and the time that Chromium takes to open it
    Report,
    /// The report: the time that Chromium takes to open one of 100,000 functions
    ReportScale,
    /// Ten Xalans in one program: cold and cached links and the report, against one Xalan
    Tenfold,
    /// Ten Xalans in one program: a link with a profile, against one Xalan
    TenfoldGuided,
    /// Ten Xalans in one program: `sinter link` and the start of `sinter run`, against one Xalan
    TenfoldTools,
    /// Ten Xalans in one program: the link, against full LTO
    TenfoldFull,
    /// Ten Xalans in one program: the link, against ThinLTO
    TenfoldThin,
    /// Variable locations: the solver's time and coverage, against LLVM's pass
    Locations,
    /// Variable locations: the memory that the solver adds, against LLVM's pass
    LocationMemory,
    /// Variable locations: one function of up to 20,000 blocks, against LLVM's pass
    LocationScale,
    /// Merging of globals on AArch64: ADRPs, sizes and executed instructions
    GlobalMerge,
    /// With a profile: each inlining policy, against clang's PGO with full LTO
    Guided,
    /// With a profile: the link, against clang's PGO with ThinLTO
    GuidedLink,
    /// The run time of training builds, against plain LTO's builds
    Training,
    /// The run time of code that training never reached, against plain LTO
    Unreached,
    /// The run time under `perf record`, against that without it
    Sampling,
    /// With a sampled profile: the run time, against plain LTO
    Sampled,
    /// The virtual calls that are left, against LLVM's best setting that gives a correct program
    VirtualCalls,
    /// Devirtualization: run time, code and link time
    Devirt,
    /// Devirtualization: each technique's share of sites and of calls
    Techniques,
    /// `sinter run`: what runs of 0.2 s need beyond native time, against lli
    RunShort,
    /// `sinter run`: what runs of a second need beyond native time, against lli
    RunSecond,
    /// `sinter run`: runs of 30 s, against full LTO
    RunLong,
    /// `sinter run`: run time, compile time and code of each inlining policy
    RunPolicies,
    /// `sinter run`: results while code is replaced at random
    RunStress,
}

/// What every area works with.
struct Bench<'a> {
    options: &'a Options,
    inputs: Inputs,
    sinter: Sinter,
    scratch: TempDir,
    failures: Cell<usize>,
}

/// Measures the chosen areas. A missed goal is reported; only a wrong output is a failure.
pub fn run(options: &Options) -> Result<()> {
    setup::for_bench()?;
    let inputs = Inputs::open(&options.location)?;
    let bench = Bench {
        options,
        sinter: Sinter::with_compare(&options.sinter)?,
        scratch: tempfile::tempdir_in(&inputs.dir)?,
        inputs,
        failures: Cell::new(0),
    };
    let all = Area::value_variants();
    for area in if options.areas.is_empty() {
        all
    } else {
        &options.areas
    } {
        let help = area
            .to_possible_value()
            .and_then(|value| value.get_help().cloned());
        report::heading(&help.unwrap_or_default().to_string());
        match area {
            Area::Merge => merge::programs(&bench),
            Area::Scaling => bench.attempt(merge::scaling(&bench)),
            Area::Flags => formats::flags(&bench),
            Area::Containers => formats::containers(&bench),
            Area::Versions => formats::versions(&bench),
            Area::Link => link::cold(&bench),
            Area::Thin => link::thin_inputs(&bench),
            Area::Probe => bench.attempt(link::probe(&bench)),
            Area::Remote => remote::overhead(&bench),
            Area::Speed => speed::time(&bench),
            Area::Counts => speed::instructions(&bench),
            Area::Edit => edit::relink(&bench),
            Area::Identity => edit::identity(&bench),
            Area::Report => page::programs(&bench),
            Area::Tenfold => bench.attempt(tenfold::links(&bench)),
            Area::TenfoldGuided => bench.attempt(tenfold::guided(&bench)),
            Area::TenfoldTools => bench.attempt(tenfold::tools(&bench)),
            Area::ReportScale => bench.attempt(page::scale(&bench)),
            Area::TenfoldFull => bench.attempt(tenfold::against(&bench, Variant::Full)),
            Area::TenfoldThin => bench.attempt(tenfold::against(&bench, Variant::Thin)),
            Area::Locations => locations::programs(&bench),
            Area::GlobalMerge => globals::programs(&bench),
            Area::LocationMemory => locations::memory(&bench),
            Area::LocationScale => bench.attempt(locations::scale(&bench)),
            Area::Guided => guided::policies(&bench),
            Area::GuidedLink => guided::link_time(&bench),
            Area::Training => guided::training(&bench),
            Area::Unreached => guided::unreached(&bench),
            Area::Sampling => sampling::overhead(&bench),
            Area::Sampled => sampling::gain(&bench),
            Area::VirtualCalls => devirt::calls(&bench),
            Area::Devirt => devirt::speed(&bench),
            Area::Techniques => devirt::techniques(&bench),
            Area::RunShort => jit::short(&bench),
            Area::RunSecond => jit::second(&bench),
            Area::RunLong => jit::long(&bench),
            Area::RunPolicies => jit::policies(&bench),
            Area::RunStress => jit::stress(&bench),
        }
    }
    let failures = bench.failures.get();
    ensure!(failures == 0, "{failures} of the measurements failed");
    Ok(())
}

impl Bench<'_> {
    /// Measures each program that the user chose, or else each of `usual`.
    fn each_program(&self, usual: &[Program], mut measure: impl FnMut(Program) -> Result<()>) {
        let chosen = &self.options.programs;
        for &program in if chosen.is_empty() { usual } else { chosen } {
            self.attempt(measure(program));
        }
    }

    /// Reports a failure, so that the other measurements can go on.
    fn attempt(&self, result: Result<()>) {
        if let Err(error) = result {
            println!("FAILED: {error:#}");
            self.failures.set(self.failures.get() + 1);
        }
    }

    /// A path that lasts for this run.
    fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// A path for a peer's output, which later runs may reuse.
    fn kept(&self, program: Program, name: &str) -> Result<PathBuf> {
        let dir = self.inputs.folder(program, "peers");
        fs::create_dir_all(&dir)?;
        Ok(dir.join(name))
    }
}
