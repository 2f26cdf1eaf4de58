//! The Headroom server.

fn main() -> std::process::ExitCode {
    headroom::server_main()
}
