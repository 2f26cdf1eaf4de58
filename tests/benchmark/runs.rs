//! The runs of one way to resize a whole fleet, and their rows beside the floor's.

use sandbox::Service;

use crate::{
    fleet::Fleet,
    processor::Spent,
    report::{Report, Samples, Target},
};

pub struct Runs {
    pub seconds: Samples,
    spent: Spent,
    clusters: usize,
}

impl Runs {
    pub fn of(fleet: &Fleet, service: &Service) -> Self {
        let spent = Spent::on(&fleet.scenario, service);
        Self { seconds: Samples::default(), spent, clusters: fleet.names.len() }
    }

    /// `run` gives its own seconds.
    pub async fn add(&mut self, run: impl Future<Output = f64>) {
        self.seconds.push(self.spent.during(run).await);
    }

    pub fn report(&self, report: &mut Report, how: &str, floor: &Self, target: Target) {
        let measure = format!("the same as {how}, with the floor timed until its disks have grown");
        report.ratio(&measure, &self.seconds, ("floor", &floor.seconds), "s", target);

        let (ours, floors, resizes) = (&self.spent, &floor.spent, self.clusters * self.seconds.0.len());
        let mut row = |measure, show: &dyn Fn(&Spent) -> String, ratio| {
            report.row(measure, &show(ours), &show(floors), (ratio, "x"), Target::None);
        };
        row(
            "the same, corrected by the yardstick",
            &|spent| format!("{:.0} µs", spent.yardstick.median()),
            self.seconds.over(&floor.seconds) / ours.yardstick.over(&floors.yardstick),
        );
        row(
            "the same: processor time for each cluster, in ms",
            &|spent| spent.show(resizes),
            ours.total() / floors.total(),
        );
        row(
            "the same: requests of all programs to the API server, for each cluster",
            &|spent| format!("{:.1}", spent.requests / resizes as f64),
            ours.requests / floors.requests,
        );
    }
}
