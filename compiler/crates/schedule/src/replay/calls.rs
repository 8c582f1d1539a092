//! The way from the arguments of a call to a [`Schedule`].

use super::signatures::bind;
use super::{Replay, Value, sampling};
use crate::motion::LAST;
use crate::state::{refusal, refuse};
use crate::{BlockRef, Call, LoopRef, NodeRef, Schedule, Step, TensorIntrin};
use tirlab_ir::tir::PrimFunc;
use tirlab_ir::{Attr, join};
use tirlab_source::{Diagnostic, Result};

impl Replay {
    /// The result of the call, and its step unless it is a query.
    pub(super) fn primitive(&mut self, call: &Call) -> Result<(Value, Option<Step>)> {
        let name = &call.name;
        let positional = call.arguments.iter().map(|argument| self.import(argument));
        let keywords = call
            .keywords
            .iter()
            .map(|(keyword, argument)| Ok((keyword, self.import(argument)?)));
        let args = bind(
            name,
            positional.collect::<Result<_>>()?,
            keywords.collect::<Result<_>>()?,
        )?;
        if let Some(answer) = self.query(name, &args)? {
            return Ok((answer, None));
        }
        let kernel = self.kernel_of(&args[0])?;
        let result = self.rewrite(kernel, name, &args).map_err(|error| {
            let refused = Diagnostic::new(
                error.kind(),
                error.span(),
                format!("cannot {name}: {error}"),
            );
            error.help().iter().fold(refused, Diagnostic::with_help)
        })?;
        let schedule = &self.schedules[kernel];
        let mut func = schedule.func().clone();
        func.attrs.set(PrimFunc::IS_SCHEDULED, true);
        self.module.set(schedule.name.clone(), func);
        let step = Step {
            name: name.clone(),
            text: call.text.clone(),
            span: call.span,
            module: self.module.clone(),
        };
        Ok((result, Some(step)))
    }

    /// The position of the schedule for the kernel `name`, or for the one that is meant when none is named.
    fn kernel_named(&mut self, name: Option<&str>, block: Option<&str>) -> Result<usize> {
        let kernels = || self.module.prim_funcs();
        let has_block = |func: &PrimFunc| {
            func.body.any(&mut |stmt| {
                stmt.as_block()
                    .is_some_and(|found| Some(&*found.name) == block)
            })
        };
        let found = match name.or(self.working_on.as_deref()) {
            // TVM calls a schedule's one bare function `main`.
            Some("main") if self.module.functions().len() == 1 => kernels().next(),
            Some(name) => kernels().find(|(found, _)| ***found == *name),
            None if kernels().count() == 1 => kernels().next(),
            None => {
                let holders: Vec<_> = kernels().filter(|(_, func)| has_block(func)).collect();
                let main = kernels().find(|(found, _)| &***found == "main");
                match holders[..] {
                    [only] => main.or(Some(only)),
                    _ => main,
                }
            }
        };
        let Some((name, func)) = found else {
            let error = match name.or(self.working_on.as_deref()) {
                Some(name) => refusal(format!("the module has no TIR function `{name}`"))
                    .with_suggestion(name, kernels().map(|(name, _)| name)),
                None => refusal("it is not clear which TIR function to schedule")
                    .with_help("pass func_name, or call sch.work_on(name) first"),
            };
            let names = join(kernels().take(20).map(|(name, _)| name));
            return Err(error.with_help(if names.is_empty() {
                "it has none before its operators are legalized".to_owned()
            } else {
                format!("it has {names}")
            }));
        };
        Ok(self
            .schedules
            .iter()
            .position(|schedule| schedule.name == *name)
            .unwrap_or_else(|| {
                self.schedules
                    .push(Schedule::new(name.clone(), PrimFunc::clone(func)));
                self.schedules.len() - 1
            }))
    }

    fn kernel_of(&mut self, value: &Value) -> Result<usize> {
        match value {
            Value::Block(kernel, _) | Value::Loop(kernel, _) => Ok(*kernel),
            Value::List(items) if !items.is_empty() => self.kernel_of(&items[0]),
            Value::Literal(Attr::Str(block)) => self.kernel_named(None, Some(block)),
            _ => refuse!("expected a block or a loop, but got {value}"),
        }
    }

    pub(super) fn block(&mut self, kernel: usize, value: &Value) -> Result<BlockRef> {
        match value {
            Value::Block(found, block) if *found == kernel => Ok(*block),
            Value::Literal(Attr::Str(name)) => self.schedules[kernel].get_block(name),
            _ => refuse!(
                "expected a block of kernel `{}`, but got {value}",
                self.schedules[kernel].name
            ),
        }
    }

    pub(super) fn loop_(&self, kernel: usize, value: &Value) -> Result<LoopRef> {
        match value {
            Value::Loop(found, target) if *found == kernel => Ok(*target),
            _ => refuse!(
                "expected a loop of kernel `{}`, but got {value}",
                self.schedules[kernel].name
            ),
        }
    }

    fn node(&mut self, kernel: usize, value: &Value) -> Result<NodeRef> {
        Ok(if matches!(value, Value::Loop(..)) {
            self.loop_(kernel, value)?.into()
        } else {
            self.block(kernel, value)?.into()
        })
    }

    /// Answers a call that changes no kernel. `None` means that it is not one.
    fn query(&mut self, name: &str, args: &[Value]) -> Result<Option<Value>> {
        Ok(Some(match name {
            "enter_postproc" | "seed" => Value::NONE,
            "reorder" if args[0].clone().into_list()?.is_empty() => Value::NONE,
            "sample_categorical" => sampling::categorical(&args[0], &args[2])?,
            "can_decompose_padding" => {
                let kernel = self.kernel_of(&args[0])?;
                let (block, target) =
                    (self.block(kernel, &args[0])?, self.loop_(kernel, &args[1])?);
                Value::Literal(
                    self.schedules[kernel]
                        .can_decompose_padding(block, target)
                        .into(),
                )
            }
            "work_on" => {
                let kernel = self.kernel_named(Some(args[0].text()?), None)?;
                self.working_on = Some(self.schedules[kernel].name.clone());
                Value::NONE
            }
            "get_block" | "get_sblock" => {
                let func = if args[1].is_none() {
                    None
                } else {
                    Some(args[1].text()?)
                };
                let kernel = self.kernel_named(func, Some(args[0].text()?))?;
                Value::Block(kernel, self.block(kernel, &args[0])?)
            }
            "sample_perfect_tile" | "sample_partitioned_tile" => {
                let kernel = self.kernel_of(&args[0])?;
                let innermost = match args[2].optional_int()? {
                    Some(most) if name == "sample_perfect_tile" => most,
                    _ => sampling::MAX_INNERMOST_FACTOR,
                };
                let factors = sampling::perfect_tile(
                    &self.schedules[kernel],
                    self.loop_(kernel, &args[0])?,
                    args[1].count()?,
                    innermost,
                    &args[args.len() - 1],
                )?;
                Value::List(
                    factors
                        .into_iter()
                        .map(|factor| Value::Literal(factor.map_or(Attr::None, Attr::Int)))
                        .collect(),
                )
            }
            _ if name.starts_with("get_") || name == "sample_compute_location" => {
                let kernel = self.kernel_of(&args[0])?;
                let blocks = |blocks: Vec<BlockRef>| {
                    Value::List(
                        blocks
                            .into_iter()
                            .map(|block| Value::Block(kernel, block))
                            .collect(),
                    )
                };
                if name == "get_child_blocks" {
                    let parent = self.node(kernel, &args[0])?;
                    return Ok(Some(blocks(
                        self.schedules[kernel].get_child_blocks(parent)?,
                    )));
                }
                let block = self.block(kernel, &args[0])?;
                let schedule = &mut self.schedules[kernel];
                match name {
                    "get_loops" => loops(kernel, schedule.get_loops(block)?),
                    "get_producers" => blocks(schedule.get_producers(block)?),
                    "get_consumers" => blocks(schedule.get_consumers(block)?),
                    "get_output_blocks" => blocks(schedule.get_output_blocks(block)?),
                    _ => sampling::compute_location(
                        schedule,
                        kernel,
                        block,
                        args[1].optional_int()?.unwrap_or(-1),
                    )?,
                }
            }
            _ => return Ok(None),
        }))
    }

    fn rewrite(&mut self, kernel: usize, name: &str, args: &[Value]) -> Result<Value> {
        match name {
            "fuse" | "reorder" => {
                let targets = args[0].each(|target| self.loop_(kernel, target))?;
                if name == "fuse" {
                    return Ok(Value::Loop(kernel, self.schedules[kernel].fuse(&targets)?));
                }
                self.schedules[kernel].reorder(&targets)?;
            }
            "merge" => {
                let targets = args[0].each(|target| self.loop_(kernel, target))?;
                return Ok(Value::Loop(kernel, self.schedules[kernel].merge(&targets)?));
            }
            "read_at" | "write_at" => return self.cache_at(kernel, name == "write_at", args),
            "split" | "loop_partition" | "parallel" | "vectorize" | "unroll" | "bind"
            | "rfactor" | "blockize" => {
                let target = self.loop_(kernel, &args[0])?;
                let schedule = &mut self.schedules[kernel];
                match name {
                    "split" => {
                        return Ok(loops(
                            kernel,
                            schedule.split(target, &args[1].each(Value::optional_int)?)?,
                        ));
                    }
                    "loop_partition" => {
                        return Ok(loops(
                            kernel,
                            schedule.loop_partition(target, &args[1].each(Value::optional_int)?)?,
                        ));
                    }
                    "rfactor" => {
                        return Ok(Value::Block(
                            kernel,
                            schedule.rfactor(target, args[1].int()?)?,
                        ));
                    }
                    "blockize" => return Ok(Value::Block(kernel, schedule.blockize(target)?)),
                    "parallel" => schedule.parallel(target)?,
                    "vectorize" => schedule.vectorize(target)?,
                    "unroll" => schedule.unroll(target)?,
                    _ => schedule.bind(target, args[1].text()?)?,
                }
            }
            "annotate" | "unannotate" | "add_unit_loop" | "tensorize" => {
                let target = self.node(kernel, &args[0])?;
                match name {
                    "annotate" => {
                        self.schedules[kernel].annotate(target, args[1].text()?, args[2].attr()?)?
                    }
                    "unannotate" => self.schedules[kernel].unannotate(target, args[1].text()?)?,
                    "add_unit_loop" => {
                        return Ok(Value::Loop(
                            kernel,
                            self.schedules[kernel].add_unit_loop(target)?,
                        ));
                    }
                    _ => {
                        let intrinsic = self.intrinsic(args[1].text()?)?;
                        self.schedules[kernel].tensorize(target, &intrinsic)?;
                    }
                }
            }
            _ => {
                let block = self.block(kernel, &args[0])?;
                return self.rewrite_block(kernel, block, name, args);
            }
        }
        Ok(Value::NONE)
    }

    fn rewrite_block(
        &mut self,
        kernel: usize,
        block: BlockRef,
        name: &str,
        args: &[Value],
    ) -> Result<Value> {
        match (name, args.get(1)) {
            ("compute_inline", _) | ("compute_at", Some(Value::Inline)) => {
                self.schedules[kernel].compute_inline(block)?
            }
            ("reverse_compute_inline", _) | ("reverse_compute_at", Some(Value::Inline)) => {
                self.schedules[kernel].reverse_compute_inline(block)?
            }
            ("compute_at" | "reverse_compute_at", Some(Value::Root)) => {}
            ("compute_at" | "reverse_compute_at", _) => {
                let target = self.loop_(kernel, &args[1])?;
                let primitive = if name == "compute_at" {
                    Schedule::compute_at_index
                } else {
                    Schedule::reverse_compute_at_index
                };
                primitive(
                    &mut self.schedules[kernel],
                    block,
                    target,
                    args[2].flag()?,
                    args[3].optional_int()?.unwrap_or(LAST),
                )?;
            }
            ("decompose_reduction", _) => {
                let target = self.loop_(kernel, &args[1])?;
                return Ok(Value::Block(
                    kernel,
                    self.schedules[kernel].decompose_reduction(block, target)?,
                ));
            }
            ("decompose_padding", _) => {
                let target = self.loop_(kernel, &args[1])?;
                let fill = self.schedules[kernel].decompose_padding(block, target)?;
                return Ok(Value::Block(kernel, fill));
            }
            ("fuse_reduction_epilogue", _) => {
                let epilogue = self.block(kernel, &args[1])?;
                self.schedules[kernel].fuse_reduction_epilogue(block, epilogue)?;
            }
            ("pad_einsum", _) => {
                self.schedules[kernel].pad_einsum(block, &args[1].each(Value::int)?)?
            }
            ("reorder_block_iter_var", _) => self.schedules[kernel]
                .reorder_block_iter_var(block, &args[1].each(Value::count)?)?,
            ("transform_block_layout", _) => {
                let map =
                    self.index_map(&args[1], self.schedules[kernel].block(block)?.iters.len())?;
                self.schedules[kernel].transform_block_layout(block, &map)?;
            }
            _ => return self.rewrite_buffer(kernel, block, name, args),
        }
        Ok(Value::NONE)
    }

    fn intrinsic(&self, name: &str) -> Result<TensorIntrin> {
        match self.intrinsics.iter().rfind(|(known, _)| &**known == name) {
            Some((_, [description, implementation])) => TensorIntrin::new(name, description.clone(), implementation.clone()),
            None if let Some(built_in) = TensorIntrin::wmma(name) => Ok(built_in),
            None => Err(refusal(format!("no tensor intrinsic is registered as `{name}`"))
                .with_suggestion(name, self.intrinsics.iter().map(|(known, _)| known))
                .with_help("register it in the same text, with TensorIntrin.register(name, description, implementation)")),
        }
    }
}

fn loops(kernel: usize, loops: Vec<LoopRef>) -> Value {
    Value::List(
        loops
            .into_iter()
            .map(|found| Value::Loop(kernel, found))
            .collect(),
    )
}
