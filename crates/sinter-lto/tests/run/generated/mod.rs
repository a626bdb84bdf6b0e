//! Sinter's own code generator computes what LLVM's does, on random IR that has no undefined result.

mod steps;

use std::fmt::Write;

use fastrand::Rng;
use sinter_testkit::Run;

use crate::Scene;
use steps::{Lane, Type};

const LEAVES: usize = 12;
const ROOTS: usize = 24;
/// No attribute that Sinter doesn't know is safe to ignore, so this sends a function to LLVM.
const FOR_LLVM: &str = "\"unknown\"";

#[derive(Clone)]
struct Signature {
    /// With its convention and attributes.
    start: String,
    result: Type,
    parameters: Vec<(Type, &'static str)>,
}

struct Writer {
    random: Rng,
    text: String,
    /// The values that can be used here.
    pool: Vec<(Type, String)>,
    names: usize,
    block: String,
    callees: Vec<Signature>,
}

impl Writer {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("%v{}", self.names)
    }

    fn line(&mut self, line: String) {
        writeln!(self.text, "  {line}").unwrap();
    }

    fn define(&mut self, instruction: String) -> String {
        let name = self.name();
        self.line(format!("{name} = {instruction}"));
        name
    }

    fn start_block(&mut self, label: &str) {
        writeln!(self.text, "{}:", &label[1..]).unwrap();
        self.block = label.into();
    }

    /// A constant, a value from the pool, or a new one from the input.
    fn value(&mut self, ty: Type) -> String {
        let known: Vec<String> = (self.pool.iter().filter(|it| it.0 == ty))
            .map(|it| it.1.clone())
            .collect();
        match self.random.u8(..8) {
            0 => ty.constant(&mut self.random),
            2.. if let Some(name) = self.random.choice(known) => name,
            _ => {
                let name = self.input(ty);
                self.pool.push((ty, name.clone()));
                name
            }
        }
    }

    fn region(&mut self, depth: u32) {
        for _ in 0..self.random.u32(0..4 + 8 * depth) {
            match self.random.u8(..24) {
                0 | 1 if depth > 0 => self.choice(depth - 1),
                2 if depth > 0 => self.repeat(depth - 1),
                3 | 4 if !self.callees.is_empty() => self.call(),
                _ => self.step(),
            }
        }
    }

    fn some_types(&mut self) -> Vec<Type> {
        let kind = Type::random(&mut self.random);
        let mut types = vec![kind; self.random.usize(..4)];
        types.extend((0..self.random.usize(..4)).map(|_| Type::random(&mut self.random)));
        types
    }

    fn choice(&mut self, depth: u32) {
        let (types, end) = (self.some_types(), self.name());
        let arms: Vec<String> = (0..self.random.choice([2, 2, 2, 3, 9]).unwrap())
            .map(|_| self.name())
            .collect();
        if let [yes, no] = &arms[..] {
            let condition = self.condition(0);
            self.line(format!("br i1 {condition}, label {yes}, label {no}"));
        } else {
            let ty = Type::integer(self.random.choice([16, 32, 64]).unwrap());
            let (value, factor) = (self.value(ty), self.random.choice([1, -3, 1000]).unwrap());
            let small = self.define(format!("srem {ty} {value}, 9"));
            let subject = self.define(format!("mul {ty} {small}, {factor}"));
            let case = |(number, arm): (i32, _)| format!("{ty} {}, label {arm} ", number * factor);
            let cases: String = (-2..).zip(&arms[1..]).map(case).collect();
            self.line(format!(
                "switch {ty} {subject}, label {} [{cases}]",
                arms[0]
            ));
        }
        let (mut incoming, known) = (vec![Vec::new(); types.len()], self.pool.len());
        for arm in &arms {
            self.start_block(arm);
            self.region(depth * u32::from(arms.len() < 4));
            for (all, &ty) in incoming.iter_mut().zip(&types) {
                all.push(format!("[{}, {}]", self.value(ty), self.block));
            }
            self.line(format!("br label {end}"));
            self.pool.truncate(known);
        }
        self.start_block(&end);
        for (all, ty) in incoming.into_iter().zip(types) {
            let phi = self.define(format!("phi {ty} {}", all.join(", ")));
            self.pool.push((ty, phi));
        }
    }

    fn repeat(&mut self, depth: u32) {
        let (types, [header, end, turn]) = (self.some_types(), [(); 3].map(|()| self.name()));
        let firsts: Vec<String> = types.iter().map(|&ty| self.value(ty)).collect();
        let (before, phis) = (
            self.block.clone(),
            Vec::from_iter(types.iter().map(|_| self.name())),
        );
        self.line(format!("br label {header}"));
        self.start_block(&header);
        let place = self.text.len();
        self.pool.extend(types.iter().copied().zip(phis.clone()));
        self.region(depth);
        let next = self.define(format!("add i32 {turn}, 1"));
        let mut lines = format!(
            "  {turn} = phi i32 [0, {before}], [{next}, {}]\n",
            self.block
        );
        for ((&ty, first), phi) in types.iter().zip(firsts).zip(&phis) {
            // Phis that take each other's values need moves in a cycle.
            let other = self.random.usize(..types.len());
            let next = match types[other] == ty && self.random.bool() {
                true => phis[other].clone(),
                false => self.value(ty),
            };
            writeln!(
                lines,
                "  {phi} = phi {ty} [{first}, {before}], [{next}, {}]",
                self.block
            )
            .unwrap();
        }
        self.text.insert_str(place, &lines);
        let goes_on = self.define(format!("icmp ult i32 {next}, 4"));
        self.line(format!("br i1 {goes_on}, label {header}, label {end}"));
        self.start_block(&end);
    }

    fn call(&mut self) {
        let callee = self.random.choice(&self.callees).unwrap().clone();
        let argument = |&(ty, how): &(Type, &str)| format!("{ty} {how} {}", self.value(ty));
        let arguments: Vec<String> = callee.parameters.iter().map(argument).collect();
        let result = self.define(format!("call {}({})", callee.start, arguments.join(", ")));
        self.keep(callee.result, result);
    }

    fn passed(&mut self) -> (Type, &'static str) {
        let ty = std::iter::repeat_with(|| Type::random(&mut self.random));
        let ty = { ty }
            .find(|it| it.lanes == 0 && it.lane != Lane::Integer(128))
            .unwrap();
        match ty.lane {
            Lane::Integer(8 | 16) => (ty, self.random.choice(["", "signext", "zeroext"]).unwrap()),
            _ => (ty, ""),
        }
    }

    fn body(&mut self, head: String, depth: u32) {
        let entry = self.name();
        writeln!(self.text, "define {head} {{").unwrap();
        self.start_block(&entry);
        self.region(depth);
        for (ty, name) in self.pool.clone() {
            if self.random.u8(..3) == 0 {
                self.show(ty, &name);
            }
        }
    }

    fn leaf(&mut self, number: usize) -> Signature {
        let ((result, how), convention) =
            (self.passed(), self.random.choice(["", "fastcc"]).unwrap());
        let signature = Signature {
            start: format!("{convention} {how} {result} @leaf{number}"),
            result,
            parameters: (0..self.random.usize(..24))
                .map(|_| self.passed())
                .collect(),
        };
        self.pool = signature
            .parameters
            .iter()
            .map(|it| (it.0, self.name()))
            .collect();
        let pairs = signature.parameters.iter().zip(&self.pool);
        let list: Vec<String> = pairs
            .map(|((ty, how), it)| format!("{ty} {how} {}", it.1))
            .collect();
        let mark = if number.is_multiple_of(2) {
            FOR_LLVM
        } else {
            ""
        };
        self.body(
            format!("{}({}) {mark}", signature.start, list.join(", ")),
            1,
        );
        let value = self.value(result);
        self.line(format!("ret {result} {value}\n}}"));
        signature
    }
}

fn program(seed: u64) -> String {
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        text: "@in = external global i8\n@out = external global i8\n".into(),
        pool: Vec::new(),
        names: 0,
        block: String::new(),
        callees: Vec::new(),
    };
    writer.callees = (0..LEAVES).map(|number| writer.leaf(number)).collect();
    for number in 0..ROOTS {
        writer.pool.clear();
        writer.body(format!("void @root{number}()"), 3);
        writer.line("ret void\n}".into());
    }
    let roots: String = (0..ROOTS)
        .map(|number| format!("ptr @root{number}, "))
        .collect();
    format!(
        "{}@functions = constant [{} x ptr] [{roots} ptr null]\n",
        writer.text,
        ROOTS + 1
    )
}

/// `SINTER_SEEDS` says how many programs to try.
#[test]
fn random_functions_compute_what_llvms_do() {
    let scene = Scene::new();
    scene.clang("-c driver.c");
    let seeds = std::env::var("SINTER_SEEDS").map_or(2, |it| it.parse().unwrap());
    for seed in 0..seeds {
        scene.write("main.ll", &program(seed));
        scene.tool("clang", "-O0 -w -c main.ll").run();
        scene
            .tool("clang", "main.o driver.o -lm -fuse-ld=lld -o native")
            .run();
        let expected = std::process::Command::new(scene.0.path().join("native"))
            .arg("40")
            .run();
        assert_eq!(expected.lines().count(), ROOTS);
        let said = scene
            .run("main.ll driver.o --sinter-stats=stats.json -- 40")
            .run();
        if said != expected {
            let kept = scene.0.keep();
            panic!(
                "seed {seed}, in {}:\n{said}\nbut LLVM's code gives\n{expected}",
                kept.display()
            );
        }
        let events = scene.events("", "first");
        let causes: Vec<_> = events
            .iter()
            .filter_map(|it| it.get("needs_llvm"))
            .collect();
        assert!(
            !causes.is_empty() && causes.iter().all(|&it| it == "the attribute unknown"),
            "{causes:?}"
        );
    }
}
