//! An index that is outside its buffer whatever the inputs are is shown before the program runs.

use tirlab_tests::{check, diagnostics};

fn warnings(statement: &str) -> String {
    let compilation = check(format!(
        "@T.prim_func\ndef main(A: T.Buffer((2, 3), 'int32'), B: T.Buffer((4,), 'int32')):\n    {statement}\n"
    ));
    assert!(compilation.checked().is_ok());
    diagnostics(&compilation)
}

#[test]
fn a_literal_index_outside_its_axis_is_underlined() {
    assert!(warnings("B[4] = 1").contains("index 4 is outside axis 0 of `B`, whose size is 4"));
    let load = warnings("B[0] = 1 + A[1, 3]");
    assert!(
        load.contains("axis 1 of `A`") && load.contains("test.py:3:16"),
        "{load}"
    );
    assert_eq!(warnings("B[3] = A[1, 2]"), "");
}
