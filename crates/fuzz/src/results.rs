//! Results files of every kind, and the report on what they hold.

use std::path::Path;

use loopyard_core::{Row, Source};
use loopyard_report::{
    Report, read_harbor_trial, read_iterations, read_swe_bench_run, scan, write_csv, write_json_lines,
};

const NAME: &str = "results";

pub(crate) fn read(input: &[u8]) {
    if let Some(rows) = rows_in(input) {
        let (mut json_lines, mut csv) = (Vec::new(), Vec::new());
        write_json_lines(&rows, &mut json_lines).unwrap();
        write_csv(&rows, &mut csv).unwrap();

        let outcomes =
            |rows: &[Row]| rows.iter().map(|row| (row.success, row.cost.is_some())).collect::<Vec<_>>();
        for written in [json_lines, csv] {
            assert_eq!(outcomes(&rows_in(&written).unwrap()), outcomes(&rows));
        }
        report(&rows);
    }

    let Ok(source) = Source::new(Path::new(NAME), Ok(input.to_vec())) else { return };
    read_harbor_trial(&source, &Default::default()).into_iter().for_each(|trial| report(&[trial.row]));
    read_iterations(&source, "arm", "task", 20).into_iter().for_each(|row| report(&[row]));
    read_swe_bench_run(&source).into_iter().for_each(|(rows, _)| report(&rows));
}

fn rows_in(file: &[u8]) -> Option<Vec<Row>> {
    let mut rows = Vec::new();
    scan(Path::new(NAME), file, &mut |row| rows.push(row)).ok().map(|_| rows)
}

fn report(rows: &[Row]) {
    let document = Report::new(NAME.into(), None, rows).document();
    assert!(!document.to_text(None).contains('\u{1b}'), "a name can steer a terminal");
    assert!(!document.to_page(NAME).contains("<img"), "a name can write HTML");
}
