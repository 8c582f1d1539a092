use std::sync::OnceLock;
use std::time::Duration;

/// The clock and the threads that the compiler is handed, so that it needs no operating system.
pub trait Host: Send + Sync {
    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    /// Calls `task` once for each number below `count`, in any order and on any thread.
    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(task);
    }
}

/// One thread, and a clock that stands still.
#[derive(Clone, Copy, Debug, Default)]
pub struct SerialHost;

impl Host for SerialHost {
    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

/// Maps `items` on the host's threads, keeping their order.
pub fn parallel_map<T: Sync, R: Send + Sync>(
    host: &dyn Host,
    items: &[T],
    map: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let results: Vec<OnceLock<R>> = items.iter().map(|_| OnceLock::new()).collect();
    host.for_each(items.len(), &|index| {
        results[index].get_or_init(|| map(&items[index]));
    });
    results
        .into_iter()
        .zip(items)
        .map(|(result, item)| result.into_inner().unwrap_or_else(|| map(item)))
        .collect()
}
