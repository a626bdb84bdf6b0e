//! System calls and memory, without the C library.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// In the order of the table in the assembly.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "train"), allow(dead_code))]
#[repr(usize)]
pub enum Call {
    Mmap,
    Munmap,
    Getpid,
    Gettid,
    Tgkill,
    Getrandom,
    Openat,
    Close,
    Write,
    Mkdirat,
    Renameat,
    Unlinkat,
    Faccessat,
}

pub static RAN_OUT: AtomicBool = AtomicBool::new(false);

/// The error is the kernel's number.
///
/// # Safety
/// The arguments are fit for the call.
pub unsafe fn call<const N: usize>(call: Call, arguments: [usize; N]) -> Result<usize, usize> {
    unsafe extern "C" {
        fn __sinter_syscall(a: usize, b: usize, c: usize, d: usize, e: usize, call: Call) -> usize;
    }
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller's promise.
    let result = unsafe { __sinter_syscall(at(0), at(1), at(2), at(3), at(4), call) };
    match result.wrapping_neg() {
        error @ 1..4096 => Err(error),
        _ => Ok(result),
    }
}

pub fn process_id() -> usize {
    // SAFETY: it takes no arguments.
    unsafe { call(Call::Getpid, []) }.unwrap_or(0)
}

pub fn thread_id() -> usize {
    // SAFETY: it takes no arguments.
    unsafe { call(Call::Gettid, []) }.unwrap_or(0)
}

pub fn has_ended(process: usize, thread: usize) -> bool {
    const NO_SUCH_PROCESS: usize = 3;
    // SAFETY: signal 0 is never sent.
    unsafe { call(Call::Tgkill, [process, thread, 0]) == Err(NO_SUCH_PROCESS) }
}

pub fn random() -> u64 {
    const WITHOUT_WAITING: usize = 1;
    let mut bits = 0u64;
    let address = &raw mut bits as usize;
    // SAFETY: there is room for eight bytes.
    _ = unsafe { call(Call::Getrandom, [address, 8, WITHOUT_WAITING]) };
    bits ^ address as u64
}

/// Fresh memory, which costs nothing until it is touched.
///
/// # Safety
/// All zeros are a valid `T`.
pub unsafe fn reserve<T>(count: usize) -> Option<&'static mut [T]> {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
    let size = (count * size_of::<T>()).max(1);
    let arguments = [0, size, READ_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, !0];
    // SAFETY: the kernel chooses the address.
    let Ok(address) = (unsafe { call(Call::Mmap, arguments) }) else {
        RAN_OUT.store(true, Relaxed);
        return None;
    };
    // SAFETY: the memory is zeroed, aligned to a page and nobody else's.
    Some(unsafe { core::slice::from_raw_parts_mut(address as *mut T, count) })
}

/// Room for one value that stays for good.
pub fn place<T>() -> Option<&'static mut core::mem::MaybeUninit<T>> {
    // SAFETY: it need not be initialized.
    unsafe { reserve(1) }?.first_mut()
}
