//! Runs the instructions of a [`Trace`](super::Trace) against a module.

mod buffers;
mod calls;
mod sampling;
pub(crate) mod signatures;
mod value;

use value::Value;

use super::state::refuse;
use super::{Argument, IndexMap, Instruction, Schedule, Step};
use tirlab_ir::tir::{Block, Loop, PrimFunc};
use tirlab_ir::{Attr, Module, Name};
use tirlab_source::{Diagnostic, Result};

/// Each primitive keeps a stage, and takes time in proportion to its kernel.
const MOST_PRIMITIVES: usize = 20_000;

/// A module that is being scheduled, one instruction at a time.
pub struct Replay {
    module: Module,
    /// One for each kernel that the trace has named. Handles say which they belong to.
    schedules: Vec<Schedule>,
    working_on: Option<Name>,
    intrinsics: Vec<(Name, [PrimFunc; 2])>,
    /// What each [`Argument::Handle`] stands for.
    handles: Vec<Value>,
    primitives: usize,
}

impl Replay {
    /// Starts from `module`.
    pub fn new(module: Module) -> Replay {
        Replay {
            module,
            schedules: Vec::new(),
            working_on: None,
            intrinsics: Vec::new(),
            handles: Vec::new(),
            primitives: 0,
        }
    }

    /// The module as the instructions so far have left it.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Gives the instruction's result, and its step if it changed the module.
    pub fn run(&mut self, instruction: &Instruction) -> Result<(Argument, Option<Step>)> {
        let none = Argument::Literal(Attr::None);
        match instruction {
            Instruction::Call(call) => {
                self.primitives += 1;
                if self.primitives > MOST_PRIMITIVES {
                    let message =
                        format!("the schedule has more than {MOST_PRIMITIVES} primitives");
                    return Err(Diagnostic::limit(call.span, message));
                }
                let (result, step) = self
                    .primitive(call)
                    .map_err(|error| error.or_at(call.span))?;
                Ok((self.export(result), step))
            }
            Instruction::Intrinsic(name, functions) => {
                self.intrinsics.push((name.clone(), (**functions).clone()));
                Ok((none, None))
            }
            Instruction::Finished(step) => {
                self.module = step.module.clone();
                self.schedules.clear();
                self.handles.clear();
                Ok((none, Some((**step).clone())))
            }
            Instruction::Failure(error) => Err(error.clone()),
        }
    }

    /// The loop that a handle stands for, if it is a loop's and that is still there.
    pub fn loop_of(&self, handle: usize) -> Option<Loop> {
        match self.handles.get(handle)? {
            Value::Loop(kernel, found) => self.schedules[*kernel].loop_(*found).ok(),
            _ => None,
        }
    }

    /// The block that a handle stands for, if it is a block's and that is still there.
    pub fn block_of(&self, handle: usize) -> Option<Block> {
        match self.handles.get(handle)? {
            Value::Block(kernel, found) => self.schedules[*kernel].block(*found).ok(),
            _ => None,
        }
    }

    fn import(&self, argument: &Argument) -> Result<Value> {
        Ok(match argument {
            Argument::Literal(value) => Value::Literal(value.clone()),
            Argument::List(items) => Value::List(
                items
                    .iter()
                    .map(|item| self.import(item))
                    .collect::<Result<_>>()?,
            ),
            Argument::Function(maps) => Value::Lambda(maps.clone()),
            Argument::Handle(position) => match self.handles.get(*position) {
                Some(handle) => handle.clone(),
                None => {
                    refuse!("the schedule was written for a kernel with other loops and blocks")
                }
            },
        })
    }

    fn export(&mut self, value: Value) -> Argument {
        match value {
            Value::Literal(value) => Argument::Literal(value),
            Value::List(items) => {
                Argument::List(items.into_iter().map(|item| self.export(item)).collect())
            }
            handle => {
                self.handles.push(handle);
                Argument::Handle(self.handles.len() - 1)
            }
        }
    }

    /// The index map that a lambda gives for `rank` indices. If it takes another number, the primitive says so.
    fn index_map(&self, lambda: &Value, rank: usize) -> Result<IndexMap> {
        let Value::Lambda(maps) = lambda else {
            refuse!("expected a lambda for the index map, but got {lambda}")
        };
        match maps.iter().find(|map| map.rank() == rank).or(maps.first()) {
            Some(map) => Ok(map.clone()),
            None => refuse!("the index map cannot take {rank} indices"),
        }
    }
}
