//! Writes one partition as a Job, with the Plan's decisions applied to its symbols.
//!
//! A Job holds nothing that depends on code which it doesn't use, so that its bytes can be its key
//! in the cache.

use crate::assembly::{assembly_name, discardable, reads_files};
use crate::debug::UNIT_LIST;
use crate::inlining::Travel;
use crate::partition::Layout;
use crate::plan::{Analysis, Improvements};
use crate::{Partition, Plan, Result, attributes, flags, lists};
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage, UnnamedAddress, Visibility};
use sinter_job::{Job, PlanSlice};
use sinter_link::store::{Operand, Store};
use sinter_link::{Id, NamedMetadata, Pipeline, Program, Selection, Symbol};

/// Named metadata that describes code, and so goes wherever its module's code does.
const FOLLOWS_CODE: [&[u8]; 3] = [b"llvm.ident", b"llvm.errno.tbaa", b"llvm.pseudo_probe_desc"];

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

struct View<'v> {
    plan: &'v Plan<'v>,
    partition: &'v Partition,
    roots: Vec<Id>,
    /// The symbols that the worker must find.
    named: Vec<Id>,
}

impl View<'_> {
    /// Gives a symbol the name, linkage and attributes that it has in all partitions.
    fn apply_decisions(&self, id: Id, symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
        let Plan {
            analysis:
                Analysis {
                    program,
                    facts,
                    standings,
                    liveness,
                    ..
                },
            improvements,
            layout,
            ..
        } = self.plan;
        let Improvements {
            constants,
            effects,
            travels,
            ..
        } = improvements;
        let (standing, head) = (standings[id], &mut symbol.head);
        head.dso_local |= standing.is_final;
        head.constant |= constants.unchanged[id];
        if standing.is_redefined && head.kind == Kind::Function {
            symbol.attributes = attributes::without_inferred(store, symbol.attributes);
        }
        if !head.provides_symbol() {
            return;
        } else if standing.is_external {
            head.linkage = match head.linkage {
                _ if standing.is_redefined => Linkage::Weak,
                Linkage::LinkOnce => Linkage::Weak,
                Linkage::LinkOnceOdr => Linkage::WeakOdr,
                other => other,
            };
        } else {
            if head.unnamed_address == UnnamedAddress::InModule && !standing.is_root {
                head.unnamed_address = UnnamedAddress::Everywhere;
            }
            if layout.is_shared[id] && travels[id] != Travel::AsClone {
                (
                    head.linkage,
                    head.visibility,
                    head.dso_local,
                    head.dll_storage,
                ) = (Linkage::External, Visibility::Hidden, true, 0);
            } else if head.linkage != Linkage::Private {
                head.make_local(Linkage::Internal);
            }
        }
        // The linker has chosen among groups, so one with a single member has nothing left to say.
        if !self.plan.relocatable && liveness.fellows(program, id).is_none() {
            symbol.comdat = None;
        }
        if let Some(name) = self.plan.promoted.get(&id) {
            symbol.rename(name.clone());
        } else if head.linkage == Linkage::Private
            && head.constant
            && !standing.is_root
            && symbol.comdat.is_none()
        {
            // Literals are numbered through their file, and an edit would renumber them.
            symbol.rename(Vec::new());
        }
        if let Some(effects) = effects[id] {
            symbol.attributes = Some(effects.apply(store, symbol.attributes, &facts[id].traits));
        }
    }

    fn revise_list(&self, id: Id, symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
        let program = self.plan.analysis.program;
        if let Some((_, elements)) = self.plan.used_lists[self.partition.number as usize]
            .iter()
            .find(|(list, _)| *list == id)
        {
            lists::set_elements(store, symbol, elements);
        } else if lists::is_constructor_list(symbol) {
            let element = |(element, key): (Id, Option<Id>)| match key {
                Some(key) if !program.symbol(key).head.provides_symbol() => None,
                Some(_) if !self.plan.relocatable => lists::without_key(store, element),
                _ => Some(element),
            };
            let elements: Vec<Id> = lists::constructors(program, id)
                .filter_map(element)
                .collect();
            lists::set_elements(store, symbol, &elements);
            // Otherwise LLVM runs the constructors that it can at link time, ahead of earlier ones
            // whose code is in other partitions.
            symbol.head.externally_initialized |= self.plan.partitions().len() > 1;
        }
    }

    /// Makes a definition from elsewhere a copy or a declaration.
    fn make_foreign(&self, id: Id, symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
        let Plan {
            analysis,
            improvements,
            debug_info,
            promoted,
            ..
        } = self.plan;
        symbol.comdat = None;
        if self.binds_only_at_home(id) {
            symbol.head.dso_local = false;
        }
        symbol.attachments = symbol
            .attachments
            .iter()
            .copied()
            .filter(|&(_, node)| debug_info.follows_declaration(node))
            .collect();
        if !self.partition.copies.contains(&id) {
            symbol.declare(store);
            if let (Kind::Function, Some(subprogram), false) = (
                symbol.head.kind,
                analysis.facts[id].subprogram,
                promoted.contains_key(&id),
            ) {
                symbol.attachments = debug_info
                    .declare_function(subprogram, store)
                    .into_iter()
                    .collect();
            }
        } else if improvements.travels[id] != Travel::AsClone {
            symbol.head.linkage = Linkage::AvailableExternally;
            if symbol.head.kind == Kind::Variable {
                forbid_merging(symbol, store);
            }
        }
    }

    /// With `-fno-semantic-interposition`, code reaches an exported definition through a local
    /// label, which other objects don't have.
    fn binds_only_at_home(&self, id: Id) -> bool {
        let Analysis {
            program, standings, ..
        } = &self.plan.analysis;
        let head = program.symbol(id).head;
        let may_be_library = || {
            !self.plan.relocatable
                || self.plan.analysis.has_flag(b"PIC Level") && !self.plan.layout.is_pie
        };
        standings[id].is_external
            && !standings[id].is_final
            && head.provides_symbol()
            && head.visibility == Visibility::Default
            && may_be_library()
    }

    /// Assembly that gives each promoted local the name that other assembly knows it by.
    fn old_names(&self) -> Vec<u8> {
        let Analysis {
            program, assembly, ..
        } = &self.plan.analysis;
        let mut text = Vec::new();
        for id in self
            .partition
            .own
            .iter()
            .filter(|&id| assembly.local_symbols.contains(id))
        {
            let symbol = program.symbol(*id);
            if let Some(new) = self.plan.promoted.get(id)
                && symbol.head.linkage != Linkage::Private
            {
                let [old, new] = [symbol.name(), new].map(|name| quote(assembly_name(name)));
                text.extend([&b".set "[..], &old, b", ", &new, b"\n"].concat());
            }
        }
        text
    }
}

impl Selection for View<'_> {
    fn roots(&self) -> &[Id] {
        &self.roots
    }

    fn named(&self) -> &[Id] {
        &self.named
    }

    fn symbol(&self, id: Id, store: &mut Store<'_>) -> Option<Symbol<'_>> {
        let mut symbol = self.plan.analysis.program.symbol(id).clone();
        if symbol.head.linkage == Linkage::Appending {
            self.revise_list(id, &mut symbol, store);
            return Some(symbol);
        }
        if self.plan.improvements.constants.never_called[id] {
            make_absent(&mut symbol, store);
            return Some(symbol);
        }
        self.apply_decisions(id, &mut symbol, store);
        if symbol.head.defined && self.plan.layout.homes[id] != Some(self.partition.number) {
            self.make_foreign(id, &mut symbol, store);
        }
        Some(symbol)
    }

    fn stand_in(&self, id: Id) -> Id {
        self.plan.improvements.stand_ins[id]
    }

    fn revise(&self, id: Id, store: &mut Store<'_>) -> Option<Id> {
        self.plan
            .debug_info
            .revise(self.plan.analysis.program, self.partition.number, id, store)
    }

    fn named_metadata(&self, _: &mut Store<'_>) -> Vec<NamedMetadata> {
        let program = self.plan.analysis.program;
        let origins = self
            .partition
            .own
            .iter()
            .chain(&self.partition.copies)
            .map(|&id| program.symbol(id).origin.module);
        let mut with_code: Vec<u32> = origins
            .chain(self.partition.modules.iter().copied())
            .collect();
        with_code.sort_unstable();
        with_code.dedup();

        let follows_code = |list: &NamedMetadata| FOLLOWS_CODE.contains(&list.name.as_slice());
        let mut lists = program.named_metadata(self.partition.modules.iter().copied());
        lists.retain(|list| {
            !follows_code(list) && ![flags::LIST, UNIT_LIST].contains(&&list.name[..])
        });
        lists.extend(
            program
                .named_metadata(with_code.into_iter())
                .into_iter()
                .filter(follows_code),
        );
        let units = &self.plan.debug_info.rooted_units[self.partition.number as usize];
        for (name, nodes) in [(flags::LIST, &self.partition.flags), (UNIT_LIST, units)] {
            lists.extend((!nodes.is_empty()).then(|| NamedMetadata {
                name: name.to_vec(),
                nodes: nodes.clone(),
            }));
        }
        lists
    }

    fn assembly(&self) -> Vec<u8> {
        let Analysis {
            program, assembly, ..
        } = &self.plan.analysis;
        let mut text = Vec::new();
        for &module in self
            .partition
            .modules
            .iter()
            .filter(|&&module| program.module(module).has_assembly)
        {
            // The assembler ignores definitions of these names, up to the next such line.
            let mut own = Vec::new();
            program.append_assembly(module, &mut own);
            let lost = &self.plan.objects[program.module(module).input].discarded_asm;
            let names: Vec<_> = discardable(&own, lost).map(quote).collect();
            text.extend([&b".lto_discard "[..], &names.join(&b", "[..]), b"\n", &own].concat());
        }
        if !text.is_empty() {
            text.extend(b".lto_discard\n");
        }
        [&self.old_names()[..], &text, &assembly.versions].concat()
    }

    fn source_name(&self) -> &[u8] {
        b"ld-temp.o"
    }
}

/// LLVM removes most calls that can't run, and the linker resolves the rest to nothing.
fn make_absent(symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
    symbol.declare(store);
    symbol.rename([symbol.name(), b".never_called"].concat());
    symbol.attachments = Box::default();
    let head = &mut symbol.head;
    (head.linkage, head.visibility) = (Linkage::ExternalWeak, Visibility::Hidden);
    (head.dso_local, head.dll_storage, symbol.comdat) = (false, 0, None);
}

/// LLVM would replace an equal constant with the copy, and raise the alignment of the copy alone.
/// It leaves alone a constant with metadata that it doesn't know.
fn forbid_merging(copy: &mut Symbol<'_>, store: &mut Store<'_>) {
    let name = b"sinter.copy".map(|letter| Operand::Number(letter.into()));
    let mark = (
        store.add(Space::MetadataKind, metadata::KIND, &name),
        store.add_tuple([]),
    );
    copy.attachments = copy.attachments.iter().copied().chain([mark]).collect();
}

fn quote(name: &[u8]) -> Vec<u8> {
    [b"\"", name, b"\""].concat()
}
