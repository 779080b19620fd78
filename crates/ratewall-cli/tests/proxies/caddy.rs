use std::path::Path;
use std::process::{Command, Stdio};

use crate::scenarios::scenarios;

fn caddy(folder: &Path, shipped: &dyn Fn(&str) -> String) -> Command {
    let config = shipped("caddy/Caddyfile");
    assert!(config.contains("\tadmin off\n"), "the admin endpoint would take a fixed port");
    std::fs::write(folder.join("Caddyfile"), config).unwrap();
    let mut caddy = Command::new("caddy");
    caddy.args(["run", "--config", "Caddyfile"]).current_dir(folder).stderr(Stdio::null());
    caddy.env("XDG_CONFIG_HOME", folder).env("XDG_DATA_HOME", folder);
    caddy
}

scenarios!(caddy, "needs caddy and curl");
