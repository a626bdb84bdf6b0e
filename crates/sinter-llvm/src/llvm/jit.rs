//! The code generator and the linker of `sinter run`.

use std::ffi::c_void;

use llvm_sys::core::{LLVMDisposeModule, LLVMGetDataLayoutStr, LLVMSetTarget};
use llvm_sys::prelude::LLVMModuleRef;
use llvm_sys::target::*;
use llvm_sys::target_machine::{LLVMCreateTargetDataLayout, LLVMTargetMachineRef};

use super::shim::{Text, checked};
use super::{Machine, Module};
use crate::Result;
use crate::jit::{Access, Loader, Part, Space};

const TRIPLE: &std::ffi::CStr = c"x86_64-unknown-linux-gnu";

#[expect(improper_ctypes, reason = "C++ only hands vectors and loaders back")]
unsafe extern "C" {
    fn sinter_create_generator(machine: LLVMTargetMachineRef) -> *mut c_void;
    fn sinter_dispose_generator(generator: *mut c_void);
    fn sinter_run_generator(generator: *mut c_void, module: LLVMModuleRef, object: *mut Vec<u8>);
    fn sinter_list_library_calls(triple: Text, names: *mut Vec<u8>);
    fn sinter_jit_link(object: Text, loader: &mut &mut dyn Loader, error: *mut Vec<u8>);
}

/// Code generation for many modules, one after another.
pub struct Generator<'a> {
    raw: *mut c_void,
    pub machine: Machine<'a>,
}

impl<'a> Generator<'a> {
    pub fn new(machine: Machine<'a>) -> Result<Self> {
        // SAFETY: the machine lives as long as the generator.
        let raw = unsafe { sinter_create_generator(machine.raw) };
        match raw.is_null() {
            true => Err("the target cannot write object files".to_owned()),
            false => Ok(Self { raw, machine }),
        }
    }

    pub fn run(&self, module: &Module) -> Result<Vec<u8>> {
        let mut object = Vec::new();
        // SAFETY: all arguments outlive the call.
        unsafe { sinter_run_generator(self.raw, module.raw, &raw mut object) };
        module.context.check()?;
        Ok(object)
    }
}

impl Drop for Generator<'_> {
    fn drop(&mut self) {
        // SAFETY: it is not used again, and its machine is dropped later.
        unsafe { sinter_dispose_generator(self.raw) }
    }
}

impl Module<'_> {
    /// Removes debug info, and names the one target that `sinter run` has.
    pub fn prepare_to_run(&mut self) {
        // SAFETY: the module is live, and LLVM copies the triple.
        unsafe {
            llvm_sys::debuginfo::LLVMStripModuleDebugInfo(self.raw);
            LLVMSetTarget(self.raw, TRIPLE.as_ptr());
        }
    }

    /// Gives a module that names no data layout the machine's.
    pub fn settle_layout(&mut self, machine: &Machine) {
        // SAFETY: the module and the machine are live, and the module copies the layout.
        unsafe {
            if *LLVMGetDataLayoutStr(self.raw) == 0 {
                let layout = LLVMCreateTargetDataLayout(machine.raw);
                LLVMSetModuleDataLayout(self.raw, layout);
                LLVMDisposeTargetData(layout);
            }
        }
    }

    /// Frees the module ahead of its context, which ends all handles to its parts.
    pub fn dispose(self) {
        // SAFETY: the module is ours.
        unsafe { LLVMDisposeModule(self.raw) }
    }
}

pub fn initialize_target() {
    // SAFETY: these take no pointers, and no other thread uses LLVM yet.
    unsafe {
        LLVMInitializeX86TargetInfo();
        LLVMInitializeX86Target();
        LLVMInitializeX86TargetMC();
        LLVMInitializeX86AsmParser();
        LLVMInitializeX86AsmPrinter();
    }
}

/// Such as `+popcnt`, with commas between.
pub fn host_features() -> Vec<u8> {
    // SAFETY: the message is ours.
    unsafe { super::take_message(llvm_sys::target_machine::LLVMGetHostCPUFeatures()) }
}

/// The functions that LLVM may call although no input names them.
pub fn library_calls() -> Vec<Vec<u8>> {
    let mut list = Vec::new();
    // SAFETY: both arguments outlive the call.
    unsafe { sinter_list_library_calls(Text::new(TRIPLE.to_bytes()), &raw mut list) };
    let names = list
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    names.map(<[u8]>::to_vec).collect()
}

/// Relocates an object into the memory that `loader` gives.
pub fn link(object: &[u8], mut loader: &mut dyn Loader) -> Result<()> {
    // SAFETY: the link is over when the call returns.
    checked(|error| unsafe { sinter_jit_link(Text::new(object), &mut loader, error) })
}

#[repr(C)]
struct RawSpace {
    address: u64,
    memory: *const u8,
}

#[unsafe(no_mangle)]
extern "C" fn sinter_jit_reserve(
    loader: &mut &mut dyn Loader,
    access: Access,
    size: u64,
    alignment: u64,
) -> RawSpace {
    let given = loader.reserve(access, size as usize, alignment as usize);
    let given = given.filter(|given| given.memory.len() as u64 >= size);
    let raw = |Space { address, memory }| RawSpace {
        address,
        memory: <[_]>::as_ptr(memory).cast(),
    };
    given.map(raw).unwrap_or(RawSpace {
        address: 0,
        memory: std::ptr::null(),
    })
}

#[unsafe(no_mangle)]
extern "C" fn sinter_jit_resolve(
    loader: &mut &mut dyn Loader,
    name: Text,
    address: &mut u64,
) -> bool {
    let found = loader.resolve(name.bytes());
    found.map(|found| *address = found).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn sinter_jit_placed(
    loader: &mut &mut dyn Loader,
    part: Part,
    name: Text,
    address: u64,
    other: u64,
) {
    loader.placed(part, name.bytes(), address, other);
}
