//! The graph's operators as tensor expressions, which is what TOPI is.
//!
//! An operator is legalized, and each stage of its kernels becomes an operation. So nothing is defined twice.

use tirlab_ir::graph::{self, Annotations, Atom, CallTir, Type};
use tirlab_ir::tir::{
    Block, Buffer, BufferDecl, Expr, ExprKind, IterKind, Mutator, Param, PrimFunc, Stmt, StmtKind,
    Substitution, Var,
};
use tirlab_ir::{DType, Func, Map, Module, Set, Tensor};
use tirlab_ops::Builder;
use tirlab_source::{Diagnostic, Result, Span, unsupported};

use super::{Axis, Body, Compute, Graph, Operation, Reducer, Reduction};

impl Graph {
    /// The tensors that the operators which `emit` writes compute from `inputs`.
    ///
    /// If there is one, its operation is called `name`, as TOPI calls it.
    pub fn apply(
        &mut self,
        inputs: &[Buffer],
        name: Option<&str>,
        span: Span,
        emit: impl FnOnce(&mut Builder, Vec<Atom>) -> Result<Atom>,
    ) -> Result<Vec<Buffer>> {
        let mut builder = Builder::new(Annotations::default());
        builder.at(span);
        let is_narrow = inputs
            .iter()
            .flat_map(|input| &input.shape)
            .all(|extent| extent.dtype() == DType::I32);
        let mut import = Import {
            values: Map::default(),
            operations: Vec::new(),
            is_narrow,
            span,
        };
        let mut params = Vec::new();
        for input in inputs {
            let extents = input
                .shape
                .iter()
                .map(|extent| extent.clone().cast(DType::I64));
            let ty = Type::tensor(extents.collect(), input.dtype);
            let param = builder.param(graph::Var::new(input.name.clone()), ty);
            import.values.insert(param.var.clone(), vec![input.clone()]);
            params.push(param);
        }
        let result = emit(
            &mut builder,
            params.iter().map(|param| Atom::from(&param.var)).collect(),
        )?;
        let mut module = Module::default();
        module.set("main", builder.finish(params, result, span));
        let mut outputs = import.module(&tirlab_ops::legalize(&module)?)?;

        // An operator that has nothing to do gives its input, and TOPI a copy.
        for output in outputs.iter_mut().filter(|output| inputs.contains(output)) {
            *output = import.reshape(output, output.shape.clone());
        }
        let mut operations = import.operations;
        inline_views(&mut operations, &outputs);
        if let (Some(name), [output], Some(last)) = (name, &mut outputs[..], operations.last_mut())
            && last.as_compute().is_some()
            && last.key() == output
        {
            *output = BufferDecl {
                span,
                ..BufferDecl::new(name, output.dtype, output.shape.clone(), "global")
            }
            .build();
            (last.name, last.outputs) = (name.into(), vec![output.clone()]);
        }
        for operation in operations {
            self.add(operation);
        }
        Ok(outputs)
    }
}

/// A table is a tree of comparisons with three nodes for each element, which this keeps small enough to read.
const LONGEST_TABLE: usize = 1024;

/// Turns the bindings of a legalized function into operations.
struct Import {
    /// The tensors that each variable holds.
    values: Map<graph::Var, Vec<Buffer>>,
    operations: Vec<Operation>,
    /// Whether the script's sizes are int32, as Python's numbers are, and not int64, as a graph's are.
    is_narrow: bool,
    span: Span,
}

impl Import {
    fn module(&mut self, module: &Module) -> Result<Vec<Buffer>> {
        let missing = || Diagnostic::bug(Span::NONE, "legalizing an operator lost a function");
        let main = module
            .get("main")
            .and_then(Func::as_graph)
            .ok_or_else(missing)?;
        for binding in &main.body.bindings {
            let extents = main
                .types
                .get(&binding.var)
                .map(|ty| ty.extents().cloned().collect());
            let tensors = match (&binding.value, extents) {
                (graph::Value::Atom(atom), _) => self.tensors(atom)?,
                (graph::Value::GetItem(tuple, index), _) => {
                    vec![
                        self.tensors(tuple)?
                            .get(*index)
                            .ok_or_else(missing)?
                            .clone(),
                    ]
                }
                (graph::Value::CallTir(call), _) => self.kernel(
                    module
                        .get(&call.kernel)
                        .and_then(Func::as_prim)
                        .ok_or_else(missing)?,
                    call,
                )?,
                (value, Some(extents)) if let Some(call) = value.as_op("reshape") => {
                    let source = self.tensors(&call.args[0])?;
                    vec![self.reshape(source.first().ok_or_else(missing)?, extents)]
                }
                _ => unsupported!(
                    self.span,
                    "a tensor expression whose shape depends on its values"
                ),
            };
            self.values.insert(binding.var.clone(), tensors);
        }
        self.tensors(&main.body.result)
    }

    fn tensors(&mut self, atom: &Atom) -> Result<Vec<Buffer>> {
        match atom {
            Atom::Var(var) if let Some(tensors) = self.values.get(var) => Ok(tensors.clone()),
            Atom::Tuple(fields) => Ok(fields
                .iter()
                .map(|field| self.tensors(field))
                .collect::<Result<Vec<_>>>()?
                .concat()),
            _ if let Some(table) = atom
                .as_tensor()
                .filter(|it| (1..=LONGEST_TABLE).contains(&it.len())) =>
            {
                Ok(vec![self.table(table)])
            }
            _ => unsupported!(
                self.span,
                "this operator as a tensor expression, where it needs a large constant,"
            ),
        }
    }

    /// A formula that picks each element of a constant by comparing its position.
    fn table(&mut self, table: &Tensor) -> Buffer {
        fn pick(table: &Tensor, position: &Expr, start: usize, end: usize) -> Expr {
            let middle = start.midpoint(end);
            match table.get(start) {
                Some(value) if middle == start => Expr::scalar(value, table.dtype()),
                _ => {
                    let (low, high) = (
                        pick(table, position, start, middle),
                        pick(table, position, middle, end),
                    );
                    Expr::select(position.clone().lt(middle as i64), low, high)
                }
            }
        }
        let extents: Vec<_> = table
            .shape()
            .iter()
            .map(|extent| Expr::i64(*extent as i64))
            .collect();
        let (axes, position) = self.axes(&extents);
        let compute = Compute {
            axes,
            values: vec![pick(table, &position, 0, table.len())],
            reduction: None,
        };
        self.operations
            .push_mut(Operation::compute("table", compute, self.span))
            .key()
            .clone()
    }

    /// An axis for each extent, and an element's position in row-major order.
    fn axes(&self, extents: &[Expr]) -> (Vec<Axis>, Expr) {
        let axis =
            |(axis, extent)| Axis::up_to(format!("ax{axis}"), &narrowed(extent, self.is_narrow));
        let axes: Vec<_> = extents.iter().enumerate().map(axis).collect();
        let position = axes.iter().fold(Expr::i32(0), |flat, axis| {
            flat * &axis.range.extent + axis.var.expr()
        });
        (axes, position)
    }

    fn reshape(&mut self, source: &Buffer, extents: Vec<Expr>) -> Buffer {
        let (axes, flat) = self.axes(&extents);
        let indices = super::unraveled(flat, &source.shape);
        let compute = Compute {
            axes,
            values: vec![source.at(indices)],
            reduction: None,
        };
        self.operations
            .push_mut(Operation::compute("T_reshape", compute, self.span))
            .key()
            .clone()
    }

    /// Adds the stages of `kernel`, with the arguments of `call` in place of its parameters. Gives its results.
    fn kernel(&mut self, kernel: &PrimFunc, call: &CallTir) -> Result<Vec<Buffer>> {
        let (mut values, mut inputs) = (Substitution::renewing(), Vec::new());
        let bind_sizes = |values: &mut Substitution, own: &[Expr], given: &[Expr]| {
            for (size, extent) in own
                .iter()
                .zip(given)
                .filter_map(|(own, given)| Some((own.as_var()?, given)))
            {
                values.set_var(size, extent.clone());
            }
        };
        for (param, arg) in kernel.params.iter().zip(&call.args) {
            match (param, arg) {
                (Param::Scalar(var), Atom::Prim(value)) => values.set_var(var, value.clone()),
                (Param::Buffer(buffer), _) if let [tensor] = &self.tensors(arg)?[..] => {
                    bind_sizes(&mut values, &buffer.shape, &tensor.shape);
                    values.set_buffer(buffer, tensor.clone());
                    inputs.push(tensor.clone());
                }
                _ => unsupported!(
                    self.span,
                    "a tensor expression whose shape depends on its values"
                ),
            }
        }
        let results: Vec<_> = kernel.params[call.args.len()..]
            .iter()
            .filter_map(Param::as_buffer)
            .collect();
        for (result, ty) in results.iter().zip(call.result.leaves()) {
            bind_sizes(
                &mut values,
                &result.shape,
                &ty.extents().cloned().collect::<Vec<_>>(),
            );
        }
        let Some(root) = kernel.body.as_block() else {
            return Err(Diagnostic::bug(
                self.span,
                "an operator's kernel has no root block",
            ));
        };
        let (span, is_narrow) = (self.span, self.is_narrow);
        let mut renew = |buffer: &Buffer| {
            let shape = buffer
                .shape
                .iter()
                .map(|extent| narrowed(&values.expr(extent), is_narrow))
                .collect();
            let decl = BufferDecl::new(buffer.name.clone(), buffer.dtype, shape, "global");
            let renewed = BufferDecl { span, ..decl }.build();
            values.set_buffer(buffer, renewed.clone());
            renewed
        };
        let outputs: Vec<_> = results.into_iter().map(&mut renew).collect();
        let temporaries: Vec<_> = root.allocs.iter().map(&mut renew).collect();
        let code = values.stmt(&root.body);
        self.operations
            .extend(formulas(&code, span).unwrap_or_else(|| {
                let body = Body::Opaque {
                    code,
                    inputs,
                    temporaries,
                };
                vec![Operation {
                    outputs: outputs.clone(),
                    ..Operation::new(&call.kernel, Vec::new(), body, span)
                }]
            }));
        Ok(outputs)
    }
}

/// An extent as `te` would write it: the graph widens every size to int64.
fn narrowed(extent: &Expr, is_narrow: bool) -> Expr {
    match extent.kind() {
        _ if !is_narrow => extent.clone(),
        ExprKind::Int(value) if i32::try_from(*value).is_ok() => Expr::int(*value, DType::I32),
        ExprKind::Cast(inner) if inner.dtype() == DType::I32 => inner.clone(),
        _ => extent.clone(),
    }
}

/// One operation for each nest in `code`, if every one of them is a formula.
fn formulas(code: &Stmt, span: Span) -> Option<Vec<Operation>> {
    let (mut operations, mut checks, mut written) =
        (Vec::<Operation>::new(), Vec::new(), Set::default());
    for stmt in code.as_slice() {
        if matches!(stmt.kind(), StmtKind::Assert { .. }) {
            checks.push(stmt.clone());
            continue;
        }
        let mut inner = stmt;
        while let Some(outer) = inner.as_loop() {
            inner = &outer.body;
        }
        let block = inner.as_block()?;
        let (output, ..) = block.body.as_store()?;
        // A reduction that may be empty has its start in a nest of its own.
        let start = operations.pop_if(|last| last.key() == output);
        if !written.insert(output.clone()) && start.is_none() {
            return None;
        }
        let body = Body::Compute(formula(block, start.as_ref())?);
        operations.push(Operation {
            outputs: vec![output.clone()],
            ..Operation::new(&block.name, Vec::new(), body, span)
        });
    }
    operations.last_mut()?.checks = checks;
    Some(operations)
}

fn formula(block: &Block, start: Option<&Operation>) -> Option<Compute> {
    let (output, indices, value) = block.body.as_store()?;
    let (mut axes, mut reduced, mut renaming) = (Vec::new(), Vec::new(), Substitution::default());
    for iter in &block.iters {
        let var: Var = iter.var.fresh(iter.var.name().trim_start_matches("v_"));
        renaming.set_var(&iter.var, var.expr());
        let axis = Axis {
            var,
            range: iter.domain.clone(),
        };
        match iter.kind {
            IterKind::Spatial if indices.get(axes.len())?.as_var() == Some(&iter.var) => {
                axes.push(axis)
            }
            IterKind::Reduce => reduced.push(axis),
            _ => return None,
        }
    }
    let reads_itself = |expr: &Expr| {
        expr.any(&mut |part| part.as_load().is_some_and(|(buffer, _)| buffer == output))
    };
    if axes.len() != indices.len() {
        return None;
    }
    if reduced.is_empty() {
        if start.is_some() || reads_itself(value) {
            return None;
        }
        return Some(Compute {
            axes,
            values: vec![renaming.expr(value)],
            reduction: None,
        });
    }
    let ExprKind::Binary(op, so_far, element) = value.kind() else {
        return None;
    };
    let identity = match (&block.init, start) {
        (Some(init), None) => init.as_store()?.2,
        (None, Some(start)) => start.as_compute()?.values.first()?,
        _ => return None,
    };
    if so_far.as_load()? != (output, indices)
        || reads_itself(element)
        || identity.as_scalar().is_none()
    {
        return None;
    }
    let reduction = Reduction {
        axes: reduced,
        reducer: Reducer::new(identity.clone(), |a, b| Expr::binary(*op, a, b)),
        condition: Expr::bool(true),
        starts: vec![identity.clone()],
    };
    Some(Compute {
        axes,
        values: vec![renaming.expr(element)],
        reduction: Some(reduction),
    })
}

/// Removes the steps of an expansion that only rearrange or convert a tensor, such as the transpose in `dense`.
fn inline_views(operations: &mut Vec<Operation>, outputs: &[Buffer]) {
    let is_view = |value: &Expr| match value.kind() {
        ExprKind::Cast(inner) => inner.as_load().is_some(),
        _ => value.as_load().is_some(),
    };
    let mut position = 0;
    while position < operations.len() {
        let (earlier, later) = operations.split_at_mut(position + 1);
        let view = &earlier[position];
        let is_needed = outputs.contains(view.key())
            || !view.checks.is_empty()
            || later
                .iter()
                .any(|it| it.as_compute().is_none() && it.inputs().contains(view.key()));
        let Some(formula) = view
            .as_compute()
            .filter(|it| it.reduction.is_none() && is_view(&it.values[0]))
        else {
            position += 1;
            continue;
        };
        if is_needed {
            position += 1;
            continue;
        }
        let element = |part: &Expr| match part.as_load() {
            Some((buffer, indices)) if buffer == view.key() => Some(formula.element(0, indices)),
            _ => None,
        };
        for reader in later {
            if let Body::Compute(compute) = &mut reader.body {
                *compute = compute.map(|expr| expr.rewrite(element));
            }
        }
        operations.remove(position);
    }
}
