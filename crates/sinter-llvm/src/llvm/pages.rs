//! The border between `shim/pages.cpp` and [`crate::pages`]. Structures match their C++ namesakes
//! field for field. Only C++ makes them, and they last for one call of [`sinter_pages_share`].

use std::ffi::c_void;
use std::mem::MaybeUninit;

use sinter_job::pages::Area;

use super::shim::Text;
use super::varloc::Slice;
use crate::pages::Sharer;

/// A place in a global or in a constant of the function's pool, or a global's entry in the GOT.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address {
    object: *const c_void,
    pub offset: i64,
    pool_alignment: u32,
    pub in_got: bool,
}

impl Address {
    pub fn start(self) -> Self {
        Self { offset: 0, ..self }
    }

    pub fn is_in_pool(self) -> bool {
        self.pool_alignment != 0
    }
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(dead_code, reason = "C++ makes them")]
pub enum Role {
    Other,
    Terminator,
    /// An `ADRP` into `register`.
    Page,
    /// It adds the low bits of an address to the page in `register`, and may load or store there.
    Low,
    /// One after the other, through `register`, which gets the result.
    Both,
}

#[repr(C)]
pub struct Instruction {
    raw: *mut c_void,
    pub to: Address,
    /// These leave out `register`.
    pub defs: u32,
    pub uses: u32,
    pub role: Role,
    pub register: u8,
}

#[repr(C)]
pub struct Block {
    raw: *mut c_void,
    /// For each call of the function.
    pub frequency: f64,
    pub instructions_end: u32,
    pub successors_end: u32,
    pub dominator: u32,
    /// It is entered from the middle of other blocks.
    pub is_pad: bool,
    /// The prologue will go here, rather than at the function's start.
    pub saves: bool,
    pub restores: bool,
    pub returns: bool,
    pub in_loop: bool,
}

#[repr(C)]
pub struct Code<'a> {
    editor: *mut c_void,
    pub name: Slice<'a, u8>,
    /// In a preorder of the dominator tree.
    pub blocks: Slice<'a, Block>,
    /// Before registers are allocated, only those that make a page.
    pub instructions: Slice<'a, Instruction>,
    pub successors: Slice<'a, u32>,
    /// Negative without a profile.
    pub entry_count: i64,
    pub reserved: u32,
    pub callee_saved: u32,
    pub is_allocated: bool,
    /// The prologue will save the link register but no frame pointer.
    pub saves_link_alone: bool,
    pub is_for_size: bool,
}

#[repr(C)]
pub struct Variable<'a> {
    pub name: Slice<'a, u8>,
    pub size: u64,
    pub alignment: u64,
    area: u8,
    pub is_local: bool,
}

impl Variable<'_> {
    /// `None` unless it is defined here and nothing but its kind decides where it goes.
    pub fn area(&self) -> Option<Area> {
        Some(Area::ALL[usize::from(self.area.checked_sub(1)?)])
    }
}

unsafe extern "C" {
    fn sinter_pages_variable(editor: *mut c_void, at: &Address, out: *mut Variable);
    fn sinter_pages_place(editor: *mut c_void, at: &Address, section: Text);
    fn sinter_pages_leave_pool(
        editor: *mut c_void,
        at: *const Address,
        names: *const Text,
        count: usize,
    );
    fn sinter_pages_rename(instruction: &Instruction, to: &Address);
    fn sinter_pages_add(
        editor: *mut c_void,
        block: &Block,
        before: Option<&Instruction>,
        register: u8,
        to: &Address,
    );
    fn sinter_pages_erase(instruction: &Instruction);
    fn sinter_pages_rebase(editor: *mut c_void, instruction: &Instruction, register: u8);
    fn sinter_pages_set_live(editor: *mut c_void, block: &Block, added: u32, removed: u32);
    fn sinter_pages_prolong(editor: *mut c_void, registers: u32);
}

#[unsafe(no_mangle)]
extern "C" fn sinter_pages_share(sharer: &mut Sharer, code: &Code) {
    sharer.share(code);
}

/// Addresses, blocks and instructions must be this function's, and erased instructions are not to
/// be named again.
impl Code<'_> {
    pub fn variable(&self, at: Address) -> Variable<'_> {
        let mut variable = MaybeUninit::uninit();
        // SAFETY: the function is live, and the shim always fills in the result.
        unsafe {
            sinter_pages_variable(self.editor, &at, variable.as_mut_ptr());
            variable.assume_init()
        }
    }

    /// Gives a variable a section. A constant of the pool first becomes a variable of that name.
    pub fn place(&self, at: Address, section: &[u8]) {
        // SAFETY: the function is live, and the shim copies the name.
        unsafe { sinter_pages_place(self.editor, &at, Text::new(section)) }
    }

    /// Uses placed constants through their variables. It must be the function's last edit.
    pub fn leave_pool(&self, constants: &[(Address, &[u8])]) {
        let named = constants.iter().map(|&(at, name)| (at, Text::new(name)));
        let (constants, names): (Vec<_>, Vec<_>) = named.unzip();
        // SAFETY: the function is live, and the lists are of one length.
        unsafe {
            sinter_pages_leave_pool(self.editor, constants.as_ptr(), names.as_ptr(), names.len())
        }
    }

    /// Makes an `ADRP` name another variable of the same page.
    pub fn rename(&self, instruction: &Instruction, to: Address) {
        assert!(instruction.role == Role::Page && !to.is_in_pool());
        // SAFETY: the instruction is live, and of the kind that the shim expects.
        unsafe { sinter_pages_rename(instruction, &to) }
    }

    /// Adds an `ADRP` before an instruction, or else before the block's terminators.
    pub fn add_page(&self, block: &Block, before: Option<&Instruction>, register: u8, to: Address) {
        // SAFETY: all are live.
        unsafe { sinter_pages_add(self.editor, block, before, register, &to) }
    }

    pub fn erase(&self, instruction: &Instruction) {
        // SAFETY: the instruction is live, and nothing refers to an `ADRP`.
        unsafe { sinter_pages_erase(instruction) }
    }

    /// Makes an instruction take its page from a register.
    pub fn rebase(&self, instruction: &Instruction, register: u8) {
        assert!(matches!(instruction.role, Role::Low | Role::Both));
        // SAFETY: the instruction is live, and of a kind that the shim expects.
        unsafe { sinter_pages_rebase(self.editor, instruction, register) }
    }

    /// Changes which registers are live where a block starts.
    pub fn set_live(&self, block: &Block, added: u32, removed: u32) {
        // SAFETY: the block is live.
        unsafe { sinter_pages_set_live(self.editor, block, added, removed) }
    }

    /// Drops the flags that say where the values of these registers end.
    pub fn prolong(&self, registers: u32) {
        // SAFETY: the function is live.
        unsafe { sinter_pages_prolong(self.editor, registers) }
    }
}
