//! A slab's share of the precision H = A'WA + I of its part's random effects.
//!
//! H is [D B; B' C], where D belongs to the first grouping and has a small block for each group.
//! Each slab eliminates its own blocks of D, and takes its share of B'D⁻¹B from C.

use faer::{Mat, MatMut};

use super::lines::subtract_product;
use super::lines::{Line, add_gathered, add_product, add_scattered, map, product};
use super::structure::Structure;
use crate::linalg::simd::math::ln;

/// A small matrix for each group: entry `[j][k]` has a number for each group.
pub type Blocks = Vec<Vec<Line>>;

pub struct Elimination {
    /// D⁻¹.
    inverse_blocks: Blocks,
    /// B and D⁻¹B, with a line of cells for each column of the first grouping.
    border: Vec<Line>,
    regressions: Vec<Line>,
    /// The rows' share of the diagonal of C.
    pub later_diagonal: Vec<f64>,
    /// That of D.
    pub log_determinant: f64,
}

/// A slab's entries of H⁻¹ at which H itself may be nonzero, and all those among the later effects.
pub struct Covariance<'a> {
    pub blocks: Blocks,
    /// Between each column of the first grouping and the later effect of each cell.
    cells: Vec<Line>,
    later: &'a Mat<f64>,
}

impl Elimination {
    pub fn new(structure: &Structure, design: &[Line], weights: &[f64]) -> Self {
        let (width, Structure { groups, cells, .. }) = (structure.width, structure);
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

        let coupled = if structure.later_count > 0 { width } else { 0 };
        let mut border = vec![vec![0.0; cells.padded()]; coupled];
        let (mut regressions, mut later_diagonal) =
            (border.clone(), vec![0.0; structure.later_count]);
        for (c, column) in (width..).zip(&structure.later_columns) {
            add_scattered(&mut later_diagonal, &column.effects, &design[c], &weighted[c]);
            for (border, weighted) in border.iter_mut().zip(&weighted) {
                add_scattered(border, &column.cells, &design[c], weighted);
            }
        }
        for (regression, inverses) in regressions.iter_mut().zip(&blocks) {
            for (inverse, border) in inverses.iter().zip(&border) {
                add_product(regression, &cells.spread(inverse), border);
            }
        }
        Self { inverse_blocks: blocks, border, regressions, later_diagonal, log_determinant }
    }

    /// Takes B'D⁻¹B from a `strip` of C's columns that starts at `first`, on and below the diagonal.
    pub fn subtract_from(&self, structure: &Structure, first: usize, strip: MatMut<f64>) {
        let Structure { cells, cell_effects, .. } = structure;
        let columns = strip.col_iter_mut().filter_map(|column| column.try_as_col_major_mut());
        let mut columns: Vec<&mut [f64]> = columns.map(|column| column.as_slice_mut()).collect();
        for own in (0..cells.count()).map(|group| cells.range(group)) {
            let effects = &cell_effects[own.clone()];
            let [from, to] = [first, first + columns.len()]
                .map(|column| effects.partition_point(|&effect| (effect as usize) < column));
            for (border, regression) in self.border.iter().zip(&self.regressions) {
                let (border, regression) = (&border[own.clone()], &regression[own.clone()]);
                for at in from..to {
                    let (column, factor) =
                        (&mut *columns[effects[at] as usize - first], border[at]);
                    for below in at..effects.len() {
                        column[effects[below] as usize] -= factor * regression[below];
                    }
                }
            }
        }
    }

    /// The start of a solve: D⁻¹ `vector` in the first effects, and B'D⁻¹ `vector` less the vector
    /// in the later ones. Negating those lets both of their couplings be additions.
    pub fn forward(&self, structure: &Structure, vector: &[f64]) -> Vec<f64> {
        let count = structure.groups.count();
        let (given, later) = vector.split_at(structure.first_count());
        let mut solution = vec![0.0; given.len()];
        solution.extend(later.iter().map(|value| -value));
        let (first, later) = solution.split_at_mut(given.len());
        let given = given.chunks_exact(count);
        for (own, inverses) in first.chunks_exact_mut(count).zip(&self.inverse_blocks) {
            inverses.iter().zip(given.clone()).for_each(|(a, b)| add_product(own, a, b));
        }
        for (regression, given) in self.regressions.iter().zip(given) {
            let by_cell = structure.cells.spread(given);
            add_scattered(later, &structure.cell_effects, regression, &by_cell);
        }
        solution
    }

    /// The end of a solve, once the part's later effects are known, `negated`.
    pub fn backward(&self, structure: &Structure, solution: &mut [f64], negated: &[f64]) {
        let Structure { groups, cells, cell_effects, .. } = structure;
        let (first, later) = solution.split_at_mut(structure.first_count());
        let mut by_cell: Line = cell_effects.iter().map(|&at| negated[at as usize]).collect();
        by_cell.resize(cells.padded(), 0.0);
        for (own, regression) in first.chunks_exact_mut(groups.count()).zip(&self.regressions) {
            cells.add_sums(own, regression, &by_cell);
        }
        later.iter_mut().zip(negated).for_each(|(to, value)| *to = -value);
    }

    /// `later` is the covariance of the part's later effects.
    pub fn covariance<'a>(&self, structure: &Structure, later: &'a Mat<f64>) -> Covariance<'a> {
        let mut blocks = self.inverse_blocks.clone();
        let cells = self.regressions.iter().map(|line| times_later(structure, later, line));
        let mut cells: Vec<Line> = cells.collect();
        for (blocks, line) in blocks.iter_mut().zip(&mut cells) {
            for (block, regression) in blocks.iter_mut().zip(&self.regressions) {
                structure.cells.add_sums(block, line, regression);
            }
            line.iter_mut().for_each(|value| *value = -*value);
        }
        Covariance { blocks, cells, later }
    }
}

impl Covariance<'_> {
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

/// Each group's run of `line`, as a sparse row, times the symmetric `matrix`, at the group's cells.
fn times_later(structure: &Structure, matrix: &Mat<f64>, line: &[f64]) -> Line {
    let Structure { cells, cell_effects, .. } = structure;
    let mut products = Vec::with_capacity(cells.padded());
    for own in (0..cells.count()).map(|group| cells.range(group)) {
        let (effects, values) = (&cell_effects[own.clone()], &line[own]);
        // Several columns at once share each place and value, and do not wait for each other.
        let (whole, rest) = effects.as_chunks::<6>();
        whole.iter().for_each(|&own| products.extend(sparse_dots(matrix, own, effects, values)));
        rest.iter().for_each(|&own| products.extend(sparse_dots(matrix, [own], effects, values)));
    }
    products.resize(cells.padded(), 0.0);
    products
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
