//! The linked program: an immutable index over the inputs.

mod body;
mod flags;
mod symbols;
mod target;
mod why;

pub use body::{Body, Use};
pub use symbols::Symbol;
pub use why::Link;

use crate::intern::{self, FIRST_SYMBOL, ModuleMap};
use crate::module::{self, Module, Pipeline};
use crate::names::Names;
use crate::resolve::{self, Resolution};
use crate::store::Store;
use crate::{Error, Id, Input, NamedMetadata, Options, Result, Verdict};
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::ComdatKind;

#[derive(Debug)]
pub struct Program<'a> {
    pub(crate) modules: Vec<Module<'a>>,
    pub(crate) names: Names<'a>,
    maps: Vec<ModuleMap>,
    odr: intern::OdrTypes,
    loaded: Vec<bool>,
    store: Store<'static>,
    symbols: Vec<Symbol<'a>>,
    comdats: Vec<Comdat<'a>>,
    flags: Vec<Id>,
    pub(crate) target: target::Target,
    warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Comdat<'a> {
    pub name: &'a [u8],
    pub kind: ComdatKind,
    pub(crate) name_number: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum DebugInfo {
    /// Types with one ODR identifier become one.
    Merged,
    Separate,
    Hidden,
}

/// What an input module says of itself.
#[derive(Debug, Clone, Copy)]
pub struct ModuleInfo<'p> {
    pub name: &'p str,
    /// Which of the inputs holds it.
    pub input: usize,
    pub source_name: &'p [u8],
    pub triple: &'p [u8],
    pub pipeline: Pipeline,
    pub has_assembly: bool,
}

impl<'a> Program<'a> {
    /// Links by LLVM's rules, on rayon's threads.
    pub fn link(inputs: &'a [Input<'a>], options: &Options) -> Result<Self> {
        Self::build(
            inputs,
            match options.disable_debug_info_type_map {
                true => DebugInfo::Separate,
                false => DebugInfo::Merged,
            },
            &[],
            |modules, names| resolve::link(inputs, modules, names, options),
        )
    }

    /// Links as a native linker would for an executable: `main` is wanted, and archive members are
    /// loaded on demand. Only stumps of debug info are read, which LLVM must strip from any output.
    pub fn for_running(inputs: &'a [Input<'a>]) -> Result<Self> {
        let options = Options {
            lazy_archives: true,
            entry: Some(b"main"),
            ..Options::default()
        };
        Self::build(
            inputs,
            DebugInfo::Hidden,
            &flags::ADVISORY,
            |modules, names| resolve::link(inputs, modules, names, &options),
        )
    }

    /// Links the definitions that a native linker chose. `verdict` answers for an input and a name.
    pub fn with_verdicts(
        inputs: &'a [Input<'a>],
        verdict: impl Fn(usize, &[u8]) -> Option<Verdict>,
    ) -> Result<Self> {
        Self::build(
            inputs,
            DebugInfo::Merged,
            &flags::ADVISORY,
            |modules, names| resolve::follow_verdicts(modules, names, verdict),
        )
    }

    fn build(
        inputs: &'a [Input<'a>],
        debug_info: DebugInfo,
        droppable_flags: &[&[u8]],
        resolve: impl FnOnce(&[Module<'a>], &Names<'a>) -> Result<Resolution>,
    ) -> Result<Self> {
        let mut modules = module::load(inputs, debug_info == DebugInfo::Hidden)?;
        let merge_odr = debug_info == DebugInfo::Merged;
        let names = Names::number(&mut modules);
        let mut resolution = resolve(&modules, &names)?;
        let (store, maps, odr) = intern::intern(&mut modules, &names, &mut resolution, merge_odr)?;
        let loaded: Vec<bool> = resolution.bindings.iter().map(Option::is_some).collect();
        let comdats = resolution
            .comdats
            .iter()
            .map(|&(name, kind)| Comdat {
                name: names.text(name),
                kind,
                name_number: name,
            })
            .collect();
        let mut warnings = Vec::new();
        let target = target::Target::merge(
            modules
                .iter()
                .zip(&loaded)
                .filter(|(_, loaded)| **loaded)
                .map(|(module, _)| module),
            &mut warnings,
        );
        let mut program = Self {
            modules,
            names,
            maps,
            odr,
            loaded,
            store,
            symbols: Vec::new(),
            comdats,
            flags: Vec::new(),
            target,
            warnings,
        };
        program.make_symbols(&resolution)?;
        program.merge_flags(droppable_flags)?;
        Ok(program)
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn store(&self) -> &Store<'_> {
        &self.store
    }

    /// All symbols, in the order of the inputs that they come from.
    pub fn symbol_ids(
        &self,
    ) -> impl DoubleEndedIterator<Item = Id> + ExactSizeIterator + Clone + use<> {
        (FIRST_SYMBOL..self.symbol_end()).map(Id::at)
    }

    /// One more than the highest [`Id::index`] of a symbol.
    pub fn symbol_end(&self) -> usize {
        FIRST_SYMBOL + self.symbols.len()
    }

    #[inline]
    pub fn symbol(&self, id: Id) -> &Symbol<'a> {
        &self.symbols[id.index() - FIRST_SYMBOL]
    }

    /// The symbol with this id, unless it is a record or [`Id::ABSENT`].
    #[inline]
    pub fn as_symbol(&self, id: Id) -> Option<&Symbol<'a>> {
        self.symbols.get(id.index().checked_sub(FIRST_SYMBOL)?)
    }

    /// The bytes that a variable takes, as its module defines it.
    pub fn size_of(&self, variable: Id) -> u64 {
        let origin = self.symbol(variable).origin;
        self.modules[origin.module as usize].size_of(origin.index)
    }

    pub fn comdats(&self) -> &[Comdat<'a>] {
        &self.comdats
    }

    pub fn triple(&self) -> &[u8] {
        &self.target.triple
    }

    pub fn module_count(&self) -> u32 {
        self.modules.len() as u32
    }

    pub fn module(&self, number: u32) -> ModuleInfo<'_> {
        let module = &self.modules[number as usize];
        ModuleInfo {
            name: module.name,
            input: module.input,
            source_name: &module.source_name,
            triple: &module.triple,
            pipeline: module.pipeline,
            has_assembly: !module.assembly.is_empty(),
        }
    }

    /// The modules that were linked, which leaves out unneeded lazy members.
    pub fn loaded_modules(&self) -> impl Iterator<Item = u32> {
        (0..self.module_count()).filter(|&module| self.loaded[module as usize])
    }

    pub fn has_odr_types(&self) -> bool {
        !self.odr.is_empty()
    }

    /// The module that defines a debug type which was merged by its ODR identifier.
    pub fn odr_definer(&self, id: Id) -> Option<u32> {
        self.odr.definer(id)
    }

    /// The letters of a metadata string.
    #[inline]
    pub fn string(&self, id: Id) -> Option<&'a [u8]> {
        let record = self.store.get_as(id, Space::Metadata, metadata::STRINGS)?;
        let [module, start, length] = [0, 1, 2].map(|at| record.number(at).unwrap_or(0) as usize);
        Some(&self.modules[module].bytes[start..start + length])
    }

    /// One module's named metadata, with its module flags.
    pub fn named_metadata_of(
        &self,
        module: u32,
    ) -> impl Iterator<Item = (&[u8], impl Iterator<Item = Id> + Clone)> {
        let map = &self.maps[module as usize];
        let lists = self.modules[module as usize].named_metadata.iter();
        lists.map(move |(name, nodes)| {
            (
                name.as_slice(),
                nodes.iter().map(move |&node| map.id(Space::Metadata, node)),
            )
        })
    }

    /// The named metadata of some modules joined, with the flags of the whole program.
    pub fn named_metadata(&self, modules: impl Iterator<Item = u32>) -> Vec<NamedMetadata> {
        let mut lists: Vec<NamedMetadata> = Vec::new();
        let mut positions: HashMap<&[u8], usize> = HashMap::new();
        let mut seen: HashSet<(usize, Id)> = HashSet::new();
        for (name, nodes) in modules
            .flat_map(|module| self.named_metadata_of(module))
            .filter(|(name, _)| *name != NamedMetadata::FLAGS)
        {
            let position = *positions.entry(name).or_insert_with(|| {
                lists.push(NamedMetadata {
                    name: name.to_vec(),
                    nodes: Vec::new(),
                });
                lists.len() - 1
            });
            lists[position]
                .nodes
                .extend(nodes.filter(|&node| seen.insert((position, node))));
        }
        if !self.flags.is_empty() {
            lists.push(NamedMetadata {
                name: NamedMetadata::FLAGS.to_vec(),
                nodes: self.flags.clone(),
            });
        }
        lists
    }

    fn error_in(&self, module: u32, cause: impl std::fmt::Display) -> Error {
        self.modules[module as usize].error(cause)
    }
}
