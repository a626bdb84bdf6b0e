//! The object that has the stubs and the table of slots. It is large and dull, so LLVM doesn't make it.

use anyhow::Result;
use object::elf::{self, RelocationType, SymbolInfo, SymbolOther};
use object::write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope,
};
use sinter_bitcode::schema::global::{Kind, Visibility};
use sinter_link::Id;

use crate::layout::{BRANCH_SIZE, JUMP, PAGE, STUB_CALL, STUB_SIZE};
use crate::symbols::Symbols;

const CALL: u8 = 0xe8;
const BREAK: u8 = 0xcc;
const RETURN: u8 = 0xc3;
/// `mov ADDRESS(%rip), %rax` and `mov %rax, ADDRESS(%rip)`, up to their displacements.
const LOAD: [u8; 3] = [0x48, 0x8b, 0x05];
const STORE: [u8; 3] = [0x48, 0x89, 0x05];
/// Stubs of no function, through which a debugger hears of continuations.
const SPARE_STUBS: usize = 256;

/// In bytes. The last stub's place has a jump to the trap, which all the others call.
pub fn stubs_size(symbols: &Symbols) -> usize {
    ((symbols.functions.len() + SPARE_STUBS + 1) * STUB_SIZE).next_multiple_of(PAGE)
}

/// `trap` is relative to the first stub.
pub fn initial_stubs(size: usize, trap: i64) -> Vec<u8> {
    let (mut bytes, last) = (vec![BREAK; size], size - STUB_SIZE);
    let mut branch = |operation: u8, from: usize, to: i64| {
        let displacement = (to - (from + BRANCH_SIZE) as i64) as i32;
        bytes[from] = operation;
        bytes[from + 1..from + BRANCH_SIZE].copy_from_slice(&displacement.to_le_bytes());
    };
    for stub in (0..last).step_by(STUB_SIZE) {
        branch(JUMP, stub, (stub + STUB_CALL) as i64);
        branch(CALL, stub + STUB_CALL, last as i64);
    }
    branch(JUMP, last, trap);
    bytes
}

struct Writer(Object<'static>);

struct Form {
    kind: elf::SymbolType,
    is_weak: bool,
    visibility: elf::SymbolVisibility,
}

const REFERENCE: Form = Form {
    kind: elf::STT_NOTYPE,
    is_weak: false,
    visibility: elf::STV_DEFAULT,
};
const OWN: Form = Form {
    visibility: elf::STV_HIDDEN,
    ..REFERENCE
};

impl Writer {
    fn section(
        &mut self,
        name: &str,
        kind: SectionKind,
        data: Vec<u8>,
        alignment: usize,
    ) -> SectionId {
        let section = self.0.add_section(Vec::new(), name.into(), kind);
        self.0.set_section_data(section, data, alignment as u64);
        section
    }

    fn symbol(&mut self, name: &[u8], place: Option<(SectionId, usize)>, form: Form) -> SymbolId {
        let binding = if form.is_weak {
            elf::STB_WEAK
        } else {
            elf::STB_GLOBAL
        };
        let is_stub = matches!(form.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
        self.0.add_symbol(Symbol {
            name: name.to_vec(),
            value: place.map_or(0, |(_, offset)| offset as u64),
            size: if is_stub { STUB_SIZE as u64 } else { 0 },
            kind: SymbolKind::Label,
            scope: SymbolScope::Dynamic,
            weak: form.is_weak,
            section: place.map_or(SymbolSection::Undefined, |(it, _)| {
                SymbolSection::Section(it)
            }),
            flags: SymbolFlags::Elf {
                st_info: SymbolInfo::new(binding, form.kind),
                st_other: SymbolOther::from(form.visibility),
            },
        })
    }

    fn relocate(
        &mut self,
        (section, offset): (SectionId, usize),
        r_type: RelocationType,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<()> {
        let (offset, flags) = (offset as u64, RelocationFlags::Elf { r_type });
        Ok(self.0.add_relocation(
            section,
            Relocation {
                offset,
                symbol,
                addend,
                flags,
            },
        )?)
    }

    fn define_stub(&mut self, symbols: &Symbols, id: Id, stubs: SectionId) -> Option<SymbolId> {
        let (stub, entry) = (symbols.stub_behind(id)?, symbols.entry(id));
        let symbol = symbols.program.symbol(id);
        let (head, is_local) = (symbol.head, symbol.head.linkage.is_local());
        let is_nameless = is_local
            && !entry.is_in_data
            && entry.slot.is_none()
            && symbols.name(id) != symbol.name();
        let form = Form {
            kind: if head.kind == Kind::IFunc {
                elf::STT_GNU_IFUNC
            } else {
                elf::STT_FUNC
            },
            is_weak: head.linkage.is_weak() || head.linkage.is_link_once(),
            visibility: match is_local || head.visibility == Visibility::Hidden {
                true => elf::STV_HIDDEN,
                false => elf::STV_DEFAULT,
            },
        };
        let place = Some((stubs, stub as usize * STUB_SIZE));
        (!is_nameless).then(|| self.symbol(symbols.name(id), place, form))
    }
}

/// Defines `sinter.stubs`, the table `sinter.addresses`, and `sinter.find_offsets`, which puts the
/// offsets of thread-local variables into that.
pub fn stubs_object(symbols: &Symbols) -> Result<Vec<u8>> {
    let mut writer = Writer(Object::new(
        BinaryFormat::Elf,
        Architecture::X86_64,
        Endianness::Little,
    ));
    let size = stubs_size(symbols);
    let stubs = writer.section(
        ".sinter.stubs",
        SectionKind::Text,
        initial_stubs(size, 0),
        PAGE,
    );
    let table = writer.section(
        ".data",
        SectionKind::Data,
        vec![0; 8 * symbols.slots.len()],
        8,
    );
    let text = writer.section(".text", SectionKind::Text, Vec::new(), 1);
    writer.symbol(b"sinter.stubs", Some((stubs, 0)), OWN);
    writer.symbol(b"sinter.find_offsets", Some((text, 0)), OWN);
    let addresses = writer.symbol(b"sinter.addresses", Some((table, 0)), OWN);
    let trap = writer.symbol(b"sinter.trap", None, OWN);
    writer.relocate((stubs, size - STUB_SIZE + 1), elf::R_X86_64_PC32, trap, -4)?;

    for id in symbols
        .live()
        .filter(|&id| symbols.entry(id).slot.is_none())
    {
        writer.define_stub(symbols, id, stubs);
    }
    for (number, slot) in symbols.slots.iter().enumerate() {
        let is_thread_local = slot
            .id
            .is_some_and(|id| symbols.program.symbol(id).head.thread_local != 0);
        let form = Form {
            kind: if is_thread_local {
                elf::STT_TLS
            } else {
                elf::STT_NOTYPE
            },
            is_weak: slot.id.is_none_or(|id| symbols.may_be_missing(id)),
            ..REFERENCE
        };
        let defined = slot
            .id
            .and_then(|id| writer.define_stub(symbols, id, stubs));
        let symbol = defined.unwrap_or_else(|| writer.symbol(&slot.name, None, form));
        if is_thread_local {
            let code = [&LOAD[..], &[0; 4], &STORE, &[0; 4]].concat();
            let start = writer.0.append_section_data(text, &code, 1) as usize;
            writer.relocate(
                (text, start + LOAD.len()),
                elf::R_X86_64_GOTTPOFF,
                symbol,
                -4,
            )?;
            let addend = 8 * number as i64 - 4;
            writer.relocate(
                (text, start + code.len() - 4),
                elf::R_X86_64_PC32,
                addresses,
                addend,
            )?;
        } else {
            writer.relocate((table, 8 * number), elf::R_X86_64_64, symbol, 0)?;
        }
    }
    writer.0.append_section_data(text, &[RETURN], 1);
    Ok(writer.0.write()?)
}
