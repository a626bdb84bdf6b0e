//! Collects the choices of LLVM's inliner, which `shim/inliner.cpp` reports.

use rustc_hash::FxHashMap;
use sinter_job::{Ground, Inlining, Inlinings, Options};

use super::shim::Text;

/// Parts of the options that give LLVM another advisor than its default, and of files of options.
const OTHER_ADVISORS: [&str; 4] = ["ml-inliner", "inline-replay", "inline-deferral", "@"];

#[repr(C)]
struct InlinerChoice<'a> {
    caller: Text<'a>,
    callee: Text<'a>,
    rule: Text<'a>,
    line: u32,
    column: u32,
    cost: i32,
    threshold: i32,
    is_inlined: bool,
    has_cost: bool,
}

#[derive(Default)]
struct InlinerLog {
    inlinings: Inlinings,
    indexes: FxHashMap<Vec<u8>, u32>,
}

impl InlinerLog {
    fn index(&mut self, text: Text) -> u32 {
        let (texts, text) = (&mut self.inlinings.texts, text.bytes());
        self.indexes.get(text).copied().unwrap_or_else(|| {
            let index = texts.len() as u32;
            texts.push(text.to_vec().into());
            self.indexes.insert(text.to_vec(), index);
            index
        })
    }
}

#[expect(improper_ctypes, reason = "C++ never looks inside the log")]
unsafe extern "C" {
    fn sinter_set_inliner_log(log: *mut InlinerLog);
}

#[unsafe(no_mangle)]
extern "C" fn sinter_note_choice(log: &mut InlinerLog, choice: &InlinerChoice) {
    let call = Inlining {
        caller: log.index(choice.caller),
        callee: log.index(choice.callee),
        line: choice.line,
        column: choice.column,
        is_inlined: choice.is_inlined,
        ground: match choice.has_cost {
            true => Ground::Cost {
                cost: choice.cost,
                threshold: choice.threshold,
            },
            false => Ground::Rule(log.index(choice.rule)),
        },
    };
    log.inlinings.calls.push(call);
}

/// Runs `work`, and returns what the inliner chose meanwhile.
pub fn with_inlinings<T>(options: &Options, work: impl FnOnce() -> T) -> (T, Inlinings) {
    let mut log = InlinerLog::default();
    let arguments = || options.llvm_args.iter().map(|it| it.to_string_lossy());
    if !(OTHER_ADVISORS.iter()).any(|part| arguments().any(|it| it.contains(part))) {
        // SAFETY: the shim forgets the log below, and a panic before that ends the worker.
        unsafe { sinter_set_inliner_log(&raw mut log) };
    }
    let result = work();
    // SAFETY: it only stores the pointer.
    unsafe { sinter_set_inliner_log(std::ptr::null_mut()) };
    (result, log.inlinings)
}
