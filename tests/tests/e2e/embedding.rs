//! What a program that builds on the library relies on.

use std::sync::Arc;

use tirlab::ir::Tensor;
use tirlab::pipeline::{Compiler, Options};
use tirlab_tests::{ENGINES, check, expect};

const DOUBLE: &str = r#"
@R.function
def main(x: R.Tensor((4,), "float32")):
    return R.add(x, x)
"#;

#[test]
fn a_module_compiles_without_being_printed() {
    let read = check(DOUBLE);
    let module = expect(&read, read.checked()).clone();
    let compilation = Compiler::new().compile_module(module, &Options::default());
    let input = Tensor::lend(vec![4], vec![1.0f32, 2.0, 3.0, 4.0]).unwrap();
    for engine in ENGINES {
        let outputs = compilation
            .load(engine)
            .unwrap()
            .run(std::slice::from_ref(&input))
            .unwrap();
        assert_eq!(*outputs[0].values::<f32>().unwrap(), [2.0, 4.0, 6.0, 8.0]);
    }
}

#[test]
fn a_lent_tensor_is_the_owners_memory() {
    let owner: Arc<[i32]> = Arc::new([1, 2, 3, 4, 5, 6]);
    let tensor = Tensor::lend(vec![2, 3], owner.clone()).unwrap();
    assert_eq!(tensor.values::<i32>().unwrap().as_ptr(), owner.as_ptr());
    assert!(tensor.values::<f32>().is_err());
    assert!(Tensor::lend(vec![7], owner.clone()).is_err());
    drop(tensor);
    assert_eq!(Arc::strong_count(&owner), 1);
}
