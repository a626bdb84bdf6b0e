//! Generated programs that are trained on one input print, on others, what their `-O0` builds do.
//! `SINTER_SEEDS=N` tries more of them.
#![cfg(feature = "llvm")]

use std::fmt::Write;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use serde_json::Value;
use sinter_testkit::{Run, llvm};

const FUNCTIONS: usize = 14;
const FILES: usize = 3;

const HEADER: &str = "
#include <stdio.h>
#include <stdlib.h>
typedef unsigned long word;
struct pair { word a, b, c; };
typedef word function(word, word, struct pair);
extern word cells[16], *maybe[16], limit, depth;
extern double reals[4];
extern function *table[4];
static inline word mix(word x) { x *= 0x9e3779b97f4a7c15; return x ^ x >> 29; }
";

const MAIN: &str = r#"
word cells[16], *maybe[16], limit, depth;
double reals[4];
function *table[4];
int main(int argc, char **argv) {
    word x = atol(argv[1]);
    limit = atol(argv[2]);
    function *last[] = {f10, f11, f12, f13};
    for (int i = 0; i < 4; i++) table[i] = last[limit < 9 ? i / 3 : i];
    for (int i = 0; i < 16; i++) maybe[i] = mix(x + i) & 1 ? cells + i : 0;
    for (int i = 0; i < 3000; i++) x = f0(mix(x + i), 1, (struct pair){x, i, 3}) + f1(x, x & 3, (struct pair){i});
    for (int i = 0; i < 16; i++) x = mix(x) + cells[i];
    printf("%lx %a %a %a %a\n", x, reals[0], reals[1], reals[2], reals[3]);
}
"#;

fn value(rng: &mut Rng) -> String {
    let terms = [
        "x",
        "y",
        "mode",
        "p.a",
        "p.c",
        "cells[x & 15]",
        "mix(x)",
        "7",
    ];
    let mut term = || terms[rng.usize(..terms.len())];
    let (left, right) = (term(), term());
    format!("({left} {} {right})", ["+", "^", "*", "-"][rng.usize(..4)])
}

/// Some are erratic, some depend on the caller, and some never hold in training.
fn condition(rng: &mut Rng) -> String {
    match rng.u8(..6) {
        0 | 1 => format!("mix({}) >> {} & 1", value(rng), rng.u8(..60)),
        2 => format!("mode == {}", rng.u8(..3)),
        3 => format!("mix({}) % 64 >= limit", value(rng)),
        _ => format!("mix({}) % 64 < limit", value(rng)),
    }
}

fn statement(rng: &mut Rng, own: usize, depth: u8) -> String {
    let (value, other) = (value(rng), rng.usize(..4));
    let mode = ["0", "1", "2", "mode", "y & 3"][rng.usize(..5)];
    match rng.u8(..if depth < 2 { 13 } else { 9 }) {
        0 => format!("y = {value};"),
        1 => format!("cells[y & 15] = {value};"),
        2 => format!("p.{} += {value};", ["a", "c"][other % 2]),
        3 => format!("{{ word *at = maybe[mix({value}) & 15]; if (at) y += (*at)++; }}"),
        4 => format!(
            "{{ double r = (mix({value}) & 255) - 128.; if (r > reals[{other}]) {{ reals[{other}] = r; y++; }} reals[{other}] -= 30; }}"
        ),
        5 if own < 10 => format!("y += table[x & 3]({value}, {mode}, p);"),
        6 if own < 10 => format!(
            "if (depth < 2) {{ depth++; y ^= f{}(y, {mode}, p); depth--; }}",
            rng.usize(8..10)
        ),
        5..=8 if own + 1 < FUNCTIONS => {
            let callee = rng.usize((own + 4).min(FUNCTIONS - 1)..FUNCTIONS);
            format!("y += f{callee}({value}, {mode}, p);")
        }
        5..=8 => format!("x = mix({value});"),
        9 => format!(
            "for (word i = x & 1; i < 2; i++) {{ {} }}",
            statement(rng, own, depth + 1)
        ),
        10 => {
            let [yes, no] = [(); 2].map(|()| statement(rng, own, depth + 1));
            format!("if ({}) {{ {yes} }} else {{ {no} }}", condition(rng))
        }
        _ => format!(
            "if ({}) {{ {} }}",
            condition(rng),
            statement(rng, own, depth + 1)
        ),
    }
}

fn function(rng: &mut Rng, own: usize) -> String {
    let mut text =
        format!("word f{own}(word x, word mode, struct pair p) {{\n  word y = x + {own};\n");
    if own > 3 && rng.bool() {
        writeln!(text, "  if (mix(x) % 64 >= limit) return {};", value(rng)).unwrap();
    }
    for _ in 0..rng.u8(3..8) {
        writeln!(text, "  {}", statement(rng, own, 0)).unwrap();
    }
    text + "  return x + y + p.a + p.c;\n}\n"
}

/// Returns what the plan says of the `trace` policy.
fn check(seed: u64) -> Value {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let folder = folder.path();
    let prototypes: String = (0..FUNCTIONS)
        .map(|at| format!("function f{at};\n"))
        .collect();
    let mut files = vec![format!("{HEADER}{prototypes}"); FILES];
    (0..FUNCTIONS).for_each(|own| files[own % FILES] += &function(&mut rng, own));
    files[0] += MAIN;
    for (number, text) in files.iter().enumerate() {
        fs::write(folder.join(format!("{number}.c")), text).unwrap();
    }
    let clang = |words: &str| {
        llvm("clang")
            .current_dir(folder)
            .args(words.split(' '))
            .run()
    };
    let lto = ["-flto -g", "-flto=thin", "-flto"][seed as usize % 3];
    clang("-O0 -fuse-ld=lld 0.c 1.c 2.c -o plain");
    clang(&format!("-O2 {lto} -c 0.c 1.c 2.c"));
    let link = |options: &str| {
        let mut command = llvm("clang");
        command
            .current_dir(folder)
            .args(["-O2", "-flto", "0.o", "1.o", "2.o", "-o", "app"]);
        command.arg(format!("--ld-path={}", env!("CARGO_BIN_EXE_sinter-ld")));
        command.arg(format!("-Wl,--sinter-verify,{options}")).run();
    };
    let run = |program: &str, arguments: [&str; 2]| {
        let mut command = Command::new(folder.join(program));
        command
            .current_dir(folder)
            .env("SINTER_PROFILE_PERIOD", "4096");
        command.args(arguments).run()
    };
    link("--sinter-profile-generate=runs");
    let training = ["1", ["0", "2"][seed as usize % 2]];
    assert_eq!(run("app", training), run("plain", training), "seed {seed}");
    for policy in [["greedy", "tiers"][seed as usize % 2], "trace"] {
        let size = [1, 4096][rng.usize(..2)];
        link(&format!(
            "--sinter-profile-use=runs,--sinter-inline={policy},--sinter-partition-size={size},--sinter-stats=stats"
        ));
        for input in [training, ["5", "8"], ["9", "24"]] {
            assert_eq!(
                run("app", input),
                run("plain", input),
                "seed {seed}, {policy}, {input:?}"
            );
        }
    }
    let stats: Value = serde_json::from_slice(&fs::read(folder.join("stats")).unwrap()).unwrap();
    stats["plan"]["guided"].clone()
}

#[test]
fn guided_programs_are_right_on_inputs_that_training_never_saw() {
    let seeds = std::env::var("SINTER_SEEDS").map_or(4, |count| count.parse().unwrap());
    let plans: Vec<Value> = (0..seeds).map(check).collect();
    for count in ["inlined_calls", "partly_inlined_calls"] {
        assert!(
            plans.iter().any(|plan| plan[count].as_u64() > Some(0)),
            "no {count}"
        );
    }
}
