//! Joins each function that has a single caller to that caller, as far as size allows.

use super::atoms::Atoms;
use crate::flags::Flags;
use crate::names;
use crate::plan::Analysis;
use sinter_bitcode::codes::attribute::NO_INLINE;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Debug)]
pub struct Cluster {
    pub atoms: Vec<u32>,
    pub size: u64,
    /// The size of all the code of its file, if that has debug info.
    pub debug_file_size: u64,
    /// It starts a file, so a cut before it costs the least.
    pub starts_file: bool,
    /// It must have a partition to itself.
    pub is_secluded: bool,
    /// Of its module flags. A partition has only one.
    pub kind: usize,
    /// A hash of its name, which ranks the cut before it.
    pub rank: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Callers {
    None,
    One(u32),
    /// Several, or some use that keeps the function's own code alive.
    Other,
}

/// The clusters of code, in the input order of the functions at their tops.
pub fn form(analysis: &Analysis<'_>, atoms: &Atoms, flags: &Flags, target: u64) -> Vec<Cluster> {
    let Analysis {
        program,
        assembly,
        facts,
        liveness,
        ..
    } = analysis;
    let is_secluded = |atom: u32| {
        atoms.list[atom as usize]
            .module
            .is_some_and(|module| assembly.secluded.contains(&module))
    };
    let file = |atom: u32| {
        let atom = &atoms.list[atom as usize];
        (atom.module).unwrap_or_else(|| program.symbol(atom.symbols[0]).origin.module)
    };
    let kind = |atom: u32| flags.kind(file(atom));
    let mut children = vec![Vec::new(); atoms.list.len()];
    let mut order = Vec::new();
    for (atom, callers) in (0..).zip(find_callers(analysis, atoms)) {
        match callers {
            Callers::One(caller) if !is_secluded(caller) && kind(caller) == kind(atom) => {
                children[caller as usize].push(atom)
            }
            _ => order.push(atom),
        }
    }
    let mut position = 0;
    while let Some(&atom) = order.get(position) {
        position += 1;
        order.extend(&children[atom as usize]);
    }

    let mut sizes: Vec<u64> = atoms.list.iter().map(|atom| atom.size).collect();
    let mut is_joined = vec![false; atoms.list.len()];
    for &atom in order.iter().rev() {
        let children = &mut children[atom as usize];
        children.sort_by_key(|&child| sizes[child as usize]);
        let mut gained = 0;
        children.retain(|&child| {
            is_joined[child as usize] = gained + sizes[child as usize] <= target;
            gained += if is_joined[child as usize] {
                sizes[child as usize]
            } else {
                0
            };
            is_joined[child as usize]
        });
        sizes[atom as usize] += gained;
    }

    let module = |id| program.symbol(id).origin.module as usize;
    let mut debug_file_sizes = vec![0; program.module_count() as usize];
    for &id in liveness
        .symbols
        .iter()
        .filter(|&&id| facts[id].subprogram.is_some())
    {
        debug_file_sizes[module(id)] += u64::from(facts[id].size);
    }

    let tops = (0..).zip(&atoms.list).filter(|&(number, atom)| {
        !is_joined[number as usize] && (atom.has_code || atom.module.is_some())
    });
    tops.map(|(number, atom)| {
        let mut members = vec![number];
        let mut position = 0;
        while let Some(&member) = members.get(position) {
            position += 1;
            members.extend(&children[member as usize]);
        }
        let name = match atom.module {
            Some(module) => names::file_name(program, module),
            None => program.symbol(atom.symbols[0]).name(),
        };
        Cluster {
            atoms: members,
            size: sizes[number as usize],
            debug_file_size: debug_file_sizes[file(number) as usize],
            kind: kind(number),
            starts_file: atom.module.is_some(),
            is_secluded: is_secluded(number),
            rank: xxh3_64(name),
        }
    })
    .collect()
}

fn find_callers(analysis: &Analysis<'_>, atoms: &Atoms) -> Vec<Callers> {
    let Analysis {
        facts, liveness, ..
    } = analysis;
    let stays = |atom: &super::atoms::Atom| {
        atom.module.is_some()
            || !atom.has_code
            || atom
                .symbols
                .iter()
                .any(|&id| liveness.escapes[id] || facts[id].traits.has(NO_INLINE))
    };
    let mut callers: Vec<Callers> = atoms
        .list
        .iter()
        .map(|atom| {
            if stays(atom) {
                Callers::Other
            } else {
                Callers::None
            }
        })
        .collect();
    for &id in &liveness.symbols {
        let caller = atoms.of_symbol[id];
        for callee in facts[id]
            .edges
            .iter()
            .filter_map(|edge| atoms.of_symbol[edge.target])
            .filter(|&callee| Some(callee) != caller)
        {
            let known = &mut callers[callee as usize];
            *known = match caller
                .filter(|&caller| atoms.list[caller as usize].has_code)
                .map(Callers::One)
            {
                Some(one) if *known == Callers::None || *known == one => one,
                _ => Callers::Other,
            };
        }
    }
    callers
}
