//! Breaks a printed line that is too long: at its loosest operators first, and then inside its brackets.

/// Where a line may break, loosest first.
const SEPARATORS: &[&[&str]] = &[
    &[" in "],
    &[" = ", " -> "],
    &[", "],
    &[" or "],
    &[" and "],
    &[" == ", " != ", " < ", " <= ", " > ", " >= "],
    &[" + ", " - "],
    &[" * ", " / ", " // ", " % "],
];

/// The extra indentation of a statement's second line. It is two levels, so that the line is not taken for a body.
const HANGING_INDENT: usize = 4;

/// The extra indentation of each level of structure below that.
const NESTED_INDENT: usize = 2;

/// A part is left whole below this many levels of structure. Each level reads its text again, so this bounds the time.
const DEEPEST: usize = 24;

/// One line of a wrapped statement.
pub(super) struct Row {
    /// Spaces, counted from the statement's own indentation.
    pub(super) indent: usize,
    pub(super) text: String,
}

/// Breaks `text` into rows of at most `width` columns, as far as its structure allows.
pub(super) fn wrap(text: &str, width: usize) -> Vec<Row> {
    let first = Row {
        indent: 0,
        text: String::new(),
    };
    let mut wrapper = Wrapper {
        width,
        finished: Vec::new(),
        row: first,
    };
    wrapper.write(text, Siblings::Hang, 0);
    wrapper.finished.push(wrapper.row);
    wrapper.finished
}

/// Where the later operands of a broken expression start.
#[derive(Clone, Copy, PartialEq)]
enum Siblings {
    /// Under the first, which opens a row inside brackets.
    Align,
    /// Further in than the first.
    Hang,
}

struct Wrapper {
    width: usize,
    finished: Vec<Row>,
    row: Row,
}

impl Wrapper {
    fn write(&mut self, text: &str, siblings: Siblings, depth: usize) {
        if self.fits(text) || depth == DEEPEST {
            return self.row.text.push_str(text);
        }
        let structure = Structure::of(text);
        if let Some(operands) = structure.operands() {
            self.write_operands(&operands, siblings, depth);
        } else if let Some((open, inside, close)) = structure.largest_brackets() {
            self.row.text.push_str(open);
            self.start_row(self.deeper_indent());
            self.write(inside, Siblings::Align, depth + 1);
            self.write_closing(close, depth);
        } else {
            self.row.text.push_str(text);
        }
    }

    /// Fills rows with `operands`. One that had to be broken itself ends its row, so that no operand hides behind it.
    fn write_operands(&mut self, operands: &[&str], siblings: Siblings, depth: usize) {
        let indent = match siblings {
            Siblings::Align => self.row.indent,
            Siblings::Hang => self.deeper_indent(),
        };
        let mut was_broken = false;
        for (position, operand) in operands.iter().enumerate() {
            if position > 0 {
                self.row.text.push(' ');
                if was_broken || !self.fits(operand) {
                    self.start_row(indent);
                }
            }
            let rows_before = self.finished.len();
            self.write(operand, Siblings::Hang, depth + 1);
            was_broken = self.finished.len() > rows_before;
        }
    }

    /// Writes a closing bracket and what follows it.
    fn write_closing(&mut self, close: &str, depth: usize) {
        if !self.fits(close) {
            self.start_row(self.row.indent);
        }
        self.write(close, Siblings::Hang, depth + 1);
    }

    /// Half of the width is always kept for text.
    fn deeper_indent(&self) -> usize {
        let step = if self.finished.is_empty() {
            HANGING_INDENT
        } else {
            NESTED_INDENT
        };
        (self.row.indent + step).min(self.width / 2)
    }

    fn fits(&self, text: &str) -> bool {
        self.row.indent + self.row.text.len() + text.len() <= self.width
    }

    fn start_row(&mut self, indent: usize) {
        let next = Row {
            indent,
            text: String::new(),
        };
        let mut row = std::mem::replace(&mut self.row, next);
        row.text.truncate(row.text.trim_end().len());
        self.finished.push(row);
    }
}

/// The outermost level of a piece of Python.
struct Structure<'a> {
    text: &'a str,
    /// The offsets of the characters that stand outside all brackets and strings, and that may start a separator.
    gaps: Vec<usize>,
    /// What each outermost pair of brackets holds.
    bracketed: Vec<std::ops::Range<usize>>,
}

impl<'a> Structure<'a> {
    fn of(text: &'a str) -> Structure<'a> {
        let mut structure = Structure {
            text,
            gaps: Vec::new(),
            bracketed: Vec::new(),
        };
        let mut open_brackets = Vec::new();
        let mut bytes = text.bytes().enumerate();
        while let Some((offset, byte)) = bytes.next() {
            match byte {
                b'"' => skip_string(&mut bytes),
                b'(' | b'[' | b'{' => open_brackets.push(offset),
                b')' | b']' | b'}' => {
                    if let Some(open) = open_brackets.pop()
                        && open_brackets.is_empty()
                    {
                        structure.bracketed.push(open + 1..offset);
                    }
                }
                b' ' | b',' if open_brackets.is_empty() => structure.gaps.push(offset),
                _ => {}
            }
        }
        structure
    }

    /// The text, cut at its loosest separators. An operator goes with the operand after it, and a comma or an `=` with the one before.
    fn operands(&self) -> Option<Vec<&'a str>> {
        SEPARATORS.iter().find_map(|separators| {
            let cuts: Vec<usize> = self
                .gaps
                .iter()
                .filter_map(|gap| self.cut_at(*gap, separators))
                .collect();
            if cuts.is_empty() {
                return None;
            }
            let starts = std::iter::once(0).chain(cuts.iter().map(|space| space + 1));
            let ends = cuts.iter().copied().chain([self.text.len()]);
            Some(
                starts
                    .zip(ends)
                    .map(|(start, end)| &self.text[start..end])
                    .collect(),
            )
        })
    }

    /// The offset of the space to break at, if one of `separators` starts at `gap`.
    fn cut_at(&self, gap: usize, separators: &[&str]) -> Option<usize> {
        let separator = separators
            .iter()
            .find(|separator| self.text[gap..].starts_with(**separator))?;
        Some(match *separator {
            ", " | " = " | " in " => gap + separator.len() - 1,
            _ => gap,
        })
    }

    /// The text up to the opening bracket, what the brackets hold, and the rest.
    fn largest_brackets(&self) -> Option<(&'a str, &'a str, &'a str)> {
        let inside = self.bracketed.iter().max_by_key(|inside| inside.len())?;
        if inside.is_empty() {
            return None;
        }
        Some((
            &self.text[..inside.start],
            &self.text[inside.clone()],
            &self.text[inside.end..],
        ))
    }
}

fn skip_string(bytes: &mut impl Iterator<Item = (usize, u8)>) {
    while let Some((_, byte)) = bytes.next() {
        match byte {
            b'"' => return,
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
}
