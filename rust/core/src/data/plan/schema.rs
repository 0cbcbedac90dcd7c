//! The plan as it is written in JSON.

use serde::{Deserialize, Serialize};

/// How raw columns become a model's columns: the intercept, then each term's in turn.
///
/// A row is missing if any of its inputs is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub inputs: Vec<Input>,
    pub variables: Vec<Variable>,
    pub intercept: bool,
    pub terms: Vec<Term>,
    /// Added to the linear predictor.
    pub offset: Option<Expr>,
}

/// A raw column, as it was in training.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub kind: Kind,
}

/// What a column holds. A categorical has the kind of its categories.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Number,
    /// Inside an expression, 0 or 1.
    Logical,
    Text,
}

/// One operand of the formula, such as `log(x)`, `ns(age, df = 4)` or `region`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Variable {
    /// One column.
    Number { name: String, expr: Expr },
    /// Several columns, each a piecewise polynomial of `expr`: splines and `poly`.
    ///
    /// The piece of `x` is the number of `breaks` that are at most `x`, and its value is the sum
    /// of `coefficients[column][piece][k] * ((x - origins[piece]) / scale)^k`.
    Curve {
        name: String,
        expr: Expr,
        breaks: Vec<f64>,
        origins: Vec<f64>,
        scale: f64,
        coefficients: Vec<Vec<Vec<f64>>>,
    },
    /// A level for each row. `levels[i]` lists the values of `expr` that make the level which
    /// is shown as `labels[i]`: nearly always one value.
    Factor { name: String, expr: Expr, levels: Vec<Vec<Literal>>, labels: Vec<String> },
}

/// The row-wise product of its parts' columns. As in R, the first part varies fastest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    pub name: String,
    pub parts: Vec<Part>,
    /// The coefficients' names.
    pub columns: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// A position in [`Plan::variables`].
    pub variable: usize,
    /// Present for factors only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coding: Option<Coding>,
}

/// How a factor's levels become columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coding {
    /// An indicator for every level but the first.
    Treatment,
    /// An indicator for every level.
    Full,
    /// A row of values for each level: sum and polynomial contrasts.
    Matrix(Vec<Vec<f64>>),
}

/// Logical values are the numbers 0 and 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Literal {
    Number(f64),
    Text(String),
}

/// A value for each row: a number, or text. In JSON, `log(x + 1)` is
/// `{"call": ["log", [{"call": ["+", [{"column": "x"}, {"value": 1}]]}]]}`.
///
/// A step whose result is not finite has left its domain, and so has every step that uses it,
/// except an `ifelse` that takes its other branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Expr {
    Column(String),
    Value(Literal),
    Call(Function, Vec<Expr>),
    /// Whether `expr` is one of `values`. Every comparison of text with a constant is this.
    In {
        expr: Box<Expr>,
        values: Vec<Literal>,
    },
    /// The interval between `breaks` that holds `expr`, counted from 0, as R's `cut` finds it.
    /// A `null` first or last break is infinite. A value in no interval is out of the domain.
    Bin {
        expr: Box<Expr>,
        breaks: Vec<Option<f64>>,
        right: bool,
        include_lowest: bool,
    },
}

/// R's functions of numbers. Only `==`, `!=` and the branches of `ifelse` also take text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Function {
    Negate,
    #[serde(rename = "+")]
    Add,
    #[serde(rename = "-")]
    Subtract,
    #[serde(rename = "*")]
    Multiply,
    #[serde(rename = "/")]
    Divide,
    #[serde(rename = "^")]
    Power,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    LessOrEqual,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    GreaterOrEqual,
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "!=")]
    NotEqual,
    #[serde(rename = "!")]
    Not,
    #[serde(rename = "&")]
    And,
    #[serde(rename = "|")]
    Or,
    Log,
    Log2,
    Log10,
    Log1p,
    Exp,
    Sqrt,
    Abs,
    Sin,
    Cos,
    /// `%/%` and `%%` are written with this.
    Floor,
    /// Of two arguments.
    Pmin,
    /// Of two arguments.
    Pmax,
    Ifelse,
}
