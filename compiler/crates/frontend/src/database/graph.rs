//! TVM's objects as a graph of nodes in JSON. Through 0.21 every field is a string; from 0.22 nodes are typed.

use serde_json::Value as Json;

use super::damaged;
use tirlab_ir::DType;
use tirlab_source::Result;

#[derive(Clone, Copy)]
pub(super) struct Node<'j> {
    all: &'j [Json],
    /// Its position in the graph, which is its identity.
    pub(super) index: usize,
}

/// A whole number, which the older layout writes as a string.
fn whole_number(value: &Json) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

impl<'j> Node<'j> {
    pub(super) fn root(document: &'j Json) -> Result<Node<'j>> {
        let all = document["nodes"].as_array().map_or(&[][..], Vec::as_slice);
        let root = document.get("root_index").unwrap_or(&document["root"]);
        Node { all, index: 0 }.follow(root)
    }

    fn follow(self, reference: &Json) -> Result<Node<'j>> {
        match whole_number(reference).and_then(|index| usize::try_from(index).ok()) {
            Some(index) if index < self.all.len() => Ok(Node { index, ..self }),
            _ => Err(damaged("a node refers to one that is not there")),
        }
    }

    fn json(self) -> &'j Json {
        &self.all[self.index]
    }

    /// The name of its type, without a namespace.
    pub(super) fn kind(self) -> &'j str {
        let json = self.json();
        let name = json["type"].as_str().or(json["type_key"].as_str());
        let name = name.and_then(|name| name.rsplit('.').next());
        name.filter(|name| !name.is_empty()).unwrap_or("None")
    }

    fn field(self, name: &str) -> &'j Json {
        let json = self.json();
        &json.get("attrs").unwrap_or(&json["data"])[name]
    }

    /// The node in a field, unless there is no such field or it holds `None`.
    pub(super) fn get(self, name: &str) -> Option<Node<'j>> {
        let node = self.follow(self.field(name)).ok()?;
        (node.kind() != "None").then_some(node)
    }

    pub(super) fn child(self, name: &str) -> Result<Node<'j>> {
        let lacking = || damaged(format!("a `{}` has no `{name}`", self.kind()));
        self.get(name).ok_or_else(lacking)
    }

    pub(super) fn items(self) -> Result<Vec<Node<'j>>> {
        let references = self.json()["data"].as_array().into_iter().flatten();
        references.map(|reference| self.follow(reference)).collect()
    }

    /// The items of the array in a field.
    pub(super) fn list(self, name: &str) -> Result<Vec<Node<'j>>> {
        self.get(name).map_or(Ok(Vec::new()), Node::items)
    }

    /// The keys and values of the map in a field, if its keys are nodes.
    pub(super) fn pairs(self, name: &str) -> Result<Vec<(Node<'j>, Node<'j>)>> {
        let items = self.list(name)?;
        let pairs = items.chunks_exact(2).map(|pair| (pair[0], pair[1]));
        Ok(pairs.collect())
    }

    /// The keys and values of the map in a field, if its keys are strings.
    pub(super) fn entries(self, name: &str) -> Result<Vec<(&'j str, Node<'j>)>> {
        let Some(keys) = self.get(name).and_then(|map| map.json()["keys"].as_array()) else {
            let pairs = self.pairs(name)?.into_iter();
            return Ok(pairs.map(|(key, value)| (key.text(), value)).collect());
        };
        let keys = keys.iter().map(|key| key.as_str().unwrap_or_default());
        Ok(keys.zip(self.list(name)?).collect())
    }

    /// What a string or an operator says.
    pub(super) fn text(self) -> &'j str {
        let json = self.json();
        let text = json["data"].as_str().or(json["repr_str"].as_str());
        text.unwrap_or_default()
    }

    /// The string in a field.
    pub(super) fn string(self, name: &str) -> &'j str {
        self.get(name).map_or("", Node::text)
    }

    /// A field that holds a number and not a node.
    pub(super) fn number(self, name: &str) -> Option<i64> {
        whole_number(self.field(name))
    }

    /// The value of an integer or a bool, boxed or not.
    pub(super) fn integer(self) -> Option<i64> {
        let data = &self.json()["data"];
        let plain = data.as_i64().or(data.as_bool().map(i64::from));
        // 0.27, whose literals have a `ty`, keeps the value in a node of its own.
        let boxed = self.get("ty").and(self.get("value"));
        let boxed = boxed.filter(|value| value.kind() == "int");
        let boxed = boxed.and_then(|value| value.json()["data"].as_i64());
        plain.or(boxed).or_else(|| self.number("value"))
    }

    pub(super) fn float(self) -> Option<f64> {
        let value = self.field("value");
        let number = value.as_f64().or(self.json()["data"].as_f64());
        number.or_else(|| value.as_str()?.parse().ok())
    }

    /// The element type of an expression or a buffer, which 0.27 keeps one or two nodes further on.
    pub(super) fn dtype(self) -> Result<DType> {
        let nodes = std::iter::successors(Some(self), |node| node.get("dtype").or(node.get("ty")));
        let mut names = nodes
            .take(3)
            .filter_map(|node| node.field("dtype").as_str());
        let dtype = names.find_map(DType::parse);
        dtype.ok_or_else(|| damaged(format!("a `{}` has no data type", self.kind())))
    }
}
