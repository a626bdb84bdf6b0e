//! Links the definitions that a native linker has chosen.

use super::units::scan_where;
use super::{Mode, NONE, Resolution, Resolver};
use crate::module::Module;
use crate::names::Names;
use crate::{Options, Result, Verdict};
use sinter_bitcode::schema::global::{Kind, Linkage};

/// `verdict` answers for an input and a name. A symbol that the linker doesn't know, such as one
/// of LLVM's own, has none and is linked the first time that it is defined.
pub fn follow_verdicts<'a>(
    modules: &[Module<'a>],
    names: &Names<'a>,
    verdict: impl Fn(usize, &[u8]) -> Option<Verdict>,
) -> Result<Resolution> {
    // As with this flag, metadata keeps nothing alive.
    let options = Options {
        only_needed: true,
        ..Options::default()
    };
    let mut resolver = Resolver::new(modules, names, &options)?;
    let order: Vec<u32> = (0..modules.len() as u32).collect();
    resolver.apply_verdicts(verdict);
    order
        .iter()
        .for_each(|&module| resolver.leave_lost_comdats(module));
    scan_where(modules, &order, |module, global| {
        let entry = resolver.entry(resolver.entry_of(module, global));
        !entry.barred || entry.head.linkage.is_local()
    });
    for module in order {
        resolver.link_chosen(module)?;
    }
    Ok(resolver.finish(&vec![true; modules.len()]))
}

impl Resolver<'_, '_> {
    fn apply_verdicts(&mut self, verdict: impl Fn(usize, &[u8]) -> Option<Verdict>) {
        let mut has_body = vec![false; self.names.count()];
        let mut common_alignment = vec![0; self.names.count()];
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.head.defined && !entry.head.linkage.is_local())
        {
            let name = entry.name as usize;
            entry.selected = match verdict(
                self.modules[entry.origin.module as usize].input,
                self.names.text(entry.name),
            ) {
                _ if entry.head.linkage == Linkage::Appending => true,
                Some(Verdict::Loses) => false,
                Some(Verdict::Prevails) | None => entry.head.provides_symbol() && !has_body[name],
            };
            (entry.barred, entry.root) = (!entry.selected, entry.selected);
            has_body[name] |= entry.selected;
            if entry.head.linkage == Linkage::Common {
                common_alignment[name] = entry.head.alignment.max(common_alignment[name]);
            }
        }
        for module in 0..self.modules.len() as u32 {
            let source = &self.modules[module as usize];
            let mut aliased = vec![false; source.globals.len()];
            for (index, _) in (0..)
                .zip(&source.globals)
                .filter(|(_, global)| matches!(global.head.kind, Kind::Alias | Kind::IFunc))
            {
                let target = source.base_global(source.globals[index as usize].operands[0] - 1);
                target
                    .into_iter()
                    .chain([index])
                    .for_each(|global| aliased[global as usize] = true);
            }
            for (index, aliased) in self.entries_of(module).zip(aliased) {
                let entry = &mut self.entries[index as usize];
                if entry.head.linkage == Linkage::Common {
                    entry.head.alignment = common_alignment[entry.name as usize];
                }
                // Native code defines the symbol, but an equivalent body can still be inlined.
                if entry.barred
                    && entry.head.linkage.is_odr()
                    && !aliased
                    && !std::mem::replace(&mut has_body[entry.name as usize], true)
                {
                    (entry.head.linkage, entry.barred) = (Linkage::AvailableExternally, false);
                }
            }
        }
    }

    /// Takes all members out of the groups that lost, so that none joins the winning one.
    /// Their locals, such as tables of counters, are linked only if something else needs them.
    fn leave_lost_comdats(&mut self, module: u32) {
        let first = self.bases[module as usize].comdats;
        for comdat in first..first + self.modules[module as usize].comdats.len() as u32 {
            let members: Vec<u32> = self.members(comdat).collect();
            let external = || {
                members
                    .iter()
                    .map(|&member| self.entry(member))
                    .filter(|entry| !entry.head.linkage.is_local())
            };
            let lost = external().next().is_some() && !external().any(|entry| entry.selected);
            let has_locals = external().count() < members.len();
            for member in members {
                let entry = self.entry_mut(member);
                // A body that is kept for inlining would bring the locals with it.
                entry.barred |= lost && has_locals;
                if lost || !entry.selected && !entry.head.linkage.is_local() {
                    entry.comdat = NONE;
                }
            }
        }
    }

    fn link_chosen(&mut self, module: u32) -> Result<()> {
        self.begin_step(Mode::default());
        for entry in self.entries_of(module) {
            let Some(placed) = self.counterpart(entry) else {
                continue;
            };
            self.merge_properties(placed, entry);
            let is_strong = self.entry(entry).head.linkage != Linkage::ExternalWeak;
            let placed = &mut self.entry_mut(placed).head;
            if is_strong && placed.linkage == Linkage::ExternalWeak {
                placed.linkage = Linkage::External;
            }
        }
        for entry in self.entries_of(module) {
            if self.entry(entry).selected {
                self.require(entry)?;
            }
        }
        self.visit_placed()
    }
}
