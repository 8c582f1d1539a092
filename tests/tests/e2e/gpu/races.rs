//! Faults of launches are errors on every engine, and what only looks like one is not.

use tirlab::pipeline::Engine;
use tirlab_tests::{
    assert_close, assert_runs, assert_traps, check, compile, diagnostics, expect, run,
};

use super::{SYNC, block, example, for_target, inputs, kernel, lowered, vector, x};
use crate::sandbox::Sandbox;

#[test]
fn a_race_names_both_threads_both_lines_and_the_element() {
    let program = block(4, "tile[tx] = X[tx]\nY[tx] = tile[3 - tx]");
    let mentions = ["`tile[3]`", "thread 3 writes it", "thread 0 reads it"];
    assert_traps(&program, &inputs(4), 6, &mentions);
    let compilation = check(&program);
    let error = compilation.check_threads(&inputs(4)).unwrap_err();
    let line =
        |(span, _): &(tirlab::source::Span, String)| compilation.source().position(span.start).line;
    assert_eq!(error.labels().iter().map(line).collect::<Vec<_>>(), [5, 6]);
}

#[test]
fn the_command_reports_a_race_on_every_engine_and_runs_a_schedule() {
    let sandbox = Sandbox::new()
        .with("racy.py", example("gpu_race.py"))
        .with("sound.py", example("gpu_matmul.py"));
    for engine in ["native", "wasm", "interp"] {
        for command in ["run", "bench"] {
            let racy = sandbox.tirlab(&[command, "racy.py", "--engine", engine]);
            assert!(racy.exits_with(1).stderr.contains("race on `A_tile["));
        }
        let sound = sandbox.tirlab(&["run", "sound.py", "--engine", engine]);
        sound.exits_with(0);
    }
}

#[test]
fn each_kind_of_race_is_found() {
    let overwritten = format!("tile[tx] = X[tx]\n{SYNC}\nY[tx] = tile[0]\ntile[tx] = 0");
    assert_traps(
        block(4, &overwritten),
        &inputs(4),
        8,
        &["`tile[0]`", "reads it", "thread 0 writes it"],
    );
    assert_traps(block(4, "Y[0] = X[tx]"), &inputs(4), 5, &["race on `Y[0]`"]);
    assert_traps(
        block(4, "Y[0] = Y[0] + 1"),
        &inputs(4),
        5,
        &["race on `Y[0]`"],
    );
    let atomic = "T.cuda.atomic_add(T.address_of(Y[0]), 1)\nX[tx] = Y[0]";
    assert_traps(block(4, atomic), &inputs(4), 6, &["adds to it"]);
    let across_warps =
        "tile[tx] = X[tx]\nT.tvm_storage_sync(\"warp\")\nY[tx] = tile[(tx + 1) % 64]";
    assert_traps(
        block(64, across_warps),
        &inputs(64),
        7,
        &["thread 32 writes it", "thread 31 reads it"],
    );
    let across_blocks =
        format!("bx = T.launch_thread(\"blockIdx.x\", 2)\nY[bx] = X[bx]\n{SYNC}\nY[bx + 2] = Y[0]");
    assert_traps(
        kernel(4, &across_blocks),
        &inputs(4),
        6,
        &["of block 0", "of block 1", "any order"],
    );
    let bound = "for t in T.thread_binding(4, thread=\"threadIdx.x\"):\n    Y[t] = X[t]\n    X[t] = Y[3 - t]";
    assert_traps(kernel(4, bound), &inputs(4), 5, &["race on `Y[3]`"]);
}

#[test]
fn a_barrier_must_be_reached_by_all_and_shared_memory_be_written() {
    let divergent = format!("if tx < 3:\n    {SYNC}");
    assert_traps(
        block(4, &divergent),
        &inputs(4),
        6,
        &["barrier", "thread 3 does not"],
    );
    let unwritten = format!("if tx < 3:\n    tile[tx] = 1\n{SYNC}\nY[tx] = tile[tx]");
    assert_traps(
        block(4, &unwritten),
        &inputs(4),
        8,
        &["`tile[3]`", "no thread"],
    );
}

#[test]
fn unwritten_local_values_may_be_computed_with_but_not_stored() {
    let start = "own = T.alloc_buffer((2,), \"int32\", scope=\"local\")\nif tx < 2:\n    own[0] = X[tx]\n\
        own[1] = own[0] + T.tvm_warp_shuffle_down(T.tvm_warp_activemask(), own[0], 1, 32, 32)\n";
    let first = block(4, &format!("{start}if tx == 0:\n    Y[tx] = own[1]"));
    assert_runs(
        first,
        &inputs(4),
        &[
            vector(4, x),
            vector(4, |i| if i == 0 { x(0) + x(1) } else { 0 }),
        ],
    );
    assert_traps(
        block(4, &format!("{start}Y[tx] = own[1]")),
        &inputs(4),
        9,
        &["thread 1", "`Y[1]`", "never written"],
    );
}

#[test]
fn stores_that_change_nothing_do_not_race() {
    let gives = |body: &str, y: &dyn Fn(usize) -> i32| {
        assert_runs(block(4, body), &inputs(4), &[vector(4, x), vector(4, y)])
    };
    gives("tile[0] = X[1]\nY[tx] = tile[0]", &|_| x(1));
    gives(
        &format!("tile[tx] = X[tx]\n{SYNC}\ntile[tx] = tile[tx]\nY[tx] = tile[0]"),
        &|_| x(0),
    );
    let partly = "if tx < 3:\n    tile[0] = X[1]\nY[tx] = tile[0]";
    assert_traps(block(4, partly), &inputs(4), 7, &["thread 3 reads it"]);
}

#[test]
fn a_block_must_fit_its_target() {
    assert_traps(
        block(2048, "Y[tx] = 0"),
        &inputs(2048),
        3,
        &["2048 threads", "1024"],
    );
    let large = block(
        4,
        "more = T.alloc_buffer((12288,), \"int32\", scope=\"shared\")\nmore[tx] = 1",
    );
    assert_traps(large, &inputs(4), 5, &["`more`", "49152"]);
    let wide = block(512, "Y[tx] = 0");
    assert!(diagnostics(&for_target(&wide, "webgpu")).contains("the target allows 256"));
    assert_eq!(
        diagnostics(&for_target(&wide, "webgpu -max_num_threads=512")),
        ""
    );
    let uneven = "for a in T.thread_binding(4, thread=\"threadIdx.x\"):\n    for b in T.thread_binding(2, thread=\"threadIdx.x\"):\n        Y[a] = b";
    assert!(
        diagnostics(&compile(kernel(4, uneven))).contains("must have one extent, but have 4 and 2")
    );
}

#[test]
fn a_large_launch_says_which_blocks_were_checked() {
    // The arm that is never taken counts as work, so the budget is soon spent.
    let costly = vec!["X[tx]"; 200].join(" + ");
    let launch = |store: &str| {
        let value = format!("T.if_then_else(bx < 0, {costly}, bx)");
        kernel(
            1 << 17,
            &format!(
                "bx = T.launch_thread(\"blockIdx.x\", 512)\ntx = T.launch_thread(\"threadIdx.x\", 256)\nY[{store}] = {value}"
            ),
        )
    };
    let warnings = check(launch("bx * 256 + tx"))
        .check_threads(&inputs(1 << 17))
        .unwrap();
    let text = warnings[0].message();
    assert!(
        text.contains("of this launch's 512 blocks")
            && text.contains(": 0 to ")
            && text.ends_with(", 511"),
        "{text}"
    );
    let error = check(launch("bx % 511 * 256 + tx"))
        .check_threads(&inputs(1 << 17))
        .unwrap_err();
    assert!(error.message().contains("of block 511"), "{error}");
}

#[test]
fn the_example_races_until_its_barrier_is_put_back() {
    let (racy, sound) = (example("gpu_race.py"), check(example("gpu_matmul.py")));
    let inputs = expect(&sound, sound.seeded_inputs());
    assert_traps(&racy, &inputs, 20, &["race on `A_tile["]);
    let mended = racy.replace("# T.tvm_storage_sync", "T.tvm_storage_sync");
    assert_runs(
        mended,
        &inputs,
        &run(example("gpu_matmul.py"), Engine::Interp, &inputs),
    );
}

/// `text` with its threads numbered in another order along x: `step` is coprime to any extent here.
fn with_threads_reordered(text: &str, step: usize) -> String {
    let reordered = text.lines().map(|line| {
        let Some((indent, rest)) = line.split_once("with T.launch_thread(\"threadIdx.x\", ") else {
            return format!("{line}\n");
        };
        let (extent, name) = rest.trim_end_matches(':').split_once(") as ").unwrap();
        let value = format!("(place * {step} + {}) % {extent}", step / 2);
        format!("{indent}with T.launch_thread(\"threadIdx.x\", {extent}) as place:\n{indent}    {name}: T.let[T.int32] = {value}\n")
    });
    reordered.collect()
}

#[test]
fn deleting_any_barrier_of_a_lowered_kernel_is_noticed_or_harmless() {
    let (mut noticed, mut deleted) = (0, 0);
    tirlab_tests::for_each_case(8, |choices| {
        let program = super::random::sound_program(choices);
        let scheduled = check(&program);
        let inputs = expect(&scheduled, scheduled.seeded_inputs());
        let (expected, text) = (
            run(&program, Engine::Interp, &inputs),
            lowered(&program, "cuda"),
        );
        for (start, _) in text.match_indices(SYNC) {
            let without = format!("{}pass{}", &text[..start], &text[start + SYNC.len()..]);
            deleted += 1;
            if let Err(error) = check(&without).check_threads(&inputs) {
                assert!(error.message().starts_with("race on"), "{error}\n{without}");
                noticed += 1;
                continue;
            }
            for step in [1, 11, 13, 59] {
                // Generated code runs each thread as far as it can, and the interpreter runs them in lockstep.
                let reordered = with_threads_reordered(&without, step);
                for engine in [Engine::Interp, Engine::Native] {
                    assert_close(&run(&reordered, engine, &inputs), &expected, &reordered);
                }
            }
        }
    });
    assert!(noticed * 2 > deleted, "{noticed} of {deleted}");
}
