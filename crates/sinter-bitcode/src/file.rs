//! The top level of a bitcode file: its wrapper, modules, string table and symbol table.

use crate::codes::{block, misc};
use crate::stream::{
    Block, BlockInfo, Cursor, Encoding, Extent, FIRST_ABBREVIATION, TOP_WIDTH, Writer,
};
use crate::{Error, Result};

pub const MAGIC: &[u8; 4] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8; 4] = b"\xde\xc0\x17\x0b";

/// One module of a file.
#[derive(Debug, Clone)]
pub struct ModuleLocation<'a> {
    /// The stream that `extent` counts from: the file without its wrapper.
    pub bytes: &'a [u8],
    pub extent: Extent,
    /// Such as `LLVM22.1.8`; empty before LLVM 3.8.
    pub producer: String,
    /// Empty before LLVM 5.
    pub strtab: &'a [u8],
}

#[derive(Debug, Clone, Default)]
pub struct File<'a> {
    pub modules: Vec<ModuleLocation<'a>>,
    /// The first symbol table, if any. It covers all modules only if its own count says so.
    pub symtab: Option<&'a [u8]>,
}

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// The major version of the LLVM that wrote the first module, if it says.
pub fn llvm_major(bytes: &[u8]) -> Option<u32> {
    File::read(bytes).ok()?.modules.first()?.llvm_major()
}

impl ModuleLocation<'_> {
    pub fn llvm_major(&self) -> Option<u32> {
        self.producer
            .strip_prefix("LLVM")?
            .split('.')
            .next()?
            .trim()
            .parse()
            .ok()
    }
}

impl<'a> File<'a> {
    /// Finds the modules, of which there is at least one, without entering them.
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let bytes = unwrap(file)?;
        let limit = bytes.len() as u64 * 8;
        let mut cursor = Cursor::new(bytes, 32);
        let mut result = Self::default();
        let mut producer = String::new();
        let mut with_strtab = 0;
        while let Some(rest) = bytes.get((cursor.position / 8) as usize..) {
            // Archivers and linkers pad bitcode, and concatenate it.
            if rest.len() <= 8 || rest.iter().all(|&byte| byte == 0) {
                break;
            } else if rest.starts_with(MAGIC) {
                cursor.position += 32;
                continue;
            } else if cursor.fixed(TOP_WIDTH) != 1 {
                return Err(Error::malformed("expected a block at the top level"));
            }
            let extent = Extent::read(&mut cursor, limit)?;
            match extent.id {
                block::IDENTIFICATION => producer = read_producer(bytes, extent)?,
                block::MODULE => {
                    let producer = std::mem::take(&mut producer);
                    result.modules.push(ModuleLocation {
                        bytes,
                        extent,
                        producer,
                        strtab: &[],
                    });
                }
                block::STRTAB => {
                    let strtab = read_blob(bytes, extent)?;
                    result.modules[with_strtab..]
                        .iter_mut()
                        .for_each(|module| module.strtab = strtab);
                    with_strtab = result.modules.len();
                }
                block::SYMTAB if result.symtab.is_none() => {
                    result.symtab = Some(read_blob(bytes, extent)?)
                }
                _ => {}
            }
        }
        let lacks_strtab = |module: &ModuleLocation<'_>| module.llvm_major() >= Some(5);
        if result.modules.is_empty() || !producer.is_empty() {
            return Err(Error::new("truncated bitcode: the module is missing"));
        } else if result.modules[with_strtab..].iter().any(lacks_strtab) {
            return Err(Error::new("truncated bitcode: the string table is missing"));
        }
        Ok(result)
    }
}

fn unwrap(mut bytes: &[u8]) -> Result<&[u8]> {
    if bytes.starts_with(WRAPPER_MAGIC) {
        let mut header = Cursor::new(bytes, 64);
        let (offset, size) = (header.fixed(32) as usize, header.fixed(32) as usize);
        bytes = bytes
            .get(offset..offset + size)
            .ok_or_else(Error::truncated)?;
    }
    match bytes {
        [] => Err(Error::new("the file is empty")),
        _ if bytes.starts_with(MAGIC) => Ok(bytes),
        _ => Err(Error::new("not LLVM bitcode")),
    }
}

fn read_producer(bytes: &[u8], extent: Extent) -> Result<String> {
    let mut block = Block::open(bytes, extent, BlockInfo::NONE);
    let mut operands = Vec::new();
    let mut producer = String::new();
    while let Some(code) = block.read_next(&mut operands)? {
        match code {
            misc::PRODUCER => {
                producer = operands
                    .iter()
                    .map(|&byte| char::from(byte as u8))
                    .collect()
            }
            misc::EPOCH if operands != [0] => {
                return Err(Error::new(format_args!(
                    "written by {producer:?}, in an unknown epoch of the format"
                )));
            }
            _ => {}
        }
    }
    Ok(producer)
}

fn read_blob(bytes: &[u8], extent: Extent) -> Result<&[u8]> {
    let mut block = Block::open(bytes, extent, BlockInfo::NONE);
    while block.read_next(&mut Vec::new())?.is_some() {}
    Ok(block.blob())
}

/// Starts a file: the magic number and the block that names its producer.
pub fn begin(producer: &str) -> Writer {
    let mut writer = Writer::new(TOP_WIDTH);
    writer.fixed(u32::from_le_bytes(*MAGIC).into(), 32);
    let mark = writer.enter(block::IDENTIFICATION, 3);
    writer.text_record(misc::PRODUCER, producer.as_bytes());
    writer.record(misc::EPOCH, &[0]);
    writer.leave(mark);
    writer
}

/// Writes a string table or a symbol table, as `block` says.
pub fn write_table(writer: &mut Writer, block: u32, table: Vec<u8>) {
    let mark = writer.enter(block, 3);
    writer.define_abbreviation(&[Encoding::Literal(misc::BLOB), Encoding::Blob]);
    writer.abbreviated(FIRST_ABBREVIATION, &[]);
    writer.blob(vec![table]);
    writer.leave(mark);
}

/// The header that Apple's tools want before a stream of `size` bytes, and the padding after it.
pub fn wrapper(size: u32, cpu_type: u32) -> (Vec<u8>, Vec<u8>) {
    let header = [u32::from_le_bytes(*WRAPPER_MAGIC), 0, 20, size, cpu_type]
        .map(u32::to_le_bytes)
        .concat();
    let padding = vec![0; (size as usize + header.len()).wrapping_neg() % 16];
    (header, padding)
}
