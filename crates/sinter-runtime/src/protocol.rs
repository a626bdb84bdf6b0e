//! What the collector, the code that is instrumented for it and the reader of its runs agree on.

/// Each thread has an array of 32-bit counters, with at most this many *slots*.
pub const SLOT_LIMIT: u32 = 1 << 26;

/// A probe is known by its slot, to which it adds one of these if it brings values.
pub const SITE: u32 = 1 << 26;
pub const LOOP: u32 = 1 << 27;

/// The first of the two slots where the probe of a loop adds up its iterations.
pub const fn sum_slot(slot: u32) -> u32 {
    (slot + 2) & !1
}

/// An entry of the section `sinter_addresses`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Address {
    pub address: u64,
    /// The number of a function or of a variable in the map.
    pub number: u32,
    /// Zero for a function.
    pub size: u32,
}

/// The start of `__sinter_training`. The folder's name follows with a zero byte, and then the map.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Training {
    pub map_id: u64,
    pub map_size: u64,
    pub slots: u32,
    pub is_library: u32,
}

pub const MAP_EXTENSION: &str = "sinter-map";
pub const RUN_EXTENSION: &str = "sinter-run";

/// A run is 64-bit words: these two, the map's id, the mean number of probes between two kept
/// bursts, records, and a checksum of all that.
pub const RUN_MAGIC: u64 = u64::from_le_bytes(*b"SINTERUN");
pub const RUN_VERSION: u64 = 1;

/// A record's first word has one of these in its low half, and a number in its high half.
pub mod record {
    /// Of a slot. Then comes a count to add to it. Slots are listed in the order of first use.
    pub const COUNT: u32 = 1;
    /// Of a site's slot. Then come a target, a vtable and about how many calls had the two.
    pub const CALLEE: u32 = 2;
    /// Of a function or variable. Then come its address, and its size or zero.
    pub const ADDRESS: u32 = 3;
    /// Of the number of words that follow. Each event has a word with its slot in the low half and
    /// the stack pointer's low bits in the high half. A loop's has another with its iterations, and
    /// a site's one with the ordinal of a callee record, counting from 1.
    pub const BURST: u32 = 4;
}

/// Takes one more word into a checksum, which starts at zero.
#[inline]
pub const fn checksum(sum: u64, word: u64) -> u64 {
    (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
