//! Picks out of a linker script the commands that Sinter must know of. Everything else is lld's business.

use std::path::PathBuf;

/// A command that brings files into the link, or says where they go or are found.
#[derive(Debug, PartialEq)]
pub enum Command<'a> {
    /// One name in `INPUT` or `GROUP`.
    Input(&'a [u8]),
    Include(&'a [u8]),
    SearchDir(&'a [u8]),
    Output(&'a [u8]),
    /// `TARGET`: whether later inputs are raw data.
    Binary(bool),
    /// `SECTIONS`: the script says where sections go.
    Sections,
}

pub fn commands(script: &[u8]) -> Vec<Command<'_>> {
    let mut commands = Vec::new();
    let mut tokens = Tokens(script);
    while let Some(token) = tokens.next() {
        let mut operand = || tokens.nth(1).map(unquoted);
        match token {
            b"INCLUDE" => commands.extend(tokens.next().map(unquoted).map(Command::Include)),
            b"SEARCH_DIR" => commands.extend(operand().map(Command::SearchDir)),
            b"OUTPUT" => commands.extend(operand().map(Command::Output)),
            b"TARGET" => commands.extend(operand().map(|name| Command::Binary(name == b"binary"))),
            b"SECTIONS" => commands.push(Command::Sections),
            b"INPUT" | b"GROUP" => {
                let mut depth = 0;
                for token in tokens.by_ref() {
                    match token {
                        b"(" => depth += 1,
                        b")" if depth > 1 => depth -= 1,
                        b")" => break,
                        _ if depth == 0 => break,
                        b"AS_NEEDED" | b"," => {}
                        name => commands.push(Command::Input(unquoted(name))),
                    }
                }
            }
            _ => {}
        }
    }
    commands
}

/// The script with other names in place of some [`Command::Input`]s, which are in order.
pub fn with_inputs(script: &[u8], replacements: &[(&[u8], PathBuf)]) -> Vec<u8> {
    let mut text = Vec::new();
    let mut copied = 0;
    for (old, new) in replacements {
        let start = old.as_ptr().addr() - script.as_ptr().addr();
        let quote: &[u8] = if script[start - 1] == b'"' {
            b""
        } else {
            b"\""
        };
        let new = new.as_os_str().as_encoded_bytes();
        text.extend([&script[copied..start], quote, new, quote].concat());
        copied = start + old.len();
    }
    text.extend(&script[copied..]);
    text
}

fn unquoted(token: &[u8]) -> &[u8] {
    match token {
        [b'"', inside @ .., b'"'] => inside,
        _ => token,
    }
}

/// The text that is still to be read.
struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let text = self.0.trim_ascii_start();
            let through = |start: usize, end: &[u8]| {
                let found = memchr::memmem::find(&text[start..], end);
                found.map_or(text.len(), |at| start + at + end.len())
            };
            let in_name =
                |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.$/\\~=+[]*?-!^:".contains(byte);
            let (length, is_comment) = match text {
                [] => return None,
                [b'/', b'*', ..] => (through(2, b"*/"), true),
                [b'#', ..] => (through(1, b"\n"), true),
                [b'"', ..] => (through(1, b"\""), false),
                _ => (text.iter().take_while(in_name).count().max(1), false),
            };
            self.0 = &text[length..];
            if !is_comment {
                return Some(&text[..length]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Command::*;
    use super::*;

    #[test]
    fn files_are_found_among_other_commands() {
        let script = br#"/* INPUT(no.o) */ OUTPUT_FORMAT(elf64-x86-64) # GROUP(no.a)
            SEARCH_DIR("=/lib") GROUP ( a.so AS_NEEDED ( "b c.a" ) -lm )
            SECTIONS { .text : { *(.text) INCLUDE more.ld } } OUTPUT(out)"#;
        let expected = [
            SearchDir(b"=/lib"),
            Input(b"a.so"),
            Input(b"b c.a"),
            Input(b"-lm"),
            Sections,
            Include(b"more.ld"),
            Output(b"out"),
        ];
        assert_eq!(commands(script), expected);
    }

    #[test]
    fn a_script_may_end_anywhere() {
        let script = br#"INPUT(a.o "b.o") /* c */ INCLUDE "d" SEARCH_DIR(e)"#;
        for length in 0..script.len() {
            assert!(commands(&script[..length]).len() <= 4);
        }
    }
}
