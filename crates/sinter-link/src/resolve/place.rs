//! Places the entries that are needed, and follows their references to find more.

use super::{Entry, NONE, Resolver, State};
use crate::Result;
use crate::module::Origin;
use crate::names::UNNAMED;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage};

impl Resolver<'_, '_> {
    /// Makes sure that `entry` stands for a symbol.
    #[inline]
    pub(super) fn require(&mut self, entry: u32) -> Result<()> {
        let entry = self.current(entry);
        if self.entry(entry).state == State::Placed {
            Ok(())
        } else {
            self.place(entry)
        }
    }

    fn place(&mut self, index: u32) -> Result<()> {
        let entry = *self.entry(index);
        let counterpart = self.counterpart(index);
        let linkage = entry.head.linkage;
        let on_demand = entry.head.defined
            && !entry.selected
            && !entry.barred
            && !linkage.is_local()
            && (linkage.is_link_once()
                || linkage == Linkage::AvailableExternally
                || self.mode.only_needed)
            && counterpart.is_none_or(|placed| !self.entry(placed).head.provides_symbol());
        let defines = entry.head.defined && (entry.selected || linkage.is_local() || on_demand);
        let mut companions = Vec::new();
        if on_demand {
            self.entry_mut(index).selected = true;
            self.select_companions(index, &mut companions)?;
        }
        if defines
            && (linkage == Linkage::Appending
                || counterpart
                    .is_some_and(|placed| self.entry(placed).head.linkage == Linkage::Appending))
        {
            self.check_appending(counterpart, index)?;
        }

        let slot = counterpart.unwrap_or(index);
        self.entry_mut(index).lost = entry.head.defined && !defines;
        if counterpart.is_some() {
            self.entry_mut(index).state = State::Merged(slot);
            let placed = self.entry_mut(slot);
            (placed.optional, placed.used) = (false, placed.used || entry.used);
        } else {
            self.entry_mut(index).state = State::Placed;
            self.table.placed.push(index);
            if !linkage.is_local() && entry.name != UNNAMED {
                self.table.globals[entry.name as usize] = index;
            }
        }
        if defines {
            self.define(slot, index, entry);
        } else if counterpart.is_none() && entry.head.defined {
            let entry = self.entry_mut(index);
            (entry.head.defined, entry.head.linkage, entry.comdat) =
                (false, Linkage::External, NONE);
        }
        companions
            .into_iter()
            .try_for_each(|companion| self.require(companion))
    }

    /// Gives the placed `slot` the definition that the entry at `index` had.
    fn define(&mut self, slot: u32, index: u32, entry: Entry) {
        let placed = self.entry_mut(slot);
        *placed = Entry {
            state: State::Placed,
            used: placed.used,
            lost: false,
            ..entry
        };
        if entry.comdat != NONE {
            let comdat = self.place_comdat(entry.comdat);
            if (slot, comdat) != (index, entry.comdat) {
                self.join(slot, comdat);
            }
        }
        self.contributed.push(slot);
        self.unvisited.push((index, entry.origin));
    }

    /// Follows the references of all that has been placed, until nothing is left.
    pub(super) fn visit_placed(&mut self) -> Result<()> {
        while let Some((entry, origin)) = self.unvisited.pop() {
            let module = self.module(origin);
            let global = &module.globals[origin.index as usize];
            if global.head.linkage == Linkage::Appending {
                self.append(entry, origin)?;
                continue;
            }
            if matches!(global.head.kind, Kind::Alias | Kind::IFunc) && self.visit_alias(origin)? {
                continue;
            }
            for value in global
                .operands
                .iter()
                .filter_map(|operand| operand.checked_sub(1))
            {
                self.require_value(origin.module, value)?;
            }
            if let Some(body) = module.body_index(origin.index) {
                let scan = module.scan(body)?;
                let keeps_debug_values = !self.options.only_needed;
                for local in scan
                    .uses
                    .iter()
                    .filter(|local| local.space() == Space::Value)
                {
                    if keeps_debug_values || !local.is_debug_value() {
                        self.require_value(origin.module, local.index())?;
                    }
                }
                for &value in scan
                    .metadata
                    .iter()
                    .filter(|_| keeps_debug_values)
                    .flat_map(|block| &block.values)
                {
                    self.require_value(origin.module, value)?;
                }
            } else if self.options.only_needed {
                for attachment in module.attachments_of(origin.index) {
                    if self
                        .tuples_seen
                        .insert((self.step, origin.module, attachment.node))
                    {
                        for value in module.values_in_tuple(attachment.node) {
                            self.require_value(origin.module, value)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Keeps the globals that a module's own metadata mentions.
    pub(super) fn require_metadata_values(&mut self, module: u32) -> Result<()> {
        for &value in &self.modules[module as usize].metadata.values {
            self.require_value(module, value)?;
        }
        self.visit_placed()
    }

    /// Requires a global, or all those inside a constant.
    #[inline]
    pub(super) fn require_value(&mut self, number: u32, mut value: u32) -> Result<()> {
        let module = &self.modules[number as usize];
        let mut stack = Vec::new();
        loop {
            match value.checked_sub(module.globals.len() as u32) {
                None => self.require(self.entry_of(number, value))?,
                Some(constant) => {
                    let seen = &mut self.constants_seen
                        [(self.bases[number as usize].constants + constant) as usize];
                    if std::mem::replace(seen, self.step) != self.step {
                        stack.extend_from_slice(module.parts_of(value));
                    }
                }
            }
            let Some(next) = stack.pop() else {
                return Ok(());
            };
            value = next;
        }
    }

    /// Requires a global. If the definition that it had in this input lost, returns its entry.
    pub(super) fn require_own_definition(
        &mut self,
        module: u32,
        global: u32,
    ) -> Result<Option<u32>> {
        let mut entry = self.entry_of(module, global);
        self.require(entry)?;
        loop {
            match self.entry(entry) {
                Entry { lost: true, .. } => return Ok(Some(entry)),
                Entry {
                    state: State::Merged(next),
                    ..
                } => entry = *next,
                _ => return Ok(None),
            }
        }
    }

    /// An alias goes on naming the definition beside it, so if that one loses, the alias gets an
    /// internal copy. Returns whether it did.
    fn visit_alias(&mut self, alias: Origin) -> Result<bool> {
        if let Some(&copy) = self.alias_targets.get(&alias) {
            return self.require(copy).map(|()| true);
        }
        let module = self.module(alias);
        let Some(target) = module.base_global(module.globals[alias.index as usize].operands[0] - 1)
        else {
            return Ok(false);
        };
        let Some(loser) = self.require_own_definition(alias.module, target)? else {
            return Ok(false);
        };
        let Entry {
            origin,
            name,
            comdat,
            ..
        } = *self.entry(loser);
        let copy = match self.copies.get(&origin) {
            Some(&copy) => copy,
            None => {
                let mut head = self.module(origin).globals[origin.index as usize].head;
                head.make_local(Linkage::Internal);
                let copy = self.add_entry(head, origin, name);
                if comdat != NONE {
                    self.join(copy, comdat);
                }
                *self.copies.entry(origin).or_insert(copy)
            }
        };
        self.alias_targets.insert(alias, copy);
        self.require(copy).map(|()| true)
    }
}
