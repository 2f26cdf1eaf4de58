//! The Headroom server.

// Reading JSON is mostly allocation, which took a quarter of the service's time with the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    headroom::server_main()
}
