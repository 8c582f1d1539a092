//! Writes constants as the JSON that `tvm.ir.load_json` reads.
//!
//! The text has no backslash and no three quotes in a row, so it stands in a Python string as it is.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Tensor, TypeCode, join};

const TENSOR_MAGIC: u64 = 0xDD5E_40F0_96B4_A13F;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// TVM 0.27's.
    Current,
    /// TVM 0.19's, for Relax.
    ClassicRelax,
    /// TVM 0.19's, for Relay.
    Relay,
}

impl Layout {
    /// The table's key for constants.
    pub(super) fn key(self) -> &'static str {
        match self {
            Layout::Current => "ir.GenericConst",
            Layout::ClassicRelax => "relax.expr.Constant",
            Layout::Relay => "relay.Constant",
        }
    }
}

pub(super) fn json(tensors: &[Tensor], layout: Layout) -> String {
    if layout == Layout::Current {
        current(tensors)
    } else {
        classic(tensors, layout)
    }
}

/// The nodes of an object graph, which refer to one another by position. Node 0 is null.
struct Nodes(Vec<String>);

impl Nodes {
    fn add(&mut self, node: String) -> usize {
        self.0.push(node);
        self.0.len() - 1
    }

    fn object(&mut self, kind: &str, data: String) -> usize {
        self.add(format!(r#"{{"type": "{kind}", "data": {data}}}"#))
    }

    /// In the old layout every field is a string, and the span is null.
    fn old_object(&mut self, kind: &str, fields: &[(&str, &dyn std::fmt::Display)]) -> usize {
        let fields = join(
            fields
                .iter()
                .map(|(name, value)| format!(r#""{name}": "{value}""#)),
        );
        self.add(format!(
            r#"{{"type_key": "{kind}", "attrs": {{{fields}, "span": "0"}}}}"#
        ))
    }

    fn old_array(&mut self, items: &[usize]) -> usize {
        self.add(format!(
            r#"{{"type_key": "Array", "data": [{}]}}"#,
            join(items)
        ))
    }
}

fn current(tensors: &[Tensor]) -> String {
    let mut nodes = Nodes(vec![r#"{"type": "None"}"#.to_owned()]);
    let int64 = nodes.object("ir.PrimType", r#"{"span": 0, "dtype": "int64"}"#.to_owned());
    let mut constants = Vec::new();
    for tensor in tensors {
        let mut extents = Vec::new();
        for extent in tensor.shape() {
            let value = nodes.object("int", extent.to_string());
            extents.push(nodes.object(
                "ir.IntImm",
                format!(r#"{{"span": 0, "ty": {int64}, "value": {value}}}"#),
            ));
        }
        let (rank, values) = (
            extents.len(),
            nodes.object("ffi.Array", format!("[{}]", join(&extents))),
        );
        let ty = nodes.object(
            "relax.ShapeType",
            format!(r#"{{"span": 0, "values": {values}, "ndim": {rank}}}"#),
        );
        let shape = nodes.object(
            "relax.expr.ShapeExpr",
            format!(r#"{{"span": 0, "ty": {ty}, "values": {values}}}"#),
        );
        let dtype = nodes.object(
            "ir.PrimType",
            format!(r#"{{"span": 0, "dtype": "{}"}}"#, tensor.dtype()),
        );
        let fields = format!(
            r#"{{"span": 0, "shape": {shape}, "dtype": {dtype}, "vdevice": 0, "ndim": {rank}}}"#
        );
        let ty = nodes.object("relax.TensorType", fields);
        let value = nodes.object("ffi.Tensor", payload(tensor, Layout::Current));
        constants.push(nodes.object(
            "ir.GenericConst",
            format!(r#"{{"span": 0, "ty": {ty}, "value": {value}}}"#),
        ));
    }
    let key = nodes.object("ffi.String", format!("\"{}\"", Layout::Current.key()));
    let array = nodes.object("ffi.Array", format!("[{}]", join(constants)));
    let root = nodes.object("ffi.Map", format!("[{key}, {array}]"));
    let nodes = nodes.0.join(",\n");
    format!(
        "{{\"root_index\": {root}, \"metadata\": {{\"tvm_version\": \"0.27.0\"}}, \"nodes\": [\n{nodes}\n]}}"
    )
}

fn classic(tensors: &[Tensor], layout: Layout) -> String {
    let mut nodes = Nodes(vec![r#"{"type_key": ""}"#.to_owned()]);
    let constants: Vec<_> = (tensors.iter().enumerate())
        .map(|(number, tensor)| match layout {
            Layout::Relay => nodes.old_object(
                layout.key(),
                &[
                    ("_checked_type_", &0),
                    ("data", &number),
                    ("virtual_device_", &0),
                ],
            ),
            _ => classic_relax_constant(&mut nodes, number, tensor),
        })
        .collect();
    let array = nodes.old_array(&constants);
    let root = nodes.add(format!(
        r#"{{"type_key": "Map", "keys": ["{}"], "data": [{array}]}}"#,
        layout.key()
    ));
    let (nodes, arrays) = (
        nodes.0.join(",\n"),
        tensors.iter().map(|tensor| payload(tensor, layout)),
    );
    format!(
        "{{\"root\": {root}, \"attrs\": {{\"tvm_version\": \"0.19.0\"}}, \"nodes\": [\n{nodes}\n], \"b64ndarrays\": [\n{}\n]}}",
        arrays.collect::<Vec<_>>().join(",\n")
    )
}

fn classic_relax_constant(nodes: &mut Nodes, number: usize, tensor: &Tensor) -> usize {
    let (dtype, rank) = (tensor.dtype(), tensor.shape().len());
    let extents: Vec<_> = tensor
        .shape()
        .iter()
        .map(|extent| nodes.old_object("IntImm", &[("dtype", &"int64"), ("value", extent)]))
        .collect();
    let values = nodes.old_array(&extents);
    let info = nodes.old_object(
        "relax.ShapeStructInfo",
        &[("ndim", &rank), ("values", &values)],
    );
    let ty = nodes.old_object("relax.ShapeType", &[("ndim", &rank)]);
    let shape = nodes.old_object(
        "relax.expr.ShapeExpr",
        &[
            ("_checked_type_", &ty),
            ("struct_info_", &info),
            ("values", &values),
        ],
    );
    let info = nodes.old_object(
        "relax.TensorStructInfo",
        &[
            ("dtype", &dtype),
            ("ndim", &rank),
            ("shape", &shape),
            ("vdevice", &0),
        ],
    );
    let ty = nodes.old_object("relax.DynTensorType", &[("dtype", &dtype), ("ndim", &rank)]);
    nodes.old_object(
        "relax.expr.Constant",
        &[
            ("_checked_type_", &ty),
            ("data", &number),
            ("struct_info_", &info),
        ],
    )
}

/// The tensor in DLPack's saved form, as a JSON string.
fn payload(tensor: &Tensor, layout: Layout) -> String {
    let dtype = tensor.dtype();
    let (code, bits) = match dtype.code {
        TypeCode::Bool if layout == Layout::Current => (6, 8),
        TypeCode::Bool => (1, 1),
        TypeCode::Int => (0, dtype.bits),
        TypeCode::UInt => (1, dtype.bits),
        TypeCode::BFloat => (4, dtype.bits),
        _ => (2, dtype.bits),
    };
    let mut bytes = Vec::with_capacity(tensor.bytes().len() + 128);
    bytes.extend([TENSOR_MAGIC, 0].into_iter().flat_map(u64::to_le_bytes));
    // The device, CPU number 0, and then the rank.
    bytes.extend(
        [1, 0, tensor.shape().len() as u32]
            .into_iter()
            .flat_map(u32::to_le_bytes),
    );
    bytes.extend([code, bits]);
    bytes.extend(dtype.lanes.to_le_bytes());
    bytes.extend(
        tensor
            .shape()
            .iter()
            .chain([&tensor.bytes().len()])
            .flat_map(|size| (*size as u64).to_le_bytes()),
    );
    bytes.extend_from_slice(tensor.bytes());
    format!("\"{}\"", STANDARD.encode(bytes))
}
