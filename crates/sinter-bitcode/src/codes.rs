//! The numbers that the format gives to blocks and records.

/// Block ids.
pub mod block {
    pub const INFO: u32 = 0;
    pub const MODULE: u32 = 8;
    pub const ATTRIBUTE_LISTS: u32 = 9;
    pub const ATTRIBUTE_GROUPS: u32 = 10;
    pub const CONSTANTS: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const IDENTIFICATION: u32 = 13;
    pub const VALUE_NAMES: u32 = 14;
    pub const METADATA: u32 = 15;
    pub const ATTACHMENTS: u32 = 16;
    pub const TYPES: u32 = 17;
    pub const USE_LISTS: u32 = 18;
    pub const MODULE_PATHS: u32 = 19;
    pub const THIN_SUMMARY: u32 = 20;
    pub const BUNDLE_TAGS: u32 = 21;
    pub const METADATA_KINDS: u32 = 22;
    pub const STRTAB: u32 = 23;
    pub const FULL_SUMMARY: u32 = 24;
    pub const SYMTAB: u32 = 25;
    pub const SYNC_SCOPES: u32 = 26;
}

/// Records of the blocks that have only one or two kinds.
pub mod misc {
    pub const PRODUCER: u32 = 1;
    pub const EPOCH: u32 = 2;
    pub const BLOB: u32 = 1;
    pub const BUNDLE_TAG: u32 = 1;
    pub const SYNC_SCOPE: u32 = 1;
    pub const ATTRIBUTE_LIST: u32 = 2;
    pub const ATTRIBUTE_GROUP: u32 = 3;
    pub const VALUE_NAME: u32 = 1;
    pub const BLOCK_NAME: u32 = 2;
    pub const INFO_TARGET: u32 = 1;
}

/// Records directly inside a module block.
pub mod module {
    pub const VERSION: u32 = 1;
    pub const TRIPLE: u32 = 2;
    pub const DATA_LAYOUT: u32 = 3;
    pub const ASM: u32 = 4;
    pub const SECTION: u32 = 5;
    pub const VARIABLE: u32 = 7;
    pub const FUNCTION: u32 = 8;
    pub const GC: u32 = 11;
    pub const COMDAT: u32 = 12;
    pub const NAMES_OFFSET: u32 = 13;
    pub const ALIAS: u32 = 14;
    pub const IFUNC: u32 = 18;
    pub const SOURCE_NAME: u32 = 16;
    pub const HASH: u32 = 17;
}

/// Records of the type table.
pub mod ty {
    pub const COUNT: u32 = 1;
    pub const VOID: u32 = 2;
    pub const FLOAT: u32 = 3;
    pub const DOUBLE: u32 = 4;
    pub const LABEL: u32 = 5;
    pub const OPAQUE: u32 = 6;
    pub const INTEGER: u32 = 7;
    pub const TYPED_POINTER: u32 = 8;
    pub const HALF: u32 = 10;
    pub const ARRAY: u32 = 11;
    pub const VECTOR: u32 = 12;
    pub const X86_FP80: u32 = 13;
    pub const FP128: u32 = 14;
    pub const PPC_FP128: u32 = 15;
    pub const METADATA: u32 = 16;
    pub const X86_MMX: u32 = 17;
    pub const STRUCT: u32 = 18;
    pub const NAME: u32 = 19;
    pub const NAMED_STRUCT: u32 = 20;
    pub const FUNCTION: u32 = 21;
    pub const TOKEN: u32 = 22;
    pub const BFLOAT: u32 = 23;
    pub const X86_AMX: u32 = 24;
    pub const POINTER: u32 = 25;
    pub const TARGET: u32 = 26;
}

/// Records of a constants block.
pub mod constant {
    pub const SET_TYPE: u32 = 1;
    pub const NULL: u32 = 2;
    pub const UNDEF: u32 = 3;
    pub const INTEGER: u32 = 4;
    pub const WIDE_INTEGER: u32 = 5;
    pub const FLOAT: u32 = 6;
    pub const AGGREGATE: u32 = 7;
    pub const STRING: u32 = 8;
    pub const C_STRING: u32 = 9;
    pub const BINARY: u32 = 10;
    pub const CAST: u32 = 11;
    pub const PLAIN_GEP: u32 = 12;
    pub const SELECT: u32 = 13;
    pub const EXTRACT_ELEMENT: u32 = 14;
    pub const INSERT_ELEMENT: u32 = 15;
    pub const SHUFFLE: u32 = 16;
    pub const COMPARE: u32 = 17;
    pub const RESIZING_SHUFFLE: u32 = 19;
    pub const INBOUNDS_GEP: u32 = 20;
    pub const BLOCK_ADDRESS: u32 = 21;
    pub const DATA: u32 = 22;
    pub const GEP_WITH_INDEX: u32 = 24;
    pub const UNARY: u32 = 25;
    pub const POISON: u32 = 26;
    pub const DSO_LOCAL_EQUIVALENT: u32 = 27;
    pub const NO_CFI: u32 = 29;
    pub const INLINE_ASM: u32 = 30;
    pub const GEP_WITH_RANGE: u32 = 31;
    pub const GEP: u32 = 32;
    pub const PTRAUTH: u32 = 33;
    pub const PTRAUTH_WITH_SYMBOL: u32 = 34;
}

/// Records of metadata blocks.
pub mod metadata {
    pub const VALUE: u32 = 2;
    pub const TUPLE: u32 = 3;
    pub const NAME: u32 = 4;
    pub const DISTINCT_TUPLE: u32 = 5;
    pub const KIND: u32 = 6;
    pub const LOCATION: u32 = 7;
    pub const NAMED: u32 = 10;
    pub const ATTACHMENT: u32 = 11;
    pub const GENERIC: u32 = 12;
    pub const SUBRANGE: u32 = 13;
    pub const ENUMERATOR: u32 = 14;
    pub const BASIC_TYPE: u32 = 15;
    pub const FILE: u32 = 16;
    pub const DERIVED_TYPE: u32 = 17;
    pub const COMPOSITE_TYPE: u32 = 18;
    pub const SUBROUTINE_TYPE: u32 = 19;
    pub const COMPILE_UNIT: u32 = 20;
    pub const SUBPROGRAM: u32 = 21;
    pub const LEXICAL_BLOCK: u32 = 22;
    pub const LEXICAL_BLOCK_FILE: u32 = 23;
    pub const NAMESPACE: u32 = 24;
    pub const TEMPLATE_TYPE: u32 = 25;
    pub const TEMPLATE_VALUE: u32 = 26;
    pub const GLOBAL_VARIABLE: u32 = 27;
    pub const LOCAL_VARIABLE: u32 = 28;
    pub const EXPRESSION: u32 = 29;
    pub const OBJC_PROPERTY: u32 = 30;
    pub const IMPORTED_ENTITY: u32 = 31;
    pub const MODULE: u32 = 32;
    pub const MACRO: u32 = 33;
    pub const MACRO_FILE: u32 = 34;
    pub const STRINGS: u32 = 35;
    pub const GLOBAL_ATTACHMENT: u32 = 36;
    pub const GLOBAL_EXPRESSION: u32 = 37;
    pub const INDEX_OFFSET: u32 = 38;
    pub const INDEX: u32 = 39;
    pub const LABEL: u32 = 40;
    pub const STRING_TYPE: u32 = 41;
    pub const COMMON_BLOCK: u32 = 44;
    pub const GENERIC_SUBRANGE: u32 = 45;
    pub const ARGUMENT_LIST: u32 = 46;
    pub const ASSIGN_ID: u32 = 47;
    pub const SUBRANGE_TYPE: u32 = 48;
    pub const FIXED_POINT_TYPE: u32 = 49;
}

/// Records directly inside a function block.
pub mod inst {
    pub const DECLARE_BLOCKS: u32 = 1;
    pub const BINARY: u32 = 2;
    pub const CAST: u32 = 3;
    pub const EXTRACT_ELEMENT: u32 = 6;
    pub const INSERT_ELEMENT: u32 = 7;
    pub const SHUFFLE: u32 = 8;
    pub const RETURN: u32 = 10;
    pub const BRANCH: u32 = 11;
    pub const SWITCH: u32 = 12;
    pub const INVOKE: u32 = 13;
    pub const UNREACHABLE: u32 = 15;
    pub const PHI: u32 = 16;
    pub const ALLOCA: u32 = 19;
    pub const LOAD: u32 = 20;
    pub const VA_ARG: u32 = 23;
    pub const EXTRACT_VALUE: u32 = 26;
    pub const INSERT_VALUE: u32 = 27;
    pub const COMPARE: u32 = 28;
    pub const SELECT: u32 = 29;
    pub const INDIRECT_BRANCH: u32 = 31;
    pub const LOCATION_AGAIN: u32 = 33;
    pub const CALL: u32 = 34;
    pub const LOCATION: u32 = 35;
    pub const FENCE: u32 = 36;
    pub const RESUME: u32 = 39;
    pub const LANDING_PAD: u32 = 47;
    pub const ATOMIC_LOAD: u32 = 41;
    pub const GEP: u32 = 43;
    pub const STORE: u32 = 44;
    pub const ATOMIC_STORE: u32 = 45;
    pub const COMPARE_EXCHANGE: u32 = 46;
    pub const CLEANUP_RETURN: u32 = 48;
    pub const CATCH_RETURN: u32 = 49;
    pub const CATCH_PAD: u32 = 50;
    pub const CLEANUP_PAD: u32 = 51;
    pub const CATCH_SWITCH: u32 = 52;
    pub const BUNDLE: u32 = 55;
    pub const UNARY: u32 = 56;
    pub const CALL_BRANCH: u32 = 57;
    pub const FREEZE: u32 = 58;
    pub const ATOMIC_UPDATE: u32 = 59;
    pub const BLOCK_ADDRESS_USERS: u32 = 60;
    pub const DEBUG_VALUE: u32 = 61;
    pub const DEBUG_DECLARE: u32 = 62;
    pub const DEBUG_ASSIGN: u32 = 63;
    pub const DEBUG_SIMPLE_VALUE: u32 = 64;
    pub const DEBUG_LABEL: u32 = 65;
    pub const DEBUG_DECLARE_VALUE: u32 = 66;
}

/// The attribute kinds that Sinter looks at.
pub mod attribute {
    pub const ALWAYS_INLINE: u32 = 2;
    pub const BY_VALUE: u32 = 3;
    pub const INLINE_HINT: u32 = 4;
    pub const MIN_SIZE: u32 = 6;
    pub const NAKED: u32 = 7;
    pub const NO_ALIAS: u32 = 9;
    pub const NO_CAPTURE: u32 = 11;
    pub const NO_DUPLICATE: u32 = 12;
    pub const NO_INLINE: u32 = 14;
    pub const NO_RETURN: u32 = 17;
    pub const NO_UNWIND: u32 = 18;
    pub const OPTIMIZE_FOR_SIZE: u32 = 19;
    pub const READ_NONE: u32 = 20;
    pub const READ_ONLY: u32 = 21;
    pub const RETURNED: u32 = 22;
    pub const RETURNS_TWICE: u32 = 23;
    pub const STRUCT_RETURN: u32 = 29;
    pub const COLD: u32 = 36;
    pub const OPTIMIZE_NONE: u32 = 37;
    pub const NON_NULL: u32 = 39;
    pub const DEREFERENCEABLE: u32 = 41;
    pub const DEREFERENCEABLE_OR_NULL: u32 = 42;
    pub const NO_RECURSE: u32 = 48;
    pub const WRITE_ONLY: u32 = 52;
    pub const WILL_RETURN: u32 = 61;
    pub const NO_FREE: u32 = 62;
    pub const NO_SYNC: u32 = 63;
    pub const MUST_PROGRESS: u32 = 70;
    pub const NO_CALLBACK: u32 = 71;
    pub const NO_PROFILE: u32 = 73;
    pub const PRESPLIT_COROUTINE: u32 = 83;
    pub const MEMORY: u32 = 86;
    pub const NO_FLOAT_CLASS: u32 = 87;
    pub const WRITABLE: u32 = 89;
    pub const RANGE: u32 = 92;
    pub const INITIALIZES: u32 = 94;
    pub const CAPTURES: u32 = 102;
}

/// Cast opcodes.
pub mod cast {
    pub const TRUNCATE: u32 = 0;
    pub const ZERO_EXTEND: u32 = 1;
    pub const SIGN_EXTEND: u32 = 2;
    pub const POINTER_TO_INTEGER: u32 = 9;
    pub const INTEGER_TO_POINTER: u32 = 10;
    pub const BITCAST: u32 = 11;
    pub const ADDRESS_SPACE: u32 = 12;
}

/// The opcodes of binary operations. Floating point has the signed ones.
pub mod binary {
    pub const ADD: u64 = 0;
    pub const SUBTRACT: u64 = 1;
    pub const MULTIPLY: u64 = 2;
    pub const DIVIDE: u64 = 3;
    pub const DIVIDE_SIGNED: u64 = 4;
    pub const REMAINDER: u64 = 5;
    pub const REMAINDER_SIGNED: u64 = 6;
    pub const SHIFT_LEFT: u64 = 7;
    pub const SHIFT_RIGHT: u64 = 8;
    pub const SHIFT_RIGHT_SIGNED: u64 = 9;
    pub const AND: u64 = 10;
    pub const OR: u64 = 11;
    pub const XOR: u64 = 12;
    pub const DIVISIONS: std::ops::RangeInclusive<u64> = DIVIDE..=REMAINDER_SIGNED;
}

/// The predicates of comparisons of integers and pointers.
pub mod predicate {
    pub const EQUAL: u64 = 32;
    pub const NOT_EQUAL: u64 = 33;
}
