//! A cron expression in a time zone: its slots, and its months.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{
    Timestamp,
    tz::{self, TimeZone},
};
use loopyard_core::{Invalid, text};

/// When a schedule fires.
///
/// A time of day that a change of the clocks skips fires as they change, and one that it repeats fires the first time.
/// An expression with `*` or a step for its hour or minute just follows the clock.
#[derive(Debug, Clone)]
pub(crate) struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    /// Reads one that has a slot after `now`.
    pub(crate) fn new(cron: &str, time_zone: &str, now: Timestamp) -> Result<Self, Invalid> {
        let zone = TimeZone::get(time_zone)
            .ok()
            .filter(|zone| !zone.is_unknown())
            .ok_or_else(|| unknown_zone(time_zone))?;
        let unfit = |flaw: String| {
            Invalid(format!(
                "the cron expression `{cron}` {flaw}. Write the minute, hour, day, month and weekday, such as \"0 2 * * *\""
            ))
        };

        let fields = cron.split_whitespace().count();
        if fields != 5 && !cron.trim().starts_with('@') {
            return Err(unfit(format!("has {}, not 5", text::count(fields, "field"))));
        }
        let cron = parse(cron).ok_or_else(|| unfit(flaw_of(cron)))?;

        let timetable = Self { cron, zone };
        let has_slot = timetable.slots_after(now).next().is_some();
        has_slot.then_some(timetable).ok_or_else(|| unfit("names a day that never comes".into()))
    }

    pub(crate) fn slots_after(&self, after: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = |after: Timestamp| {
            let whole = Timestamp::from_second(after.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
            Some(self.cron.find_next_occurrence(&whole, false).ok()?.timestamp())
        };
        std::iter::successors(next(after), move |slot| next(*slot))
    }

    /// The year and the month of a moment.
    pub(crate) fn month_of(&self, at: Timestamp) -> (i16, i8) {
        let date = at.to_zoned_datetime(self.zone.clone()).date();
        (date.year(), date.month())
    }
}

fn parse(expression: &str) -> Option<Cron> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(expression).ok()
}

/// The parser does not say which field it stumbled on, so each is tried alone.
fn flaw_of(expression: &str) -> String {
    const FIELDS: [&str; 5] = [
        "minute, from 0 to 59",
        "hour, from 0 to 23",
        "day, from 1 to 31",
        "month, from 1 to 12",
        "weekday, from 0 to 7",
    ];

    let is_unfit = |(place, field): &(usize, &str)| {
        let mut alone = ["*"; FIELDS.len()];
        alone[*place] = field;
        parse(&alone.join(" ")).is_none()
    };
    let fields = expression.split_whitespace().take(FIELDS.len()).enumerate();
    let found = fields.filter(|(_, field)| !field.starts_with('@')).find(is_unfit);
    found.map_or("cannot be read".into(), |(place, field)| {
        format!("cannot have `{field}` as its {}", FIELDS[place])
    })
}

fn unknown_zone(name: &str) -> Invalid {
    // People often give the city alone.
    let known: Vec<_> = tz::db().available().map(|zone| zone.to_string()).collect();
    let city = format!("/{}", name.to_lowercase().replace(' ', "_"));
    let hint = known
        .iter()
        .find(|zone| zone.to_lowercase().ends_with(&city))
        .map(|zone| format!("Did you mean `{zone}`?"));
    let hint = hint.or_else(|| text::suggestion(name, &known).filter(|_| name.contains('/')));
    Invalid(format!(
        "there is no time zone `{name}`. {}",
        hint.unwrap_or("Write an IANA name, such as Europe/Berlin or UTC".into())
    ))
}
