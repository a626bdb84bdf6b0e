//! The module assembly of a partition.

use super::View;
use crate::assembly::{assembly_name, discardable};
use crate::plan::Analysis;
use sinter_bitcode::schema::global::Linkage;

impl View<'_> {
    pub(super) fn module_assembly(&self) -> Vec<u8> {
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

fn quote(name: &[u8]) -> Vec<u8> {
    [b"\"", name, b"\""].concat()
}
