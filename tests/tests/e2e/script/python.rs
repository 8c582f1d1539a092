//! The Python that runs while parsing. Expected values are CPython's.

use tirlab_tests::{assert_rejected, check, ints};

use super::{computed, last_result};

#[test]
fn host_expressions_follow_python() {
    let cases = [
        ("7 / 2", 3.5),
        ("-7 // 2", -4.0),
        ("-7 % 2", 1.0),
        ("7.5 % -2", -0.5),
        ("2 ** -1 + 2 ** 10", 1024.5),
        ("(1 << 70) >> 68", 4.0),
        ("0 < 1 < 1", 0.0),
        ("0 or 5", 5.0),
        ("[1, 2, 3][-1] + (4, 5, 6)[::-2][1]", 7.0),
        (
            "sum([i * j for i in range(4) for j in range(i) if j % 2])",
            5.0,
        ),
        ("{k: v for k, v in zip('ab', (1, 2))}['b']", 2.0),
        (
            "(lambda a, *rest, b=2, **more: a + len(rest) * b + more['c'])(1, 0, 0, c=10)",
            15.0,
        ),
        ("len(f'int{8 * 4}' + '%dx%s' % (1, 'ab'))", 9.0),
        ("max(*[1, 9], 3) - min([4, 2])", 7.0),
        ("3 if 2 not in [1] and None is None else 1 // 0", 3.0),
        ("len(range(10, 0, -3)) + round(2.5) + int('12')", 18.0),
    ];
    for (expression, value) in cases {
        assert_eq!(
            computed("", 1, &format!("\n    Y[0] = {expression}")),
            [value],
            "{expression}"
        );
    }
}

#[test]
fn constants_and_helpers_around_a_program_are_used_and_the_rest_ignored() {
    let before = "
import numpy as np
N = 2
N += 1
data = np.random.rand(N)
print(undefined_name)
def scale(x, times=N):
    for _ in range(times):
        x = x * 2
    return x
";
    assert_eq!(
        computed(
            before,
            3,
            "\n    for i in range(N):\n        Y[i] = scale(i)"
        ),
        [0.0, 8.0, 16.0]
    );
}

#[test]
fn a_constant_that_could_not_be_followed_is_an_error_where_it_matters() {
    let function = "@T.prim_func\ndef main(A: T.Buffer(shape)):\n    A[0] = 0\n";
    assert_rejected(
        format!("import os\nshape = os.cpu_count()\n{function}"),
        2,
        &["os.cpu_count"],
    );
    assert_rejected(
        format!("shape = [4]\nextend(shape)\n{function}"),
        2,
        &["extend"],
    );
    assert_rejected(
        format!("shape = 4\nwhile shape < limit:\n    shape *= 2\n{function}"),
        2,
        &["limit"],
    );
}

#[test]
fn a_program_in_a_python_function_takes_its_arguments() {
    let factory = "
def make(step=1):
    @T.prim_func
    def main(A: T.Buffer((2,), 'int32')):
        A[1] = A[0] + step
    return main
";
    assert_eq!(last_result(factory, &[ints(&[5, 0])]), [5.0, 6.0]);
    assert_eq!(
        last_result(&format!("{factory}\nkernel = make(7)"), &[ints(&[5, 0])]),
        [5.0, 12.0]
    );
    assert_rejected(
        factory.replace("step=1", "step: Step"),
        5,
        &["`step` is a parameter of `make`"],
    );
}

#[test]
fn a_second_function_of_one_name_is_another_program() {
    let function = "@T.prim_func\ndef f(A: T.Buffer(1)):\n    A[0] = 0\n";
    assert_eq!(
        check(format!(
            "{function}{}{function}",
            function.replace(" f(", " g(")
        ))
        .candidates()
        .len(),
        2
    );
}

#[test]
fn each_kind_of_macro_sees_its_own_names() {
    let before = "
k = 1
@T.macro
def early(B, at):
    B[at] = k
@T.inline
def late(B, at):
    B[at] = k
@T.macro(hygienic=False)
def callers(B, *, at):
    B[at] = k
k = 2
";
    let body = "\n    k = T.meta_var(3)\n    early(Y, 0)\n    late(Y, 1)\n    callers(Y, at=2)";
    assert_eq!(computed(before, 3, body), [1.0, 2.0, 3.0]);
}

#[test]
fn an_inline_function_changes_a_scalar_around_it() {
    let body = "
    count: T.int32 = 0
    @T.inline
    def bump(by):
        count = count + by
    for i in range(3):
        bump(i + 1)
    Y[0] = count";
    assert_eq!(computed("", 1, body), [6.0]);
}

#[test]
fn unpacking_and_parse_time_branches() {
    let body = "
    rows, columns = T.meta_var((2, 2))
    for *outer, j in T.grid(*[1, rows, columns]):
        if rows > 5:
            Y[undefined] = 0
        elif j == 0:
            Y[outer[1] * 2] = 1
        else:
            Y[outer[1] * 2 + j] = 2 if outer[1] == 0 else 3";
    assert_eq!(computed("", 4, body), [1.0, 2.0, 1.0, 3.0]);
}
