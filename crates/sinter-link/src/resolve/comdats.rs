//! Chooses among comdat groups of one name.

use super::{NONE, Resolver, State};
use crate::error::quoted;
use crate::module::Origin;
use crate::{Error, Result};
use hashbrown::HashSet;
use sinter_bitcode::schema::global::{ComdatKind, Kind, Linkage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Winner {
    Earlier,
    This,
    Both,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Group {
    pub name: u32,
    pub kind: ComdatKind,
    pub winner: Winner,
    /// The last step that selected its members.
    pub step: u32,
    /// Its one member, if that has been made internal and has left the group.
    pub departed: Option<u32>,
    module: u32,
    first_link: u32,
}

impl Group {
    pub fn new(name: u32, kind: ComdatKind, module: u32) -> Self {
        Self {
            name,
            kind,
            winner: Winner::This,
            step: 0,
            departed: None,
            module,
            first_link: NONE,
        }
    }
}

impl Resolver<'_, '_> {
    pub(super) fn join(&mut self, entry: u32, comdat: u32) {
        self.entry_mut(entry).comdat = comdat;
        let next = std::mem::replace(
            &mut self.groups[comdat as usize].first_link,
            self.member_links.len() as u32,
        );
        self.member_links.push((entry, next));
    }

    pub(super) fn members(&self, comdat: u32) -> impl Iterator<Item = u32> {
        let link = |at: u32| self.member_links.get(at as usize);
        std::iter::successors(
            link(self.groups[comdat as usize].first_link),
            move |(_, next)| link(*next),
        )
        .map(|&(entry, _)| entry)
        .filter(move |&entry| self.entry(entry).comdat == comdat)
    }

    /// The program's group for an input's one, which is that very one if it is the first.
    pub(super) fn place_comdat(&mut self, comdat: u32) -> u32 {
        let Group { name, kind, .. } = self.groups[comdat as usize];
        let placed = &mut self.table.comdats[name as usize];
        if *placed == NONE {
            *placed = comdat;
            self.table.placed_comdats.push(comdat);
        }
        self.groups[*placed as usize].kind = kind;
        *placed
    }

    pub(super) fn choose_comdat(&mut self, comdat: u32) -> Result<()> {
        let placed = self.table.comdats[self.groups[comdat as usize].name as usize];
        let winner = if placed == NONE {
            Winner::This
        } else {
            self.compare_comdats(placed, comdat)?
        };
        self.groups[comdat as usize].winner = winner;
        match winner {
            Winner::This if placed != NONE => self.drop_members(placed),
            Winner::Earlier => self.detach_private_members(comdat),
            _ => {}
        }
        Ok(())
    }

    fn compare_comdats(&mut self, placed: u32, comdat: u32) -> Result<Winner> {
        use ComdatKind::{Any, ExactMatch, Largest, NoDeduplicate, SameSize};
        let (old, new) = (self.groups[placed as usize], self.groups[comdat as usize]);
        let fault = |cause: &str| {
            let [first, second] = [old, new].map(|group| self.modules[group.module as usize].name);
            Error::new(format_args!(
                "comdat {} in {first} and {second}: {cause}",
                quoted(self.names.text(new.name))
            ))
        };
        let kind = match (old.kind, new.kind) {
            (Any, Any) => return Ok(Winner::Earlier),
            (NoDeduplicate, NoDeduplicate) => return Ok(Winner::Both),
            (Any | Largest, Any | Largest) => Largest,
            (old, new) if old == new => new,
            _ => return Err(fault("the selection kinds differ")),
        };
        let (Some(first), Some(second)) = (self.leader(placed), self.leader(comdat)) else {
            return Err(fault(
                "its selection kind needs a variable of the same name",
            ));
        };
        let [old_size, new_size] =
            [first, second].map(|origin| self.module(origin).size_of(origin.index));
        match kind {
            Largest if new_size > old_size => return Ok(Winner::This),
            SameSize if new_size != old_size => {
                return Err(fault("the sizes differ, but must be the same"));
            }
            ExactMatch => self.must_match.push((first, second)),
            _ => {}
        }
        Ok(Winner::Earlier)
    }

    /// The variable that has the comdat's name, or that an alias of that name stands for.
    fn leader(&self, comdat: u32) -> Option<Origin> {
        let name = self.groups[comdat as usize].name;
        let is_placed = self.table.comdats[name as usize] == comdat;
        let by_name =
            Some(self.table.globals[name as usize]).filter(|&entry| is_placed && entry != NONE);
        let leader = by_name.or_else(|| {
            self.members(comdat)
                .chain(self.groups[comdat as usize].departed)
                .find(|&member| self.entry(member).name == name)
        })?;
        let origin = self.entry(leader).origin;
        let index = self.module(origin).base_object(origin.index)?;
        (self.module(origin).globals[index as usize].head.kind == Kind::Variable)
            .then_some(Origin { index, ..origin })
    }

    /// Turns the members of a group that has been outdone into declarations.
    fn drop_members(&mut self, comdat: u32) {
        for member in self.members(comdat).collect::<Vec<_>>() {
            let entry = self.entry_mut(member);
            if entry.state == State::Placed {
                (entry.comdat, entry.optional, entry.root) = (NONE, true, false);
                // A local can't be declared: if anything else uses it, it has to stay.
                if !entry.head.linkage.is_local() {
                    (entry.head.defined, entry.head.linkage) = (false, Linkage::External);
                }
            }
        }
        self.groups[comdat as usize].first_link = NONE;
    }

    /// Private members of a losing group, such as profile counters, must not be defined twice.
    fn detach_private_members(&mut self, comdat: u32) {
        let private: Vec<u32> = self
            .members(comdat)
            .filter(|&member| self.entry(member).head.linkage == Linkage::Private)
            .collect();
        if private.is_empty() {
            return;
        }
        let aliased: HashSet<Origin> = (self.members(comdat).map(|member| self.entry(member)))
            .filter(|entry| entry.head.kind == Kind::Alias)
            .filter_map(|entry| {
                Some(Origin {
                    index: self.module(entry.origin).base_object(entry.origin.index)?,
                    ..entry.origin
                })
            })
            .collect();
        for member in private {
            let entry = self.entry_mut(member);
            if entry.head.kind != Kind::Alias && !aliased.contains(&entry.origin) {
                (entry.head.linkage, entry.comdat) = (Linkage::AvailableExternally, NONE);
            }
        }
    }
}
