//! Each statistic agrees with SciPy or statsmodels, on the inputs that `reference.py` draws.

use std::process::Command;

use loopyard_stats::*;
use serde_json::Value;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn pairs(sides: &Value) -> Vec<(f64, f64)> {
    numbers(&sides[0]).into_iter().zip(numbers(&sides[1])).collect()
}

fn clusters(given: &Value) -> Vec<Cluster> {
    let trials = given[1].as_u64().unwrap() as u32;
    numbers(&given[0]).iter().map(|successes| Cluster { successes: *successes as u32, trials }).collect()
}

fn ends(interval: Option<Interval>) -> Vec<Option<f64>> {
    vec![interval.map(|it| it.low), interval.map(|it| it.high)]
}

#[test]
fn every_statistic_agrees_with_the_reference() {
    let python =
        std::env::var("LOOPYARD_TEST_PYTHON").expect("scripts/test installs SciPy, and names its Python");
    let output = Command::new(python).args(["-c", include_str!("reference.py")]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cases: Value = serde_json::from_slice(&output.stdout).unwrap();

    let agree = |kind: &str, tolerance: f64, ours: &dyn Fn(&Value) -> Vec<Option<f64>>| {
        assert!(cases[kind].as_array().unwrap().len() > 1);
        for case in cases[kind].as_array().unwrap() {
            let (ours, theirs) =
                (ours(&case[0]), Vec::from_iter(case[1].as_array().unwrap().iter().map(Value::as_f64)));
            let is_near = |(ours, theirs): (&Option<f64>, &Option<f64>)| match ours.zip(*theirs) {
                Some((ours, theirs)) => (ours - theirs).abs() <= tolerance * theirs.abs() + 1e-9,
                None => ours == theirs,
            };
            assert!(
                ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_near),
                "{kind}: {ours:?} for {case}"
            );
        }
    };

    agree("correlations", 1e-9, &|it| {
        vec![spearman(&pairs(it)), kendall(&pairs(it)), Some(reversed(&pairs(it)).count() as f64)]
    });
    agree("exact_tests", 1e-6, &|it| vec![paired(&numbers(it)).map(|it| it.p)]);
    agree("paired_intervals", 1e-6, &|it| ends(paired(&numbers(it)).map(|it| it.interval)));
    agree("corrections", 1e-9, &|it| holm(&numbers(it)).into_iter().map(Some).collect());
    agree("rates", 1e-6, &|it| [vec![mean_rate(clusters(it))], ends(rate_interval(&clusters(it)))].concat());
    agree("means", 1e-6, &|it| ends(mean_interval(&numbers(it))));
    agree("ratios", 1e-6, &|it| ends(ratio_interval(&pairs(it))));
    agree("tries", 1e-9, &|it| {
        [pass_at, pass_all].map(|chance| Some(chance(&clusters(it), it[2].as_u64()? as u32)?.0)).into()
    });

    // The reference draws its own samples for the first two of these, and uses the noncentral t for the last.
    agree("large_tests", 0.1, &|it| vec![paired(&numbers(it)).map(|it| it.p)]);
    agree("resamples", 0.02, &|it| {
        let sides: [Vec<Vec<f64>>; 2] = serde_json::from_value(it.clone()).unwrap();
        let [interval] = bootstrap(sides[0].len(), |drawn| {
            let sum = |side: usize, arm: usize| drawn.iter().map(|task| sides[side][*task][arm]).sum();
            [spearman(&Vec::from_iter((0..sides[0][0].len()).map(|arm| (sum(0, arm), sum(1, arm)))))]
        });
        ends(interval)
    });
    agree("powers", 0.02, &|it| {
        let [spread, tasks, level] = numbers(it).try_into().unwrap();
        vec![detectable(spread, tasks as u64, level), tasks_needed(spread, 0.05, level).map(|it| it as f64)]
    });
}

#[test]
fn too_little_data_gives_nothing() {
    let once = [Cluster { successes: 1, trials: 1 }];

    assert_eq!((paired(&[]), pass_at(&once, 2), pass_all(&once, 0)), (None, None, None));
    assert_eq!(
        [ratio_interval(&[(1.0, 0.0), (2.0, 0.0)]), ratio_interval(&[(1.0, 1.0), (2.0, 2.0)])],
        [None; 2]
    );
    assert_eq!((detectable(0.3, 1, 0.05), tasks_needed(0.3, 0.0, 0.05), holm(&[])), (None, None, Vec::new()));
}
