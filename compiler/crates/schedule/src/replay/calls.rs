//! The Python signature of each primitive, and the way from its arguments to a [`Schedule`].

use super::{Replay, Value, sampling};
use crate::layout::numbered_buffers;
use crate::motion::LAST;
use crate::state::{refusal, refuse};
use crate::{BlockRef, BufferIndex, Call, LoopRef, NodeRef, Schedule, Step, TensorIntrin};
use tirlab_ir::tir::{Callee, ExprKind, PrimFunc};
use tirlab_ir::{Attr, Name, join};
use tirlab_source::{Diagnostic, Result, Span};

/// Parameters in order. `?` marks one that may be left out, `*` one that takes all positional arguments,
/// and `|` another spelling.
const SIGNATURES: &[(&str, &str)] = &[
    ("add_unit_loop", "block_or_loop"),
    ("annotate", "block_or_loop ann_key ann_val"),
    ("bind", "loop thread_axis"),
    ("blockize", "target|loop ?preserve_unit_iters"),
    (
        "cache_read",
        "block read_buffer_index storage_scope ?consumer_blocks",
    ),
    (
        "cache_write",
        "block write_buffer_index storage_scope ?consumer_blocks",
    ),
    ("compute_at", "block loop ?preserve_unit_loops ?index"),
    ("compute_inline", "block"),
    ("decompose_reduction", "block loop"),
    ("enter_postproc", ""),
    ("fuse", "*loops ?preserve_unit_iters"),
    ("get_block", "name ?func_name"),
    ("get_child_blocks", "block_or_loop|block|loop"),
    ("get_consumers", "block"),
    ("get_loops", "block"),
    ("get_output_blocks", "scope_block|block"),
    ("get_producers", "block"),
    ("get_sblock", "name ?func_name"),
    ("loop_partition", "loop factors ?preserve_unit_iters"),
    ("pad_einsum", "block padding"),
    ("parallel", "loop"),
    ("reorder", "*loops"),
    ("reorder_block_iter_var", "block new_order"),
    (
        "reverse_compute_at",
        "block loop ?preserve_unit_loops ?index",
    ),
    ("reverse_compute_inline", "block"),
    ("rfactor", "loop factor_axis"),
    ("sample_categorical", "candidates probs ?decision"),
    ("sample_compute_location", "block ?decision"),
    (
        "sample_partitioned_tile",
        "loop n ?partition_pos ?innerpart_factor ?decision",
    ),
    (
        "sample_perfect_tile",
        "loop n ?max_innermost_factor ?decision",
    ),
    ("seed", "seed"),
    ("set_scope", "block buffer_index storage_scope"),
    (
        "split",
        "loop factors ?preserve_unit_iters ?disable_predication",
    ),
    ("storage_align", "block buffer_index axis factor offset"),
    (
        "tensorize",
        "block_or_loop tensor_intrin ?preserve_unit_iters",
    ),
    ("transform_block_layout", "block index_map"),
    (
        "transform_layout",
        "block buffer index_map ?pad_value ?assume_injective_transform",
    ),
    ("unannotate", "block_or_loop ann_key"),
    ("unroll", "loop"),
    ("vectorize", "loop"),
    ("work_on", "func_name"),
];

/// The names of the methods of a schedule that a script may call.
pub fn primitives() -> impl Iterator<Item = &'static str> {
    SIGNATURES.iter().map(|(name, _)| *name)
}

/// TVM's other methods of a schedule.
const UNSUPPORTED: &str = "annotate_buffer_access cache_index cache_inplace can_decompose_padding copy decompose_padding \
    fuse_reduction_epilogue get get_sref merge read_at reindex reindex_cache_read reindex_cache_write rolling_buffer \
    set_axis_separator unsafe_hide_buffer_access unsafe_set_dtype write_at";

/// One value for each parameter, with `None` for those left out.
fn bind(
    name: &str,
    mut positional: Vec<Value>,
    mut keywords: Vec<(&Name, Value)>,
) -> Result<Vec<Value>> {
    let Some((_, signature)) = SIGNATURES.iter().find(|(found, _)| *found == name) else {
        if UNSUPPORTED.split_whitespace().any(|found| found == name) {
            return Err(Diagnostic::unsupported(
                Span::NONE,
                format!("the schedule method `{name}`"),
            ));
        }
        return Err(refusal(format!("`{name}` is not a schedule primitive"))
            .with_suggestion(name, SIGNATURES.iter().map(|(name, _)| name)));
    };
    if signature.starts_with('*') {
        positional = vec![Value::List(positional)];
    }
    let params: Vec<&str> = signature.split_whitespace().collect();
    let spellings = |param: &'static str| param.trim_start_matches(['?', '*']).split('|');
    if let Some((keyword, _)) = keywords.iter().find(|(keyword, _)| {
        !params
            .iter()
            .skip(positional.len())
            .any(|param| spellings(param).any(|found| found == &***keyword))
    }) {
        let error = refusal(format!(
            "`{name}` has no parameter `{keyword}` left to give"
        ));
        return Err(
            error.with_suggestion(keyword, params.iter().flat_map(|param| spellings(param)))
        );
    }
    if positional.len() > params.len() {
        refuse!(
            "`{name}` takes at most {} arguments, but got {}",
            params.len(),
            positional.len()
        );
    }
    for param in &params[positional.len()..] {
        match keywords
            .iter()
            .position(|(keyword, _)| spellings(param).any(|found| found == &***keyword))
        {
            Some(at) => positional.push(keywords.swap_remove(at).1),
            None if param.starts_with('?') => positional.push(Value::NONE),
            None => refuse!(
                "`{name}` needs the argument `{}`",
                spellings(param).next().unwrap_or_default()
            ),
        }
    }
    Ok(positional)
}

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
            Some(name) => kernels().find(|(found, _)| ***found == *name).or_else(|| {
                kernels()
                    .next()
                    .filter(|_| name == "main" && self.module.functions().len() == 1)
            }),
            None => kernels()
                .find(|(found, _)| &***found == "main")
                .or_else(|| {
                    let mut candidates =
                        kernels().filter(|(_, func)| kernels().nth(1).is_none() || has_block(func));
                    candidates.next().filter(|_| candidates.next().is_none())
                }),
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

    fn block(&mut self, kernel: usize, value: &Value) -> Result<BlockRef> {
        match value {
            Value::Block(found, block) if *found == kernel => Ok(*block),
            Value::Literal(Attr::Str(name)) => self.schedules[kernel].get_block(name),
            _ => refuse!(
                "expected a block of kernel `{}`, but got {value}",
                self.schedules[kernel].name
            ),
        }
    }

    fn loop_(&self, kernel: usize, value: &Value) -> Result<LoopRef> {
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
                let innermost = args[2]
                    .optional_int()?
                    .filter(|_| args.len() == 4)
                    .unwrap_or(16);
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
            ("cache_read" | "cache_write", _) => {
                let consumers = if args[3].is_none() {
                    Vec::new()
                } else {
                    args[3].each(|consumer| self.block(kernel, consumer))?
                };
                let index = self.buffer_position(kernel, block, &args[1], name == "cache_write")?;
                let primitive = if name == "cache_read" {
                    Schedule::cache_read_for
                } else {
                    Schedule::cache_write_for
                };
                return Ok(Value::Block(
                    kernel,
                    primitive(
                        &mut self.schedules[kernel],
                        block,
                        index,
                        args[2].text()?,
                        &consumers,
                    )?,
                ));
            }
            ("set_scope", _) => {
                let index = self.buffer_position(kernel, block, &args[1], true)?;
                self.schedules[kernel].set_scope(block, index, args[2].text()?)?;
            }
            ("storage_align", _) => self.schedules[kernel].storage_align(
                block,
                args[1].count()?,
                args[2].int()?,
                args[3].int()?,
                args[4].int()?,
            )?,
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
            _ => self.transform_layout(kernel, block, args)?,
        }
        Ok(Value::NONE)
    }

    /// A buffer of a block, given by its position or its name.
    fn buffer_position(
        &self,
        kernel: usize,
        block: BlockRef,
        value: &Value,
        is_write: bool,
    ) -> Result<usize> {
        let Value::Literal(Attr::Str(name)) = value else {
            return value.count();
        };
        let block = self.schedules[kernel].block(block)?;
        match numbered_buffers(&block, is_write)
            .iter()
            .position(|buffer| buffer.name == *name)
        {
            Some(position) => Ok(position),
            None => {
                refuse!(
                    "block `{}` does not {} a buffer `{name}`",
                    block.name,
                    if is_write { "write" } else { "read" }
                )
            }
        }
    }

    fn transform_layout(&mut self, kernel: usize, block: BlockRef, args: &[Value]) -> Result<()> {
        let index = match &args[1] {
            Value::List(pair) if pair.len() == 2 && pair[0].text()? == "read" => {
                BufferIndex::Read(pair[1].count()?)
            }
            Value::List(pair) if pair.len() == 2 && pair[0].text()? == "write" => {
                BufferIndex::Write(pair[1].count()?)
            }
            name @ Value::Literal(Attr::Str(_)) => {
                match self.buffer_position(kernel, block, name, true) {
                    Ok(position) => BufferIndex::Write(position),
                    Err(_) => BufferIndex::Read(self.buffer_position(kernel, block, name, false)?),
                }
            }
            other => refuse!(
                "expected a buffer's name, (\"read\", i) or (\"write\", i), but got {other}"
            ),
        };
        let schedule = &self.schedules[kernel];
        let buffer = schedule.buffer(block, index)?;
        let calls_it = |func: &PrimFunc| {
            func.body.any_expr(&mut |expr| matches!(expr.kind(), ExprKind::Call { callee: Callee::Global(name), .. } if *name == schedule.name))
        };
        let has_callers = self.module.graph_functions().next().is_some()
            || self.module.prim_funcs().any(|(_, func)| calls_it(func));
        if has_callers && schedule.func().buffers().any(|param| *param == buffer) {
            refuse!(
                "buffer `{}` is a parameter of `{}`, whose callers pass the old layout",
                buffer.name,
                schedule.name
            );
        }
        let map = self.index_map(&args[2], buffer.rank())?;
        let pad_value = match &args[3] {
            Value::Lambda(maps) => match maps.first().map(|map| map.apply(&[])).as_deref() {
                Some([value]) => Value::Literal(Attr::Expr(value.clone())),
                _ => refuse!("the function for the padding must give one number"),
            },
            other => other.clone(),
        };
        let pad_value = if pad_value.is_none() {
            None
        } else {
            Some(pad_value.float()?)
        };
        self.schedules[kernel].transform_layout_padded(block, index, &map, pad_value)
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
