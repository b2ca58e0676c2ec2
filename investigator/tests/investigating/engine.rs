use std::{
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use coroner_investigator::{
    agents::{Agent, Agents, Assignment, Crew, Done, Fault, planner::Task},
    report::Outcome,
    request::{Request, ReviewSettings},
    run::{Ending, Engine, Event, Interruption, Limits, Run, State, Status},
};

use crate::scene::*;

/// The real agents, with something to do before each step.
pub struct Watched<F>(pub Agents, pub F);

impl<F: Fn(&Assignment) + Send + Sync + 'static> Crew for Watched<F> {
    fn perform(&self, assignment: &Assignment) -> Result<Done, Fault> {
        self.1(assignment);
        self.0.perform(assignment)
    }
}

fn quiet() -> Scene {
    let scene = Scene::new();
    scene.healthy(0..10);
    scene
}

#[test]
fn the_researcher_and_the_coder_are_at_work_at_the_same_time() {
    // Neither goes on until both have arrived, so taking turns would fail.
    let meeting = (Mutex::new(0), Condvar::new());
    let meet = move |assignment: &Assignment| {
        if matches!(assignment.task, Task::Research | Task::Measure) {
            let mut arrived = meeting.0.lock().unwrap();
            *arrived += 1;
            meeting.1.notify_all();
            assert!(
                !meeting
                    .1
                    .wait_timeout_while(arrived, Duration::from_secs(30), |arrived| *arrived < 2)
                    .unwrap()
                    .1
                    .timed_out()
            );
        }
    };
    assert_eq!(report(quiet().request(), Watched(Agents::default(), meet)).outcome, Outcome::NoIncident);
}

#[tokio::test]
async fn no_more_agents_of_a_kind_work_than_their_cap_allows() {
    static AT_WORK: AtomicUsize = AtomicUsize::new(0);
    let alone = |assignment: &Assignment| {
        if assignment.task.agent() == Agent::Coder {
            assert_eq!(AT_WORK.fetch_add(1, SeqCst), 0);
            std::thread::sleep(Duration::from_millis(30));
            AT_WORK.fetch_sub(1, SeqCst);
        }
    };
    let (scene, engine) =
        (quiet(), Engine::new(&Limits { at_once: [(Agent::Coder, 1)].into(), ..Limits::default() }));
    let one = || async {
        let mut run = Run::start("test".into(), scene.request(), Vec::new());
        engine.drive(&mut run, Arc::new(Watched(Agents::default(), alone)), std::future::pending()).await
    };
    assert!(matches!(tokio::join!(one(), one()), (Ending::Report(_), Ending::Report(_))));
}

#[test]
fn a_step_past_its_deadline_cancels_the_run_which_resumes_without_redoing_steps() {
    let scene = quiet();
    let stall = |assignment: &Assignment| {
        while assignment.task == Task::Analyse && !assignment.cancel.is_requested() {
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    let mut run = Run::start("test".into(), scene.request(), Vec::new());
    let ending = drive(
        &mut run,
        Watched(Agents::default(), stall),
        &Limits { step_deadline: Duration::from_secs(3), ..Limits::default() },
    );
    assert!(matches!(ending, Ending::Cancelled(Interruption::TimedOut)));
    assert_eq!(State::fold(&run.journal).unwrap().status, Status::Cancelled);

    let mut resumed = Run::load("test".into(), &run.journal, Vec::new()).unwrap();
    resumed.add(Event::Resumed).unwrap();
    assert!(matches!(drive(&mut resumed, Agents::default(), &Limits::default()), Ending::Report(_)));
    let started = resumed.journal.iter().filter_map(|entry| {
        if let Event::StepStarted { step } = entry.event { Some(step.task) } else { None }
    });
    assert_eq!(started.collect::<Vec<_>>(), [Task::Analyse, Task::Review]);
}

#[test]
fn a_second_round_finds_the_cause_that_the_first_missed() {
    // The fault is nine hours old, so the default window holds no healthy time to compare with.
    let (mut scene, _) = Scene::with_cart();
    let culprit = scene.commit(&[(
        "app/cart.py",
        &CART.replace("    if not", "    for item in items:\n        db.query(item)\n    if not"),
    )]);
    let release = scene.innocent();
    scene.deploy(0, release);
    scene.repeat("shop.log", -120..0, &["INFO GET /cart 200 20ms queries=1"]);
    scene.repeat("shop.log", 0..540, &["INFO GET /cart 200 400ms queries=20"]);
    let request = Request { at: Some(at(539)), ..scene.request() };

    let first = report(
        Request { review: ReviewSettings { max_rounds: 1, ..request.review }, ..request.clone() },
        Agents::default(),
    );
    assert!(first.hypotheses.is_empty() && !first.critic.passed);
    assert!(first.postmortem.contains("Draft: it did not pass the critic"));

    let second = report(request, Agents::default());
    assert_accuses(&second, culprit);
    assert_eq!((second.critic.rounds, second.onset.unwrap().as_microsecond()), (2, at(0)));
}
