//! The fold of the control stream: which sweeps and schedules there are, and which providers are paused.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use loopyard_core::{Arm, ClosedSweep, ControlEvent, Model, Plan, Run, SweepId, text};

use super::ScheduleState;

/// Its clones share what it holds of each sweep.
#[derive(Debug, Clone, Default)]
pub(crate) struct Control {
    /// The oldest first.
    pub(crate) sweeps: Vec<Arc<Registration>>,
    /// The finished sweeps that no leader needs in memory.
    pub(crate) closed: HashMap<SweepId, Arc<ClosedSweep>>,
    pub(crate) deleted: BTreeSet<SweepId>,
    /// The sweep that each request resumed, by the request's id.
    pub(crate) resubmitted: BTreeMap<String, SweepId>,
    pub(crate) pauses: BTreeMap<String, Pause>,
    /// Every schedule that there has been, by name.
    pub(crate) schedule_states: BTreeMap<String, ScheduleState>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Registration {
    pub(crate) id: SweepId,
    /// How many sweeps there had been before it, deleted ones included.
    pub(crate) number: u32,
    pub(crate) name: String,
    pub(crate) request: String,
    /// It is empty if that is not known.
    pub(crate) submitter: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pause {
    pub(crate) reason: String,
    pub(crate) until: Timestamp,
}

impl Control {
    /// The sweep that a request of this id has already made.
    pub(crate) fn requested(&self, request: &str) -> Option<SweepId> {
        self.sweeps.iter().find(|known| !request.is_empty() && known.request == request).map(|known| known.id)
    }

    pub(crate) fn apply(&mut self, event: ControlEvent) {
        match event {
            ControlEvent::Registered { sweep, name, request, submitter } => {
                let number = (self.sweeps.len() + self.deleted.len()) as u32;
                self.sweeps.push(Registration { id: sweep, number, name, request, submitter }.into())
            }
            ControlEvent::Deleted(id) => {
                if let Some(place) = self.sweeps.iter().rposition(|sweep| sweep.id == id) {
                    self.sweeps.remove(place);
                }
                self.closed.remove(&id);
                self.resubmitted.retain(|_, sweep| *sweep != id);
                self.deleted.insert(id);
            }
            ControlEvent::Resubmitted { sweep, request } => {
                self.resubmitted.insert(request, sweep);
            }
            ControlEvent::Closed(closed) => {
                self.closed.insert(closed.id, closed.into());
            }
            ControlEvent::Reopened(id) => {
                self.closed.remove(&id);
            }
            ControlEvent::ProviderPaused { name, reason, until } => {
                self.pauses.insert(name, Pause { reason, until });
            }
            ControlEvent::ProviderResumed(name) => {
                self.pauses.remove(&name);
            }
            ControlEvent::Scheduled { schedule, is_declared, at } => {
                let name = schedule.name.clone();
                let schedule_state =
                    ScheduleState::new(*schedule, is_declared, at, self.schedule_states.remove(&name));
                self.schedule_states.insert(name, schedule_state);
            }
            ControlEvent::Unscheduled(name) => {
                self.schedule_states
                    .entry(name)
                    .and_modify(|schedule_state| schedule_state.is_removed = true);
            }
            ControlEvent::Ran { schedule, run } => {
                self.schedule_states.entry(schedule).and_modify(|schedule_state| schedule_state.record(*run));
            }
        }
    }

    /// The fewest events that fold to this state.
    pub(crate) fn events(&self) -> impl Iterator<Item = ControlEvent> {
        let resubmitted = self.resubmitted.clone().into_iter();
        let resubmitted = resubmitted.map(|(request, sweep)| ControlEvent::Resubmitted { sweep, request });
        let pauses = self.pauses.clone().into_iter();
        let pauses = pauses.map(|(name, Pause { reason, until })| ControlEvent::ProviderPaused {
            name,
            reason,
            until,
        });
        let schedules = self.schedule_states.values().flat_map(ScheduleState::events);
        self.events_of_sweeps().chain(resubmitted).chain(pauses).chain(schedules)
    }

    /// The deleted sweeps fill the gaps between the others' numbers.
    fn events_of_sweeps(&self) -> impl Iterator<Item = ControlEvent> {
        let (mut kept, mut deleted) = (self.sweeps.iter().peekable(), self.deleted.iter());
        let with_number = move |number| match kept.next_if(|sweep| sweep.number == number) {
            Some(sweep) => {
                let Registration { id, name, request, submitter, .. } = Registration::clone(sweep);
                let closed =
                    self.closed.get(&id).map(|closed| ControlEvent::Closed(ClosedSweep::clone(closed)));
                Some((ControlEvent::Registered { sweep: id, name, request, submitter }, closed))
            }
            None => {
                let (sweep, (name, request, submitter)) = (*deleted.next()?, Default::default());
                Some((
                    ControlEvent::Registered { sweep, name, request, submitter },
                    Some(ControlEvent::Deleted(sweep)),
                ))
            }
        };
        (0..).map_while(with_number).flat_map(|(first, second)| [first].into_iter().chain(second))
    }

    /// The sweeps that are not closed, the oldest first.
    pub(crate) fn open_sweeps(&self) -> impl Iterator<Item = SweepId> {
        self.sweeps.iter().map(|sweep| sweep.id).filter(|id| !self.closed.contains_key(id))
    }

    /// The schedules that have not been removed.
    pub(crate) fn schedules(&self) -> impl Iterator<Item = &ScheduleState> {
        self.schedule_states.values().filter(|schedule_state| !schedule_state.is_removed)
    }

    /// The schedule of a name, or else what to tell whoever asked for it.
    pub(crate) fn schedule(&self, name: &str) -> Result<&ScheduleState, String> {
        self.schedule_states.get(name).filter(|schedule_state| !schedule_state.is_removed).ok_or_else(|| {
            let hint =
                text::suggestion(name, self.schedules().map(|schedule_state| &schedule_state.schedule.name));
            format!(
                "there is no schedule `{name}`. {}",
                hint.unwrap_or("`loopyard schedule list` shows those that there are.".into())
            )
        })
    }

    /// The run whose sweep this is, and its schedule.
    pub(crate) fn run_of(&self, sweep: SweepId) -> Option<(&ScheduleState, &Run)> {
        self.schedule_states.values().find_map(|schedule_state| {
            Some((schedule_state, schedule_state.runs.iter().rfind(|run| run.sweep == Some(sweep))?))
        })
    }

    /// The providers and models of an arm that are paused, each with the reason.
    pub(crate) fn pauses_of<'a>(
        &'a self,
        plan: &'a Plan,
        arm: &'a Arm,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let names = plan.models_of(arm).filter(|_| !self.pauses.is_empty()).flat_map(Self::pause_names);
        (names.filter_map(|name| self.pauses.get_key_value(&name)))
            .filter(move |(_, pause)| pause.until > now)
            .map(|(name, pause)| (name.as_str(), pause.reason.as_str()))
    }

    /// The names under which a model can be paused.
    pub(crate) fn pause_names(model: &Model) -> [String; 2] {
        [model.provider.clone(), model.name()]
    }

    /// Every sweep under a name, the latest first.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = SweepId> {
        self.sweeps.iter().rev().filter(move |sweep| sweep.name == name).map(|sweep| sweep.id)
    }

    /// The sweeps that an id, a name or a prefix of an id may mean. A name means the latest under it.
    pub(crate) fn find(&self, text: &str) -> Vec<SweepId> {
        let latest = || self.sweeps.iter().rev();
        let exact = latest()
            .find(|sweep| text.parse() == Ok(sweep.id))
            .or_else(|| latest().find(|sweep| sweep.name == text));
        match exact {
            Some(sweep) => vec![sweep.id],
            None => latest()
                .map(|sweep| sweep.id)
                .filter(|id| !text.is_empty() && id.to_string().starts_with(text))
                .collect(),
        }
    }
}
