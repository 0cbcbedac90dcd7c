//! Adaptive Gauss-Hermite quadrature over one effect for each group (Liu and Pierce, 1994).

use super::lines::{Line, add, add_product, map, product};
use super::slab::{PenalisedLoss, Predictor, Slab};
use crate::family::link::for_link;
use crate::linalg::simd::math::{exp, ln};

/// A node of a rule for the standard normal distribution, whose weights sum to 1.
#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub position: f64,
    pub log_weight: f64,
}

/// What quadrature changes in Laplace's approximation. The nodes of a group are at
/// u = mode + sd × position, and E is the average over them by their shares of the integral.
pub struct Averages {
    /// What is added to minus the log likelihood.
    pub correction: f64,
    /// E of each row's slope of the loss.
    pub slopes: Line,
    /// E of that slope times u − mode.
    pub slope_moments: Line,
    /// E h′(u) of each group, which is the value's derivative in the nodes' centre.
    pub gradient: Vec<f64>,
    /// 1 − E h′(u)(u − mode) for each group: the value's derivative in the log determinant, as a
    /// share of Laplace's. Both this and `gradient` would be 0 if the rule were exact.
    pub determinant_shares: Vec<f64>,
}

/// `variances` has each group's conditional variance at the mode.
pub fn integrate(
    slab: &Slab,
    predictor: &Predictor,
    mode: &PenalisedLoss,
    variances: &[f64],
    nodes: &[Node],
) -> Averages {
    let (groups, design) = (&slab.structure.groups, &predictor.design[0]);
    let sds = map([variances], |[variance]| variance.sqrt());
    let (reach, ones) = (product(design, &groups.spread(&sds)), vec![1.0; design.len()]);
    let [mut totals, mut means, mut squares] = [(); 3].map(|()| vec![0.0; groups.count()]);
    let [mut slopes, mut moments, mut rises_by_row, mut own_slopes] =
        [(); 4].map(|()| vec![0.0; design.len()]);
    for &Node { position, log_weight } in nodes {
        weigh_node(slab, mode, &reach, position, &mut rises_by_row, &mut own_slopes);
        // Heights are relative to the mode's, so that they neither overflow nor all vanish.
        let rises = groups.sums(&rises_by_row, &ones);
        let shares = map([&rises, &mode.effects, &sds], |[rise, mode, sd]| {
            let distance = position * sd;
            exp(log_weight + position * position / 2.0 - rise - distance * (mode + distance / 2.0))
        });
        add(&mut totals, [&shares], |[share]| share);
        add(&mut means, [&shares], |[share]| share * position);
        add(&mut squares, [&shares], |[share]| share * position * position);
        let by_row = groups.spread(&shares);
        add_product(&mut slopes, &by_row, &own_slopes);
        add(&mut moments, [&by_row, &own_slopes], |[share, slope]| share * slope * position);
    }
    let slopes = product(&slopes, &groups.spread(&map([&totals], |[total]| 1.0 / total)));
    let scales = map([&sds, &totals], |[sd, total]| sd / total);
    let (slope_moments, shifts) =
        (product(&moments, &groups.spread(&scales)), product(&means, &scales));

    let mut gradient = map([&mode.effects, &shifts], |[mode, shift]| mode + shift);
    groups.add_sums(&mut gradient, design, &slopes);
    let rows_part = groups.sums(design, &slope_moments);
    let determinant_shares = map(
        [&rows_part, &mode.effects, &shifts, &squares, variances, &totals],
        |[rows, mode, shift, square, variance, total]| {
            1.0 - rows - mode * shift - square * variance / total
        },
    );
    let correction = -map([&totals], |[total]| ln(total)).iter().sum::<f64>();
    Averages { correction, slopes, slope_moments, gradient, determinant_shares }
}

/// Each row's slope of the loss at a node, and the loss's rise from the mode.
fn weigh_node(
    slab: &Slab,
    mode: &PenalisedLoss,
    reach: &[f64],
    position: f64,
    rises: &mut [f64],
    slopes: &mut [f64],
) {
    for_link!(slab.link, |link| {
        let len = rises.len();
        let (y, weights) = (&slab.rows.y()[..len], &slab.rows.weights()[..len]);
        let (eta, losses) = (&mode.eta[..len], &mode.losses[..len]);
        let (reach, slopes) = (&reach[..len], &mut slopes[..len]);
        for row in 0..len {
            let point = link.at(eta[row] + position * reach[row]);
            rises[row] = weights[row] * point.loss(y[row]) - losses[row];
            slopes[row] = -weights[row] * point.score(y[row]);
        }
    })
}
