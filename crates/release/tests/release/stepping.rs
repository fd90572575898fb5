//! A run driven by hand, one observation at a time, with no runtime and no clock.

use std::time::Duration;

use lodesman_objects::Ingress;
use lodesman_release::{
    Action, Ending, Limits, Moment, Observation, Percent, Reading, RunSettings, RunState, Terms,
    WriteError,
};
use lodesman_route::figures::{EDITION, Figures, Served};

use crate::world::{PREFIX, World};

fn step(state: &mut RunState, observation: Observation) -> Action {
    state.step(observation, NOW, &mut |_| ())
}

const NOW: Moment =
    Moment { elapsed: Duration::ZERO, time: jiff::Timestamp::UNIX_EPOCH, random: 0x1f };

/// A run that has just asked for its first step to be written, and that step's Ingress.
fn at_first_write(world: &World) -> (RunState, Ingress) {
    let minute = Duration::from_mins(1);
    let steps = vec![Percent::whole(5), Percent::ALL];
    let settings = RunSettings {
        ingress: "app".into(),
        service: "new".into(),
        prefix: PREFIX.into(),
        terms: Terms { steps, interval: minute, deadline: minute, limits: Limits::default() },
        promotes: true,
        is_forced: false,
        patience: minute,
    };
    let (mut state, action) = RunState::begin(settings, world.survey(), NOW, &mut |_| ()).unwrap();
    assert!(matches!(action, Action::Measure { .. }), "{action:?}");
    let ingresses = vec![Served { name: "app".into(), revision: None }];
    let figures = Ok(Figures { edition: EDITION, ingresses, ..Figures::default() });
    let readings = Ok(vec![Reading { replica: "only".into(), installation: None, figures }]);
    step(&mut state, Observation::Measured { readings, survey: Ok(world.survey()) });
    let Action::Write { plan, .. } = step(&mut state, Observation::Surveyed(Ok(world.survey())))
    else {
        panic!("expected the first step");
    };
    assert_eq!((&*plan.summary, &*plan.revision), ("new 5%, old 95%", "000000000000001f"));
    (state, plan.result.as_ingress().unwrap().clone())
}

#[test]
fn a_copy_of_the_state_goes_its_own_way() {
    let (mut refused, _) = at_first_write(&World::new(&["/ old new"], &[]));
    let mut written = refused.clone();
    let refusal = Observation::Written(Err(WriteError::Refused("forbidden".into())));
    let action = step(&mut refused, refusal);
    assert!(matches!(&action, Action::End(Ending::Refused(cause)) if cause == "forbidden"));
    assert!(matches!(step(&mut written, Observation::Written(Ok(()))), Action::Measure { .. }));
}

#[test]
fn an_interrupted_write_is_rolled_back_whether_or_not_it_took_effect() {
    for took_effect in [false, true] {
        let mut world = World::new(&["/ old new"], &[]);
        let (mut state, shifted) = at_first_write(&world);
        if took_effect {
            world.ingress = shifted;
        }
        assert!(state.is_interruptible());
        step(&mut state, Observation::Interrupted);
        assert!(!state.is_interruptible());
        let action = step(&mut state, Observation::Surveyed(Ok(world.survey())));
        assert!(matches!(action, Action::Write { plan, .. } if plan.reason == "ReleaseRolledBack"));
        assert!(matches!(step(&mut state, Observation::Written(Ok(()))), Action::Confirm(_)));
        let action = step(&mut state, Observation::Confirmed(Ok(())));
        assert!(matches!(action, Action::End(Ending::RolledBack(_))), "{action:?}");
    }
}
