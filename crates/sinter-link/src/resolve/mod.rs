//! Decides which definition each symbol gets, and which globals are kept.
//!
//! The rules are LLVM's, which depend on order: each input in turn is linked into what came
//! before. But this is done on one small [`Entry`] for each input global, and each step costs only
//! what the new input holds. An entry is pending until something needs it; then it is either
//! placed, and becomes a symbol, or merged into the placed entry of its name. An archive is linked
//! into a table of its own, whose placed entries then become pending again, as one input.

mod appending;
mod comdats;
mod internalize;
mod lazy;
mod place;
mod rules;
mod units;
mod verdicts;

pub use appending::Part;
pub use units::link;
pub use verdicts::follow_verdicts;

use crate::module::{Module, Origin};
use crate::names::Names;
use crate::{Options, Result};
use comdats::Group;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::schema::global::{ComdatKind, Head, Kind};

/// An index that stands for no entry and no comdat.
const NONE: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Pending,
    Placed,
    Merged(u32),
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    head: Head,
    /// The global whose record and contents this entry has.
    origin: Origin,
    name: u32,
    comdat: u32,
    state: State,
    /// The rules link this definition, whether or not anything refers to it.
    selected: bool,
    /// This definition must not be linked, even on demand. A local one is linked only on demand.
    barred: bool,
    /// It was a definition, and something else took its place.
    lost: bool,
    /// When its input was linked, nothing had its name.
    came_early: bool,
    /// It is kept for its own sake, not because something needed it.
    root: bool,
    /// It is written only if something still refers to it.
    optional: bool,
    /// `llvm.used` lists it.
    used: bool,
    /// It stands for a definition that lost, and has none of its metadata.
    is_copy: bool,
}

/// The placed entries and comdats of the program, or of one archive, by name.
#[derive(Debug, Default)]
struct Table {
    globals: Vec<u32>,
    comdats: Vec<u32>,
    placed: Vec<u32>,
    placed_comdats: Vec<u32>,
}

impl Table {
    fn new(names: usize) -> Self {
        Self {
            globals: vec![NONE; names],
            comdats: vec![NONE; names],
            ..Self::default()
        }
    }
}

/// How one input is linked.
#[derive(Debug, Default, Clone, Copy)]
struct Mode {
    only_needed: bool,
    overrides: bool,
    internalize: bool,
}

struct Resolver<'r, 'a> {
    modules: &'r [Module<'a>],
    names: &'r Names<'a>,
    options: &'r Options,
    /// For each module, where its globals, comdats and values start in the flat lists.
    bases: Vec<Bases>,
    entries: Vec<Entry>,
    groups: Vec<Group>,
    /// Lists of the members of groups: an entry, and the next link.
    member_links: Vec<(u32, u32)>,
    table: Table,
    mode: Mode,
    /// Which input is being linked, and for each constant, the last input that looked inside it.
    step: u32,
    constants_seen: Vec<u32>,
    /// The attached nodes that have been looked inside: the step, the module and the node.
    tuples_seen: HashSet<(u32, u32, u32)>,
    /// Placed definitions whose references have not been followed yet.
    unvisited: Vec<(u32, Origin)>,
    /// The definitions that the current input has contributed.
    contributed: Vec<u32>,
    parts: HashMap<u32, Vec<Part>>,
    /// The private copy that each alias names in place of a definition that lost.
    alias_targets: HashMap<Origin, u32>,
    copies: HashMap<Origin, u32>,
    must_match: Vec<(Origin, Origin)>,
}

#[derive(Debug, Default, Clone, Copy)]
struct Bases {
    globals: u32,
    comdats: u32,
    constants: u32,
}

/// A symbol of the program, before its references are interned.
#[derive(Debug, Clone)]
pub struct Resolved {
    pub head: Head,
    pub origin: Origin,
    pub name: u32,
    pub comdat: Option<u32>,
    pub root: bool,
    pub optional: bool,
    pub is_copy: bool,
}

#[derive(Debug, Default)]
pub struct Resolution {
    /// In the order of their origins.
    pub symbols: Vec<Resolved>,
    /// Names and kinds.
    pub comdats: Vec<(u32, ComdatKind)>,
    /// For each module that is loaded, the symbol that each of its globals became.
    pub bindings: Vec<Option<Vec<Option<u32>>>>,
    /// The pieces of each appending symbol.
    pub parts: Vec<(u32, Vec<Part>)>,
    pub alias_targets: HashMap<Origin, u32>,
    /// Variables whose initializers must prove equal.
    pub must_match: Vec<(Origin, Origin)>,
}

impl<'r, 'a> Resolver<'r, 'a> {
    fn new(modules: &'r [Module<'a>], names: &'r Names<'a>, options: &'r Options) -> Result<Self> {
        let values: usize = modules
            .iter()
            .map(|module| module.value_count() + module.comdats.len())
            .sum();
        if values >= crate::Id::LIMIT / 2 {
            return Err(crate::intern::too_large());
        }
        let mut resolver = Self {
            modules,
            names,
            options,
            bases: Vec::with_capacity(modules.len()),
            entries: Vec::with_capacity(modules.iter().map(|module| module.globals.len()).sum()),
            groups: Vec::new(),
            member_links: Vec::new(),
            table: Table::new(names.count()),
            mode: Mode::default(),
            step: 0,
            constants_seen: Vec::new(),
            tuples_seen: HashSet::new(),
            unvisited: Vec::new(),
            contributed: Vec::new(),
            parts: HashMap::new(),
            alias_targets: HashMap::new(),
            copies: HashMap::new(),
            must_match: Vec::new(),
        };
        (0..modules.len() as u32).for_each(|module| resolver.add_module(module));
        Ok(resolver)
    }

    fn add_module(&mut self, number: u32) {
        let module = &self.modules[number as usize];
        let bases = Bases {
            globals: self.entries.len() as u32,
            comdats: self.groups.len() as u32,
            constants: self.constants_seen.len() as u32,
        };
        self.bases.push(bases);
        self.constants_seen
            .resize(bases.constants as usize + module.constants.len(), 0);
        let (names, comdat_names) =
            self.names.of_module[number as usize].split_at(module.globals.len());
        self.groups.extend(
            module
                .comdats
                .iter()
                .zip(comdat_names)
                .map(|(comdat, &name)| Group::new(name, comdat.1, number)),
        );
        for ((index, global), &name) in (0..).zip(&module.globals).zip(names) {
            // An alias belongs to the comdat of what it names.
            let comdat = match global.head.kind {
                Kind::Alias => module
                    .base_object(index)
                    .map_or(0, |base| module.globals[base as usize].comdat),
                _ => global.comdat,
            };
            let entry = self.add_entry(
                global.head,
                Origin {
                    module: number,
                    index,
                },
                name,
            );
            if let Some(comdat) = comdat.checked_sub(1) {
                self.join(entry, bases.comdats + comdat);
            }
        }
    }

    fn add_entry(&mut self, head: Head, origin: Origin, name: u32) -> u32 {
        self.entries.push(Entry {
            head,
            origin,
            name,
            comdat: NONE,
            state: State::Pending,
            selected: false,
            barred: false,
            lost: false,
            came_early: false,
            root: false,
            optional: false,
            used: false,
            is_copy: false,
        });
        self.entries.len() as u32 - 1
    }

    fn entry(&self, entry: u32) -> &Entry {
        &self.entries[entry as usize]
    }

    fn entry_mut(&mut self, entry: u32) -> &mut Entry {
        &mut self.entries[entry as usize]
    }

    fn module(&self, origin: Origin) -> &'r Module<'a> {
        &self.modules[origin.module as usize]
    }

    /// The entry that a module's global started as.
    fn entry_of(&self, module: u32, global: u32) -> u32 {
        self.bases[module as usize].globals + global
    }

    fn entries_of(&self, module: u32) -> std::ops::Range<u32> {
        let first = self.entry_of(module, 0);
        first..first + self.modules[module as usize].globals.len() as u32
    }

    /// The entry that stands for `entry` now.
    fn current(&self, mut entry: u32) -> u32 {
        while let State::Merged(other) = self.entry(entry).state {
            entry = other;
        }
        entry
    }

    /// The placed entry that a pending one would link to.
    fn counterpart(&self, entry: u32) -> Option<u32> {
        let entry = self.entry(entry);
        Some(self.table.globals[entry.name as usize])
            .filter(|&other| other != NONE && !entry.head.linkage.is_local())
    }

    fn finish(mut self, loaded: &[bool]) -> Resolution {
        let mut placed = std::mem::take(&mut self.table.placed);
        placed.sort_by_cached_key(|&entry| self.entry(entry).origin);
        let mut symbol_of = vec![None; self.entries.len()];
        let mut comdat_of = vec![NONE; self.groups.len()];
        let mut resolution = Resolution::default();
        resolution.symbols.reserve(placed.len());
        for (symbol, &index) in (0..).zip(&placed) {
            symbol_of[index as usize] = Some(symbol);
            let Entry {
                head,
                origin,
                name,
                comdat,
                root,
                optional,
                is_copy,
                ..
            } = *self.entry(index);
            let comdat = (comdat != NONE).then(|| {
                let (number, group) = (
                    &mut comdat_of[comdat as usize],
                    &self.groups[comdat as usize],
                );
                if *number == NONE {
                    *number = resolution.comdats.len() as u32;
                    resolution.comdats.push((group.name, group.kind));
                }
                *number
            });
            resolution.symbols.push(Resolved {
                head,
                origin,
                name,
                comdat,
                root,
                optional,
                is_copy,
            });
            if !self.parts.is_empty()
                && head.linkage == sinter_bitcode::schema::global::Linkage::Appending
            {
                resolution
                    .parts
                    .extend(self.parts.remove(&index).map(|parts| (symbol, parts)));
            }
        }
        // A global that nothing needed may still be mentioned by metadata.
        let binding = |entry: u32| {
            let entry = self.current(entry);
            symbol_of[entry as usize].or_else(|| symbol_of[self.counterpart(entry)? as usize])
        };
        let bind = |(module, &loaded): (u32, &bool)| {
            loaded.then(|| self.entries_of(module).map(binding).collect())
        };
        resolution.bindings = (0..).zip(loaded).map(bind).collect();
        resolution.alias_targets = self
            .alias_targets
            .iter()
            .filter_map(|(&alias, &copy)| Some((alias, symbol_of[copy as usize]?)))
            .collect();
        resolution.must_match = self.must_match;
        resolution
    }
}
