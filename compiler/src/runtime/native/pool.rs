//! Worker threads that spin for a moment between jobs, so that a kernel's parallel loop starts in well under a
//! microsecond. A sleeping thread takes tens of microseconds to wake, which is as long as many kernels run.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tirlab_source::{Host, STACK_BYTES};

/// How long a worker looks for the next job before it sleeps.
const SPIN: Duration = Duration::from_micros(500);

/// A thread's share of a loop is cut into this many pieces, which others may take if it falls behind.
const PIECES_PER_THREAD: usize = 8;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// The threads that compile and run programs. The calling thread is one of them.
pub(crate) struct ThreadPool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// For each thread, how far its share of the current loop has been handed out.
    cursors: Vec<Cursor>,
    is_busy: AtomicBool,
    started: Instant,
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Cursor(AtomicUsize);

#[derive(Default)]
struct Shared {
    job: AtomicPtr<Job<'static>>,
    /// Counts jobs.
    epoch: AtomicUsize,
    /// The workers that may be looking at `job`.
    active: AtomicUsize,
    is_closed: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Shared {
    fn attempt(&self, job: Job<'_>, thread: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(thread))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }

    fn work(&self, thread: usize) {
        let mut seen = 0;
        while !self.is_closed.load(SeqCst) {
            let idle_since = Instant::now();
            while self.epoch.load(SeqCst) == seen {
                if idle_since.elapsed() > SPIN {
                    thread::park()
                } else {
                    std::hint::spin_loop()
                }
            }
            seen = self.epoch.load(SeqCst);
            self.active.fetch_add(1, SeqCst);
            // SAFETY: `share` clears the pointer and then waits until `active` is zero, so a job that is
            // seen after counting ourselves in lives until we count ourselves out.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                self.attempt(*job, thread);
            }
            self.active.fetch_sub(1, SeqCst);
        }
    }
}

impl ThreadPool {
    /// Fewer threads are used if the system gives no more.
    pub(crate) fn new(threads: usize) -> Arc<ThreadPool> {
        let shared = Arc::new(Shared::default());
        let spawn = |number: usize| {
            let shared = shared.clone();
            thread::Builder::new()
                .name(format!("tirlab-{number}"))
                .stack_size(STACK_BYTES)
                .spawn(move || shared.work(number))
                .ok()
        };
        let workers: Vec<_> = (1..threads).map_while(spawn).collect();
        let cursors = (0..=workers.len()).map(|_| Cursor::default()).collect();
        Arc::new(ThreadPool {
            shared,
            workers,
            cursors,
            is_busy: AtomicBool::new(false),
            started: Instant::now(),
        })
    }

    pub(crate) fn threads(&self) -> usize {
        self.cursors.len()
    }

    /// Calls `task(thread, range)` on ranges that together make up `0..count`. The caller is thread 0.
    ///
    /// Each thread starts on a contiguous share, which keeps its data in its cache from one kernel to the next.
    /// If the pool is in use, as it is for a loop inside a task, the caller does all the work.
    pub(super) fn split(
        &self,
        count: usize,
        largest_piece: usize,
        task: &(dyn Fn(usize, Range<usize>) + Sync),
    ) {
        let threads = self.threads();
        if threads == 1 || count <= 1 || self.is_busy.swap(true, SeqCst) {
            return task(0, 0..count);
        }
        let share = count.div_ceil(threads);
        let piece = share.div_ceil(PIECES_PER_THREAD).min(largest_piece);
        self.cursors
            .iter()
            .enumerate()
            .for_each(|(owner, cursor)| cursor.0.store(owner * share, Relaxed));
        self.share(&|thread| {
            for owner in (thread..threads).chain(0..thread) {
                let end = count.min((owner + 1) * share);
                let starts =
                    std::iter::repeat_with(|| self.cursors[owner].0.fetch_add(piece, Relaxed));
                starts
                    .take_while(|start| *start < end)
                    .for_each(|start| task(thread, start..end.min(start + piece)));
            }
        });
        let panic = self
            .shared
            .panic
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        self.is_busy.store(false, SeqCst);
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    /// Runs `job` here, and on each worker that wakes before it has ended here.
    fn share(&self, job: Job<'_>) {
        self.shared
            .job
            .store((&raw const job).cast_mut().cast(), SeqCst);
        self.wake();
        self.shared.attempt(job, 0);
        self.shared.job.store(std::ptr::null_mut(), SeqCst);
        for spins in 0u64.. {
            match self.shared.active.load(SeqCst) {
                0 => break,
                _ if spins < 10_000 => std::hint::spin_loop(),
                _ => thread::yield_now(),
            }
        }
    }

    fn wake(&self) {
        self.shared.epoch.fetch_add(1, SeqCst);
        self.workers
            .iter()
            .for_each(|worker| worker.thread().unpark());
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        self.wake();
        self.workers
            .drain(..)
            .for_each(|worker| drop(worker.join()));
    }
}

impl Host for ThreadPool {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        self.split(count, 1, &|_, range| range.for_each(task));
    }
}

static EVERY_CORE: LazyLock<Arc<ThreadPool>> =
    LazyLock::new(|| ThreadPool::new(thread::available_parallelism().map_or(1, usize::from)));

/// The system's clock, and a thread for each core. The whole process shares those threads, which start on first use.
pub(crate) struct SystemHost(Instant);

impl SystemHost {
    pub(crate) fn new() -> SystemHost {
        SystemHost(Instant::now())
    }

    pub(crate) fn pool() -> Arc<ThreadPool> {
        EVERY_CORE.clone()
    }
}

impl Host for SystemHost {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        EVERY_CORE.for_each(count, task);
    }
}
