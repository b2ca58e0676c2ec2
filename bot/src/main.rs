//! The `coroner` command. It reads settings, takes alerts, queues and stores runs, and shows reports, and analyses nothing.

mod asking;
mod cli;
mod commands;
mod demo;
mod equipping;
mod failure;
mod locating;
mod render;
mod service;
mod service_database;
mod settings;
mod store;

use clap::Parser;

use cli::Cli;
use failure::Failure;

#[tokio::main]
async fn main() {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
    )]
    let cryptography = rustls::crypto::ring::default_provider();
    cryptography.install_default().expect("nothing has installed another");
    let wants_json = cli::asks_for_json(std::env::args_os());
    let result = match Cli::try_parse() {
        Ok(cli) => commands::run(cli).await,
        Err(error) if wants_json && error.use_stderr() => {
            Err(Failure::usage(error.to_string().trim().trim_start_matches("error: ")))
        }
        Err(error) => error.exit(),
    };
    // Returning would wait for cancelled steps that are blocked in a read.
    std::process::exit(result.unwrap_or_else(|failure| failure.report(wants_json)) as i32);
}
