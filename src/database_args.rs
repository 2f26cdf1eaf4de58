//! The flag that names the database, which `headroom serve` and `headroom admin` share.

use anyhow::Context;

#[derive(clap::Args)]
pub struct DatabaseArgs {
    /// Postgres 15 or later [default: $DATABASE_URL]
    #[arg(long, env = "HEADROOM_DATABASE_URL", hide_env_values = true, global = true, value_name = "URL")]
    database_url: Option<String>,
}

impl DatabaseArgs {
    pub fn url(&self) -> anyhow::Result<String> {
        let url = self.database_url.clone().or_else(|| std::env::var("DATABASE_URL").ok());
        url.context("no database: set --database-url, HEADROOM_DATABASE_URL or DATABASE_URL")
    }
}
