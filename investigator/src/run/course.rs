//! What a run does after each round: which report stands, and whether another round follows.

use super::{Journal, Run};
use crate::{
    agents::{
        critic::Review,
        planner::{Plan, Task},
        reasoning::Proposal,
    },
    case::Case,
    fix,
    report::{Draft, Report},
    request::Work,
};

/// A model's draft gets one more try, with an advisor's help.
const MODEL_ROUNDS: usize = 2;

impl<J: Journal> Run<J> {
    /// The best report so far, and the round that it is from. Nothing while the measuring may still go on.
    pub(super) fn standing(&self, is_over: bool) -> Option<(u32, Report)> {
        let (plans, request) = (&self.state.plans, &self.state.request);
        let report = |draft, review: &Review, rounds: usize| {
            Report::new(&self.id, draft, review, rounds as u32, request)
        };
        let judged = self.proposals();
        let passed = judged.iter().rfind(|(.., review)| review.passed);
        match request.work {
            Work::Investigation => match passed {
                Some((round, proposal, review)) => {
                    Some((*round, report(proposal.draft.clone(), review, plans.len())))
                }
                None if is_over || self.next_measuring().is_none() => {
                    let (_, draft, review) = self.best_measured()?;
                    Some((1, report(draft, &review, self.measured().len())))
                }
                None => None,
            },
            _ if !is_over && self.next_plan().is_some() => None,
            Work::Question => {
                let last =
                    || plans.iter().rev().find_map(|plan| self.result::<Proposal>(plan.step(Task::Reason)));
                let (draft, review) = match passed {
                    Some((_, proposal, review)) => (proposal.draft.clone(), review.clone()),
                    None => (
                        last().map(|proposal| proposal.fallback.unwrap_or(proposal.draft))?,
                        Review::by_code(),
                    ),
                };
                Some((plans.len() as u32, report(draft, &review, plans.len())))
            }
            Work::Fix | Work::Review => {
                let inspected = plans
                    .iter()
                    .rev()
                    .find_map(|plan| self.result::<fix::Inspected>(plan.step(Task::Inspect)));
                // A correction that broke off has moved the branch, so the first review no longer describes it.
                inspected
                    .filter(|_| self.state.finished.contains(&plans[plans.len() - 1].step(Task::Inspect)))
                    .map(|it| (plans.len() as u32, report(it.draft, &Review::by_code(), plans.len())))
            }
            Work::Issues | Work::PullRequest => {
                Some((1, report(self.result(plans.last()?.step(Task::Deliver))?, &Review::by_code(), 1)))
            }
        }
    }

    pub(super) fn next_plan(&self) -> Option<Plan> {
        let (plan, request) = (self.state.plans.last()?, &self.state.request);
        let judged = self.proposals();
        match (request.work, judged.last()) {
            (Work::Investigation, None) => self.next_measuring().or_else(|| {
                let (best, ..) =
                    self.best_measured().filter(|_| request.uses_model && !plan.has(Task::Reason))?;
                Some(best.with_model(plan.round + 1))
            }),
            (Work::Investigation | Work::Question, Some((.., review))) => {
                let is_spent = self.state.model.as_ref().is_some_and(|used| used.out_of_budget);
                (!review.passed
                    && request.uses_model
                    && !is_spent
                    && judged.len() < MODEL_ROUNDS.min(request.review.max_rounds as usize))
                .then(|| plan.advised())
            }
            (Work::Fix, _) => {
                let inspected: fix::Inspected = self.result(plan.step(Task::Inspect))?;
                (inspected.is_correctable && !plan.has(Task::Correct)).then(|| plan.corrected())
            }
            _ => None,
        }
    }

    /// Why the model's work is not in the report, where it is not.
    pub(super) fn rejection(&self) -> Option<String> {
        let (.., review) = self.proposals().pop().filter(|(.., review)| !review.passed)?;
        // The objections would repeat what was rejected.
        Some(format!(
            "the model's draft {}, so it was not used",
            if review.vetoes.is_empty() {
                "scored too low"
            } else {
                "said what its evidence does not bear out"
            }
        ))
    }

    /// What the best round measured, with whatever a model added that passed.
    pub fn case(&self) -> Option<Case> {
        let (plan, ..) = self.best_measured()?;
        let findings = self
            .proposals()
            .into_iter()
            .rfind(|(.., review)| review.passed)
            .map(|(_, proposal, _)| proposal.findings);
        Some(Case {
            measured: self.result(plan.step(Task::Measure))?,
            history: self.result(plan.step(Task::History))?,
            findings: findings.unwrap_or_default(),
        })
    }

    fn measured(&self) -> Vec<(&Plan, Draft, Review)> {
        let plans = self.state.plans.iter().filter(|plan| plan.step(Task::Analyse).round == plan.round);
        plans
            .filter_map(|plan| {
                Some((plan, self.result(plan.step(Task::Analyse))?, self.result(plan.step(Task::Review))?))
            })
            .collect()
    }

    fn best_measured(&self) -> Option<(&Plan, Draft, Review)> {
        self.measured().into_iter().max_by(|one, other| one.2.score.total_cmp(&other.2.score))
    }

    fn next_measuring(&self) -> Option<Plan> {
        let (settings, measured) = (self.state.request.review, self.measured());
        let ((plan, draft, review), earlier) = measured.split_last()?;
        let nothing_new = settings.stop_when_nothing_new
            && earlier.last().is_some_and(|(_, before, _)| before.agrees_with(draft));
        let is_done = review.passed
            || nothing_new
            || plan.round >= settings.max_rounds
            || plan.round as usize != self.state.plans.len();
        if is_done { None } else { plan.after(&review.gaps) }
    }

    fn proposals(&self) -> Vec<(u32, Proposal, Review)> {
        let judged = |plan: &Plan| {
            Some((plan.round, self.result(plan.step(Task::Reason))?, self.result(plan.step(Task::Judge))?))
        };
        self.state.plans.iter().filter(|plan| plan.has(Task::Judge)).filter_map(judged).collect()
    }
}
