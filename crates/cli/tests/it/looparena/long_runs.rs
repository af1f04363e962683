//! Conversations that outgrow a model's context window.

use loopyard_testkit::{Answer, Asked, ModelServer, Say};

use super::{obedient, overflow, packet};
use crate::project::{CONTROLLED, FIX_COMMAND, Project, SOLO, ending, fields, role};

/// The scripted models refuse a history of more bytes than this.
const WINDOW_BYTES: usize = 14_000;

fn within_window(script: impl Fn(&Asked) -> Say + Send + Sync + 'static) -> ModelServer {
    ModelServer::start(move |asked| -> Answer {
        if asked.body["messages"].to_string().len() > WINDOW_BYTES {
            overflow()
        } else {
            script(asked).into()
        }
    })
}

/// Each command prints 3,000 bytes and then how many there have been. The agent hands back after twelve.
fn wordy(asked: &Asked) -> Say {
    match role(asked) {
        "summariser" => {
            let steps =
                (1..=12).filter(|step| asked.mentions(&format!("<{step}>"))).map(|step| format!("<{step}>"));
            Say::text(format!("Saw {}.", steps.collect::<String>()))
        }
        _ if asked.mentions("<12>") => Say::text("Done."),
        _ => Say::bash(&format!("{FIX_COMMAND}; echo >> steps; printf '%3000s<%s>' '' $(wc -l < steps)")),
    }
}

#[test]
fn an_agent_goes_on_from_notes_on_all_its_conversation_and_the_trial_records_it() {
    let server = within_window(wordy);
    assert!(ending(&Project::new(&server, "", SOLO).only_row()).starts_with("passed false 1 context agent"));
    let before = server.calls();

    let row = Project::new(&server, "summarise = true", SOLO).only_row();

    assert_eq!(fields(&row, "success exceptions"), r#"true ["summarised"]"#);
    assert!(
        row["models"]["agent"]["turns"] == 13 && row["models"]["summariser"]["cost_usd"].as_f64() > Some(0.0)
    );
    let asked = server.asked().split_off(before);
    let last = asked.iter().rfind(|asked| role(asked) == "agent" && asked.turn() == 0).unwrap().last();
    assert!(last.starts_with("Mend the answer.") && last.contains("Saw <1><2><3><4><5><6><7><8>"), "{last}");
}

#[test]
fn turns_stay_used_after_a_summary_and_an_assignment_that_never_fits_still_overflows() {
    let server = within_window(wordy);
    let project = Project::new(&server, "summarise = true", &format!("{SOLO}limits.turns = 9"));
    assert_eq!(ending(&project.only_row()), "passed false 1 limit turns");

    project.0.write("tasks/one/instruction.md", "Long. ".repeat(WINDOW_BYTES));
    assert!(ending(&project.only_row()).starts_with("failed false 1 context agent"));
}

#[test]
fn all_three_roles_of_controlled_go_on_and_turns_keep_their_numbers() {
    let server = within_window(|asked| match role(asked) {
        "controller" if packet(asked)["round"] == 10 => Say::contract("stop", ""),
        "controller" => Say::contract(
            "advance",
            &format!("$ {FIX_COMMAND}; printf '%2500s' round-{}", packet(asked)["round"]),
        ),
        "reporter" => {
            let latest = asked.last().rsplit("<turn id=\"E").next().unwrap().split('"').next().unwrap();
            Say::report(&format!("{:2000}[E1] [E{latest}]", ""))
        }
        "summariser" => Say::text("Notes."),
        _ if asked.turn() == 0 && asked.mentions("Notes.") => Say::text("Handing back."),
        _ => obedient(asked),
    });
    let project =
        Project::new(&server, "summarise = true", &format!("{CONTROLLED}prompts.reporter = 'long.md'"));
    project.0.write("long.md", "Report. ".repeat(700));

    let row = project.only_row();

    assert_eq!(fields(&row, "success rounds exceptions"), r#"true 10 ["summarised"]"#);
    let asked = server.asked();
    let any = |wanted, condition: &dyn Fn(&Asked) -> bool| {
        asked.iter().any(|it| role(it) == wanted && condition(it))
    };
    assert!(any("agent", &|it| it.turn() == 0
        && it.mentions("Your current assignment")
        && it.mentions("round-")));
    assert!(any("reporter", &|it| it.mentions("are left out.]")));
    assert!(any("controller", &|it| it.turn() == 0 && packet(it)["round"] != 1));

    let last = packet(asked.last().unwrap());
    let cited: Vec<_> =
        last["cited_turns"].as_array().unwrap().iter().map(|turn| fields(turn, "id")).collect();
    assert_eq!(fields(&last, "turns_used"), fields(&row["models"]["agent"], "turns"));
    assert_eq!(cited, ["E1".to_owned(), format!("E{}", last["turns_used"])]);
}
