//! The changes that a Job makes to its module before any pass runs.

use std::collections::HashSet;
use std::ffi::CStr;

use llvm_sys::LLVMLinkage::LLVMInternalLinkage;
use llvm_sys::LLVMTypeKind::*;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::module::chain;
use super::{Module, printable, shim};
use crate::Result;

impl Module<'_> {
    /// Null if there is none.
    fn function(&self, name: &[u8]) -> LLVMValueRef {
        // SAFETY: the module is live, and the name's length is passed with it.
        unsafe { LLVMGetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len()) }
    }

    /// Replaces the uses of an argument. The module need not hold the function's body.
    pub fn set_argument(&mut self, name: &[u8], index: u32, bits: u64) -> Result<()> {
        let function = self.function(name);
        let misfit = || {
            Err(format!(
                "argument {index} of {} cannot be {bits:#x}",
                printable(name)
            ))
        };
        // SAFETY: the function and the index are checked, and the constant has the argument's type.
        unsafe {
            if function.is_null() {
                return Ok(());
            } else if index >= LLVMCountParams(function) {
                return misfit();
            }
            let argument = LLVMGetParam(function, index);
            let ty = LLVMTypeOf(argument);
            let integer =
                |width| LLVMConstInt(LLVMIntTypeInContext(self.context.raw, width), bits, 0);
            let constant = match LLVMGetTypeKind(ty) {
                LLVMIntegerTypeKind => match LLVMGetIntTypeWidth(ty) {
                    width @ 1..=64 => LLVMConstInt(ty, bits & (u64::MAX >> (64 - width)), 0),
                    // The bits don't say how to extend them.
                    _ => return Ok(()),
                },
                LLVMPointerTypeKind => LLVMConstIntToPtr(integer(64), ty),
                LLVMHalfTypeKind | LLVMBFloatTypeKind => LLVMConstBitCast(integer(16), ty),
                LLVMFloatTypeKind => LLVMConstBitCast(integer(32), ty),
                LLVMDoubleTypeKind => LLVMConstBitCast(integer(64), ty),
                _ if bits == 0 => LLVMConstNull(ty),
                _ => return misfit(),
            };
            LLVMReplaceAllUsesWith(argument, constant);
        }
        Ok(())
    }

    /// Keeps every pass from removing or renaming these symbols.
    pub fn retain(&mut self, names: &[Vec<u8>]) {
        let names: Vec<shim::Text> = names.iter().map(shim::Text::new).collect();
        // SAFETY: the module is live, and the names outlive the call.
        unsafe { shim::sinter_retain(self.raw, names.as_ptr(), names.len()) }
    }

    /// Renames each internal symbol that is named like a library function, unless it is `retained`.
    /// It would otherwise get the calls that LLVM makes up for code from other files.
    pub fn rename_library_namesakes(&mut self, retained: &[Vec<u8>]) {
        // SAFETY: the module is live, names are copied before any changes, and `found` has a place
        // for each.
        unsafe {
            let globals = chain(LLVMGetFirstFunction(self.raw), LLVMGetNextFunction)
                .chain(chain(LLVMGetFirstGlobal(self.raw), LLVMGetNextGlobal))
                .chain(chain(
                    LLVMGetFirstGlobalAlias(self.raw),
                    LLVMGetNextGlobalAlias,
                ))
                .chain(chain(
                    LLVMGetFirstGlobalIFunc(self.raw),
                    LLVMGetNextGlobalIFunc,
                ));
            let named = |global| {
                let mut length = 0;
                let name = LLVMGetValueName2(global, &mut length).cast::<u8>();
                (length > 0).then(|| (global, std::slice::from_raw_parts(name, length).to_vec()))
            };
            let internal: Vec<(LLVMValueRef, Vec<u8>)> = globals
                .filter(|&global| LLVMGetLinkage(global) == LLVMInternalLinkage)
                .filter_map(named)
                .collect();
            let names: Vec<shim::Text> = internal
                .iter()
                .map(|(_, name)| shim::Text::new(name))
                .collect();
            let mut found = vec![false; names.len()];
            shim::sinter_find_library_calls(
                self.raw,
                names.as_ptr(),
                names.len(),
                found.as_mut_ptr(),
            );
            for ((global, name), found) in internal.iter().zip(found) {
                if found && !retained.contains(name) {
                    let name = [name.as_slice(), b".llvm.0"].concat();
                    LLVMSetValueName2(*global, name.as_ptr().cast(), name.len());
                }
            }
        }
    }

    /// The planner makes a variable constant if the only stores that can run leave it as it is.
    pub fn remove_stores_to_constants(&mut self) {
        // SAFETY: a store has no uses, and is erased once, as the user of its one address.
        unsafe {
            let variables = chain(LLVMGetFirstGlobal(self.raw), LLVMGetNextGlobal);
            for constant in variables.filter(|&variable| LLVMIsGlobalConstant(variable) != 0) {
                let mut stores = users(constant);
                stores.retain(|&user| {
                    !LLVMIsAStoreInst(user).is_null()
                        && LLVMGetOperand(user, 0) != constant
                        && LLVMGetVolatile(user) == 0
                });
                stores
                    .into_iter()
                    .for_each(|store| LLVMInstructionEraseFromParent(store));
            }
        }
    }

    /// Adds a string to the object's `.comment` section.
    pub fn add_ident(&mut self, text: &str) {
        let context = self.context.raw;
        // SAFETY: everything is made in the module's own context.
        unsafe {
            let mut string = LLVMMDStringInContext2(context, text.as_ptr().cast(), text.len());
            let node = LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &mut string, 1));
            LLVMAddNamedMetadataOperand(self.raw, c"llvm.ident".as_ptr(), node);
        }
    }

    /// Decides which type tests may assume that the module holds every subclass.
    pub fn settle_visibility(&mut self, whole_program_visibility: bool) {
        // SAFETY: the module is live.
        unsafe { shim::sinter_settle_visibility(self.raw, whole_program_visibility) }
    }

    /// Removes the type tests that are only hints for devirtualization, which would draw wrong
    /// conclusions from a part of the program. Returns false if some other test remains.
    pub fn drop_type_hints(&mut self) -> bool {
        let assume = self.function(b"llvm.assume");
        let mut all_dropped = true;
        for name in [c"llvm.type.test", c"llvm.public.type.test"].map(CStr::to_bytes) {
            let intrinsic = self.function(name);
            if intrinsic.is_null() {
                continue;
            }
            // SAFETY: an intrinsic's users are calls. Each is erased once, after its last use.
            unsafe {
                let yes = LLVMConstAllOnes(LLVMInt1TypeInContext(self.context.raw));
                for test in users(intrinsic) {
                    if !only_feeds(test, assume) {
                        all_dropped = false;
                        continue;
                    }
                    for user in users(test).into_iter().filter(|&user| calls(user, assume)) {
                        LLVMInstructionEraseFromParent(user);
                    }
                    LLVMReplaceAllUsesWith(test, yes);
                    LLVMInstructionEraseFromParent(test);
                }
            }
        }
        all_dropped
    }
}

/// # Safety
/// `value` is a live instruction or global.
unsafe fn users(value: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: the list is copied before anything changes it.
    unsafe {
        chain(LLVMGetFirstUse(value), LLVMGetNextUse)
            .map(|using| LLVMGetUser(using))
            .collect()
    }
}

/// # Safety
/// `value` is live.
unsafe fn calls(value: LLVMValueRef, function: LLVMValueRef) -> bool {
    // SAFETY: only a call is asked for its callee.
    unsafe { !LLVMIsACallInst(value).is_null() && LLVMGetCalledValue(value) == function }
}

/// Whether `value` goes nowhere but into calls of `function`, directly or through
/// instructions whose result can only become true if it does.
///
/// # Safety
/// `value` is a live instruction.
unsafe fn only_feeds(value: LLVMValueRef, function: LLVMValueRef) -> bool {
    let (mut open, mut seen) = (vec![value], HashSet::new());
    while let Some(value) = open.pop() {
        // SAFETY: the users of a live instruction are live instructions.
        unsafe {
            for user in users(value)
                .into_iter()
                .filter(|&user| !calls(user, function))
            {
                use llvm_sys::LLVMOpcode::*;
                let passes_on = match LLVMGetInstructionOpcode(user) {
                    LLVMPHI | LLVMFreeze | LLVMAnd | LLVMOr => true,
                    LLVMSelect => LLVMGetOperand(user, 0) != value,
                    _ => false,
                };
                if !passes_on {
                    return false;
                } else if seen.insert(user) {
                    open.push(user);
                }
            }
        }
    }
    true
}
