//! Times every job, to show how well work would spread over more cores than a machine has.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::LazyLock;
use std::time::Instant;

pub(super) static IS_ON: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("FASTLOGIT_TRACE").is_some());

thread_local! {
    static SECONDS: RefCell<Vec<f64>> = const { RefCell::new(vec![]) };
}

/// Runs a loop's jobs in turn, and prints its place in the source, its seconds and each job's.
///
/// The jobs run on a helper, so a profile of the calling thread holds just the serial part.
#[track_caller]
pub(super) fn run(helpers: &rayon::ThreadPool, run_next: &(dyn Fn() -> bool + Sync)) {
    if helpers.current_thread_index().is_some() {
        return time_each(run_next);
    }
    let start = Instant::now();
    let jobs: String = helpers.install(|| {
        time_each(run_next);
        SECONDS.take().iter().map(|seconds| format!(" {seconds:.7}")).collect()
    });
    let line = format!("{} {:.7}{jobs}\n", Location::caller(), start.elapsed().as_secs_f64());
    eprint!("{line}");
}

/// The jobs of a loop within a job are listed too, and their time is taken from that job's.
fn time_each(run_next: &dyn Fn() -> bool) {
    loop {
        let (first, start) = (SECONDS.with_borrow(Vec::len), Instant::now());
        if !run_next() {
            return;
        }
        let whole = start.elapsed().as_secs_f64();
        SECONDS.with_borrow_mut(|all| all.push(whole - all[first..].iter().sum::<f64>()));
    }
}
