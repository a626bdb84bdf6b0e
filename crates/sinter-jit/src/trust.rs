//! What optimized code assumes of the program's classes, and its repair when a library arrives.
//!
//! While only the system's libraries are loaded, a call that names its class needs no guard if the
//! class has one such method. A subclass can be compiled so that nothing in its library shows it,
//! so any other library ends that trust, for good, before it runs. Then all code that assumed
//! something gets no more calls. An invocation that is under way goes on where its receiver
//! *preexisted* and can't have been replaced; its other calls are *patched* to their fallback.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use anyhow::Result;
use sinter_runtime::system_files::is_system_file;

use crate::engine::{Engine, State};
use crate::layout::{IS_REPAIRED, NOTE_PATH, NOTE_SIZE, NOTES};
use crate::stats::Reason;
use crate::symbols::Symbols;

/// The definitions of `hooks.s`, which libraries must find.
pub const HOOKS: [&str; 3] = ["dlopen", "dlmopen", "__gmon_start__"];

/// What all versions of one function have assumed, since any of them may still be running.
#[derive(Debug, Default)]
pub struct Assumptions {
    pub preexisting_calls: usize,
    /// Places in the arena.
    pub sites: Vec<usize>,
}

impl Assumptions {
    pub fn is_empty(&self) -> bool {
        self.preexisting_calls == 0 && self.sites.is_empty()
    }
}

/// Whether some call names its class, and the hooks would hear of every library.
pub fn is_possible(symbols: &Symbols, has_native_objects: bool) -> bool {
    let has = |name: &str| symbols.find(name.as_bytes()).is_some();
    (has("llvm.type.test") || has("llvm.public.type.test"))
        && !has_native_objects
        && HOOKS.iter().all(|name| !has(name) || symbols.imports(name))
}

/// Whether a process that has just started has no code but its own and the system's.
pub fn has_only_system_libraries(process: u32) -> bool {
    let folder = PathBuf::from(format!("/proc/{process}"));
    let (Ok(maps), Ok(own)) = (
        std::fs::read(folder.join("maps")),
        folder.join("exe").read_link(),
    ) else {
        return false;
    };
    maps.split(|&byte| byte == b'\n').all(|line| {
        let is_code =
            (line.split(|&byte| byte == b' ').nth(1)).is_some_and(|rights| rights.contains(&b'x'));
        let path = line
            .iter()
            .position(|&byte| byte == b'/')
            .map(|start| &line[start..]);
        let is_known = |path: &[u8]| {
            is_system_file(path) || path == own.as_os_str().as_bytes() || path.starts_with(b"/SYSV")
        };
        !is_code || path.is_none_or(is_known)
    })
}

impl Engine {
    /// Replaces all code that depends on the classes known so far.
    pub fn end_trust(&self, state: &mut State) {
        if !std::mem::take(&mut state.is_trusting) {
            return;
        }
        for stub in 0..state.functions.len() as u32 {
            if !state.function(stub).assumptions.is_empty() {
                self.discard(state, stub, Reason::LibraryLoaded);
                self.arena.half(IS_REPAIRED).store(1, Ordering::SeqCst);
            }
        }
    }

    /// The program is about to load the path in this note. If that is bitcode, `compile` gives a
    /// library to load instead.
    pub fn before_load(&self, note: usize, compile: impl FnOnce(&Path) -> Result<Option<PathBuf>>) {
        let start = NOTES + note * NOTE_SIZE;
        let letters = self.arena.bytes[start + NOTE_PATH..start + NOTE_SIZE].iter();
        let path: Vec<u8> = letters
            .map(|it| it.load(Ordering::Relaxed))
            .take_while(|&it| it != 0)
            .collect();
        if !is_system_file(&path) {
            self.end_trust(&mut self.state());
        }
        // Without a slash it is a name for the dynamic linker to search for.
        if !path.contains(&b'/') {
            return;
        }
        let (process, path) = (self.arena.half(start), Path::new(OsStr::from_bytes(&path)));
        let folder = format!("/proc/{}/cwd", process.load(Ordering::Relaxed));
        let mut instead = match compile(&Path::new(&folder).join(path)) {
            Ok(None) => return,
            Ok(Some(library)) => library.into_os_string().into_encoded_bytes(),
            // There is no such file, and `dlerror` will say so with its name.
            Err(cause) => {
                format!("{}/(Sinter cannot compile it: {cause:#})", path.display()).into()
            }
        };
        instead.truncate(NOTE_SIZE - NOTE_PATH - 1);
        instead.push(0);
        self.arena.write(start + NOTE_PATH, &instead);
        process.store(0, Ordering::Release);
    }
}
