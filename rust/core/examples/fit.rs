//! Fits an ndarray, with no Python: `cargo run -p fastlogit --example fit`.

use fastlogit::data::design::Design;
use fastlogit::family::link::Link;
use fastlogit::fit::{Options, Problem};
use fastlogit::pass::{Observations, Rows};
use fastlogit::runtime::pool::Workers;
use ndarray::array;

fn main() -> fastlogit::Result<()> {
    // Made-up groups of twenty: a dose, whether it came with food, and the share who responded.
    let x = array![[1.0, 0.0], [2.0, 0.0], [3.0, 0.0], [1.0, 1.0], [2.0, 1.0], [3.0, 1.0]];
    let (y, trials) = ([0.1, 0.35, 0.6, 0.25, 0.5, 0.85], [20.0; 6]);

    let mut design = Design::new(x.nrows(), true);
    design.push_matrix(x.view())?;
    let observations = Observations {
        weights: Some(&trials),
        trials: Some(&trials),
        ..Observations::new(&design, &y)
    };
    let workers = Workers::default();
    let rows = Rows::in_memory(observations, &workers)?;
    let fit = Problem::new(rows, Link::Logit)?.fit(&Options::default())?;

    let root = fit.covariance_root()?;
    for (column, name) in ["(Intercept)", "dose", "food"].iter().enumerate() {
        let error = root.row(column).dot(&root.row(column)).sqrt();
        println!("{name:12} {:8.4} ± {error:.4}", fit.coefficients[column]);
    }
    Ok(())
}
