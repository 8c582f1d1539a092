use super::{Atom, Dims, Op, Type, Value, Var};
use crate::{Attr, Attrs, Map, Name};
use tirlab_source::Span;

/// One step of a graph: `var = value`.
#[derive(Clone, Debug)]
pub struct Binding {
    /// The variable that it defines.
    pub var: Var,
    /// The type that the text states, which inference checks.
    pub declared: Option<Type>,
    /// What it computes.
    pub value: Value,
    /// Whether it stands in a `with R.dataflow():` block. Neighbours share one block, whose outputs
    /// are the variables used after it.
    pub dataflow: bool,
    /// Where it came from.
    pub span: Span,
}

impl Binding {
    /// A binding inside a dataflow block, with no declared type.
    pub fn new(var: Var, value: impl Into<Value>, span: Span) -> Binding {
        Binding {
            var,
            declared: None,
            value: value.into(),
            dataflow: true,
            span,
        }
    }

    /// Another binding for the same place: same span, and inside a dataflow block only if this one is.
    pub fn sibling(&self, var: Var, value: impl Into<Value>) -> Binding {
        Binding {
            dataflow: self.dataflow,
            ..Binding::new(var, value, self.span)
        }
    }
}

/// Bindings that run in order, and the atom that they yield.
#[derive(Clone, Debug)]
pub struct Body {
    /// The steps, in order.
    pub bindings: Vec<Binding>,
    /// What the body gives.
    pub result: Atom,
}

impl Body {
    /// Visits every binding, each before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Binding)) {
        for binding in &self.bindings {
            visit(binding);
            binding
                .value
                .bodies()
                .into_iter()
                .for_each(|body| body.walk(visit));
        }
    }

    /// As [`Body::walk`], for changing the bindings.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Binding)) {
        for binding in &mut self.bindings {
            visit(binding);
            binding
                .value
                .bodies_mut()
                .into_iter()
                .for_each(|body| body.walk_mut(visit));
        }
    }

    /// Visits every leaf atom that is used, at any depth.
    pub fn for_each_atom<'a>(&'a self, visit: &mut impl FnMut(&'a Atom)) {
        self.bindings
            .iter()
            .for_each(|binding| binding.value.for_each_atom(visit));
        self.result.for_each_leaf(visit);
    }

    /// Visits the atoms of every binding and result, nested bodies included.
    pub fn for_each_atom_mut(&mut self, visit: &mut impl FnMut(&mut Atom)) {
        self.bindings
            .iter_mut()
            .for_each(|binding| binding.value.for_each_atom_mut(visit));
        self.result.for_each_leaf_mut(visit);
    }

    /// For each variable that this body itself binds, the position of the last binding to use it.
    /// One that the result uses lives to `bindings.len()`, and an unused one dies where it is bound.
    pub fn last_uses(&self) -> Map<Var, usize> {
        let mut last: Map<Var, usize> = Map::default();
        let used_at = |last: &mut Map<Var, usize>, atom: &Atom, position: usize| {
            if let Some(entry) = atom.as_var().and_then(|var| last.get_mut(var)) {
                *entry = position;
            }
        };
        for (position, binding) in self.bindings.iter().enumerate() {
            binding
                .value
                .for_each_atom(&mut |atom| used_at(&mut last, atom, position));
            last.insert(binding.var.clone(), position);
        }
        self.result
            .for_each_leaf(&mut |atom| used_at(&mut last, atom, self.bindings.len()));
        last
    }

    /// How often each variable is used, at any depth.
    pub fn use_counts(&self) -> Map<Var, usize> {
        let mut counts = Map::default();
        self.for_each_atom(&mut |atom| {
            if let Atom::Var(var) = atom {
                *counts.entry(var.clone()).or_default() += 1;
            }
        });
        counts
    }
}

/// A parameter of a graph function.
#[derive(Clone, Debug)]
pub struct Param {
    /// The variable that it defines.
    pub var: Var,
    /// Only Relay may leave it out. A symbolic size that first stands alone in it is bound by the argument.
    pub declared: Option<Type>,
    /// Where it was declared.
    pub span: Span,
}

/// The types that inference found, kept beside the nodes.
#[derive(Clone, Debug, Default)]
pub struct Annotations(Map<Var, Type>);

impl Annotations {
    /// Whether `var` has a type.
    pub fn known(&self, var: &Var) -> bool {
        self.0.contains_key(var)
    }

    /// The type of `var`.
    pub fn get(&self, var: &Var) -> Option<&Type> {
        self.0.get(var)
    }

    /// Records the type of `var`.
    pub fn set(&mut self, var: Var, ty: Type) {
        self.0.insert(var, ty);
    }

    /// Forgets the type of `var`, so that inference works it out again.
    pub fn erase(&mut self, var: &Var) {
        self.0.remove(var);
    }

    /// The type of an operand. `None` for a variable with no annotation and for a meta reference.
    /// A function's type needs its module, so here it is [`Type::Any`].
    pub fn of(&self, atom: &Atom) -> Option<Type> {
        Some(match atom {
            Atom::Var(var) => self.get(var)?.clone(),
            Atom::Constant(constant) => Type::Tensor(constant.ty().clone()),
            Atom::Meta(..) => return None,
            Atom::Tuple(fields) => Type::Tuple(
                fields
                    .iter()
                    .map(|field| self.of(field))
                    .collect::<Option<_>>()?,
            ),
            Atom::Shape(extents) => Type::Shape(Dims::Known(extents.clone())),
            Atom::Prim(value) => Type::Prim(value.dtype()),
            Atom::Str(_) | Atom::DType(_) | Atom::Global(_) | Atom::Extern(_) | Atom::None => {
                Type::Any
            }
        })
    }
}

/// A graph function. Every pass after `InferType` keeps `types` complete.
#[derive(Clone, Debug)]
pub struct Function {
    /// The dialect whose rule types the nodes that are not operators, such as `if` and calls.
    pub dialect: Name,
    /// Relay's generic parameters.
    pub type_params: Vec<Name>,
    /// Its parameters, in order.
    pub params: Vec<Param>,
    /// The result type: as declared, and after inference as found if none was declared.
    pub returns: Option<Type>,
    /// What it computes.
    pub body: Body,
    /// What `R.func_attr` sets.
    pub attrs: Attrs,
    /// Whether only the module's own functions may call it.
    pub private: bool,
    /// Whether it is declared to have no side effects.
    pub pure: bool,
    /// The types of its variables.
    pub types: Annotations,
    /// Where it was defined.
    pub span: Span,
}

impl Function {
    /// The attribute of a group that becomes one kernel.
    pub const PRIMITIVE: &str = "Primitive";
    /// On a function that holds one match, and on the kernel made from it: `<target>.<pattern>`.
    pub const COMPOSITE: &str = "Composite";
    /// On a region, and on the kernels made from it: the target's name.
    pub const CODEGEN: &str = "Codegen";
    /// The attribute that lists what the model calls each result, for built libraries to tell their callers.
    pub const RESULT_NAMES: &str = "tirlab.result_names";

    /// Whether it is a group, a match or a region, whose bounds passes must leave as they are.
    pub fn is_sealed(&self) -> bool {
        [Self::PRIMITIVE, Self::COMPOSITE, Self::CODEGEN]
            .iter()
            .any(|key| self.attrs.get(key).is_some())
    }

    /// A public, pure Relax function, with the declared types of its parameters already annotated.
    pub fn new(params: Vec<Param>, body: Body, span: Span) -> Function {
        let declared = params
            .iter()
            .filter_map(|param| Some((param.var.clone(), param.declared.clone()?)));
        Function {
            dialect: Op::RELAX.into(),
            type_params: Vec::new(),
            types: Annotations(declared.collect()),
            params,
            returns: None,
            body,
            attrs: Attrs::new(),
            private: false,
            pure: true,
            span,
        }
    }

    /// What the model calls a result, or else `output0`, `output1` and so on.
    pub fn result_name(&self, index: usize) -> String {
        let given = match self.attrs.get(Self::RESULT_NAMES) {
            Some(Attr::List(names)) => names.get(index).and_then(Attr::as_str),
            _ => None,
        };
        given.map_or_else(|| format!("output{index}"), str::to_owned)
    }

    /// The type that was inferred or declared for `param`.
    pub fn param_type<'a>(&'a self, param: &'a Param) -> Option<&'a Type> {
        self.types.get(&param.var).or(param.declared.as_ref())
    }
}
