//! Statements. One that opens a scope, such as `let`, is followed by exactly one more, which may be a list in braces.

use tirlab_ir::tir::{
    Block, BlockIter, BufferDecl, Expr, ExprKind, IterKind, Loop, LoopKind, Range, Stmt, StmtKind,
    Var,
};
use tirlab_ir::{Attr, DType};
use tirlab_source::{Result, unsupported};

use super::buffers::View;
use super::function::{Parser, identifier};

impl Parser<'_> {
    /// `{ statements }`.
    pub(super) fn body(&mut self) -> Result<Stmt> {
        self.tokens.expect("{")?;
        self.scoped(|parser| {
            let mut statements = Vec::new();
            while !parser.tokens.eat("}") {
                statements.push(parser.statement()?);
            }
            Ok(Stmt::seq(statements))
        })
    }

    /// Runs `work` in a scope, whose views must be declared again after it.
    fn scoped(&mut self, work: impl FnOnce(&mut Self) -> Result<Stmt>) -> Result<Stmt> {
        let (count, pending) = (self.declared.len(), std::mem::take(&mut self.pending));
        let result = self.nested(work);
        self.declared.truncate(count);
        self.pending = pending;
        result
    }

    /// A statement, with those that open its scope and the declarations that it needs.
    fn statement(&mut self) -> Result<Stmt> {
        let mut statements = Vec::new();
        loop {
            if self.tokens.is("{") {
                statements.push(self.body()?);
                return Ok(Stmt::seq(statements));
            }
            let start = self.tokens.next.span;
            let opens_scope = matches!(self.tokens.next.text, "let" | "assert" | "allocate");
            let kind = self.simple_statement()?;
            statements.append(&mut self.pending);
            statements.push(match kind {
                StmtKind::Seq(parts) => Stmt::seq(parts),
                kind => Stmt::new(kind, start.join(self.tokens.last)),
            });
            if !opens_scope {
                return Ok(Stmt::seq(statements));
            }
        }
    }

    fn simple_statement(&mut self) -> Result<StmtKind> {
        let keyword = self.tokens.next;
        match keyword.text {
            "for" => self.for_loop(),
            "if" => {
                self.tokens.take();
                let (condition, then) = (self.expression()?, self.body()?);
                let otherwise = if self.tokens.eat("else") {
                    Some(self.body()?)
                } else {
                    None
                };
                Ok(StmtKind::If {
                    condition,
                    then,
                    otherwise,
                })
            }
            "while" => {
                self.tokens.expect("while (")?;
                let condition = self.expression()?;
                self.tokens.expect(")")?;
                Ok(StmtKind::While {
                    condition,
                    body: self.body()?,
                })
            }
            "let" => {
                self.tokens.take();
                let (var, value) = self.binding()?;
                Ok(StmtKind::Bind { var, value })
            }
            "assert" => {
                self.tokens.expect("assert (")?;
                let condition = self.expression()?;
                self.tokens.expect(",")?;
                let message = self.tokens.text()?.into();
                self.tokens.expect(")")?;
                Ok(StmtKind::Assert {
                    condition,
                    error: "RuntimeError".into(),
                    message,
                })
            }
            "allocate" => self.allocation(),
            "attr" => self.attribute(),
            "block" => self.block(),
            "realize" | "producer_realize" | "constant" | "prefetch" => {
                unsupported!(keyword.span, "`{}` in the `primfn` format", keyword.text)
            }
            _ => self.store_or_call(),
        }
    }

    fn store_or_call(&mut self) -> Result<StmtKind> {
        if self.is_at_view() {
            let (view, indices) = (self.view()?, self.indices()?);
            self.tokens.expect("=")?;
            let value = self.expression()?;
            return Ok(StmtKind::Store {
                buffer: self.buffer(&view)?,
                indices,
                value,
                predicate: None,
            });
        }
        if self.tokens.ahead(1) != "[" {
            return Ok(StmtKind::Evaluate(self.expression()?));
        }
        let (pointer, index, span) = self.pointer_access()?;
        self.tokens.expect("=")?;
        let value = self.expression()?;
        let buffer = self.flat_buffer(pointer, value.dtype(), &index, span)?;
        Ok(StmtKind::Store {
            buffer,
            indices: vec![index],
            value,
            predicate: self.predicate()?,
        })
    }

    /// `start, end`.
    fn range(&mut self) -> Result<Range> {
        let min = self.expression()?;
        self.tokens.expect(",")?;
        let end = self.expression()?;
        let extent = if min.is_int(0) {
            end
        } else {
            tirlab_arith::simplify(&(end - &min))
        };
        Ok(Range { min, extent })
    }

    fn for_loop(&mut self) -> Result<StmtKind> {
        self.tokens.expect("for (")?;
        let var = self.definition()?;
        self.tokens.expect(",")?;
        let Range { min, extent } = self.range()?;
        self.tokens.expect(")")?;
        let kind = match if self.tokens.is("{") {
            "serial"
        } else {
            self.tokens.text()?
        } {
            "parallel" => LoopKind::Parallel,
            "vectorized" => LoopKind::Vectorized,
            "unroll" => LoopKind::Unrolled,
            // The text does not say which thread a "thread_binding" is to.
            _ => LoopKind::Serial,
        };
        let (min, extent) = (min.cast(var.dtype()), extent.cast(var.dtype()));
        Ok(StmtKind::For(Loop {
            min,
            kind,
            ..Loop::new(var, extent, self.body()?)
        }))
    }

    /// `allocate(pointer, dtype, [extents]), storage_scope = scope`.
    fn allocation(&mut self) -> Result<StmtKind> {
        self.tokens.expect("allocate (")?;
        let span = self.tokens.next.span;
        let (pointer, data) = self.variable()?;
        self.tokens.expect(",")?;
        let dtype = self.dtype()?;
        self.tokens.expect(",")?;
        let shape = self.indices()?;
        self.tokens.expect(")")?;
        if self.tokens.eat(",") {
            self.tokens.expect("storage_scope =")?;
            self.tokens.word()?;
        }
        self.tokens.eat(";");
        let scope = data
            .pointee()
            .map_or("global".into(), |(_, scope)| scope.clone());
        let decl = BufferDecl {
            span,
            ..BufferDecl::new(identifier(pointer), dtype, shape, scope)
        };
        Ok(StmtKind::Allocate {
            buffer: self.own(&View { pointer, decl }),
            annotations: Default::default(),
        })
    }

    /// `attr [node] "key" = value`, which is also how threads are launched.
    fn attribute(&mut self) -> Result<StmtKind> {
        self.tokens.expect("attr [")?;
        let (mut thread, mut pointer) = (None, None);
        if self.tokens.eat("IterVar") {
            self.tokens.expect("(")?;
            let (name, var) = self.variable()?;
            for _ in 0..2 {
                self.tokens.expect(",")?;
                self.tokens.skip_item()?;
            }
            self.tokens.expect(",")?;
            thread = Some((name, var, self.tokens.text()?));
            self.tokens.expect(")")?;
        } else if self.tokens.ahead(1) == ":" && !self.is_at_view() {
            pointer = Some(self.variable()?);
        }
        self.tokens.skip_item()?;
        self.tokens.expect("]")?;
        let key = self.tokens.text()?;
        self.tokens.expect("=")?;
        let value = self.expression()?;
        self.tokens.eat(";");
        match (key, thread, pointer, value.kind()) {
            ("thread_extent" | "virtual_thread", Some((name, var, tag)), ..) => {
                let var = var.fresh(var.name().clone());
                self.vars.insert(name, var.clone());
                let (extent, body) = (value.cast(var.dtype()), self.scoped(Parser::statement)?);
                Ok(StmtKind::For(Loop {
                    kind: LoopKind::launched(tag),
                    ..Loop::new(var, extent, body)
                }))
            }
            // Up to 0.7 this gives the scope of the allocation that follows.
            ("storage_scope", _, Some((name, var)), ExprKind::Str(scope)) => {
                let element = var.pointee().map_or(DType::VOID, |(element, _)| *element);
                self.vars.insert(
                    name,
                    Var::pointer(var.name().clone(), element, scope.clone()),
                );
                Ok(StmtKind::Seq(vec![self.scoped(Parser::statement)?]))
            }
            _ => {
                let body = self.scoped(Parser::statement)?;
                Ok(StmtKind::Attr {
                    node: Attr::Int(0),
                    key: key.into(),
                    value,
                    body,
                })
            }
        }
    }

    /// `block([domains], "name") as [iterators] {`, its clauses, and one statement. The brace is never closed.
    fn block(&mut self) -> Result<StmtKind> {
        self.tokens.expect("block (")?;
        let domains = self.list("[]", Parser::domain)?;
        self.tokens.expect(",")?;
        let mut block = Block::new(self.tokens.text()?, Vec::new(), Stmt::nop());
        self.tokens.expect(")")?;
        let names = if self.tokens.eat("as") {
            self.list("[]", |parser| parser.tokens.word())?
        } else {
            Vec::new()
        };
        self.tokens.expect("{")?;
        if self.tokens.eat("where") {
            self.tokens.expect("(")?;
            block.predicate = Some(self.expression()?);
            self.tokens.expect(")")?;
        }
        for (name, (kind, domain)) in names.into_iter().zip(domains) {
            self.tokens.expect(&format!("bind ( {name} ,"))?;
            let value = self.expression()?;
            self.tokens.expect(")")?;
            let var = Var::new(identifier(name), value.dtype());
            self.vars.insert(name, var.clone());
            block.iters.push(BlockIter {
                var,
                kind,
                domain,
                value,
            });
        }
        self.block_clauses(&mut block)?;
        block.body = self.scoped(Parser::statement)?;
        Ok(StmtKind::Block(block))
    }

    fn domain(&mut self) -> Result<(IterKind, Range)> {
        let kind = match self.tokens.next.text {
            "tir.range" => IterKind::Spatial,
            "tir.reduce_axis" => IterKind::Reduce,
            "tir.scan_axis" => IterKind::Scan,
            "tir.opaque_axis" => IterKind::Opaque,
            _ => return Ok((IterKind::Spatial, Range::up_to(self.expression()?))),
        };
        self.tokens.take();
        self.tokens.expect("(")?;
        let range = self.range()?;
        self.tokens.expect(")")?;
        Ok((kind, range))
    }

    fn block_clauses(&mut self, block: &mut Block) -> Result<()> {
        // The regions are found again from the body.
        while self.tokens.eat("tir.reads") || self.tokens.eat("tir.writes") {
            self.list("()", |parser| parser.tokens.skip_item())?;
        }
        if self.tokens.eat("tir.attrs") {
            self.tokens.expect("(")?;
            block.annotations = self.attributes()?;
            block.annotations.remove("tir.script_parsing_detect_access");
            self.tokens.expect(")")?;
        }
        while self.tokens.ahead(1) == "=" {
            let (span, name) = (self.tokens.next.span, self.tokens.word()?);
            if self.tokens.ahead(1) == "match_buffer" {
                unsupported!(
                    span,
                    "`match_buffer` in the `primfn` format, which does not print its shape,"
                );
            }
            self.tokens.expect("= alloc_buffer (")?;
            let (dtype, shape): (DType, Vec<Expr>) = (self.dtype()?, self.indices()?);
            self.tokens.expect(")")?;
            let decl = BufferDecl {
                span,
                ..BufferDecl::new(identifier(name), dtype, shape, "global")
            };
            let view = View {
                pointer: name,
                decl,
            };
            block.allocs.push(self.own(&view));
            self.views.insert(name, view);
        }
        if self.tokens.eat("with") {
            self.tokens.expect("init ( )")?;
            block.init = Some(self.body()?);
        }
        Ok(())
    }
}
