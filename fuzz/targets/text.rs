//! Response files and cache policies.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinter_lto::files::response::{quote, words};

fuzz_target!(|bytes: &[u8]| {
    if let Ok(first) = words(bytes).collect::<Result<Vec<_>, _>>() {
        let again: Result<Vec<_>, _> = words(&quote(&first)).collect();
        assert_eq!(again.unwrap(), first);
    }
    let _ = String::from_utf8_lossy(bytes).parse::<sinter_job::CachePolicy>();
});
