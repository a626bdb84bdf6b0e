//! What a variable is, apart from where that is: an expression over values.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use index_vec::{Idx, IndexVec};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::FrameId;
use crate::lists::Lists;
use crate::machine::{Content, Value};

/// Some bytes of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slice {
    pub value: Value,
    pub offset: u16,
    pub bytes: u16,
    /// It was assigned before it was computed. In a loop that is another value than the one
    /// computed last, so the two must not compare equal.
    pub is_early: bool,
}

impl Slice {
    /// `None` if the content lacks those bytes.
    pub fn of(content: Content, offset: u16, bytes: u16) -> Option<Slice> {
        let slice = Slice {
            value: content.value(),
            offset,
            bytes,
            is_early: false,
        };
        (bytes > 0 && slice.is_in(content)).then_some(slice)
    }

    pub fn is_in(self, content: Content) -> bool {
        content.value() == self.value && content.bytes() >= self.offset.saturating_add(self.bytes)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Term {
    Constant(u32),
    Frame(FrameId),
    Slice(Slice),
}

pub type Terms = SmallVec<[Term; 4]>;

/// All of a binding but its terms.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Form {
    pub expression: u32,
    pub allows_entry_value: bool,
}

/// Tables hold these numbers. One variable's equal bindings have equal numbers, which saves work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binding(pub u32);

impl Idx for Binding {
    fn from_usize(index: usize) -> Binding {
        Binding(index as u32)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

impl Binding {
    pub const NONE: Binding = Binding(0);
}

pub struct Bindings {
    forms: IndexVec<Binding, Form>,
    terms: Lists<Binding, Term>,
    numbers: HashTable<Binding>,
}

impl Bindings {
    pub fn with_capacity(capacity: usize) -> Bindings {
        let mut terms = Lists::with_capacity(capacity + 1);
        terms.push([]);
        let mut forms = IndexVec::with_capacity(capacity + 1);
        forms.push(Form::default());
        Bindings {
            forms,
            terms,
            numbers: HashTable::with_capacity(capacity),
        }
    }

    #[inline]
    pub fn get(&self, binding: Binding) -> (Form, &[Term]) {
        (self.forms[binding], &self.terms[binding])
    }

    /// For a variable that has no other binding.
    pub fn add(&mut self, form: Form, terms: &[Term]) -> Binding {
        self.terms.push(terms.iter().copied());
        self.forms.push(form)
    }

    pub fn intern(&mut self, form: Form, terms: &[Term]) -> Binding {
        let get = |&number: &Binding| (self.forms[number], &self.terms[number]);
        let next = self.forms.next_idx();
        let entry = self.numbers.entry(
            FxBuildHasher.hash_one((form, terms)),
            |number| get(number) == (form, terms),
            |number| FxBuildHasher.hash_one(get(number)),
        );
        let number = *entry.or_insert(next).get();
        if number == next {
            self.add(form, terms);
        }
        number
    }
}
