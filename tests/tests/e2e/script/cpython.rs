//! The evaluator against CPython, on seeded random programs.

use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;
use tirlab_tests::{check, diagnostics, for_each_seed, say_skipped};

/// Every program starts with these, so that any statement can use any of them.
const PRELUDE: &str = "
class Box:
    scale = 2
    def __init__(self, value): self.value = value
    def bump(self, by=1):
        self.value = (self.value + by * self.scale) % 1000
        return self.value
    @property
    def twice(self): return self.value * 2
class Crate(Box):
    scale = 3
    def bump(self, by=1): return super().bump(by) + 1
def counter():
    count = 0
    def step(by):
        nonlocal count
        count = (count + by) % 1000
        return count
    return step
def f(p, q=2, *rest, **named): return p - q + len(rest) + sum(named.values())
a, b, c, x, y, s, t = 1, -7, 12, 0.5, -3.25, 'ab c', ''
u, v, d, o, step, log = [3, 1, 2], [], {'k': 1}, Box(4), counter(), []
";

/// For each kind of value, the ways to write one. A capital letter after `$` stands for a value of that kind.
const GRAMMAR: [(char, &[&str]); 7] = [
    (
        'I',
        &[
            "a",
            "b",
            "c",
            "0",
            "3",
            "-2",
            "17",
            "($I + $I)",
            "($I - $I)",
            "($I * $I % 97)",
            "($I // $I)",
            "($I % $I)",
            "($I & $I)",
            "($I | $I)",
            "($I ^ $I)",
            "(~$I)",
            "($I << 2)",
            "($I >> 1)",
            "($I % 5) ** 2",
            "len($L)",
            "len($S)",
            "$L[$I % 4 - 1]",
            "u.pop()",
            "d[$S]",
            "d.get($S, $I)",
            "sum($L)",
            "max($L)",
            "min($I, $I)",
            "abs($I)",
            "int($F)",
            "round($F)",
            "($I if $B else $I)",
            "($I or $I)",
            "($I and $I)",
            "f($I)",
            "f($I, *$L)",
            "f(q=$I, p=$I, z=$I)",
            "o.bump($I)",
            "o.twice",
            "step($I)",
            "(lambda k, m=a: k * m % 89)($I)",
            "$L.count($I)",
            "$L.index($I)",
            "$S.find($S)",
            "divmod($I, $I)[1]",
            "max($L, key=lambda k: -k, default=0)",
            "d.pop($S, 5)",
        ],
    ),
    (
        'F',
        &[
            "x",
            "y",
            "1.5",
            "-0.1",
            "1e-7",
            "2.5e3",
            "($F + $F)",
            "($F * $I % 1e4)",
            "($I / $I)",
            "($F // $F % 1e4)",
            "($F % $F)",
            "float($I)",
            "round($F, 2)",
            "abs($F)",
            "-$F",
            "max($F, $F)",
        ],
    ),
    (
        'B',
        &[
            "True",
            "False",
            "($I < $I)",
            "($I <= $I < $I)",
            "($F >= $I)",
            "($L == $L)",
            "($L < $L)",
            "($S != $S)",
            "($I in $L)",
            "($S not in d)",
            "($S in $S)",
            "(not $L)",
            "($B and $B)",
            "($B or $B)",
            "(u is v)",
            "any([k > $I for k in u])",
            "all($L)",
            "$S.startswith($S)",
            "isinstance(o, Crate)",
            "isinstance($I, (str, int))",
        ],
    ),
    (
        'S',
        &[
            "s",
            "t",
            "'k'",
            "'b'",
            "' x,y '",
            "($S + $S)[:20]",
            "$S[::-1]",
            "$S[$I:]",
            "str($I)",
            "str($F)",
            "repr($S)[:20]",
            "'%d:%5s|%-4d' % ($I, s[:9], $I)",
            "('%08.3f %g %e' % ($F, $F, $F))",
            "f'{a:>5}{b:+d}{c:#x}{c:04}'",
            "f'{x:.3f}{y:10.2e}{x:.3}{y:g}{x:.1%}'",
            "'{} {k:^7} {!r}'.format($I, t[:9], k=$I)",
            "format($F, ',.2f')",
            "'-'.join(str(k) for k in $L)[:20]",
            "$S.strip()",
            "$S.upper()",
            "$S.replace('b', 'xy')[:20]",
            "str($L)[:20]",
            "str($S.split(','))[:20]",
        ],
    ),
    (
        'L',
        &[
            "u",
            "v",
            "[]",
            "[$I, $I]",
            "($L + $L)[:8]",
            "$L[$I:$I]",
            "$L[::-2]",
            "([$I] * 3)",
            "list(range($I % 5, $I % 9))",
            "sorted($L)",
            "sorted($L, key=lambda k: k % 3, reverse=$B)",
            "[k + $I for k in v[:] if k % 2]",
            "[*u[:4], $I]",
            "list(d.values())",
            "[i * k % 50 for i, k in enumerate($L, 1)]",
            "[p - q for p, q in zip(u[:], v[:])]",
            "list(map(abs, $L))",
            "list(reversed($L))",
            "$L.copy()",
            "sorted(set($L))",
        ],
    ),
    (
        'A',
        &[
            "a = $I % 1000",
            "b += $I % 100",
            "c, a = a, $I % 1000",
            "x = $F % 1e3",
            "y -= $I % 10",
            "s = $S[:30]",
            "t = $S[:30]",
            "u = $L",
            "v = u",
            "v += [$I % 99]",
            "u.append($I % 99)",
            "u[$I % 3] = $I % 99",
            "v[1:2] = [$I % 99, 0]",
            "u[0] += 1",
            "u.insert($I, 7)",
            "v.sort()",
            "u.reverse()",
            "del u[0]",
            "v.remove($I)",
            "a, *v = $L",
            "d[$S] = $I % 99",
            "d.update(z=$I % 99)",
            "d.setdefault($S, 0)",
            "del d[$S]",
            "o.value = $I % 99",
            "o = Crate($I % 99)",
            "log.append($B)",
            "log.append($S)",
            "log.append($F)",
            "log.append(($I,))",
            "assert $B, 'no'",
            "raise KeyError",
        ],
    ),
    ('J', &["pass", "if $B: break", "if $B: continue"]),
];

fn expand(rng: &mut Rng, kind: char, depth: usize) -> String {
    let (_, forms) = GRAMMAR.iter().find(|(found, _)| *found == kind).unwrap();
    let leaves: Vec<_> = forms
        .iter()
        .filter(|form| depth > 0 || !form.contains('$'))
        .collect();
    let mut parts = leaves[rng.usize(..leaves.len())].split('$');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let inner = expand(rng, part.chars().next().unwrap(), depth - 1);
        text += &format!("({inner}){}", &part[1..]);
    }
    text
}

fn block(rng: &mut Rng, depth: usize) -> String {
    let inner = |rng: &mut Rng| block(rng, depth - 1).replace('\n', "\n    ");
    let statement = |rng: &mut Rng| match if depth == 0 { 0 } else { rng.u8(..8) } {
        1 => format!(
            "\nif {}:{}\nelse:{}",
            expand(rng, 'B', 2),
            inner(rng),
            inner(rng)
        ),
        2 => {
            let (items, jump) = (expand(rng, 'L', 2), expand(rng, 'J', 2));
            format!(
                "\nfor c in {items}[:4]:\n    {jump}{}\nelse:\n    log.append('end')",
                inner(rng)
            )
        }
        3 => format!(
            "\nn{depth} = 3\nwhile n{depth}:\n    n{depth} -= 1\n    {}{}",
            expand(rng, 'J', 2),
            inner(rng)
        ),
        4 => format!(
            "\ntry:{}\nexcept (LookupError, ValueError):{}\nfinally:\n    log.append('left')",
            inner(rng),
            inner(rng)
        ),
        _ => format!("\n{}", expand(rng, 'A', 3)),
    };
    (0..rng.usize(1..4)).map(|_| statement(rng)).collect()
}

fn program(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut text = PRELUDE.to_owned();
    for _ in 0..6 {
        text += &format!("try:{}\n", block(&mut rng, 2).replace('\n', "\n    "));
        for class in [
            "ZeroDivisionError",
            "IndexError",
            "KeyError",
            "ValueError",
            "AssertionError",
        ] {
            text += &format!("except {class}: log.append('{class}')\n");
        }
    }
    text + "result = repr([a, b, c, x, y, s, t, u, v, d, o.value, log])\n"
}

/// What each program leaves in `result`. `None` if there is no Python here.
fn cpython(programs: &[String]) -> Option<Vec<String>> {
    const DRIVER: &str = "import sys
for program in sys.stdin.read().split('\\0'):
    names = {}
    exec(program, names)
    print(names['result'])";
    let mut command = Command::new("python3");
    command
        .args(["-W", "ignore", "-c", DRIVER])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut python = command.spawn().ok()?;
    python
        .stdin
        .take()?
        .write_all(programs.join("\0").as_bytes())
        .unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success(), "CPython refused a program");
    Some(
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect(),
    )
}

#[test]
fn random_programs_give_what_cpython_gives() {
    let mut programs = Vec::new();
    for_each_seed(150, |seed| programs.push(program(seed)));
    let Some(results) = cpython(&programs) else {
        return say_skipped("python3 is not installed");
    };
    assert_eq!(results.len(), programs.len());
    for (program, expected) in programs.iter().zip(results) {
        let compilation = check(format!(
            "{program}@T.prim_func\ndef main():\n    T.func_attr({{'result': result}})\n    T.evaluate(0)\n"
        ));
        assert_eq!(diagnostics(&compilation), "", "{program}");
        let kernel = compilation.checked().unwrap().get("main").unwrap();
        assert_eq!(
            kernel.attrs().get("result").unwrap().as_str(),
            Some(&*expected),
            "{program}"
        );
    }
}
