//! Markdown's fenced code blocks.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

/// The whole lines inside each fence, whatever its tag says, and whether or not it is closed.
pub(super) fn code_blocks(text: &str) -> Vec<Range<usize>> {
    if !text.contains("```") && !text.contains("~~~") {
        return Vec::new();
    }
    // A fence right after `<summary>` would be part of an HTML block. Without `<` there are none.
    let markdown = text.replace('<', "_");
    let (mut blocks, mut content, mut fenced) = (Vec::new(), None::<Range<usize>>, false);
    for (event, range) in Parser::new(&markdown).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => fenced = matches!(kind, CodeBlockKind::Fenced(_)),
            Event::Text(_) if fenced => {
                let line_start = || {
                    text[..range.start]
                        .rfind('\n')
                        .map_or(0, |newline| newline + 1)
                };
                content = Some(content.map_or_else(line_start, |so_far| so_far.start)..range.end);
            }
            Event::End(TagEnd::CodeBlock) => {
                blocks.extend(content.take());
                fenced = false;
            }
            _ => {}
        }
    }
    blocks
}
