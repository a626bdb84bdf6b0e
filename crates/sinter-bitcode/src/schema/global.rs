//! The records of variables, functions, aliases and ifuncs.

use crate::codes::module;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Variable,
    Function,
    Alias,
    IFunc,
}

/// Each value is the one that records hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Linkage {
    External = 0,
    Appending = 2,
    Internal = 3,
    ExternalWeak = 7,
    Common = 8,
    Private = 9,
    AvailableExternally = 12,
    Weak = 16,
    WeakOdr = 17,
    LinkOnce = 18,
    LinkOnceOdr = 19,
}

impl Linkage {
    fn decode(value: u64) -> Option<Self> {
        use Linkage::*;
        [
            External,
            LinkOnceOdr,
            Internal,
            Private,
            WeakOdr,
            AvailableExternally,
            Appending,
            ExternalWeak,
            Common,
            Weak,
            LinkOnce,
        ]
        .into_iter()
        .find(|&linkage| linkage as u64 == value)
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::Internal | Self::Private)
    }

    pub fn is_link_once(self) -> bool {
        matches!(self, Self::LinkOnce | Self::LinkOnceOdr)
    }

    pub fn is_weak(self) -> bool {
        matches!(self, Self::Weak | Self::WeakOdr)
    }

    /// Whether all definitions of the symbol mean the same.
    pub fn is_odr(self) -> bool {
        matches!(
            self,
            Self::WeakOdr | Self::LinkOnceOdr | Self::AvailableExternally
        )
    }
}

/// Ordered from the least restricted to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Visibility {
    Default,
    Protected,
    Hidden,
}

/// Where the address of a global is known not to matter. Ordered from the weakest promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UnnamedAddress {
    Nowhere,
    InModule,
    Everywhere,
}

/// In the order of their values in records.
const VISIBILITIES: [Visibility; 3] = [
    Visibility::Default,
    Visibility::Hidden,
    Visibility::Protected,
];
const UNNAMED_ADDRESSES: [UnnamedAddress; 3] = [
    UnnamedAddress::Nowhere,
    UnnamedAddress::Everywhere,
    UnnamedAddress::InModule,
];

/// The properties of a global that refer to no table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Head {
    pub kind: Kind,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub unnamed_address: UnnamedAddress,
    pub defined: bool,
    pub dso_local: bool,
    pub constant: bool,
    pub externally_initialized: bool,
    /// One more than the logarithm, or zero for none.
    pub alignment: u8,
    pub dll_storage: u8,
    pub thread_local: u8,
    pub sanitizer: u8,
    pub code_model: u8,
    pub calling_convention: u16,
    pub address_space: u32,
}

impl Head {
    pub const DLL_IMPORT: u8 = 1;
    pub const DLL_EXPORT: u8 = 2;

    /// Whether an object file made from the module would define the symbol.
    pub fn provides_symbol(&self) -> bool {
        self.defined && self.linkage != Linkage::AvailableExternally
    }

    /// Gives the global a local linkage, and what that implies.
    pub fn make_local(&mut self, linkage: Linkage) {
        *self = Self {
            linkage,
            visibility: Visibility::Default,
            dso_local: true,
            dll_storage: 0,
            ..*self
        };
    }
}

/// A piece of the string table.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Text {
    pub offset: u32,
    pub length: u32,
}

impl Text {
    pub fn decode(offset: u64, length: u64, strtab: &[u8]) -> Result<Self> {
        match offset.checked_add(length) {
            _ if length == 0 => Ok(Self::default()),
            Some(end) if end <= strtab.len().min(u32::MAX as usize) as u64 => Ok(Self {
                offset: offset as u32,
                length: length as u32,
            }),
            _ => Err(Error::malformed("a name lies outside the string table")),
        }
    }

    pub fn of(self, strtab: &[u8]) -> &[u8] {
        &strtab[self.offset as usize..][..self.length as usize]
    }
}

/// One global. Apart from `ty`, each reference is an index plus one, and zero means none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Global {
    pub head: Head,
    pub name: Text,
    pub partition: Text,
    pub ty: u32,
    pub attributes: u32,
    pub section: u32,
    pub collector: u32,
    pub comdat: u32,
    /// The initializer, aliasee or resolver; or a function's prologue, prefix and personality.
    pub operands: [u32; 3],
}

/// Where each property is, for each kind. `NO` is past the end of every record.
struct Places {
    code: u32,
    least: usize,
    most: usize,
    visibility: usize,
    unnamed_address: usize,
    dso_local: usize,
    alignment: usize,
    dll_storage: usize,
    thread_local: usize,
    partition: usize,
    attributes: usize,
    section: usize,
    comdat: usize,
}

const NO: usize = 22;
const LINKAGE: usize = 5;

#[rustfmt::skip]
const PLACES: [Places; 4] = [
    Places { code: module::VARIABLE, least: 8, most: 20, visibility: 8, unnamed_address: 10, dso_local: 15, alignment: 6,
        dll_storage: 12, thread_local: 9, partition: 16, attributes: 14, section: 7, comdat: 13 },
    Places { code: module::FUNCTION, least: 21, most: 21, visibility: 9, unnamed_address: 11, dso_local: 17, alignment: 7,
        dll_storage: 13, thread_local: NO, partition: 19, attributes: 6, section: 8, comdat: 14 },
    Places { code: module::ALIAS, least: 13, most: 13, visibility: 6, unnamed_address: 9, dso_local: 10, alignment: NO,
        dll_storage: 7, thread_local: 8, partition: 11, attributes: NO, section: NO, comdat: NO },
    Places { code: module::IFUNC, least: 10, most: 10, visibility: 6, unnamed_address: NO, dso_local: 7, alignment: NO,
        dll_storage: NO, thread_local: NO, partition: 8, attributes: NO, section: NO, comdat: NO },
];

impl Global {
    pub fn decode(kind: Kind, operands: &[u64], strtab: &[u8]) -> Result<Self> {
        let places = &PLACES[kind as usize];
        let bad = || Error::bad_record("module", places.code);
        if !(places.least..=places.most).contains(&operands.len())
            || operands.iter().any(|&o| o >= u32::MAX.into())
        {
            return Err(bad());
        }
        let mut all = [0; NO + 1];
        all[..operands.len()].copy_from_slice(operands);
        let mut global = Self {
            head: Head {
                kind,
                linkage: Linkage::decode(all[LINKAGE]).ok_or_else(bad)?,
                visibility: *VISIBILITIES
                    .get(all[places.visibility] as usize)
                    .ok_or_else(bad)?,
                unnamed_address: *UNNAMED_ADDRESSES
                    .get(all[places.unnamed_address] as usize)
                    .ok_or_else(bad)?,
                defined: true,
                dso_local: all[places.dso_local] != 0,
                constant: false,
                externally_initialized: false,
                alignment: all[places.alignment] as u8,
                dll_storage: all[places.dll_storage] as u8,
                thread_local: all[places.thread_local] as u8,
                sanitizer: 0,
                code_model: 0,
                calling_convention: 0,
                address_space: all[3] as u32,
            },
            name: Text::decode(all[0], all[1], strtab)?,
            partition: Text::decode(all[places.partition], all[places.partition + 1], strtab)?,
            ty: all[2] as u32,
            attributes: all[places.attributes] as u32,
            section: all[places.section] as u32,
            collector: 0,
            comdat: all[places.comdat] as u32,
            operands: [all[4] as u32, 0, 0],
        };
        let head = &mut global.head;
        match kind {
            Kind::Variable if all[3] & 2 == 0 => return Err(bad()),
            Kind::Variable => {
                head.defined = all[4] != 0;
                head.constant = all[3] & 1 == 1;
                head.address_space >>= 2;
                head.externally_initialized = all[11] != 0;
                (head.sanitizer, head.code_model) = (all[18] as u8, all[19] as u8);
            }
            Kind::Function => {
                head.defined = all[4] == 0;
                (head.calling_convention, head.address_space) = (all[3] as u16, all[18] as u32);
                global.collector = all[10] as u32;
                global.operands = [12, 15, 16].map(|at| all[at] as u32);
            }
            Kind::Alias | Kind::IFunc => global.operands[0] += 1,
        }
        Ok(global)
    }

    /// Fills `record` and returns its code.
    pub fn encode(&self, record: &mut Vec<u64>) -> u32 {
        let head = &self.head;
        let places = &PLACES[head.kind as usize];
        let mut all = [0; NO + 1];
        all[..5].copy_from_slice(&[
            self.name.offset,
            self.name.length,
            self.ty,
            head.address_space,
            self.operands[0],
        ]);
        all[LINKAGE] = head.linkage as u32;
        all[places.visibility] = place_of(&VISIBILITIES, head.visibility);
        all[places.unnamed_address] = place_of(&UNNAMED_ADDRESSES, head.unnamed_address);
        all[places.dso_local] = head.dso_local.into();
        all[places.alignment] = head.alignment.into();
        all[places.dll_storage] = head.dll_storage.into();
        all[places.thread_local] = head.thread_local.into();
        (all[places.partition], all[places.partition + 1]) =
            (self.partition.offset, self.partition.length);
        all[places.attributes] = self.attributes;
        all[places.section] = self.section;
        all[places.comdat] = self.comdat;
        match head.kind {
            Kind::Variable => {
                all[3] = head.address_space << 2 | 2 | u32::from(head.constant);
                all[11] = head.externally_initialized.into();
                (all[18], all[19]) = (head.sanitizer.into(), head.code_model.into());
            }
            Kind::Function => {
                (all[3], all[4]) = (head.calling_convention.into(), (!head.defined).into());
                (all[10], all[18]) = (self.collector, head.address_space);
                [all[12], all[15], all[16]] = self.operands;
            }
            Kind::Alias | Kind::IFunc => all[4] = all[4].saturating_sub(1),
        }
        let plain = all[places.least..places.most]
            .iter()
            .all(|&operand| operand == 0);
        record.clear();
        record.extend(
            all[..if plain { places.least } else { places.most }]
                .iter()
                .map(|&operand| u64::from(operand)),
        );
        places.code
    }
}

fn place_of<T: PartialEq>(values: &[T], value: T) -> u32 {
    values
        .iter()
        .position(|other| *other == value)
        .expect("the list is complete") as u32
}

/// How a comdat group is chosen among those of one name. Each value is the one that records hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ComdatKind {
    Any = 1,
    ExactMatch = 2,
    Largest = 3,
    NoDeduplicate = 4,
    SameSize = 5,
}

impl ComdatKind {
    pub fn decode(value: u64) -> Option<Self> {
        [
            Self::Any,
            Self::ExactMatch,
            Self::Largest,
            Self::NoDeduplicate,
            Self::SameSize,
        ]
        .into_iter()
        .find(|&kind| kind as u64 == value)
    }
}
