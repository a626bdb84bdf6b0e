//! Puts compiled code into the running program, and decides nothing.
//!
//! No code is ever removed, since some thread may be running it. Direct calls go straight to a
//! function's current code, and are patched along with its stub when that changes.

use std::ops::Range;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow, ensure};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rela64};
use object::read::elf::{FileHeader, SectionHeader};
use sinter_baseline::{Compiled, Field, Target};
use sinter_bitcode::schema::global::Linkage;
use sinter_job::rewrite::PATCH_SECTION;
use sinter_link::Id;
use sinter_llvm::jit::{self, Access, CODE_SUFFIX, EXITS, Part, Space};

use crate::image::{Image, UNWIND_HEADER};
use crate::layout::*;
use crate::observers::{Observers, outline};
use crate::shared::Segment;
use crate::symbols::{LOG, Symbols};

/// The version of `.eh_frame_hdr`, and the formats of its pointer, count and table.
const UNWIND_FORMATS: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
/// No processor fetches a part of such a block of code before a store and a part after it.
const FETCH_BLOCK: usize = 16;
const CODE_ALIGNMENT: usize = 16;
const NO_ROOM: &str = "there is no room left for compiled code";
const PATCH_ENTRY_SIZE: usize = 16;

pub struct Loader {
    symbols: &'static Symbols,
    image: Image,
    arena: Segment,
    stubs: Segment,
    /// Where the program has the arena.
    base: u64,
    addresses: Vec<u64>,
    log_slot: u32,
    /// What is left of the arena's three parts, by [`Access`].
    free: [Range<usize>; 3],
    unwinding_count: usize,
    /// By stub, where calls go if that is not the trap.
    entries: Vec<Option<u64>>,
    /// By stub, the displacements in the arena that follow it.
    callers: Vec<Vec<u32>>,
    pub observers: Observers,
}

/// One version of a function.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub address: u64,
    pub size: u64,
    /// Where in the arena its words for continuations are.
    pub exits: usize,
    /// Names, addresses and sizes.
    pub sections: Vec<(Vec<u8>, u64, u64)>,
}

impl Loader {
    /// The program must have attached itself.
    pub fn new(
        symbols: &'static Symbols,
        image: Image,
        arena: Segment,
        stubs: Segment,
        observers: Observers,
    ) -> Result<Self> {
        let addresses = arena.words(ADDRESSES, symbols.slots.len()).iter();
        let count = stubs.bytes.len() / STUB_SIZE - 1;
        let mut loader = Self {
            base: arena.word(ARENA_ADDRESS).load(Ordering::Acquire),
            addresses: addresses.map(|it| it.load(Ordering::Relaxed)).collect(),
            free: [CONSTANTS..CODE, VARIABLES..UNWIND_INDEX, CODE..END],
            log_slot: symbols
                .library_call(LOG.as_bytes())
                .context("the program defines a name of Sinter's")?,
            unwinding_count: 0,
            entries: vec![None; count],
            callers: vec![Vec::new(); count],
            symbols,
            image,
            arena,
            stubs,
            observers,
        };
        let frames = (loader.image.frames - (UNWIND_INDEX + 4) as i64) as i32;
        arena.write(
            UNWIND_INDEX,
            &[UNWIND_FORMATS, frames.to_le_bytes()].concat(),
        );
        let own = std::mem::take(&mut loader.image.unwinding);
        loader.add_unwinding(own)?;
        Ok(loader)
    }

    pub fn stub_count(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn stub_address(&self, stub: u32) -> u64 {
        self.base.wrapping_add_signed(self.image.stubs) + u64::from(stub) * STUB_SIZE as u64
    }

    pub fn stub_at(&self, address: u64) -> Option<u32> {
        let offset = address.wrapping_sub(self.stub_address(0)) as usize;
        (offset.is_multiple_of(STUB_SIZE) && offset / STUB_SIZE < self.entries.len())
            .then_some((offset / STUB_SIZE) as u32)
    }

    /// For a thread-local variable it is the offset from the thread pointer.
    pub fn address(&self, id: Id) -> Option<u64> {
        let entry = self.symbols.entry(self.symbols.stand_in(id));
        let in_slot = entry.slot.map(|slot| self.addresses[slot as usize]);
        in_slot.or(entry.stub.map(|stub| self.stub_address(stub)))
    }

    /// Whether so much of the arena is used that only the first tier should get more.
    pub fn is_crowded(&self) -> bool {
        self.free[Access::Execute as usize].len() < (END - CODE) / 2
            || self.free[Access::Read as usize].len() < (CODE - CONSTANTS) / 4
    }

    fn take(&mut self, access: Access, size: usize, alignment: usize) -> Option<usize> {
        let free = &mut self.free[access as usize];
        let start = free.start.checked_next_multiple_of(alignment)?;
        free.start = start
            .checked_add(size)
            .filter(|&end| end <= free.end && alignment <= PAGE)?;
        Some(start)
    }

    /// Links an object, but sends no call to it yet.
    pub fn load(&mut self, mut object: Vec<u8>, function: Id, exits: usize) -> Result<Loaded> {
        make_thread_offsets_absolute(&mut object)?;
        let exits = self.take(Access::Read, 8 * exits, 8).context(NO_ROOM)?;
        let mut link = Link {
            loader: self,
            found: Found::default(),
        };
        link.found.loaded.exits = exits;
        jit::link(&object, &mut link).map_err(|message| anyhow!(message))?;
        let found = link.found;
        self.admit(found, object, function)
    }

    /// The same for what Sinter's own generator has made.
    pub fn load_own(&mut self, mut code: Compiled, function: Id, exits: usize) -> Result<Loaded> {
        let exits = self.take(Access::Read, 8 * exits, 8).context(NO_ROOM)?;
        let start =
            (self.take(Access::Execute, code.bytes.len(), CODE_ALIGNMENT)).context(NO_ROOM)?;
        let (address, mut branches) = (self.base + start as u64, Vec::new());
        for relocation in &code.relocations {
            let (at, target) = (
                relocation.at as usize,
                self.locate(relocation.target, exits)?,
            );
            let (field, target) = (
                &mut code.bytes[at..],
                target.wrapping_add_signed(relocation.addend.into()),
            );
            if relocation.field == Field::Absolute {
                field[..8].copy_from_slice(&target.to_le_bytes());
                continue;
            }
            let distance = i32::try_from(target.wrapping_sub(address + at as u64 + 4) as i64);
            let distance = distance.ok().context("the program's data is too large")?;
            field[..4].copy_from_slice(&distance.to_le_bytes());
            if let (Field::Branch, Target::Stub(stub)) = (relocation.field, relocation.target) {
                branches.push((start + at, stub));
            }
        }
        self.arena.write(start, &code.bytes);
        let (size, frames) = (code.code_size as u64, &code.bytes[code.frames..]);
        let sections = vec![
            (b".text".into(), address, size),
            (
                b".eh_frame".into(),
                address + code.frames as u64,
                frames.len() as u64,
            ),
        ];
        let found = Found {
            loaded: Loaded {
                address,
                size,
                exits,
                sections,
            },
            branches,
            unwinding: vec![[start, start + code.description].map(|it| it as i64)],
        };
        let object = outline(self.symbols.name(function), size, frames)?;
        self.admit(found, object, function)
    }

    /// `exits` is where in the arena the function's words for continuations are.
    fn locate(&self, target: Target, exits: usize) -> Result<u64> {
        let content = |slot: u32| {
            let (address, own) = (
                self.addresses[slot as usize],
                &self.symbols.slots[slot as usize],
            );
            let head = own.id.map(|id| self.symbols.program.symbol(id).head);
            let may_be_null = head.is_some_and(|it| it.linkage == Linkage::ExternalWeak);
            ensure!(
                address != 0 || may_be_null,
                "unresolved symbol {}",
                own.name.escape_ascii()
            );
            Ok(address)
        };
        let place = match target {
            Target::Stub(stub) => return Ok(self.stub_address(stub)),
            Target::Content(slot) => return content(slot),
            Target::Log => return content(self.log_slot),
            Target::Slot(slot) => content(slot).map(|_| ADDRESSES + 8 * slot as usize)?,
            Target::Counter(slot) => COUNTERS + 8 * slot as usize,
            Target::Exit(number) => exits + 8 * number as usize,
            Target::BurstRoom => BURST_ROOM,
        };
        Ok(self.base + place as u64)
    }

    /// Makes code known to unwinders and debuggers, and sends its calls straight to their callees.
    fn admit(&mut self, found: Found, object: Vec<u8>, function: Id) -> Result<Loaded> {
        let Found {
            loaded,
            branches,
            mut unwinding,
        } = found;
        ensure!(loaded.address != 0, "its object has no code");
        unwinding.sort_unstable();
        self.add_unwinding(unwinding)?;
        for (place, stub) in branches {
            self.callers[stub as usize].push(place as u32);
            if let Some(entry) = self.entries[stub as usize] {
                self.aim(place, entry);
            }
        }
        let has_room = self.free[Access::Read as usize].len() > (CODE - CONSTANTS) / 2;
        let place = has_room
            .then(|| self.take(Access::Read, object.len(), 8))
            .flatten();
        let name = self.symbols.program.symbol(function).name();
        self.observers
            .describe(name, &loaded, object, place, self.base)?;
        Ok(loaded)
    }

    /// Code only ever comes at higher addresses, so the index stays sorted while it is being read.
    fn add_unwinding(&mut self, pairs: Vec<[i64; 2]>) -> Result<()> {
        let start = UNWIND_INDEX + UNWIND_HEADER + 8 * self.unwinding_count;
        ensure!(start + 8 * pairs.len() <= DEBUG_ENTRIES, NO_ROOM);
        let numbers = pairs
            .iter()
            .flatten()
            .map(|place| (place - UNWIND_INDEX as i64) as i32);
        self.arena.write(
            start,
            &numbers.flat_map(i32::to_le_bytes).collect::<Vec<u8>>(),
        );
        self.unwinding_count += pairs.len();
        let count = self.arena.half(UNWIND_INDEX + UNWIND_HEADER - 4);
        count.store(self.unwinding_count as u32, Ordering::Release);
        Ok(())
    }

    fn aim(&self, displacement: usize, target: u64) {
        let next = self.base + displacement as u64 + 4;
        self.arena
            .patch(displacement, target.wrapping_sub(next) as i32);
    }

    /// Sends all later calls of a stub to `entry`, or else to the trap.
    pub fn set_entry(&mut self, stub: u32, entry: Option<u64>) {
        let address = self.stub_address(stub);
        let target = entry.unwrap_or(address + STUB_CALL as u64);
        let displacement = target.wrapping_sub(address + BRANCH_SIZE as u64) as i32;
        self.stubs
            .patch(stub as usize * STUB_SIZE + 1, displacement);
        if std::mem::replace(&mut self.entries[stub as usize], entry) != entry {
            for &place in &self.callers[stub as usize] {
                self.aim(place as usize, entry.unwrap_or(address));
            }
        }
    }

    /// Makes the patchable sites of new code do nothing, and returns where they are.
    pub fn make_sites_idle(&self, code: &Loaded) -> Vec<usize> {
        let lists = code
            .sections
            .iter()
            .filter(|it| it.0 == PATCH_SECTION.as_bytes());
        let entries =
            lists.flat_map(|&(_, start, size)| (start..start + size).step_by(PATCH_ENTRY_SIZE));
        let make_idle = |entry: u64| {
            let entry = (entry - self.base) as usize;
            let field = |number: usize| self.arena.half(entry + 4 * number).load(Ordering::Relaxed);
            let site = entry.wrapping_add_signed(field(0) as i32 as isize);
            self.arena.bytes[site].store(field(2) as u8, Ordering::SeqCst);
            site
        };
        entries.map(make_idle).collect()
    }

    /// Makes a site jump to its fallback again.
    pub fn patch_site(&self, site: usize) {
        self.arena.bytes[site].store(JUMP, Ordering::SeqCst);
    }

    /// Gives one loop of first-tier code a continuation, or takes it away.
    pub fn set_exit(&self, code: &Loaded, number: usize, continuation: Option<u64>) {
        let word = self.arena.word(code.exits + 8 * number);
        word.store(continuation.unwrap_or(0), Ordering::SeqCst);
    }
}

/// What linking has shown of some code.
#[derive(Default)]
struct Found {
    loaded: Loaded,
    branches: Vec<(usize, u32)>,
    unwinding: Vec<[i64; 2]>,
}

struct Link<'l> {
    loader: &'l mut Loader,
    found: Found,
}

impl jit::Loader for Link<'_> {
    fn reserve(&mut self, access: Access, size: usize, alignment: usize) -> Option<Space> {
        let least = if access == Access::Execute {
            CODE_ALIGNMENT
        } else {
            1
        };
        let start = self.loader.take(access, size, alignment.max(least))?;
        Some(Space {
            address: self.loader.base + start as u64,
            memory: &self.loader.arena.bytes[start..start + size],
        })
    }

    fn resolve(&mut self, name: &[u8]) -> Option<u64> {
        let Loader {
            symbols,
            addresses,
            image,
            base,
            ..
        } = &*self.loader;
        if let Some(id) = symbols.find(name) {
            let may_be_null = symbols.program.symbol(id).head.linkage == Linkage::ExternalWeak;
            self.loader
                .address(id)
                .filter(|&address| address != 0 || may_be_null)
        } else if name == EXITS {
            Some(base + self.found.loaded.exits as u64)
        } else if let Some(slot) = symbols.library_call(name) {
            Some(addresses[slot as usize]).filter(|&address| address != 0)
        } else {
            image
                .find(name)
                .map(|place| base.wrapping_add_signed(place))
        }
    }

    fn placed(&mut self, part: Part, name: &[u8], address: u64, other: u64) {
        let place = |address: u64| address.wrapping_sub(self.loader.base) as i64;
        match part {
            Part::Section => self
                .found
                .loaded
                .sections
                .push((name.to_vec(), address, other)),
            Part::Symbol if name.ends_with(CODE_SUFFIX) => {
                (self.found.loaded.address, self.found.loaded.size) = (address, other)
            }
            Part::Symbol => {}
            Part::Unwinding => self.found.unwinding.push([place(other), place(address)]),
            Part::Branch => {
                let place = place(address) as usize;
                let stub = self
                    .loader
                    .stub_at(other)
                    .filter(|_| place % FETCH_BLOCK + 4 <= FETCH_BLOCK);
                self.found.branches.extend(stub.map(|stub| (place, stub)));
            }
        }
    }
}

/// JITLink knows no thread pointer, but the offsets from it are known, and it can store numbers.
fn make_thread_offsets_absolute(object: &mut [u8]) -> Result<()> {
    let sections = FileHeader64::<LE>::parse(&*object)?.section_headers(LE, &*object)?;
    let tables = sections.iter().filter(|it| it.sh_type(LE) == elf::SHT_RELA);
    let ranges: Vec<(u64, u64)> = tables.filter_map(|it| it.file_range(LE)).collect();
    for (start, size) in ranges {
        let table = object::pod::slice_from_all_bytes_mut::<Rela64<LE>>(
            &mut object[start as usize..][..size as usize],
        );
        for entry in table.ok().context("its relocations are damaged")? {
            let plain = match entry.r_type(LE, false) {
                elf::R_X86_64_TPOFF32 => elf::R_X86_64_32S,
                elf::R_X86_64_TPOFF64 => elf::R_X86_64_64,
                _ => continue,
            };
            entry.set_r_info(LE, false, entry.r_sym(LE, false), plain);
        }
    }
    Ok(())
}
