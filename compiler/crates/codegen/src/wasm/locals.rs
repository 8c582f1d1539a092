//! Gives each register a local. Engines allow 50,000 in a function, so short-lived registers share theirs.

use wasm_encoder::ValType;

use crate::lir::{Function, Inst, InstKind, Lane, Op, Reg, Storage, Type};
use tirlab_ir::Map;

pub(super) fn value_type(ty: Type) -> ValType {
    match ty.lane {
        _ if ty.is_vector() => ValType::V128,
        Lane::I32 | Lane::Ptr => ValType::I32,
        Lane::I64 => ValType::I64,
        Lane::F32 => ValType::F32,
        Lane::F64 => ValType::F64,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Local(u32),
    /// A scalar that is loaded only to be splatted, and so is loaded into every lane of this local.
    Splatted(u32),
    /// A scalar constant, written out at each use.
    Literal(u64),
}

pub(super) struct Locals {
    pub(super) homes: Vec<Home>,
    /// The locals after the parameters.
    pub(super) types: Vec<ValType>,
    params: u32,
    free: Map<ValType, Vec<u32>>,
}

/// A list of instructions, and the position reached in it.
type Cursor = (*const Inst, usize);

#[derive(Clone, Default)]
struct Life {
    sets: u32,
    /// The depth of the list that sets it, and the last instruction of that list to hold a use.
    scope: Option<(usize, Cursor)>,
    /// Whether it is read outside that list, or before it is set.
    outlives: bool,
    has_scalar_use: bool,
}

impl Locals {
    pub(super) fn of(function: &Function) -> Locals {
        let mut lives = vec![Life::default(); function.regs.len()];
        observe(&function.body, &mut Vec::new(), &mut lives);
        let params = function.params as u32;
        let homes = (0..function.regs.len() as u32)
            .map(|reg| Home::Local(if reg < params { reg } else { u32::MAX }));
        let mut locals = Locals {
            homes: homes.collect(),
            types: Vec::new(),
            params,
            free: Map::default(),
        };
        locals.assign(function, &function.body, &lives);
        locals
    }

    pub(super) fn fresh(&mut self, ty: ValType) -> u32 {
        self.types.push(ty);
        self.params + self.types.len() as u32 - 1
    }

    fn assign(&mut self, function: &Function, body: &[Inst], lives: &[Life]) {
        let mut dying: Map<usize, Vec<(ValType, u32)>> = Map::default();
        for (position, inst) in body.iter().enumerate() {
            if let Some(reg) = inst
                .result()
                .filter(|reg| self.homes[reg.index()] == Home::Local(u32::MAX))
            {
                let (life, ty) = (&lives[reg.index()], function.ty(reg));
                let only_value = match inst.kind {
                    InstKind::Set(_, op) if life.sets == 1 && !ty.is_vector() => Some(op),
                    _ => None,
                };
                self.homes[reg.index()] = if let Some(Op::Const(bits)) = only_value {
                    Home::Literal(bits)
                } else {
                    let is_splatted = matches!(only_value, Some(Op::Load(_, Storage::Whole)))
                        && !life.has_scalar_use
                        && ty.lane_bits() == 32;
                    let ty = if is_splatted {
                        ValType::V128
                    } else {
                        value_type(ty)
                    };
                    let local = match life.scope {
                        Some((_, (_, last))) if life.sets == 1 && !life.outlives => {
                            let local = self
                                .free
                                .entry(ty)
                                .or_default()
                                .pop()
                                .unwrap_or_else(|| self.fresh(ty));
                            dying.entry(last).or_default().push((ty, local));
                            local
                        }
                        _ => self.fresh(ty),
                    };
                    if is_splatted {
                        Home::Splatted(local)
                    } else {
                        Home::Local(local)
                    }
                };
            }
            inst.bodies()
                .for_each(|inner| self.assign(function, inner, lives));
            for (ty, local) in dying.remove(&position).unwrap_or_default() {
                self.free.entry(ty).or_default().push(local);
            }
        }
    }
}

fn observe(body: &[Inst], path: &mut Vec<Cursor>, lives: &mut [Life]) {
    let depth = path.len();
    for (position, inst) in body.iter().enumerate() {
        path.push((body.as_ptr(), position));
        inst.for_each_operand(|reg: Reg| {
            let life = &mut lives[reg.index()];
            life.has_scalar_use |= !matches!(inst.kind, InstKind::Set(_, Op::Splat(_)));
            match &mut life.scope {
                Some((depth, last)) if path.get(*depth).is_some_and(|here| here.0 == last.0) => {
                    *last = path[*depth]
                }
                _ => life.outlives = true,
            }
        });
        if let Some(reg) = inst.result() {
            let life = &mut lives[reg.index()];
            life.sets += 1;
            life.scope = Some((depth, path[depth]));
        }
        inst.bodies().for_each(|inner| observe(inner, path, lives));
        path.pop();
    }
}
