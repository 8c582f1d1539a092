//! What a kernel factory's open values are taken to be.

use tirlab::pipeline::Engine;
use tirlab_tests::{assert_runs, check, diagnostics, expect, floats, ints};

use super::scripts::{defined, extents};

const FROM_A_TENSOR: &str = "
from .limits import widest
def make(x: Tensor, target: tvm.target.Target):
    (rows,), dtype = x.shape, x.dtype
    step = min(4, widest(target))
    @T.prim_func
    def main(A: T.Buffer((rows,), dtype)):
        for i in range(rows):
            A[i] = A[i] * step
    return main
";

#[test]
fn what_follows_from_an_open_value_is_a_parameter_too() {
    let note = diagnostics(&check(FROM_A_TENSOR));
    assert!(
        note.contains("`rows` is symbolic, `dtype` is float32, `step` is symbolic"),
        "{note}"
    );
    let step = ints(&[3]).reshaped(Vec::new()).unwrap();
    assert_runs(
        FROM_A_TENSOR,
        &[floats(&[1.0, 2.0]), step],
        &[floats(&[3.0, 6.0])],
    );

    let compilation = defined(
        FROM_A_TENSOR,
        &[("rows", "2"), ("dtype", "int32"), ("step", "5")],
    );
    let code = compilation.load(Engine::Interp);
    let results = code.and_then(|code| code.run(&[ints(&[1, 2])]));
    assert_eq!(expect(&compilation, results)[0].to_i64s(), [5, 10]);
}

#[test]
fn what_tirlab_cannot_compute_is_not_assumed() {
    let text = FROM_A_TENSOR.replace("widest(target)", "tvm.ir.widest()");
    tirlab_tests::assert_rejected(text, 5, &["widest"]);
}

#[test]
fn annotations_and_guards_say_what_a_parameter_is() {
    let text = "
import math
def make(tile: Tuple[int, int], kind: Literal['int8', 'int16'], in_dtype: str, n: Optional[int]):
    if in_dtype not in ('float16', 'bfloat16'):
        raise ValueError(in_dtype)
    @T.prim_func
    def main(A: T.Buffer(tile, kind), B: T.Buffer((n,), in_dtype)):
        B[0] = A[0, 0] / math.sqrt(n)
";
    let compilation = check(text);
    expect(&compilation, compilation.checked());
    let values: Vec<_> = compilation
        .parameters()
        .iter()
        .map(|it| &it.value)
        .collect();
    assert_eq!(values, ["(tile_0, tile_1)", "int8", "float16", "symbolic"]);
}

#[test]
fn a_method_may_schedule_through_self_for_its_target() {
    let text = "
class Maker:
    def tile(self, sch, factor):
        sch.split(sch.get_loops('A')[0], [None, factor])
    def make(self, target: tvm.target.Target):
        @T.prim_func
        def main(A: T.Buffer((24,), 'int32')):
            for i in range(24):
                with T.sblock('A'):
                    v = T.axis.spatial(24, i)
                    A[v] = 0
        sch = s_tir.Schedule(main)
        self.tile(sch, 4 if target.kind.name == 'llvm' else 8)
";
    assert_eq!(extents(&check(text)), [6, 4]);
    assert_eq!(
        extents(&defined(text, &[("target", "cuda -arch=sm_80")])),
        [3, 8]
    );
}

#[test]
fn the_environment_holds_only_what_is_defined() {
    let size = "import os\nN = int(os.getenv('SIZE', 16)) // tvm.DataType('int32').itemsize\n";
    let text = format!("{size}{}", super::scripts::module("M").replace("24", "N"));
    assert_eq!(extents(&check(&text)), [4]);
    assert_eq!(extents(&defined(&text, &[("SIZE", "20")])), [5]);
}

#[test]
fn loops_over_a_named_size_can_be_tiled() {
    let text = "
@T.prim_func(s_tir=True)
def crop(a: T.handle, top: T.int64):
    h = T.int64()
    A = T.match_buffer(a, (h, 8))
    rows = h - top
    for i, j in T.grid(rows, 8):
        with T.sblock('A'):
            A[i, j] = 1
sch = s_tir.Schedule(crop)
i, j = sch.get_loops('A')
outer, inner = sch.split(i, [4, None])
sch.reorder(inner, j, outer)
";
    assert_eq!(extents(&check(text)), [8, 4]);
}
