//! Memory that the server shares with the program, and the kernel's help in waiting for each other.
//!
//! It is System V memory: that needs no descriptor, which the program might close; the kernel counts
//! its users; and `perf` looks up its addresses in a map file.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

#[derive(Clone, Copy)]
pub struct Segment {
    pub id: i32,
    pub bytes: &'static [AtomicU8],
}

impl Segment {
    /// It is zeroed, stays mapped, and goes away with its last user.
    pub fn new(size: usize) -> io::Result<Self> {
        // SAFETY: the mapping is new, has this size, and is only accessed through atomics.
        unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, size, libc::SHM_NORESERVE | 0o700);
            if id < 0 {
                return Err(io::Error::last_os_error());
            }
            let start = libc::shmat(id, std::ptr::null(), 0);
            let error = io::Error::last_os_error();
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            if start.addr() == usize::MAX {
                return Err(error);
            }
            let bytes = std::slice::from_raw_parts(start.cast(), size);
            Ok(Self { id, bytes })
        }
    }

    pub fn has_other_users(self) -> bool {
        // SAFETY: the structure is plain numbers.
        unsafe {
            let mut status: libc::shmid_ds = std::mem::zeroed();
            libc::shmctl(self.id, libc::IPC_STAT, &mut status) == 0 && status.shm_nattch > 1
        }
    }

    fn place<T>(self, offset: usize, count: usize) -> *const T {
        let place = self.bytes[offset..][..count * size_of::<T>()]
            .as_ptr()
            .cast::<T>();
        assert!(place.is_aligned());
        place
    }

    pub fn half(self, offset: usize) -> &'static AtomicU32 {
        // SAFETY: it is aligned and inside the mapping.
        unsafe { &*self.place(offset, 1) }
    }

    pub fn words(self, offset: usize, count: usize) -> &'static [AtomicU64] {
        // SAFETY: they are aligned and inside the mapping.
        unsafe { std::slice::from_raw_parts(self.place(offset, count), count) }
    }

    pub fn word(self, offset: usize) -> &'static AtomicU64 {
        &self.words(offset, 1)[0]
    }

    /// For bytes that nobody else looks at yet.
    pub fn write(self, offset: usize, bytes: &[u8]) {
        let place = self.place::<u8>(offset, bytes.len()).cast_mut();
        // SAFETY: the place is inside the mapping, which `bytes` can't borrow.
        unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Changes a branch's displacement in one store, which x86 makes atomic within a cache line.
    pub fn patch(self, offset: usize, displacement: i32) {
        #[repr(C, packed)]
        struct Unaligned(i32);
        std::sync::atomic::fence(Ordering::SeqCst);
        // SAFETY: the place is inside the mapping.
        unsafe {
            (self.place::<Unaligned>(offset, 1).cast_mut()).write_volatile(Unaligned(displacement))
        }
    }

    /// Locks a robust mutex at `offset` for as long as this thread lives.
    pub fn hold_lifeline(self, offset: usize) {
        let mutex = self.place::<libc::pthread_mutex_t>(offset, 1).cast_mut();
        // SAFETY: the mutex is inside the mapping, and is initialized before it is locked.
        unsafe {
            let mut attributes = std::mem::zeroed();
            libc::pthread_mutexattr_init(&mut attributes);
            libc::pthread_mutexattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(mutex, &attributes);
            libc::pthread_mutex_lock(mutex);
        }
    }
}

/// Calls `handler` on a thread that crashes. If it returns, the crash ends the process.
pub fn handle_crashes(handler: fn()) {
    static HANDLER: OnceLock<fn()> = OnceLock::new();
    extern "C" fn handle(signal: i32) {
        HANDLER.wait()();
        // SAFETY: neither takes a pointer.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    HANDLER.get_or_init(|| handler);
    for signal in [
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGILL,
        libc::SIGFPE,
        libc::SIGTRAP,
        libc::SIGABRT,
    ] {
        // SAFETY: the structure is plain numbers, and the handler has the type that its flags say.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = (handle as *const ()).addr();
            action.sa_flags = libc::SA_ONSTACK | libc::SA_NODEFER;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Gives this thread a stack for that handler, in case its own overflows.
pub fn prepare_for_crash() {
    let room = Vec::<u8>::with_capacity(1 << 20);
    let (start, _, size) = room.into_raw_parts();
    let stack = libc::stack_t {
        ss_sp: start.cast(),
        ss_flags: 0,
        ss_size: size,
    };
    // SAFETY: the memory is never freed.
    unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
}

fn futex(word: &AtomicU32, operation: i32, value: u32) {
    // SAFETY: the word is live, and there is no timeout.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, 0usize) };
}

/// Returns the word once it is not zero.
pub fn wait_for(word: &AtomicU32) -> u32 {
    loop {
        match word.load(Ordering::Acquire) {
            0 => futex(word, libc::FUTEX_WAIT, 0),
            value => return value,
        }
    }
}

pub fn wake_all(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32);
}
