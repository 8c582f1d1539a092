//! Whether the arms of a `match` cover every value, by specialising one column of patterns at a time.

use tirlab_ir::graph::{Arm, Pattern};
use tirlab_ir::{Constructor, DataType, Module, tuple};
use tirlab_source::{Diagnostic, Result, Span, limits};

/// Deciding this can take exponential time, so the work is bounded.
const PATTERNS_VISITED: usize = 1_000_000;

pub(super) fn constructor<'a>(
    module: &'a Module,
    name: &str,
) -> Option<(&'a DataType, &'a Constructor)> {
    module
        .data_types
        .iter()
        .find_map(|data| Some((data, data.constructors.iter().find(|it| *it.name == *name)?)))
}

pub(super) fn check(module: &Module, arms: &[Arm], span: Span) -> Result<()> {
    let rows: Vec<_> = arms.iter().map(|arm| vec![&arm.pattern]).collect();
    let Some(missing) = (Search {
        module,
        span,
        visited: 0,
    })
    .missing(&rows, 1, 0)?
    else {
        return Ok(());
    };
    Err(Diagnostic::invalid(
        span,
        format!("this `match` has no arm for `{}`", missing.concat()),
    )
    .with_help("add one, or write `match?` if the value can never be that"))
}

/// What is left of one arm's patterns, with the next to be tested last.
type Row<'a> = Vec<&'a Pattern>;

struct Search<'a> {
    module: &'a Module,
    span: Span,
    visited: usize,
}

impl<'a> Search<'a> {
    /// A row of `width` values that none of `rows` matches, if there is one.
    fn missing(
        &mut self,
        rows: &[Row<'a>],
        width: usize,
        depth: usize,
    ) -> Result<Option<Vec<String>>> {
        self.visited = self
            .visited
            .saturating_add(rows.len().saturating_mul(width) + 1);
        if self.visited > PATTERNS_VISITED || depth > 2 * limits::NESTING {
            return Err(
                Diagnostic::limit(self.span, "this `match` is too intricate to check")
                    .with_help("write `match?`"),
            );
        }
        if rows.is_empty() {
            return Ok(Some(vec!["_".to_owned(); width]));
        }
        if rows
            .iter()
            .any(|row| row.iter().all(|pattern| shape(pattern).is_none()))
        {
            return Ok(None);
        }
        for (name, count) in self.shapes(rows) {
            let rest: Vec<_> = rows
                .iter()
                .filter_map(|row| specialized(row, name, count))
                .collect();
            if let Some(mut values) = self.missing(&rest, width - 1 + count, depth + 1)? {
                let fields: Vec<_> = values.drain(width - 1..).rev().collect();
                values.push(match name {
                    "" => tuple(&fields),
                    _ if fields.is_empty() => name.to_owned(),
                    _ => format!("{name}({})", fields.join(", ")),
                });
                return Ok(Some(values));
            }
        }
        Ok(None)
    }

    /// The forms that the next value can have, each with its number of fields. A tuple has no name.
    fn shapes(&self, rows: &[Row<'a>]) -> Vec<(&'a str, usize)> {
        match rows.iter().find_map(|row| shape(row.last()?)) {
            None => vec![("_", 0)],
            Some((name, fields)) => match constructor(self.module, name) {
                Some((data, _)) => data
                    .constructors
                    .iter()
                    .map(|it| (&*it.name, it.fields.len()))
                    .collect(),
                None => vec![(name, fields.len())],
            },
        }
    }
}

/// The constructor and the fields that a pattern demands. `None` if it matches anything.
fn shape(pattern: &Pattern) -> Option<(&str, &[Pattern])> {
    match pattern {
        Pattern::Constructor(name, fields) => Some((name, fields)),
        Pattern::Tuple(fields) => Some(("", fields)),
        Pattern::Wildcard | Pattern::Var(..) => None,
    }
}

/// The row for a next value made by `name`, with that value's fields in its place.
fn specialized<'a>(row: &Row<'a>, name: &str, count: usize) -> Option<Row<'a>> {
    let (next, rest) = row.split_last()?;
    let mut row = rest.to_vec();
    match shape(next) {
        None => row.extend(std::iter::repeat_n(&Pattern::Wildcard, count)),
        Some((found, fields)) if found == name && fields.len() == count => {
            row.extend(fields.iter().rev())
        }
        Some(_) => return None,
    }
    Some(row)
}
