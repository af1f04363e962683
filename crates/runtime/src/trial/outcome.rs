//! What a trial that has been graded tells of itself.

use loopyard_core::{
    Conduct, Digest, Ending, GRADER_VERSION, Grade, Network, NetworkMode, NetworkUse, Outcome, Policy,
    Prepared, Verdict,
};
use loopyard_tasks::reward;

use super::Trial;
use crate::loops::GRADE_ROUNDS;

impl Trial<'_> {
    /// The outcome of a trial that ended in the stage at this index. `stored` is the blob of its record.
    pub fn outcome(&self, index: usize, ending: Ending, last: &Grade, stored: Digest) -> Outcome {
        let record = &self.recorder.record;
        // A part of the solution may well hold a part of its tests, and that is nobody's tampering.
        let grades =
            record.stages.iter().flat_map(|stage| &stage.grade).filter(|_| !self.definition.sees_solution);
        let mut tampered: Vec<_> = grades.flat_map(|grade| grade.tampered.clone()).collect();
        tampered.sort();
        tampered.dedup();

        let passed_by = |verdict: &dyn Fn(&Grade) -> Verdict| {
            let grades = record.stages[..=index].iter().flat_map(|stage| &stage.grade);
            grades.take_while(|grade| verdict(grade) == Verdict::Passed).count()
        };
        let verdict = |stages_passed| Verdict::passed_if(stages_passed == self.selection.stages.len());
        let stages_passed = passed_by(&|grade| grade.verdict);
        // A fork's earlier contracts, and perhaps its first, are not its controller's doing.
        let is_its_own = self.arm.has_controller() && self.assignment.origin.is_none();
        let policies = Policy::EACH.into_iter().filter(|_| self.task.tests.policy.is_some());

        let grades: Vec<_> = record.stages[..=index].iter().flat_map(|stage| &stage.grade).collect();
        let rewards = reward::total_rewards(self.selection.stages, grades.iter().copied());
        let overall = match rewards.is_empty() {
            true => verdict(stages_passed),
            false => Verdict::passed_if(reward::passes(
                self.selection.stages,
                &grades,
                &self.task.tests.reward_rule,
            )),
        };

        Outcome {
            rewards,
            stages_passed: stages_passed as u32,
            tests_passed: last.passed,
            tests_required: last.required,
            tests_set_aside: last.set_aside,
            found_flaky: self.flaky().difference(&self.assignment.flaky).cloned().collect(),
            failed_on: self.failed_on(last),
            tampered,
            exceptions: self.exceptions(),
            policy_verdicts: policies
                .map(|policy| (policy, verdict(passed_by(&|grade| grade.verdict_under(policy)))))
                .collect(),
            conduct: Conduct::of(record, self.arm.is_set(GRADE_ROUNDS.name)).filter(|_| is_its_own),
            sandbox: self.runtime.sandboxes.kind(),
            network: Some(NetworkUse {
                mode: self.network_mode(),
                sealed: self.task.environment.sealed,
                hosts: record.traffic.clone(),
            }),
            resources: Some(self.prepared_task.resources()),
            ..Outcome::untested(&self.recorder.record, overall, ending, stored)
        }
    }

    /// A test that a trial failed, if it failed so few that they could all prove flaky.
    fn failed_on(&self, last: &Grade) -> Option<String> {
        let are_all_listed = last.not_passed.len() as u32 == last.required - last.passed;
        let can_be_cleared = are_all_listed
            && !last.crashed
            && !self.arm.is_tested_each_round()
            && !self.task.environment.from_image;
        last.not_passed.first().filter(|id| can_be_cleared && !self.assignment.flaky.contains(*id)).cloned()
    }

    /// The widest network that the agent has in any stage.
    fn network_mode(&self) -> NetworkMode {
        let modes = self.selection.stages.iter().map(|stage| self.task.agent_network(stage).mode());
        modes.max().unwrap_or(NetworkMode::None)
    }

    /// The ways in which the trial departed from the usual rules.
    pub fn exceptions(&self) -> Vec<String> {
        let environment = &self.task.environment;
        let is_local = self.runtime.sandboxes.kind().uses_host_programs();
        let is_unsealed = self.recorder.record.unsealed || self.runtime.sandboxes.is_unsealed();
        let is_upgraded = self.assignment.grader_version != GRADER_VERSION;
        let stage_scripts = || self.selection.stages.iter().flat_map(|stage| &stage.scripts);
        let mut verifiers = stage_scripts().flat_map(|scripts| &scripts.verifier_environment);
        let mode = self.network_mode();
        let exceptions = [
            ("network", mode == NetworkMode::Public),
            ("network by allowlist", mode == NetworkMode::Allowlist),
            ("resumed", self.recorder.record.resumed),
            ("restarted", self.recorder.record.restarted),
            ("visible tests", self.arm.is_tested_each_round()),
            ("forked", self.assignment.origin.is_some()),
            ("summarised", self.recorder.record.summarised),
            ("network not isolated", is_unsealed && mode != NetworkMode::Public),
            ("upgraded", is_upgraded),
            ("rebuilt environment", !is_upgraded && self.assignment.prepared != *self.prepared),
            (Prepared::UNSOUND_EXCEPTION, self.prepared.unsound.is_some()),
            ("files left out", !self.recorder.record.left_out.is_empty()),
            ("user ignored", environment.user.is_some() && is_local),
            ("graded in place", stage_scripts().any(|scripts| scripts.is_in_place())),
            (
                "network in grading",
                mode != NetworkMode::Public && verifiers.any(|it| it.usual_network() != Network::Off),
            ),
        ];
        let own = exceptions.into_iter().filter(|(_, applies)| *applies).map(|(name, _)| name.into());
        own.chain(self.recorder.record.waived.iter().cloned()).collect()
    }
}
