//! The border between `shim/varloc*.cpp` and [`crate::varloc`]. Structures match their C++
//! namesakes field for field.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use crate::varloc::Locator;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slice<'a, T> {
    data: *const T,
    size: usize,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T> From<&'a [T]> for Slice<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Slice {
            data: items.as_ptr(),
            size: items.len(),
            borrow: PhantomData,
        }
    }
}

impl<T> Deref for Slice<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: a slice comes from Rust, or from a C++ array that outlives its lifetime.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(dead_code, reason = "C++ makes the rest")]
pub enum Kind {
    Use,
    Def,
    Integer,
    Float,
    WideInteger,
    Mask,
    /// An instruction's number in the high half, and its operand's index in the low.
    Reference,
    Object,
    Other,
}

/// Only C++ makes one that holds a pointer.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    kind: Kind,
    value: i64,
}

impl Operand {
    pub fn register(register: u32) -> Operand {
        Operand {
            kind: Kind::Use,
            value: register.into(),
        }
    }

    pub fn kind(self) -> Kind {
        self.kind
    }

    pub fn value(self) -> i64 {
        self.value
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FunctionTraits {
    pub min_size: bool,
    pub scalable_vectors: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct StackObject {
    pub offset: i64,
    /// Zero if the object has no fixed place.
    pub base: u32,
    pub is_spill: bool,
    pub is_immutable: bool,
}

#[repr(C)]
pub struct Header<'a> {
    pub target: Subtarget,
    /// The address of the IR function.
    pub function: usize,
    /// The fixed objects come first, and have negative indices.
    pub objects: Slice<'a, StackObject>,
    pub stack_size: u64,
    pub fixed_objects: u32,
    pub registers: u32,
    pub block_numbers: u32,
    pub has_frame_pointer: bool,
    /// The module has a calling convention in which callees remove their arguments.
    pub callees_pop: bool,
    pub entry_values: bool,
    /// The code is optimized, yet its debug values name registers rather than instructions.
    pub plain_and_optimized: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Access {
    pub offset: i64,
    pub bytes: u64,
    pub object: i32,
    pub is_object: bool,
    pub is_store: bool,
}

#[repr(C)]
pub struct MachineCode<'a> {
    pub operands: Slice<'a, Operand>,
    pub accesses: Slice<'a, Access>,
    pub opcode: u32,
    /// Zero if nothing refers to it.
    pub number: u32,
    pub is_meta: bool,
    pub is_bundled: bool,
    pub is_call: bool,
    pub is_return: bool,
    pub is_move: bool,
    pub may_store: bool,
    pub in_prologue: bool,
    pub in_epilogue: bool,
}

#[repr(C)]
pub struct DebugValue<'a> {
    pub operands: Slice<'a, Operand>,
    /// Equal expressions have one address, for as long as the module lives.
    pub expression: Slice<'a, u64>,
    pub source: u32,
    pub is_indirect: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Subregister {
    pub register: u32,
    pub offset_bits: u32,
    pub bits: u32,
}

#[repr(C)]
struct Span {
    start: u32,
    end: u32,
}

#[repr(C)]
struct Position {
    instruction: u32,
    is_during: bool,
}

impl From<sinter_varloc::Point> for Position {
    fn from(point: sinter_varloc::Point) -> Position {
        Position {
            instruction: point.instruction(),
            is_during: point.is_during(),
        }
    }
}

#[repr(C)]
pub struct Location<'a> {
    pub operands: Slice<'a, Operand>,
    pub expression: Slice<'a, u64>,
    pub is_indirect: bool,
    pub is_list: bool,
}

unsafe extern "C" {
    fn sinter_opcode_name(target: Subtarget, opcode: u32) -> Slice<'static, u8>;
    fn sinter_register_name(target: Subtarget, register: u32) -> Slice<'static, u8>;
    fn sinter_subregisters(target: Subtarget, of: u32, out: *mut Subregister, room: usize)
    -> usize;

    fn sinter_history_begin(writer: *mut c_void, source: u32);
    fn sinter_history_throughout(writer: *mut c_void, location: &Location);
    fn sinter_history_open(writer: *mut c_void, at: Position, location: &Location) -> usize;
    fn sinter_history_close(writer: *mut c_void, at: Position, opened: usize);
    fn sinter_history_end(writer: *mut c_void);
}

/// LLVM's description of a processor. It lives as long as the target machine, which outlives the
/// [`Locator`]. Its methods take only opcodes and registers that LLVM gave.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Subtarget(*const c_void);

impl Subtarget {
    pub fn opcode_name(self, opcode: u32) -> String {
        // SAFETY: the subtarget is live, and the name is in a static table.
        super::printable(&unsafe { sinter_opcode_name(self, opcode) })
    }

    pub fn register_name(self, register: u32) -> impl Deref<Target = [u8]> {
        // SAFETY: the subtarget is live, and the name is in a static table.
        unsafe { sinter_register_name(self, register) }
    }

    pub fn subregisters(self, register: u32) -> Vec<Subregister> {
        let mut all = [Subregister::default(); 128];
        // SAFETY: the subtarget is live, and the shim writes no more than there is room for.
        let count = unsafe { sinter_subregisters(self, register, all.as_mut_ptr(), all.len()) };
        all[..count].to_vec()
    }
}

/// Whether the register survives a call. `mask` is an operand of the function being compiled,
/// and `register` is one of its target's.
pub fn preserves(mask: Operand, register: u32) -> bool {
    assert_eq!(mask.kind, Kind::Mask);
    // SAFETY: a mask has a bit for each register, and lives as long as its function.
    let word = unsafe { *(mask.value as *const u32).add(register as usize / 32) };
    word >> (register % 32) & 1 == 1
}

/// The DWARF writer's history of the function being printed.
pub struct History(*mut c_void);

impl History {
    /// The ranges that follow are this source variable's. Each variable comes once.
    pub fn begin(&mut self, source: u32) {
        // SAFETY: the writer is live for as long as Rust has it.
        unsafe { sinter_history_begin(self.0, source) }
    }

    /// Takes the place of all other calls for the variable.
    pub fn throughout(&mut self, location: &Location) {
        // SAFETY: as above, and the shim copies what it keeps.
        unsafe { sinter_history_throughout(self.0, location) }
    }

    /// Openings and closings come in the order of their points.
    pub fn open(&mut self, at: sinter_varloc::Point, location: &Location) -> usize {
        // SAFETY: as above, and the solver's points lie in the function.
        unsafe { sinter_history_open(self.0, at.into(), location) }
    }

    pub fn close(&mut self, at: sinter_varloc::Point, opened: usize) {
        // SAFETY: as above, and `opened` came from `open`.
        unsafe { sinter_history_close(self.0, at.into(), opened) }
    }

    /// Follows the variable's last closing.
    pub fn end(&mut self) {
        // SAFETY: as above.
        unsafe { sinter_history_end(self.0) }
    }
}

/// Defines the functions that C++ calls. It passes back the locator that Rust lent it.
macro_rules! callbacks {
    ($($name:ident($locator:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name($locator: &mut Locator $(, $argument: $type)*) $(-> $result)? $body
        )*
    };
}

callbacks! {
    sinter_varloc_solves(locator) -> bool { locator.solves() }
    sinter_varloc_wants_references(locator, traits: FunctionTraits) -> bool { locator.takes(traits) }
    sinter_varloc_leaves_to_llvm(locator, function: usize, traits: FunctionTraits) -> bool {
        locator.leaves_to_llvm(function, traits)
    }
    sinter_varloc_spent(locator, nanoseconds: u64) {
        locator.time += Duration::from_nanos(nanoseconds)
    }
    sinter_varloc_function(locator, header: &Header) -> bool { locator.begin(header) }
    sinter_varloc_block(locator, number: u32, starts_section: bool, is_landing_pad: bool) {
        locator.reader().block(number, starts_section, is_landing_pad)
    }
    sinter_varloc_split_block(locator) { locator.reader().split_block() }
    sinter_varloc_edge(locator, to: u32) { locator.reader().edge(to) }
    sinter_varloc_instruction(locator, instruction: &MachineCode) {
        locator.reader().instruction(instruction)
    }
    sinter_varloc_source(locator, bits: u64, is_own_parameter: bool) {
        locator.reader().source(bits, is_own_parameter)
    }
    sinter_varloc_value(locator, value: &DebugValue) { locator.reader().value(value) }
    sinter_varloc_substitution(locator, from: u64, to: u64, narrowing: Subregister) {
        locator.reader().substitution(from, to, narrowing)
    }
    sinter_varloc_accepts(locator) -> bool { locator.accepts() }
    sinter_varloc_scope(locator, parent: u32) -> u32 { locator.reader().scope(parent) }
    sinter_varloc_scope_span(locator, scope: u32, span: Span) {
        locator.reader().scope_span(scope, span.start..span.end)
    }
    sinter_varloc_source_scope(locator, source: u32, scope: u32) {
        locator.reader().source_scope(source, scope)
    }
    sinter_varloc_solve(locator, writer: *mut c_void) { locator.solve(&mut History(writer)) }
}
