//! The `ratewall` program, all of which is in lib.rs.

fn main() -> std::process::ExitCode {
    ratewall_cli::run()
}
