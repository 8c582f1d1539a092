use tirlab::pipeline::{Compilation, Engine};

use super::{PASSES, compiled, kernel, lowered, printed, run};

const MATRICES: &str = "A: T.Buffer((8, 24)), B: T.Buffer((8, 24))";
const VECTORS: &str = r#"A: T.Buffer((16,), "int32"), B: T.Buffer((16,), "int32")"#;

fn remarks(compilation: &Compilation) -> String {
    compilation
        .stages()
        .iter()
        .flat_map(|stage| &stage.remarks)
        .map(|remark| remark.text.clone() + "\n")
        .collect()
}

/// The line that holds the first `needle`.
fn line<'a>(text: &'a str, needle: &str) -> (usize, &'a str) {
    text.lines()
        .enumerate()
        .find(|(_, line)| line.contains(needle))
        .unwrap_or_else(|| panic!("no {needle} in\n{text}"))
}

fn trap(compilation: &Compilation) -> String {
    let error = run(
        compilation,
        Engine::Native,
        &compilation.seeded_inputs().unwrap(),
    )
    .unwrap_err();
    compilation.source().text()[error.span().range()].to_string()
}

#[test]
fn a_reduction_under_a_parallel_loop_gets_its_own_accumulator() {
    let body = r#"
    total = T.sblock_alloc_buffer((8,))
    for j in T.parallel(24):
        for i in range(8):
            for k0, k1 in T.grid(5, 5):
                with T.sblock("sum"):
                    vi = T.axis.spatial(8, i)
                    vk = T.axis.reduce(24, k0 * 5 + k1)
                    T.where(k0 * 5 + k1 < 24)
                    with T.init():
                        total[vi] = T.float32(0)
                    total[vi] = total[vi] + A[vi, vk]
            with T.sblock("scale"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * total[vi]"#;
    let text = printed(&lowered(&kernel(MATRICES, body)));
    let (position, allocation) = line(&text, "alloc_buffer");
    assert!(
        allocation.contains("(1,)") && position > line(&text, "T.parallel").0,
        "{text}"
    );
}

#[test]
fn a_tile_written_by_a_fused_loop_sinks_and_shrinks() {
    let body = r#"
    tile = T.sblock_alloc_buffer((8, 24))
    for f in T.parallel(6):
        for g in range(32):
            with T.sblock("fill"):
                vi = T.axis.spatial(8, f // 3 * 4 + g // 8)
                vj = T.axis.spatial(24, f % 3 * 8 + g % 8)
                tile[vi, vj] = A[vi, vj] * T.float32(2)
        for i, j in T.grid(4, 8):
            with T.sblock("use"):
                vi = T.axis.spatial(8, f // 3 * 4 + i)
                vj = T.axis.spatial(24, f % 3 * 8 + j)
                B[vi, vj] = tile[vi, vj]"#;
    let text = printed(&lowered(&kernel(MATRICES, body)));
    let (position, allocation) = line(&text, "alloc_buffer");
    assert!(
        allocation.contains("(32,)") && position > line(&text, "T.parallel").0,
        "{text}"
    );
}

#[test]
fn a_value_carried_between_iterations_stays_outside_the_loop() {
    let body = r#"
    seen = T.sblock_alloc_buffer((16,), "int32")
    for i in T.parallel(16):
        with T.sblock("scan"):
            v = T.axis.spatial(16, i)
            seen[v] = A[v] + T.if_then_else(v > 0, seen[v - 1], 0)
            B[v] = seen[v]"#;
    let compilation = lowered(&kernel(VECTORS, body));
    assert!(
        remarks(&compilation).contains("`i` made serial"),
        "{}",
        printed(&compilation)
    );
}

#[test]
fn a_stray_index_into_a_temporary_still_traps() {
    let body = r#"
    held = T.sblock_alloc_buffer((15,), "int32")
    for i in range(16):
        with T.sblock("copy"):
            v = T.axis.spatial(16, i)
            held[v] = A[v]
            B[v] = held[v]"#;
    assert!(trap(&lowered(&kernel(VECTORS, body))).contains("held[v]"));
}

#[test]
fn an_index_that_leaves_its_row_traps_at_its_access() {
    let body = "
    for i, j in T.grid(7, 24):
        B[i, j] = T.float32(1) + A[i, j + 1]";
    assert!(trap(&lowered(&kernel(MATRICES, body))).contains("A[i, j + 1]"));
}

#[test]
fn nested_views_reach_their_source() {
    let body = r#"
    for i in range(4):
        with T.sblock("outer"):
            v = T.axis.spatial(4, i)
            rows = T.match_buffer(B[v * 2 : v * 2 + 2, 4:20], (2, 16))
            for j in range(2):
                with T.sblock("inner"):
                    w = T.axis.spatial(2, j)
                    part = T.match_buffer(rows[w, 3:11], (8,))
                    for k in T.vectorized(8):
                        part[k] = A[v, k + w]"#;
    let text = printed(&lowered(&kernel(MATRICES, body)));
    assert!(
        !text.contains("match_buffer") && !text.contains("T.vectorized") && !text.contains("for k"),
        "{text}"
    );
}

#[test]
fn a_static_remainder_leaves_no_guard() {
    for outer in ["range", "T.parallel"] {
        let body = format!(
            "
    for f in {outer}(6):
        for i in T.unroll(3):
            for j in T.vectorized(16):
                if f // 2 * 3 + i < 8 and f % 2 * 16 + j < 24:
                    B[f // 2 * 3 + i, f % 2 * 16 + j] = A[f // 2 * 3 + i, f % 2 * 16 + j] + T.float32(1)"
        );
        let compilation = lowered(&kernel(MATRICES, &body));
        let text = printed(&compilation);
        assert_eq!(text.matches("for ").count(), 1, "{text}");
        assert_eq!(text.matches("if ").count(), 3, "{text}");
    }
}

#[test]
fn padding_costs_nothing_in_the_interior() {
    let body = "
    for i, k in T.grid(16, 3):
        B[i] = B[i] + T.if_then_else(1 <= i + k and i + k < 17, A[i + k - 1], 0)";
    let text = printed(&lowered(&kernel(VECTORS, body)));
    let interior = text
        .lines()
        .skip(line(&text, "1, 15").0)
        .find(|line| line.contains("B["))
        .unwrap();
    assert!(!interior.contains("if_then_else"), "{text}");
}

#[test]
fn a_symbolic_loop_is_vectorized_with_a_scalar_tail() {
    let body = "
    n = T.int64()
    A = T.match_buffer(a, (n,))
    B = T.match_buffer(b, (n,))
    for i in T.vectorized(n):
        doubled = A[i] * T.float32(2)
        B[i] = T.if_then_else(doubled > T.float32(0), doubled, A[i])";
    let compilation = lowered(&kernel("a: T.handle, b: T.handle", body));
    assert_eq!(remarks(&compilation), "");
    assert!(printed(&compilation).contains("T.Broadcast"));
}

#[test]
fn the_last_tile_of_a_symbolic_loop_is_masked() {
    let body = "
    n = T.int64()
    A = T.match_buffer(a, (3, n))
    B = T.match_buffer(b, (n,))
    for o in T.parallel((n + 7) // 8):
        tile = T.alloc_buffer((8,))
        for j in T.vectorized(8):
            if o * 8 + j < n:
                tile[j] = T.float32(1)
        for k in range(3):
            for j in T.vectorized(8):
                if o * 8 + j < n:
                    tile[j] = tile[j] * A[k, o * 8 + j]
        for j in T.vectorized(8):
            if o * 8 + j < n:
                B[o * 8 + j] = tile[j]";
    let text = printed(&lowered(&kernel("a: T.handle, b: T.handle", body)));
    assert!(
        !text.contains("for j") && text.contains("masked_store"),
        "{text}"
    );
}

#[test]
fn a_packed_panel_sinks_although_its_indices_divide() {
    let body = r#"
    panel = T.sblock_alloc_buffer((8, 3, 8))
    for f in T.parallel(24):
        for unit, b in T.grid(1, 8):
            panel[f // 3 + unit, (f % 3 * 8 + b) // 8, (f % 3 * 8 + b) % 8] = A[f // 3, f % 3 * 8 + b]
        for j in range(8):
            B[f // 3, f % 3 * 8 + j] = panel[f // 3, (f % 3 * 8 + j) // 8, (f % 3 * 8 + j) % 8]"#;
    let text = printed(&lowered(&kernel(MATRICES, body)));
    let (position, allocation) = line(&text, "alloc_buffer");
    assert!(
        allocation.contains("(8,)") && position > line(&text, "T.parallel").0,
        "{text}"
    );
}

#[test]
fn a_symbolic_dimension_does_not_grow_to_its_bound() {
    let body = "
    n = T.int64()
    A = T.match_buffer(a, (n,))
    held = T.sblock_alloc_buffer((n,))
    for i in range(T.Cast(\"int32\", n)):
        held[i] = A[i]
    for i in range(T.Cast(\"int32\", n)):
        A[i] = held[i] * held[0]";
    let text = printed(&lowered(&kernel("a: T.handle", body)));
    assert!(line(&text, "alloc_buffer").1.contains("(n,)"), "{text}");
}

#[test]
fn a_lone_store_is_vectorized_whatever_its_stride() {
    for stride in ["A[0] % 2", "1 - A[0] % 2"] {
        let body = format!(
            "
    stride: T.let[T.int32] = {stride}
    for i in T.vectorized(16):
        B[i * stride] = A[i] + i"
        );
        assert_eq!(remarks(&lowered(&kernel(VECTORS, &body))), "");
    }
}

#[test]
fn lanes_that_depend_on_each_other_run_in_order() {
    for statement in [
        "B[i + 1] = B[i] + A[i]",
        "B[0] = B[0] + A[i]",
        "B[T.abs(A[i]) % 4] = i",
        "for k in range(3): B[i + k] = B[i + k] * 2 + k",
        "B[i] = B[7 - i]",
        "B[i] = T.if_then_else(A[i] > 2, 100 // (A[i] - 2), 0)",
    ] {
        let compilation = lowered(&kernel(
            VECTORS,
            &format!("    for i in T.vectorized(8):\n        {statement}"),
        ));
        assert!(
            remarks(&compilation).contains("not vectorized"),
            "{statement}"
        );
    }
}

#[test]
fn a_guarded_load_is_not_made_in_the_lanes_that_skip_it() {
    let body = "
    for i in T.vectorized(8):
        held: T.let[T.int32] = T.if_then_else(i < 5, A[i + 11], -1)
        if T.if_then_else(i < 3, A[i + 13], 0) > 1:
            B[i] = held
        else:
            B[i + 8] = held";
    let compilation = lowered(&kernel(VECTORS, body));
    assert!(
        run(
            &compilation,
            Engine::Native,
            &compilation.seeded_inputs().unwrap()
        )
        .is_ok()
    );
}

#[test]
fn a_long_loop_stays_rolled_with_a_warning() {
    let body = "
    for i in T.unroll(100):
        for j in T.unroll(100):
            B[0] = B[0] ^ (i * j)";
    let compilation = lowered(&kernel(VECTORS, body));
    let warnings: Vec<_> = compilation
        .diagnostics()
        .iter()
        .map(|warning| warning.message())
        .collect();
    assert!(
        matches!(warnings[..], [only] if only.contains("`i` stays rolled")),
        "{warnings:?}"
    );
}

#[test]
fn any_pass_may_be_left_out() {
    let body = r#"
    total = T.sblock_alloc_buffer((8, 24))
    for i in T.parallel(8):
        for k in T.unroll(3):
            for j in T.vectorized(24):
                with T.sblock("sum"):
                    vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                    with T.init():
                        total[vi, vj] = T.float32(0)
                    total[vi, vj] = total[vi, vj] + A[vk, vj]
        with T.sblock("copy"):
            vi = T.axis.spatial(8, i)
            row = T.match_buffer(B[vi, 0:24], (24,))
            for j in range(24):
                row[j] = total[vi, j]"#;
    let text = kernel(MATRICES, body);
    let whole = lowered(&text);
    let inputs = whole.seeded_inputs().unwrap();
    let expected = run(&whole, Engine::Interp, &inputs).unwrap();
    for omitted in PASSES {
        let passes: Vec<&str> = PASSES.into_iter().filter(|name| *name != omitted).collect();
        let code = printed(&compiled(&text, &passes));
        assert_eq!(
            run(&compiled(&code, &[]), Engine::Interp, &inputs).unwrap(),
            expected,
            "{omitted}"
        );
    }
}

#[test]
fn a_parallel_loop_that_updates_one_element_runs_serially() {
    let head = "@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((4096,), 'int32'), B: T.Buffer((64,), 'int32')):\n";
    let reduction = "with T.sblock('B'):\n            j = T.axis.spatial(64, i // 64)\n            \
                     k = T.axis.reduce(64, i % 64)\n            B[j] = B[j] + A[j * 64 + k]";
    for (body, is_serial) in [
        ("B[0] = B[0] + A[i]", true),
        ("at = A[i] % 64\n        B[at] = B[at] + 1", true),
        (reduction, true),
        ("B[i // 64] = A[i]", true),
        ("if i > 0:\n            A[i] = A[i - 1] + 1", true),
        ("if i % 2 == 1:\n            A[i] = A[i - 1] + 1", false),
        ("at = 4095 - i\n        A[at] = A[at] + B[0]", false),
    ] {
        let text = format!("{head}    for i in T.parallel(4096):\n        {body}\n");
        let lowered = tirlab_tests::compile(&text).result().unwrap().to_string();
        assert_eq!(!lowered.contains("T.parallel"), is_serial, "{lowered}");
        tirlab_tests::assert_engines_agree(text);
    }
}

#[test]
fn a_vector_that_is_computed_lane_by_lane_weighs_as_much_in_unrolling() {
    for (dtype, is_rolled) in [("float32", false), ("float16", true)] {
        let text = format!(
            "@T.prim_func
def main(A: T.Buffer((16, 64), '{dtype}')):
    for i in T.serial(16, annotations={{'pragma_auto_unroll_max_step': 256}}):
        for j in T.vectorized(64):
            A[i, j] = A[i, j] + A[i, j]
"
        );
        assert_eq!(
            tirlab_tests::compile(text)
                .result()
                .unwrap()
                .to_string()
                .contains("for i in"),
            is_rolled
        );
    }
}
