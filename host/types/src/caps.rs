//! Caps on spending.

use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most that may be spent on models, in US dollars. Days and months are in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[non_exhaustive]
pub struct Caps {
    /// From midnight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars_per_day: Option<f64>,
    /// From the first of the month.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars_per_month: Option<f64>,
}

/// What a cap is counted over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum CapPeriod {
    /// From midnight in UTC.
    Day,
    /// From the first of the month in UTC.
    Month,
}

#[doc(hidden)]
impl Caps {
    /// These caps, with those of `defaults` where they have none.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            dollars_per_day: self.dollars_per_day.or(defaults.dollars_per_day),
            dollars_per_month: self.dollars_per_month.or(defaults.dollars_per_month),
        }
    }

    /// The longer period comes first, since it is the one to wait for.
    pub fn each(self) -> impl Iterator<Item = (CapPeriod, f64)> {
        [(CapPeriod::Month, self.dollars_per_month), (CapPeriod::Day, self.dollars_per_day)]
            .into_iter()
            .filter_map(|(period, cap)| Some((period, cap?)))
    }

    pub fn check(self) -> Result<()> {
        match self.each().all(|(_, cap)| (0.0..=1e9).contains(&cap)) {
            true => Ok(()),
            false => Err(Error::invalid_input("a cap must be from 0 to 1,000,000,000 dollars")),
        }
    }
}

#[doc(hidden)]
impl CapPeriod {
    /// The first day of the period that holds `now`, counted from 1970.
    pub fn first_day(self, now: Timestamp) -> i64 {
        let since_1970 = self.start(now).duration_since(Date::constant(1970, 1, 1));
        since_1970.as_hours() / 24
    }

    pub fn time_left(self, now: Timestamp) -> Duration {
        let length = if self == Self::Day { 1.day() } else { 1.month() };
        let end = self.start(now).saturating_add(length).at(0, 0, 0, 0);
        end.duration_since(Offset::UTC.to_datetime(now)).unsigned_abs()
    }

    fn start(self, now: Timestamp) -> Date {
        let today = Offset::UTC.to_datetime(now).date();
        if self == Self::Day { today } else { today.first_of_month() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_calendar() {
        let now = "2028-02-28T18:00:00Z".parse().unwrap();
        let of =
            |period: CapPeriod| (period.first_day(now), period.time_left(now).as_secs() / 3600);
        assert_eq!([of(CapPeriod::Day), of(CapPeriod::Month)], [(21_242, 6), (21_215, 30)]);
    }
}
