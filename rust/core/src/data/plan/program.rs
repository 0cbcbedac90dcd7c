//! Expressions, checked and lowered to steps.

use foldhash::HashMap;

use super::step::{Lookup, Register, Step};
use super::{Expr, Function, Input, Kind, Literal};
use crate::data::numbering::EXACT_INTEGERS;
use crate::data::table::{Symbols, Text, Value};

/// What is wrong with an expression or a plan.
pub(crate) type Invalid = String;

/// Stands for text that was given for a numeric level and is no number. It matches no level.
const NO_LEVEL: f64 = f64::MAX;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Typed {
    pub register: Register,
    pub is_text: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    /// The text that the expressions mention. All other text shares the next symbol...
    pub symbols: Symbols,
    /// ...unless this is set, because text is compared with text.
    pub tells_all_text_apart: bool,
    /// For each input, whether it is used other than to name a level.
    computed_with: Vec<bool>,
    positions: HashMap<String, usize>,
}

impl Program {
    pub fn new(inputs: Vec<Input>) -> Result<Self, Invalid> {
        let mut positions = HashMap::default();
        for (position, input) in inputs.iter().enumerate() {
            if positions.insert(input.name.clone(), position).is_some() {
                return Err(format!("the input '{}' is listed twice", input.name));
            }
        }
        let (computed_with, symbols) = (vec![false; inputs.len()], Symbols::default());
        let steps = Vec::new();
        Ok(Self { inputs, steps, symbols, tells_all_text_apart: false, computed_with, positions })
    }

    pub fn registers(&self) -> usize {
        self.inputs.len() + self.steps.len()
    }

    pub fn push(&mut self, step: Step) -> Register {
        self.steps.push(step);
        self.registers() - 1
    }

    /// The result of `function` on a register and a constant.
    pub fn push_call(&mut self, function: Function, of: Register, constant: f64) -> Register {
        let constant = self.push(Step::Constant(constant));
        self.push(Step::Call(function, [of, constant, of]))
    }

    /// `of`, with `constant` in its place in the rows that lack a column of `expr`.
    pub fn push_unless_missing(
        &mut self,
        expr: &Expr,
        mut of: Register,
        constant: f64,
    ) -> Result<Register, Invalid> {
        let constant = self.push(Step::Constant(constant));
        for name in expr.columns() {
            let test = self.push(Step::Missing(self.input(name)?));
            of = self.push(Step::Call(Function::Ifelse, [test, constant, of]));
        }
        Ok(of)
    }

    /// The inputs without which a row is missing.
    pub fn required_inputs(&self) -> impl Iterator<Item = Register> {
        (0..self.inputs.len()).filter(|&input| !self.inputs[input].optional)
    }

    fn input(&self, name: &str) -> Result<Register, Invalid> {
        let unknown = || format!("the column '{name}' is not among the inputs");
        self.positions.get(name).copied().ok_or_else(unknown)
    }

    /// For each register, whether it is wanted or leads to one that is.
    pub fn leading_to(&self, wanted: impl IntoIterator<Item = Register>) -> Vec<bool> {
        let mut live = vec![false; self.registers()];
        wanted.into_iter().for_each(|register| live[register] = true);
        for (position, step) in self.steps.iter().enumerate().rev() {
            if live[self.inputs.len() + position] {
                step.operands().into_iter().for_each(|operand| live[operand] = true);
            }
        }
        live
    }

    /// Runs the live steps on the first `rows` of each register, which has room for `width`.
    #[inline(always)]
    pub fn run(
        &self,
        registers: &mut [f64],
        (rows, width): (usize, usize),
        is_live: impl Fn(Register) -> bool,
    ) {
        for (step, register) in self.steps.iter().zip(self.inputs.len()..) {
            if is_live(register) {
                let (earlier, out) = registers.split_at_mut(register * width);
                let earlier = &*earlier;
                step.run(|operand| &earlier[operand * width..][..rows], &mut out[..rows]);
            }
        }
    }

    /// Whether an input can be given as `kind`. Levels are matched by name across kinds, as one
    /// that does not match is noticed; in a computation it would not be.
    pub fn accepts(&self, input: usize, kind: Kind) -> bool {
        (kind == Kind::Text) == (self.inputs[input].kind == Kind::Text)
            || !self.computed_with[input]
    }

    /// A cell as it is held in its input's register; `None` if the input cannot be of its kind.
    #[inline(always)]
    pub fn encode(&self, input: usize, value: Value<'_>) -> Option<f64> {
        match (value, self.inputs[input].kind) {
            (Value::Number(x), Kind::Number | Kind::Logical) => Some(x),
            (Value::Text(text), Kind::Text) => Some(self.symbol(&[text])),
            (Value::Logical(truth), Kind::Number | Kind::Logical) => Some(truth.into()),
            _ => self.convert(input, value),
        }
    }

    #[cold]
    fn convert(&self, input: usize, value: Value<'_>) -> Option<f64> {
        let is_logical = self.inputs[input].kind == Kind::Logical;
        Some(match value {
            _ if value.is_missing() => f64::NAN,
            _ if self.computed_with[input] => return None,
            Value::Text(text) if is_logical && text.eq_ignore_ascii_case("true") => 1.0,
            Value::Text(text) if is_logical && text.eq_ignore_ascii_case("false") => 0.0,
            Value::Text(text) => {
                text.parse().ok().filter(|x: &f64| x.is_finite()).unwrap_or(NO_LEVEL)
            }
            Value::Logical(true) => self.symbol(&["True", "TRUE", "true"]),
            Value::Logical(false) => self.symbol(&["False", "FALSE", "false"]),
            // It may have been rounded to another level's digits.
            Value::Number(x) if x.abs() >= EXACT_INTEGERS => self.symbol(&[]),
            Value::Number(x) => self.symbol(&[&format!("{x}"), &format!("{x:?}")]),
            Value::Missing => f64::NAN,
        })
    }

    #[inline(always)]
    fn symbol(&self, spellings: &[&str]) -> f64 {
        let known = spellings.iter().find_map(|text| self.symbols.find(Text::new(text)));
        known.unwrap_or(self.symbols.count() as u32).into()
    }

    /// Lowers the expression of a factor.
    pub fn levels(&mut self, expr: &Expr) -> Result<Typed, Invalid> {
        let Expr::Column(name) = expr else { return self.lower(expr) };
        let register = self.input(name)?;
        Ok(Typed { register, is_text: self.inputs[register].kind == Kind::Text })
    }

    pub fn number(&mut self, expr: &Expr) -> Result<Register, Invalid> {
        match (self.lower(expr)?, expr) {
            (Typed { register, is_text: false }, _) => Ok(register),
            (_, Expr::Column(name)) => Err(format!("column '{name}' holds text, not numbers")),
            _ => Err("text is used where a number is needed".into()),
        }
    }

    /// What `literal` is in a register like `of`.
    pub fn key(&mut self, literal: &Literal, of: Typed) -> Result<f64, Invalid> {
        match (literal, of.is_text) {
            (Literal::Text(text), true) => Ok(self.symbols.intern(Text::new(text)).into()),
            (&Literal::Number(x), false) => Ok(x + 0.0),
            _ => Err("text is compared with a number".into()),
        }
    }

    fn lower(&mut self, expr: &Expr) -> Result<Typed, Invalid> {
        let (step, is_text) = match expr {
            Expr::Column(_) => {
                let input = self.levels(expr)?;
                self.computed_with[input.register] = true;
                return Ok(input);
            }
            Expr::Missing(name) => (Step::Missing(self.input(name)?), false),
            Expr::Value(literal) => {
                let is_text = matches!(literal, Literal::Text(_));
                (Step::Constant(self.key(literal, Typed { register: 0, is_text })?), is_text)
            }
            Expr::Call(function, arguments) => self.call(*function, arguments)?,
            Expr::In { expr, values } => {
                let of = self.lower(expr)?;
                let entries = values.iter().map(|value| Ok((self.key(value, of)?, 1.0)));
                let entries = entries.collect::<Result<Vec<_>, Invalid>>()?;
                (
                    Step::Lookup(
                        of.register,
                        Lookup::new(entries.into_iter(), 0.0, of.is_text).into(),
                    ),
                    false,
                )
            }
            &Expr::Bin { ref expr, ref breaks, right, include_lowest } => {
                let open_end =
                    |position| if position == 0 { -f64::INFINITY } else { f64::INFINITY };
                let breaks =
                    breaks.iter().enumerate().map(|(at, edge)| edge.unwrap_or(open_end(at)));
                let breaks: Vec<f64> = breaks.collect();
                if breaks.len() < 2 || !breaks.is_sorted_by(|a, b| a < b) {
                    return Err("a cut needs two or more breaks, in rising order".into());
                }
                (Step::Bin { of: self.number(expr)?, breaks, right, include_lowest }, false)
            }
        };
        Ok(Typed { register: self.push(step), is_text })
    }

    fn call(&mut self, function: Function, arguments: &[Expr]) -> Result<(Step, bool), Invalid> {
        use Function::*;
        let (registers, is_text) = match (function, arguments) {
            (Ifelse, [test, yes, no]) => {
                let (test, [yes, no]) = (self.number(test)?, self.alike(yes, no)?);
                ([test, yes.register, no.register], yes.is_text)
            }
            (Equal | NotEqual, [a, b]) => {
                let [a, b] = self.alike(a, b)?;
                self.tells_all_text_apart |= a.is_text;
                ([a.register, b.register, a.register], false)
            }
            (
                Negate | Not | Log | Log2 | Log10 | Log1p | Exp | Sqrt | Abs | Sin | Cos | Floor,
                [a],
            ) => ([self.number(a)?; 3], false),
            (Add | Subtract | Multiply | Divide | Power | Pmin | Pmax, [a, b])
            | (Less | LessOrEqual | Greater | GreaterOrEqual | And | Or, [a, b]) => {
                let (a, b) = (self.number(a)?, self.number(b)?);
                ([a, b, a], false)
            }
            _ => return Err(format!("{function:?} does not take {} arguments", arguments.len())),
        };
        Ok((Step::Call(function, registers), is_text))
    }

    fn alike(&mut self, a: &Expr, b: &Expr) -> Result<[Typed; 2], Invalid> {
        match [self.lower(a)?, self.lower(b)?] {
            [a, b] if a.is_text == b.is_text => Ok([a, b]),
            _ => Err("text is mixed with numbers".into()),
        }
    }
}

impl Expr {
    /// The raw columns that this reads, each once.
    pub fn columns(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for part in self.parts() {
            if let Self::Column(name) | Self::Missing(name) = part
                && !names.contains(&name.as_str())
            {
                names.push(name.as_str());
            }
        }
        names
    }

    /// This expression and all those inside it, from left to right.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let part = pending.pop()?;
            match part {
                Self::Column(_) | Self::Missing(_) | Self::Value(_) => {}
                Self::Call(_, arguments) => pending.extend(arguments.iter().rev()),
                Self::In { expr, .. } | Self::Bin { expr, .. } => pending.push(expr),
            }
            Some(part)
        })
    }
}
