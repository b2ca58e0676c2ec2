//! One module a command.

mod drive;
mod investigate;
mod logs;
mod runs;

use crate::{
    cli::{Cli, Command, Runs},
    demo,
    failure::{Exit, Failure},
    settings::Settings,
};

pub async fn run(cli: Cli) -> Result<Exit, Failure> {
    // Nearly every command shows someone's text, and compiling the rules takes as long as reading a small log.
    std::thread::spawn(coroner_tools::redact::prepare);
    let settings =
        Settings::load(cli.config.as_deref()).map_err(|error| Failure::usage(format!("{error:#}")))?;
    match cli.command {
        Command::Investigate(arguments) => {
            drive::start(investigate::request(&arguments, &settings)?, &arguments.output, &settings).await
        }
        Command::Logs { paths, format } => logs::show(&paths, format, &settings),
        Command::Demo { output } => {
            drive::start(demo::prepare(&settings.data_dir()?)?, &output, &settings).await
        }
        Command::Runs(Runs::List { limit, format }) => runs::list(limit, format, &settings).await,
        Command::Runs(Runs::Show { run, events, format }) => {
            runs::show(&run, events, format, &settings).await
        }
        Command::Runs(Runs::Resume { run, output }) => drive::resume(&run, &output, &settings).await,
    }
}
