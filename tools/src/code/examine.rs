//! Runs every comparison over every commit of a deploy, on all cores.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use git2::Oid;
use rayon::prelude::*;

use super::{
    Alibi, Leads, Link, Reach, Shipment, Suspect, Tie,
    affinity::Vocabulary,
    edit::{Edit, FileKind, essence},
    effects::{self, Recogniser},
    index::Index,
    paths::Paths,
    survey::Survey,
    ties::{self, Finding, Misfit, Scene, Site},
    words,
};
use crate::{
    git::{Deploy, Repo, Touched},
    redact::excerpt,
    scan::Cancel,
    services,
};

/// How many files are read to follow calls. In a larger repository, those most likely to matter.
const MOST_SOURCES: usize = 1200;
/// Only this many suspects keep their links: the rest are tied too weakly to be read about.
const MOST_LINKED: usize = 40;

/// Compares each commit that the deploy shipped with the leads.
pub fn examine(
    repo: &Repo,
    deploy: &Deploy,
    leads: &Leads,
    recognisers: &[(String, Recogniser)],
    cancel: &Cancel,
) -> Result<Shipment, git2::Error> {
    let Some((previous, revision)) = deploy.previous.as_ref().zip(deploy.revision.as_ref()) else {
        return Ok(Shipment::default());
    };
    let (previous, revision): (Oid, Oid) = (previous.parse()?, revision.parse()?);
    let commits = each(repo, &repo.between(previous, revision)?, cancel, |repo, id| repo.touched(*id))?;
    let commits: Vec<Touched> = commits.into_iter().flatten().collect();

    let mut index = Index::list(repo, revision)?;
    let sites = Site::all(repo, &mut index, leads);
    if !leads.broken_routes.is_empty() || sites.is_empty() {
        load_sources(repo, &mut index, &commits, leads);
    }
    let paths = Paths::of(&index, leads);
    let scene = Scene {
        leads,
        recognisers,
        index: &index,
        paths: &paths,
        sites: &sites,
        misfits: Misfit::all(leads, &sites),
        identifiers: ties::identifiers(leads, &sites),
        renamed: renames(&commits),
        deployed: Default::default(),
    };
    let ignored = index.text(repo, ".git-blame-ignore-revs").unwrap_or_default();
    let vocabulary = Vocabulary::of(leads, &sites);
    let judged = each(repo, &commits, cancel, |repo, commit| {
        let edits = if ignored.contains(&commit.id.to_string()) {
            Vec::new()
        } else {
            repo.edits(commit, |file| sites.iter().any(|site| site.path == scene.deployed_path(&file.path)))?
        };
        Ok((judge(repo, commit, &edits, &scene), vocabulary.tally(&edits)))
    })?;
    let (mut suspects, tallies): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
    for (suspect, affinity) in suspects.iter_mut().zip(vocabulary.affinities(&tallies).unwrap_or_default()) {
        suspect.affinity = Some(affinity);
    }
    compare(&mut suspects);
    let added = commits.iter().rev().flat_map(|commit| &commit.files).filter(|file| {
        file.kind == FileKind::Migration && file.is_new() && index.blobs.contains_key(&file.path)
    });
    Ok(Shipment {
        suspects,
        migrations: added.map(|file| file.path.clone()).collect(),
        frames_found: !sites.is_empty(),
        code_files: index.code_paths().count(),
    })
}

/// Where the code of a revision reads each flag, and whom it calls.
pub fn survey(repo: &Repo, revision: &str, flags: &[String], leads: &Leads) -> Result<Survey, git2::Error> {
    let mut index = Index::list(repo, revision.parse()?)?;
    load_sources(repo, &mut index, &[], leads);
    Ok(Survey::of(flags, &index, &Paths::of(&index, leads)))
}

/// Maps over the items in parallel, with a repository handle for each batch.
fn each<T: Sync, R: Send>(
    repo: &Repo,
    items: &[T],
    cancel: &Cancel,
    work: impl Fn(&Repo, &T) -> Result<R, git2::Error> + Sync,
) -> Result<Vec<R>, git2::Error> {
    let run = |repo: &Repo, batch: &[T]| {
        batch
            .iter()
            .take_while(|_| !cancel.is_requested())
            .map(|item| work(repo, item))
            .collect::<Result<Vec<R>, _>>()
    };
    if items.len() < 32 {
        return run(repo, items);
    }
    let folder = repo.git.path();
    let batches = items
        .par_chunks(items.len().div_ceil(4 * rayon::current_num_threads()))
        .map(|batch| run(&Repo::reopen(folder)?, batch));
    Ok(batches.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn load_sources(repo: &Repo, index: &mut Index, commits: &[Touched], leads: &Leads) {
    let changed: HashSet<&str> =
        commits.iter().flat_map(|commit| &commit.files).map(|file| &*file.path).collect();
    let route_words: Vec<String> = leads
        .broken_routes
        .iter()
        .flat_map(|route| words::split(route))
        .filter(|word| word.len() > 3)
        .map(|word| words::singular(&word).into())
        .collect();
    let mut paths: Vec<String> =
        index.code_paths().filter(|path| !is_foreign(path, leads)).cloned().collect();
    paths.sort_by_cached_key(|path| {
        let lower = path.to_lowercase();
        (
            !words::mentions(&lower, &route_words),
            !words::mentions(&lower, &["route", "urls", "controller", "handler"]),
            !changed.contains(&**path),
            path.clone(),
        )
    });
    for path in paths.iter().take(MOST_SOURCES) {
        index.load(repo, path);
    }
}

/// Commits come newest first, so each old name maps to a name that is already final.
fn renames(commits: &[Touched]) -> HashMap<String, String> {
    let mut renamed = HashMap::<String, String>::default();
    for file in commits.iter().flat_map(|commit| &commit.files).filter(|file| file.old_path != file.path) {
        let last = renamed.get(&file.path).unwrap_or(&file.path).clone();
        renamed.insert(file.old_path.clone(), last);
    }
    renamed
}

/// Whether the path lies in another service's own folder of a shared repository.
fn is_foreign(path: &str, leads: &Leads) -> bool {
    if !leads.folders.is_empty() {
        return !leads
            .folders
            .iter()
            .any(|folder| std::path::Path::new(path).starts_with(folder.trim_start_matches("./")));
    }
    services::owning(path).is_some_and(|owner| {
        !services::same(owner, &leads.service)
            && leads.other_services.iter().any(|other| services::same(other, owner))
    })
}

fn judge(repo: &Repo, commit: &Touched, edits: &[Edit], scene: &Scene) -> Suspect {
    let own: Vec<&Edit> = edits
        .iter()
        .filter(|edit| edit.changes().next().is_some() && !is_foreign(&edit.path, scene.leads))
        .collect();
    let mut findings: Vec<Finding> = own.iter().flat_map(|edit| ties::find(edit, scene)).collect();
    findings.extend(
        effects::recognise(edits, scene)
            .into_iter()
            .filter(|finding| !is_foreign(&finding.edit.path, scene.leads)),
    );
    let reach = |finding: &Finding| {
        scene.paths.reach(scene.index, scene.deployed_path(&finding.edit.path), finding.edit, finding.line)
    };
    let changed = own
        .iter()
        .flat_map(|edit| {
            edit.changes().take(60).map(|(hunk, line)| Finding {
                degree: line.gravity(),
                ..Finding::new(Tie::Route, edit, hunk, line)
            })
        })
        .take(400);
    let nearness = |reach: Reach, degree: f64| {
        degree * reach.broken * (2.0 - reach.healthy) + if reach.known { 0.0 } else { 0.01 }
    };
    let rated: Vec<_> = changed.map(|finding| (nearness(reach(&finding), finding.degree), finding)).collect();
    let nearest = rated.into_iter().rev().max_by(|one, other| one.0.total_cmp(&other.0));
    findings.extend(nearest.map(|(_, finding)| finding));

    let before = findings.len();
    findings.retain(|finding| !is_undone(finding, &scene.deployed_lines(repo, &finding.edit.path)));
    let alibi = match () {
        () if edits.iter().all(|edit| edit.changes().next().is_none()) => Some(Alibi::Inert),
        () if own.is_empty() => Some(Alibi::OtherService),
        () => {
            (findings.is_empty() && before > 0 && own.iter().map(|edit| edit.hunks.len()).sum::<usize>() <= 3)
                .then_some(Alibi::Undone)
        }
    };
    let link = |finding: Finding| Link {
        reach: reach(&finding),
        function: finding.edit.function_of(finding.line).unwrap_or_default().into(),
        excerpt: finding.edit.excerpt(finding.hunk, finding.line),
        error: finding.error.map(|error| scene.leads.errors[error].template.clone()),
        tie: finding.tie,
        degree: finding.degree,
        effect: finding.effect,
        subject: finding.subject,
        values: finding.values,
        words: finding.words,
    };
    let size = own.iter().map(|edit| edit.changes().count()).sum();
    Suspect {
        commit: commit.id.to_string(),
        subject: commit.subject.clone(),
        alibi,
        size,
        affinity: None,
        links: findings.into_iter().map(link).collect(),
    }
}

/// Whether the deployed file has none of what the hunk added, and all that it removed.
fn is_undone(finding: &Finding, deployed: &HashSet<String>) -> bool {
    let text = |sign: char| -> HashSet<String> {
        finding
            .hunk
            .lines
            .iter()
            .filter(|line| line.matters && line.sign == sign)
            .map(|line| essence(&line.text))
            .collect()
    };
    let (added, removed) = (text('+'), text('-'));
    let after: HashSet<String> = if added.is_subset(&removed) {
        finding.edit.new.lines().map(essence).collect()
    } else {
        HashSet::default()
    };
    let shows = !added.is_subset(&removed) || removed.iter().any(|line| !after.contains(line));
    shows
        && added.difference(&removed).all(|line| !deployed.contains(line))
        && removed.iter().all(|line| deployed.contains(line))
}

/// Weighs links against the other commits': only the last author of a line wrote it, and what many touch singles out none.
fn compare(suspects: &mut [Suspect]) {
    let mut sharing = BTreeMap::<(Tie, String), usize>::new();
    for suspect in suspects.iter_mut() {
        suspect.links.sort_by(|one, other| other.degree.total_cmp(&one.degree));
        let mut seen = HashSet::default();
        suspect
            .links
            .retain(|link| link.tie == Tie::Effect || seen.insert((link.tie as u8, link.subject.clone())));
        for link in suspect.links.iter_mut().filter(|link| !matches!(link.tie, Tie::Effect | Tie::Route)) {
            let earlier = sharing.entry((link.tie, link.subject.clone())).or_default();
            if link.tie == Tie::FailingLine && *earlier > 0 {
                link.tie = Tie::BesideLine;
            }
            *earlier += 1;
        }
    }
    for link in suspects.iter_mut().flat_map(|suspect| &mut suspect.links).filter(|link| {
        matches!(
            link.tie,
            Tie::Identifier | Tie::Literal | Tie::Removed | Tie::Callee | Tie::File | Tie::Definition
        )
    }) {
        link.degree /= (sharing[&(link.tie, link.subject.clone())] as f64).sqrt();
    }
    let pull = |suspect: &Suspect| -> f64 {
        let weigh = |link: &Link| match link.tie {
            Tie::Route => link.reach.broken,
            Tie::Effect => link.degree * (0.1 + link.reach.broken + f64::from(link.values.is_some())),
            Tie::File | Tie::Identifier => link.degree,
            _ => 3.0 * link.degree,
        };
        suspect.links.iter().map(weigh).sum()
    };
    let mut order: Vec<usize> = (0..suspects.len()).collect();
    order.sort_by_cached_key(|index| std::cmp::Reverse((pull(&suspects[*index]) * 1000.0) as u64));
    for (place, index) in order.into_iter().enumerate() {
        let suspect = &mut suspects[index];
        suspect.links.sort_by_key(|link| link.tie == Tie::Effect && link.reach.broken == 0.0);
        suspect.links.truncate(if place < MOST_LINKED { 40 } else { 0 });
        suspect.links.iter_mut().for_each(|link| link.excerpt.redact());
        suspect.subject = excerpt(&suspect.subject, 100);
    }
}
