//! The *image*: an ordinary executable with the program's data, and a stub for each function.
//!
//! lld links it and the dynamic linker loads it, so libraries, thread-local storage, constructors
//! and `dlopen` are those of a native build. It has room for the arena, where the code will be.

mod data;
mod stubs;

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};

pub use data::data_module;
pub use stubs::{initial_stubs, stubs_object, stubs_size};

use crate::layout::{DEBUG_ENTRIES, UNWIND_INDEX};

/// The bytes of `.eh_frame_hdr` before its table: formats, a pointer and the count.
pub const UNWIND_HEADER: usize = 12;

/// What the server needs of the linked file. Addresses are relative to the arena.
pub struct Image {
    bytes: Vec<u8>,
    arena: u64,
    pub stubs: i64,
    pub trap: i64,
    pub frames: i64,
    /// The start of each piece of code that can be unwound, and of its description.
    pub unwinding: Vec<[i64; 2]>,
}

impl Image {
    /// Tells unwinders to use the index in the arena, which grows as code is compiled.
    pub fn adopt(path: &Path) -> Result<Self> {
        let bytes = fs::read(path)?;
        let file = ElfFile64::<LE>::parse(&*bytes)?;
        let section = |name: &str| {
            file.section_by_name(name)
                .with_context(|| format!("it has no {name}"))
        };
        let arena = section(".sinter.arena")?.address();
        let place = |name| section(name).map(|it| it.address().wrapping_sub(arena) as i64);
        let (index, index_place) = (section(".eh_frame_hdr")?.data()?, place(".eh_frame_hdr")?);
        let numbers = index.get(UNWIND_HEADER..).unwrap_or_default().as_chunks().0;
        let relative = |bytes: [u8; 4]| index_place + i64::from(i32::from_le_bytes(bytes));
        let count = u32::from_le_bytes(
            *index
                .first_chunk::<UNWIND_HEADER>()
                .and_then(|it| it.last_chunk())
                .context("it can't be unwound")?,
        );
        let pairs = numbers.as_chunks::<2>().0.iter().take(count as usize);
        let unwinding = pairs.map(|pair| pair.map(relative)).collect();

        let header = FileHeader64::<LE>::parse(&*bytes)?;
        let segments = header.program_headers(LE, &*bytes)?;
        let position = (segments.iter()).position(|it| it.p_type(LE) == elf::PT_GNU_EH_FRAME);
        let position = position.context("it can't be unwound")?;
        let mut segment = segments[position];
        segment.p_vaddr.set(LE, arena + UNWIND_INDEX as u64);
        segment
            .p_memsz
            .set(LE, (DEBUG_ENTRIES - UNWIND_INDEX) as u64);
        let offset = header.e_phoff(LE) + (position * size_of_val(&segment)) as u64;
        let output = fs::OpenOptions::new().write(true).open(path)?;
        output.write_all_at(object::bytes_of(&segment), offset)?;
        // gdb ignores the sections of compiled code if they lie within one of the image's.
        let size = object::bytes_of(&section(".sinter.arena")?.elf_section_header().sh_size);
        output.write_all_at(
            &[0; 8],
            (size.as_ptr().addr() - bytes.as_ptr().addr()) as u64,
        )?;
        Ok(Self {
            stubs: place(".sinter.stubs")?,
            trap: place(".sinter.trap")?,
            frames: place(".eh_frame")?,
            unwinding,
            arena,
            bytes,
        })
    }

    /// A symbol that only assembly knows.
    pub fn find(&self, name: &[u8]) -> Option<i64> {
        let file = ElfFile64::<LE>::parse(&*self.bytes).ok()?;
        let mut symbols = file.symbols();
        let symbol = symbols.find(|it| it.is_definition() && it.name_bytes() == Ok(name))?;
        Some(symbol.address().wrapping_sub(self.arena) as i64)
    }
}
