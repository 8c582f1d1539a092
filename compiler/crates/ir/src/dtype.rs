use std::fmt;

/// How the bits of an element are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TypeCode {
    /// True or false.
    Bool,
    /// A two's complement integer.
    Int,
    /// An unsigned integer.
    UInt,
    /// An IEEE 754 float.
    Float,
    /// The upper half of a float32.
    BFloat,
    /// One of the 8-bit and narrower float formats, which parse and print but do not run.
    NarrowFloat(u8),
    /// A pointer.
    Handle,
    /// No value; in a tensor type, an element type that is not known.
    Void,
}

const NARROW_FLOATS: [(&str, u8); 11] = [
    ("float8_e3m4", 8),
    ("float8_e4m3", 8),
    ("float8_e4m3b11fnuz", 8),
    ("float8_e4m3fn", 8),
    ("float8_e4m3fnuz", 8),
    ("float8_e5m2", 8),
    ("float8_e5m2fnuz", 8),
    ("float8_e8m0fnu", 8),
    ("float6_e2m3fn", 6),
    ("float6_e3m2fn", 6),
    ("float4_e2m1fn", 4),
];

/// The type of a scalar, or of a vector of `lanes` scalars.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DType {
    /// How the bits are read.
    pub code: TypeCode,
    /// The width of one lane.
    pub bits: u8,
    /// The elements in a vector, or 1 for a scalar.
    pub lanes: u16,
}

impl DType {
    /// A bool takes one byte in memory, holding 0 or 1.
    pub const BOOL: DType = DType::scalar(TypeCode::Bool, 8);
    /// `int8`.
    pub const I8: DType = DType::scalar(TypeCode::Int, 8);
    /// `int16`.
    pub const I16: DType = DType::scalar(TypeCode::Int, 16);
    /// `int32`.
    pub const I32: DType = DType::scalar(TypeCode::Int, 32);
    /// `int64`.
    pub const I64: DType = DType::scalar(TypeCode::Int, 64);
    /// `uint8`.
    pub const U8: DType = DType::scalar(TypeCode::UInt, 8);
    /// `uint16`.
    pub const U16: DType = DType::scalar(TypeCode::UInt, 16);
    /// `uint32`.
    pub const U32: DType = DType::scalar(TypeCode::UInt, 32);
    /// `uint64`.
    pub const U64: DType = DType::scalar(TypeCode::UInt, 64);
    /// `float16`.
    pub const F16: DType = DType::scalar(TypeCode::Float, 16);
    /// `float32`.
    pub const F32: DType = DType::scalar(TypeCode::Float, 32);
    /// `float64`.
    pub const F64: DType = DType::scalar(TypeCode::Float, 64);
    /// `bfloat16`.
    pub const BF16: DType = DType::scalar(TypeCode::BFloat, 16);
    /// A pointer.
    pub const HANDLE: DType = DType::scalar(TypeCode::Handle, 64);
    /// No value, or an element type that is not known.
    pub const VOID: DType = DType::scalar(TypeCode::Void, 0);

    /// A type with one lane.
    pub const fn scalar(code: TypeCode, bits: u8) -> DType {
        DType {
            code,
            bits,
            lanes: 1,
        }
    }

    /// Reads TVM's spelling, such as `float32` or `int8x4`.
    pub fn parse(text: &str) -> Option<DType> {
        let vector = text
            .rsplit_once('x')
            .and_then(|(element, lanes)| Some((element, lanes.parse::<u16>().ok()?)));
        let (element, lanes) = vector.unwrap_or((text, 1));
        (lanes > 0).then_some(DType::parse_element(element)?.with_lanes(lanes))
    }

    fn parse_element(text: &str) -> Option<DType> {
        let text = match text {
            "bool" | "uint1" => return Some(DType::BOOL),
            "handle" => return Some(DType::HANDLE),
            "void" | "" => return Some(DType::VOID),
            "bfloat16" => return Some(DType::BF16),
            "int" => "int32",
            "uint" => "uint32",
            "float" => "float32",
            "e4m3_float8" => "float8_e4m3fn",
            "e5m2_float8" => "float8_e5m2",
            other => other,
        };
        if let Some(index) = NARROW_FLOATS.iter().position(|(name, _)| *name == text) {
            return Some(DType::scalar(
                TypeCode::NarrowFloat(index as u8),
                NARROW_FLOATS[index].1,
            ));
        }
        let (family, bits) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        match (family, bits.parse::<u8>().ok()?) {
            ("int", bits @ 1..=64) => Some(DType::scalar(TypeCode::Int, bits)),
            ("uint", bits @ 1..=64) => Some(DType::scalar(TypeCode::UInt, bits)),
            ("float", bits @ (16 | 32 | 64)) => Some(DType::scalar(TypeCode::Float, bits)),
            _ => None,
        }
    }

    /// The same element in a vector of `lanes`.
    pub const fn with_lanes(self, lanes: u16) -> DType {
        DType { lanes, ..self }
    }

    /// The type of one lane.
    pub const fn element(self) -> DType {
        self.with_lanes(1)
    }

    /// Bytes in memory, all lanes counted.
    pub const fn bytes(self) -> usize {
        (self.bits as usize).div_ceil(8) * self.lanes as usize
    }

    /// Whether its lanes are bools.
    pub fn is_bool(self) -> bool {
        self.code == TypeCode::Bool
    }

    /// Whether its lanes are signed integers.
    pub fn is_signed(self) -> bool {
        self.code == TypeCode::Int
    }

    /// Whether its lanes have no sign.
    pub fn is_unsigned(self) -> bool {
        self.code == TypeCode::UInt
    }

    /// Signed or unsigned, but not bool.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Any floating-point format, bfloat16 included.
    pub fn is_float(self) -> bool {
        matches!(
            self.code,
            TypeCode::Float | TypeCode::BFloat | TypeCode::NarrowFloat(_)
        )
    }

    /// Whether arithmetic applies to it.
    pub fn is_number(self) -> bool {
        self.is_bool() || self.is_integer() || self.is_float()
    }

    /// Whether it is a pointer.
    pub fn is_handle(self) -> bool {
        self.code == TypeCode::Handle
    }

    /// Whether it is [`DType::VOID`].
    pub fn is_void(self) -> bool {
        self.code == TypeCode::Void
    }

    /// Whether it has several lanes.
    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// Whether the engines compute with it. Types such as int4 and float8 only parse and print.
    pub fn is_runnable(self) -> bool {
        self.is_number()
            && !matches!(self.code, TypeCode::NarrowFloat(_))
            && matches!(self.bits, 8 | 16 | 32 | 64)
    }

    /// The least and greatest value of an integer or bool type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        match self.code {
            TypeCode::Bool => Some((0, 1)),
            TypeCode::Int => Some((-(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1)),
            TypeCode::UInt => Some((0, (1 << self.bits) - 1)),
            _ => None,
        }
    }

    /// Reduces `value` to this integer type. A uint64 is held as its bit pattern.
    pub fn wrap(self, value: i64) -> i64 {
        let spare = 64 - u32::from(self.bits.clamp(1, 64));
        match self.code {
            TypeCode::Bool => i64::from(value != 0),
            TypeCode::UInt => ((value as u64) << spare >> spare) as i64,
            _ => value << spare >> spare,
        }
    }

    /// The type that TVM gives an operation on the two, or `None` if they do not combine.
    ///
    /// Wider wins, a float beats any integer, and at equal width unsigned beats signed.
    pub fn promote(self, other: DType) -> Option<DType> {
        let lanes = match (self.lanes, other.lanes) {
            (1, lanes) | (lanes, 1) => lanes,
            (a, b) if a == b => a,
            _ => return None,
        };
        if self.element() != other.element() && !(self.is_number() && other.is_number()) {
            return None;
        }
        let rank = |dtype: DType| {
            (
                dtype.is_float(),
                !dtype.is_bool(),
                dtype.bits,
                matches!(dtype.code, TypeCode::UInt | TypeCode::Float),
            )
        };
        Some(
            if rank(other) > rank(self) {
                other
            } else {
                self
            }
            .with_lanes(lanes),
        )
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            TypeCode::Bool => write!(f, "bool"),
            TypeCode::Int => write!(f, "int{}", self.bits),
            TypeCode::UInt => write!(f, "uint{}", self.bits),
            TypeCode::Float => write!(f, "float{}", self.bits),
            TypeCode::BFloat => write!(f, "bfloat{}", self.bits),
            TypeCode::NarrowFloat(index) => f.write_str(
                NARROW_FLOATS
                    .get(usize::from(index))
                    .map_or("float8", |f| f.0),
            ),
            TypeCode::Handle => write!(f, "handle"),
            TypeCode::Void => write!(f, "void"),
        }?;
        if self.is_vector() {
            write!(f, "x{}", self.lanes)
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
