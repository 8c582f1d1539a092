//! Layout strings such as `NHWC` and `NCHW8c`, which say what each axis of a tensor means.

use super::prelude::*;

/// Maps between a tensor's own axes and the standard order, such as `NCHW`.
pub(super) struct Layout {
    /// For each axis of the tensor: its place in the standard order, and whether it is the inner part of a block.
    axes: Vec<(usize, bool)>,
    /// For each standard axis, the size of its blocks; 1 if it has none.
    blocks: Vec<i64>,
}

impl Layout {
    pub(super) fn of(c: &Context, key: &str, standard: &str) -> Result<Layout> {
        let text = c.text(key)?;
        let wrong = || {
            c.error(format!(
                "needs the axes of {standard}, in any order, for `{key}`, got \"{text}\""
            ))
        };
        let mut layout = Layout {
            axes: Vec::new(),
            blocks: vec![1; standard.len()],
        };
        for part in text.split_inclusive(|letter: char| !letter.is_ascii_digit()) {
            let name = part.trim_start_matches(|digit: char| digit.is_ascii_digit());
            if name.is_empty() {
                return Err(wrong());
            }
            let place = standard
                .find(&name.to_ascii_uppercase())
                .ok_or_else(wrong)?;
            let inner = name != name.to_ascii_uppercase();
            if layout.axes.contains(&(place, inner)) || inner == (name == part) {
                return Err(wrong());
            }
            if inner {
                let size = part
                    .trim_end_matches(name)
                    .parse::<u16>()
                    .ok()
                    .filter(|size| *size > 0);
                layout.blocks[place] = size.ok_or_else(wrong)?.into();
            }
            layout.axes.push((place, inner));
        }
        if layout.axes.iter().filter(|(_, inner)| !inner).count() == standard.len() {
            Ok(layout)
        } else {
            Err(wrong())
        }
    }

    /// `out_layout`, or the layout under `key` if that is not set.
    pub(super) fn of_result(c: &Context, key: &str, standard: &str) -> Result<Layout> {
        Layout::of(
            c,
            if c.attr("out_layout")
                .as_str()
                .is_some_and(|text| !text.is_empty())
            {
                "out_layout"
            } else {
                key
            },
            standard,
        )
    }

    /// An operand in this layout, and its sizes in the standard order.
    pub(super) fn operand<'a>(
        &self,
        c: &'a Context,
        index: usize,
    ) -> Result<(&'a Array, Vec<Expr>)> {
        let x = c.ranked(index, self.axes.len())?;
        let mut sizes = vec![Expr::i64(1); self.blocks.len()];
        for (&(place, inner), size) in self.axes.iter().zip(&x.shape) {
            if inner {
                c.equal(
                    size,
                    &Expr::i64(self.blocks[place]),
                    "blocks of the size that the layout states",
                )?;
            } else {
                sizes[place] = size * self.blocks[place];
            }
        }
        Ok((x, sizes))
    }

    /// The tensor's shape, given the sizes in the standard order.
    pub(super) fn shape(&self, c: &Context, sizes: &[Expr]) -> Result<Vec<Expr>> {
        for (size, block) in sizes.iter().zip(&self.blocks) {
            c.require((size % *block).equals(0), || {
                format!("cannot cut a size of {size} into blocks of {block}")
            })?;
        }
        let size = |&(place, inner): &(usize, bool)| {
            if inner {
                Expr::i64(self.blocks[place])
            } else {
                &sizes[place] / self.blocks[place]
            }
        };
        Ok(self.axes.iter().map(size).collect())
    }

    /// The tensor's indices, given the standard ones.
    pub(super) fn indices(&self, standard: &[Expr]) -> Vec<Expr> {
        let index = |&(place, inner): &(usize, bool)| {
            if inner {
                &standard[place] % self.blocks[place]
            } else {
                &standard[place] / self.blocks[place]
            }
        };
        self.axes.iter().map(index).collect()
    }

    /// The standard indices, given the tensor's.
    pub(super) fn standard(&self, indices: &[Expr]) -> Vec<Expr> {
        let mut standard = vec![Expr::i64(0); self.blocks.len()];
        for (&(place, inner), index) in self.axes.iter().zip(indices) {
            standard[place] = &standard[place]
                + if inner {
                    index.clone()
                } else {
                    index * self.blocks[place]
                };
        }
        standard
    }

    /// The stage that pads the spatial axes, or `x` itself if there is nothing to add.
    pub(super) fn pad(
        &self,
        c: &Context,
        x: &Array,
        spatial: &[(Expr, Expr)],
        value: Expr,
    ) -> Result<Array> {
        let none = (Expr::i64(0), Expr::i64(0));
        if spatial.iter().all(|widths| *widths == none) {
            return Ok(x.clone());
        }
        if self.blocks[2..].iter().any(|block| *block > 1) {
            return Err(c.unsupported("padding of a spatial axis that is cut into blocks"));
        }
        let widths = self.axes.iter().map(|&(place, inner)| {
            if place < 2 || inner {
                none.clone()
            } else {
                spatial[place - 2].clone()
            }
        });
        Ok(super::slice::pad_with(
            c,
            "pad_temp",
            x,
            &widths.collect::<Vec<_>>(),
            value,
        ))
    }
}

/// The standard layout of `rank` spatial axes, after the two `leading` ones.
pub(super) fn standard(leading: &str, rank: usize) -> String {
    format!("{leading}{}", &"DHW"[3 - rank..])
}
