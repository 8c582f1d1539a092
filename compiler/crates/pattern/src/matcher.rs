use std::sync::Arc;

use super::tree::{Kind, Node};
use super::{NamedPattern, Pattern};
use tirlab_ir::graph::{Annotations, Atom, Binding, Call, Type, Value, Var};
use tirlab_ir::{Attr, Map};
use tirlab_ops as ops;

/// The bindings of one body, to match patterns in.
pub struct Graph<'a> {
    bindings: &'a [Binding],
    types: &'a Annotations,
    positions: Map<&'a Var, usize>,
}

/// Why a pattern does not match.
pub enum Miss {
    /// Not even its root does.
    Unrelated,
    /// It nearly matches, and this says what is in the way.
    Near(String),
}

/// What a pattern matched.
#[derive(Clone)]
pub struct Match<'a> {
    graph: &'a Graph<'a>,
    /// The positions of the matched bindings, outermost first.
    pub members: Vec<usize>,
    args: Vec<&'a Atom>,
    bound: Vec<(*const Node, &'a Atom)>,
}

impl<'a> Graph<'a> {
    /// The graph of these bindings.
    pub fn new(bindings: &'a [Binding], types: &'a Annotations) -> Graph<'a> {
        Graph {
            bindings,
            types,
            positions: bindings
                .iter()
                .enumerate()
                .map(|(at, binding)| (&binding.var, at))
                .collect(),
        }
    }

    /// Matches `named`, predicate included, at the value `root`.
    pub fn find(&'a self, named: &NamedPattern, root: &'a Atom) -> Result<Match<'a>, Miss> {
        let mut found = Match {
            graph: self,
            members: Vec::new(),
            args: Vec::new(),
            bound: Vec::new(),
        };
        found.extend(named.pattern(), root)?;
        if found.members.is_empty() {
            return Err(Miss::Unrelated);
        }
        named
            .predicate
            .iter()
            .try_for_each(|accepts| accepts(&found))
            .map_err(Miss::Near)?;
        Ok(found)
    }
}

impl<'a> Match<'a> {
    /// The values that come from outside, each once, in the order that the pattern names them.
    pub fn args(&self) -> &[&'a Atom] {
        &self.args
    }

    /// The type of an operand of the match.
    pub fn type_of(&self, atom: &Atom) -> Option<Type> {
        self.graph.types.of(atom)
    }

    /// The outermost matched call of the Relax operator `name`, such as `nn.conv2d`.
    pub fn call(&self, name: &str) -> Option<&'a Call> {
        self.members
            .iter()
            .find_map(|member| self.graph.bindings[*member].value.as_op(name))
    }

    /// An attribute of that call, given or by default.
    pub fn attribute(&self, name: &str, key: &str) -> Option<&'a Attr> {
        Some(ops::attribute(self.call(name)?, key))
    }

    fn definition(&self, atom: &Atom) -> Option<(usize, &'a Value)> {
        let position = *self.graph.positions.get(atom.as_var()?)?;
        Some((position, &self.graph.bindings[position].value))
    }

    fn miss(&self, wanted: impl std::fmt::Display, atom: &Atom) -> Miss {
        let found = match (self.definition(atom), atom) {
            _ if self.members.is_empty() => return Miss::Unrelated,
            (Some((_, Value::Call(call))), _) => format!("`{}`", call.op.name),
            (_, Atom::Var(var)) => format!("`{}`", var.name()),
            (_, Atom::Constant(_)) => "a constant".to_owned(),
            _ => "something else".to_owned(),
        };
        Miss::Near(format!("it needs {wanted} where there is {found}"))
    }

    fn take_arg(&mut self, atom: &'a Atom) {
        atom.for_each_leaf(&mut |leaf| {
            if matches!(leaf, Atom::Var(_) | Atom::Constant(_)) && !self.args.contains(&leaf) {
                self.args.push(leaf);
            }
        });
    }

    fn take_member(&mut self, position: usize) {
        if !self.members.contains(&position) {
            self.members.push(position);
        }
    }

    fn extend(&mut self, pattern: &Pattern, atom: &'a Atom) -> Result<(), Miss> {
        let identity = Arc::as_ptr(&pattern.0);
        if let Some((_, earlier)) = self.bound.iter().find(|(node, _)| *node == identity) {
            return if *earlier == atom {
                Ok(())
            } else {
                Err(self.miss("the same value again", atom))
            };
        }
        match (&pattern.0.kind, atom, self.definition(atom)) {
            (Kind::Wildcard, ..) | (Kind::Constant, Atom::Constant(_), _) => self.take_arg(atom),
            (Kind::Call(op, args), _, Some((position, Value::Call(call))))
                if call.op == *op && args.len() <= call.args.len() =>
            {
                self.take_member(position);
                args.iter()
                    .zip(&call.args)
                    .try_for_each(|(arg, operand)| self.extend(arg, operand))?;
                call.args[args.len()..]
                    .iter()
                    .for_each(|operand| self.take_arg(operand));
            }
            (Kind::Tuple(parts), Atom::Tuple(fields), _) if parts.len() == fields.len() => {
                parts
                    .iter()
                    .zip(fields)
                    .try_for_each(|(part, field)| self.extend(part, field))?;
            }
            (Kind::GetItem(part, wanted), _, Some((position, Value::GetItem(tuple, index))))
                if wanted.is_none_or(|it| it == *index) =>
            {
                self.take_member(position);
                self.extend(part, tuple)?;
            }
            (Kind::Either(first, second), ..) => {
                let before = self.clone();
                if let Err(miss) = self.extend(first, atom) {
                    *self = before;
                    self.extend(second, atom).map_err(|other| {
                        if matches!(other, Miss::Near(_)) {
                            other
                        } else {
                            miss
                        }
                    })?;
                }
            }
            (Kind::Attrs(part, _) | Kind::DType(part, _) | Kind::Shape(part, _), ..) => {
                self.extend(part, atom)?;
                self.constrain(&pattern.0.kind, atom).map_err(Miss::Near)?;
            }
            (Kind::Call(op, _), ..) => return Err(self.miss(format_args!("`{}`", op.name), atom)),
            _ => return Err(self.miss(format_args!("`{pattern}`"), atom)),
        }
        self.bound.push((identity, atom));
        Ok(())
    }

    fn constrain(&self, constraint: &Kind, atom: &Atom) -> Result<(), String> {
        let ty = self.type_of(atom).unwrap_or(Type::Any);
        let literal_shape = |ty: &Type| {
            ty.as_tensor()?
                .dims
                .known()?
                .iter()
                .map(|extent| extent.as_int())
                .collect::<Option<Vec<_>>>()
        };
        match (constraint, self.definition(atom)) {
            (Kind::DType(_, dtype), _)
                if ty.as_tensor().is_none_or(|tensor| tensor.dtype != *dtype) =>
            {
                Err(format!("it needs {dtype}, got {ty}"))
            }
            (Kind::Shape(_, shape), _) if literal_shape(&ty).as_ref() != Some(shape) => {
                Err(format!("it needs the shape {shape:?}, got {ty}"))
            }
            (Kind::Attrs(_, attrs), Some((_, Value::Call(call)))) => {
                attrs.iter().try_for_each(|(key, wanted)| {
                    let given = ops::attribute(call, key);
                    if same_value(wanted, given) {
                        Ok(())
                    } else {
                        Err(format!(
                            "it needs `{}` with {key}={wanted}, got {given}",
                            call.op.name
                        ))
                    }
                })
            }
            (Kind::Attrs(..), _) => Err("it needs a call with attributes".to_owned()),
            _ => Ok(()),
        }
    }
}

/// Equality across spellings: `1` and `True`, `"float32"` and the dtype, `2` and `[2, 2]`.
fn same_value(a: &Attr, b: &Attr) -> bool {
    match (a, b) {
        (Attr::List(a), Attr::List(b)) if a.len() == b.len() => {
            a.iter().zip(b).all(|(a, b)| same_value(a, b))
        }
        (Attr::List(items), one) | (one, Attr::List(items)) if !matches!(one, Attr::List(_)) => {
            !items.is_empty() && items.iter().all(|item| same_value(item, one))
        }
        _ if let Some((a, b)) = a.as_float().zip(b.as_float()) => a == b,
        _ if let Some((a, b)) = a.as_dtype().zip(b.as_dtype()) => a == b,
        _ => a == b,
    }
}
