//! Passes over rows that another process, or a file, holds: only requests and sums travel.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Basis, Pass, Rows};
use crate::{Error, Result};

/// A pass that rows in another process can answer.
pub(crate) trait Remote: Pass<Sum: Serialize + DeserializeOwned> + Serialize {
    const KIND: Kind;
}

/// Makes each pass [`Remote`], and has [`serve`] answer it.
macro_rules! remote_passes {
    ($($pass:ident),* $(,)?) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) enum Kind {
            $($pass),*
        }

        $(impl Remote for super::$pass {
            const KIND: Kind = Kind::$pass;
        })*

        fn answer(kind: Kind, rows: &mut Rows, basis: &Basis, pass: &[u8]) -> Result<Vec<u8>> {
            match kind {
                $(Kind::$pass => encode(&rows.fold(basis, &decode::<super::$pass>(pass)?.0)?)),*
            }
        }
    };
}

remote_passes! {
    Survey, NullLikelihood, Likelihood, CrossProducts, ColumnMoments,
    Margins, MarginProducts, InformationProducts, Constraints,
    Meat, BiasAdjustment, UncertainRows,
    Evaluation, HessianProduct, Losses, Spreads,
}

/// Carries a request to every part of the rows.
pub trait Transport {
    /// Gives `receive` what [`serve`] answers for each part, always in the same order.
    fn broadcast(&self, request: &[u8], receive: &mut dyn FnMut(&[u8]) -> Result<()>)
    -> Result<()>;
}

pub(super) fn fold<P: Remote>(
    transport: &dyn Transport,
    basis: &Basis,
    pass: &P,
) -> Result<P::Sum> {
    let mut sum = pass.zero(basis);
    transport.broadcast(&encode(&(P::KIND, basis, pass))?, &mut |answer| {
        P::merge(&mut sum, decode(answer)?.0);
        Ok(())
    })?;
    Ok(sum)
}

/// One part's answer to a request.
pub fn serve(rows: &mut Rows, request: &[u8]) -> Result<Vec<u8>> {
    let ((kind, basis), pass): ((Kind, Basis), _) = decode(request)?;
    if basis.layout() != rows.layout() {
        return Err(Error::Data("a part of the data has other columns than the rest".into()));
    }
    answer(kind, rows, &basis, pass)
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(damaged)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(damaged)
}

fn damaged(error: postcard::Error) -> Error {
    Error::Format(format!(
        "a message between workers cannot be read ({error}): do all have one version?"
    ))
}
