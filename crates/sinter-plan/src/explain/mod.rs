//! A finished Plan, seen by someone who asks why. Nothing here decides anything.

mod calls;
mod members;
mod traces;

pub use crate::inlining::Obstacle;
pub use calls::{Call, Handling, Sight};
pub use members::{Member, Role, name_digest};
pub use traces::{Stretch, Trace};

use crate::guided::Evidence;
use crate::matching::Matched;
use crate::table::PerSymbol;
use crate::{Partition, Plan};
use sinter_bitcode::schema::global::Kind;
use sinter_bitcode::schema::tables::debug::{file, subprogram};
use sinter_link::{Id, Program};

pub struct Explainer<'p> {
    plan: &'p Plan<'p>,
    program: &'p Program<'p>,
    evidence: Option<Evidence<'p>>,
    /// Each definition's home, or else the first partition that has a copy.
    hosts: PerSymbol<Option<u32>>,
    is_live: PerSymbol<bool>,
    /// The trees' shares are estimates, and may add up to more than their functions' own.
    tree_scale: f64,
}

#[derive(Debug, Clone)]
pub struct Function<'p> {
    pub id: Id,
    pub name: &'p [u8],
    pub source: Source<'p>,
    pub fate: Fate,
    /// The partition that compiles it, or a copy of it.
    pub host: Option<u32>,
    pub work: Option<Work>,
    pub is_unoptimized: bool,
    /// Something outside the bitcode may call it.
    pub is_root: bool,
}

/// Without debug info, it is the main file of the function's module, and the line is zero.
#[derive(Debug, Default, Clone, Copy)]
pub struct Source<'p> {
    /// What a relative `file` starts from.
    pub folder: &'p [u8],
    pub file: &'p [u8],
    pub line: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Compiled,
    /// Each partition that calls it has a copy.
    Cloned,
    /// The Plan inlines every call of it.
    Dissolved,
    StandsFor(Id),
    Alias,
    Unused,
    NeverCalled,
    Outside,
}

/// What a profile says of a function. Shares are of all the blocks that ran.
#[derive(Debug, Clone, Copy)]
pub struct Work {
    pub entries: u64,
    pub own_share: f64,
    /// With what the Plan inlines into it, and without the runs that are inlined elsewhere.
    pub compiled_share: f64,
}

impl<'p> Plan<'p> {
    pub fn explainer(&'p self) -> Explainer<'p> {
        let program = self.analysis.program;
        let mut hosts = self.layout.homes.clone();
        for partition in self.partitions() {
            for &id in &partition.copies {
                hosts[id].get_or_insert(partition.number);
            }
        }
        let mut is_live = PerSymbol::filled(program, false);
        (self.analysis.liveness.symbols.iter()).for_each(|&id| is_live[id] = true);
        let evidence = self.matched.as_ref().map(Matched::evidence);
        let accounts = &self.improvements.rewrites.accounts;
        let shares = program
            .symbol_ids()
            .filter_map(|id| Some((evidence.as_ref()?.work(id)?.1, accounts.get(&id)?.share)));
        let (own, trees) = shares.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        Explainer {
            tree_scale: f64::min(own / trees, 1.0),
            plan: self,
            program,
            evidence,
            hosts,
            is_live,
        }
    }

    /// The names that a partition's Job has for its definitions, unless [`Plan::emit`] changed them.
    pub fn names<'s>(&'s self, partition: &'s Partition) -> impl Iterator<Item = (&'s [u8], Id)> {
        let ids = partition.own.iter().chain(&partition.copies);
        ids.map(|&id| (self.name_in_jobs(id), id))
    }

    /// Every symbol, with the name that the inputs have for it.
    pub fn symbols(&self) -> impl Iterator<Item = (Id, &[u8])> {
        let program = self.analysis.program;
        program
            .symbol_ids()
            .map(|id| (id, program.symbol(id).name()))
    }
}

impl<'p> Explainer<'p> {
    /// Those that the inputs define, and the others that the program uses, in input order.
    pub fn functions(&self) -> Vec<Function<'p>> {
        let is_wanted = |&id: &Id| {
            let symbol = self.program.symbol(id);
            let is_code = match symbol.head.kind {
                Kind::Function | Kind::IFunc => !symbol.is_intrinsic(),
                Kind::Alias => (symbol.operands[0])
                    .and_then(|target| self.program.as_symbol(target))
                    .is_some_and(|target| target.head.kind == Kind::Function),
                _ => false,
            };
            is_code && (symbol.head.provides_symbol() || self.is_live[id])
        };
        let ids = self.program.symbol_ids().filter(is_wanted);
        ids.map(|id| self.function(id)).collect()
    }

    fn function(&self, id: Id) -> Function<'p> {
        let (analysis, rewrites) = (&self.plan.analysis, &self.plan.improvements.rewrites);
        let work = self.evidence.as_ref().and_then(|it| it.work(id));
        Function {
            id,
            name: self.program.symbol(id).name(),
            source: self.source(id),
            fate: self.fate(id),
            host: self.hosts[id],
            work: work.map(|(entries, own_share)| Work {
                entries,
                own_share,
                compiled_share: rewrites
                    .accounts
                    .get(&id)
                    .map_or(own_share, |it| it.share * self.tree_scale),
            }),
            is_unoptimized: analysis.facts[id].traits.forbids_optimization(),
            is_root: analysis.standings[id].is_root,
        }
    }

    fn fate(&self, id: Id) -> Fate {
        let (improvements, head) = (&self.plan.improvements, self.program.symbol(id).head);
        match improvements.stand_ins[id] {
            _ if !head.provides_symbol() => Fate::Outside,
            other if other != id => Fate::StandsFor(other),
            _ if improvements.constants.never_called[id] => Fate::NeverCalled,
            _ if improvements.rewrites.dissolved.contains(&id) => Fate::Dissolved,
            _ if !self.is_live[id] => Fate::Unused,
            _ if head.kind != Kind::Function => Fate::Alias,
            _ if self.plan.layout.homes[id].is_none() => Fate::Cloned,
            _ => Fate::Compiled,
        }
    }

    fn source(&self, id: Id) -> Source<'p> {
        let (program, symbol) = (self.program, self.program.symbol(id));
        let described = || {
            let function = program
                .store()
                .get(self.plan.analysis.facts[id].subprogram?)?;
            let file = program.store().get(function.reference(subprogram::FILE)?)?;
            let text = |at| program.string(file.reference(at)?);
            Some(Source {
                folder: text(file::FOLDER).unwrap_or_default(),
                file: text(file::NAME)?,
                line: function.number(subprogram::LINE)? as u32,
            })
        };
        let of_module = || Source {
            file: program.module(symbol.origin.module).source_name,
            ..Source::default()
        };
        match symbol.head.provides_symbol() {
            true => described().unwrap_or_else(of_module),
            false => Source::default(),
        }
    }
}
