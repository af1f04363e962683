//! What was measured, beside its target.

use std::{fmt, time::Duration};

pub(crate) struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    target: Option<Target>,
}

enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub(crate) fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, target: None }
    }

    pub(crate) fn at_most(self, target: f64) -> Self {
        Self { target: Some(Target::AtMost(target)), ..self }
    }

    pub(crate) fn at_least(self, target: f64) -> Self {
        Self { target: Some(Target::AtLeast(target)), ..self }
    }

    pub(crate) fn is_missed(&self) -> bool {
        let is_met = |target: &Target| match *target {
            Target::AtMost(most) => self.value <= most,
            Target::AtLeast(least) => self.value >= least,
        };
        !self.target.as_ref().is_none_or(is_met)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = format!("  {:<58}{:>9} {:<6}", self.name, rounded(self.value), self.unit);
        let verdict = if self.is_missed() { "MISSED" } else { "met" };
        match self.target {
            Some(Target::AtMost(most)) => write!(formatter, "{found}{verdict}: at most {}", rounded(most)),
            Some(Target::AtLeast(least)) => {
                write!(formatter, "{found}{verdict}: at least {}", rounded(least))
            }
            None => formatter.write_str(found.trim_end()),
        }
    }
}

fn rounded(value: f64) -> String {
    let digits = match value {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.digits$}")
}

pub(crate) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// The value that this share of the values does not exceed.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share).ceil() as usize - 1]
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}
