//! The bitstream container: bits, abbreviations, records and blocks.

mod abbreviation;
mod cursor;
mod reader;
mod shapes;
mod writer;

pub use abbreviation::{Abbreviations, BlockInfo, Encoding};
pub use cursor::Cursor;
pub use reader::{Block, Entry, Extent, RecordIndex};
pub use shapes::{Shape, Shapes};
pub use writer::{Mark, Writer};

const END_BLOCK: u32 = 0;
const ENTER_BLOCK: u32 = 1;
const DEFINE_ABBREVIATION: u32 = 2;
const UNABBREVIATED: u32 = 3;
/// The id of the first abbreviation that a block defines or inherits.
pub const FIRST_ABBREVIATION: u32 = 4;
/// The width of abbreviation ids outside all blocks.
pub const TOP_WIDTH: u32 = 2;

/// The continuation bits of ten 6-bit VBR chunks.
const VBR6_MORE: u64 = 0x0820_8208_2082_0820;
