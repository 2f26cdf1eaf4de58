//! A batch in words. Everything given here has been through `encode::escaped`.

use console::Style;

use super::{
    describe,
    screen::Screen,
    units::{self, dollars, short_id},
    wording::in_plugin_words,
};
use crate::proto::{Batch, BatchState, BatchVolume, BatchVolumeState, Explanation};

/// One table of all volumes, then their problems, the notices and the total.
pub fn whole(screen: &Screen, batch: &Batch, volumes: &[BatchVolume]) -> String {
    let is_stored = !batch.id.is_empty();
    let heading = match is_stored {
        true => format!("Batch {} ({}): {}", short_id(&batch.id), batch.description, state(batch)),
        false => format!("Batch ({})", batch.description),
    };
    let mut header = vec!["NAMESPACE", "NAME", "VOLUME", "CLAIMS", "BEFORE", "AFTER", "COST", "STATUS"];
    header.push(if is_stored { "PLAN" } else { "NOTICES" });
    let rows = volumes.iter().map(|it| {
        let (style, status) = volume_state(it, is_stored);
        let cells = [
            it.namespace.clone(),
            it.cluster.clone(),
            it.volume.clone(),
            it.claims.to_string(),
            units::size(it.initial_bytes),
            units::size(it.target_bytes),
            it.cost.as_ref().map(|cost| dollars(cost.added_monthly_usd)).unwrap_or_default(),
            status,
            if is_stored { short_id(&it.plan_id).into() } else { it.notices.join(",") },
        ];
        (style, cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).into())
    });
    let example = |notice: &Explanation| {
        let count = volumes.iter().filter(|it| it.notices.contains(&notice.reason)).count();
        let message =
            format!("{} for {}, such as: {}", notice.reason, units::count(count, "volume"), notice.message);
        Explanation { message, ..notice.clone() }
    };
    describe::paragraphs([
        screen.paint(&screen.wrap("", &heading), Style::new().bold()),
        screen.table(Some(&header), rows.collect()),
        problems(screen, volumes.iter()),
        describe::notices(screen, &Vec::from_iter(batch.notices.iter().map(example))),
        screen.wrap("Total: ", &total(batch, volumes)),
        batch.stop.as_ref().map(|stop| screen.wrap("Stopped: ", &stop.message)).unwrap_or_default(),
    ])
}

pub fn problems<'a>(screen: &Screen, volumes: impl Iterator<Item = &'a BatchVolume>) -> String {
    let line = |it: &BatchVolume| {
        let message = in_plugin_words(&it.problem.as_ref()?.message);
        Some(
            screen.wrap("  - ", &format!("{}/{}, volume {}: {message}", it.namespace, it.cluster, it.volume)),
        )
    };
    describe::section("Problems:", volumes.filter_map(line))
}

fn total(batch: &Batch, volumes: &[BatchVolume]) -> String {
    let left_out =
        |it: &&BatchVolume| matches!(it.state(), BatchVolumeState::Refused | BatchVolumeState::Unchanged);
    let changing = || volumes.iter().filter(|it| !left_out(it));
    let mut total = units::count(changing().count(), "volume");
    if batch.added_bytes > 0 {
        total += &format!(", +{}", units::size(batch.added_bytes));
    }
    if let Some(cost) = &batch.cost {
        total += &format!(
            ", {} at {} list prices of {}",
            dollars(cost.added_monthly_usd),
            cost.price_region,
            cost.price_date
        );
        let unpriced = changing().filter(|it| it.cost.is_none()).count();
        total.extend((unpriced > 0).then(|| format!(" ({unpriced} without a price)")));
    }
    let counts = batch.counts.unwrap_or_default();
    total.extend((counts.refused > 0).then(|| format!("; {} refused", counts.refused)));
    total.extend((counts.unchanged > 0).then(|| format!("; {} unchanged", counts.unchanged)));
    total
}

fn volume_state(volume: &BatchVolume, is_stored: bool) -> (Style, String) {
    let (style, word) = match volume.state() {
        BatchVolumeState::Queued => (Style::new(), if is_stored { "Queued" } else { "Ready" }),
        BatchVolumeState::Active => (Style::new().bold(), "Active"),
        BatchVolumeState::Succeeded => (Style::new().green(), "Succeeded"),
        BatchVolumeState::Failed => (Style::new().red(), "Failed"),
        BatchVolumeState::Cancelled => (Style::new(), "Cancelled"),
        BatchVolumeState::Refused => (Style::new().yellow(), "Refused"),
        BatchVolumeState::Unchanged => (Style::new().dim(), "Unchanged"),
        BatchVolumeState::Unspecified => (Style::new(), "Unknown"),
    };
    (style, volume.problem.as_ref().map_or(word.into(), |problem| format!("{word}:{}", problem.reason)))
}

pub fn state(batch: &Batch) -> String {
    let word = match batch.state() {
        BatchState::Running => "Running",
        BatchState::Paused => "Paused",
        BatchState::Cancelling => "Cancelling",
        BatchState::Succeeded => "Succeeded",
        BatchState::Failed => "Failed",
        BatchState::Cancelled => "Cancelled",
        BatchState::Unspecified => "Unknown",
    };
    failure_stop(batch).map_or(word.into(), |stop| format!("{word}:{}", stop.reason))
}

/// Set while the batch has paused itself.
pub fn failure_stop(batch: &Batch) -> Option<&Explanation> {
    batch.stop.as_ref().filter(|stop| batch.state() == BatchState::Paused && stop.reason != "PAUSED")
}

pub fn progress(batch: &Batch) -> String {
    let it = batch.counts.unwrap_or_default();
    let all = it.queued + it.active + it.succeeded + it.failed + it.cancelled;
    let others = [(it.active, "active"), (it.failed, "failed"), (it.cancelled, "cancelled")];
    let others =
        others.into_iter().filter(|&(count, _)| count > 0).map(|(count, word)| format!(", {count} {word}"));
    format!("{} of {all} done{}", it.succeeded, String::from_iter(others))
}

pub fn table(screen: &Screen, batches: &[Batch]) -> String {
    let row = |it: &Batch| {
        let age = units::between(it.create_time, None);
        let cells = [
            short_id(&it.id).into(),
            age,
            it.requested_by.clone(),
            state(it),
            progress(it),
            it.description.clone(),
        ];
        (Style::new(), cells.into())
    };
    screen.table(Some(&["ID", "AGE", "BY", "STATE", "PROGRESS", "WHAT"]), batches.iter().map(row).collect())
}
