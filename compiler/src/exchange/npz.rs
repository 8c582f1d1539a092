//! NumPy's `.npz` archives. bfloat16, which NumPy lacks, is `V2`, as the `ml_dtypes` package saves it.

use std::io::{Cursor, Read, Write};

use npyz::{Endianness, NpyHeader, Order, TypeChar};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use tirlab_ir::{DType, Tensor, TypeCode, tuple};
use tirlab_source::{Diagnostic, Result, Setting, Span, bail, limits, unsupported};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses a longer header, and the parser of its dictionary slows sharply with nesting.
const HEADER_BYTES: usize = 10_000;
const HEADER_BRACKETS: usize = 4;

/// Reads the arrays with their names, compressed or not. A lone `.npy` file is taken as `arr_0`.
///
/// Refuses, before inflating them, arrays that hold more than `max_bytes` together.
pub fn read(bytes: &[u8], max_bytes: u64) -> Result<Vec<(String, Tensor)>> {
    let mut bytes_left = max_bytes;
    if bytes.starts_with(NPY_MAGIC) {
        return Ok(vec![(
            "arr_0".to_owned(),
            read_array("arr_0", bytes, &mut bytes_left)?,
        )]);
    }
    let not_an_archive = |error: zip::result::ZipError| {
        Diagnostic::invalid(
            Span::NONE,
            format!("the inputs are not a readable .npz file: {error}"),
        )
        .with_help("write one with `numpy.savez(\"inputs.npz\", x, y)`")
    };
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(not_an_archive)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(not_an_archive)?;
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        // Zipping on macOS adds a `._name` beside each file.
        let is_resource_fork = path.starts_with("._") || path.contains("/._");
        // A key may hold a `/`, as the names in a model from TensorFlow do.
        if let Some(name) = path.strip_suffix(".npy")
            && !is_resource_fork
        {
            arrays.push((name.to_owned(), read_array(name, entry, &mut bytes_left)?));
        }
    }
    Ok(arrays)
}

fn read_header(reader: &mut impl Read) -> std::io::Result<NpyHeader> {
    let mut header = Vec::new();
    reader.take(8).read_to_end(&mut header)?;
    let mut length = [0; 4];
    let length_bytes = if header.get(6) == Some(&1) { 2 } else { 4 };
    reader.read_exact(&mut length[..length_bytes])?;
    header.extend_from_slice(&length[..length_bytes]);
    let length = u32::from_le_bytes(length) as usize;
    let start = header.len();
    reader
        .take(length.min(HEADER_BYTES) as u64)
        .read_to_end(&mut header)?;
    if length > HEADER_BYTES
        || header[start..]
            .iter()
            .filter(|byte| b"([{".contains(byte))
            .count()
            > HEADER_BRACKETS
    {
        return Err(std::io::Error::other(
            "its header does not describe a plain array of numbers",
        ));
    }
    // The header parser multiplies the extents without checking.
    let numbers = header[start..]
        .split(|byte| !byte.is_ascii_digit())
        .filter(|digits| !digits.is_empty());
    let magnitude: f64 = numbers
        .map(|digits| {
            String::from_utf8_lossy(digits)
                .parse()
                .unwrap_or(f64::MAX)
                .max(1.0)
        })
        .product();
    if magnitude > 1e18 {
        return Err(std::io::Error::other("its shape is too large"));
    }
    NpyHeader::from_reader(&header[..])
}

fn read_array(name: &str, mut reader: impl Read, bytes_left: &mut u64) -> Result<Tensor> {
    let damaged = |error: std::io::Error| {
        Diagnostic::invalid(
            Span::NONE,
            format!("cannot read the array `{name}`: {error}"),
        )
    };
    let header = read_header(&mut reader).map_err(damaged)?;
    let npyz::DType::Plain(described) = header.dtype() else {
        unsupported!(Span::NONE, "`{name}` is a structured array, which");
    };
    let dtype = match (described.type_char(), described.size_field()) {
        (TypeChar::Bool, 1) => DType::BOOL,
        (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => DType::scalar(TypeCode::Int, size as u8 * 8),
        (TypeChar::Uint, size @ (1 | 2 | 4 | 8)) => DType::scalar(TypeCode::UInt, size as u8 * 8),
        (TypeChar::Float, size @ (2 | 4 | 8)) => DType::scalar(TypeCode::Float, size as u8 * 8),
        (TypeChar::RawData, 2) => DType::BF16,
        _ => unsupported!(
            Span::NONE,
            "`{name}` has the NumPy type `{described}`, which"
        ),
    };
    if header.shape().len() > limits::RANK {
        bail!(
            Span::NONE,
            "`{name}` has more than {} dimensions",
            limits::RANK
        );
    }
    let shape: Vec<usize> = header
        .shape()
        .iter()
        .map(|extent| usize::try_from(*extent).unwrap_or(usize::MAX))
        .collect();
    let size = Tensor::size_in_bytes(dtype, &shape)? as u64;
    *bytes_left = bytes_left.checked_sub(size).ok_or_else(|| {
        Diagnostic::limit(
            Span::NONE,
            format!("`{name}` takes {size} bytes, which passes the memory limit"),
        )
        .with_setting(Setting::MaxMemory)
    })?;
    let mut outcome = Ok(());
    let tensor = Tensor::filled(dtype, shape, |data| {
        // Reading on to the end is what makes the archive check its CRC.
        outcome = reader
            .read_exact(data)
            .and_then(|()| reader.read(&mut [0]).map(drop));
        if described.endianness() == Endianness::Big {
            data.chunks_exact_mut(dtype.bytes())
                .for_each(<[u8]>::reverse);
        }
        if dtype.is_bool() {
            data.iter_mut()
                .for_each(|byte| *byte = u8::from(*byte != 0));
        }
    })?;
    outcome.map_err(damaged)?;
    if header.order() == Order::Fortran {
        from_column_major(&tensor)
    } else {
        Ok(tensor)
    }
}

/// `numpy.savez` keeps a transposed array in column-major order.
fn from_column_major(stored: &Tensor) -> Result<Tensor> {
    let size = stored.dtype().bytes();
    Tensor::filled(stored.dtype(), stored.shape().to_vec(), |data| {
        for (index, element) in data.chunks_exact_mut(size).enumerate() {
            let position = stored.coordinates(index);
            let source = position
                .iter()
                .zip(stored.shape())
                .rev()
                .fold(0, |offset, (at, extent)| offset * extent + at);
            element.copy_from_slice(&stored.bytes()[source * size..][..size]);
        }
    })
}

/// Writes the arrays by position, as `numpy.savez` does.
pub fn write(arrays: &[Tensor]) -> Result<Vec<u8>> {
    let named = |(index, array): (usize, &Tensor)| (format!("arr_{index}"), array.clone());
    write_named(&arrays.iter().enumerate().map(named).collect::<Vec<_>>())
}

/// Writes the arrays under their names.
pub fn write_named(arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    let failed = |error: std::io::Error| {
        Diagnostic::bug(Span::NONE, format!("cannot write the arrays: {error}"))
    };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        let is_large = array.bytes().len() >= 1 << 31;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(is_large);
        archive
            .start_file(format!("{name}.npy"), options)
            .map_err(|error| failed(error.into()))?;
        archive
            .write_all(&header_of(array)?)
            .and_then(|()| archive.write_all(array.bytes()))
            .map_err(failed)?;
    }
    Ok(archive
        .finish()
        .map_err(|error| failed(error.into()))?
        .into_inner())
}

fn header_of(array: &Tensor) -> Result<Vec<u8>> {
    let dtype = array.dtype();
    let kind = match dtype.code {
        _ if !dtype.is_runnable() => unsupported!(Span::NONE, "writing an array of {dtype}"),
        TypeCode::Bool => 'b',
        TypeCode::Int => 'i',
        TypeCode::UInt => 'u',
        TypeCode::Float => 'f',
        _ => 'V',
    };
    let size = dtype.element().bytes();
    let order = if size == 1 { '|' } else { '<' };
    let shape: Vec<usize> = array
        .shape()
        .iter()
        .copied()
        .chain(dtype.is_vector().then_some(dtype.lanes.into()))
        .collect();
    let text = format!(
        "{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': {}, }}",
        tuple(&shape)
    );
    // The format asks for the data to start at a multiple of 64, after a newline.
    let prefix = NPY_MAGIC.len() + 4;
    let width = (prefix + text.len() + 1).next_multiple_of(64) - prefix - 1;
    Ok([
        NPY_MAGIC,
        &[1, 0],
        &(width as u16 + 1).to_le_bytes(),
        format!("{text:width$}\n").as_bytes(),
    ]
    .concat())
}
