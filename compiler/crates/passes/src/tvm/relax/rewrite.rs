//! What the graph passes share: rewriting bindings one by one, and TVM's notions of purity and of block outputs.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Expr, Mutator, Substitution};
use tirlab_ir::{Attr, Func, Map, Module, Set};
use tirlab_ops::Builder;
use tirlab_source::Result;

use crate::Context;

/// Emits bindings in front of the one that is being rewritten, and knows those before it.
pub(super) struct Rewriter {
    pub(super) builder: Builder,
    /// The operator calls so far.
    calls: Map<Var, Call>,
    changed: bool,
}

impl Rewriter {
    /// The call that `atom` is the result of, if it applies the operator `name`.
    pub(super) fn producer(&self, atom: &Atom, name: &str) -> Option<Call> {
        let call = self.calls.get(atom.as_var()?)?;
        if call.op.as_relax() != Some(name) {
            return None;
        }
        Some(call.clone())
    }

    /// The extents of a tensor, if they are known.
    pub(super) fn shape(&self, atom: &Atom) -> Option<Vec<Expr>> {
        Some(
            self.builder
                .type_of(atom)
                .as_tensor()?
                .dims
                .known()?
                .to_vec(),
        )
    }

    pub(super) fn rank(&self, atom: &Atom) -> Option<usize> {
        self.builder.type_of(atom).as_tensor()?.dims.rank()
    }

    fn body(
        &mut self,
        body: &mut Body,
        rule: &mut impl FnMut(&Binding, &mut Rewriter) -> Result<Option<Value>>,
    ) -> Result<()> {
        let outer = std::mem::take(&mut self.builder.bindings);
        for mut binding in std::mem::take(&mut body.bindings) {
            for inner in binding.value.bodies_mut() {
                self.body(inner, rule)?;
            }
            self.builder.in_place_of(&binding);
            if let Some(value) = rule(&binding, self)? {
                binding.value = value;
                self.changed = true;
            }
            if let Value::Call(call) = &binding.value {
                self.calls.insert(binding.var.clone(), call.clone());
            }
            self.builder.bindings.push(binding);
        }
        body.bindings = std::mem::replace(&mut self.builder.bindings, outer);
        Ok(())
    }
}

/// Offers each binding to `rule`, which may give it another value of the same type. `None` if none changed.
pub(super) fn rewrite_bindings(
    function: &Function,
    mut rule: impl FnMut(&Binding, &mut Rewriter) -> Result<Option<Value>>,
) -> Result<Option<Function>> {
    let mut result = function.clone();
    let mut rewriter = Rewriter {
        builder: Builder::new(std::mem::take(&mut result.types)),
        calls: Map::default(),
        changed: false,
    };
    rewriter.body(&mut result.body, &mut rule)?;
    if !rewriter.changed {
        return Ok(None);
    }
    result.types = rewriter.builder.types;
    Ok(Some(result))
}

/// Visits `body` and every body inside it, innermost first.
pub(super) fn for_each_body(body: &mut Body, visit: &mut impl FnMut(&mut Body)) {
    for binding in &mut body.bindings {
        for inner in binding.value.bodies_mut() {
            for_each_body(inner, visit);
        }
    }
    visit(body);
}

/// TVM allows no control flow inside a dataflow block.
pub(super) fn in_dataflow(binding: &Binding) -> bool {
    binding.dataflow && !matches!(binding.value, Value::If { .. })
}

/// Whether two neighbours are in one block.
pub(super) fn share_block(a: &Binding, b: &Binding) -> bool {
    in_dataflow(a) == in_dataflow(b)
}

/// The variables of `body` that a dataflow block defines and that nothing outside that block uses: TVM's `DataflowVar`.
pub(super) fn block_locals(body: &Body) -> Set<Var> {
    let mut block_of: Map<&Var, usize> = Map::default();
    let mut locals: Set<Var> = Set::default();
    for (number, block) in body.bindings.chunk_by(share_block).enumerate() {
        for binding in block {
            for var in used_vars(&binding.value) {
                if block_of.get(var) != Some(&number) {
                    locals.remove(var);
                }
            }
            if in_dataflow(binding) {
                block_of.insert(&binding.var, number);
                locals.insert(binding.var.clone());
            }
        }
    }
    for var in vars_in(&body.result) {
        locals.remove(var);
    }
    locals
}

/// The variables that a value uses, at any depth, in order and with repeats.
pub(super) fn used_vars(value: &Value) -> Vec<&Var> {
    let mut vars = Vec::new();
    value.for_each_atom(&mut |atom| vars.extend(atom.as_var()));
    vars
}

pub(super) fn vars_in(atom: &Atom) -> Vec<&Var> {
    let mut vars = Vec::new();
    atom.for_each_leaf(&mut |leaf| vars.extend(leaf.as_var()));
    vars
}

/// Whether TVM takes a value to have no effect. Unlike tirlab's own passes, it trusts `call_pure_packed` and the like.
pub(super) fn is_pure(value: &Value, types: &Annotations, module: &Module) -> bool {
    match value {
        Value::Call(call) => {
            let definition = call.op.as_relax().and_then(tirlab_ops::find);
            definition.is_some_and(|definition| definition.pure)
        }
        Value::Apply {
            callee: Atom::Global(name),
            ..
        } => {
            let callee = module.get(name).and_then(Func::as_graph);
            callee.is_some_and(|callee| callee.pure)
        }
        Value::Apply { callee, .. } => matches!(types.of(callee), Some(Type::Func(ty)) if ty.pure),
        Value::If { .. } | Value::Match { .. } => {
            let bodies = value.bodies();
            let mut bindings = bodies.iter().flat_map(|body| &body.bindings);
            bindings.all(|binding| is_pure(&binding.value, types, module))
        }
        _ => true,
    }
}

/// Whether a binding must stay although its result is unused: it has an effect, overwrites a tensor or checks a type.
pub(super) fn must_stay(value: &Value, types: &Annotations, module: &Module) -> bool {
    match value {
        Value::MatchCast(..) => true,
        Value::CallTir(call) => !call.inplace.is_empty(),
        _ => !is_pure(value, types, module),
    }
}

pub(super) fn remove_unused(function: &mut Function, module: &Module) {
    let types = &function.types;
    crate::graph::remove_bindings_except(&mut function.body, &|value| {
        must_stay(value, types, module)
    });
}

/// The symbolic sizes that a binding's operands and type mention, not counting the bodies inside it.
pub(super) fn used_sizes(binding: &Binding, types: &Annotations) -> Vec<tir::Var> {
    let mut sizes = types.get(&binding.var).map_or(Vec::new(), Type::symbols);
    binding
        .value
        .operands()
        .for_each(|operand| collect_sizes(operand, &mut sizes));
    sizes
}

pub(super) fn collect_sizes(atom: &Atom, sizes: &mut Vec<tir::Var>) {
    atom.for_each_leaf(&mut |leaf| match leaf {
        Atom::Shape(extents) => extents.iter().for_each(|extent| extent.collect_vars(sizes)),
        Atom::Prim(value) => value.collect_vars(sizes),
        _ => {}
    });
}

/// The sizes that stand alone in a type, and that a value of that type therefore binds.
pub(super) fn bound_sizes(ty: &Type) -> impl Iterator<Item = &tir::Var> {
    ty.extents().filter_map(Expr::as_var)
}

/// Replaces symbolic sizes everywhere in a function.
pub(super) fn substitute_sizes(function: &mut Function, sizes: &mut Substitution) {
    let mut map = |extent: &Expr| {
        let replaced = sizes.expr(extent);
        if replaced.same(extent) {
            replaced
        } else {
            tirlab_arith::simplify(&replaced)
        }
    };
    let mut vars = Vec::new();
    map_signature(function, &mut map, &mut vars);
    function.body.for_each_atom_mut(&mut |atom| match atom {
        Atom::Shape(extents) => extents.iter_mut().for_each(|extent| *extent = map(extent)),
        Atom::Prim(value) => *value = map(value),
        _ => {}
    });
    function.body.walk_mut(&mut |binding| {
        vars.push(binding.var.clone());
        let mut stated: Vec<&mut Type> = binding.declared.iter_mut().collect();
        match &mut binding.value {
            Value::CallTir(call) => stated.push(&mut call.result),
            Value::MatchCast(_, ty) => stated.push(ty),
            Value::Call(call) => {
                let attrs = call
                    .attrs
                    .iter()
                    .map(|(key, value)| (key.clone(), map_attr(value, &mut map)));
                call.attrs = attrs.collect();
                stated.extend(&mut call.type_args);
            }
            Value::Closure(closure) => {
                map_signature(std::sync::Arc::make_mut(closure), &mut map, &mut vars)
            }
            _ => {}
        }
        stated
            .into_iter()
            .for_each(|ty| *ty = ty.map_exprs(&mut map));
    });
    for var in vars {
        if let Some(ty) = function.types.get(&var).map(|ty| ty.map_exprs(&mut map)) {
            function.types.set(var, ty);
        }
    }
}

fn map_signature(
    function: &mut Function,
    map: &mut impl FnMut(&Expr) -> Expr,
    vars: &mut Vec<Var>,
) {
    vars.extend(function.params.iter().map(|param| param.var.clone()));
    let declared = function
        .params
        .iter_mut()
        .flat_map(|param| &mut param.declared);
    for ty in declared.chain(&mut function.returns) {
        *ty = ty.map_exprs(map);
    }
}

fn map_attr(attr: &Attr, map: &mut impl FnMut(&Expr) -> Expr) -> Attr {
    match attr {
        Attr::Expr(value) => Attr::Expr(map(value)),
        Attr::List(items) => Attr::List(items.iter().map(|item| map_attr(item, map)).collect()),
        other => other.clone(),
    }
}

/// `after`, with types inferred afresh for the functions that differ from those of `before`.
pub(super) fn retyped(before: &Module, mut after: Module, context: &Context) -> Result<Module> {
    if after.same(before) {
        return Ok(after);
    }
    for (name, typed) in context.infer_types(after.clone())?.functions() {
        let is_unchanged = before
            .get(name)
            .zip(after.get(name))
            .is_some_and(|(a, b)| a.same(b));
        if !is_unchanged {
            after.set(name.clone(), typed.clone());
        }
    }
    Ok(after)
}

/// The number of a function's parameters that are inputs. The rest are weights.
pub(super) fn num_input(function: &Function) -> Option<usize> {
    let count = usize::try_from(function.attrs.get(NUM_INPUT)?.as_int()?).ok()?;
    Some(count.min(function.params.len()))
}

pub(super) const NUM_INPUT: &str = "num_input";

/// An axis that may count from the end.
pub(super) fn axis_of(attr: &Attr, rank: usize) -> Option<usize> {
    let axis = attr.as_int()?;
    let axis = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok()?;
    if axis < rank { Some(axis) } else { None }
}
