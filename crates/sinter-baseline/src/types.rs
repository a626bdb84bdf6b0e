//! How each type lies in memory on x86-64, and which scalars a value of it is broken into.

use std::rc::Rc;

use hashbrown::HashMap;
use sinter_bitcode::codes::ty;
use sinter_link::Id;
use sinter_link::store::Store;

use crate::{Result, require, unsupported, valid};

/// A value with more scalars is not worth breaking up.
const MOST_PARTS: usize = 128;
const MOST_DEPTH: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub bits: u8,
    pub is_float: bool,
}

impl Scalar {
    pub const WORD: Self = Self::integer(64);

    pub const fn integer(bits: u8) -> Self {
        let is_float = false;
        Self { bits, is_float }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The width of the operations on it.
    pub fn width(self) -> u8 {
        if self.bits > 32 { 64 } else { 32 }
    }

    /// Whether one instruction can load or store it.
    pub fn is_whole(self) -> bool {
        matches!(self.bits, 8 | 16 | 32 | 64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Scalar,
    /// An `i128`, with its lower half first.
    Wide,
    /// A `long double`: its significand, and then its sign and exponent.
    Extended,
    Vector,
    /// A struct or an array.
    Aggregate(Id),
    /// A scalar and a truth value, in a struct whose type isn't at hand.
    Pair,
}

#[derive(Debug)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
    pub form: Form,
    /// The offset and the type of each field of a struct.
    pub fields: Vec<(u64, Id)>,
    pub element: Option<Id>,
    parts: Option<Vec<(i32, Scalar)>>,
    /// Some parts are lanes of a vector that share bytes, so their offsets mean nothing.
    pub is_packed_in_bits: bool,
    /// A call passes each part as it would a scalar.
    pub is_passed_in_parts: bool,
}

impl Layout {
    /// Each with its offset.
    pub fn parts(&self) -> Result<&[(i32, Scalar)]> {
        match &self.parts {
            Some(parts) => Ok(parts),
            None => unsupported("a value of an unusual type"),
        }
    }

    fn opaque(size: u64, alignment: u64) -> Self {
        Self {
            size,
            alignment,
            form: Form::Scalar,
            fields: Vec::new(),
            element: None,
            parts: None,
            is_packed_in_bits: false,
            is_passed_in_parts: true,
        }
    }

    fn scalar(bits: u8, is_float: bool) -> Self {
        let size = u64::from(bits).div_ceil(8).next_power_of_two();
        Self {
            parts: Some(vec![(0, Scalar { bits, is_float })]),
            ..Self::opaque(size, size)
        }
    }

    fn empty(form: Form) -> Self {
        Self {
            form,
            parts: Some(Vec::new()),
            ..Self::opaque(0, 1)
        }
    }

    fn add_parts(&mut self, offset: u64, inner: &Self) {
        self.is_packed_in_bits |= inner.is_packed_in_bits;
        self.is_passed_in_parts &= inner.is_passed_in_parts && inner.form != Form::Wide;
        self.parts = self.parts.take().and_then(|mut all| {
            let offset = i32::from(u16::try_from(offset).ok()?);
            let moved = |&(at, scalar): &(i32, Scalar)| (at + offset, scalar);
            all.extend(inner.parts.as_ref()?.iter().map(moved));
            (all.len() <= MOST_PARTS).then_some(all)
        });
    }

    fn repeat(mut self, count: u64, element: (Id, &Self)) -> Result<Self> {
        self.size = valid(element.1.size.checked_mul(count))?;
        (self.alignment, self.element) = (element.1.alignment, Some(element.0));
        for position in 0..count.min(MOST_PARTS as u64 + 1) {
            self.add_parts(position * element.1.size, element.1);
        }
        Ok(self)
    }
}

pub struct Types<'p> {
    store: &'p Store<'p>,
    known: HashMap<Id, Rc<Layout>>,
}

impl<'p> Types<'p> {
    pub fn new(store: &'p Store<'p>) -> Self {
        let known = HashMap::new();
        Self { store, known }
    }

    pub fn layout(&mut self, ty: Option<Id>) -> Result<Rc<Layout>> {
        self.nested(ty, 0)
    }

    fn nested(&mut self, ty: Option<Id>, depth: u32) -> Result<Rc<Layout>> {
        let id = valid(ty.filter(|_| depth < MOST_DEPTH))?;
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        let layout = Rc::new(self.compute(id, depth + 1)?);
        self.known.insert(id, layout.clone());
        Ok(layout)
    }

    fn compute(&mut self, id: Id, depth: u32) -> Result<Layout> {
        let record = valid(self.store.get(id))?;
        let last = record.number(record.operands().len().wrapping_sub(1));
        Ok(match (record.code, last) {
            (ty::VOID, _) => Layout::empty(Form::Aggregate(id)),
            (ty::INTEGER, Some(bits @ 1..=64)) => Layout::scalar(bits as u8, false),
            (ty::INTEGER, Some(128)) => Layout {
                form: Form::Wide,
                parts: Some(vec![(0, Scalar::WORD), (8, Scalar::WORD)]),
                ..Layout::opaque(16, 16)
            },
            (ty::POINTER | ty::TYPED_POINTER, Some(0)) => Layout::scalar(64, false),
            (ty::FLOAT, _) => Layout::scalar(32, true),
            (ty::DOUBLE, _) => Layout::scalar(64, true),
            (ty::HALF | ty::BFLOAT, _) => Layout::opaque(2, 2),
            (ty::FP128, _) => Layout::opaque(16, 16),
            (ty::X86_FP80, _) => Layout {
                form: Form::Extended,
                parts: Some(vec![(0, Scalar::WORD), (8, Scalar::integer(16))]),
                is_passed_in_parts: false,
                ..Layout::opaque(16, 16)
            },
            (ty::ARRAY, _) => {
                let (count, element) = (valid(record.number(0))?, valid(record.reference(1))?);
                let inner = self.nested(Some(element), depth)?;
                Layout::empty(Form::Aggregate(id)).repeat(count, (element, &inner))?
            }
            (ty::VECTOR, None | Some(0)) => {
                let (count, element) = (valid(record.number(0))?, valid(record.reference(1))?);
                let inner = self.nested(Some(element), depth)?;
                let (&[(_, lane)], 1..0x10000) = (inner.parts()?, count) else {
                    return unsupported("an unusual vector");
                };
                let size = (count * u64::from(lane.bits)).div_ceil(8);
                Layout {
                    size: size.next_power_of_two(),
                    alignment: size.next_power_of_two(),
                    is_packed_in_bits: !lane.is_whole(),
                    is_passed_in_parts: false,
                    ..Layout::empty(Form::Vector).repeat(count, (element, &inner))?
                }
            }
            (ty::STRUCT | ty::NAMED_STRUCT, _) => {
                let before_fields = record.operands().take_while(|it| it.id().is_none());
                let is_packed = record.number(before_fields.count().wrapping_sub(1)) != Some(0);
                let mut layout = Layout::empty(Form::Aggregate(id));
                for field in record.references() {
                    let inner = self.nested(Some(field), depth)?;
                    let alignment = if is_packed { 1 } else { inner.alignment };
                    let offset = layout.size.next_multiple_of(alignment);
                    layout.size = offset.saturating_add(inner.size);
                    require(layout.size < 1 << 62, "a vast struct")?;
                    layout.alignment = layout.alignment.max(alignment);
                    layout.fields.push((offset, field));
                    layout.add_parts(offset, &inner);
                }
                layout.size = layout.size.next_multiple_of(layout.alignment);
                layout
            }
            _ => return unsupported("an unusual type"),
        })
    }
}
