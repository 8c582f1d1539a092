//! From tensors to a kernel: `te.create_prim_func`, and the work behind Relax's `emit_te`.

use tirlab_ir::graph::{Atom, Dims, Type};
use tirlab_ir::tir::{Buffer, Expr, Mutator, Param, PrimFunc, Substitution, Var};
use tirlab_ir::{DType, Name};
use tirlab_source::{Result, bail, unsupported};

use super::state;
use super::tensor::{tensor_of, tensor_value};
use crate::script::closure::Closure;
use crate::script::{Arguments, Dialects, Operand, Parser, Value, program, relax};
use crate::te::{Body, Operation};

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "te.create_prim_func",
        "The kernel that has these tensors as parameters.",
        |parser, call| {
            // The width of the indices changes no result.
            let [tensors, _] = call.bind(1, ["ops", "index_dtype_override"])?;
            let kernel = prim_func(parser, parameters(&tensors)?, call.span)?;
            Ok(program::function(parser, "main", kernel.into(), call.span))
        },
    );
}

pub(super) fn prim_func(
    parser: &mut Parser<'_>,
    params: Vec<Param>,
    span: tirlab_source::Span,
) -> Result<PrimFunc> {
    let kernel = state(parser).graph.prim_func(params, span)?;
    spend_on(parser, &kernel)?;
    Ok(kernel)
}

/// Counts the making of `kernel` against the script's allowance.
pub(super) fn spend_on(parser: &mut Parser<'_>, kernel: &PrimFunc) -> Result<()> {
    let mut nodes = 0;
    kernel.body.walk_exprs(&mut |_| nodes += 1);
    parser.spend(nodes, kernel.span)
}

/// A list of tensors and variables.
pub(super) fn parameters(list: &Operand) -> Result<Vec<Param>> {
    let parameter = |item: &Operand| match &item.value {
        Value::Expr(expr) if let Some(var) = expr.as_var() => Ok(Param::Scalar(var.clone())),
        _ => tensor_of(item).map(Param::Buffer),
    };
    list.one_or_items().iter().map(parameter).collect()
}

/// A kernel, and how a graph calls it.
pub(in crate::script) struct TeCall {
    pub name: Name,
    pub kernel: PrimFunc,
    pub args: Vec<Atom>,
    pub result: Type,
}

/// Calls the first argument with the others, in which each Relax tensor has become a placeholder.
pub(in crate::script) fn call_te(parser: &mut Parser<'_>, mut call: Arguments) -> Result<TeCall> {
    let hint = call
        .take("primfunc_name_hint")
        .map(|hint| hint.string())
        .transpose()?;
    let attrs = call
        .take("primfunc_attrs")
        .map(|attrs| attrs.attrs())
        .transpose()?;
    if call.positional.is_empty() {
        bail!(call.span, "`{}` needs a function of tensors", call.name());
    }
    let (function, span) = (call.positional.remove(0), call.span);
    let mut inputs = Inputs::default();
    for operand in call
        .positional
        .iter_mut()
        .chain(call.keywords.iter_mut().map(|(_, operand)| operand))
    {
        operand.value = inputs.convert(parser, operand)?;
    }
    let outputs = Operand::new(
        parser.call(
            &function,
            Arguments {
                targets: Vec::new(),
                ..call
            },
        )?,
        function.span,
    );
    let outputs = outputs
        .one_or_items()
        .iter()
        .map(tensor_of)
        .collect::<Result<Vec<_>>>()?;
    if outputs.is_empty() || outputs.iter().any(|output| inputs.tensors.contains(output)) {
        bail!(
            function.span,
            "the function must give one or more tensors that it computes"
        );
    }

    let tensors = [&inputs.tensors[..], &outputs].concat();
    let mut kernel = prim_func(
        parser,
        tensors.iter().cloned().map(Param::Buffer).collect(),
        span,
    )?;
    let mut sizes = inputs.sizes;
    let extents = || tensors.iter().flat_map(|tensor| &tensor.shape);
    extents().for_each(|extent| extent.collect_vars(&mut sizes));
    // A size that no parameter has as a whole dimension is passed as a number.
    let mut args = inputs.atoms;
    for size in sizes
        .iter()
        .filter(|size| !extents().any(|extent| extent.as_var() == Some(size)))
    {
        kernel
            .params
            .insert(args.len(), Param::Scalar(size.clone()));
        args.push(Atom::Prim(size.expr()));
    }
    kernel = with_own_sizes(kernel, &sizes);
    for (key, value) in attrs.iter().flat_map(|attrs| attrs.iter()) {
        kernel.attrs.set(key, value.clone());
    }
    Ok(TeCall {
        name: hint.unwrap_or_else(|| name_of(&function.value)),
        kernel,
        args,
        result: type_of(&outputs),
    })
}

fn name_of(function: &Value) -> Name {
    match (function.as_object::<Closure>(), function.as_path()) {
        (Some(closure), _) if !closure.name().contains("lambda") => {
            closure.name().to_string().into()
        }
        (_, Some(path)) => path.rsplit('.').next().unwrap_or(path).into(),
        _ => "te_function".into(),
    }
}

fn type_of(outputs: &[Buffer]) -> Type {
    let extent =
        |extent: &Expr| tirlab_infer::relation::simplified(extent.clone().cast(DType::I64));
    let ty =
        |output: &Buffer| Type::tensor(output.shape.iter().map(extent).collect(), output.dtype);
    match outputs {
        [only] => ty(only),
        _ => Type::Tuple(outputs.iter().map(ty).collect()),
    }
}

/// A private kernel that shares no variable with the graph.
fn with_own_sizes(kernel: PrimFunc, sizes: &[Var]) -> PrimFunc {
    let mut own = Substitution::from_iter(
        sizes
            .iter()
            .map(|size| (size, size.fresh(size.name().clone()).expr())),
    );
    let mut params = kernel.params.clone();
    for param in &mut params {
        match param {
            Param::Buffer(buffer) => *buffer = own.define_buffer(buffer, false),
            Param::Scalar(var) => *var = own.get(var).and_then(Expr::as_var).unwrap_or(var).clone(),
        }
    }
    PrimFunc {
        params,
        body: own.stmt(&kernel.body),
        private: true,
        ..kernel
    }
}

#[derive(Default)]
struct Inputs {
    atoms: Vec<Atom>,
    /// The placeholder for each of `atoms`.
    tensors: Vec<Buffer>,
    /// The graph's symbolic sizes among the other arguments.
    sizes: Vec<Var>,
}

impl Inputs {
    fn convert(&mut self, parser: &mut Parser<'_>, operand: &Operand) -> Result<Value> {
        let atom = match &operand.value {
            Value::Tuple(_) => {
                let items = operand
                    .items()?
                    .iter()
                    .map(|item| self.convert(parser, item))
                    .collect::<Result<Vec<_>>>()?;
                return Ok(Value::tuple(items));
            }
            Value::Dict(entries) => {
                let converted = entries
                    .iter()
                    .map(|item| self.convert(parser, &operand.with(item.clone())));
                return Ok(Value::Dict(converted.collect::<Result<_>>()?));
            }
            Value::Expr(expr) => &Atom::Prim(expr.clone()),
            Value::Atom(atom) => &**atom,
            other => return Ok(other.clone()),
        };
        let extents = match (atom, relax::inferred_type(parser, atom)?) {
            (Atom::Prim(expr), _) => {
                expr.collect_vars(&mut self.sizes);
                return Ok(expr.clone().into());
            }
            (_, Type::Shape(Dims::Known(extents))) => extents,
            (_, Type::Tensor(ref tensor)) if let Some(extents) = tensor.dims.known() => {
                // TVM names them A, B, C and so on.
                let name = char::from(b'A' + (self.atoms.len() % 26) as u8).to_string();
                let placeholder = Operation::new(
                    &name,
                    vec![(extents.to_vec(), tensor.dtype)],
                    Body::Placeholder,
                    operand.span,
                );
                self.atoms.push(atom.clone());
                return Ok(tensor_value(
                    self.tensors
                        .push_mut(state(parser).graph.add(placeholder).key().clone()),
                ));
            }
            (_, other) => unsupported!(
                operand.span,
                "a tensor expression of {other}, whose shape is not known,"
            ),
        };
        extents
            .iter()
            .for_each(|extent| extent.collect_vars(&mut self.sizes));
        Ok(Value::tuple(extents.into_iter().map(Value::from)))
    }
}
