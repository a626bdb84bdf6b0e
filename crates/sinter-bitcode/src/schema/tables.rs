//! The references in types, constants and metadata nodes.

use super::{Field, Space, range_length};
use crate::codes::{constant, metadata, ty};
use crate::{Error, Result};

/// Reports the type operands of a type.
pub fn type_fields(code: u32, operands: &[u64], mut found: impl FnMut(Field)) -> Result<()> {
    let length = operands.len();
    let types = match (code, length) {
        (
            ty::VOID
            | ty::FLOAT
            | ty::DOUBLE
            | ty::LABEL
            | ty::HALF
            | ty::BFLOAT
            | ty::METADATA
            | ty::TOKEN,
            0,
        )
        | (ty::X86_FP80 | ty::FP128 | ty::PPC_FP128 | ty::X86_MMX | ty::X86_AMX, 0)
        | (ty::OPAQUE | ty::INTEGER | ty::POINTER, 1) => 0..0,
        (ty::TYPED_POINTER, 2) => 0..1,
        (ty::ARRAY, 2) | (ty::VECTOR, 2 | 3) => 1..2,
        (ty::STRUCT | ty::NAMED_STRUCT, 1..) | (ty::FUNCTION, 2..) => 1..length,
        (ty::TARGET, 1..) if operands[0] < length as u64 => 1..1 + operands[0] as usize,
        _ => return Err(Error::bad_record("type", code)),
    };
    types.for_each(|at| {
        found(Field {
            at,
            space: Space::Type,
            optional: false,
        })
    });
    Ok(())
}

/// Whether a constant with this code holds nothing but numbers.
pub fn is_plain_constant(code: u32) -> bool {
    use constant::*;
    matches!(
        code,
        NULL | UNDEF | POISON | INTEGER | WIDE_INTEGER | FLOAT | STRING | C_STRING | DATA
    )
}

/// Reports the type and value operands of a constant.
#[inline]
pub fn constant_fields(code: u32, operands: &[u64], mut found: impl FnMut(Field)) -> Result<()> {
    use constant::*;
    let bad = || Error::bad_record("constant", code);
    // Patterns for the leading operands and for the rest: `t` is a type, `v` a value, `.` a number.
    let (head, skipped, repeated): (&[u8], usize, &[u8]) = match code {
        _ if is_plain_constant(code) => return Ok(()),
        AGGREGATE | PTRAUTH | PTRAUTH_WITH_SYMBOL => (b"", 0, b"v"),
        SET_TYPE => (b"t", 0, b""),
        INLINE_ASM => (b"t", 0, b"."),
        BINARY => (b".vv", 0, b"."),
        UNARY => (b".v", 0, b"."),
        CAST => (b".tv", 0, b""),
        SELECT | SHUFFLE => (b"vvv", 0, b""),
        EXTRACT_ELEMENT => (b"tvtv", 0, b""),
        INSERT_ELEMENT => (b"vvtv", 0, b""),
        RESIZING_SHUFFLE => (b"tvvv", 0, b""),
        COMPARE => (b"tvv.", 0, b""),
        BLOCK_ADDRESS => (b"tv.", 0, b""),
        DSO_LOCAL_EQUIVALENT | NO_CFI => (b"tv", 0, b""),
        PLAIN_GEP | INBOUNDS_GEP => (b"t", 0, b"tv"),
        GEP | GEP_WITH_INDEX => (b"t.", 0, b"tv"),
        GEP_WITH_RANGE => match *operands {
            [_, _, bits, first, ..] => (b"t..", range_length(bits, first), b"tv"),
            _ => return Err(bad()),
        },
        _ => return Err(Error::unknown_record("constant", code)),
    };
    let rest = head.len() + skipped;
    if !operands
        .len()
        .checked_sub(rest)
        .ok_or_else(bad)?
        .is_multiple_of(repeated.len())
    {
        return Err(bad());
    }
    for (at, letter) in (0..)
        .zip(head)
        .chain((rest..operands.len()).zip(repeated.iter().cycle()))
    {
        match letter {
            b't' => found(Field {
                at,
                space: Space::Type,
                optional: false,
            }),
            b'v' => found(Field {
                at,
                space: Space::Value,
                optional: false,
            }),
            _ => {}
        }
    }
    Ok(())
}

/// A debug-info node's operands: how many it may have, which are optional nodes, and which more
/// are when the given bit of its first operand is set (sizes and offsets, since LLVM 21).
#[derive(Clone, Copy)]
struct Layout {
    least: usize,
    most: usize,
    nodes: u32,
    flag: u64,
    flagged: u32,
}

/// `n` is a node, `s` a size or offset, and `.` a number. Later versions only append operands.
const fn layout(least: usize, pattern: &[u8], flag: u64) -> Option<Layout> {
    let mut result = Layout {
        least,
        most: pattern.len(),
        nodes: 0,
        flag,
        flagged: 0,
    };
    let mut at = 0;
    while at < pattern.len() {
        match pattern[at] {
            b'n' => result.nodes |= 1 << at,
            b's' => result.flagged |= 1 << at,
            b'*' => result.most = usize::MAX,
            _ => {}
        }
        at += 1;
    }
    Some(result)
}

static LAYOUTS: [Option<Layout>; 50] = {
    use metadata::*;
    let mut table = [None; 50];
    table[LOCATION as usize] = layout(5, b"....n...", 0);
    table[SUBRANGE as usize] = layout(5, b".nnnn", 0);
    table[GENERIC_SUBRANGE as usize] = layout(5, b".nnnn", 0);
    table[ENUMERATOR as usize] = layout(3, b"..n*", 0);
    table[BASIC_TYPE as usize] = layout(7, b"..ns.....", 2);
    table[FILE as usize] = layout(5, b".nn.nn", 0);
    table[DERIVED_TYPE as usize] = layout(14, b"..nn.nns.s.n.n.", 2);
    table[COMPOSITE_TYPE as usize] = layout(22, b"..nn.nns.s.n.nnnnnnnnn.n.n", 4);
    table[SUBROUTINE_TYPE as usize] = layout(4, b"..n.", 0);
    table[COMPILE_UNIT as usize] = layout(22, b"..nn.n.n.nnnnn.n....nn.", 0);
    table[SUBPROGRAM as usize] = layout(19, b".nnnn.n.n...nnnn.nnn.", 0);
    table[LEXICAL_BLOCK as usize] = layout(5, b".nn..", 0);
    table[LEXICAL_BLOCK_FILE as usize] = layout(4, b".nn.", 0);
    table[NAMESPACE as usize] = layout(3, b".nn", 0);
    table[TEMPLATE_TYPE as usize] = layout(4, b".nn.", 0);
    table[TEMPLATE_VALUE as usize] = layout(6, b"..nn.n", 0);
    table[GLOBAL_VARIABLE as usize] = layout(13, b".nnnn.n..nn.n", 0);
    table[LOCAL_VARIABLE as usize] = layout(10, b".nnn.n...n", 0);
    table[EXPRESSION as usize] = layout(1, b".*", 0);
    table[OBJC_PROPERTY as usize] = layout(8, b".nn.nn.n", 0);
    table[IMPORTED_ENTITY as usize] = layout(8, b"..nn.nnn", 0);
    table[MODULE as usize] = layout(9, b".nnnnnn..", 0);
    table[MACRO as usize] = layout(5, b"...nn", 0);
    table[MACRO_FILE as usize] = layout(5, b"...nn", 0);
    table[GLOBAL_EXPRESSION as usize] = layout(3, b".nn", 0);
    table[LABEL as usize] = layout(5, b".nnn...", 0);
    table[STRING_TYPE as usize] = layout(9, b"..nnnns..", 2);
    table[COMMON_BLOCK as usize] = layout(6, b".nnnn.", 0);
    table[ASSIGN_ID as usize] = layout(1, b".", 0);
    table[SUBRANGE_TYPE as usize] = layout(13, b".nn.ns..nnnnn", 2);
    table[FIXED_POINT_TYPE as usize] = layout(11, b"..ns*", 2);
    table
};

/// Places of the operands of debug-info nodes that Sinter reads or changes.
pub mod debug {
    pub mod composite {
        pub const TAG: usize = 1;
        pub const NAME: usize = 2;
        pub const FILE: usize = 3;
        pub const LINE: usize = 4;
        pub const FLAGS: usize = 10;
        pub const ELEMENTS: usize = 11;
        pub const VTABLE_HOLDER: usize = 13;
        pub const TEMPLATE_PARAMETERS: usize = 14;
        pub const IDENTIFIER: usize = 15;
        /// The bit of `FLAGS` that marks a declaration.
        pub const DECLARATION: u64 = 1 << 2;
    }

    pub mod file {
        pub const NAME: usize = 1;
        pub const FOLDER: usize = 2;
        pub const CHECKSUM: usize = 4;
    }

    pub mod location {
        pub const LINE: usize = 1;
        pub const COLUMN: usize = 2;
        pub const SCOPE: usize = 3;
        pub const INLINED_AT: usize = 4;
    }

    pub mod subprogram {
        pub const NAME: usize = 2;
        pub const LINKAGE_NAME: usize = 3;
        pub const FILE: usize = 4;
        pub const LINE: usize = 5;
        /// Where its body starts.
        pub const SCOPE_LINE: usize = 7;
        pub const KIND_FLAGS: usize = 9;
        pub const TEMPLATE_PARAMETERS: usize = 13;
        /// The bit of `KIND_FLAGS` that marks a definition.
        pub const DEFINITION: u64 = 1 << 3;
        /// The bit of `KIND_FLAGS` that says that the code is optimized.
        pub const OPTIMIZED: u64 = 1 << 4;
        pub const UNIT: usize = 12;
    }

    pub mod derived {
        pub const TAG: usize = 1;
        pub const NAME: usize = 2;
        pub const MEMBER_TAG: u64 = 0x0d;
    }

    pub mod variable {
        pub const NAME: usize = 2;
        pub const IS_LOCAL: usize = 7;
    }

    /// The place of a node's enclosing scope.
    pub fn scope(code: u32) -> Option<usize> {
        use crate::codes::metadata::*;
        match code {
            COMPOSITE_TYPE | DERIVED_TYPE => Some(5),
            SUBPROGRAM | LEXICAL_BLOCK | LEXICAL_BLOCK_FILE | NAMESPACE | GLOBAL_VARIABLE => {
                Some(1)
            }
            _ => None,
        }
    }

    pub mod unit {
        pub const FILE: usize = 2;
        pub const ENUMS: usize = 9;
        pub const RETAINED_TYPES: usize = 10;
        pub const GLOBALS: usize = 12;
        pub const IMPORTS: usize = 13;
        pub const MACROS: usize = 15;
    }
}

/// Reports the references of a metadata node.
#[inline]
pub fn metadata_fields(code: u32, operands: &[u64], mut found: impl FnMut(Field)) -> Result<()> {
    let node = |at, optional| Field {
        at,
        space: Space::Metadata,
        optional,
    };
    let length = operands.len();
    match (code, LAYOUTS.get(code as usize)) {
        (_, Some(Some(layout))) if (layout.least..=layout.most).contains(&length) => {
            if code == metadata::LOCATION {
                found(node(3, false));
            }
            let mut nodes = layout.nodes
                | if operands[0] & layout.flag != 0 {
                    layout.flagged
                } else {
                    0
                };
            nodes &= (1 << length.min(31)) - 1;
            while nodes != 0 {
                found(node(nodes.trailing_zeros() as usize, true));
                nodes &= nodes - 1;
            }
        }
        (metadata::TUPLE | metadata::DISTINCT_TUPLE, _) => {
            (0..length).for_each(|at| found(node(at, true)))
        }
        (metadata::ARGUMENT_LIST, _) => (0..length).for_each(|at| found(node(at, false))),
        (metadata::GENERIC, _) if length >= 3 => (3..length).for_each(|at| found(node(at, true))),
        (metadata::VALUE, _) if length == 2 => {
            found(Field {
                at: 0,
                space: Space::Type,
                optional: false,
            });
            found(Field {
                at: 1,
                space: Space::Value,
                optional: false,
            });
        }
        (_, Some(Some(_))) => return Err(Error::bad_record("metadata", code)),
        _ => return Err(Error::unknown_record("metadata", code)),
    }
    Ok(())
}

/// Whether a node has an identity of its own, rather than being equal to all that look the same.
#[inline]
pub fn is_distinct(code: u32, first_operand: Option<u64>) -> bool {
    match code {
        metadata::DISTINCT_TUPLE => true,
        metadata::TUPLE | metadata::VALUE | metadata::ARGUMENT_LIST => false,
        _ => first_operand.is_some_and(|flags| flags & 1 == 1),
    }
}
