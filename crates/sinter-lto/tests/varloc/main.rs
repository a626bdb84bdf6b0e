//! Variable locations, through whole links: against gdb, against LLVM's pass and against the checker.

mod debugger;
mod program;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use sinter_testkit::{Run, huge, llvm};
use tempfile::TempDir;

use debugger::Tally;
use program::STOP_LABEL;

#[derive(Clone, Copy, PartialEq)]
enum Target {
    X86,
    AArch64,
}

/// One source file, compiled to bitcode.
struct Case {
    folder: TempDir,
    target: Target,
    flags: Vec<String>,
}

impl Case {
    /// `flags` go to the compiler and to the link.
    fn new(target: Target, source: &str, flags: &[&str]) -> Case {
        let case = Case {
            folder: tempfile::tempdir().unwrap(),
            target,
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
        };
        fs::write(case.path("a.cpp"), source).unwrap();
        case.clang().args(["-c", "a.cpp"]).run();
        case
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn clang(&self) -> Command {
        let mut clang = llvm("clang++");
        clang.current_dir(&self.folder);
        clang.args(["-w", "-O2", "-g", "-flto", "-fno-pie", "-no-pie"]);
        if self.target == Target::AArch64 {
            clang.args(["--target=aarch64-linux-gnu", "-static"]);
        }
        clang.args(&self.flags);
        clang
    }

    /// Replaces the bitcode.
    fn assemble(&self, text: &str) {
        fs::write(self.path("a.ll"), text).unwrap();
        self.inspect("opt", "-o=a.o", "a.ll");
    }

    /// Has LLVM's splitter move blocks to a cold section, as in a link with a profile. Every block
    /// that not all calls reach counts as cold, so the debugger stops in many.
    fn with_cold_code(mut self) -> Case {
        let text = self.inspect("llvm-dis", "-o=-", "a.o");
        let lines = text.lines().map(|line| match line.strip_suffix('{') {
            Some(start) if line.starts_with("define ") => format!("{start}!prof !999999 {{\n"),
            _ => format!("{line}\n"),
        });
        let count = "!999999 = !{!\"function_entry_count\", i64 1000}";
        self.assemble(&(String::from_iter(lines) + count));
        let options = "-Wl,-mllvm,-enable-split-machine-functions,-mllvm,-mfs-count-threshold=900";
        self.flags.push(options.to_owned());
        self
    }

    fn stops_in_cold_code(&self) -> bool {
        let symbols = self.inspect("llvm-nm", "--numeric-sort", "checked");
        let names = Vec::from_iter(symbols.lines().filter(|line| !line.contains(" $")));
        (names.windows(2)).any(|pair| pair[0].ends_with(".cold") && pair[1].contains(STOP_LABEL))
    }

    /// Links the program `mode`, and returns the solver's statistics.
    fn link(&self, mode: &str) -> Value {
        let mut clang = self.clang();
        clang.arg(concat!("--ld-path=", env!("CARGO_BIN_EXE_sinter-ld")));
        clang.arg(format!(
            "-Wl,--sinter-var-locations={mode},--sinter-stats=stats.json"
        ));
        clang.args(["a.o", "-o", mode]).run();
        let stats = fs::read(self.path("stats.json")).unwrap();
        serde_json::from_slice::<Value>(&stats).unwrap()["var_locations"].take()
    }

    fn inspect(&self, tool: &str, flag: &str, program: &str) -> String {
        llvm(tool)
            .args([flag, program])
            .current_dir(&self.folder)
            .run()
    }

    fn code(&self, program: &str) -> String {
        self.inspect("llvm-readelf", "--hex-dump=.text", program)
    }

    fn covered_bytes(&self, program: &str) -> u64 {
        let text = self.inspect("llvm-dwarfdump", "--statistics", program);
        let key = "sum_all_variables(#bytes in parent scope covered by DW_AT_location)";
        serde_json::from_str::<Value>(&text).unwrap()[key]
            .as_u64()
            .unwrap()
    }

    /// Links with both solvers, and confirms what must hold between them.
    fn link_both(&self) {
        let stats = self.link("checked");
        assert!(
            stats["ranges"].as_u64() > Some(0) && stats["fallbacks"] == 0,
            "{stats}"
        );
        self.link("llvm");
        assert!(self.code("checked") == self.code("llvm"));
        self.inspect("llvm-dwarfdump", "--verify", "checked");
    }

    fn log(&self) -> String {
        let mut clang = llvm("clang++");
        clang.args(["-w", "-DLOGGING", "a.cpp", "-o", "logging"]);
        clang.current_dir(&self.folder).run();
        Command::new(self.path("logging")).run()
    }

    fn debug(&self, program: &str, log: &str) -> Tally {
        let tally = debugger::compare(self.target, &self.path(program), log, STOPS);
        let (right, wrong) = (tally.right, tally.wrong.len());
        println!(
            "{program}: {right} right and {wrong} wrong at {} stops",
            tally.stops
        );
        tally
    }

    fn agrees_with_its_log(&self) {
        self.link_both();
        let log = self.log();
        let tally = self.debug("checked", &log);
        assert!(tally.wrong.is_empty(), "{:#?}", tally.wrong);
        assert!(
            tally.stops >= 100 && tally.right > 5 * tally.stops,
            "{tally:?}"
        );
    }
}

const STOPS: usize = 200;

/// Keeps variables in registers, but leaves out most passes that move or drop debug values. So the
/// solver's input is true of these programs, and no value may be wrong.
const FAITHFUL: [&str; 5] = [
    "-Xclang",
    "-disable-llvm-passes",
    "-Xlinker",
    "--lto-newpm-passes=always-inline,function(sroa,early-cse)",
    "-Wl,-mllvm,-disable-cgp,-mllvm,-enable-misched=false,-mllvm,-enable-post-misched=false,\
     -mllvm,-disable-machine-sink,-mllvm,-enable-tail-merge=false,\
     -mllvm,-aarch64-enable-atomic-cfg-tidy=false",
];

/// `SINTER_VARLOC_SEED` asks for other programs.
fn generated(target: Target, seed: u64, throws: bool, flags: &[&str]) -> Case {
    let shift = std::env::var("SINTER_VARLOC_SEED").map_or(0, |text| text.parse().unwrap());
    Case::new(
        target,
        &program::generate(seed + 100 * shift, 7, throws),
        flags,
    )
}

fn faithful(target: Target, seed: u64, throws: bool, flags: &[&str]) -> Case {
    generated(target, seed, throws, &[&FAITHFUL, flags].concat())
}

/// Leaves the first two blocks of each function hot, and the rest cold.
fn dwarf_5_and_block_sections(target: Target) {
    let flags = ["-gdwarf-5", "-Wl,--lto-basic-block-sections=hot.txt"];
    let case = faithful(target, 105, false, &flags);
    let list = ["f0", "f2", "f4", "f6"].map(|name| format!("f {name}\nc 0 1\n"));
    fs::write(case.path("hot.txt"), format!("v1\n{}", list.concat())).unwrap();
    case.agrees_with_its_log();
    assert!(case.stops_in_cold_code());
}

fn dwarf_4_exceptions_and_cold_code(target: Target) {
    let case = faithful(target, 102, true, &["-gdwarf-4"]).with_cold_code();
    case.agrees_with_its_log();
    assert!(case.stops_in_cold_code());
}

fn split_dwarf_4_and_cold_code(target: Target) {
    let case = faithful(target, 8, false, &["-gdwarf-4", "-gsplit-dwarf"]).with_cold_code();
    case.agrees_with_its_log();
    assert!(case.stops_in_cold_code());
}

/// gdb 13 misreads the lists of split DWARF 5, so these are compared with the ones that it has read.
fn split_dwarf_5_frame_pointers_and_cold_code(target: Target) {
    let flags = ["-gdwarf-5", "-fno-omit-frame-pointer"];
    let whole = faithful(target, 4, false, &flags).with_cold_code();
    whole.agrees_with_its_log();
    assert!(whole.stops_in_cold_code());
    let split = faithful(target, 4, false, &[flags[0], flags[1], "-gsplit-dwarf"]);
    let split = split.with_cold_code();
    split.link("checked");
    let entries = |case: &Case, file| {
        let mut dump = llvm("llvm-dwarfdump");
        let text = dump
            .args(["-v", "--debug-loclists"])
            .arg(case.path(file))
            .run();
        let spans = text
            .lines()
            .filter_map(|line| line.split_once("DW_LLE_offset_pair"));
        Vec::from_iter(spans.filter_map(|(_, rest)| Some(rest.split_once(')')?.0.to_owned())))
    };
    let expected = entries(&whole, "checked");
    assert!(expected.len() > 100 && expected == entries(&split, "checked-dwo/0.dwo"));
}

/// The optimizer leaves some variables with stale values, which no solver can know. A wrong value
/// is laid to it only if LLVM's pass finds it too in the same input, and only one in ten is.
fn the_whole_optimizer(target: Target) {
    let mut case = generated(target, 201, false, &["-Wl,--lto-newpm-passes=lto<O2>"]);
    case.link_both();
    assert!(case.covered_bytes("checked") > case.covered_bytes("llvm"));
    case.link("unejected");
    assert!(fs::read(case.path("unejected")).unwrap() == fs::read(case.path("checked")).unwrap());

    (case.flags).push("-Wl,-mllvm,-experimental-debug-variable-locations".to_owned());
    case.link("llvm");
    let log = case.log();
    let (ours, theirs) = (case.debug("checked", &log), case.debug("llvm", &log));
    assert!(ours.right > theirs.right);
    for wrong in &ours.wrong {
        let is_shared = (theirs.wrong.iter()).any(|other| other.claim == wrong.claim);
        assert!(is_shared, "{wrong:?}");
    }
    assert!(ours.wrong.len() * 10 <= ours.right);
    assert!(ours.wrong.len() * theirs.right <= theirs.wrong.len() * ours.right);
}

macro_rules! on_both_targets {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn x86() {
                super::$name(super::Target::X86);
            }

            #[test]
            fn aarch64() {
                super::$name(super::Target::AArch64);
            }
        }
    )*};
}

on_both_targets!(
    dwarf_5_and_block_sections,
    dwarf_4_exceptions_and_cold_code,
    split_dwarf_4_and_cold_code,
    split_dwarf_5_frame_pointers_and_cold_code,
    the_whole_optimizer,
    unoptimized_code
);

/// Variable-length arrays and large arguments have plain debug values even at `-O0`.
fn unoptimized_code(target: Target) {
    let source = "
        struct Big { long first, rest[9]; Big(long first) : first(first) {} ~Big() {} };
        long look(Big big, int count) { long many[count]; many[1] = big.first; return many[1] + 1; }
        int main(int count, char **) { return look(Big(41), count + 3) - 42; }";
    let case = Case::new(target, source, &["-O0", "-Wl,--lto-O0,--lto-CGO0"]);
    case.link_both();
    let dwarf = case.inspect("llvm-dwarfdump", "--name=many", "checked");
    assert!(dwarf.contains("DW_AT_location"), "{dwarf}");
}

/// LLVM's passes would merge the increment, and order the call's arguments, by the debug values.
#[test]
fn aarch64_code_does_not_depend_on_debug_values() {
    let source = r#"
        extern "C" {
        extern void *stdout, *stderr, *calloc(unsigned long, unsigned long);
        int fflush(void *), fprintf(void *, const char *, ...);
        __attribute__((used)) void **table(int rows, int columns) {
          void **all = (void **)calloc(rows + 1, 8);
          for (int row = 0; row < rows; row++)
            if (!(all[row] = calloc(columns, 8))) { fflush(stderr); __builtin_abort(); }
          return all;
        }
        __attribute__((used)) void report(const char *file, int line) {
          fflush(stdout);
          fprintf(stderr, "%s, line %d", file, line);
        } }
        int main() {}"#;
    let case = Case::new(Target::AArch64, source, &[]);
    case.link_both();
    let plain = Case::new(Target::AArch64, source, &["-g0"]);
    plain.link("none");
    assert!(case.code("checked") == plain.code("none"));
}

#[test]
fn outlined_functions_go_to_llvm_and_are_counted() {
    let case = generated(Target::AArch64, 6, false, &["-Oz"]);
    assert!(case.link("sinter")["fallbacks"].as_u64() > Some(0));
    case.link("llvm");
    assert!(fs::read(case.path("sinter")).unwrap() == fs::read(case.path("llvm")).unwrap());
}

#[test]
fn a_function_that_llvm_abandons_gets_its_locations() {
    let case = Case::new(Target::X86, "", &[huge::LINK_FLAGS]);
    case.assemble(&huge::function(20_000));
    let stats = case.link("sinter");
    assert!(
        stats["fallbacks"] == 0 && stats["ranges"].as_u64() > Some(19_000),
        "{stats}"
    );
    let lasting = case.inspect("llvm-dwarfdump", "--name=lasting", "sinter");
    let bounds = Vec::from_iter(lasting.lines().filter_map(|line| {
        let (start, end) = line.trim().strip_prefix("[0x")?.split_once(", 0x")?;
        Some([start, end].map(|text| u64::from_str_radix(&text[..16], 16).unwrap()))
    }));
    assert!(
        matches!(bounds[..], [[start, end]] if end - start > 200_000),
        "{lasting}"
    );
}
