//! A plan, checked and lowered to steps.

use std::ops::Range;

use foldhash::HashSet;

use super::program::{Invalid, Program};
use super::step::{Lookup, Register, Step};
use super::{Input, Literal, Plan, Variable};
use crate::Error;
use crate::data::table::Value;

/// What a row gives if training did not see its level, or saw no row like it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unseen {
    #[default]
    Raise,
    Nan,
    /// An unseen level is the first, and an aliased coefficient is 0, as in R.
    Reference,
    /// An unseen level has zeros in all its factor's columns, so it has no effect of its own.
    Zero,
}

/// A variable or the offset, as a message about a faulty row names it.
#[derive(Debug, Clone)]
pub(crate) struct Operand {
    pub name: String,
    /// The value of its expression.
    pub value: Register,
    /// For a factor, the register of its level (-1 under [`Unseen::Zero`]), and its labels.
    pub levels: Option<(Register, Vec<String>)>,
}

/// Some of the design's columns, of which at most one is not zero in any row.
///
/// They are `columns[cell - 1]`, where that is `multiplier`. Either is 1 if absent.
#[derive(Debug, Clone)]
pub(crate) struct Strand {
    pub cell: Option<Register>,
    pub multiplier: Option<Register>,
    pub columns: Vec<usize>,
    /// Whether `cell` can be 0.
    pub has_reference: bool,
}

/// A plan that is known to be valid, ready to run.
#[derive(Debug, Clone)]
pub struct CompiledPlan {
    pub(crate) program: Program,
    pub(crate) operands: Vec<Operand>,
    pub(crate) strands: Vec<Strand>,
    /// Each term's name and strands.
    pub(crate) terms: Vec<(String, Range<usize>)>,
    pub(crate) offset: Option<Register>,
    pub(crate) intercept: bool,
    pub(crate) unseen: Unseen,
    pub(super) columns: usize,
}

impl CompiledPlan {
    pub fn new(plan: &Plan, unseen: Unseen) -> crate::Result<Self> {
        Self::lower(plan, unseen)
            .map_err(|why| Error::Format(format!("the plan is not valid: {why}")))
    }

    pub fn inputs(&self) -> &[Input] {
        &self.program.inputs
    }

    /// How many coefficients the plan calls for, with the intercept.
    pub fn columns(&self) -> usize {
        self.columns
    }

    fn lower(plan: &Plan, unseen: Unseen) -> Result<Self, Invalid> {
        let mut compiled = Self {
            program: Program::new(plan.inputs.clone())?,
            operands: Vec::new(),
            strands: Vec::new(),
            terms: Vec::new(),
            offset: None,
            intercept: plan.intercept,
            unseen,
            columns: plan.intercept.into(),
        };
        let variables = plan.variables.iter().map(|variable| compiled.add_variable(variable));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        for term in &plan.terms {
            compiled
                .add_term(term, &variables)
                .map_err(|why| format!("in '{}', {why}", term.name))?;
        }
        if let Some(expr) = &plan.offset {
            let value = compiled.program.number(expr)?;
            compiled.operands.push(Operand { name: "the offset".into(), value, levels: None });
            compiled.offset = Some(value);
        }
        Ok(compiled)
    }

    /// Gives the registers of the variable's columns: none for a factor.
    fn add_variable(&mut self, variable: &Variable) -> Result<Vec<Register>, Invalid> {
        let program = &mut self.program;
        let (name, value, levels, columns) = match variable {
            Variable::Number { name, expr } => {
                let value = program.number(expr)?;
                (name, value, None, vec![value])
            }
            &Variable::Curve {
                ref name,
                ref expr,
                ref breaks,
                ref origins,
                scale,
                ref coefficients,
            } => {
                let count = breaks.len() + 1;
                let fits = origins.len() == count && coefficients.iter().all(|c| c.len() == count);
                if !(fits && breaks.is_sorted() && scale != 0.0) {
                    return Err(format!("the pieces of '{name}' do not match its breaks"));
                }
                let of = program.number(expr)?;
                let piece = program.push(Step::Piece { of, breaks: breaks.clone() });
                let distance =
                    program.push(Step::Distance { of, piece, origins: origins.clone(), scale });
                let columns = coefficients.iter().map(|pieces| {
                    program.push(Step::Polynomial { of: distance, piece, pieces: pieces.clone() })
                });
                (name, of, None, columns.collect())
            }
            Variable::Factor { name, expr, levels, labels, other, .. } => {
                let of = program.levels(expr)?;
                let (mut entries, mut keys) = (Vec::new(), HashSet::default());
                for (level, values) in levels.iter().enumerate() {
                    for value in values.iter().flatten() {
                        let key = program.key(value, of)?;
                        entries.push((key, level as f64));
                        if !keys.insert(key.to_bits()) {
                            return Err(format!(
                                "'{name}' lists the level {} twice",
                                value.as_value()
                            ));
                        }
                    }
                }
                if levels.is_empty() || levels.len() != labels.len() {
                    return Err(format!("'{name}' needs one or more levels, each with a label"));
                }
                let default = match (*other, self.unseen) {
                    (Some(level), _) if level >= levels.len() => {
                        return Err(format!("'{name}' pools new values in a level that it lacks"));
                    }
                    (Some(level), _) => level as f64,
                    (None, Unseen::Reference) => 0.0,
                    (None, Unseen::Zero) => -1.0,
                    (None, Unseen::Raise | Unseen::Nan) => f64::NAN,
                };
                let lookup = Lookup::new(entries.into_iter(), default, of.is_text);
                let mut level = program.push(Step::Lookup(of.register, lookup.into()));
                if let Some(own) = levels.iter().position(|values| values.contains(&None)) {
                    level = program.push_unless_missing(expr, level, own as f64)?;
                }
                (name, of.register, Some((level, labels.clone())), Vec::new())
            }
        };
        self.operands.push(Operand { name: format!("'{name}'"), value, levels });
        Ok(columns)
    }
}

impl Literal {
    pub fn as_value(&self) -> Value<'_> {
        match self {
            Self::Number(x) => Value::Number(*x),
            Self::Text(text) => Value::Text(text),
        }
    }
}
