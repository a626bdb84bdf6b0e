//! Gives each partition the module flags that its code was compiled with.
//!
//! Most flags describe the program, and are merged. Some say how to compile one file, and merged
//! they would change the other files' code, or mark the output as having a protection that only
//! part of it has. Modules that agree on those are of one *kind*, and kinds share no partition.

use hashbrown::HashMap;
use sinter_link::{Id, NamedMetadata, Program};

/// How the names of the flags that belong to one file start.
const OF_ONE_FILE: [&[u8]; 8] = [
    b"SkipRaxSetup",
    b"branch-protection-",
    b"branch-target-enforcement",
    b"cf-protection-",
    b"guarded-control-stack",
    b"override-stack-alignment",
    b"sign-return-address",
    b"stack-protector-guard",
];

/// It lets all code assume that it is in an executable.
const PIE_LEVEL: &[u8] = b"PIE Level";

#[derive(Debug)]
pub struct Flags {
    /// The kind of each module.
    kinds: Vec<usize>,
    /// All the flags of each kind.
    lists: Vec<Vec<Id>>,
    /// The Jobs have [`PIE_LEVEL`]. A library gets it only if no file was compiled for a library.
    pub is_pie: bool,
}

impl Flags {
    /// `in_one_piece` merges them all, as full LTO does.
    pub fn new(program: &Program<'_>, is_executable: bool, in_one_piece: bool) -> Self {
        let name = |flag: Id| program.string(program.store().tuple(flag)?.reference(1)?);
        let of_module = |module: u32| {
            let lists = program.named_metadata_of(module);
            lists
                .filter(|list| list.0 == NamedMetadata::FLAGS)
                .flat_map(|list| list.1)
        };
        let modules = 0..program.module_count();
        let says = |module, flag| of_module(module).any(|it| name(it) == Some(flag));
        let is_for_library = |module| says(module, b"PIC Level") && !says(module, PIE_LEVEL);
        let is_pie = program.flag(PIE_LEVEL).is_some()
            && (is_executable || !modules.clone().any(is_for_library));

        let is_own = |&flag: &Id| {
            let is_listed = |name: &[u8]| OF_ONE_FILE.iter().any(|it| name.starts_with(it));
            !in_one_piece && name(flag).is_some_and(is_listed)
        };
        let merged = program.named_metadata(std::iter::empty());
        let shared: Vec<Id> = (merged.into_iter().flat_map(|list| list.nodes))
            .filter(|flag| !is_own(flag) && (is_pie || name(*flag) != Some(PIE_LEVEL)))
            .collect();

        let (mut numbers, mut lists) = (HashMap::new(), Vec::new());
        let kind = |module: u32| {
            let mut own: Vec<Id> = of_module(module).filter(is_own).collect();
            own.sort_by_key(|&flag| name(flag));
            *numbers.entry(own).or_insert_with_key(|own: &Vec<Id>| {
                lists.push([&shared[..], own].concat());
                lists.len() - 1
            })
        };
        let kinds = modules.map(kind).collect();
        Self {
            kinds,
            lists,
            is_pie,
        }
    }

    pub fn kind(&self, module: u32) -> usize {
        self.kinds[module as usize]
    }

    pub fn of_kind(&self, kind: usize) -> &[Id] {
        &self.lists[kind]
    }
}
