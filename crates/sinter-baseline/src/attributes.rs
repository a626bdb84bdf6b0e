//! What the attributes of a function or a call mean for its code.

use std::rc::Rc;

use hashbrown::HashMap;
use sinter_bitcode::codes::attribute::*;
use sinter_bitcode::schema::attributes::{self, FUNCTION_SLOT, form};
use sinter_link::Id;
use sinter_link::store::{Record, Store};

use crate::{Result, Unsupported, unsupported, valid};

const ALIGNMENT: u32 = 1;
const SIGN_EXTEND: u32 = 24;
const ZERO_EXTEND: u32 = 34;
/// `ssp` and `sspstrong`, which ask for nothing in a function that has no stack variable.
const PROTECT_VARIABLES: [u32; 2] = [26, 28];
/// Those that pass a value in another way, such as `inreg` and `swiftself`, and those that ask for
/// more code, such as `alignstack`, `sspreq` and `safestack`.
const DEMANDING: [u32; 16] = [
    5,
    NAKED,
    8,
    13,
    25,
    27,
    38,
    44,
    46,
    47,
    58,
    59,
    65,
    75,
    PRESPLIT_COROUTINE,
    84,
];
/// The attributes in words that change nothing in first-tier code. Any other may.
const HARMLESS: [&[u8]; 23] = [
    b"alloc-family",
    b"alloc-variant-zeroed",
    b"approx-func-fp-math",
    b"denormal-fp-math",
    b"denormal-fp-math-f32",
    b"disable-tail-calls",
    b"frame-pointer",
    b"function-inline-cost-multiplier",
    b"inline-remark",
    b"less-precise-fpmad",
    b"min-legal-vector-width",
    b"modular-format",
    b"no-infs-fp-math",
    b"no-jump-tables",
    b"no-nans-fp-math",
    b"no-signed-zeros-fp-math",
    b"no-trapping-math",
    b"prefer-vector-width",
    b"stack-protector-buffer-size",
    b"target-cpu",
    b"target-features",
    b"tune-cpu",
    b"unsafe-fp-math",
];

/// Of one parameter, or of the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passing {
    pub is_signed: bool,
    pub is_unsigned: bool,
    /// It is the address of the result.
    pub is_result: bool,
    /// It points to a value of this type, which is copied to the stack.
    pub copied: Option<Id>,
    pub alignment: Option<u64>,
}

#[derive(Debug, Default)]
pub struct List {
    /// Slot 0 is the result's, and the parameters' follow.
    slots: Vec<(u64, Passing)>,
    pub returns_twice: bool,
    pub protects_variables: bool,
    pub forbids_tail_calls: bool,
    /// The stack must grow page by page.
    pub probes_stack: bool,
    /// LLVM may fuse a multiplication and an addition, which rounds differently.
    pub may_fuse: bool,
}

impl List {
    pub fn slot(&self, slot: usize) -> Passing {
        let found = self.slots.iter().find(|it| it.0 == slot as u64);
        found.map(|it| it.1).unwrap_or_default()
    }

    fn add_group(&mut self, group: Record<'_>) -> Result<()> {
        let count = group.operands().len();
        let numbers: Vec<u64> = (1..count).map(|at| group.number(at).unwrap_or(0)).collect();
        let (slot, mut passing) = (valid(group.number(0))?, Passing::default());
        for range in attributes::split(&numbers) {
            let range = valid(range.ok())?;
            let (kind, rest) = match numbers[range.clone()] {
                [form::KEY | form::KEY_AND_VALUE, ref letters @ ..] => {
                    self.add_words(letters.iter().map(|&it| it as u8).collect())?;
                    continue;
                }
                [_, kind, ref rest @ ..] => (kind as u32, rest),
                _ => continue,
            };
            match kind {
                SIGN_EXTEND => passing.is_signed = true,
                ZERO_EXTEND => passing.is_unsigned = true,
                STRUCT_RETURN => passing.is_result = true,
                ALIGNMENT => passing.alignment = rest.first().copied(),
                BY_VALUE => passing.copied = Some(valid(group.reference(range.start + 3))?),
                RETURNS_TWICE => self.returns_twice = true,
                _ if PROTECT_VARIABLES.contains(&kind) => self.protects_variables = true,
                _ if DEMANDING.contains(&kind) => return unsupported("an unusual attribute"),
                _ => {}
            }
        }
        (self.slots).extend((slot != FUNCTION_SLOT).then_some((slot, passing)));
        Ok(())
    }

    fn add_words(&mut self, text: Vec<u8>) -> Result<()> {
        let mut words = text.split(|&letter| letter == 0);
        let [key, value] = [(); 2].map(|()| words.next().unwrap_or_default());
        let has = |part: &[u8]| value.windows(part.len()).any(|it| it == part);
        let is_demanding = match key {
            b"target-features" => {
                self.may_fuse |= has(b"+fma") || has(b"+avx512");
                has(b"-sse,") || has(b"-sse2") || has(b"+soft-float") || has(b"+retpoline")
            }
            // rustc names only the processor.
            b"target-cpu" => {
                self.may_fuse |= value != b"x86-64";
                false
            }
            b"probe-stack" => {
                self.probes_stack = true;
                false
            }
            b"disable-tail-calls" => {
                self.forbids_tail_calls = value == b"true";
                false
            }
            _ => !HARMLESS.contains(&key) && !key.starts_with(b"no-builtin") && value != b"false",
        };
        match is_demanding {
            true => Err(Unsupported(
                format!("the attribute {}", key.escape_ascii()).into(),
            )),
            false => Ok(()),
        }
    }
}

pub struct Lists<'p> {
    store: &'p Store<'p>,
    known: HashMap<Option<Id>, Rc<List>>,
}

impl<'p> Lists<'p> {
    pub fn new(store: &'p Store<'p>) -> Self {
        let known = HashMap::new();
        Self { store, known }
    }

    pub fn get(&mut self, id: Option<Id>) -> Result<Rc<List>> {
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        let (mut list, record) = (List::default(), id.and_then(|id| self.store.get(id)));
        for group in record.into_iter().flat_map(Record::references) {
            list.add_group(valid(self.store.get(group))?)?;
        }
        Ok(self.known.entry(id).or_insert(Rc::new(list)).clone())
    }
}
