//! How the processes of a collective call learn of one another's values, and all fail if any has.

use canele::raw::Runtime;
use canele::raw::collective::{Meeting, Team};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::errors::Codes;
use crate::{Class, Error, Result};

/// The exchanges of one collective call. They are made in call order, and may then be used in any.
pub(super) struct Agreement {
    pub runtime: &'static Runtime,
    meeting: Meeting,
    pub rank: usize,
}

impl Agreement {
    pub fn new(runtime: &'static Runtime, team: &Team) -> Self {
        Self { runtime, meeting: team.meeting(), rank: team.index() as usize }
    }

    /// Every process's value. Otherwise this one's error, or else that of the first that has one.
    pub async fn share<T: Serialize + DeserializeOwned>(&mut self, own: Result<T>) -> Result<Vec<T>> {
        let failure = own.as_ref().err().cloned();
        let said = own.map_err(|error| (error.class() as i32, error.message().to_owned()));
        let all = self.meeting.allgather(self.runtime, said).await?;
        failure.map_or(Ok(()), Err)?;
        let heard = |rank, (code, message)| {
            Error::new(Codes::class(code).unwrap_or(Class::Io), format!("at rank {rank}: {message}"))
        };
        all.into_iter().enumerate().map(|(rank, said)| said.map_err(|failure| heard(rank, failure))).collect()
    }

    /// This process's value, unless any has an error.
    pub async fn confirm<T>(&mut self, own: Result<T>) -> Result<T> {
        if self.meeting.highest(self.runtime, own.is_err().into()).await? != 0 {
            let verdict = own.as_ref().map(drop).map_err(Error::clone);
            self.share(verdict).await?;
        }
        own
    }

    /// [`share`](Self::share), for a call that blocks.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, own: Result<T>) -> Result<Vec<T>> {
        self.runtime.block_on(self.share(own))
    }

    /// [`confirm`](Self::confirm), for a call that blocks.
    pub fn settle<T>(&mut self, own: Result<T>) -> Result<T> {
        self.runtime.block_on(self.confirm(own))
    }

    /// The value of an argument that must be the same everywhere.
    pub fn same<T>(&mut self, argument: &str, own: Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug,
    {
        let mut all = self.gather(own)?;
        require_same(argument, all.iter())?;
        Ok(all.swap_remove(0))
    }

    /// Has the first process alone do something, and gives everyone the result.
    pub fn delegate<T: Serialize + DeserializeOwned>(
        &mut self,
        act: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let own = (self.rank == 0).then(act).transpose();
        Ok(self.gather(own)?.swap_remove(0).expect("the first process has acted"))
    }
}

/// Checks what each process gave as one argument.
pub(super) fn require_same<T: PartialEq + std::fmt::Debug>(
    argument: &str,
    values: impl Iterator<Item = T>,
) -> Result<()> {
    let mut values = values.enumerate();
    let Some((_, first)) = values.next() else { return Ok(()) };
    values.find(|(_, value)| *value != first).map_or(Ok(()), |(rank, value)| {
        let message =
            format!("{argument} is {first:?} at rank 0 but {value:?} at rank {rank}; it must be the same");
        Err(Error::new(Class::NotSame, message))
    })
}
