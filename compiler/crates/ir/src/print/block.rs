//! TIR blocks: their iterators, regions and buffers.

use super::Printer;
use super::literal::quoted;
use crate::tir::{Block, BlockIter, BufferRegion, IterKind, Stmt, StmtKind};
use tirlab_source::Span;

impl Printer {
    /// A function's body, with its root block left out if a reader would put the same one back.
    pub(super) fn function_body(&mut self, body: &Stmt) {
        match body.as_block() {
            Some(root) if is_implied_root(root) || self.is_compact() && is_bare_root(root) => {
                if !self.is_compact() {
                    let call = self.spelling("T.sblock", "T.block");
                    self.lines
                        .push(format!("# with {call}(\"root\"):"), body.span());
                }
                self.block_buffers(root, body.span());
                self.suite(&root.body);
            }
            _ => self.suite(body),
        }
    }

    pub(super) fn block(&mut self, block: &Block, span: Span) {
        self.lines.push(
            format!(
                "with {}({}):",
                self.spelling("T.sblock", "T.block"),
                quoted(&block.name)
            ),
            span,
        );
        self.nested(|printer| {
            printer.block_head(block, span);
            if let Some(init) = &block.init {
                printer.lines.push("with T.init():", init.span());
                printer.nested(|printer| printer.suite(init));
            }
            printer.suite(&block.body);
        });
    }

    fn block_head(&mut self, block: &Block, span: Span) {
        self.iterators(&block.iters, span);
        if let Some(predicate) = &block.predicate {
            let line = format!("T.where({})", self.expr(predicate));
            self.lines.push(line, span);
        }
        // Regions may name the block's own buffers, and must then come after them.
        let names_own_buffer = block
            .reads
            .iter()
            .chain(&block.writes)
            .flatten()
            .any(|region| {
                block.allocs.contains(&region.buffer)
                    || block
                        .matches
                        .iter()
                        .any(|found| found.buffer == region.buffer)
            });
        if names_own_buffer {
            self.block_buffers(block, span);
        }
        for (name, regions) in [("T.reads", &block.reads), ("T.writes", &block.writes)] {
            if let Some(regions) = regions
                && !self.is_compact()
            {
                let regions: Vec<_> = regions.iter().map(|region| self.region(region)).collect();
                self.lines
                    .push(format!("{name}({})", regions.join(", ")), span);
            }
        }
        self.annotation_call(
            self.spelling("T.sblock_attr", "T.block_attr"),
            &block.annotations,
            span,
        );
        if !names_own_buffer {
            self.block_buffers(block, span);
        }
    }

    fn block_buffers(&mut self, block: &Block, span: Span) {
        for buffer in &block.allocs {
            let call = self.spelling("T.sblock_alloc_buffer", "T.alloc_buffer");
            let layout = self.layout(buffer, None);
            let line = format!("{} = {call}({layout})", self.define_buffer(buffer));
            self.lines.push(line, buffer.span.or(span));
        }
        for found in &block.matches {
            let (source, layout) = (self.region(&found.source), self.layout(&found.buffer, None));
            let line = format!(
                "{} = T.match_buffer({source}, {layout})",
                self.define_buffer(&found.buffer)
            );
            self.lines.push(line, found.buffer.span.or(span));
        }
    }

    fn iterators(&mut self, mut iters: &[BlockIter], span: Span) {
        while let Some(iter) = iters.first() {
            let kinds: String = iters
                .iter()
                .map_while(|iter| self.remapped_kind(iter))
                .collect();
            let (group, rest) = iters.split_at(kinds.len().max(1));
            let values: Vec<_> = group.iter().map(|iter| self.expr(&iter.value)).collect();
            let call = if group.len() > 1 {
                format!("T.axis.remap(\"{kinds}\", [{}])", values.join(", "))
            } else {
                format!(
                    "T.axis.{}({}, {})",
                    axis_name(iter.kind),
                    self.domain(iter),
                    values.concat()
                )
            };
            let names: Vec<_> = group
                .iter()
                .map(|iter| self.define_scalar(&iter.var))
                .collect();
            self.lines
                .push(format!("{} = {call}", names.join(", ")), span);
            iters = rest;
        }
    }

    /// The letter for `T.axis.remap`, if the iterator just follows one loop.
    fn remapped_kind(&self, iter: &BlockIter) -> Option<char> {
        let follows_loop = *self.loop_ranges.get(iter.value.as_var()?)? == iter.domain;
        match iter.kind {
            _ if !follows_loop || iter.var.dtype() != iter.value.dtype() => None,
            IterKind::Spatial => Some('S'),
            IterKind::Reduce => Some('R'),
            IterKind::Scan | IterKind::Opaque => None,
        }
    }

    fn domain(&mut self, iter: &BlockIter) -> String {
        let stop = self.expr(&iter.domain.end().cast(iter.var.dtype()));
        if iter.domain.min.is_int(0) {
            stop
        } else {
            format!("({}, {stop})", self.expr(&iter.domain.min))
        }
    }

    fn region(&mut self, region: &BufferRegion) -> String {
        let ranges: Vec<_> = (region.ranges.iter())
            .map(|range| match range.extent.is_int(1) {
                true => self.expr(&range.min),
                false => format!("{}:{}", self.expr(&range.min), self.expr(&range.end())),
            })
            .collect();
        let ranges = if ranges.is_empty() {
            "()".to_owned()
        } else {
            ranges.join(", ")
        };
        format!("{}[{ranges}]", self.buffer(&region.buffer))
    }
}

fn is_bare_root(root: &Block) -> bool {
    &*root.name == "root"
        && root.iters.is_empty()
        && root.predicate.is_none()
        && root.init.is_none()
        && root.matches.is_empty()
        && root.annotations.is_empty()
        && root.reads.iter().chain(&root.writes).all(Vec::is_empty)
}

fn is_implied_root(root: &Block) -> bool {
    // A block that is the whole body would be taken for the root itself.
    let has_blocks = root
        .body
        .any(&mut |stmt| matches!(stmt.kind(), StmtKind::Block(_)));
    is_bare_root(root) && has_blocks && root.body.as_block().is_none()
}

fn axis_name(kind: IterKind) -> &'static str {
    match kind {
        IterKind::Spatial => "spatial",
        IterKind::Reduce => "reduce",
        IterKind::Scan => "scan",
        IterKind::Opaque => "opaque",
    }
}
