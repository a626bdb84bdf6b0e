//! Divides debug info among the partitions, so that each thing is described once.
//!
//! A compile unit appears in every partition that has some of its code, but its lists of enums,
//! types, imports and macros only in its module's. A variable is described where it is defined.
//! A C++ class is defined in one partition and declared in the rest, as clang itself does between
//! files: debuggers find the definition by name.

mod revise;

use crate::partition::Layout;
use crate::plan::Analysis;
use hashbrown::HashMap;
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::tables::debug::{self, composite, unit, variable};
use sinter_link::store::{Record, Store};
use sinter_link::{Id, NamedMetadata, Program, SparseMap};

const CLASS_TAGS: [u64; 3] = [0x02, 0x13, 0x17];
/// Scopes are followed no further than this, since damaged input may have them in a cycle.
const SCOPE_DEPTH: usize = 1000;

/// What doesn't depend on the partitions.
#[derive(Debug, Default)]
pub struct Survey {
    /// Each compile unit and its module.
    units: Vec<(Id, u32)>,
    /// The live function that each subprogram describes.
    functions: HashMap<Id, Id>,
    /// The classes that live code needs, and the unit that is to define each.
    classes: Vec<(Id, Id)>,
    /// The kind of metadata that debug info is attached as.
    attachment_kind: Option<Id>,
}

#[derive(Debug, Default)]
pub struct DebugInfo {
    unit_homes: HashMap<Id, u32>,
    class_homes: HashMap<Id, u32>,
    /// The classes that each unit defines, in the order of their identifiers.
    unit_classes: HashMap<Id, Vec<Id>>,
    /// For a partition and a unit, the variables described there.
    variables: HashMap<(u32, Id), Vec<Id>>,
    /// Each unit's static variables that share their name with another unit's variable. Every
    /// partition with the unit lists them, or a debugger would fall back to the wrong one.
    ambiguous: HashMap<Id, Vec<Id>>,
    ambiguous_entries: hashbrown::HashSet<Id>,
    /// For each partition, the units that it must list.
    pub rooted_units: Vec<Vec<Id>>,
    attachment_kind: Option<Id>,
}

/// The scopes around a node, from the innermost.
fn scopes<'s>(store: &'s Store<'_>, id: Id) -> impl Iterator<Item = (Id, Record<'s>)> {
    let outer = |(_, record): &(Id, Record<'s>)| {
        let scope = record.reference(debug::scope(record.code)?)?;
        Some((scope, store.get(scope)?))
    };
    std::iter::successors(store.get(id).map(|record| (id, record)), outer)
        .skip(1)
        .take(SCOPE_DEPTH)
}

/// The function that a location's scope is in.
pub fn subprogram_around(store: &Store<'_>, scope: Id) -> Option<Id> {
    let is_subprogram = |&id: &Id| {
        store
            .get_as(id, Space::Metadata, metadata::SUBPROGRAM)
            .is_some()
    };
    let outer = scopes(store, scope).map(|(id, _)| id);
    std::iter::once(scope).chain(outer).find(is_subprogram)
}

/// The variable that an entry of a unit's list of globals describes.
fn variable_of<'s>(store: &'s Store<'_>, entry: Id) -> Option<(Id, Record<'s>)> {
    let id = store
        .get_as(entry, Space::Metadata, metadata::GLOBAL_EXPRESSION)?
        .reference(1)?;
    Some((
        id,
        store.get_as(id, Space::Metadata, metadata::GLOBAL_VARIABLE)?,
    ))
}

fn list<'s>(store: &'s Store<'_>, unit: Id, at: usize) -> impl Iterator<Item = Id> + 's {
    store
        .get(unit)
        .and_then(|unit| store.tuple(unit.reference(at)?))
        .into_iter()
        .flat_map(Record::references)
}

/// Whether a debugger can get from a declaration of the type to its definition.
fn is_found_by_name(program: &Program<'_>, id: Id, class: Record<'_>) -> bool {
    let is_named = |class: Record<'_>| class.reference(composite::NAME).is_some();
    class
        .number(composite::TAG)
        .is_some_and(|tag| CLASS_TAGS.contains(&tag))
        && is_named(class)
        && class
            .reference(composite::IDENTIFIER)
            .and_then(|identifier| program.string(identifier))
            .is_some_and(|text| text.starts_with(b"_ZTS"))
        && scopes(program.store(), id).all(|(_, scope)| match scope.code {
            metadata::COMPOSITE_TYPE => is_named(scope),
            code => matches!(
                code,
                metadata::NAMESPACE | metadata::FILE | metadata::COMPILE_UNIT
            ),
        })
}

impl Survey {
    pub fn new(analysis: &Analysis<'_>) -> Self {
        let Analysis {
            program,
            facts,
            liveness,
            ..
        } = analysis;
        let store = program.store();
        let mut survey = Self::default();
        for module in program.loaded_modules() {
            let lists = program
                .named_metadata_of(module)
                .filter(|(name, _)| *name == NamedMetadata::UNITS);
            let units = lists.flat_map(|(_, units)| units).filter(|&unit| {
                store
                    .get_as(unit, Space::Metadata, metadata::COMPILE_UNIT)
                    .is_some()
            });
            survey.units.extend(units.map(|unit| (unit, module)));
        }
        if survey.units.is_empty() {
            return survey;
        }
        survey.functions = liveness
            .symbols
            .iter()
            .filter_map(|&id| Some((facts[id].subprogram?, id)))
            .collect();
        let mut uses = liveness
            .symbols
            .iter()
            .filter_map(|&id| program.body(id))
            .flat_map(|body| body.uses());
        let is_debug_kind = |id: Id| store.is_named(id, b"dbg");
        survey.attachment_kind = uses
            .find(|used| used.space == Space::MetadataKind && is_debug_kind(used.id))
            .map(|used| used.id);
        survey.find_classes(analysis);
        survey
    }

    fn find_classes(&mut self, analysis: &Analysis<'_>) {
        let (program, store) = (analysis.program, analysis.program.store());
        if !program.has_odr_types() {
            return;
        }
        let first_units: HashMap<u32, Id> = self
            .units
            .iter()
            .rev()
            .map(|&(unit, module)| (module, unit))
            .collect();
        let in_symbol = |&id: &Id| {
            let in_body = program
                .body(id)
                .into_iter()
                .flat_map(|body| body.uses())
                .filter(|used| used.space == Space::Metadata);
            in_body
                .map(|used| used.id)
                .chain(program.symbol(id).attachments.iter().map(|&(_, node)| node))
        };
        let mut seen = SparseMap::default();
        let mut pending = Vec::new();
        for root in self
            .units
            .iter()
            .map(|&(unit, _)| unit)
            .chain(analysis.liveness.symbols.iter().flat_map(in_symbol))
        {
            pending.extend(seen.insert(root).then_some(root));
            while let Some(id) = pending.pop() {
                let Some(record) = store
                    .get(id)
                    .filter(|record| record.space == Space::Metadata)
                else {
                    continue;
                };
                pending.extend(record.references().filter(|&operand| seen.insert(operand)));
                if let Some(&unit) = program
                    .odr_definer(id)
                    .and_then(|module| first_units.get(&module))
                    && is_found_by_name(program, id, record)
                {
                    self.classes.push((id, unit));
                }
            }
        }
    }

    /// The function whose static variable an entry describes.
    fn enclosing_function(&self, store: &Store<'_>, entry: Id) -> Option<Id> {
        let (scope, _) = scopes(store, variable_of(store, entry)?.0)
            .find(|(_, scope)| scope.code == metadata::SUBPROGRAM)?;
        self.functions.get(&scope).copied()
    }

    /// The function that a static variable is declared in. A debugger looks for it there.
    pub fn function_around(&self, program: &Program<'_>, variable: Id) -> Option<Id> {
        program
            .symbol(variable)
            .attachments
            .iter()
            .find_map(|&(_, node)| self.enclosing_function(program.store(), node))
    }

    pub fn divide(self, analysis: &Analysis<'_>, layout: &Layout) -> DebugInfo {
        let (program, store) = (analysis.program, analysis.program.store());
        let mut info = DebugInfo {
            rooted_units: vec![Vec::new(); layout.partitions.len()],
            attachment_kind: self.attachment_kind,
            ..DebugInfo::default()
        };
        let attached = |&id: &Id| {
            program
                .symbol(id)
                .attachments
                .iter()
                .filter_map(move |&(_, node)| Some((node, layout.homes[id]?)))
        };
        let entry_homes: HashMap<Id, u32> = analysis
            .liveness
            .symbols
            .iter()
            .flat_map(attached)
            .collect();
        let name_of = |entry: Id| {
            let (id, record) = variable_of(store, entry)?;
            let in_function =
                scopes(store, id).any(|(_, scope)| scope.code == metadata::SUBPROGRAM);
            Some((
                record.reference(variable::NAME).filter(|_| !in_function)?,
                record.number(variable::IS_LOCAL) == Some(1),
            ))
        };
        let mut name_counts: HashMap<Id, u32> = HashMap::new();
        for (name, _) in self
            .units
            .iter()
            .flat_map(|&(unit, _)| list(store, unit, unit::GLOBALS))
            .filter_map(name_of)
        {
            *name_counts.entry(name).or_default() += 1;
        }

        for &(unit, module) in &self.units {
            let unit_home = layout.module_homes[module as usize];
            info.unit_homes.insert(unit, unit_home);
            info.rooted_units[unit_home as usize].push(unit);
            for entry in list(store, unit, unit::GLOBALS) {
                let beside_function = || layout.homes[self.enclosing_function(store, entry)?];
                let home = entry_homes
                    .get(&entry)
                    .copied()
                    .or_else(beside_function)
                    .unwrap_or(unit_home);
                if info.rooted_units[home as usize].last() != Some(&unit) {
                    info.rooted_units[home as usize].push(unit);
                }
                if name_of(entry)
                    .is_some_and(|(name, is_static)| is_static && name_counts[&name] > 1)
                {
                    info.ambiguous.entry(unit).or_default().push(entry);
                    info.ambiguous_entries.insert(entry);
                } else {
                    info.variables.entry((home, unit)).or_default().push(entry);
                }
            }
        }
        if layout.partitions.len() > 1 {
            let mut classes = self.classes;
            classes.sort_by_cached_key(|&(class, _)| {
                program.string(store.get(class)?.reference(composite::IDENTIFIER)?)
            });
            for (class, unit) in classes {
                info.class_homes.insert(class, info.unit_homes[&unit]);
                info.unit_classes.entry(unit).or_default().push(class);
            }
        }
        info
    }
}
