//! Makes a [`Reading`] out of plain samples, in bounded space. Prometheus does the same with queries.

use jiff::Timestamp;

use super::{Gauge, Reading, Trend};

const BLOCKS_A_DAY: usize = (86_400 / Trend::BLOCK) as usize;
/// The current block, and the whole ones before it.
const BLOCKS: usize = 1 + Trend::DAYS * BLOCKS_A_DAY;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub taken: Timestamp,
    pub filesystem_bytes: u64,
    pub used_bytes: u64,
    pub free_bytes: u64,
    /// Used and free.
    pub inodes: Option<(u64, u64)>,
}

/// Used bytes and used inodes. NaN is unknown, which `f32::max` passes over.
type Used = [f32; 2];
const UNKNOWN: Used = [f32::NAN; 2];

impl Sample {
    fn used(&self) -> Used {
        [self.used_bytes as f32, self.inodes.map_or(f32::NAN, |(used, _)| used as f32)]
    }
}

#[derive(Clone, Copy, Debug)]
struct Point {
    /// Seconds before the latest sample.
    age: u32,
    used: Used,
}

#[derive(Clone, Debug)]
pub struct History {
    latest: Option<Sample>,
    /// Earlier samples, oldest first, back to just beyond the longest span.
    points: Vec<Point>,
    /// The highest use in each block, the current one first.
    peaks: [Used; BLOCKS],
}

impl Default for History {
    fn default() -> Self {
        Self { latest: None, points: Vec::new(), peaks: [UNKNOWN; BLOCKS] }
    }
}

impl History {
    /// Ignores a sample that is no later than the last.
    pub fn record(&mut self, sample: Sample) {
        if let Some(last) = self.latest {
            let (then, now) = (last.taken.as_second(), sample.taken.as_second());
            if now <= then {
                return;
            }
            let blocks = (Trend::block(now) - Trend::block(then)).min(BLOCKS as i64) as usize;
            self.peaks.rotate_right(blocks);
            self.peaks[..blocks].fill(UNKNOWN);
            self.push(last.used(), u32::try_from(now - then).unwrap_or(u32::MAX));
        }
        let [bytes, inodes] = sample.used();
        self.peaks[0] = [self.peaks[0][0].max(bytes), self.peaks[0][1].max(inodes)];
        self.latest = Some(sample);
    }

    /// Keeps fewer points the older they are: one a minute, one in five minutes, then one in two hours.
    fn push(&mut self, used: Used, elapsed: u32) {
        let [_, short, _, hour, longest] = Trend::SPANS.map(|span| span as u32);
        self.points.reserve_exact(1);
        self.points.push(Point { age: 0, used });
        let mut kept: Option<u32> = None;
        self.points.retain_mut(|point| {
            point.age = point.age.saturating_add(elapsed);
            let spacing = match point.age {
                age if age > hour + short => 2 * hour,
                age if age > short => 270,
                _ => 50,
            };
            let keep = kept.is_none_or(|older| older - point.age >= spacing);
            kept = if keep { Some(point.age) } else { kept };
            keep
        });
        let beyond = self.points.iter().take_while(|point| point.age >= longest).count();
        self.points.drain(..beyond.saturating_sub(1));
    }

    pub fn reading(&self) -> Option<Reading> {
        let latest = self.latest?;
        let gauge = |which, used, free| Gauge { used, free, trend: self.trend(which, latest.used()[which]) };
        Some(Reading {
            taken: latest.taken,
            filesystem_bytes: latest.filesystem_bytes,
            bytes: gauge(0, latest.used_bytes, latest.free_bytes),
            inodes: latest.inodes.map(|(used, free)| gauge(1, used, free)),
        })
    }

    fn trend(&self, which: usize, used: f32) -> Trend {
        let rise = |span: i64| {
            let index = self.points.iter().rposition(|point| i64::from(point.age) >= span)?;
            let before = self.points[index];
            let (age, after) = self.points.get(index + 1).map_or((0, used), |it| (it.age, it.used[which]));
            let part = (i64::from(before.age) - span) as f32 / (before.age - age) as f32;
            Some(used - (before.used[which] + (after - before.used[which]) * part))
        };
        let peak = |day: usize| {
            let blocks = self.peaks[1 + day * BLOCKS_A_DAY..].iter().take(BLOCKS_A_DAY);
            Some(blocks.fold(f32::NAN, |peak, block| peak.max(block[which]))).filter(|peak| !peak.is_nan())
        };
        let gap = self.points.last().map(|point| point.age);
        Trend {
            rises: Trend::SPANS.map(|span| rise(span).unwrap_or(0.0).max(0.0)),
            peaks: std::array::from_fn(peak),
            gap: gap.filter(|&gap| i64::from(gap) > Trend::SPANS[0]).unwrap_or(0),
        }
    }
}
