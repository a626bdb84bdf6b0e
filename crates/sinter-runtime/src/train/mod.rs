//! Makes a program or library a training build: it writes its run when it ends or is asked to.

mod files;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::collect::{self, Setup, system};
use crate::protocol::{Address, Training};

assembly!(shared);

/// Symbols that may be missing, which Rust can't name.
#[repr(C)]
struct Links {
    /// It is missing if lld took no bitcode into the link after all.
    training: *const Training,
    first_address: *const Address,
    end_of_addresses: *const Address,
    dladdr: Option<unsafe extern "C" fn(*const c_void, &mut [*const c_char; 4]) -> c_int>,
    dlopen: Option<unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void>,
}

#[repr(C)]
struct SignalAction {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

type Hook = Option<unsafe extern "C" fn()>;
type Handler = unsafe extern "C" fn(c_int, *mut c_void, *mut c_void);

unsafe extern "C" {
    safe static __sinter_links: Links;
    // These two only jump to the functions below. They start as indirect branches may require.
    fn __sinter_enter_child();
    fn __sinter_enter_signal(signal: c_int, info: *mut c_void, context: *mut c_void);

    fn secure_getenv(name: *const c_char) -> *const c_char;
    fn pthread_atfork(before: Hook, in_parent: Hook, in_child: Hook) -> c_int;
    fn sigaction(signal: c_int, new: &SignalAction, old: &mut SignalAction) -> c_int;
}

/// A copy of `SINTER_PROFILE_DIR`, since servers overwrite their environment.
static FOLDER: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());
static EARLIER_HANDLER: AtomicUsize = AtomicUsize::new(0);

fn training() -> Option<&'static Training> {
    // SAFETY: the linker made it.
    unsafe { __sinter_links.training.as_ref() }
}

fn addresses() -> &'static [Address] {
    let (first, end) = (
        __sinter_links.first_address,
        __sinter_links.end_of_addresses,
    );
    if first.is_null() {
        return &[];
    }
    // SAFETY: they are the ends of a section that holds nothing else.
    unsafe { core::slice::from_raw_parts(first, end.offset_from_unsigned(first)) }
}

#[unsafe(no_mangle)]
extern "C" fn __sinter_setup() -> Setup {
    let (mut start, mut end) = (u64::MAX, 0);
    for variable in addresses().iter().filter(|entry| entry.size > 0) {
        start = start.min(variable.address);
        end = end.max(variable.address + u64::from(variable.size));
    }
    Setup {
        slots: training().map_or(0, |training| training.slots),
        constants: [start, end],
    }
}

/// The first constructor.
#[unsafe(no_mangle)]
extern "C" fn __sinter_start() {
    let Some(training) = training() else {
        return;
    };
    // SAFETY: the hook is right for a child, and the C library drops it if this code is unloaded.
    unsafe { pthread_atfork(None, None, Some(__sinter_enter_child)) };
    if let Some(folder) = variable(c"SINTER_PROFILE_DIR")
        // SAFETY: zero is a byte.
        && let Some(copy) = unsafe { system::reserve::<u8>(folder.len() + 1) }
    {
        copy[..folder.len()].copy_from_slice(folder);
        FOLDER.store(copy.as_mut_ptr().cast(), Relaxed);
    }
    match variable(c"SINTER_PROFILE_PERIOD").map(number) {
        Some(Some(period)) => collect::set_period(period),
        Some(None) => files::complain(&[b"SINTER_PROFILE_PERIOD is not a number"]),
        None => {}
    }
    let signal = variable(c"SINTER_PROFILE_SIGNAL").map(|name| {
        match name.strip_prefix(b"SIG").unwrap_or(name) {
            b"USR1" => Some(10),
            b"USR2" => Some(12),
            _ => number(name),
        }
    });
    if signal.is_some_and(|signal| !signal.is_some_and(|it| listen(it as c_int, training))) {
        files::complain(&[
            b"SINTER_PROFILE_SIGNAL is not USR1, USR2 or a catchable signal's number",
        ]);
    }
}

fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: the result is null or a string, and is used before the environment can change.
    let value = unsafe { CStr::from_ptr(secure_getenv(name.as_ptr()).as_ref()?) };
    Some(value.to_bytes()).filter(|value| !value.is_empty())
}

fn number(text: &[u8]) -> Option<u32> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Each library's handler calls the one before it, so none of them may be unloaded.
fn listen(signal: c_int, training: &Training) -> bool {
    const WITH_INFO_AND_RESTART: c_int = 0x1000_0004;
    const LAZY_IF_LOADED_FOR_GOOD: c_int = 0x1005;
    let action = |handler| SignalAction {
        handler,
        mask: [0; 16],
        flags: WITH_INFO_AND_RESTART,
        restorer: 0,
    };
    let (new, mut old) = (action(__sinter_enter_signal as Handler as usize), action(0));
    // SAFETY: glibc and musl lay the structure out like this.
    if unsafe { sigaction(signal, &new, &mut old) } != 0 {
        return false;
    }
    EARLIER_HANDLER.store(old.handler, Relaxed);
    if let (1, Some(dladdr), Some(dlopen)) = (
        training.is_library,
        __sinter_links.dladdr,
        __sinter_links.dlopen,
    ) {
        let mut info = [null(); 4];
        // SAFETY: the first of the four pointers that `dladdr` gives is the library's path.
        unsafe {
            if dladdr((&raw const *training).cast(), &mut info) != 0 {
                dlopen(info[0], LAZY_IF_LOADED_FOR_GOOD);
            }
        }
    }
    true
}

#[unsafe(no_mangle)]
extern "C" fn __sinter_child() {
    collect::forget();
}

#[unsafe(no_mangle)]
extern "C" fn __sinter_signal(signal: c_int, info: *mut c_void, context: *mut c_void) {
    __sinter_dump();
    // 0 and 1 stand for the default action and for ignoring the signal.
    if let handler @ 2.. = EARLIER_HANDLER.load(Relaxed) {
        // SAFETY: `sigaction` gave this handler, which may ignore the last two arguments.
        unsafe { core::mem::transmute::<usize, Handler>(handler)(signal, info, context) }
    }
}

/// The last destructor, and what `sinter_profile_dump` does. Returns 0, or -1 after a message.
#[unsafe(no_mangle)]
extern "C" fn __sinter_dump() -> c_int {
    let Some(training) = training() else {
        return 0;
    };
    // SAFETY: the linker put the folder and the map there, and `FOLDER` is null or a string.
    let (folder, map) = unsafe {
        let linked = CStr::from_ptr(__sinter_links.training.add(1).cast());
        let map = linked.as_ptr().add(linked.count_bytes() + 1).cast::<u8>();
        let chosen = FOLDER.load(Relaxed).cast_const();
        let folder = if chosen.is_null() {
            linked
        } else {
            CStr::from_ptr(chosen)
        };
        let map = core::slice::from_raw_parts(map, training.map_size as usize);
        (folder, map)
    };
    -c_int::from(!files::write_run(folder, training.map_id, map, addresses()))
}
