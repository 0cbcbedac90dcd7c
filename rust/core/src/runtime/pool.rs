//! Threads: a pool that survives `fork`, a cap per call, and interruption.

use std::cell::Cell;
use std::convert::Infallible;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::trace;
use crate::{Error, Result};

const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(50);

static INTERRUPT_CHECK: OnceLock<fn() -> bool> = OnceLock::new();

thread_local! {
    static LAST_INTERRUPT_CHECK: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Installs a function that says whether to abandon the work, as Ctrl-C asks.
/// It is called now and then during long work, never on the pool's own threads.
pub fn set_interrupt_check(check: fn() -> bool) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// The threads that one call may use: the caller's own, and some of the pool's.
#[derive(Debug, Default)]
pub struct Workers {
    cap: Option<usize>,
    interrupted: AtomicBool,
}

impl Workers {
    /// At most `cap` threads, or all that the pool has.
    pub fn new(cap: Option<usize>) -> Self {
        Self { cap, interrupted: AtomicBool::new(false) }
    }

    pub fn cap(&self) -> Option<usize> {
        self.cap
    }

    pub fn count(&self) -> usize {
        Pool::current().threads.min(self.cap.unwrap_or(usize::MAX)).max(1)
    }

    /// Fails once the host has asked to stop. Long loops call this every few milliseconds.
    pub fn checkpoint(&self) -> Result<()> {
        if rayon::current_thread_index().is_none() && host_asks_to_stop() {
            self.interrupted.store(true, Ordering::Relaxed);
        }
        match self.interrupted.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// Runs `work` on every job, and gives the results, or the first error, in the jobs' order.
    #[track_caller]
    pub fn map<J: Send, T: Send>(
        &self,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        work: impl Fn(J) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.share_out(jobs, |job| self.checkpoint().and_then(|()| work(job)))
    }

    /// [`Workers::map`] for brief jobs that cannot fail, and are not interrupted.
    #[track_caller]
    pub fn map_all<J: Send, T: Send>(
        &self,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        work: impl Fn(J) -> T + Sync,
    ) -> Vec<T> {
        let Ok(results) = self.share_out(jobs, |job| Ok::<T, Infallible>(work(job)));
        results
    }

    #[track_caller]
    fn share_out<J: Send, T: Send, E: Send>(
        &self,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        run: impl Fn(J) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let threads = if jobs.len() > 1 { self.count().min(jobs.len()) } else { 1 };
        let Some(helpers) = (threads > 1).then(|| Pool::current().helpers()).flatten() else {
            return jobs.map(run).collect();
        };
        let done = Mutex::new(Vec::with_capacity(jobs.len()));
        let queue = Mutex::new(jobs.enumerate());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let failed = AtomicBool::new(false);
        share(helpers, threads, &|| {
            let Some((position, job)) = next() else { return false };
            let result = run(job);
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            done.lock().unwrap_or_else(PoisonError::into_inner).push((position, result));
            !failed.load(Ordering::Relaxed)
        });
        let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
        done.sort_unstable_by_key(|(position, _)| *position);
        done.into_iter().map(|(_, result)| result).collect()
    }
}

/// `run_next` runs one job, and returns whether to go on.
#[track_caller]
fn share(helpers: &rayon::ThreadPool, threads: usize, run_next: &(dyn Fn() -> bool + Sync)) {
    if *trace::IS_ON {
        return trace::run(helpers, run_next);
    }
    let drain = || while run_next() {};
    helpers.in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| drain()));
        drain();
    });
}

fn host_asks_to_stop() -> bool {
    let Some(check) = INTERRUPT_CHECK.get() else { return false };
    let now = Instant::now();
    let due = LAST_INTERRUPT_CHECK.get().is_none_or(|last| now - last > INTERRUPT_CHECK_INTERVAL);
    if due {
        LAST_INTERRUPT_CHECK.set(Some(now));
    }
    due && check()
}

struct Pool {
    process: u32,
    threads: usize,
    helpers: OnceLock<Option<rayon::ThreadPool>>,
}

impl Pool {
    /// A forked child inherits the pool but not its threads, so it builds its own. There is no
    /// lock here because the child could inherit that held.
    fn current() -> &'static Pool {
        static CURRENT: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());
        let process = std::process::id();
        // SAFETY: the pointer is null or comes from `Box::leak` below, and is never freed.
        let known = unsafe { CURRENT.load(Ordering::Acquire).as_ref() };
        known.filter(|pool| pool.process == process).unwrap_or_else(|| {
            let pool = Pool { process, threads: default_threads(), helpers: OnceLock::new() };
            let pool: &'static Pool = Box::leak(Box::new(pool));
            CURRENT.store(ptr::from_ref(pool).cast_mut(), Ordering::Release);
            pool
        })
    }

    /// `None` where the system refuses more threads: the caller then works alone.
    fn helpers(&self) -> Option<&rayon::ThreadPool> {
        let build = || {
            let count = if *trace::IS_ON { 1 } else { self.threads - 1 };
            let builder = rayon::ThreadPoolBuilder::new().num_threads(count);
            builder.thread_name(|index| format!("fastlogit-{index}")).build().ok()
        };
        self.helpers.get_or_init(build).as_ref()
    }
}

fn default_threads() -> usize {
    let setting = |name| {
        let value = std::env::var(name).ok()?;
        // OpenMP allows a list, with a count for each level of nesting.
        value.split(',').next()?.trim().parse::<usize>().ok().filter(|&count| count > 0)
    };
    let available = thread::available_parallelism().map_or(1, usize::from);
    setting("FASTLOGIT_THREADS")
        .or_else(|| setting("OMP_NUM_THREADS").map(|count| count.min(available)))
        .unwrap_or(available)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_their_jobs() {
        let squares = Workers::default().map(0..1000usize, |job| Ok(job * job)).unwrap();
        assert!(squares.iter().enumerate().all(|(job, &square)| square == job * job));
    }

    #[test]
    fn the_earliest_error_is_the_one_reported() {
        let fail_late = |job: usize| match job {
            0..500 => Ok(()),
            _ => Err(Error::Data(job.to_string())),
        };
        assert_eq!(Workers::default().map(0..1000, fail_late), Err(Error::Data("500".into())));
    }

    #[test]
    fn a_cap_of_one_stays_on_the_calling_thread() {
        let threads = Workers::new(Some(1)).map(0..64, |_| Ok(thread::current().id())).unwrap();
        assert!(threads.iter().all(|&id| id == thread::current().id()));
    }
}
