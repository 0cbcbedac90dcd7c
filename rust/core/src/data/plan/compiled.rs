//! A plan, checked and lowered to steps.

use std::ops::Range;

use foldhash::HashSet;

use super::program::{Invalid, Program};
use super::step::{Lookup, Register, Step};
use super::{Coding, Function, Input, Literal, Plan, Term, Variable};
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
}

/// A variable or the offset: what a row's fault is laid at.
#[derive(Debug, Clone)]
pub(crate) struct Operand {
    pub name: String,
    /// The value of its expression.
    pub value: Register,
    /// For a factor, the register of its level, and its levels' labels.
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
    columns: usize,
}

/// A part of a term as columns: indicators that are kept as one code, or plain numbers.
enum Coded {
    Cell { register: Register, width: usize },
    Numbers(Vec<Register>),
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
            Variable::Factor { name, expr, levels, labels } => {
                let of = program.levels(expr)?;
                let (mut entries, mut keys) = (Vec::new(), HashSet::default());
                for (level, values) in levels.iter().enumerate() {
                    for value in values {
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
                let default = if self.unseen == Unseen::Reference { 0.0 } else { f64::NAN };
                let lookup = Lookup::new(entries.into_iter(), default, of.is_text);
                let level = program.push(Step::Lookup(of.register, lookup.into()));
                (name, of.register, Some((level, labels.clone())), Vec::new())
            }
        };
        self.operands.push(Operand { name: format!("'{name}'"), value, levels });
        Ok(columns)
    }

    fn code(
        &mut self,
        variable: usize,
        coding: Option<&Coding>,
        columns: &[Register],
    ) -> Option<Coded> {
        let (level, count) = match (&self.operands[variable].levels, coding) {
            (None, None) => return Some(Coded::Numbers(columns.to_vec())),
            (levels, _) => levels.as_ref().map(|(level, labels)| (*level, labels.len()))?,
        };
        let mut by_level = |value: &dyn Fn(usize) -> f64| {
            let lookup =
                Lookup::new((0..count).map(|level| (level as f64, value(level))), f64::NAN, true);
            self.program.push(Step::Lookup(level, lookup.into()))
        };
        match coding? {
            Coding::Treatment => Some(Coded::Cell { register: level, width: count - 1 }),
            Coding::Full => {
                Some(Coded::Cell { register: by_level(&|level| (level + 1) as f64), width: count })
            }
            Coding::Matrix(rows) => {
                let width = rows.first()?.len();
                (rows.len() == count && rows.iter().all(|row| row.len() == width)).then(|| {
                    Coded::Numbers((0..width).map(|j| by_level(&|level| rows[level][j])).collect())
                })
            }
        }
    }

    fn add_term(&mut self, term: &Term, variables: &[Vec<Register>]) -> Result<(), Invalid> {
        // Each product of numbers, and each cell, moves a column along by some distance.
        let mut products: Vec<(Option<Register>, usize)> = vec![(None, 0)];
        let (mut cell, mut cells, mut stride) = (None, vec![0], 1usize);
        let mismatch = || format!("its parts do not make the {} columns named", term.columns.len());
        for part in &term.parts {
            let columns = variables.get(part.variable).ok_or("a part names no variable")?;
            let coded = self.code(part.variable, part.coding.as_ref(), columns);
            let coded = coded.ok_or("a part's coding does not suit its variable")?;
            let width = match &coded {
                Coded::Cell { width, .. } => *width,
                Coded::Numbers(registers) => registers.len(),
            };
            if stride.saturating_mul(width) > term.columns.len().max(1) {
                return Err(mismatch());
            }
            match coded {
                Coded::Cell { register, width } => {
                    let cross =
                        |first| Step::Cross { cells: [first, register], width: cells.len() as f64 };
                    cell = Some(cell.map_or(register, |first| self.program.push(cross(first))));
                    cells = (0..width)
                        .flat_map(|j| cells.iter().map(move |at| at + j * stride))
                        .collect();
                }
                Coded::Numbers(registers) => {
                    let mut wider = Vec::with_capacity(products.len() * width);
                    for (j, b) in registers.into_iter().enumerate() {
                        for &(product, at) in &products {
                            let multiply =
                                |a| self.program.push(Step::Call(Function::Multiply, [a, b, a]));
                            wider.push((Some(product.map_or(b, multiply)), at + j * stride));
                        }
                    }
                    products = wider;
                }
            }
            stride *= width;
        }
        if term.parts.is_empty() || stride != term.columns.len() {
            return Err(mismatch());
        }
        let first = self.strands.len();
        let has_reference = term.parts.iter().any(|part| part.coding == Some(Coding::Treatment));
        for (multiplier, at) in products.into_iter().filter(|_| stride > 0) {
            let columns = cells.iter().map(|cell| self.columns + at + cell).collect();
            self.strands.push(Strand { cell, multiplier, columns, has_reference });
        }
        self.terms.push((term.name.clone(), first..self.strands.len()));
        self.columns += stride;
        Ok(())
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
