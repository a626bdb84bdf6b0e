//! A function's body, which stays encoded in its input.

use super::Program;
use crate::intern::{LOCAL, ModuleMap};
use crate::module::{Module, Origin, Scan};
use crate::{Id, Result};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::body::{self, Visitor};

#[derive(Debug, Clone, Copy)]
pub struct Body<'p> {
    pub(crate) module: &'p Module<'p>,
    map: &'p ModuleMap,
    index: usize,
    slots: (u32, u32),
    pub(crate) scan: &'p Scan,
}

/// Something in the program that a body refers to.
#[derive(Debug, Clone, Copy)]
pub struct Use {
    pub id: Id,
    pub space: Space,
    /// Only metadata or a debug record refers to it, which keeps no symbol alive.
    pub is_weak: bool,
}

impl Program<'_> {
    /// The body of a symbol that is a defined function.
    pub fn body(&self, symbol: Id) -> Option<Body<'_>> {
        let symbol = self.symbol(symbol);
        symbol
            .head
            .defined
            .then(|| self.body_at(symbol.origin))
            .flatten()
    }

    fn body_at(&self, origin: Origin) -> Option<Body<'_>> {
        let (module, map) = (
            &self.modules[origin.module as usize],
            &self.maps[origin.module as usize],
        );
        let index = module.body_index(origin.index)?;
        let scan = module.scan(index).expect("resolution scanned it");
        Some(Body {
            module,
            map,
            index,
            slots: map.body(index),
            scan,
        })
    }
}

impl<'p> Body<'p> {
    /// What the body refers to, in order of first use.
    pub fn uses(self) -> impl Iterator<Item = Use> + 'p {
        self.scan.uses.iter().filter_map(move |local| {
            let space = local.space();
            let is_weak = space == Space::Metadata || local.is_debug_value();
            Some(Use {
                id: self.id(space, local.index())?,
                space,
                is_weak,
            })
        })
    }

    /// What an index in the body stands for, unless it is local to the function.
    #[inline(always)]
    pub fn id(&self, space: Space, index: u32) -> Option<Id> {
        Some(self.raw(space, index))
            .filter(|raw| raw & LOCAL == 0)
            .and_then(Id::new)
    }

    #[inline(always)]
    pub(crate) fn raw(&self, space: Space, index: u32) -> u32 {
        self.map.raw(space, index, self.slots)
    }

    /// The number of the first argument. Lower values are the module's.
    pub fn first_argument(&self) -> u32 {
        self.module.value_count() as u32
    }

    /// Whether the body's own module has a definition of the global with this index.
    pub fn module_defines(&self, index: u32) -> bool {
        self.module
            .globals
            .get(index as usize)
            .is_some_and(|global| global.head.defined)
    }

    /// The bytes that the body takes in its input.
    pub fn size(&self) -> usize {
        self.module.bodies[self.index]
            .extent
            .bytes(self.module.bytes)
            .len()
    }

    /// Shows the body to `visitor`. `operands` is scratch space.
    pub fn walk(&self, operands: &mut Vec<u64>, visitor: &mut impl Visitor) -> Result<()> {
        body::walk(&self.module.body(self.index), operands, visitor)
            .map_err(|cause| self.module.error(cause))
    }
}
