//! Money, as an integer fine enough to price one token.

use std::{fmt, iter::Sum, ops};

use serde::{Deserialize, Serialize};

use crate::Invalid;

const PICOS_PER_DOLLAR: f64 = 1e12;

/// An amount of US dollars, in picodollars. Arithmetic saturates, at zero and at about $18 million.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Money(pub u64);

impl Money {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// The nearest amount to so many dollars.
    pub fn from_usd(dollars: f64) -> Result<Self, Invalid> {
        let picos = (dollars * PICOS_PER_DOLLAR).round();
        if (0.0..u64::MAX as f64).contains(&picos) {
            Ok(Self(picos as u64))
        } else {
            Err(Invalid(format!("{dollars} is not an amount of dollars from 0 to 18 million")))
        }
    }

    /// The amount in dollars, for display and statistics.
    pub fn usd(self) -> f64 {
        self.0 as f64 / PICOS_PER_DOLLAR
    }
}

impl ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl ops::Mul<u64> for Money {
    type Output = Self;

    fn mul(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&crate::text::dollars(self.usd()))
    }
}

/// Writes an optional amount as dollars, which is how users' files hold it.
pub(crate) mod as_usd {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::Money;

    pub(crate) fn serialize<S: Serializer>(money: &Option<Money>, serializer: S) -> Result<S::Ok, S::Error> {
        money.map(Money::usd).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Money>, D::Error> {
        Option::deserialize(deserializer)?.map(Money::from_usd).transpose().map_err(D::Error::custom)
    }
}

/// Writes an amount as dollars.
pub(crate) fn dollars<S: serde::Serializer>(money: &Money, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(money.usd())
}
