//! Logs, metrics and spans about Coroner itself.

use std::{collections::BTreeMap, time::Duration};

use coroner_investigator::{
    agents::planner::StepId,
    run::{Entry, Event, Journal, State},
};
use coroner_tools::redact::redact;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::{
    Context, KeyValue,
    trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_sdk::{
    Resource,
    trace::{SdkTracer, SdkTracerProvider, Span},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::store::Claim;

const SECONDS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];

pub struct Telemetry {
    pub metrics: PrometheusHandle,
    exporter: Option<SdkTracerProvider>,
}

impl Telemetry {
    pub fn start() -> anyhow::Result<Self> {
        // Libraries' logs could quote a URL with its password, so only Coroner's own are written.
        let lines = tracing_subscriber::fmt::layer()
            .json()
            .flatten_event(true)
            .with_target(false)
            .with_writer(std::io::stderr);
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("coroner", Level::INFO))
            .try_init()?;
        let metrics = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
        let handle = metrics.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(5)).await;
                handle.run_upkeep();
            }
        });
        let wanted = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
        let is_wanted =
            wanted.iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
        let exporter =
            is_wanted.then(|| opentelemetry_otlp::SpanExporter::builder().with_http().build()).transpose()?;
        let exporter = exporter.map(|exporter| {
            let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("coroner".into());
            SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .with_resource(Resource::builder().with_service_name(name).build())
                .build()
        });
        Ok(Self { metrics, exporter })
    }

    pub fn spans(&self, claim: &Claim) -> Spans {
        Spans(self.exporter.as_ref().map(|exporter| {
            let tracer = exporter.tracer("coroner");
            let about = [
                KeyValue::new("coroner.run", claim.run.clone()),
                KeyValue::new("coroner.attempt", claim.attempts),
            ];
            let job =
                Context::new().with_span(tracer.span_builder("job").with_attributes(about).start(&tracer));
            Open { steps: BTreeMap::new(), job, tracer }
        }))
    }

    pub fn flush(&self) {
        if let Some(Err(error)) = self.exporter.as_ref().map(SdkTracerProvider::shutdown) {
            trouble("exporting spans", &error.into());
        }
    }
}

/// Logs and counts something that went wrong and will be tried again.
pub fn trouble(doing: &'static str, error: &anyhow::Error) {
    metrics::counter!("coroner_errors_total", "doing" => doing).increment(1);
    tracing::warn!(doing, error = redact(&format!("{error:#}")), "failed");
}

/// A span for one attempt at a job, and one for each of its steps. A span ends when it is dropped.
pub struct Spans(Option<Open>);

struct Open {
    steps: BTreeMap<StepId, Span>,
    job: Context,
    tracer: SdkTracer,
}

impl Spans {
    pub fn trace_id(&self) -> Option<String> {
        self.0.as_ref().map(|open| open.job.span().span_context().trace_id().to_string())
    }
}

impl Journal for Spans {
    fn append(&mut self, entry: &Entry, _: &State) {
        let Some(Open { steps, job, tracer }) = &mut self.0 else { return };
        match &entry.event {
            Event::StepStarted { step } => {
                let about = [
                    KeyValue::new("coroner.agent", step.task.agent().name()),
                    KeyValue::new("coroner.round", i64::from(step.round)),
                ];
                steps.insert(
                    *step,
                    tracer
                        .span_builder(step.task.describe())
                        .with_attributes(about)
                        .start_with_context(tracer, job),
                );
            }
            Event::Called { step, call } => {
                let time = |time: i64| std::time::UNIX_EPOCH + Duration::from_micros(time.unsigned_abs());
                let mut about = vec![
                    KeyValue::new("gen_ai.operation.name", "chat"),
                    KeyValue::new("gen_ai.provider.name", call.provider.clone()),
                    KeyValue::new("gen_ai.request.model", call.model.clone()),
                ];
                for (input, output) in call.tokens.iter() {
                    about.extend([
                        KeyValue::new("gen_ai.usage.input_tokens", *input as i64),
                        KeyValue::new("gen_ai.usage.output_tokens", *output as i64),
                    ]);
                }
                about.extend(call.error.iter().map(|_| KeyValue::new("error.type", "_OTHER")));
                let parent = steps
                    .get(step)
                    .map_or(job.clone(), |span| job.with_remote_span_context(span.span_context().clone()));
                let span = tracer
                    .span_builder(format!("chat {}", call.model))
                    .with_kind(SpanKind::Client)
                    .with_start_time(time(call.started));
                span.with_attributes(about)
                    .start_with_context(tracer, &parent)
                    .end_with_timestamp(time(call.finished));
            }
            Event::StepFinished { step, .. } => drop(steps.remove(step)),
            Event::StepFailed { step, error } => steps
                .remove(step)
                .into_iter()
                .for_each(|mut span| span.set_status(Status::error(error.clone()))),
            Event::Failed { error } => job.span().set_status(Status::error(error.clone())),
            _ => {}
        }
    }
}
