//! Random chains of integer stages, some of which no schedule may rearrange.

use tirlab_tests::Choices;

#[derive(Clone)]
struct Array {
    name: String,
    rows: String,
    columns: String,
}

/// A nest around one block. `kinds` has a letter for each of the iterators `i`, `j` and `k`.
fn nest(name: &str, extents: &[&str], kinds: &str, lines: &[String]) -> String {
    let (loops, iters) = (
        ["a", "b", "c"][..extents.len()].join(", "),
        ["i", "j", "k"][..extents.len()].join(", "),
    );
    let body: String = lines
        .iter()
        .map(|line| format!("            {line}\n"))
        .collect();
    format!(
        "    for {loops} in T.grid({}):\n        with T.sblock(\"{name}\"):\n            {iters} = T.axis.remap(\"{kinds}\", [{loops}])\n{body}",
        extents.join(", ")
    )
}

fn reduction(out: &str, init: &str, update: &str) -> Vec<String> {
    vec![
        "with T.init():".to_owned(),
        format!("    {out}[i, j] = {init}"),
        format!("{out}[i, j] = {update}"),
    ]
}

/// The stage that computes `out` from `input`, and the array that it gives.
fn stage(random: &mut Choices, out: &str, input: &Array, earlier: &[Array]) -> (String, Array) {
    let Array {
        name: x,
        rows,
        columns,
    } = input;
    let array = |rows: &str, columns: &str| Array {
        name: out.to_owned(),
        rows: rows.to_owned(),
        columns: columns.to_owned(),
    };
    let map = |result: Array, value: String| {
        (
            nest(
                out,
                &[&result.rows, &result.columns],
                "SS",
                &[format!("{out}[i, j] = {value}")],
            ),
            result,
        )
    };
    let same = array(rows, columns);
    let alike = earlier
        .iter()
        .find(|other| other.rows == *rows && other.columns == *columns)
        .unwrap_or(input);
    let (height, width) = (rows.parse::<u32>().ok(), columns.parse::<u32>().ok());
    match (random.u8(..18), height, width) {
        (0, ..) => map(array(columns, rows), format!("{x}[j, i] - i")),
        (1, ..) => map(
            same,
            format!("T.if_then_else(1 <= j, {x}[i, j - 1], 7) + {x}[i, j]"),
        ),
        (2, Some(height @ 3..), _) => map(
            array(&(height - 2).to_string(), columns),
            format!("{x}[i, j] + {x}[i + 2, j] * 2"),
        ),
        (3, _, Some(width @ 2..)) => map(
            array(rows, &(width / 2).to_string()),
            format!("{x}[i, j * 2 + 1]"),
        ),
        (4, Some(height), Some(width)) if height * width <= 48 => map(
            array("1", &(height * width).to_string()),
            format!("{x}[j // {width}, j % {width}] + 1"),
        ),
        (5 | 6, ..) => {
            let update = reduction(
                out,
                "3",
                &format!("{out}[i, j] + {x}[k, i] * {}[k, j]", alike.name),
            );
            (
                nest(out, &[columns, columns, rows], "SSR", &update),
                array(columns, columns),
            )
        }
        (7, ..) => {
            let update = reduction(
                &format!("{out}_max"),
                "-1000",
                &format!("T.max({out}_max[i, j], {x}[i, k])"),
            );
            let allocation =
                format!("    {out}_max = T.sblock_alloc_buffer(({rows}, 1), \"int32\")\n");
            let (shift, result) = map(same, format!("{x}[i, j] - {out}_max[i, 0]"));
            (
                allocation
                    + &nest(&format!("{out}_max"), &[rows, "1", columns], "SSR", &update)
                    + &shift,
                result,
            )
        }
        (8, _, Some(width @ 3..)) => {
            let narrower = (width - 2).to_string();
            let update = reduction(out, "0", &format!("{out}[i, j] + {x}[i, j + k] * (k + 1)"));
            (
                nest(out, &[rows, &narrower, "3"], "SSR", &update),
                array(rows, &narrower),
            )
        }
        // The steps of this reduction do not commute.
        (9, ..) => (
            nest(
                out,
                &[rows, "2", columns],
                "SSR",
                &reduction(out, "j", &format!("{out}[i, j] * 3 + {x}[i, k]")),
            ),
            array(rows, "2"),
        ),
        // This one claims to be spatial, but each element needs one before it.
        (10, ..) => map(
            same,
            format!(
                "T.if_then_else(1 <= i and j + 1 < {columns}, {out}[i - 1, j + 1], 0) + {x}[i, j]"
            ),
        ),
        (11, ..) => {
            let (first, result) = map(same, format!("{x}[i, j] + 2"));
            let some = [
                "T.where(a % 2 == 0)".to_owned(),
                format!("{out}[i, j] = {out}[i, j] * 5"),
            ];
            (
                first
                    + &nest(
                        &format!("{out}_again"),
                        &[rows, columns],
                        "SS",
                        &some[random.usize(..2)..],
                    ),
                result,
            )
        }
        (13, _, Some(width)) => map(
            array(rows, &(width + 2).to_string()),
            format!("T.if_then_else(1 <= j and j <= {width}, {x}[i, j - 1], 4)"),
        ),
        (12, ..) => map(same, format!("{x}[{rows} - 1 - i, j]")),
        _ => map(same, format!("{x}[i, j] * 3 + {}[i, j] + j", alike.name)),
    }
}

/// A kernel `main(X, Y)`. If its rows are symbolic, they are called `n`.
pub fn random_kernel(random: &mut Choices) -> String {
    let is_symbolic = random.u8(..5) == 0;
    let mut extent = || [1, 2, 3, 4, 5, 6, 8][random.usize(..7)].to_string();
    let input = Array {
        name: "X".to_owned(),
        rows: if is_symbolic {
            "n".to_owned()
        } else {
            extent()
        },
        columns: extent(),
    };
    let (mut arrays, mut stages, count) = (vec![input], String::new(), random.usize(1..4));
    for at in 1..=count {
        let name = if at == count {
            "Y".to_owned()
        } else {
            format!("t{at}")
        };
        let (text, array) = stage(random, &name, &arrays[at - 1], &arrays);
        stages += &text;
        arrays.push(array);
    }
    let declare = |array: &Array, how: &str| {
        format!(
            "    {} = {how}({}, {}), \"int32\")\n",
            array.name, array.rows, array.columns
        )
    };
    let (allocations, loops): (Vec<&str>, Vec<&str>) = stages
        .split_inclusive('\n')
        .partition(|line| line.contains("alloc_buffer"));
    format!(
        "@T.prim_func(s_tir=True)\ndef main(x: T.handle, y: T.handle):\n{}{}{}{}{}{}",
        if is_symbolic {
            "    n = T.int32()\n"
        } else {
            ""
        },
        declare(&arrays[0], "T.match_buffer(x, "),
        declare(&arrays[count], "T.match_buffer(y, "),
        arrays[1..count]
            .iter()
            .map(|array| declare(array, "T.sblock_alloc_buffer("))
            .collect::<String>(),
        allocations.concat(),
        loops.concat()
    )
}
