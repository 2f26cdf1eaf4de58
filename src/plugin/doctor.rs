//! `kubectl headroom doctor`: what would get in the way in an emergency.

use std::collections::BTreeSet;

use super::{
    args::Output,
    describe, encode,
    failure::{Exit, Failure},
    fleet_args::Doctor,
    name::Name,
    screen::Screen,
    session::Session,
    units::{self, count},
    wording::in_plugin_words,
};
use crate::proto::{Finding, ListFindingsRequest, ListFindingsResponse};

const SECTIONS: [(&str, &str); 5] = [
    ("MISSING_RIGHT", "Rights that Headroom lacks:"),
    ("CANNOT_GROW", "Volumes that could not grow today:"),
    ("NO_FIGURES", "Missing figures:"),
    ("REPLICAS_DIFFER", "Replicas that differ in size:"),
    ("UNMOUNTED", "Claims that no pod mounts:"),
];

pub async fn run(session: &mut Session, args: Doctor) -> Result<(), Failure> {
    let mut request = ListFindingsRequest {
        namespace: session.scope(args.all_namespaces),
        label_selector: args.selector.unwrap_or_default(),
        page_size: session.target.chunk_size.into(),
        page_token: String::new(),
    };
    let mut all = ListFindingsResponse::default();
    loop {
        let page = session
            .client
            .call(request.clone(), async |stub, request| stub.list_findings(request).await)
            .await?;
        all.findings.extend(page.findings);
        all.volumes = all.volumes.saturating_add(page.volumes);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }

    let (screen, findings) = (Screen::stdout(), encode::escaped(&all)?.findings);
    let examined = format!(
        "{}{}",
        count(all.volumes.unsigned_abs() as usize, "volume"),
        session.in_scope(args.all_namespaces)
    );
    let with = |reason: &'static str| findings.iter().filter(move |finding| finding.reason == reason);
    match session.output {
        Output::Json | Output::Yaml => screen.result(&encode::document(&all, session.output)?)?,
        Output::Name => {
            let of_clusters = findings.iter().filter(|it| !it.cluster.is_empty());
            let names = of_clusters
                .map(|it| Name::exact(&it.kind, &it.group, &it.cluster).to_string().to_lowercase());
            BTreeSet::from_iter(names).iter().try_for_each(|name| screen.result(name))?;
        }
        Output::Table | Output::Wide => {
            let section = |(reason, title)| {
                describe::section(title, with(reason).map(|it| screen.wrap("  - ", &line(it))))
            };
            let parts = SECTIONS.map(section).into_iter().chain([unused(with("UNMOUNTED"))]);
            let verdict =
                if findings.is_empty() { "nothing to mend".into() } else { count(findings.len(), "finding") };
            screen
                .result(&describe::paragraphs(parts.chain([format!("Examined {examined}: {verdict}.")])))?;
        }
    }
    match with("CANNOT_GROW").chain(with("MISSING_RIGHT")).next() {
        Some(_) => Err(Failure::new(Exit::Findings, "Not every volume could be grown as it should.")),
        None => Ok(()),
    }
}

fn line(finding: &Finding) -> String {
    let Finding { namespace, cluster, volume, refusal, cost, .. } = finding;
    let about =
        if cluster.is_empty() { String::new() } else { format!("{namespace}/{cluster}, volume {volume}: ") };
    let remark =
        cost.as_ref().map_or(refusal.clone(), |cost| format!("${:.2}/month", cost.added_monthly_usd));
    let remark = if remark.is_empty() { remark } else { format!(" ({remark})") };
    format!("{about}{}{remark}", in_plugin_words(&finding.message))
}

fn unused<'a>(claims: impl Iterator<Item = &'a Finding> + Clone) -> String {
    let bytes = claims.clone().fold(0, |sum: i64, claim| sum.saturating_add(claim.disk_bytes));
    let usd =
        claims.filter_map(|claim| Some(claim.cost.as_ref()?.added_monthly_usd)).reduce(|sum, usd| sum + usd);
    let cost = usd.map(|usd| format!(", and those with a price cost ${usd:.2} a month")).unwrap_or_default();
    if bytes == 0 { String::new() } else { format!("Unmounted claims hold {}{cost}.", units::size(bytes)) }
}
