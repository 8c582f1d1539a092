//! Which releases of TVM a file was written for, as far as that changes what a spelling means.

use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, Stmt};

use tirlab_source::Span;

/// The meanings that a file's spellings imply. With no evidence, they are today's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Era {
    /// Through 0.23, `T.round` takes ties away from zero.
    pub(super) rounds_away: bool,
    /// Through 0.23, `T.alloc_buffer` belongs to a block. Later it is a statement.
    pub(super) blocks_own_allocations: bool,
    /// From 0.25, assigning to a scalar again changes it. Before, that made a new variable.
    pub(super) mutable_scalars: bool,
}

impl Default for Era {
    fn default() -> Era {
        Era::of(Evidence::default())
    }
}

impl Era {
    /// The era of each cell of a document. One whose spellings name no release is of the era of the cell before it.
    pub(super) fn of_cells(text: &str, cells: &[(Span, &[Stmt])]) -> Vec<Era> {
        let mut before = Evidence::default();
        let era = |(cell, body): &(Span, &[Stmt])| {
            let mut seen = Evidence::default();
            // A printed module has its imports as comments.
            // The text ends with its last token, which may be before its last cell does.
            let range = cell.range().start..cell.range().end.min(text.len());
            let lines = text.get(range).unwrap_or_default().lines();
            for import in
                lines.filter_map(|line| line.trim_start().strip_prefix("# from tvm.script import "))
            {
                seen.note_import(import.split(' ').next().unwrap_or_default());
            }
            seen.visit_body(body);
            if !(seen.through_23 || seen.from_24 || seen.from_25) {
                seen = before;
            }
            before = seen;
            Era::of(seen)
        };
        cells.iter().map(era).collect()
    }

    fn of(seen: Evidence) -> Era {
        let through_23 = seen.through_23 && !seen.from_24 && !seen.from_25;
        Era {
            rounds_away: through_23,
            blocks_own_allocations: through_23 || seen.old_blocks,
            // From 0.25 a function with blocks must say `s_tir=True`.
            mutable_scalars: seen.from_25 || !(through_23 || seen.old_blocks || seen.new_blocks),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Evidence {
    through_23: bool,
    from_24: bool,
    from_25: bool,
    old_blocks: bool,
    new_blocks: bool,
}

impl Evidence {
    fn note_import(&mut self, name: &str) {
        self.through_23 |= name == "tir";
        self.from_24 |= name == "tirx";
    }

    /// A module of `tvm`, which scripts that build their program name in place of `T`.
    fn note_module(&mut self, name: &str) {
        self.through_23 |= matches!(name, "tir" | "relay");
        self.from_24 |= matches!(name, "tirx" | "s_tir");
    }

    fn note_member(&mut self, name: &str) {
        self.old_blocks |= name == "block";
        self.new_blocks |= name == "sblock";
        match name {
            "block" | "block_attr" | "allocate" | "allocate_const" | "realize" | "LetStmt"
            | "buffer_decl" | "Ptr" | "var" => self.through_23 = true,
            "sblock" | "sblock_attr" | "sblock_alloc_buffer" | "bind" | "Bind" => {
                self.from_24 = true
            }
            "inline" | "local_scalar" | "alloc_local" => self.from_25 = true,
            _ => {}
        }
    }
}

fn member_of_t(expr: &Expr) -> Option<&str> {
    let attribute = expr.as_attribute_expr()?;
    matches!(attribute.value.as_name_expr()?.id.as_str(), "T" | "Tx")
        .then_some(attribute.attr.as_str())
}

impl<'a> SourceOrderVisitor<'a> for Evidence {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::ImportFrom(import)
                if import
                    .module
                    .as_ref()
                    .is_some_and(|name| name.as_str() == "tvm.script") =>
            {
                import
                    .names
                    .iter()
                    .for_each(|alias| self.note_import(&alias.name));
            }
            Stmt::ImportFrom(import)
                if import
                    .module
                    .as_ref()
                    .is_some_and(|name| name.as_str() == "tvm") =>
            {
                import
                    .names
                    .iter()
                    .for_each(|alias| self.note_module(&alias.name));
            }
            Stmt::AnnAssign(assign) => {
                let head = assign
                    .annotation
                    .as_subscript_expr()
                    .map_or(&assign.annotation, |typed| &typed.value);
                self.from_25 |= member_of_t(head) == Some("let");
            }
            _ => {}
        }
        walk_stmt(self, stmt);
    }

    fn visit_expr(&mut self, mut expr: &'a Expr) {
        while let Expr::BinOp(operation) = expr {
            self.visit_expr(&operation.right);
            expr = &operation.left;
        }
        match expr {
            Expr::Attribute(attribute) => {
                self.note_member(member_of_t(expr).unwrap_or_default());
                self.through_23 |= attribute.attr.as_str() == "create_schedule";
                if attribute
                    .value
                    .as_name_expr()
                    .is_some_and(|name| name.id == "tvm")
                {
                    self.note_module(&attribute.attr);
                }
            }
            Expr::Call(call) => {
                let mut keywords = call
                    .arguments
                    .keywords
                    .iter()
                    .filter_map(|keyword| keyword.arg.as_ref());
                self.from_25 |=
                    keywords.any(|name| matches!(name.as_str(), "s_tir" | "out_ty" | "ty_args"));
            }
            Expr::Dict(dict) => {
                for key in dict
                    .iter_keys()
                    .flatten()
                    .filter_map(Expr::as_string_literal_expr)
                {
                    self.through_23 |= key.value.to_str().starts_with("tir.");
                    self.from_24 |= key.value.to_str().starts_with("tirx.");
                }
            }
            _ => {}
        }
        walk_expr(self, expr);
    }
}
