//! A leaky bucket.

use std::time::{Duration, Instant};

pub const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Bucket {
    level: f64,
    at: Option<Instant>,
}

/// `size` drains away in `period`.
#[derive(Clone, Copy)]
pub struct Rate {
    pub size: f64,
    pub period: Duration,
}

impl Rate {
    pub fn per_minute(limit: u64) -> Self {
        Self { size: limit as f64, period: MINUTE }
    }
}

impl Bucket {
    /// The level is capped at twice the size, so that an excess drains within one period.
    pub fn add(&mut self, amount: f64, rate: Rate, now: Instant) {
        *self =
            Self { level: (self.level(rate, now) + amount).min(2.0 * rate.size), at: Some(now) };
    }

    /// How long to wait until `amount` fits, or `None` if it fits now.
    pub fn wait_for(&self, amount: f64, rate: Rate, now: Instant) -> Option<Duration> {
        let excess = self.level(rate, now) + amount - rate.size;
        (excess > 0.0).then(|| rate.period.mul_f64((excess / rate.size).min(1.0)))
    }

    pub fn drained_at(&self, rate: Rate, now: Instant) -> Instant {
        now + rate.period.mul_f64(self.level(rate, now) / rate.size.max(1.0))
    }

    fn level(&self, rate: Rate, now: Instant) -> f64 {
        let passed = self.at.map_or(0.0, |at| now.duration_since(at).div_duration_f64(rate.period));
        (self.level - passed * rate.size).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_drains_at_its_rate_and_no_debt_outlasts_a_period() {
        let (rate, start) = (Rate { size: 60.0, period: Duration::from_secs(60) }, Instant::now());
        let mut bucket = Bucket::default();
        bucket.add(60.0, rate, start);
        let wait = |bucket: &Bucket, seconds| {
            bucket.wait_for(1.0, rate, start + Duration::from_secs(seconds))
        };
        assert_eq!([wait(&bucket, 0), wait(&bucket, 2)], [Some(Duration::from_secs(1)), None]);
        bucket.add(1e9, rate, start);
        assert_eq!([wait(&bucket, 0), wait(&bucket, 62)], [Some(rate.period), None]);
        assert_eq!(bucket.wait_for(1.0, Rate { size: 0.0, ..rate }, start), Some(rate.period));
    }
}
