//! `coroner doctor`: tries everything that the settings name, and says what it saw or what to fix.

use coroner_investigator::{
    model::{self, Tier},
    report::VERSION,
    request::Request,
    say,
    workspace::Workspace,
};
use coroner_tools::{
    measure::Source,
    redact::redact,
    sandbox::Sandbox,
    scan::{Cancel, Scan},
    time::{DAY, Window},
};
use serde_json::json;

use crate::{
    cli::ListFormat,
    equipping::equip,
    failure::{Exit, Failure},
    locating,
    render::{self, BAD, GOOD},
    service,
    settings::Settings,
    store::{self, Store},
};

/// What was tried, and what was seen or what to fix.
type Tried = (String, Result<String, String>);

pub async fn examine(only: Option<String>, format: ListFormat, settings: &Settings) -> Result<Exit, Failure> {
    let store = store::opening(Store::open(settings));
    let kind = if settings.database.url.is_some() { "PostgreSQL" } else { "SQLite" };
    let load = async { store.clone().await?.load().await.map_err(|error| format!("{error:#}")) };
    let mut tried: Vec<Tried> = vec![(
        "database".into(),
        load.await.map(|load| {
            format!("{kind} takes writes; {} alive", say::several(load.workers as u64, "worker"))
        }),
    )];
    tried.extend(
        service::greet(settings)
            .await
            .into_iter()
            .map(|(name, result)| (name.into(), result.map_err(|error| format!("{error:#}")))),
    );

    let names: Vec<String> =
        only.map_or_else(|| settings.named_services().map(|(name, _)| name).collect(), |name| vec![name]);
    if names.is_empty() && settings.has_any_service() {
        tried.push(("services.*".into(), Err("not tried; give --service NAME to try it for one".into())));
    } else if names.is_empty() {
        tried.push(("services".into(), Err("none is configured; `coroner init` writes one, and --config or CORONER_CONFIG names the file".into())));
    }
    for name in names {
        match locating::locate(&Request { service: Some(name.clone()), ..Request::default() }, settings) {
            Ok(request) => {
                let workspace = Workspace::new(equip("", &request, settings, store.clone()));
                let found = tokio::task::spawn_blocking(move || of_service(&workspace, &request))
                    .await
                    .map_err(anyhow::Error::from)?;
                tried.extend(found.into_iter().map(|(what, result)| (format!("{name}: {what}"), result)));
            }
            Err(problem) => tried.push((name, Err(problem))),
        }
    }
    if let Some(model) = settings.model.clone() {
        let greet = move || {
            let each = |name: &str| {
                (
                    format!("model {name}"),
                    model::greet(&model, name).map(|_| format!("{} answers", model.url())),
                )
            };
            model.names_from(Tier::Strong).into_iter().map(each).collect::<Vec<_>>()
        };
        tried.extend(tokio::task::spawn_blocking(greet).await.map_err(anyhow::Error::from)?);
    }
    if settings.services.values().any(|service| !service.checks.is_empty()) {
        let works = Sandbox::find().map(|_| "bubblewrap works".into());
        tried.push((
            "sandbox".into(),
            works.ok_or("no check can run; install bubblewrap, and allow user namespaces".into()),
        ));
    }

    let said = |result: &Result<String, String>| {
        render::one_line(&redact(result.as_ref().unwrap_or_else(|problem| problem)))
    };
    match format {
        ListFormat::Json => {
            let checks: Vec<_> = tried.iter().map(|(name, result)| json!({"name": redact(name), "ok": result.is_ok(), "message": said(result)})).collect();
            render::print_json(&json!({"version": VERSION, "checks": checks}))?;
        }
        ListFormat::Text => {
            let line = |(name, result): &Tried| {
                let (style, word) = if result.is_ok() { (GOOD, "ok ") } else { (BAD, "fix") };
                format!("{style}{word}{style:#}  {}: {}\n", render::one_line(&redact(name)), said(result))
            };
            render::print(&tried.iter().map(line).collect::<String>())?;
        }
    }
    Ok(if tried.iter().all(|(_, result)| result.is_ok()) { Exit::Success } else { Exit::Failure })
}

/// The same way that an investigation reads them.
fn of_service(workspace: &Workspace, request: &Request) -> Vec<Tried> {
    let (cancel, equipment) = (Cancel::default(), &workspace.equipment);
    let logs = workspace.logs(request, None, &cancel);
    let summary = logs.scan(&Scan::of(logs.end().map_or(Window::ALL, |end| Window::new(end - DAY, end + 1))));
    let source = |(index, source): (usize, Source)| {
        let latest = summary
            .files
            .get(index)
            .and_then(|file| file.extent())
            .map_or(String::new(), |extent| format!(", the last at {}", say::instant(extent.until)));
        let seen = format!(
            "{} in its last day{latest}; read as {}",
            say::several(source.events, "event"),
            if source.format.is_empty() { "empty" } else { &source.format }
        );
        let problem = source
            .shortfalls
            .first()
            .cloned()
            .unwrap_or(format!("{} lines were not understood; see `coroner logs`", source.unparsed));
        (source.name.clone(), if source.is_complete() { Ok(seen) } else { Err(problem) })
    };
    let mut tried: Vec<Tried> = Source::all(&logs, &summary).into_iter().enumerate().map(source).collect();
    let (checkouts, problems) = workspace.checkouts(request, &cancel);
    let head = |checkout: &coroner_investigator::workspace::Checkout| {
        checkout
            .open()?
            .identify("HEAD")
            .map(|(hash, subject)| format!("at {} ({subject})", say::short(&hash)))
    };
    tried.extend(
        checkouts
            .iter()
            .map(head)
            .chain(problems.iter().cloned().map(Err))
            .map(|result| ("repository".into(), result)),
    );
    tried.extend(
        workspace
            .forge(request)
            .transpose()
            .map(|forge| ("forge".into(), forge.and_then(|forge| forge.page()))),
    );
    tried.extend(equipment.database.iter().map(|database| {
        ("its database".into(), database.select("SELECT 1").map(|_| "it can be read".into()))
    }));
    let folder = |path: &std::path::PathBuf| {
        path.read_dir()
            .map(|files| format!("{} in {}", say::several(files.count() as u64, "file"), path.display()))
            .map_err(|error| format!("{}: {error}", path.display()))
    };
    tried.extend(equipment.research.runbooks.iter().map(|path| ("runbooks".into(), folder(path))));
    tried
}
