//! A plan's terms, lowered to steps and strands.

use super::compiled::Strand;
use super::program::Invalid;
use super::step::{Lookup, Register, Step};
use super::{Coding, CompiledPlan, Function, Part, Term, Unseen};

/// The formula language's limit on the variables in a term.
const MOST_PARTS: usize = 32;
/// Cells are numbered in `f64`, which holds whole numbers exactly up to here.
const MOST_CELLS: u64 = 1 << 53;

/// A part of a term as columns: indicators that are kept as one code, or plain numbers.
enum Coded {
    Indicators { cell: Register, width: usize },
    Numbers(Vec<Register>),
}

impl Coded {
    fn width(&self) -> usize {
        match self {
            Self::Indicators { width, .. } => *width,
            Self::Numbers(registers) => registers.len(),
        }
    }
}

impl CompiledPlan {
    /// `variables` has the registers of each variable's columns.
    pub(super) fn add_term(
        &mut self,
        term: &Term,
        variables: &[Vec<Register>],
    ) -> Result<(), Invalid> {
        if !(1..=MOST_PARTS).contains(&term.parts.len()) {
            return Err(format!("a term needs from 1 to {MOST_PARTS} parts"));
        }
        let parts = term.parts.iter().map(|part| {
            let columns = variables.get(part.variable).ok_or("a part names no variable")?;
            self.code(part, columns).ok_or("a part's coding does not suit its variable")
        });
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        // A damaged file could ask for any number of columns, so nothing is allocated before this.
        let cells = cells_of(term, &parts)?;
        let first = self.strands.len();
        if !term.columns.is_empty() {
            self.add_strands(term, &parts, &cells);
        }
        self.terms.push((term.name.clone(), first..self.strands.len()));
        self.columns += term.columns.len();
        Ok(())
    }

    fn code(&mut self, part: &Part, columns: &[Register]) -> Option<Coded> {
        let (level, count) = match (&self.operands[part.variable].levels, &part.coding) {
            (None, None) => return Some(Coded::Numbers(columns.to_vec())),
            (levels, _) => levels.as_ref().map(|(level, labels)| (*level, labels.len()))?,
        };
        let program = &mut self.program;
        match part.coding.as_ref()? {
            Coding::Treatment => {
                let cell = match self.unseen {
                    Unseen::Zero => program.push_call(Function::Pmax, level, 0.0),
                    _ => level,
                };
                Some(Coded::Indicators { cell, width: count - 1 })
            }
            Coding::Full => {
                let cell = program.push_call(Function::Add, level, 1.0);
                Some(Coded::Indicators { cell, width: count })
            }
            Coding::Matrix(rows) => {
                let width = rows.first()?.len();
                let column = |j: usize| {
                    let entries = (0..count).map(|level| (level as f64, rows[level][j]));
                    program.push(Step::Lookup(level, Lookup::new(entries, 0.0, true).into()))
                };
                (rows.len() == count && rows.iter().all(|row| row.len() == width))
                    .then(|| Coded::Numbers((0..width).map(column).collect()))
            }
        }
    }

    /// Adds one strand for each product of the term's numeric columns.
    fn add_strands(&mut self, term: &Term, parts: &[Coded], cells: &[u64]) {
        // A column's place in the whole product of the parts is that of its numbers plus that of
        // its cell. The term's columns are in the order of those places.
        let mut products: Vec<(Option<Register>, u128)> = vec![(None, 0)];
        let mut cell_places = vec![0u128; cells.len()];
        let (mut cell, mut cell_stride, mut stride) = (None, 1u64, 1u128);
        for part in parts {
            match *part {
                Coded::Indicators { cell: own, width } => {
                    let cross =
                        |first| Step::Cross { cells: [first, own], width: cell_stride as f64 };
                    cell = Some(cell.map_or(own, |first| self.program.push(cross(first))));
                    for (place, position) in cell_places.iter_mut().zip(cells) {
                        *place += u128::from(position / cell_stride % width as u64) * stride;
                    }
                    cell_stride *= width as u64;
                }
                Coded::Numbers(ref registers) => {
                    let mut wider = Vec::with_capacity(products.len() * registers.len());
                    for (j, &b) in registers.iter().enumerate() {
                        for &(product, place) in &products {
                            let multiply =
                                |a| self.program.push(Step::Call(Function::Multiply, [a, b, a]));
                            let product = product.map_or(b, multiply);
                            wider.push((Some(product), place + j as u128 * stride));
                        }
                    }
                    products = wider;
                }
            }
            stride *= part.width() as u128;
        }
        let mut has_reference =
            term.parts.iter().any(|part| part.coding == Some(Coding::Treatment));
        let mut places = Vec::new();
        if let (Some(every), Some(_)) = (cell, &term.cells) {
            let entries = cells.iter().enumerate().map(|(k, at)| ((at + 1) as f64, (k + 1) as f64));
            cell = Some(
                self.program.push(Step::Lookup(every, Lookup::new(entries, 0.0, false).into())),
            );
            has_reference = true;
            places
                .extend(products.iter().flat_map(|(_, a)| cell_places.iter().map(move |b| a + b)));
            places.sort_unstable();
        }
        let column = |place: u128| match places.is_empty() {
            true => place as usize,
            false => places.partition_point(|&earlier| earlier < place),
        };
        for (multiplier, place) in products {
            let columns =
                cell_places.iter().map(|own| self.columns + column(place + own)).collect();
            self.strands.push(Strand { cell, multiplier, columns, has_reference });
        }
    }
}

/// The cells that have columns, once it is certain that the parts make the columns named.
fn cells_of(term: &Term, parts: &[Coded]) -> Result<Vec<u64>, Invalid> {
    let product = |indicators: bool| {
        let own =
            parts.iter().filter(|part| matches!(part, Coded::Indicators { .. }) == indicators);
        own.fold(1u64, |product, part| product.saturating_mul(part.width() as u64))
    };
    let (all, numbers) = (product(true), product(false));
    let count = term.cells.as_ref().map_or(all, |cells| cells.len() as u64);
    if count.saturating_mul(numbers) != term.columns.len() as u64 {
        return Err(format!("its parts do not make the {} columns named", term.columns.len()));
    }
    let Some(cells) = &term.cells else { return Ok((0..all).take(term.columns.len()).collect()) };
    let are_in_range = all <= MOST_CELLS && cells.last().is_none_or(|&last| last < all);
    match are_in_range && cells.is_sorted_by(|a, b| a < b) {
        true => Ok(cells.clone()),
        false => Err("its cells are not rising positions among its parts' levels".into()),
    }
}
