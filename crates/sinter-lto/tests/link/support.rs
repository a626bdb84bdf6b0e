//! A scratch folder in which tests make inputs, link them and judge the result.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sinter_compare::{Options, compare, compare_files, disassemble};
use sinter_testkit::{LLVM_MAJOR, Run, llvm_tool, llvm_version};
use tempfile::TempDir;

pub const SINTER: &str = env!("CARGO_BIN_EXE_sinter");

/// Commands run inside the folder and take their arguments as one string, split at white space.
/// The folder of a test that fails is kept.
pub struct Folder {
    dir: TempDir,
    major: u32,
}

impl Folder {
    pub fn new() -> Self {
        Self::for_llvm(LLVM_MAJOR)
    }

    pub fn for_llvm(major: u32) -> Self {
        let dir = TempDir::with_prefix("sinter-link-").unwrap();
        Self { dir, major }
    }

    /// A folder with `a.bc`, whose function `a` calls the function `b` of `b.bc`.
    pub fn with_two_modules() -> Self {
        let folder = Self::new();
        folder.assemble("a", CALLER);
        folder.assemble("b", CALLEE);
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn tool(&self, name: &str, arguments: &str) -> Command {
        self.command(llvm_tool(self.major, name), arguments)
    }

    pub fn tool_of(&self, major: u32, name: &str, arguments: &str) -> Command {
        self.command(llvm_version(major, name).get_program(), arguments)
    }

    /// `sinter link` with these arguments.
    pub fn link(&self, arguments: &str) -> Command {
        self.command(SINTER, &format!("link {arguments}"))
    }

    /// A shell script in which `$0` is the `sinter` executable.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh", "-c");
        command.args([script, SINTER]);
        command
    }

    /// Makes `NAME.ll` and `NAME.bc`.
    #[track_caller]
    pub fn assemble(&self, name: &str, text: &str) {
        self.write(format!("{name}.ll"), text);
        self.tool("llvm-as", &format!("{name}.ll")).run();
    }

    /// The text of a bitcode file.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        disassemble(&llvm_tool(self.major, "llvm-dis"), &self.path(name)).unwrap()
    }

    /// Links into `actual.bc`, which must verify, and returns its text.
    #[track_caller]
    pub fn linked(&self, arguments: &str) -> String {
        self.link(&format!("{arguments} -o actual.bc")).run();
        self.tool("opt", "-passes=verify -disable-output actual.bc")
            .run();
        self.text("actual.bc")
    }

    /// Links into `actual.bc`, which must be what llvm-link makes of the same arguments.
    #[track_caller]
    pub fn assert_like_llvm_link(&self, arguments: &str) {
        self.assert_like(arguments, arguments);
    }

    /// Links into `actual.bc`, which must be what llvm-link makes of other arguments.
    #[track_caller]
    pub fn assert_like(&self, ours: &str, theirs: &str) {
        self.tool("llvm-link", &format!("{theirs} -o expected.bc"))
            .run();
        self.link(&format!("{ours} -o actual.bc")).run();
        let (expected, actual) = (self.path("expected.bc"), self.path("actual.bc"));
        let llvm_dis = llvm_tool(self.major, "llvm-dis");
        let options = Options {
            same_members: true,
            ..Options::default()
        };
        let report = compare_files(&llvm_dis, &expected, &actual, options).unwrap();
        assert!(report.is_equal(), "LLVM {}, {ours}:\n{report}", self.major);
    }

    /// The link must fail with a message that has all these parts, and keep an older output.
    #[track_caller]
    pub fn assert_refused(&self, arguments: &str, parts: &[&str]) {
        self.write("older.bc", "older");
        let message = self.link(&format!("-o older.bc {arguments}")).fails();
        assert_has(&message, parts);
        assert_eq!(self.read("older.bc"), b"older");
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("the files are in {}", self.dir.path().display());
        }
    }
}

pub const CALLER: &str = "declare i32 @b()\ndefine i32 @a() {\n%r = call i32 @b()\nret i32 %r\n}";
pub const CALLEE: &str = "define i32 @b() {\nret i32 42\n}";

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "`{part}` in:\n{text}");
    }
}

#[track_caller]
pub fn assert_same_module(expected: &str, actual: &str, options: Options) {
    let report = compare(expected, actual, options).unwrap();
    assert!(report.is_equal(), "{report}");
}

/// The seeds of a randomized test. `SINTER_TEST_SEEDS=FIRST..END` chooses others.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("SINTER_TEST_SEEDS") else {
        return 0..count;
    };
    let (first, end) = range.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// The modules in `ir/` that this LLVM reads, as names and texts. The first line of each, such as
/// `; llvm: 15-22`, gives its versions.
pub fn samples(major: u32) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/link/ir");
    let mut samples = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let versions = text.lines().next().unwrap().strip_prefix("; llvm: ");
        let (first, last) = versions.unwrap().split_once('-').unwrap();
        if (first.parse().unwrap()..=last.parse().unwrap()).contains(&major) {
            samples.push((path.file_stem().unwrap().to_str().unwrap().to_owned(), text));
        }
    }
    samples.sort();
    samples
}
