use tirlab::ir::Tensor;
use tirlab::pipeline::{Engine, Format, Options};
use tirlab_tests::{WIDEST, assert_close, compile, compile_with, expect, runs_here};

use super::{CONVERSIONS, GATHER, documented, network};
use crate::sandbox::Sandbox;

const OUTPUTS: [&str; 3] = ["net.so", "net.o", "net.c"];

/// Builds `net.py` as `output`, links it with `main.c` and nothing else, and gives what that prints.
fn build_and_run(sandbox: &Sandbox, output: &str) -> String {
    sandbox
        .tirlab(&["build", "net.py", "-o", output])
        .exits_with(0);
    link_and_run(sandbox, output)
}

fn link_and_run(sandbox: &Sandbox, output: &str) -> String {
    let strict = [
        "-O1",
        "-std=c11",
        "-Wall",
        "-Werror",
        "-Wno-unused-but-set-variable",
        "-pthread",
    ];
    sandbox
        .run(
            "cc",
            &[
                &strict[..],
                &["main.c", &format!("./{output}"), "-o", "main"],
            ]
            .concat(),
        )
        .exits_with(0);
    sandbox
        .run(sandbox.path("main").to_str().unwrap(), &[])
        .exits_with(0)
        .stdout
}

/// A folder with `program` and a `main.c` that calls it on seeded inputs, and what the interpreter gives for those.
/// `n` is its only size, if it has one.
pub(super) fn with_caller(program: &str, n: Option<i64>) -> (Sandbox, Vec<Tensor>) {
    let mut options = Options::default();
    options.dims.extend(n.map(|n| ("n".to_string(), n)));
    let compilation = compile_with(program, &options);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let expected = expect(
        &compilation,
        compilation
            .load(Engine::Interp)
            .and_then(|code| code.run(&inputs)),
    );

    let (mut declarations, mut args, mut dumps) = (String::new(), String::new(), String::new());
    for (index, tensor) in inputs.iter().chain(&expected).enumerate() {
        let size = tensor.bytes().len();
        let values: String = tensor
            .bytes()
            .iter()
            .filter(|_| index < inputs.len())
            .map(|byte| format!("{byte},"))
            .collect();
        declarations += &format!("static unsigned char a{index}[{size} + 1] = {{{values} 0}};\n");
        args += &format!("a{index}, ");
        if index >= inputs.len() {
            dumps += &format!("fwrite(a{index}, 1, {size}, file);\n");
        }
    }
    let main = format!(
        "#include <stdint.h>\n#include <stdio.h>\n#include \"net.h\"\n{declarations}int main(void) {{
            int64_t n = {};
            net_main_set_threads(3);
            int status = net_main((void *[]){{{args} &n}});
            FILE *file = fopen(\"results\", \"wb\");
            {dumps}
            return fclose(file) || status;
        }}",
        n.unwrap_or(0)
    );
    (
        Sandbox::new().with("net.py", program).with("main.c", main),
        expected,
    )
}

/// Compares with what the caller of [`with_caller`] wrote.
pub(super) fn assert_results(sandbox: &Sandbox, expected: &[Tensor], context: &str) {
    let mut bytes = sandbox.read("results");
    let mut next = |like: &Tensor| {
        Tensor::new(
            like.dtype(),
            like.shape().to_vec(),
            bytes.drain(..like.bytes().len()).collect(),
        )
    };
    let results: Vec<Tensor> = expected.iter().map(|like| next(like).unwrap()).collect();
    assert_close(&results, expected, context);
}

fn assert_matches_the_interpreter(program: &str, n: Option<i64>) {
    let (sandbox, expected) = with_caller(program, n);
    let mut builds: Vec<(&str, &[&str])> = OUTPUTS.map(|output| (output, &[][..])).into();
    if runs_here(WIDEST) {
        builds.push(("net.o", &["--target", WIDEST]));
    }
    for (output, target) in builds {
        sandbox
            .tirlab(&[&["build", "net.py", "-o", output], target].concat())
            .exits_with(0);
        link_and_run(&sandbox, output);
        assert_results(&sandbox, &expected, output);
    }
}

#[test]
fn a_network_with_a_symbolic_batch_matches_the_interpreter() {
    assert_matches_the_interpreter(&network(), Some(37));
}

#[test]
fn a_library_needs_avx512_only_if_asked() {
    if !runs_here("wide") {
        return;
    }
    let sandbox = Sandbox::new().with("net.py", network());
    let built = |target: &[&str]| {
        sandbox
            .tirlab(&[&["build", "net.py", "-o", "net.o"], target].concat())
            .exits_with(0);
        sandbox.read("net.o")
    };
    assert!(built(&[]) == built(&["--target", "wide"]));
    assert!(built(&[]) != built(&["--target", WIDEST]));

    let mut options = Options::default();
    options.target = Some("wide".to_owned());
    let object = |compilation: tirlab::pipeline::Compilation| {
        compilation
            .build("net", Format::Object)
            .unwrap()
            .remove(0)
            .contents
    };
    assert!(object(compile(network())) == object(compile_with(network(), &options)));
}

#[test]
fn rounding_and_conversions_match_the_interpreter() {
    assert_matches_the_interpreter(CONVERSIONS, None);
}

#[test]
fn the_documented_example_runs() {
    let sandbox = Sandbox::new()
        .with("net.py", documented("python", 0))
        .with("main.c", documented("c", 0));
    for output in OUTPUTS {
        assert_eq!(build_and_run(&sandbox, output), "0.865 0.250\n");
    }
    let header = String::from_utf8(sandbox.read("net.h")).unwrap();
    assert!(
        header.contains("args[0]  input   x: float32 (n, 4)")
            && header.contains("args[2]  size    n: int64"),
        "{header}"
    );
}

#[test]
fn a_kernel_updates_in_place_and_explains_its_trap() {
    let main = r#"#include <stdio.h>
        #include "net.h"
        int main(void) {
            int a[4] = {5, 6, 7, 8}, indices[64] = {[63] = 3}, b[64];
            char message[200];
            void *args[] = {a, indices, b};
            net_main_set_threads(2);
            int first = net_main(args), last = b[63];
            indices[50] = 41;
            int second = net_main_explained(args, message, sizeof message);
            printf("%d %d %d %s", first, last, second, message);
        }"#;
    let sandbox = Sandbox::new().with("net.py", GATHER).with("main.c", main);
    for output in OUTPUTS {
        let printed = build_and_run(&sandbox, output);
        assert!(
            printed.starts_with("0 8 1 net.py:4:") && printed.contains("41"),
            "{printed}"
        );
    }
}

#[test]
fn an_output_of_unknown_length_stays_within_its_room() {
    let program = "@R.function\ndef main(x: R.Tensor((5,), \"int32\")):\n    return R.unique(x)\n";
    let main = r#"#include <stdint.h>
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            int x[5] = {4, 2, 4, 9, 2}, y[5] = {0};
            int64_t length = 2;
            int cramped = net_main((void *[]){x, y, &length}), untouched = y[2];
            length = 5;
            int roomy = net_main((void *[]){x, y, &length});
            printf("%d %d %d %d %d %d %d", cramped, untouched, roomy, (int)length, y[0], y[1], y[2]);
        }"#;
    let sandbox = Sandbox::new().with("net.py", program).with("main.c", main);
    for output in OUTPUTS {
        assert_eq!(build_and_run(&sandbox, output), "2 0 0 3 2 4 9");
    }
}

#[test]
fn names_and_messages_stay_text() {
    let program = r#"
@T.prim_func
def main(größe: T.Buffer((1,), "int32")):
    assert größe[0] > 0, "*/ \" %s%n ??/ \\\n#error"
"#;
    let main = r#"#include <stdio.h>
        #include "1 *; x.h"
        int main(void) {
            int zero = 0;
            char message[200];
            _1____x_main_explained((void *[]){&zero}, message, sizeof message);
            fputs(message, stdout);
        }"#;
    let sandbox = Sandbox::new().with("net.py", program).with("main.c", main);
    assert!(build_and_run(&sandbox, "1 *; x.c").contains("*/ \" %s%n ??/ \\\n#error"));
}

#[test]
fn a_host_that_flushes_subnormals_gets_the_same_values_and_keeps_its_mode() {
    let program = r#"@R.function
def main(h: R.Tensor((4,), "float16"), x: R.Tensor((1,), "float32")):
    return R.add(h, h), R.add(x, x)
"#;
    let main = r#"#include <stdint.h>
#include <stdio.h>
#include "net.h"
int main(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)1 << 24));
#endif
    uint16_t h[4] = {1, 0x8003, 0x3ff, 0x3c00}, twice[4];
    uint32_t x = 1, y;
    volatile float tiny = 1e-40f;
    int status = net_main((void *[]){h, &x, twice, &y});
    printf("%x %x %x %x %x %d", twice[0], twice[1], twice[2], twice[3], y, tiny + tiny == 0);
    return status;
}
"#;
    let sandbox = Sandbox::new().with("net.py", program).with("main.c", main);
    for output in OUTPUTS {
        assert_eq!(build_and_run(&sandbox, output), "2 8006 7fe 4000 2 1");
    }
}

#[test]
fn a_library_describes_its_arguments() {
    let program = r#"@R.function
def main(pair: R.Tuple(R.Tensor(("n", 3), "float16"), R.Tensor((2,), "int8"))):
    R.func_attr({"tirlab.result_names": ["logits/\"0\""]})
    return R.concat([pair[0], pair[0]]), pair[1]
"#;
    let main = r#"#include <stdio.h>
#include "net.h"
int main(void) {
    const tirlab_argument *argument;
    int64_t n = 5, extents[2];
    for (int index = 0; (argument = net_main_argument(index)); index++) {
        printf("%s %s %s/%d", argument->role, argument->name, argument->dtype, argument->element_bytes);
        if (net_main_shape(index, &n, extents) != argument->rank) return 1;
        for (int axis = 0; axis < argument->rank; axis++) printf(" %d=%d", (int)argument->shape[axis], (int)extents[axis]);
        puts("");
    }
    printf("%s %d", net_main_argument(0)->labels[0], net_main_shape(5, &n, extents));
}
"#;
    let sandbox = Sandbox::new().with("net.py", program).with("main.c", main);
    let expected = [
        "input pair.0 float16/2 -1=5 3=3",
        "input pair.1 int8/1 2=2",
        "output logits/\"0\" float16/2 -1=10 3=3",
        "output output1 int8/1 2=2",
        "size n int64/8",
        "n -1",
    ];
    for output in OUTPUTS {
        assert_eq!(build_and_run(&sandbox, output), expected.join("\n"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn threads_last_from_call_to_call_and_through_traps_and_forks() {
    let main = r#"#define _DEFAULT_SOURCE
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include "net.h"
static int a[4] = {5, 6, 7, 8}, indices[64], b[64];

/* Counts this process's threads, and adds up their numbers. */
static int threads(long *sum) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    *sum = 0;
    for (struct dirent *task; (task = readdir(tasks));) count += atol(task->d_name) > 0, *sum += atol(task->d_name);
    closedir(tasks);
    return count;
}

static int call(int index) {
    indices[63] = index;
    return net_main((void *[]){a, indices, b}) ? -1 : b[63];
}

int main(void) {
    long before, after;
    int status;
    alarm(20);
    net_main_set_threads(3);
    printf("%d ", call(1));
    printf("%d ", threads(&before));
    usleep(100000);
    printf("%d ", call(9));
    printf("%d ", call(2));
    threads(&after);
    if (!fork()) alarm(20), _exit(call(3));
    wait(&status);
    printf("%d %d", before == after, WEXITSTATUS(status));
}
"#;
    let sandbox = Sandbox::new().with("net.py", GATHER).with("main.c", main);
    for output in OUTPUTS {
        assert_eq!(build_and_run(&sandbox, output), "6 3 -1 7 1 8");
    }
}
