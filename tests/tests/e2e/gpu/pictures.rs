//! Which thread touches which element, and what that costs.

use tirlab::view::{ThreadPictures, WarpCost};
use tirlab_tests::{check, expect};

use super::{SYNC, example, inputs, kernel};
use crate::sandbox::Sandbox;

/// A transpose of 32 by 32 by one warp, through a tile with rows of `width`.
fn transpose(width: usize) -> String {
    let body = format!(
        r#"
tx = T.launch_thread("threadIdx.x", 32)
tile = T.alloc_buffer((32, {width}), "int32", scope="shared")
for i in range(32):
    tile[i, tx] = X[i * 32 + tx]
{SYNC}
for i in range(32):
    Y[tx * 32 + i] = tile[tx, i]
"#
    );
    kernel(1024, &body)
}

#[test]
fn a_column_of_a_square_tile_conflicts_and_padding_cures_it() {
    let costs = |width| {
        let compilation = check(transpose(width));
        let (pictures, _) = expect(
            &compilation,
            ThreadPictures::of(&compilation, &inputs(1024)),
        );
        let cost = |access: &tirlab::view::AccessPicture| {
            let WarpCost { actual, least } = access.warps[0].cost;
            (access.line, access.is_shared, actual, least)
        };
        pictures.accesses.iter().map(cost).collect::<Vec<_>>()
    };
    // A row of 128 bytes is four sectors and one word of each bank. A column is one word of 32 sectors, or of one bank.
    assert_eq!(
        costs(32),
        [
            (6, false, 4, 4),
            (6, true, 1, 1),
            (9, true, 32, 1),
            (9, false, 32, 4)
        ]
    );
    assert_eq!(costs(33)[2], (9, true, 1, 1));
}

#[test]
fn the_command_lists_accesses_and_draws_one_or_the_race() {
    let sandbox = Sandbox::new()
        .with("transpose.py", transpose(32))
        .with("race.py", example("gpu_race.py"));
    let list = sandbox
        .tirlab(&["threads", "transpose.py"])
        .exits_with(0)
        .stdout;
    assert!(
        list.contains("3  line 9: loads 4 bytes of shared `tile`: bank conflict: 32 passes"),
        "{list}"
    );
    let drawn = sandbox
        .tirlab(&[
            "threads",
            "transpose.py",
            "--access",
            "3",
            "--format",
            "svg",
        ])
        .exits_with(0);
    assert!(
        drawn
            .stdout
            .contains("<title>thread 5: tile[160], bank 0</title>")
    );
    sandbox
        .tirlab(&["threads", "transpose.py", "--access", "9"])
        .exits_with(1);
    let race = sandbox
        .tirlab(&["threads", "race.py", "--format", "svg"])
        .exits_with(1);
    assert!(race.stdout.contains(">writes</text>") && race.stdout.contains(">reads</text>"));
    assert!(race.stderr.contains("race on `A_tile"));
}
