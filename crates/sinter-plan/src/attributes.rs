//! Reads and changes the attributes of functions and calls.

use sinter_bitcode::codes::{attribute, misc};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::attributes::{self, FUNCTION_SLOT, form};
use sinter_link::Id;
use sinter_link::store::{Operand, Record, Store};

/// The most that some code does to memory.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    #[default]
    None,
    Read,
    Write,
}

/// The `memory` attribute has two bits for each kind of location, that of the arguments first,
/// and a version in its top byte.
mod memory {
    pub const READS: u64 = 0x0555;
    pub const WRITES: u64 = READS << 1;
    pub const ARGUMENTS: u64 = 3;
    pub const VERSION: u64 = 0xff << 56;
    /// In version zero, which every LLVM from 16 on reads.
    pub const ANY: u64 = 0x3f;
}

/// The attributes that a compiler may have concluded from a function's body.
const INFERRED: [u32; 21] = {
    use attribute::*;
    [
        CAPTURES,
        DEREFERENCEABLE,
        DEREFERENCEABLE_OR_NULL,
        INITIALIZES,
        MEMORY,
        MUST_PROGRESS,
        NO_ALIAS,
        NO_CAPTURE,
        NO_FLOAT_CLASS,
        NO_FREE,
        NO_RECURSE,
        NO_RETURN,
        NO_SYNC,
        NO_UNWIND,
        NON_NULL,
        RANGE,
        READ_NONE,
        READ_ONLY,
        RETURNED,
        WILL_RETURN,
        WRITE_ONLY,
    ]
};

/// What a list of attributes says of the function as a whole.
#[derive(Debug, Clone, Copy)]
pub struct Traits {
    flags: u128,
    memory: u64,
    /// Some parameter is `writable`, which LLVM only accepts if the function may write to it.
    pub has_writable: bool,
    pub has_by_value: bool,
}

fn numbers(group: Record<'_>) -> Vec<u64> {
    group
        .operands()
        .map(|operand| {
            if let Operand::Number(number) = operand {
                number
            } else {
                0
            }
        })
        .collect()
}

fn groups<'s>(store: &'s Store<'_>, list: Option<Id>) -> impl Iterator<Item = (Id, Record<'s>)> {
    list.and_then(|list| store.get(list))
        .into_iter()
        .flat_map(Record::references)
        .filter_map(|group| Some((group, store.get(group)?)))
}

impl Default for Traits {
    fn default() -> Self {
        Self {
            flags: 0,
            memory: memory::ANY,
            has_writable: false,
            has_by_value: false,
        }
    }
}

impl Traits {
    pub fn read(store: &Store<'_>, list: Option<Id>) -> Self {
        let mut traits = Self::default();
        for (_, group) in groups(store, list) {
            let numbers = numbers(group);
            for range in attributes::split(&numbers[1..]).flatten() {
                match (numbers[0], &numbers[1..][range]) {
                    (FUNCTION_SLOT, &[form::FLAG, kind @ 0..128]) => traits.flags |= 1 << kind,
                    (FUNCTION_SLOT, &[form::INTEGER, kind, bits])
                        if kind == attribute::MEMORY.into() =>
                    {
                        traits.memory = bits
                    }
                    (_, &[form::FLAG, kind]) => {
                        traits.has_writable |= kind == attribute::WRITABLE.into()
                    }
                    (_, &[form::TYPE, kind, _]) => {
                        traits.has_by_value |= kind == attribute::BY_VALUE.into()
                    }
                    _ => {}
                }
            }
        }
        traits
    }

    pub fn has(&self, kind: u32) -> bool {
        self.flags >> kind & 1 == 1
    }

    pub fn has_any(&self, kinds: &[u32]) -> bool {
        kinds.iter().any(|&kind| self.has(kind))
    }

    /// Whether the function must be left exactly as it is.
    pub fn forbids_optimization(&self) -> bool {
        self.has_any(&[
            attribute::OPTIMIZE_NONE,
            attribute::NAKED,
            attribute::PRESPLIT_COROUTINE,
        ])
    }

    /// The effect on memory, with or without what is reached through the arguments.
    pub fn effect(&self, with_arguments: bool) -> Effect {
        let bits = self.memory
            & !memory::VERSION
            & if with_arguments {
                !0
            } else {
                !memory::ARGUMENTS
            };
        match bits {
            0 => Effect::None,
            _ if bits & !memory::READS == 0 => Effect::Read,
            _ => Effect::Write,
        }
    }
}

/// The result (0) and the parameters (from 1) that have an attribute, with its number or else 0.
pub fn holders(store: &Store<'_>, list: Option<Id>, kind: u32) -> Vec<(u64, u64)> {
    let find = |(_, group): (Id, Record<'_>)| {
        let numbers = numbers(Some(group).filter(|it| it.number(0) != Some(FUNCTION_SLOT))?);
        let mut all = attributes::split(&numbers[1..]).flatten();
        all.find_map(|range| match numbers[1..][range] {
            [form::INTEGER, own, number] if own == kind.into() => Some((numbers[0], number)),
            [form::FLAG | form::TYPE, own, ..] if own == kind.into() => Some((numbers[0], 0)),
            _ => None,
        })
    };
    groups(store, list).filter_map(find).collect()
}

/// Adds a list like `list` that also holds for another body with the same prototype.
pub fn without_inferred(store: &mut Store<'_>, list: Option<Id>) -> Option<Id> {
    let strip = |(_, group): (Id, Record<'_>)| {
        let (numbers, operands): (Vec<u64>, Vec<Operand>) =
            (numbers(group), group.operands().collect());
        let mut kept = vec![operands[0]];
        for range in attributes::split(&numbers[1..]).flatten() {
            match numbers[1..][range.clone()] {
                [
                    form::FLAG | form::INTEGER | form::RANGE | form::RANGES,
                    kind,
                    ..,
                ] if INFERRED.map(u64::from).contains(&kind) => {}
                _ => kept.extend(&operands[1..][range]),
            }
        }
        (kept.len() > 1).then_some(kept)
    };
    let stripped: Vec<Vec<Operand>> = groups(store, list).filter_map(strip).collect();
    let members: Vec<Operand> = stripped
        .iter()
        .map(|group| {
            Operand::Optional(store.add(Space::AttributeGroup, misc::ATTRIBUTE_GROUP, group))
        })
        .collect();
    (!members.is_empty()).then(|| store.add(Space::AttributeList, misc::ATTRIBUTE_LIST, &members))
}

/// Adds a list like `list`, with more flags on the function and at most this effect.
pub fn strengthen(store: &mut Store<'_>, list: Option<Id>, flags: &[u32], effect: Effect) -> Id {
    let old = Traits::read(store, list);
    let mut members = Vec::new();
    let mut function = vec![Operand::Number(FUNCTION_SLOT)];
    for (id, group) in groups(store, list) {
        if group.number(0) != Some(FUNCTION_SLOT) {
            members.push(Operand::Optional(id));
            continue;
        }
        let (numbers, operands): (Vec<u64>, Vec<Operand>) =
            (numbers(group), group.operands().collect());
        for range in attributes::split(&numbers[1..]).flatten() {
            if !numbers[1..][range.clone()].starts_with(&[form::INTEGER, attribute::MEMORY.into()])
            {
                function.extend(&operands[1..][range]);
            }
        }
    }
    let bits = match effect {
        Effect::None => old.memory & memory::VERSION,
        Effect::Read => old.memory & !memory::WRITES,
        Effect::Write => old.memory,
    };
    if bits != memory::ANY {
        function.extend([form::INTEGER, attribute::MEMORY.into(), bits].map(Operand::Number));
    }
    function.extend(
        flags
            .iter()
            .filter(|&&flag| !old.has(flag))
            .flat_map(|&flag| [form::FLAG, flag.into()])
            .map(Operand::Number),
    );
    members.push(Operand::Optional(store.add(
        Space::AttributeGroup,
        misc::ATTRIBUTE_GROUP,
        &function,
    )));
    store.add(Space::AttributeList, misc::ATTRIBUTE_LIST, &members)
}
