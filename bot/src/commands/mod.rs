//! One module a command.

mod drive;
mod investigate;
mod logs;
mod queue;
mod runs;

use crate::{
    cli::{Cli, Command, Runs, Target},
    demo,
    failure::{Exit, Failure},
    service,
    settings::Settings,
    store::Action,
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
        Command::Serve { listen } => Ok(service::serve(settings, listen).await.map(|()| Exit::Success)?),
        Command::Worker { listen } => Ok(service::work(settings, listen).await.map(|()| Exit::Success)?),
        Command::Runs(Runs::List { filter, page, format }) => {
            runs::list(&filter, &page, format, &settings).await
        }
        Command::Runs(Runs::Follow { run, format }) => runs::follow(&run, format, &settings).await,
        Command::Runs(Runs::Submit { ask, idempotency_key, format }) => {
            queue::submit(&ask, idempotency_key.as_deref(), format, &settings).await
        }
        Command::Runs(Runs::Cancel(Target { run, format })) => {
            queue::act(&run, Action::Cancel, format, &settings).await
        }
        Command::Runs(Runs::Retry(Target { run, format })) => {
            queue::act(&run, Action::Retry, format, &settings).await
        }
        Command::Runs(Runs::Decide { target: Target { run, format }, decision, hint }) => {
            queue::act(&run, Action::Decide(decision, hint.unwrap_or_default()), format, &settings).await
        }
        Command::Runs(Runs::Show { run, events, format }) => {
            runs::show(&run, events, format, &settings).await
        }
        Command::Runs(Runs::Resume { run, output }) => drive::resume(&run, &output, &settings).await,
    }
}
