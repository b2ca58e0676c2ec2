//! Makes the commit: a revert, or what a model writes, part by part.

use coroner_tools::{
    code::FileKind,
    git::{Files, Revert},
    redact::excerpt,
};
use serde::Deserialize;
use serde_json::json;

use super::{Change, Ground, Inspected, Part, PartKind};
use crate::{
    agents::{
        Assignment,
        reasoning::{GROUND_RULES, explore, judge::has_link, listing},
    },
    evidence::{Fact, Origin},
    model::{Door, Tier, object},
    say::{quote, short},
    toolbox::{Role, Toolbox},
    workspace::Workspace,
};

const MOST_PARTS: usize = 6;

pub(super) struct Bench<'a> {
    pub door: Option<&'a Door<'a>>,
    pub workspace: &'a Workspace,
    pub assignment: &'a Assignment,
    pub ground: &'a Ground,
}

impl Bench<'_> {
    /// A revert is tried first, since it is known to have worked before.
    pub fn implement(&self) -> Result<Change, String> {
        let reverted = match (&self.ground.obstacle, &self.ground.culprit) {
            (Some(obstacle), _) => {
                return Ok(Change { obstacle: Some(obstacle.clone()), ..Change::default() });
            }
            (None, Some(culprit)) if !self.assignment.request.forward => self.revert(culprit)?,
            (None, _) => Change::default(),
        };
        let Some(door) = self.door.filter(|_| {
            reverted.commit.is_none() && (reverted.obstacle.is_none() || !reverted.facts.is_empty())
        }) else {
            return Ok(reverted);
        };
        Ok(self.write(door).unwrap_or_else(|problem| {
            let before =
                reverted.obstacle.as_ref().map_or(String::new(), |obstacle| format!("{obstacle}, and "));
            Change {
                obstacle: Some(format!("{before}the model wrote no change: {}", quote(&problem))),
                ..reverted
            }
        }))
    }

    fn revert(&self, culprit: &str) -> Result<Change, String> {
        let (repo, name) = (self.ground.open()?, short(culprit));
        let blocked =
            |obstacle: String, facts| Ok(Change { obstacle: Some(obstacle), facts, ..Change::default() });
        let about = |brief: String, path: &str| {
            Fact::new(brief, Origin::Commit { commit: culprit.into(), path: path.into(), line: 1 })
        };
        if let Some((path, _)) =
            repo.changed(None, culprit)?.iter().find(|(_, kind)| *kind == FileKind::Migration)
        {
            let fact = Fact {
                excerpt: repo.patch(None, culprit, Some(path))?,
                ..about(format!("{name} holds the migration {}", quote(path)), path)
            };
            return blocked(
                format!(
                    "reverting {name} would not undo its migration in the database; that takes a new migration"
                ),
                vec![fact],
            );
        }
        let subject = repo.identify(culprit)?.1;
        match repo.revert(
            culprit,
            &self.ground.base,
            &format!("Revert \"{subject}\"\n\nThis reverts commit {culprit}.\n"),
        )? {
            Revert::Done(commit) => {
                let criteria = vec![format!("What {name} changed is undone")];
                let part = Part {
                    title: format!("Revert {name} ({})", quote(&subject)),
                    kind: PartKind::Code,
                    criteria,
                    after: Vec::new(),
                };
                Ok(Change { commit: Some(commit), is_revert: true, parts: vec![part], ..Change::default() })
            }
            Revert::Empty => blocked(
                format!("this branch has already taken {name} back; deploy it, if that has not been done"),
                Vec::new(),
            ),
            Revert::Conflicts(files) => {
                let fact = |(path, excerpt): (String, String)| Fact {
                    excerpt,
                    ..Fact::new(
                        format!("the revert conflicts in {}", quote(&path)),
                        Origin::Code { path, line: 1 },
                    )
                };
                blocked(
                    format!("later commits changed the same lines as {name}"),
                    files.into_iter().map(fact).collect(),
                )
            }
        }
    }

    /// Each wave of parts works side by side, on the commit that the wave before it made.
    fn write(&self, door: &Door) -> Result<Change, String> {
        let (repo, parts) = (self.ground.open()?, self.plan(door)?);
        let (mut tip, mut finished) = (self.ground.base.clone(), Vec::new());
        while finished.len() < parts.len() {
            let is_ready = |place: &usize| {
                !finished.contains(place) && parts[*place].after.iter().all(|need| finished.contains(need))
            };
            let wave: Vec<usize> = (0..parts.len()).filter(is_ready).collect();
            let written: Vec<_> = std::thread::scope(|scope| {
                let task = |part: &Part| {
                    format!(
                        "Your part: {}\nIt is done when: {}\n\nThe whole change: {}",
                        part.title,
                        part.criteria.join("; "),
                        self.ground.goal
                    )
                };
                let (parts, tip) = (&parts, &tip);
                let working: Vec<_> = wave
                    .iter()
                    .map(|place| scope.spawn(move || self.edit(door, tip, &task(&parts[*place]))))
                    .collect();
                working.into_iter().map(|thread| thread.join().expect("a part never panics")).collect()
            });
            let mut touched = Vec::new();
            for (place, files) in wave.into_iter().zip(written) {
                let files = files?;
                // A part that met another in one file is done again on top of it.
                if files.keys().any(|path| touched.contains(path)) {
                    continue;
                }
                tip = repo.commit_files(&tip, &files, &format!("{}\n", parts[place].title))?.unwrap_or(tip);
                touched.extend(files.into_keys());
                finished.push(place);
            }
        }
        if tip == self.ground.base {
            Err("it changed no file".into())
        } else {
            Ok(Change { commit: Some(tip), parts, ..Change::default() })
        }
    }

    fn plan(&self, door: &Door) -> Result<Vec<Part>, String> {
        #[derive(Deserialize)]
        struct Planned {
            parts: Vec<Part>,
        }
        let part = object(&[
            ("title", json!({"type": "string"})),
            ("kind", json!({"type": "string", "enum": ["code", "tests", "docs"]})),
            ("criteria", json!({"type": "array", "items": {"type": "string"}})),
            ("after", json!({"type": "array", "items": {"type": "integer"}})),
        ]);
        let duty = "Split the change into as few parts as it needs, each with a short imperative title and acceptance criteria. \
            `after` lists the earlier parts, counted from 0, that it builds on.";
        let repo = self.ground.open()?;
        let diff = self
            .ground
            .culprit
            .as_ref()
            .map(|culprit| repo.patch(None, culprit, None))
            .transpose()?
            .unwrap_or_default();
        let task = format!(
            "{}\n{}\nFiles:\n{}",
            self.ground.goal,
            excerpt(&diff, 6000),
            repo.grep(&self.ground.base, "")?
        );
        let schema = object(&[("parts", json!({"type": "array", "items": part}))]);
        let mut parts = door
            .structured::<Planned>(Tier::Standard, &format!("{GROUND_RULES} {duty}"), task, schema)?
            .parts;
        if !(1..=MOST_PARTS).contains(&parts.len())
            || parts.iter().any(|part| {
                part.criteria.is_empty()
                    || part.criteria.iter().chain([&part.title]).any(|text| has_link(text))
            })
        {
            return Err(format!(
                "its plan must have 1 to {MOST_PARTS} parts, each with criteria and no link"
            ));
        }
        let line = |text: &str| {
            excerpt(&text.split_whitespace().collect::<Vec<_>>().join(" ").replace('`', "'"), 160)
        };
        for (place, part) in parts.iter_mut().enumerate() {
            part.after.retain(|need| *need < place);
            (part.title, part.criteria) =
                (line(&part.title), part.criteria.iter().take(4).map(|text| line(text)).collect());
        }
        Ok(parts)
    }

    fn edit(&self, door: &Door, revision: &str, task: &str) -> Result<Files, String> {
        let Assignment { request, cancel, .. } = self.assignment;
        let tools = Toolbox {
            revision: revision.into(),
            ..Toolbox::new(Role::Implementer, self.workspace, request, None, cancel)
        };
        let explored = explore(
            door,
            Tier::Standard,
            &tools,
            "Make the smallest change that does your part, in the code's own style.",
            task,
        );
        explored.problem.map_or(Ok(tools.staged.into_inner().expect("no holder panics")), Err)
    }

    /// If the model fails, the change stays as it was.
    pub fn correct(&self, change: Change, inspected: &Inspected) -> Result<Change, String> {
        let (Some(door), Some(tip)) = (self.door, &change.commit) else { return Ok(change) };
        let wrong: String = inspected
            .draft
            .verdict
            .iter()
            .map(|line| format!("{}: {}\n", line.label, line.claim.text))
            .collect();
        let task = format!(
            "Correct the change, which has these faults:\n{wrong}\nIts aim: {}\n{}",
            self.ground.goal,
            listing(inspected.draft.evidence.iter().rev())
        );
        let files = self.edit(door, tip, &task).unwrap_or_default();
        Ok(
            match self.ground.open()?.commit_files(
                tip,
                &files,
                "Correct what the checks and the review found\n",
            )? {
                Some(commit) => Change { commit: Some(commit), is_revert: false, ..change },
                None => change,
            },
        )
    }
}
