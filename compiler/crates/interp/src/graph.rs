//! Graph functions, once their operators have become kernels.

use std::rc::Rc;
use std::sync::Arc;

use super::Run;
use super::frame::{Expectations, Frame, Local};
use super::memory::{Array, Pointer, element_count};
use tirlab_ir::graph::{Atom, Binding, Body, Call, CallTir, Dims, Function, Type, Value, Var};
use tirlab_ir::{DType, Func, Map, Name, Scalar, Tensor, join, tir};
use tirlab_source::{Diagnostic, Result, Span, bail, unsupported};

/// A value of a running graph function.
#[derive(Clone)]
pub(super) enum Datum {
    Array(Array),
    Shape(Vec<i64>),
    Prim(Scalar, DType),
    Tuple(Vec<Datum>),
    Storage(Pointer),
    Global(Name),
    Closure(Rc<Closure>),
    /// A string, a dtype or nothing: operands that only say something to their operator.
    Inert,
}

pub(super) struct Closure {
    function: Arc<Function>,
    itself: Var,
    values: Map<Var, Datum>,
    symbols: Map<tir::Var, Local>,
}

impl Datum {
    pub(super) fn describe(&self) -> String {
        match self {
            Datum::Array(array) => format!("{}{:?}", array.dtype, array.shape),
            Datum::Shape(extents) => format!("shape{extents:?}"),
            Datum::Prim(_, dtype) => dtype.to_string(),
            Datum::Tuple(fields) => format!("({})", join(fields.iter().map(Datum::describe))),
            Datum::Storage(_) => "a pointer".to_owned(),
            Datum::Global(_) | Datum::Closure(_) => "a function".to_owned(),
            Datum::Inert => "an object".to_owned(),
        }
    }

    pub(super) fn to_tensor(&self, index: usize, span: Span) -> Result<Tensor> {
        match self {
            Datum::Array(array) => array.to_tensor(&format!("result {index}"), span),
            Datum::Shape(extents) => Ok(Tensor::from_i64(extents)),
            Datum::Prim(value, dtype) => Ok(Tensor::scalar(*dtype, *value)),
            other => unsupported!(
                span,
                "returning {} from the entry function",
                other.describe()
            ),
        }
    }

    fn from_leaves<'t>(ty: &Type, leaves: &mut impl Iterator<Item = &'t Tensor>) -> Option<Datum> {
        Some(match ty {
            Type::Tuple(fields) => Datum::Tuple(
                fields
                    .iter()
                    .map(|field| Datum::from_leaves(field, leaves))
                    .collect::<Option<_>>()?,
            ),
            Type::Shape(_) => Datum::Shape(leaves.next()?.to_i64s()),
            Type::Prim(dtype) => Datum::Prim(leaves.next()?.get(0)?, *dtype),
            _ => Datum::Array(Array::of(leaves.next()?)),
        })
    }

    fn into_leaves(self) -> Vec<Datum> {
        match self {
            Datum::Tuple(fields) => fields.into_iter().flat_map(Datum::into_leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// The extents that `ty` states, each with the number found here. `None` if the two differ in kind or rank.
    fn extents<'t>(&self, ty: &'t Type) -> Option<Expectations<'t>> {
        let pair = |dims: &'t Dims, actual: &[i64]| {
            let stated = dims.known().unwrap_or_default().iter().zip(actual);
            dims.rank()
                .is_none_or(|rank| rank == actual.len())
                .then(|| {
                    stated
                        .map(|(expr, value)| (expr, *value, "an extent"))
                        .collect()
                })
        };
        match (ty, self) {
            (Type::Tensor(tensor), Datum::Array(array))
                if tensor.dtype.is_void() || tensor.dtype == array.dtype =>
            {
                pair(&tensor.dims, &array.shape)
            }
            (Type::Shape(dims), Datum::Shape(extents)) => pair(dims, extents),
            (Type::Tuple(types), Datum::Tuple(fields)) if types.len() == fields.len() => Some(
                fields
                    .iter()
                    .zip(types)
                    .map(|(field, ty)| field.extents(ty))
                    .collect::<Option<Vec<_>>>()?
                    .concat(),
            ),
            (Type::Prim(_), Datum::Prim(..)) => Some(Vec::new()),
            (Type::Tensor(_) | Type::Shape(_) | Type::Tuple(_) | Type::Prim(_), _) => None,
            _ => Some(Vec::new()),
        }
    }

    pub(super) fn is_true(&self) -> Result<bool> {
        let value = match self {
            Datum::Prim(value, dtype) => Some(value.to_f64(*dtype)),
            Datum::Array(array) if array.shape.iter().all(|extent| *extent == 1) => array
                .to_tensor("the condition", Span::NONE)?
                .to_f64s()
                .first()
                .copied(),
            _ => None,
        };
        match value {
            Some(value) => Ok(value != 0.0),
            None => bail!(
                Span::NONE,
                "a condition must be one number, got {}",
                self.describe()
            ),
        }
    }
}

impl Run<'_> {
    pub(super) fn call_graph_entry(
        &self,
        function: &Function,
        inputs: &[Tensor],
    ) -> Result<Vec<Datum>> {
        let mut leaves = inputs.iter();
        let args = function
            .params
            .iter()
            .map(|param| Datum::from_leaves(function.param_type(param)?, &mut leaves));
        let Some(args) = args.collect::<Option<Vec<_>>>() else {
            bail!(
                function.span,
                "{} inputs are too few for this function",
                inputs.len()
            );
        };
        Ok(Scope {
            frame: Frame::new(self),
            values: Map::default(),
        }
        .enter(function, args)?
        .into_leaves())
    }
}

/// One call of a graph function. Its frame holds the symbolic sizes.
struct Scope<'a> {
    frame: Frame<'a>,
    values: Map<Var, Datum>,
}

impl Scope<'_> {
    fn enter(mut self, function: &Function, args: Vec<Datum>) -> Result<Datum> {
        let typed = function.params.iter().zip(&args);
        let typed = typed.filter_map(|(param, arg)| {
            Some((&**param.var.name(), arg, function.param_type(param)?))
        });
        self.match_types(typed.collect())?;
        self.values.extend(
            function
                .params
                .iter()
                .map(|param| param.var.clone())
                .zip(args),
        );
        self.frame.run.nested(|| self.body(&function.body))
    }

    /// Binds the symbolic sizes of all the types first, since one type may use what a later one defines.
    fn match_types(&mut self, values: Vec<(&str, &Datum, &Type)>) -> Result<()> {
        let mut checks = Vec::new();
        for (name, value, ty) in values {
            let mismatch = || {
                Diagnostic::trap(
                    Span::NONE,
                    format!("`{name}` is {}, but must be {ty}", value.describe()),
                )
            };
            let extents = value.extents(ty).ok_or_else(mismatch)?;
            self.frame.bind_symbols(&extents);
            checks.push((name, extents));
        }
        checks
            .into_iter()
            .try_for_each(|(name, extents)| self.frame.check_layout(&extents, &format!("`{name}`")))
    }

    fn body(&mut self, body: &Body) -> Result<Datum> {
        let last_uses = body.last_uses();
        for (position, binding) in body.bindings.iter().enumerate() {
            self.frame.run.step(binding.span)?;
            let value = self
                .value(binding)
                .map_err(|error| error.or_at(binding.span))?;
            self.values.insert(binding.var.clone(), value);
            // Dropping values as they die keeps a long chain's memory small.
            binding.value.for_each_atom(&mut |atom| {
                if let Some(var) = atom
                    .as_var()
                    .filter(|var| last_uses.get(var) == Some(&position))
                {
                    self.values.remove(var);
                }
            });
        }
        self.atom(&body.result)
    }

    fn atoms(&mut self, atoms: &[Atom]) -> Result<Vec<Datum>> {
        atoms.iter().map(|atom| self.atom(atom)).collect()
    }

    fn atom(&mut self, atom: &Atom) -> Result<Datum> {
        Ok(match atom {
            Atom::Var(var) => match self.values.get(var) {
                Some(value) => value.clone(),
                None => bail!(Span::NONE, "`{}` is not defined here", var.name()),
            },
            Atom::Constant(constant) if let Some(value) = constant.value() => {
                Datum::Array(Array::of(value))
            }
            Atom::Constant(_) | Atom::Meta(..) => bail!(atom.span(), "this constant has no value"),
            Atom::Tuple(fields) => Datum::Tuple(self.atoms(fields)?),
            Atom::Shape(extents) => Datum::Shape(self.frame.ints(extents)?),
            Atom::Prim(value) => Datum::Prim(self.frame.lane(value, 0)?, value.dtype()),
            Atom::Global(name) => Datum::Global(name.clone()),
            Atom::Extern(name) => {
                unsupported!(Span::NONE, "calling the external function `{name}`")
            }
            Atom::Str(_) | Atom::DType(_) | Atom::None => Datum::Inert,
        })
    }

    fn value(&mut self, binding: &Binding) -> Result<Datum> {
        match &binding.value {
            Value::Atom(atom) => self.atom(atom),
            Value::Call(call) if call.op.as_relax() == Some("loop") => {
                let args = self.atoms(&call.args)?;
                super::graph_loop::run(self.frame.run.module, &args, &mut |body, args| {
                    self.apply(body, args)
                })
            }
            Value::Call(call) => self.builtin(call),
            Value::CallTir(call) => self.call_tir(call),
            Value::Apply { callee, args } => {
                let (callee, args) = (self.atom(callee)?, self.atoms(args)?);
                self.apply(&callee, args)
            }
            Value::GetItem(tuple, index) => match self.atom(tuple)? {
                Datum::Tuple(mut fields) if *index < fields.len() => Ok(fields.swap_remove(*index)),
                other => bail!(Span::NONE, "{} has no field {index}", other.describe()),
            },
            Value::MatchCast(atom, ty) => {
                let value = self.atom(atom)?;
                self.match_types(vec![(binding.var.name(), &value, ty)])?;
                Ok(value)
            }
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                let branch = if self.atom(condition)?.is_true()? {
                    then
                } else {
                    otherwise
                };
                self.body(branch)
            }
            Value::Closure(function) => {
                let mut values = Map::default();
                function.body.for_each_atom(&mut |atom| {
                    values.extend(
                        atom.as_var()
                            .and_then(|var| Some((var.clone(), self.values.get(var)?.clone()))),
                    );
                });
                let (function, itself, symbols) = (
                    function.clone(),
                    binding.var.clone(),
                    self.frame.locals.clone(),
                );
                Ok(Datum::Closure(Rc::new(Closure {
                    function,
                    itself,
                    values,
                    symbols,
                })))
            }
            Value::Construct { .. } | Value::Match { .. } => {
                unsupported!(Span::NONE, "running Relay's data types")
            }
        }
    }

    fn apply(&mut self, callee: &Datum, args: Vec<Datum>) -> Result<Datum> {
        let run = self.frame.run;
        let mut scope = Scope {
            frame: Frame::new(run),
            values: Map::default(),
        };
        match callee {
            Datum::Closure(closure) => {
                scope.frame.locals.clone_from(&closure.symbols);
                scope.values.clone_from(&closure.values);
                scope.values.insert(closure.itself.clone(), callee.clone());
                scope.enter(&closure.function, args)
            }
            Datum::Global(name) => match run.module.get(name) {
                Some(Func::Graph(function)) => scope.enter(function, args),
                Some(Func::Prim(kernel)) if run.delegate(name, kernel, &args)? => {
                    Ok(Datum::Tuple(Vec::new()))
                }
                Some(Func::Prim(kernel)) => {
                    let returned = run.call_kernel(kernel, &args)?;
                    Ok(returned.map_or(Datum::Tuple(Vec::new()), |value| {
                        Datum::Prim(value, kernel.returns)
                    }))
                }
                None => bail!(Span::NONE, "the module has no function `{name}`"),
            },
            other => bail!(Span::NONE, "{} cannot be called", other.describe()),
        }
    }

    fn call_tir(&mut self, call: &CallTir) -> Result<Datum> {
        let mut args = self.atoms(&call.args)?;
        let mut results = Vec::new();
        for (position, ty) in call.result.leaves().into_iter().enumerate() {
            if let Some(overwritten) = call
                .inplace
                .get(position)
                .and_then(|index| args.get((*index)?))
            {
                results.push(overwritten.clone());
                continue;
            }
            let Some((dtype, extents)) = ty
                .as_tensor()
                .and_then(|tensor| Some((tensor.dtype, tensor.dims.known()?)))
            else {
                bail!(
                    Span::NONE,
                    "the result of `call_tir` needs a known shape, got {ty}"
                );
            };
            let shape = self.frame.ints(extents)?;
            results.push(self.allocate(dtype, shape)?);
            args.extend(results.last().cloned());
        }
        self.apply(&Datum::Global(call.kernel.clone()), args)?;
        Ok(if matches!(call.result, Type::Tuple(_)) {
            Datum::Tuple(results)
        } else {
            results.swap_remove(0)
        })
    }

    fn allocate(&self, dtype: DType, shape: Vec<i64>) -> Result<Datum> {
        Ok(Datum::Array(Array {
            data: self.frame.run.heap.allocate(dtype, &shape)?,
            dtype,
            shape,
        }))
    }

    /// The operators that legalizing leaves, because they move no data.
    fn builtin(&mut self, call: &Call) -> Result<Datum> {
        let name = call.op.as_relax().unwrap_or_default();
        if let [Atom::Extern(callee), args @ ..] = &call.args[..]
            && callee.starts_with("vm.builtin.")
        {
            let args = self.atoms(args)?;
            return self.frame.run.vm_builtin(callee, &args);
        }
        if call.args.iter().any(|arg| matches!(arg, Atom::Extern(_))) {
            unsupported!(
                Span::NONE,
                "running `{}`, which calls an external function,",
                call.op
            );
        }
        let dtype = call.args.iter().find_map(|arg| {
            if let Atom::DType(dtype) = arg {
                Some(*dtype)
            } else {
                None
            }
        });
        Ok(match (name, &self.atoms(&call.args)?[..], dtype) {
            // A closure is a function, and the last of its arguments.
            ("make_closure", parts @ [_, Datum::Tuple(_)], _) => Datum::Tuple(parts.to_vec()),
            (
                "invoke_closure" | "invoke_pure_closure",
                [Datum::Tuple(closure), Datum::Tuple(args)],
                _,
            ) if let [function, Datum::Tuple(captured)] = &closure[..] => {
                self.apply(function, [&args[..], captured].concat())?
            }
            ("reshape", [Datum::Array(array), Datum::Shape(shape)], _) => {
                Datum::Array(array.reshaped(shape)?)
            }
            ("memory.view", [Datum::Array(array), Datum::Shape(shape), _], Some(dtype))
                if !shape.is_empty() =>
            {
                Datum::Array(array.viewed(shape, dtype)?)
            }
            ("shape_of", [Datum::Array(array)], _) => Datum::Shape(array.shape.clone()),
            ("tensor_to_shape", [Datum::Array(array)], _) => {
                Datum::Shape(array.to_tensor("the shape", Span::NONE)?.to_i64s())
            }
            ("shape_to_tensor", [Datum::Shape(extents)], _) => {
                Datum::Array(Array::of(&Tensor::from_i64(extents)))
            }
            ("assert_op", [condition, ..], _) => {
                if !condition.is_true()? {
                    let message = call.attrs.get("format").and_then(|format| format.as_str());
                    return Err(Diagnostic::trap(
                        Span::NONE,
                        message
                            .filter(|text| !text.is_empty())
                            .unwrap_or("the assertion failed"),
                    ));
                }
                Datum::Tuple(Vec::new())
            }
            ("builtin.alloc_tensor", [Datum::Shape(shape), ..], Some(dtype)) => {
                self.allocate(dtype, shape.clone())?
            }
            ("memory.alloc_storage", [Datum::Shape(size), ..], _) => {
                Datum::Storage(self.frame.run.heap.allocate(DType::U8, size)?)
            }
            (
                "memory.alloc_tensor",
                [
                    Datum::Storage(storage),
                    Datum::Prim(offset, _),
                    Datum::Shape(shape),
                    ..,
                ],
                Some(dtype),
            ) => {
                let data = storage.plus(offset.to_i64());
                if element_count(shape)
                    .and_then(|count| data.claim(count.checked_mul(dtype.bytes())?).ok())
                    .is_none()
                {
                    return Err(Diagnostic::trap(
                        Span::NONE,
                        format!("{dtype}{shape:?} does not fit in its storage"),
                    ));
                }
                Datum::Array(Array {
                    data,
                    dtype,
                    shape: shape.clone(),
                })
            }
            ("memory.kill_tensor" | "memory.kill_storage", ..) => Datum::Tuple(Vec::new()),
            _ => unsupported!(Span::NONE, "running `{}`", call.op),
        })
    }
}
