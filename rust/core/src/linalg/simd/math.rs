//! Elementary functions without branches or tables, so that loops over them vectorise.
//!
//! They use only fused and correctly rounded operations, and so give the same bits at every
//! level, in a vector or alone.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2};

/// What `LN_2` lacks of the true value.
const LN_2_REST: f64 = 2.3190468138462996e-17;
/// Adding this rounds to a whole number, and leaves that number in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// Below this `exp` gives 0: subnormal results would be slow, and are of no use here.
pub const EXP_UNDERFLOW: f64 = -708.0;
const EXP_OVERFLOW: f64 = 709.0;

/// 1/13!, ..., 1/2!.
const EXP_SERIES: [f64; 12] = {
    let (mut terms, mut factorial, mut k) = ([0.0; 12], 1.0, 0);
    while k < 12 {
        factorial *= (k + 2) as f64;
        terms[11 - k] = 1.0 / factorial;
        k += 1;
    }
    terms
};

/// 2/23, 2/21, ..., 2/1.
const ATANH_SERIES: [f64; 12] = {
    let (mut terms, mut k) = ([0.0; 12], 0);
    while k < 12 {
        terms[11 - k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

/// The Chebyshev fit of `(z + 5) exp(z²/2) Φ(-z)` in `t = (z - 5) / (z + 5)`, good to 2e-17.
const NORMAL_TAIL_FIT: [f64; 24] = [
    -1.4191921893580604e-10,
    -7.842796363635921e-10,
    1.322102962781694e-09,
    9.268659037027118e-09,
    -7.068045653980906e-09,
    -6.740161179772032e-08,
    3.87533092243584e-08,
    4.334561019475754e-07,
    -3.337060350835977e-07,
    -2.768861633372941e-06,
    3.979457180792049e-06,
    1.6680843519640492e-05,
    -4.976236467507681e-05,
    -5.9375585163440916e-05,
    0.0005448989774454366,
    -0.0007978694284287862,
    -0.002993376760347635,
    0.02079506680331947,
    -0.06911863870695671,
    0.16502036617018967,
    -0.31353315667128584,
    0.49530561596998063,
    -0.6653825028900568,
    0.769193049750063,
];

/// Highest power first, in groups of four whose sums do not wait for each other (Estrin's scheme).
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let (square, groups) = (x * x, coefficients.as_chunks::<4>().0);
    let cubic = |[a, b, c, d]: [f64; 4]| a.mul_add(x, b).mul_add(square, c.mul_add(x, d));
    let mut sum = cubic(groups[0]);
    for &group in &groups[1..] {
        sum = sum.mul_add(square * square, cubic(group));
    }
    sum
}

/// `(2^k, exp(r) - 1)` where `x = k ln 2 + r`.
#[inline(always)]
fn exp_parts(x: f64) -> (f64, f64) {
    let x = x.clamp(EXP_UNDERFLOW, EXP_OVERFLOW);
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let r = k.mul_add(-LN_2_REST, k.mul_add(-LN_2, x));
    let power = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    (power, (r * r).mul_add(polynomial(&EXP_SERIES, r), r))
}

/// `e^x`: 0 below -708, and no larger than at 709.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (power, rest) = exp_parts(x);
    if x < EXP_UNDERFLOW { 0.0 } else { power.mul_add(rest, power) }
}

/// `e^x - 1`.
#[inline(always)]
pub fn exp_m1(x: f64) -> f64 {
    let (power, rest) = exp_parts(x);
    power.mul_add(rest, power - 1.0)
}

/// `ln(2^k (1 + f))` for `1 + f` between `1/√2` and `√2`.
#[inline(always)]
fn ln_parts(k: f64, f: f64) -> f64 {
    let s = f / (2.0 + f);
    k.mul_add(LN_2, s * polynomial(&ATANH_SERIES, s * s))
}

/// `ln x` for positive, normal `x`.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let exponent = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let k = f64::from_bits(ROUNDER.to_bits() + exponent) - (ROUNDER + 1023.0);
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(exponent.wrapping_sub(1023) << 52));
    ln_parts(k, mantissa - 1.0)
}

/// `ln(1 + x)` for `x` from -1/2 to 1.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let (high, low) = (x > SQRT_2 - 1.0, x < FRAC_1_SQRT_2 - 1.0);
    let (k, f) = if high { (1.0, x.mul_add(0.5, -0.5)) } else { (0.0, x) };
    let (k, f) = if low { (-1.0, x.mul_add(2.0, 1.0)) } else { (k, f) };
    ln_parts(k, f)
}

/// The sum of `ln(1 + x)` for `x` from 0 to 1, as a few logarithms of products.
#[inline(always)]
pub fn sum_of_ln_1p(values: &[f64]) -> f64 {
    // Each product is kept less 1, so that small values lose no digits.
    let times = |a: f64, b: f64| a.mul_add(b, a + b);
    let mut sum = 0.0;
    // A product of this many is finite.
    for run in values.chunks(1008) {
        let (groups, rest) = run.as_chunks::<16>();
        let mut products = [0.0; 16];
        for group in groups {
            for k in 0..16 {
                products[k] = times(products[k], group[k]);
            }
        }
        for half in [8, 4, 2, 1] {
            for k in 0..half {
                products[k] = times(products[k], products[k + half]);
            }
        }
        for &value in rest {
            products[0] = times(products[0], value);
        }
        sum += products[0].ln_1p();
    }
    sum
}

/// `exp(z²/2) Φ(-z)` for `z ≥ 0`: the normal tail without the factor that underflows.
#[inline(always)]
pub fn scaled_normal_tail(z: f64) -> f64 {
    let inverse = 1.0 / (z + 5.0);
    polynomial(&NORMAL_TAIL_FIT, inverse.mul_add(-10.0, 1.0)) * inverse
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_matches(ours: fn(f64) -> f64, exact: impl Fn(f64) -> f64, from: f64, to: f64) {
        for step in 0..=20_000 {
            let x = from + (to - from) * f64::from(step) / 20_000.0;
            let error = (ours(x) - exact(x)).abs();
            assert!(error <= 4.0 * f64::EPSILON * exact(x).abs(), "{x}: off by {error:e}");
        }
    }

    #[test]
    fn each_function_is_within_a_few_units_in_the_last_place() {
        assert_matches(exp, libm::exp, -708.0, 709.0);
        for reach in [1e-12, 1.0, 50.0] {
            assert_matches(exp_m1, libm::expm1, -reach, reach);
        }
        for (from, to) in [(1e-300, 1e-290), (0.01, 3.0), (1e200, 1e300)] {
            assert_matches(ln, libm::log, from, to);
        }
        assert_matches(ln_1p, libm::log1p, -0.5, 1.0);
        assert_matches(ln_1p, libm::log1p, -1e-15, 1e-15);
    }

    #[test]
    fn a_sum_of_logarithms_keeps_its_digits_at_any_size() {
        for (len, size) in [(0, 1.0), (7, 0.3), (3001, 1.0), (3001, 1e-3), (500, 1e-200)] {
            let values: Vec<f64> = (0..len).map(|i| size / f64::from(1 + i % 2)).collect();
            let exact =
                f64::from(len - len / 2) * size.ln_1p() + f64::from(len / 2) * (size / 2.0).ln_1p();
            assert!((sum_of_ln_1p(&values) - exact).abs() <= 1e-14 * exact, "{len} {size}");
        }
        assert_eq!(sum_of_ln_1p(&[1.0; 5000]).round(), (5000.0 * LN_2).round());
    }

    #[test]
    fn exp_underflows_to_zero_and_keeps_nan() {
        assert_eq!(exp(f64::NEG_INFINITY), 0.0);
        assert!(exp(f64::NAN).is_nan());
    }
}
