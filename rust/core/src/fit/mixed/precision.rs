//! The precision of a part's random effects given its rows: H = A'WA + I.
//!
//! H is [D B; B' C], where D belongs to the first grouping and has a small block for each group.
//! Eliminating D leaves the dense Schur complement C − B'D⁻¹B of the later groupings' effects.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, Par};

use super::Effects;
use super::lines::subtract_product;
use super::lines::{Line, add, add_gathered, add_product, add_scattered, map, product};
use super::structure::{LaterLevel, Structure};
use crate::Result;
use crate::linalg::simd::math::ln;
use crate::linalg::triangle;
use crate::runtime::chunks::{Chunks, Cost};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// A small matrix for each group: entry `[j][k]` has a number for each group.
pub type Blocks = Vec<Vec<Line>>;

pub struct Precision {
    /// D⁻¹.
    inverse_blocks: Blocks,
    /// D⁻¹B, with a line of cells for each column of the first grouping.
    regressions: Vec<Line>,
    /// The lower Cholesky factor of the Schur complement.
    later_factor: Mat<f64>,
    pub log_determinant: f64,
}

/// The entries of H⁻¹ at which H itself may be nonzero, and all those among the later effects.
pub struct Covariance {
    pub blocks: Blocks,
    /// Between each column of the first grouping and the later effect of each cell.
    cells: Vec<Line>,
    later: Mat<f64>,
}

impl Precision {
    pub fn new(
        structure: &Structure,
        design: &[Line],
        weights: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let (width, groups) = (structure.width, &structure.groups);
        let weighted: Vec<Line> = design.iter().map(|line| product(line, weights)).collect();
        let mut blocks: Blocks = vec![vec![vec![]; width]; width];
        for j in 0..width {
            for k in 0..j {
                blocks[j][k] = groups.sums(&weighted[j], &design[k]);
                blocks[k][j] = blocks[j][k].clone();
            }
            blocks[j][j] = vec![1.0; groups.count()];
            groups.add_sums(&mut blocks[j][j], &weighted[j], &design[j]);
        }
        let log_determinant = invert_blocks(&mut blocks);
        let mut precision = Self {
            inverse_blocks: blocks,
            regressions: vec![],
            later_factor: Mat::new(),
            log_determinant,
        };
        if structure.later_count > 0 {
            precision.factorise_later(structure, design, &weighted, workers)?;
        }
        Ok(precision)
    }

    fn factorise_later(
        &mut self,
        structure: &Structure,
        design: &[Line],
        weighted: &[Line],
        workers: &Workers,
    ) -> Result<()> {
        let Structure { width, later_count, later_columns, cells, .. } = structure;
        let mut border = vec![vec![0.0; cells.padded()]; *width];
        let mut schur = memory::zeros::<f64>(later_count * later_count)?;
        schur.iter_mut().step_by(later_count + 1).for_each(|entry| *entry = 1.0);
        for (c, (column, line)) in later_columns.iter().zip(&design[*width..]).enumerate() {
            for (border, weighted) in border.iter_mut().zip(weighted) {
                add_scattered(border, &column.cells, line, weighted);
            }
            for (other, weighted) in later_columns.iter().zip(&weighted[*width..]).skip(c) {
                let pairs = column.effects.iter().zip(&other.effects);
                for ((&j, &i), (a, b)) in pairs.zip(line.iter().zip(weighted)) {
                    schur[j as usize * later_count + i as usize] += a * b;
                }
            }
        }
        for inverses in &self.inverse_blocks {
            let mut regression = vec![0.0; cells.padded()];
            for (inverse, border) in inverses.iter().zip(&border) {
                add_product(&mut regression, &cells.spread(inverse), border);
            }
            self.regressions.push(regression);
        }
        subtract_outer_products(structure, &border, &self.regressions, &mut schur, workers)?;

        self.later_factor = memory::matrix(*later_count, *later_count)?;
        for (j, column) in schur.chunks_exact(*later_count).enumerate() {
            self.later_factor.col_as_slice_mut(j).copy_from_slice(column);
        }
        triangle::factorise(self.later_factor.as_mut(), Mat::new().as_ref(), 0.0, workers)?;
        let pivots = self.later_factor.diagonal().column_vector();
        self.log_determinant += 2.0 * pivots.iter().map(|pivot| pivot.ln()).sum::<f64>();
        Ok(())
    }

    /// H⁻¹ `vector`.
    pub fn solve(&self, structure: &Structure, vector: &[f64]) -> Vec<f64> {
        let Structure { cells, cell_effects, .. } = structure;
        let count = structure.groups.count();
        let given = vector[..structure.first_count()].chunks_exact(count);
        let mut solution = vec![0.0; vector.len()];
        let (first, later) = solution.split_at_mut(structure.first_count());
        for (own, inverses) in first.chunks_exact_mut(count).zip(&self.inverse_blocks) {
            inverses.iter().zip(given.clone()).for_each(|(a, b)| add_product(own, a, b));
        }
        if later.is_empty() {
            return solution;
        }
        // Solving for the negated later effects lets both of their couplings be additions.
        add(later, [&vector[structure.first_count()..]], |[value]| -value);
        for (regression, given) in self.regressions.iter().zip(given) {
            add_scattered(later, cell_effects, regression, &cells.spread(given));
        }
        let mut column = MatMut::from_column_major_slice_mut(later, structure.later_count, 1);
        solve_lower_triangular_in_place(self.later_factor.as_ref(), column.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.later_factor.transpose(), column, Par::Seq);
        let mut by_cell: Line = cell_effects.iter().map(|&at| later[at as usize]).collect();
        by_cell.resize(cells.padded(), 0.0);
        for (own, regression) in first.chunks_exact_mut(count).zip(&self.regressions) {
            cells.add_sums(own, regression, &by_cell);
        }
        later.iter_mut().for_each(|value| *value = -*value);
        solution
    }

    pub fn covariance(&self, structure: &Structure, workers: &Workers) -> Result<Covariance> {
        let (mut blocks, size) = (self.inverse_blocks.clone(), structure.later_count);
        if size == 0 {
            return Ok(Covariance { blocks, cells: vec![], later: Mat::new() });
        }
        let root = triangle::invert(self.later_factor.as_ref(), Mat::new().as_ref(), workers)?;
        let mut later = memory::matrix(size, size)?;
        let (lower, upper) = (BlockStructure::TriangularLower, BlockStructure::TriangularUpper);
        let (left, right) = (root.transpose(), root.as_ref());
        matmul(later.as_mut(), lower, Accum::Replace, left, upper, right, lower, 1.0, Par::Seq);
        for j in 0..size {
            (0..j).for_each(|i| later[(i, j)] = later[(j, i)]);
        }
        let cells =
            self.regressions.iter().map(|line| times_later(structure, &later, line, workers));
        let mut cells = cells.collect::<Result<Vec<_>>>()?;
        for (blocks, line) in blocks.iter_mut().zip(&mut cells) {
            for (block, regression) in blocks.iter_mut().zip(&self.regressions) {
                structure.cells.add_sums(block, line, regression);
            }
            line.iter_mut().for_each(|value| *value = -*value);
        }
        Ok(Covariance { blocks, cells, later })
    }
}

impl Covariance {
    /// Copies each level's modes and covariance into its grouping's tables.
    pub fn write_effects(&self, structure: &Structure, modes: &[f64], tables: &mut [Effects]) {
        let (first, later) = modes.split_at(structure.first_count());
        let (to_modes, to_covariances) = &mut tables[0];
        for (j, own) in first.chunks_exact(structure.groups.count()).enumerate() {
            for (group, &level) in structure.levels.iter().enumerate() {
                to_modes[[level as usize, j]] = own[group];
                for (k, block) in self.blocks[j].iter().enumerate() {
                    to_covariances[[level as usize, j, k]] = block[group];
                }
            }
        }
        for &LaterLevel { grouping, level, start } in &structure.later_levels {
            let (to_modes, to_covariances) = &mut tables[grouping];
            for j in 0..to_modes.ncols() {
                to_modes[[level, j]] = later[start + j];
                for k in 0..to_modes.ncols() {
                    to_covariances[[level, j, k]] = self.later[(start + j, start + k)];
                }
            }
        }
    }

    /// A H⁻¹, at the entries where A itself may be nonzero.
    pub fn times_design(&self, structure: &Structure, design: &[Line]) -> Vec<Line> {
        let mut lines = vec![vec![0.0; structure.groups.padded()]; design.len()];
        let (first, later) = lines.split_at_mut(structure.width);
        let (first_design, later_design) = design.split_at(structure.width);
        for (out, blocks) in first.iter_mut().zip(&self.blocks) {
            for (block, line) in blocks.iter().zip(first_design) {
                add_product(out, &structure.groups.spread(block), line);
            }
        }
        let columns = || structure.later_columns.iter().zip(later_design);
        for ((column, line), out) in columns().zip(later) {
            for ((cells, first_line), first) in self.cells.iter().zip(first_design).zip(&mut *first)
            {
                add_gathered(first, cells, &column.cells, line);
                add_gathered(out, cells, &column.cells, first_line);
            }
            for (other, other_line) in columns() {
                let pairs = column.effects.iter().zip(&other.effects);
                for ((out, (&i, &j)), value) in out.iter_mut().zip(pairs).zip(other_line) {
                    *out += self.later[(i as usize, j as usize)] * value;
                }
            }
        }
        lines
    }
}

/// Inverts every group's block at once by Gauss-Jordan elimination, which needs no pivoting in a
/// positive definite matrix. Gives the sum of their log determinants.
fn invert_blocks(blocks: &mut Blocks) -> f64 {
    let mut log_determinant = 0.0;
    for k in 0..blocks.len() {
        let mut row = std::mem::take(&mut blocks[k]);
        log_determinant += map([&row[k]], |[pivot]| ln(pivot)).iter().sum::<f64>();
        let reciprocal = map([&row[k]], |[pivot]| 1.0 / pivot);
        row[k].fill(1.0);
        row.iter_mut().for_each(|entry| *entry = product(entry, &reciprocal));
        for other in blocks.iter_mut().filter(|other| !other.is_empty()) {
            let factor = std::mem::replace(&mut other[k], vec![0.0; reciprocal.len()]);
            other.iter_mut().zip(&row).for_each(|(to, from)| subtract_product(to, &factor, from));
        }
        blocks[k] = row;
    }
    log_determinant
}

/// The cycles that a loop over every pair of cells within a group takes.
fn cost_of_pairs(structure: &Structure) -> f64 {
    (0..structure.cells.count()).map(|group| structure.cells.range(group).len().pow(2) as f64).sum()
}

/// `schur -= B'D⁻¹B`, on and below the diagonal. `schur` is stored by columns.
fn subtract_outer_products(
    structure: &Structure,
    border: &[Line],
    regressions: &[Line],
    schur: &mut [f64],
    workers: &Workers,
) -> Result<()> {
    let Structure { cells, cell_effects, later_count: size, .. } = structure;
    // Each job owns some columns, so an entry's sum has the same order however many there are.
    let cost = Cost { cycles: cost_of_pairs(structure), ..Cost::default() };
    let most = if workers.count() > 1 { 4 * workers.count() } else { 1 };
    let width = size.div_ceil(Chunks::new(*size, cost).count().min(most));
    workers.map(schur.chunks_mut(width * size).enumerate(), |(job, share)| {
        for own in (0..cells.count()).map(|group| cells.range(group)) {
            let effects = &cell_effects[own.clone()];
            let [from, to] = [job * width, (job + 1) * width]
                .map(|column| effects.partition_point(|&effect| (effect as usize) < column));
            for (border, regression) in border.iter().zip(regressions) {
                let (border, regression) = (&border[own.clone()], &regression[own.clone()]);
                for at in from..to {
                    let column = &mut share[(effects[at] as usize - job * width) * size..];
                    let factor = border[at];
                    for below in at..effects.len() {
                        column[effects[below] as usize] -= factor * regression[below];
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// Each group's run of `line`, as a sparse row, times the symmetric `matrix`, at the group's cells.
fn times_later(
    structure: &Structure,
    matrix: &Mat<f64>,
    line: &[f64],
    workers: &Workers,
) -> Result<Line> {
    let Structure { cells, cell_effects, .. } = structure;
    let cost = Cost { cycles: cost_of_pairs(structure), ..Cost::default() };
    let products = workers.map(Chunks::new(cells.count(), cost).ranges(), |groups| {
        let mut products = vec![];
        for own in groups.map(|group| cells.range(group)) {
            let (effects, values) = (&cell_effects[own.clone()], &line[own]);
            // Several columns at once share each place and value, and do not wait for each other.
            let (whole, rest) = effects.as_chunks::<6>();
            whole
                .iter()
                .for_each(|&own| products.extend(sparse_dots(matrix, own, effects, values)));
            rest.iter()
                .for_each(|&own| products.extend(sparse_dots(matrix, [own], effects, values)));
        }
        Ok(products)
    })?;
    let mut products = products.concat();
    products.resize(cells.padded(), 0.0);
    Ok(products)
}

/// The products of these columns of a matrix with a sparse vector.
#[inline(always)]
fn sparse_dots<const N: usize>(
    matrix: &Mat<f64>,
    columns: [u32; N],
    places: &[u32],
    values: &[f64],
) -> [f64; N] {
    let mut lines: [&[f64]; N] = [&[]; N];
    for k in 0..N {
        lines[k] = &matrix.col_as_slice(columns[k] as usize)[..matrix.nrows()];
    }
    let mut sums = [0.0; N];
    for at in 0..places.len() {
        for k in 0..N {
            sums[k] += lines[k][places[at] as usize] * values[at];
        }
    }
    sums
}
