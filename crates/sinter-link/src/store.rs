//! The program's types, attributes, constants and metadata, as one graph of records.
//!
//! A record is LLVM's own, with each reference replaced by a tagged [`Id`]. So following and
//! renumbering references needs no schema once a record is here. Two records differ from LLVM's:
//! a constant starts with its type, and a type that has a name starts with its length and letters.
//!
//! Which id a record gets depends on thread timing. Ids have no order, and nothing that is written
//! may depend on their values. The ids of symbols are the exception: they follow input order.

use sinter_bitcode::codes::{constant, metadata, ty};
use sinter_bitcode::schema::{Space, encode_signed, signed, tables};
use std::num::NonZeroU32;

/// A symbol or a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id(NonZeroU32);

impl Id {
    /// Ids share a word with a two-bit tag.
    pub(crate) const LIMIT: usize = 1 << 30;
    /// Stands for a global that the link left out, which only metadata may mention.
    pub const ABSENT: Self = Self(NonZeroU32::MIN);

    #[inline(always)]
    pub(crate) fn new(raw: u32) -> Option<Self> {
        NonZeroU32::new(raw).map(Self)
    }

    #[inline(always)]
    pub(crate) fn at(index: usize) -> Self {
        Self::new(index as u32).expect("ids start at one")
    }

    /// A dense index for side tables. Symbols have the lowest.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// The top two bits of an operand's word.
pub(crate) mod tag {
    pub const PAYLOAD: u32 = (1 << 30) - 1;
    /// The payload says where, among the record's words, the two halves of a large number are.
    pub const WIDE: u32 = 1 << 30;
    pub const REFERENCE: u32 = 2 << 30;
    /// A reference that is written as its number plus one.
    pub const OPTIONAL: u32 = 3 << 30;
}

/// Words before a record's operands: its space and code, and its length.
pub(crate) const HEADER: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    /// Zero also stands for an optional reference that is null.
    Number(u64),
    Required(Id),
    Optional(Id),
}

impl Operand {
    pub const NULL: Self = Self::Number(0);

    #[inline(always)]
    pub fn id(self) -> Option<Id> {
        match self {
            Self::Number(_) => None,
            Self::Required(id) | Self::Optional(id) => Some(id),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Record<'s> {
    pub space: Space,
    pub code: u32,
    length: usize,
    /// The operands, then the halves of large numbers.
    words: &'s [u32],
}

impl<'s> Record<'s> {
    #[inline(always)]
    fn at(words: &'s [u32]) -> Self {
        let space = Space::ALL[(words[0] >> 8) as usize];
        Self {
            space,
            code: words[0] & 0xff,
            length: words[1] as usize,
            words: &words[HEADER..],
        }
    }

    #[inline(always)]
    pub(crate) fn words(&self) -> &'s [u32] {
        &self.words[..self.length]
    }

    #[inline(always)]
    pub(crate) fn decode(&self, word: u32) -> Operand {
        let payload = (word & tag::PAYLOAD) as usize;
        match word & !tag::PAYLOAD {
            0 => Operand::Number(word.into()),
            tag::WIDE => Operand::Number(
                u64::from(self.words[payload]) | u64::from(self.words[payload + 1]) << 32,
            ),
            tag::REFERENCE => Operand::Required(Id::at(payload)),
            _ => Operand::Optional(Id::at(payload)),
        }
    }

    #[inline]
    pub fn operands(self) -> impl ExactSizeIterator<Item = Operand> + Clone + 's {
        self.words().iter().map(move |&word| self.decode(word))
    }

    #[inline]
    pub fn references(self) -> impl Iterator<Item = Id> + 's {
        self.words()
            .iter()
            .filter(|&&word| word >= tag::REFERENCE)
            .map(|&word| Id::at((word & tag::PAYLOAD) as usize))
    }

    #[inline]
    pub fn reference(&self, at: usize) -> Option<Id> {
        self.decode(*self.words().get(at)?).id()
    }

    #[inline]
    pub fn number(&self, at: usize) -> Option<u64> {
        match self.decode(*self.words().get(at)?) {
            Operand::Number(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub fn is(&self, space: Space, code: u32) -> bool {
        self.space == space && self.code == code
    }

    #[inline]
    pub fn is_distinct(&self) -> bool {
        self.space == Space::Metadata
            && self.code != metadata::STRINGS
            && tables::is_distinct(self.code, self.number(0))
    }

    /// The operands as letters: the name of a section or of a kind of metadata, say.
    pub fn letters(self) -> Vec<u8> {
        self.words().iter().map(|&word| word as u8).collect()
    }
}

/// Appends a record whose operands are all numbers. Returns where its operands start.
#[inline]
pub(crate) fn push_numbers(
    words: &mut Vec<u32>,
    space: Space,
    code: u32,
    numbers: &[u64],
) -> usize {
    words.extend([(space as u32) << 8 | code, numbers.len() as u32]);
    let start = words.len();
    words.extend(numbers.iter().map(|&number| number as u32));
    if numbers.iter().fold(0, |all, number| all | number) > tag::PAYLOAD.into() {
        for (at, &number) in numbers
            .iter()
            .enumerate()
            .filter(|(_, number)| **number > tag::PAYLOAD.into())
        {
            words[start + at] = tag::WIDE | (words.len() - start) as u32;
            words.extend([number as u32, (number >> 32) as u32]);
        }
    }
    start
}

/// Records that were made together, and where each starts.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    pub words: Vec<u32>,
    pub starts: Vec<(Id, u32)>,
}

/// A range of ids and their records, on top of the store that holds all lower ids.
#[derive(Debug)]
pub struct Store<'b> {
    below: Option<&'b Store<'b>>,
    first: usize,
    /// The chunk and offset of each record. Chunk zero takes what is added one by one.
    places: Vec<(u32, u32)>,
    chunks: Vec<Vec<u32>>,
}

impl<'b> Store<'b> {
    /// A store for the ids from `first` on.
    pub(crate) fn new(first: usize) -> Self {
        Self {
            below: None,
            first,
            places: Vec::new(),
            chunks: vec![Vec::new()],
        }
    }

    /// A store that shows this one's records and takes new ones.
    pub fn layer(&'b self) -> Self {
        Self {
            below: Some(self),
            ..Self::new(self.end())
        }
    }

    /// One more than the highest id.
    pub(crate) fn end(&self) -> usize {
        self.first + self.places.len()
    }

    /// Sets aside the ids below `end`, for [`Self::adopt`].
    pub(crate) fn reserve_until(&mut self, end: usize) {
        self.places.resize(end - self.first, (0, 0));
    }

    pub(crate) fn adopt(&mut self, chunk: Chunk) {
        for (id, start) in chunk.starts {
            self.places[id.index() - self.first] = (self.chunks.len() as u32, start);
        }
        self.chunks.push(chunk.words);
    }

    /// The record of `id`, or `None` for a symbol.
    #[inline(always)]
    pub fn get(&self, id: Id) -> Option<Record<'_>> {
        let mut store = self;
        while id.index() < store.first {
            store = store.below?;
        }
        let (chunk, start) = store.places[id.index() - store.first];
        Some(Record::at(&store.chunks[chunk as usize][start as usize..]))
    }

    /// The record of `id`, if it has this space and code.
    #[inline]
    pub fn get_as(&self, id: Id, space: Space, code: u32) -> Option<Record<'_>> {
        self.get(id).filter(|record| record.is(space, code))
    }

    /// Adds a record, without looking for an equal one: LLVM merges those when it reads them.
    pub fn add(&mut self, space: Space, code: u32, operands: &[Operand]) -> Id {
        let numbers: Vec<u64> = operands
            .iter()
            .map(|&o| {
                if let Operand::Number(number) = o {
                    number
                } else {
                    0
                }
            })
            .collect();
        let words = &mut self.chunks[0];
        let start = push_numbers(words, space, code, &numbers);
        for (word, operand) in words[start..].iter_mut().zip(operands) {
            match operand {
                Operand::Number(_) => {}
                Operand::Required(id) => *word = tag::REFERENCE | id.0.get(),
                Operand::Optional(id) => *word = tag::OPTIONAL | id.0.get(),
            }
        }
        self.places.push((0, (start - HEADER) as u32));
        Id::at(self.end() - 1)
    }

    /// Adds a copy of a record, with the operands that `change` leaves.
    pub fn add_changed(&mut self, id: Id, change: impl FnOnce(&mut Vec<Operand>)) -> Id {
        let record = self.get(id).expect("a symbol has no record to change");
        let (space, code, mut operands) = (record.space, record.code, record.operands().collect());
        change(&mut operands);
        self.add(space, code, &operands)
    }

    pub fn add_tuple(&mut self, nodes: impl IntoIterator<Item = Id>) -> Id {
        let operands: Vec<Operand> = nodes.into_iter().map(Operand::Optional).collect();
        self.add(Space::Metadata, metadata::TUPLE, &operands)
    }

    /// Adds an array constant. Returns its type and itself.
    pub fn add_array(&mut self, element_type: Id, elements: &[Id]) -> (Id, Id) {
        let length = Operand::Number(elements.len() as u64);
        let array = self.add(
            Space::Type,
            ty::ARRAY,
            &[length, Operand::Required(element_type)],
        );
        let operands: Vec<Operand> = [array]
            .iter()
            .chain(elements)
            .map(|&id| Operand::Required(id))
            .collect();
        let code = if elements.is_empty() {
            constant::NULL
        } else {
            constant::AGGREGATE
        };
        (array, self.add(Space::Value, code, &operands))
    }

    pub fn add_integer(&mut self, ty: Id, value: i64) -> Id {
        self.add(
            Space::Value,
            constant::INTEGER,
            &[Operand::Required(ty), Operand::Number(encode_signed(value))],
        )
    }

    /// Whether a section or a kind of metadata, say, has this name.
    pub fn is_named(&self, id: Id, name: &[u8]) -> bool {
        let letters = name.iter().map(|&letter| u32::from(letter));
        (self.get(id)).is_some_and(|record| record.words().iter().copied().eq(letters))
    }

    /// The operands of a metadata tuple, distinct or not.
    pub fn tuple(&self, id: Id) -> Option<Record<'_>> {
        self.get_as(id, Space::Metadata, metadata::TUPLE)
            .or_else(|| self.get_as(id, Space::Metadata, metadata::DISTINCT_TUPLE))
    }

    /// The symbol or constant that a metadata node wraps.
    pub fn wrapped_value(&self, id: Id) -> Option<Id> {
        self.get_as(id, Space::Metadata, metadata::VALUE)?
            .reference(1)
    }

    /// The sign-extended value of an integer constant of at most 64 bits.
    pub fn integer(&self, id: Id) -> Option<i64> {
        let record = self.get(id).filter(|record| record.space == Space::Value)?;
        self.get_as(record.reference(0)?, Space::Type, ty::INTEGER)?;
        match record.code {
            constant::NULL => Some(0),
            constant::INTEGER => record.number(1).map(signed),
            _ => None,
        }
    }

    /// The symbols and constants that a constant is made of.
    pub fn values_in(&self, id: Id) -> impl Iterator<Item = Id> {
        let record = self
            .get(id)
            .filter(|record| !tables::is_plain_constant(record.code));
        let is_value = |&id: &Id| {
            self.get(id)
                .is_none_or(|record| record.space == Space::Value)
        };
        record
            .into_iter()
            .flat_map(Record::references)
            .filter(is_value)
    }
}
