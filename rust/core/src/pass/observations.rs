//! Rows in memory, and how a pass is shared between threads.

use std::ops::Range;

use super::gram::Part;
use super::{Basis, Gram, Hessian, Pass, Scratch, Tile};
use crate::data::design::Design;
use crate::family::Family;
use crate::runtime::chunks::{Chunks, Cost, ENOUGH_CHUNKS};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// A design and what was observed in each of its rows.
#[derive(Clone, Copy)]
pub struct Observations<'a> {
    pub design: &'a Design<'a>,
    /// The response, as the [`Family`] describes it.
    pub y: &'a [f64],
    /// Prior weight times trials. A row of weight 0 is left out, whatever it holds.
    pub weights: Option<&'a [f64]>,
    pub offset: Option<&'a [f64]>,
    /// Each row's number of trials, if not 1. Only the likelihood's constant depends on them.
    pub trials: Option<&'a [f64]>,
}

impl<'a> Observations<'a> {
    pub fn new(design: &'a Design<'a>, y: &'a [f64]) -> Self {
        Self { design, y, weights: None, offset: None, trials: None }
    }

    /// Whether `y` has a share for each class in each row.
    pub(crate) fn has_shares(self) -> bool {
        self.y.len() != self.design.rows()
    }
}

/// Less work than this, in cycles, does not repay a part of its own.
const SMALLEST_PART: f64 = 2e6;
/// Each part has the address space of a whole Hessian, though it writes only its own entries.
const MOST_PART_NUMBERS: usize = 1 << 28;
/// Designs of up to this many numbers are loaded once and kept.
const RESIDENT_NUMBERS: usize = 1 << 16;

pub(crate) struct Memory<'a> {
    pub observations: Observations<'a>,
    pub workers: &'a Workers,
    /// Every `stride`-th tile is read.
    stride: usize,
    resident: Option<(Basis, Vec<Tile<'a>>)>,
    scratch: Scratch,
}

impl<'a> Memory<'a> {
    pub fn new(observations: Observations<'a>, workers: &'a Workers) -> Result<Self> {
        let Observations { design, y, weights, offset, trials } = observations;
        let is_uneven =
            [weights, offset, trials].iter().flatten().any(|v| v.len() != design.rows());
        if is_uneven || y.len() < design.rows() {
            let message = "the response, weights and offset must each have a value for every row";
            return Err(Error::Data(message.into()));
        }
        Ok(Self { observations, workers, stride: 1, resident: None, scratch: Scratch::default() })
    }

    pub fn thinned(&self, stride: usize) -> Self {
        Self { stride, resident: None, scratch: Scratch::default(), ..*self }
    }

    pub fn fold<P: Pass>(&mut self, basis: &Basis, pass: &P) -> Result<P::Sum> {
        let Observations { design, y, .. } = self.observations;
        let classes = basis.family.classes();
        let are_shares =
            basis.family == Family::Multinomial { classes } && y.len() == classes * design.rows();
        if basis.family != Family::Binomial && self.observations.has_shares() && !are_shares {
            return Err(Error::Data(
                "the response must have a class or shares for every row".into(),
            ));
        }
        let numbers = design.rows() / self.stride * (basis.dense_width() + 3);
        let sum = pass.size(basis);
        let chunks = self.chunks(basis, pass.is_quadratic(), sum);
        // Postponing keeps a weight for each row and Gram, so it is only for a single Gram.
        if P::HAS_PARTS && pass.is_quadratic() && basis.family.equations() == 1 {
            let finer = self.chunks(basis, true, sum - Gram::large_size(basis));
            if chunks.count() < finer.count().min(ENOUGH_CHUNKS) {
                memory::require::<f64>(sum + design.rows() / self.stride)?;
                let mut sum = self.fold_chunks(basis, pass, finer, Gram::postpone)?;
                if let Some(hessian) = P::hessian(&mut sum) {
                    hessian.grams[0].complete(&design.factors, self.workers)?;
                }
                return Ok(sum);
            }
        }
        if P::READS_DESIGN && chunks.count() == 1 && numbers <= RESIDENT_NUMBERS {
            return self.fold_resident(basis, pass);
        }
        self.fold_chunks(basis, pass, chunks, |_| ())
    }

    /// `prepare` is applied to each task's first Gram, if the pass has parts.
    fn fold_chunks<P: Pass>(
        &self,
        basis: &Basis,
        pass: &P,
        chunks: Chunks,
        prepare: fn(&mut Gram),
    ) -> Result<P::Sum> {
        let work = |tiles, part| {
            let mut sum = pass.zero(basis);
            if let Some(hessian) = P::hessian(&mut sum) {
                hessian.part = part;
                prepare(&mut hessian.grams[0]);
            }
            self.visit(basis, tiles, P::READS_DESIGN, &mut |tile, scratch| {
                pass.add(tile, scratch, &mut sum)
            })?;
            Ok(sum)
        };
        let count = if P::HAS_PARTS && pass.is_quadratic() { self.parts(basis, chunks) } else { 1 };
        if count == 1 {
            return chunks.fold(self.workers, |tiles| work(tiles, Part::WHOLE), P::merge);
        }
        let parts = |tiles: Range<usize>| {
            (0..count).map(move |index| (tiles.clone(), Part { index, count }))
        };
        let tasks: Vec<_> = chunks.ranges().flat_map(parts).collect();
        memory::require::<f64>(tasks.len() * Hessian::size(basis))?;
        let mut sums = self.workers.map(tasks.into_iter(), |(tiles, part)| work(tiles, part))?;
        let by_chunk =
            Vec::from_iter((0..chunks.count()).map(|_| Vec::from_iter(sums.drain(..count))));
        let join = |mut parts: Vec<P::Sum>| {
            let mut sum = parts.remove(0);
            for mut other in parts {
                if let Some((whole, other)) = P::hessian(&mut sum).zip(P::hessian(&mut other)) {
                    whole.join(other, basis);
                }
            }
            Ok(sum)
        };
        chunks.fold_jobs(self.workers, by_chunk.into_iter(), join, P::merge)
    }

    /// Large Hessians allow few chunks, so threads that would idle take a part of one instead.
    /// Every part repeats the rest of the pass, so there are only as many as the products repay.
    fn parts(&self, basis: &Basis, chunks: Chunks) -> usize {
        let rows = (self.observations.design.rows() / self.stride) as f64;
        let [rest, whole] = [false, true].map(|quadratic| self.cycles_per_row(basis, quadratic));
        let repaid = (2.0 * (whole - rest) / rest).min(rows * whole / SMALLEST_PART) as usize;
        let room = MOST_PART_NUMBERS / (chunks.count() * Hessian::size(basis)).max(1);
        (self.workers.count() / chunks.count()).min(repaid).min(room).max(1)
    }

    /// A value for every row, which `write` gives a tile at a time.
    pub fn map(
        &self,
        basis: &Basis,
        write: impl Fn(&Tile, &mut Scratch, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let mut values = memory::zeros(self.observations.design.rows())?;
        let (tiles, tile_rows) = (self.tile_count(basis), Tile::capacity(basis));
        let share = tiles.div_ceil(self.chunks(basis, false, 0).count()).max(1);
        self.workers.map(values.chunks_mut(share * tile_rows).enumerate(), |(chunk, values)| {
            let tiles = chunk * share..tiles.min((chunk + 1) * share);
            let (mut parts, mut padded) = (values.chunks_mut(tile_rows), vec![0.0; tile_rows]);
            self.visit(basis, tiles, true, &mut |tile, scratch| {
                write(tile, scratch, &mut padded[..tile.len()]);
                parts
                    .next()
                    .into_iter()
                    .for_each(|part| part.copy_from_slice(&padded[..part.len()]));
            })
        })?;
        Ok(values)
    }

    fn fold_resident<P: Pass>(&mut self, basis: &Basis, pass: &P) -> Result<P::Sum> {
        self.workers.checkpoint()?;
        let tiles = match self.resident.take() {
            Some(resident) if resident.0 == *basis => resident,
            _ => {
                let tiles = (0..self.tile_count(basis)).map(|index| {
                    let mut tile = Tile::new(self.observations, basis);
                    tile.load(basis, self.tile_rows(basis, index), 0..0, true, &mut self.scratch);
                    tile
                });
                (basis.clone(), tiles.collect())
            }
        };
        if pass.is_quadratic() {
            memory::require::<f64>(pass.size(basis))?;
        }
        let mut sum = pass.zero(basis);
        self.resident
            .insert(tiles)
            .1
            .iter()
            .for_each(|tile| pass.add(tile, &mut self.scratch, &mut sum));
        Ok(sum)
    }

    fn visit(
        &self,
        basis: &Basis,
        tiles: Range<usize>,
        with_design: bool,
        visit: &mut dyn FnMut(&Tile, &mut Scratch),
    ) -> Result<()> {
        let (mut tile, mut scratch) = (Tile::new(self.observations, basis), Scratch::default());
        for index in tiles {
            if index % 16 == 15 || basis.dense_width() > 100 {
                self.workers.checkpoint()?;
            }
            let (rows, upcoming) = (self.tile_rows(basis, index), self.tile_rows(basis, index + 1));
            tile.load(basis, rows, upcoming, with_design, &mut scratch);
            visit(&tile, &mut scratch);
        }
        Ok(())
    }

    fn tile_count(&self, basis: &Basis) -> usize {
        self.observations.design.rows().div_ceil(Tile::capacity(basis) * self.stride)
    }

    fn tile_rows(&self, basis: &Basis, index: usize) -> Range<usize> {
        let (size, rows) = (Tile::capacity(basis), self.observations.design.rows());
        let start = rows.min(index * self.stride * size);
        start..rows.min(start + size)
    }

    /// `sum` is how many numbers each chunk keeps.
    fn chunks(&self, basis: &Basis, quadratic: bool, sum: usize) -> Chunks {
        let rows = (self.observations.design.rows() / self.stride) as f64;
        let cost = Cost {
            cycles: rows * self.cycles_per_row(basis, quadratic),
            sum,
            room: rows * self.cycles_per_row(basis, false) / 32.0,
        };
        match basis.layout().first_dense() {
            // Every part of a chunk reads all its rows, so dense sums get a quarter of the data's room.
            0 => Chunks::new(self.tile_count(basis), Cost { room: 4.0 * cost.room, ..cost }),
            _ => Chunks::scattered(self.tile_count(basis), cost),
        }
    }

    /// A rough model of a pass's cost.
    pub fn cycles_per_row(&self, basis: &Basis, quadratic: bool) -> f64 {
        let design = self.observations.design;
        let entries =
            design.sparse.as_ref().map_or(0, |sparse| sparse.entries() / design.rows().max(1));
        let (dense, indexed) =
            (basis.dense_width() as f64, (design.factors.len() + entries) as f64);
        let equations = basis.family.equations() as f64;
        let linear = 1.5 * dense + equations * (10.0 + 0.5 * dense + 5.0 * indexed);
        let products = dense * dense / 28.0 + indexed * (2.0 + dense / 4.0 + indexed);
        if quadratic { linear + products * equations * (equations + 1.0) / 2.0 } else { linear }
    }
}
