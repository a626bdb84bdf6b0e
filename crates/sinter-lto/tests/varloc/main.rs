//! Variable locations, through whole links: against gdb, against LLVM's pass and against the checker.

mod debugger;
mod program;

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use sinter_testkit::{Run, llvm};
use tempfile::TempDir;

use debugger::Tally;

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
        let mut tally = self.debug("checked", &log);
        if !tally.wrong.is_empty() {
            // Instruction selection itself misplaces a value now and then, for both solvers.
            let shared = self.debug("llvm", &log).wrong;
            tally.wrong.retain(|wrong| !shared.contains(wrong));
        }
        assert!(tally.wrong.is_empty(), "{}", tally.wrong.join("\n"));
        assert!(
            tally.stops >= 100 && tally.right > 5 * tally.stops,
            "{tally:?}"
        );
    }
}

const STOPS: usize = 200;

/// Keeps variables in registers, but leaves out most passes that move or drop debug values. So the
/// solver's input is mostly true.
const FAITHFUL: [&str; 5] = [
    "-Xclang",
    "-disable-llvm-passes",
    "-Xlinker",
    "--lto-newpm-passes=always-inline,function(sroa,early-cse)",
    "-Wl,-mllvm,-disable-cgp,-mllvm,-enable-misched=false,-mllvm,-enable-post-misched=false,\
     -mllvm,-disable-machine-sink",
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
fn split_hot_from_cold(mut case: Case) {
    let list = ["f0", "f2", "f4", "f6"].map(|name| format!("f {name}\nc 0 1\n"));
    fs::write(case.path("hot.txt"), format!("v1\n{}", list.concat())).unwrap();
    case.flags
        .push("-Wl,--lto-basic-block-sections=hot.txt".to_owned());
    case.agrees_with_its_log();
    assert!(
        case.inspect("llvm-nm", "--defined-only", "checked")
            .contains(".cold")
    );
}

fn dwarf_5_and_cold_code(target: Target) {
    split_hot_from_cold(faithful(target, 5, false, &["-gdwarf-5"]));
}

fn dwarf_4_and_exceptions(target: Target) {
    faithful(target, 2, true, &["-gdwarf-4"]).agrees_with_its_log();
}

fn split_dwarf_4_and_cold_code(target: Target) {
    split_hot_from_cold(faithful(target, 3, false, &["-gdwarf-4", "-gsplit-dwarf"]));
}

/// gdb 13 misreads the lists of split DWARF 5, so these are compared with the ones that it has read.
fn split_dwarf_5_and_frame_pointers(target: Target) {
    let flags = ["-gdwarf-5", "-fno-omit-frame-pointer"];
    let whole = faithful(target, 4, false, &flags);
    whole.agrees_with_its_log();
    let split = faithful(target, 4, false, &[flags[0], flags[1], "-gsplit-dwarf"]);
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

/// The optimizer leaves some variables with stale values, which no solver can know.
fn the_whole_optimizer(target: Target) {
    let case = generated(target, 1, false, &[]);
    case.link_both();
    let log = case.log();
    let (ours, theirs) = (case.debug("checked", &log), case.debug("llvm", &log));
    assert!(ours.right > theirs.right);
    assert!(
        ours.wrong.len() * theirs.right <= theirs.wrong.len() * ours.right,
        "{ours:?}"
    );
    assert!(case.covered_bytes("checked") > case.covered_bytes("llvm"));
    case.link("unejected");
    assert!(fs::read(case.path("unejected")).unwrap() == fs::read(case.path("checked")).unwrap());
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
    dwarf_5_and_cold_code,
    dwarf_4_and_exceptions,
    split_dwarf_4_and_cold_code,
    split_dwarf_5_and_frame_pointers,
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

#[test]
fn outlined_functions_go_to_llvm_and_are_counted() {
    let case = generated(Target::AArch64, 6, false, &["-Oz"]);
    assert!(case.link("sinter")["fallbacks"].as_u64() > Some(0));
    case.link("llvm");
    assert!(fs::read(case.path("sinter")).unwrap() == fs::read(case.path("llvm")).unwrap());
}

/// A function of 20,000 blocks in which five variables are assigned 100,000 times. Its first block
/// assigns `lasting`, and so only a solver can say where that is in the others.
fn huge_function() -> String {
    let mut text = "
        target triple = \"x86_64-pc-linux-gnu\"
        @cell = global i32 0
        define i32 @main(i32 %count) !dbg !3 {
          %lasting = load volatile i32, ptr @cell, !dbg !5
          #dbg_value(i32 %lasting, !10, !DIExpression(), !5)
          br label %b0\n"
        .to_owned();
    const BLOCKS: usize = 20_000;
    for block in 0..BLOCKS {
        writeln!(
            text,
            "b{block}: %v{block} = load volatile i32, ptr @cell, !dbg !5"
        )
        .unwrap();
        for variable in 11..16 {
            let addend = if variable == 11 {
                1 + block % 2
            } else {
                variable
            };
            let sum = format!("DW_OP_plus_uconst, {addend}, DW_OP_stack_value");
            writeln!(
                text,
                "#dbg_value(i32 %v{block}, !{variable}, !DIExpression({sum}), !5)"
            )
            .unwrap();
        }
        let (next, far) = (block + 1, (block + 2).min(BLOCKS));
        writeln!(text, "%c{block} = icmp eq i32 %v{block}, {block}, !dbg !5").unwrap();
        writeln!(
            text,
            "br i1 %c{block}, label %b{next}, label %b{far}, !dbg !5"
        )
        .unwrap();
    }
    writeln!(
        text,
        "b{BLOCKS}: store volatile i32 1, ptr @cell, !dbg !5\nret i32 %lasting, !dbg !5 }}"
    )
    .unwrap();
    text += "
        !llvm.dbg.cu = !{!0}
        !llvm.module.flags = !{!2}
        !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug, isOptimized: true)
        !1 = !DIFile(filename: \"huge.c\", directory: \".\")
        !2 = !{i32 2, !\"Debug Info Version\", i32 3}
        !3 = distinct !DISubprogram(name: \"main\", file: !1, line: 1, type: !6, unit: !0, spFlags: DISPFlagDefinition | DISPFlagOptimized)
        !4 = !DIBasicType(name: \"int\", size: 32, encoding: DW_ATE_signed)
        !5 = !DILocation(line: 2, scope: !3)
        !6 = !DISubroutineType(types: !{!4})
        !10 = !DILocalVariable(name: \"lasting\", scope: !3, type: !4)\n";
    for variable in 11..16 {
        writeln!(
            text,
            "!{variable} = !DILocalVariable(name: \"v{variable}\", scope: !3, type: !4)"
        )
        .unwrap();
    }
    text
}

#[test]
fn a_function_that_llvm_abandons_gets_its_locations() {
    // Other passes are slow on such a function, and are not under test.
    let flags = ["-Wl,--lto-O0,--lto-CGO1,-mllvm,-disable-cgp,-mllvm,-disable-block-placement"];
    let case = Case::new(Target::X86, "", &flags);
    fs::write(case.path("a.ll"), huge_function()).unwrap();
    let mut opt = llvm("opt");
    opt.args(["-passes=verify", "a.ll", "-o", "a.o"])
        .current_dir(&case.folder)
        .run();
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
