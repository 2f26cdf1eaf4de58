//! Generates a client of its own, so that tests see the service as any other caller does.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let descriptors = protox::compile(["headroom/v1/storage.proto"], ["../../proto"])?;
    tonic_prost_build::configure().build_server(false).disable_comments(["."]).compile_fds(descriptors)?;
    Ok(())
}
