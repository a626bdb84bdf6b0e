//! Writes a run and its map, in a way that is safe in a signal handler and leaves `errno` alone.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::collect::system::{self, Call, call};
use crate::collect::{self, Process};
use crate::protocol::{Address, MAP_EXTENSION, RUN_EXTENSION};

const WORKING_FOLDER: usize = -100isize as usize;
const CLOSE_ON_EXEC: usize = 0o2000000;
const INTERRUPTED: usize = 4;
const NO_MEMORY: usize = 12;
const NAME_TOO_LONG: usize = 36;
const BUFFER_SIZE: usize = 1 << 16;

/// The error is the kernel's number.
type Result<T> = core::result::Result<T, usize>;

/// Returns false after a message.
pub fn write_run(folder: &CStr, map_id: u64, map: &[u8], addresses: &[Address]) -> bool {
    let result = match Process::existing() {
        _ if collect::is_incomplete() => Err(NO_MEMORY),
        None => Ok(()),
        Some(process) => with_buffer(|buffer| {
            let folder = open_folder(folder, buffer)?;
            let name = Name::new().hex(map_id).text(".").text(MAP_EXTENSION);
            // SAFETY: the name is terminated.
            if unsafe { call(Call::Faccessat, [folder.0, name.address(), 0]) }.is_err() {
                folder.replace(&name, |file| file.write(map))?;
            }
            // A later run of the same process includes this one, and takes its place.
            let name = Name::new().hex(map_id).text("-").decimal(process.id as u64);
            let name = name.text("-").hex(process.nonce).text(".");
            folder.replace(&name.text(RUN_EXTENSION), |file| {
                let (mut used, mut result) = (0, Ok(()));
                collect::snapshot(map_id, addresses, |word| {
                    if used == buffer.len() {
                        (used, result) = (0, result.and_then(|()| file.write(buffer)));
                    }
                    buffer[used..used + 8].copy_from_slice(&word.to_le_bytes());
                    used += 8;
                });
                result.and_then(|()| file.write(&buffer[..used]))
            })
        }),
    };
    if let Err(error) = result {
        let number = Name::new().text(": error ").decimal(error as u64);
        let number = &number.bytes[..number.length];
        complain(&[b"cannot write a profile into ", folder.to_bytes(), number]);
    }
    result.is_ok()
}

pub fn complain(parts: &[&[u8]]) {
    let errors = core::mem::ManuallyDrop::new(File(2));
    _ = errors.write(b"sinter: ");
    parts.iter().for_each(|part| _ = errors.write(part));
    _ = errors.write(b"\n");
}

fn with_buffer(work: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
    // SAFETY: zero is a byte.
    let buffer = unsafe { system::reserve::<u8>(BUFFER_SIZE) }.ok_or(NO_MEMORY)?;
    let result = work(buffer);
    // SAFETY: the buffer is not used again.
    _ = unsafe { call(Call::Munmap, [buffer.as_ptr() as usize, BUFFER_SIZE]) };
    result
}

/// Makes the folder and its parents first. `buffer` is zeroed.
fn open_folder(path: &CStr, buffer: &mut [u8]) -> Result<File> {
    const ONLY_PATH: usize = 0o10000000;
    let path = path.to_bytes_with_nul();
    let copy = buffer.get_mut(..path.len()).ok_or(NAME_TOO_LONG)?;
    let mut made = Ok(0);
    for (at, &byte) in path.iter().enumerate() {
        if matches!(byte, b'/' | 0) {
            // SAFETY: the rest of the buffer is still zero.
            made = unsafe {
                call(
                    Call::Mkdirat,
                    [WORKING_FOLDER, copy.as_ptr() as usize, 0o777],
                )
            };
        }
        copy[at] = byte;
    }
    let arguments = [
        WORKING_FOLDER,
        path.as_ptr() as usize,
        ONLY_PATH | CLOSE_ON_EXEC,
    ];
    // SAFETY: the path is terminated.
    let opened = unsafe { call(Call::Openat, arguments) };
    opened
        .map(File)
        .map_err(|error| made.err().unwrap_or(error))
}

struct File(usize);

impl File {
    fn write(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // SAFETY: the length is the slice's.
            match unsafe { call(Call::Write, [self.0, bytes.as_ptr() as usize, bytes.len()]) } {
                Ok(written) => bytes = &bytes[written..],
                Err(INTERRUPTED) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Gives this folder a file that is never seen half written.
    fn replace(&self, name: &Name, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        const CREATE_NEW: usize = 0o301;
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let unique = system::random().wrapping_add(SERIAL.fetch_add(1, Relaxed));
        let temporary = Name::new().text(".").decimal(system::thread_id() as u64);
        let temporary = temporary.text("-").hex(unique);
        let (old, new) = (temporary.address(), name.address());
        // SAFETY: both names are terminated.
        unsafe {
            let file = call(
                Call::Openat,
                [self.0, old, CREATE_NEW | CLOSE_ON_EXEC, 0o666],
            )?;
            let filled = fill(&File(file));
            let renamed = filled.and_then(|()| call(Call::Renameat, [self.0, old, self.0, new]));
            if renamed.is_err() {
                _ = call(Call::Unlinkat, [self.0, old, 0]);
            }
            renamed.map(drop)
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is not used again.
        _ = unsafe { call(Call::Close, [self.0]) };
    }
}

/// A short text that ends in a zero byte.
struct Name {
    bytes: [u8; 80],
    length: usize,
}

impl Name {
    fn new() -> Self {
        Self {
            bytes: [0; _],
            length: 0,
        }
    }

    fn text(mut self, text: &str) -> Self {
        self.bytes[self.length..][..text.len()].copy_from_slice(text.as_bytes());
        self.length += text.len();
        self
    }

    fn hex(self, number: u64) -> Self {
        self.digits(number, 16, 16)
    }

    fn decimal(self, number: u64) -> Self {
        self.digits(
            number,
            10,
            number.checked_ilog10().unwrap_or(0) as usize + 1,
        )
    }

    fn digits(mut self, mut number: u64, base: u64, width: usize) -> Self {
        for digit in self.bytes[self.length..][..width].iter_mut().rev() {
            *digit = b"0123456789abcdef"[(number % base) as usize];
            number /= base;
        }
        self.length += width;
        self
    }

    fn address(&self) -> usize {
        self.bytes.as_ptr() as usize
    }
}
