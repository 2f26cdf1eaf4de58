//! Whether a claim's figures can be decided on. Figures from before a growth must never cause another.

use jiff::Timestamp;

use super::{Claim, Gauge, Growth, Hold, Reading};

/// In seconds.
const OLDEST: i64 = 600;
/// A kubelet measures a volume every one to two minutes, and Prometheus dates the figures by its scrape.
const KUBELET_LAG: i64 = 120;
/// A journal or a log takes up to this much, however small the disk is.
const FIXED_OVERHEAD: f64 = (128 << 20) as f64;

pub(super) fn trusted<'a>(
    claim: &Claim<'a>,
    growths: &[Growth],
    now: Timestamp,
) -> Result<&'a Reading, Hold> {
    let whole = |reading: &&Reading| reading.bytes.total() > 0 && claim.capacity.bytes() > 0;
    let reading = claim.reading.filter(whole).ok_or(Hold::NoFigures)?;
    if reading.filesystem_bytes as f64 > 1.1 * claim.capacity.bytes() as f64 {
        return Err(Hold::SharedFilesystem);
    }
    // The last growth may have stopped before it came to this claim.
    let reached_it = growths.iter().rfind(|growth| growth.to <= claim.capacity);
    let current = now.as_second() - reading.taken.as_second() <= OLDEST
        && spans(reading, claim, 0.7)
        && claim.capacity_time.is_none_or(|time| {
            reading.taken.as_second() - time.as_second() >= KUBELET_LAG || spans(reading, claim, 0.97)
        })
        && growths.last().into_iter().chain(reached_it).all(|growth| shows(reading, claim, growth));
    if current { Ok(reading) } else { Err(Hold::StaleFigures) }
}

fn spans(reading: &Reading, claim: &Claim, share: f64) -> bool {
    reading.filesystem_bytes as f64 + FIXED_OVERHEAD >= share * claim.capacity.bytes() as f64
}

fn shows(reading: &Reading, claim: &Claim, growth: &Growth) -> bool {
    let Some(ended) = growth.ended else { return true };
    let since = reading.taken.as_second() - ended.as_second();
    match growth.before {
        _ if reading.taken < ended => false,
        // The plan failed, or left this claim as it was.
        _ if claim.capacity < growth.to => since >= KUBELET_LAG,
        // Used plus free bytes also move with no growth: on btrfs and ZFS, or where root takes reserved blocks.
        Some(before) => {
            let step =
                growth.to.minus(before.capacity).bytes() as f64 / before.capacity.bytes().max(1) as f64;
            reading.bytes.total() as f64 > before.usable.bytes() as f64 * (1.0 + step / 2.0)
                && (reading.bytes.free > 0 || since >= KUBELET_LAG)
        }
        // Someone else asked, so only the filesystem's size can tell. A day later, a small one is just small.
        None => {
            reading.filesystem_bytes as f64 >= 0.97 * claim.capacity.bytes() as f64
                || since >= KUBELET_LAG && spans(reading, claim, 0.92)
                || since >= 86_400
        }
    }
}

/// False once a growth has brought no inodes. Some filesystems have a fixed number, and some drivers report
/// none free whatever the size.
pub(super) fn growth_adds_inodes(now: &Gauge, growths: &[Growth]) -> bool {
    let before = growths.iter().rev().find_map(|growth| growth.before?.inodes);
    now.total() > 0 && before.is_none_or(|(all, free)| now.total() > all && (free > 0 || now.free > 0))
}
