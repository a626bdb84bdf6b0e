//! Unwinds the copy of the stack that `perf record --call-graph dwarf` puts into each sample.
//!
//! One unwinder serves all processes: it knows each file at an address of that file's own.

use std::collections::HashSet;

use anyhow::Result;
use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use linux_perf_data::linux_perf_event_reader::SampleRecord;
use linux_perf_data::linux_perf_event_reader::constants as perf;
use object::{Architecture, Object, ObjectSection};

use crate::binary::{Binary, with_elf};
use crate::files::{FileId, Files};
use crate::mappings::{Address, Mappings};

/// Enough to get out of a library, and then to fill a stack.
const MOST_FRAMES: usize = 64;
/// The room that each file gets.
const FILE_BITS: u32 = 32;
/// Pointer authentication uses the bits above these.
const HIGHEST_AARCH64_ADDRESS: u64 = (1 << 48) - 1;

enum Registers {
    X86(UnwindRegsX86_64),
    AArch64(UnwindRegsAarch64),
}

#[derive(Default)]
pub struct Unwinder {
    x86: (UnwinderX86_64<Vec<u8>>, CacheX86_64),
    aarch64: (UnwinderAarch64<Vec<u8>>, CacheAarch64),
    added: HashSet<FileId>,
    /// That of the first file that could be read.
    architecture: Option<Architecture>,
}

impl Unwinder {
    /// The sample's address and those of its calls, or `None` if it has no copy of the stack.
    pub fn unwind(
        &mut self,
        sample: &SampleRecord,
        mappings: &Mappings,
        files: &mut Files,
    ) -> Result<Option<Vec<Address>>> {
        let (Some(ip), Some((copy, length))) = (sample.ip, &sample.user_stack) else {
            return Ok(None);
        };
        let Some(leaf) = mappings.find(ip) else {
            return Ok(None);
        };
        let mut at = FrameAddress::from_instruction_pointer(self.own_address(leaf, files)?);
        let Some((mut registers, top)) = self.registers(sample) else {
            return Ok(None);
        };
        let copy = copy.as_slice();
        let copy = copy.get(..*length as usize).unwrap_or(&copy);
        let mut read = |address: u64| {
            let rest = copy.get(address.wrapping_sub(top) as usize..);
            let word = rest.and_then(<[u8]>::first_chunk).ok_or(())?;
            Ok(u64::from_le_bytes(*word))
        };
        let mut addresses = vec![leaf];
        while addresses.len() < MOST_FRAMES {
            let (x86, aarch64) = (&mut self.x86, &mut self.aarch64);
            let next = match &mut registers {
                Registers::X86(it) => x86.0.unwind_frame(at, it, &mut x86.1, &mut read),
                Registers::AArch64(it) => aarch64.0.unwind_frame(at, it, &mut aarch64.1, &mut read),
            };
            let next = next.ok().flatten();
            let Some(call) = next.and_then(|next| mappings.find(next.wrapping_sub(1))) else {
                break;
            };
            addresses.push(call);
            let after = self.own_address(call, files)? + 1;
            at = FrameAddress::from_return_address(after).expect("it is not zero");
        }
        Ok(Some(addresses))
    }

    /// The registers that unwinding starts from, and the stack pointer among them.
    fn registers(&self, sample: &SampleRecord) -> Option<(Registers, u64)> {
        let get = |register| sample.user_regs.as_ref()?.get(register);
        match self.architecture? {
            Architecture::X86_64 => {
                let (top, frame) = (get(perf::PERF_REG_X86_SP)?, get(perf::PERF_REG_X86_BP)?);
                Some((
                    Registers::X86(UnwindRegsX86_64::new(sample.ip?, top, frame)),
                    top,
                ))
            }
            Architecture::Aarch64 => {
                let (top, frame) = (
                    get(perf::PERF_REG_ARM64_SP)?,
                    get(perf::PERF_REG_ARM64_X29)?,
                );
                let mask = PtrAuthMask(HIGHEST_AARCH64_ADDRESS);
                let link = get(perf::PERF_REG_ARM64_LR)?;
                let registers = UnwindRegsAarch64::new_with_ptr_auth_mask(mask, link, top, frame);
                Some((Registers::AArch64(registers), top))
            }
            _ => None,
        }
    }

    /// Where the unwinder knows an address. In a file that has no tables, it follows frame pointers.
    fn own_address(&mut self, address: Address, files: &mut Files) -> Result<u64> {
        let base = (address.file as u64 + 1) << FILE_BITS;
        let Some(binary) = files.touch(address.file)?.binary() else {
            return Ok(base);
        };
        self.architecture.get_or_insert(binary.architecture);
        if self.added.insert(address.file)
            && let Ok(module) = module(binary, base)
        {
            self.x86.0.add_module(module.clone());
            self.aarch64.0.add_module(module);
        }
        let inside = binary
            .address(address.offset)
            .and_then(|at| u32::try_from(at).ok());
        Ok(base + u64::from(inside.unwrap_or(0)))
    }
}

fn module(binary: &Binary, base: u64) -> Result<Module<Vec<u8>>> {
    with_elf(&binary.path, |elf| {
        let range = |name| {
            let section = elf.section_by_name(name)?;
            Some(section.address()..section.address().checked_add(section.size())?)
        };
        let data = |name| {
            Some(
                elf.section_by_name(name)?
                    .uncompressed_data()
                    .ok()?
                    .into_owned(),
            )
        };
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            debug_frame: data(".debug_frame"),
            ..Default::default()
        };
        let room = base..base + (1 << FILE_BITS);
        Ok(Module::new(String::new(), room, base, sections))
    })
}
