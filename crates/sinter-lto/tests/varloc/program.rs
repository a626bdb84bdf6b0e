//! Generates C++ programs that log their own variables.
//!
//! Built with `-DLOGGING`, a program prints `name = value` for its variables before each call and
//! stop, and `stop` at each stop. Built without, it is the same program with a labelled `nop` at
//! each stop, so its variables die, spill and move as the optimizer likes. No name is used twice.
//!
//! Instruction selection moves debug values within a block, so stops and calls start blocks.

use std::fmt::Write;

use fastrand::Rng;

/// The start of the labels of the stops.
pub const STOP_LABEL: &str = "stop_here_";

const PRELUDE: &str = r#"
extern "C" int printf(const char *, ...);
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
volatile u64 input = 0x9e3779b97f4a7c15, output;
#define BORDER { __label__ border; border:; }
#ifdef LOGGING
#define LOG(name, value) printf(#name " = %lu\n", (u64)(value));
#define STOP printf("stop\n");
#else
#define LOG(name, value)
#define STOP BORDER asm volatile("stop_here_%=: nop" ::: "memory"); BORDER
#endif
"#;

const INTEGERS: [&str; 7] = ["u64", "u64", "u64", "u32", "u32", "u16", "u8"];

struct Variable {
    /// As the debugger prints it.
    name: String,
    /// As the source spells it.
    path: String,
    kind: &'static str,
}

struct Generator {
    random: Rng,
    text: String,
    names: usize,
    visible: Vec<Variable>,
    /// The parameter types of the functions so far.
    functions: Vec<Vec<&'static str>>,
    throws: bool,
}

/// The functions are `f0` and on; the odd ones are inlined.
pub fn generate(seed: u64, functions: usize, throws: bool) -> String {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        text: PRELUDE.to_owned(),
        names: 0,
        visible: Vec::new(),
        functions: Vec::new(),
        throws,
    };
    for _ in 0..functions {
        generator.function();
    }
    generator.line("int main() { while (output != 1) {");
    for function in (0..functions).rev() {
        generator.call(function, "output");
    }
    generator.line("if (++input % 8 == 4) break; } }");
    generator.text
}

impl Generator {
    fn line(&mut self, text: impl std::fmt::Display) {
        writeln!(self.text, "{text}").unwrap();
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn kind(&mut self) -> &'static str {
        match self.random.u8(..8) {
            0 => "double",
            1 => "float",
            _ => self.random.choice(INTEGERS).unwrap(),
        }
    }

    fn show(&mut self, name: String, kind: &'static str) {
        let path = name.clone();
        self.visible.push(Variable { name, path, kind });
    }

    fn atom(&mut self) -> String {
        match self.random.choice(&self.visible) {
            Some(variable) if self.random.u8(..6) > 0 => format!("(u64){}", variable.path),
            _ => "input".to_owned(),
        }
    }

    /// Floating-point variables hold small whole numbers, which print exactly.
    fn value(&mut self, kind: &str) -> String {
        let (one, other, number) = (self.atom(), self.atom(), self.random.u32(1..999));
        let value = match self.random.u8(..10) {
            0 => number.to_string(),
            1 => one,
            2 => format!("{one} + {number}"),
            3 | 4 => format!("{one} + {other}"),
            5 | 6 => format!("{one} * {number} ^ {other}"),
            _ => format!("({one} >> {}) - {other} * input", number % 9),
        };
        match kind {
            "double" | "float" => format!("(int)(({value}) & 4095)"),
            _ => format!("({kind})({value})"),
        }
    }

    fn declare(&mut self) {
        if self.random.u8(..6) > 0 {
            let (name, kind) = (self.name(), self.kind());
            let value = self.value(kind);
            self.line(format!("{kind} {name} = {value};"));
            return self.show(name, kind);
        }
        let [whole, low, high] = [(); 3].map(|()| self.name());
        let [first, second] = ["u64", "u32"].map(|kind| self.value(kind));
        self.line(format!(
            "struct {{ u64 {low}; u32 {high}; }} {whole} = {{{first}, {second}}};"
        ));
        for (name, kind) in [(low, "u64"), (high, "u32")] {
            let path = format!("{whole}.{name}");
            self.visible.push(Variable { name, path, kind });
        }
    }

    fn log(&mut self) {
        for Variable { name, path, .. } in &self.visible {
            write!(self.text, "LOG({name}, {path}) ").unwrap();
        }
    }

    fn stop(&mut self) {
        self.log();
        self.line("STOP");
    }

    fn call(&mut self, function: usize, result: &str) {
        let kinds = self.functions[function].clone();
        let arguments = Vec::from_iter(kinds.into_iter().map(|kind| self.value(kind)));
        self.log();
        let call = format!(
            "BORDER {result} = f{function}({}) & 4095;",
            arguments.join(", ")
        );
        if !self.throws {
            return self.line(call);
        }
        self.line(format!("try {{ {call} }} catch (int) {{"));
        self.stop();
        self.line("}");
    }

    fn block(&mut self, depth: u32, statements: u32) {
        let outer = self.visible.len();
        for _ in 0..self.random.u8(..3) {
            self.declare();
        }
        for _ in 0..statements {
            self.statement(depth);
        }
        self.visible.truncate(outer);
    }

    fn statement(&mut self, depth: u32) {
        let target = &self.visible[self.random.usize(..self.visible.len())];
        let (path, kind) = (target.path.clone(), target.kind);
        let (condition, known) = (self.atom(), self.functions.len());
        match self.random.u8(..if depth < 2 { 12 } else { 9 }) {
            0..3 => self.stop(),
            3 if known > 0 => {
                // The early functions call few others, which keeps the run short.
                let callee = self.random.usize(..known.min(4));
                self.call(callee, &path);
            }
            3..9 => {
                let value = self.value(kind);
                self.line(format!("{path} = {value};"));
            }
            9 | 10 => {
                self.line(format!("if (({condition} ^ input) & 2) {{"));
                self.block(depth + 1, 3);
                self.line("} else {");
                self.block(depth + 1, 2);
                self.line("}");
            }
            _ => {
                self.names += 1;
                let counter = format!("turn{}", self.names);
                self.line(format!(
                    "for (int {counter} = 1 + input % 2; {counter}--;) {{"
                ));
                self.block(depth + 1, 4);
                self.line("}");
            }
        }
    }

    fn function(&mut self) {
        let index = self.functions.len();
        let kinds = Vec::from_iter((0..self.random.u8(1..11)).map(|_| self.kind()));
        let mut parameters = Vec::new();
        for &kind in &kinds {
            let name = self.name();
            parameters.push(format!("{kind} {name}"));
            self.show(name, kind);
        }
        let how = [
            "extern \"C\" __attribute__((noinline, used))",
            "static __attribute__((always_inline))",
        ];
        self.line(format!(
            "{} u64 f{index}({}) {{",
            how[index % 2],
            parameters.join(", ")
        ));
        let is_large = index >= 4;
        for _ in 0..if is_large { 14 } else { 2 } {
            self.declare();
        }
        self.stop();
        self.block(u32::from(!is_large), if is_large { 14 } else { 3 });
        self.stop();
        if self.throws && index == 0 {
            let condition = self.atom();
            self.line(format!("if (({condition} + input) & 1) throw 1;"));
        }
        // Most variables are needed at the end, so that they crowd each other out of the registers.
        let mut result = "0".to_owned();
        for variable in self.visible.drain(..) {
            if self.random.u8(..4) > 0 {
                result = format!("({result}) * 31 + (u64){}", variable.path);
            }
        }
        self.line(format!("return {result}; }}"));
        self.functions.push(kinds);
    }
}
