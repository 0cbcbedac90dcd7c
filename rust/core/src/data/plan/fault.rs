//! Why a row has no finite value, in words.

use super::compiled::Operand;
use super::program::Program;
use super::step::{Register, Step};
use super::{Function, Kind, Unseen};
use crate::data::table::Value;
use crate::{Error, Result};

const MOST_SHOWN: usize = 8;

/// One row, as it was given and as it was evaluated.
pub(crate) struct Row<'a, 'v> {
    pub program: &'a Program,
    /// `None` for a record on its own.
    pub number: Option<usize>,
    pub register: &'a dyn Fn(Register) -> f64,
    pub input: &'a dyn Fn(usize) -> Value<'v>,
}

impl Row<'_, '_> {
    pub fn is_missing(&self) -> bool {
        self.program.required_inputs().any(|input| (self.register)(input).is_nan())
    }

    /// Whether a register has no value because an input is missing, and not for another reason.
    fn lacks_input(&self, register: Register) -> bool {
        let value = (self.register)(register);
        let Some(position) = register.checked_sub(self.program.inputs.len()) else {
            return value.is_nan();
        };
        match self.program.steps[position] {
            _ if value.is_finite() => false,
            Step::Call(Function::Ifelse, [test, yes, no]) => {
                self.lacks_input(match (self.register)(test) {
                    0.0 => no,
                    truth if truth.is_finite() => yes,
                    _ => test,
                })
            }
            Step::Call(_, [a, b, _]) => self.lacks_input(a) || (b != a && self.lacks_input(b)),
            ref step => step.operands().into_iter().any(|operand| self.lacks_input(operand)),
        }
    }

    /// Succeeds if it is right for this row's result to be NaN, and otherwise says what is wrong.
    pub fn excuse(&self, operands: &[Operand], unseen: Unseen) -> Result<()> {
        if self.is_missing() {
            return Ok(());
        }
        let mut excused = false;
        for operand in operands {
            if operand.levels.as_ref().is_some_and(|(level, _)| (self.register)(*level).is_finite())
            {
                continue;
            }
            if self.lacks_input(operand.value) {
                return Ok(());
            }
            if !(self.register)(operand.value).is_finite() {
                return Err(self.not_finite(operand));
            }
            match &operand.levels {
                Some((level, labels)) if (self.register)(*level).is_nan() => match unseen {
                    Unseen::Raise => return Err(self.unseen(operand, labels)),
                    _ => excused = true,
                },
                _ => {}
            }
        }
        excused.then_some(()).ok_or_else(|| too_large(self.number))
    }

    fn not_finite(&self, operand: &Operand) -> Error {
        let place = in_row(self.number);
        Error::Data(match self.program.inputs.get(operand.value) {
            Some(input) => format!(
                "column '{}' is infinite{place}. Correct the value, or make it missing.",
                input.name
            ),
            None => format!(
                "{} has no finite value{place}{}. Leave out such rows, or change the transform.",
                operand.name,
                self.circumstances([operand.value])
            ),
        })
    }

    fn unseen(&self, operand: &Operand, labels: &[String]) -> Error {
        let place = in_row(self.number);
        let what = match self.program.inputs.get(operand.value) {
            Some(input) => {
                let level = (self.input)(operand.value);
                format!("column '{}' has the level {level}{place}", input.name)
            }
            None => format!(
                "{} has a level{place}{}",
                operand.name,
                self.circumstances([operand.value])
            ),
        };
        let known = listing(labels.iter().map(|label| Value::Text(label).to_string()), MOST_SHOWN);
        Error::Undetermined(format!(
            "{what}, which the model never saw in the rows that it used.\nIt knows {known}."
        ))
    }

    /// ", where 'x' is 2", for the inputs that lead to these registers.
    pub fn circumstances(&self, registers: impl IntoIterator<Item = Register>) -> String {
        let used = self.program.leading_to(registers);
        let inputs = self.program.inputs.iter().enumerate().filter(|&(position, _)| used[position]);
        let facts = inputs
            .map(|(position, input)| format!("'{}' is {}", input.name, (self.input)(position)));
        let facts = listing(facts, MOST_SHOWN);
        if facts.is_empty() { facts } else { format!(", where {facts}") }
    }
}

pub(crate) fn wrong_kind(
    program: &Program,
    input: usize,
    value: Value<'_>,
    row: Option<usize>,
) -> Error {
    let (input, place) = (&program.inputs[input], in_row(row));
    let (given, needed) = match input.kind {
        Kind::Text => ("", "text"),
        Kind::Number => ("the text ", "a number"),
        Kind::Logical => ("the text ", "True or False"),
    };
    Error::Data(format!(
        "column '{}' has {given}{value}{place}, where the model needs {needed}. Convert it first.",
        input.name
    ))
}

pub(crate) fn too_large(row: Option<usize>) -> Error {
    let place = in_row(row);
    Error::Data(format!("the values{place} are too large to compute with. Check or rescale them."))
}

/// " in row 3", or nothing for a record on its own.
pub fn in_row(row: Option<usize>) -> String {
    row.map(|row| format!(" in row {row}")).unwrap_or_default()
}

/// "a, b and c", or past the `most` that are shown, "a, b and 4 more".
pub(crate) fn listing(mut all: impl Iterator<Item = String>, most: usize) -> String {
    let mut items: Vec<_> = all.by_ref().take(most).collect();
    items.extend(Some(all.count()).filter(|&left| left > 0).map(|left| format!("{left} more")));
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}
