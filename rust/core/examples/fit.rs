//! Fits an ndarray, with no Python: `cargo run -p fastlogit --example fit [MODEL.json]`.

use fastlogit::Glm;
use ndarray::array;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Made-up groups of twenty: a dose, whether it came with food, and the share who responded.
    let x = array![[1.0, 0.0], [2.0, 0.0], [3.0, 0.0], [1.0, 1.0], [2.0, 1.0], [3.0, 1.0]];
    let y = [0.1, 0.35, 0.6, 0.25, 0.5, 0.85];

    let fit = Glm::new().trials(&[20.0; 6]).names(&["dose", "food"]).fit(x.view(), &y)?;
    println!("coefficients    {:.4}", fit.coefficients());
    println!("standard errors {:.4}", fit.standard_errors());
    if let Some(path) = std::env::args().nth(1) {
        fit.save(path)?;
    }
    Ok(())
}
