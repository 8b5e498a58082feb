//! `simulate`.

use super::{Exit, output};
use crate::cloud;
use crate::host::files::read_input;
use crate::service::supervisor;
use anyhow::Result;
use nodestrap_core::model::{duration::Span, limits};
use std::net::SocketAddr;

#[derive(clap::Args)]
pub struct Simulate {
    #[arg(help = format!("A file of steps, or one of: {}", cloud::scenario_names().join(", ")))]
    scenario: String,
    /// A loopback address; port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:1338", value_name = "ADDR")]
    listen: SocketAddr,
    /// Serve this file as the instance's user data
    #[arg(long, value_name = "FILE")]
    user_data: Option<String>,
    /// Hold every reply back for this long
    #[arg(long, default_value = "0s", value_name = "DURATION")]
    delay: Span,
}

impl Simulate {
    /// Prints the shell command that points nodestrap at the simulator, and serves until it is told to stop.
    pub async fn run(self) -> Result<Exit> {
        let user_data = self.user_data.map(|path| read_input(&path, &limits::CONFIG)).transpose()?;
        let stop = supervisor::stop_signal()?;
        let export_line = cloud::start_simulator(&self.scenario, self.listen, user_data, self.delay.duration)?;
        output::raw(export_line.as_bytes())?;
        supervisor::ready();
        stop.await;
        Ok(Exit::Done)
    }
}
