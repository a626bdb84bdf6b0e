//! Cuts the references out of an entity's text, leaving what must be equal byte for byte.

use rustc_hash::FxHashSet;

/// Stands in a template for a reference. `llvm-dis` escapes this character everywhere.
pub const HOLE: char = '\0';

/// An entity's text, line for line, without comments and with a hole for each reference.
#[derive(Default)]
pub struct Template<'a> {
    pub text: String,
    /// With their sigils: `@f`, `%struct.S`, `$group`, `#0`, `!7`.
    pub references: Vec<&'a str>,
}

impl<'a> Template<'a> {
    /// Replaces the contents by those for `source`. `is_type` knows the names of struct types.
    pub fn fill(&mut self, source: &'a str, is_type: impl Fn(&str) -> bool) {
        self.text.clear();
        self.references.clear();
        let mut values = None;
        let mut rest = source;
        while let Some(start) = rest
            .bytes()
            .position(|byte| matches!(byte, b'"' | b';' | b'@' | b'%' | b'$' | b'#' | b'!'))
        {
            self.text.push_str(&rest[..start]);
            rest = &rest[start..];
            if rest.starts_with(';') {
                self.text.truncate(self.text.trim_end_matches(' ').len());
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
            } else if attachment(rest).is_some() {
                rest = self.push_attachments(rest);
            } else {
                let (token, after) = split_token(rest);
                let is_reference = match token.as_bytes()[0] {
                    b'@' => true,
                    b'$' => self.text.ends_with("comdat("),
                    b'#' | b'!' => is_numbered(token),
                    b'%' if is_type(token) => {
                        let values = values.get_or_insert_with(|| named_values(source));
                        let ambiguous = is_numbered(token) || values.contains(&token[1..]);
                        !ambiguous || expects_type(&self.text, after)
                    }
                    _ => false,
                };
                if is_reference {
                    self.push_reference(token);
                } else {
                    self.text.push_str(token);
                }
                rest = after;
            }
        }
        self.text.push_str(rest);
    }

    fn push_reference(&mut self, token: &'a str) {
        self.text.push(HOLE);
        self.references.push(token);
    }

    /// Attachments are printed in the order of their kinds' numbers, which differ by file.
    fn push_attachments(&mut self, mut rest: &'a str) -> &'a str {
        let mut run = Vec::new();
        let mut next = rest;
        while let Some((kind, node, after)) = attachment(next) {
            run.push((kind, node));
            rest = after;
            next = after.trim_start_matches([',', ' ']);
        }
        run.sort_by_key(|&(kind, _)| kind);
        for (kind, node) in run {
            self.text.push_str(kind);
            self.push_reference(node);
        }
        rest
    }
}

/// Reads `!kind !7` into the kind, the node and what follows.
fn attachment(text: &str) -> Option<(&str, &str, &str)> {
    if !text.starts_with('!') {
        return None;
    }
    let (kind, after) = split_token(text);
    let after = after.strip_prefix(' ').filter(|s| s.starts_with('!'))?;
    let (node, after) = split_token(after);
    (!is_numbered(kind) && is_numbered(node)).then_some((kind, node, after))
}

/// Splits off a string, or a sigil with the bare or quoted name after it.
pub fn split_token(text: &str) -> (&str, &str) {
    let start = usize::from(!text.starts_with('"'));
    let name = &text[start..];
    let length = match name.strip_prefix('"') {
        Some(quoted) => quoted.find('"').map_or(name.len(), |end| end + 2),
        None => name.bytes().take_while(|&byte| is_name_byte(byte)).count(),
    };
    text.split_at(start + length)
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_' | b'\\')
}

fn is_numbered(token: &str) -> bool {
    token.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
}

/// The names, without sigils, of a function's parameters, blocks and instructions.
fn named_values(source: &str) -> FxHashSet<&str> {
    let mut names = FxHashSet::default();
    let mut lines = source.lines();
    let header = lines.next().filter(|line| line.starts_with("define "));
    for parameter in header.unwrap_or("").split([',', ')']) {
        names.extend(parameter.rsplit_once(" %").map(|(_, name)| name));
    }
    for line in lines {
        match line.strip_prefix("  %") {
            Some(line) => names.extend(line.split_once(" = ").map(|(name, _)| name)),
            None => names.extend(line.split_once(':').map(|(label, _)| label)),
        }
    }
    names
}

/// Types and values share the sigil `%`. Where a name could be either, its place tells.
fn expects_type(before: &str, after: &str) -> bool {
    const BEFORE_TYPES: &str = "alloca atomic call define declare extractvalue fastcc freeze \
        getelementptr global constant inalloca inbounds insertvalue internal invoke landingpad \
        load nusw nuw phi resume ret store to volatile x";
    let line = before.rsplit('\n').next().unwrap_or("").trim_end();
    let in_struct = line.rfind('{') > line.rfind('}');
    let before_operand = after.starts_with(' ') && !after.starts_with(" ]");
    match line.bytes().last() {
        _ if after.starts_with('*') || after.starts_with(" @") || after.starts_with(" %") => true,
        Some(b'(' | b'{') => true,
        Some(b',') => in_struct || before_operand,
        _ => {
            let word = line.rsplit(' ').next().unwrap_or("");
            BEFORE_TYPES.split(' ').any(|known| known == word)
        }
    }
}

/// Splits a list at the commas that are outside all brackets and strings.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let (mut start, mut depth, mut quoted) = (0, 0, false);
    for (at, byte) in list.bytes().enumerate() {
        match byte {
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            b',' if depth == 0 => {
                items.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    items.extend(Some(list[start..].trim()).filter(|item| !item.is_empty()));
    items
}
