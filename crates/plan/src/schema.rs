//! The JSON Schema of a sweep file. Most of it follows from the file's types, and an arm's keys from its loop.

use loopyard_core::JsonMap;
use loopyard_python::PYTHON;
use loopyard_runtime::{LoopDefinition, LoopOption, loops::PREDICTIONS};
use loopyard_studies::RUNNERS;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::{limits::LimitsTable, loop_file, predictions, programs};

/// One value, or a list of them.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "it only gives a schema")]
pub(crate) enum Several<T> {
    One(T),
    List(Vec<T>),
}

/// A switch, or sweeps by name or id.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only gives a schema")]
pub(crate) enum Reuse {
    Switch(bool),
    Sweeps(Several<String>),
}

fn several(one: Value, description: &str) -> Value {
    json!({"description": description, "anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
}

/// The loops among these that have something, in words.
fn of_loops(has: impl Fn(&LoopDefinition) -> bool) -> String {
    let built_in = loop_file::built_in_loops().filter(|it| has(it)).map(|it| format!("`{}`", it.name));
    let names: Vec<_> = built_in.chain(has(&PYTHON).then(|| "Python loops".into())).collect();
    format!("For {}.", names.join(", "))
}

/// The kinds of value that an option takes.
fn kinds(option: &LoopOption) -> Value {
    let samples = [("boolean", json!(true)), ("number", json!(1)), ("number", json!(2))];
    let kind = samples.iter().find(|(_, sample)| (option.read)(sample).is_some());
    json!({"type": kind.map_or("string", |(kind, _)| kind)})
}

pub(crate) fn arms(generator: &mut SchemaGenerator) -> Schema {
    let text = json!({"type": "string"});
    let (mut keys, mut prompts) = (JsonMap::new(), JsonMap::new());
    let names: Vec<_> = loop_file::built_in_loops().map(|definition| definition.name).collect();
    let name_or_file = json!({"anyOf": [{"enum": names}, {"type": "string", "pattern": r"\.py$"}]});
    keys.insert(
        "loop".into(),
        several(name_or_file, "How models are driven through a task: a built-in loop, or a Python file."),
    );
    keys.insert(loop_file::IMAGE.into(), several(text.clone(), "The image that a Python loop runs in."));
    let model = several(text.clone(), "A model, as `PROVIDER/ID` or an alias.");
    keys.insert(
        "roles".into(),
        json!({"description": "The other models of a Python loop, or of a `program`.", "type": "object", "additionalProperties": model}),
    );
    keys.insert(
        "options".into(),
        json!({"description": "What a Python loop finds in `trial.options`.", "type": "object"}),
    );
    keys.insert(
        "name".into(),
        json!({"description": "By default, it is named by what varies.", "type": "string"}),
    );

    for definition in RUNNERS.loops {
        for role in definition.roles {
            let loops = of_loops(|it| it.roles.iter().any(|other| other.name == role.name));
            keys.insert(
                role.name.into(),
                several(text.clone(), &format!("A model, as `PROVIDER/ID` or an alias. {loops}")),
            );
        }
        for option in definition.options {
            let loops = of_loops(|it| it.options.iter().any(|other| other.name == option.name));
            keys.insert(
                option.name.into(),
                several(kinds(option), &format!("Takes {}. {loops}", option.expects)),
            );
        }
        for (name, _) in definition.prompts {
            prompts.insert((*name).into(), several(text.clone(), "A text file, relative to this one."));
        }
    }

    let presets: Vec<_> = programs::PRESETS.keys().map(String::as_str).chain([programs::BUILT_IN]).collect();
    let outside =
        format!("An outside agent: a preset, or one of [programs]. {}", of_loops(programs::is_taken_by));
    keys.insert(programs::PROGRAM.into(), several(json!({"type": "string", "examples": presets}), &outside));
    let file =
        format!("A file of SWE-bench's predictions, relative to this one. For `{}`.", PREDICTIONS.name);
    keys.insert(predictions::FILE.into(), several(text.clone(), &file));
    let additions = [
        (
            "skills",
            "A skill's folder or a folder of skills, beside the task's own. \"none\" removes the task's.",
        ),
        ("mcp", "One of [mcp_servers], beside the task's own. \"none\" leaves out the task's."),
        ("instructions", "A text file that follows the task's instruction, or \"none\"."),
    ];
    for (key, description) in additions {
        let together = json!({"anyOf": [text, {"type": "array", "items": text}]});
        keys.insert(
            key.into(),
            several(together, &format!("{description} A list within the list gives one arm several.")),
        );
    }
    keys.insert("limits".into(), generator.subschema_for::<LimitsTable>().into());
    keys.insert(
        "prompts".into(),
        json!({"type": "object", "properties": prompts, "additionalProperties": false}),
    );

    json_schema!({
        "type": "array",
        "items": {"type": "object", "properties": keys, "required": ["loop"], "additionalProperties": false},
    })
}
