//! What the evaluator cannot follow is unknown, and so is all that it might have changed.

use tirlab_tests::{check, diagnostics};

use super::computed;

const USE: &str = "\n    Y[0] = n";

#[test]
fn a_change_in_place_is_followed() {
    let cases = [
        ("a = [1]\nb = a\nb.append(4)\nn = sum(a)", 5.0),
        (
            "a = {'k': [1]}\ndef grow(d): d['k'] += [2]\ngrow(a)\nn = len(a['k'])",
            2.0,
        ),
        ("n = 1\ndef bump():\n    global n\n    n += 1\nbump()", 2.0),
        ("n = 4\nwhile n < 9:\n    n *= 2", 16.0),
        ("n = 1\nif False:\n    n = 2", 1.0),
        ("n = 1\ndef unused():\n    global n\n    n = 2", 1.0),
        ("try:\n    n = [][0]\nexcept IndexError:\n    n = 3", 3.0),
        (
            "n = 1\nif fast:\n    raise SystemExit\nelse:\n    n = 2",
            2.0,
        ),
        (
            "a = [1]\nprint(a)\nnp.testing.assert_equal(a, got)\nn = a[0]",
            1.0,
        ),
        ("a = [1, missing]\nn = a[0]", 1.0),
        (
            "from dataclasses import dataclass\n@dataclass\nclass C:\n    k: int = 2\nc = C()\nc.k *= 3\nn = c.k",
            6.0,
        ),
    ];
    for (before, expected) in cases {
        assert_eq!(computed(before, 1, USE), [expected], "{before}");
    }
}

#[test]
fn what_might_have_changed_is_an_error_where_it_is_used() {
    let changes = [
        "mystery(a)",
        "b = {'k': a}\nmystery(b)",
        "import random\nrandom.shuffle(a)",
        "a.mystery()",
        "a[mystery] = 2",
        "a += mystery",
        "if mystery: a[0] = 2",
        "for _ in mystery: a.append(2)",
        "while mystery: a.pop()",
        "mystery and a.pop()",
        "[a.pop() for _ in mystery]",
        "mystery(lambda: a.pop())",
        "b = a if mystery else []\nb.append(1)",
        "b = [a, []][mystery]\nb.clear()",
        "def f():\n    if mystery: return\n    a.pop()\nf()",
        "for i in range(2):\n    if mystery: break\n    a[0] += 1",
        "seen = []\nfor _ in mystery:\n    if seen: a.pop()\n    seen.append(1)",
        "match mystery:\n    case 1: a.pop()",
        "import config\nif config.FAST: a.pop()",
        "for i in range(10 ** 5):\n    for j in range(10 ** 5): a[0] += 1",
    ];
    for change in changes {
        let text = format!(
            "a = [1, 2]\n{change}\n@T.prim_func\ndef main(Y: T.Buffer(1)):\n    Y[0] = a[0]\n"
        );
        assert!(check(&text).diagnostics().has_errors(), "{change}");
        let unused = check(text.replace("Y[0] = a[0]", "Y[0] = 1"));
        assert!(
            unused.checked().is_ok(),
            "{change}\n{}",
            diagnostics(&unused)
        );
    }
}

#[test]
fn a_long_loop_leaves_steps_for_the_rest() {
    let before = "
def slow(c):
    for i in range(128):
        for j in range(128):
            for k in range(128):
                c[0] += i * j * k
for _ in range(20):
    slow([0])
n = sum(i for i in range(10000)) % 7";
    assert_eq!(computed(before, 1, USE), [f64::from(49_995_000 % 7)]);
}

#[test]
fn containers_that_hold_themselves_or_nest_deeply_are_refused() {
    for before in [
        "a = []\na.append(a)",
        "a = []\nfor _ in range(50000): a = [a]",
    ] {
        let text = format!("{before}\n@T.prim_func\ndef main():\n    T.func_attr({{'a': a}})\n");
        assert!(diagnostics(&check(text)).contains("nested"), "{before}");
    }
}
