use half::{bf16, f16};

use super::{DType, TypeCode};

/// One number, whose [`DType`] is known from where it stands. A uint64 is held as its bit pattern.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// An integer or a bool. A uint64 keeps its bits.
    Int(i64),
    /// A float of any width.
    Float(f64),
}

impl Scalar {
    /// Reads one little-endian element from the front of `bytes`.
    pub fn read(dtype: DType, bytes: &[u8]) -> Scalar {
        let bits = match dtype.element().bytes() {
            1 => u64::from(bytes[0]),
            2 => u64::from(u16::from_le_bytes([bytes[0], bytes[1]])),
            4 => u64::from(bytemuck::pod_read_unaligned::<u32>(&bytes[..4])),
            size => bytes[..size]
                .iter()
                .rev()
                .fold(0, |bits, byte| bits << 8 | u64::from(*byte)),
        };
        Scalar::from_bits(dtype, bits)
    }

    /// Writes one little-endian element to the front of `bytes`.
    pub fn write(self, dtype: DType, bytes: &mut [u8]) {
        let size = dtype.element().bytes();
        bytes[..size].copy_from_slice(&self.to_bits(dtype).to_le_bytes()[..size]);
    }

    /// The value that `bits` stand for in `dtype`.
    pub fn from_bits(dtype: DType, bits: u64) -> Scalar {
        match (dtype.code, dtype.bits) {
            (TypeCode::Float, 16) => Scalar::Float(f16::from_bits(bits as u16).to_f64()),
            (TypeCode::Float, 32) => Scalar::Float(f64::from(f32::from_bits(bits as u32))),
            (TypeCode::Float, _) => Scalar::Float(f64::from_bits(bits)),
            (TypeCode::BFloat, _) => Scalar::Float(bf16::from_bits(bits as u16).to_f64()),
            _ => Scalar::Int(dtype.wrap(bits as i64)),
        }
    }

    /// The value as `dtype` stores it, rounded or wrapped to fit.
    pub fn to_bits(self, dtype: DType) -> u64 {
        let float = || self.to_f64(DType::I64);
        match (dtype.code, dtype.bits) {
            (TypeCode::Float, 16) => u64::from(f16::from_f64(float()).to_bits()),
            (TypeCode::Float, 32) => u64::from((float() as f32).to_bits()),
            (TypeCode::Float, _) => float().to_bits(),
            (TypeCode::BFloat, _) => u64::from(bf16::from_f32(float() as f32).to_bits()),
            _ => dtype.wrap(self.to_i64()) as u64,
        }
    }

    /// The nearest double. `dtype` is needed to tell a large uint64 from a negative number.
    pub fn to_f64(self, dtype: DType) -> f64 {
        match self {
            Scalar::Int(value) if dtype.is_unsigned() => value as u64 as f64,
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }

    /// An integer as it is held; a float truncated.
    pub fn to_i64(self) -> i64 {
        match self {
            Scalar::Int(value) => value,
            Scalar::Float(value) => value as i64,
        }
    }

    /// Rounds the result of an operation to `dtype`. bfloat16 computes in float32 and rounds only on a store.
    pub fn rounded(value: f64, dtype: DType) -> Scalar {
        Scalar::Float(match (dtype.code, dtype.bits) {
            (TypeCode::Float, 16) => f16::from_f64(value).to_f64(),
            (TypeCode::Float, 64) => value,
            _ => f64::from(value as f32),
        })
    }

    /// TIR's `Cast`, which every engine must agree with.
    ///
    /// TVM leaves a float that does not fit its integer type undefined. Here it saturates to the
    /// target, or to int32 for a narrower one and then wraps, and NaN gives 0.
    pub fn cast(self, from: DType, to: DType) -> Scalar {
        match self {
            _ if to.is_bool() => Scalar::Int(i64::from(self.to_f64(from) != 0.0)),
            // Going through a double would round a large integer twice.
            Scalar::Int(value) if to.element() == DType::F32 => {
                Scalar::Float(f64::from(if from.is_unsigned() {
                    value as u64 as f32
                } else {
                    value as f32
                }))
            }
            _ if to.is_float() => Scalar::rounded(self.to_f64(from), to),
            Scalar::Int(value) => Scalar::Int(to.wrap(value)),
            Scalar::Float(value) => Scalar::Int(match (to.is_unsigned(), to.bits) {
                (true, 64) => value as u64 as i64,
                (true, 32) => i64::from(value as u32),
                (false, 64) => value as i64,
                _ => to.wrap(i64::from(value as i32)),
            }),
        }
    }

    /// The shortest text that reads back as the same value of `dtype`, in Python's spelling.
    pub fn display(self, dtype: DType) -> String {
        match self {
            Scalar::Int(value) if dtype.is_bool() => {
                if value == 0 { "False" } else { "True" }.to_owned()
            }
            Scalar::Int(value) if dtype.is_unsigned() => (value as u64).to_string(),
            Scalar::Int(value) => value.to_string(),
            Scalar::Float(value) if value.is_nan() => "nan".to_owned(),
            Scalar::Float(value) if dtype.bits < 64 => format!("{:?}", value as f32),
            Scalar::Float(value) => format!("{value:?}"),
        }
    }
}
