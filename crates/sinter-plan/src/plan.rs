//! The phases of planning, and their result.

use crate::assembly::Assembly;
use crate::constants::{self, Constants};
use crate::debug::{DebugInfo, Survey};
use crate::effects::{self, Effects};
use crate::facts::{self, Facts};
use crate::fuel::{Decision, Fuel};
use crate::inlining::{self, Travel};
use crate::liveness::Liveness;
use crate::matching::{Matched, Share};
use crate::objects::Resolutions;
use crate::pages::Pages;
use crate::partition::{self, Layout};
use crate::rewrites::Rewrites;
use crate::standing::{self, Standing};
use crate::table::PerSymbol;
use crate::training::{Training, TrainingStats};
use crate::{Object, Partition, PlanOptions, Result, aliases, fold, guided, job, names};

use hashbrown::HashMap;
use sinter_bitcode::schema::global::Linkage;
use sinter_link::{Id, Program};
use std::time::{Duration, Instant};

/// What is known of the program before anything is decided about its code.
#[derive(Debug)]
pub(crate) struct Analysis<'p> {
    pub program: &'p Program<'p>,
    pub facts: PerSymbol<Facts>,
    pub assembly: Assembly,
    pub standings: PerSymbol<Standing>,
    pub liveness: Liveness,
}

impl Analysis<'_> {
    /// Whether nothing could tell if each partition that calls a function had its own.
    pub fn may_lose_home(&self, function: Id) -> bool {
        let symbol = self.program.symbol(function);
        symbol.head.provides_symbol()
            && !self.liveness.escapes[function]
            && self.liveness.fellows(self.program, function).is_none()
            && symbol.section.is_none()
    }

    /// Whether a module flag is there, and not zero.
    pub fn has_flag(&self, flag: &[u8]) -> bool {
        self.program
            .flag(flag)
            .is_some_and(|value| self.program.metadata_integer(value) != Some(0))
    }
}

/// The decisions that change what definitions say.
#[derive(Debug)]
pub(crate) struct Improvements {
    pub stand_ins: PerSymbol<Id>,
    pub constants: Constants,
    pub effects: PerSymbol<Option<Effects>>,
    pub rewrites: Rewrites,
    pub travels: PerSymbol<Travel>,
}

#[derive(Debug)]
pub struct Plan<'p> {
    pub(crate) analysis: Analysis<'p>,
    pub(crate) improvements: Improvements,
    pub(crate) layout: Layout,
    pub(crate) pages: Option<Pages>,
    /// The new names of shared symbols that were local.
    pub(crate) promoted: HashMap<Id, Vec<u8>>,
    pub(crate) debug_info: DebugInfo,
    /// For each partition, its lists of used symbols and their elements.
    pub(crate) used_lists: Vec<Vec<(Id, Vec<Id>)>>,
    pub(crate) objects: &'p [Object<'p>],
    pub(crate) relocatable: bool,
    pub(crate) training: Option<Training>,
    /// How much of the program the profile describes.
    pub share: Option<Share>,
    pub(crate) matched: Option<Matched>,
    /// The wall time of each step of planning.
    pub steps: Vec<(&'static str, Duration)>,
    /// Why LLVM must have the whole program in one Job, if it must.
    pub(crate) one_job_reason: Option<&'static str>,
    fuel: Fuel,
    warnings: Vec<String>,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct Stats {
    pub modules: u32,
    pub definitions: usize,
    pub live_definitions: usize,
    pub instructions: u64,
    pub partitions: usize,
    pub one_job_reason: Option<&'static str>,
    pub decisions: u64,
    pub internalized: u64,
    pub bypassed_aliases: u64,
    pub folded_functions: u64,
    pub never_written_variables: u64,
    pub constant_arguments: u64,
    pub never_called_functions: u64,
    pub functions_with_inferred_effects: u64,
    pub devirtualization: crate::devirt::Stats,
    /// Definitions that are used from outside their partition.
    pub shared_definitions: usize,
    /// Copies of definitions, over all partitions.
    pub copies: usize,
    /// What a profile led to.
    pub guided: Option<guided::Stats>,
    /// What a forecast led to.
    pub forecast: Option<guided::Stats>,
    pub profile: Option<Share>,
    pub training: Option<TrainingStats>,
}

impl<'p> Plan<'p> {
    pub(crate) fn new(
        program: &'p Program<'p>,
        objects: &'p [Object<'p>],
        resolutions: &Resolutions<'_>,
        options: &PlanOptions,
    ) -> Result<Self> {
        let (mut steps, mut start) = (Vec::new(), Instant::now());
        let mut lap = |name| {
            let now = Instant::now();
            steps.push((name, now - std::mem::replace(&mut start, now)));
        };
        let mut fuel = Fuel::new(options.fuel);
        let facts = facts::gather(program)?;
        let assembly = Assembly::examine(program, &facts);
        let standings = standing::assess(program, resolutions, &options.keep, &assembly, &mut fuel);
        let liveness = Liveness::find(program, &facts, &standings);
        let mut analysis = Analysis {
            program,
            facts,
            assembly,
            standings,
            liveness,
        };
        lap("facts");

        let one_job_reason = one_job_reason(&analysis, options);
        let mut no_fuel = Fuel::new(Some(0));
        let optimizes = options.opt_level > 0 && one_job_reason.is_none();
        let improving = if optimizes { &mut fuel } else { &mut no_fuel };
        let stand_ins = replace_symbols(&mut analysis, options, improving)?;
        aliases::tie_users(&mut analysis);
        let constants = propagate_constants(&mut analysis, &stand_ins, improving)?;
        let effects = effects::infer(&analysis, improving);
        lap("constants");
        let matched = options
            .profile
            .as_ref()
            .map(|it| Matched::new(&analysis, &stand_ins, it))
            .transpose()?;
        // In a training build, a profile only helps to place the probes.
        let evidence = matched
            .as_ref()
            .filter(|_| options.training.is_none())
            .map(Matched::evidence);
        lap("profile");
        let mut rewrites = match &evidence {
            Some(evidence) if options.opt_level > 0 && !optimizes => {
                Rewrites::weights_only(&analysis, evidence)
            }
            _ => Rewrites::choose(&analysis, &stand_ins, evidence.as_ref(), options, improving),
        };
        let training = (options.training.as_ref())
            .map(|it| Training::plan(&analysis, &stand_ins, matched.as_ref(), it, &mut rewrites))
            .transpose()?;
        rewrites.add_edges(&mut analysis);
        lap("calls");
        let (survey, travels) = rayon::join(
            || Survey::new(&analysis),
            || inlining::choose(&analysis, &constants.unchanged, &rewrites, improving),
        );
        let improvements = Improvements {
            stand_ins,
            constants,
            effects,
            rewrites,
            travels,
        };

        let beside = |variable| survey.function_around(program, variable);
        let layout = partition::lay_out(
            &analysis,
            &improvements.travels,
            beside,
            options,
            one_job_reason.is_some(),
        );
        let (debug_info, promoted) = rayon::join(
            || survey.divide(&analysis, &layout),
            || {
                names::promote(
                    &analysis,
                    &layout.is_shared,
                    &layout.homes,
                    options.relocatable,
                )
            },
        );
        let given = (resolutions, options, evidence.as_ref());
        let pages = Pages::plan(&analysis, &improvements, &layout, given, &mut fuel);
        let used_lists = job::divide_used_lists(program, &layout);
        // The linker has checked the machine, and compilers differ in the vendor that they write.
        let warnings = program
            .warnings()
            .iter()
            .filter(|warning| !warning.contains("different target triples"))
            .cloned()
            .collect();
        lap("partitions");
        Ok(Self {
            analysis,
            improvements,
            layout,
            pages,
            promoted,
            debug_info,
            used_lists,
            objects,
            relocatable: options.relocatable,
            one_job_reason,
            training,
            share: matched.as_ref().map(|matched| matched.share),
            matched,
            steps,
            fuel,
            warnings,
        })
    }

    /// In the order in which their objects go to the linker.
    pub fn partitions(&self) -> &[Partition] {
        &self.layout.partitions
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The number and the words of the last decision that the fuel allowed.
    pub fn last_decision(&self) -> Option<String> {
        self.fuel.describe_last(self.analysis.program)
    }

    pub(crate) fn name_in_jobs(&self, id: Id) -> &[u8] {
        let promoted = self.promoted.get(&id);
        promoted.map_or(self.analysis.program.symbol(id).name(), Vec::as_slice)
    }

    /// The name of each definition in a partition, and which of the objects it came from.
    pub fn origins<'s>(
        &'s self,
        partition: &'s Partition,
    ) -> impl Iterator<Item = (&'s [u8], usize)> {
        let program = self.analysis.program;
        let mut clones: Vec<Id> = partition
            .copies
            .iter()
            .copied()
            .filter(|&id| self.improvements.travels[id] == Travel::AsClone)
            .collect();
        clones.sort_by_key(|id| id.index());
        partition.own.iter().copied().chain(clones).map(move |id| {
            let module = program.module(program.symbol(id).origin.module);
            (self.name_in_jobs(id), module.input)
        })
    }

    pub fn stats(&self) -> Stats {
        let Analysis {
            program, liveness, ..
        } = &self.analysis;
        let is_defined = |&id: &Id| program.symbol(id).head.provides_symbol();
        Stats {
            modules: program.module_count(),
            profile: self.share,
            training: self.training.as_ref().map(|training| training.stats),
            definitions: program.symbol_ids().filter(is_defined).count(),
            live_definitions: liveness.symbols.iter().copied().filter(is_defined).count(),
            instructions: self
                .partitions()
                .iter()
                .map(|partition| partition.size)
                .sum(),
            partitions: self.partitions().len(),
            one_job_reason: self.one_job_reason,
            decisions: self.fuel.total(),
            internalized: self.fuel.taken(Decision::Internalize),
            bypassed_aliases: self.fuel.taken(Decision::BypassAlias),
            folded_functions: self.fuel.taken(Decision::Fold),
            never_written_variables: self.fuel.taken(Decision::MakeReadOnly),
            constant_arguments: self.fuel.taken(Decision::FixArgument),
            never_called_functions: self.fuel.taken(Decision::DropUncalled),
            functions_with_inferred_effects: self.fuel.taken(Decision::InferEffects),
            devirtualization: crate::devirt::Stats::new(&self.improvements.rewrites),
            shared_definitions: program
                .symbol_ids()
                .filter(|&id| self.layout.is_shared[id] && self.layout.homes[id].is_some())
                .count(),
            guided: self.improvements.rewrites.guided.clone(),
            forecast: self.improvements.rewrites.forecast.clone(),
            copies: self
                .partitions()
                .iter()
                .map(|partition| partition.copies.len())
                .sum(),
        }
    }
}

/// Bypasses aliases and folds functions, and brings the analysis up to date after each.
fn replace_symbols(
    analysis: &mut Analysis<'_>,
    options: &PlanOptions,
    fuel: &mut Fuel,
) -> Result<PerSymbol<Id>> {
    let mut stand_ins = PerSymbol::compute(analysis.program, |id| id);
    let update = |analysis: &mut Analysis<'_>, stand_ins: &PerSymbol<Id>| {
        analysis.facts.retarget(stand_ins);
        analysis.liveness = Liveness::find(analysis.program, &analysis.facts, &analysis.standings);
    };
    fold::bypass_aliases(analysis, &mut stand_ins, fuel);
    if fuel.taken(Decision::BypassAlias) > 0 {
        update(analysis, &stand_ins);
    }
    // Each function needs counts of its own, since a later link may not fold it.
    if options.training.is_none() {
        fold::fold_functions(analysis, &mut stand_ins, fuel)?;
    }
    if fuel.taken(Decision::Fold) > 0 {
        update(analysis, &stand_ins);
    }
    Ok(stand_ins)
}

fn propagate_constants(
    analysis: &mut Analysis<'_>,
    stand_ins: &PerSymbol<Id>,
    fuel: &mut Fuel,
) -> Result<Constants> {
    let constants = constants::find(analysis, stand_ins, fuel)?;
    if fuel.taken(Decision::DropUncalled) > 0 {
        analysis.facts.unlink(&constants.never_called);
        analysis.liveness = Liveness::find(analysis.program, &analysis.facts, &analysis.standings);
    }
    Ok(constants)
}

/// Some features are lowered by passes that must see every function and vtable at once.
fn one_job_reason(analysis: &Analysis<'_>, options: &PlanOptions) -> Option<&'static str> {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let needs_all_types = |&id: &Id| {
        let name = program.symbol(id).name();
        facts[id].checks_types
            || name.starts_with(b"llvm.type.checked.load")
            || name == b"llvm.icall.branch.funnel"
    };
    // Promoted names differ between two relocatable outputs only if their own symbols do.
    let is_strong = |&id: &Id| {
        let symbol = program.symbol(id);
        symbol.head.provides_symbol()
            && symbol.head.linkage == Linkage::External
            && symbol.comdat.is_none()
    };
    if options.one_job {
        Some("an option asks for it")
    } else if options.relocatable && !liveness.symbols.iter().any(is_strong) {
        Some("a relocatable output that defines no strong symbol")
    } else if analysis.has_flag(b"Virtual Function Elim") {
        Some("virtual function elimination")
    } else if analysis.has_flag(b"Cross-DSO CFI")
        || analysis.has_flag(b"kcfi")
        || liveness.symbols.iter().any(needs_all_types)
    {
        Some("control-flow integrity")
    } else {
        None
    }
}
