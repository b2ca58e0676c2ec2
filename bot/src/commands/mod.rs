//! One module a command.

mod ask;
mod doctor;
mod drive;
mod fix;
mod init;
mod investigate;
mod logs;
mod mcp;
mod queue;
mod runs;

use coroner_investigator::request::{Hint, Request, Work};

use crate::{
    cli::{Cli, Command, Runs, Subject, Target},
    demo,
    failure::{Exit, Failure},
    service,
    settings::Settings,
    store::Action,
};

pub async fn run(cli: Cli) -> Result<Exit, Failure> {
    // These two must work whatever state the settings are in.
    if let Command::Init { folder } = &cli.command {
        return Ok(init::write(folder).map(|()| Exit::Success)?);
    } else if let Command::Completions { shell } = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut <Cli as clap::CommandFactory>::command(), "coroner", &mut script);
        return Ok(crate::render::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)?);
    }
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
            drive::start(
                Request { uses_model: settings.model.is_some(), ..demo::prepare(&settings.data_dir()?)? },
                &output,
                &settings,
            )
            .await
        }
        Command::Ask { question, run, subject, output } => {
            ask::follow(Work::Question, &question, run.as_deref(), &subject, &output, &settings).await
        }
        Command::Fix(flags) => fix::run(flags, &settings).await,
        Command::Doctor { service, format } => doctor::examine(service, format, &settings).await,
        Command::Mcp => Ok(mcp::serve(settings).await.map(|()| Exit::Success)?),
        Command::Init { .. } | Command::Completions { .. } => unreachable!("they need no settings"),
        Command::Runs(Runs::Issues { run, output }) => {
            ask::follow(Work::Issues, "", Some(&run), &Subject::default(), &output, &settings).await
        }
        Command::Runs(Runs::Confirm { target, fixed_by }) => {
            queue::judge(&target, true, fixed_by, &settings).await
        }
        Command::Runs(Runs::Correct { target, cause }) => {
            queue::judge(&target, false, cause, &settings).await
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
            queue::act(&run, Action::Retry(Hint::local(String::new())), format, &settings).await
        }
        Command::Runs(Runs::Decide { target: Target { run, format }, decision, hint }) => {
            queue::act(
                &run,
                Action::Decide(decision, Hint::local(hint.unwrap_or_default())),
                format,
                &settings,
            )
            .await
        }
        Command::Runs(Runs::Show { run, events, format }) => {
            runs::show(&run, events, format, &settings).await
        }
        Command::Runs(Runs::Resume { run, output }) => drive::resume(&run, &output, &settings).await,
    }
}
