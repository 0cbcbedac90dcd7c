//! Passes over rows that another process, or a file, holds: only requests and sums travel.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Basis, BiasAdjustment, ColumnMoments, Constraints, CrossProducts, HessianProduct, Likelihood,
    Losses, Margins, Meat, NullLikelihood, Pass, Rows, Slopes, Survey, UncertainRows,
};
use crate::{Error, Result};

/// Carries a request to every part of the rows.
pub trait Transport {
    /// Gives `receive` what [`serve`] answers for each part, always in the same order.
    fn broadcast(&self, request: &[u8], receive: &mut dyn FnMut(&[u8]) -> Result<()>)
    -> Result<()>;
}

pub(super) fn fold<P: Pass>(transport: &dyn Transport, basis: &Basis, pass: &P) -> Result<P::Sum> {
    let mut sum = pass.zero(basis);
    transport.broadcast(&encode(&(P::NAME, basis, pass))?, &mut |answer| {
        P::merge(&mut sum, decode(answer)?.0);
        Ok(())
    })?;
    Ok(sum)
}

/// One part's answer to a request.
pub fn serve(rows: &mut Rows, request: &[u8]) -> Result<Vec<u8>> {
    let ((name, basis), pass): ((String, Basis), _) = decode(request)?;
    if basis.layout() != rows.layout() {
        return Err(Error::Data("a part of the data has other columns than the rest".into()));
    }
    macro_rules! answer {
        ($($kind:ident),*) => {$(
            if name == $kind::NAME {
                return encode(&rows.fold(&basis, &decode::<$kind>(pass)?.0)?);
            }
        )*};
    }
    answer!(Survey, NullLikelihood, Likelihood, CrossProducts, ColumnMoments);
    answer!(Margins, Constraints, Meat, BiasAdjustment, UncertainRows);
    answer!(Slopes, HessianProduct, Losses);
    Err(Error::Format(format!("the pass '{name}' is unknown: do all workers have one version?")))
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(damaged)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(damaged)
}

fn damaged(error: postcard::Error) -> Error {
    Error::Format(format!("a message between workers cannot be read: {error}"))
}
