//! The two parts of the objective, as the solver sees them. All is by working column.

use faer::Mat;

use super::columns::Columns;
use super::in_place::InPlace;
use super::passes::Passes;
use crate::fit::problem::Position;
use crate::fit::{MOST_COLUMNS, Problem};
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// Up to this width, a Hessian is the quickest way whatever the rows are like.
pub(super) const NARROW: usize = 48;
/// Beyond this width, the lasso is quicker on the columns of its working set.
const WIDEST_LASSO_HESSIAN: usize = 2500;
/// A tile of more dense columns falls out of the cache, and few rows give threads no tiles to share.
const WIDEST_TILE: usize = 1000;

/// `Σ l1 |b| + l2 b² / 2`.
#[derive(Debug, Clone, Default)]
pub(super) struct Penalty {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    /// In ascending order. The other columns are held at 0.
    pub used: Vec<usize>,
}

impl Penalty {
    pub fn times(&self, lasso: f64, ridge: f64) -> Self {
        // An infinite penalty on a coefficient of 0 would be NaN.
        let scaled = |unit: &f64, size: f64| (unit * size).clamp(0.0, 1e300);
        Self {
            l1: self.l1.iter().map(|l1| scaled(l1, lasso)).collect(),
            l2: self.l2.iter().map(|l2| scaled(l2, ridge)).collect(),
            used: self.used.clone(),
        }
    }

    pub fn is_free(&self, column: usize) -> bool {
        self.l1[column] == 0.0 && self.l2[column] == 0.0
    }

    /// Its part for these columns.
    pub fn at(&self, columns: &[usize], coefficients: &[f64]) -> f64 {
        let term = |j: usize, size: f64| size * (self.l1[j] + 0.5 * self.l2[j] * size);
        columns.iter().map(|&j| term(j, coefficients[j].abs())).sum()
    }

    /// The multiple of the lasso's part that just holds every penalised column at 0.
    pub fn least_to_zero(&self, gradient: &[f64]) -> f64 {
        let penalised = self.used.iter().filter(|&&j| !self.is_free(j));
        penalised.map(|&j| gradient[j].abs() / self.l1[j]).fold(0.0, f64::max)
    }

    /// The size of the objective's steepest descent along a column: 0 at the minimum.
    pub fn violation(&self, column: usize, coefficient: f64, gradient: f64) -> f64 {
        let (pull, l1) = (gradient - self.l2[column] * coefficient, self.l1[column]);
        match coefficient == 0.0 {
            true => (pull.abs() - l1).max(0.0),
            false => (pull - l1.copysign(coefficient)).abs(),
        }
    }
}

/// The loss around the point where it was last evaluated.
pub(super) trait Surface<'p> {
    fn problem(&mut self) -> &mut Problem<'p>;

    /// What turns a working coefficient into the design's own.
    fn scale(&self, column: usize) -> f64;

    /// Moves to a point, and gives the loss there. Unless `refresh` is set, a stored Hessian is only
    /// corrected, and nothing is learnt of one that is not.
    fn evaluate(&mut self, coefficients: &[f64], refresh: bool) -> Result<f64>;

    /// Writes at least these columns' entries of the log likelihood's gradient.
    fn gradient(&self, columns: &[usize], out: &mut [f64]) -> Result<()>;

    /// Like [`Surface::gradient`], but an entry may be only a close bound on its size.
    fn screen(&mut self, columns: &[usize], out: &mut [f64]) -> Result<()> {
        self.gradient(columns, out)
    }

    /// The sum of the rows' information, while the Hessian is not stored.
    fn information(&self) -> f64;

    /// These columns' entries of the Hessian's diagonal, and of its line for the intercept.
    fn profile(&mut self, columns: &[usize]) -> Result<Vec<(f64, f64)>>;

    /// The Hessian's block for these columns, times a vector.
    fn product(&mut self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>>;

    /// `None` where the Hessian is known only by its products.
    fn lines(&self) -> Option<&dyn Lines>;

    /// How many products with this block take as long as solving with it directly.
    fn direct_cost(&self, columns: &[usize]) -> f64;

    /// If the Hessian is stored, how many evaluations take as long as one that refreshes it.
    fn refresh_cost(&self) -> Option<f64>;

    /// How many more gradients take as long as a fit by the Hessian.
    fn patience(&self) -> f64;

    /// Stores the Hessian from now on, if it can be stored.
    fn lose_patience(&mut self) {}

    /// Whether a fit should go well past a tolerance on its slopes.
    fn has_cheap_digits(&self) -> bool {
        false
    }

    /// Whether work on a few columns is cheaper than work on all.
    fn suits_working_sets(&self) -> bool;

    fn workers(&self) -> &Workers;
}

/// The Hessian, a column at a time. An *image* stands for its product with some vector.
pub(super) trait Lines {
    fn image(&self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>>;

    /// Adds `amount` to one entry of the vector.
    fn add(&self, column: usize, amount: f64, image: &mut [f64]);

    /// One entry of the product.
    fn read(&self, column: usize, image: &[f64]) -> f64;

    fn read_all(&self, columns: &[usize], image: &[f64]) -> Result<Vec<f64>> {
        Ok(columns.iter().map(|&column| self.read(column, image)).collect())
    }

    /// `vector' Hessian vector`, for the vector of this image.
    fn square(&self, columns: &[usize], values: &[f64], image: &[f64]) -> f64;

    /// At least the lower triangle of these columns' block.
    fn block(&self, columns: &[usize]) -> Result<Mat<f64>>;

    /// Whether a factor of these columns is cheap to update and to solve with, beside a product.
    fn suits_updates(&self, columns: &[usize]) -> bool;
}

/// The quickest way to see a design of this shape.
pub(super) fn choose<'s, 'p: 's>(
    problem: &'s mut Problem<'p>,
    at: Position,
    has_lasso: bool,
    workers: &'s Workers,
) -> Result<Box<dyn Surface<'p> + 's>> {
    let (width, rows) = (at.basis.width(), problem.totals.rows);
    let Some(memory) = problem.rows.memory() else {
        if has_lasso && width > MOST_COLUMNS {
            return Err(Error::Data(format!(
                "the model has {width} coefficients, and a lasso of more than {MOST_COLUMNS} needs \
                 the rows in memory. Load them, or use l1_ratio=0."
            )));
        }
        return Ok(Box::new(Passes::new(problem, at, has_lasso, None, workers)));
    };
    let in_place = InPlace::new(memory.observations, &at.basis, workers);
    let cycles = rows as f64 * memory.cycles_per_row(&at.basis, false);
    let wants_columns = match has_lasso {
        true => width > WIDEST_LASSO_HESSIAN || 8.0 * (width * width) as f64 > cycles,
        false if in_place.is_some() => false,
        false => at.basis.dense_width() > WIDEST_TILE.min(rows) && rows < 4 * WIDEST_TILE,
    };
    Ok(match wants_columns && width > NARROW {
        true => Box::new(Columns::new(problem, at.basis, workers)?),
        false => Box::new(Passes::new(problem, at, has_lasso, in_place, workers)),
    })
}
