//! TIR functions and their statements.

use super::expr::scalar_type;
use super::literal::quoted;
use super::names::{Entity, identifier};
use super::{Era, Printer};
use crate::tir::{Buffer, Expr, Loop, LoopKind, Param, PrimFunc, Stmt, StmtKind, ThreadAxis};
use crate::{Attrs, tuple};
use tirlab_source::Span;

/// What nearly every kernel says of itself, and compact text leaves out.
const ROUTINE_ATTRIBUTES: [&str; 4] = [
    PrimFunc::NO_ALIAS,
    PrimFunc::IS_SCHEDULED,
    "global_symbol",
    "op_pattern",
];

/// The axis of a loop that `T.launch_thread` can spell, which has no start and no annotations.
fn launched_axis(found: &Loop) -> Option<&ThreadAxis> {
    let is_bare = found.min.is_int(0) && found.annotations.is_empty();
    match &found.kind {
        LoopKind::Thread(thread) if thread.is_launched && is_bare => Some(&thread.axis),
        _ => None,
    }
}

impl Printer {
    pub(super) fn prim_func(&mut self, name: &str, function: &PrimFunc) {
        let flags = [
            ("private=True", function.private),
            ("s_tir=True", self.era == Era::Current && !self.is_compact()),
        ];
        self.decorator("T.prim_func", &flags, function.span);
        // Parameters are named first, so that they keep the names by which inputs are given.
        let names: Vec<_> = (function.params.iter())
            .map(|param| match param {
                Param::Buffer(buffer) => self.define_buffer(buffer),
                Param::Scalar(var) => self.define_scalar(var),
            })
            .collect();
        let (mut params, mut matches) = (Vec::new(), Vec::new());
        for (param, name) in function.params.iter().zip(names) {
            params.push(match param {
                Param::Scalar(var) => format!("{name}: {}", scalar_type(var)),
                Param::Buffer(buffer)
                    if self.is_compact()
                        || buffer.layout_exprs().all(|expr| expr.as_int().is_some()) =>
                {
                    format!("{name}: T.Buffer({})", self.layout(buffer, None))
                }
                // A handle and a match is the one spelling of symbolic sizes that every release reads.
                Param::Buffer(buffer) => {
                    let handle = self.names.reserve(format!("var_{name}"));
                    let line = format!(
                        "{name} = T.match_buffer({handle}, {})",
                        self.layout(buffer, None)
                    );
                    matches.push((line, buffer.span.or(function.span)));
                    format!("{handle}: T.handle")
                }
            });
        }
        let returns = if function.returns.is_void() {
            String::new()
        } else {
            format!(" -> T.{}", function.returns)
        };
        self.lines.push(
            format!("def {name}({}){returns}:", params.join(", ")),
            function.span,
        );
        let mut attrs = function.attrs.clone();
        if self.is_compact() {
            for key in ROUTINE_ATTRIBUTES {
                attrs.remove(key);
            }
        }
        self.nested(|printer| {
            printer.annotation_call("T.func_attr", &attrs, function.span);
            let top = printer.lines.count();
            matches
                .into_iter()
                .for_each(|(line, span)| printer.lines.push(line, span));
            printer.function_body(&function.body);
            printer.declare_at(top);
        });
    }

    /// `@name`, with the flags that hold.
    pub(super) fn decorator(&mut self, name: &str, flags: &[(&str, bool)], span: Span) {
        let flags: Vec<_> = flags
            .iter()
            .filter(|(_, holds)| *holds)
            .map(|(flag, _)| *flag)
            .collect();
        let arguments = if flags.is_empty() {
            String::new()
        } else {
            format!("({})", flags.join(", "))
        };
        self.lines.push(format!("@{name}{arguments}"), span);
    }

    /// `name({…})`, unless there is nothing to say.
    pub(super) fn annotation_call(&mut self, name: &str, attrs: &Attrs, span: Span) {
        if !attrs.is_empty() {
            let dict = self.dict(attrs);
            self.lines.push(format!("{name}({dict})"), span);
        }
    }

    /// Writes the declarations that have come up before line number `at`.
    pub(super) fn declare_at(&mut self, at: usize) {
        let declarations = std::mem::take(&mut self.undeclared);
        if !self.is_compact() {
            self.lines.insert(at, declarations);
        }
    }

    /// Names a buffer, and has its pointer print as `name.data` unless that already has a name.
    pub(super) fn define_buffer(&mut self, buffer: &Buffer) -> String {
        let name = self
            .names
            .define(Entity::Buffer(buffer.clone()), identifier(&buffer.name));
        let data = Entity::Scalar(buffer.data.clone());
        if self.names.get(&data).is_none() {
            self.names.spell(data, format!("{name}.data"));
        }
        name
    }

    /// The arguments that declare a buffer: its shape, its dtype and whatever is not the default.
    pub(super) fn layout(&mut self, buffer: &Buffer, data: Option<String>) -> String {
        let mut text = format!(
            "{}, \"{}\"",
            tuple(&self.exprs(&buffer.shape)),
            buffer.dtype
        );
        if let Some(data) = data {
            text += &format!(", data={data}");
        }
        if !buffer.strides.is_empty() {
            text += &format!(", strides={}", tuple(&self.exprs(&buffer.strides)));
        }
        if let Some(offset) = buffer
            .elem_offset
            .as_ref()
            .filter(|offset| !offset.is_int(0))
        {
            text += &format!(", elem_offset={}", self.expr(offset));
        }
        if &*buffer.scope != "global" {
            text += &format!(", scope={}", quoted(&buffer.scope));
        }
        text
    }

    /// The statements of a body, which Python does not allow to be empty.
    pub(super) fn suite(&mut self, body: &Stmt) {
        if body.is_nop() {
            self.lines.plain("T.evaluate(0)");
        }
        body.as_slice().iter().for_each(|stmt| self.stmt(stmt));
    }

    fn headed(&mut self, head: String, span: Span, body: &Stmt) {
        self.lines.push(head, span);
        self.nested(|printer| printer.suite(body));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let span = stmt.span();
        match stmt.kind() {
            StmtKind::Seq(_) => self.suite(stmt),
            StmtKind::For(found) if let Some(axis) = launched_axis(found) => {
                self.launch(found, axis, span)
            }
            StmtKind::For(outer) => self.loop_nest(outer, span),
            StmtKind::Block(block) => self.block(block, span),
            StmtKind::If { .. } => self.branches(stmt),
            StmtKind::While { condition, body } => {
                let head = format!("while {}:", self.expr(condition));
                self.headed(head, span, body);
            }
            StmtKind::Attr {
                node,
                key,
                value,
                body,
            } => {
                let head = format!(
                    "with T.attr({}, {}, {}):",
                    self.attr(node),
                    self.attr_key(key),
                    self.expr(value)
                );
                self.headed(head, span, body);
            }
            StmtKind::Allocate {
                buffer,
                annotations,
            } => self.allocation(buffer, annotations, span),
            kind => {
                let line = self.simple_stmt(kind);
                self.lines.push(line, span);
            }
        }
    }

    fn simple_stmt(&mut self, kind: &StmtKind) -> String {
        match (kind, self.era) {
            (
                StmtKind::Store {
                    buffer,
                    indices,
                    value,
                    predicate: None,
                },
                _,
            ) => {
                format!("{} = {}", self.element(buffer, indices), self.expr(value))
            }
            (
                StmtKind::Store {
                    buffer,
                    indices,
                    value,
                    predicate: Some(mask),
                },
                era,
            ) => {
                let (name, indices) = (self.buffer(buffer), self.exprs(indices).join(", "));
                let (value, mask) = (self.expr(value), self.expr(mask));
                match era {
                    Era::Current => format!("T.masked_store({name}, {value}, {indices}, {mask})"),
                    Era::Classic => {
                        format!("{name}.vstore([{indices}], {value}, predicate={mask})")
                    }
                }
            }
            (StmtKind::Bind { var, value }, era) => {
                let value = self.expr(value);
                let (name, ty) = (self.define_scalar(var), scalar_type(var));
                match era {
                    Era::Current => format!("{name}: T.let[{ty}] = {value}"),
                    Era::Classic => format!("{name}: {ty} = {value}"),
                }
            }
            (StmtKind::Declare(buffer), _) => {
                let data = self.scalar(&buffer.data);
                let layout = self.layout(buffer, Some(data));
                format!("{} = T.decl_buffer({layout})", self.define_buffer(buffer))
            }
            (
                StmtKind::Assert {
                    condition,
                    error,
                    message,
                },
                Era::Current,
            ) => {
                format!(
                    "assert {}, ({}, [{}])",
                    self.expr(condition),
                    quoted(error),
                    quoted(message)
                )
            }
            (
                StmtKind::Assert {
                    condition, message, ..
                },
                Era::Classic,
            ) => {
                format!("assert {}, {}", self.expr(condition), quoted(message))
            }
            (StmtKind::Evaluate(call), _) if call.as_gpu_op().is_some() => self.expr(call),
            (StmtKind::Evaluate(value), _) => format!("T.evaluate({})", self.expr(value)),
            (StmtKind::Return(value), Era::Current) => format!("return {}", self.expr(value)),
            (StmtKind::Return(value), Era::Classic) => format!("T.ret({})", self.expr(value)),
            (StmtKind::Break, _) => "break".to_owned(),
            _ => "continue".to_owned(),
        }
    }

    fn allocation(&mut self, buffer: &Buffer, annotations: &Attrs, span: Span) {
        let annotations = self.annotations_keyword(annotations);
        let call = match self.era {
            Era::Current => format!("T.alloc_buffer({}{annotations})", self.layout(buffer, None)),
            // Without `data`, this allocates too.
            Era::Classic if annotations.is_empty() => {
                format!("T.decl_buffer({})", self.layout(buffer, None))
            }
            Era::Classic => {
                let data = self
                    .names
                    .reserve(identifier(&format!("{}_data", buffer.name)));
                let (extents, scope) =
                    (self.exprs(&buffer.shape).join(", "), quoted(&buffer.scope));
                let line = format!(
                    "{data} = T.allocate([{extents}], \"{}\", {scope}{annotations})",
                    buffer.dtype
                );
                self.lines.push(line, span);
                format!("T.decl_buffer({})", self.layout(buffer, Some(data)))
            }
        };
        let name = self.define_buffer(buffer);
        self.lines
            .push(format!("{name} = {call}"), span.or(buffer.span));
    }

    fn annotations_keyword(&mut self, annotations: &Attrs) -> String {
        if annotations.is_empty() {
            String::new()
        } else {
            format!(", annotations={}", self.dict(annotations))
        }
    }

    fn branches(&mut self, first: &Stmt) {
        let (mut rest, mut keyword) = (Some(first), "if");
        while let Some(stmt) = rest.filter(|stmt| !stmt.is_nop()) {
            let StmtKind::If {
                condition,
                then,
                otherwise,
            } = stmt.kind()
            else {
                return self.headed("else:".to_owned(), first.span(), stmt);
            };
            let head = format!("{keyword} {}:", self.expr(condition));
            self.headed(head, stmt.span(), then);
            (rest, keyword) = (otherwise.as_ref(), "elif");
        }
    }

    fn launch(&mut self, found: &Loop, axis: &ThreadAxis, span: Span) {
        let extent = self.loop_bound(found, &found.extent);
        let scope = self.names.enter();
        let var = self.define_scalar(&found.var);
        let axis = quoted(&axis.to_string());
        let head = format!("with T.launch_thread({axis}, {extent}) as {var}:");
        self.headed(head, span, &found.body);
        self.names.leave(scope);
    }

    /// One loop, or as many as fit in a `T.grid`.
    fn loop_nest(&mut self, outer: &Loop, span: Span) {
        let is_plain = |it: &Loop| {
            it.kind == LoopKind::Serial && it.min.is_int(0) && it.annotations.is_empty()
        };
        let (mut nest, mut innermost) = (vec![outer], outer);
        while let Some(inner) = innermost
            .body
            .as_loop()
            .filter(|inner| is_plain(outer) && is_plain(inner))
        {
            if nest.iter().any(|around| inner.extent.uses(&around.var)) {
                break;
            }
            nest.push(inner);
            innermost = inner;
        }
        let iterable = if nest.len() > 1 {
            let extents: Vec<_> = nest
                .iter()
                .map(|it| self.loop_bound(it, &it.extent))
                .collect();
            format!("T.grid({})", extents.join(", "))
        } else {
            self.loop_iterable(outer)
        };
        let scope = self.names.enter();
        let vars: Vec<_> = nest.iter().map(|it| self.define_scalar(&it.var)).collect();
        self.loop_ranges
            .extend(nest.iter().map(|it| (it.var.clone(), it.range())));
        self.headed(
            format!("for {} in {iterable}:", vars.join(", ")),
            span,
            &innermost.body,
        );
        self.names.leave(scope);
    }

    fn loop_iterable(&mut self, it: &Loop) -> String {
        let mut arguments = if it.min.is_int(0) {
            self.loop_bound(it, &it.extent)
        } else {
            format!(
                "{}, {}",
                self.loop_bound(it, &it.min),
                self.loop_bound(it, &it.range().end())
            )
        };
        let name = match &it.kind {
            LoopKind::Serial if it.annotations.is_empty() => "range",
            LoopKind::Serial => "T.serial",
            LoopKind::Parallel => "T.parallel",
            LoopKind::Vectorized => "T.vectorized",
            LoopKind::Unrolled => "T.unroll",
            LoopKind::Thread(thread) => {
                arguments += &format!(", thread={}", quoted(&thread.axis.to_string()));
                "T.thread_binding"
            }
        };
        format!(
            "{name}({arguments}{})",
            self.annotations_keyword(&it.annotations)
        )
    }

    /// A loop's variable takes its type from the bounds.
    fn loop_bound(&mut self, it: &Loop, bound: &Expr) -> String {
        self.expr(&bound.clone().cast(it.var.dtype()))
    }
}
