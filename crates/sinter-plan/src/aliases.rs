//! Keeps the users of an alias beside it, where they could tell that it is another name.
//!
//! In other partitions an alias and its target are two declarations, and LLVM takes those for two
//! objects: their addresses differ, and a store to one leaves the other alone.

use crate::facts::Edge;
use crate::plan::Analysis;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::schema::global::{Kind, Linkage, UnnamedAddress};
use sinter_link::Id;

/// Aliases of aliases are followed no further than this, since damaged input may have a cycle.
const CHAIN_LIMIT: usize = 100;

pub fn tie_users(analysis: &mut Analysis<'_>) {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let is_alias = |id: Id| program.symbol(id).head.kind == Kind::Alias;
    // For each alias and each target, the object that it names.
    let mut objects: HashMap<Id, Id> = HashMap::new();
    for &alias in liveness.symbols.iter().filter(|&&id| is_alias(id)) {
        let target = |&id: &Id| Some(facts[id].edges.first().filter(|_| is_alias(id))?.target);
        let chain = std::iter::successors(Some(alias), target);
        let object = chain.take(CHAIN_LIMIT).last().unwrap_or(alias);
        objects.extend([(alias, object), (object, object)]);
    }
    if objects.is_empty() {
        return;
    }

    let revealed = |edge: &Edge| {
        let object = *objects.get(&edge.target)?;
        let (named, own) = (program.symbol(edge.target), program.symbol(object));
        let may_change = own.head.kind == Kind::Variable && !own.head.constant;
        let may_compare = edge.escapes && named.head.unnamed_address != UnnamedAddress::Everywhere;
        (may_change || may_compare).then_some(object)
    };
    // Tables for the linker and for run-time libraries bring no name into any code.
    let users = liveness.symbols.iter().copied().filter(|&id| {
        let symbol = program.symbol(id);
        match symbol.head.kind {
            Kind::Function => true,
            Kind::Variable => symbol.section.is_none() && symbol.head.linkage != Linkage::Appending,
            Kind::Alias | Kind::IFunc => false,
        }
    });
    let mut names: HashMap<Id, HashSet<Id>> = HashMap::new();
    for edge in users.clone().flat_map(|id| &facts[id].edges) {
        if let Some(object) = revealed(edge) {
            names.entry(object).or_default().insert(edge.target);
        }
    }
    for id in users {
        for edge in &mut facts[id].edges {
            edge.is_tied |= revealed(edge)
                .is_some_and(|object| object != edge.target && names[&object].len() > 1);
        }
    }
}
