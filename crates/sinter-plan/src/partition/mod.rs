//! Splits the program into partitions that can be compiled apart.
//!
//! What can't be separated forms an atom. A function that only one atom calls joins that atom's
//! cluster, where LLVM can inline and drop it. The clusters stay in input order, which keeps a
//! file's functions and debug info together, and the sequence is cut at points chosen by name.
//! Nothing depends on paths, history or the number of threads, and an edit moves few cuts.

mod atoms;
mod clusters;
mod cut;

use crate::PlanOptions;
use crate::flags::Flags;
use crate::inlining::Travel;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use atoms::Atoms;
use hashbrown::HashSet;
use rayon::prelude::*;
use sinter_link::Id;

const SMALLEST_TARGET: u64 = 4096;
const LARGEST_TARGET: u64 = 65536;

/// How many levels of calls copies are brought for.
const IMPORT_DEPTH: u32 = 5;
/// The most files that a message lists.
const FILES_NAMED: usize = 8;

#[derive(Debug, Default)]
pub struct Partition {
    pub(crate) number: u32,
    /// An estimate of the work, in instructions.
    pub size: u64,
    /// The definitions whose home it is, in input order.
    pub(crate) own: Vec<Id>,
    /// The definitions of which it has a copy.
    pub(crate) copies: HashSet<Id>,
    /// The modules whose assembly and named metadata it holds.
    pub(crate) modules: Vec<u32>,
    /// Its module flags.
    pub(crate) flags: Vec<Id>,
    description: String,
}

impl Partition {
    /// The partition's largest function and its files, for messages.
    pub fn describe(&self) -> String {
        self.description.clone()
    }
}

#[derive(Debug)]
pub struct Layout {
    pub partitions: Vec<Partition>,
    /// The partition that defines each symbol. Clones, declarations and dead symbols have none.
    pub homes: PerSymbol<Option<u32>>,
    pub module_homes: Vec<u32>,
    /// A partition other than its home refers to the symbol.
    pub is_shared: PerSymbol<bool>,
    /// The code is compiled for an executable, though it is position-independent.
    pub is_pie: bool,
}

/// The instructions in a partition, at most. Larger partitions repeat less and smaller ones spread
/// and cache better, so this grows with the square root of the program, in rare steps.
fn target_size(total: u64) -> u64 {
    (SMALLEST_TARGET << ((total / (64 * SMALLEST_TARGET)).max(1).ilog2() / 2)).min(LARGEST_TARGET)
}

/// Each piece of a C file describes the file's types again, and an edit that adds a line
/// changes all the pieces after it. So a large file with debug info gets only enough pieces to keep cores busy.
fn debug_target_size(cluster: &clusters::Cluster) -> u64 {
    (cluster.debug_file_size / 7).min(LARGEST_TARGET)
}

/// `preferred` names the function that a variable should be beside, if any.
pub fn lay_out(
    analysis: &Analysis<'_>,
    travels: &PerSymbol<Travel>,
    preferred: impl Fn(Id) -> Option<Id>,
    options: &PlanOptions,
    in_one_piece: bool,
) -> Layout {
    let program = analysis.program;
    let atoms = Atoms::find(analysis, travels, options.relocatable);
    let target = options
        .partition_size
        .unwrap_or_else(|| target_size(atoms.total_size()));
    let is_executable = !options.shared && !options.relocatable;
    let flags = Flags::new(program, is_executable, in_one_piece);
    let clusters = clusters::form(analysis, &atoms, &flags, target);
    let pieces = if in_one_piece {
        vec![clusters.as_slice()]
    } else {
        cut::cut(&clusters, |cluster| {
            options
                .partition_size
                .unwrap_or(target.max(debug_target_size(cluster)))
        })
    };

    let mut partitions: Vec<Partition> = (0..pieces.len() as u32)
        .map(|number| Partition {
            number,
            ..Partition::default()
        })
        .collect();
    let mut atom_homes = vec![None; atoms.list.len()];
    for (partition, piece) in partitions.iter_mut().zip(pieces) {
        partition.size = piece.iter().map(|cluster| cluster.size).sum();
        partition.flags = (piece.first().into_iter())
            .flat_map(|cluster| flags.of_kind(cluster.kind))
            .copied()
            .collect();
        piece
            .iter()
            .flat_map(|cluster| &cluster.atoms)
            .for_each(|&atom| atom_homes[atom as usize] = Some(partition.number));
    }
    place_data(analysis, &atoms, preferred, &mut atom_homes);

    let homes = PerSymbol::compute(program, |id| atom_homes[atoms.of_symbol[id]? as usize]);
    let module_homes: Vec<u32> = atoms
        .of_module
        .iter()
        .map(|&atom| atom_homes[atom as usize].expect("modules are in the sequence"))
        .collect();
    for &id in &analysis.liveness.symbols {
        homes[id]
            .into_iter()
            .for_each(|home| partitions[home as usize].own.push(id));
    }
    (0..)
        .zip(&module_homes)
        .for_each(|(module, &home)| partitions[home as usize].modules.push(module));

    let foreign: Vec<Vec<Id>> = partitions
        .par_iter_mut()
        .map(|partition| partition.complete(analysis, travels, &homes))
        .collect();
    let mut is_shared = PerSymbol::filled(program, false);
    foreign
        .into_iter()
        .flatten()
        .for_each(|id| is_shared[id] = true);
    Layout {
        partitions,
        homes,
        module_homes,
        is_shared,
        is_pie: flags.is_pie,
    }
}

/// Puts each atom of variables with its first user, preferring one from its own file. If all its
/// users are there, it stays internal, and LLVM can do the most with it.
fn place_data(
    analysis: &Analysis<'_>,
    atoms: &Atoms,
    preferred: impl Fn(Id) -> Option<Id>,
    homes: &mut [Option<u32>],
) {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let module = |id: Id| program.symbol(id).origin.module;
    let atom = |id: Id| atoms.of_symbol[id].map(|atom| atom as usize);
    let mut users: Vec<Id> = liveness
        .symbols
        .iter()
        .copied()
        .filter(|&id| atom(id).is_some_and(|atom| homes[atom].is_some()))
        .collect();
    let place = |homes: &mut [Option<u32>], users: &mut Vec<Id>, id: Id, home: Option<u32>| {
        if let Some(atom) = atom(id).filter(|&atom| homes[atom].is_none() && home.is_some()) {
            homes[atom] = home;
            users.extend(&atoms.list[atom].symbols);
        }
    };
    for &id in &liveness.symbols {
        place(
            homes,
            &mut users,
            id,
            preferred(id).and_then(|function| homes[atom(function)?]),
        );
    }
    for only_own_file in [true, false] {
        let mut position = 0;
        while let Some(&user) = users.get(position) {
            position += 1;
            for edge in facts[user]
                .edges
                .iter()
                .filter(|edge| !only_own_file || module(edge.target) == module(user))
            {
                place(
                    homes,
                    &mut users,
                    edge.target,
                    atom(user).and_then(|atom| homes[atom]),
                );
            }
        }
    }
    for &id in &liveness.symbols {
        place(
            homes,
            &mut users,
            id,
            homes[atoms.of_module[module(id) as usize] as usize],
        );
    }
}

impl Partition {
    /// Chooses the copies. Returns the symbols of other partitions that this one refers to.
    fn complete(
        &mut self,
        analysis: &Analysis<'_>,
        travels: &PerSymbol<Travel>,
        homes: &PerSymbol<Option<u32>>,
    ) -> Vec<Id> {
        let Analysis { program, facts, .. } = analysis;
        let mut foreign = Vec::new();
        let mut users: Vec<(Id, u32)> = self.own.iter().map(|&id| (id, 0)).collect();
        let mut position = 0;
        while let Some(&(user, depth)) = users.get(position) {
            position += 1;
            let optimizes =
                program.body(user).is_some() && !facts[user].traits.forbids_optimization();
            for edge in facts[user]
                .edges
                .iter()
                .filter(|edge| homes[edge.target] != Some(self.number))
            {
                foreign.push(edge.target);
                let travel = travels[edge.target];
                let wanted = travel == Travel::AsClone
                    || edge.is_inlined && depth == 0
                    || optimizes
                        && depth < IMPORT_DEPTH
                        && travel.follows(analysis, user, edge, depth > 0);
                if wanted && self.copies.insert(edge.target) {
                    users.push((edge.target, depth + 1));
                }
            }
        }
        self.description = self.summarize(analysis);
        foreign
    }

    fn summarize(&self, Analysis { program, facts, .. }: &Analysis<'_>) -> String {
        let module = |id: Id| program.symbol(id).origin.module;
        let mut functions = self.own.clone();
        functions.retain(|&id| program.body(id).is_some());
        functions.sort_by_key(|&id| std::cmp::Reverse(facts[id].size));

        let modules = functions.iter().map(|&id| module(id));
        let mut seen = HashSet::new();
        let mut files: Vec<&str> = (modules.chain(self.modules.iter().copied()))
            .map(|module| program.module(module).name)
            .filter(|&name| seen.insert(name))
            .collect();
        let rest = format!("{} more files", files.len().saturating_sub(FILES_NAMED));
        if files.len() > FILES_NAMED {
            files.splice(FILES_NAMED.., [rest.as_str()]);
        }
        let files = files.join(", ");
        let Some((&largest, others)) = functions.split_first() else {
            return format!("the data of {files}");
        };
        let name = String::from_utf8_lossy(program.symbol(largest).name());
        let name = name.escape_debug();
        match others.len() {
            0 => format!("'{name}' from {files}"),
            more => format!("'{name}' and {more} more functions from {files}"),
        }
    }
}
