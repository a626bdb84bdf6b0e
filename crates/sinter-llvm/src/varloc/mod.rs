//! Finds variable locations with `sinter-varloc`, in the place of LLVM's LiveDebugValues.
//!
//! Just before a function is printed, the shim describes it to a [`Reader`], which builds the
//! solver's input. `write` turns the solver's ranges into the DWARF writer's history.

mod effects;
mod expression;
mod list;
mod opcodes;
mod read;
mod registers;
mod stack;
mod write;

use std::path::Path;
use std::time::Duration;

use rustc_hash::FxHashSet;
use sinter_job::{Options, VarLocationCounts, VarLocations};
use sinter_varloc::{Function, Range, Schedule};

use crate::Result;
use crate::llvm::varloc::{FunctionTraits, Header, History};
use read::Reader;

/// Names a folder in which the checking mode saves every function.
const SAVE_FOLDER: &str = "SINTER_VARLOC_SAVE";

#[derive(Clone, Copy, PartialEq)]
enum Target {
    X86,
    AArch64,
}

/// The state for one module.
pub struct Locator {
    mode: VarLocations,
    /// `None` for a target that we don't know.
    target: Option<Target>,
    outlines_everywhere: bool,
    /// The addresses of the functions that LLVM's pass has had.
    left_to_llvm: FxHashSet<usize>,
    reader: Option<Reader>,
    counts: VarLocationCounts,
    fault: Option<String>,
    pub time: Duration,
}

impl Locator {
    pub fn new(options: &Options, triple: &str) -> Locator {
        let target = match triple.split('-').next() {
            Some("x86_64") if !triple.ends_with("x32") => Some(Target::X86),
            Some("aarch64") if !triple.ends_with("ilp32") => Some(Target::AArch64),
            _ => None,
        };
        let outlines_everywhere = (options.llvm_args.iter())
            .map(|argument| argument.to_string_lossy())
            .any(|text| text.contains("-enable-machine-outliner") && !text.ends_with("never"));
        Locator {
            mode: options.var_locations,
            target,
            outlines_everywhere,
            left_to_llvm: FxHashSet::default(),
            reader: None,
            counts: VarLocationCounts::default(),
            fault: None,
            time: Duration::ZERO,
        }
    }

    /// Fails if the checker found a fault.
    pub fn finish(self) -> Result<(VarLocationCounts, Duration)> {
        self.fault.map_or(Ok((self.counts, self.time)), Err)
    }

    pub fn solves(&self) -> bool {
        !matches!(self.mode, VarLocations::Llvm | VarLocations::None) && self.target.is_some()
    }

    /// Whether the function can be ours, as far as can be told before code is generated.
    pub fn takes(&self, traits: FunctionTraits) -> bool {
        // The outliner runs before us, and deletes the debug values among what it moves.
        let may_be_outlined =
            self.outlines_everywhere || traits.min_size && self.target == Some(Target::AArch64);
        self.solves() && !may_be_outlined && !traits.scalable_vectors
    }

    pub fn leaves_to_llvm(&mut self, function: usize, traits: FunctionTraits) -> bool {
        match self.mode {
            VarLocations::None => false,
            VarLocations::Llvm => true,
            _ if self.takes(traits) => false,
            _ => {
                self.counts.fallbacks += 1;
                self.left_to_llvm.insert(function);
                true
            }
        }
    }

    /// Returns false for a function that is done already.
    pub fn begin(&mut self, header: &Header) -> bool {
        let Some(target) = self.target else {
            return false;
        };
        if self.left_to_llvm.contains(&header.function) {
            return false;
        }
        let reader = self
            .reader
            .get_or_insert_with(|| Reader::new(target, header));
        reader.begin(header);
        true
    }

    #[inline]
    pub fn reader(&mut self) -> &mut Reader {
        self.reader.as_mut().expect("a function has begun")
    }

    /// Ends the description of the code, and says whether all of it was understood.
    pub fn accepts(&mut self) -> bool {
        let is_understood = self.reader().end_code();
        self.counts.fallbacks += u64::from(!is_understood);
        is_understood
    }

    pub fn solve(&mut self, history: &mut History) {
        let reader = self.reader.as_mut().expect("a function has begun");
        let function = reader.finish();
        let schedule = match self.mode {
            VarLocations::Unejected => Schedule::Shuffled(self.counts.functions),
            _ => Schedule::Ejecting,
        };
        let ranges = ranges_of(function, schedule);
        if self.mode == VarLocations::Checked
            && let Err(fault) = check(function, &ranges, self.counts.functions)
        {
            self.fault.get_or_insert(fault);
        }
        self.counts.functions += 1;
        self.counts.ranges += ranges.len() as u64;
        write::write(reader, &ranges, history);
    }
}

fn ranges_of(function: &Function, schedule: Schedule) -> Vec<Range> {
    let mut ranges = Vec::with_capacity(function.assignments.len());
    sinter_varloc::solve(function, schedule, |range| ranges.push(range));
    ranges
}

fn check(function: &Function, ranges: &[Range], number: u64) -> Result<()> {
    let mut saved = format!("set {SAVE_FOLDER} to a folder to save the function");
    if let Some(folder) = std::env::var_os(SAVE_FOLDER) {
        let json = serde_json::to_vec(function).map_err(|cause| cause.to_string())?;
        let hash = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &json);
        let path = Path::new(&folder).join(format!("{hash:016x}.json"));
        std::fs::write(&path, json).map_err(|cause| format!("{}: {cause}", path.display()))?;
        saved = format!("the function is saved in {}", path.display());
    }
    if ranges != ranges_of(function, Schedule::Shuffled(number)) {
        return Err(format!(
            "variable locations depend on the order of scopes; {saved}"
        ));
    }
    match sinter_varloc::check(function, ranges, number) {
        Ok(_) => Ok(()),
        Err(fault) => Err(format!("variable locations: {fault}; {saved}")),
    }
}
