//! Plans as an account of who grew what, and what it costs.

use super::{
    describe,
    screen::Screen,
    units::{self, dollars, short_id},
};
use crate::proto::Plan;

/// Every plan has been through `encode::escaped`.
pub fn table(screen: &Screen, plans: &[Plan], headers: bool) -> String {
    let header =
        ["TIME", "ID", "NAMESPACE", "CLUSTER", "VOLUME", "BY", "STATE", "GROWN", "COST", "OVERRIDES"];
    let row = |plan: &Plan| {
        let cells = [
            units::instant(plan.create_time),
            short_id(&plan.id).into(),
            plan.namespace.clone(),
            plan.cluster.clone(),
            plan.volume.clone(),
            plan.requested_by.clone(),
            describe::state(plan),
            units::size(plan.grown_bytes),
            plan.incurred_cost.as_ref().map(|cost| dollars(cost.added_monthly_usd)).unwrap_or_default(),
            plan.overrides.join(","),
        ];
        (
            describe::state_style(plan),
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).into(),
        )
    };
    let table = screen.table(headers.then_some(&header), plans.iter().map(row).collect());
    if headers { format!("{table}\n\n{}", total(plans)) } else { table }
}

fn total(plans: &[Plan]) -> String {
    let bytes = |plans: &mut dyn Iterator<Item = &Plan>| {
        plans.fold(0, |sum: i64, plan| sum.saturating_add(plan.grown_bytes))
    };
    let (grown, unpriced) =
        (bytes(&mut plans.iter()), bytes(&mut plans.iter().filter(|it| it.incurred_cost.is_none())));
    let usd = plans
        .iter()
        .filter_map(|plan| Some(plan.incurred_cost.as_ref()?.added_monthly_usd))
        .reduce(|sum, usd| sum + usd);
    let cost = usd.map(|usd| match unpriced {
        0 => format!(", {}", dollars(usd)),
        _ => format!(", {} and {} without a price", dollars(usd), units::size(unpriced)),
    });
    let grown = if grown == 0 { "nothing".into() } else { units::size(grown) };
    format!("Total: {}, {grown} grown{}", units::count(plans.len(), "plan"), cost.unwrap_or_default())
}
