//! The flags for authentication, and the combinations of them that are refused.

use std::{net::SocketAddr, time::Duration};

use anyhow::ensure;

use super::certificates::ClientCa;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Authentication")]
pub struct AuthArgs {
    /// How callers are identified and authorized
    #[arg(long, env = "HEADROOM_AUTH", default_value = "none", value_name = "MODE")]
    pub(super) auth: Mode,

    /// Who signs client certificates: "kubernetes" (its own client CA), "none", or a PEM file
    #[arg(long, env = "HEADROOM_CLIENT_CA", default_value = "kubernetes", value_name = "SOURCE")]
    pub(super) client_ca: ClientCa,

    /// Accept only tokens made for this audience, which are of no use against Kubernetes itself
    #[arg(long, env = "HEADROOM_TOKEN_AUDIENCE", value_name = "NAME")]
    pub(super) token_audience: Option<String>,

    /// How long a review is remembered, and so how long a withdrawn right still works
    #[arg(long, env = "HEADROOM_AUTH_CACHE", default_value = "10s", value_name = "DURATION", value_parser = cache_time)]
    pub(super) auth_cache: Duration,

    /// Listen beyond loopback with --auth none, so that whoever reaches the port can grow any volume
    #[arg(long, env = "HEADROOM_ALLOW_UNAUTHENTICATED")]
    allow_unauthenticated: bool,

    /// Take tokens beyond loopback without TLS, as behind a mesh that encrypts the traffic
    #[arg(long, env = "HEADROOM_ALLOW_PLAINTEXT_TOKENS")]
    allow_plaintext_tokens: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Mode {
    /// Every caller is "anonymous" and may do everything
    None,
    /// A bearer token or a client certificate, then Kubernetes RBAC
    Kubernetes,
}

fn cache_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_secs(3600), "the longest is 1h");
    Ok(time)
}

impl AuthArgs {
    /// Refuses settings that would open the service, or its callers' tokens, to the network.
    pub fn check(&self, listen: SocketAddr, tls: bool) -> anyhow::Result<()> {
        if let ClientCa::File(path) = &self.client_ca {
            ensure!(
                tls && self.auth == Mode::Kubernetes,
                "--client-ca {} needs --auth kubernetes and --tls-cert",
                path.display()
            );
        }
        if listen.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        match self.auth {
            Mode::None => ensure!(
                self.allow_unauthenticated,
                "on {listen} without authentication, anyone on the network could grow any volume; \
                 set --auth kubernetes, listen on loopback, or set --allow-unauthenticated"
            ),
            Mode::Kubernetes => ensure!(
                tls || self.allow_plaintext_tokens,
                "on {listen} without TLS, callers' Kubernetes tokens would cross the network in the clear; \
                 set --tls-cert and --tls-key, listen on loopback, or set --allow-plaintext-tokens"
            ),
        }
        Ok(())
    }

    /// Whether a TLS handshake should ask for a client certificate.
    pub fn takes_certificates(&self) -> bool {
        self.auth == Mode::Kubernetes && self.client_ca != ClientCa::None
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        auth: AuthArgs,
    }

    #[test]
    fn only_loopback_is_served_unprotected_unless_that_is_asked_for() {
        for (flags, listen, tls, refusal) in [
            ("", "127.0.0.1:1", false, None),
            ("", "[::1]:1", false, None),
            ("", "[::ffff:127.0.0.1]:1", false, None),
            ("", "0.0.0.0:1", false, Some("--allow-unauthenticated")),
            ("", "[::]:1", true, Some("--allow-unauthenticated")),
            ("--allow-plaintext-tokens", "0.0.0.0:1", false, Some("--allow-unauthenticated")),
            ("--allow-unauthenticated", "0.0.0.0:1", false, None),
            ("--auth kubernetes", "127.0.0.1:1", false, None),
            ("--auth kubernetes", "0.0.0.0:1", true, None),
            ("--auth kubernetes", "0.0.0.0:1", false, Some("--allow-plaintext-tokens")),
            (
                "--auth kubernetes --allow-unauthenticated",
                "0.0.0.0:1",
                false,
                Some("--allow-plaintext-tokens"),
            ),
            ("--auth kubernetes --allow-plaintext-tokens", "0.0.0.0:1", false, None),
            ("--client-ca ca.crt", "127.0.0.1:1", true, Some("needs --auth kubernetes")),
        ] {
            let args = Flags::parse_from(["headroom"].into_iter().chain(flags.split_whitespace())).auth;
            let error = args.check(listen.parse().unwrap(), tls).err().map(|error| error.to_string());
            match (&error, refusal) {
                (None, None) => {}
                (Some(error), Some(words)) if error.contains(words) => {}
                _ => panic!("{flags:?} on {listen}: {error:?}"),
            }
        }
    }
}
