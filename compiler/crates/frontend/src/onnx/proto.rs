//! The parts of `onnx.proto` that the importer reads. Other fields are skipped.

use std::borrow::Cow;

use bytes::Bytes;
use prost::Message;
use tirlab_ir::Map;

#[derive(Message)]
pub(super) struct Model {
    #[prost(message, optional, tag = "7")]
    pub(super) graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub(super) opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "25")]
    functions: Vec<Function>,
}

/// What identifies a function: its domain, its name and its overload.
pub(super) type Callee<'a> = (&'a str, &'a str, &'a str);

pub(super) type Functions<'a> = Map<Callee<'a>, &'a Function>;

impl Model {
    pub(super) fn functions_by_name(&self) -> Functions<'_> {
        let functions = self.functions.iter();
        functions
            .map(|function| {
                (
                    (&*function.domain, &*function.name, &*function.overload),
                    function,
                )
            })
            .collect()
    }
}

pub(super) fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The version that a model or a function names for a domain.
pub(super) fn version_of(sets: &[OperatorSet], domain: &str) -> Option<i64> {
    let is_it = |set: &&OperatorSet| {
        set.domain == domain || is_default_domain(&set.domain) && is_default_domain(domain)
    };
    sets.iter().find(is_it).map(|set| set.version)
}

#[derive(Message)]
pub(super) struct OperatorSet {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
pub(super) struct Function {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, repeated, tag = "4")]
    pub(super) input: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub(super) output: Vec<String>,
    /// The attributes that have no default.
    #[prost(string, repeated, tag = "6")]
    pub(super) attribute: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub(super) node: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub(super) opset_import: Vec<OperatorSet>,
    #[prost(string, tag = "10")]
    domain: String,
    /// The attributes that have one.
    #[prost(message, repeated, tag = "11")]
    pub(super) attribute_proto: Vec<Attribute>,
    #[prost(string, tag = "13")]
    overload: String,
}

#[derive(Message)]
pub(super) struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub(super) node: Vec<Node>,
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(message, repeated, tag = "5")]
    pub(super) initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub(super) input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub(super) output: Vec<ValueInfo>,
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(string, repeated, tag = "1")]
    pub(super) input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub(super) output: Vec<String>,
    #[prost(string, tag = "4")]
    pub(super) op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub(super) attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub(super) domain: String,
    #[prost(string, tag = "8")]
    overload: String,
}

impl Node {
    pub(super) fn callee(&self) -> Callee<'_> {
        (&self.domain, &self.op_type, &self.overload)
    }

    /// The operator's name, after its domain unless that is the default one.
    pub(super) fn qualified_name(&self) -> Cow<'_, str> {
        if is_default_domain(&self.domain) {
            return Cow::Borrowed(&self.op_type);
        }
        Cow::Owned(format!("{}.{}", self.domain, self.op_type))
    }
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(float, optional, tag = "2")]
    pub(super) f: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub(super) i: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub(super) s: Option<Bytes>,
    #[prost(message, optional, boxed, tag = "5")]
    pub(super) t: Option<Box<Tensor>>,
    #[prost(message, optional, boxed, tag = "6")]
    pub(super) g: Option<Box<Graph>>,
    #[prost(float, repeated, tag = "7")]
    pub(super) floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub(super) ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub(super) strings: Vec<Bytes>,
    #[prost(int32, tag = "20")]
    r#type: i32,
    /// Inside a function, the attribute of the call that this one stands for.
    #[prost(string, tag = "21")]
    pub(super) ref_attr_name: String,
}

impl Attribute {
    pub(super) fn float(value: f32) -> Attribute {
        Attribute {
            f: Some(value),
            ..Attribute::default()
        }
    }

    /// ONNX's code for the type of the value that it holds, or else for the type that it states.
    /// A writer may leave out a value that is zero or empty, and the oldest models state no type.
    pub(super) fn type_code(&self) -> i32 {
        let held = [
            self.f.is_some(),
            self.i.is_some(),
            self.s.is_some(),
            self.t.is_some(),
            self.g.is_some(),
            !self.floats.is_empty(),
            !self.ints.is_empty(),
            !self.strings.is_empty(),
        ];
        let mut codes = (1..)
            .zip(held)
            .filter(|(_, is_held)| *is_held)
            .map(|(code, _)| code);
        if codes.clone().any(|code| code == self.r#type) {
            return self.r#type;
        }
        codes.next().unwrap_or(self.r#type)
    }
}

#[derive(Message)]
pub(super) struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub(super) dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub(super) data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub(super) float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub(super) int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub(super) int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub(super) name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub(super) raw_data: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub(super) double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub(super) uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub(super) external_data: Vec<Entry>,
    /// 1 if the data is in another file.
    #[prost(int32, tag = "14")]
    pub(super) data_location: i32,
}

#[derive(Message)]
pub(super) struct Entry {
    #[prost(string, tag = "1")]
    pub(super) key: String,
    #[prost(string, tag = "2")]
    pub(super) value: String,
}

#[derive(Message)]
pub(super) struct ValueInfo {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(message, optional, tag = "2")]
    r#type: Option<Type>,
}

impl ValueInfo {
    /// An optional tensor counts as one that is present.
    pub(super) fn tensor_type(&self) -> Option<&TensorType> {
        let ty = self.r#type.as_ref()?;
        ty.tensor_type.as_ref().or_else(|| {
            ty.optional_type
                .as_ref()?
                .elem_type
                .as_ref()?
                .tensor_type
                .as_ref()
        })
    }
}

#[derive(Message)]
struct Type {
    #[prost(message, optional, tag = "1")]
    tensor_type: Option<TensorType>,
    #[prost(message, optional, boxed, tag = "9")]
    optional_type: Option<Box<OptionalType>>,
}

#[derive(Message)]
struct OptionalType {
    #[prost(message, optional, tag = "1")]
    elem_type: Option<Type>,
}

#[derive(Message)]
pub(super) struct TensorType {
    #[prost(int32, tag = "1")]
    pub(super) elem_type: i32,
    #[prost(message, optional, tag = "2")]
    pub(super) shape: Option<Shape>,
}

#[derive(Message)]
pub(super) struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub(super) dim: Vec<Dimension>,
}

#[derive(Message)]
pub(super) struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub(super) dim_value: Option<i64>,
    #[prost(string, tag = "2")]
    pub(super) dim_param: String,
}
