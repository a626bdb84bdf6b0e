//! Which symbols the program needs, what each is called in objects, and where its address comes from.
//!
//! A function's address is that of its *stub*, a jump to its current code. The address of anything
//! else is a *slot* in a table of the image, which the dynamic linker fills.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::constant;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage};
use sinter_link::{Id, Program, SparseMap, Symbol};
use sinter_plan::lists;

use crate::layout::{ADDRESSES, COUNTERS, PAGE, STUB_SIZE};

/// What starts the suffixes that objects add to names.
pub const SUFFIX: &[u8] = b".sinter.";
/// The routine of `runtime.s` that the probes of Sinter's own code call.
pub const LOG: &str = "sinter.log";
const PREFIX_DATA: usize = 1;
/// With more bytes of variables, some may be out of the reach of code.
const MOST_NEAR_DATA: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Dead,
    /// Only native code might come to it.
    Exported,
    Needed,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub reach: Reach,
    /// The first definition that was found to refer to it.
    pub user: Option<Id>,
    pub is_in_data: bool,
    /// The function or variable that an alias is another name for, or an ifunc's resolver.
    pub target: Option<Id>,
    pub stub: Option<u32>,
    pub slot: Option<u32>,
    name: Cow<'static, [u8]>,
}

#[derive(Debug)]
pub struct Slot {
    pub name: Cow<'static, [u8]>,
    /// `None` for a function that only LLVM may call.
    pub id: Option<Id>,
}

pub struct Symbols {
    pub program: &'static Program<'static>,
    entries: Vec<Entry>,
    /// By stub. Some stubs only keep the next one aligned.
    pub functions: Vec<Option<Id>>,
    pub slots: Vec<Slot>,
    by_name: HashMap<Cow<'static, [u8]>, Id>,
    /// `main`, and the lists of constructors and destructors.
    pub starts: Vec<Id>,
    pub has_labels_in_data: bool,
    pub has_far_data: bool,
    has_native_objects: bool,
}

/// The name without the mark that forbids mangling.
pub fn object_name(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"\x01").unwrap_or(name)
}

pub fn show(symbol: &Symbol<'_>) -> String {
    String::from_utf8_lossy(object_name(symbol.name())).into_owned()
}

pub fn check_target(program: &Program<'_>) -> Result<()> {
    for module in program
        .loaded_modules()
        .map(|number| program.module(number))
    {
        let triple = String::from_utf8_lossy(module.triple);
        let is_linux = triple.ends_with("-linux-gnu") || triple.ends_with("-linux");
        ensure!(
            triple.is_empty() || triple.starts_with("x86_64-") && is_linux,
            "{}: its target is {}, but only bitcode for x86_64-linux-gnu can run here",
            module.name,
            triple.escape_debug()
        );
    }
    Ok(())
}

impl Symbols {
    pub fn new(program: &'static Program<'static>, has_native_objects: bool) -> Result<Self> {
        let mut symbols = Self {
            program,
            entries: vec![Entry::default(); program.symbol_end()],
            functions: Vec::new(),
            slots: Vec::new(),
            by_name: HashMap::new(),
            starts: Vec::new(),
            has_labels_in_data: false,
            has_far_data: false,
            has_native_objects,
        };
        let (mut used, mut exported) = (Vec::new(), Vec::new());
        for id in program.symbol_ids() {
            let symbol = program.symbol(id);
            let is_exported = symbol.head.provides_symbol() && !symbol.head.linkage.is_local();
            if lists::is_constructor_list(symbol) || is_exported && symbol.name() == b"main" {
                symbols.starts.push(id);
            } else if lists::is_used_list(symbol) {
                used.extend(lists::members(program, id).map(|(_, member)| member));
            } else if is_exported && symbol.head.linkage != Linkage::Appending {
                exported.extend((!symbol.head.linkage.is_link_once()).then_some(id));
            }
        }
        let mut constants = [SparseMap::default(), SparseMap::default()];
        symbols.mark(
            [&symbols.starts[..], &used].concat(),
            Reach::Needed,
            &mut constants,
        );
        symbols.mark(exported, Reach::Exported, &mut constants);
        symbols.name_all(used.into_iter().collect());
        symbols.place_all()?;
        Ok(symbols)
    }

    /// `seen` has the constants that were met in code, and those that were met in data.
    fn mark(&mut self, mut pending: Vec<Id>, reach: Reach, seen: &mut [SparseMap; 2]) {
        let (program, mut values) = (self.program, Vec::new());
        pending.retain(|id| {
            let entry = &mut self.entries[id.index()];
            entry.reach == Reach::Dead && std::mem::replace(&mut entry.reach, reach) != reach
        });
        while let Some(user) = pending.pop() {
            let symbol = program.symbol(user);
            if !symbol.head.provides_symbol() {
                continue;
            }
            let is_data = symbol.head.kind != Kind::Function;
            values.extend(symbol.operands.into_iter().flatten());
            let uses = program.body(user).into_iter().flat_map(|body| body.uses());
            values.extend(
                uses.filter(|it| it.space == Space::Value && !it.is_weak)
                    .map(|it| it.id),
            );
            while let Some(id) = values.pop() {
                if program.as_symbol(id).is_some() {
                    let entry = &mut self.entries[id.index()];
                    entry.is_in_data |= is_data;
                    if entry.reach == Reach::Dead {
                        (entry.reach, entry.user) = (reach, Some(user));
                        pending.push(id);
                    }
                } else if seen[usize::from(is_data)].insert(id) {
                    let label = program
                        .store()
                        .get_as(id, Space::Value, constant::BLOCK_ADDRESS);
                    self.has_labels_in_data |= is_data && label.is_some();
                    values.extend(program.store().values_in(id));
                }
            }
        }
    }

    /// A local gets a suffix, unless assembly may know it by its name and that is free.
    fn name_all(&mut self, used: HashSet<Id>) {
        let program = self.program;
        let is_local = |id: &Id| program.symbol(*id).head.linkage.is_local();
        let (locals, globals): (Vec<Id>, Vec<Id>) = self.live().partition(is_local);
        self.by_name.reserve(locals.len() + globals.len());
        for id in globals.into_iter().chain(locals) {
            let name = object_name(program.symbol(id).name());
            let keeps = !is_local(&id) || used.contains(&id) && !self.by_name.contains_key(name);
            let name: Cow<[u8]> = match keeps && !name.is_empty() {
                true => name.into(),
                false => [name, SUFFIX, id.index().to_string().as_bytes()]
                    .concat()
                    .into(),
            };
            self.entries[id.index()].name = name.clone();
            self.by_name.insert(name, id);
        }
    }

    fn place_all(&mut self) -> Result<()> {
        let (program, mut data_size) = (self.program, 0u64);
        for id in self.live().collect::<Vec<_>>() {
            let symbol = program.symbol(id);
            let (head, mut needs_slot) = (symbol.head, true);
            if symbol.name().starts_with(b"llvm.type.checked.load") {
                bail!("virtual function elimination and control-flow integrity are not supported");
            } else if symbol.is_intrinsic() || head.linkage == Linkage::Appending {
                continue;
            } else if head.kind == Kind::Function && head.provides_symbol() {
                ensure!(
                    symbol.operands[PREFIX_DATA].is_none(),
                    "{} has prefix data, which is not supported",
                    show(symbol)
                );
                let alignment = 1usize << head.alignment.saturating_sub(1).min(PAGE.ilog2() as u8);
                let stub = self
                    .functions
                    .len()
                    .next_multiple_of(alignment.div_ceil(STUB_SIZE));
                self.functions.resize(stub, None);
                self.functions.push(Some(id));
                self.entries[id.index()].stub = Some(stub as u32);
                needs_slot = self.may_be_replaced(id);
            } else if matches!(head.kind, Kind::Alias | Kind::IFunc) {
                self.entries[id.index()].target = self.final_target(id);
                needs_slot = self.stand_in(id) == id;
            } else if head.kind == Kind::Variable && head.provides_symbol() {
                data_size = data_size.saturating_add(program.size_of(id));
            }
            if needs_slot {
                let entry = &mut self.entries[id.index()];
                entry.slot = Some(self.slots.len() as u32);
                self.slots.push(Slot {
                    name: entry.name.clone(),
                    id: Some(id),
                });
            }
        }
        self.has_far_data = data_size > MOST_NEAR_DATA;
        let mut calls = sinter_llvm::jit::library_calls();
        calls.extend([sinter_llvm::jit::PROBE, LOG].map(Vec::from));
        calls.retain(|name| !self.by_name.contains_key(name.as_slice()));
        calls.sort_unstable();
        calls.dedup();
        (self.slots).extend(calls.into_iter().map(|name| Slot {
            name: name.into(),
            id: None,
        }));
        let limit = (COUNTERS - ADDRESSES) / 8;
        ensure!(
            self.slots.len() <= limit,
            "the program has more than the limit of {limit} variables"
        );
        Ok(())
    }

    fn final_target(&self, alias: Id) -> Option<Id> {
        let program = self.program;
        let next = |&id: &Id| {
            let symbol = program.as_symbol(id)?;
            (id == alias || symbol.head.kind == Kind::Alias).then_some(symbol.operands[0]?)
        };
        let last = std::iter::successors(Some(alias), next)
            .take(self.entries.len())
            .last()?;
        let head = program.as_symbol(last)?.head;
        (head.provides_symbol() && matches!(head.kind, Kind::Function | Kind::Variable))
            .then_some(last)
    }

    /// Whether a native object may have a definition that wins over this one.
    pub fn may_be_replaced(&self, id: Id) -> bool {
        let linkage = self.program.symbol(id).head.linkage;
        self.has_native_objects
            && (linkage.is_weak() || linkage.is_link_once() || linkage == Linkage::Common)
    }

    /// What code should use in a symbol's place, so that it knows two names for one thing as one.
    pub fn stand_in(&self, id: Id) -> Id {
        let is_fixed = |&target: &Id| {
            self.program.symbol(id).head.kind == Kind::Alias
                && !self.may_be_replaced(id)
                && !self.may_be_replaced(target)
        };
        self.entry(id).target.filter(is_fixed).unwrap_or(id)
    }

    /// The stub of a function, or of the function that an alias or an ifunc names.
    pub fn stub_behind(&self, id: Id) -> Option<u32> {
        self.entry(self.entry(id).target.unwrap_or(id)).stub
    }

    pub fn live(&self) -> impl Iterator<Item = Id> {
        (self.program.symbol_ids()).filter(|&id| self.entry(id).reach != Reach::Dead)
    }

    pub fn entry(&self, id: Id) -> &Entry {
        &self.entries[id.index()]
    }

    pub fn name(&self, id: Id) -> &[u8] {
        &self.entry(id).name
    }

    pub fn find(&self, name: &[u8]) -> Option<Id> {
        self.by_name.get(name).copied()
    }

    /// The slot of a function that only LLVM may call.
    pub fn library_call(&self, name: &[u8]) -> Option<u32> {
        let order = |slot: &Slot| (slot.id.is_none(), &*slot.name).cmp(&(true, name));
        self.slots
            .binary_search_by(order)
            .ok()
            .map(|slot| slot as u32)
    }

    pub fn function(&self, stub: u32) -> Id {
        self.functions[stub as usize].expect("the stub is a function's")
    }

    pub fn is_import(&self, id: Id) -> bool {
        let symbol = self.program.symbol(id);
        !symbol.head.provides_symbol() && !symbol.is_intrinsic()
    }

    /// Whether the program may start although nothing defines an import.
    pub fn may_be_missing(&self, id: Id) -> bool {
        self.is_import(id)
            && (self.entry(id).reach != Reach::Needed
                || self.program.symbol(id).head.linkage == Linkage::ExternalWeak)
    }

    pub fn imports(&self, name: &str) -> bool {
        self.find(name.as_bytes())
            .is_some_and(|id| self.is_import(id))
    }

    /// Says which function of which file needs a symbol.
    pub fn describe_user(&self, name: &[u8]) -> Option<String> {
        let user = self.program.symbol(self.entry(self.find(name)?).user?);
        Some(format!(
            "{} in {}",
            show(user),
            self.program.module(user.origin.module).name
        ))
    }
}
