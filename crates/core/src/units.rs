//! Quantities as users write them in TOML: times, sizes and dollars.

use std::{fmt, time::Duration};

use serde::{
    Deserialize, Deserializer,
    de::{self, Unexpected},
};

use crate::Money;

/// A year. A longer limit is surely a mistake, and could overflow a deadline.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// No interpreter starts in less, so a smaller size is a number whose unit was forgotten.
const LEAST_BYTES: u64 = 4 << 20;

/// A length of time: `90`, `"90s"` or `"1.5h"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Time(pub Duration);

/// How long something is kept before it is removed for good: `"30d"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention(pub Duration);

/// An amount of memory: `"2GiB"`, `"512MB"` or a number of bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Size(pub u64);

/// An amount of dollars, as a number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dollars(pub Money);

/// Gives a unit the JSON Schema of the forms that it is written in.
macro_rules! schema {
    ($unit:ident: $schema:tt) => {
        impl schemars::JsonSchema for $unit {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

schema!(Time: {"type": ["number", "string"], "exclusiveMinimum": 0, "examples": [90, "90s", "1.5h"]});
schema!(Size: {"type": ["integer", "string"], "minimum": LEAST_BYTES, "examples": ["2GiB", "512MB"]});
schema!(Dollars: {"type": "number", "minimum": 0});

impl Time {
    /// Reads one, if it is above zero and at most a year.
    pub fn parse(text: &str) -> Option<Self> {
        let time = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
            Err(_) => humantime::parse_duration(text).ok()?,
        };
        (!time.is_zero() && time <= LONGEST).then_some(Self(time))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Quantity {
            expected: r#"a time above zero, such as "90s", "10m" or "2h""#,
            parse: Self::parse,
        })
    }
}

impl Retention {
    /// What one looks like. Less is most likely `30` meant as days, or `3m` as months.
    pub const EXPECTED: &str = r#"a time from a day to a year, such as "30d""#;

    /// Reads one.
    pub fn parse(text: &str) -> Option<Self> {
        Time::parse(text).filter(|time| time.0 >= Duration::from_secs(24 * 3600)).map(|time| Self(time.0))
    }
}

impl<'de> Deserialize<'de> for Retention {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Quantity { expected: Self::EXPECTED, parse: Self::parse })
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let bytes = text.parse::<bytesize::ByteSize>().ok()?.as_u64();
            (LEAST_BYTES..=i64::MAX as u64).contains(&bytes).then_some(Self(bytes))
        };
        deserializer
            .deserialize_any(Quantity { expected: r#"a size of 4 MiB or more, such as "2GiB""#, parse })
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| Money::from_usd(text.parse().ok()?).ok().map(Self);
        deserializer
            .deserialize_any(Quantity { expected: "a number of dollars from 0 up, such as 2.5", parse })
    }
}

/// Reads a number or a string through one parser.
struct Quantity<F> {
    expected: &'static str,
    parse: F,
}

impl<T, F: Fn(&str) -> Option<T>> Quantity<F> {
    fn read<E: de::Error>(self, text: &str, found: Unexpected<'_>) -> Result<T, E> {
        (self.parse)(text.trim()).ok_or_else(|| E::invalid_value(found, &self))
    }
}

impl<T, F: Fn(&str) -> Option<T>> de::Visitor<'_> for Quantity<F> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.expected)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.read(&number.to_string(), Unexpected::Signed(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.read(&number.to_string(), Unexpected::Float(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.read(text, Unexpected::Str(text))
    }
}

/// Reads a date or a time. One that names no offset is in UTC.
pub fn moment(text: &str) -> Option<jiff::Timestamp> {
    let in_utc = || {
        Some(
            text.parse::<jiff::civil::DateTime>()
                .ok()?
                .to_zoned_datetime(jiff::tz::TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    };
    text.parse().ok().or_else(in_utc)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn read<T: de::DeserializeOwned>(value: &str) -> Option<T> {
        toml::from_str::<BTreeMap<String, T>>(&format!("key = {value}")).ok()?.remove("key")
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        for (text, seconds) in [("90", 90), ("'90'", 90), ("'90s'", 90), ("'1.5h'", 5400), ("'1h 30m'", 5400)]
        {
            assert_eq!(read(text), Some(Time(Duration::from_secs(seconds))), "{text}");
        }
        for text in ["0", "-1", "nan", "1e18", "'soon'", "true"] {
            assert_eq!(read::<Time>(text), None, "{text}");
        }
    }

    #[test]
    fn a_size_without_its_unit_is_refused() {
        assert_eq!(read("'2GiB'"), Some(Size(2 << 30)));
        assert_eq!(read::<Size>("2048"), None);
    }

    proptest! {
        #[test]
        fn a_time_is_the_same_in_each_form(minutes in 1..100_000_u64, seconds in 0..60_u64) {
            let all = 60 * minutes + seconds;
            for text in [all.to_string(), format!("' {all} '"), format!("'{all}s'"), format!("'{minutes}m {seconds}s'")] {
                prop_assert_eq!(read(&text), Some(Time(Duration::from_secs(all))));
            }
        }

        #[test]
        fn whatever_is_read_as_a_time_or_a_size_is_within_bounds(text in "'[-+]?[0-9.e]{1,22} ?(|s|ns|h|y|B|GiB|EB)'") {
            prop_assert!(read(&text).is_none_or(|Time(time)| !time.is_zero() && time <= LONGEST));
            prop_assert!(read(&text).is_none_or(|Size(bytes)| bytes >= LEAST_BYTES));
        }
    }
}
