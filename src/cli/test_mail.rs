//! `feedwatch test-mail`

use std::path::Path;

use anyhow::Result;

use super::print;
use crate::config::{Config, parse_address};
use crate::deliver::deliver;
use crate::model::Time;
use crate::notify::{Channel, Recipient};
use crate::robot::Setup;
use crate::store::Store;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  feedwatch test-mail me@example.org")]
pub struct Options {
    /// Where to send it
    #[arg(value_parser = parse_address)]
    address: String,
}

pub async fn run(options: &Options, file: &Path) -> Result<()> {
    let setup = Setup::new(Config::load(file)?)?;
    let (config, address) = (&setup.config, &options.address);
    config.require_variables(file, |agency| agency.is_none())?;
    let channel = if config.mail.smtp.is_some() { Channel::Smtp } else { Channel::File };
    let printed =
        setup.renderer().test(&Recipient { agency: None, address: address.clone(), channel }, Time::now())?;
    let outcome = deliver(config, &printed.outgoing, &Default::default()).await?;
    if channel == Channel::File {
        return print(format!("`mail.smtp` is not set, so nothing was sent. The message is in {outcome}"));
    }
    print(format!("The message to {address} was {outcome}."))?;
    if Store::exists(config) && Store::open_as_it_is(config).await?.lift_suspension(address).await? {
        print("The address is no longer suspended.")?;
    }
    Ok(())
}
