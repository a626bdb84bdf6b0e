//! Makes what one input contributed internal.

use super::{NONE, Resolver, State};
use hashbrown::HashSet;
use sinter_bitcode::schema::global::{ComdatKind, Head, Kind, Linkage};

/// Code generation refers to these by name.
const NEEDED_LATER: [&[u8]; 4] = [
    b"__stack_chk_fail",
    b"__stack_chk_guard",
    b"__ssp_canary_word",
    b"__llvm_rpc_client",
];

impl Resolver<'_, '_> {
    pub(super) fn internalize(&mut self) {
        let contributed = std::mem::take(&mut self.contributed);
        let can_hide = |&entry: &u32| {
            let super::Entry {
                head, used, name, ..
            } = *self.entry(entry);
            head.provides_symbol()
                && head.linkage != Linkage::Appending
                && head.dll_storage != Head::DLL_EXPORT
                && !head.externally_initialized
                && !used
                && !NEEDED_LATER.contains(&self.names.text(name))
        };
        let hidden: HashSet<u32> = contributed.iter().copied().filter(can_hide).collect();
        let mut comdats_seen = HashSet::new();
        for entry in contributed {
            let comdat = self.entry(entry).comdat;
            if comdat == NONE {
                if hidden.contains(&entry) {
                    self.hide(entry);
                }
            } else if comdats_seen.insert(comdat) {
                self.internalize_comdat(comdat, &hidden);
            }
        }
    }

    /// A group becomes internal as a whole or not at all, and must then not displace another.
    fn internalize_comdat(&mut self, comdat: u32, hidden: &HashSet<u32>) {
        let mut members: Vec<u32> = self
            .members(comdat)
            .filter(|&member| self.entry(member).state == State::Placed)
            .collect();
        members.sort_unstable();
        members.dedup();
        if !members
            .iter()
            .all(|member| hidden.contains(member) || self.entry(*member).head.linkage.is_local())
        {
            return;
        }
        members.iter().for_each(|&member| self.hide(member));
        match *members {
            [only] if self.entry(only).head.kind != Kind::Alias => {
                self.entry_mut(only).comdat = NONE;
                self.groups[comdat as usize].departed = Some(only);
            }
            [first, ..]
                if !self
                    .module(self.entry(first).origin)
                    .triple
                    .starts_with(b"wasm") =>
            {
                self.groups[comdat as usize].kind = ComdatKind::NoDeduplicate;
            }
            _ => {}
        }
    }

    fn hide(&mut self, entry: u32) {
        let super::Entry { head, name, .. } = *self.entry(entry);
        if !head.linkage.is_local() {
            self.table.globals[name as usize] = NONE;
            self.entry_mut(entry).head.make_local(Linkage::Internal);
        }
    }
}
