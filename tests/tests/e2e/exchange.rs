//! `.npz` files and share links.

use tirlab::exchange::link::Link;
use tirlab::exchange::npz;
use tirlab::ir::{DType, Tensor};
use tirlab::pipeline::Options;
use tirlab_tests::{repository, tensor};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures").join(name)).unwrap()
}

/// NumPy 2 wrote the fixture with `savez_compressed`, from `a = np.arange(6).reshape(2, 3)`.
#[test]
fn reads_arrays_as_numpy_saves_them() {
    let values = [0, 1, 2, 3, 4, 5];
    let expected = [
        ("big_endian", tensor(DType::F32, &[2, 3], &values)),
        (
            "transposed",
            tensor(DType::I16, &[3, 2], &[0, 3, 1, 4, 2, 5]),
        ),
        ("half", tensor(DType::F16, &[2, 3], &values)),
        ("flags", tensor(DType::BOOL, &[2, 3], &[0, 0, 0, 1, 1, 1])),
        ("scalar", tensor(DType::F64, &[], &[0.5])),
        ("empty", tensor::<u8>(DType::U8, &[0, 3], &[])),
    ];
    assert_eq!(
        npz::read(&fixture("arrays.npz"), 1 << 20).unwrap(),
        expected.map(|(name, array)| (name.to_owned(), array))
    );
}

#[test]
fn written_arrays_read_back() {
    let dtypes = [
        DType::BOOL,
        DType::I8,
        DType::U64,
        DType::F16,
        DType::BF16,
        DType::F64,
    ];
    let arrays: Vec<Tensor> = dtypes
        .iter()
        .enumerate()
        .map(|(rank, dtype)| Tensor::seeded(*dtype, vec![2; rank], 1).unwrap())
        .collect();
    let (names, read): (Vec<_>, Vec<_>) = npz::read(&npz::write(&arrays).unwrap(), 1 << 20)
        .unwrap()
        .into_iter()
        .unzip();
    assert_eq!((names[5].as_str(), read), ("arr_5", arrays));
}

#[test]
fn a_key_may_hold_a_slash() {
    let array = |name: &str, value| (name.to_owned(), tensor(DType::F32, &[], &[value]));
    let arrays = [array("encoder/input:0", 1), array("decoder/input:0", 2)];
    let file = npz::write_named(&arrays).unwrap();
    assert_eq!(npz::read(&file, 1 << 20).unwrap(), arrays);
}

#[test]
fn damaged_and_oversized_arrays_are_refused() {
    let sound = npz::write(&[Tensor::seeded(DType::F32, vec![100], 0).unwrap()]).unwrap();
    assert!(
        npz::read(&sound, 399)
            .unwrap_err()
            .message()
            .contains("memory limit")
    );
    assert!(npz::read(&sound[..sound.len() / 2], 1 << 20).is_err());
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    assert!(npz::read(&flipped, 1 << 20).is_err());
}

#[test]
fn a_link_of_version_1_opens_whole() {
    let link = Link::parse(std::str::from_utf8(&fixture("link_v1.txt")).unwrap()).unwrap();
    assert_eq!(
        link.source,
        "@R.function\ndef main(x: R.Tensor((\"n\",), \"float32\")):\n    return R.exp(x)  # π\n"
    );
    let mut options = Options::default();
    options.target = Some("x86-64".to_owned());
    options.entry = Some("main".to_owned());
    options.program = 1;
    options.passes = Some(vec!["LegalizeOps".to_owned()]);
    (
        options.no_auto_schedule,
        options.no_schedule,
        options.random_constants,
    ) = (true, true, true);
    options.dims.insert("n".to_owned(), 3);
    options.seed = 7;
    assert_eq!(link.options, options);
    assert_eq!(link.view["stage"], "LegalizeOps");
}

#[test]
fn a_link_survives_being_quoted_and_wrapped() {
    let link = Link::new("x = '<&>'\n".repeat(50), Options::default());
    let address = format!(
        "https://example.org/tirlab/#{}",
        link.to_fragment().unwrap()
    );
    let (head, tail) = address.split_at(60);
    for copied in [format!("<{address}>."), format!("{head}\r\n{tail}\n")] {
        assert!(Link::looks_like(&copied));
        assert_eq!(Link::parse(&copied).unwrap(), link);
    }
}

#[test]
fn a_link_that_is_cut_anywhere_is_refused() {
    let fragment = Link::new("some text", Options::default())
        .to_fragment()
        .unwrap();
    for length in 0..fragment.len() {
        assert!(
            Link::parse(&fragment[..length]).is_err(),
            "{length} of {} characters",
            fragment.len()
        );
    }
    assert!(
        Link::parse(&fragment.replacen("v1", "v99", 1))
            .unwrap_err()
            .message()
            .contains("version 99")
    );
}

/// The fixture is 17 MiB of spaces.
#[test]
fn a_link_that_inflates_past_the_limit_is_refused() {
    let error =
        Link::parse(std::str::from_utf8(&fixture("link_too_large.txt")).unwrap()).unwrap_err();
    assert!(error.message().contains("limit"), "{error}");
}
