//! How much one caller may ask of one replica. Past a limit the answer is a refusal, never a queue.

use std::{net::IpAddr, num::NonZeroU32, sync::Arc, time::Duration};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};

use super::denial::Denial;
use crate::transport::{Slot, Slots};

/// A caller who was quiet may use this many seconds of its rate at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(5).unwrap();

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits for each caller (0 turns one off)")]
pub struct LimitArgs {
    /// Calls a second, with bursts of five times as many
    #[arg(long, env = "HEADROOM_RATE_LIMIT", default_value_t = 200, value_name = "N")]
    rate_limit: u32,

    /// Calls under way at once, not counting watches
    #[arg(long, env = "HEADROOM_MAX_CALLS", default_value_t = 128, value_name = "N")]
    max_calls: usize,

    /// WatchPlan and WatchBatch streams open at once
    #[arg(long, env = "HEADROOM_MAX_WATCHES", default_value_t = 512, value_name = "N")]
    max_watches: usize,

    /// Connections open at once from one address
    #[arg(long, env = "HEADROOM_MAX_CONNECTIONS", default_value_t = 256, value_name = "N")]
    pub max_connections: usize,
}

/// Whom a call is counted against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Account {
    User(String),
    /// A caller who has no name, or none yet.
    Address(IpAddr),
    /// Health and reflection from an address. They must go on while its other calls are refused.
    Open(IpAddr),
}

pub struct Limits {
    args: LimitArgs,
    rate: Option<Arc<DefaultKeyedRateLimiter<Account>>>,
    calls: Slots<Account>,
    watches: Slots<Account>,
}

impl Limits {
    pub fn new(args: &LimitArgs) -> Self {
        let rate = NonZeroU32::new(args.rate_limit).map(|rate| {
            let quota = Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS));
            let limiter = Arc::new(RateLimiter::keyed(quota));
            tokio::spawn(forget_quiet_callers(limiter.clone()));
            limiter
        });
        Self {
            args: args.clone(),
            rate,
            calls: Slots::new(args.max_calls),
            watches: Slots::new(args.max_watches),
        }
    }

    pub fn check_rate(&self, account: &Account) -> Result<(), Denial> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.check_key(account).map_err(|until| Denial::RateLimited {
            limit: self.args.rate_limit,
            wait: until.wait_time_from(rate.clock().now()),
        })
    }

    /// Health and reflection have streams, which count as watches do, and no rate.
    pub fn admit_open(&self, address: IpAddr) -> Result<Slot<Account>, Denial> {
        self.admit_stream(Account::Open(address))
    }

    /// The call counts as under way until the slot is dropped.
    pub fn admit(&self, account: Account, watch: bool) -> Result<Slot<Account>, Denial> {
        self.check_rate(&account)?;
        if watch {
            self.admit_stream(account)
        } else {
            self.calls.take(account).ok_or(Denial::TooManyCalls { limit: self.args.max_calls })
        }
    }

    fn admit_stream(&self, account: Account) -> Result<Slot<Account>, Denial> {
        self.watches.take(account).ok_or(Denial::TooManyWatches { limit: self.args.max_watches })
    }
}

async fn forget_quiet_callers(limiter: Arc<DefaultKeyedRateLimiter<Account>>) {
    loop {
        tokio::time::sleep(Duration::from_secs(60)).await;
        limiter.retain_recent();
        limiter.shrink_to_fit();
    }
}
