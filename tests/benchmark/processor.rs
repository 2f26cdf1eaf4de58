//! Processor time by program, and the requests of all programs to the API server.

use std::time::{Duration, Instant};

use sandbox::{Scenario, Service};

use crate::{meter::sum_of_samples, report::Samples};

/// The parent and the seconds of user and system time, then the same for children that have ended.
fn stat(pid: &str) -> Option<(u32, f64, f64)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let seconds = |first: usize| {
        fields[first..first + 2].iter().map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    };
    Some((fields[1].parse().ok()?, seconds(11), seconds(13)))
}

pub fn cpu_seconds(pid: u32) -> f64 {
    stat(&pid.to_string()).unwrap().1
}

/// Postgres works in its children.
fn with_children(pid: u32) -> f64 {
    let (_, own, ended) = stat(&pid.to_string()).unwrap();
    let all = std::fs::read_dir("/proc").unwrap().filter_map(|entry| stat(entry.ok()?.file_name().to_str()?));
    own + ended + all.filter(|&(parent, ..)| parent == pid).map(|(_, own, _)| own).sum::<f64>()
}

/// Times a small, fixed piece of work ten times a second, for ever. A virtual machine's speed drifts, and
/// the median shows by how much: the piece is too short to be interrupted often.
async fn time_yardstick(microseconds: &mut Samples) -> ! {
    let text =
        serde_json::json!(Vec::from_iter((0..200).map(|it| serde_json::json!({"name": it})))).to_string();
    let work = || std::hint::black_box(serde_json::from_str::<serde_json::Value>(&text).unwrap().to_string());
    loop {
        work();
        let started = Instant::now();
        work();
        microseconds.push(started.elapsed().as_secs_f64() * 1e6);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn requests_served(client: &kube::Client) -> f64 {
    let metrics =
        client.request_text(http::Request::get("/metrics").body(Vec::new()).unwrap()).await.unwrap();
    sum_of_samples(metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")))
}

pub struct Spent {
    pub yardstick: Samples,
    pub requests: f64,
    client: kube::Client,
    programs: [(&'static str, u32); 6],
    seconds: [f64; 6],
}

impl Spent {
    pub fn on(s: &Scenario, service: &Service) -> Self {
        let plane = &s.sandbox.control_plane;
        let programs = [
            ("API server", plane.api_server.pid()),
            ("etcd", plane.etcd.pid()),
            ("controllers", plane.controller_manager.pid()),
            ("stand-ins and callers", std::process::id()),
            ("Headroom", service.pid()),
            ("Postgres", s.sandbox.postgres.pid()),
        ];
        Self { programs, seconds: [0.0; 6], yardstick: Samples::default(), requests: 0.0, client: s.client() }
    }

    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let programs = self.programs;
        let now = || {
            programs.map(|(name, pid)| if name == "Postgres" { with_children(pid) } else { cpu_seconds(pid) })
        };
        let requests_before = requests_served(&self.client).await;
        let before = now();
        let result = tokio::select! {
            result = work => result,
            never = time_yardstick(&mut self.yardstick) => never,
        };
        for ((sum, after), before) in self.seconds.iter_mut().zip(now()).zip(before) {
            *sum += after - before;
        }
        self.requests += requests_served(&self.client).await - requests_before;
        result
    }

    pub fn total(&self) -> f64 {
        self.seconds.iter().sum()
    }

    /// In milliseconds for each of `count`.
    pub fn show(&self, count: usize) -> String {
        let each = |((name, _), seconds): (&(&str, u32), f64)| {
            format!("{name} {:.0}", 1000.0 * seconds / count as f64)
        };
        Vec::from_iter(self.programs.iter().zip(self.seconds).map(each)).join(", ")
    }
}
