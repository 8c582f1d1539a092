//! Relax functions and their bindings.

use super::Printer;
use super::literal::quoted;
use super::names::{Entity, identifier};
use super::types::Place;
use crate::graph::{Annotations, Atom, Binding, Body, Call, CallTir, Function, Type, Value, Var};
use crate::{Map, Set, join, tuple};
use tirlab_source::Span;

impl Printer {
    pub(super) fn graph_function(&mut self, name: &str, function: &Function) {
        self.signature(name, function, &function.types);
        // Inside a module, TVM allows a Relax function no symbol other than its name.
        let mut attrs = function.attrs.clone();
        attrs.remove("global_symbol");
        self.nested(|printer| {
            printer.annotation_call("R.func_attr", &attrs, function.span);
            let top = printer.lines.count();
            if uses_module(&function.body) {
                printer.lines.plain("cls = Module");
            }
            printer.returning_body(function, &function.types);
            printer.declare_at(top);
        });
    }

    fn signature(&mut self, name: &str, function: &Function, types: &Annotations) {
        let flags = [
            ("private=True", function.private),
            ("pure=False", !function.pure),
        ];
        self.decorator("R.function", &flags, function.span);
        let names: Vec<_> = function
            .params
            .iter()
            .map(|param| self.define_value(&param.var))
            .collect();
        let params: Vec<_> = (function.params.iter().zip(names))
            .map(|(param, name)| {
                let ty = types
                    .get(&param.var)
                    .or(param.declared.as_ref())
                    .unwrap_or(&Type::Any);
                format!("{name}: {}", self.ty(ty, Place::Signature))
            })
            .collect();
        let returns = function
            .returns
            .as_ref()
            .map(|ty| format!(" -> {}", self.ty(ty, Place::Signature)));
        self.lines.push(
            format!(
                "def {name}({}){}:",
                params.join(", "),
                returns.unwrap_or_default()
            ),
            function.span,
        );
        function
            .params
            .iter()
            .for_each(|param| self.lines.defines(&param.var));
    }

    fn returning_body(&mut self, function: &Function, types: &Annotations) {
        self.bindings(&function.body.bindings, &function.body, types);
        let line = format!("return {}", self.atom(&function.body.result));
        self.lines.plain(line);
    }

    fn define_value(&mut self, var: &Var) -> String {
        self.names
            .define(Entity::Value(var.clone()), identifier(var.name()))
    }

    /// Writes `bindings`, which are all or the first of those in `body`.
    fn bindings(&mut self, bindings: &[Binding], body: &Body, types: &Annotations) {
        let outputs = dataflow_outputs(body);
        for group in bindings.chunk_by(|a, b| in_dataflow(a) == in_dataflow(b)) {
            let is_block = group.first().is_some_and(in_dataflow);
            if is_block {
                self.lines.plain("with R.dataflow():");
                self.lines.indent();
            }
            for binding in group {
                let name = self.define_value(&binding.var);
                self.binding(&name, binding, types);
            }
            if is_block {
                let escaping = group
                    .iter()
                    .filter(|binding| outputs.contains(&binding.var));
                let names: Vec<_> = escaping
                    .map(|binding| self.value_name(&binding.var))
                    .collect();
                self.lines.plain(format!("R.output({})", names.join(", ")));
                self.lines.dedent();
            }
        }
    }

    fn binding(&mut self, name: &str, binding: &Binding, types: &Annotations) {
        match &binding.value {
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                let head = format!("if {}:", self.atom(condition));
                self.lines.push(head, binding.span);
                self.lines.defines(&binding.var);
                self.nested(|printer| printer.branch(name, then, types, binding.span));
                self.lines.push("else:", binding.span);
                self.nested(|printer| printer.branch(name, otherwise, types, binding.span));
            }
            Value::Closure(function) => {
                let scope = self.names.enter();
                self.signature(name, function, types);
                self.lines.defines(&binding.var);
                self.nested(|printer| {
                    printer.annotation_call("R.func_attr", &function.attrs, function.span);
                    printer.returning_body(function, types);
                });
                self.names.leave(scope);
            }
            value => {
                self.assignment(
                    name,
                    value,
                    types.get(&binding.var).or(binding.declared.as_ref()),
                    binding.span,
                );
                self.lines.defines(&binding.var);
            }
        }
    }

    /// Both branches of an `if` end by binding `name`.
    fn branch(&mut self, name: &str, body: &Body, types: &Annotations, span: Span) {
        match body.bindings.split_last() {
            Some((last, before))
                if !in_dataflow(last) && body.result.as_var() == Some(&last.var) =>
            {
                self.bindings(before, body, types);
                self.names
                    .spell(Entity::Value(last.var.clone()), name.to_owned());
                self.binding(name, last, types);
            }
            _ => {
                self.bindings(&body.bindings, body, types);
                self.assignment(
                    name,
                    &Value::Atom(body.result.clone()),
                    types.of(&body.result).as_ref(),
                    span,
                );
            }
        }
    }

    fn assignment(&mut self, name: &str, value: &Value, ty: Option<&Type>, span: Span) {
        let states_type = matches!(
            value,
            Value::CallTir(_)
                | Value::MatchCast(..)
                | Value::Atom(Atom::Global(_) | Atom::Extern(_))
        );
        let ty = ty.filter(|ty| !states_type && !matches!(ty, Type::Func(_)));
        let annotation = ty
            .map(|ty| format!(": {}", self.ty(ty, Place::Body)))
            .unwrap_or_default();
        let line = format!("{name}{annotation} = {}", self.value(value));
        self.lines.push(line, span);
    }

    fn value(&mut self, value: &Value) -> String {
        match value {
            Value::Atom(atom) => self.atom(atom),
            Value::Call(call) => self.call(call),
            Value::CallTir(call) => self.call_tir(call),
            Value::Apply { callee, args } => {
                format!("{}({})", self.atom(callee), self.atoms(args).join(", "))
            }
            // Python would index its own tuple while parsing.
            Value::GetItem(Atom::Tuple(fields), index) => {
                format!("R.tuple({})[{index}]", join(self.atoms(fields)))
            }
            Value::GetItem(tuple, index) => format!("{}[{index}]", self.atom(tuple)),
            Value::MatchCast(atom, ty) => format!(
                "R.match_cast({}, {})",
                self.atom(atom),
                self.ty(ty, Place::Body)
            ),
            Value::Construct { constructor, args } => {
                format!("{constructor}({})", self.atoms(args).join(", "))
            }
            // `binding` writes the first two, and only Relay's functions have the third.
            Value::If { .. } | Value::Closure(_) | Value::Match { .. } => "...".to_owned(),
        }
    }

    fn call(&mut self, call: &Call) -> String {
        // These take a function and any values at all, where an operator has a fixed list of operands.
        let is_call = call.op.name.starts_with("call_") || call.op.name.starts_with("invoke_");
        let mut arguments: Vec<_> = (call.args.iter().enumerate())
            .map(|(position, arg)| match arg {
                Atom::Extern(name) if position == 0 && is_call => quoted(name),
                Atom::None if !is_call => "None".to_owned(),
                arg => self.atom(arg),
            })
            .collect();
        arguments.extend(self.keywords(&call.attrs));
        if !call.type_args.is_empty() {
            let types = self.types(&call.type_args, Place::Body);
            arguments.push(match (&*call.op.name, call.type_args.as_slice()) {
                ("call_dps_packed" | "call_py_func", [only]) => self.result_keyword(only),
                ("call_dps_packed" | "call_py_func", all) => {
                    self.result_keyword(&Type::Tuple(all.to_vec()))
                }
                _ => format!(
                    "{}={}",
                    self.spelling("ty_args", "sinfo_args"),
                    tuple(&types)
                ),
            });
        }
        let prefix = if call.op.as_relax().is_some() {
            "R"
        } else {
            &call.op.dialect
        };
        format!("{prefix}.{}({})", call.op.name, arguments.join(", "))
    }

    fn call_tir(&mut self, call: &CallTir) -> String {
        let args = self.atom(&Atom::Tuple(call.args.clone()));
        let (kernel, result) = (self.global(&call.kernel), self.result_keyword(&call.result));
        if call.inplace.is_empty() {
            return format!("R.call_tir(cls.{kernel}, {args}, {result})");
        }
        let indices = join(
            call.inplace
                .iter()
                .map(|index| index.map_or(-1, |index| index as i64)),
        );
        format!("R.call_tir_inplace(cls.{kernel}, {args}, {result}, inplace_indices=[{indices}])")
    }

    fn result_keyword(&mut self, result: &Type) -> String {
        let ty = match result {
            // A list of one would read back as the tensor alone.
            Type::Tuple(fields) if fields.len() > 1 => {
                format!("[{}]", self.types(fields, Place::Body).join(", "))
            }
            ty => self.ty(ty, Place::Body),
        };
        format!("{}={ty}", self.spelling("out_ty", "out_sinfo"))
    }

    fn value_name(&mut self, var: &Var) -> String {
        let entity = Entity::Value(var.clone());
        match self.names.get(&entity) {
            Some(name) => name.to_owned(),
            None => self.names.define_outermost(entity, &identifier(var.name())),
        }
    }

    fn atoms(&mut self, atoms: &[Atom]) -> Vec<String> {
        atoms.iter().map(|atom| self.atom(atom)).collect()
    }

    fn atom(&mut self, atom: &Atom) -> String {
        match atom {
            Atom::Var(var) => self.value_name(var),
            Atom::Constant(constant) => self.constant(constant),
            Atom::Meta(reference, _) => self.reference(reference),
            Atom::Tuple(fields) if fields.is_empty() => "R.tuple()".to_owned(),
            Atom::Tuple(fields) => tuple(&self.atoms(fields)),
            Atom::Shape(extents) => format!(
                "R.shape([{}])",
                self.extents(extents, Place::Body).join(", ")
            ),
            Atom::Prim(value) => format!("R.prim_value({})", self.size(value)),
            Atom::Str(text) => format!("R.str({})", quoted(text)),
            Atom::DType(dtype) => format!("R.dtype(\"{dtype}\")"),
            Atom::Global(name) => format!("cls.{}", self.global(name)),
            Atom::Extern(name) => format!("R.ExternFunc({})", quoted(name)),
            Atom::None => "R.null_value()".to_owned(),
        }
    }
}

/// TVM allows no control flow inside a dataflow block.
fn in_dataflow(binding: &Binding) -> bool {
    binding.dataflow && !matches!(binding.value, Value::If { .. })
}

/// The variables of `body` that are used outside the run of like bindings that defines them.
fn dataflow_outputs(body: &Body) -> Set<&Var> {
    let (mut group_of, mut outputs) = (Map::default(), Set::default());
    for (number, group) in body
        .bindings
        .chunk_by(|a, b| in_dataflow(a) == in_dataflow(b))
        .enumerate()
    {
        for binding in group {
            binding.value.for_each_atom(&mut |atom| {
                outputs.extend(
                    atom.as_var()
                        .filter(|var| group_of.get(var).is_some_and(|group| *group != number)),
                );
            });
            group_of.insert(&binding.var, number);
        }
    }
    body.result
        .for_each_leaf(&mut |atom| outputs.extend(atom.as_var()));
    outputs
}

fn uses_module(body: &Body) -> bool {
    let mut found = false;
    body.walk(&mut |binding| found |= matches!(binding.value, Value::CallTir(_)));
    body.for_each_atom(&mut |atom| found |= matches!(atom, Atom::Global(_)));
    found
}
