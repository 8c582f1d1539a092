//! Type variables, and making two types equal.
//!
//! [`Type::Any`] is a type that could not be found, after an error or for want of an omitted constant.
//! It agrees with everything, so that one fault is reported once. So does a symbolic size, as Relay's `?`.

use std::sync::Arc;

use tirlab_ir::graph::{Dims, FuncType, Type};
use tirlab_ir::{Name, join};
use tirlab_source::{Diagnostic, Result, Span, limits};

/// Tuples of tuples can double with each binding, so work on one type is bounded.
const TYPE_NODES: usize = 20_000;

enum Failure {
    Mismatch,
    /// A type would have to contain itself.
    Cycle,
    TooLarge,
}

#[derive(Default)]
pub(super) struct Variables {
    solutions: Vec<Option<Type>>,
    /// Those solved since the owner last took them.
    pub(super) newly_solved: Vec<u32>,
}

/// The types directly inside `ty`.
fn parts(ty: &Type) -> Vec<&Type> {
    match ty {
        Type::Tuple(types) | Type::Data(_, types) => types.iter().collect(),
        Type::Func(function) => function
            .params
            .iter()
            .flatten()
            .chain([&function.result])
            .collect(),
        Type::Ref(inner) => vec![inner],
        _ => Vec::new(),
    }
}

/// `ty` with each of its [`parts`] mapped.
fn map_parts(ty: &Type, map: &mut impl FnMut(&Type) -> Type) -> Type {
    match ty {
        Type::Tuple(fields) => Type::Tuple(fields.iter().map(map).collect()),
        Type::Data(name, args) => Type::Data(name.clone(), args.iter().map(map).collect()),
        Type::Ref(inner) => Type::Ref(Box::new(map(inner))),
        Type::Func(function) => {
            let params = function
                .params
                .as_ref()
                .map(|params| params.iter().map(&mut *map).collect());
            Type::Func(Arc::new(FuncType {
                params,
                result: map(&function.result),
                ..FuncType::clone(function)
            }))
        }
        _ => ty.clone(),
    }
}

/// `ty` with each part replaced for which `replacement` has an answer.
pub(super) fn rewrite(ty: &Type, replacement: &mut impl FnMut(&Type) -> Option<Type>) -> Type {
    replacement(ty).unwrap_or_else(|| map_parts(ty, &mut |part| rewrite(part, replacement)))
}

/// The first answer that `test` gives for `ty` or a type inside it.
pub(super) fn find<T>(ty: &Type, test: &impl Fn(&Type) -> Option<T>) -> Option<T> {
    test(ty).or_else(|| parts(ty).into_iter().find_map(|part| find(part, test)))
}

pub(super) fn first_variable(ty: &Type) -> Option<u32> {
    find(ty, &|part| {
        if let Type::Unsolved(variable) = part {
            Some(*variable)
        } else {
            None
        }
    })
}

/// `ty` with generic parameters replaced by `args`.
pub(super) fn substitute(ty: &Type, params: &[Name], args: &[Type]) -> Type {
    rewrite(ty, &mut |part| match part {
        Type::Param(name) => args
            .get(params.iter().position(|param| param == name)?)
            .cloned(),
        _ => None,
    })
}

impl Variables {
    pub(super) fn fresh(&mut self) -> Type {
        self.solutions.push(None);
        Type::Unsolved(self.solutions.len() as u32 - 1)
    }

    /// A type from the text, with a new variable for each `_`, or for all of it if there is none.
    pub(super) fn declared(&mut self, ty: Option<&Type>) -> Type {
        rewrite(ty.unwrap_or(&Type::Unsolved(0)), &mut |part| {
            matches!(part, Type::Unsolved(_)).then(|| self.fresh())
        })
    }

    /// `ty`, or what it has been solved as. The types inside it may still be solved variables.
    pub(super) fn head<'a>(&'a self, mut ty: &'a Type) -> &'a Type {
        while let Type::Unsolved(variable) = ty
            && let Some(Some(solution)) = self.solutions.get(*variable as usize)
        {
            ty = solution;
        }
        ty
    }

    /// `ty` with every solved variable replaced.
    pub(super) fn resolve(&self, ty: &Type, span: Span) -> Result<Type> {
        self.expanded(ty).ok_or_else(|| too_large(span))
    }

    fn expanded(&self, ty: &Type) -> Option<Type> {
        fn expand(variables: &Variables, ty: &Type, depth: usize, nodes: &mut usize) -> Type {
            *nodes += if depth > limits::NESTING {
                TYPE_NODES
            } else {
                1
            };
            if *nodes > TYPE_NODES {
                return Type::Any;
            }
            map_parts(variables.head(ty), &mut |part| {
                expand(variables, part, depth + 1, nodes)
            })
        }
        let mut nodes = 0;
        let expanded = expand(self, ty, 0, &mut nodes);
        (nodes <= TYPE_NODES).then_some(expanded)
    }

    /// A generic function's type with new variables for its parameters. Any other type as it is.
    pub(super) fn instantiate(&mut self, ty: &Type) -> Type {
        match self.head(ty).clone() {
            Type::Func(function) if !function.type_params.is_empty() => {
                let args: Vec<_> = function.type_params.iter().map(|_| self.fresh()).collect();
                let plain = Type::Func(Arc::new(FuncType {
                    type_params: Vec::new(),
                    ..FuncType::clone(&function)
                }));
                substitute(
                    &self.expanded(&plain).unwrap_or(Type::Any),
                    &function.type_params,
                    &args,
                )
            }
            other => other,
        }
    }

    /// Makes the two equal, or fails with the message that `describe` makes of them.
    pub(super) fn unify(
        &mut self,
        a: &Type,
        b: &Type,
        span: Span,
        describe: impl FnOnce(&Type, &Type) -> String,
    ) -> Result<()> {
        let Err(failure) = self.merge(a, b, 0, &mut 0) else {
            return Ok(());
        };
        let error = Diagnostic::invalid(
            span,
            describe(&self.resolve(a, span)?, &self.resolve(b, span)?),
        );
        Err(match failure {
            Failure::Mismatch => error,
            Failure::Cycle => error.with_help("a type would have to contain itself"),
            Failure::TooLarge => too_large(span),
        })
    }

    fn merge(
        &mut self,
        a: &Type,
        b: &Type,
        depth: usize,
        nodes: &mut usize,
    ) -> Result<(), Failure> {
        *nodes += 1;
        if depth > limits::NESTING || *nodes > TYPE_NODES {
            return Err(Failure::TooLarge);
        }
        let (a, b) = (self.instantiate(a), self.instantiate(b));
        let agree = match (&a, &b) {
            (Type::Unsolved(x), Type::Unsolved(y)) => {
                // The younger points at the older, which keeps chains short.
                return if x == y {
                    Ok(())
                } else {
                    self.solve(*x.max(y), &Type::Unsolved(*x.min(y)))
                };
            }
            (Type::Unsolved(variable), ty) | (ty, Type::Unsolved(variable)) => {
                return self.solve(*variable, ty);
            }
            (Type::Any, ty) | (ty, Type::Any) => {
                return parts(ty)
                    .into_iter()
                    .try_for_each(|part| self.merge(part, &Type::Any, depth + 1, nodes));
            }
            (Type::Tensor(x), Type::Tensor(y)) => {
                x.dtype == y.dtype && dims_agree(&x.dims, &y.dims)
            }
            (Type::Data(x, _), Type::Data(y, _)) | (Type::Param(x), Type::Param(y)) => x == y,
            _ => std::mem::discriminant(&a) == std::mem::discriminant(&b),
        };
        let (a, b) = (parts(&a), parts(&b));
        if !agree || a.len() != b.len() {
            return Err(Failure::Mismatch);
        }
        a.into_iter()
            .zip(b)
            .try_for_each(|(a, b)| self.merge(a, b, depth + 1, nodes))
    }

    fn solve(&mut self, variable: u32, ty: &Type) -> Result<(), Failure> {
        let ty = self.expanded(ty).ok_or(Failure::TooLarge)?;
        if find(&ty, &|part| {
            (*part == Type::Unsolved(variable)).then_some(())
        })
        .is_some()
        {
            return Err(Failure::Cycle);
        }
        self.settle(variable, ty);
        Ok(())
    }

    /// Solves a variable that is still open, with a type that does not contain it.
    pub(super) fn settle(&mut self, variable: u32, ty: Type) {
        if let Some(solution @ None) = self.solutions.get_mut(variable as usize) {
            *solution = Some(ty);
            self.newly_solved.push(variable);
        }
    }
}

fn dims_agree(a: &Dims, b: &Dims) -> bool {
    let mut pairs = a
        .known()
        .unwrap_or_default()
        .iter()
        .zip(b.known().unwrap_or_default());
    a.rank().zip(b.rank()).is_none_or(|(a, b)| a == b)
        && pairs.all(|(a, b)| a.as_int().zip(b.as_int()).is_none_or(|(a, b)| a == b))
}

fn too_large(span: Span) -> Diagnostic {
    let bounds = join([
        format!("{} levels", limits::NESTING),
        format!("{TYPE_NODES} parts"),
    ]);
    Diagnostic::limit(span, format!("this type is past a limit: {bounds}"))
}
