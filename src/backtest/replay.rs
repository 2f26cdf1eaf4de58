//! Plays a usage series against a disk that some rule grows. Pure.

use crate::{growth::decision::Disk, resize::size::Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// Since the first row.
    pub second: i64,
    /// What the workload wants, which may be more than the disk holds.
    pub used: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asked {
    pub second: i64,
    pub from: Size,
    pub to: Size,
    pub why: String,
}

impl Asked {
    pub fn usable_at(&self) -> i64 {
        self.second + Disk::RESIZE_TIME.as_secs()
    }
}

/// All that a rule is shown.
pub struct Seen<'a> {
    pub second: i64,
    /// At most `size`.
    pub used: u64,
    pub size: Size,
    pub growths: &'a [Asked],
}

/// Gives the size that it wants, and why.
pub trait Rule {
    fn look(&mut self, seen: &Seen) -> Option<(Size, String)>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub growths: Vec<Asked>,
    pub seconds_full: i64,
    pub final_size: Size,
    /// What was paid for beyond the first size, as a mean over time and a share of that size.
    pub added: f64,
}

/// `rows` are in order of time. Each holds until the next, since anything else would show a rule the future.
pub fn replay(rows: &[Row], first: Size, disk: Disk, rule: &mut dyn Rule) -> Outcome {
    let mut growths: Vec<Asked> = Vec::new();
    let mut seconds_full = 0;
    for (index, row) in rows.iter().enumerate() {
        let size = match growths.last() {
            Some(last) if row.second < last.usable_at() => last.from,
            Some(last) => last.to,
            None => first,
        };
        let used = row.used.min(size.bytes() as u64);
        let wish = rule.look(&Seen { second: row.second, used, size, growths: &growths });
        if let Some((to, why)) = wish.filter(|(to, _)| *to > size && accepts(disk, &growths, row.second)) {
            growths.push(Asked { second: row.second, from: size, to, why });
        }
        if u128::from(row.used) >= size.into() {
            let next = rows.get(index + 1).map_or(row.second, |next| next.second);
            let relief = growths.last().filter(|last| u128::from(last.to) > row.used.into());
            seconds_full += relief.map_or(next, |last| last.usable_at().min(next)) - row.second;
        }
    }
    let end = rows.last().map_or(0, |last| last.second);
    let paid = |it: &Asked| it.to.minus(it.from).bytes() as f64 * (end - it.second) as f64;
    let added = growths.iter().map(paid).fold(0.0, |sum, paid| sum + paid) / end.max(1) as f64;
    Outcome {
        seconds_full,
        final_size: growths.last().map_or(first, |last| last.to),
        added: added / first.bytes() as f64,
        growths,
    }
}

fn accepts(disk: Disk, growths: &[Asked], second: i64) -> bool {
    let Some(last) = growths.last() else { return true };
    let fourth_last = growths.iter().rev().nth(Disk::EBS_MODIFICATIONS_A_DAY - 1);
    match disk {
        Disk::Other => second >= last.usable_at(),
        Disk::Ebs => {
            (second - last.second) as f64 >= Disk::ebs_busy_for(last.from)
                && fourth_last.is_none_or(|it| second - it.second > 86_400)
        }
    }
}
