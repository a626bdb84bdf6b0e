//! Writes one partition as a Job: the bitcode of its [`View`], and its slice of the Plan.
//!
//! A Job holds nothing that depends on code which it doesn't use, so that its bytes can be its key
//! in the cache.

use crate::assembly::reads_files;
use crate::partition::Layout;
use crate::view::View;
use crate::{Partition, Plan, Result, lists};
use sinter_job::{Job, PlanSlice};
use sinter_link::{Id, Pipeline, Program, Selection};

pub struct Emitted {
    pub job: Job,
    /// The local symbols that gave way to a namesake, with their names in the Job.
    pub renamed: Vec<(Id, Vec<u8>)>,
}

impl Plan<'_> {
    pub fn emit(&self, partition: &Partition) -> Result<Emitted> {
        let program = self.analysis.program;
        let used_lists = self.used_lists[partition.number as usize]
            .iter()
            .map(|(list, _)| *list);
        let mut copies: Vec<Id> = partition.copies.iter().copied().collect();
        copies.sort_by_key(|id| id.index());
        let (rewrites, mut named) = self.improvements.rewrites.slice(&partition.own, &copies);
        let training = (self.training.as_ref())
            .map(|it| it.slice(&self.analysis, partition, &copies, &mut named));
        let pages = (self.pages.as_ref())
            .map(|pages| pages.slice(&self.analysis, partition, &copies, &mut named));
        let own = partition.own.iter().copied().chain(used_lists);
        let view = View {
            plan: self,
            partition,
            roots: own.chain(named.iter().copied()).collect(),
            named,
        };
        let mut bitcode = sinter_link::emit(program, &view)?;

        let is_optimized = |&id: &Id| {
            program.body(id).is_none()
                || program.module(program.symbol(id).origin.module).pipeline == Pipeline::FullLto
        };
        let mut constant_arguments = Vec::new();
        // LLVM finds them itself where it sees all the calls.
        for &id in partition
            .own
            .iter()
            .filter(|&&id| self.layout.is_shared[id])
        {
            let name = self.name_in_jobs(id);
            let arguments = self
                .improvements
                .constants
                .arguments
                .get(&id)
                .into_iter()
                .flatten();
            constant_arguments
                .extend(arguments.map(|&(position, bits)| (name.to_vec(), position, bits)));
        }
        let definitions = partition.own.iter().chain(&partition.copies);
        let mut inline_assembly =
            definitions.flat_map(|&id| &self.analysis.facts[id].inline_assembly);
        let slice = PlanSlice {
            reads_files: reads_files(&view.assembly())
                || inline_assembly.any(|text| reads_files(text)),
            inputs_optimized: partition.own.iter().all(is_optimized),
            whole_program: self.one_job_reason.is_some(),
            runs_in_place: false,
            constant_arguments,
            training,
            rewrites,
            summary: self.improvements.rewrites.summary.clone(),
            pages,
            names: std::mem::take(&mut bitcode.names),
            retained: (partition.own.iter())
                .filter(|id| self.analysis.assembly.local_symbols.contains(*id))
                .map(|&id| program.symbol(id).name().to_vec())
                .collect(),
        };
        Ok(Emitted {
            renamed: std::mem::take(&mut bitcode.renamed),
            job: Job {
                bitcode: bitcode.into_vec(),
                plan: slice,
            },
        })
    }
}

/// Gives each partition lists of the used symbols that it defines.
pub fn divide_used_lists(program: &Program<'_>, layout: &Layout) -> Vec<Vec<(Id, Vec<Id>)>> {
    let mut divided: Vec<Vec<(Id, Vec<Id>)>> = vec![Vec::new(); layout.partitions.len()];
    for list in program
        .symbol_ids()
        .filter(|&id| lists::is_used_list(program.symbol(id)))
    {
        for (element, member) in lists::members(program, list) {
            let home = layout.homes[member]
                .unwrap_or(layout.module_homes[program.symbol(member).origin.module as usize]);
            match divided[home as usize].last_mut() {
                Some((last, elements)) if *last == list => elements.push(element),
                _ => divided[home as usize].push((list, vec![element])),
            }
        }
    }
    divided
}
