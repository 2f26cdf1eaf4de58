//! Whether a volume grows, and by how much. Pure: no client, no clock, no `async`.
//!
//! The service and the backtest both call [`decide`]. It keeps the figures that can be [`trust`]ed, makes a
//! [`forecast`] of each claim's bytes and inodes, takes the greatest [`need`], and fits that to the [`room`]
//! and to the [`disk`].

mod disk;
mod forecast;
mod history;
mod input;
mod judged;
mod need;
mod outcome;
mod reading;
mod room;
mod settings;
#[cfg(test)]
mod tests;
mod trust;
mod why;

use jiff::Timestamp;

pub use self::{
    disk::Disk,
    history::{History, Sample},
    input::{Before, Claim, Growth, Limit, Volume},
    outcome::{Decision, Fullest, Grow, Hold, Trigger, Verdict, Warning},
    reading::{Gauge, Reading, Trend},
    settings::{Settings, Step, Window},
};
use self::{judged::Judged, why::Grounds};

pub fn decide<'a>(settings: &Settings, volume: &Volume<'a>, now: Timestamp) -> Decision<'a> {
    let in_use = || volume.claims.iter().filter(|claim| claim.in_use);
    let resizing = volume.growths.iter().any(|growth| growth.ended.is_none())
        || in_use().any(|claim| claim.requested > claim.capacity && claim.capacity.bytes() > 0);

    let (mut neediest, mut doubt, mut claims_without_figures) = (None::<Judged>, None, 0);
    for claim in in_use() {
        match trust::trusted(claim, volume.growths, now) {
            Ok(reading) => {
                let gauges = Judged::gauges(settings, volume, claim, reading, now);
                neediest = neediest.into_iter().chain(gauges).max_by(Judged::compare);
            }
            Err(hold) => {
                claims_without_figures += 1;
                doubt = doubt.filter(|&known| known != Hold::NoFigures).or(Some(hold));
            }
        }
    }

    let mut decision = Decision {
        verdict: Verdict::Hold(doubt.unwrap_or(Hold::NoFigures)),
        next: None,
        fullest: neediest.as_ref().map(Judged::fullest),
        claims_without_figures,
        warning: None,
        grounds: Grounds::unknown(now),
    };
    if let Some(judged) = neediest {
        (decision.verdict, decision.next) = judged.next();
        decision.warning = judged.warning(decision.verdict, decision.next);
        decision.grounds = judged.grounds();
    }
    if resizing {
        (decision.verdict, decision.next) = (Verdict::Hold(Hold::Resizing), None);
        decision.warning = decision.warning.filter(|warning| matches!(warning, Warning::NearCap { .. }));
    }
    decision
}
