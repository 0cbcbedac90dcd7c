//! Copies a design's rows into another order, as a dense matrix by rows.

use crate::data::design::{Design, Standardisation};
pub(super) use crate::data::members::NOWHERE;
use crate::data::table::ranges;
use crate::linalg::simd::{Aligned, Strided, prefetch};
use crate::runtime::chunks::{Chunks, Cost};
use crate::runtime::pool::Workers;
use crate::runtime::scatter::Scattered;
use crate::{Error, Result};

const BLOCK: usize = 256;
/// Rows land anywhere, so their memory is asked for this many rows before they are written.
const AHEAD: usize = 16;

/// Where each of a design's rows goes.
#[derive(Debug, Default)]
pub(super) struct Places {
    pub places: Vec<u32>,
    /// If rows are repeated, where each one's places begin, and then where the last one's end.
    pub starts: Option<Vec<usize>>,
}

impl Places {
    #[inline(always)]
    pub fn of(&self, row: usize) -> &[u32] {
        match &self.starts {
            Some(starts) => &self.places[starts[row]..starts[row + 1]],
            None => &self.places[row..row + usize::from(self.places[row] != NOWHERE)],
        }
    }
}

/// Refuses a number of rows, or of levels, that a place cannot count.
pub(super) fn check_count(count: usize) -> Result<()> {
    match count < NOWHERE as usize {
        true => Ok(()),
        false => Err(Error::Data(format!("{count} rows are too many for a model of groups"))),
    }
}

/// The number of columns without the intercept.
pub(super) fn width_of(design: &Design) -> usize {
    design.width() - usize::from(design.layout().has_intercept())
}

/// `count` lines, each of a row's columns without the intercept and then its `extras`. A line that
/// no row goes to is 0.
pub(super) fn gather(
    design: &Design,
    extras: &[&[f64]],
    places: &Places,
    count: usize,
    workers: &Workers,
) -> Result<Vec<f64>> {
    if design.sparse.is_some() {
        return Err(Error::Data("a model of groups cannot take a sparse matrix".into()));
    }
    let (layout, width) = (design.layout(), width_of(design));
    let (line, skipped) = (width + extras.len(), usize::from(layout.has_intercept()));
    let mut column_of = vec![None; layout.slots()];
    let slots = layout.column_slots().into_iter().skip(skipped);
    slots.enumerate().for_each(|(column, slot)| column_of[slot] = Some(column));
    let dense: Vec<usize> = column_of[layout.first_dense()..].iter().flatten().copied().collect();
    let targets: Vec<usize> = dense.iter().copied().chain(width..line).collect();
    let unchanged = vec![Standardisation::NONE; dense.len()];

    let mut values = workers.filled(0.0, count.saturating_mul(line))?;
    let lines = Scattered::floats(&mut values);
    let cost = Cost { cycles: (design.rows() * (20 + line)) as f64, ..Cost::default() };
    workers.map(Chunks::new(design.rows(), cost).ranges(), |chunk| {
        let (stride, mut scratch) = (BLOCK + 8, Aligned::default());
        let mut columns = Aligned::zeros(targets.len() * stride);
        for rows in ranges(chunk, BLOCK) {
            let mut first = 0;
            for block in &design.dense {
                let to = Strided { values: &mut columns[first * stride..], stride };
                block.load(rows.clone(), &unchanged[..block.width()], to, &mut scratch);
                first += block.width();
            }
            for (values, to) in extras.iter().zip(columns[first * stride..].chunks_mut(stride)) {
                to[..rows.len()].copy_from_slice(&values[rows.clone()]);
            }
            for (at, row) in rows.enumerate() {
                if let Some(&place) = places.places.get(row + AHEAD) {
                    prefetch(lines.address(place as usize * line));
                    prefetch(lines.address(place as usize * line + line).wrapping_sub(1));
                }
                for &place in places.of(row) {
                    let put = |j: usize, x: f64| lines.set(place as usize * line + j, x);
                    for (index, &j) in targets.iter().enumerate() {
                        put(j, columns[index * stride + at]);
                    }
                    for (factor, slots) in design.factors.iter().zip(layout.factors()) {
                        let slot = slots.start + factor.codes(row..row + 1)[0] as usize;
                        let x = factor.multipliers(row..row + 1).map_or(1.0, |values| values[0]);
                        column_of[slot].into_iter().for_each(|j| put(j, x));
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(values)
}
