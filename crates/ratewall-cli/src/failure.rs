//! How a command fails, and the exit status that says so.

use std::io::{self, Write};
use std::process::ExitCode;

pub enum Failure {
    /// Bad usage or input: exit status 2.
    Input(anyhow::Error),
    /// Anything else, such as a port in use or a full disk: exit status 1.
    System(anyhow::Error),
}

impl Failure {
    /// Prints the error. A closed pipe is the reader's choice, so it ends the program quietly.
    pub fn report(self) -> ExitCode {
        let (error, status) = match self {
            Self::Input(error) => (error, 2),
            Self::System(error) => (error, 1),
        };
        let io_error = error.root_cause().downcast_ref::<io::Error>();
        if io_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::from(status)
    }
}
