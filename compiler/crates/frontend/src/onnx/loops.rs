//! Writes a loop: its body becomes a private function, which `R.loop` calls once for each step.

use tirlab_infer::function_type;
use tirlab_infer::relation::same_extent;
use tirlab_ir::graph::{Annotations, Atom, Body, Call, Dims, Function, Param, Type, Value, Var};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Attrs, DType, Map, Scalar, Set, Tensor};
use tirlab_ops::{Builder, infer_call};
use tirlab_source::{Diagnostic, Result};

use super::node::{Node, op};

/// How many steps a loop takes.
pub(super) enum Count {
    Exactly(Expr),
    /// Up to a limit, while a condition holds. Either may be left out.
    Until {
        limit: Option<Atom>,
        condition: Option<Atom>,
    },
}

/// What one step gives.
pub(super) struct Iteration {
    /// Whether to take another step. `None` means always.
    pub(super) condition: Option<Atom>,
    /// What the next step starts from.
    pub(super) states: Vec<Atom>,
    /// Tensors to stack along a new first axis.
    pub(super) rows: Vec<Atom>,
}

impl Iteration {
    /// A step that never ends the loop early.
    pub(super) fn of(states: Vec<Atom>, rows: Vec<Atom>) -> Iteration {
        Iteration {
            condition: None,
            states,
            rows,
        }
    }
}

/// Emits one step, given its number and the states.
type Step<'s, E> = &'s mut dyn FnMut(&Expr, &[Atom]) -> std::result::Result<Iteration, E>;

/// The sizes of a tensor, with `None` for one that may differ from step to step.
type Steady = Vec<Option<Expr>>;

/// One step, emitted but not yet a function.
struct Traced {
    step: tir::Var,
    states: Vec<Param>,
    body: Body,
    /// Those of each state that the step gives, and then of each row.
    sizes: Vec<Steady>,
}

fn new_symbol(name: &str) -> Expr {
    tir::Var::new(name, DType::I64).expr()
}

fn scalar(dtype: DType, value: i64) -> Atom {
    Tensor::scalar(dtype, Scalar::Int(value)).into()
}

impl Node<'_> {
    /// Gives the last states, and then each kind of row stacked.
    pub(super) fn repeat<E: From<Diagnostic>>(
        &self,
        count: Count,
        initial: &[Atom],
        step: Step<E>,
    ) -> std::result::Result<Vec<Atom>, E> {
        if matches!(&count, Count::Exactly(count) if count.is_int(1)) {
            let Iteration {
                mut states, rows, ..
            } = step(&Expr::i64(0), initial)?;
            for row in rows {
                let shape = [vec![Expr::i64(1)], self.type_of(&row)?.0].concat();
                states.push(self.reshape(&row, shape)?);
            }
            return Ok(states);
        }
        let mut assumed: Vec<Steady> = Vec::new();
        for state in initial {
            assumed.push(self.type_of(state)?.0.into_iter().map(Some).collect());
        }
        // Sizes are assumed steady until a step is seen to change them. Each round loses at least one.
        loop {
            let traced = self.trace(initial, &assumed, step)?;
            let mut holds = true;
            for (before, after) in assumed
                .iter_mut()
                .flatten()
                .zip(traced.sizes.iter().flatten())
            {
                let Some(size) = before else { continue };
                if after
                    .as_ref()
                    .is_none_or(|after| same_extent(size, after) != Some(true))
                {
                    (*before, holds) = (None, false);
                }
            }
            if holds {
                return Ok(self.call_loop(count, initial, &assumed, traced)?);
            }
            self.emitter.discard(&traced.body.bindings);
        }
    }

    fn trace<E: From<Diagnostic>>(
        &self,
        initial: &[Atom],
        assumed: &[Steady],
        emit: Step<E>,
    ) -> std::result::Result<Traced, E> {
        // Symbols are ordered by age, so those that belong to one step are this one and newer.
        let step = tir::Var::new("step", DType::I64);
        let mut states = Vec::new();
        for (state, sizes) in initial.iter().zip(assumed) {
            let shape = sizes
                .iter()
                .map(|size| size.clone().unwrap_or_else(|| new_symbol("size")));
            let ty = Type::tensor(shape.collect(), self.type_of(state)?.1);
            states.push(
                self.emitter
                    .builder
                    .borrow_mut()
                    .param(Var::new("state"), ty),
            );
        }
        let inputs: Vec<Atom> = states.iter().map(|state| Atom::from(&state.var)).collect();
        self.emitter.steps.borrow_mut().push(step.expr());
        let (bindings, outcome) = self.emitter.region(|| -> std::result::Result<_, E> {
            let given = emit(&step.expr(), &inputs)?;
            Ok((self.flag_tensor(given.condition.as_ref())?, given))
        });
        self.emitter.steps.borrow_mut().pop();
        let (condition, given) = outcome?;
        for (before, after) in inputs.iter().zip(&given.states) {
            let (before, after) = (self.type_of(before)?, self.type_of(after)?);
            if (before.0.len(), before.1) != (after.0.len(), after.1) {
                return Err(self
                    .unsupported("a value whose rank or element type changes")
                    .into());
            }
        }
        let mut sizes = Vec::new();
        for output in given.states.iter().chain(&given.rows) {
            let steady = |size: Expr| {
                size.vars()
                    .iter()
                    .all(|symbol| *symbol < step)
                    .then_some(size)
            };
            sizes.push(self.type_of(output)?.0.into_iter().map(steady).collect());
        }
        let result = Atom::Tuple(vec![
            condition,
            Atom::Tuple(given.states),
            Atom::Tuple(given.rows),
        ]);
        Ok(Traced {
            step,
            states,
            body: Body { bindings, result },
            sizes,
        })
    }

    /// A condition as a tensor of rank 0. One that is left out holds.
    fn flag_tensor(&self, condition: Option<&Atom>) -> Result<Atom> {
        match condition {
            Some(condition) => self.reshape(condition, Vec::new()),
            None => Ok(scalar(DType::BOOL, 1)),
        }
    }

    fn call_loop(
        &self,
        count: Count,
        initial: &[Atom],
        assumed: &[Steady],
        traced: Traced,
    ) -> Result<Vec<Atom>> {
        let (limit, condition, length) = match count {
            Count::Exactly(count) => (self.size_tensor(count.clone())?, None, Some(count)),
            Count::Until {
                limit: Some(limit),
                condition,
            } => (self.reshape(&limit, Vec::new())?, condition, None),
            Count::Until {
                limit: None,
                condition,
            } => (scalar(DType::I64, i64::MAX), condition, None),
        };
        let condition = self.flag_tensor(condition.as_ref())?;
        let rows = traced.sizes[initial.len()..].to_vec();
        let (body, captured) = self.outline(traced);
        let body_type = function_type(&body, body.returns.clone().unwrap_or(Type::Any));
        let name = self.emitter.module.borrow_mut().add("loop_body", body);
        let args = vec![
            Atom::Global(name),
            limit,
            condition,
            Atom::Tuple(initial.to_vec()),
            Atom::Tuple(captured),
        ];
        let tuple = {
            let mut builder = self.emitter.builder.borrow_mut();
            let mut types: Vec<Type> = args.iter().map(|arg| builder.type_of(arg)).collect();
            types[0] = body_type;
            let call = Call::relax("loop", args, Attrs::new());
            let ty = infer_call(&call, &types, self.span)?;
            builder.bind_typed(Var::new("lv"), call, ty)
        };
        let mut outputs = Vec::new();
        for sizes in assumed {
            outputs.push(self.with_sizes(&self.field(&tuple, outputs.len())?, sizes)?);
        }
        for row in rows {
            outputs.push(self.shaped_stack(
                &self.field(&tuple, outputs.len())?,
                length.clone(),
                row,
            )?);
        }
        Ok(outputs)
    }

    /// Gives sizes to a tensor of which only the rank is known.
    fn with_sizes(&self, tensor: &Atom, sizes: &[Option<Expr>]) -> Result<Atom> {
        let mut builder = self.emitter.builder.borrow_mut();
        let dtype = builder
            .type_of(tensor)
            .as_tensor()
            .map_or(DType::VOID, |tensor| tensor.dtype);
        let shape = sizes
            .iter()
            .map(|size| size.clone().unwrap_or_else(|| new_symbol("size")));
        builder.emit(Value::MatchCast(
            tensor.clone(),
            Type::tensor(shape.collect(), dtype),
        ))
    }

    /// A stack of no rows has only sizes of 0, so those of a row are restored by a reshape.
    fn shaped_stack(&self, stack: &Atom, length: Option<Expr>, row: Steady) -> Result<Atom> {
        let stack = self.with_sizes(stack, &vec![None; row.len() + 1])?;
        let (found, dtype) = self.type_of(&stack)?;
        let known = [length].into_iter().chain(row);
        let shape: Vec<Expr> = known
            .zip(found)
            .map(|(known, found)| known.unwrap_or(found))
            .collect();
        if shape.iter().any(|size| size.is_int(0)) {
            return Ok(op!(self, "zeros", Atom::Shape(shape); dtype = dtype));
        }
        self.reshape(&stack, shape)
    }

    /// The step as a function, and the values from outside that it takes after its states. The first
    /// of those is a shape that holds every symbolic size that it uses.
    fn outline(&self, traced: Traced) -> (Function, Vec<Atom>) {
        let Traced {
            step,
            states,
            mut body,
            ..
        } = traced;
        let outer = self.emitter.builder.borrow();
        let mut builder = Builder::new(Annotations::default());
        builder.at(self.span);
        let mut own: Set<Var> = states.iter().map(|state| state.var.clone()).collect();
        body.walk(&mut |binding| {
            own.insert(binding.var.clone());
        });
        let mut symbols = Vec::new();
        let mut declare = |var: &Var, ty: Type, builder: &mut Builder| {
            symbols.extend(ty.symbols());
            builder.param(var.clone(), ty)
        };
        for var in &own {
            declare(var, outer.type_of(&var.into()), &mut builder);
        }
        let (mut captured, mut params) = (Vec::new(), Vec::new());
        let (mut renamed, mut in_operands) = (Map::<Var, Var>::default(), Vec::new());
        body.for_each_atom_mut(&mut |atom| match atom {
            Atom::Var(var) if !own.contains(var) => {
                let inner = renamed.entry(var.clone()).or_insert_with(|| {
                    let inner = Var::new(var.name().clone());
                    captured.push(Atom::from(&*var));
                    params.push(declare(
                        &inner,
                        outer.type_of(&Atom::from(&*var)),
                        &mut builder,
                    ));
                    inner
                });
                *var = inner.clone();
            }
            Atom::Shape(sizes) => sizes
                .iter()
                .for_each(|size| size.collect_vars(&mut in_operands)),
            Atom::Prim(value) => value.collect_vars(&mut in_operands),
            _ => {}
        });
        symbols.extend(in_operands);
        symbols.retain(|symbol| *symbol < step);
        symbols.sort();
        symbols.dedup();
        let sizes: Vec<Expr> = symbols.iter().map(tir::Var::expr).collect();
        captured.insert(0, Atom::Shape(sizes.clone()));
        params.insert(
            0,
            builder.param(Var::new("sizes"), Type::Shape(Dims::Known(sizes))),
        );
        let counter = builder.param(
            Var::new("counter"),
            Type::Shape(Dims::Known(vec![step.expr()])),
        );
        drop(outer);
        self.emitter.discard(&body.bindings);
        builder.bindings = body.bindings;
        let mut function = builder.finish(
            [vec![counter], states, params].concat(),
            body.result,
            self.span,
        );
        function.private = true;
        (function, captured)
    }
}
