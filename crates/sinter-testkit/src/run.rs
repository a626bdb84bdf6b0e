//! Runs commands, and explains their failures.

use anyhow::{Context, Result, ensure};
use std::process::{Command, Output};

/// How much of the end of each stream a failure shows.
const SHOWN_BYTES: usize = 6000;

/// Runs a command to its end. A failure shows the command line, its status and what it printed.
pub trait Run {
    /// Both streams of a command that should succeed.
    fn try_output(&mut self) -> Result<Output>;

    /// The standard output of a command that should succeed.
    fn try_run(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.try_output()?.stdout).into_owned())
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    fn run(&mut self) -> String {
        String::from_utf8_lossy(&self.run_output().stdout).into_owned()
    }

    /// Both streams, as bytes, of a command that must succeed.
    #[track_caller]
    fn run_output(&mut self) -> Output {
        or_panic(self.try_output())
    }

    /// The standard error of a command that must exit with status 1, which no crash or panic has.
    #[track_caller]
    fn fails(&mut self) -> String;
}

impl Run for Command {
    fn try_output(&mut self) -> Result<Output> {
        expect_status(self, 0)
    }

    fn fails(&mut self) -> String {
        String::from_utf8_lossy(&or_panic(expect_status(self, 1)).stderr).into_owned()
    }
}

fn expect_status(command: &mut Command, status: i32) -> Result<Output> {
    let output = command
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(
        output.status.code() == Some(status),
        "{command:?}\nended with {}, not {status}\n--- stdout\n{}\n--- stderr\n{}",
        output.status,
        tail(&output.stdout),
        tail(&output.stderr),
    );
    Ok(output)
}

fn tail(stream: &[u8]) -> String {
    String::from_utf8_lossy(&stream[stream.len().saturating_sub(SHOWN_BYTES)..]).into_owned()
}

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn a_failure_shows_status_and_streams() {
        let error = shell("echo $((6 * 7)); echo $((7 * 8)) >&2; exit 3").try_run();
        let message = error.unwrap_err().to_string();
        for part in ["exit status: 3", "stdout\n42", "stderr\n56"] {
            assert!(message.contains(part), "{message}");
        }
    }

    #[test]
    #[should_panic(expected = "SIGKILL")]
    fn a_crash_is_not_a_refusal() {
        shell("kill -KILL $$").fails();
    }
}
