//! Times every job, to show how well work would spread over more cores than a machine has.

use std::panic::Location;
use std::sync::LazyLock;
use std::time::Instant;

pub(super) static IS_ON: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("FASTLOGIT_TRACE").is_some());

/// Runs a loop's jobs in turn, and prints its place in the source, its seconds and each job's.
///
/// The jobs run on a helper, so a profile of the calling thread holds just the serial part.
/// A loop within a job counts as part of that job.
#[track_caller]
pub(super) fn run(helpers: &rayon::ThreadPool, run_next: &(dyn Fn() -> bool + Sync)) {
    if helpers.current_thread_index().is_some() {
        return while run_next() {};
    }
    let time_next = || {
        let start = Instant::now();
        run_next().then(|| format!(" {:.7}", start.elapsed().as_secs_f64()))
    };
    let start = Instant::now();
    let jobs: String = helpers.install(|| std::iter::from_fn(time_next).collect());
    let line = format!("{} {:.7}{jobs}\n", Location::caller(), start.elapsed().as_secs_f64());
    eprint!("{line}");
}
