//! The mistakes that show before any file is read.

/// A mistake in a path or a condition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {subject} {text:?} {cause}")]
pub struct PathError {
    pub(crate) subject: &'static str,
    pub(crate) text: String,
    pub(crate) offset: usize,
    pub(crate) cause: &'static str,
}

impl PathError {
    /// The path or condition, as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where the mistake is in [`Self::text`], in bytes.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

/// A mistake in what a job is made of. Each variant's text says what is wrong, and how to put it right.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A schema, or a file that it refers to, cannot be read or is not valid.
    #[error("{0}")]
    Schema(String),
    /// A path or a condition cannot be parsed.
    #[error(transparent)]
    Path(#[from] PathError),
    /// A table's columns or a field's rules contradict themselves, or pass a limit.
    #[error("{0}")]
    Table(String),
    /// A setting's value is unknown, or does not go with the other settings.
    #[error("{0}")]
    Setting(String),
    /// The secret that a field is hashed with is missing.
    #[error("{0}")]
    Secret(String),
}

impl From<SetupError> for String {
    fn from(error: SetupError) -> Self {
        error.to_string()
    }
}
