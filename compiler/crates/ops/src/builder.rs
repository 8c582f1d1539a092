use super::context::extents;
use super::infer_call;
use super::rule::field_type;
use tirlab_infer::relation;
use tirlab_ir::Attrs;
use tirlab_ir::graph::{
    Annotations, Atom, Binding, Body, Call, Dims, Function, Param, TensorType, Type, Value, Var,
};
use tirlab_ir::tir::Expr;
use tirlab_source::{Diagnostic, Result, Span};

/// Emits typed Relax bindings, for importers and passes.
pub struct Builder {
    /// The types of all that has been bound.
    pub types: Annotations,
    /// Emitted so far. Take them to start another body.
    pub bindings: Vec<Binding>,
    /// Whether new bindings stand in a dataflow block. True at first.
    pub dataflow: bool,
    span: Span,
}

impl Builder {
    /// `types` are those of the variables that exist already.
    pub fn new(types: Annotations) -> Builder {
        Builder {
            types,
            bindings: Vec::new(),
            dataflow: true,
            span: Span::NONE,
        }
    }

    /// Places the bindings and errors that follow.
    pub fn at(&mut self, span: Span) {
        self.span = span;
    }

    /// Gives the bindings that follow the span and the kind of block that `binding` has.
    pub fn in_place_of(&mut self, binding: &Binding) {
        (self.span, self.dataflow) = (binding.span, binding.dataflow);
    }

    /// The place that new bindings get.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Declares a parameter.
    pub fn param(&mut self, var: Var, ty: Type) -> Param {
        self.types.set(var.clone(), ty.clone());
        Param {
            var,
            declared: Some(ty),
            span: self.span,
        }
    }

    /// [`Type::Any`] for a variable that has no type.
    pub fn type_of(&self, atom: &Atom) -> Type {
        self.types.of(atom).unwrap_or(Type::Any)
    }

    /// Emits `R.name(args…, attrs…)`.
    pub fn op(&mut self, name: &str, args: impl Into<Vec<Atom>>, attrs: Attrs) -> Result<Atom> {
        self.emit(Call::relax(name, args.into(), attrs))
    }

    /// Emits an operator with its default attributes.
    pub fn call(&mut self, name: &str, args: &[&Atom]) -> Result<Atom> {
        self.op(
            name,
            args.iter().copied().cloned().collect::<Vec<_>>(),
            Attrs::new(),
        )
    }

    /// Emits a reshape in which 0 is a size like any other, or nothing if `x` has that shape.
    pub fn reshape(&mut self, x: &Atom, shape: Vec<Expr>) -> Result<Atom> {
        let shape: Vec<_> = shape.into_iter().map(relation::simplified).collect();
        match self.type_of(x) {
            Type::Tensor(tensor) if tensor.dims.known() == Some(&shape) => Ok(x.clone()),
            _ => self.call("reshape", &[x, &Atom::Shape(shape)]),
        }
    }

    /// The same tensor or shape, with a new symbol bound to each size if only its rank is known.
    pub fn name_sizes(&mut self, atom: &Atom) -> Result<Atom> {
        let ty = match self.type_of(atom) {
            Type::Tensor(TensorType {
                dims: dims @ Dims::Rank(_),
                dtype,
            }) => Type::tensor(extents(&dims, 0), dtype),
            Type::Shape(dims @ Dims::Rank(_)) => Type::Shape(Dims::Known(extents(&dims, 0))),
            _ => return Ok(atom.clone()),
        };
        self.emit(Value::MatchCast(atom.clone(), ty))
    }

    /// Emits `tuple[index]`, unless the tuple is written out.
    pub fn field(&mut self, tuple: &Atom, index: usize) -> Result<Atom> {
        match tuple {
            Atom::Tuple(fields) if index < fields.len() => Ok(fields[index].clone()),
            _ => self.emit(Value::GetItem(tuple.clone(), index)),
        }
    }

    /// Binds a new variable. Calls of functions need their module: give them to [`bind_typed`](Self::bind_typed).
    pub fn emit(&mut self, value: impl Into<Value>) -> Result<Atom> {
        self.bind(Var::new("lv"), value)
    }

    /// Binds `value`, and infers its type.
    pub fn bind(&mut self, var: Var, value: impl Into<Value>) -> Result<Atom> {
        let value = value.into();
        let ty = self.infer(&value)?;
        Ok(self.bind_typed(var, value, ty))
    }

    pub(super) fn infer(&self, value: &Value) -> Result<Type> {
        Ok(match value {
            Value::Atom(atom) => self.type_of(atom),
            Value::Call(call) if call.op.as_relax().is_some() => infer_call(
                call,
                &call
                    .args
                    .iter()
                    .map(|arg| self.type_of(arg))
                    .collect::<Vec<_>>(),
                self.span,
            )?,
            Value::CallTir(call) => call.result.clone(),
            Value::GetItem(tuple, index) => {
                match tuple.as_var().and_then(|var| self.types.get(var)) {
                    Some(ty) => field_type(ty, *index, self.span)?,
                    None => field_type(&self.type_of(tuple), *index, self.span)?,
                }
            }
            Value::MatchCast(_, ty) => ty.clone(),
            Value::If {
                then, otherwise, ..
            } => relation::join(
                &self.type_of(&then.result),
                &self.type_of(&otherwise.result),
            ),
            _ => {
                return Err(Diagnostic::bug(
                    self.span,
                    "the builder was given a value that it cannot type",
                ));
            }
        })
    }

    /// Binds `value`, whose type is known.
    pub fn bind_typed(&mut self, var: Var, value: impl Into<Value>, ty: Type) -> Atom {
        self.types.set(var.clone(), ty);
        self.bindings.push(Binding {
            dataflow: self.dataflow,
            ..Binding::new(var.clone(), value, self.span)
        });
        var.into()
    }

    /// A typed function of the bindings so far.
    pub fn finish(self, params: Vec<Param>, result: Atom, span: Span) -> Function {
        let symbols: Vec<_> = params
            .iter()
            .filter_map(|param| param.declared.as_ref())
            .flat_map(Type::symbols)
            .collect();
        let returns = Some(relation::forget(&self.type_of(&result), &|symbol| {
            !symbols.contains(symbol)
        }));
        Function {
            returns,
            types: self.types,
            ..Function::new(
                params,
                Body {
                    bindings: self.bindings,
                    result,
                },
                span,
            )
        }
    }
}
