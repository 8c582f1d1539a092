//! Rewrites chosen lines as clean source, with every token at the offset that it has in the paste.
//!
//! What a line loses on its left, such as quote marks or indentation, becomes spaces at the end of the
//! line before it.

use super::lines::Line;

/// `lines` alone, each with up to `dedent` characters of indentation removed.
pub(super) fn mask(lines: &[Line], dedent: usize, escaped: bool) -> String {
    let mut out = String::with_capacity(lines.last().map_or(0, Line::end));
    append(&mut out, lines, dedent, escaped);
    out
}

/// As [`mask`], with the lines moved to the start of the text. Also gives how far they moved.
pub(super) fn mask_alone(lines: &[Line], dedent: usize, escaped: bool) -> (String, usize) {
    let offset = lines.first().map_or(0, |first| first.line_start);
    let alone = lines.iter().map(|line| Line {
        start: line.start - offset,
        line_start: line.line_start - offset,
        ..*line
    });
    (mask(&Vec::from_iter(alone), dedent, escaped), offset)
}

/// Adds `lines` to a masked text that ends before them.
pub(super) fn append(out: &mut String, lines: &[Line], dedent: usize, escaped: bool) {
    for line in lines.iter().filter(|line| !line.text.is_empty()) {
        let indent: String = line
            .indent
            .chars()
            .skip(dedent)
            .map(|c| if c == '\t' { c } else { ' ' })
            .collect();
        let newline = if out.ends_with('\\') { "\\\n" } else { "\n" };
        out.truncate(out.len() + 1 - newline.len());
        if let Some(gap) = line
            .start
            .checked_sub(out.len() + newline.len() + indent.len())
        {
            pad(out, gap);
            out.push_str(newline);
        }
        out.push_str(&indent);
        if line.text.is_ascii() && !escaped {
            out.push_str(line.text);
        } else {
            push_mended(out, line.text, escaped);
        }
    }
}

fn pad(out: &mut String, count: usize) {
    out.extend(std::iter::repeat_n(' ', count));
}

/// Undoes what web pages do to spaces and quotes, and a string's escapes. The bytes that this saves
/// are given back as spaces once they cannot end up inside a string.
fn push_mended(out: &mut String, text: &str, escaped: bool) {
    let (mut owed, mut chars) = (0, text.chars().peekable());
    // The open string's quote, and whether that was a typographic one.
    let mut open: Option<(char, bool)> = None;
    while let Some(given) = chars.next() {
        let in_plain_string = matches!(open, Some((_, false)));
        let mended = match given {
            '\\' if escaped => chars
                .next_if(|next| matches!(next, '\\' | '"' | '\''))
                .inspect(|_| owed += 1),
            _ if in_plain_string => None,
            '“' | '”' | '„' => Some('"'),
            '‘' | '’' if !matches!(open, Some(('"', _))) => Some('\''),
            '\u{200b}' | '\u{feff}' => {
                owed += given.len_utf8();
                continue;
            }
            _ => given.is_whitespace().then_some(' '),
        };
        let mended = mended.unwrap_or(given);
        owed += given.len_utf8() - mended.len_utf8();
        match (open, mended) {
            (None, '"' | '\'') => open = Some((mended, mended != given)),
            (Some((quote, _)), _) if quote == mended => open = None,
            (None, ' ' | ',' | ')' | ']' | '}' | ':') => pad(out, std::mem::take(&mut owed)),
            _ => {}
        }
        out.push(mended);
    }
}
