//! The C expression for each operation. `operations.c` defines the names that they use.

use crate::lir::{
    Address, BinaryOp, Comparison, Function, InstKind, Lane, Op, Packing, Reg, Storage, Type,
    UnaryOp,
};

pub(super) fn c_type(ty: Type) -> &'static str {
    match (ty.lane, ty.is_vector()) {
        (Lane::F32, true) => "tlF32x4",
        (Lane::F64, true) => "tlF64x2",
        (Lane::I64, true) => "tlU64x2",
        (_, true) => "tlU32x4",
        (Lane::I32, _) => "uint32_t",
        (Lane::I64, _) => "uint64_t",
        (Lane::F32, _) => "float",
        (Lane::F64, _) => "double",
        (Lane::Ptr, _) => "uintptr_t",
    }
}

pub(super) fn name(reg: Reg) -> String {
    format!("r{}", reg.0)
}

/// The register, read as signed if it is an integer.
pub(super) fn signed(function: &Function, reg: Reg) -> String {
    let ty = function.ty(reg);
    let cast = match ty.lane {
        Lane::I32 if ty.is_vector() => "(tlI32x4)",
        Lane::I32 => "(int32_t)",
        Lane::I64 => "(int64_t)",
        _ => "",
    };
    format!("{cast}{}", name(reg))
}

fn stored_type(storage: Storage, ty: Type) -> &'static str {
    let (scalar, vector) = match storage {
        Storage::Whole | Storage::F16 => return c_type(ty),
        Storage::I8 => ("int8_t", "tlI8x4"),
        Storage::U8 => ("uint8_t", "tlU8x4"),
        Storage::I16 => ("int16_t", "tlI16x4"),
        Storage::U16 => ("uint16_t", "tlU16x4"),
    };
    if ty.is_vector() { vector } else { scalar }
}

/// C converts a scalar as it assigns it, but a vector only when asked.
fn converted(value: String, storage: Storage, ty: Type, to: &str) -> String {
    if ty.is_vector() && storage != Storage::Whole {
        format!("__builtin_convertvector({value}, {to})")
    } else {
        value
    }
}

/// The statement that stores `value`, of type `ty`.
pub(super) fn store(address: Address, storage: Storage, ty: Type, value: Reg) -> String {
    let value = converted(name(value), storage, ty, stored_type(storage, ty));
    format!("{} = {value};", place(address, storage, ty))
}

/// Stands for an instruction that [`is_beyond_c`], and so was refused before any was written. It does not compile.
pub(super) const BEYOND_C: &str = "TL_NOT_IN_C";

/// Whether `inst` is only for machines with more than C's 128-bit vectors offer.
pub(super) fn is_beyond_c(inst: &InstKind) -> bool {
    matches!(
        inst,
        InstKind::Store(_, Storage::F16, _)
            | InstKind::MaskedStore(..)
            | InstKind::Set(_, Op::MaskedLoad(..))
            | InstKind::Set(
                _,
                Op::Load(_, Storage::F16)
                    | Op::Unary(UnaryOp::RoundToHalf, _)
                    | Op::DotAdd(Packing::Bytes, ..)
            )
    )
}

/// The memory at `address`, as something to read or assign.
fn place(address: Address, storage: Storage, ty: Type) -> String {
    let stored = stored_type(storage, ty);
    match address.offset {
        0 => format!("TL_AT({stored}, {})", name(address.base)),
        offset => format!("TL_AT({stored}, {} + {offset})", name(address.base)),
    }
}

fn lanes(ty: Type, lane: impl Fn(usize) -> String) -> String {
    format!(
        "({}){{{}}}",
        c_type(ty),
        tirlab_ir::join((0..ty.lanes.into()).map(lane))
    )
}

fn constant(ty: Type, bits: u64) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match ty.lane {
        _ if ty.is_vector() => lanes(ty, |_| constant(ty.with_lanes(1), bits)),
        Lane::F32 if single.is_finite() => format!("{single:?}f"),
        Lane::F64 if double.is_finite() => format!("{double:?}"),
        Lane::F32 => format!("TL_BITS(float, uint32_t, {bits:#x}u)"),
        Lane::F64 => format!("TL_BITS(double, uint64_t, {bits:#x}u)"),
        Lane::I32 => format!("{}u", bits as u32),
        Lane::I64 | Lane::Ptr => format!("{bits}u"),
    }
}

/// The value of `op`, of type `ty`.
pub(super) fn expression(function: &Function, ty: Type, op: Op) -> String {
    let to = c_type(ty);
    match op {
        Op::Const(bits) => constant(ty, bits),
        Op::Copy(value) => name(value),
        Op::Unary(op, value) => unary(op, ty, &name(value)),
        Op::Binary(op, a, b) => binary(function, op, a, b),
        Op::MulAdd(a, b, c) => format!("{} * {} + {}", name(a), name(b), name(c)),
        Op::DotAdd(_, a, b, c) => format!("TL_DOT({}, {}) + {}", name(a), name(b), name(c)),
        Op::Compare(comparison, a, b) => {
            let [a, b] = [a, b].map(|reg| match comparison {
                Comparison::Lt | Comparison::Le => signed(function, reg),
                _ => name(reg),
            });
            let sign = match comparison {
                Comparison::Eq => "==",
                Comparison::Ne => "!=",
                Comparison::Lt | Comparison::LtU => "<",
                Comparison::Le | Comparison::LeU => "<=",
            };
            format!("({to})({a} {sign} {b})")
        }
        Op::Select(condition, a, b) => select(
            ty,
            function.ty(condition).is_vector(),
            &name(condition),
            a,
            b,
        ),
        Op::Convert {
            value,
            signed: is_signed,
        } => convert(function, value, ty, is_signed),
        Op::Bitcast(value) => format!(
            "TL_BITS({to}, {}, {})",
            c_type(function.ty(value)),
            name(value)
        ),
        Op::Splat(value) => lanes(ty, |_| name(value)),
        Op::Extract(vector, lane) => format!("{}[{lane}]", name(vector)),
        Op::Insert(vector, at, value) => lanes(ty, |lane| {
            if lane == usize::from(at) {
                name(value)
            } else {
                format!("{}[{lane}]", name(vector))
            }
        }),
        Op::Shuffle(a, b, picks) => lanes(ty, |lane| {
            format!(
                "{}[{}]",
                name(if picks[lane] < 4 { a } else { b }),
                picks[lane] % 4
            )
        }),
        Op::Offset(base, bytes) => format!("{} + {}", name(base), name(bytes)),
        Op::Load(address, storage) => converted(place(address, storage, ty), storage, ty, to),
        Op::MaskedLoad(..) => BEYOND_C.to_owned(),
        Op::Constant(index) => format!("(uintptr_t)tlConstants[{index}]"),
        Op::Allocate(bytes) => format!("tlAllocate(context, {})", name(bytes)),
        Op::Output(index, bytes) => format!("tlOutput(context, {index}, {})", name(bytes)),
    }
}

fn convert(function: &Function, value: Reg, ty: Type, is_signed: bool) -> String {
    let to = c_type(ty);
    let source = if is_signed {
        signed(function, value)
    } else {
        name(value)
    };
    match (
        function.ty(value).is_float() && !ty.is_float(),
        ty.is_vector(),
    ) {
        (true, true) => format!("(tlU32x4)TL_LANES(tlI32x4, tlToI32, {source})"),
        (true, false) => format!(
            "tlTo{}{}({source})",
            if is_signed { 'I' } else { 'U' },
            ty.lane_bits()
        ),
        (false, true) => format!(
            "__builtin_convertvector({}, tlF32x4)",
            signed(function, value)
        ),
        (false, false) => format!("({to}){source}"),
    }
}

fn select(ty: Type, by_lane: bool, condition: &str, a: Reg, b: Reg) -> String {
    let (a, b) = (name(a), name(b));
    if by_lane {
        format!("TL_SELECT({}, {condition}, {a}, {b})", c_type(ty))
    } else {
        format!("{condition} ? {a} : {b}")
    }
}

fn unary(op: UnaryOp, ty: Type, value: &str) -> String {
    let bits = ty.lane_bits();
    match op {
        UnaryOp::Neg => format!("-{value}"),
        UnaryOp::Clz => format!(
            "{value} ? __builtin_clzll({value}) - {} : {bits}",
            64 - bits
        ),
        UnaryOp::Popcount => format!("__builtin_popcountll({value})"),
        _ if ty.is_vector() => lanes(ty, |lane| format!("tl{op:?}F{bits}({value}[{lane}])")),
        _ => format!("tl{op:?}F{bits}({value})"),
    }
}

fn binary(function: &Function, op: BinaryOp, a: Reg, b: Reg) -> String {
    let ty = function.ty(a);
    let sign = match op {
        BinaryOp::Add => "+",
        BinaryOp::Sub => "-",
        BinaryOp::Mul => "*",
        BinaryOp::Div | BinaryOp::DivU => "/",
        BinaryOp::Rem | BinaryOp::RemU => "%",
        BinaryOp::Min => "<",
        BinaryOp::Max => ">",
        BinaryOp::And => "&",
        BinaryOp::Or => "|",
        BinaryOp::Xor => "^",
        BinaryOp::Shl => "<<",
        BinaryOp::Shr | BinaryOp::ShrU => ">>",
    };
    let as_signed = || format!("{} {sign} {}", signed(function, a), signed(function, b));
    match op {
        BinaryOp::Min | BinaryOp::Max => select(ty, ty.is_vector(), &as_signed(), a, b),
        BinaryOp::Div | BinaryOp::Rem | BinaryOp::Shr if !ty.is_float() => {
            format!("({})({})", c_type(ty), as_signed())
        }
        _ => format!("{} {sign} {}", name(a), name(b)),
    }
}
