//! What can go wrong.

/// A failure, with a message that says what happened, where, and what to do.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data cannot be used as given.
    #[error("{0}")]
    Data(String),
    /// A new row has a level, or a mix of values, for which the training data gives no prediction.
    #[error("{0}")]
    Undetermined(String),
    /// A plan or a model file is not valid.
    #[error("{0}")]
    Format(String),
    /// The solver did not reach the estimate.
    #[error("{0}")]
    Convergence(String),
    /// The design holds a NaN or an infinity in a row that counts.
    #[error("the predictors hold a missing or infinite value")]
    NotFinite,
    /// The predictors tell the classes apart perfectly, so no estimate exists.
    #[error("the predictors separate the classes, so no finite estimate exists")]
    Separation {
        /// How much each column contributes to a combination that separates the classes.
        influence: Vec<f64>,
    },
    /// The system refused an allocation.
    #[error("there is not enough memory: another {} MB could not be allocated", .bytes.div_ceil(1_000_000))]
    Memory {
        /// The size of that allocation.
        bytes: usize,
    },
    /// The host program asked the work to stop.
    #[error("interrupted")]
    Interrupted,
}

/// A value, or this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
