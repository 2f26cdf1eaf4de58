//! `kubectl headroom list`, `get` and `describe`, which take clusters and plans alike, and `growth`.

use super::{
    advice,
    args::{Get, List, Order, Output, Plans, ShowPlan},
    describe, encode,
    failure::{Exit, Failure},
    growth, list,
    name::{self, Name},
    plans,
    screen::Screen,
    session::Session,
};
use crate::proto::{ClusterOrder, ListClustersRequest, ListClustersResponse};

const PLANS_DESCRIBED: usize = 5;

/// What the words after the command lead to.
enum Subject {
    Clusters(ListClustersResponse),
    /// The words that name plans, which may be none.
    Plans(Vec<String>),
}

pub async fn get(session: &mut Session, Get { list: args, watch, state, limit }: Get) -> Result<(), Failure> {
    let List { all_namespaces, no_headers, .. } = args;
    match subject(session, &args, "list").await? {
        Subject::Plans(words) => {
            let is_id = name::one(&words).is_ok_and(|name| name.could_be_plan_id());
            if watch || (is_id && session.output.is_for_programs()) {
                return plans::show(session, ShowPlan { words, all_namespaces, watch, timeout: None }).await;
            }
            plans::list(
                session,
                Plans {
                    words,
                    all_namespaces,
                    state,
                    limit: Some(limit),
                    no_headers,
                    report: Default::default(),
                },
            )
            .await
        }
        Subject::Clusters(_) if watch || !state.is_empty() => Err(Failure::new(
            Exit::Usage,
            "--watch and --state are for plans, as in \"get plan NAME --watch\"",
        )),
        Subject::Clusters(listing) => {
            if session.output == Output::Table && args.words.first().is_some_and(|word| asks_for_claims(word))
            {
                session.output = Output::Wide;
            }
            list::print(session, &listing, &args)
        }
    }
}

fn asks_for_claims(word: &str) -> bool {
    word.split('/').next().is_some_and(name::is_claim_type)
}

pub async fn describe(session: &mut Session, args: List) -> Result<(), Failure> {
    let listing = match subject(session, &args, "describe").await? {
        Subject::Clusters(listing) => listing,
        Subject::Plans(words) => {
            let args = ShowPlan { words, all_namespaces: args.all_namespaces, watch: false, timeout: None };
            return plans::show(session, args).await;
        }
    };
    if session.output.is_for_programs() || listing.clusters.is_empty() {
        return list::print(session, &listing, &args);
    }
    let (screen, mut parts) = (Screen::stdout(), Vec::new());
    for cluster in &encode::escaped(&listing)?.clusters {
        let request =
            Name::exact(&cluster.kind, &cluster.group, &cluster.name).plans_request(&cluster.namespace);
        let latest = encode::escaped(&session.client.plans(request, PLANS_DESCRIBED).await?)?.plans;
        let obstacles = cluster.volumes.iter().filter_map(|volume| {
            Some(screen.wrap("  - ", &format!("{}: {}", volume.name, volume.why_not.as_ref()?.message)))
        });
        let plans = (!latest.is_empty()).then(|| plans::table(&screen, &latest, false, true, false));
        parts.extend([
            format!(
                "Name:       {}\nNamespace:  {}\nKind:       {}\nReplicas:   {}",
                cluster.name, cluster.namespace, cluster.kind, cluster.replicas
            ),
            list::table(&screen, std::slice::from_ref(cluster), &args, true),
            describe::section("Cannot be resized:", obstacles),
            describe::paragraphs(cluster.volumes.iter().map(|volume| growth::details(&screen, volume))),
            describe::section("Latest plans:", plans.into_iter()),
        ]);
    }
    screen.result(&describe::paragraphs(parts))
}

pub async fn growth(session: &mut Session, args: List) -> Result<(), Failure> {
    let Subject::Clusters(listing) = subject(session, &args, "growth").await? else {
        return Err(Failure::new(Exit::Usage, "growth takes the names of clusters, not plans"));
    };
    if session.output.is_for_programs() || listing.clusters.is_empty() {
        return list::print(session, &listing, &args);
    }
    let screen = Screen::stdout();
    screen.result(&growth::overview(&screen, &encode::escaped(&listing)?.clusters, &args))
}

async fn subject(session: &mut Session, args: &List, command: &str) -> Result<Subject, Failure> {
    if let Some(words) = name::after_plan_type(&args.words) {
        if args.selector.is_some() || args.drifted {
            return Err(Failure::new(Exit::Usage, "--selector and --drifted are for clusters, not plans"));
        }
        return Ok(Subject::Plans(words));
    }
    let names = name::several(&args.words)?;
    if names.is_empty() {
        return Ok(Subject::Clusters(clusters(session, args, command, &Name::default()).await?));
    }
    let mut all = ListClustersResponse::default();
    for name in &names {
        let mut found = clusters(session, args, command, name).await?;
        let is_lone_word = args.words.len() == 1 && name.kind.is_empty();
        if found.clusters.is_empty() && is_lone_word {
            // What is no name may be a plan's id or a type.
            if name.could_be_plan_id() && session.client.plan(&name.name).await.is_ok() {
                return Ok(Subject::Plans(args.words.clone()));
            }
            found = clusters(session, args, command, &Name::default()).await?;
            found.clusters.retain(|cluster| name::is_type_of(&name.name, cluster));
        }
        let may_be_empty =
            args.selector.is_some() || args.drifted || (is_lone_word && name::is_listed_type(&name.name));
        if found.clusters.is_empty() && !may_be_empty {
            let message = format!("found no volume for {name}{}", session.in_scope(args.all_namespaces));
            let mut failure = Failure::new(Exit::Refused, message);
            failure.next.extend(advice::in_other_namespaces(session, command, name).await);
            return Err(failure);
        }
        found.clusters.retain(|cluster| !all.clusters.contains(cluster));
        all.clusters.extend(found.clusters);
        all.usage_unknown_reason = found.usage_unknown_reason;
    }
    Ok(Subject::Clusters(all))
}

async fn clusters(
    session: &mut Session,
    args: &List,
    command: &str,
    name: &Name,
) -> Result<ListClustersResponse, Failure> {
    let order = match args.sort_by {
        Order::Name => ClusterOrder::Unspecified,
        Order::Fullest => ClusterOrder::Fullest,
    };
    let request = ListClustersRequest {
        label_selector: args.selector.clone().unwrap_or_default(),
        order: order.into(),
        drifted_only: args.drifted,
        ..name.clusters_request(&session.scope(args.all_namespaces))
    };
    match session.client.clusters(request).await {
        Ok(listing) => Ok(listing),
        Err(failure) => Err(advice::for_namespace(session, command, name, failure).await),
    }
}
