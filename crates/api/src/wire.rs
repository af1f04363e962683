//! The conversion between Loopyard's own types and protobuf's, and macros that derive it.
//!
//! Each macro names every field and variant on both sides, so one that is forgotten does not compile.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    time::Duration,
};

use jiff::Timestamp;
use loopyard_core::{Digest, JsonMap, Money, SweepId, TreeId, TrialId};

use crate::pb;

/// A message that does not stand for a value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    /// A message that is malformed for this reason.
    pub fn new(reason: impl Display) -> Self {
        Self(reason.to_string())
    }

    /// The same, naming the field that holds the message.
    #[must_use]
    pub fn within(self, field: &str) -> Self {
        Self(format!("{field}: {}", self.0))
    }
}

impl From<Malformed> for tonic::Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.0)
    }
}

/// A value that travels as a `W`.
pub trait Wire<W>: Sized {
    /// Converts it for sending or storing.
    fn to_wire(self) -> W;

    /// Checks and converts what was received or read.
    fn from_wire(wire: W) -> Result<Self, Malformed>;
}

/// Lets a value fill a message field, which protobuf always makes optional.
#[macro_export]
macro_rules! required {
    ($own:ty, $wire:ty) => {
        impl Wire<Option<$wire>> for $own {
            fn to_wire(self) -> Option<$wire> {
                Some(Wire::to_wire(self))
            }

            fn from_wire(wire: Option<$wire>) -> Result<Self, Malformed> {
                <Self as Wire<$wire>>::from_wire(wire.ok_or_else(|| Malformed::new("it is missing"))?)
            }
        }
    };
}

/// Converts a struct field by field. After the fields that have the same name on both sides, these may follow:
///
/// - `{ own => wire }` pairs fields whose names differ.
/// - `estimates { wire = (value, low, high) }` gathers three fields into one `Estimate`.
/// - `copies { wire = function }` fills a field that repeats another, and is not read back.
/// - `unset { wire }` leaves a field empty.
#[macro_export]
macro_rules! message {
    (
        $own:ident => $wire:ident { $($field:ident),* $(,)? }
        $({ $($from:ident => $to:ident),* $(,)? })?
        $(estimates { $($estimate:ident = ($value:ident, $low:ident, $high:ident)),* $(,)? })?
        $(copies { $($copy:ident = $function:ident),* })?
        $(unset { $($unset:ident),* })?
    ) => {
        impl Wire<pb::$wire> for $own {
            fn to_wire(self) -> pb::$wire {
                pb::$wire {
                    $($($copy: $function(&self),)*)?
                    $($field: self.$field.to_wire(),)*
                    $($($to: self.$from.to_wire(),)*)?
                    $($($estimate: (self.$value, self.$low, self.$high).to_wire(),)*)?
                    $($($unset: Default::default(),)*)?
                }
            }

            fn from_wire(wire: pb::$wire) -> Result<Self, Malformed> {
                $($(let ($value, $low, $high) = Wire::from_wire(wire.$estimate)?;)*)?
                Ok(Self {
                    $($field: Wire::from_wire(wire.$field).map_err(|error| error.within(stringify!($field)))?,)*
                    $($($from: Wire::from_wire(wire.$to).map_err(|error| error.within(stringify!($to)))?,)*)?
                    $($($value, $low, $high,)*)?
                })
            }
        }

        required!($own, pb::$wire);
    };
}

/// Converts an enumeration whose variants hold nothing.
macro_rules! enumeration {
    ($name:ident { $($variant:ident),* $(,)? }) => {
        impl Wire<i32> for $name {
            fn to_wire(self) -> i32 {
                match self {
                    $(Self::$variant => pb::$name::$variant.into(),)*
                }
            }

            fn from_wire(wire: i32) -> Result<Self, Malformed> {
                match pb::$name::try_from(wire) {
                    $(Ok(pb::$name::$variant) => Ok(Self::$variant),)*
                    Ok(pb::$name::Unspecified) | Err(_) => Err(Malformed::new(format!("{wire} is not a known value"))),
                }
            }
        }
    };
}

/// Converts an enumeration to a message whose one field is a `oneof` named `kind`.
macro_rules! oneof {
    ($name:ident in $module:ident {
        values: [$($value:ident),* $(,)?],
        units: [$($unit:ident),* $(,)?],
        structs: [$($variant:ident => $wire:ident { $($field:ident),* }),* $(,)?] $(,)?
    }) => {
        impl Wire<pb::$name> for $name {
            fn to_wire(self) -> pb::$name {
                use pb::$module::Kind;
                let kind = match self {
                    $(Self::$value(value) => Kind::$value(value.to_wire()),)*
                    $(Self::$unit => Kind::$unit(()),)*
                    $(Self::$variant { $($field),* } => Kind::$variant(pb::$wire { $($field: $field.to_wire()),* }),)*
                };
                pb::$name { kind: Some(kind) }
            }

            fn from_wire(wire: pb::$name) -> Result<Self, Malformed> {
                use pb::$module::Kind;
                Ok(match wire.kind.ok_or_else(|| Malformed::new("its kind is missing, or is of a newer Loopyard"))? {
                    $(Kind::$value(value) => Self::$value(Wire::from_wire(value)?),)*
                    $(Kind::$unit(()) => Self::$unit,)*
                    $(Kind::$variant(wire) => Self::$variant { $($field: Wire::from_wire(wire.$field)?),* },)*
                })
            }
        }

        required!($name, pb::$name);
    };
}

/// Converts with a pair of expressions.
macro_rules! custom {
    ($own:ty => $wire:ty, |$value:ident| $to:expr, |$received:ident| $from:expr $(,)?) => {
        impl Wire<$wire> for $own {
            fn to_wire(self) -> $wire {
                let $value = self;
                $to
            }

            fn from_wire($received: $wire) -> Result<Self, Malformed> {
                $from
            }
        }
    };
}

/// Lets a box travel as what is in it.
macro_rules! boxed {
    ($name:ident) => {
        custom!(Box<$name> => pb::$name, |boxed| (*boxed).to_wire(), |wire| $name::from_wire(wire).map(Self::new));
        required!(Box<$name>, pb::$name);
    };
}

custom!(String => String, |text| text, |text| Ok(text));
custom!(bool => bool, |flag| flag, |flag| Ok(flag));
custom!(i32 => i32, |number| number, |number| Ok(number));
custom!(u32 => u32, |number| number, |number| Ok(number));
custom!(u64 => u64, |number| number, |number| Ok(number));
custom!(usize => u64, |number| number as u64, |number| number.try_into().map_err(Malformed::new));
custom!(f64 => f64, |number| number, |number| Ok(number));

custom!(Digest => String, |digest| digest.to_string(), |text| text.parse().map_err(Malformed::new));
custom!(TreeId => String, |id| id.to_string(), |text| text.parse().map_err(Malformed::new));
custom!(SweepId => String, |id| id.to_string(), |text| text.parse().map_err(Malformed::new));
custom!(TrialId => String, |id| id.to_string(), |text| text.parse().map_err(Malformed::new));

custom!(
    JsonMap => String,
    |object| serde_json::Value::Object(object).to_string(),
    |text| if text.is_empty() { Ok(Self::new()) } else { serde_json::from_str(&text).map_err(Malformed::new) },
);

custom!(Money => f64, |money| money.usd(), |dollars| Self::from_usd(dollars).map_err(Malformed::new));
custom!(Money => pb::Money, |money| pb::Money { picodollars: money.0 }, |wire| Ok(Self(wire.picodollars)));
required!(Money, pb::Money);

/// Protobuf's own bound on a duration, about 10,000 years, which also keeps deadlines from overflowing.
const LONGEST_SECONDS: u64 = 315_576_000_000;

custom!(
    Duration => prost_types::Duration,
    |time| prost_types::Duration {
        seconds: time.as_secs().min(LONGEST_SECONDS) as i64,
        nanos: time.subsec_nanos() as i32,
    },
    |wire| Ok(Self::try_from(wire).map_err(Malformed::new)?.min(Self::from_secs(LONGEST_SECONDS))),
);
required!(Duration, prost_types::Duration);

custom!(
    Timestamp => prost_types::Timestamp,
    |at| prost_types::Timestamp { seconds: at.as_second(), nanos: at.subsec_nanosecond() },
    |wire| Self::new(wire.seconds, wire.nanos).map_err(Malformed::new),
);
required!(Timestamp, prost_types::Timestamp);

impl<W, T: Wire<W>> Wire<Option<W>> for Option<T> {
    fn to_wire(self) -> Option<W> {
        self.map(T::to_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self, Malformed> {
        wire.map(T::from_wire).transpose()
    }
}

impl<W, T: Wire<W>> Wire<Vec<W>> for Vec<T> {
    fn to_wire(self) -> Vec<W> {
        self.into_iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, Malformed> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<W, T: Wire<W> + Ord> Wire<Vec<W>> for BTreeSet<T> {
    fn to_wire(self) -> Vec<W> {
        self.into_iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, Malformed> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<W, T: Wire<W>> Wire<BTreeMap<String, W>> for BTreeMap<String, T> {
    fn to_wire(self) -> BTreeMap<String, W> {
        self.into_iter().map(|(key, value)| (key, value.to_wire())).collect()
    }

    fn from_wire(wire: BTreeMap<String, W>) -> Result<Self, Malformed> {
        wire.into_iter().map(|(key, value)| Ok((key, T::from_wire(value)?))).collect()
    }
}
