//! What this machine can do at best, measured with all of a pool's threads.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::ThreadPool;
use super::context::lock;
use tirlab_source::Host;

/// Each rate is the best of the trials that fit in this time.
const TRIALS: Duration = Duration::from_millis(60);

/// Rounds of multiply-adds in a trial, which then takes about half a millisecond.
const ROUNDS: u64 = 250_000;

/// Bytes that a trial copies. With their source, they are twice what a large last-level cache holds.
const COPIED_BYTES: usize = 32 << 20;

/// The most that this machine was measured to do, on all the threads that a program runs on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Peaks {
    /// Of float32 multiply-adds on registers, each counted as two operations.
    pub gflops: f64,
    /// Read and written, in a copy that is larger than the caches.
    pub gigabytes_per_second: f64,
}

pub(crate) fn measure_peaks(pool: &ThreadPool) -> Peaks {
    let threads = pool.threads();
    let flops = std::sync::atomic::AtomicU64::new(0);
    let seconds = best_seconds(|| {
        pool.for_each(threads, &|_| {
            flops.store(multiply_add(), std::sync::atomic::Ordering::Relaxed)
        })
    });
    let share = COPIED_BYTES / threads;
    let buffers: Vec<_> = (0..threads)
        .map(|_| Mutex::new((vec![1u8; share], vec![2u8; share])))
        .collect();
    let copy = |thread: usize| {
        let (from, to) = &mut *lock(&buffers[thread]);
        black_box(to).copy_from_slice(from);
    };
    Peaks {
        gflops: (flops.into_inner() * threads as u64) as f64 / seconds / 1e9,
        gigabytes_per_second: (2 * share * threads) as f64
            / best_seconds(|| pool.for_each(threads, &copy))
            / 1e9,
    }
}

fn best_seconds(trial: impl Fn()) -> f64 {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < TRIALS {
        let before = Instant::now();
        trial();
        best = best.min(before.elapsed());
    }
    best.as_secs_f64()
}

/// Runs twelve independent chains, enough to hide the latency, and returns the operations done. It is assembly so
/// that it measures the same in any build.
#[cfg(target_arch = "x86_64")]
fn multiply_add() -> u64 {
    macro_rules! chains {
        ($($step:literal),+; $last:literal) => {
            // SAFETY: it touches only registers that calls may clobber, and its instructions were detected.
            unsafe {
                std::arch::asm!(
                    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12", "xorps xmm\\n, xmm\\n", ".endr",
                    "2:", ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11", $($step,)+ ".endr", "dec rcx", "jnz 2b", $last,
                    inout("rcx") ROUNDS => _, clobber_abi("sysv64"), options(nomem, nostack),
                )
            }
        };
    }
    use tirlab_codegen::InstructionSet;
    match crate::runtime::processor::detect() {
        Some(InstructionSet::Avx512 | InstructionSet::Avx512Vnni) => {
            chains!("vfmadd231ps zmm\\n, zmm12, zmm12"; "vzeroupper");
            ROUNDS * 12 * 32
        }
        Some(InstructionSet::Avx2) => {
            chains!("vfmadd231ps ymm\\n, ymm12, ymm12"; "vzeroupper");
            ROUNDS * 12 * 16
        }
        _ => {
            chains!("mulps xmm\\n, xmm12", "addps xmm\\n, xmm12"; "");
            ROUNDS * 12 * 8
        }
    }
}

/// Arm cores start up to four multiply-adds of four cycles at once, so this runs sixteen chains.
#[cfg(target_arch = "aarch64")]
fn multiply_add() -> u64 {
    // SAFETY: it touches only registers that calls may clobber.
    unsafe {
        std::arch::asm!(
            ".irp n, 0, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31", "movi v\\n\\().4s, #0", ".endr",
            "2:", ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "fmla v\\n\\().4s, v0.4s, v0.4s", ".endr", "subs x0, x0, #1", "b.ne 2b",
            inout("x0") ROUNDS => _, clobber_abi("C"), options(nomem, nostack),
        )
    }
    ROUNDS * 16 * 8
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn multiply_add() -> u64 {
    0
}
