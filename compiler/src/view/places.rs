use tirlab_source::Span;

/// Turns the compiler's byte offsets into the UTF-16 offsets of a browser, and back.
#[derive(Debug, Default)]
pub(super) struct Places {
    /// The offset after each character that is not ASCII: in bytes, and in UTF-16 units.
    anchors: Vec<(u32, u32)>,
    /// The units and the lines that stand before the text in the editor.
    start: u32,
    pub(super) lines_before: usize,
}

impl Places {
    pub(super) fn new(text: &str) -> Places {
        if text.is_ascii() {
            return Places::default();
        }
        let mut excess = 0;
        let anchors = text
            .char_indices()
            .filter(|(_, character)| !character.is_ascii())
            .map(|(offset, character)| {
                excess += character.len_utf8() - character.len_utf16();
                let end = offset + character.len_utf8();
                (end as u32, (end - excess) as u32)
            });
        Places {
            anchors: anchors.collect(),
            ..Places::default()
        }
    }

    /// For a text that follows `lines` in the editor.
    pub(super) fn after<'a>(mut self, lines: impl Iterator<Item = &'a str>) -> Places {
        for line in lines {
            self.start += line.encode_utf16().count() as u32;
            self.lines_before += 1;
        }
        self
    }

    pub(super) fn in_page(&self, span: Span) -> Span {
        let convert = |offset: u32| {
            let before =
                &self.anchors[..self.anchors.partition_point(|(bytes, _)| *bytes <= offset)];
            self.start
                + before
                    .last()
                    .map_or(offset, |(bytes, units)| units + (offset - bytes))
        };
        if span.is_none() {
            span
        } else {
            Span {
                start: convert(span.start),
                end: convert(span.end),
            }
        }
    }

    /// Leaves out those that are no place.
    pub(super) fn all_in_page(&self, spans: &[Span]) -> Vec<Span> {
        let places = spans.iter().filter(|span| !span.is_none());
        places.map(|span| self.in_page(*span)).collect()
    }

    pub(super) fn in_bytes(&self, offset: u32) -> u32 {
        let offset = offset.saturating_sub(self.start);
        let before = &self.anchors[..self.anchors.partition_point(|(_, units)| *units <= offset)];
        before.last().map_or(offset, |(bytes, units)| {
            bytes.saturating_add(offset - units)
        })
    }
}
