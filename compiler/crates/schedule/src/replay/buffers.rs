//! The calls of the primitives that work on a buffer of a block.

use super::{Replay, Value};
use crate::layout::numbered_buffers;
use crate::state::refuse;
use crate::{BlockRef, BufferIndex};
use tirlab_ir::Attr;
use tirlab_ir::tir::{Callee, ExprKind, PrimFunc};
use tirlab_source::Result;

fn read_or_write(is_write: bool, position: usize) -> BufferIndex {
    if is_write {
        BufferIndex::Write(position)
    } else {
        BufferIndex::Read(position)
    }
}

/// Reads TVM's `buf_type`.
fn names_a_write(value: &Value) -> Result<bool> {
    match value.text()? {
        "read" => Ok(false),
        "write" => Ok(true),
        _ => refuse!("expected \"read\" or \"write\", but got {value}"),
    }
}

impl Replay {
    pub(super) fn rewrite_buffer(
        &mut self,
        kernel: usize,
        block: BlockRef,
        name: &str,
        args: &[Value],
    ) -> Result<Value> {
        match name {
            "transform_layout" => self.transform_layout(kernel, block, args)?,
            "set_scope" => {
                let index = self.buffer_position(kernel, block, &args[1], true)?;
                self.schedules[kernel].set_scope(block, index, args[2].text()?)?;
            }
            "storage_align" => {
                let (index, axis) = (args[1].count()?, args[2].int()?);
                let (factor, offset) = (args[3].int()?, args[4].int()?);
                self.schedules[kernel].storage_align(block, index, axis, factor, offset)?;
            }
            "rolling_buffer" => self.schedules[kernel].rolling_buffer(block, args[1].count()?)?,
            "unsafe_set_dtype" => {
                let (index, dtype) = (args[1].count()?, args[2].dtype()?);
                self.schedules[kernel].unsafe_set_dtype(block, index, dtype)?;
            }
            "unsafe_hide_buffer_access" => {
                let (is_write, positions) = (names_a_write(&args[1])?, args[2].each(Value::count)?);
                self.schedules[kernel].unsafe_hide_buffer_access(block, is_write, &positions)?;
            }
            "annotate_buffer_access" => {
                let index = read_or_write(names_a_write(&args[2])?, args[1].count()?);
                let rank = self.schedules[kernel].block(block)?.iters.len();
                let bounds = self.index_map(&args[3], rank)?;
                self.schedules[kernel].annotate_buffer_access(block, index, &bounds)?;
            }
            "cache_inplace" | "cache_index" => {
                let made = if name == "cache_inplace" {
                    let index = self.buffer_position(kernel, block, &args[1], false)?;
                    self.schedules[kernel].cache_inplace(block, index, args[2].text()?)?
                } else {
                    let threshold = if args[2].is_none() {
                        0
                    } else {
                        args[2].count()?
                    };
                    self.schedules[kernel].cache_index(block, args[1].text()?, threshold)?
                };
                let made = made.into_iter().map(|block| Value::Block(kernel, block));
                return Ok(Value::List(made.collect()));
            }
            _ => return Ok(Value::Block(kernel, self.cache(kernel, block, name, args)?)),
        }
        Ok(Value::NONE)
    }

    /// The primitives that make one copying block.
    fn cache(
        &mut self,
        kernel: usize,
        block: BlockRef,
        name: &str,
        args: &[Value],
    ) -> Result<BlockRef> {
        if name == "reindex" {
            let index = self.buffer_index(kernel, block, &args[1])?;
            return self.schedules[kernel].reindex(block, index);
        }
        let is_write = name.ends_with("_write");
        let position = self.buffer_position(kernel, block, &args[1], is_write)?;
        let scope = args[2].text()?;
        if name.starts_with("reindex_") {
            let rank = self.schedules[kernel].block(block)?.iters.len();
            let (index, map) = (
                read_or_write(is_write, position),
                self.index_map(&args[3], rank)?,
            );
            return self.schedules[kernel].reindex_cache(block, index, scope, &map);
        }
        let consumers = if args[3].is_none() {
            Vec::new()
        } else {
            args[3].each(|consumer| self.block(kernel, consumer))?
        };
        let schedule = &mut self.schedules[kernel];
        if is_write {
            schedule.cache_write_for(block, position, scope, &consumers)
        } else {
            schedule.cache_read_for(block, position, scope, &consumers)
        }
    }

    /// `read_at` and `write_at`, which take the loop first.
    pub(super) fn cache_at(
        &mut self,
        kernel: usize,
        is_write: bool,
        args: &[Value],
    ) -> Result<Value> {
        let (target, block) = (self.loop_(kernel, &args[0])?, self.block(kernel, &args[1])?);
        let index = read_or_write(is_write, args[2].count()?);
        let copy = self.schedules[kernel].cache_at(target, block, index, args[3].text()?)?;
        Ok(Value::Block(kernel, copy))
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

    /// A buffer of a block, given by its name, `("read", position)` or `("write", position)`.
    fn buffer_index(&self, kernel: usize, block: BlockRef, value: &Value) -> Result<BufferIndex> {
        Ok(match value {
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
        })
    }

    fn transform_layout(&mut self, kernel: usize, block: BlockRef, args: &[Value]) -> Result<()> {
        let index = self.buffer_index(kernel, block, &args[1])?;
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
}
