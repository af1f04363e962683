//! Conversions for the plain tuples, arrays and maps that a report's figures are made of.

use std::collections::BTreeMap;

use loopyard_core::{Cause, Metric, Role, Stop};

use crate::{Malformed, Wire, pb};

custom!(
    (Option<f64>, Option<f64>, Option<f64>) => Option<pb::Estimate>,
    |figure| figure.0.map(|value| pb::Estimate { value, low: figure.1, high: figure.2 }),
    |wire| Ok(wire.map_or((None, None, None), |wire| (Some(wire.value), wire.low, wire.high))),
);
custom!(
    (f64, f64, f64) => Option<pb::Estimate>,
    |figure| (Some(figure.0), Some(figure.1), Some(figure.2)).to_wire(),
    |wire| match wire {
        Some(pb::Estimate { value, low: Some(low), high: Some(high) }) => Ok((value, low, high)),
        _ => Err(Malformed::new("an estimate or its interval is missing")),
    },
);
custom!(
    (Option<usize>, Option<f64>, Option<f64>) => Option<pb::Estimate>,
    |figure| (figure.0.map(|count| count as f64), figure.1, figure.2).to_wire(),
    |wire| Ok(wire.map_or((None, None, None), |wire| (Some(wire.value as usize), wire.low, wire.high))),
);
custom!(
    (Option<usize>, Option<usize>, Option<usize>) => Option<pb::Estimate>,
    |rank| (rank.0, rank.1.map(|low| low as f64), rank.2.map(|high| high as f64)).to_wire(),
    |wire| {
        let (rank, low, high): (Option<usize>, Option<f64>, Option<f64>) = Wire::from_wire(wire)?;
        Ok((rank, low.map(|low| low as usize), high.map(|high| high as usize)))
    },
);

custom!(Role => String, |role| role.to_string(), |text| text.parse().map_err(Malformed::new));
custom!(Option<f64> => pb::RoleCost, |usd| pb::RoleCost { usd }, |wire| Ok(wire.usd));
custom!(
    [String; 2] => pb::GroupPair,
    |pair| {
        let [first, second] = pair;
        pb::GroupPair { first, second }
    },
    |wire| Ok([wire.first, wire.second]),
);
custom!(
    [Metric; 2] => Vec<i32>,
    |metrics| Vec::from(metrics).to_wire(),
    |wire| Vec::<Metric>::from_wire(wire)?.try_into().map_err(|_| Malformed::new("there must be two")),
);
custom!(
    Vec<[u32; 2]> => pb::GridRow,
    |row| pb::GridRow {
        cells: row.into_iter().map(|[successes, graded]| pb::GridCell { successes, graded }).collect(),
    },
    |wire| Ok(wire.cells.into_iter().map(|cell| [cell.successes, cell.graded]).collect()),
);

/// Converts counts that are keyed by an enumeration, whose words are the keys of the map.
macro_rules! counts {
    ($($key:ty),*) => {$(
        custom!(
            BTreeMap<$key, u64> => BTreeMap<String, u64>,
            |counts| counts.into_iter().map(|(key, count)| (key.to_string(), count)).collect(),
            |wire| wire.into_iter().map(|(key, count)| Ok((key.parse().map_err(Malformed::new)?, count))).collect(),
        );
    )*};
}

counts!(Stop, Cause);
