//! `[model]`. docs/models.md explains each setting.

use std::collections::BTreeMap;

use coroner_tools::secret::Secret;
use serde::Deserialize;

use super::Tier;

const SMALLEST_CONTEXT: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Openai,
    Groq,
    Openrouter,
    Ollama,
    Anthropic,
}

impl Provider {
    pub fn name(self) -> &'static str {
        ["openai", "groq", "openrouter", "ollama", "anthropic"][self as usize]
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    pub(super) provider: Provider,
    pub(super) base_url: Option<String>,
    api_key: Option<Secret>,
    /// The standard tier, and the others where they are not named.
    pub name: String,
    fast: Option<String>,
    strong: Option<String>,
    context: Option<usize>,
    max_tokens: Option<usize>,
    pub(super) reasoning_effort: Option<String>,
    #[serde(default = "usual::<60>")]
    pub(super) timeout_seconds: u64,
    /// How often an agent may reply in one step.
    #[serde(default = "usual::<6>")]
    pub turns: u64,
    /// Dollars for a million tokens in and out, by model.
    #[serde(default)]
    prices: BTreeMap<String, [f64; 2]>,
    #[serde(default = "usual::<300_000>")]
    tokens_per_run: u64,
    #[serde(default = "usual::<10_000_000>")]
    tokens_per_day: u64,
    dollars_per_run: Option<f64>,
    dollars_per_day: Option<f64>,
}

fn usual<const VALUE: u64>() -> u64 {
    VALUE
}

/// Each is tokens, and dollars.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub run: (u64, Option<f64>),
    pub day: (u64, Option<f64>),
}

impl ModelSettings {
    pub fn check(&self) -> Result<(), String> {
        let is_priced = self.provider == Provider::Openrouter
            || self.names_from(Tier::Strong).iter().all(|name| self.cost(name, 0, 0).is_some());
        match () {
            () if self.context() < SMALLEST_CONTEXT => {
                Err(format!("model.context must be at least {SMALLEST_CONTEXT}"))
            }
            () if self.turns < 2 => Err("model.turns must be at least 2".into()),
            () if self.dollars_per_run.or(self.dollars_per_day).is_some() && !is_priced => {
                Err("a budget in dollars needs each model's price, as in prices = { NAME = [3.0, 15.0] }"
                    .into())
            }
            () => Ok(()),
        }
    }

    pub fn url(&self) -> &str {
        const USUAL: [&str; 5] = [
            "https://api.openai.com/v1", "https://api.groq.com/openai/v1", "https://openrouter.ai/api/v1",
            "http://127.0.0.1:11434/v1", "https://api.anthropic.com/v1",
        ];
        self.base_url.as_deref().unwrap_or(USUAL[self.provider as usize])
    }

    /// A vendor's usual variable goes only to that vendor's own address.
    pub(super) fn key(&self) -> Option<Secret> {
        let usual = Secret::Variable { env: format!("{}_API_KEY", self.provider.name().to_uppercase()) };
        self.api_key
            .clone()
            .or((self.base_url.is_none() && self.provider != Provider::Ollama).then_some(usual))
    }

    /// The tier's model and then each lower tier's, once each.
    pub fn names_from(&self, tier: Tier) -> Vec<&str> {
        let all =
            [self.fast.as_ref(), None, self.strong.as_ref()].map(|name| name.unwrap_or(&self.name).as_str());
        let mut names: Vec<&str> = all[..=tier as usize].iter().rev().copied().collect();
        names.dedup();
        names
    }

    /// Ollama drops what does not fit without a word, so its own default is assumed.
    pub(super) fn context(&self) -> usize {
        self.context.unwrap_or(match self.provider {
            Provider::Ollama => SMALLEST_CONTEXT,
            Provider::Groq => 8000,
            Provider::Openai if self.base_url.is_some() => 8000,
            _ => 64_000,
        })
    }

    /// For the answer. It may be doubled, and must then still leave space for the prompt.
    pub(super) fn room(&self, context: usize) -> usize {
        self.max_tokens.map_or((context / 6).min(4000), |most| most.min(context / 3))
    }

    pub(super) fn cost(&self, name: &str, input: u64, output: u64) -> Option<f64> {
        let price = self
            .prices
            .get(name)
            .or((self.provider == Provider::Ollama && !name.ends_with("cloud")).then_some(&[0.0; 2]));
        price.map(|[sent, received]| (input as f64 * sent + output as f64 * received) / 1e6)
    }

    pub(super) fn budget(&self) -> Budget {
        Budget {
            run: (self.tokens_per_run, self.dollars_per_run),
            day: (self.tokens_per_day, self.dollars_per_day),
        }
    }
}
