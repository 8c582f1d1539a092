//! WGSL that needs no extension, so that every WebGPU device takes it.
//!
//! Types under 32 bits are computed in 32 and rounded or wrapped after each operation. Indices of 64 bits are computed
//! in 32. Data of 64 bits is refused.

mod memory;

use indexmap::IndexMap;
use tirlab_ir::tir::{Barrier, BinaryOp, Expr, GpuOp, Intrinsic, MemoryLevel, ThreadAxis};
use tirlab_ir::{DType, Map, Scalar, TypeCode, join};
use tirlab_source::{Result, Span, unsupported};

use self::memory::Layout;
use super::code::Code;
use super::expr::operator;
use super::kernel::{Kernel, Memory, size_text};
use super::names::HELPER_PREFIX;
use super::writer::{Dialect, Place, Writer};

const OF_FLOAT: &str = "(x: f32) -> f32";
const OF_INTEGERS: &str = "(a: i32, b: i32) -> i32";

/// Formula 7.1.26 of Abramowitz and Stegun, whose absolute error is under 1.5e-7.
const ERF: &str = "  let t = 1.0 / (1.0 + 0.3275911 * abs(x));
  let tail = ((((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592) * t;
  return sign(x) * (1.0 - tail * exp(-x * x));
";

/// WGSL's own is undefined for a base that is not positive.
const POW: &str = "  if (y == 0.0) { return 1.0; }
  if (x == 0.0 && y > 0.0) { return 0.0; }
  if (x > 0.0 || y != floor(y)) { return pow(x, y); }
  return select(1.0, -1.0, y % 2.0 != 0.0) * pow(-x, y);
";

#[derive(Default)]
pub(super) struct Wgsl {
    /// The text of each function that the kernels call, by its name.
    helpers: IndexMap<String, String>,
    /// By the memory's identifier.
    layouts: Map<String, Layout>,
}

/// The type that a value of `dtype` is computed in.
fn value_type(dtype: DType) -> Result<&'static str> {
    Ok(match (dtype.code, dtype.bits) {
        (TypeCode::Bool, _) => "bool",
        (TypeCode::Int, 8..) => "i32",
        (TypeCode::UInt, 8..) => "u32",
        (TypeCode::Float, 16 | 32) => "f32",
        _ => unsupported!(Span::NONE, "{dtype} in WGSL"),
    })
}

fn call<'a>(function: &str, args: impl IntoIterator<Item = &'a Code>) -> Code {
    let args: Vec<Code> = args.into_iter().map(Code::enclosed).collect();
    Code::call(function, &args)
}

impl Wgsl {
    /// Defines a function unless it is already there, and gives its identifier.
    fn helper(&mut self, name: &str, signature: &str, body: &str) -> String {
        let name = format!("{HELPER_PREFIX}{name}");
        let text = || format!("\nfn {name}{signature} {{\n{body}}}\n");
        self.helpers.entry(name.clone()).or_insert_with(text);
        name
    }

    /// A value that was computed in 32 bits, as `dtype` would hold it.
    fn narrowed(&mut self, value: Code, dtype: DType) -> Code {
        if dtype == DType::F16 {
            let body = "  return unpack2x16float(pack2x16float(vec2<f32>(x, 0.0))).x;\n";
            return call(&self.helper("half", OF_FLOAT, body), [&value]);
        }
        if dtype.is_integer() && dtype.bits < 32 {
            return call(
                "extractBits",
                [
                    &value,
                    &Code::atom("0u"),
                    &Code::atom(format!("{}u", dtype.bits)),
                ],
            );
        }
        value
    }

    fn math(&mut self, intrinsic: Intrinsic, args: &[Code]) -> Result<Code> {
        use Intrinsic::*;
        let (signature, body) = match intrinsic {
            Exp | Exp2 | Log | Log2 | Sqrt | Sin | Cos | Tan | Asin | Acos | Atan | Atan2
            | Sinh | Cosh | Asinh | Acosh | Atanh | Abs | Floor | Ceil | Trunc | Round => {
                return Ok(call(intrinsic.name(), args));
            }
            Rsqrt => return Ok(call("inverseSqrt", args)),
            // Some devices compute it from exponentials, which overflow long after it has reached 1.
            Tanh => (OF_FLOAT, "  return tanh(clamp(x, -15.0, 15.0));\n"),
            Sigmoid => (OF_FLOAT, "  return 1.0 / (1.0 + exp(min(-x, 88.0)));\n"),
            Exp10 => (OF_FLOAT, "  return exp2(x * 3.321928094887362);\n"),
            Log10 => (OF_FLOAT, "  return log2(x) * 0.3010299956639812;\n"),
            Log1p => (
                OF_FLOAT,
                "  return select(log(1.0 + x), x - 0.5 * x * x, abs(x) < 1e-3);\n",
            ),
            Erf => (OF_FLOAT, ERF),
            Pow => ("(x: f32, y: f32) -> f32", POW),
            _ => unsupported!(Span::NONE, "`T.{}` in WGSL", intrinsic.name()),
        };
        Ok(call(&self.helper(intrinsic.name(), signature, body), args))
    }
}

/// Declares the kernel's storage buffers, its shared memory, and the local memory that helpers must reach.
fn declare_memories(writer: &mut Writer<Wgsl>) -> Result<()> {
    for (binding, memory) in writer.kernel.memories.values().enumerate() {
        let (layout, name) = (Layout::of(memory, writer.kernel)?, &memory.name);
        writer.dialect.layouts.insert(name.clone(), layout);
        let array = layout.array(memory)?;
        let line = match memory.level {
            MemoryLevel::Device => {
                let access = if memory.is_written {
                    "read_write"
                } else {
                    "read"
                };
                let (count, dtype) = (
                    size_text(Expr::product(memory.owner.shape.clone())),
                    memory.owner.dtype,
                );
                format!(
                    "@group(0) @binding({binding}) var<storage, {access}> {name}: {array}; // {count} of {dtype}"
                )
            }
            MemoryLevel::Block => format!("var<workgroup> {name}: {array};"),
            MemoryLevel::Thread if layout == Layout::Elements => continue,
            MemoryLevel::Thread => format!("var<private> {name}: {array};"),
            MemoryLevel::Warp => {
                unsupported!(memory.owner.span, "{} memory in WGSL", memory.owner.scope)
            }
        };
        writer.line(line, memory.owner.span);
    }
    Ok(())
}

/// Declares the uniform buffer that holds the kernel's numbers, after its storage buffers.
fn declare_scalars(writer: &mut Writer<Wgsl>) -> Result<()> {
    let (kernel, mut fields) = (writer.kernel, Vec::new());
    if kernel.scalars.is_empty() {
        return Ok(());
    }
    let block = format!("{HELPER_PREFIX}{}_scalars", kernel.name);
    for var in &kernel.scalars {
        if var.dtype().is_bool() || var.dtype().is_vector() {
            unsupported!(
                kernel.function.span,
                "passing `{}`, a {}, to WGSL",
                var.name(),
                var.dtype()
            );
        }
        let field = writer.names.fresh(var.name());
        fields.push(format!("{field}: {}", value_type(var.dtype())?));
        writer
            .vars
            .insert((*var).clone(), vec![format!("{block}.{field}")]);
    }
    let (binding, span) = (
        kernel.memories_at(MemoryLevel::Device).count(),
        kernel.function.span,
    );
    writer.line(
        format!("struct {block}_type {{ {} }}", fields.join(", ")),
        span,
    );
    writer.line(
        format!("@group(0) @binding({binding}) var<uniform> {block}: {block}_type;"),
        span,
    );
    Ok(())
}

impl Dialect for Wgsl {
    const HAS_GLOBAL_MEMORY_NAMES: bool = true;
    const UNROLL: Option<&str> = None;

    fn preamble(&self) -> String {
        let title = "// Generated by tirlab. Each entry point has bindings of its own.\n";
        [title]
            .into_iter()
            .chain(self.helpers.values().map(String::as_str))
            .collect()
    }

    fn open(writer: &mut Writer<Wgsl>) -> Result<()> {
        let (kernel, span) = (writer.kernel, writer.kernel.function.span);
        let threads = kernel.extents(ThreadAxis::Thread);
        if threads.iter().any(|extent| extent.as_int().is_none()) {
            unsupported!(span, "a block whose size is not a constant, in WGSL,");
        }
        writer.line(format!("// Dispatch {}.", kernel.geometry()), span);
        declare_memories(writer)?;
        declare_scalars(writer)?;
        writer.line(
            format!("@compute @workgroup_size({})", join(threads.map(size_text))),
            span,
        );
        let params = "@builtin(workgroup_id) blockIdx: vec3<u32>, @builtin(local_invocation_id) threadIdx: vec3<u32>";
        writer.open(format!("fn {}({params})", kernel.name), span);
        for (axis, found, span) in &kernel.axes {
            // As a literal, an index with one value is seen to be the same in every thread.
            let index = if found.extent.is_int(1) {
                "0".to_owned()
            } else {
                axis.to_string()
            };
            writer.define(
                &found.var,
                call(value_type(found.var.dtype())?, [&Code::atom(index)]),
                *span,
            )?;
        }
        Ok(())
    }

    fn literal(&mut self, value: Scalar, dtype: DType) -> Result<Code> {
        Ok(Code::atom(match (value, value_type(dtype)?) {
            (Scalar::Int(value), "bool") => (value != 0).to_string(),
            (Scalar::Int(value), "u32") if u32::try_from(value).is_ok() => format!("{value}u"),
            (Scalar::Int(value), "i32") if i32::try_from(value).is_ok() => value.to_string(),
            (Scalar::Int(_), _) => unsupported!(
                Span::NONE,
                "{}, which needs 64 bits, in WGSL",
                value.display(dtype)
            ),
            // A constant expression may not be infinite, but the result of a call may.
            (Scalar::Float(value), _) if !value.is_finite() => {
                let function = self.helper(
                    "float",
                    "(bits: u32) -> f32",
                    "  return bitcast<f32>(bits);\n",
                );
                format!("{function}({:#x}u)", (value as f32).to_bits())
            }
            // The shortest digits of the largest float round up, to a number that is no float.
            (Scalar::Float(value), _) if value.abs() >= f32::MAX.into() => format!("{value:e}f"),
            (Scalar::Float(value), _) => format!("{:?}f", value as f32),
        }))
    }

    fn cast(&mut self, value: Code, from: DType, to: DType) -> Result<Code> {
        let (source, target) = (value_type(from)?, value_type(to)?);
        let converted = if source == target {
            value
        } else {
            call(target, [&value])
        };
        Ok(self.narrowed(converted, to))
    }

    fn binary(&mut self, op: BinaryOp, a: Code, b: Code, dtype: DType) -> Result<Code> {
        value_type(dtype)?;
        let code = match (op, operator(op)) {
            (BinaryOp::BitXor, _) if dtype.is_bool() => a.infix("!=", &b),
            (BinaryOp::Shl | BinaryOp::Shr, Some(shift)) => {
                call(value_type(dtype)?, [&a]).infix(shift, &call("u32", [&b]))
            }
            (_, Some(operator)) => a.infix(operator, &b),
            (BinaryOp::Min, _) => return Ok(call("min", [&a, &b])),
            (BinaryOp::Max, _) => return Ok(call("max", [&a, &b])),
            (BinaryOp::FloorDiv, _) => {
                let body = "  return a / b - i32(a % b != 0 && (a < 0) != (b < 0));\n";
                call(&self.helper("floor_div", OF_INTEGERS, body), [&a, &b])
            }
            _ => {
                let body =
                    "  let r = a % b;\n  return r + b * i32(r != 0 && (r < 0) != (b < 0));\n";
                call(&self.helper("floor_mod", OF_INTEGERS, body), [&a, &b])
            }
        };
        Ok(if op.is_comparison() {
            code
        } else {
            self.narrowed(code, dtype)
        })
    }

    /// Both arms are computed, which is harmless: in WGSL no load and no division traps.
    fn choice(&mut self, condition: Code, a: Code, b: Code) -> Code {
        call("select", [&b, &a, &condition])
    }

    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Code],
        from: DType,
        to: DType,
    ) -> Result<Code> {
        let first = &args[0];
        let code = match intrinsic {
            Intrinsic::Reinterpret if from.bits <= 32 => {
                let bits = self.encode(first.clone(), from);
                return self.decode(bits, to);
            }
            Intrinsic::BitNot => first.after(if from.is_bool() { "!" } else { "~" }),
            Intrinsic::Abs => call("abs", args),
            Intrinsic::Popcount if from.bits == 32 => call("countOneBits", args),
            Intrinsic::Clz if from.bits == 32 => call("i32", [&call("countLeadingZeros", args)]),
            _ if !from.is_float() => {
                unsupported!(Span::NONE, "`T.{}` on {from} in WGSL", intrinsic.name())
            }
            // A device may assume that no comparison meets a NaN.
            Intrinsic::IsNan => {
                let body = "  return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;\n";
                call(&self.helper("is_nan", "(x: f32) -> bool", body), args)
            }
            _ => self.math(intrinsic, args)?,
        };
        Ok(self.narrowed(code, to))
    }

    fn check_data(&self, dtype: DType) -> Result<()> {
        if dtype.bits > 32 {
            unsupported!(Span::NONE, "computing with data of {dtype} in WGSL");
        }
        Ok(())
    }

    fn load(&mut self, place: Place) -> Result<Code> {
        self.load_element(place)
    }

    fn store(&mut self, place: Place, value: Code) -> Result<String> {
        Ok(self.store_element(place, value))
    }

    fn add_atomically(&mut self, place: Place, value: Code) -> Result<Code> {
        self.add_to_element(place, value)
    }

    fn warp_operation(_: &mut Writer<Wgsl>, _: GpuOp, _: usize) -> Result<Code> {
        unsupported!(
            Span::NONE,
            "generating WGSL for this operation as it stands"
        )
    }

    fn declaration(&mut self, name: &str, dtype: DType, is_mutable: bool) -> Result<String> {
        let keyword = if is_mutable { "var" } else { "let" };
        Ok(format!("{keyword} {name}: {}", value_type(dtype)?))
    }

    fn allocation(&mut self, memory: &Memory, kernel: &Kernel) -> Result<Option<String>> {
        let layout = Layout::of(memory, kernel)?;
        let array = layout.array(memory)?;
        Ok((layout == Layout::Elements).then(|| format!("var {}: {array};", memory.name)))
    }

    /// A barrier of TIR's also orders global memory, which matters where a kernel reads what it writes there.
    fn barrier(&mut self, _: Barrier, kernel: &Kernel) -> &'static str {
        if kernel
            .memories_at(MemoryLevel::Device)
            .any(|it| it.is_read && it.is_written)
        {
            "storageBarrier(); workgroupBarrier();"
        } else {
            "workgroupBarrier();"
        }
    }

    fn discard(&mut self, value: Code) -> String {
        format!("_ = {value};")
    }
}
