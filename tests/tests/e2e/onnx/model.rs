//! Writes small ONNX models, by the field numbers of `onnx.proto`.

use tirlab::ir::{DType, Tensor};

/// A protobuf message.
#[derive(Clone, Default)]
pub struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Message {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn int(self, field: u64, value: i64) -> Message {
        self.varint(field << 3).varint(value as u64)
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Message {
        let mut message = self
            .varint(field << 3 | 2)
            .varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn code(dtype: DType) -> i64 {
    [
        (DType::F32, 1),
        (DType::I32, 6),
        (DType::I64, 7),
        (DType::BOOL, 9),
    ]
    .iter()
    .find(|(known, _)| *known == dtype)
    .unwrap()
    .1
}

pub fn int(name: &str, value: i64) -> Message {
    Message::default().bytes(1, name).int(3, value)
}

pub fn float(name: &str, value: f32) -> Message {
    const FIXED_32: u64 = 5;
    let mut attribute = Message::default().bytes(1, name).varint(2 << 3 | FIXED_32);
    attribute.0.extend(value.to_le_bytes());
    attribute
}

/// A function from `a` to `b`, whose `body` holds one node and nothing else.
pub fn function(name: &str, body: Graph) -> Message {
    // The node follows one byte for its field and one for its length.
    let node = &body.0.0[2..];
    let named = Message::default()
        .bytes(1, name)
        .bytes(4, "a")
        .bytes(5, "b");
    named.bytes(7, node).bytes(9, Message::default().int(2, 21))
}

pub fn ints(name: &str, values: &[i64]) -> Message {
    values
        .iter()
        .fold(Message::default().bytes(1, name), |attribute, value| {
            attribute.int(8, *value)
        })
}

pub fn text(name: &str, value: &str) -> Message {
    Message::default().bytes(1, name).bytes(4, value)
}

pub fn branch(name: &str, graph: Graph) -> Message {
    Message::default().bytes(1, name).bytes(6, graph.0)
}

#[derive(Clone, Default)]
pub struct Graph(Message);

impl Graph {
    /// A size that is not a number is a symbol.
    pub fn input(self, name: &str, dtype: DType, sizes: &[&str]) -> Graph {
        let size = |size: &str| {
            size.parse()
                .map_or(Message::default().bytes(2, size), |size| {
                    Message::default().int(1, size)
                })
        };
        let shape = sizes
            .iter()
            .fold(Message::default(), |shape, text| shape.bytes(1, size(text)));
        let ty =
            Message::default().bytes(1, Message::default().int(1, code(dtype)).bytes(2, shape));
        Graph(
            self.0
                .bytes(11, Message::default().bytes(1, name).bytes(2, ty)),
        )
    }

    fn stored(self, name: &str, dtype: DType, shape: &[usize], data: Message) -> Graph {
        let tensor = shape
            .iter()
            .fold(data, |tensor, size| tensor.int(1, *size as i64));
        Graph(self.0.bytes(5, tensor.int(2, code(dtype)).bytes(8, name)))
    }

    pub fn weight(self, name: &str, value: Tensor) -> Graph {
        self.stored(
            name,
            value.dtype(),
            value.shape(),
            Message::default().bytes(9, value.bytes()),
        )
    }

    /// Two floats in another file.
    pub fn external(self, name: &str, location: &str, offset: &str) -> Graph {
        let entry = |key: &str, value: &str| Message::default().bytes(1, key).bytes(2, value);
        let data = Message::default()
            .bytes(13, entry("location", location))
            .bytes(13, entry("offset", offset));
        self.stored(name, DType::F32, &[2], data.int(14, 1))
    }

    /// `line` is such as `y = Add(a, b)`.
    pub fn node(self, line: &str, attributes: &[Message]) -> Graph {
        let (outputs, call) = line.split_once(" = ").unwrap();
        let (kind, inputs) = call.trim_end_matches(')').split_once('(').unwrap();
        let node = inputs
            .split(", ")
            .fold(Message::default().bytes(4, kind), |node, name| {
                node.bytes(1, name)
            });
        let node = outputs
            .split(", ")
            .fold(node, |node, name| node.bytes(2, name));
        Graph(
            self.0.bytes(
                1,
                attributes
                    .iter()
                    .fold(node, |node, attribute| node.bytes(5, attribute)),
            ),
        )
    }

    pub fn output(self, name: &str) -> Graph {
        Graph(self.0.bytes(12, Message::default().bytes(1, name)))
    }

    /// A model whose result is `y`.
    pub fn model(self, opset: i64) -> Message {
        Message::default()
            .int(1, 9)
            .bytes(7, self.output("y").0)
            .bytes(8, Message::default().int(2, opset))
    }
}
