//! Property tests that shrink. A generator draws from [`Choices`]; when a test fails, its draws are dropped and
//! lowered for as long as it still fails, and the smallest case is the one that is shown.

use std::cell::RefCell;
use std::ops::{Bound, RangeBounds};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

/// Each attempt compiles a program, so this many take about a minute in a debug build.
const SHRINK_ATTEMPTS: usize = 300;
/// A generator that repeats until it draws something else would never end on zeros alone.
const MOST_PADDING: usize = 100_000;

struct Tape {
    /// Past the end of `draws`, the seeded source, or zeros when shrinking.
    source: Option<fastrand::Rng>,
    draws: Vec<u64>,
    position: usize,
    padding: usize,
}

/// A source of random choices that records them. Its clones draw from the same record.
#[derive(Clone)]
pub struct Choices(Rc<RefCell<Tape>>);

/// Ends an attempt that is no verdict on the property.
struct Abandoned;

macro_rules! integers {
    ($($name:ident)*) => {$(
        /// A number in `range`, which shrinks towards its start.
        pub fn $name(&mut self, range: impl RangeBounds<$name>) -> $name {
            let first = match range.start_bound() {
                Bound::Included(first) => *first as i128,
                _ => $name::MIN as i128,
            };
            let end = match range.end_bound() {
                Bound::Included(last) => *last as i128 + 1,
                Bound::Excluded(end) => *end as i128,
                Bound::Unbounded => $name::MAX as i128,
            };
            (first + i128::from(self.below((end - first) as u64))) as $name
        }
    )*};
}

impl Choices {
    fn new(source: Option<fastrand::Rng>, draws: Vec<u64>) -> Choices {
        Choices(Rc::new(RefCell::new(Tape {
            source,
            draws,
            position: 0,
            padding: 0,
        })))
    }

    fn below(&mut self, count: u64) -> u64 {
        let tape = &mut *self.0.borrow_mut();
        if tape.position == tape.draws.len() {
            tape.padding += usize::from(tape.source.is_none());
            if tape.padding > MOST_PADDING {
                resume_unwind(Box::new(Abandoned));
            }
            tape.draws
                .push(tape.source.as_mut().map_or(0, |source| source.u64(..count)));
        }
        tape.draws[tape.position] %= count;
        tape.position += 1;
        tape.draws[tape.position - 1]
    }

    integers!(i8 u8 i32 u32 i64 usize);

    /// Shrinks towards `false`.
    pub fn bool(&mut self) -> bool {
        self.below(2) == 1
    }

    /// One of `items`, which shrinks towards the first.
    pub fn choice<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        if items.is_empty() {
            return None;
        }
        Some(items.swap_remove(self.usize(..items.len())))
    }

    /// Shrinks towards the order that they have.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for position in 0..items.len() {
            items.swap(position, self.usize(position..items.len()));
        }
    }
}

/// The draws that `test` made, if it failed.
fn failure(mut choices: Choices, test: &mut impl FnMut(&mut Choices)) -> Option<Vec<u64>> {
    let panic = catch_unwind(AssertUnwindSafe(|| test(&mut choices))).err()?;
    let tape = choices.0.borrow();
    if panic.is::<Abandoned>() {
        None
    } else {
        Some(tape.draws[..tape.position].to_vec())
    }
}

/// Shorter or lower variants of `draws` at `position`, the boldest first.
fn variants(draws: &[u64], position: usize) -> Vec<Vec<u64>> {
    let without = |count: usize| {
        [
            &draws[..position],
            draws.get(position + count..).unwrap_or_default(),
        ]
        .concat()
    };
    let with = |value: u64| [&draws[..position], &[value], &draws[position + 1..]].concat();
    let value = draws[position];
    let mut all = vec![without(draws.len()), without(8), without(2), without(1)];
    all.extend(
        [0, value / 2, value.saturating_sub(1)]
            .into_iter()
            .filter(|lower| *lower < value)
            .map(with),
    );
    all.dedup();
    all
}

fn shrink(mut draws: Vec<u64>, test: &mut impl FnMut(&mut Choices)) -> Vec<u64> {
    let (mut position, mut attempts) = (0, 0);
    while position < draws.len() && attempts < SHRINK_ATTEMPTS {
        let smaller = variants(&draws, position).into_iter().find_map(|variant| {
            attempts += 1;
            failure(Choices::new(None, variant), test)
                .filter(|found| (found.len(), found) < (draws.len(), &draws))
        });
        match smaller {
            Some(smaller) => draws = smaller,
            None => position += 1,
        }
    }
    draws
}

/// Runs a property test on the choices of each of the first `count` seeds. The first failure is shrunk, and the test
/// then fails on the smallest case, whose message comes last.
///
/// `TIRLAB_SEEDS=1000..9000` runs those seeds instead, for a longer hunt.
pub fn for_each_case(count: u64, mut test: impl FnMut(&mut Choices)) {
    for seed in crate::seeds(count) {
        let choices = Choices::new(Some(fastrand::Rng::with_seed(seed)), Vec::new());
        if let Some(draws) = failure(choices, &mut test) {
            let smallest = shrink(draws, &mut test);
            eprintln!(
                "\nSeed {seed} failed. Its smallest case follows: keep it in tests/filetests/regressions."
            );
            test(&mut Choices::new(None, smallest));
            panic!("seed {seed} failed, but not when it was repeated");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_shrinks_to_the_smallest_case() {
        let mut last = Vec::new();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for_each_case(20, |random| {
                last.clear();
                while random.u8(..8) > 0 {
                    last.push(random.u32(..100));
                }
                assert!(last.iter().all(|number| *number < 10));
            })
        }));
        assert!(outcome.is_err());
        assert_eq!(last, [10]);
    }
}
