//! Reads the kinds of value that several commands' flags take. Each error says what to write.

use std::{str::FromStr, time::Duration};

use bytesize::ByteSize;
use loopyard_core::{Money, Setting, units};

/// For the `NonZero` types.
pub(crate) fn count<N: FromStr>(text: &str) -> Result<N, &'static str> {
    text.parse().map_err(|_| "write a whole number above zero")
}

pub(crate) fn time(text: &str) -> Result<Duration, &'static str> {
    units::Time::parse(text).map(|time| time.0).ok_or("write a time above zero, such as 90s, 12h or 7d")
}

pub(crate) fn size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().map_err(|_| "write a size, such as 500MB or 2GiB")
}

pub(crate) fn dollars(text: &str) -> Result<Money, String> {
    let amount =
        text.trim_start_matches('$').parse().map_err(|_| "write a number of dollars, such as 25 or 0.5")?;
    Money::from_usd(amount).map_err(|error| error.0)
}

pub(crate) fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub(crate) fn setting(text: &str) -> Result<Setting, &'static str> {
    text.parse().map_err(|_| "write choice, slice or full")
}
