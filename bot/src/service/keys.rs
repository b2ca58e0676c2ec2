//! Who may call, and what each may do.

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{
    settings::{Role, Secret, Settings},
    store::{Scope, create_private},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Right {
    PostAlerts,
    Read,
    Act,
    Audit,
}

pub struct Caller {
    pub name: String,
    pub scope: Scope,
    role: Role,
    requests: DefaultDirectRateLimiter,
    alerts: DefaultDirectRateLimiter,
}

impl Caller {
    pub fn new(name: String, role: Role, scope: Scope, settings: &Settings) -> Arc<Self> {
        let [requests, alerts] = [settings.server.requests_per_second, settings.server.alerts_per_second]
            .map(|rate| RateLimiter::direct(Quota::per_second(rate)));
        Arc::new(Self { name, scope, role, requests, alerts })
    }

    pub fn may(&self, right: Right) -> bool {
        match self.role {
            Role::Alerts => right == Right::PostAlerts,
            Role::Viewer => right == Right::Read,
            Role::Responder => right != Right::Audit,
            Role::Admin => true,
        }
    }

    /// Counts one call against its rate.
    pub fn has_allowance(&self, right: Right) -> bool {
        if right == Right::PostAlerts { &self.alerts } else { &self.requests }.check().is_ok()
    }
}

/// Each caller, by the digest of its key. Digests have one length, so comparing them tells nothing of a key's.
pub struct Keys(Vec<([u8; 32], Arc<Caller>)>);

impl Keys {
    pub fn load(settings: &Settings) -> anyhow::Result<Self> {
        let mut keys = Self(Vec::new());
        for (name, key) in &settings.keys {
            keys.add(name, &key.secret, key.role, key.services.0.clone(), settings)?;
        }
        let env = String::from("CORONER_API_KEY");
        if std::env::var_os(&env).is_some_and(|key| !key.is_empty()) {
            keys.add("admin", &Secret::Variable { env }, Role::Admin, Scope::default(), settings)?;
        } else if keys.0.is_empty() {
            let file = generated(settings).context("a key cannot be generated; set CORONER_API_KEY")?;
            tracing::warn!(file = %file.display(), "no key is configured, so the admin key is in this file");
            keys.add("admin", &Secret::File { file }, Role::Admin, Scope::default(), settings)?;
        }
        if !keys.0.iter().any(|(_, caller)| caller.may(Right::Read)) {
            tracing::warn!(
                "no key can sign in to the page; set CORONER_API_KEY, or add a key of another role"
            );
        }
        Ok(keys)
    }

    fn add(
        &mut self,
        name: &str,
        secret: &Secret,
        role: Role,
        scope: Scope,
        settings: &Settings,
    ) -> anyhow::Result<()> {
        let secret = secret.read().with_context(|| format!("key {name:?} cannot be used"))?;
        ensure!(
            self.find(&secret).is_none(),
            "key {name:?} has the same secret as another; give each its own"
        );
        self.0
            .push((Sha256::digest(secret).into(), Caller::new(format!("key:{name}"), role, scope, settings)));
        Ok(())
    }

    pub fn proven_by(&self, token: &str, given: &str) -> Option<Arc<Caller>> {
        self.0.iter().find(|(digest, _)| proof(token, digest) == given).map(|(_, caller)| caller.clone())
    }

    pub fn find(&self, secret: &str) -> Option<Arc<Caller>> {
        let digest = Sha256::digest(secret);
        self.0
            .iter()
            .fold(
                None,
                |found, (known, caller)| if known.ct_eq(&digest[..]).into() { Some(caller) } else { found },
            )
            .cloned()
    }
}

/// What shows that a session was opened with a key, and tells nothing of either.
pub fn proof(token: &str, key_digest: &[u8; 32]) -> String {
    super::signature::sign(token, &[key_digest])
}

pub fn random_token() -> anyhow::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    Ok(hex::encode(random))
}

fn generated(settings: &Settings) -> anyhow::Result<PathBuf> {
    let folder = settings.data_dir()?;
    create_private(&folder)?;
    let path = folder.join("admin.key");
    let mut file = File::options().create(true).append(true).mode(0o600).open(&path)?;
    file.lock()?;
    if file.metadata()?.len() == 0 {
        file.write_all((random_token()? + "\n").as_bytes())?;
        file.sync_all()?;
    }
    Ok(path)
}
