//! The `primfn` format, 0.10's TVMScript, early Relax, and calls that lowering leaves.

use tirlab_tests::{assert_rejected, assert_runs};

use super::{array, counting};

/// Asserts that the kernel turns a 2 × 4 counting tensor into `expected`.
#[track_caller]
fn assert_kernel(text: &str, shape: &[usize], expected: &[i32]) {
    let zeros = array(shape, &vec![0; expected.len()]);
    assert_runs(
        text,
        &[counting(&[2, 4]), zeros],
        &[counting(&[2, 4]), array(shape, expected)],
    );
}

#[test]
fn primfn_has_flat_views_and_allocations() {
    let text = r#"Here is the lowered code:

@main = primfn(X_1: handle, Y_1: handle) -> ()
  attr = {"from_legacy_te_schedule": True, "global_symbol": "main", "tir.noalias": True}
  buffers = {X: Buffer(X_2: Pointer(float32), float32, [(n: int32*4)], []),
             Y: Buffer(Y_2: Pointer(float32), float32, [n], [])}
  buffer_map = {X_1: X, Y_1: Y}
  preflattened_buffer_map = {X_1: X_3: Buffer(X_2, float32, [n, 4], []), Y_1: Y_3: Buffer(Y_2, float32, [n], [])} {
  allocate(row: Pointer(global float32x4), float32x4, [1]), storage_scope = global;
  for (i.outer: int32, 0, n) "parallel" {
    let cse_var_1: int32 = (i.outer*4)
     {
      allocate(t: Pointer(local float32), float32, [4]), storage_scope = local {
        t_1: Buffer(t, float32, [4], [], scope="local", align=16)[ramp(0, 1, 4)] = (X[ramp(cse_var_1, 1, 4)]*broadcast(0.5f32, 4))
        Y[i.outer] = -3.40282e+38f32
        for (k: int32, 1, 3) {
          if @tir.likely((floormod(k, 2) == 1), dtype=bool) {
            Y[i.outer] = max(Y[i.outer], @tir.round(t_1[k], dtype=float32))
          }
        }
      }
    }
  }
}

It looks wrong to me."#;
    assert_kernel(text, &[2], &[1, 3]);
}

#[test]
fn primfn_of_0_8_goes_through_pointers() {
    let text = r#"primfn(X_1: handle, Y_1: handle) -> ()
  attr = {"global_symbol": "main"}
  buffers = {Y: Buffer(Y_2: Pointer(float32), float32, [4, 2], []),
             X: Buffer(X_2: Pointer(float32), float32, [2, 4], [])}
  buffer_map = {X_1: X, Y_1: Y} {
  attr [IterVar(i: int32, (nullptr), "DataPar", "")] "pragma_unroll_explicit" = 1;
  for (i, 0, 4) { for (j: int32, 0, 2) {
    Y_2[((i*2) + j)] = ((float32*)X_2[((j*4) + i)] + cast(float32, -1))
  } }
}"#;
    assert_kernel(text, &[4, 2], &[-1, 3, 0, 4, 1, 5, 2, 6]);
    assert_rejected(text.replace("(j*4)", "(q*4)"), 8, &["`q`"]);
    let launched = text
        .replace(
            r#""DataPar", "")] "pragma_unroll_explicit" = 1"#,
            r#""ThreadIndex", "threadIdx.x")] "thread_extent" = 4"#,
        )
        .replace("for (i, 0, 4) ", "");
    assert!(super::printed(&launched).contains("\"threadIdx.x\""));
}

#[test]
fn primfn_has_blocks() {
    let text = r#"@main = primfn(x: handle, y: handle) -> ()
  buffers = {X: Buffer(X_1: Pointer(global float32), float32, [2, 4], []),
             Y: Buffer(Y_1: Pointer(global float32), float32, [2], [])}
  buffer_map = {x: X, y: Y} {
  block([], "root") {
    tir.reads([])
    tir.writes([])
    for (i: int32, 0, 2) {
      for (k: int32, 0, 4) {
        block([2, tir.reduce_axis(0, 4)], "Y") as [vi, vk] {
          bind(vi, i)
          bind(vk, k)
          tir.reads([X[vi, vk]])
          tir.writes([Y[vi]])
          with init() {
            Y[vi] = 0f32
          }
          Y[vi] = (Y[vi] + X[vi, vk])
      }
    }
}"#;
    assert_kernel(text, &[2], &[6, 22]);
}

#[test]
fn a_preflattened_buffer_is_the_parameter() {
    let text = r#"
@T.prim_func
def main(X: T.Buffer[8, "float32"], Y: T.Buffer[2, "float32"]) -> None:
    T.preflattened_buffer(X, [2, 4], dtype="float32", data=X.data)
    for i in T.serial(2):
        Y[i] = X[i * 4 + 1]
"#;
    assert_kernel(text, &[2], &[1, 5]);
}

const DOUBLE: &str = r#"
@tvm.script.ir_module
class Module:
    @T.prim_func
    def double(a: T.handle, b: T.handle):
        n = T.var("int64")
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for i in range(n):
            B[i] = A[i] + A[i]
"#;

#[test]
fn kernels_are_called_in_every_spelling() {
    for function in [
        r#"def main(x: Tensor((n,), "float32")) -> Tensor(_, "float32", ndim=1):
        y = relax.call_tir(double, (x,), (n,), dtype="float32")"#,
        r#"def main(x: Tensor((_,), "float32")):
        R.match_shape(x, (m,))
        y = R.call_tir("double", x, (m,), "float32")"#,
        r#"def main(x: R.Tensor((3,), "float32")):
        y = R.call_dps_packed("double", (x,), R.Tensor((3,), "float32"))"#,
        r#"def main(x: R.Tensor((3,), "float32")):
        y = R.builtin.alloc_tensor(R.shape([3]), "float32", 0)
        R.vm.call_tir_dyn(Module.double, (x, y, R.shape([])))"#,
    ] {
        let text =
            format!("{DOUBLE}    @R.function(pure=False)\n    {function}\n        return y\n");
        assert_runs(text, &[counting(&[3])], &[array(&[3], &[0, 2, 4])]);
    }
}

#[test]
fn a_closure_may_be_returned() {
    let vector = r#"R.Tensor((3,), "float32")"#;
    let local = format!(
        "    @R.function\n    def scaler(k: {vector}):\n        @R.function\n        def scale(v: {vector}) -> {vector}:\n            return v * k\n        return scale\n"
    );
    let lifted = format!(
        "    @R.function\n    def scale(v: {vector}, k: {vector}):\n        return v * k\n    @R.function\n    def scaler(k: {vector}):\n        return R.make_closure(Module.scale, (k,))\n"
    );
    for (functions, call) in [
        (local, "f(x)".to_owned()),
        (
            lifted,
            format!("R.invoke_pure_closure(f, (x,), ty_args={vector})"),
        ),
    ] {
        let text = format!(
            "@I.ir_module\nclass Module:\n{functions}    @R.function\n    def main(x: {vector}):\n        f = Module.scaler(x + x)\n        y = {call}\n        return y\n"
        );
        assert_runs(text, &[counting(&[3])], &[array(&[3], &[0, 2, 8])]);
    }
}
