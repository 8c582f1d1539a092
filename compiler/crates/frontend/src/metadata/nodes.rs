//! Turns the nodes that the root reaches into plain values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::tensor;
use tirlab_ir::{Attr, Attrs, Map, Tensor};
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

/// Attributes that the older layout writes as the index of a node. Nothing in the text tells them from integers.
const NODE_FIELDS: [&str; 31] = [
    "axes",
    "begin",
    "channels",
    "data_layout",
    "dilation",
    "dst_layout",
    "end",
    "index_rank",
    "indices_or_sections",
    "kernel_layout",
    "kernel_size",
    "layout",
    "method",
    "mode",
    "newshape",
    "out_layout",
    "output_padding",
    "output_size",
    "pad_mode",
    "pad_width",
    "padding",
    "pool_size",
    "reps",
    "ret_type",
    "roi",
    "shape",
    "size",
    "slice_mode",
    "src_layout",
    "strides",
    "units",
];

/// The attribute types in which `axis` is a node too.
const NODE_AXES: [&str; 5] = [
    "ReduceAttrs",
    "ArgReduceAttrs",
    "VarianceAttrs",
    "SqueezeAttrs",
    "TakeAttrs",
];

pub(super) fn read_root(document: &Json, text_bytes: usize) -> Result<Attr> {
    let (Some(nodes), Some(root)) = (
        document["nodes"].as_array(),
        document.get("root_index").or(document.get("root")),
    ) else {
        bail!(Span::NONE, "it needs `nodes`, and `root` or `root_index`");
    };
    let steps_left = limits::EXPRESSION_NODES.saturating_add(text_bytes);
    Reader {
        nodes,
        arrays: &document["b64ndarrays"],
        tensors: Map::default(),
        steps_left,
    }
    .node(root, 0)
}

struct Reader<'j> {
    nodes: &'j [Json],
    arrays: &'j Json,
    /// By the address of their text, so that one which is shared is decoded once.
    tensors: Map<*const u8, Tensor>,
    /// Nodes may be shared, so a small file can stand for a huge tree.
    steps_left: usize,
}

fn index(reference: &Json) -> Option<usize> {
    reference
        .as_u64()
        .and_then(|index| index.try_into().ok())
        .or_else(|| reference.as_str()?.parse().ok())
}

impl<'j> Reader<'j> {
    fn spend(&mut self, steps: usize) -> Result<()> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.ok_or_else(|| {
            Diagnostic::limit(Span::NONE, "its shared nodes make too large a tree")
        })?;
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<Attr> {
        self.spend(text.len()).map(|()| text.into())
    }

    fn node(&mut self, reference: &Json, depth: usize) -> Result<Attr> {
        self.spend(1)?;
        if depth > limits::NESTING {
            return Err(Diagnostic::limit(
                Span::NONE,
                format!("its nodes are nested more than {} deep", limits::NESTING),
            ));
        }
        if reference.is_null() || reference == "null" {
            return Ok(Attr::None);
        }
        let Some(node) = index(reference).and_then(|index| self.nodes.get(index)) else {
            bail!(
                Span::NONE,
                "it refers to the node {reference}, but has {}",
                self.nodes.len()
            );
        };
        let kind = node["type"]
            .as_str()
            .or(node["type_key"].as_str())
            .unwrap_or_default();
        let (is_typed, depth) = (node.get("type").is_some(), depth + 1);
        let fields = &node[if is_typed { "data" } else { "attrs" }];
        match kind.rsplit('.').next().unwrap_or_default() {
            "" | "None" | "Any" => Ok(Attr::None),
            "Array" | "List" => Ok(Attr::List(self.all(&node["data"], depth)?)),
            "Map" | "Dict" => self.map(node, depth),
            "String" | "SmallStr" if !is_typed => self.legacy_string(node),
            "String" | "SmallStr" | "int" | "float" | "bool" | "DataType" if is_typed => {
                self.plain(fields)
            }
            "Tensor" | "NDArray" if fields.is_string() => self.tensor(fields),
            "Constant" | "GenericConst" if is_typed => {
                self.node(fields.get("value").unwrap_or(&fields["data"]), depth)
            }
            "Constant" => {
                self.tensor(index(&fields["data"]).map_or(&Json::Null, |index| &self.arrays[index]))
            }
            "IntImm" | "FloatImm" | "BoxInt" | "BoxFloat" | "BoxBool" => {
                self.number(&fields["value"], is_typed, depth)
            }
            "StringImm" if fields["value"].is_number() || !is_typed => {
                self.node(&fields["value"], depth)
            }
            "StringImm" => self.plain(&fields["value"]),
            name if name.ends_with("Attrs") && !is_typed => {
                self.legacy_attributes(name, fields, depth)
            }
            _ => self.spend(kind.len()).map(|()| Attr::Call {
                name: kind.into(),
                args: Vec::new(),
                keywords: Attrs::new(),
            }),
        }
    }

    fn all(&mut self, references: &Json, depth: usize) -> Result<Vec<Attr>> {
        references
            .as_array()
            .into_iter()
            .flatten()
            .map(|reference| self.node(reference, depth))
            .collect()
    }

    fn map(&mut self, node: &Json, depth: usize) -> Result<Attr> {
        let mut values = self.all(&node["data"], depth)?.into_iter();
        let mut keys = node["keys"].as_array().map(|keys| keys.iter());
        let mut entries = Attrs::new();
        loop {
            let key = match &mut keys {
                Some(keys) => keys.next().map(|key| self.plain(key)).transpose()?,
                None => values.next(),
            };
            let (Some(key), Some(value)) = (key, values.next()) else {
                return Ok(Attr::Map(entries));
            };
            if let Some(key) = key.as_str() {
                entries.set(key, value);
            }
        }
    }

    fn plain(&mut self, value: &Json) -> Result<Attr> {
        Ok(match value {
            Json::Bool(value) => Attr::Bool(*value),
            Json::String(text) => self.text(text)?,
            _ => value
                .as_i64()
                .map(Attr::Int)
                .or(value.as_f64().map(Attr::Float))
                .unwrap_or(Attr::None),
        })
    }

    /// The value of a literal, which 0.27 keeps in an `int` node of its own.
    fn number(&mut self, value: &Json, is_typed: bool, depth: usize) -> Result<Attr> {
        let target = index(value).and_then(|index| self.nodes.get(index));
        match value {
            Json::String(text) => self.legacy_scalar(text),
            _ if is_typed && target.is_some_and(|node| node["type"] == "int") => {
                self.node(value, depth)
            }
            _ => self.plain(value),
        }
    }

    fn legacy_scalar(&mut self, text: &str) -> Result<Attr> {
        let string = self.text(text)?;
        Ok(text
            .parse()
            .map(Attr::Int)
            .or_else(|_| text.parse().map(Attr::Float))
            .unwrap_or(string))
    }

    fn legacy_string(&mut self, node: &Json) -> Result<Attr> {
        let decoded = node["repr_b64"]
            .as_str()
            .and_then(|text| STANDARD.decode(text).ok())
            .unwrap_or_default();
        self.text(
            node["repr_str"]
                .as_str()
                .unwrap_or(&String::from_utf8_lossy(&decoded)),
        )
    }

    fn legacy_attributes(&mut self, type_name: &str, fields: &Json, depth: usize) -> Result<Attr> {
        let mut attrs = Attrs::new();
        for (name, value) in fields.as_object().into_iter().flatten() {
            self.spend(name.len())?;
            let is_node = NODE_FIELDS.contains(&name.as_str())
                || NODE_AXES.contains(&type_name) && (name == "axis" || name == "batch_dims")
                || type_name.starts_with("Gather") && (name == "axis" || name == "batch_dims");
            let value = match value.as_str() {
                Some(_) if is_node && index(value).is_some() => self.node(value, depth)?,
                Some(text) => self.legacy_scalar(text)?,
                None => self.plain(value)?,
            };
            attrs.set(name, value);
        }
        Ok(Attr::Map(attrs))
    }

    fn tensor(&mut self, text: &'j Json) -> Result<Attr> {
        let Some(text) = text.as_str() else {
            bail!(
                Span::NONE,
                "a constant refers to a tensor that is not there"
            )
        };
        let tensor = self
            .tensors
            .get(&text.as_ptr())
            .cloned()
            .map_or_else(|| tensor::decode(text), Ok)?;
        self.tensors.insert(text.as_ptr(), tensor.clone());
        Ok(Attr::Tensor(tensor))
    }
}
