//! LLVM's rules for one global that meets another of its name.

use super::comdats::Winner;
use super::{NONE, Resolver, State};
use crate::error::quoted;
use crate::names::UNNAMED;
use crate::{Error, Result};
use sinter_bitcode::schema::global::{Head, Kind, Linkage};

impl Resolver<'_, '_> {
    /// Adds `entry` to `selected` if it is to be linked even with no reference to it.
    pub(super) fn select(&mut self, entry: u32, selected: &mut Vec<u32>) -> Result<()> {
        let super::Entry { head, comdat, .. } = *self.entry(entry);
        let counterpart = self.counterpart(entry);
        self.entry_mut(entry).came_early = counterpart.is_none();
        let appends = head.linkage == Linkage::Appending;
        if self.mode.only_needed
            && !appends
            && counterpart.is_none_or(|placed| self.entry(placed).head.defined)
        {
            return Ok(());
        }
        let on_demand = head.linkage.is_local()
            || head.linkage.is_link_once()
            || head.linkage == Linkage::AvailableExternally;
        match counterpart {
            Some(placed) if !appends => self.merge_properties(placed, entry),
            None if on_demand && !self.mode.overrides => return Ok(()),
            _ => {}
        }
        let winner = (comdat != NONE).then(|| self.groups[comdat as usize].winner);
        if !head.defined || winner == Some(Winner::Earlier) {
            return Ok(());
        }
        let wins = counterpart.map_or(Ok(true), |placed| self.replaces(placed, entry))?;
        if let (Some(placed), Some(Winner::Both)) = (counterpart, winner) {
            selected.extend(self.keep_contents(if wins { placed } else { entry })?);
        }
        if wins {
            self.entry_mut(entry).selected = true;
            selected.push(entry);
        }
        Ok(())
    }

    /// Selects the `linkonce` members of the comdat that `entry` is in.
    pub(super) fn select_companions(&mut self, entry: u32, selected: &mut Vec<u32>) -> Result<()> {
        let comdat = self.entry(entry).comdat;
        if comdat == NONE
            || std::mem::replace(&mut self.groups[comdat as usize].step, self.step) == self.step
        {
            return Ok(());
        }
        let first = selected.len();
        for member in self.members(comdat) {
            let other = self.entry(member);
            if other.state == State::Pending
                && other.head.linkage.is_link_once()
                && !other.selected
                && !other.barred
                && self
                    .counterpart(member)
                    .map_or(Ok(true), |placed| self.replaces(placed, member))?
            {
                selected.push(member);
            }
        }
        selected[first..]
            .iter()
            .for_each(|&member| self.entries[member as usize].selected = true);
        Ok(())
    }

    /// Gives both entries the weaker promise and the stricter need of each pair.
    pub(super) fn merge_properties(&mut self, placed: u32, entry: u32) {
        let (old, new) = (self.entry(placed).head, self.entry(entry).head);
        for target in [placed, entry] {
            let head = &mut self.entry_mut(target).head;
            head.visibility = old.visibility.max(new.visibility);
            head.unnamed_address = old.unnamed_address.min(new.unnamed_address);
            if !old.defined && !new.defined && old.kind == new.kind {
                head.constant = old.constant && new.constant;
            }
            if old.linkage == Linkage::Common && new.linkage == Linkage::Common {
                head.alignment = old.alignment.max(new.alignment);
            }
        }
    }

    /// Whether the definition `entry` takes the place of `placed`.
    fn replaces(&self, placed: u32, entry: u32) -> Result<bool> {
        let (old, new) = (self.entry(placed), self.entry(entry));
        let yields = |linkage: Linkage| linkage.is_weak() || linkage.is_link_once();
        let size = |entry: &super::Entry| self.module(entry.origin).size_of(entry.origin.index);
        Ok(match (old.head.linkage, new.head.linkage) {
            _ if self.mode.overrides => true,
            (Linkage::Appending, _) | (_, Linkage::Appending) => true,
            (_, Linkage::AvailableExternally) if new.head.dll_storage == Head::DLL_IMPORT => {
                !old.head.provides_symbol()
            }
            (_, Linkage::AvailableExternally) => !old.head.defined,
            _ if !old.head.provides_symbol() => true,
            (Linkage::Common, Linkage::Common) => size(new) > size(old),
            (old, Linkage::Common) => yields(old),
            (old, new) if yields(new) => old.is_link_once() && new.is_weak(),
            (old, _) if yields(old) || old == Linkage::Common => true,
            _ if self.options.allow_multiple_definition => false,
            _ => {
                let cause = "symbol multiply defined (--allow-multiple-definition keeps the first)";
                return Err(self.conflict(placed, entry, cause));
            }
        })
    }

    /// Keeps the contents of a losing variable in a `nodeduplicate` comdat, under no name, since
    /// other members may rely on them. Returns the new entry if it still has to be placed.
    fn keep_contents(&mut self, loser: u32) -> Result<Option<u32>> {
        let super::Entry {
            mut head,
            origin,
            comdat,
            name,
            state,
            ..
        } = *self.entry(loser);
        if !head.defined {
            return Ok(None);
        } else if head.kind != Kind::Variable {
            let name = quoted(self.names.text(name));
            return Err(self.module(origin).error(format_args!(
                "{name} is defined twice in a nodeduplicate comdat, and is not a variable"
            )));
        }
        head.make_local(Linkage::Private);
        let copy = self.add_entry(head, origin, UNNAMED);
        self.entry_mut(copy).is_copy = true;
        if comdat != NONE {
            self.join(copy, comdat);
        }
        if state == State::Placed {
            self.entry_mut(copy).state = State::Placed;
            self.table.placed.push(copy);
        }
        Ok((state != State::Placed).then_some(copy))
    }

    pub(super) fn conflict(&self, placed: u32, entry: u32, cause: &str) -> Error {
        let [old, new] = [placed, entry].map(|entry| self.module(self.entry(entry).origin).name);
        Error::new(format_args!(
            "{} in {old} and {new}: {cause}",
            quoted(self.names.text(self.entry(entry).name))
        ))
    }
}
