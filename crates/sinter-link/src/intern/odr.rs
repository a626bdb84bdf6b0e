//! Merges composite debug types by their ODR identifier. The first definition is the one kept.
//! Their members merge by name, and there too the first is kept.

use super::{Seeds, Wanted};
use crate::module::{MetadataBlock, Module};
use crate::store::Store;
use crate::{Id, Result};
use hashbrown::HashMap;
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::tables::debug::{self, derived, subprogram};

#[derive(Debug)]
struct OdrType {
    /// The module and the position among its claims.
    owner: (u32, usize),
    tag: u16,
    is_definition: bool,
}

#[derive(Debug)]
pub struct OdrTypes {
    first_id: usize,
    types: Vec<OdrType>,
}

/// The module's metadata block, and those of its linked bodies with their indexes.
pub(super) fn blocks<'m>(
    module: &'m Module<'_>,
    wanted: &[Wanted],
) -> Result<Vec<(Option<usize>, &'m MetadataBlock)>> {
    let mut blocks = vec![(None, &module.metadata)];
    for (index, body) in module.bodies.iter().enumerate() {
        if wanted[body.global as usize] == Wanted::Definition {
            blocks.extend(
                module
                    .scan(index)?
                    .metadata
                    .as_deref()
                    .map(|block| (Some(index), block)),
            );
        }
    }
    Ok(blocks)
}

/// If a node may be a member of a type, the places of its scope and of what names it there.
#[inline]
pub(super) fn member_key(code: u32, operands: &[u32]) -> Option<[usize; 3]> {
    let (name, more) = match code {
        metadata::SUBPROGRAM
            if u64::from(operands[subprogram::KIND_FLAGS]) & subprogram::DEFINITION == 0 =>
        {
            (subprogram::LINKAGE_NAME, subprogram::TEMPLATE_PARAMETERS)
        }
        metadata::DERIVED_TYPE if u64::from(operands[derived::TAG]) == derived::MEMBER_TAG => {
            (derived::NAME, derived::TAG)
        }
        _ => return None,
    };
    (operands[name] != 0).then_some([debug::scope(code)?, name, more])
}

impl OdrTypes {
    pub fn contains(&self, raw_id: u32) -> bool {
        (raw_id as usize).wrapping_sub(self.first_id) < self.types.len()
    }

    pub(super) fn settle(
        modules: &[Module<'_>],
        loaded: &[bool],
        seeds: &mut [Seeds],
        store: &mut Store<'_>,
        merge: bool,
    ) -> Result<Self> {
        let mut numbers: HashMap<[u64; 2], u32> = HashMap::new();
        let mut types = Vec::new();
        for (number, (module, seeds)) in modules
            .iter()
            .zip(seeds)
            .enumerate()
            .filter(|(number, _)| merge && loaded[*number])
        {
            for claim in blocks(module, &seeds.wanted)?
                .iter()
                .flat_map(|(_, block)| &block.claims)
            {
                let this = || OdrType {
                    owner: (number as u32, seeds.claims.len()),
                    tag: claim.tag,
                    is_definition: claim.is_definition,
                };
                let index = *numbers.entry(claim.identifier).or_insert_with(|| {
                    types.push(this());
                    types.len() as u32 - 1
                });
                let known = &mut types[index as usize];
                // As in LLVM, a class doesn't merge with a struct of the same name.
                let merges = known.tag == claim.tag;
                if merges && claim.is_definition && !known.is_definition {
                    *known = this();
                }
                seeds.claims.push(merges.then_some(index));
            }
        }
        let first_id = store.end();
        store.reserve_until(first_id + types.len());
        Ok(Self { first_id, types })
    }

    pub fn id(&self, index: u32) -> Id {
        Id::at(self.first_id + index as usize)
    }

    /// The module whose definition was kept, if `id` is a merged type that has one.
    pub fn definer(&self, id: Id) -> Option<u32> {
        let ty = self.types.get(id.index().checked_sub(self.first_id)?)?;
        ty.is_definition.then_some(ty.owner.0)
    }

    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    pub fn is_owned_by(&self, index: u32, module: u32, position: usize) -> bool {
        self.types[index as usize].owner == (module, position)
    }
}
