//! What a link is given.

#[derive(Debug, Clone)]
pub struct Input<'a> {
    /// For messages, such as `lib.a(x.o)`.
    pub name: String,
    /// Bitcode, which may have a wrapper header and hold several modules.
    pub bytes: &'a [u8],
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    File,
    /// Consecutive members with one number are merged first, and then linked as one file.
    Member {
        archive: u32,
    },
    /// Its definitions replace earlier ones.
    Override,
}

#[derive(Debug, Default, Clone)]
pub struct Options {
    /// After the first file, link only the definitions that something refers to.
    pub only_needed: bool,
    /// Make what each file after the first defines internal, once it is linked.
    pub internalize: bool,
    /// Keep the first of two strong definitions.
    pub allow_multiple_definition: bool,
    /// Load an archive member only if it defines an undefined symbol.
    pub lazy_archives: bool,
    /// A symbol that counts as undefined from the start, for `lazy_archives`.
    pub entry: Option<&'static [u8]>,
    /// Don't merge debug types by their ODR identifier.
    pub disable_debug_info_type_map: bool,
}

/// What a native linker decided about one input's symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Prevails,
    Loses,
}
