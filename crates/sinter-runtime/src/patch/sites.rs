//! Writes to the program's code while other threads may run it.
//!
//! A site changes by one store, of a byte on x86-64 and of an aligned word on AArch64, and keeps
//! its length. So a thread runs either the old instruction or the new one.

use core::ffi::{c_int, c_long, c_ulong};
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use super::__sinter_patch_links as links;

/// An entry of the section that `sinter_job::rewrite::PATCH_SECTION` describes.
#[repr(C)]
pub struct Site {
    code: i32,
    fallback: i32,
    idle: u32,
    jump: AtomicU32,
}

const READ_AND_RUN: c_int = 1 | 4;
const WRITE: c_int = 2;
const MADV_DONTNEED: c_int = 4;
const AT_PAGESZ: c_ulong = 6;
/// `membarrier`'s command that makes all threads fetch their code anew, and its registration.
const SYNC_CORES: c_long = 1 << 5;
const REGISTER: c_long = 1 << 6;

unsafe extern "C" {
    fn mprotect(start: usize, length: usize, protection: c_int) -> c_int;
    fn madvise(start: usize, length: usize, advice: c_int) -> c_int;
    fn syscall(number: usize, ...) -> c_long;
    safe fn getauxval(kind: c_ulong) -> usize;
    fn __clear_cache(start: usize, end: usize);
}

impl Site {
    fn address(&self) -> usize {
        (&raw const self.code as usize).wrapping_add_signed(self.code as isize)
    }

    fn read(&self) -> u32 {
        // SAFETY: the site is in readable code, and is aligned if it is a word.
        unsafe {
            match self.idle {
                0..256 => AtomicU8::from_ptr(self.address() as *mut u8)
                    .load(Relaxed)
                    .into(),
                _ => AtomicU32::from_ptr(self.address() as *mut u32).load(Relaxed),
            }
        }
    }

    /// # Safety
    /// The site's page is writable.
    unsafe fn write(&self, form: u32) {
        let address = self.address();
        // SAFETY: as above, and the caller's promise.
        unsafe {
            match self.idle {
                0..256 => AtomicU8::from_ptr(address as *mut u8).store(form as u8, Relaxed),
                _ => AtomicU32::from_ptr(address as *mut u32).store(form, Relaxed),
            }
            __clear_cache(address, address + 4);
        }
    }
}

fn all() -> &'static [Site] {
    let (first, end) = (links.first_site, links.end_of_sites);
    if first.is_null() {
        return &[];
    }
    // SAFETY: the linker put these symbols around the entries.
    unsafe { core::slice::from_raw_parts(first, end.offset_from_unsigned(first)) }
}

fn membarrier(command: c_long) -> bool {
    let nothing: c_long = 0;
    // SAFETY: it takes three numbers.
    unsafe { syscall(links.membarrier, command, nothing, nothing) == 0 }
}

/// Gives each site a form. `otherwise` gets the start and size of each page that can't be written.
fn write_all(form: impl Fn(&Site) -> u32, otherwise: impl Fn(usize, usize)) {
    let size = getauxval(AT_PAGESZ);
    let page = |site: &Site| site.address() & size.wrapping_neg();
    for sites in all().chunk_by(|a, b| page(a) == page(b)) {
        let Some(start) = sites.first().map(page) else {
            continue;
        };
        // SAFETY: the page is code, and stays executable throughout.
        unsafe {
            if mprotect(start, size, READ_AND_RUN | WRITE) == 0 {
                sites.iter().for_each(|site| site.write(form(site)));
                mprotect(start, size, READ_AND_RUN);
            } else {
                otherwise(start, size);
            }
        }
    }
}

/// Notes each site's jump. Returns whether there are any, and the kernel has what revoking needs.
pub fn prepare() -> bool {
    all()
        .iter()
        .for_each(|site| site.jump.store(site.read(), Relaxed));
    !all().is_empty() && membarrier(REGISTER)
}

pub fn make_idle() {
    write_all(|site| site.idle, |_, _| {});
}

/// Returns whether it succeeded. By then no thread can still take a site for idle.
pub fn make_jumps() -> bool {
    // A sandbox may have forbidden writing since the start. The file still has the jumps.
    let reload = |start, size| {
        // SAFETY: the page is a private copy of the file's, which takes its place again.
        unsafe { madvise(start, size, MADV_DONTNEED) };
    };
    write_all(|site| site.jump.load(Relaxed), reload);
    // If a sandbox refuses this too, changing the pages has interrupted the other threads already.
    membarrier(SYNC_CORES);
    all().iter().all(|site| site.read() != site.idle)
}
