//! Our share of EC2's token buckets, which the CSI driver and the rest of the account draw on too.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use crate::resize::ebs::Fault;

/// How long IAM's yes to one disk stands in for others while tokens are short.
const ALLOWED_FOR: Duration = Duration::from_secs(60);
const DRY_RUN_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Rate {
    pub burst: f64,
    pub per_second: f64,
}

impl Rate {
    /// AWS's defaults, per account, region and action.
    pub const MODIFY: Self = Self { burst: 50.0, per_second: 5.0 };
    pub const DESCRIBE: Self = Self { burst: 100.0, per_second: 20.0 };

    pub fn times(self, share: f64) -> Self {
        Self { burst: self.burst * share, per_second: self.per_second * share }
    }

    fn interval(self) -> Duration {
        Duration::from_secs_f64(self.per_second.recip())
    }

    pub fn bucket(self) -> DefaultDirectRateLimiter {
        let burst = NonZeroU32::new(self.burst as u32).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::with_period(self.interval()).unwrap_or(Quota::per_second(burst));
        RateLimiter::direct(quota.allow_burst(burst))
    }
}

pub struct ModifyBudget {
    bucket: DefaultDirectRateLimiter,
    interval: Duration,
    /// The latest time at which a caller was told to come back.
    last_turn: Mutex<Instant>,
    last_allowed: Mutex<Option<Instant>>,
}

impl ModifyBudget {
    pub fn new(share: f64) -> Self {
        let rate = Rate::MODIFY.times(share);
        Self {
            bucket: rate.bucket(),
            interval: rate.interval(),
            last_turn: Mutex::new(Instant::now()),
            last_allowed: Mutex::new(None),
        }
    }

    /// Each caller that is turned away gets a time of its own, or a thousand plans would wake for
    /// every token. Turns are overbooked twofold, since some are never taken up.
    pub fn reserve(&self) -> Result<(), Duration> {
        let Err(refusal) = self.bucket.check() else {
            return Ok(());
        };
        let now = Instant::now();
        let next_token = now + refusal.wait_time_from(self.bucket.clock().now());
        let mut last_turn = self.last_turn.lock();
        *last_turn = next_token.max(*last_turn + self.interval / 2);
        Err(*last_turn - now)
    }

    /// True with a token taken; false if the dry run is better left out.
    pub async fn admit_dry_run(&self) -> Result<bool, Fault> {
        let start = Instant::now();
        while start.elapsed() < DRY_RUN_PATIENCE {
            let just_allowed = self.last_allowed.lock().is_some_and(|time| time.elapsed() < ALLOWED_FOR);
            let plans_wait = *self.last_turn.lock() > Instant::now();
            if !(just_allowed && plans_wait) && self.bucket.check().is_ok() {
                return Ok(true);
            }
            if just_allowed {
                return Ok(false);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err(Fault::Throttled("Headroom's share of ModifyVolume calls (--ebs-api-share) is used up".into()))
    }

    pub fn record(&self, outcome: &Result<(), Fault>) {
        match outcome {
            Ok(()) => *self.last_allowed.lock() = Some(Instant::now()),
            Err(Fault::Denied(_)) => *self.last_allowed.lock() = None,
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn callers_beyond_the_burst_are_spread_over_the_time_that_tokens_take() {
        // Two tokens, then one every 5 s.
        let budget = ModifyBudget::new(0.04);
        let waits: Vec<_> = (0..102).filter_map(|_| budget.reserve().err()).collect();
        assert_eq!(waits.len(), 100);
        assert!((200..=255).contains(&waits[99].as_secs()), "{:?}", waits[99]);
    }

    #[tokio::test]
    async fn a_dry_run_is_left_out_only_when_tokens_are_short_and_iam_just_said_yes() {
        let budget = ModifyBudget::new(0.04);
        budget.record(&Ok(()));
        assert_eq!(budget.admit_dry_run().await, Ok(true));
        assert_eq!(budget.admit_dry_run().await, Ok(true));
        assert_eq!(budget.admit_dry_run().await, Ok(false));
        budget.record(&Err(Fault::Denied(String::new())));
        assert_ne!(budget.admit_dry_run().now_or_never(), Some(Ok(false)));
    }
}
