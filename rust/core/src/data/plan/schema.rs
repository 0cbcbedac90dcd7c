//! The plan as it is written in JSON.

use serde::{Deserialize, Serialize};

pub use crate::data::table::Kind;

/// How raw columns become a model's columns: the intercept, then each term's in turn.
///
/// A row is missing if a required input is, or if a variable needs an optional one that is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub inputs: Vec<Input>,
    pub variables: Vec<Variable>,
    pub intercept: bool,
    pub terms: Vec<Term>,
    /// Added to the linear predictor.
    pub offset: Option<Expr>,
    /// Sentences for the summary about what was learnt, such as how missing values are filled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

impl Plan {
    /// The plan that takes each of these numeric columns as it is.
    pub fn for_matrix(names: Vec<String>, intercept: bool) -> Self {
        let mut plan = Self { intercept, ..Self::default() };
        for (variable, name) in names.into_iter().enumerate() {
            let (parts, expr) = (vec![Part { variable, coding: None }], Expr::Column(name.clone()));
            plan.inputs.push(Input { name: name.clone(), kind: Kind::Number, optional: false });
            plan.variables.push(Variable::Number { name: name.clone(), expr });
            plan.terms.push(Term { name: name.clone(), parts, cells: None, columns: vec![name] });
        }
        plan
    }
}

/// A raw column, as it was in training.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub kind: Kind,
    /// Whether a row can be scored without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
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
    /// is shown as `labels[i]`: nearly always one value. A `null` among them stands for the rows
    /// that lack a column of `expr`.
    Factor {
        name: String,
        expr: Expr,
        levels: Vec<Vec<Option<Literal>>>,
        labels: Vec<String>,
        /// The level of every value that is not listed. Without it, such a value is unseen.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        other: Option<usize>,
        /// For supervised bins, each level's training count of each class. Scoring ignores it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        counts: Option<Vec<Vec<f64>>>,
        /// For supervised bins, whether the formula asked for a monotone trend.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        monotone: bool,
    },
}

/// The row-wise product of its parts' columns. As in R, the first part varies fastest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    pub name: String,
    pub parts: Vec<Part>,
    /// If present, only these cells have columns, and a row in any other gets nothing from the
    /// term. A cell is a position, from 0, in the product of the parts that are indicators.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cells: Option<Vec<u64>>,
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
    /// A row of values for each level: sum and polynomial contrasts, and weights of evidence.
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
    /// Whether a column is missing. Unlike any other step, it has a value in such a row.
    Missing(String),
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
