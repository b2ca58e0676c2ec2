//! What a field's name says about its value. Teaching Coroner a new name is one word in this file.

use std::{collections::BTreeMap, sync::LazyLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::value::Unit;

/// The part that a field plays in a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Time,
    /// The day, where it has a column of its own.
    Date,
    EndTime,
    Level,
    Message,
    /// Another log line, carried as text.
    Payload,
    Error,
    ErrorType,
    Stack,
    Method,
    Path,
    Route,
    /// `GET /path HTTP/1.1`
    Request,
    Status,
    Latency,
    Queries,
    Bytes,
    RequestId,
    SpanId,
    ParentId,
    /// The name of a span, a metric or a logger.
    Name,
    Value,
    Service,
    Instance,
    Version,
    Client,
    /// The other service in an outgoing call.
    Target,
    Statement,
    Flag,
    /// A list of spans, log records or samples.
    Bundle,
    /// One of many numeric readings.
    Gauge,
}

pub(super) const ROLES: usize = 32;

/// Names in lower case without separators, best first. `:unit` gives the unit that the name implies.
const NAMES: &[(Role, &str)] = &[
    (
        Role::Time,
        "timestamp time ts t tdate datetime timeunixnano starttimeunixnano realtimetimestamp eventtime \
        timeiso8601 timelocal asctime starttime starttimestamp startutc startlocal timemillis instantepochsecond \
        timestamputc timeutc logtime timegenerated createdat created deployedat finishedat changedat startedat \
        start msec epoch unixtime at when edgestarttimestamp edgeendtimestamp observedtimeunixnano receivetimestamp",
    ),
    (Role::Date, "date day"),
    (Role::EndTime, "endtimeunixnano endtime endtimestamp"),
    (
        Role::Level,
        "level severity severitytext levelname loglevel lvl l priority severitynumber s errorseverity",
    ),
    (Role::Payload, "log textpayload line"),
    (
        Role::Message,
        "msg message mt messagetemplate m renderedmessage body shortmessage event text content \
        eventname action description",
    ),
    (Role::Error, "errormessage errmessage errmsg exceptionmessage error err errormsg"),
    (
        Role::ErrorType,
        "errortype errtype exceptiontype errorkind errorclass exceptionclass errname errorname",
    ),
    (
        Role::Stack,
        "stacktrace errorstacktrace exceptionstacktrace errstack errorstack stack excinfo exception x \
        traceback backtrace errorbacktrace errorverbose throwable",
    ),
    (
        Role::Method,
        "method httpmethod requestmethod httprequestmethod csmethod clientrequestmethod verb grpcmethod rpcmethod",
    ),
    (Role::Route, "route httproute routepattern endpoint urlrule routetemplate resourcepath"),
    (
        Role::Path,
        "path urlpath requestpath httppath uri requesturi csuristem httptarget requesturl urloriginal \
        url httpurl urlfull originalurl clientrequesturi xenvoyoriginpath",
    ),
    (Role::Request, "request requestline"),
    (
        Role::Status,
        "statuscode httpstatuscode httpresponsestatuscode httpstatus responsestatus responsecode \
        scstatus downstreamstatus elbstatuscode edgeresponsestatus resultcode status grpccode code resp",
    ),
    (
        Role::Latency,
        "eventduration:ns requesttime:s reqtime:s rt:s timetaken:ms responsetime:ms querytime:s duration \
        latency elapsed took dur requestduration requestlatency elapsedtime processingtime executiontime \
        responselatency:ms latenciesrequest:ms totaltime servetime runtime upstreamresponsetime:s urt:s upstreamtime:s \
        apptime:s",
    ),
    (
        Role::Queries,
        "dbqueries queries querycount numqueries sqlqueries dbquerycount sqlcount dbcount dbcalls \
        queriescount nqueries sqlquerycount dbquerycnt dbstatements",
    ),
    (
        Role::Bytes,
        "bytes bodybytessent bytessent responsesize responsebytes scbytes bytesout bytesread \
        httpresponsebodybytes downstreamcontentsize contentlength size",
    ),
    (Role::RequestId, "requestid reqid rid xrequestid httprequestid correlationid traceid tr trace tid"),
    (Role::SpanId, "spanid"),
    (Role::ParentId, "parentspanid parentid parent"),
    (Role::Name, "operationname spanname operation metricname metric name kpiname"),
    (Role::Value, "value val"),
    (
        Role::Service,
        "service servicename svc app appname application applicationname kuberneteslabelsapp \
        resourcelabelsservicename resourcelabelscontainername kubernetescontainername syslogidentifier \
        systemdunit deployment",
    ),
    (
        Role::Instance,
        "pod podname k8spodname kubernetespodname instance cmdbid containername container hostname",
    ),
    (
        Role::Version,
        "version serviceversion appversion release revision gitsha gitcommit commit commitsha sha rev \
        buildversion imagetag build",
    ),
    (
        Role::Client,
        "clientip remoteip remoteaddr remoteaddress clientaddr clientaddress clienthost cip sourceip \
        ip client remote",
    ),
    (Role::Target, "peerservice upstream dependency upstreamservice targetservice callee peer"),
    (Role::Statement, "sql dbstatement dbquerytext statement"),
    (Role::Flag, "flag flagkey flagname featureflag featureflagkey toggle"),
    (Role::Bundle, "scopelogs scopespans scopemetrics instrumentationlibraryspans spans values"),
];

/// Objects whose fields mean what they would mean at the top of the record.
const TRANSPARENT: &str = "req request res response http httprequest fields context ctx extra data attr attributes \
    properties props jsonpayload payload meta metadata mdc labels tags resource span record source event log \
    localendpoint process dd db state";

const UNIT_SUFFIXES: [(&str, Unit); 16] = [
    ("milliseconds", Unit::Ms),
    ("microseconds", Unit::Us),
    ("nanoseconds", Unit::Ns),
    ("seconds", Unit::S),
    ("microsec", Unit::Us),
    ("millis", Unit::Ms),
    ("micros", Unit::Us),
    ("nanos", Unit::Ns),
    ("msec", Unit::Ms),
    ("usec", Unit::Us),
    ("secs", Unit::S),
    ("sec", Unit::S),
    ("ms", Unit::Ms),
    ("us", Unit::Us),
    ("ns", Unit::Ns),
    ("s", Unit::S),
];

/// A role, how strongly the name claims it, and the unit that the name implies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meaning {
    pub role: Role,
    pub rank: u8,
    pub unit: Option<Unit>,
}

impl Meaning {
    /// For a value found by its place or its look, which any name outranks.
    pub const fn inferred(role: Role) -> Self {
        Self { role, rank: 1, unit: None }
    }

    pub const fn certain(role: Role) -> Self {
        Self { role, rank: u8::MAX, unit: None }
    }
}

static KNOWN: LazyLock<HashMap<&str, Meaning>> = LazyLock::new(|| {
    let meanings = NAMES.iter().flat_map(|(role, names)| {
        names.split_whitespace().enumerate().map(|(place, entry)| {
            let (name, unit) = entry.split_once(':').unwrap_or((entry, ""));
            (name, Meaning { role: *role, rank: 200 - place as u8, unit: Unit::named(unit.as_bytes()) })
        })
    });
    meanings.collect()
});

/// The meaning of the field at the dotted `path`. The user's `own` names win over the known ones.
pub fn meaning(path: &str, own: &BTreeMap<Role, String>) -> Option<Meaning> {
    let name = squash(path);
    if let Some((role, _)) = own.iter().find(|(_, field)| squash(field) == name) {
        return Some(Meaning { unit: split_unit(&name).map(|(_, unit)| unit), ..Meaning::certain(*role) });
    }
    if let Some(known) = known(&name) {
        return Some(known);
    }
    if let Some((outer, inner)) = path.split_once('.')
        && TRANSPARENT.split_whitespace().any(|name| name == squash(outer))
    {
        let inner = meaning(inner, &BTreeMap::new())?;
        // `http.version` is the protocol's, and `db.duration` only a part of the request's.
        let misleading = match inner.role {
            Role::Version => ["http", "req", "request", "res", "response", "db"].contains(&&*squash(outer)),
            // Loguru's `record.elapsed` is the age of the process.
            Role::Latency => outer == "record" || squash(outer) == "db",
            Role::Name => squash(outer) == "db",
            _ => false,
        };
        return (!misleading).then_some(Meaning { rank: inner.rank.saturating_sub(50).max(2), ..inner });
    }
    crate::measure::Resource::named(path).map(|_| Meaning::inferred(Role::Gauge))
}

fn known(name: &str) -> Option<Meaning> {
    if let Some(known) = KNOWN.get(name) {
        return Some(*known);
    }
    let with_unit =
        UNIT_SUFFIXES.iter().filter_map(|(suffix, unit)| Some((name.strip_suffix(suffix)?, *unit)));
    for (stem, unit) in with_unit {
        match KNOWN.get(stem.strip_suffix("in").unwrap_or(stem)) {
            Some(known) if known.role == Role::Latency => {
                return Some(Meaning { rank: 210 - (200 - known.rank) / 2, unit: Some(unit), ..*known });
            }
            Some(known) if known.role == Role::Time && stem != "time" && stem.len() > 1 => {
                return Some(*known);
            }
            _ if matches!(stem, "" | "time" | "total")
                && !["totals", "times", "ns", "s", "seconds"].contains(&name) =>
            {
                return Some(Meaning { role: Role::Latency, rank: 150, unit: Some(unit) });
            }
            _ => {}
        }
    }
    None
}

fn split_unit(name: &str) -> Option<(&str, Unit)> {
    let long_enough = UNIT_SUFFIXES.iter().filter(|(suffix, _)| suffix.len() > 1);
    long_enough.filter_map(|(suffix, unit)| Some((name.strip_suffix(suffix)?, *unit))).next()
}

pub(crate) fn squash(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
