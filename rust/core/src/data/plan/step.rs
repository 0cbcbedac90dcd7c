//! The one evaluator: steps over registers, each of which holds a block of rows or one record.
//!
//! Every value is an `f64`. Text is its symbol, and a value that is not finite has no meaning:
//! it was missing, or has left its domain.

use foldhash::HashMap;

use super::Function;
use crate::data::table::{exact_position, pick, position};

/// Up to this many breaks, trying each in vectors is faster than a search for each row.
const FEW_BREAKS: usize = 24;
/// The rows of a polynomial that are evaluated side by side.
const LANES: usize = 32;

/// The inputs come first, then each step's result.
pub(crate) type Register = usize;

#[derive(Debug, Clone)]
pub(crate) enum Step {
    Constant(f64),
    /// Whether an input is missing.
    Missing(Register),
    /// Unused arguments repeat the first.
    Call(Function, [Register; 3]),
    Lookup(Register, Box<Lookup>),
    Bin {
        of: Register,
        breaks: Vec<f64>,
        right: bool,
        include_lowest: bool,
    },
    /// How many breaks are at most the value.
    Piece {
        of: Register,
        breaks: Vec<f64>,
    },
    /// The value's distance from its piece's origin, in units of `scale`.
    Distance {
        of: Register,
        piece: Register,
        origins: Vec<f64>,
        scale: f64,
    },
    /// Each piece has its coefficients, lowest power first.
    Polynomial {
        of: Register,
        piece: Register,
        pieces: Vec<Vec<f64>>,
    },
    /// The cell of two factors, of which the first has `width` columns and varies fastest.
    /// Cells count columns from 1, and 0 is a row that has none.
    Cross {
        cells: [Register; 2],
        width: f64,
    },
}

/// A function that is given as a list of values, and is `default` elsewhere.
#[derive(Debug, Clone)]
pub(crate) struct Lookup {
    small: Vec<f64>,
    others: HashMap<u64, f64>,
    default: f64,
    /// Whether every key that is looked up is a whole number: a symbol or a level.
    whole_keys: bool,
}

impl Lookup {
    pub fn new(
        entries: impl ExactSizeIterator<Item = (f64, f64)>,
        default: f64,
        whole_keys: bool,
    ) -> Self {
        let room = 4 * entries.len() + 2048;
        let mut lookup =
            Self { small: Vec::new(), others: HashMap::default(), default, whole_keys };
        for (key, value) in entries {
            let place = exact_position(key);
            if place < room {
                lookup.small.resize(lookup.small.len().max(place + 1), default);
                lookup.small[place] = value;
            } else {
                lookup.others.insert(key.to_bits(), value);
            }
        }
        lookup
    }

    #[inline(always)]
    fn run(&self, keys: &[f64], out: &mut [f64]) {
        match self.whole_keys {
            true => self.run_by(position, keys, out),
            false => self.run_by(exact_position, keys, out),
        }
    }

    #[inline(always)]
    fn run_by(&self, place: impl Fn(f64) -> usize, keys: &[f64], out: &mut [f64]) {
        let small = &self.small[..];
        for (y, &key) in out.iter_mut().zip(keys) {
            *y = match small.get(place(key)) {
                Some(&value) => value,
                None if key.is_finite() => self.other(key),
                None => f64::NAN,
            };
        }
    }

    #[inline(never)]
    fn other(&self, key: f64) -> f64 {
        *self.others.get(&key.to_bits()).unwrap_or(&self.default)
    }
}

impl Step {
    pub fn operands(&self) -> Vec<Register> {
        match *self {
            Self::Constant(_) => vec![],
            Self::Call(_, arguments) => arguments.into(),
            Self::Missing(input) => vec![input],
            Self::Lookup(of, _) | Self::Bin { of, .. } | Self::Piece { of, .. } => vec![of],
            Self::Distance { of, piece, .. } | Self::Polynomial { of, piece, .. } => {
                vec![of, piece]
            }
            Self::Cross { cells, .. } => cells.into(),
        }
    }

    #[inline(always)]
    pub fn run<'a>(&self, read: impl Fn(Register) -> &'a [f64], out: &mut [f64]) {
        match *self {
            Self::Constant(value) => out.fill(value),
            Self::Missing(input) => {
                for (y, x) in out.iter_mut().zip(read(input)) {
                    *y = if x.is_nan() { 1.0 } else { 0.0 };
                }
            }
            Self::Call(function, [a, b, c]) => call(function, read(a), read(b), read(c), out),
            Self::Lookup(of, ref lookup) => lookup.run(read(of), out),
            Self::Bin { of, ref breaks, right, include_lowest } => {
                bin(read(of), breaks, right, include_lowest, out)
            }
            Self::Piece { of, ref breaks } => count(read(of), breaks, out, |edge, x| edge <= x),
            Self::Distance { of, piece, ref origins, scale } => {
                for (origin, &piece) in out.iter_mut().zip(read(piece)) {
                    *origin = pick(origins, piece);
                }
                for (y, x) in out.iter_mut().zip(read(of)) {
                    *y = (x - *y) / scale;
                }
            }
            Self::Polynomial { of, piece, ref pieces } => {
                polynomial(read(of), read(piece), pieces, out)
            }
            Self::Cross { cells: [a, b], width } => binary(read(a), read(b), out, |a, b| {
                if a == 0.0 || b == 0.0 { 0.0 } else { a + width * (b - 1.0) }
            }),
        }
    }
}

#[inline(always)]
fn unary(a: &[f64], out: &mut [f64], f: impl Fn(f64) -> f64) {
    for (y, &a) in out.iter_mut().zip(a) {
        *y = if a.is_finite() { f(a) } else { f64::NAN };
    }
}

#[inline(always)]
fn binary(a: &[f64], b: &[f64], out: &mut [f64], f: impl Fn(f64, f64) -> f64) {
    for ((y, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *y = if a.is_finite() & b.is_finite() { f(a, b) } else { f64::NAN };
    }
}

#[inline(always)]
fn call(function: Function, a: &[f64], b: &[f64], c: &[f64], out: &mut [f64]) {
    use Function::*;
    let truth = |holds: bool| if holds { 1.0 } else { 0.0 };
    match function {
        Negate => unary(a, out, |a| -a),
        Add => binary(a, b, out, |a, b| a + b),
        Subtract => binary(a, b, out, |a, b| a - b),
        Multiply => binary(a, b, out, |a, b| a * b),
        Divide => binary(a, b, out, |a, b| a / b),
        Power => binary(a, b, out, |a, b| if b == 2.0 { a * a } else { a.powf(b) }),
        Less => binary(a, b, out, |a, b| truth(a < b)),
        LessOrEqual => binary(a, b, out, |a, b| truth(a <= b)),
        Greater => binary(a, b, out, |a, b| truth(a > b)),
        GreaterOrEqual => binary(a, b, out, |a, b| truth(a >= b)),
        Equal => binary(a, b, out, |a, b| truth(a == b)),
        NotEqual => binary(a, b, out, |a, b| truth(a != b)),
        Not => unary(a, out, |a| truth(a == 0.0)),
        And => binary(a, b, out, |a, b| truth((a != 0.0) & (b != 0.0))),
        Or => binary(a, b, out, |a, b| truth((a != 0.0) | (b != 0.0))),
        Log => unary(a, out, f64::ln),
        Log2 => unary(a, out, f64::log2),
        Log10 => unary(a, out, f64::log10),
        Log1p => unary(a, out, f64::ln_1p),
        Exp => unary(a, out, f64::exp),
        Sqrt => unary(a, out, f64::sqrt),
        Abs => unary(a, out, f64::abs),
        Sin => unary(a, out, f64::sin),
        Cos => unary(a, out, f64::cos),
        Floor => unary(a, out, f64::floor),
        Pmin => binary(a, b, out, f64::min),
        Pmax => binary(a, b, out, f64::max),
        Ifelse => {
            for (((y, &test), &yes), &no) in out.iter_mut().zip(a).zip(b).zip(c) {
                let chosen = if test != 0.0 { yes } else { no };
                *y = if test.is_finite() { chosen } else { f64::NAN };
            }
        }
    }
}

/// How many of the sorted `breaks` each value has `passed`.
#[inline(always)]
fn count(values: &[f64], breaks: &[f64], out: &mut [f64], passed: impl Fn(f64, f64) -> bool) {
    if breaks.len() > FEW_BREAKS || values.len() == 1 {
        return unary(values, out, |x| breaks.partition_point(|&edge| passed(edge, x)) as f64);
    }
    unary(values, out, |_| 0.0);
    for &edge in breaks {
        for (y, &x) in out.iter_mut().zip(values) {
            *y += if passed(edge, x) { 1.0 } else { 0.0 };
        }
    }
}

#[inline(always)]
fn bin(values: &[f64], breaks: &[f64], right: bool, include_lowest: bool, out: &mut [f64]) {
    let (lowest, inner, highest) =
        (breaks[0], &breaks[1..breaks.len() - 1], breaks[breaks.len() - 1]);
    match right {
        true => count(values, inner, out, |edge, x| edge < x),
        false => count(values, inner, out, |edge, x| edge <= x),
    }
    let (has_lowest, has_highest) = (!right || include_lowest, right || include_lowest);
    for (y, &x) in out.iter_mut().zip(values) {
        let at_an_end = has_lowest & (x == lowest) | has_highest & (x == highest);
        *y = if (lowest < x) & (x < highest) | at_an_end { *y } else { f64::NAN };
    }
}

/// Rows side by side and rows alone take the same steps, and so give the same bits.
#[inline(always)]
fn polynomial(values: &[f64], piece: &[f64], pieces: &[Vec<f64>], out: &mut [f64]) {
    let grouped = if pieces.len() <= FEW_BREAKS { out.len() / LANES * LANES } else { 0 };
    let groups = values.as_chunks::<LANES>().0.iter().zip(piece.as_chunks::<LANES>().0);
    for (out, (&values, piece)) in out[..grouped].as_chunks_mut().0.iter_mut().zip(groups) {
        let mut chosen = [f64::NAN; LANES];
        for (index, coefficients) in pieces.iter().enumerate() {
            let sums = horner(coefficients, values);
            for lane in 0..LANES {
                chosen[lane] = if piece[lane] == index as f64 { sums[lane] } else { chosen[lane] };
            }
        }
        *out = chosen;
    }
    for ((y, &x), &piece) in
        out[grouped..].iter_mut().zip(&values[grouped..]).zip(&piece[grouped..])
    {
        *y = pieces.get(position(piece)).map_or(f64::NAN, |found| horner(found, [x])[0]);
    }
}

#[inline(always)]
fn horner<const N: usize>(coefficients: &[f64], values: [f64; N]) -> [f64; N] {
    let mut sums = [0.0; N];
    for coefficient in coefficients.iter().rev() {
        for lane in 0..N {
            sums[lane] = sums[lane] * values[lane] + coefficient;
        }
    }
    sums
}
