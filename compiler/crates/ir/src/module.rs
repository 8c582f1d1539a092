use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::graph::{Function, Type};
use super::tir::PrimFunc;
use super::{Attr, Attrs, Map, Name, join};
use tirlab_source::{Diagnostic, Result, Setting, Span};

/// The entries that meta references point at, by key and then by index.
pub type MetaTable = BTreeMap<Name, Vec<Attr>>;

/// A function of a module.
#[derive(Clone, Debug)]
pub enum Func {
    /// A function on whole tensors.
    Graph(Arc<Function>),
    /// A TIR kernel.
    Prim(Arc<PrimFunc>),
}

impl Func {
    /// The graph function, if it is one.
    pub fn as_graph(&self) -> Option<&Arc<Function>> {
        match self {
            Func::Graph(function) => Some(function),
            Func::Prim(_) => None,
        }
    }

    /// The kernel, if it is one.
    pub fn as_prim(&self) -> Option<&Arc<PrimFunc>> {
        match self {
            Func::Prim(function) => Some(function),
            Func::Graph(_) => None,
        }
    }

    /// Whether only the module's own functions may call it.
    pub fn is_private(&self) -> bool {
        match self {
            Func::Graph(function) => function.private,
            Func::Prim(function) => function.private,
        }
    }

    /// Its attributes.
    pub fn attrs(&self) -> &Attrs {
        match self {
            Func::Graph(function) => &function.attrs,
            Func::Prim(function) => &function.attrs,
        }
    }

    /// Where it was defined.
    pub fn span(&self) -> Span {
        match self {
            Func::Graph(function) => function.span,
            Func::Prim(function) => function.span,
        }
    }

    /// Whether the two are the very same node, which is how a pass says that it changed nothing.
    pub fn same(&self, other: &Func) -> bool {
        match (self, other) {
            (Func::Graph(a), Func::Graph(b)) => Arc::ptr_eq(a, b),
            (Func::Prim(a), Func::Prim(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl From<Function> for Func {
    fn from(function: Function) -> Func {
        Func::Graph(Arc::new(function))
    }
}

impl From<PrimFunc> for Func {
    fn from(function: PrimFunc) -> Func {
        Func::Prim(Arc::new(function))
    }
}

/// One of Relay's algebraic data types: `type List[A] { Cons(A, List[A]), Nil }`.
#[derive(Clone, Debug)]
pub struct DataType {
    /// The type's name.
    pub name: Name,
    /// The names of its type parameters.
    pub type_params: Vec<Name>,
    /// The ways to make a value of it.
    pub constructors: Vec<Constructor>,
    /// Where it was defined.
    pub span: Span,
}

/// One way to make a value of a [`DataType`].
#[derive(Clone, Debug)]
pub struct Constructor {
    /// The constructor's name.
    pub name: Name,
    /// The types of its arguments.
    pub fields: Vec<Type>,
    /// Where it was defined.
    pub span: Span,
}

/// Graph functions and TIR functions, by name, in the order of their definition.
#[derive(Clone, Debug, Default)]
pub struct Module {
    functions: IndexMap<Name, Func, rustc_hash::FxBuildHasher>,
    /// Where the search for a free name goes on, so that many namesakes take linear time.
    next_suffix: Map<Name, usize>,
    /// What `I.module_attrs` sets.
    pub attrs: Attrs,
    /// TVMScript's `I.module_global_infos`, carried along for printing.
    pub global_infos: Attrs,
    /// The algebraic data types of a Relay module.
    pub data_types: Vec<DataType>,
    /// `None` when the text had its metadata omitted, and once `ExpandMeta` has run.
    pub meta_table: Option<Arc<MetaTable>>,
}

impl Module {
    /// With this attribute, operators that choose among floats keep a NaN, as ONNX's do. Without it
    /// they follow TVM, whose maximum of a NaN and a number is its second operand.
    pub const KEEPS_NAN: &str = "tirlab.keeps_nan";

    /// Every function with its name, in order.
    pub fn functions(&self) -> impl DoubleEndedIterator<Item = (&Name, &Func)> + ExactSizeIterator {
        self.functions.iter()
    }

    /// The functions on whole tensors.
    pub fn graph_functions(&self) -> impl Iterator<Item = (&Name, &Arc<Function>)> {
        self.functions()
            .filter_map(|(name, function)| Some((name, function.as_graph()?)))
    }

    /// The TIR kernels.
    pub fn prim_funcs(&self) -> impl Iterator<Item = (&Name, &Arc<PrimFunc>)> {
        self.functions()
            .filter_map(|(name, function)| Some((name, function.as_prim()?)))
    }

    /// The function called `name`.
    pub fn get(&self, name: &str) -> Option<&Func> {
        self.functions.get(name)
    }

    /// Adds the function, or replaces the one of that name in its place.
    pub fn set(&mut self, name: impl Into<Name>, function: impl Into<Func>) {
        self.functions.insert(name.into(), function.into());
    }

    /// Adds the function under `hint`, with a number after it if that is taken.
    pub fn add(&mut self, hint: &str, function: impl Into<Func>) -> Name {
        let mut name = Name::from(hint);
        let suffix = self.next_suffix.entry(name.clone()).or_default();
        while self.functions.contains_key(&name) {
            *suffix += 1;
            name = format!("{hint}{suffix}").into();
        }
        self.set(name.clone(), function);
        name
    }

    /// Removes the functions for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&Name, &Func) -> bool) {
        self.functions.retain(|name, function| keep(name, function));
    }

    /// Whether the two hold the very same function nodes.
    pub fn same(&self, other: &Module) -> bool {
        self.functions.len() == other.functions.len()
            && self
                .functions()
                .all(|(name, a)| other.get(name).is_some_and(|b| a.same(b)))
    }

    /// The function to run: `requested`, else `main`, else the only public function.
    pub fn entry(&self, requested: Option<&str>) -> Result<(&Name, &Func)> {
        if let Some(found) = self.functions.get_key_value(requested.unwrap_or("main")) {
            return Ok(found);
        }
        if let Some(name) = requested {
            let error =
                Diagnostic::invalid(Span::NONE, format!("the module has no function `{name}`"));
            return Err(error.with_help(format!("it has {}", join(self.functions.keys().take(20)))));
        }
        let public: Vec<_> = self
            .functions()
            .filter(|(_, function)| !function.is_private())
            .collect();
        let candidates = if public.is_empty() {
            self.functions().collect()
        } else {
            public
        };
        match candidates[..] {
            [only] => Ok(only),
            [] => Err(Diagnostic::invalid(
                Span::NONE,
                "the module has no functions",
            )),
            _ => Err(Diagnostic::invalid(
                candidates[0].1.span(),
                "the module has several functions and none is `main`",
            )
            .with_help(format!(
                "choose one of {}",
                join(candidates.iter().take(20).map(|f| f.0))
            ))
            .with_setting(Setting::Entry)),
        }
    }
}
