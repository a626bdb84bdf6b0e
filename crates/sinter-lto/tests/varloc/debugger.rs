//! Runs a generated program under gdb, and compares what gdb shows with the program's log.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use sinter_testkit::{Run, llvm};

use crate::Target;
use crate::program::STOP_LABEL;

/// What gdb showed.
#[derive(Debug, Default)]
pub struct Tally {
    pub stops: usize,
    pub right: usize,
    pub wrong: Vec<Wrong>,
}

#[derive(Debug)]
pub struct Wrong {
    /// The variable and what gdb showed.
    pub claim: String,
    #[expect(dead_code, reason = "failures print it")]
    context: String,
}

struct Emulator(Child);

impl Drop for Emulator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The `name = value` pairs of the program's own variables. Their values are whole numbers.
fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split([',', '{', '}', '\n']).filter_map(|piece| {
        let (name, value) = piece.trim().split_once(" = ")?;
        let is_ours = name.strip_prefix('v')?.parse::<u32>().is_ok();
        // The second is how gdb shows the end of a structure that has only its first pieces, and
        // the third an expression in which LLVM mixed typed and untyped operands.
        let unknown = [
            "<optimized out>",
            "<synthetic pointer>",
            "Incompatible types",
        ];
        let is_shown = !unknown.iter().any(|text| value.contains(text));
        (is_ours && is_shown).then_some((name, value.split(' ').next()?))
    })
}

/// Looks at every frame's variables, at the program's first `stops` stops.
pub fn compare(target: Target, program: &Path, log: &str, stops: usize) -> Tally {
    let stops = stops.min(log.matches("stop\n").count());
    let transcript = debug(target, program, stops);
    let mut tally = Tally::default();
    let mut truth = HashMap::new();
    for (logged, shown) in log.split("stop\n").zip(transcript.split("@stop\n").skip(1)) {
        truth.extend(pairs(logged));
        for (name, value) in pairs(shown) {
            match truth.get(name) {
                Some(&right) if right == value => tally.right += 1,
                right => {
                    let place = shown.lines().next().unwrap_or_default();
                    tally.wrong.push(Wrong {
                        claim: format!("{name} = {value}"),
                        context: format!("the log has {right:?}, at {place}"),
                    });
                }
            }
        }
        tally.stops += 1;
    }
    assert_eq!(tally.stops, stops, "{transcript}");
    tally
}

fn debug(target: Target, program: &Path, stops: usize) -> String {
    let mut script =
        "set print frame-arguments none\nset width 0\nset breakpoint always-inserted on\n"
            .to_owned();
    let socket = program.with_extension("socket");
    let _emulator = match target {
        Target::X86 => {
            script += "starti\n";
            None
        }
        Target::AArch64 => {
            let mut qemu = Command::new("qemu-aarch64");
            let mut emulator = Emulator(
                qemu.arg("-g")
                    .arg(&socket)
                    .arg(program)
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            while !socket.exists() {
                assert!(emulator.0.try_wait().unwrap().is_none(), "qemu ended");
                std::thread::sleep(Duration::from_millis(20));
            }
            writeln!(
                script,
                "set trust-readonly-sections on\ntarget remote {}",
                socket.display()
            )
            .unwrap();
            Some(emulator)
        }
    };
    for symbol in llvm("llvm-nm").arg(program).run().lines() {
        if symbol.contains(STOP_LABEL) {
            writeln!(script, "break *0x{}", &symbol[..16]).unwrap();
        }
    }
    let look =
        "echo @stop\\n\nprint $pc\nframe apply all -q info args\nframe apply all -q info locals";
    writeln!(
        script,
        "set $left = {stops}\nwhile $left--\ncontinue\n{look}\nend"
    )
    .unwrap();
    let commands = program.with_extension("gdb");
    fs::write(&commands, script).unwrap();
    let mut gdb = Command::new("gdb-multiarch");
    gdb.args([
        "-nx",
        "-batch",
        "-iex",
        "set debuginfod enabled off",
        "-iex",
        "set auto-load off",
        "-x",
    ]);
    gdb.arg(commands)
        .arg(program)
        .current_dir(program.parent().unwrap())
        .run()
}
