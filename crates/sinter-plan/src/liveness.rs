//! Which symbols the program needs, and what their users do with them.

use crate::facts::Facts;
use crate::standing::Standing;
use crate::table::PerSymbol;
use sinter_link::{Id, Program};

#[derive(Debug)]
pub struct Liveness {
    /// The live symbols, in input order.
    pub symbols: Vec<Id>,
    /// Something other than a call or a load uses the symbol, or something unknown does.
    pub escapes: PerSymbol<bool>,
    /// The members of each comdat.
    pub groups: Vec<Vec<Id>>,
}

impl Liveness {
    pub fn find(
        program: &Program<'_>,
        facts: &PerSymbol<Facts>,
        standings: &PerSymbol<Standing>,
    ) -> Self {
        let mut groups = vec![Vec::new(); program.comdats().len()];
        for id in program.symbol_ids() {
            program
                .symbol(id)
                .comdat
                .into_iter()
                .for_each(|comdat| groups[comdat as usize].push(id));
        }
        let mut is_live = PerSymbol::filled(program, false);
        let mut escapes = PerSymbol::filled(program, false);
        let mut group_is_live = vec![false; groups.len()];
        let mut pending: Vec<Id> = program
            .symbol_ids()
            .filter(|&id| standings[id].is_root)
            .collect();
        pending.iter().for_each(|&root| escapes[root] = true);
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut is_live[id], true) {
                continue;
            }
            for edge in &facts[id].edges {
                escapes[edge.target] |= edge.escapes || edge.is_stored;
                pending.extend((!is_live[edge.target]).then_some(edge.target));
            }
            // A group is kept whole: its members may need one another in ways that nothing shows.
            if let Some(comdat) = program.symbol(id).comdat.map(|comdat| comdat as usize)
                && !std::mem::replace(&mut group_is_live[comdat], true)
            {
                pending.extend(&groups[comdat]);
            }
        }
        let symbols = program.symbol_ids().filter(|&id| is_live[id]).collect();
        Self {
            symbols,
            escapes,
            groups,
        }
    }

    /// The other members of the symbol's comdat, and itself, if there are others.
    pub fn fellows(&self, program: &Program<'_>, id: Id) -> Option<&[Id]> {
        Some(self.groups[program.symbol(id).comdat? as usize].as_slice())
            .filter(|members| members.len() > 1)
    }
}
