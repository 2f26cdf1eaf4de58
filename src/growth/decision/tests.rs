use jiff::{SignedDuration, civil::time, tz::TimeZone};

use super::*;
use crate::resize::size::Size;

const GI: f64 = (1u64 << 30) as f64;
/// Friday, 15 January 2027, 08:00 UTC.
const NOW: i64 = 1_800_000_000;

fn at(hours: f64) -> Timestamp {
    Timestamp::from_second(NOW + (hours * 3600.0) as i64).unwrap()
}

fn gi(gib: u64) -> Size {
    Size::from_gib(gib)
}

/// Five days of a filesystem of `gib`, sampled every `step` seconds. `used` takes hours from now, and gives GiB.
fn sampled(step: usize, gib: f64, used: impl Fn(f64) -> f64) -> Reading {
    let mut history = History::default();
    for second in (-5 * 86_400..=0).step_by(step) {
        let (size, used) = ((gib * GI) as u64, (used(second as f64 / 3600.0) * GI) as u64);
        let taken = Timestamp::from_second(NOW + second).unwrap();
        history.record(Sample {
            taken,
            filesystem_bytes: size,
            used_bytes: used,
            free_bytes: size - used,
            inodes: None,
        });
    }
    history.reading().unwrap()
}

fn flat(used: f64, gib: f64) -> Reading {
    sampled(3600, gib, |_| used)
}

/// Rises by `an_hour` for the last `hours`, to `used`.
fn burst(used: f64, gib: f64, an_hour: f64, hours: f64) -> Reading {
    sampled(300, gib, |hour| used + an_hour * hour.max(-hours))
}

fn grown(hours_ago: f64, from: u64, to: u64) -> Growth {
    Growth {
        asked: at(-hours_ago),
        ended: Some(at(0.05 - hours_ago)),
        to: gi(to),
        before: Some(Before { capacity: gi(from), usable: gi(from), inodes: None }),
    }
}

struct Case {
    settings: Settings,
    /// Each claim's GiB and figures.
    claims: Vec<(u64, Option<Reading>)>,
    growths: Vec<Growth>,
    capacity_time: Option<Timestamp>,
    volume: Volume<'static>,
}

struct Decided {
    verdict: Verdict,
    next: Option<Grow>,
    warning: Option<Warning>,
    missing: usize,
    why: String,
    warning_text: String,
}

impl Case {
    fn new(gib: u64, reading: Reading) -> Self {
        let volume = Volume {
            claims: &[],
            growths: &[],
            disk: Disk::Other,
            ceilings: &[],
            quota_room: None,
            usd_per_gib: None,
            spent_usd: 0.0,
        };
        Self {
            settings: Settings::new(gi(16_384)),
            claims: vec![(gib, Some(reading))],
            growths: vec![],
            capacity_time: None,
            volume,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn on_ebs(self, growths: &[Growth]) -> Self {
        self.with(|case| (case.volume.disk, case.growths) = (Disk::Ebs, growths.into()))
    }

    fn decide(&self) -> Decided {
        let claims =
            self.claims.iter().zip(["data-0", "data-1", "data-2"]).map(|((gib, reading), name)| Claim {
                name,
                requested: gi(*gib),
                capacity: gi(*gib),
                in_use: true,
                capacity_time: self.capacity_time,
                reading: reading.as_ref(),
            });
        let claims: Vec<_> = claims.collect();
        let it = decide(
            &self.settings,
            &Volume { claims: &claims, growths: &self.growths, ..self.volume },
            at(0.0),
        );
        let (why, warning_text) = (it.why(), it.warning_text().unwrap_or_default());
        let missing = it.claims_without_figures;
        Decided { verdict: it.verdict, next: it.next, warning: it.warning, missing, why, warning_text }
    }

    /// The GiB that it grows to, or why it does not.
    fn outcome(&self) -> Result<u64, Hold> {
        match self.decide() {
            Decided { verdict: Verdict::Hold(hold), .. } => Err(hold),
            Decided { next, .. } => Ok(next.unwrap().to.gib()),
        }
    }
}

#[test]
fn a_volume_grows_at_its_threshold_and_says_why() {
    assert_eq!(Case::new(100, flat(89.9, 100.0)).outcome(), Err(Hold::EnoughRoom));
    assert_eq!(
        Case::new(100, flat(90.0, 100.0)).decide().why,
        "Claim data-0 is 90% full (90.0Gi of 100.0Gi, threshold 90%), so it grows to 104Gi."
    );
    let lower = Case::new(100, flat(84.0, 100.0)).with(|case| case.settings.threshold_percent = 70);
    assert!((120..=121).contains(&lower.outcome().unwrap()));
    // A full disk hides how much is wanted.
    assert_eq!(Case::new(100, flat(100.0, 100.0)).outcome(), Ok(150));
}

#[test]
fn the_trend_says_when_the_next_growth_comes_and_how_large_it_is() {
    let steady = || Case::new(100, sampled(300, 100.0, |hour| 80.0 + hour / 12.0));
    let decided = steady().decide();
    assert!(decided.next.unwrap().at.duration_since(at(120.0)).abs() < SignedDuration::from_mins(1));
    assert!(decided.why.contains("gains 2.0Gi a day, so in about"), "{}", decided.why);
    let monthly = steady().with(|case| case.settings.lasts = SignedDuration::from_hours(720));
    assert_eq!(monthly.decide().next.unwrap().to, gi(167));
}

#[test]
fn neither_a_sawtooth_nor_one_jump_nor_an_import_of_yesterday_is_taken_for_growth() {
    let sawtooth = sampled(300, 100.0, |hour| 55.0 + 6.0 * (hour - 0.05).rem_euclid(6.0));
    assert_eq!(Case::new(100, sawtooth).outcome(), Ok(104));
    let jump = sampled(60, 100.0, |hour| if hour > -0.05 { 85.0 } else { 40.0 });
    assert_eq!(Case::new(100, jump).outcome(), Err(Hold::EnoughRoom));
    let import = sampled(300, 100.0, |hour| 40.0 + 10.0 * (hour + 28.0).clamp(0.0, 4.5));
    assert_eq!(Case::new(100, import).decide().next, None);
}

#[test]
fn a_disk_that_would_fill_before_a_later_resize_grows_below_its_threshold() {
    let decided = Case::new(100, burst(80.0, 100.0, 100.0, 0.5)).decide();
    assert_eq!((decided.verdict, decided.next.unwrap().trigger), (Verdict::Grow, Trigger::FillingFast));
    assert_eq!(Case::new(100, burst(80.0, 100.0, 20.0, 0.5)).outcome(), Err(Hold::EnoughRoom));
}

#[test]
fn the_last_of_four_modifications_lasts_until_ebs_takes_another() {
    let growths = [grown(7.0, 60, 70), grown(5.0, 70, 80), grown(3.0, 80, 90), grown(1.0, 90, 100)];
    let after = |growths| Case::new(100, burst(97.0, 100.0, 5.0, 8.0)).on_ebs(growths);
    assert!(after(&[]).outcome().unwrap() < 115);
    assert!(after(&growths[1..]).outcome().unwrap() >= 97 + 5 * 19);
    assert_eq!(after(&growths).outcome(), Err(Hold::DiskBusy));
    assert!((at(17.0)..at(17.01)).contains(&after(&growths).decide().next.unwrap().at));
}

#[test]
fn a_disk_that_is_probably_still_optimizing_is_asked_only_when_it_is_about_to_be_full() {
    let outcome = |reading| Case::new(2000, reading).on_ebs(&[grown(2.0, 1900, 2000)]).outcome();
    assert_eq!(outcome(flat(1850.0, 2000.0)), Err(Hold::DiskBusy));
    assert!(outcome(burst(1990.0, 2000.0, 100.0, 3.0)).is_ok());
}

#[test]
fn on_ebs_a_fast_rise_may_pass_the_threshold_by_six_points() {
    let rising = |used| Case::new(100, burst(used, 100.0, 4.0, 2.0));
    assert!(rising(90.5).outcome().is_ok());
    assert_eq!(rising(95.5).on_ebs(&[]).outcome(), Err(Hold::EnoughRoom));
    assert!(rising(96.5).on_ebs(&[]).outcome().is_ok());
    assert!(Case::new(100, burst(90.01, 100.0, 0.1, 100.0)).on_ebs(&[]).outcome().is_ok());
}

#[test]
fn inodes_count_like_bytes_unless_there_are_none() {
    let with = |used, free| {
        Case::new(
            100,
            Reading { inodes: Some(Gauge { used, free, ..Gauge::default() }), ..flat(10.0, 100.0) },
        )
    };
    assert_eq!(
        with(950, 50).decide().why,
        "Claim data-0 has used 95% of its inodes (threshold 90%), so it grows to 106Gi."
    );
    assert_eq!(with(0, 0).outcome(), Err(Hold::EnoughRoom));
}

#[test]
fn the_fullest_replica_decides_and_one_without_figures_is_counted() {
    let three = Case::new(100, flat(10.0, 100.0))
        .with(|case| case.claims.extend([(100, Some(flat(95.0, 100.0))), (100, None)]));
    assert_eq!((three.outcome(), three.decide().missing), (Ok(106), 1));
    assert!(three.decide().why.starts_with("Claim data-1 "));
    assert_eq!(three.with(|case| case.claims = vec![(100, None)]).outcome(), Err(Hold::NoFigures));

    let drifted =
        Case::new(100, flat(95.0, 100.0)).with(|case| case.claims.push((200, Some(flat(95.0, 200.0)))));
    assert_eq!((drifted.outcome(), drifted.decide().next.unwrap().before.usable), (Ok(200), gi(100)));
}

#[test]
fn figures_that_do_not_show_the_last_growth_never_cause_another() {
    let (old, new) = (flat(95.0, 100.0), flat(100.0, 106.0));
    let after = |growth, reading| Case::new(106, reading).with(|case| case.growths = vec![growth]).outcome();
    assert!(after(grown(0.1, 100, 106), new).is_ok());
    assert_eq!(after(Growth { ended: None, ..grown(0.1, 100, 106) }, new), Err(Hold::Resizing));
    for (growth, reading) in [
        (grown(0.1, 100, 106), old),
        (grown(1000.0, 100, 106), old),
        // On ZFS the total drifts.
        (grown(0.1, 100, 106), flat(95.0, 101.0)),
        (grown(0.1, 100, 106), Reading { filesystem_bytes: new.filesystem_bytes, ..old }),
        (grown(0.1, 100, 106), Reading { taken: at(-0.08), ..new }),
        (grown(5.0, 100, 106), Reading { taken: at(-0.2), ..new }),
        (Growth { before: None, ..grown(0.06, 100, 106) }, old),
        (Growth { before: None, ..grown(5.0, 90, 106) }, flat(88.0, 90.0)),
    ] {
        assert_eq!(after(growth, reading), Err(Hold::StaleFigures), "{growth:?} {reading:?}");
    }
    assert_eq!(Case::new(10, flat(950.0, 1000.0)).outcome(), Err(Hold::SharedFilesystem));
}

#[test]
fn figures_from_before_someone_elses_resize_cause_no_growth() {
    let after = |hours_ago: f64, reading| {
        Case::new(140, reading).with(|case| case.capacity_time = Some(at(-hours_ago))).outcome()
    };
    assert_eq!(after(0.01, flat(93.0, 100.0)), Err(Hold::StaleFigures));
    assert!(after(0.01, flat(133.0, 140.0)).is_ok());
    assert!(after(1.0, flat(118.0, 125.0)).is_ok(), "a filesystem with much overhead");
}

#[test]
fn inodes_that_the_last_growth_did_not_add_to_cause_no_other() {
    let after = |before, (used, free)| {
        let inodes = Some(Gauge { used, free, ..Gauge::default() });
        let before = Some(Before { capacity: gi(100), usable: gi(100), inodes: Some(before) });
        Case::new(150, Reading { inodes, ..flat(1.0, 150.0) })
            .with(|case| case.growths = vec![Growth { before, ..grown(1.0, 100, 150) }])
            .outcome()
    };
    assert_eq!(after((1000, 50), (950, 50)), Err(Hold::EnoughRoom), "a fixed number");
    assert_eq!(after((1000, 0), (1500, 0)), Err(Hold::EnoughRoom), "none free at any size");
    assert!(after((1000, 0), (1450, 50)).is_ok());
}

#[test]
fn an_open_window_grows_nothing_for_a_burst_and_only_once_for_a_trend() {
    let window = Window { days: vec![], start: time(7, 0, 0, 0), end: time(9, 0, 0, 0), zone: TimeZone::UTC };
    let outcome = |gib, reading| {
        Case::new(gib, reading).with(|case| case.settings.window = Some(window.clone())).outcome()
    };
    assert_eq!(outcome(100, burst(50.0, 100.0, 5.0, 2.0)), Err(Hold::EnoughRoom));
    for a_day in [1.0, 3.0, 9.0] {
        let steady = |gib: u64| sampled(300, gib as f64, |hour| 89.5 + a_day * hour / 24.0);
        let grown = outcome(100, steady(100)).unwrap();
        assert_eq!(outcome(grown, steady(grown)), Err(Hold::EnoughRoom), "{a_day}");
    }
}

#[test]
fn it_takes_what_fits_and_names_the_limit() {
    type Limiter = fn(&mut Case, u64);
    let limits: [(Limit, Limiter); 3] = [
        (Limit::MaxSize, |case, room| case.settings.max_size = gi(100 + room)),
        (Limit::Quota, |case, room| case.volume.quota_room = Some(gi(2 * room + 1))),
        (Limit::Budget, |case, room| {
            case.settings.monthly_budget_usd = Some(10.0 + 0.16 * room as f64);
            (case.volume.usd_per_gib, case.volume.spent_usd) = (Some(0.08), 10.0);
        }),
    ];
    let two = || Case::new(100, flat(99.0, 100.0)).with(|case| case.claims.push((100, None)));
    for (limit, set) in limits {
        let some = two().with(|case| set(case, 3)).decide();
        assert_eq!(some.next.map(|grow| (grow.to, grow.limited_by)), Some((gi(103), Some(limit))));
        assert!(some.why.contains("103Gi, which is all that"), "{}", some.why);
        let none = two().with(|case| set(case, 0)).decide();
        assert_eq!(none.verdict, Verdict::Hold(Hold::Limited(limit)));
        assert!(matches!(none.warning, Some(Warning::AtCap { limit: named, .. }) if named == limit));
    }
    let stepped = two().with(|case| case.settings.max_step = Some(Step::Percent(2)));
    assert_eq!((stepped.outcome(), stepped.decide().warning), (Ok(102), None));
    assert_eq!(two().with(|case| case.settings.monthly_budget_usd = Some(5.0)).outcome(), Err(Hold::NoPrice));
    // 110G is 102.4Gi, which EBS would make 103Gi.
    let decimal = two().with(|case| case.settings.max_size = Size::from_bytes(110_000_000_000));
    assert_eq!(decimal.on_ebs(&[]).outcome(), Ok(102));
}

#[test]
fn people_are_warned_days_before_a_trend_reaches_the_cap_and_hours_before_a_runaway() {
    let capped = |reading| Case::new(100, reading).with(|case| case.settings.max_size = gi(200)).decide();
    assert_eq!(capped(sampled(300, 100.0, |hour| 50.0 + hour / 24.0)).warning, None);
    assert_eq!(
        capped(burst(55.0, 100.0, 10.0, 2.0)).warning_text,
        "Claim data-0 is 55% full (55.0Gi of 100.0Gi, threshold 90%) and gains 10.0Gi an hour, and under the \
         policy's maxSize it can grow only to 200Gi, where it will be full in about 14h; raise that limit or \
         free some space."
    );
    let steady = Case::new(100, sampled(300, 100.0, |hour| 70.0 + hour / 4.0));
    assert!(steady.with(|case| case.settings.max_size = gi(110)).decide().warning.is_some());
}

#[test]
fn only_growth_that_is_not_urgent_waits_for_the_window() {
    let between = |start, end, reading| {
        let window = Window {
            days: vec![],
            start: time(start, 0, 0, 0),
            end: time(end, 0, 0, 0),
            zone: TimeZone::UTC,
        };
        Case::new(100, reading).with(|case| case.settings.window = Some(window))
    };
    let waiting = between(22, 2, flat(91.0, 100.0)).decide();
    assert_eq!((waiting.verdict, waiting.next.unwrap().at), (Verdict::Hold(Hold::OutsideWindow), at(14.0)));
    assert!(between(22, 9, flat(91.0, 100.0)).outcome().is_ok());
    assert!(between(22, 2, flat(96.0, 100.0)).outcome().is_ok());
    assert!(between(22, 2, burst(91.0, 100.0, 2.0, 3.0)).outcome().is_ok());

    let due_in_12_hours = sampled(300, 100.0, |hour| 89.5 + hour / 24.0);
    assert!(between(7, 9, due_in_12_hours).outcome().is_ok());
    assert_eq!(between(10, 11, due_in_12_hours).decide().next.unwrap().at, at(2.0));
}

#[test]
fn a_history_gives_the_same_trend_however_often_it_is_sampled() {
    let trend = |step| sampled(step, 100.0, |hour| 70.0 + hour / 4.0).bytes.trend;
    for step in [15, 60, 300, 3600] {
        for (rise, span) in trend(step).rises.into_iter().zip(Trend::SPANS) {
            assert!((f64::from(rise) / GI - span as f64 / 14_400.0).abs() < 1e-3, "{step} {span}");
        }
        assert_eq!(trend(step).peaks, [69.5, 63.5, 57.5, 51.5].map(|gib| Some((gib * GI) as f32)));
    }
}

#[test]
fn no_figures_make_it_panic_shrink_or_pass_a_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let (gib, max, ebs) = (random.u64(0..300), random.u64(0..400), random.bool());
        let mut amount = || [0, 1, random.u64(..=gib << 30), gib << 30, u64::MAX][random.usize(..5)];
        let mut gauge = || {
            let (rises, peaks) = ([(); 5].map(|()| amount() as f32), [(); 4].map(|()| Some(amount() as f32)));
            Gauge { used: amount(), free: amount(), trend: Trend { rises, peaks, gap: amount() as u32 } }
        };
        let reading =
            Reading { taken: at(0.0), filesystem_bytes: gib << 30, bytes: gauge(), inodes: Some(gauge()) };
        let case = Case::new(gib, reading).with(|case| case.settings.max_size = gi(max));
        if let Ok(to) = if ebs { case.on_ebs(&[]) } else { case }.outcome() {
            assert!(gib < to && to <= max, "{gib} {to} {max}");
        }
    }
}
