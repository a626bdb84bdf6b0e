//! Where things are in the *arena*, the memory that the server and the program share.

/// Defines constants, and the same for the assembler.
macro_rules! shared {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: usize = $value;)*

        pub fn for_assembler() -> String {
            [$(format!(".set .L{}, {}\n", stringify!($name), $name)),*].concat()
        }
    };
}

const MEGABYTE: usize = 1 << 20;
pub const PAGE: usize = 4096;

shared! {
    /// The one request that is being served, or zero.
    MAILBOX = 0;
    /// Once it is not zero, the program prints [`MESSAGE`] and ends.
    MESSAGE_LENGTH = 4;
    IS_ATTACHED = 8;
    /// How the program maps code.
    PROTECTION = 12;
    ARENA_ADDRESS = 16;
    STUBS_ADDRESS = 24;
    /// How many of [`DEBUG_ENTRIES`] are complete.
    DEBUG_ENTRY_COUNT = 32;
    /// The process that must say when it exits, if any.
    REPORTING_PROCESS = 36;
    NEXT_NOTE = 40;
    /// Code has been changed because a library came.
    IS_REPAIRED = 44;
    /// A robust mutex, which the kernel marks when the server dies.
    LIFELINE = 64;
    /// How many more events the burst takes. They fill [`BURST_LOG`] from its end.
    BURST_ROOM = 128;
    /// The thread that the burst follows, or zero.
    BURST_OWNER = 136;
    MESSAGE = 1024;
    /// An event is a slot with the stack pointer's low half above it, a target and a vtable.
    BURST_LOG = PAGE;
    /// A note has a process's id and a path that it will load. With an id of zero it is an answer.
    NOTES = MEGABYTE;
    NOTE_SIZE = PAGE;
    NOTE_PATH = 4;
    NOTE_COUNT = 256;
    /// What the image's table of addresses holds once it is relocated.
    ADDRESSES = 2 * MEGABYTE;
    /// A word for each probe.
    COUNTERS = ADDRESSES + 16 * MEGABYTE;
    VARIABLES = COUNTERS + 32 * MEGABYTE;
    /// From here on the program can't write.
    UNWIND_INDEX = VARIABLES + 8 * MEGABYTE;
    DEBUG_ENTRIES = UNWIND_INDEX + 8 * MEGABYTE;
    CONSTANTS = DEBUG_ENTRIES + 16 * MEGABYTE;
    CODE = CONSTANTS + 128 * MEGABYTE;
    END = CODE + 128 * MEGABYTE;

    ATTACH = 1;
    FINISH = 2;
    LOADED = 3;
    FIRST_NOTE = FIRST_STUB - NOTE_COUNT;
    /// This and the requests after it ask for the code of a stub.
    FIRST_STUB = 1024;

    /// A stub starts with a jump, at first to its call of the trap.
    STUB_SIZE = 16;
    STUB_CALL = 8;
    DEBUG_ENTRY_SIZE = 32;
}

/// The length of a direct jump or call, all of which but one byte is the displacement.
pub const BRANCH_SIZE: usize = 5;
pub const JUMP: u8 = 0xe9;
