//! Samples and the table of results.

use std::fmt;

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.sorted()[(self.0.len() * percent).div_ceil(100) - 1]
    }

    pub fn over(&self, other: &Self) -> f64 {
        self.median() / other.median()
    }

    pub fn show(&self, unit: &str) -> String {
        let (sorted, median) = (self.sorted(), self.median());
        let digits = (2 - median.log10().floor() as i32).clamp(0, 4) as usize;
        format!("{median:.digits$} {unit} [{:.digits$}, {:.digits$}]", sorted[0], sorted[sorted.len() - 1])
    }
}

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// For context only.
    None,
}

#[derive(Default)]
pub struct Report {
    rows: Vec<String>,
    /// Seconds and requests for each of 100 clusters, for the comparison with 1,000.
    pub per_cluster_of_100: Option<(f64, f64)>,
}

impl Report {
    pub fn row(
        &mut self,
        measure: &str,
        headroom: &str,
        baseline: &str,
        (value, unit): (f64, &str),
        target: Target,
    ) {
        let verdict = |met| if met { "met" } else { "**missed**" };
        let target = match target {
            Target::AtMost(most) => format!("at most {most}{unit}: {}", verdict(value <= most)),
            Target::AtLeast(least) => format!("at least {least}{unit}: {}", verdict(value >= least)),
            Target::None => String::new(),
        };
        let digits = if value.fract() == 0.0 { 0 } else { 2 };
        let row = format!("| {measure} | {headroom} | {baseline} | {value:.digits$}{unit} | {target} |");
        eprintln!("{row}");
        self.rows.push(row);
    }

    pub fn ratio(
        &mut self,
        measure: &str,
        headroom: &Samples,
        (name, baseline): (&str, &Samples),
        unit: &str,
        target: Target,
    ) {
        let ratio = (headroom.over(baseline), "x");
        self.row(measure, &headroom.show(unit), &format!("{name} {}", baseline.show(unit)), ratio, target);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | Headroom | Baseline | Result | Target |\n|---|---|---|---|---|")?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}
