//! Operations, and the graph that they form. A tensor is the buffer that its operation writes.

use std::rc::Rc;

use tirlab_ir::tir::{Buffer, BufferDecl, Expr, Mutator, Param, Range, Stmt, Substitution, Var};
use tirlab_ir::{Attrs, DType, Map, Name, Set};
use tirlab_source::{Diagnostic, Result, Span, bail};

/// A variable with the range that it runs over.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub var: Var,
    pub range: Range,
}

impl Axis {
    /// A new variable that runs from zero up to `extent`.
    pub fn up_to(name: impl Into<Name>, extent: &Expr) -> Axis {
        Axis {
            var: Var::new(name, extent.dtype()),
            range: Range::up_to(extent.clone()),
        }
    }

    /// The same range under a new variable, whose name ends in `suffix`.
    pub(super) fn renewed(&self, suffix: &str) -> Axis {
        Axis {
            var: self.var.fresh(format!("{}{suffix}", self.var.name())),
            range: self.range.clone(),
        }
    }
}

/// How to merge two partial results, each of which may have several parts.
#[derive(Clone, Debug)]
pub(crate) struct Reducer {
    pub left: Vec<Var>,
    pub right: Vec<Var>,
    /// Written in `left` and `right`.
    pub results: Vec<Expr>,
    pub identities: Vec<Expr>,
}

impl Reducer {
    /// A reducer of one part.
    pub fn new(identity: Expr, combine: impl FnOnce(Expr, Expr) -> Expr) -> Reducer {
        let [left, right] = ["x", "y"].map(|name| Var::new(name, identity.dtype()));
        Reducer {
            results: vec![combine(left.expr(), right.expr())],
            left: vec![left],
            right: vec![right],
            identities: vec![identity],
        }
    }

    fn combine(&self, left: Vec<Expr>, right: Vec<Expr>) -> Vec<Expr> {
        let pairs = self
            .left
            .iter()
            .zip(left)
            .chain(self.right.iter().zip(right));
        let mut values = Substitution::from_iter(pairs);
        self.results
            .iter()
            .map(|result| values.expr(result))
            .collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Reduction {
    pub axes: Vec<Axis>,
    pub reducer: Reducer,
    /// Elements for which it is false are left out.
    pub condition: Expr,
    /// What each result starts from: the reducer's identities, unless the script gave other values.
    pub starts: Vec<Expr>,
}

/// `output[axes] = value`, or the reduction of those values, for each output.
#[derive(Clone, Debug)]
pub(crate) struct Compute {
    pub axes: Vec<Axis>,
    pub values: Vec<Expr>,
    pub reduction: Option<Reduction>,
}

impl Compute {
    pub fn reduce_axes(&self) -> &[Axis] {
        self.reduction
            .as_ref()
            .map_or(&[], |reduction| &reduction.axes)
    }

    pub(super) fn indices(&self) -> Vec<Expr> {
        self.axes.iter().map(|axis| axis.var.expr()).collect()
    }

    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let reduction = self.reduction.iter();
        self.values.iter().chain(reduction.flat_map(|it| {
            it.starts
                .iter()
                .chain([&it.condition])
                .chain(&it.reducer.results)
        }))
    }

    /// The same formula with `change` applied to each of its expressions.
    pub(super) fn map(&self, mut change: impl FnMut(&Expr) -> Expr) -> Compute {
        let mut changed = self.clone();
        let mut exprs: Vec<_> = changed.values.iter_mut().collect();
        if let Some(Reduction {
            axes,
            condition,
            starts,
            reducer,
        }) = &mut changed.reduction
        {
            exprs.extend(reducer.results.iter_mut().chain(&mut reducer.identities));
            exprs.extend(starts.iter_mut().chain([condition]));
            exprs.extend(
                axes.iter_mut()
                    .flat_map(|it| [&mut it.range.min, &mut it.range.extent]),
            );
        }
        for expr in exprs {
            *expr = change(expr);
        }
        changed
    }

    /// The element of output `index` at `indices`, for a formula that is no reduction.
    pub(super) fn element(&self, index: usize, indices: &[Expr]) -> Expr {
        let vars = self.axes.iter().map(|axis| &axis.var);
        Substitution::from_iter(vars.zip(indices.iter().cloned())).expr(&self.values[index])
    }

    fn stores(&self, outputs: &[Buffer], values: Vec<Expr>, span: Span) -> Stmt {
        let store = |(output, value): (&Buffer, Expr)| {
            Stmt::store(output, self.indices(), value.cast(output.dtype), span)
        };
        Stmt::seq(outputs.iter().zip(values).map(store))
    }

    /// What a reduction does before its first step.
    pub(super) fn init(&self, outputs: &[Buffer], span: Span) -> Option<Stmt> {
        Some(self.stores(outputs, self.reduction.as_ref()?.starts.clone(), span))
    }

    /// What happens at one point of all the axes.
    pub(super) fn update(&self, outputs: &[Buffer], span: Span) -> Stmt {
        let Some(reduction) = &self.reduction else {
            return self.stores(outputs, self.values.clone(), span);
        };
        let so_far = outputs
            .iter()
            .map(|output| output.at(self.indices()))
            .collect();
        let mut results = reduction.reducer.combine(so_far, self.values.clone());
        let mut steps = Vec::new();
        // Each part reads the old values of the others, so all are computed before any is stored.
        if outputs.len() > 1 {
            for (result, output) in results.iter_mut().zip(outputs) {
                let var = Var::new(format!("v_{}", output.name), result.dtype());
                steps.push(Stmt::bind(
                    var.clone(),
                    std::mem::replace(result, var.expr()),
                    span,
                ));
            }
        }
        steps.push(self.stores(outputs, results, span));
        guarded(reduction.condition.clone(), Stmt::seq(steps), span)
    }
}

/// `body` under `condition`, or alone if that always holds.
pub(super) fn guarded(condition: Expr, body: Stmt, span: Span) -> Stmt {
    if condition.is_int(1) {
        body
    } else {
        Stmt::guarded(condition, body, span)
    }
}

/// A recurrence along the first axis. Each output starts as its `init`, and goes on as its `update`, which reads
/// earlier steps through the placeholder `state`.
#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub time: Axis,
    pub inits: Vec<Buffer>,
    pub updates: Vec<Buffer>,
    pub states: Vec<Buffer>,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Placeholder,
    Compute(Compute),
    Scan(Scan),
    /// Code that is no formula, such as a sort or an external call. No schedule looks inside.
    Opaque {
        code: Stmt,
        inputs: Vec<Buffer>,
        temporaries: Vec<Buffer>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub name: Name,
    /// One or more.
    pub outputs: Vec<Buffer>,
    pub body: Body,
    /// Conditions on sizes, which the kernel checks first.
    pub checks: Vec<Stmt>,
    pub annotations: Attrs,
    pub span: Span,
}

impl Operation {
    /// An operation with a new tensor for each of `outputs`. Several are numbered, as in `C_v0`.
    pub fn new(name: &str, outputs: Vec<(Vec<Expr>, DType)>, body: Body, span: Span) -> Operation {
        let count = outputs.len();
        let buffer = |(index, (shape, dtype))| {
            let name = if count == 1 {
                name.to_owned()
            } else {
                format!("{name}_v{index}")
            };
            BufferDecl {
                span,
                ..BufferDecl::new(name, dtype, shape, "global")
            }
            .build()
        };
        Operation {
            name: name.into(),
            outputs: outputs.into_iter().enumerate().map(buffer).collect(),
            body,
            checks: Vec::new(),
            annotations: Attrs::new(),
            span,
        }
    }

    /// An operation whose tensors have the extents of the formula's axes.
    pub fn compute(name: &str, compute: Compute, span: Span) -> Operation {
        let shape: Vec<_> = compute
            .axes
            .iter()
            .map(|axis| axis.range.extent.clone())
            .collect();
        let outputs = compute
            .values
            .iter()
            .map(|value| (shape.clone(), value.dtype()))
            .collect();
        Operation::new(name, outputs, Body::Compute(compute), span)
    }

    /// Stands for the operation, also after a schedule has rewritten its formula.
    pub fn key(&self) -> &Buffer {
        &self.outputs[0]
    }

    pub fn as_compute(&self) -> Option<&Compute> {
        match &self.body {
            Body::Compute(compute) => Some(compute),
            _ => None,
        }
    }

    /// The same tensors, computed by another formula.
    pub(super) fn with_compute(&self, compute: Compute) -> Rc<Operation> {
        Rc::new(Operation {
            body: Body::Compute(compute),
            ..self.clone()
        })
    }

    /// The tensors that it reads, in the order of their first use.
    pub fn inputs(&self) -> Vec<Buffer> {
        let mut inputs = Vec::new();
        match &self.body {
            Body::Placeholder => {}
            Body::Scan(scan) => inputs = [&scan.inits[..], &scan.updates].concat(),
            Body::Opaque { inputs: given, .. } => inputs.clone_from(given),
            Body::Compute(compute) => {
                for expr in compute.exprs() {
                    expr.walk(&mut |part| {
                        inputs.extend(part.as_load().map(|(buffer, _)| buffer.clone()))
                    });
                }
            }
        }
        let mut seen = Set::default();
        inputs.retain(|input| seen.insert(input.clone()));
        inputs
    }
}

/// Every operation so far, by the tensors that it writes.
#[derive(Default)]
pub(crate) struct Graph(Map<Buffer, Rc<Operation>>);

impl Graph {
    pub fn add(&mut self, operation: Operation) -> Rc<Operation> {
        let operation = Rc::new(operation);
        for output in &operation.outputs {
            self.0.insert(output.clone(), operation.clone());
        }
        operation
    }

    pub fn producer(&self, tensor: &Buffer) -> Result<&Rc<Operation>> {
        self.0.get(tensor).ok_or_else(|| {
            let message = format!(
                "`{}` is a buffer, and a formula can only read tensors",
                tensor.name
            );
            Diagnostic::invalid(Span::NONE, message)
        })
    }

    /// The parameters of a kernel that computes `tensors`: the placeholders that they read, and then all the
    /// outputs of their operations.
    pub fn interface(&self, tensors: &[Buffer]) -> Result<Vec<Param>> {
        let operations = self.needed_by(tensors)?;
        let is_state = |tensor: &Buffer| {
            operations
                .iter()
                .any(|it| matches!(&it.body, Body::Scan(scan) if scan.states.contains(tensor)))
        };
        let inputs = operations
            .iter()
            .filter(|it| matches!(it.body, Body::Placeholder) && !is_state(it.key()));
        let mut buffers: Vec<_> = inputs.map(|it| it.key().clone()).collect();
        for tensor in tensors {
            buffers.extend(self.producer(tensor)?.outputs.iter().cloned());
        }
        Ok(buffers.into_iter().map(Param::Buffer).collect())
    }

    /// The operations that `tensors` depend on, each after those that it reads.
    pub fn needed_by(&self, tensors: &[Buffer]) -> Result<Vec<Rc<Operation>>> {
        let (mut order, mut seen) = (Vec::new(), Set::default());
        // The flag says that the operation's inputs have been dealt with.
        let mut stack: Vec<_> = tensors.iter().rev().map(|it| (it.clone(), false)).collect();
        while let Some((tensor, is_ready)) = stack.pop() {
            let operation = self.producer(&tensor)?;
            if is_ready {
                order.push(operation.clone());
            } else if seen.insert(operation.key().clone()) {
                stack.push((tensor, true));
                stack.extend(operation.inputs().into_iter().rev().map(|it| (it, false)));
            }
        }
        Ok(order)
    }
}

/// Fails if a placeholder is no parameter, since nothing would give it a value.
pub(super) fn require_parameter(
    placeholder: &Operation,
    params: &[Param],
    span: Span,
) -> Result<()> {
    if !params
        .iter()
        .any(|param| param.as_buffer() == Some(placeholder.key()))
    {
        bail!(
            span,
            "the placeholder `{}` is read, but is not among the arguments",
            placeholder.name
        );
    }
    Ok(())
}

/// The indices of the element at the row-major position `flat` in `shape`.
pub(crate) fn unraveled(mut flat: Expr, shape: &[Expr]) -> Vec<Expr> {
    let mut indices = Vec::new();
    for extent in shape.iter().skip(1).rev() {
        // An empty tensor has no element to find, and a literal zero must not become a divisor.
        let extent = if extent.is_int(0) {
            extent + 1
        } else {
            extent.clone()
        };
        indices.push(&flat % &extent);
        flat = flat / extent;
    }
    indices.extend(shape.first().map(|_| flat));
    indices.reverse();
    indices
}
