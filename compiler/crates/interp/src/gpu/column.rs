//! One value for each of some threads.

use std::rc::Rc;

use tirlab_ir::Scalar;
use tirlab_source::Result;

use super::ThreadId;

/// Most of an index is the same in every thread, and is then computed once.
#[derive(Clone)]
pub(super) enum Column {
    Same(Scalar),
    /// By position in a list of threads.
    Each(Rc<Vec<Scalar>>),
}

impl Column {
    pub(super) fn of(values: Vec<Scalar>) -> Column {
        match values[..] {
            [only] => Column::Same(only),
            _ => Column::Each(Rc::new(values)),
        }
    }

    pub(super) fn int(value: i64) -> Column {
        Column::Same(Scalar::Int(value))
    }

    #[inline]
    pub(super) fn get(&self, position: usize) -> Scalar {
        match self {
            Column::Same(value) => *value,
            Column::Each(values) => values[position],
        }
    }

    #[inline]
    pub(super) fn int_at(&self, position: usize) -> i64 {
        self.get(position).to_i64()
    }

    /// The integer that every thread has, if they all have one.
    pub(super) fn common(&self) -> Option<i64> {
        match self {
            Column::Same(value) => Some(value.to_i64()),
            Column::Each(values) => values
                .iter()
                .all(|it| *it == values[0])
                .then(|| self.int_at(0)),
        }
    }

    pub(super) fn map(&self, apply: impl Fn(Scalar) -> Scalar) -> Column {
        match self {
            Column::Same(value) => Column::Same(apply(*value)),
            Column::Each(values) => Column::of(values.iter().copied().map(apply).collect()),
        }
    }

    /// `apply` is also told the position, so that an error can name the thread.
    pub(super) fn zip(
        &self,
        other: &Column,
        apply: impl Fn(usize, Scalar, Scalar) -> Result<Scalar>,
    ) -> Result<Column> {
        let count = match (self, other) {
            (Column::Same(a), Column::Same(b)) => return apply(0, *a, *b).map(Column::Same),
            (Column::Each(values), _) | (_, Column::Each(values)) => values.len(),
        };
        let mut results = Vec::with_capacity(count);
        for position in 0..count {
            results.push(apply(position, self.get(position), other.get(position))?);
        }
        Ok(Column::of(results))
    }

    /// Of a column for a whole block, the values of the `active` threads.
    pub(super) fn gather(&self, active: &[ThreadId]) -> Column {
        match self {
            Column::Each(values) if values.len() != active.len() => Column::of(
                active
                    .iter()
                    .map(|thread| values[usize::from(*thread)])
                    .collect(),
            ),
            whole => whole.clone(),
        }
    }

    /// Of a column for the `active` threads, one for a whole block of `count`. The others' values mean nothing.
    pub(super) fn scatter(self, active: &[ThreadId], count: usize) -> Column {
        match &self {
            Column::Each(values) if values.len() != count => {
                let mut whole = vec![values[0]; count];
                for (thread, value) in active.iter().zip(values.iter()) {
                    whole[usize::from(*thread)] = *value;
                }
                Column::of(whole)
            }
            _ => self,
        }
    }

    /// Of the `active` threads, those for which it is true, and the others.
    pub(super) fn split(&self, active: &[ThreadId]) -> (Vec<ThreadId>, Vec<ThreadId>) {
        let (mut passing, mut failing) = (Vec::with_capacity(active.len()), Vec::new());
        for (position, thread) in active.iter().enumerate() {
            let side = if self.int_at(position) == 0 {
                &mut failing
            } else {
                &mut passing
            };
            side.push(*thread);
        }
        (passing, failing)
    }

    /// Undoes [`split`](Self::split), for the values that the two sides have computed.
    pub(super) fn merge(&self, count: usize, passing: &Column, failing: &Column) -> Column {
        let mut taken = [0, 0];
        let next = |position| {
            let side = usize::from(self.int_at(position) == 0);
            taken[side] += 1;
            [passing, failing][side].get(taken[side] - 1)
        };
        Column::of((0..count).map(next).collect())
    }
}
