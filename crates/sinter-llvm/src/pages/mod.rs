//! Lets AArch64 code reach several globals from one `ADRP`. See [`sinter_job::pages`].
//!
//! Globals stay separate objects for LLVM, and only machine instructions change. Before registers
//! are allocated, the `ADRP`s in loops are made to name one global of each class, so that LLVM
//! hoists one and not one for each global. Afterwards, [`hold`] shares what is left.

mod apply;
mod flow;
mod hold;
mod ties;

use rustc_hash::{FxHashMap, FxHashSet};
use sinter_job::PlanSlice;
use sinter_job::pages::{Area, HEAD, Load, SHARED, Tie};
use sinter_job::rewrite::Name;

use crate::llvm::Module;
use crate::llvm::ir::Linkage;
use crate::llvm::pages::{Address, Code, Role};
use ties::{Set, Ties};

const CACHE_LINE: u32 = 64;

/// A global that the Plan has put in a group.
struct Member {
    group: usize,
    area: Area,
    section: Vec<u8>,
}

/// The state for one module.
#[derive(Default)]
pub struct Sharer {
    /// By name and whether it is local: a pass may give a new local variable the name of a
    /// declaration that has gone.
    members: FxHashMap<(Vec<u8>, bool), Member>,
    movable: FxHashSet<Vec<u8>>,
    skipped: FxHashSet<Vec<u8>>,
    /// For the start of each object, its number in `ties` and the bytes that can be tied.
    globals: FxHashMap<Address, Option<(usize, u64)>>,
    placed: FxHashSet<usize>,
    ties: Ties,
}

impl Sharer {
    /// Prepares the module before it is optimized. `None` if the link merges no globals.
    pub fn new(module: &mut Module, plan: &PlanSlice) -> Option<Self> {
        let (slice, ir) = (plan.pages.as_ref()?, module.ir());
        let name = |name: &Name| plan.names[name.0 as usize].clone();
        let mut sharer = Self {
            movable: slice.movable.iter().map(name).collect(),
            skipped: slice.skipped.iter().map(name).collect(),
            ..Self::default()
        };
        // Linkers place common symbols themselves.
        let definition = |name: &[u8]| {
            let variable = ir
                .symbol(name)
                .filter(|symbol| symbol.is_defined_variable())?;
            if variable.linkage() == Linkage::LLVMCommonLinkage {
                variable.set_variable_linkage(Linkage::LLVMExternalLinkage);
            }
            Some(variable)
        };
        (slice.movable.iter()).for_each(|variable| _ = definition(&name(variable)));
        for (number, group) in slice.groups.iter().enumerate() {
            sharer.ties.rooms.push(group.room);
            for member in group.members.iter().map(name) {
                let variable = definition(&member);
                let is_private =
                    variable.is_some_and(|it| it.linkage() == Linkage::LLVMPrivateLinkage);
                let scope = if is_private { "own." } else { SHARED };
                let section = section(group.area, scope, &member);
                // A section also keeps LLVM from raising the alignment that the Plan counts on.
                variable.inspect(|variable| variable.set_section(&section));
                sharer.members.insert(
                    (member, is_private),
                    Member {
                        group: number,
                        area: group.area,
                        section,
                    },
                );
            }
        }
        let contended: Vec<_> = slice.contended.iter().map(name).collect();
        for variable in contended.iter().filter_map(|name| definition(name)) {
            variable.raise_alignment(CACHE_LINE);
        }
        module.retain(&contended);
        Some(sharer)
    }

    pub fn finish(self) -> Vec<Vec<Tie>> {
        self.ties.finish()
    }

    pub fn share(&mut self, code: &Code) {
        if self.skipped.contains(&*code.name) {
            return;
        }
        if code.is_allocated {
            apply::hold_pages(self, code);
        } else {
            self.share_in_loops(code);
        }
    }

    fn share_in_loops(&mut self, code: &Code) {
        let pages = apply::blocks(code).filter(|(block, _)| block.in_loop);
        let pages = pages.flat_map(|(_, range)| &code.instructions[range]);
        let pages: Vec<_> = pages
            .filter(|page| page.role == Role::Page && !page.to.is_in_pool())
            .collect();
        let classes = self.classify(code, pages.iter().map(|page| page.to));
        let mut pages: Vec<_> = classes.into_iter().zip(pages).collect();
        pages.sort_by_key(|&(class, _)| class);
        for class in pages.chunk_by(|a, b| a.0 == b.0) {
            let addresses: Vec<Address> = class.iter().map(|(_, page)| page.to).collect();
            if self.tie(code, &addresses) {
                (class.iter()).for_each(|(_, page)| code.rename(page, addresses[0]));
            }
        }
    }

    /// The number of the global at an address, if that can be tied.
    fn global(&mut self, code: &Code, at: Address) -> Option<usize> {
        if !self.globals.contains_key(&at.start()) {
            let global = self.admit(code, at);
            self.globals.insert(at.start(), global);
        }
        let (number, reach) = self.globals[&at.start()]?;
        (0..reach as i64).contains(&at.offset).then_some(number)
    }

    fn admit(&mut self, code: &Code, at: Address) -> Option<(usize, u64)> {
        let variable = (!at.in_got).then(|| code.variable(at))?;
        let number = self.ties.globals.len();
        let (section, set) = match self
            .members
            .get(&(variable.name.to_vec(), variable.is_local))
        {
            Some(&Member {
                group,
                area,
                ref section,
            }) => {
                self.placed.insert(number);
                let (group, load) = (Some(group), Load::default());
                (section.clone(), Set { area, group, load })
            }
            None if variable.is_local || self.movable.contains(&*variable.name) => {
                let (area, load) = (
                    variable.area()?,
                    Load::of(variable.size, variable.alignment)?,
                );
                let section = section(area, &format!("{number}."), &variable.name);
                (
                    section,
                    Set {
                        area,
                        group: None,
                        load,
                    },
                )
            }
            None => return None,
        };
        Some((self.ties.add(section, set), variable.size.min(HEAD)))
    }

    /// Numbers addresses densely, so that those with one number can be [tied](Self::tie).
    fn classify(&mut self, code: &Code, addresses: impl Iterator<Item = Address>) -> Vec<usize> {
        let found: Vec<_> = addresses
            .map(|at| self.global(code, at).ok_or(at))
            .collect();
        let globals: Vec<usize> = found.iter().flatten().copied().collect();
        let mut classes = self.ties.classify(&globals).into_iter();
        let mut numbers = FxHashMap::default();
        let number = |found: Result<usize, Address>| {
            let next = numbers.len();
            *numbers.entry(found.map(|_| classes.next())).or_insert(next)
        };
        found.into_iter().map(number).collect()
    }

    /// Sees to it that addresses of one class are in one page. False if they are all the same.
    fn tie(&mut self, code: &Code, addresses: &[Address]) -> bool {
        if addresses.iter().all(|&at| at == addresses[0]) {
            return false;
        }
        let mut uses = Vec::new();
        for &at in addresses {
            let global = self
                .global(code, at)
                .expect("others are alone in their classes");
            if self.placed.insert(global) {
                code.place(at, &self.ties.globals[global].section);
            }
            uses.push((global, at.offset as u64));
        }
        self.ties.tie(&uses);
        true
    }

    /// Replaces constants of the function's pool by the variables that they were tied as.
    fn leave_pool(&self, code: &Code, tied: &[Address]) {
        let constants = tied.iter().filter(|at| at.is_in_pool());
        let named = |&at: &Address| {
            Some((
                at,
                &self.ties.globals[self.globals[&at.start()]?.0].section[..],
            ))
        };
        code.leave_pool(&Vec::from_iter(constants.filter_map(named)));
    }
}

/// The name ends with the symbol's, as link maps expect.
fn section(area: Area, scope: &str, name: &[u8]) -> Vec<u8> {
    [area.prefix().as_bytes(), scope.as_bytes(), name].concat()
}
