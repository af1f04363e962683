//! The names of sweeps, trials and leases.

use std::{fmt, str::FromStr};

use crate::Invalid;

/// A sweep's id: twelve hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SweepId([u8; 6]);

impl SweepId {
    /// The id with these bytes, which the caller draws at random.
    pub fn from_bytes(bytes: [u8; 6]) -> Self {
        Self(bytes)
    }
}

impl fmt::Display for SweepId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&hex::encode(self.0))
    }
}

impl FromStr for SweepId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut bytes = [0; 6];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| Invalid(format!("`{text}` is not a sweep's id")))?;
        Ok(Self(bytes))
    }
}

serde_as_text!(SweepId);

/// A trial's id, written `SWEEP-INDEX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrialId {
    /// The sweep that it belongs to.
    pub sweep: SweepId,
    /// Its place in that sweep's [`Grid`](crate::Grid).
    pub index: u64,
}

impl fmt::Display for TrialId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.sweep, self.index)
    }
}

impl FromStr for TrialId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let (sweep, index) = text.split_once('-')?;
            Some(Self { sweep: sweep.parse().ok()?, index: index.parse().ok()? })
        };
        parse()
            .ok_or_else(|| Invalid(format!("`{text}` is not a trial's id, which looks like 3fa85f64c2d1-17. `loopyard trials SWEEP` lists them.")))
    }
}

serde_as_text!(TrialId);

/// A worker's right to do one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeaseId {
    /// The sweep that the job belongs to.
    pub sweep: SweepId,
    /// The lease's number in that sweep. It rises with each grant, unless the journal goes back.
    pub number: u64,
    /// Drawn at random by the leader that granted it, so that a number which is granted again is another lease.
    pub token: u64,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_trials_id_is_read_as_it_was_written_and_not_with_more(sweep: [u8; 6], index: u64, more in "[^0-9]") {
            let id = TrialId { sweep: SweepId(sweep), index };

            prop_assert_eq!(id.to_string().parse(), Ok(id));
            prop_assert!([more.clone() + &id.to_string(), id.to_string() + &more].iter().all(|it| it.parse::<TrialId>().is_err()));
        }
    }
}
