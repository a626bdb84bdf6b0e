//! What the tags of type-based alias analysis say of a load or a store.

use super::bodies::Body;
use sinter_link::{Id, Program};

/// Scalars that are too small or too odd for anyone to store an address as one.
const NUMBERS: [&[u8]; 7] = [
    b"int",
    b"short",
    b"bool",
    b"_Bool",
    b"float",
    b"double",
    b"char16_t",
];

/// Types are followed to their root no further than this, since damaged input may have a cycle.
const DEEPEST_TYPE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag(pub Id);

impl Tag {
    pub fn of(program: &Program<'_>, body: &Body, at: u32) -> Option<Self> {
        body.code.attachment(program, at, b"tbaa").map(Self)
    }

    /// The name of the type that is accessed.
    fn type_name<'p>(self, program: &Program<'p>) -> Option<&'p [u8]> {
        let store = program.store();
        program.string(
            store
                .tuple(store.tuple(self.0)?.reference(1)?)?
                .reference(0)?,
        )
    }

    /// If it names a field of a struct, the offset of that.
    fn field_offset(self, program: &Program<'_>) -> Option<i64> {
        let store = program.store();
        let tag = store
            .tuple(self.0)
            .filter(|it| it.reference(0) != it.reference(1))?;
        store.integer(store.wrapped_value(tag.reference(2)?)?)
    }

    pub fn is_vtable_pointer(self, program: &Program<'_>) -> bool {
        self.type_name(program) == Some(b"vtable pointer")
    }

    pub fn is_pointer_field(self, program: &Program<'_>) -> bool {
        let is_pointer = |name: &[u8]| name.starts_with(b"p1 ") || name.starts_with(b"any p");
        self.field_offset(program).is_some() && self.type_name(program).is_some_and(is_pointer)
    }

    /// The mangled name of the class that the accessed pointer points to.
    pub fn pointee<'p>(self, program: &Program<'p>) -> Option<&'p [u8]> {
        self.type_name(program)?.strip_prefix(b"p1 ")
    }

    /// Whether a store with this tag leaves vtable pointers alone. LLVM says so of every other tag
    /// of C++, but programs that hook vtables write them as pointers, integers or bytes.
    pub fn spares_vtable_pointers(self, program: &Program<'_>) -> bool {
        let is_later_field = || self.field_offset(program).is_some_and(|offset| offset > 0);
        self.type_name(program)
            .is_some_and(|name| NUMBERS.contains(&name) || is_later_field() && self.is_cxx(program))
    }

    /// Tags of two languages say nothing of each other: any field of C may be a vtable pointer.
    fn is_cxx(self, program: &Program<'_>) -> bool {
        let store = program.store();
        // A tag's second operand is its type, and a scalar type's is its parent.
        let parent = |&node: &Id| store.tuple(node)?.reference(1);
        let ancestors = std::iter::successors(Some(self.0), parent).take(DEEPEST_TYPE);
        let name = |root: Id| program.string(store.tuple(root)?.reference(0)?);
        ancestors.last().and_then(name) == Some(b"Simple C++ TBAA")
    }
}
