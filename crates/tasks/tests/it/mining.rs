//! Mining a made-up package from an index on loopback. Its `setup` installs pytest as any task's does.

use std::collections::BTreeMap;

use axum::{Router, extract::Path, routing::get};
use flate2::{Compression, write::GzEncoder};
use loopyard_core::Digest;
use loopyard_formats::Loader;
use loopyard_mining::mine::{self, Index, Range, Recipe};
use loopyard_testkit::tree;

use crate::{BROKEN, FIXED, Rig, TESTS};

const TRIPLE_TESTS: &str = "from calc import triple\n\ndef test_triple():\n    assert triple(1) == 3\n";

fn sdist(files: &[(&str, &str)]) -> Vec<u8> {
    let files: Vec<_> = files.iter().map(|(path, text)| (format!("calc-x/{path}"), *text)).collect();
    let tar = tree(&files.iter().map(|(path, text)| (path.as_str(), *text)).collect::<Vec<_>>())
        .to_changes()
        .to_tar();

    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    std::io::Write::write_all(&mut gzip, &tar).unwrap();
    gzip.finish().unwrap()
}

async fn index() -> Index {
    let (tests, tripled) =
        (("tests/test_calc.py", TESTS), format!("{FIXED}def triple(n):\n    return n * 3\n"));
    let files = BTreeMap::from([
        ("calc-1.0.tar.gz", sdist(&[("src/calc.py", BROKEN), ("CHANGES", "1.0: First.\n")])),
        ("calc-1.1rc1.tar.gz", sdist(&[("src/calc.py", FIXED), tests])),
        ("calc-1.1.tar.gz", sdist(&[("src/calc.py", BROKEN), tests])),
        (
            "calc-1.2.tar.gz",
            sdist(&[("src/calc.py", FIXED), tests, ("CHANGES", "1.2: Mended.\n1.0: First.\n")]),
        ),
        (
            "calc-1.10.tar.gz",
            sdist(&[("src/calc.py", &tripled), tests, ("tests/test_triple.py", TRIPLE_TESTS)]),
        ),
    ]);
    let page: String = files
        .iter()
        .map(|(name, bytes)| format!("<a href=\"../../{name}#sha256={}\">{name}</a>", Digest::of(bytes)))
        .collect();
    let router = Router::new()
        .route("/simple/calc/", get(async || page))
        .route("/{name}", get(async move |Path(name): Path<String>| files[name.as_str()].clone()));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}/simple", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    Index::new(Some(address)).await.unwrap()
}

fn range(package: &str, to: &str) -> Range {
    Range { package: package.into(), from: "1.0".into(), to: to.into(), requirements: vec![], tests: vec![] }
}

#[tokio::test]
async fn releases_become_sound_stages_and_the_recipe_makes_the_same_task_again() {
    let (rig, index) = (Rig::new(&[]).await, index().await);

    let mined = mine::from_range(&rig.runtime, &index, &range("calc", "1.10"), &rig.folder.join("out"))
        .await
        .unwrap();

    // The pre-release is skipped, 1.1 fixes nothing, and 1.10's collection error does not hide the other tests.
    let findings: Vec<_> =
        mined.releases.iter().map(|it| (it.version.as_str(), it.required, it.newly_passing)).collect();
    assert_eq!(findings, [("1.1", 1, 0), ("1.2", 2, 1), ("1.10", 3, 1)]);

    let task = loopyard_formats::load(&mined.folder, &Loader::of(&rig.runtime)).await.unwrap();
    let instruction = &task.stages[0].instruction;
    assert_eq!(
        ["1.2: Mended.", "test_three", "First", "test_two"].map(|text| instruction.contains(text)),
        [true, true, false, false]
    );
    assert!(loopyard_tasks::check(&rig.runtime, &task, 1).await.sound);

    let recipe = Recipe::read(&mined.folder.join("recipe.toml")).unwrap();
    let again =
        mine::from_recipe(&rig.runtime, &index, recipe.clone(), &rig.folder.join("again")).await.unwrap();
    assert_eq!(loopyard_formats::load(&again.folder, &Loader::of(&rig.runtime)).await.unwrap(), task);

    let mut swapped = recipe;
    swapped.releases[1].sha256 = Digest::of("another file");
    let refusal =
        mine::from_recipe(&rig.runtime, &index, swapped, &rig.folder.join("swapped")).await.unwrap_err();
    assert!(refusal.to_string().contains("release 1.2 has the SHA-256"), "{refusal}");
    rig.runtime.close().await;
}

#[tokio::test]
async fn a_package_or_version_that_does_not_exist_is_refused() {
    let (rig, index) = (Rig::new(&[]).await, index().await);
    let refusal = async |range| {
        mine::from_range(&rig.runtime, &index, &range, &rig.folder.join("out")).await.unwrap_err().to_string()
    };

    assert!(refusal(range("calk", "1.2")).await.starts_with("the index has no package `calk`"));
    assert!(refusal(range("calc", "2.0")).await.ends_with("It has these: 1.0, 1.1rc1, 1.1, 1.2, 1.10."));
    assert!(refusal(range("../calc", "1.2")).await.contains("not a package's name"));
}
