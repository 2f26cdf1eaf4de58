//! `headroom policies`: prints manifests, and changes nothing.

use std::io::Write;

use anyhow::{Context, anyhow};
use clap::Subcommand;

use super::{autoresizer, crd};
use crate::{
    kubernetes::Kubernetes,
    resize::{owners::Owners, sources::Sources},
};

#[derive(Subcommand)]
pub enum PoliciesCommand {
    /// Print the CustomResourceDefinitions of GrowthPolicy and ClusterGrowthPolicy
    Crds,
    /// Print the GrowthPolicies that match pvc-autoresizer's annotations in the current Kubernetes
    FromAutoresizer {
        /// Look only in this namespace [default: all]
        #[arg(short, long, value_parser = namespace)]
        namespace: Option<String>,
        /// The service's file of further operators, if it has one
        #[arg(long, env = "HEADROOM_OWNERS", value_name = "FILE")]
        owners: Option<std::path::PathBuf>,
    },
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    is_name.then(|| text.to_owned()).ok_or("a namespace has lower-case letters, digits and dashes")
}

impl PoliciesCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut text = String::new();
        match self {
            Self::Crds => {
                text += "# Made by `headroom policies crds`. Do not edit.\n";
                for definition in crd::definitions() {
                    text += &format!("---\n{}", serde_saphyr::to_string(&definition)?);
                }
            }
            Self::FromAutoresizer { namespace, owners } => {
                let file = owners.map(std::fs::read_to_string).transpose().context("cannot read --owners")?;
                let owners = Owners::load(file.as_deref()).map_err(|cause| anyhow!("--owners: {cause}"))?;
                let sources = Sources::load(None).map_err(|cause| anyhow!(cause))?;
                let kubernetes = Kubernetes::connect(owners, sources, Vec::from_iter(namespace), 16).await?;
                text = autoresizer::policies(&kubernetes).await?;
            }
        }
        std::io::stdout().write_all(text.as_bytes()).context("cannot print the manifests")
    }
}
