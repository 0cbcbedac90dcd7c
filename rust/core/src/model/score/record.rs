//! Predictions for one record: the plan's steps, on a block of one row.

use super::{Equation, Scorer, Undetermined};
use crate::data::plan::fault::{Row, wrong_kind};
use crate::data::plan::{Kind, in_row};
use crate::data::table::Value;
use crate::{Error, Result};

/// Plans with at most this many registers are scored without allocating.
const STACK_REGISTERS: usize = 64;

struct Evaluated {
    eta: f64,
    /// How far along the separating direction the coefficients had to go to give that.
    further: f64,
    /// What averaging over unknown random effects added to it.
    averaging: f64,
    registers: Vec<f64>,
}

impl Scorer {
    /// A binary model's probability of the event, or NaN if a value is missing.
    ///
    /// Names that the model does not use are ignored.
    pub fn score(&self, record: &[(&str, Value<'_>)]) -> Result<f64> {
        match self.scores(record)?[..] {
            [score] => Ok(score),
            _ => Err(Error::Data(
                "this model gives a probability for each class: call `scores`".into(),
            )),
        }
    }

    /// Each class's probability for a multinomial or an ordinal model, and otherwise one value:
    /// the event's probability, or a conditional model's linear predictor.
    pub fn scores(&self, record: &[(&str, Value<'_>)]) -> Result<Vec<f64>> {
        let values = self.inputs().iter().map(|input| {
            let found = record.iter().find(|(name, _)| *name == input.name);
            found.map(|&(_, value)| value).ok_or_else(|| Self::no_such_key(&input.name, None))
        });
        self.score_values(&values.collect::<Result<Vec<_>>>()?, None)
    }

    /// [`Scorer::scores`] of a value for each of [`Scorer::inputs`]. Messages name `row`.
    #[doc(hidden)]
    pub fn score_values(&self, values: &[Value<'_>], row: Option<usize>) -> Result<Vec<f64>> {
        let Evaluated { eta, registers, .. } = self.evaluate(values, row)?;
        let Some(step) = &self.last_step else { return Ok(vec![self.link.probability(eta)]) };
        let mut etas = vec![eta; self.equations.len()];
        for (equation, eta) in self.equations.iter().zip(etas.chunks_exact_mut(1)).skip(1) {
            equation.sum(eta, |register| &registers[register..=register]);
        }
        let mut out = vec![0.0; step.head.outputs(false)];
        let (program, register) = (&self.plan.program, |at: usize| registers[at]);
        let row = Row { program, number: row, register: &register, input: &|at| values[at] };
        step.write(&mut etas, false, |_| self.entries(&self.plan.strands, register), &mut out)
            .map_err(|(_, why)| self.refusal(&row, why))?;
        Ok(out)
    }

    /// A binary model's [`Scorer::score_values`], short of the link.
    #[doc(hidden)]
    pub fn linear_predictor(&self, values: &[Value<'_>], row: Option<usize>) -> Result<f64> {
        Ok(self.evaluate(values, row)?.eta)
    }

    /// The names of [`Scorer::contributions`]: the intercept, the terms, any offset, and any
    /// averaging over random effects.
    #[doc(hidden)]
    pub fn contribution_names(&self) -> impl Iterator<Item = &str> {
        let terms = self.plan.terms.iter().map(|(name, _)| name.as_str());
        let intercept = self.plan.intercept.then_some("(Intercept)");
        let averaging = (!self.spread.is_empty()).then_some("(Averaging)");
        intercept
            .into_iter()
            .chain(terms)
            .chain(self.plan.offset.map(|_| "(Offset)"))
            .chain(averaging)
    }

    /// The parts of one of a record's linear predictors. All are NaN if that is.
    #[doc(hidden)]
    pub fn contributions(
        &self,
        values: &[Value<'_>],
        row: Option<usize>,
        equation: usize,
    ) -> Result<Vec<f64>> {
        let Evaluated { eta, further, averaging, registers } = self.evaluate(values, row)?;
        let Equation { intercept, summands } = &self.equations[equation];
        let offset = self.plan.offset.map(|_| summands.len() - 1..summands.len());
        let terms = self.plan.terms.iter().map(|(_, strands)| strands.clone()).chain(offset);
        // A row that is taken to its limit owes that to the terms which diverge.
        let push = |(column, x): (usize, f64)| {
            self.support.as_ref().map_or(0.0, |support| further * support.direction(column) * x)
        };
        let first = usize::from(self.plan.intercept);
        let parts = terms.map(|strands| {
            let own = self.plan.strands.get(strands.clone()).filter(|_| further != 0.0);
            let entries = self.entries(own.unwrap_or_default(), |register| registers[register]);
            let mut part = [entries.skip(first).map(push).fold(0.0, |sum, push| sum + push)];
            for summand in &summands[strands] {
                summand.add_to(&mut part, |register| &registers[register..=register]);
            }
            part[0]
        });
        let parts =
            self.plan.intercept.then(|| intercept + push((0, 1.0))).into_iter().chain(parts);
        let parts = parts.chain((!self.spread.is_empty()).then_some(averaging));
        Ok(parts.map(|part| if eta.is_nan() { eta } else { part }).collect())
    }

    /// A value as [`Scorer::try_linear_predictor`] takes it, unless it is of the wrong kind.
    #[inline(always)]
    #[doc(hidden)]
    pub fn encode(&self, input: usize, value: Value<'_>) -> Option<f64> {
        self.plan.program.encode(input, value)
    }

    /// The η of an ordinary record, whose values need not be kept, from each input's encoded
    /// value. For anything else, which [`Scorer::linear_predictor`] settles, it gives `None`.
    #[inline]
    #[doc(hidden)]
    pub fn try_linear_predictor(
        &self,
        mut encoded: impl FnMut(usize) -> Option<f64>,
    ) -> Option<f64> {
        let program = &self.plan.program;
        if program.tells_all_text_apart {
            return None;
        }
        let (mut stack, mut heap) = ([0.0; STACK_REGISTERS], Vec::new());
        let registers = stack.get_mut(..program.registers()).unwrap_or_else(|| {
            heap.resize(program.registers(), 0.0);
            &mut heap
        });
        for (input, register) in registers[..program.inputs.len()].iter_mut().enumerate() {
            *register = encoded(input)?;
        }
        let mut eta = Some(self.run(registers)).filter(|eta| eta.is_finite())?;
        let moved = self.settle(&mut eta, registers).ok()?;
        Some(if self.spread.is_empty() { eta } else { self.averaged(eta, moved, registers) })
    }

    /// The error for a record that lacks an input.
    #[doc(hidden)]
    pub fn no_such_key(name: &str, row: Option<usize>) -> Error {
        let place = in_row(row);
        Error::Data(format!(
            "the record{place} has no key '{name}'. A missing value needs its key too."
        ))
    }

    fn run(&self, registers: &mut [f64]) -> f64 {
        self.plan.program.run(registers, (1, 1), |_| true);
        let mut eta = [0.0];
        self.equations[0].sum(&mut eta, |register| std::slice::from_ref(&registers[register]));
        let is_missing = self.masked_inputs.iter().any(|&input| registers[input].is_nan());
        if is_missing { f64::NAN } else { eta[0] }
    }

    #[inline(never)]
    fn averaged(&self, eta: f64, moved: f64, registers: &[f64]) -> f64 {
        let mut eta = [eta];
        self.spread.average(self.link, &mut eta, &[moved != 0.0], |at| &registers[at..=at]);
        eta[0]
    }

    /// Gives how far the separating direction moves the record.
    #[inline(always)]
    fn settle(&self, eta: &mut f64, registers: &[f64]) -> Result<f64, Undetermined<'_>> {
        let Some(support) = &self.support else { return Ok(0.0) };
        support.judge().settle(eta, self.entries(&self.checked, |register| registers[register]))
    }

    fn evaluate(&self, values: &[Value<'_>], row: Option<usize>) -> Result<Evaluated> {
        let program = &self.plan.program;
        if values.len() != program.inputs.len() {
            return Err(Error::Data(format!("a record needs {} values", program.inputs.len())));
        }
        let mut registers = vec![0.0; program.registers()];
        for (input, &value) in values.iter().enumerate() {
            let encoded =
                self.encode(input, value).ok_or_else(|| wrong_kind(program, input, value, row))?;
            registers[input] = encoded;
            // Text that the plan does not mention takes its symbol from where it first occurs.
            if program.inputs[input].kind == Kind::Text && encoded == program.symbols.count() as f64
            {
                registers[input] +=
                    values.iter().take_while(|&&other| other != value).count() as f64;
            }
        }
        let sum = self.run(&mut registers);
        let row =
            Row { program, number: row, register: &|at| registers[at], input: &|at| values[at] };
        let mut eta = if sum.is_finite() { sum } else { f64::NAN };
        if eta.is_nan() {
            row.excuse(&self.plan.operands, self.plan.unseen)?;
        }
        let moved =
            self.settle(&mut eta, &registers).map_err(|broken| self.refusal(&row, broken))?;
        let further = if moved == 0.0 { 0.0 } else { (eta - sum) / moved };
        let averaged = self.averaged(eta, moved, &registers);
        Ok(Evaluated { eta: averaged, further, averaging: averaged - eta, registers })
    }
}
