//! The one evaluator: steps over registers, each of which holds a block of rows or one record.
//!
//! Every value is an `f64`. Text is its symbol, and a value that is not finite has no meaning:
//! it was missing, or has left its domain.

use foldhash::HashMap;

use super::Function;
use crate::table::position;

/// The inputs come first, then each step's result.
pub(crate) type Register = usize;

#[derive(Debug, Clone)]
pub(crate) enum Step {
    Constant(f64),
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
    Polynomial {
        of: Register,
        piece: Register,
        scale: f64,
        pieces: Vec<(f64, Vec<f64>)>,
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
}

impl Lookup {
    pub fn new(entries: impl ExactSizeIterator<Item = (f64, f64)>, default: f64) -> Self {
        let room = 4 * entries.len() + 2048;
        let mut lookup = Self { small: Vec::new(), others: HashMap::default(), default };
        for (key, value) in entries {
            let place = position(key);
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
    fn get(&self, key: f64) -> f64 {
        match self.small.get(position(key)) {
            Some(&value) => value,
            None if key.is_finite() => *self.others.get(&key.to_bits()).unwrap_or(&self.default),
            None => f64::NAN,
        }
    }
}

impl Step {
    pub fn operands(&self) -> Vec<Register> {
        match *self {
            Self::Constant(_) => vec![],
            Self::Call(_, arguments) => arguments.into(),
            Self::Lookup(of, _) | Self::Bin { of, .. } | Self::Piece { of, .. } => vec![of],
            Self::Polynomial { of, piece, .. } => vec![of, piece],
            Self::Cross { cells, .. } => cells.into(),
        }
    }

    #[inline(always)]
    pub fn run<'a>(&self, read: impl Fn(Register) -> &'a [f64], out: &mut [f64]) {
        match *self {
            Self::Constant(value) => out.fill(value),
            Self::Call(function, [a, b, c]) => call(function, read(a), read(b), read(c), out),
            Self::Lookup(of, ref lookup) => {
                out.iter_mut().zip(read(of)).for_each(|(y, &x)| *y = lookup.get(x));
            }
            Self::Bin { of, ref breaks, right, include_lowest } => {
                unary(read(of), out, |x| bin(x, breaks, right, include_lowest));
            }
            Self::Piece { of, ref breaks } => {
                unary(read(of), out, |x| breaks.partition_point(|&edge| edge <= x) as f64);
            }
            Self::Polynomial { of, piece, scale, ref pieces } => {
                binary(read(of), read(piece), out, |x, piece| {
                    let (origin, coefficients) = &pieces[position(piece)];
                    let t = (x - origin) / scale;
                    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * t + coefficient)
                });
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

fn bin(x: f64, breaks: &[f64], right: bool, include_lowest: bool) -> f64 {
    let intervals = breaks.len() - 1;
    let below = breaks.partition_point(|&edge| if right { edge < x } else { edge <= x });
    match below {
        _ if (1..=intervals).contains(&below) => (below - 1) as f64,
        0 if include_lowest && x == breaks[0] => 0.0,
        _ if include_lowest && x == breaks[intervals] => (intervals - 1) as f64,
        _ => f64::NAN,
    }
}
