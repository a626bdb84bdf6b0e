//! Links the inputs one after another, as `llvm-link` would.

use super::{Mode, NONE, Resolution, Resolver, State, Table, lazy};
use crate::module::Module;
use crate::names::Names;
use crate::{Input, Options, Result, Role};
use rayon::prelude::*;
use sinter_bitcode::schema::global::Linkage;

pub fn link<'a>(
    inputs: &[Input<'_>],
    modules: &[Module<'a>],
    names: &Names<'a>,
    options: &Options,
) -> Result<Resolution> {
    let role = |module: u32| inputs[modules[module as usize].input].role;
    let is_lazy =
        |module: u32| options.lazy_archives && matches!(role(module), Role::Member { .. });
    let loaded = lazy::loaded_modules(modules, names, options.entry, is_lazy);
    let mut order: Vec<u32> = (0..modules.len() as u32)
        .filter(|&module| loaded[module as usize])
        .collect();
    order.sort_by_key(|&module| role(module) == Role::Override);
    let units: Vec<&[u32]> = order
        .chunk_by(|&a, &b| {
            modules[a as usize].input == modules[b as usize].input
                || matches!(role(a), Role::Member { .. }) && role(a) == role(b)
        })
        .collect();

    let eager = if options.only_needed {
        units.first().copied().unwrap_or_default()
    } else {
        &order
    };
    let (resolver, ()) = rayon::join(
        || Resolver::new(modules, names, options),
        || scan_likely_winners(modules, names, eager),
    );
    let mut resolver = resolver?;
    let mut inner = None;
    for (position, unit) in units.iter().enumerate() {
        let overrides = role(unit[0]) == Role::Override;
        // The flags pass over the first ordinary file and the first overriding one.
        let first = position == 0 || overrides != (role(units[position - 1][0]) == Role::Override);
        let mode = Mode {
            only_needed: options.only_needed && !first,
            internalize: options.internalize && !first,
            overrides,
        };
        let is_root = !mode.only_needed && !is_lazy(unit[0]);
        match unit {
            [module] if !matches!(role(*module), Role::Member { .. }) => {
                resolver.link_module(*module, mode, is_root)?
            }
            _ => resolver.link_together(
                unit,
                inner.get_or_insert_with(|| Table::new(names.count())),
                mode,
                is_root,
            )?,
        }
    }
    resolver.link_passed_over(&order)?;
    Ok(resolver.finish(&loaded))
}

/// Scans in parallel the bodies that will probably be linked. Any other is scanned on demand.
fn scan_likely_winners(modules: &[Module<'_>], names: &Names<'_>, order: &[u32]) {
    let mut best = vec![(0u8, 0u32); names.count()];
    for &number in order {
        let module = &modules[number as usize];
        for body in &module.bodies {
            let strength = match module.globals[body.global as usize].head.linkage {
                Linkage::External => 4,
                Linkage::Weak | Linkage::WeakOdr => 3,
                Linkage::LinkOnce | Linkage::LinkOnceOdr => 2,
                Linkage::AvailableExternally => 1,
                _ => continue,
            };
            let best = &mut best[names.of_module[number as usize][body.global as usize] as usize];
            if strength > best.0 {
                *best = (strength, number);
            }
        }
    }
    scan_where(modules, order, |module, global| {
        best[names.of_module[module as usize][global as usize] as usize].1 == module
    });
}

/// Scans the bodies of local functions, and those that `wanted` picks by module and global.
pub(super) fn scan_where(
    modules: &[Module<'_>],
    order: &[u32],
    wanted: impl Fn(u32, u32) -> bool + Sync,
) {
    order.par_iter().for_each(|&number| {
        let module = &modules[number as usize];
        module
            .bodies
            .par_iter()
            .enumerate()
            .with_min_len(32)
            .for_each(|(index, body)| {
                if module.globals[body.global as usize].head.linkage.is_local()
                    || wanted(number, body.global)
                {
                    // A fault matters only if the body is linked, and is reported then.
                    _ = module.scan(index);
                }
            });
    });
}

impl Resolver<'_, '_> {
    fn link_module(&mut self, module: u32, mode: Mode, is_root: bool) -> Result<()> {
        let first_comdat = self.bases[module as usize].comdats;
        let comdats =
            first_comdat..first_comdat + self.modules[module as usize].comdats.len() as u32;
        self.link_source(self.entries_of(module), comdats, mode, is_root)?;
        if !self.options.only_needed {
            self.require_metadata_values(module)?;
        }
        self.end_step();
        Ok(())
    }

    /// Merges the modules with one another in `inner`, and links the result as one input.
    fn link_together(
        &mut self,
        modules: &[u32],
        inner: &mut Table,
        mode: Mode,
        is_root: bool,
    ) -> Result<()> {
        std::mem::swap(&mut self.table, inner);
        for &module in modules {
            self.link_module(module, Mode::default(), false)?;
        }
        std::mem::swap(&mut self.table, inner);
        let (entries, comdats) = (
            std::mem::take(&mut inner.placed),
            std::mem::take(&mut inner.placed_comdats),
        );
        for &entry in &entries {
            let entry = self.entry_mut(entry);
            (entry.state, entry.selected) = (State::Pending, false);
            inner.globals[entry.name as usize] = NONE;
        }
        for &comdat in &comdats {
            inner.comdats[self.groups[comdat as usize].name as usize] = NONE;
        }
        self.link_source(
            entries.iter().copied(),
            comdats.iter().copied(),
            mode,
            is_root,
        )?;
        if !self.options.only_needed {
            modules
                .iter()
                .try_for_each(|&module| self.require_metadata_values(module))?;
        }
        self.end_step();
        Ok(())
    }

    fn link_source(
        &mut self,
        entries: impl Iterator<Item = u32> + Clone,
        comdats: impl Iterator<Item = u32>,
        mode: Mode,
        is_root: bool,
    ) -> Result<()> {
        self.begin_step(mode);
        for comdat in comdats {
            self.choose_comdat(comdat)?;
        }
        let mut selected = Vec::new();
        for entry in entries {
            self.select(entry, &mut selected)?;
        }
        for &entry in &selected {
            let entry = self.entry_mut(entry);
            let linkage = entry.head.linkage;
            let is_discardable = linkage.is_link_once() || linkage == Linkage::AvailableExternally;
            entry.root =
                linkage == Linkage::Appending || is_root && (mode.overrides || !is_discardable);
        }
        for position in 0..selected.len() {
            self.select_companions(selected[position], &mut selected)?;
        }
        selected
            .into_iter()
            .try_for_each(|entry| self.require(entry))?;
        self.visit_placed()
    }

    pub(super) fn begin_step(&mut self, mode: Mode) {
        self.mode = mode;
        self.step += 1;
        self.contributed.clear();
    }

    fn end_step(&mut self) {
        if self.mode.internalize {
            self.internalize();
        }
    }

    /// Links each `linkonce` definition that was passed over because its first user came later.
    fn link_passed_over(&mut self, order: &[u32]) -> Result<()> {
        let mut candidates = vec![NONE; self.names.count()];
        for entry in order
            .iter()
            .rev()
            .flat_map(|&module| self.entries_of(module))
        {
            let entry = self.current(entry);
            let super::Entry {
                head,
                state,
                name,
                came_early,
                ..
            } = *self.entry(entry);
            if state == State::Pending && came_early && head.defined && head.linkage.is_link_once()
            {
                candidates[name as usize] = entry;
            }
        }
        self.begin_step(Mode {
            only_needed: self.options.only_needed,
            ..Mode::default()
        });
        let mut position = 0;
        while let Some(&placed) = self.table.placed.get(position) {
            position += 1;
            let super::Entry {
                head,
                name,
                optional,
                root,
                ..
            } = *self.entry(placed);
            let candidate = candidates[name as usize];
            // Only `--override` makes a root of something that provides no symbol.
            if candidate != NONE && !head.provides_symbol() && !optional && !root {
                self.merge_properties(placed, candidate);
                self.require(candidate)?;
                self.visit_placed()?;
            }
        }
        Ok(())
    }
}
