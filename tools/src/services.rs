//! Service names: from pods and file names, and what a name says about a service's part.

use std::path::Path;

use crate::parse::squash;

const PROXIES: [&str; 11] =
    ["nginx", "haproxy", "envoy", "traefik", "caddy", "apache", "httpd", "ingress", "alb", "elb", "lb"];
/// A datastore's name, its usual port, and words that its drivers use.
const DATASTORES: [(&str, &str, &[&str]); 9] = [
    (
        "postgresql",
        "5432",
        &[
            "postgres", "psycopg", "psql", "pg::", "pq:", "pgx", "npgsql", "pg-pool", "pg-protocol",
            "sqlstate 57p", "database system is", "administrator command",
        ],
    ),
    ("mysql", "3306", &["mysql", "mariadb"]),
    ("sqlite", "", &["sqlite"]),
    ("redis", "6379", &["redis", "valkey"]),
    ("mongodb", "27017", &["mongo"]),
    ("elasticsearch", "9200", &["elasticsearch", "opensearch"]),
    ("rabbitmq", "5672", &["rabbitmq", "amqp"]),
    ("kafka", "9092", &["kafka"]),
    ("memcached", "11211", &["memcache"]),
];
/// Words in file names that say what kind of log it is, not whose.
const GENERIC: &str = "log logs app application access error errors err out stdout stderr server production prod \
    development staging json jsonl ndjson txt csv tsv current output metric metrics trace traces span spans deploy \
    deploys deployments releases revisions changes flags flag feature audit events gunicorn uwsgi puma tomcat catalina \
    uvicorn unicorn passenger php fpm \
    localhost django rails laravel web var tmp data telemetry container containers pod pods syslog messages kern \
    kernel system journal slow main stdin input otlp jaeger prometheus combined fd dev";

pub fn is_proxy(service: &str) -> bool {
    service.split(['-', '_', '.']).any(|word| PROXIES.contains(&word))
}

/// The machine itself, which tells what happens to the processes on it.
pub fn is_host(service: &str) -> bool {
    matches!(service, "kernel" | "systemd" | "supervisord" | "kubelet" | "containerd" | "dockerd")
}

/// A program that deploys services, and is none itself.
pub fn is_deployer(service: &str) -> bool {
    const TOOLS: &str = "deploy deployer deploysh deploybot release releasesh rollout ansible ansibleplaybook jenkins kamal argocd helm";
    TOOLS.split(' ').any(|tool| squash(service) == tool)
}

pub fn is_datastore(service: &str) -> bool {
    datastore_in(service).is_some() || matches!(service, "db" | "database" | "pg")
}

/// The datastore that a lower-case text names by product, driver or port.
pub fn datastore_in(text: &str) -> Option<&'static str> {
    let at_port = |port: &str| {
        text.match_indices(port)
            .any(|(at, _)| text[..at].ends_with([':', '=']) || text[..at].ends_with("port "))
    };
    DATASTORES
        .iter()
        .find(|(_, port, words)| {
            words.iter().any(|word| text.contains(word)) || (!port.is_empty() && at_port(port))
        })
        .map(|store| store.0)
}

/// Whether two names are one service's: `checkout`, `checkout-service` and `CheckoutApi` are.
pub fn same(one: &str, other: &str) -> bool {
    one == other || stem(one) == stem(other)
}

/// Whether the name is that of one of the service's instances or roles, as `cart-b` and `cart-worker` are of `cart`.
pub fn is_part_of(name: &str, service: &str) -> bool {
    let rest = name.strip_prefix(service).and_then(|rest| rest.strip_prefix(['-', '_', '.']));
    rest.is_some_and(|rest| !is_datastore(rest))
}

/// The service whose program a path is in, where a repository holds several. A folder that is only named after a
/// service may be a client of it.
pub fn owning(path: &str) -> Option<&str> {
    match path.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["services" | "apps" | "cmd", owner, _] | [owner, "src", _] => Some(owner),
        _ => None,
    }
}

pub fn stem(name: &str) -> String {
    let name = squash(name);
    let bare = ["service", "svc", "api", "app", "server"].iter().find_map(|suffix| name.strip_suffix(suffix));
    bare.filter(|bare| bare.len() > 1).unwrap_or(&name).to_owned()
}

/// A name that is safe to show as it is, anywhere.
pub fn tidy(name: &str) -> String {
    let name = crate::redact::redact(name.strip_suffix(".service").unwrap_or(name));
    name.chars().filter(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '+')).take(80).collect()
}

/// The service behind a pod, container or host: `cart-7d4f5b99fd-ktwc6` and `cart-1` are `cart`.
pub fn of_instance(instance: &str) -> String {
    let instance = instance.split(':').next().unwrap_or(instance);
    let mut words: Vec<&str> = instance.split('-').collect();
    let has_digit = |word: &str| word.bytes().any(|byte| byte.is_ascii_digit());
    let random =
        |word: &str| !word.contains(['i', 'o', 'u']) && (has_digit(word) || !word.contains(['a', 'e']));
    match words[..] {
        [_, .., set, pod] if pod.len() == 5 && (6..=10).contains(&set.len()) && random(set) => {
            words.truncate(words.len() - 2)
        }
        [_, .., last]
            if last.bytes().all(|byte| byte.is_ascii_digit()) || (last.len() >= 5 && random(last)) =>
        {
            words.truncate(words.len() - 1)
        }
        _ => {}
    }
    tidy(&words.join("-"))
}

/// The service behind a host name or URL: `https://api.tax.example.com/x` is `tax`. An address names none.
pub fn of_host(host: &str) -> Option<String> {
    let host = host.split_once("://").map_or(host, |(_, rest)| rest);
    let host = host.split('/').next()?.rsplit('@').next()?.split(':').next()?;
    let mut labels = host.split('.').filter(|label| !matches!(*label, "api" | "www"));
    labels.next().filter(|label| label.starts_with(char::is_alphabetic) && *label != "localhost").map(tidy)
}

/// The name shared by a rotated set: `app.log`, `app.log.2.gz` and `app-2026-03-04.log` are `app`.
pub(crate) fn stream_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let endings = ["log", "gz", "zst", "json", "jsonl", "ndjson", "txt", "csv", "tsv", "old"];
    let parts = name.split('.').enumerate().filter(|(place, part)| *place == 0 || !endings.contains(part));
    let words = parts.flat_map(|(_, part)| part.split('_')).map(of_instance).collect::<Vec<_>>().join("-");
    let named =
        words.split('-').filter(|word| !word.is_empty() && !word.starts_with(|c: char| c.is_ascii_digit()));
    Some(named.collect::<Vec<_>>().join("-"))
        .filter(|stream| !stream.is_empty())
        .unwrap_or_else(|| "log".into())
}

/// The service that a file's name or folder names, if any. `depth` counts the folders below the given one.
pub(crate) fn of_path(path: &Path, depth: usize) -> Option<String> {
    let generic = |word: &&str| {
        GENERIC
            .split_whitespace()
            .any(|known| known.eq_ignore_ascii_case(word.trim_end_matches(|c: char| c.is_ascii_digit())))
    };
    path.ancestors().take(depth.clamp(1, 3)).find_map(|place| {
        let name = place.file_name()?.to_string_lossy();
        // Kubernetes names its files `pod_namespace_container-id.log`.
        let pod =
            name.split('_').next().filter(|pod| pod.contains('-') && of_instance(pod).len() + 10 < pod.len());
        let stream = pod.map_or_else(|| stream_of(place), of_instance);
        let words: Vec<&str> = stream.split('-').collect();
        let last = words.iter().rposition(|word| !generic(word))?;
        Some(words[..=last].join("-"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_name_their_service() {
        for (path, depth, service) in [
            ("logs/nginx-access.log.2.gz", 1, Some("nginx")),
            ("logs/access.log", 1, None),
            ("logs/php8.2-fpm.log", 1, None),
            ("logs/billing/app-2026-03-04.log", 2, Some("billing")),
            ("c/cart-7d4f5b99fd-ktwc6_prod_cart-1a2b.log", 1, Some("cart")),
            ("logs/order-service-2.log", 1, Some("order-service")),
        ] {
            assert_eq!(of_path(Path::new(path), depth).as_deref(), service, "{path}");
        }
    }
}
