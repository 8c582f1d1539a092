//! What generated code calls: the `struct context` that `tirlab_codegen::cranelift` describes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tirlab_source::Cancellation;

use super::ThreadPool;
use super::arena::{Arena, Output, Spares};

type Task = unsafe extern "C" fn(*const Context, *const u8, i64, i64) -> i32;

/// One thread's view of a call. The first fields are in the order of `lir::Service`.
#[repr(C)]
pub(super) struct Context<'a> {
    constants: *const usize,
    allocate: extern "C" fn(&Context, u64) -> *mut u8,
    release: extern "C" fn(&Context, *const u8),
    output: extern "C" fn(&Context, usize, u64) -> *mut u8,
    copy: unsafe extern "C" fn(*mut u8, *const u8, usize),
    parallel: unsafe extern "C" fn(&Context, Task, usize, i64) -> i32,
    trap: extern "C" fn(&Context, usize, i64, i64),
    clock: extern "C" fn(&Context, i64),
    cancelled: &'a AtomicBool,
    call: &'a Call<'a>,
    arena: &'a Mutex<Arena>,
    /// What other threads' arenas held when this thread's task began.
    held_elsewhere: u64,
}

/// One call of the entry.
pub(super) struct Call<'a> {
    /// The addresses of the constants.
    pub(super) constants: &'a [usize],
    pub(super) pool: &'a ThreadPool,
    /// One for each of the pool's threads.
    pub(super) arenas: &'a [Mutex<Arena>],
    pub(super) spares: &'a Arc<Spares>,
    pub(super) max_memory: u64,
    pub(super) cancellation: &'a Cancellation,
    pub(super) output_bytes: std::sync::atomic::AtomicU64,
    pub(super) record: Mutex<Record>,
}

/// What a call leaves behind.
#[derive(Default)]
pub(super) struct Record {
    pub(super) outputs: Vec<Option<Output>>,
    /// The first trap's site and values.
    pub(super) trap: Option<(usize, [i64; 2])>,
    /// Each call of a kernel, in order, if the code was compiled for profiling.
    pub(super) timings: Vec<(usize, Duration)>,
    kernel_start: Option<Instant>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Call<'_> {
    pub(super) fn context(&self, thread: usize, held_elsewhere: u64) -> Context<'_> {
        let (constants, arena) = (self.constants.as_ptr(), &self.arenas[thread]);
        Context {
            constants,
            allocate,
            release,
            output,
            copy,
            parallel,
            trap,
            clock,
            cancelled: self.cancellation.flag(),
            call: self,
            arena,
            held_elsewhere,
        }
    }
}

impl Context<'_> {
    /// The most that this thread's arena may hold.
    fn limit(&self) -> u64 {
        self.call
            .max_memory
            .saturating_sub(self.call.output_bytes.load(Ordering::Relaxed) + self.held_elsewhere)
    }
}

extern "C" fn allocate(context: &Context, bytes: u64) -> *mut u8 {
    lock(context.arena)
        .allocate(bytes, context.limit())
        .unwrap_or_default()
}

extern "C" fn release(context: &Context, address: *const u8) {
    lock(context.arena).release(address);
}

extern "C" fn output(context: &Context, index: usize, bytes: u64) -> *mut u8 {
    let allowance = context.limit().saturating_sub(lock(context.arena).held());
    let Some(output) = context.call.spares.take(index, bytes, allowance) else {
        return std::ptr::null_mut();
    };
    context
        .call
        .output_bytes
        .fetch_add(bytes, Ordering::Relaxed);
    let outputs = &mut lock(&context.call.record).outputs;
    outputs.resize_with(outputs.len().max(index + 1), || None);
    outputs[index].insert(output).address().unwrap_or_default()
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: lowering copies only between tensors that both have `bytes` bytes.
    unsafe { std::ptr::copy(from, to, bytes) }
}

unsafe extern "C" fn parallel(context: &Context, task: Task, captures: usize, count: i64) -> i32 {
    let (call, held, has_failed) = (
        context.call,
        lock(context.arena).held(),
        AtomicBool::new(false),
    );
    // A task may call a kernel with a parallel loop, which then runs on the task's thread alone.
    let caller = call
        .arenas
        .element_offset(context.arena)
        .unwrap_or_default();
    let held_elsewhere = context.held_elsewhere;
    let run = |thread: usize, range: std::ops::Range<usize>| {
        if call.cancellation.is_cancelled() {
            has_failed.store(true, Ordering::Relaxed);
        }
        if !has_failed.load(Ordering::Relaxed) {
            let context = if thread == 0 {
                call.context(caller, held_elsewhere)
            } else {
                call.context(thread, held)
            };
            // SAFETY: generated code passed one of its own tasks, with the record that it made for it.
            if unsafe {
                task(
                    &context,
                    captures as *const u8,
                    range.start as i64,
                    range.end as i64,
                )
            } != 0
            {
                has_failed.store(true, Ordering::Relaxed);
            }
        }
    };
    let count = usize::try_from(count).unwrap_or(0);
    if caller == 0 {
        call.pool.split(count, usize::MAX, &run)
    } else {
        run(0, 0..count)
    }
    has_failed.into_inner().into()
}

extern "C" fn trap(context: &Context, site: usize, first: i64, second: i64) {
    lock(&context.call.record)
        .trap
        .get_or_insert((site, [first, second]));
}

/// Called with -1 before a kernel, and with its number after it.
extern "C" fn clock(context: &Context, kernel: i64) {
    let mut record = lock(&context.call.record);
    match (usize::try_from(kernel), record.kernel_start) {
        (Ok(kernel), Some(start)) => record.timings.push((kernel, start.elapsed())),
        _ => record.kernel_start = Some(Instant::now()),
    }
}
