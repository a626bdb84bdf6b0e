//! LLVM's debug expressions: one form for all their spellings, and rewriting for a place.

use std::ops::Range;

use rustc_hash::FxHashMap;

pub const DEREF: u64 = 0x06;
pub const CONSTU: u64 = 0x10;
const CONSTS: u64 = 0x11;
pub const AND: u64 = 0x1a;
const MINUS: u64 = 0x1c;
const PLUS_UCONST: u64 = 0x23;
pub const SHR: u64 = 0x25;
const BREG0: u64 = 0x70;
const BREG31: u64 = 0x8f;
const REGX: u64 = 0x90;
const BREGX: u64 = 0x92;
pub const DEREF_SIZE: u64 = 0x94;
pub const STACK_VALUE: u64 = 0x9f;
pub const FRAGMENT: u64 = 0x1000;
const CONVERT: u64 = 0x1001;
const TAG_OFFSET: u64 = 0x1002;
pub const ENTRY_VALUE: u64 = 0x1003;
pub const ARG: u64 = 0x1005;
const EXTRACT_SIGNED: u64 = 0x1006;
const EXTRACT_UNSIGNED: u64 = 0x1007;

/// Splits elements into operations, each with its arguments.
pub fn operations(mut elements: &[u64]) -> impl Iterator<Item = &[u64]> {
    std::iter::from_fn(move || {
        let arguments = match *elements.first()? {
            FRAGMENT | CONVERT | EXTRACT_SIGNED | EXTRACT_UNSIGNED | BREGX => 2,
            CONSTU | CONSTS | DEREF_SIZE | PLUS_UCONST | REGX | BREG0..=BREG31 => 1,
            TAG_OFFSET | ENTRY_VALUE | ARG => 1,
            _ => 0,
        };
        elements.split_off(..elements.len().min(1 + arguments))
    })
}

pub fn push_offset(elements: &mut Vec<u64>, offset: i64) {
    match offset {
        0 => {}
        1.. => elements.extend([PLUS_UCONST, offset.unsigned_abs()]),
        _ => elements.extend([CONSTU, offset.unsigned_abs(), MINUS]),
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Expression {
    /// Without the fragment. Unless `is_list`, the only operand comes before it.
    pub body: Vec<u64>,
    pub fragment: Option<Range<u64>>,
    pub is_list: bool,
    /// The body gives the variable's address.
    pub is_indirect: bool,
}

impl Expression {
    fn new(elements: &[u64], is_indirect: bool) -> Expression {
        let mut expression = Expression {
            body: Vec::new(),
            fragment: None,
            is_list: false,
            is_indirect,
        };
        let mut operands = 0;
        for operation in operations(elements) {
            match *operation {
                [FRAGMENT, offset, bits] => expression.fragment = Some(offset..offset + bits),
                _ => expression.body.extend(operation),
            }
            operands += usize::from(operation[0] == ARG);
        }
        // Instruction selection forgets to mark a truncated value, which then reads as an address.
        if !is_indirect
            && operations(&expression.body)
                .last()
                .is_some_and(|last| last[0] == CONVERT)
        {
            expression.body.push(STACK_VALUE);
        }
        if operands == 1 && expression.body.starts_with(&[ARG, 0]) {
            expression.body.drain(..2);
        } else {
            expression.is_list = operands > 0;
        }
        expression
    }

    /// The variable is its operand, with nothing computed.
    pub fn is_plain(&self) -> bool {
        self.body.is_empty() && !self.is_indirect
    }

    pub fn is_entry_value(&self) -> bool {
        self.body.first() == Some(&ENTRY_VALUE)
    }

    /// Whether LLVM can write it over an entry value.
    pub fn allows_entry_value(&self) -> bool {
        self.fragment.is_none() && matches!(self.body[..], [] | [DEREF])
    }
}

/// The module's expressions. Equal ones have one number, however they were spelled.
#[derive(Default)]
pub struct Expressions {
    all: Vec<Expression>,
    numbers: FxHashMap<Expression, u32>,
    /// The lowest bit says whether it is indirect.
    by_address: FxHashMap<usize, u32>,
}

impl Expressions {
    #[inline]
    pub fn number(&mut self, elements: &[u64], is_indirect: bool) -> u32 {
        let key = elements.as_ptr().addr() | usize::from(is_indirect);
        *self.by_address.entry(key).or_insert_with(|| {
            let entry = self.numbers.entry(Expression::new(elements, is_indirect));
            *entry.or_insert_with_key(|expression| {
                self.all.push(expression.clone());
                self.all.len() as u32 - 1
            })
        })
    }

    pub fn get(&self, number: u32) -> &Expression {
        &self.all[number as usize]
    }
}
