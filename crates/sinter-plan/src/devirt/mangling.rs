//! Skims C++ names for the identifiers in them. It steers guesses, and tells which classes are the
//! standard library's.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token<'n> {
    Identifier(&'n [u8]),
    Constructor,
    Destructor,
    /// Template arguments start, or a nested name ends.
    Boundary,
}

/// What a function does to the vtable pointer of its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Constructor,
    Destructor,
    Other,
}

fn tokens(name: &[u8]) -> impl Iterator<Item = Token<'_>> {
    let mut rest = match name {
        // A thunk's offsets come before its name.
        [b'_', b'Z', b'T', b'h' | b'v' | b'c', rest @ ..] => {
            &rest[memchr::memchr(b'N', rest).unwrap_or(0)..]
        }
        [b'_', b'Z', b'T', _, rest @ ..] | [b'_', b'Z', rest @ ..] => rest,
        _ => &[],
    };
    let run =
        |text: &[u8], is_part: fn(&u8) -> bool| text.iter().take_while(|it| is_part(it)).count();
    std::iter::from_fn(move || {
        loop {
            let (length, token) = match rest {
                [] => return None,
                [b'1'..=b'9', ..] => {
                    let digits = run(rest, u8::is_ascii_digit);
                    let length: usize = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
                    let text = rest[digits..].get(..length)?;
                    (digits + length, Some(Token::Identifier(text)))
                }
                [b'S', b'a'..=b'z', ..] => (2, Some(Token::Identifier(b"std"))),
                [b'S' | b'T' | b'A', after @ ..] => {
                    let is_part = |it: &u8| it.is_ascii_digit() || it.is_ascii_uppercase();
                    (1 + run(after, is_part), None)
                }
                [b'L', b'a'..=b'z', after @ ..] => (2 + run(after, u8::is_ascii_digit), None),
                [b'C', b'1'..=b'5', ..] => (2, Some(Token::Constructor)),
                [b'D', b'0'..=b'5', ..] => (2, Some(Token::Destructor)),
                [b'I' | b'E', ..] => (1, Some(Token::Boundary)),
                _ => (1, None),
            };
            rest = &rest[length..];
            if token.is_some() {
                return token;
            }
        }
    })
}

fn identifier(token: Token<'_>) -> Option<&[u8]> {
    match token {
        Token::Identifier(text) => Some(text),
        _ => None,
    }
}

pub fn identifiers(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    tokens(name).filter_map(identifier)
}

/// The namespaces and classes around a name, and itself, up to the first template arguments.
pub fn path(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    tokens(name).map_while(identifier)
}

pub fn role(name: &[u8]) -> Role {
    let role = |token| match token {
        Token::Constructor => Some(Role::Constructor),
        Token::Destructor => Some(Role::Destructor),
        _ => None,
    };
    tokens(name).find_map(role).unwrap_or(Role::Other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined<'n>(words: impl Iterator<Item = &'n [u8]>) -> String {
        String::from_utf8(words.collect::<Vec<_>>().join(&b' ')).unwrap()
    }

    #[test]
    fn numbers_that_are_no_lengths_are_passed_over() {
        let name = b"_ZN2ns4PoolINS_4NodeELm12EE4takeEPS1_RA3_4Leaf";
        assert_eq!(joined(identifiers(name)), "ns Pool Node take Leaf");
        assert_eq!(joined(path(name)), "ns Pool");
        assert_eq!(joined(path(b"_ZThn16_NK4Leaf4sizeEv")), "Leaf size");
        assert_eq!(joined(path(b"_ZTSSt9exception")), "std exception");
        assert_eq!(joined(identifiers(b"_Z99999999999999999999999x")), "");
    }

    #[test]
    fn constructors_and_destructors_are_known() {
        assert_eq!(role(b"_ZN2C1C2Ev"), Role::Constructor);
        assert_eq!(role(b"_ZN2C1D0Ev"), Role::Destructor);
        assert_eq!(role(b"_ZN2C12D0Ev"), Role::Other);
    }
}
