//! Puts users' text into C without letting it become code.

/// `text` with an underscore for each character that an identifier cannot have there.
pub(super) fn identifier(text: &str) -> String {
    let name: String = text
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) {
        name
    } else {
        format!("_{name}")
    }
}

pub(super) fn string_literal(bytes: &[u8]) -> String {
    let mut literal = String::with_capacity(4 * bytes.len() + 2);
    literal.push('"');
    for &byte in bytes {
        match byte {
            // A question mark could start a trigraph.
            b' '..=b'~' if !matches!(byte, b'"' | b'\\' | b'?') => literal.push(byte.into()),
            _ => literal.extend(
                [
                    b'\\',
                    b'0' + (byte >> 6),
                    b'0' + (byte >> 3 & 7),
                    b'0' + (byte & 7),
                ]
                .map(char::from),
            ),
        }
    }
    literal.push('"');
    literal
}

/// `text` for the inside of a comment: one line that can neither end the comment nor open another.
pub(super) fn comment(text: &str) -> String {
    let plain: String = text
        .chars()
        .map(|c| {
            if matches!(c, ' '..='~') && !matches!(c, '\\' | '?') {
                c
            } else {
                '_'
            }
        })
        .collect();
    plain.replace("*/", "* /").replace("/*", "/ *")
}
