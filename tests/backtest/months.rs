//! Simulated months of use, at 5-minute steps. A seed always gives the same month.

use fastrand::Rng;

pub const STEP: u64 = 300;
const HOURS: f64 = 30.0 * 24.0;
const GIB: f64 = (1u64 << 30) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Steady,
    Compounding,
    Sawtooth,
    Imports,
    Runaway,
    Flat,
}

pub const KINDS: [Kind; 6] =
    [Kind::Steady, Kind::Compounding, Kind::Sawtooth, Kind::Imports, Kind::Runaway, Kind::Flat];

pub struct Month {
    pub gib: u64,
    /// The bytes that the workload wants at each step.
    pub used: Vec<u64>,
}

/// What the months of one set have in common. Shares are of the disk's first size.
#[derive(Clone, Copy)]
pub struct Mix {
    /// Gives a disk's GiB.
    pub disk: fn(&mut Rng) -> f64,
    /// The largest standard deviation of a month's noise.
    pub noise: f64,
    /// The largest height of a sawtooth.
    pub tooth: f64,
    /// The largest growth in a day beneath a sawtooth or a burst.
    pub drift: f64,
}

/// Disks from 50 to 2,000 GiB, each doubling as likely as the next.
pub const USUAL: Mix =
    Mix { disk: |rng| 50.0 * 40f64.powf(rng.f64()), noise: 0.003, tooth: 0.3, drift: 0.005 };

impl Mix {
    pub fn month(&self, kind: Kind, seed: u64) -> Month {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ kind as u64);
        let gib = (self.disk)(&mut rng).round();
        let mut between = |least: f64, most: f64| least + (most - least) * rng.f64();
        let (start, noise, drift) = (between(0.4, 0.65), between(0.0, self.noise), between(0.0, self.drift));
        let ramp = |hour: f64, from: f64, hours: f64| ((hour - from) / hours).clamp(0.0, 1.0);

        let added: Box<dyn Fn(f64) -> f64> = match kind {
            Kind::Steady => {
                let a_day = between(0.005, 0.03);
                Box::new(move |hour| a_day * hour / 24.0)
            }
            Kind::Compounding => {
                let a_day = between(1.01, 1.05);
                Box::new(move |hour| start * (a_day.powf(hour / 24.0) - 1.0))
            }
            Kind::Sawtooth => {
                let height = between(0.05, self.tooth);
                Box::new(move |hour| height * (hour / 6.0).fract() + 2.0 * drift * hour / 24.0)
            }
            Kind::Imports => {
                let imports =
                    [(); 3].map(|()| (between(0.1, 0.6), between(0.0, HOURS - 6.0), between(1.0, 6.0)));
                Box::new(move |hour| {
                    let imported = imports.map(|(share, from, hours)| share * ramp(hour, from, hours));
                    imported.iter().sum::<f64>() + drift * hour / 24.0
                })
            }
            Kind::Runaway => {
                let (an_hour, from, hours) =
                    (between(0.05, 0.2), between(0.0, HOURS - 24.0), between(4.0, 12.0));
                let released = from + hours + between(0.0, 6.0);
                Box::new(move |hour| {
                    let log = if hour < released { an_hour * hours * ramp(hour, from, hours) } else { 0.0 };
                    log + drift * hour / 24.0
                })
            }
            Kind::Flat => Box::new(|_| 0.0),
        };
        let used = (0..=HOURS as u64 * 3600 / STEP).map(|step| {
            // Three uniform draws add up to nearly a normal one.
            let jitter = noise * (between(-1.0, 1.0) + between(-1.0, 1.0) + between(-1.0, 1.0));
            ((start + added((step * STEP) as f64 / 3600.0) + jitter) * gib * GIB) as u64
        });
        Month { gib: gib as u64, used: used.collect() }
    }
}
