//! Shell completion: kubectl passes the words so far, and takes one choice a line.

use std::{collections::BTreeSet, time::Duration};

use clap::{Arg, CommandFactory, Parser};

use super::{
    args::{Cli, Output, State, Target},
    connect, encode,
    failure::{Exit, Failure},
    name,
    screen::Screen,
    session::Session,
    units::short_id,
};
use crate::proto::{Cluster, ListClustersRequest, ListPlansRequest};

/// Cobra's directives.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";
/// The shell is frozen meanwhile.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The words before the cursor, sorted out.
struct Line {
    command: clap::Command,
    positionals: Vec<String>,
    /// The flags that say where to connect.
    connection: Vec<String>,
    /// A flag that still lacks its value.
    open_flag: Option<Arg>,
}

/// Never fails: a shell can do nothing with an error.
pub async fn run(words: &[String]) {
    let (partial, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let mut line = Line::read(before);
    let mut partial = partial;
    if let Some((flag, value)) = partial.split_once('=').filter(|_| partial.starts_with('-')) {
        (line.open_flag, partial) = (line.flag(flag), value);
    }

    let choices = tokio::time::timeout(TIMEOUT, line.choices(partial)).await;
    let screen = Screen::stdout();
    for choice in choices.ok().and_then(Result::ok).unwrap_or_default() {
        if choice.starts_with(partial) {
            screen.say(&choice);
        }
    }
    let wants_file = line.open_flag.and_then(|flag| Some(flag.get_value_names()?.first()? == "FILE"));
    screen.say(if wants_file == Some(true) { FILES } else { NO_FILES });
}

impl Line {
    fn read(words: &[String]) -> Self {
        let mut command = Cli::command();
        command.build();
        let mut line = Self { command, positionals: Vec::new(), connection: Vec::new(), open_flag: None };
        for word in words {
            if let Some(flag) = line.open_flag.take() {
                line.keep(&flag, word);
            } else if word.starts_with('-') {
                let (name, value) = word.split_once('=').map_or((word.as_str(), None), |(a, b)| (a, Some(b)));
                match (line.flag(name), value) {
                    (Some(flag), Some(value)) => line.keep(&flag, value),
                    (flag, _) => {
                        line.open_flag =
                            flag.filter(|it| it.get_action().takes_values() && !it.is_require_equals_set());
                    }
                }
            } else if let Some(subcommand) = line.command.find_subcommand(word) {
                line.command = subcommand.clone();
            } else {
                line.positionals.push(word.clone());
            }
        }
        line
    }

    fn flag(&self, word: &str) -> Option<Arg> {
        let spelled = |arg: &&Arg| {
            arg.get_long().is_some_and(|long| word == format!("--{long}"))
                || arg.get_short().is_some_and(|short| word == format!("-{short}"))
        };
        self.command.get_arguments().find(spelled).cloned()
    }

    fn keep(&mut self, flag: &Arg, value: &str) {
        if Target::command().get_arguments().any(|known| known.get_id() == flag.get_id()) {
            self.connection.extend(flag.get_long().map(|long| format!("--{long}={value}")));
        }
    }

    fn target(&self) -> Result<Target, Failure> {
        let words = ["headroom"].into_iter().chain(self.connection.iter().map(String::as_str));
        Target::try_parse_from(words).map_err(|error| Failure::caused(Exit::Usage, "bad flags", &error))
    }

    async fn choices(&self, partial: &str) -> Result<BTreeSet<String>, Failure> {
        let explained = |word: String, help: Option<&clap::builder::StyledStr>| match help {
            Some(help) => format!("{word}\t{help}"),
            None => word,
        };
        if let Some(flag) = &self.open_flag {
            return self.values(flag).await;
        }
        if partial.starts_with('-') {
            let flags = self.command.get_arguments();
            return Ok(flags
                .filter_map(|it| Some(explained(format!("--{}", it.get_long()?), it.get_help())))
                .collect());
        }
        Ok(match (self.command.get_name(), self.positionals.as_slice()) {
            ("resize" | "plans" | "list" | "get" | "describe" | "growth", []) => {
                let clusters = self.clusters(false).await?;
                match partial.split_once('/') {
                    Some((kind, _)) => {
                        let names = clusters.iter().flat_map(|cluster| of_kind(cluster, kind));
                        names.map(|name| format!("{kind}/{name}")).collect()
                    }
                    None => clusters.into_iter().map(|cluster| cluster.name).collect(),
                }
            }
            ("plan", []) => self.plans(Vec::new()).await?,
            ("cancel", []) => self.plans(State::Active.in_api()).await?,
            (_, [kind]) if name::is_plan_type(kind) => self.plans(Vec::new()).await?,
            (_, [kind]) if name::is_common_type(kind) => {
                self.clusters(false).await?.iter().flat_map(|cluster| of_kind(cluster, kind)).collect()
            }
            _ => self
                .command
                .get_subcommands()
                .map(|it| explained(it.get_name().into(), it.get_about()))
                .collect(),
        })
    }

    async fn values(&self, flag: &Arg) -> Result<BTreeSet<String>, Failure> {
        Ok(match flag.get_id().as_str() {
            "namespace" => self.clusters(true).await?.into_iter().map(|cluster| cluster.namespace).collect(),
            "context" => {
                let contexts = connect::read_kubeconfig(&self.target()?).unwrap_or_default().contexts;
                contexts.iter().map(|context| encode::printable(&context.name)).collect()
            }
            id @ ("volume" | "claim") => {
                let (name, _) = name::with_size(&self.positionals, true)?;
                let mut session = self.session().await?;
                let request = name.clusters_request(&session.namespace);
                let clusters = encode::escaped(&session.client.clusters(request).await?)?.clusters;
                let volumes = clusters.into_iter().flat_map(|cluster| cluster.volumes);
                match id {
                    "volume" => volumes.map(|volume| volume.name).collect(),
                    _ => volumes.flat_map(|volume| volume.claims).map(|claim| claim.name).collect(),
                }
            }
            _ => flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
        })
    }

    async fn session(&self) -> Result<Session, Failure> {
        let mut session = Session::open(self.target()?, Output::Name).await?;
        session.client.retries = false;
        Ok(session)
    }

    async fn clusters(&self, all_namespaces: bool) -> Result<Vec<Cluster>, Failure> {
        let mut session = self.session().await?;
        let request = ListClustersRequest { namespace: session.scope(all_namespaces), ..Default::default() };
        Ok(encode::escaped(&session.client.clusters(request).await?)?.clusters)
    }

    async fn plans(&self, states: Vec<i32>) -> Result<BTreeSet<String>, Failure> {
        let mut session = self.session().await?;
        let request = ListPlansRequest { namespace: session.scope(false), states, ..Default::default() };
        let plans = encode::escaped(&session.client.plans(request, 50).await?)?.plans;
        Ok(plans
            .iter()
            .map(|plan| format!("{}\t{} to {}", short_id(&plan.id), plan.cluster, plan.target_size))
            .collect())
    }
}

/// The names of `cluster` that go after the type `kind`.
fn of_kind(cluster: &Cluster, kind: &str) -> Vec<String> {
    if name::is_claim_type(kind) {
        return cluster
            .volumes
            .iter()
            .flat_map(|volume| &volume.claims)
            .map(|claim| claim.name.clone())
            .collect();
    }
    Vec::from_iter(name::is_type_of(kind, cluster).then(|| cluster.name.clone()))
}
