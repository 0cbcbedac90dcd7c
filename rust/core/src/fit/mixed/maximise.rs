//! The marginal likelihood as an objective for Newton's method.

use ndarray::{Array1, ArrayView1, ArrayView2};

use super::{Marginal, Node};
use crate::fit::newton::Newton;
use crate::fit::objective::{Objective, Point, Solve};
use crate::fit::stop::Stop;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// In standard errors.
const STEP_TOLERANCE: f64 = 1e-4;

/// The likelihood in coordinates x for which the information is near the identity: the parameters
/// are `start + root x`. BFGS updates supply the rest of the curvature.
struct Whitened<'a> {
    marginal: &'a mut Marginal,
    start: ArrayView1<'a, f64>,
    root: ArrayView2<'a, f64>,
    nodes: &'a [Node],
    workers: &'a Workers,
    position: Array1<f64>,
    steps: usize,
}

struct Identity;

impl Solve for Identity {
    fn solve(&self, vector: &[f64]) -> Result<Vec<f64>> {
        Ok(vector.to_vec())
    }
}

impl Whitened<'_> {
    fn parameters(&self, position: ArrayView1<f64>) -> Vec<f64> {
        (&self.start + self.root.dot(&position)).to_vec()
    }
}

impl Objective for Whitened<'_> {
    type Factor = Identity;

    fn evaluate(&mut self, coefficients: Vec<f64>, _: Option<&[f64]>, _: bool) -> Result<Point> {
        let at = self.parameters(ArrayView1::from(&coefficients));
        let (deviance, slopes) = match self.marginal.evaluate(&at, self.nodes, self.workers) {
            // A step so wild that the modes cannot be found is shortened like any other bad step.
            Err(Error::Convergence(_)) => (f64::INFINITY, vec![f64::NAN; at.len()]),
            outcome => outcome?,
        };
        let gradient = (-self.root.t().dot(&Array1::from(slopes))).to_vec();
        let cancelled = 2.0 * self.marginal.saturated_loss;
        Ok(Point { coefficients, deviance, gradient, cancelled, ..Point::default() })
    }

    fn factorise(&mut self, _: &mut Point) -> Result<Option<Identity>> {
        Ok((self.steps == 0).then_some(Identity))
    }

    fn accept(&mut self, step: &[f64]) {
        self.position += &ArrayView1::from(step);
        self.steps += 1;
    }
}

impl Marginal {
    /// Takes quasi-Newton steps from `start` until they are short, make no progress or number
    /// `most_steps`. `root root'` is a guess at the inverse information. Gives the parameters that
    /// were reached, for the caller to judge by the exact Hessian, and the number of steps.
    pub fn climb(
        &mut self,
        start: ArrayView1<f64>,
        root: ArrayView2<f64>,
        nodes: &[Node],
        most_steps: usize,
        workers: &Workers,
    ) -> Result<(Vec<f64>, usize)> {
        let position = Array1::zeros(root.ncols());
        let (start, root, origin) = (start.view(), root.view(), position.to_vec());
        let mut objective =
            Whitened { marginal: self, start, root, nodes, workers, position, steps: 0 };
        let stop = Stop::at_step_length(STEP_TOLERANCE, most_steps);
        match Newton::start(&mut objective, origin, stop)?.maximise(&mut objective) {
            Ok(_) | Err(Error::Convergence(_)) => {
                Ok((objective.parameters(objective.position.view()), objective.steps))
            }
            Err(error) => Err(error),
        }
    }
}
