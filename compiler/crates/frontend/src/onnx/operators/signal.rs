//! Fourier transforms, their windows, and mel filters.
//!
//! A transform is a product with its matrix, in float64: long sums of terms that cancel lose too
//! much in float32.

use std::f64::consts::TAU;

use super::prelude::*;

pub(super) fn define(t: &mut Table) {
    t.one("DFT", fourier);
    t.one("STFT", short_time_fourier);
    t.one("HannWindow", |n| cosine_window(n, &[0.5, -0.5]));
    t.one("HammingWindow", |n| {
        if n.opset < 29 {
            return cosine_window(n, &[25.0 / 46.0, -21.0 / 46.0]);
        }
        cosine_window(n, &[n.float("alpha", 0.54), -n.float("beta", 0.46)])
    });
    t.one("BlackmanWindow", |n| cosine_window(n, &[0.42, -0.5, 0.08]));
    t.one("MelWeightMatrix", mel_filters);
}

/// The first `count` angles of a turn that has `period` of them.
fn angles(n: &Node, count: &Expr, period: Expr) -> Result<Atom> {
    let places = n.scaled(&n.cast(&n.arange(count)?, DType::F64)?, TAU)?;
    Ok(op!(
        n,
        "divide",
        places,
        n.cast(&n.size_tensor(period)?, DType::F64)?
    ))
}

/// The sum of `weights[k] * cos(k * angle)`.
fn cosine_window(n: &Node, weights: &[f64]) -> Result<Atom> {
    let size = n.size(0)?;
    let angles = angles(n, &size, &size - i64::from(!n.flag("periodic", true)))?;
    let mut window = n.number(weights[0], &angles)?;
    for (harmonic, weight) in weights.iter().enumerate().skip(1) {
        let wave = op!(n, "cos", n.scaled(&angles, harmonic as f64)?);
        window = op!(n, "add", window, n.scaled(&wave, *weight)?);
    }
    n.cast(&window, n.dtype_or("output_datatype", DType::F32)?)
}

struct Transform {
    length: Expr,
    is_inverse: bool,
    /// The spectrum holds only the frequencies up to half the length.
    is_one_sided: bool,
}

impl Transform {
    /// Transforms the last axis but one. The last holds a real part, or both parts.
    fn apply(&self, n: &Node, x: &Atom) -> Result<Atom> {
        let (mut shape, half) = (n.type_of(x)?.0, simplified(&self.length / 2 + 1));
        let (Some(parts), Some(given)) = (shape.pop(), shape.pop()) else {
            return Err(n.error("needs a signal of rank 2 or more"));
        };
        if !parts.is_int(1) && !parts.is_int(2) {
            return Err(n.error(format!("needs a last axis of 1 or 2, got {parts}")));
        }
        let (terms, results, result_parts) = match (self.is_one_sided, self.is_inverse) {
            (false, _) => (self.length.clone(), self.length.clone(), 2),
            (true, false) => (self.length.clone(), half, 2),
            (true, true) => (half, self.length.clone(), 1),
        };
        // Terms past the signal's end are zeros, and so need no rows.
        let terms = simplified(given.min(terms));
        let x = n.slice(
            &n.cast(x, DType::F64)?,
            shape.len(),
            Expr::i64(0),
            terms.clone(),
        )?;
        let matrix = self.matrix(n, &terms, &results)?;
        let matrix = n.slice(&matrix, 1, Expr::i64(0), parts.clone())?;
        let matrix = n.slice(&matrix, 3, Expr::i64(0), Expr::i64(result_parts))?;
        let inner = terms * parts;
        let rows = n.reshape(&x, vec![Expr::product(shape.clone()), inner.clone()])?;
        let product = op!(
            n,
            "matmul",
            rows,
            n.reshape(&matrix, vec![inner, &results * result_parts])?
        );
        shape.extend([results, Expr::i64(result_parts)]);
        n.reshape(&product, shape)
    }

    /// Its axes are the term, the term's part, the result and the result's part.
    fn matrix(&self, n: &Node, terms: &Expr, results: &Expr) -> Result<Atom> {
        let (term, length) = (
            n.along(&n.arange(terms)?, 0, 2)?,
            n.size_tensor(self.length.clone())?,
        );
        let turns = op!(
            n,
            "floor_mod",
            op!(n, "multiply", term, n.arange(results)?),
            length
        );
        let angles = angles(n, &self.length, self.length.clone())?;
        let cosines = op!(n, "take", op!(n, "cos", angles), turns; axis = 0);
        let sines = n.scaled(
            &op!(n, "sin", angles),
            if self.is_inverse { 1.0 } else { -1.0 },
        )?;
        let sines = op!(n, "take", sines, turns; axis = 0);
        let stack = |parts: [Atom; 2], axis: i64| {
            Ok(op!(n, "stack", Atom::Tuple(parts.into()); axis = axis))
        };
        let of_real: Result<Atom> = stack([cosines.clone(), sines.clone()], 2);
        let of_imaginary = stack([op!(n, "negative", sines), cosines], 2);
        let mut matrix = stack([of_real?, of_imaginary?], 1)?;
        if !self.is_inverse {
            return Ok(matrix);
        }
        if self.is_one_sided {
            // A frequency stands for its mirror image too, unless it is its own.
            let doubled = op!(n, "floor_mod", n.scaled(&term, 2.0)?, length);
            let is_own_mirror = n.along(&n.with_number("equal", &doubled, 0.0)?, 0, 4)?;
            matrix = op!(n, "where", is_own_mirror, matrix, n.scaled(&matrix, 2.0)?);
        }
        Ok(op!(n, "divide", matrix, n.cast(&length, DType::F64)?))
    }
}

fn fourier(n: &Node) -> Result<Atom> {
    let shape = n.shape_of_rank(0, 2)?;
    let default_axis = if n.opset < 20 { 1 } else { -2 };
    let axis = n.position(if n.has(2) {
        n.constant_int(2)?
    } else {
        n.int("axis", default_axis)
    })?;
    let last = shape.len() - 1;
    if axis == last {
        return Err(n.error("cannot transform the axis of real and imaginary parts"));
    }
    let (is_inverse, is_one_sided) = (n.flag("inverse", false), n.flag("onesided", false));
    let length = if n.has(1) {
        n.size(1)?
    } else if is_inverse && is_one_sided {
        (&shape[axis] - 1) * 2
    } else {
        shape[axis].clone()
    };
    let mut swap: Vec<usize> = (0..=last).collect();
    swap.swap(axis, last - 1);
    let transform = Transform {
        length,
        is_inverse,
        is_one_sided,
    };
    let y = transform.apply(n, &n.permute(&n.input(0)?, swap.clone())?)?;
    n.cast(&n.permute(&y, swap)?, n.dtype(0)?)
}

fn short_time_fourier(n: &Node) -> Result<Atom> {
    let mut signal = n.cast(&n.input(0)?, DType::F64)?;
    // Exporters often leave out the axis of parts for a real signal.
    if n.shape(0)?.len() == 2 {
        signal = op!(n, "expand_dims", signal; axis = 2);
    }
    let ([_, samples, _], step) = (n.dims(&signal)?, n.constant_int(1)?);
    if step < 1 {
        return Err(n.error(format!("needs a positive `frame_step`, got {step}")));
    }
    let window = n.optional(2)?;
    let length = match &window {
        _ if n.has(3) => n.size(3)?,
        Some(window) => Expr::product(n.type_of(window)?.0),
        None => samples.clone(),
    };
    let starts = n.scaled(
        &n.arange(&simplified((samples - &length) / step + 1))?,
        step as f64,
    )?;
    let places = op!(n, "add", n.along(&starts, 0, 2)?, n.arange(&length)?);
    let mut frames = op!(n, "take", signal, places; axis = 1);
    if let Some(window) = window {
        let window = n.with_size(&n.cast(&window, DType::F64)?, 0, &length)?;
        frames = op!(n, "multiply", frames, n.along(&window, 0, 2)?);
    }
    let transform = Transform {
        length,
        is_inverse: false,
        is_one_sided: n.flag("onesided", true),
    };
    n.cast(&transform.apply(n, &frames)?, n.dtype(0)?)
}

/// Triangles whose corners are evenly spaced on the mel scale, and then moved down to whole bins.
fn mel_filters(n: &Node) -> Result<Atom> {
    /// The frequency, in hertz, at which the mel scale turns from linear to logarithmic.
    const CORNER: f64 = 700.0;
    let (filters, length, rate) = (n.constant_int(0)?, n.constant_int(1)?, n.constant_int(2)?);
    if ![filters, length, rate]
        .iter()
        .all(|size| (1..super::window::LARGEST).contains(size))
    {
        return Err(n.error("needs positive sizes and a positive rate, all below 2³⁰"));
    }
    let pitch = |index: usize| -> Result<f64> {
        let hertz = n
            .constant_number(index)?
            .cast(DType::F64)
            .as_float()
            .unwrap_or(0.0);
        Ok(libm::log1p(hertz / CORNER))
    };
    let (low, high) = (pitch(3)?, pitch(4)?);
    let steps = n.cast(&n.arange(&Expr::i64(filters + 2))?, DType::F64)?;
    let pitches = n.with_number(
        "add",
        &n.scaled(&steps, (high - low) / (filters + 2) as f64)?,
        low,
    )?;
    let corners = op!(
        n,
        "floor",
        n.scaled(
            &op!(n, "_expm1", pitches),
            CORNER * (length + 1) as f64 / rate as f64
        )?
    );
    let corner = |first: i64| n.slice(&corners, 0, Expr::i64(first), Expr::i64(first + filters));
    let (left, peak, right) = (corner(0)?, corner(1)?, corner(2)?);
    let bins = n.along(
        &n.cast(&n.arange(&Expr::i64(length / 2 + 1))?, DType::F64)?,
        0,
        2,
    )?;
    let slope = |foot: &Atom| -> Result<Atom> {
        let width = n.with_number(
            "maximum",
            &op!(n, "abs", op!(n, "subtract", foot, peak)),
            1.0,
        )?;
        Ok(op!(
            n,
            "divide",
            op!(n, "abs", op!(n, "subtract", bins, peak)),
            width
        ))
    };
    let fall = op!(
        n,
        "where",
        op!(n, "less", bins, peak),
        slope(&left)?,
        slope(&right)?
    );
    let heights = op!(
        n,
        "nn.relu",
        op!(n, "subtract", n.number(1.0, &fall)?, fall)
    );
    n.cast(&heights, n.dtype_or("output_datatype", DType::F32)?)
}
