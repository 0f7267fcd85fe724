//! When a job runs.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use headstall_config::is_near_miss;
use headstall_types::{Error, Result, text};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Far longer than any real expression, time or zone.
const MAX_TEXT_BYTES: usize = 300;
/// A time that has passed by less than this still runs, as its writer's clock may be behind.
const SLACK: SignedDuration = SignedDuration::from_mins(1);
/// A century, which keeps every time in range.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// When a job runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[schemars(rename = "CronSchedule")]
pub enum Schedule {
    /// Once.
    At {
        #[schemars(with = "String")]
        at: Timestamp,
    },
    /// At each whole interval from `anchor`.
    Every {
        every_ms: u64,
        #[schemars(with = "String")]
        anchor: Timestamp,
    },
    /// By the clocks of the zone `tz`.
    Cron { expr: String, tz: String },
}

// Give one of `at`, `everyMs` and `expr`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct ScheduleInput {
    /// Once: an ISO time, or a delay such as `20m`.
    pub at: Option<String>,
    pub every_ms: Option<u64>,
    /// A cron expression.
    pub expr: Option<String>,
    /// An IANA zone, for `at` and `expr`.
    pub tz: Option<String>,
    /// It follows from the other fields.
    #[schemars(skip)]
    pub kind: Option<String>,
}

impl ScheduleInput {
    /// A new expression keeps the zone of the `old` one, and a new zone keeps its expression.
    pub fn in_place_of(mut self, old: &Schedule) -> Self {
        if let (Schedule::Cron { expr, tz }, None, None) = (old, &self.at, self.every_ms) {
            self.expr.get_or_insert_with(|| expr.clone());
            self.tz.get_or_insert_with(|| tz.clone());
        }
        self
    }

    pub fn resolve(&self, now: Timestamp, shortest: Duration) -> Result<Schedule> {
        let Self { at, every_ms, expr, tz, .. } = self;
        if [at, expr, tz].into_iter().flatten().any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(Error::invalid_input(format!(
                "a schedule's text may have {MAX_TEXT_BYTES} bytes"
            )));
        }
        let zone = tz.as_deref().map(zone_named).transpose()?;
        let schedule = match (at, every_ms, expr) {
            (Some(at), None, None) => Schedule::At { at: time_of(at.trim(), zone, now)? },
            (None, Some(every_ms), None) => Schedule::Every { every_ms: *every_ms, anchor: now },
            (None, None, Some(expr)) => {
                let tz = zone.unwrap_or_else(TimeZone::system).iana_name().unwrap_or("UTC").into();
                Schedule::Cron { expr: text::one_line(expr), tz }
            }
            _ => {
                return Err(Error::invalid_input(
                    "give a schedule one of `at`, `everyMs` and `expr`",
                ));
            }
        };
        let never = || Error::invalid_input("that schedule has no time in the next century");
        let first =
            schedule.first(now)?.filter(|first| *first < now + LONGEST).ok_or_else(never)?;
        match schedule.next(first)? {
            Some(second) if second < first + shortest => Err(too_often(shortest)),
            _ => Ok(schedule),
        }
    }
}

impl Schedule {
    /// A one-shot that is overdue runs at once.
    pub fn first(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        match self {
            Self::At { at } => Ok(Some(*at)),
            _ => self.next(now),
        }
    }

    /// The first time of a repeating job behind `after`.
    pub fn next(&self, after: Timestamp) -> Result<Option<Timestamp>> {
        match self {
            Self::At { .. } => Ok(None),
            Self::Every { every_ms: 0, .. } => Err(too_often(Duration::from_secs(1))),
            Self::Every { every_ms, anchor } => {
                let passed = u64::try_from(after.duration_since(*anchor).as_millis()).unwrap_or(0);
                let offset = (passed / every_ms + 1).saturating_mul(*every_ms);
                Ok(anchor.checked_add(Duration::from_millis(offset)).ok())
            }
            Self::Cron { expr, tz } => {
                let after = Timestamp::from_second(after.as_second())
                    .unwrap_or(after)
                    .to_zoned_datetime(zone_named(tz)?);
                Ok(parse(expr)?
                    .find_next_occurrence(&after, false)
                    .ok()
                    .map(|next| next.timestamp()))
            }
        }
    }

    /// The zone by whose clocks it runs, or else this machine's.
    pub fn zone(&self) -> TimeZone {
        let named = if let Self::Cron { tz, .. } = self { zone_named(tz).ok() } else { None };
        named.unwrap_or_else(TimeZone::system)
    }

    pub fn repeats(&self) -> bool {
        !matches!(self, Self::At { .. })
    }

    /// Whether the two differ in more than when they were set.
    pub fn differs_from(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Every { every_ms: one, .. }, Self::Every { every_ms: other, .. }) => {
                one != other
            }
            _ => self != other,
        }
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::At { .. } => write!(out, "once"),
            Self::Every { every_ms, .. } => {
                write!(out, "every {:#}", SignedDuration::from_millis(*every_ms as i64))
            }
            Self::Cron { expr, tz } => write!(out, "{expr} ({tz})"),
        }
    }
}

/// Reads a length of time such as `90s`, `1h 30m` or `2 days`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let span = text.trim().trim_start_matches('+').to_lowercase().parse::<Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration
        .ok()
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| Error::invalid_input("write a length of time such as 90s, 10m, 2h or 1d"))
}

/// As in Vixie cron, a job at fixed times runs once when the clocks skip or repeat its hour.
fn parse(expr: &str) -> Result<Cron> {
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(expr).map_err(|_| {
        Error::invalid_input(format!(
            "`{expr}` is no cron expression; write five fields, such as `30 9 * * 1-5`: the minute (0-59), \
             the hour (0-23), the day (1-31), the month (1-12) and the weekday (0-7)"
        ))
    })
}

fn zone_named(name: &str) -> Result<TimeZone> {
    TimeZone::get(name.trim()).map_err(|_| {
        let is_meant = |zone: &String| {
            [&**zone, zone.rsplit('/').next().unwrap_or(zone)]
                .iter()
                .any(|known| is_near_miss(name.trim(), known))
        };
        let meant = jiff::tz::db().available().map(|zone| zone.to_string()).find(is_meant);
        let fix = meant.map_or("name one such as Europe/Berlin".into(), |zone| {
            format!("did you mean {zone}?")
        });
        Error::invalid_input(format!("there is no time zone `{name}`; {fix}"))
    })
}

/// As in OpenClaw, a time with neither an offset nor a zone is in UTC.
fn time_of(text: &str, zone: Option<TimeZone>, now: Timestamp) -> Result<Timestamp> {
    let on_the_clock = || {
        text.parse::<DateTime>()?
            .to_zoned_datetime(zone.unwrap_or(TimeZone::UTC))
            .map(|time| time.timestamp())
    };
    // `09:00:00` reads as a length of time too, but is meant as a time of day.
    let delay = parse_duration(text.strip_prefix("in ").unwrap_or(text))
        .ok()
        .filter(|_| !text.contains(':'));
    let time =
        text.parse().or_else(|_| on_the_clock()).ok().or_else(|| now.checked_add(delay?).ok());
    match time {
        Some(time) if time >= now - SLACK => Ok(time),
        Some(time) => {
            Err(Error::invalid_input(format!("{time:.0} has passed, since it is {now:.0} now")))
        }
        None => Err(Error::invalid_input(format!(
            "`{text}` is no time; write one such as {:.0}, or a delay such as 20m",
            now + SignedDuration::from_hours(24)
        ))),
    }
}

fn too_often(shortest: Duration) -> Error {
    Error::invalid_input(format!("a job's runs must be at least {} s apart", shortest.as_secs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(json: serde_json::Value, now: &str) -> Result<Schedule> {
        serde_json::from_value::<ScheduleInput>(json)
            .unwrap()
            .resolve(now.parse().unwrap(), Duration::from_secs(60))
    }

    fn times(expr: &str, now: &str) -> Vec<String> {
        let schedule =
            resolve(serde_json::json!({ "expr": expr, "tz": "Europe/Berlin" }), now).unwrap();
        let all = std::iter::successors(now.parse().ok(), |last| schedule.next(*last).unwrap());
        all.skip(1).take(3).map(|time| time.strftime("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_daily_job_runs_once_on_the_days_that_the_clocks_change() {
        assert_eq!(
            times("30 2 * * *", "2027-03-27T00:00:00Z"),
            ["27 01:30", "28 01:00", "29 00:30"]
        );
        assert_eq!(
            times("30 2 * * *", "2027-10-30T00:00:00Z"),
            ["30 00:30", "31 00:30", "01 01:30"]
        );
        assert_eq!(
            times("30 2,14 * * *", "2027-10-31T00:00:00.5Z"),
            ["31 00:30", "31 13:30", "01 01:30"]
        );
        assert_eq!(
            times("0 * * * *", "2027-10-30T23:30:00Z"),
            ["31 00:00", "31 01:00", "31 02:00"]
        );
    }

    #[test]
    fn a_day_of_the_month_and_a_weekday_each_suffice() {
        assert_eq!(
            times("0 9 13 * MON", "2027-01-10T00:00:00Z"),
            ["11 08:00", "13 08:00", "18 08:00"]
        );
    }

    #[test]
    fn an_interval_does_not_drift_and_skips_what_was_missed() {
        let schedule =
            resolve(serde_json::json!({ "everyMs": 600_000 }), "2027-01-01T00:00:00Z").unwrap();
        let next = schedule.next("2027-01-03T10:04:59Z".parse().unwrap()).unwrap().unwrap();
        assert_eq!(next.to_string(), "2027-01-03T10:10:00Z");
    }

    #[test]
    fn a_time_is_read_as_people_write_it() {
        let at = |at: &str, tz: Option<&str>| {
            let schedule =
                resolve(serde_json::json!({ "at": at, "tz": tz }), "2027-01-01T00:00:00Z");
            schedule.ok().map(|one| one.first(Timestamp::MIN).unwrap().unwrap().to_string())
        };
        for (text, tz) in [
            ("2027-01-01T08:00:00Z", None),
            (" 2027-01-01 08:00 ", None),
            ("2027-01-01T09:00+01:00", Some("Asia/Tokyo")),
            ("2027-01-01T09:00", Some("europe/berlin")),
            ("8h", None),
            ("in 8 Hours", None),
            ("+480m", None),
        ] {
            assert_eq!(at(text, tz).as_deref(), Some("2027-01-01T08:00:00Z"), "{text}");
        }
        for text in ["", "09:00", "09:00:00", "tomorrow", "2026-01-01", "-5m", "9999-01-01", "5"] {
            assert_eq!(at(text, None), None, "{text}");
        }
    }

    #[test]
    fn a_schedule_that_never_comes_or_comes_too_often_is_refused() {
        use serde_json::json;
        for (schedule, says) in [
            (json!({ "expr": "0 0 30 2 *" }), "no time"),
            (json!({ "expr": "* * * * * *" }), "60 s apart"),
            (json!({ "expr": "daily" }), "five fields"),
            (json!({ "expr": "0 9 * * *", "tz": "Mars/Olympus" }), "no time zone"),
            (json!({ "expr": "0 9 * * *", "tz": "Oslo" }), "mean Europe/Oslo"),
            (json!({ "expr": "0 9 * * *", "tz": "America/New York" }), "mean America/New_York"),
            (json!({ "everyMs": 0 }), "apart"),
            (json!({ "everyMs": u64::MAX }), "no time"),
            (json!({ "everyMs": 60_000, "at": "1h" }), "one of"),
        ] {
            let error = resolve(schedule, "2027-01-01T00:00:00Z").unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
    }
}
