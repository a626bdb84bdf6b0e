//! Random sets of modules, linked with each flag by both linkers: the results must be equal, or
//! both must refuse.
//!
//! The sets avoid the deliberate differences that `merging.rs` covers: a discardable definition is
//! used in its own module or in none, `llvm.used` lists no member of a comdat, and every member of
//! a `largest` comdat is used.

use std::fmt::Write;

use fastrand::Rng;
use sinter_compare::{Options, compare};
use sinter_testkit::Run;

use crate::support::{Folder, seeds};

const MODULES: usize = 3;
const COMMANDS: [&str; 8] = [
    "m0.bc m1.bc m2.bc",
    "--only-needed m0.bc m1.bc m2.bc",
    "--internalize m0.bc m1.bc m2.bc",
    "--only-needed --internalize m0.bc m1.bc m2.bc",
    "m0.bc m1.bc --override m2.bc",
    "m0.bc lib.a",
    "--only-needed m0.bc lib.a",
    "--internalize m0.bc lib.a",
];

const DEFINITIONS: [&str; 9] = [
    "external",
    "weak",
    "weak_odr",
    "linkonce",
    "linkonce_odr",
    "available_externally",
    "common",
    "internal",
    "private",
];

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Variable,
    Function,
    Alias,
}

/// What the modules agree on about a name.
struct Name {
    shape: Shape,
    /// The selection kind of the comdat with this name, if there is one.
    comdat: Option<&'static str>,
    has_strong_definition: bool,
    is_used: bool,
}

struct Generator {
    rng: Rng,
    names: Vec<Name>,
    /// Whether the modules may contradict each other.
    conflicts: bool,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let conflicts = seed % 4 == 3;
        let names = (0..if conflicts { 2 } else { rng.usize(4..40) }).map(|_| {
            let shape = pick(&mut rng, &[Shape::Variable, Shape::Function, Shape::Alias]);
            let kinds: &[_] = match shape {
                Shape::Variable => &["any", "largest", "samesize", "exactmatch", "nodeduplicate"],
                _ => &["any"],
            };
            Name {
                shape,
                comdat: (shape != Shape::Alias && rng.u8(..3) == 0).then(|| pick(&mut rng, kinds)),
                has_strong_definition: false,
                is_used: rng.u8(..6) != 0,
            }
        });
        let names = names.collect();
        Self {
            rng,
            names,
            conflicts,
        }
    }

    fn module(&mut self, module: usize) -> String {
        let present: Vec<_> = (0..self.names.len())
            .filter(|_| self.rng.u8(..4) != 0)
            .collect();
        let usable: Vec<_> = present.iter().filter(|&&n| self.names[n].is_used).collect();
        let mut text = format!("@anchor = internal global [4 x i8] c\"mod{module}\"\n");
        let mut roots = vec!["ptr @anchor".to_owned()];
        let mut ungrouped = roots.clone();
        for &n in &present {
            let target = self
                .rng
                .choice(&usable)
                .map_or("null".into(), |n| format!("@s{n}"));
            let linkage = self.symbol(&mut text, module, n, &target);
            let discardable = linkage.starts_with("linkonce") || linkage.starts_with("available");
            let Name {
                is_used, comdat, ..
            } = self.names[n];
            if comdat == Some("largest") || is_used && (discardable || self.rng.bool()) {
                roots.push(format!("ptr @s{n}"));
                ungrouped.extend(comdat.is_none().then(|| format!("ptr @s{n}")));
            }
        }
        let (count, list) = (roots.len(), roots.join(", "));
        writeln!(text, "@root{module} = global [{count} x ptr] [{list}]").unwrap();
        if self.rng.bool() {
            let name = pick(&mut self.rng, &["llvm.used", "llvm.compiler.used"]);
            let entry = self.rng.choice(&ungrouped).unwrap();
            writeln!(text, "@{name} = appending global [1 x ptr] [{entry}]").unwrap();
        }
        if self.rng.bool() {
            let key = self.rng.choice(&roots).unwrap();
            writeln!(
                text,
                "define internal void @init() {{\nstore i8 {module}, ptr @anchor\nret void\n}}
                 @llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}]
                     [{{ i32, ptr, ptr }} {{ i32 65535, ptr @init, {key} }}]"
            )
            .unwrap();
        }
        text + &self.module_flags()
    }

    /// Writes one declaration or definition, and returns its linkage.
    fn symbol(&mut self, text: &mut String, module: usize, n: usize, target: &str) -> &'static str {
        let (rng, name) = (&mut self.rng, &mut self.names[n]);
        let visibility = pick(rng, &["", "", "dso_local", "hidden", "protected"]);
        let address = pick(rng, &["", "", "unnamed_addr", "local_unnamed_addr"]);
        let mutability = pick(rng, &["global", "constant"]);
        let align = pick(rng, &["", ", align 4", ", align 32"]);
        if rng.u8(..3) == 0 {
            let linkage = pick(rng, &["external", "external", "extern_weak"]);
            *text += &if name.shape == Shape::Function {
                format!("declare {linkage} {visibility} ptr @s{n}() {address}\n")
            } else {
                format!("@s{n} = {linkage} {visibility} {address} {mutability} i32{align}\n")
            };
            return linkage;
        }
        let linkage = loop {
            let linkage = pick(rng, &DEFINITIONS);
            let allowed = match linkage {
                "external" => self.conflicts || !name.has_strong_definition,
                "common" => name.shape == Shape::Variable && name.comdat.is_none(),
                "available_externally" => name.shape != Shape::Alias && name.comdat.is_none(),
                "internal" | "private" => name.comdat.is_none(),
                _ => true,
            };
            if allowed {
                break linkage;
            }
        };
        name.has_strong_definition |= linkage == "external";
        let prefix = match linkage {
            "internal" | "private" => linkage.to_owned(),
            "external" => visibility.to_owned(),
            _ => format!("{linkage} {visibility}"),
        };
        let (mut size, mut mark, mut target) = (rng.usize(1..4), module, target);
        let mut comdat = "";
        if let Some(mut kind) = name.comdat.filter(|_| rng.u8(..8) != 0) {
            if self.conflicts && name.shape == Shape::Variable {
                kind = pick(rng, &[kind, kind, "any", "largest"]);
            } else if matches!(kind, "samesize" | "exactmatch") {
                size = 2;
            }
            if kind == "exactmatch" {
                (mark, target) = (0, "null");
            }
            comdat = "comdat";
            writeln!(text, "$s{n} = comdat {kind}").unwrap();
            if name.comdat != Some("largest") && rng.bool() {
                let linkage = pick(rng, &["internal", "linkonce_odr", "weak_odr"]);
                writeln!(
                    text,
                    "@s{n}_member = {linkage} global i8 {module}, comdat($s{n})"
                )
                .unwrap();
            }
        }
        *text += &match name.shape {
            Shape::Variable if linkage == "common" => {
                format!("@s{n} = {prefix} {address} global [{size} x i64] zeroinitializer{align}\n")
            }
            Shape::Variable => format!(
                "@s{n} = {prefix} {address} {mutability} {{ i8, ptr, [{size} x i64] }} \
                 {{ i8 {mark}, ptr {target}, [{size} x i64] zeroinitializer }}{}{comdat}{align}\n",
                if comdat.is_empty() { "" } else { ", " }
            ),
            Shape::Function => format!(
                "define {prefix} ptr @s{n}() {address} {comdat} {{
                   store i8 {mark}, ptr null\nret ptr {target}\n}}\n"
            ),
            Shape::Alias => format!("@s{n} = {prefix} {address} alias i8, ptr @anchor\n"),
        };
        linkage
    }

    fn module_flags(&mut self) -> String {
        let mut flags = Vec::new();
        for behaviour in [1, 2, 4, 5, 6, 7, 8] {
            if self.rng.u8(..3) == 0 {
                continue;
            }
            let key = format!("!\"flag{behaviour}\"");
            let varies = !matches!(behaviour, 1 | 4) || (self.conflicts && self.rng.u8(..4) == 0);
            let number = if varies { self.rng.u8(..3) } else { 1 };
            let value = match behaviour {
                5 | 6 => format!("!{{!\"x{number}\", i32 {}}}", self.rng.u8(..2)),
                _ => format!("i32 {number}"),
            };
            let behaviour = match behaviour {
                2 | 7 | 8 if self.conflicts && self.rng.u8(..4) == 0 => {
                    pick(&mut self.rng, &[1, 2, 4, 7, 8])
                }
                _ => behaviour,
            };
            flags.push(format!("!{{i32 {behaviour}, {key}, {value}}}"));
            if (behaviour == 1 || self.conflicts) && self.rng.u8(..8) == 0 {
                flags.push(format!("!{{i32 3, !\"requires\", !{{{key}, {value}}}}}"));
            }
        }
        let numbers: Vec<_> = (0..flags.len()).map(|n| format!("!{n}")).collect();
        let mut text = format!("!llvm.module.flags = !{{{}}}\n", numbers.join(", "));
        for (number, flag) in numbers.iter().zip(flags) {
            writeln!(text, "{number} = {flag}").unwrap();
        }
        text
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[test]
fn agrees_with_llvm_link() {
    let (mut linked, mut refused) = (0, 0);
    for seed in seeds(24) {
        let folder = Folder::new();
        let mut generator = Generator::new(seed);
        for module in 0..MODULES {
            folder.assemble(&format!("m{module}"), &generator.module(module));
        }
        folder.tool("llvm-ar", "rcS lib.a m1.bc m2.bc").run();
        for command in COMMANDS {
            let case = format!("seed {seed}: {command}");
            let expected = folder.tool("llvm-link", &format!("-S {command}")).try_run();
            let mut ours = folder.link(&format!("{command} -o actual.bc"));
            match expected {
                Ok(expected) => {
                    ours.try_run().expect(&case);
                    let actual = folder.text("actual.bc");
                    let report = compare(&expected, &actual, Options::default()).unwrap();
                    assert!(report.is_equal(), "{case}\n{report}");
                    linked += 1;
                }
                Err(error) => {
                    let status = ours.output().unwrap().status;
                    assert_eq!(status.code(), Some(1), "{case}\n{error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(
        refused > 0 && linked > 2 * refused,
        "{linked} linked, {refused} refused"
    );
}
