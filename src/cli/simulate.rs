//! `simulate` and `--simulate`.

use super::{Exit, output};
use crate::clients::{files::read_input, imds, supervisor};
use nodestrap_core::model::{duration::Span, limits};
use crate::simulator::{self, scenario, scenario::Scenario};
use anyhow::Result;
use std::{net::SocketAddr, time::Duration};

#[derive(clap::Args)]
pub struct Simulate {
    #[arg(help = format!("A file of steps, or one of: {}", scenario::NAMES.join(", ")))]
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
    pub async fn run(self) -> Result<Exit> {
        let user_data = self.user_data.map(|path| read_input(&path, &limits::CONFIG)).transpose()?;
        let stop = supervisor::stop_signal()?;
        let url = simulator::start(Scenario::load(&self.scenario)?, self.listen, user_data, self.delay.0)?;
        output::raw(format!("export {}={url}\n", imds::ENDPOINT_VARIABLE).as_bytes())?;
        supervisor::ready();
        stop.await;
        Ok(Exit::Done)
    }
}

pub fn in_background(scenario: &str) -> Result<String> {
    simulator::start(Scenario::load(scenario)?, ([127, 0, 0, 1], 0).into(), None, Duration::ZERO)
}
