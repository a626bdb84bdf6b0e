//! Keeps guard-free virtual calls right when code arrives that the link never saw.
//!
//! In the file each site jumps to its fallback, so the program is right if nothing here works. At
//! the start, sites are made idle if only the system's libraries are loaded. Before any other can
//! run they become jumps again, for good.

mod sites;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::system_files::is_system_file;
use sites::Site;

assembly!();

/// What differs between architectures, and what Rust can't name.
#[repr(C)]
struct Links {
    first_site: *mut Site,
    end_of_sites: *mut Site,
    membarrier: usize,
    /// Our own definitions of [`HOOKS`].
    hooks: [*mut c_void; 3],
}

/// The start of `dl_phdr_info`.
#[repr(C)]
struct Loaded {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    rest: [u64; 6],
}

const HOOKS: [&CStr; 3] = [c"dlopen", c"dlmopen", c"__gmon_start__"];
const RTLD_DEFAULT: isize = 0;
const RTLD_NEXT: isize = -1;

type Visit = extern "C" fn(&Loaded, usize, &mut usize) -> c_int;

unsafe extern "C" {
    safe static __sinter_patch_links: Links;
    // These only jump to the functions below. They start as indirect branches may require.
    safe fn __sinter_enter_visit(loaded: &Loaded, size: usize, position: &mut usize) -> c_int;
    safe fn __sinter_enter_revoke();

    safe fn dl_iterate_phdr(visit: Visit, position: &mut usize) -> c_int;
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
    fn pthread_once(once: *mut c_int, run: extern "C" fn()) -> c_int;
    fn write(file: c_int, bytes: *const u8, length: usize) -> isize;
    safe fn abort() -> !;
}

/// Some site may be idle.
static IS_TRUSTING: AtomicBool = AtomicBool::new(false);
static mut REVOKED: c_int = 0;

fn look_up(handle: isize, name: &CStr) -> *mut c_void {
    // SAFETY: the handle is one of the two special ones.
    unsafe { dlsym(handle, name.as_ptr()) }
}

/// Stops at the first file that isn't as the link knew it.
#[unsafe(no_mangle)]
extern "C" fn __sinter_visit(loaded: &Loaded, _: usize, position: &mut usize) -> c_int {
    const LOAD: u32 = 1;
    const EXECUTE: u32 = 1;
    const READ: u32 = 4;
    *position += 1;
    if *position > 1 {
        // SAFETY: the loader gives a terminated name.
        let path = unsafe { CStr::from_ptr(loaded.path) };
        return (!is_system_file(path.to_bytes())).into();
    }
    // SAFETY: the loader gives that many segments.
    let segments =
        unsafe { core::slice::from_raw_parts(loaded.segments, loaded.segment_count.into()) };
    let is_odd =
        |it: &Segment| it.kind == LOAD && it.flags & EXECUTE != 0 && it.flags != READ | EXECUTE;
    segments.iter().any(is_odd).into()
}

fn knows_all_code() -> bool {
    dl_iterate_phdr(__sinter_enter_visit, &mut 0) == 0
}

/// Runs before any library's constructor, and so before there are threads.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sinter_patch_start(
    _: c_int,
    _: *const *const c_char,
    mut environment: *const *const c_char,
) {
    // SAFETY: the loader passes the environment, which ends with a null pointer.
    unsafe {
        while !(*environment).is_null() {
            // Auditing libraries are in a list of their own.
            if CStr::from_ptr(*environment)
                .to_bytes()
                .starts_with(b"LD_AUDIT=")
            {
                return;
            }
            environment = environment.add(1);
        }
    }
    let mut hooks = HOOKS.iter().zip(__sinter_patch_links.hooks);
    if knows_all_code()
        && hooks.all(|(name, own)| look_up(RTLD_DEFAULT, name) == own)
        && sites::prepare()
    {
        IS_TRUSTING.store(true, SeqCst);
        sites::make_idle();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __sinter_revoke() {
    IS_TRUSTING.store(!sites::make_jumps(), SeqCst);
}

/// Returns whether all sites are jumps. A second thread waits for the first.
fn revoke() -> bool {
    if IS_TRUSTING.load(SeqCst) {
        // SAFETY: only the C library touches the variable.
        unsafe { pthread_once(&raw mut REVOKED, __sinter_enter_revoke) };
    }
    !IS_TRUSTING.load(SeqCst)
}

fn complain() {
    let message =
        b"sinter: cannot load a library, since this program can no longer patch its code\n";
    // SAFETY: the message is that long.
    unsafe { write(2, message.as_ptr(), message.len()) };
}

/// The C library's `dlopen` (0) or `dlmopen` (1), or null if it must not be called.
#[unsafe(no_mangle)]
extern "C" fn __sinter_before_load(hook: usize, path: *const c_char) -> *mut c_void {
    if !path.is_null() && !revoke() {
        complain();
        return null_mut();
    }
    look_up(RTLD_NEXT, HOOKS[hook & 1])
}

/// Each library calls this before its constructors, however it was loaded.
#[unsafe(no_mangle)]
extern "C" fn __sinter_before_constructors() {
    if IS_TRUSTING.load(SeqCst) && !knows_all_code() && !revoke() {
        complain();
        abort()
    }
}
