fn main() -> std::process::ExitCode {
    headroom::plugin_main()
}
