//! Random primitives on random kernels: each is refused and changes nothing, or keeps the answer.

use std::collections::BTreeMap;

use tirlab::ir::tir::PrimFunc;
use tirlab::ir::{Module, Tensor};
use tirlab::pipeline::{Compilation, Compiler, Engine, Input, Options};
use tirlab::schedule::{BlockRef, BufferIndex, IndexMap, LoopRef, Schedule};
use tirlab::source::Result;
use tirlab_tests::Choices;
use tirlab_tests::{ENGINES, assert_close, check, compile, expect, for_each_case};

use super::kernels::random_kernel;

const PRIMITIVES: &[&str] = &[
    "split",
    "split",
    "split",
    "fuse",
    "fuse",
    "reorder",
    "reorder",
    "reorder",
    "parallel",
    "vectorize",
    "unroll",
    "compute_at",
    "compute_at",
    "compute_at",
    "reverse_compute_at",
    "reverse_compute_at",
    "reverse_compute_at",
    "compute_inline",
    "reverse_compute_inline",
    "cache_read",
    "cache_write",
    "decompose_reduction",
    "rfactor",
    "rfactor",
    "transform_layout",
    "transform_block_layout",
    "pad_einsum",
    "set_scope",
    "blockize",
    "loop_partition",
    "add_unit_loop",
    "reindex",
    "reindex_cache",
    "cache_at",
    "cache_index",
    "merge",
];

/// These need a special form, which a short run may not meet.
const PARTICULAR: &[&str] = &[
    "cache_inplace",
    "decompose_padding",
    "fuse_reduction_epilogue",
    "rolling_buffer",
];

fn pick<T: Copy>(random: &mut Choices, items: &[T]) -> Option<T> {
    random.choice(items).copied()
}

fn some_block(random: &mut Choices, schedule: &mut Schedule) -> Option<(BlockRef, Vec<LoopRef>)> {
    let mut names = Vec::new();
    schedule
        .func()
        .body
        .walk(&mut |stmt| names.extend(stmt.as_block().map(|block| block.name.clone())));
    let block = schedule.get_block(random.choice(&names[1..])?).ok()?;
    Some((block, schedule.get_loops(block).ok()?))
}

fn index_map(random: &mut Choices, rank: usize) -> Option<IndexMap> {
    let (axis, kind, factor) = (random.choice(0..rank)?, random.u8(..3), random.i64(2..5));
    Some(IndexMap::new(rank, |indices| {
        let mut results = indices.to_vec();
        let index = results.remove(axis);
        match kind {
            0 => results.push(index),
            1 => results = [vec![&index / factor], results, vec![&index % factor]].concat(),
            _ => results
                .iter_mut()
                .take(1)
                .for_each(|first| *first = &*first * factor + &index),
        }
        results
    }))
}

/// `None` if the kernel has nothing to try the primitive on.
fn attempt(random: &mut Choices, schedule: &mut Schedule, primitive: &str) -> Option<Result<()>> {
    let ((block, mut loops), (second, others)) =
        (some_block(random, schedule)?, some_block(random, schedule)?);
    let (own, other) = (pick(random, &loops), pick(random, &others));
    let (small, flag) = (Some(random.i64(1..5)), random.bool());
    let buffer = if random.bool() {
        BufferIndex::Write(0)
    } else {
        BufferIndex::Read(usize::from(flag))
    };
    Some(match primitive {
        "reindex" => schedule.reindex(block, buffer).map(drop),
        "reindex_cache" => {
            let map = index_map(random, schedule.block(block).ok()?.iters.len())?;
            schedule
                .reindex_cache(block, buffer, "local", &map)
                .map(drop)
        }
        "cache_at" => schedule.cache_at(own?, block, buffer, "local").map(drop),
        "cache_index" => schedule.cache_index(block, "global", 0).map(drop),
        "cache_inplace" => schedule.cache_inplace(block, 0, "local").map(drop),
        "merge" => {
            let depth = usize::from(flag);
            schedule
                .merge(&[*loops.get(depth)?, *others.get(depth)?])
                .map(drop)
        }
        "decompose_padding" => schedule.decompose_padding(block, own?).map(drop),
        "fuse_reduction_epilogue" => schedule.fuse_reduction_epilogue(block, second),
        "rolling_buffer" => schedule.rolling_buffer(block, 0),
        "split" => {
            let factors = [
                &[None, small][..],
                &[small, None],
                &[Some(2), None, small],
                &[small, Some(4)],
            ];
            schedule.split(own?, pick(random, &factors)?).map(drop)
        }
        "fuse" => schedule
            .fuse(pick(
                random,
                &loops.windows(2 + usize::from(flag)).collect::<Vec<_>>(),
            )?)
            .map(drop),
        "reorder" => {
            random.shuffle(&mut loops);
            schedule.reorder(&loops[..loops.len().min(random.usize(2..6))])
        }
        "parallel" => schedule.parallel(own?),
        "vectorize" => schedule.vectorize(if flag { own? } else { *loops.last()? }),
        "unroll" => schedule.unroll(own?),
        "compute_at" => schedule.compute_at(block, other?, flag),
        "reverse_compute_at" => schedule.reverse_compute_at(block, other?, flag),
        "compute_inline" => schedule.compute_inline(block),
        "reverse_compute_inline" => schedule.reverse_compute_inline(block),
        "cache_read" => schedule
            .cache_read(block, usize::from(flag), "local")
            .map(drop),
        "cache_write" => schedule.cache_write(block, 0, "local").map(drop),
        "decompose_reduction" => schedule.decompose_reduction(block, own?).map(drop),
        "rfactor" => schedule.rfactor(own?, random.i64(-1..3)).map(drop),
        "transform_layout" => {
            // A parameter in a new layout holds the same answer in other places.
            let buffer = schedule
                .buffer(block, BufferIndex::Write(0))
                .ok()
                .filter(|buffer| &*buffer.name != "Y")?;
            schedule.transform_layout_padded(
                block,
                BufferIndex::Write(0),
                &index_map(random, buffer.rank())?,
                flag.then_some(9.0),
            )
        }
        "transform_block_layout" => schedule.transform_block_layout(
            block,
            &index_map(random, schedule.block(block).ok()?.iters.len())?,
        ),
        "pad_einsum" => schedule.pad_einsum(
            block,
            &loops.iter().map(|_| random.i64(1..4)).collect::<Vec<_>>(),
        ),
        "set_scope" => schedule.set_scope(block, 0, "shared"),
        "blockize" => schedule.blockize(own?).map(drop),
        "loop_partition" => schedule.loop_partition(own?, &[small, None]).map(drop),
        _ => schedule.add_unit_loop(block).map(drop),
    })
}

fn kernel_of(compilation: &Compilation) -> PrimFunc {
    let (_, kernel) = expect(compilation, compilation.checked())
        .prim_funcs()
        .next()
        .expect("there is a kernel");
    PrimFunc::clone(kernel)
}

fn text_of(kernel: &PrimFunc) -> String {
    let mut module = Module::default();
    module.set("main", kernel.clone());
    module.to_string()
}

/// Interprets the text as it stands.
fn interpret(text: &str, inputs: Option<&[Tensor]>) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let mut options = Options::default();
    options
        .dims
        .extend(text.contains("n = T.int32()").then(|| ("n".to_owned(), 7)));
    let compilation = Compiler::new().check(Input::new("test.py", text.as_bytes()), &options);
    let inputs =
        inputs.map_or_else(|| compilation.seeded_inputs(), |inputs| Ok(inputs.to_vec()))?;
    let results = compilation.load(Engine::Interp)?.run(&inputs)?;
    Ok((inputs, results))
}

fn try_schedule(random: &Choices, accepted: &mut BTreeMap<&str, usize>) {
    let mut random = random.clone();
    let text = random_kernel(&mut random);
    let (inputs, expected) =
        interpret(&text, None).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    let mut schedule = Schedule::new("main", kernel_of(&check(&text)));
    let mut trace = String::new();
    for _ in 0..36 {
        let all = [PRIMITIVES, PARTICULAR].concat();
        let (primitive, mut trial) = (all[random.usize(..all.len())], schedule.clone());
        match attempt(&mut random, &mut trial, primitive) {
            Some(Ok(())) => {
                trace = trial
                    .trace_text()
                    .lines()
                    .map(|line| format!("    {line}\n"))
                    .collect();
                let after = text_of(trial.func());
                let context = || {
                    format!(
                        "{primitive}\n{text}def apply_trace(sch):\n{trace}\n{}\n{after}",
                        text_of(schedule.func())
                    )
                };
                let (_, results) = interpret(&after, Some(&inputs))
                    .unwrap_or_else(|error| panic!("{error}, for {}", context()));
                assert!(results == expected, "the answer changed, for {}", context());
                *accepted.entry(primitive).or_default() += 1;
                schedule = trial;
            }
            _ => assert!(
                trial.func().body.same(&schedule.func().body),
                "a refused {primitive} changed the kernel"
            ),
        }
    }
    let traced = format!("{text}def apply_trace(sch):\n{trace}    pass\n");
    let compilation = compile(&traced);
    assert_eq!(
        kernel_of(&compilation).body.to_string(),
        schedule.func().body.to_string(),
        "the trace replays differently"
    );
    for engine in ENGINES {
        let results = compilation.load(engine).and_then(|code| code.run(&inputs));
        let context = format!("on {engine:?}\n{traced}");
        assert_close(
            &results.unwrap_or_else(|error| panic!("{error}, for {context}")),
            &expected,
            &context,
        );
    }
}

#[test]
fn random_primitives_are_refused_or_keep_the_answer() {
    let mut accepted = BTreeMap::new();
    for_each_case(70, |random| try_schedule(random, &mut accepted));
    let untried: Vec<_> = PRIMITIVES
        .iter()
        .filter(|primitive| !accepted.contains_key(**primitive))
        .collect();
    assert!(
        untried.is_empty(),
        "{untried:?} were never accepted, of {accepted:?}"
    );
}
