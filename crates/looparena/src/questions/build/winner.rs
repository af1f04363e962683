//! The rule that names a question's answer.

use loopyard_core::{Letter, TrialId};
use serde::{Deserialize, Serialize};

use super::Reason;

/// The rule, as each manifest states it.
pub const WINNER_RULE: &str = "Under each plan, the winner is the one candidate whose replay is a strict success at \
                               the end of its stage, in the fewest rounds, and among those, in the fewest turns of \
                               the agent. A question is kept only if both plans have such a winner, and it is \
                               the same.";

/// The seeds of the two plans, as LoopArena has them.
pub fn plan_seeds(seed: u64) -> [u64; 2] {
    [1_000_000, 2_000_000].map(|offset| seed.wrapping_add(offset))
}

/// How a trial went on from one candidate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The forked trial.
    pub trial: TrialId,
    /// Whether it is a strict success, if it has a verdict.
    pub success: Option<bool>,
    /// Its rounds, those before the control point included.
    pub rounds: u32,
    /// Its agent's turns, likewise.
    pub turns: u32,
}

/// The winner under both plans, from each candidate's two replays.
pub(super) fn unanimous(replays: &[[Replay; 2]; 4]) -> Result<Letter, (Reason, String)> {
    if let Some(replay) = replays.iter().flatten().find(|replay| replay.success.is_none()) {
        return Err((Reason::Ungraded, format!("the replay {} has no verdict", replay.trial)));
    }
    match [0, 1].map(|plan| winner(replays.map(|replays| replays[plan]), plan + 1)) {
        [Ok(first), Ok(second)] if first == second => Ok(first),
        [Ok(first), Ok(second)] => {
            Err((Reason::Disagreement, format!("{first} wins under plan 1, and {second} under plan 2")))
        }
        [Err(first), Err(second)] => Err(first.min(second)),
        [Err(fall), Ok(_)] | [Ok(_), Err(fall)] => Err(fall),
    }
}

fn winner(replays: [Replay; 4], plan: usize) -> Result<Letter, (Reason, String)> {
    let successes = Letter::ALL.into_iter().zip(replays).filter(|(_, replay)| replay.success == Some(true));
    let mut ranked: Vec<_> =
        successes.map(|(letter, replay)| ((replay.rounds, replay.turns), letter)).collect();
    ranked.sort_unstable();

    match ranked[..] {
        [] => Err((Reason::NoSuccess, format!("no candidate succeeds under plan {plan}"))),
        [(best, first), (next, second), ..] if best == next => {
            Err((Reason::Tie, format!("{first} and {second} are level under plan {plan}")))
        }
        [(_, letter), ..] => Ok(letter),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same replays under both plans, each as its success, rounds and turns.
    fn judged(replays: [(Option<bool>, u32, u32); 4]) -> Result<Letter, Reason> {
        let trial = "0123456789ab-0".parse().unwrap();
        let both = |(success, rounds, turns)| [Replay { trial, success, rounds, turns }; 2];
        unanimous(&replays.map(both)).map_err(|(reason, _)| reason)
    }

    #[test]
    fn success_comes_before_rounds_and_rounds_before_turns() {
        let (yes, no) = (Some(true), Some(false));

        assert_eq!(judged([(no, 1, 1), (yes, 3, 2), (yes, 2, 9), (yes, 2, 8)]), Ok(Letter::D));
        assert_eq!(judged([(no, 1, 1), (no, 1, 1), (yes, 2, 9), (yes, 2, 9)]), Err(Reason::Tie));
        assert_eq!(judged([(no, 1, 1), (no, 2, 2), (no, 3, 3), (no, 4, 4)]), Err(Reason::NoSuccess));
        assert_eq!(judged([(yes, 1, 1), (no, 2, 2), (no, 3, 3), (None, 0, 0)]), Err(Reason::Ungraded));
    }
}
