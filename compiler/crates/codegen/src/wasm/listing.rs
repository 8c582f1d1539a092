//! The module as text, each line with the source that it came from.

use super::Module;
use crate::Line;
use tirlab_source::{Diagnostic, Result, Span};

impl Module {
    pub fn listing(&self) -> Result<Vec<Line>> {
        let mut text = String::new();
        let printed = wasmprinter::Config::new().offsets_and_lines(&self.bytes, &mut text);
        let lines: Vec<_> = printed
            .map_err(|error| {
                Diagnostic::bug(Span::NONE, format!("the Wasm does not print: {error}"))
            })?
            .collect();
        let mut listing: Vec<Line> = lines
            .iter()
            .map(|(_, text)| Line::new(text.trim_end(), Span::NONE))
            .collect();

        let mut functions = self.program.functions.iter().zip(&self.origins);
        let mut first = 0;
        while let Some(found) = listing[first..]
            .iter()
            .position(|line| line.text.starts_with("  (func "))
        {
            let Some((function, origins)) = functions.next() else {
                break;
            };
            first += found;
            let Some(length) = listing[first..].iter().position(|line| line.text == "  )") else {
                break;
            };
            // The closing line stands for the function's last byte.
            let end = lines[first + length].0.unwrap_or(0) + 1;
            for (line, (offset, _)) in listing[first..=first + length]
                .iter_mut()
                .zip(&lines[first..])
            {
                let distance = end.saturating_sub(offset.unwrap_or(0));
                let run = origins.partition_point(|origin| u64::from(origin.0) >= distance);
                line.span = run
                    .checked_sub(1)
                    .map_or(function.span, |run| origins[run].1);
                line.function = Some(function.origin.clone());
            }
            first += length;
        }
        Ok(listing)
    }
}
