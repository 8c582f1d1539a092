//! CUDA C++, for NVRTC or nvcc. It includes only CUDA's own headers, and those only for the types that need them.

use indexmap::IndexSet;
use tirlab_ir::tir::{
    Barrier, BinaryOp, Expr, ExprKind, GpuOp, Intrinsic, Matrix, MemoryLevel, MemoryScope,
    PrimFunc, ShuffleKind, Stmt, ThreadAxis, Tile,
};
use tirlab_ir::{DType, Scalar, TypeCode};
use tirlab_source::{Result, Span, unsupported};

use super::code::Code;
use super::expr::{flat_index, operator};
use super::kernel::{Kernel, Memory, addressed};
use super::writer::{Dialect, Place, Writer};

/// What wmma asks of a matrix's address, and more than any vector does.
const ALIGNMENT: u64 = 32;

const MIN: &str =
    "template <class T> __device__ inline T tir_min(T a, T b) { return a < b ? a : b; }";
const MAX: &str =
    "template <class T> __device__ inline T tir_max(T a, T b) { return a > b ? a : b; }";
const FLOOR_DIV: &str = "template <class T> __device__ inline T tir_floor_div(T a, T b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }";
const FLOOR_MOD: &str = "template <class T> __device__ inline T tir_floor_mod(T a, T b) { T r = a % b; return r != 0 && (r < 0) != (b < 0) ? r + b : r; }";
const BITS: &str = "template <class To, class From> __device__ inline To tir_bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }";

#[derive(Default)]
pub(super) struct Cuda {
    headers: IndexSet<&'static str>,
    helpers: IndexSet<&'static str>,
}

impl Cuda {
    /// The type of an element in memory.
    fn stored_type(&mut self, dtype: DType) -> Result<&'static str> {
        Ok(match (dtype.code, dtype.bits) {
            (TypeCode::Bool, _) => "bool",
            (TypeCode::Int, 8) => "signed char",
            (TypeCode::Int, 16) => "short",
            (TypeCode::Int, 32) => "int",
            (TypeCode::Int, 64) => "long long",
            (TypeCode::UInt, 8) => "unsigned char",
            (TypeCode::UInt, 16) => "unsigned short",
            (TypeCode::UInt, 32) => "unsigned",
            (TypeCode::UInt, 64) => "unsigned long long",
            (TypeCode::Float, 16) => self.needing("cuda_fp16.h", "half"),
            (TypeCode::Float, 32) => "float",
            (TypeCode::Float, 64) => "double",
            (TypeCode::BFloat, 16) => self.needing("cuda_bf16.h", "__nv_bfloat16"),
            _ => unsupported!(Span::NONE, "{dtype} in CUDA"),
        })
    }

    /// The type of a value. A bfloat16 is computed in single precision, and rounded when it is stored.
    fn value_type(&mut self, dtype: DType) -> Result<&'static str> {
        self.stored_type(if dtype == DType::BF16 {
            DType::F32
        } else {
            dtype
        })
    }

    fn needing(&mut self, header: &'static str, name: &'static str) -> &'static str {
        self.headers.insert(header);
        name
    }

    fn converted(&mut self, value: &Code, to: DType) -> Result<Code> {
        Ok(value.after(&format!("({})", self.value_type(to)?)))
    }

    fn helper(
        &mut self,
        name: &str,
        definition: &'static str,
        dtype: DType,
        args: &[Code],
    ) -> Result<Code> {
        self.helpers.insert(definition);
        let dtype = self.value_type(dtype)?;
        Ok(Code::call(&format!("{name}<{dtype}>"), args))
    }

    /// A function of `<math.h>`, which CUDA has for float and double.
    fn math(&mut self, name: &str, args: &[Code], dtype: DType) -> Result<Code> {
        if dtype == DType::F64 {
            return Ok(Code::call(name, args));
        }
        if dtype != DType::F16 {
            return Ok(Code::call(&format!("{name}f"), args));
        }
        let args: Vec<Code> = args.iter().map(|arg| arg.after("(float)")).collect();
        self.converted(&Code::call(&format!("{name}f"), &args), dtype)
    }

    fn element(
        &mut self,
        Place {
            memory,
            dtype,
            index,
        }: &Place,
    ) -> Result<Code> {
        if memory.owner.scope.is_fragment() {
            unsupported!(
                Span::NONE,
                "indexing the wmma fragment `{}` in CUDA",
                memory.owner.name
            );
        }
        let name = &memory.name;
        Ok(Code::atom(if memory.element() == *dtype {
            format!("{name}[{index}]")
        } else {
            format!("(({}*){name})[{index}]", self.stored_type(*dtype)?)
        }))
    }

    fn fragment(&mut self, memory: &Memory, kernel: &Kernel) -> Result<String> {
        let (mut shapes, mut layouts) = (IndexSet::new(), IndexSet::new());
        kernel.body.walk(&mut |stmt| match stmt.as_gpu_op() {
            Some(GpuOp::LoadMatrix {
                tile,
                shape,
                matrix,
            }) if *tile.fragment == memory.owner.data => {
                shapes.insert(shape);
                layouts.insert(matrix.is_row_major);
            }
            Some(
                GpuOp::FillFragment { tile, shape, .. } | GpuOp::StoreMatrix { tile, shape, .. },
            ) if *tile.fragment == memory.owner.data => {
                shapes.insert(shape);
            }
            _ => {}
        });
        let is_operand = memory.owner.scope != MemoryScope::Accumulator;
        let (Some([m, n, k]), 1, false) = (
            shapes.first().copied(),
            shapes.len(),
            is_operand && layouts.len() > 1,
        ) else {
            unsupported!(
                Span::NONE,
                "the fragment `{}`, which has no one shape and layout,",
                memory.owner.name
            );
        };
        let (role, elements) = match memory.owner.scope {
            MemoryScope::MatrixA => ("matrix_a", m * k),
            MemoryScope::MatrixB => ("matrix_b", k * n),
            _ => ("accumulator", m * n),
        };
        let layout = match layouts.first() {
            _ if !is_operand => "",
            Some(false) => ", nvcuda::wmma::col_major",
            _ => ", nvcuda::wmma::row_major",
        };
        let (dtype, name) = (self.stored_type(memory.element())?, &memory.name);
        let tiles = memory.length(memory.element())?.div_ceil(elements as u64);
        let template = self.needing("mma.h", "nvcuda::wmma::fragment");
        Ok(format!(
            "{template}<nvcuda::wmma::{role}, {m}, {n}, {k}, {dtype}{layout}> {name}[{tiles}];"
        ))
    }
}

impl Dialect for Cuda {
    const HAS_GLOBAL_MEMORY_NAMES: bool = false;
    const UNROLL: Option<&str> = Some("#pragma unroll");

    fn preamble(&self) -> String {
        let headers = self
            .headers
            .iter()
            .map(|header| format!("#include <{header}>\n"));
        let helpers = self.helpers.iter().map(|helper| format!("{helper}\n"));
        let title = "// Generated by tirlab. Pointers must be aligned as cudaMalloc aligns them.\n"
            .to_owned();
        [title].into_iter().chain(headers).chain(helpers).collect()
    }

    fn open(writer: &mut Writer<Cuda>) -> Result<()> {
        let (kernel, span) = (writer.kernel, writer.kernel.function.span);
        let restrict = if kernel.function.attrs.flag(PrimFunc::NO_ALIAS) {
            " __restrict__"
        } else {
            ""
        };
        let mut params = Vec::new();
        for memory in kernel.memories_at(MemoryLevel::Device) {
            let access = if memory.is_written { "" } else { "const " };
            params.push(format!(
                "{access}{}*{restrict} {}",
                writer.dialect.stored_type(memory.element())?,
                memory.name
            ));
        }
        for var in &kernel.scalars {
            let name = writer.names.fresh(var.name());
            params.push(format!(
                "{} {name}",
                writer.dialect.value_type(var.dtype())?
            ));
            writer.vars.insert((*var).clone(), vec![name]);
        }
        let (mut shared, mut dynamic_bytes) = (Vec::new(), 0u64);
        for memory in kernel.memories_at(MemoryLevel::Block) {
            let (dtype, name) = (writer.dialect.stored_type(memory.element())?, &memory.name);
            let line = if memory.owner.scope == MemoryScope::DynamicShared {
                let start = dynamic_bytes;
                dynamic_bytes += (memory.bytes()? as u64).next_multiple_of(ALIGNMENT);
                format!("{dtype}* {name} = ({dtype}*)(tir_dynamic + {start});")
            } else {
                format!(
                    "__shared__ __align__({ALIGNMENT}) {dtype} {name}[{}];",
                    memory.length(memory.element())?
                )
            };
            shared.push((line, memory.owner.span));
        }
        let mut comment = format!("// Launch {}", kernel.geometry());
        if dynamic_bytes > 0 {
            comment += &format!(", with {dynamic_bytes} bytes of dynamic shared memory");
            shared.insert(
                0,
                (
                    format!(
                        "extern __shared__ __align__({ALIGNMENT}) unsigned char tir_dynamic[];"
                    ),
                    span,
                ),
            );
        }
        let threads = Expr::product(kernel.extents(ThreadAxis::Thread)).as_int();
        let bounds = threads.map_or(String::new(), |count| {
            format!("__launch_bounds__({count}) ")
        });
        writer.line(comment + ".", span);
        writer.open(
            format!(
                "extern \"C\" __global__ void {bounds}{}({})",
                kernel.name,
                params.join(", ")
            ),
            span,
        );
        shared
            .into_iter()
            .for_each(|(line, span)| writer.line(line, span));
        for (axis, found, span) in &kernel.axes {
            writer.define(&found.var, Code::atom(axis.to_string()), *span)?;
        }
        Ok(())
    }

    fn literal(&mut self, value: Scalar, dtype: DType) -> Result<Code> {
        let code = match value {
            Scalar::Int(value) if dtype.is_bool() => {
                return Ok(Code::atom((value != 0).to_string()));
            }
            Scalar::Int(value) => Code::atom(match (dtype.is_unsigned(), dtype.bits) {
                (true, 64) => format!("{}ULL", value as u64),
                (true, _) => format!("{value}u"),
                // C reads a minus sign and a positive number, which must fit the type.
                (false, 64) if value == i64::MIN => format!("({}LL - 1)", value + 1),
                (false, 64) => format!("{value}LL"),
                (false, _) if value == i64::from(i32::MIN) => format!("({} - 1)", value + 1),
                (false, _) => value.to_string(),
            }),
            Scalar::Float(value) if !value.is_finite() => {
                let single =
                    Code::atom(format!("__uint_as_float({:#x}u)", (value as f32).to_bits()));
                return self.cast(single, DType::F32, dtype);
            }
            Scalar::Float(value) if dtype == DType::F64 => Code::atom(format!("{value:?}")),
            Scalar::Float(value) => Code::atom(format!("{:?}f", value as f32)),
        };
        if dtype.bits < 32 {
            self.converted(&code, dtype)
        } else {
            Ok(code)
        }
    }

    fn cast(&mut self, value: Code, from: DType, to: DType) -> Result<Code> {
        if self.value_type(from)? == self.value_type(to)? {
            return Ok(value);
        }
        // `half` converts to and from most types only by way of `float`.
        let needs_float = [from, to].contains(&DType::F16) && ![from, to].contains(&DType::F32);
        self.converted(
            &if needs_float {
                value.after("(float)")
            } else {
                value
            },
            to,
        )
    }

    fn binary(&mut self, op: BinaryOp, a: Code, b: Code, dtype: DType) -> Result<Code> {
        let (name, definition) = match (op, operator(op)) {
            (BinaryOp::Mod, _) if dtype.is_float() => return self.math("fmod", &[a, b], dtype),
            (_, Some(operator)) => {
                // C computes with narrow integers as ints.
                let wraps = dtype.is_integer() && dtype.bits < 32 && !op.is_comparison();
                let code = a.infix(operator, &b);
                return if wraps {
                    self.converted(&code, dtype)
                } else {
                    Ok(code)
                };
            }
            (BinaryOp::Min, _) => ("tir_min", MIN),
            (BinaryOp::Max, _) => ("tir_max", MAX),
            (BinaryOp::FloorDiv, _) => ("tir_floor_div", FLOOR_DIV),
            _ => ("tir_floor_mod", FLOOR_MOD),
        };
        self.helper(name, definition, dtype, &[a, b])
    }

    fn choice(&mut self, condition: Code, a: Code, b: Code) -> Code {
        condition.choosing(&a, &b)
    }

    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Code],
        from: DType,
        to: DType,
    ) -> Result<Code> {
        let (first, is_long) = (&args[0], from.bits == 64);
        match intrinsic {
            Intrinsic::Reinterpret if from != DType::BF16 && to != DType::BF16 => {
                let exact = self.converted(first, from)?;
                self.helper("tir_bits", BITS, to, &[exact])
            }
            Intrinsic::BitNot if from.is_bool() => Ok(first.after("!")),
            Intrinsic::BitNot => self.converted(&first.after("~"), to),
            Intrinsic::Popcount if from.bits >= 32 => self.converted(
                &Code::call(if is_long { "__popcll" } else { "__popc" }, args),
                to,
            ),
            Intrinsic::Clz if from.bits >= 32 => {
                Ok(Code::call(if is_long { "__clzll" } else { "__clz" }, args))
            }
            Intrinsic::Abs if from.is_unsigned() => Ok(first.clone()),
            Intrinsic::Abs if from.is_signed() => {
                self.converted(&Code::call(if is_long { "llabs" } else { "abs" }, args), to)
            }
            _ if !from.is_float() || intrinsic == Intrinsic::Reinterpret => {
                unsupported!(Span::NONE, "`T.{}` on {from} in CUDA", intrinsic.name())
            }
            Intrinsic::IsNan => Ok(Code::call(
                "isnan",
                [&first.after(if is_long { "" } else { "(float)" })],
            )),
            Intrinsic::Sigmoid => {
                let (one, zero) = (
                    self.literal(Scalar::Float(1.0), to)?,
                    self.literal(Scalar::Float(0.0), to)?,
                );
                let decay = self.math("exp", &[zero.infix("-", first)], to)?;
                Ok(one.infix("/", &one.infix("+", &decay)))
            }
            Intrinsic::Abs => self.math("fabs", args, to),
            Intrinsic::Round => self.math("rint", args, to),
            // The rest have the names that `<math.h>` gives them.
            _ => self.math(intrinsic.name(), args, to),
        }
    }

    fn load(&mut self, place: Place) -> Result<Code> {
        let element = self.element(&place)?;
        Ok(if place.dtype == DType::BF16 {
            element.after("(float)")
        } else {
            element
        })
    }

    fn store(&mut self, place: Place, value: Code) -> Result<String> {
        Ok(format!("{} = {value};", self.element(&place)?))
    }

    fn add_atomically(&mut self, place: Place, value: Code) -> Result<Code> {
        if ![
            DType::I32,
            DType::U32,
            DType::U64,
            DType::F16,
            DType::F32,
            DType::F64,
        ]
        .contains(&place.dtype)
        {
            unsupported!(Span::NONE, "an atomic addition of {} in CUDA", place.dtype);
        }
        Ok(Code::call(
            "atomicAdd",
            [&self.element(&place)?.after("&"), &value],
        ))
    }

    fn warp_operation(writer: &mut Writer<Cuda>, op: GpuOp, lane: usize) -> Result<Code> {
        let (function, args) = match op {
            GpuOp::ActiveMask => ("__activemask", Vec::new()),
            GpuOp::Shuffle {
                kind,
                mask,
                value,
                operand,
                width,
            } => {
                let function = match kind {
                    ShuffleKind::Index => "__shfl_sync",
                    ShuffleKind::Up => "__shfl_up_sync",
                    ShuffleKind::Down => "__shfl_down_sync",
                    ShuffleKind::Xor => "__shfl_xor_sync",
                };
                let args = [mask, value, operand, width].map(|arg| writer.expr(arg, lane));
                (function, args.into_iter().collect::<Result<_>>()?)
            }
            GpuOp::FillFragment { tile, value, .. } => {
                let dtype = writer.kernel.memory(tile.fragment)?.element();
                let value = writer.expr(&value.clone().cast(dtype), 0)?;
                (
                    "nvcuda::wmma::fill_fragment",
                    vec![self::tile(writer, tile)?, value],
                )
            }
            GpuOp::LoadMatrix { tile, matrix, .. } => {
                let (address, rest) = self::matrix(writer, tile, matrix)?;
                (
                    "nvcuda::wmma::load_matrix_sync",
                    [vec![self::tile(writer, tile)?, address], rest].concat(),
                )
            }
            GpuOp::StoreMatrix { tile, matrix, .. } => {
                let (address, rest) = self::matrix(writer, tile, matrix)?;
                (
                    "nvcuda::wmma::store_matrix_sync",
                    [vec![address, self::tile(writer, tile)?], rest].concat(),
                )
            }
            GpuOp::MultiplyMatrices(tiles) => {
                let tiles = tiles.map(|it| tile(writer, it));
                (
                    "nvcuda::wmma::mma_sync",
                    tiles.into_iter().collect::<Result<_>>()?,
                )
            }
            _ => unsupported!(
                Span::NONE,
                "generating CUDA for this operation as it stands"
            ),
        };
        Ok(Code::call(function, &args))
    }

    /// A copy of 4, 8 or 16 adjacent bytes, from and to places that are aligned to that.
    fn vector_copy(writer: &mut Writer<Cuda>, stmt: &Stmt) -> Result<Option<String>> {
        let Some((buffer, indices, value)) = stmt
            .as_store()
            .filter(|(.., value)| value.dtype().is_vector())
        else {
            return Ok(None);
        };
        let ExprKind::Load {
            buffer: source,
            indices: from,
            predicate: None,
        } = value.kind()
        else {
            return Ok(None);
        };
        let word = match value.dtype().bytes() {
            4 => "unsigned",
            8 => "uint2",
            16 => "uint4",
            _ => return Ok(None),
        };
        let mut ends = Vec::new();
        for element in [(buffer, indices), (source, &from[..])] {
            let is_unit = |it: Option<&Expr>| it.is_some_and(|stride| stride.is_int(1));
            let is_adjacent = is_unit(element.0.effective_strides().last())
                && matches!(element.1.last().map(Expr::kind), Some(ExprKind::Ramp { stride, .. }) if stride.is_int(1));
            if !is_adjacent || !is_multiple(&flat_index(element, 0), value.dtype().lanes.into()) {
                return Ok(None);
            }
            let place = writer.place(element, 0)?;
            ends.push(writer.dialect.element(&place)?);
        }
        Ok(Some(format!(
            "*({word}*)&{} = *(const {word}*)&{};",
            ends[0], ends[1]
        )))
    }

    fn declaration(&mut self, name: &str, dtype: DType, is_mutable: bool) -> Result<String> {
        let constant = if is_mutable { "" } else { "const " };
        Ok(format!("{constant}{} {name}", self.value_type(dtype)?))
    }

    fn allocation(&mut self, memory: &Memory, kernel: &Kernel) -> Result<Option<String>> {
        if memory.owner.scope.is_fragment() {
            return self.fragment(memory, kernel).map(Some);
        }
        let (dtype, length) = (
            self.stored_type(memory.element())?,
            memory.length(memory.element())?,
        );
        let alignment = if length > 1 { "__align__(16) " } else { "" };
        Ok(Some(format!(
            "{alignment}{dtype} {}[{length}];",
            memory.name
        )))
    }

    fn barrier(&mut self, barrier: Barrier, _: &Kernel) -> &'static str {
        match barrier {
            Barrier::Warp => "__syncwarp(__activemask());",
            Barrier::Block | Barrier::Implied => "__syncthreads();",
        }
    }

    fn discard(&mut self, value: Code) -> String {
        format!("{value};")
    }
}

/// Whether `expr` is plainly a multiple of `factor`.
fn is_multiple(expr: &Expr, factor: i64) -> bool {
    match expr.kind() {
        ExprKind::Int(value) => value % factor == 0,
        ExprKind::Cast(value) => value.dtype().is_integer() && is_multiple(value, factor),
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) => {
            is_multiple(a, factor) && is_multiple(b, factor)
        }
        ExprKind::Binary(BinaryOp::Mul, a, b) => is_multiple(a, factor) || is_multiple(b, factor),
        _ => false,
    }
}

fn tile(writer: &mut Writer<Cuda>, tile: Tile) -> Result<Code> {
    let name = &writer.kernel.memory(tile.fragment)?.name;
    Ok(Code::atom(format!(
        "{name}[{}]",
        writer.expr(tile.index, 0)?
    )))
}

/// The address of `matrix`, and the last arguments of a call that copies it to or from `tile`.
fn matrix(writer: &mut Writer<Cuda>, tile: Tile, matrix: Matrix) -> Result<(Code, Vec<Code>)> {
    let place = match (
        addressed(matrix.address),
        matrix.address.as_access_pointer(),
    ) {
        (Some(element), _) => writer.place(element, 0)?,
        (_, Some((data, dtype, offset))) => Place {
            memory: writer.kernel.memory(data)?,
            dtype: dtype.element(),
            index: writer.expr(&(offset * i64::from(dtype.lanes)), 0)?,
        },
        _ => unsupported!(
            Span::NONE,
            "using {} as the address of a matrix",
            matrix.address
        ),
    };
    let mut rest = vec![writer.expr(matrix.stride, 0)?];
    // An operand's layout is part of its type.
    if writer.kernel.memory(tile.fragment)?.owner.scope == MemoryScope::Accumulator {
        let order = if matrix.is_row_major { "row" } else { "col" };
        rest.push(Code::atom(format!("nvcuda::wmma::mem_{order}_major")));
    }
    Ok((writer.dialect.element(&place)?.after("&"), rest))
}
