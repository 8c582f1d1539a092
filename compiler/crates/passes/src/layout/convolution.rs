//! Reads the attributes of a convolution over one to three spatial axes.

use tirlab_ir::Attr;
use tirlab_ir::graph::{Call, Value};
use tirlab_ops::attribute;

/// A call of `nn.convNd` or `nn.convNd_transpose`.
#[derive(Clone, Copy)]
pub(super) struct Convolution<'a> {
    pub(super) call: &'a Call,
    /// How many spatial axes it has.
    pub(super) rank: usize,
    pub(super) is_transposed: bool,
}

/// Whether the value is a matrix product or a convolution.
pub(super) fn is_product(value: &Value) -> bool {
    value.as_op("matmul").is_some() || Convolution::of(value).is_some()
}

/// The layout with the channels before the spatial axes, such as `NCHW`.
pub(super) fn channels_first(rank: usize) -> String {
    format!("NC{}", spatial_letters(rank))
}

/// The layout with the channels after them, such as `NHWC`.
pub(super) fn channels_last(rank: usize) -> String {
    format!("N{}C", spatial_letters(rank))
}

fn spatial_letters(rank: usize) -> &'static str {
    &"DHW"[3usize.saturating_sub(rank)..]
}

impl<'a> Convolution<'a> {
    pub(super) fn of(value: &'a Value) -> Option<Convolution<'a>> {
        let Value::Call(call) = value else {
            return None;
        };
        let name = call.op.as_relax()?.strip_prefix("nn.conv")?;
        let (rank, suffix) = name.split_once('d')?;
        Some(Convolution {
            call,
            rank: rank.parse().ok()?,
            is_transposed: suffix == "_transpose",
        })
    }

    /// Whether the data and the result both have this layout.
    pub(super) fn has_layout(&self, layout: &str) -> bool {
        let result = attribute(self.call, "out_layout");
        attribute(self.call, "data_layout").as_str() == Some(layout)
            && (*result == Attr::None || result.as_str() == Some(layout))
    }

    /// Whether the weight has its two axes of channels first, in their usual order.
    pub(super) fn has_usual_weight(&self) -> bool {
        let channels = if self.is_transposed { "IO" } else { "OI" };
        let usual = format!("{channels}{}", spatial_letters(self.rank));
        attribute(self.call, "kernel_layout").as_str() == Some(&usual)
    }

    pub(super) fn groups(&self) -> Option<i64> {
        attribute(self.call, "groups")
            .as_int()
            .filter(|groups| *groups > 0)
    }

    /// The attribute's number for each spatial axis.
    pub(super) fn per_axis(&self, key: &str) -> Option<Vec<i64>> {
        self.repeated(key, self.rank)
    }

    /// Whether the attribute is one for every axis.
    pub(super) fn is_one(&self, key: &str) -> bool {
        self.per_axis(key) == Some(vec![1; self.rank])
    }

    /// The padding before each axis, and then that after each.
    pub(super) fn padding(&self) -> Option<Vec<i64>> {
        self.repeated("padding", 2 * self.rank)
    }

    fn repeated(&self, key: &str, count: usize) -> Option<Vec<i64>> {
        let given = attribute(self.call, key);
        let numbers = given.as_ints().or_else(|| Some(vec![given.as_int()?]))?;
        if ![1, self.rank, count].contains(&numbers.len()) {
            return None;
        }
        Some(numbers.into_iter().cycle().take(count).collect())
    }
}
