//! Undoes what terminals and web pages put inside the lines of a program.

use std::borrow::Cow;

/// How the escape character survives copying: as it is, as a terminal or a program shows it, or not at all.
const ESCAPES: [&str; 7] = [
    "\u{1b}", "\u{241b}", "\u{fffd}", "^[", "\\x1b", "\\033", "\\u001b",
];

/// Escapes that a page makes of code. A text with none of these keeps any others.
const ENTITIES: [&str; 8] = [
    "&quot;", "&#34;", "&#39;", "&#x27;", "&lt;", "&gt;", "&amp;", "&nbsp;",
];

/// The text without colour codes and HTML escapes. Each line is padded to its old length, so it starts where it did.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    // A code that has lost its escape is told by the reset, which no program has.
    let has_colours = ["[0m", "[00m", "[39m", "[39;49;00m", "\u{1b}["]
        .iter()
        .any(|code| text.contains(code));
    let has_entities = text.contains('&') && ENTITIES.iter().any(|entity| text.contains(entity));
    if !has_colours && !has_entities {
        return Cow::Borrowed(text);
    }
    let mut cleaned = String::with_capacity(text.len());
    for whole in text.split_inclusive('\n') {
        let line = whole.trim_end_matches(['\r', '\n']);
        let mut plain = if has_colours {
            without_colours(line)
        } else {
            line.to_owned()
        };
        if has_entities {
            plain = html_escape::decode_html_entities(&plain).replace(['\r', '\n'], " ");
        }
        let padding = line
            .encode_utf16()
            .count()
            .saturating_sub(plain.encode_utf16().count());
        cleaned.extend([&plain, &" ".repeat(padding), &whole[line.len()..]]);
    }
    Cow::Owned(cleaned)
}

fn without_colours(line: &str) -> String {
    let (mut plain, mut rest) = (String::new(), line);
    while let Some(bracket) = rest.find('[') {
        let (before, after) = (&rest[..bracket], &rest[bracket + 1..]);
        let end = after.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ';');
        plain.push_str(before);
        let escape = ESCAPES.iter().find(|escape| plain.ends_with(**escape));
        // Without its escape, `[m` is likelier to be an index.
        match end
            .strip_prefix('m')
            .filter(|_| escape.is_some() || end.len() < after.len())
        {
            Some(next) => {
                plain.truncate(plain.len() - escape.map_or(0, |escape| escape.len()));
                rest = next;
            }
            None => {
                plain.push('[');
                rest = after;
            }
        }
    }
    plain + rest
}
