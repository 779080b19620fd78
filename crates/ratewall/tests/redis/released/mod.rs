//! What release 0.1.0 stored, and still stores while a fleet is being upgraded.

mod mixed_fleet;
mod state;
mod traffic;
