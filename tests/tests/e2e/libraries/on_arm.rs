//! Objects for 64-bit Arm, linked by a cross compiler and run under qemu-user.

use std::process::Command;

use tirlab_tests::say_skipped;

use super::from_c::{assert_results, with_caller};
use super::{CONVERSIONS, GATHER, network};
use crate::sandbox::{Finished, Sandbox, TIRLAB};

const COMPILER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";

fn has_tools() -> bool {
    let is_installed = |tool: &str| Command::new(tool).arg("--version").output().is_ok();
    let has_both = is_installed(COMPILER) && is_installed(EMULATOR);
    if !has_both {
        say_skipped(&format!("it needs `{COMPILER}` and `{EMULATOR}`"));
    }
    has_both
}

fn build_with(sandbox: &Sandbox, compiler: &str) -> Finished {
    let compiler = format!("CC={compiler}");
    sandbox.run(
        "env",
        &[
            &compiler, TIRLAB, "build", "net.py", "--target", "aarch64", "-o", "net.o",
        ],
    )
}

fn build_and_emulate(sandbox: &Sandbox) -> String {
    build_with(sandbox, COMPILER).exits_with(0);
    sandbox
        .run(
            COMPILER,
            &["-static", "-pthread", "main.c", "net.o", "-o", "main"],
        )
        .exits_with(0);
    sandbox.run(EMULATOR, &["./main"]).exits_with(0).stdout
}

fn assert_matches_the_interpreter(program: &str, n: Option<i64>) {
    if has_tools() {
        let (sandbox, expected) = with_caller(program, n);
        build_and_emulate(&sandbox);
        assert_results(&sandbox, &expected, "aarch64");
    }
}

#[test]
fn a_network_on_three_threads_matches_the_interpreter() {
    assert_matches_the_interpreter(&network(), Some(37));
}

#[test]
fn rounding_and_conversions_match_the_interpreter() {
    assert_matches_the_interpreter(CONVERSIONS, None);
}

#[test]
fn narrow_and_long_lanes_match_the_interpreter() {
    let program = r#"@R.function
def main(h: R.Tensor((5, 19), "float16"), d: R.Tensor((5, 19), "float64"), a: R.Tensor((9, 40), "int8"), b: R.Tensor((40, 19), "int8")):
    long = R.astype(b, "int64")
    return R.multiply(h, h), R.matmul(d, R.permute_dims(d)), R.matmul(a, b, out_dtype="int32"), R.add(b, b), R.multiply(long, long)
"#;
    assert_matches_the_interpreter(program, None);
}

#[test]
fn a_trap_in_a_parallel_loop_names_its_line() {
    if !has_tools() {
        return;
    }
    let main = r#"#include <stdio.h>
#include "net.h"
int main(void) {
    int a[4] = {0}, indices[64] = {[50] = 7}, b[64];
    char message[200];
    net_main_set_threads(2);
    printf("%d ", net_main_explained((void *[]){a, indices, b}, message, sizeof message));
    puts(message);
}
"#;
    let said = build_and_emulate(&Sandbox::new().with("net.py", GATHER).with("main.c", main));
    assert!(
        said.starts_with("1 net.py:4:") && said.contains("index 7 is out of bounds"),
        "{said}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn arm_code_is_neither_run_nor_linked_as_x86() {
    let sandbox = Sandbox::new().with("net.py", GATHER);
    let built = build_with(&sandbox, "cc").exits_with(1);
    assert!(
        built
            .stderr
            .contains("CC must name a C compiler for aarch64"),
        "{built:?}"
    );
    let ran = sandbox
        .tirlab(&["run", "net.py", "--target", "aarch64"])
        .exits_with(1);
    assert!(
        ran.stderr.contains("running aarch64 code on this machine"),
        "{ran:?}"
    );
}
