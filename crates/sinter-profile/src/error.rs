/// What is wrong with some bytes. Whoever read them adds the file's name.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("not a Sinter profile")]
    Foreign,
    #[error("a profile of version {0}, which takes a later Sinter")]
    TooNew(u32),
    #[error("a damaged profile: {0}")]
    Damaged(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn ensure(holds: bool, damage: &'static str) -> Result<()> {
    holds.then_some(()).ok_or(Error::Damaged(damage))
}
