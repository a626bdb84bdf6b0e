//! Splits lld's command line into arguments.
//!
//! Only the options that Sinter acts on are told apart. Of the others it is enough to know which
//! take the next word as their value, so that the value is not mistaken for an input. Judging
//! them is left to lld.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// Options with one dash or two whose value follows `=` or is the next word.
const VALUED: &str = "auxiliary compress-debug-sections defsym split-stack-adjust-size Tbss Tdata \
    Ttext Ttext-segment call-graph-ordering-file dynamic-linker dynamic-list entry exclude-libs \
    filter fini format hash-style init just-symbols keep-unique library library-path Map \
    mips-got-size mllvm orphan-handling plugin plugin-opt print-symbol-order retain-symbols-file \
    rpath rpath-link script section-start soname sort-section sysroot target2 trace-symbol \
    undefined unresolved-symbols version-script wrap";

/// The same, for options that need two dashes.
const VALUED_LONG: &str = "android-memtag-mode chroot compress-sections default-script \
    dependency-file error-handling-script error-limit export-dynamic-symbol \
    export-dynamic-symbol-list image-base in-implib irpgo-profile load-pass-plugin \
    lto-known-safe-vtables oformat opt-remarks-filename opt-remarks-format \
    opt-remarks-hotness-threshold opt-remarks-passes out-implib output pack-dyn-relocs \
    remap-inputs reproduce rsp-quoting shuffle-sections symbol-ordering-file threads \
    thinlto-cache-policy thinlto-distributor-arg thinlto-remote-compiler-arg \
    thinlto-remote-compiler-prepend-arg time-trace-granularity undefined-glob \
    warn-backrefs-exclude why-live wrap";

/// Short options and their long names. The value of each may be the next word.
const SHORT_VALUED: [(&str, &str); 17] = [
    ("b", "format"),
    ("dT", "default-script"),
    ("e", "entry"),
    ("F", "filter"),
    ("f", "auxiliary"),
    ("G", "G"),
    ("h", "soname"),
    ("L", "library-path"),
    ("l", "library"),
    ("m", "m"),
    ("O", "O"),
    ("o", "output"),
    ("R", "rpath"),
    ("T", "script"),
    ("u", "undefined"),
    ("y", "trace-symbol"),
    ("z", "z"),
];

const ALIASES: [(&str, &str); 14] = [
    ("Bshareable", "shared"),
    ("E", "export-dynamic"),
    ("N", "Bstatic"),
    ("V", "v"),
    ("call_shared", "Bdynamic"),
    ("dn", "Bstatic"),
    ("dy", "Bdynamic"),
    ("n", "Bstatic"),
    ("nmagic", "Bstatic"),
    ("non_shared", "Bstatic"),
    ("omagic", "Bstatic"),
    ("pic-executable", "pie"),
    ("r", "relocatable"),
    ("static", "Bstatic"),
];

/// The gold plugin's spellings, which clang passes as `-plugin-opt=NAME`, and lld's own.
const PLUGIN_OPTIONS: [(&str, &str); 9] = [
    ("cs-profile-generate", "lto-cs-profile-generate"),
    ("cs-profile-path", "lto-cs-profile-file"),
    ("debug-pass-manager", "lto-debug-pass-manager"),
    ("emit-asm", "lto-emit-asm"),
    ("emit-llvm", "lto-emit-llvm"),
    ("jobs", "thinlto-jobs"),
    ("obj-path", "lto-obj-path"),
    ("sample-profile", "lto-sample-profile"),
    ("thinlto", "plugin-ignored"),
];

/// The name of an argument that is no option.
pub const INPUT: &str = "";

/// One option with its value, or one input.
#[derive(Debug)]
pub struct Arg {
    /// The option's long name without dashes, whichever way it was spelled.
    pub name: String,
    pub value: OsString,
    /// The one or two words that spelled it.
    pub words: Vec<OsString>,
}

impl Arg {
    /// Whether it was spelled `-plugin-opt=`, where only a fixed set of names is valid.
    pub fn is_plugin_option(&self) -> bool {
        undashed(self.words[0].as_bytes()).starts_with(b"plugin-opt")
    }

    /// The argument as it was typed, for messages.
    pub fn spelling(&self) -> String {
        self.words.join(OsStr::new(" ")).display().to_string()
    }
}

pub fn parse(words: Vec<OsString>) -> Vec<Arg> {
    let mut args = Vec::with_capacity(words.len());
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (name, value) = split(word.as_bytes());
        let mut arg = Arg {
            name,
            value: OsStr::from_bytes(value.unwrap_or_default()).to_owned(),
            words: vec![word.clone()],
        };
        if value.is_none() {
            match words.next() {
                Some(next) => {
                    arg.value = next.clone();
                    arg.words.push(next);
                }
                None => arg.name = "missing-value".into(),
            }
        }
        if arg.name == "plugin-opt" {
            let (name, value) = split_plugin_option(arg.value.as_bytes());
            (arg.name, arg.value) = (name, OsStr::from_bytes(value).to_owned());
        }
        args.push(arg);
    }
    args
}

/// A word's option name and value. The value is `None` if it is the next word.
fn split(word: &[u8]) -> (String, Option<&[u8]>) {
    if word.len() < 2 || word[0] != b'-' {
        return (INPUT.into(), Some(word));
    }
    let (body, long) = (undashed(word), word.starts_with(b"--"));
    let (name, value) = split_at_equals(body);
    let listed = |list: &str| list.split(' ').any(|entry| entry == name);
    if listed(VALUED) || (long && listed(VALUED_LONG)) {
        return (name, value);
    }
    if !long {
        if let Some(name) = look_up(&SHORT_VALUED, body) {
            return (name.into(), None);
        }
        if b"lLoT".contains(&body[0])
            && body != b"long-plt"
            && let Some(name) = look_up(&SHORT_VALUED, &body[..1])
        {
            return (name.into(), Some(&body[1..]));
        }
    }
    for name in ["lto-O", "lto-CGO"] {
        if let Some(level) = body.strip_prefix(name.as_bytes()) {
            return (name.into(), Some(level));
        }
    }
    let name = look_up(&ALIASES, body).map_or(name, String::from);
    (name, Some(value.unwrap_or_default()))
}

fn split_plugin_option(text: &[u8]) -> (String, &[u8]) {
    let (name, value) = split_at_equals(text);
    match text {
        // gcc's driver passes these three whether or not there is any LTO.
        _ if name == "-fresolution" || name == "-pass-through" => ("plugin-ignored".into(), b""),
        _ if text.ends_with(b"lto-wrapper") => ("plugin-ignored".into(), b""),
        [b'-', ..] => ("mllvm".into(), text),
        [b'O', level @ ..] => ("lto-O".into(), level),
        _ => (
            look_up(&PLUGIN_OPTIONS, name.as_bytes()).map_or(name, String::from),
            value.unwrap_or_default(),
        ),
    }
}

fn undashed(word: &[u8]) -> &[u8] {
    let word = word.strip_prefix(b"-").unwrap_or(word);
    word.strip_prefix(b"-").unwrap_or(word)
}

fn split_at_equals(text: &[u8]) -> (String, Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b'=');
    let name = parts.next().filter(|name| !name.is_empty());
    let name = String::from_utf8_lossy(name.unwrap_or(b"-"));
    (name.into_owned(), parts.next())
}

fn look_up(table: &[(&str, &'static str)], key: &[u8]) -> Option<&'static str> {
    let entry = table.iter().find(|(name, _)| name.as_bytes() == key);
    entry.map(|&(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> String {
        let args = parse(line.split(' ').map(OsString::from).collect());
        let show = |arg: &Arg| format!("{}:{}", arg.name, arg.value.display());
        args.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn values_are_not_inputs() {
        assert_eq!(
            parsed("-o a.o -soname b.o --entry=c -z now d.o --wrap e -static"),
            "output:a.o soname:b.o entry:c z:now :d.o wrap:e Bstatic:"
        );
    }

    #[test]
    fn the_longest_spelling_wins() {
        assert_eq!(
            parsed("-lto-O1 --lto-O1 -Ttext=4 -Tx.ld -library=m -l:a=b -omagic -long-plt"),
            "library:to-O1 lto-O:1 Ttext:4 script:x.ld library:m library::a=b output:magic \
             long-plt:"
        );
    }

    #[test]
    fn plugin_options_get_lld_names() {
        assert_eq!(
            parsed("-plugin-opt=O3 -plugin-opt jobs=2 -plugin-opt=-a=b -plugin-opt=mcpu=k8 -O1"),
            "lto-O:3 thinlto-jobs:2 mllvm:-a=b mcpu:k8 O1:"
        );
    }
}
