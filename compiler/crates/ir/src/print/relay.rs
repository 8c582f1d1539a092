//! Relay text, with each inferred type in a comment as TVM writes it.

use super::constants::{Constants, Slot};
use super::lines::Lines;
use super::literal::{element, quoted};
use super::names::{Entity, Names, word};
use super::table::{self, Layout};
use super::{PrintOptions, Printed};
use crate::graph::{
    Annotations, Atom, Binding, Body, Constant, Dims, Function, Pattern, Type, Value, Var,
};
use crate::{
    Attr, Attrs, DType, DataType, Func, MetaRef, Module, Name, Scalar, Tensor, join, tuple,
};

pub(super) fn print(module: &Module, options: &PrintOptions) -> Printed {
    let mut printer = RelayPrinter {
        constants: Constants::new(module, options.constants),
        ..RelayPrinter::default()
    };
    printer.lines.narrow = true;
    printer.lines.plain("#[version = \"0.0.5\"]");
    module
        .data_types
        .iter()
        .for_each(|data_type| printer.data_type(data_type));
    for (name, function) in module
        .functions()
        .filter(|(_, function)| options.filter.admits(function))
    {
        if let Func::Graph(function) = function {
            printer.lines.plain("");
            let first = printer.lines.count();
            (printer.names, printer.nodes) = (Names::default(), 0);
            printer.function(format!("def @{name}"), function, &function.types);
            printer.lines.plain("}");
            printer.lines.end_function(first, name);
        }
    }
    if let Some(tensors) = printer.constants.table() {
        printer.lines.plain(format!(
            "\n#[metadata]\n{}",
            table::json(tensors, Layout::Relay)
        ));
    } else if printer.constants.lacks_values() {
        printer.lines.plain("\n/* Metadata omitted. */");
    }
    printer.lines.finish()
}

#[derive(Default)]
struct RelayPrinter {
    lines: Lines,
    names: Names,
    constants: Constants,
    /// How many graph nodes of this function have a number.
    nodes: usize,
}

impl RelayPrinter {
    fn data_type(&mut self, data_type: &DataType) {
        self.lines.plain("");
        self.lines.push(
            format!(
                "type {}{} {{",
                data_type.name,
                generics(&data_type.type_params)
            ),
            data_type.span,
        );
        self.lines.indent();
        for constructor in &data_type.constructors {
            let fields = parenthesized_if_any(constructor.fields.iter().map(type_text).collect());
            self.lines
                .push(format!("{}{fields},", constructor.name), constructor.span);
        }
        self.lines.dedent();
        self.lines.plain("}");
    }

    /// Writes all but the closing brace.
    fn function(&mut self, head: String, function: &Function, types: &Annotations) {
        let scope = self.names.enter();
        let mut params: Vec<_> = (function.params.iter())
            .map(|param| {
                self.variable(
                    &param.var,
                    types.get(&param.var).or(param.declared.as_ref()),
                )
            })
            .collect();
        params.extend(self.keywords(&function.attrs));
        let returns = function
            .returns
            .as_ref()
            .map(|ty| format!(" -> {}", type_text(ty)))
            .unwrap_or_default();
        let generics = generics(&function.type_params);
        self.lines.push(
            format!("{head}{generics}({}){returns} {{", params.join(", ")),
            function.span,
        );
        function
            .params
            .iter()
            .for_each(|param| self.lines.defines(&param.var));
        self.body(&function.body, types);
        self.names.leave(scope);
    }

    /// Defines `%name`, or `%name: type`.
    fn variable(&mut self, var: &Var, ty: Option<&Type>) -> String {
        // A name that starts with a digit would be taken for a graph node.
        let prefix = if var
            .name()
            .starts_with(|first: char| !first.is_ascii_digit())
        {
            "%"
        } else {
            "%v"
        };
        let name = self.names.define(
            Entity::Value(var.clone()),
            [prefix, &word(var.name())].concat(),
        );
        ty.map_or_else(|| name.clone(), |ty| format!("{name}: {}", type_text(ty)))
    }

    fn body(&mut self, body: &Body, types: &Annotations) {
        let scope = self.names.enter();
        self.lines.indent();
        let is_result = |last: &&Binding| last.dataflow && body.result.as_var() == Some(&last.var);
        let last = body.bindings.last().filter(is_result);
        for binding in &body.bindings[..body.bindings.len() - usize::from(last.is_some())] {
            let head = if binding.dataflow {
                let name = format!("%{}", self.nodes);
                self.nodes += 1;
                self.names
                    .spell(Entity::Value(binding.var.clone()), name.clone());
                name
            } else {
                format!(
                    "let {}",
                    self.variable(&binding.var, binding.declared.as_ref())
                )
            };
            self.binding(&format!("{head} = "), binding, ";", types);
        }
        match last {
            Some(binding) => self.binding("", binding, "", types),
            None => {
                let result = self.atom(&body.result);
                self.lines.plain(result);
            }
        }
        self.lines.dedent();
        self.names.leave(scope);
    }

    fn binding(&mut self, head: &str, binding: &Binding, end: &str, types: &Annotations) {
        let text = match &binding.value {
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                let condition = self.atom(condition);
                self.open(format!("{head}if ({condition}) {{"), binding);
                self.body(then, types);
                self.lines.push("} else {", binding.span);
                self.body(otherwise, types);
                return self.lines.plain(format!("}}{end}"));
            }
            Value::Closure(function) => {
                self.function(format!("{head}fn "), function, types);
                return self.open(format!("}}{end}"), binding);
            }
            Value::Match {
                subject,
                arms,
                complete,
            } => {
                let subject = self.atom(subject);
                self.open(
                    format!(
                        "{head}match{} ({subject}) {{",
                        if *complete { "" } else { "?" }
                    ),
                    binding,
                );
                self.lines.indent();
                for arm in arms {
                    let scope = self.names.enter();
                    let pattern = self.pattern(&arm.pattern);
                    self.lines.push(format!("{pattern} => {{"), arm.span);
                    self.body(&arm.body, types);
                    self.lines.plain("},");
                    self.names.leave(scope);
                }
                self.lines.dedent();
                return self.lines.plain(format!("}}{end}"));
            }
            Value::Atom(atom) | Value::MatchCast(atom, _) => {
                let atom = self.atom(atom);
                return self.open(format!("{head}{atom}{end}"), binding);
            }
            Value::Call(call) => {
                let mut arguments = self.atoms(&call.args);
                arguments.extend(self.keywords(&call.attrs));
                format!("{}({})", call.op.name, arguments.join(", "))
            }
            Value::CallTir(call) => format!("@{}({})", call.kernel, join(self.atoms(&call.args))),
            Value::Apply { callee, args } => {
                format!("{}({})", self.atom(callee), join(self.atoms(args)))
            }
            Value::GetItem(tuple @ Atom::Var(_), index) => format!("{}.{index}", self.atom(tuple)),
            Value::GetItem(tuple, index) => format!("({}).{index}", self.atom(tuple)),
            Value::Construct { constructor, args } => {
                format!("{constructor}{}", parenthesized_if_any(self.atoms(args)))
            }
        };
        self.open(
            format!("{head}{text}{}{end}", type_comment(types.get(&binding.var))),
            binding,
        );
    }

    fn open(&mut self, line: String, binding: &Binding) {
        self.lines.push(line, binding.span);
        self.lines.defines(&binding.var);
    }

    fn pattern(&mut self, pattern: &Pattern) -> String {
        let mut all = |patterns: &[Pattern]| {
            patterns
                .iter()
                .map(|field| self.pattern(field))
                .collect::<Vec<_>>()
        };
        match pattern {
            Pattern::Wildcard => "_".to_owned(),
            Pattern::Constructor(name, fields) => {
                format!("{name}{}", parenthesized_if_any(all(fields)))
            }
            Pattern::Tuple(fields) => tuple(&all(fields)),
            Pattern::Var(var, ty) => self.variable(var, ty.as_ref()),
        }
    }

    fn atoms(&mut self, atoms: &[Atom]) -> Vec<String> {
        atoms.iter().map(|atom| self.atom(atom)).collect()
    }

    fn atom(&mut self, atom: &Atom) -> String {
        match atom {
            Atom::Var(var) => self
                .names
                .get(&Entity::Value(var.clone()))
                .map_or_else(|| format!("%{}", var.name()), str::to_owned),
            Atom::Constant(constant) => self.constant(constant),
            Atom::Meta(reference, ty) => self.reference(reference) + &type_comment(ty.as_deref()),
            Atom::Tuple(fields) => tuple(&self.atoms(fields)),
            Atom::Shape(extents) => format!("[{}]", join(extents)),
            Atom::Prim(value) => value.to_string(),
            Atom::Str(text) => quoted(text),
            Atom::DType(dtype) => format!("\"{dtype}\""),
            Atom::Global(name) => format!("@{name}"),
            Atom::Extern(name) => name.to_string(),
            Atom::None => "()".to_owned(),
        }
    }

    fn constant(&mut self, constant: &Constant) -> String {
        let number = match constant.value() {
            Some(tensor) => match scalar_literal(tensor) {
                Some(literal) => return literal,
                None => self
                    .constants
                    .number(Slot::Constant(constant.clone()), tensor),
            },
            None => constant.omitted_at().map_or(0, |reference| reference.index),
        };
        table_entry(number) + &type_comment(Some(&constant.ty().clone().into()))
    }

    fn reference(&mut self, reference: &MetaRef) -> String {
        match self.constants.resolve(reference) {
            Some(Attr::Tensor(tensor)) => table_entry(self.constants.number(
                Slot::Reference(reference.key.clone(), reference.index),
                &tensor,
            )),
            _ => format!("meta[{}][{}]", reference.key, reference.index),
        }
    }

    fn keywords(&mut self, attrs: &Attrs) -> Vec<String> {
        let keyword = |(key, value): (&Name, &Attr)| match key.is_empty() {
            true => self.attr(value),
            false => format!("{key}={}", self.attr(value)),
        };
        attrs.iter().map(keyword).collect()
    }

    fn attr(&mut self, attr: &Attr) -> String {
        match attr {
            Attr::Float(value) => format!("{}f", Scalar::Float(*value).display(DType::F64)),
            Attr::Tensor(tensor) => self.constant(&Constant::new(tensor.clone())),
            Attr::List(items) => format!("[{}]", join(items.iter().map(|item| self.attr(item)))),
            Attr::Map(entries) => format!("{{{}}}", self.keywords(entries).join(", ")),
            Attr::Meta(reference) => self.reference(reference),
            Attr::Call {
                name,
                args,
                keywords,
            } => {
                let mut arguments: Vec<_> = args.iter().map(|arg| self.attr(arg)).collect();
                arguments.extend(self.keywords(keywords));
                format!("{name}({})", arguments.join(", "))
            }
            other => other.to_string(),
        }
    }
}

fn table_entry(number: usize) -> String {
    format!("meta[{}][{number}]", Layout::Relay.key())
}

fn scalar_literal(tensor: &Tensor) -> Option<String> {
    if !tensor.shape().is_empty() {
        return None;
    }
    let value = tensor.get(0)?;
    let suffix = match tensor.dtype() {
        DType::BOOL | DType::I32 => "",
        DType::I16 => "i16",
        DType::I64 => "i64",
        DType::F16 => "f16",
        DType::F32 => "f",
        DType::F64 => "f64",
        _ => return None,
    };
    let digits = element(value, tensor.dtype());
    Some([digits.strip_suffix(".0").unwrap_or(&digits), suffix].concat())
}

fn generics(params: &[Name]) -> String {
    if params.is_empty() {
        String::new()
    } else {
        format!("[{}]", join(params))
    }
}

fn parenthesized_if_any(items: Vec<String>) -> String {
    if items.is_empty() {
        String::new()
    } else {
        format!("({})", items.join(", "))
    }
}

fn type_comment(ty: Option<&Type>) -> String {
    ty.map(type_text)
        .filter(|text| text != "_")
        .map(|text| format!(" /* ty={text} */"))
        .unwrap_or_default()
}

fn type_text(ty: &Type) -> String {
    let all = |types: &[Type]| types.iter().map(type_text).collect::<Vec<_>>();
    match ty {
        Type::Tensor(tensor) => match &tensor.dims {
            _ if tensor.dtype.is_void() => "_".to_owned(),
            Dims::Unknown => "_".to_owned(),
            dims if dims.rank() == Some(0) => tensor.dtype.to_string(),
            Dims::Rank(rank) => format!("Tensor[({}), {}]", join(vec!["?"; *rank]), tensor.dtype),
            Dims::Known(extents) => {
                let extents = extents
                    .iter()
                    .map(|extent| extent.as_int().map_or("?".to_owned(), |n| n.to_string()));
                format!("Tensor[({}), {}]", join(extents), tensor.dtype)
            }
        },
        Type::Tuple(fields) => tuple(&all(fields)),
        Type::Func(function) => match &function.params {
            Some(params) => {
                let generics = generics(&function.type_params);
                format!(
                    "fn {generics}({}) -> {}",
                    join(all(params)),
                    type_text(&function.result)
                )
            }
            None => "_".to_owned(),
        },
        Type::Ref(inner) => format!("ref({})", type_text(inner)),
        Type::Data(name, args) => format!("{name}[{}]", join(all(args))),
        Type::Param(name) => name.to_string(),
        Type::Shape(_) | Type::Prim(_) | Type::Any | Type::Unsolved(_) => "_".to_owned(),
    }
}
