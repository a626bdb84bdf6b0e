//! Turns bytes and figures into words.

use std::fmt::Write;

/// Bytes that aren't UTF-8, and letters that would hide or reorder others, become escapes.
pub fn readable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match letter.is_control() || reorders {
                true => text.extend(letter.escape_default()),
                false => text.push(letter),
            }
        }
        for byte in chunk.invalid() {
            write!(text, "\\x{byte:02x}").expect("a string takes any text");
        }
    }
    text
}

/// A number with its noun, such as "1 call" or "12,000 calls".
pub fn counted(count: usize, noun: &str) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn capitalized(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    first.to_uppercase() + rest
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_stays_visible() {
        let text = readable(b"a\xff\xfe<\n\xc3\xa9\xe2\x80\xaez");
        assert_eq!(text, "a\\xff\\xfe<\\n\u{e9}\\u{202e}z");
    }

    #[test]
    fn counts_have_commas_and_plurals() {
        let texts = [1, 999, 1000, 1234567].map(|count| counted(count, "call"));
        assert_eq!(
            texts,
            ["1 call", "999 calls", "1,000 calls", "1,234,567 calls"]
        );
    }
}
