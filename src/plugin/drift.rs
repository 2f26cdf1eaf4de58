//! `kubectl headroom drift`: the sizes to change in Git, in values or in manifests.

use std::collections::BTreeSet;

use console::Style;

use super::{
    args::{self, Output},
    encode,
    failure::{Exit, Failure},
    helm,
    name::Name,
    screen::Screen,
    session::Session,
    units,
};
use crate::proto::{Drift, ListDriftRequest, ListDriftResponse};

pub async fn run(session: &mut Session, args: args::Drift) -> Result<(), Failure> {
    let (out, err) = (Screen::stdout(), Screen::stderr());
    let mut drifts = fetch(session, &args).await?;
    let doubts = helm::settle(&session.target, &mut drifts).await;
    drifts.retain(|it| {
        it.source_bytes < it.target_bytes || (args.without_webhook && it.source_bytes > it.target_bytes)
    });
    let listing = ListDriftResponse { drifts, next_page_token: String::new() };
    let shown = encode::escaped(&listing)?.drifts;
    let scope = session.in_scope(args.all_namespaces);
    let size = if args.without_webhook { "a size that needs the webhook" } else { "a smaller size" };
    match session.output {
        Output::Json | Output::Yaml => out.result(&encode::document(&listing, session.output)?)?,
        _ if shown.is_empty() => err.say(&format!("No source holds {size}{scope}.")),
        Output::Name => {
            out.result(&Vec::from_iter(BTreeSet::from_iter(shown.iter().map(object))).join("\n"))?
        }
        Output::Table | Output::Wide => out.result(&table(&out, &shown, &args))?,
    }

    let cautions = shown.iter().map(|drift| drift.caution.clone()).filter(|caution| !caution.is_empty());
    let unseen = shown.iter().filter(|drift| drift.uncertain).map(|drift| {
        format!(
            "{} leaves no trace if it applies nothing but the right size, so {} may be up to date already",
            drift.tool,
            object(drift)
        )
    });
    for remark in cautions.chain(unseen).chain(doubts.iter().map(|doubt| encode::printable(doubt))) {
        err.say(&err.wrap("", &format!("{remark}.")));
    }
    let volumes =
        BTreeSet::from_iter(shown.iter().map(|it| (&it.namespace, &it.cluster, &it.kind, &it.volume)));
    match volumes.len() {
        0 => Ok(()),
        count => Err(Failure::new(
            Exit::Drifted,
            format!("A source holds {size} for {}{scope}.", units::count(count, "volume")),
        )),
    }
}

async fn fetch(session: &mut Session, args: &args::Drift) -> Result<Vec<Drift>, Failure> {
    let mut request = ListDriftRequest {
        namespace: session.scope(args.all_namespaces),
        label_selector: args.selector.clone().unwrap_or_default(),
        page_size: session.target.chunk_size.into(),
        page_token: String::new(),
        without_webhook: args.without_webhook,
    };
    let mut all = Vec::new();
    loop {
        let page = session
            .client
            .call(request.clone(), async |stub, request| stub.list_drift(request).await)
            .await?;
        all.extend(page.drifts);
        if page.next_page_token.is_empty() {
            return Ok(all);
        }
        request.page_token = page.next_page_token;
    }
}

fn object(drift: &Drift) -> String {
    Name::exact(&drift.object_kind, &drift.object_group, &drift.object_name).to_string().to_lowercase()
}

fn table(screen: &Screen, drifts: &[Drift], args: &args::Drift) -> String {
    let mut header = Vec::from_iter(args.all_namespaces.then_some("NAMESPACE"));
    header.extend(["SOURCE", "OBJECT", "FIELD", "HOLDS", "WRITE"]);
    let row = |drift: &Drift| {
        let mut row = Vec::from_iter(args.all_namespaces.then(|| drift.namespace.clone()));
        let (style, later) = match drift.caution.is_empty() {
            true => (Style::new(), ""),
            false => (Style::new().yellow(), " (not yet)"),
        };
        row.extend([
            format!("{} {}", drift.tool, drift.source).trim_end().to_owned(),
            object(drift),
            drift.field.clone(),
            format!("{}{}", drift.source_size, if drift.uncertain { "?" } else { "" }),
            format!("{}{later}", drift.target_size),
        ]);
        (style, row)
    };
    screen.table((!args.no_headers).then_some(&header), drifts.iter().map(row).collect())
}
