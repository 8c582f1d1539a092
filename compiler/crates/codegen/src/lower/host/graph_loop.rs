//! `R.loop`.
//!
//! Allocations are a stack, so what a step gives is copied into memory from before the step, and all
//! that the step allocated is released. A step that outgrows that memory allocates twice as much above
//! its own, and releases nothing. Only a logarithmic number of steps do.

use super::HostLowerer;
use super::datum::{Array, Datum, Layout};
use crate::lir::{self, InstKind};
use crate::lower::bounds::message;
use crate::lower::builder::Variable;
use crate::lower::value::Value;
use tirlab_ir::graph::Type;
use tirlab_ir::{DType, Name};
use tirlab_source::{Diagnostic, DiagnosticKind, Result};

/// A tensor that lasts from step to step: a state, or a stack of rows.
struct Carried<'a> {
    dtype: DType,
    address: Variable<'a>,
    /// A state's next value is written here, since it may be computed from, or be, another state.
    spare: Variable<'a>,
    /// The bytes at each of the two addresses. -1 until they are the loop's own.
    capacity: Variable<'a>,
    /// Of the state, or of one row.
    extents: Vec<Variable<'a>>,
}

/// The registers of one loop.
struct Progress<'a> {
    step: Variable<'a>,
    goes_on: Variable<'a>,
    /// Whether the current step has allocated memory that must outlive it.
    has_grown: Variable<'a>,
    states: Vec<Carried<'a>>,
    stacks: Vec<Carried<'a>>,
}

impl<'a> HostLowerer<'a> {
    /// `result` is the type of the call, and `name` the binding's.
    pub(super) fn graph_loop(
        &mut self,
        args: &[Datum<'a>],
        result: Option<&Type>,
        name: &str,
    ) -> Result<Datum<'a>> {
        let builder = self.builder;
        let (
            [
                Datum::Function(body),
                Datum::Tensor(count),
                condition,
                Datum::Tuple(initial),
                Datum::Tuple(captured),
            ],
            Some(Layout::Tuple(results)),
        ) = (args, result.and_then(Layout::of))
        else {
            return Err(self.ill_formed_loop());
        };
        if count.dtype != DType::I64 || !count.extents.is_empty() {
            return Err(self.ill_formed_loop());
        }
        let count = builder.read_scalar(count.address, 0, DType::I64);
        let progress = self.start_loop(condition, initial, &results, name)?;

        // What a step learns of sizes holds only there.
        let mark = self.tir.checks.facts.mark();
        builder.open(true);
        let takes_step = progress.goes_on.get() & progress.step.get().below(count);
        builder.when(takes_step.negated(), || builder.push(InstKind::Break));
        self.loop_step(&progress, body, captured, name)?;
        let body = builder.close();
        self.tir.checks.facts.forget_since(mark);
        builder.push(InstKind::Loop(body));

        let mut outputs = Vec::new();
        for state in &progress.states {
            outputs.push(self.current(state, None)?);
        }
        for stack in &progress.stacks {
            outputs.push(self.current(stack, Some(progress.step.get()))?);
        }
        Ok(Datum::Tuple(outputs))
    }

    fn ill_formed_loop(&self) -> Diagnostic {
        self.builder
            .invalid("the operands of `loop` do not fit its body")
    }

    fn start_loop(
        &mut self,
        condition: &Datum<'a>,
        initial: &[Datum<'a>],
        results: &[Layout],
        name: &str,
    ) -> Result<Progress<'a>> {
        let builder = self.builder;
        let carry = |dtype: DType, address: Value<'a>, extents: &[Value<'a>]| Carried {
            dtype,
            address: builder.variable(address),
            spare: builder.variable(address),
            capacity: builder.variable(builder.i64(-1)),
            extents: extents
                .iter()
                .map(|extent| builder.variable(*extent))
                .collect(),
        };
        let (mut states, mut stacks) = (Vec::new(), Vec::new());
        for state in initial {
            let Datum::Tensor(array) = state else {
                return Err(self.ill_formed_loop());
            };
            states.push(carry(
                array.dtype,
                array.address,
                &self.registers_of(state)[1..],
            ));
        }
        let nothing = self.tir.allocate(&0.into(), None, name);
        for stack in results.iter().skip(initial.len()) {
            let Layout::Tensor(dtype, rank @ 1..) = stack else {
                return Err(self.ill_formed_loop());
            };
            stacks.push(carry(*dtype, nothing, &vec![builder.i64(0); rank - 1]));
        }
        Ok(Progress {
            step: builder.variable(builder.i64(0)),
            goes_on: builder.variable(self.truth(condition)?),
            has_grown: builder.unset_variable(lir::Type::I32),
            states,
            stacks,
        })
    }

    /// The tensor as it is now. A stack has its number of `rows` as a first size.
    fn current(&mut self, carried: &Carried<'a>, rows: Option<Value<'a>>) -> Result<Datum<'a>> {
        let mut registers = vec![carried.address.get()];
        registers.extend(rows);
        registers.extend(carried.extents.iter().map(|extent| extent.get()));
        self.assemble(
            &Layout::Tensor(carried.dtype, registers.len() - 1),
            &mut registers.into_iter(),
        )
    }

    fn loop_step(
        &mut self,
        progress: &Progress<'a>,
        body: &Name,
        captured: &[Datum<'a>],
        name: &str,
    ) -> Result<()> {
        let (builder, step) = (self.builder, progress.step.get());
        let floor = self.tir.allocate(&0.into(), None, name);
        progress.has_grown.set(builder.int(0, lir::Type::I32));
        let mut args = vec![Datum::Shape(vec![builder.atom(step)])];
        for state in &progress.states {
            args.push(self.current(state, None)?);
        }
        args.extend_from_slice(captured);
        let Datum::Tuple(given) = self.call_function(body.clone(), args)? else {
            return Err(self.ill_formed_loop());
        };
        let [condition, Datum::Tuple(states), Datum::Tuple(rows)] = &given[..] else {
            return Err(self.ill_formed_loop());
        };
        if (states.len(), rows.len()) != (progress.states.len(), progress.stacks.len()) {
            return Err(self.ill_formed_loop());
        }
        progress.goes_on.set(self.truth(condition)?);
        for (stack, row) in progress.stacks.iter().zip(rows) {
            self.append(progress, stack, self.fitting(stack, row)?, name);
        }
        for (state, next) in progress.states.iter().zip(states) {
            self.replace(progress, state, self.fitting(state, next)?, name);
        }
        builder.when(progress.has_grown.get().negated(), || {
            builder.push(InstKind::Release(floor.reg))
        });
        progress.step.set(step + 1);
        Ok(())
    }

    fn fitting<'d>(&self, carried: &Carried<'a>, datum: &'d Datum<'a>) -> Result<&'d Array<'a>> {
        match datum {
            Datum::Tensor(array)
                if (array.dtype, array.extents.len()) == (carried.dtype, carried.extents.len()) =>
            {
                Ok(array)
            }
            _ => Err(self.ill_formed_loop()),
        }
    }

    /// If `needed` bytes do not fit, raises the capacity and has `reallocate` act on the new one.
    fn reserve(
        &mut self,
        progress: &Progress<'a>,
        carried: &Carried<'a>,
        needed: Value<'a>,
        reallocate: impl FnOnce(&mut Self, Value<'a>),
    ) {
        let (builder, capacity) = (self.builder, carried.capacity.get());
        builder.when(capacity.below(needed), || {
            let capacity = (capacity * 2).at_least(needed);
            carried.capacity.set(capacity);
            progress.has_grown.set(builder.int(1, lir::Type::I32));
            reallocate(self, capacity);
        });
    }

    fn replace(
        &mut self,
        progress: &Progress<'a>,
        state: &Carried<'a>,
        next: &Array<'a>,
        name: &str,
    ) {
        let builder = self.builder;
        self.reserve(
            progress,
            state,
            builder.emit(&self.bytes_of(next)),
            |this, capacity| {
                for address in [state.address, state.spare] {
                    address.set(this.tir.allocate(&builder.atom(capacity), None, name));
                }
            },
        );
        let (old, new) = (state.address.get(), state.spare.get());
        self.copy_array(new, next);
        state.address.set(new);
        state.spare.set(old);
        for (extent, size) in state.extents.iter().zip(&next.extents) {
            extent.set(builder.emit(size));
        }
    }

    fn append(
        &mut self,
        progress: &Progress<'a>,
        stack: &Carried<'a>,
        row: &Array<'a>,
        name: &str,
    ) {
        let (builder, step) = (self.builder, progress.step.get());
        for (extent, size) in stack.extents.iter().zip(&row.extents) {
            let (before, size) = (extent.get(), builder.emit(size));
            let message = message!(
                "the rows of a loop must have one shape, got sizes of ",
                " and ",
                ""
            );
            let differs = step.above(0) & before.differs(size);
            self.tir
                .checks
                .trap_if(differs, DiagnosticKind::Trap, &[before, size], message);
            extent.set(size);
        }
        let bytes = builder.emit(&self.bytes_of(row));
        let used = step * bytes;
        self.reserve(progress, stack, used + bytes, |this, capacity| {
            let larger = this.tir.allocate(&builder.atom(capacity), None, name);
            let (to, from) = (larger.reg, stack.address.get().reg);
            builder.push(InstKind::CopyBytes {
                to,
                from,
                bytes: used.reg,
            });
            stack.address.set(larger);
        });
        self.copy_array(stack.address.get().offset(used), row);
    }
}
