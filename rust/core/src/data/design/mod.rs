//! The design: a model's columns, each kept in the storage that suits it.

mod dense;
mod factor;
mod layout;
mod sparse;

use ndarray::{Axis, CowArray, Ix1, Ix2};

pub use dense::Element;
pub(crate) use dense::{Dense, Packed, Standardisation, of_type};
pub use factor::Factor;
pub use layout::Layout;
pub use sparse::Sparse;

use crate::{Error, Result};

/// The intercept, if any, then the blocks in the order in which they were pushed.
///
/// Rows of weight 0 may hold any values.
pub struct Design<'a> {
    rows: usize,
    layout: Layout,
    pub(crate) dense: Vec<Box<dyn Dense + 'a>>,
    pub(crate) factors: Vec<Factor>,
    pub(crate) sparse: Option<Sparse<'a>>,
}

impl<'a> Design<'a> {
    pub fn new(rows: usize, intercept: bool) -> Self {
        Self { rows, layout: Layout::new(intercept), dense: vec![], factors: vec![], sparse: None }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of coefficients.
    pub fn width(&self) -> usize {
        self.layout.width()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Appends columns, borrowed or owned, of any strides.
    pub fn push_matrix<T: Element>(
        &mut self,
        matrix: impl Into<CowArray<'a, T, Ix2>>,
    ) -> Result<()> {
        let matrix = matrix.into();
        self.check_rows(matrix.nrows())?;
        self.layout.push_dense(matrix.ncols());
        self.dense.push(Box::new(matrix));
        Ok(())
    }

    pub fn push_column<T: Element>(
        &mut self,
        column: impl Into<CowArray<'a, T, Ix1>>,
    ) -> Result<()> {
        self.push_matrix(column.into().insert_axis(Axis(1)))
    }

    pub fn push_factor(&mut self, factor: Factor) -> Result<()> {
        self.check_rows(factor.rows())?;
        self.layout.push_factor(factor.levels(), factor.has_reference())?;
        self.factors.push(factor);
        Ok(())
    }

    /// A design has at most one sparse block, and then no factors.
    pub fn push_sparse(&mut self, sparse: Sparse<'a>) -> Result<()> {
        self.check_rows(sparse.rows())?;
        self.layout.push_sparse(sparse.width())?;
        self.sparse = Some(sparse);
        Ok(())
    }

    /// The one matrix of float64 that the design holds, if it has no more but an intercept.
    pub(crate) fn packed(&self) -> Option<Packed<'_>> {
        match &self.dense[..] {
            [block] if self.layout.first_dense() == 0 => block.packed(),
            _ => None,
        }
    }

    /// Interleaves the blocks' columns, as `ns(x, 3):group` needs: see [`Layout::arrange`].
    pub(crate) fn arrange(&mut self, places: &[usize]) {
        self.layout.arrange(places);
    }

    fn check_rows(&self, rows: usize) -> Result<()> {
        if rows == self.rows {
            return Ok(());
        }
        Err(Error::Data(format!("a block has {rows} rows, but the design has {}", self.rows)))
    }
}
