//! The kernels of a workload, from their nodes. They are printed and read again, which checks them.

use serde_json::Value as Json;

use super::damaged;
use super::graph::Node;
use tirlab_ir::tir::{
    BinaryOp, Block, BlockIter, Buffer, BufferDecl, BufferRegion, Expr, Intrinsic, IterKind, Loop,
    Param, PrimFunc, Range, Stmt, StmtKind, Var,
};
use tirlab_ir::{Attr, Attrs, Map, Module};
use tirlab_schedule::IndexMap;
use tirlab_source::{Diagnostic, Result, Span, limits, unsupported, with_room_for_a_level};

pub(super) fn read_module(document: &Json) -> Result<Module> {
    let mut module = Module::default();
    for (name, function) in Node::root(document)?.pairs("functions")? {
        if function.kind() != "PrimFunc" {
            unsupported!(Span::NONE, "a workload that is not a TIR function");
        }
        let kernel = Reader::default().function(function)?;
        module.set(name.string("name_hint"), kernel);
    }
    Ok(module)
}

pub(super) fn read_index_map(document: &Json) -> Result<IndexMap> {
    let map = Node::root(document)?;
    let (params, mut outcome) = (map.list("initial_indices")?, Ok(()));
    let read = IndexMap::new(params.len(), |indices| {
        let mut reader = Reader::default();
        let names = params.iter().map(|param| param.index);
        reader.values.extend(names.zip(indices.iter().cloned()));
        let results = reader.exprs(map, "final_indices");
        results
            .map_err(|error| outcome = Err(error))
            .unwrap_or_default()
    });
    outcome.map(|()| read)
}

/// The operation of a node or of an operator, by a name in lower case without underscores.
fn binary_op(name: &str) -> Option<BinaryOp> {
    Some(match name.replace('_', "").to_ascii_lowercase().as_str() {
        "add" => BinaryOp::Add,
        "sub" => BinaryOp::Sub,
        "mul" => BinaryOp::Mul,
        "div" => BinaryOp::Div,
        "mod" | "fmod" => BinaryOp::Mod,
        "floordiv" => BinaryOp::FloorDiv,
        "floormod" => BinaryOp::FloorMod,
        "min" => BinaryOp::Min,
        "max" => BinaryOp::Max,
        "eq" => BinaryOp::Eq,
        "ne" => BinaryOp::Ne,
        "lt" => BinaryOp::Lt,
        "le" => BinaryOp::Le,
        "gt" => BinaryOp::Gt,
        "ge" => BinaryOp::Ge,
        "and" => BinaryOp::And,
        "or" => BinaryOp::Or,
        "bitwiseand" => BinaryOp::BitAnd,
        "bitwiseor" => BinaryOp::BitOr,
        "bitwisexor" => BinaryOp::BitXor,
        "shiftleft" | "lshift" => BinaryOp::Shl,
        "shiftright" | "rshift" => BinaryOp::Shr,
        _ => return None,
    })
}

/// The annotations that are numbers or strings. The others only steer TVM's search.
fn annotations(node: Node) -> Result<Attrs> {
    let literal = |(key, value): (&str, Node)| {
        let value = match value.kind() {
            "String" | "SmallStr" => value.text().into(),
            "StringImm" => value.string("value").into(),
            "IntImm" | "int" | "bool" | "BoxInt" | "BoxBool" => Attr::Int(value.integer()?),
            _ => return None,
        };
        Some((key.to_owned(), value))
    };
    let entries = node.entries("annotations")?.into_iter();
    Ok(entries.filter_map(literal).collect())
}

#[derive(Default)]
struct Reader {
    /// What each node of a variable stands for.
    values: Map<usize, Expr>,
    buffers: Map<usize, Buffer>,
    depth: usize,
    nodes: usize,
}

impl Reader {
    /// Nodes may be shared, or even hold themselves, so a small file can stand for an endless tree.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        self.nodes += 1;
        if self.depth >= limits::EXPRESSION_DEPTH || self.nodes > limits::EXPRESSION_NODES {
            let message = "the workload is nested too deeply, or too large";
            return Err(Diagnostic::limit(Span::NONE, message));
        }
        self.depth += 1;
        let result = with_room_for_a_level(|| read(self));
        self.depth -= 1;
        result
    }

    fn function(&mut self, function: Node) -> Result<PrimFunc> {
        let described = function.pairs("buffer_map")?.into_iter();
        let described: Map<usize, Node> = described.map(|(key, it)| (key.index, it)).collect();
        let mut params = Vec::new();
        for param in function.list("params")? {
            let is_buffer = param.get("ty").is_some_and(|ty| ty.kind() == "BufferType");
            params.push(match described.get(&param.index) {
                Some(buffer) => Param::Buffer(self.buffer(*buffer)?),
                None if is_buffer => Param::Buffer(self.buffer(param)?),
                None => Param::Scalar(self.var(param)?),
            });
        }
        let body = self.stmt(function.child("body")?)?;
        let mut kernel = PrimFunc::new(params, body, Span::NONE);
        if let Some(attrs) = function.get("attrs") {
            let promises = |(key, value): &(&str, Node)| {
                key.ends_with(".noalias") && value.integer() == Some(1)
            };
            if attrs.entries("__dict__")?.iter().any(promises) {
                kernel.attrs.set(PrimFunc::NO_ALIAS, true);
            }
        }
        Ok(kernel)
    }

    fn value_of(&mut self, var: Node) -> Result<Expr> {
        if let Some(value) = self.values.get(&var.index) {
            return Ok(value.clone());
        }
        let value = Var::new(var.string("name"), var.dtype()?).expr();
        self.values.insert(var.index, value.clone());
        Ok(value)
    }

    fn var(&mut self, node: Node) -> Result<Var> {
        let var = self.value_of(node)?.as_var().cloned();
        var.ok_or_else(|| damaged("an index map defines a variable"))
    }

    /// In 0.27 a buffer is a variable whose type has the layout.
    fn buffer(&mut self, node: Node) -> Result<Buffer> {
        if let Some(buffer) = self.buffers.get(&node.index) {
            return Ok(buffer.clone());
        }
        let layout = node.get("ty").unwrap_or(node);
        let pointer = node.get("data").and_then(|it| it.get("type_annotation"));
        let scope = match pointer.unwrap_or(layout).string("storage_scope") {
            "" => "global",
            scope => scope,
        };
        let shape = self.exprs(layout, "shape")?;
        let mut decl = BufferDecl::new(node.string("name"), node.dtype()?, shape, scope);
        decl.strides = self.exprs(layout, "strides")?;
        if let Some(offset) = layout.get("elem_offset") {
            decl.elem_offset = Some(self.expr(offset)?).filter(|offset| !offset.is_int(0));
        }
        let buffer = decl.build();
        self.buffers.insert(node.index, buffer.clone());
        Ok(buffer)
    }

    /// The buffer of a load, a store or a region.
    fn buffer_of(&mut self, node: Node) -> Result<Buffer> {
        let buffer = node.get("source").or(node.get("dest"));
        self.buffer(buffer.map_or_else(|| node.child("buffer"), Ok)?)
    }

    fn operand(&mut self, node: Node, name: &str) -> Result<Expr> {
        self.expr(node.child(name)?)
    }

    fn exprs(&mut self, node: Node, name: &str) -> Result<Vec<Expr>> {
        let items = node.list(name)?.into_iter();
        items.map(|item| self.expr(item)).collect()
    }

    fn expr(&mut self, node: Node) -> Result<Expr> {
        self.nested(|this| {
            let no_value = || damaged("a literal has no value");
            Ok(match node.kind() {
                "Var" | "SizeVar" => this.value_of(node)?,
                "IntImm" => Expr::int(node.integer().ok_or_else(no_value)?, node.dtype()?),
                "FloatImm" => Expr::float(node.float().ok_or_else(no_value)?, node.dtype()?),
                "Cast" => this.operand(node, "value")?.cast(node.dtype()?),
                "Not" => !this.operand(node, "a")?,
                "BitwiseNot" => this.operand(node, "a")?.apply(Intrinsic::BitNot),
                "Select" => Expr::select(
                    this.operand(node, "condition")?,
                    this.operand(node, "true_value")?,
                    this.operand(node, "false_value")?,
                ),
                "BufferLoad" | "TensorLoad" => {
                    let buffer = this.buffer_of(node)?;
                    buffer.at(this.exprs(node, "indices")?)
                }
                "Let" => Expr::let_in(
                    this.var(node.child("var")?)?,
                    this.operand(node, "value")?,
                    this.operand(node, "body")?,
                ),
                "Call" => this.call(node)?,
                kind => match binary_op(kind) {
                    Some(op) => {
                        Expr::binary(op, this.operand(node, "a")?, this.operand(node, "b")?)
                    }
                    None => unsupported!(Span::NONE, "a `{kind}` in a workload"),
                },
            })
        })
    }

    fn call(&mut self, node: Node) -> Result<Expr> {
        let name = node.string("op").rsplit('.').next().unwrap_or_default();
        let intrinsic = Intrinsic::named(match name {
            "fabs" => "abs",
            "nearbyint" => "round",
            other => other,
        });
        let args = self.exprs(node, "args")?;
        Ok(match (intrinsic, binary_op(name), &args[..]) {
            (Some(Intrinsic::Reinterpret), _, [bits]) => bits.clone().reinterpret(node.dtype()?),
            (Some(intrinsic), ..) if intrinsic.arity() == args.len() => {
                Expr::intrinsic(intrinsic, args)
            }
            (_, Some(op), [a, b]) => Expr::binary(op, a.clone(), b.clone()),
            _ => unsupported!(Span::NONE, "a call of `{name}` in a workload"),
        })
    }

    fn range(&mut self, node: Node) -> Result<Range> {
        Ok(Range {
            min: self.operand(node, "min")?,
            extent: self.operand(node, "extent")?,
        })
    }

    fn optional_stmt(&mut self, node: Node, name: &str) -> Result<Option<Stmt>> {
        node.get(name).map(|stmt| self.stmt(stmt)).transpose()
    }

    fn stmt(&mut self, node: Node) -> Result<Stmt> {
        self.nested(|this| {
            let kind = match node.kind() {
                "SeqStmt" => {
                    let items = node.list("seq")?.into_iter().map(|item| this.stmt(item));
                    return items.collect::<Result<Vec<_>>>().map(Stmt::seq);
                }
                "BufferStore" => {
                    let (buffer, indices) = (this.buffer_of(node)?, this.exprs(node, "indices")?);
                    let value = this.operand(node, "value")?;
                    return Ok(Stmt::store(&buffer, indices, value, Span::NONE));
                }
                "LetStmt" | "Bind" => {
                    let (var, value) =
                        (this.var(node.child("var")?)?, this.operand(node, "value")?);
                    let bind = std::iter::once(Stmt::bind(var, value, Span::NONE));
                    return Ok(Stmt::seq(bind.chain(this.optional_stmt(node, "body")?)));
                }
                "For" => StmtKind::For(this.serial_loop(node)?),
                "IfThenElse" => StmtKind::If {
                    condition: this.operand(node, "condition")?,
                    then: this.stmt(node.child("then_case")?)?,
                    otherwise: this.optional_stmt(node, "else_case")?,
                },
                "BlockRealize" | "SBlockRealize" => StmtKind::Block(this.block(node)?),
                "Evaluate" => StmtKind::Evaluate(this.operand(node, "value")?),
                kind => unsupported!(Span::NONE, "a `{kind}` in a workload"),
            };
            Ok(Stmt::new(kind, Span::NONE))
        })
    }

    fn serial_loop(&mut self, node: Node) -> Result<Loop> {
        let has_step = node.get("step").is_some_and(|it| it.integer() != Some(1));
        if node.number("kind") != Some(0) || has_step {
            unsupported!(
                Span::NONE,
                "a workload with a loop that is not serial, or has a step,"
            );
        }
        let (var, range) = (self.var(node.child("loop_var")?)?, self.range(node)?);
        let body = self.stmt(node.child("body")?)?;
        Ok(Loop {
            min: range.min.cast(var.dtype()),
            annotations: annotations(node)?,
            ..Loop::new(var, range.extent, body)
        })
    }

    fn block(&mut self, realize: Node) -> Result<Block> {
        let node = realize.child("block")?;
        if !node.list("match_buffers")?.is_empty() {
            unsupported!(Span::NONE, "a `T.match_buffer` in a block of a workload");
        }
        let values = self.exprs(realize, "iter_values")?;
        let mut iters = Vec::new();
        for (iter, value) in node.list("iter_vars")?.into_iter().zip(values) {
            // The numbers of TVM's `IterVarType`.
            let kind = match iter.number("iter_type") {
                Some(0) => IterKind::Spatial,
                Some(2) => IterKind::Reduce,
                Some(3) => IterKind::Scan,
                _ => IterKind::Opaque,
            };
            iters.push(BlockIter {
                var: self.var(iter.child("var")?)?,
                domain: self.range(iter.child("dom")?)?,
                kind,
                value,
            });
        }
        let body = self.stmt(node.child("body")?)?;
        let mut block = Block::new(node.string("name_hint"), iters, body);
        block.predicate = Some(self.operand(realize, "predicate")?).filter(|it| !it.is_int(1));
        block.init = self.optional_stmt(node, "init")?;
        block.annotations = annotations(node)?;
        for buffer in node.list("alloc_buffers")? {
            block.allocs.push(self.buffer(buffer)?);
        }
        // A trace names a buffer by its position in these. The root declares none.
        let (reads, writes) = (self.regions(node, "reads")?, self.regions(node, "writes")?);
        if !reads.is_empty() || !writes.is_empty() {
            (block.reads, block.writes) = (Some(reads), Some(writes));
        }
        Ok(block)
    }

    fn regions(&mut self, block: Node, name: &str) -> Result<Vec<BufferRegion>> {
        let mut regions = Vec::new();
        for region in block.list(name)? {
            let buffer = self.buffer_of(region)?;
            let ranges = region.list("region")?.into_iter().map(|it| self.range(it));
            let ranges = ranges.collect::<Result<_>>()?;
            regions.push(BufferRegion { buffer, ranges });
        }
        Ok(regions)
    }
}
